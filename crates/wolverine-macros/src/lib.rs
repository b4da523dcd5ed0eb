//! Marker attributes that the wolverine generator reads. Use them through the `wolverine` crate.
//!
//! Each one checks its arguments and its place, and emits the item unchanged.

mod event;
mod grammar;

use proc_macro::TokenStream;
use proc_macro2::Span;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Item};

use self::grammar::{ids, lint_names, nothing, paths, route, settings};

/// Makes a function a handler, whatever its name. Its type or module becomes an owner.
///
/// `#[wolverine::handler(id = "alert")]` names the message's field that holds the id of its
/// aggregate or its saga, and `id(Order = "id", Customer = "buyer")` a field for each of several.
/// The attributes of fallbacks, hooks and endpoints take these too.
///
/// `separate` gives it a chain of its own, with its own transaction and retries. Its stored messages go by
/// `Owner::function`, or by the name in `separate = ".."`.
#[proc_macro_attribute]
pub fn handler(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, grammar::handler, arguments, item)
}

/// Makes a function a handler that is installed only if nothing else handles its message.
#[proc_macro_attribute]
pub fn fallback(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, ids, arguments, item)
}

/// Makes a function a hook that runs before the handlers.
#[proc_macro_attribute]
pub fn before(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, ids, arguments, item)
}

/// Makes a function a hook that runs after the handlers and **before** the commit.
#[proc_macro_attribute]
pub fn after(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, ids, arguments, item)
}

/// Makes a function a hook that runs at most once, and only after every commit succeeded.
#[proc_macro_attribute]
pub fn after_commit(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, ids, arguments, item)
}

/// Makes a function a hook that runs last on every path, after any rollback.
#[proc_macro_attribute]
pub fn finally(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, ids, arguments, item)
}

/// Makes a function a hook that runs when a message of its owner is given up. It can take the message,
/// `&wolverine::Error` and services. What it returns is sent with the dead letter.
#[proc_macro_attribute]
pub fn on_dead_letter(arguments: TokenStream, item: TokenStream) -> TokenStream {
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
///
/// With `dedupe_by = "event_id"`, each chain commits once for each value of that field and each tenant.
#[proc_macro_attribute]
pub fn message(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Type, |input| settings(input, &["name", "aliases", "dedupe_by"]), arguments, item)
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

/// Says that calling a function acts outside the database, so that a rollback cannot undo it.
///
/// On a type, a trait or an impl block, it stands for all of its methods. A call before the commit
/// of a transaction draws `effect-before-commit`.
#[proc_macro_attribute]
pub fn effect(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Anywhere, nothing, arguments, item)
}

/// Silences lints on one item: `#[wolverine::allow_lint(unsequenced_batch)]`.
#[proc_macro_attribute]
pub fn allow_lint(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Anywhere, lint_names, arguments, item)
}

/// Makes a `Default` type an aggregate, which its `apply` and `apply_*` methods rebuild from a
/// stream. `name = ".."` sets what its streams are stored under.
#[proc_macro_attribute]
pub fn aggregate(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Type, |input| settings(input, &["name"]), arguments, item)
}

/// Makes a `Default` and serde type the document of a projection.
///
/// With `stream = Alert` there is one for each stream of that aggregate. Otherwise its `identify`
/// functions say which document an event is for. `background` takes it out of the appending
/// transaction, and `name = ".."` sets what it is stored under.
#[proc_macro_attribute]
pub fn projection(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let grammar = |input: ParseStream| settings(input, &["stream", "background", "name"]);
    let found = grammar.parse(arguments.clone()).unwrap_or_default();
    let aggregates = found.iter().filter_map(|setting| setting.path.as_ref());
    // Names the aggregate to the compiler, or its import would count as unused.
    let mut marked = TokenStream::from(
        quote!(#(const _: ::core::option::Option<&#aggregates> = ::core::option::Option::None;)*),
    );
    marked.extend(mark(Place::Type, grammar, arguments, item));
    marked
}

/// Makes a serde type a saga, with `start`, `handle` and `not_found` functions.
///
/// `id = ".."` names the messages' field that holds its id, and `name = ".."` sets what it is stored
/// under.
#[proc_macro_attribute]
pub fn saga(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let grammar = |input: ParseStream| match settings(input, &["id", "name"])?
        .iter()
        .find(|it| it.strings.is_empty())
    {
        Some(setting) => Err(Error::new(setting.key.span(), r#"expected `id = ".."`"#)),
        None => Ok(()),
    };
    mark(Place::Type, grammar, arguments, item)
}

/// Makes a function the endpoint for `GET` on a route: `#[wolverine::get("/alerts/{id}")]`.
#[proc_macro_attribute]
pub fn get(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, route, arguments, item)
}

/// Makes a function the endpoint for `POST` on a route: `#[wolverine::post("/alerts/{id}")]`.
#[proc_macro_attribute]
pub fn post(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, route, arguments, item)
}

/// Makes a function the endpoint for `PUT` on a route: `#[wolverine::put("/alerts/{id}")]`.
#[proc_macro_attribute]
pub fn put(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, route, arguments, item)
}

/// Makes a function the endpoint for `PATCH` on a route: `#[wolverine::patch("/alerts/{id}")]`.
#[proc_macro_attribute]
pub fn patch(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, route, arguments, item)
}

/// Makes a function the endpoint for `DELETE` on a route: `#[wolverine::delete("/alerts/{id}")]`.
#[proc_macro_attribute]
pub fn delete(arguments: TokenStream, item: TokenStream) -> TokenStream {
    mark(Place::Function, route, arguments, item)
}

/// Implements `wolverine::Event`. The event is stored under its type's name in snake_case.
///
/// `#[event(name = "..", aliases = [".."])]` sets another name, and older ones that still decode.
/// `#[event(crate = "..")]` names the runtime, if the dependency has been renamed.
#[proc_macro_derive(Event, attributes(event))]
pub fn event(item: TokenStream) -> TokenStream {
    syn::parse(item)
        .and_then(|item| event::derive(&item))
        .unwrap_or_else(Error::into_compile_error)
        .into()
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

fn mark<T>(
    place: Place,
    grammar: fn(ParseStream) -> syn::Result<T>,
    arguments: TokenStream,
    mut item: TokenStream,
) -> TokenStream {
    if let Err(error) = grammar.parse(arguments).and_then(|_| place.check(item.clone())) {
        item.extend(TokenStream::from(error.into_compile_error()));
    }
    item
}
