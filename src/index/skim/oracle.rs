//! Holds a skim against syn's reading of the whole file. The tests and the fuzzer share it.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{ImplItem, Item};

use super::{Excerpt, Position, Stop, mention, skim};

/// What later stages need of a file.
#[derive(Debug, Default, PartialEq)]
struct Essence {
    items: Vec<String>,
    modules: Vec<String>,
    mentions: Vec<u64>,
    /// Whether it has something that only syn, and not rustc, takes for an item.
    is_exotic: bool,
}

/// Panics if the skim differs from syn. Returns whether the two could be compared.
pub(crate) fn assert_agrees_with_syn(text: &str) -> bool {
    let skimmed = skim(text, &EVERYTHING);
    let Some(whole) = essence(text) else { return false };
    let skim = match skimmed {
        Ok(skim) if !whole.is_exotic => skim,
        Ok(_) | Err(Stop::Unrecognized | Stop::TooDeep(_)) => return false,
        Err(stop) => panic!("syn reads this, and the skimmer says {stop:?}:\n{text}"),
    };
    let signatures = essence(&Excerpt::without(text, &skim.cuts).text);
    assert_eq!(signatures.as_ref(), Some(&whole), "the signatures differ:\n{text}");
    let outline = essence(&Excerpt::of(text, skim.outline.iter().cloned()).text);
    assert_eq!(outline.map(|it| it.modules), Some(whole.modules), "the outline differs:\n{text}");
    assert!(
        whole.mentions.iter().all(|it| skim.mentions.contains(it)),
        "a name is missed:\n{text}"
    );
    true
}

fn essence(text: &str) -> Option<Essence> {
    let mut essence = Essence::default();
    essence.add(&syn::parse_file(text).ok()?.items);
    Some(essence)
}

impl Essence {
    fn add(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::ForeignMod(_) => {}
                Item::Const(it) if it.ident == "_" => {}
                Item::Const(syn::ItemConst { ident, ty, .. })
                | Item::Static(syn::ItemStatic { ident, ty, .. }) => self.keep(&quote!(#ident #ty)),
                Item::Mod(it) if it.attrs.iter().any(is_for_tests) => {}
                Item::Mod(it) => {
                    self.modules.push(it.ident.to_string());
                    self.add(it.content.as_ref().map_or(&[], |(_, items)| items));
                    self.modules.push("end".into());
                }
                Item::Fn(it) => self.function(&it.attrs, &it.vis, &it.sig),
                Item::Impl(it) => self.impl_block(it),
                Item::Enum(it) => self.named(&it.ident, &it.generics),
                Item::Trait(it) => self.named(&it.ident, &it.supertraits),
                Item::Union(it) => self.named(&it.ident, &it.generics),
                Item::Struct(it) => self.named(&it.ident, it),
                Item::Type(it) => self.named(&it.ident, it),
                Item::Use(_) | Item::ExternCrate(_) | Item::Macro(_) => self.keep(item),
                _ => self.is_exotic = true,
            }
        }
    }

    fn impl_block(&mut self, block: &syn::ItemImpl) {
        self.keep(&block.self_ty);
        if let syn::Type::Path(ty) = &*block.self_ty {
            ty.path
                .segments
                .iter()
                .for_each(|segment| self.mention(Position::ImplHeader, &segment.ident));
        }
        for item in &block.items {
            match item {
                ImplItem::Fn(it) => self.function(&it.attrs, &it.vis, &it.sig),
                ImplItem::Const(_) => {}
                ImplItem::Type(_) | ImplItem::Macro(_) => self.keep(item),
                _ => self.is_exotic = true,
            }
        }
    }

    fn function(
        &mut self,
        attributes: &[syn::Attribute],
        visibility: &syn::Visibility,
        signature: &syn::Signature,
    ) {
        let outer =
            attributes.iter().filter(|attribute| matches!(attribute.style, syn::AttrStyle::Outer));
        let outer: Vec<_> = outer
            .filter(|it| !it.path().is_ident("doc") && !it.path().is_ident("cfg_attr"))
            .collect();
        for name in outer.iter().filter_map(|it| it.path().segments.last()) {
            self.mention(Position::Attribute, &name.ident);
        }
        self.keep(&quote!(#(#outer)* #visibility #signature));
    }

    fn named(&mut self, name: &syn::Ident, rest: &impl ToTokens) {
        self.mention(Position::TypeName, name);
        self.keep(&quote!(#name #rest));
    }

    fn mention(&mut self, position: Position, name: &syn::Ident) {
        self.mentions.push(mention(position, name.to_string().trim_start_matches("r#")));
    }

    fn keep(&mut self, tokens: &impl ToTokens) {
        self.items.push(without_docs(tokens.to_token_stream()));
    }
}

fn is_for_tests(attribute: &syn::Attribute) -> bool {
    matches!(attribute.meta.to_token_stream().to_string().as_str(), "cfg (test)" | "test")
}

fn without_docs(tokens: TokenStream) -> String {
    let words = tokens.into_iter().filter_map(|token| match token {
        TokenTree::Punct(sign) if matches!(sign.as_char(), '#' | '!') => None,
        TokenTree::Group(it)
            if it.delimiter() == Delimiter::Bracket
                && it.stream().to_string().starts_with("doc") =>
        {
            None
        }
        TokenTree::Group(it) => {
            Some(format!("{:?}({})", it.delimiter(), without_docs(it.stream())))
        }
        other => Some(other.to_string()),
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Takes the skimmer through all its searches.
pub(super) static EVERYTHING: super::Watchlist = super::Watchlist {
    has_type: |_| true,
    has_module: |_| true,
    has_function: |_| true,
    has_attribute: |_| true,
    has_trait: |_| true,
    has_macro_word: |_, _| true,
    fragments: &[""],
};
