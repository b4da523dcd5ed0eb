//! Lowers types, paths and generics.

use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::ToTokens;

use super::{Lowering, text};
use crate::index::syntax::Generics;
use crate::index::ty::{Cause, Ty, Written};
use crate::source::Span;

impl Lowering<'_> {
    pub(super) fn ty(&self, ty: &syn::Type) -> Ty<Written> {
        let boxed = |inner| Box::new(self.ty(inner));
        let unsupported = |what| Ty::unknown(&self.span_of(ty), Cause::Unsupported(what));
        match ty {
            syn::Type::Path(it) if it.qself.is_none() => self.named(&it.path),
            syn::Type::Reference(it) if it.mutability.is_some() => Ty::Mut(boxed(&it.elem)),
            syn::Type::Reference(it) => Ty::Ref(boxed(&it.elem)),
            syn::Type::Slice(it) => Ty::Slice(boxed(&it.elem)),
            syn::Type::Array(it) => Ty::Array([self.ty(&it.elem), self.constant(&it.len)].into()),
            syn::Type::Tuple(it) => Ty::Tuple(it.elems.iter().map(|part| self.ty(part)).collect()),
            syn::Type::TraitObject(it) => Ty::Dyn(self.bounds(&it.bounds)),
            syn::Type::ImplTrait(it) => Ty::Impl(self.bounds(&it.bounds)),
            syn::Type::Paren(it) => self.ty(&it.elem),
            syn::Type::Group(it) => self.ty(&it.elem),
            syn::Type::Never(_) => Ty::UNIT,
            syn::Type::Path(_) => unsupported("an associated type"),
            syn::Type::Macro(_) => unsupported("a macro"),
            syn::Type::FnPtr(_) | syn::Type::Ptr(_) => unsupported("a pointer type"),
            _ => unsupported("this kind of type"),
        }
    }

    pub(super) fn named(&self, path: &syn::Path) -> Ty<Written> {
        let arguments = match path.segments.last().map(|segment| &segment.arguments) {
            Some(syn::PathArguments::AngleBracketed(it)) => {
                it.args.iter().map(|it| self.argument(it)).collect()
            }
            Some(syn::PathArguments::Parenthesized(it)) => {
                let output = match &it.output {
                    syn::ReturnType::Default => Ty::UNIT,
                    syn::ReturnType::Type(_, ty) => self.ty(ty),
                };
                vec![Ty::Call(
                    it.inputs.iter().map(|input| self.ty(&input.ty)).chain([output]).collect(),
                )]
            }
            Some(syn::PathArguments::None) | None => Vec::new(),
        };
        Ty::Named(self.written(path), arguments)
    }

    pub(super) fn written(&self, path: &syn::Path) -> Written {
        let mut spans = path.segments.iter().map(|segment| segment.ident.span());
        let first = spans.next().unwrap_or_else(proc_macro2::Span::call_site);
        let span = spans.next_back().and_then(|last| first.join(last)).unwrap_or(first);
        Written {
            global: path.leading_colon.is_some(),
            segments: path.segments.iter().map(|segment| text(&segment.ident)).collect(),
            span: self.span(span),
        }
    }

    pub(super) fn bounds<'b>(
        &self,
        bounds: impl IntoIterator<Item = &'b syn::TypeParamBound>,
    ) -> Vec<Ty<Written>> {
        let traits = bounds.into_iter().filter_map(|bound| match bound {
            syn::TypeParamBound::Trait(it) => Some(self.named(&it.path)),
            _ => None,
        });
        traits.collect()
    }

    pub(super) fn receiver(&self, receiver: &syn::Receiver, span: &Span) -> Ty<Written> {
        let path = Written { global: false, segments: vec!["Self".into()], span: span.clone() };
        let own = Ty::Named(path, Vec::new());
        match &receiver.kind {
            syn::ReceiverKind::Reference(_, _, Some(_)) => Ty::Mut(own.into()),
            syn::ReceiverKind::Reference(_, _, None) => Ty::Ref(own.into()),
            syn::ReceiverKind::Typed(_, ty) => self.ty(ty),
            _ => own,
        }
    }

    pub(super) fn generics(&self, generics: &syn::Generics) -> Generics {
        let parameters = generics.params.iter().filter_map(|parameter| match parameter {
            syn::GenericParam::Type(it) => {
                Some((text(&it.ident), it.default.as_ref().map(|(_, ty)| self.ty(ty))))
            }
            syn::GenericParam::Const(it) => {
                Some((text(&it.ident), it.default.as_ref().map(|(_, value)| self.constant(value))))
            }
            syn::GenericParam::Lifetime(_) => None,
        });
        Generics { lifetimes: generics.lifetimes().count(), parameters: parameters.collect() }
    }

    fn argument(&self, argument: &syn::GenericArgument) -> Ty<Written> {
        match argument {
            syn::GenericArgument::Lifetime(_) => Ty::Lifetime,
            syn::GenericArgument::Type(ty) => self.ty(ty),
            syn::GenericArgument::Const(value) => self.constant(value),
            syn::GenericArgument::AssocType(it) => {
                Ty::Assoc(text(&it.ident), self.ty(&it.ty).into())
            }
            other => Ty::unknown(&self.span_of(other), Cause::Unsupported("this generic argument")),
        }
    }

    fn constant(&self, value: &syn::Expr) -> Ty<Written> {
        match value {
            syn::Expr::Lit(literal) => Ty::Const(literal.to_token_stream().to_string()),
            _ => Ty::unknown(
                &self.span_of(value),
                Cause::Unsupported("a constant that is not a literal"),
            ),
        }
    }
}

/// Puts `dyn` ahead of each bare `Fn(..)` type, which the editions before 2021 allow and syn does not.
pub(super) fn with_dyn(tokens: TokenStream) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let is_sign = |token: &TokenTree, signs: &str| matches!(token, TokenTree::Punct(sign) if signs.contains(sign.as_char()));
    let mut mended = TokenStream::new();
    for (position, token) in tokens.iter().enumerate() {
        let is_in_type_position = || match &tokens[..position] {
            [] => true,
            [.., TokenTree::Ident(word)] if word == "mut" || word == "const" => true,
            [.., quote, TokenTree::Ident(_)] => is_sign(quote, "'"),
            [.., last] => is_sign(last, "=<&,"),
        };
        match token {
            TokenTree::Group(group) => {
                let mut inner = Group::new(group.delimiter(), with_dyn(group.stream()));
                inner.set_span(group.span());
                mended.extend([TokenTree::Group(inner)]);
                continue;
            }
            TokenTree::Ident(word)
                if ["Fn", "FnMut", "FnOnce"].iter().any(|name| word == name)
                    && matches!(tokens.get(position + 1), Some(TokenTree::Group(_)))
                    && is_in_type_position() =>
            {
                mended.extend([TokenTree::Ident(Ident::new("dyn", word.span()))]);
            }
            _ => {}
        }
        mended.extend([token.clone()]);
    }
    mended
}
