//! The derive of `Event`.

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{DeriveInput, Error, Path};

use crate::grammar::{Setting, settings};

pub(crate) fn derive(item: &DeriveInput) -> syn::Result<TokenStream> {
    if !item.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &item.generics,
            "an event has one stored name, so it cannot be generic",
        ));
    }
    let ty = &item.ident;
    let mut runtime = quote!(::wolverine);
    let mut name = ty.unraw().to_string().to_snake_case();
    let mut aliases = Vec::new();
    for attribute in item.attrs.iter().filter(|it| it.path().is_ident("event")) {
        let grammar = |input: ParseStream| settings(input, &["name", "aliases", "crate"]);
        for Setting { key, strings, .. } in attribute.parse_args_with(grammar)? {
            match &strings[..] {
                [given] if key == "name" => name = given.value(),
                [given] if key == "crate" => {
                    runtime = given.parse::<Path>().map(|it| quote!(#it))?
                }
                _ => aliases.extend(strings),
            }
        }
    }
    Ok(quote! {
        #[automatically_derived]
        impl #runtime::Event for #ty {
            const NAME: &'static str = #name;
            const ALIASES: &'static [&'static str] = &[#(#aliases),*];
        }
    })
}
