//! Turns types, paths and conditions into tokens.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote};

use crate::cfg::Cfg;
use crate::chain::frames::Spelled;
use crate::ident::ident;
use crate::index::ty::{Spelling, Ty};

/// The names that the glue defines, and that would hide a dependency's.
pub(super) const OWN: &[&str] =
    &["App", "DEFAULTS", "Profile", "Reply", "Run", "Services", "glue", "providers"];

/// What the lifetimes in a type are printed as.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lifetime {
    Static,
    Inferred,
}

/// Stands for what an earlier stage should have refused. It is not Rust, so the file is not printed.
pub(super) fn bug(what: &str) -> TokenStream {
    quote!(@ #what)
}

pub(super) fn path(Spelling(segments): &Spelling) -> TokenStream {
    let is_hidden = segments.first().is_some_and(|first| OWN.contains(&first.as_str()));
    let root = is_hidden.then(|| quote!(::));
    let segments = segments.iter().map(|segment| match segment.as_str() {
        "crate" => Ident::new("crate", Span::call_site()),
        name => ident(name),
    });
    quote!(#root #(#segments)::*)
}

pub(super) fn ty(ty: &Spelled) -> TokenStream {
    with_lifetime(ty, Lifetime::Static)
}

/// The type of a local value, which may borrow.
pub(super) fn local_ty(ty: &Spelled) -> TokenStream {
    with_lifetime(ty, Lifetime::Inferred)
}

/// The type as it must be written after a `&`.
fn pointee(inner: &Spelled, lifetime: Lifetime) -> TokenStream {
    let tokens = with_lifetime(inner, lifetime);
    if matches!(inner, Ty::Dyn(bounds) if bounds.len() > 1) { quote!((#tokens)) } else { tokens }
}

fn with_lifetime(ty: &Spelled, lifetime: Lifetime) -> TokenStream {
    let all = |parts: &[Spelled]| -> Vec<_> {
        parts.iter().map(|part| with_lifetime(part, lifetime)).collect()
    };
    let parts = all(ty.parts());
    match ty {
        Ty::Named(name, arguments) => {
            let name = path(name);
            match &arguments[..] {
                [] | [Ty::Call(_)] => quote!(#name #(#parts)*),
                _ => quote!(#name<#(#parts),*>),
            }
        }
        Ty::Ref(inner) | Ty::Mut(inner) => {
            let (change, inner) =
                (matches!(ty, Ty::Mut(_)).then(|| quote!(mut)), pointee(inner, lifetime));
            let explicit = (lifetime == Lifetime::Static).then(|| quote!('static));
            quote!(&#explicit #change #inner)
        }
        Ty::Slice(_) | Ty::Array(_) => quote!([#(#parts);*]),
        Ty::Tuple(only) if only.len() == 1 => quote!((#(#parts,)*)),
        Ty::Tuple(_) => quote!((#(#parts),*)),
        Ty::Dyn(_) => quote!(dyn #(#parts)+*),
        Ty::Impl(_) => quote!(impl #(#parts)+*),
        Ty::Lifetime if lifetime == Lifetime::Static => quote!('static),
        Ty::Lifetime => quote!('_),
        Ty::Const(text) => text.parse().unwrap_or_else(|_| bug("a constant has no tokens")),
        Ty::Assoc(name, _) => {
            let name = ident(name);
            quote!(#name = #(#parts)*)
        }
        Ty::Call(types) => {
            let print = |part| with_lifetime(part, Lifetime::Inferred);
            let mut types = types.iter();
            let output =
                types.next_back().filter(|output| !output.is_unit()).map(print).into_iter();
            let types = types.map(print);
            quote!((#(#types),*) #(-> #output)*)
        }
        Ty::Infer | Ty::Unknown(_) => quote!(_),
    }
}

/// The attribute for `cfg`, in code that is compiled only under `context`.
pub(super) fn cfg(cfg: &Cfg, context: &Cfg) -> TokenStream {
    match cfg.given(context) {
        always if always.is_always() => TokenStream::new(),
        rest => {
            let predicate = predicate(&rest);
            quote!(#[cfg(#predicate)])
        }
    }
}

fn predicate(cfg: &Cfg) -> TokenStream {
    let (name, parts) = match cfg {
        Cfg::Atom(key, value) => {
            let (key, value) = (ident(key), value.as_deref().into_iter());
            return quote!(#key #(= #value)*);
        }
        Cfg::Not(inner) => (quote!(not), std::slice::from_ref(&**inner)),
        Cfg::All(parts) => (quote!(all), &parts[..]),
        Cfg::Any(parts) => (quote!(any), &parts[..]),
    };
    let parts = parts.iter().map(predicate);
    quote!(#name(#(#parts),*))
}

pub(super) fn count(count: usize) -> Literal {
    Literal::usize_unsuffixed(count)
}

pub(super) fn millis(duration: std::time::Duration) -> Literal {
    let millis = duration.as_nanos().div_ceil(1_000_000);
    Literal::u64_unsuffixed(u64::try_from(millis).unwrap_or(u64::MAX))
}

/// A field's name, or its number in a tuple struct.
pub(super) fn field(name: &str) -> TokenStream {
    match name.parse() {
        Ok(number) => count(number).into_token_stream(),
        Err(_) => ident(name).into_token_stream(),
    }
}
