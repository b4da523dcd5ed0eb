//! The codes of errors, which several stages share. A warning's code lives with its lint.

use super::{Code, Level};

macro_rules! errors {
    ($($constant:ident $name:literal $explanation:literal)*) => {
        $(
            pub(crate) static $constant: Code =
                Code { name: $name, level: Level::Error, explanation: $explanation };
        )*

        pub(crate) static ALL: &[&Code] = &[$(&$constant),*];
    };
}

errors! {
INVALID_CONFIG "invalid-config" "\
`wolverine.toml` or a `Cargo.toml` is wrong.

A key, a name or a value that the generator does not know is an error, because a slip such as
`partiton_by` would otherwise turn a guarantee off in silence. For a manifest, the message is cargo's."

SYNTAX_ERROR "syntax-error" "\
A source file is not Rust, or not UTF-8.

A file that cannot be read could hide a handler, so nothing is generated until it is mended. The
generator skips function bodies, and leaves mistakes in them to the compiler. To leave a crate or a
module out, list it under `[discovery] exclude`."

INPUT_TOO_LARGE "input-too-large" "\
A file, a nesting or a type is past one of the generator's limits.

The message names the limit. Code that people write stays far below all of them. If generated code
reaches one and holds no handler, list its module under `[discovery] exclude`."

UNRESOLVED_MODULE "unresolved-module" "\
A `mod` declaration or an `include!` has no file, has two, or leads back to itself.

The module could hide a handler, so it is an error even behind a feature that is off. If its file is
made by another tool, run that tool first, or list the module under `[discovery] exclude`."

UNLISTED_DEPENDENCY "unlisted-dependency" "\
A dependency from git or a registry has handlers or wolverine's attributes, and is not scanned.

Its handlers would never run, and a fallback would take their place. Nothing from outside is wired in
unasked, so the config has to say which it is to be.

    [discovery]
    include = [\"billing\"]   # scanned like a path crate
    exclude = [\"legacy\"]    # left out on purpose"

UNRESOLVED_TYPE "unresolved-type" "\
A type that the glue needs is unknown or ambiguous.

Crates from a registry are not scanned, so the generator cannot see what a glob import of one
brings in. One such glob is taken at its word. With two, import the type by name. A type that no
handler or hook uses never causes this error."

UNREACHABLE_ITEM "unreachable-item" "\
The glue cannot name a handler, a hook, a type or a field.

The glue is an ordinary module of the app's crate. What it uses must be visible from there, directly
or through a re-export, and must come from a crate that the app depends on directly. Make the item
`pub`, add the dependency, or hide a function that is no hook with `#[wolverine::skip]`."

UNBOUND_PARAMETER "unbound-parameter" "\
Nothing can supply a parameter.

Parameters bind by type: the message, a provider's session or pool, `&Envelope`,
`&mut OutgoingMessages`, a value that an earlier step returned, or a service taken as `&T`,
`&dyn Trait` or `Arc<T>`. A message type, or a type that any step returns, is never taken for a
service. An optional value binds as `Option<&T>`, and a vector as `&[T]`."

AMBIGUOUS_PARAMETER "ambiguous-parameter" "\
Two things can supply a parameter.

Values are told apart by their types alone. Give one of them a type of its own."

UNUSED_VALUE "unused-value" "\
A `before` hook returns something that no step takes.

A `validate` that returns `bool` looks like a check and checks nothing. To stop the chain, return
`ControlFlow<()>`. To fail it, return a `Result`."

SESSION_AFTER_COMMIT "session-after-commit" "\
An `after_commit` or `finally` hook asks for the transaction, which has ended by then.

To write in the transaction, use an `after` hook. To read what was committed, take the pool."

UNROUTED_MESSAGE "unrouted-message" "\
A step returns a value that goes nowhere.

What a handler or a later hook returns is sent as a message, so it needs a handler or a route. To
answer `invoke`, wrap it in `Reply`. To pass it to later hooks only, wrap it in `Local`. A `Push`
or a `Membership` needs a route that is a hub."

INVALID_RETURN "invalid-return" "\
A return type has no meaning where it stands.

A chain has one reply: one step returns it, every `Break` that replies has the same type, and a
batch has none. A `Break` carries `()`, a `Reply` or `OutgoingMessages`.

An endpoint has one status and one body, and only it or its `after` hook can return a `Commit`.
`EventsToAppend` needs an aggregate among the step's
parameters, and `Completed` a saga. Neither can come from a hook after the phase `persist`."

INVALID_ATTRIBUTE "invalid-attribute" "\
An attribute asks for something that cannot apply where it stands.

`dedupe_by` must name one field of a message that has a handler and no schedule. The field must be
stored, and equal values must have equal JSON. `separate` is not for a batch, which is a chain of
its own already, nor for sagas that share a message."

MISSING_BOUND "missing-bound" "\
A scanned type visibly lacks a trait that the glue needs.

A message on a durable queue needs `Serialize` and `Deserialize`, and a routed one `Serialize`. A
message needs `Clone` if a step takes it by value, if a `Batcher` takes it, if a later hook borrows
it after it was cascaded, or if it has a plain handler and a batch in memory. Messages and services
need `Send + Sync`, and a service trait needs them as supertraits. An error must convert into
`Box<dyn Error + Send + Sync>`."

DUPLICATE_NAME "duplicate-name" "\
Two stored types, two routes or two batch mappings claim one name or one element.

A stored or routed message goes by its type's name in snake_case, without its module. Give one of the
two `#[wolverine::message(name = \"..\")]`. A message has one batch mapping: slices, or one `Batcher`.

Events, aggregates, sagas and projections are stored by name too, and their attributes take a `name`.
Two endpoints clash if axum could not tell their routes apart."

BATCH_WITHOUT_HANDLER "batch-without-handler" "\
A `Batcher` or a `[batch]` table has no handler to feed.

Its messages would be gathered and then dropped. Add a handler of the `Batch` type, or one of `&[M]`."

MISSING_PARTITION_KEY "missing-partition-key" "\
A message on a partitioned queue does not have the field that the queue is partitioned by.

Add the field, move the message to another queue, or name a field for each message:
`partition_by = { ReadingTaken = \"sensor_id\", RetireSensor = \"id\" }`."

AMBIGUOUS_EVENTS "ambiguous-events" "\
It is not plain which of a handler's values are the events for its aggregate.

Only `EventsToAppend` is appended, wherever it stands, and there is one of it for one aggregate. A
bare collection is never taken for the events, since that could store the wrong one without an error.
Beside an `EventsToAppend`, even an empty one, other collections are sent as messages.

    // Bad
    pub fn handle(raise: &RaiseAlert, alert: &Alert) -> (Vec<Notify>, Vec<AlertRaised>) { .. }

    // Good
    pub fn handle(raise: &RaiseAlert, alert: &Alert) -> (Vec<Notify>, EventsToAppend) { .. }"

MISSING_ID "missing-id" "\
Nothing says which stream, saga or document a message or an event is for.

The id of an aggregate or a saga `Alert` is the message's field `alert_id`, or else `id`. For an
endpoint it is the route's parameter or the body's field of that name. `id = \"..\"` in the handler's
or the saga's attribute names another. A projection across streams needs an `identify` function for
each event that it applies."

AMBIGUOUS_ID "ambiguous-id" "\
The id of an aggregate or a saga could only be guessed.

One field is the id of two aggregates only if an attribute says so for each. The handlers of one
saga and one message name one id, since a chain loads one saga of a type. If a saga's attribute names
its id, a message's own `id` does not stand in for it.

    // Bad
    #[wolverine::handler]
    pub fn ship(ship: &Ship, order: &Order, customer: &Customer) { .. }

    // Good
    #[wolverine::handler(id(Order = \"id\", Customer = \"buyer\"))]
    pub fn ship(ship: &Ship, order: &Order, customer: &Customer) { .. }"

INVALID_SAGA "invalid-saga" "\
A saga's functions do not fit together.

`start` takes no `self` and returns `Self`. `handle` takes `&mut self`. `not_found` takes no `self`,
and cannot stand beside a `start` for the same message, which would always run in its place. A saga
takes no batches, since it is loaded by one message's id."

INVALID_PROJECTION "invalid-projection" "\
A function of an aggregate or a projection has the wrong form, or projections do not fit together.

`apply` takes `&mut self` and an event. It is not `async` and takes no service, since it must give the
same result at every rebuild. Projections that feed one another through `Updated` and `Deleted` are
all inline or all in the background, and form no circle."

INVALID_ROUTE "invalid-route" "\
An endpoint's route, or what it extracts, would make axum fail at start-up or on every request.

A route starts with `/`, and writes its parameters as `{id}` or `{*rest}`. A `Path` extractor must
match them in number or in name. Only one extractor can read the body."

UNDECIDABLE_CFG "undecidable-cfg" "\
A step in another crate depends on a `cfg` that this crate's build script may set.

The glue is compiled in the app's crate, where that name would be unset, so the step would be left
out in silence. Use a cargo feature, or move the condition into the function's body."

UNKNOWN_LINT "unknown-lint" "\
`#[wolverine::allow_lint]` names something that is not a lint.

Lints are the warnings, written with underscores. Errors cannot be allowed."

FOREIGN_FILE "foreign-file" "\
A file that wolverine did not generate stands where the glue belongs.

Only files that start with wolverine's `@generated` line are ever overwritten or removed. Move the
file, or set `[app] output` to another folder."

STALE_GLUE "stale-glue" "\
`codegen --check` or a build script found a file of the glue that is out of date, missing or left over.

Run `wolverine codegen`, and commit what it writes. After a change of `output`, declare the module of
the new folder, and delete the old one."
}
