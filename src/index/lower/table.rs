//! Reads the input of diesel's `table!`, which declares a module of the table's name.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::attributes::split;
use super::text;
use crate::index::syntax::Table;

/// `use ..; #[sql_name = ".."] schema.name (key, ..) { column -> Type, .. }`
pub(super) fn table(tokens: &[TokenTree]) -> Option<Table> {
    let is_sign =
        |token: &TokenTree, sign| matches!(token, TokenTree::Punct(it) if it.as_char() == sign);
    let (TokenTree::Group(columns), header) = tokens.split_last()? else { return None };
    let header = header.rsplit(|token| is_sign(token, ';')).next()?;
    let mut path = words(header);
    let rust_name = path.pop()?;
    path.retain(|schema| schema != "public");
    path.push(sql_name(header).unwrap_or_else(|| rust_name.clone()));

    let key = match header.last()? {
        TokenTree::Group(key) if key.delimiter() == Delimiter::Parenthesis => {
            words(&key.stream().into_iter().collect::<Vec<_>>())
        }
        _ => vec!["id".to_owned()],
    };
    let columns = split(columns.stream()).into_iter().filter_map(|column| {
        let name = words(&column).into_iter().next()?;
        Some((name.clone(), sql_name(&column).unwrap_or(name)))
    });
    Some(Table { rust_name, sql_name: path.join("."), columns: columns.collect(), key })
}

fn words(tokens: &[TokenTree]) -> Vec<String> {
    let word = |token: &TokenTree| {
        if let TokenTree::Ident(word) = token { Some(text(word)) } else { None }
    };
    tokens.iter().filter_map(word).collect()
}

/// The value of a `#[sql_name = ".."]` among `tokens`.
fn sql_name(tokens: &[TokenTree]) -> Option<String> {
    tokens.iter().find_map(|token| {
        let TokenTree::Group(attribute) = token else { return None };
        match &attribute.stream().into_iter().collect::<Vec<_>>()[..] {
            [TokenTree::Ident(key), _, value @ TokenTree::Literal(_)] if key == "sql_name" => {
                syn::parse2::<syn::LitStr>(TokenStream::from(value.clone()))
                    .ok()
                    .map(|it| it.value())
            }
            _ => None,
        }
    })
}
