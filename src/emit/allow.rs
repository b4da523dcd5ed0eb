//! The lints that a file of the glue allows, because its shape would set them off.

use quote::{ToTokens, TokenStreamExt, quote};

use crate::ident::ident;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Allow {
    Clippy(&'static str),
    Rustc(&'static str),
}

pub(super) const UNUSED_MUT: Allow = Allow::Rustc("unused_mut");
pub(super) const UNUSED_VARIABLES: Allow = Allow::Rustc("unused_variables");

impl ToTokens for Allow {
    fn to_tokens(&self, tokens: &mut proc_macro2::TokenStream) {
        match *self {
            Self::Clippy(name) => {
                tokens.extend(quote!(clippy::));
                tokens.append(ident(name));
            }
            Self::Rustc(name) => tokens.append(ident(name)),
        }
    }
}
