//! Parses an excerpt with syn, and lowers the trees to [`syntax`](super::syntax).
//!
//! Both happen on one thread, because syn's trees and the table behind their spans are tied to it.

mod attributes;
mod body;
mod depth;
mod macros;
mod members;
mod serde;
mod table;
mod types;

use std::collections::HashMap;
use std::sync::Arc;

use proc_macro2::TokenStream;
use syn::ext::IdentExt;

pub(super) use self::body::parse_body;
pub(super) use self::members::parse_members;
use super::skim::Excerpt;
use super::syntax::{
    Attributes, BodyStart, Constant, Field, Function, Impl, Import, Item, ItemKind, Parameter,
    Parsed, Style, TypeDef, TypeKind, Visibility,
};
use super::ty::{Ty, Written};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::SYNTAX_ERROR;
use crate::source::{Name, Source, Span};
use crate::workspace::Crate;

pub(super) fn parse(
    source: &Arc<Source>,
    excerpt: &Excerpt,
    krate: &Crate,
) -> Result<Parsed, Diagnostic> {
    lower(source, excerpt, krate, |lowering| lowering.file())
}

fn lower<T>(
    source: &Arc<Source>,
    excerpt: &Excerpt,
    krate: &Crate,
    work: impl FnOnce(&mut Lowering<'_>) -> T,
) -> T {
    let parsed =
        work(&mut Lowering { source, excerpt, krate, bodies: HashMap::new(), error: None });
    // Every span has been turned into a range of bytes, so the thread can forget this text.
    proc_macro2::extra::invalidate_current_thread_spans();
    parsed
}

/// Parses a type from the config. All its paths get the place of the whole text.
pub(crate) fn parse_type(text: &Name, krate: &Crate) -> Option<Ty<Written>> {
    let ty: syn::Type = syn::parse_str(&text.text).ok()?;
    let source = &text.span.source;
    let excerpt = &Excerpt::of("", []);
    let lowered = Lowering { source, excerpt, krate, bodies: HashMap::new(), error: None }.ty(&ty);
    let mut relocate = |path: &Written, arguments| {
        Ok::<_, ()>(Ty::Named(Written { span: text.span.clone(), ..path.clone() }, arguments))
    };
    lowered.rebuild(&mut relocate).ok()
}

struct Lowering<'a> {
    source: &'a Arc<Source>,
    excerpt: &'a Excerpt,
    krate: &'a Crate,
    bodies: HashMap<BodyStart, Vec<Item>>,
    /// The first mistake inside a macro whose input must be items.
    error: Option<Diagnostic>,
}

impl Lowering<'_> {
    fn file(&mut self) -> Result<Parsed, Diagnostic> {
        let file: syn::File = self.whole()?;
        let attributes = self.attributes(&file.attrs);
        let items = self.items(&file.items);
        self.bodies.insert(None, items);
        self.error
            .take()
            .map_or(Ok(Parsed { attributes, bodies: std::mem::take(&mut self.bodies) }), Err)
    }

    fn whole<T: syn::parse::Parse>(&self) -> Result<T, Diagnostic> {
        let tokens = self.excerpt.text.parse::<TokenStream>().map_err(|error| {
            SYNTAX_ERROR.at(&self.span(error.span()), "this is not a token of Rust")
        })?;
        let parse = |tokens| self.parse(tokens, T::parse);
        parse(tokens.clone()).or_else(|error| parse(types::with_dyn(tokens)).or(Err(error)))
    }

    /// The only way to syn's parser, so that the guard against deep recursion is never passed by.
    fn parse<T>(
        &self,
        tokens: TokenStream,
        parser: fn(syn::parse::ParseStream<'_>) -> syn::Result<T>,
    ) -> Result<T, Diagnostic> {
        depth::check(tokens.clone(), 0).map_err(|span| depth::too_deep(&self.span(span)))?;
        syn::parse::Parser::parse2(parser, tokens).map_err(|error| {
            // At the end of the input, syn has no token to point at.
            let end = self.source.text.trim_end().len();
            let at_end = error.span().byte_range().is_empty();
            let span = if at_end { self.source.span(end..end) } else { self.span(error.span()) };
            SYNTAX_ERROR.at(&span, error.to_string())
        })
    }

    fn items(&mut self, items: &[syn::Item]) -> Vec<Item> {
        items.iter().filter_map(|item| self.item(item)).collect()
    }

    fn item(&mut self, item: &syn::Item) -> Option<Item> {
        use syn::Item as I;

        let private = &syn::Visibility::Inherited;
        let (attributes, visibility) = match item {
            I::Const(it) => (&it.attrs, &it.vis),
            I::Enum(it) => (&it.attrs, &it.vis),
            I::ExternCrate(it) => (&it.attrs, &it.vis),
            I::Fn(it) => (&it.attrs, &it.vis),
            I::Impl(it) => (&it.attrs, private),
            I::Macro(it) => (&it.attrs, private),
            I::Mod(it) => (&it.attrs, &it.vis),
            I::Static(it) => (&it.attrs, &it.vis),
            I::Struct(it) => (&it.attrs, &it.vis),
            I::Trait(it) => (&it.attrs, &it.vis),
            I::Type(it) => (&it.attrs, &it.vis),
            I::Union(it) => (&it.attrs, &it.vis),
            I::Use(it) => (&it.attrs, &it.vis),
            _ => return None,
        };
        self.unless_compiled_out(attributes, visibility, |this| this.kind(item))
    }

    fn unless_compiled_out(
        &mut self,
        attributes: &[syn::Attribute],
        visibility: &syn::Visibility,
        kind: impl FnOnce(&mut Self) -> Option<ItemKind>,
    ) -> Option<Item> {
        let attributes = Some(self.attributes(attributes)).filter(|it| !it.cfg.is_never())?;
        Some(Item { attributes, visibility: lower_visibility(visibility), kind: kind(self)? })
    }

    fn kind(&mut self, item: &syn::Item) -> Option<ItemKind> {
        use syn::Item as I;

        Some(match item {
            I::Const(it) => self.constant_item(&it.ident, &it.ty, it.eq_token, it.semi_token),
            I::Static(it) => self.constant_item(&it.ident, &it.ty, it.eq_token, it.semi_token),
            I::Enum(it) => {
                let members = self.members(it.enum_token.span, it.brace_token);
                self.type_def(&it.ident, &it.generics, TypeKind::Enum(members))
            }
            I::Union(it) => {
                let members = self.members(it.union_token.span, it.fields.brace_token);
                self.type_def(&it.ident, &it.generics, TypeKind::Enum(members))
            }
            I::Type(it) => self.type_def(&it.ident, &it.generics, TypeKind::Alias(self.ty(&it.ty))),
            I::Struct(it) => {
                self.type_def(&it.ident, &it.generics, self.fields(&it.ident, &it.fields))
            }
            I::Trait(it) => self.type_def(&it.ident, &it.generics, self.supertraits(it)),
            I::Fn(it) => self.function(&it.sig, Some(&it.block)),
            I::Impl(it) => ItemKind::Impl(self.impl_block(it)),
            I::Macro(it) => self.macro_item(it.ident.as_ref(), &it.mac, false),
            I::ExternCrate(it) => {
                let name = it.rename.as_ref().map_or(&it.ident, |(_, name)| name);
                ItemKind::ExternCrate { krate: text(&it.ident), name: text(name) }
            }
            I::Mod(it) => {
                let name = self.name(&it.ident);
                if let Some((_, items)) = &it.content {
                    let items = self.items(items);
                    self.bodies.insert(Some(name.span.start), items);
                }
                ItemKind::Module { name, inline: it.content.is_some() }
            }
            I::Use(it) => {
                let mut imports = Vec::new();
                self.imports(&it.tree, it.leading_colon.is_some(), &mut Vec::new(), &mut imports);
                ItemKind::Use(imports)
            }
            _ => return None,
        })
    }

    fn type_def(&self, name: &syn::Ident, generics: &syn::Generics, kind: TypeKind) -> ItemKind {
        ItemKind::Type(TypeDef { name: self.name(name), generics: self.generics(generics), kind })
    }

    fn constant_item(
        &self,
        name: &syn::Ident,
        ty: &syn::Type,
        equals: syn::Token![=],
        end: syn::Token![;],
    ) -> ItemKind {
        let value = self.source.span(self.span(equals.span).end..self.span(end.span).start);
        ItemKind::Constant(Constant { name: self.name(name), ty: self.ty(ty), value })
    }

    fn fields(&self, owner: &syn::Ident, fields: &syn::Fields) -> TypeKind {
        let style = match fields {
            syn::Fields::Unit => Style::Unit,
            syn::Fields::Unnamed(_) => Style::Tuple,
            syn::Fields::Named(_) => Style::Named,
        };
        let fields = fields.iter().map(|field| (field, self.attributes(&field.attrs)));
        let fields = fields.filter(|(_, attributes)| !attributes.cfg.is_never());
        let fields = fields.enumerate().map(|(index, (field, attributes))| {
            let position = || Name { text: index.to_string(), span: self.span(owner.span()) };
            let name = field.ident.as_ref().map_or_else(position, |name| self.name(name));
            Field {
                name,
                visibility: lower_visibility(&field.vis),
                ty: self.ty(&field.ty),
                attributes,
            }
        });
        TypeKind::Struct(style, fields.collect())
    }

    fn supertraits(&self, item: &syn::ItemTrait) -> TypeKind {
        let predicates = item.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        let on_self = predicates.filter_map(|predicate| match predicate {
            syn::WherePredicate::Type(it) if self.ty(&it.bounded_ty).path()?.last() == "Self" => {
                Some(&it.bounds)
            }
            _ => None,
        });
        TypeKind::Trait {
            supertraits: self.bounds(item.supertraits.iter().chain(on_self.flatten())),
            members: self.members(item.trait_token.span, item.brace_token),
        }
    }

    fn function(&self, signature: &syn::Signature, body: Option<&syn::Block>) -> ItemKind {
        let parameters = signature.inputs.iter().map(|input| match input {
            syn::FnArg::Receiver(it) => {
                let span = self.span_of(it);
                let cfg = self.attributes(&it.attrs).cfg;
                Parameter { is_receiver: true, cfg, ty: self.receiver(it, &span), span }
            }
            syn::FnArg::Typed(it) => {
                let span = self.span_of(&it.ty);
                let cfg = self.attributes(&it.attrs).cfg;
                Parameter { is_receiver: false, cfg, ty: self.ty(&it.ty), span }
            }
        });
        let parameters: Vec<_> = parameters.filter(|parameter| !parameter.cfg.is_never()).collect();
        let name = self.name(&signature.ident);
        let (output, output_span) = match &signature.output {
            syn::ReturnType::Default => (Ty::UNIT, name.span.clone()),
            syn::ReturnType::Type(_, ty) => (self.ty(ty), self.span_of(ty)),
        };
        let has_impl_trait = parameters
            .iter()
            .flat_map(|parameter| parameter.ty.walk())
            .any(|ty| matches!(ty, Ty::Impl(_)));
        let generics = self.generics(&signature.generics);
        ItemKind::Function(Function {
            name,
            is_async: signature.asyncness.is_some(),
            is_unsafe: matches!(signature.safety, syn::Safety::Unsafe(_)),
            is_generic: has_impl_trait || !generics.parameters.is_empty(),
            parameters,
            output,
            output_span,
            generics,
            text: body.map(|body| self.up_to(signature.fn_token.span, body.brace_token)),
        })
    }

    fn impl_block(&mut self, item: &syn::ItemImpl) -> Impl {
        Impl {
            generics: self.generics(&item.generics),
            of_trait: item.trait_.as_ref().map(|(path, _)| self.named(path)),
            self_ty: self.ty(&item.self_ty),
            span: self.span_of(&item.self_ty),
            items: self.impl_items(&item.items),
        }
    }

    fn impl_items(&mut self, items: &[syn::ImplItem]) -> Vec<Item> {
        let lower = |item: &syn::ImplItem| match item {
            syn::ImplItem::Fn(it) => self.unless_compiled_out(&it.attrs, &it.vis, |this| {
                Some(this.function(&it.sig, Some(&it.block)))
            }),
            syn::ImplItem::Const(it) => self.unless_compiled_out(&it.attrs, &it.vis, |this| {
                Some(this.constant_item(&it.ident, &it.ty, it.eq_token, it.semi_token))
            }),
            syn::ImplItem::Type(it) => self.unless_compiled_out(&it.attrs, &it.vis, |this| {
                Some(this.type_def(&it.ident, &it.generics, TypeKind::Alias(this.ty(&it.ty))))
            }),
            syn::ImplItem::Macro(it) => {
                let private = &syn::Visibility::Inherited;
                self.unless_compiled_out(&it.attrs, private, |this| {
                    Some(this.macro_item(None, &it.mac, true))
                })
            }
            _ => None,
        };
        items.iter().filter_map(lower).collect()
    }

    fn imports(
        &self,
        tree: &syn::UseTree,
        global: bool,
        prefix: &mut Vec<String>,
        found: &mut Vec<Import>,
    ) {
        let (last, rename, span) = match tree {
            syn::UseTree::Path(it) => {
                prefix.push(text(&it.ident));
                self.imports(&it.tree, global, prefix, found);
                return drop(prefix.pop());
            }
            syn::UseTree::Group(it) => {
                return it.items.iter().for_each(|tree| self.imports(tree, global, prefix, found));
            }
            syn::UseTree::Name(it) => (Some(&it.ident), None, it.ident.span()),
            syn::UseTree::Rename(it) => (Some(&it.ident), Some(text(&it.rename)), it.ident.span()),
            syn::UseTree::Glob(it) => (None, None, it.star_token.span),
        };
        let mut segments = prefix.clone();
        segments.extend(last.filter(|last| *last != "self" || prefix.is_empty()).map(text));
        let name = last.and_then(|_| rename.or_else(|| segments.last().cloned()));
        found.push(Import { path: Written { global, segments, span: self.span(span) }, name });
    }

    fn name(&self, ident: &syn::Ident) -> Name {
        Name { text: text(ident), span: self.span(ident.span()) }
    }

    fn span(&self, span: proc_macro2::Span) -> Span {
        let range = span.byte_range();
        let start = self.excerpt.origin(range.start);
        let end = if range.is_empty() { start } else { self.excerpt.origin(range.end - 1) + 1 };
        self.source.span(start..end)
    }

    /// From `start` to the closing brace, with whatever the excerpt has cut out between them.
    fn up_to(&self, start: proc_macro2::Span, braces: syn::token::Brace) -> Span {
        self.source.span(self.span(start).start..self.span(braces.span.close()).end)
    }

    fn span_of(&self, node: &impl syn::spanned::Spanned) -> Span {
        self.span(node.span())
    }
}

impl Item {
    fn branch(attributes: Attributes, items: Vec<Item>) -> Self {
        Self { attributes, visibility: Visibility::Private, kind: ItemKind::Branch(items) }
    }
}

fn lower_visibility(visibility: &syn::Visibility) -> Visibility {
    match visibility {
        syn::Visibility::Public(_) => Visibility::Public,
        syn::Visibility::Restricted(it) if !it.path.is_ident("self") => {
            Visibility::In(it.path.segments.iter().map(|segment| text(&segment.ident)).collect())
        }
        syn::Visibility::Restricted(_) | syn::Visibility::Inherited => Visibility::Private,
    }
}

fn text(ident: &syn::Ident) -> String {
    ident.unraw().to_string()
}
