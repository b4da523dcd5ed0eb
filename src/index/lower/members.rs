//! Lowers the insides of enums and traits, which the signatures of a file leave out.

use std::sync::OnceLock;

use super::{Lowering, lower};
use crate::index::skim::Excerpt;
use crate::index::syntax::{Item, Members};
use crate::workspace::Crate;

/// What does not parse has no members, and is left to the compiler.
pub(in crate::index) fn parse_members(members: &Members, krate: &Crate) -> Vec<Item> {
    let text = &members.text;
    let excerpt = Excerpt::of(&text.source.text, Some(text.start..text.end));
    lower(&text.source, &excerpt, krate, |lowering| match lowering.whole() {
        Ok(syn::Item::Enum(definition)) => lowering.variants(&definition),
        Ok(syn::Item::Trait(definition)) => lowering.trait_items(&definition),
        _ => Vec::new(),
    })
}

impl Lowering<'_> {
    pub(super) fn members(&self, keyword: proc_macro2::Span, braces: syn::token::Brace) -> Members {
        Members { text: self.up_to(keyword, braces), items: OnceLock::new() }
    }

    fn variants(&mut self, definition: &syn::ItemEnum) -> Vec<Item> {
        let lower = |variant: &syn::Variant| {
            self.unless_compiled_out(&variant.attrs, &definition.vis, |this| {
                let fields = this.fields(&variant.ident, &variant.fields);
                Some(this.type_def(&variant.ident, &definition.generics, fields))
            })
        };
        definition.variants.iter().filter_map(lower).collect()
    }

    fn trait_items(&mut self, definition: &syn::ItemTrait) -> Vec<Item> {
        let lower = |item: &syn::TraitItem| match item {
            syn::TraitItem::Fn(it) => {
                self.unless_compiled_out(&it.attrs, &definition.vis, |this| {
                    Some(this.function(&it.sig, it.default.as_ref()))
                })
            }
            syn::TraitItem::Const(it) => {
                let (equals, _) = it.default.as_ref()?;
                self.unless_compiled_out(&it.attrs, &definition.vis, |this| {
                    Some(this.constant_item(&it.ident, &it.ty, *equals, it.semi_token))
                })
            }
            _ => None,
        };
        definition.items.iter().filter_map(lower).collect()
    }
}
