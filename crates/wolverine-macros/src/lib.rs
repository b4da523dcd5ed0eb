//! Marker attributes that the wolverine generator reads. Use them through the `wolverine` crate.
//!
//! Each one checks its arguments and its place, and emits the item unchanged.

use proc_macro::TokenStream;
use proc_macro2::Span;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Ident, Item, LitStr, Path, Token};

/// Makes a function a handler, whatever its name. Its type or module becomes an owner.
#[proc_macro_attribute]
pub fn handler(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, nothing, arguments, item)
}

/// Makes a function a handler that is installed only if nothing else handles its message.
#[proc_macro_attribute]
pub fn fallback(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, nothing, arguments, item)
}

/// Makes a function a hook that runs before the handlers.
#[proc_macro_attribute]
pub fn before(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, nothing, arguments, item)
}

/// Makes a function a hook that runs after the handlers and **before** the commit.
#[proc_macro_attribute]
pub fn after(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, nothing, arguments, item)
}

/// Makes a function a hook that runs at most once, and only after every commit succeeded.
#[proc_macro_attribute]
pub fn after_commit(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, nothing, arguments, item)
}

/// Makes a function a hook that runs last on every path, after any rollback.
#[proc_macro_attribute]
pub fn finally(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, nothing, arguments, item)
}

/// Hides a function, an impl block, a type or an inline module from discovery.
#[proc_macro_attribute]
pub fn skip(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Anywhere, nothing, arguments, item)
}

/// Wraps a handler, or all the handlers of an owner, in the hooks of other types or modules:
/// `#[wolverine::middleware(Audit, timing)]`. The first one listed is the outermost.
#[proc_macro_attribute]
pub fn middleware(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Anywhere, paths, arguments, item)
}

/// Sets the name that a message is stored and routed under, and older names that still decode:
/// `#[wolverine::message(name = "alert_raised", aliases = ["alarm_raised"])]`.
#[proc_macro_attribute]
pub fn message(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Type, stored_names, arguments, item)
}

/// Names the entities that a handler writes, for the sequencing check:
/// `#[wolverine::writes(Sensor)]`.
#[proc_macro_attribute]
pub fn writes(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Anywhere, paths, arguments, item)
}

/// Says that a handler writes no entity, so that it races with nothing.
#[proc_macro_attribute]
pub fn read_only(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Anywhere, nothing, arguments, item)
}

/// Silences lints on one item: `#[wolverine::allow_lint(unsequenced_batch)]`.
#[proc_macro_attribute]
pub fn allow_lint(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Anywhere, lint_names, arguments, item)
}

#[derive(Clone, Copy)]
enum Place {
    Function,
    Type,
    Anywhere,
}

impl Place {
    fn check(self, item: TokenStream) -> syn::Result<()> {
        // The compiler has a better message for an item that does not parse.
        let Ok(item) = syn::parse::<Item>(item) else { return Ok(()) };
        let expected = match (self, item) {
            (Self::Anywhere, _)
            | (Self::Function, Item::Fn(_))
            | (Self::Type, Item::Struct(_) | Item::Enum(_)) => return Ok(()),
            (Self::Function, _) => "a function with a body",
            (Self::Type, _) => "a struct or an enum",
        };
        Err(Error::new(Span::call_site(), format!("this attribute belongs on {expected}")))
    }
}

fn mark(
    place: Place,
    grammar: fn(ParseStream) -> syn::Result<()>,
    arguments: TokenStream,
    mut item: TokenStream,
) -> TokenStream {
    if let Err(error) = grammar.parse(arguments).and_then(|()| place.check(item.clone())) {
        item.extend(TokenStream::from(error.into_compile_error()));
    }
    item
}

fn nothing(input: ParseStream) -> syn::Result<()> {
    if input.is_empty() { Ok(()) } else { Err(input.error("this attribute takes no arguments")) }
}

fn paths(input: ParseStream) -> syn::Result<()> {
    one_or_more(input, Path::parse_mod_style, "expected the path of a type or a module")
}

fn lint_names(input: ParseStream) -> syn::Result<()> {
    one_or_more(input, |input| input.parse::<Ident>(), "expected a lint, such as `shared_stop`")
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

fn stored_names(input: ParseStream) -> syn::Result<()> {
    const EXPECTED: &str = r#"expected `name = ".."` or `aliases = [".."]`"#;

    fn name(input: ParseStream) -> syn::Result<()> {
        let name: LitStr = input.parse()?;
        if name.value().is_empty() {
            return Err(Error::new(name.span(), "a name cannot be empty"));
        }
        Ok(())
    }

    fn setting(input: ParseStream) -> syn::Result<()> {
        let key: Ident = input.parse()?;
        input.parse::<Token![=]>()?;
        if key == "name" {
            name(input)
        } else if key == "aliases" {
            let list;
            syn::bracketed!(list in input);
            Punctuated::<(), Token![,]>::parse_terminated_with(&list, name).map(drop)
        } else {
            Err(Error::new(key.span(), EXPECTED))
        }
    }

    one_or_more(input, setting, EXPECTED)
}
