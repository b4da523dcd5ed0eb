//! What the attributes take between their brackets.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, Ident, LitStr, Path, Token};

/// Longer names would not fit the stores' indexes.
const NAME_LIMIT: usize = 200;

pub(crate) fn nothing(input: ParseStream) -> syn::Result<()> {
    if input.is_empty() { Ok(()) } else { Err(input.error("this attribute takes no arguments")) }
}

pub(crate) fn paths(input: ParseStream) -> syn::Result<()> {
    one_or_more(input, Path::parse_mod_style, "expected the path of a type or a module")
}

pub(crate) fn lint_names(input: ParseStream) -> syn::Result<()> {
    one_or_more(input, Ident::parse, "expected a lint, such as `shared_stop`")
}

/// A route, and perhaps the parameter that holds the id of an aggregate.
pub(crate) fn route(input: ParseStream) -> syn::Result<()> {
    let expected =
        |error: Error| Error::new(error.span(), r#"expected a route, such as "/alerts/{id}""#);
    input.parse::<LitStr>().map_err(expected)?;
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    ids(input)
}

/// Nothing, `id = ".."`, or `id(Type = "..", ..)`.
pub(crate) fn ids(input: ParseStream) -> syn::Result<()> {
    settings(input, &["id"]).map(drop)
}

pub(crate) fn handler(input: ParseStream) -> syn::Result<()> {
    settings(input, &["id", "separate"]).map(drop)
}

/// `(Type = "..", ..)`.
fn ids_by_type(input: ParseStream) -> syn::Result<()> {
    let list;
    syn::parenthesized!(list in input);
    let pair = |input: ParseStream| {
        Path::parse_mod_style(input)?;
        input.parse::<Token![=]>()?;
        name(input)
    };
    one_or_more(&list, pair, r#"expected a type and its field, as in `Order = "id"`"#)
}

/// `key`, `key = Path`, `key = ".."` or `key = [".."]`.
pub(crate) struct Setting {
    pub(crate) key: Ident,
    pub(crate) path: Option<Path>,
    pub(crate) strings: Vec<LitStr>,
}

/// Any of `keys`, each once.
pub(crate) fn settings(input: ParseStream, keys: &[&str]) -> syn::Result<Vec<Setting>> {
    let mut found: Vec<Setting> = Vec::new();
    while !input.is_empty() {
        let expected = |span| Error::new(span, format!("expected `{}`", keys.join("` or `")));
        let key = Ident::parse_any(input).map_err(|error| expected(error.span()))?;
        if !keys.iter().any(|known| key == known) {
            return Err(expected(key.span()));
        }
        if found.iter().any(|earlier| earlier.key == key) {
            return Err(Error::new(key.span(), format!("`{key}` is set twice")));
        }
        found.push(setting(input, key)?);
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(found)
}

fn setting(input: ParseStream, key: Ident) -> syn::Result<Setting> {
    let mut setting = Setting { key, path: None, strings: Vec::new() };
    if setting.key == "background" || (setting.key == "separate" && !input.peek(Token![=])) {
        return Ok(setting);
    }
    if setting.key == "id" && input.peek(syn::token::Paren) {
        return ids_by_type(input).map(|()| setting);
    }
    input.parse::<Token![=]>()?;
    if setting.key == "stream" {
        setting.path = Some(Path::parse_mod_style(input)?);
    } else if setting.key == "aliases" {
        let list;
        syn::bracketed!(list in input);
        setting.strings.extend(Punctuated::<_, Token![,]>::parse_terminated_with(&list, name)?);
    } else {
        setting.strings.push(name(input)?);
    }
    Ok(setting)
}

fn name(input: ParseStream) -> syn::Result<LitStr> {
    let name: LitStr = input.parse()?;
    let text = name.value();
    if !(1..=NAME_LIMIT).contains(&text.len()) || text.contains(char::is_control) {
        return Err(Error::new(
            name.span(),
            format!("a name is 1 to {NAME_LIMIT} bytes of plain text"),
        ));
    }
    Ok(name)
}

fn one_or_more<T>(
    input: ParseStream,
    one: fn(ParseStream) -> syn::Result<T>,
    if_empty: &str,
) -> syn::Result<()> {
    if input.is_empty() {
        return Err(Error::new(Span::call_site(), if_empty));
    }
    Punctuated::<T, Token![,]>::parse_terminated_with(input, one).map(drop)
}
