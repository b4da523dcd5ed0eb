//! Lowers attributes, and restates each `cfg` in terms that the glue can test.

use proc_macro2::{TokenStream, TokenTree};
use syn::punctuated::Punctuated;

use super::{Lowering, text};
use crate::cfg::Cfg;
use crate::index::syntax::{Attribute, Attributes};
use crate::index::ty::Written;
use crate::source::Name;

/// Attributes that can be neither a marker nor a macro that adds to the item.
const INERT: &[&str] = &[
    "allow",
    "cold",
    "deny",
    "doc",
    "error",
    "expect",
    "forbid",
    "inline",
    "must_use",
    "non_exhaustive",
    "repr",
    "track_caller",
    "warn",
];

impl Lowering<'_> {
    pub(super) fn attributes(&self, attributes: &[syn::Attribute]) -> Attributes {
        let mut lowered = Attributes::default();
        for attribute in attributes {
            self.meta(&attribute.meta, &Cfg::ALWAYS, &mut lowered);
        }
        lowered
    }

    fn meta(&self, meta: &syn::Meta, condition: &Cfg, into: &mut Attributes) {
        let first =
            meta.path().segments.first().map(|segment| text(&segment.ident)).unwrap_or_default();
        let name = if meta.path().segments.len() == 1 { first.as_str() } else { "" };
        match (name, meta) {
            _ if condition.is_never() || INERT.contains(&name) => {}
            _ if matches!(first.as_str(), "rustfmt" | "clippy" | "diagnostic") => {}
            ("serde" | "serde_as", syn::Meta::List(list)) => {
                into.serde.extend(self.serde_settings(list.tokens.clone(), condition));
            }
            ("cfg", syn::Meta::List(list)) => {
                let cfg = Cfg::all(self.predicates(list.tokens.clone()));
                into.cfg = into.cfg.and(&Cfg::any([condition.negated(), cfg]));
            }
            _ if meta.path().segments.last().is_some_and(|it| it.ident == "test") => {
                into.cfg = into.cfg.and(&condition.negated())
            }
            ("cfg_attr", syn::Meta::List(list)) => {
                let mut parts = split(list.tokens.clone()).into_iter();
                let condition = condition.and(&self.predicate(&parts.next().unwrap_or_default()));
                for meta in parts.filter_map(|part| syn::parse2(part.into_iter().collect()).ok()) {
                    self.meta(&meta, &condition, into);
                }
            }
            ("path", syn::Meta::NameValue(pair)) => {
                let path = self.strings(&pair.value).pop();
                into.paths.extend(path.map(|path| (condition.clone(), path.text)));
            }
            _ => into.others.push(self.attribute(meta, condition)),
        }
    }

    fn attribute(&self, meta: &syn::Meta, condition: &Cfg) -> Attribute {
        let path = self.written(meta.path());
        let cfg = condition.clone();
        let mut attribute = Attribute {
            path,
            cfg,
            paths: Vec::new(),
            values: Vec::new(),
            types: Vec::new(),
            pairs: Vec::new(),
        };
        let parser = Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated;
        for argument in
            meta.require_list().and_then(|it| it.parse_args_with(parser)).unwrap_or_default()
        {
            let (key, value) = match &argument {
                syn::Expr::Assign(syn::ExprAssign { left, right, .. }) => match &**left {
                    syn::Expr::Path(key) => (self.written(&key.path).last().to_owned(), &**right),
                    _ => continue,
                },
                alone => (String::new(), alone),
            };
            match value {
                syn::Expr::Path(it) if key.is_empty() => {
                    attribute.paths.push(self.written(&it.path))
                }
                syn::Expr::Path(it) => attribute.types.push((key, self.written(&it.path))),
                syn::Expr::Call(call) => {
                    attribute.pairs.extend(call.args.iter().filter_map(|it| self.pair(it)))
                }
                _ => attribute
                    .values
                    .extend(self.strings(value).into_iter().map(|it| (key.clone(), it))),
            }
        }
        attribute
    }

    fn pair(&self, argument: &syn::Expr) -> Option<(Written, Name)> {
        let syn::Expr::Assign(pair) = argument else { return None };
        let syn::Expr::Path(key) = &*pair.left else { return None };
        Some((self.written(&key.path), self.strings(&pair.right).pop()?))
    }

    fn strings(&self, value: &syn::Expr) -> Vec<Name> {
        match value {
            syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(it), .. }) => {
                vec![Name { text: it.value(), span: self.span(it.span()) }]
            }
            syn::Expr::Array(list) => list.elems.iter().flat_map(|it| self.strings(it)).collect(),
            _ => Vec::new(),
        }
    }

    fn predicates(&self, tokens: TokenStream) -> Vec<Cfg> {
        split(tokens).iter().map(|part| self.predicate(part)).collect()
    }

    /// What rustc would refuse counts as true here, which cannot hide an item.
    pub(super) fn predicate(&self, tokens: &[TokenTree]) -> Cfg {
        match tokens {
            [TokenTree::Ident(key)] => self.atom(text(key), None),
            [TokenTree::Ident(key), TokenTree::Punct(_), TokenTree::Literal(value)] => {
                match syn::Lit::new(value.clone()) {
                    syn::Lit::Str(value) => self.atom(text(key), Some(value.value())),
                    _ => Cfg::ALWAYS,
                }
            }
            [TokenTree::Ident(operator), TokenTree::Group(group)] => {
                let parts = self.predicates(group.stream());
                match text(operator).as_str() {
                    "all" => Cfg::all(parts),
                    "any" => Cfg::any(parts),
                    "not" => Cfg::all(parts).negated(),
                    _ => Cfg::ALWAYS,
                }
            }
            _ => Cfg::ALWAYS,
        }
    }

    fn atom(&self, key: String, value: Option<String>) -> Cfg {
        match (key.as_str(), &value, &self.krate.features) {
            ("test" | "doc" | "doctest" | "false", None, _) => Cfg::NEVER,
            ("true" | "_", None, _) => Cfg::ALWAYS,
            ("feature", Some(name), Some(features)) => {
                features.get(name).cloned().unwrap_or(Cfg::NEVER)
            }
            _ if crate::ident::is_valid(&key) => Cfg::Atom(key.into(), value.map(Into::into)),
            _ => Cfg::ALWAYS,
        }
    }
}

/// The parts of a list, between its commas.
pub(super) fn split(tokens: TokenStream) -> Vec<Vec<TokenTree>> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let parts = tokens.split(|token| matches!(token, TokenTree::Punct(it) if it.as_char() == ','));
    parts.filter(|part| !part.is_empty()).map(<[TokenTree]>::to_vec).collect()
}
