//! Fits a provider's templates into the frames that the runtime supervises.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Expr, ExprCall, ExprMethodCall};

use crate::config::Template;

/// A frame, and whether it declares its session `mut` without knowing that it must.
pub(super) struct Fitted {
    pub(super) tokens: TokenStream,
    pub(super) may_waste_mut: bool,
}

/// The template with its error propagated.
pub(super) fn tried(template: &Template, value: &TokenStream) -> TokenStream {
    let filled = template.fill(value);
    match syn::parse2(filled.clone()) {
        Ok(Expr::Await(_) | Expr::Call(_) | Expr::MethodCall(_) | Expr::Try(_)) => quote!(#filled?),
        _ => quote!((#filled)?),
    }
}

/// The commit as a future that the runtime awaits, so that it knows when one is under way.
pub(super) fn commit(template: &Template, slot: &Ident, session: &Ident) -> Fitted {
    let direct = match future(template, session) {
        Some(Expr::MethodCall(ExprMethodCall {
            receiver, method, args, turbofish: None, ..
        })) if is_just(&receiver, session) && args.is_empty() => {
            Some(quote!(#slot.take()?.#method()))
        }
        Some(Expr::Call(ExprCall { func, args, .. })) if is_just(&args, session) => {
            Some(quote!(#func(#slot.take()?)))
        }
        _ => None,
    };
    if let Some(tokens) = direct {
        return Fitted { tokens, may_waste_mut: false };
    }
    let filled = template.fill(&quote!(#session));
    let tokens = quote!({ let mut #session = #slot.take()?; async move { #filled } });
    Fitted { tokens, may_waste_mut: true }
}

/// The statement that rolls a session back if it is still open.
pub(super) fn rollback(template: &Template, slot: &Ident, session: &Ident) -> Fitted {
    let filled = template.fill(&quote!(#session));
    let (pattern, future, may_waste_mut) = match future(template, session) {
        Some(Expr::Call(call)) if is_just(&call.args, session) => {
            (quote!(#session), quote!(#call), false)
        }
        _ => (quote!(mut #session), quote!(async move { #filled }), true),
    };
    let tokens =
        quote!(if let Some(#pattern) = #slot.take_open() { run.roll_back(#future).await; });
    Fitted { tokens, may_waste_mut }
}

/// The `X` of a template `X.await`, if making `X` neither waits nor fails.
fn future(template: &Template, session: &Ident) -> Option<Expr> {
    let Ok(Expr::Await(awaited)) = syn::parse2(template.fill(&quote!(#session))) else {
        return None;
    };
    let is_plain = awaited.base.to_token_stream().into_iter().all(|token| match token {
        TokenTree::Ident(word) => word != "await",
        TokenTree::Punct(sign) => sign.as_char() != '?',
        TokenTree::Group(_) | TokenTree::Literal(_) => true,
    });
    is_plain.then_some(*awaited.base)
}

fn is_just(tokens: &impl ToTokens, name: &Ident) -> bool {
    *name == tokens.to_token_stream().to_string()
}
