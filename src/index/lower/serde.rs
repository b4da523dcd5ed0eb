//! Lowers what stands inside serde's attributes.

use proc_macro2::{TokenStream, TokenTree};

use super::attributes::split;
use super::{Lowering, text};
use crate::cfg::Cfg;
use crate::index::syntax::SerdeSetting;
use crate::source::Name;

impl Lowering<'_> {
    pub(super) fn serde_settings(&self, tokens: TokenStream, cfg: &Cfg) -> Vec<SerdeSetting> {
        let settings = split(tokens).into_iter().filter_map(|setting| {
            let [TokenTree::Ident(key), rest @ ..] = &setting[..] else { return None };
            let sides = match rest {
                [TokenTree::Group(sides)] => split(sides.stream()),
                _ => Vec::new(),
            };
            let value = |side: &str| {
                let own =
                    sides.iter().find(|it| matches!(&it[0], TokenTree::Ident(it) if it == side));
                self.last_string(own.unwrap_or(&setting))
            };
            Some(SerdeSetting {
                key: text(key),
                cfg: cfg.clone(),
                serialize: value("serialize"),
                deserialize: value("deserialize"),
            })
        });
        settings.collect()
    }

    fn last_string(&self, tokens: &[TokenTree]) -> Option<Name> {
        let TokenTree::Literal(literal) = tokens.last()? else { return None };
        let syn::Lit::Str(string) = syn::Lit::new(literal.clone()) else { return None };
        Some(Name { text: string.value(), span: self.span(string.span()) })
    }
}
