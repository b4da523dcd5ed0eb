//! What the functions and methods of `std` do with values, and those that futures and error crates
//! have added to them.

use super::DELAYED;
use super::bind::is_place;
use super::calls::Call;
use super::walk::Walk;
use crate::effects::types::{field, inside, is_map, typed};
use crate::effects::value::{Origin, Root, Shape, Sources, Type, Value, join, sources_of};
use crate::index::ty::Path;

/// They yield their receiver, or something with the same inside.
const SAME: &[&str] = &[
    "as_bytes",
    "as_deref",
    "as_deref_mut",
    "as_mut",
    "as_ref",
    "as_slice",
    "as_str",
    "borrow",
    "borrow_mut",
    "boxed",
    "by_ref",
    "clone",
    "cloned",
    "copied",
    "deref",
    "deref_mut",
    "in_current_span",
    "inspect_err",
    "instrument",
    "into_inner",
    "into_iter",
    "into_owned",
    "iter",
    "iter_mut",
    "lock",
    "map_err",
    "ok",
    "optional",
    "to_owned",
    "to_vec",
    "transpose",
    "trim",
    "with_current_subscriber",
];
/// They yield a container of some of the receiver's elements.
const SOME_ELEMENTS: &[&str] = &[
    "buffer_unordered",
    "buffered",
    "collect",
    "drain",
    "first",
    "first_mut",
    "get",
    "get_mut",
    "into_values",
    "last",
    "last_mut",
    "max",
    "min",
    "next",
    "nth",
    "peek",
    "peekable",
    "pop",
    "remove",
    "rev",
    "skip",
    "stream",
    "take",
    "try_collect",
    "values",
    "values_mut",
];
const PRESENCE: &[&str] = &["count", "is_empty", "is_err", "is_none", "is_ok", "is_some", "len"];
/// They change their receiver in a way that is not followed.
const CHANGES: &[&str] = &["clear", "entry", "insert_str", "replace_range", "retain", "truncate"];

impl Walk<'_, '_, '_> {
    pub(super) fn standard_function(&mut self, path: &Path, call: &Call<'_>) -> Option<Value> {
        let first = call.value(0);
        let owner = path.parent()?;
        let is_standard = path.segments[0] == "std"
            || path.segments[0] == "tokio"
            || path.segments[0].starts_with("futures");
        Some(match (owner.name(), path.name()) {
            (_, "Commit" | "Extension" | "Json" | "Local" | "Reply" | "State") => first,
            ("WithMetadata", "new") => call.value(1),
            ("Delayed", "by" | "until") => Value::record(
                Type::Unknown,
                Origin::default(),
                vec![(DELAYED.into(), call.value(1))],
            ),
            _ if !is_standard => return None,
            (
                "Arc" | "Box" | "BufWriter" | "Mutex" | "Rc" | "RefCell" | "RwLock",
                "clone" | "from" | "new" | "pin",
            ) => first,
            ("Cow", "Borrowed" | "Owned" | "from")
            | ("String", "from")
            | (_, "identity" | "ready" | "take") => first,
            ("String", "new" | "with_capacity") => Value::at(Root::Text("".into())),
            ("BTreeSet" | "HashSet" | "Vec" | "VecDeque", "new" | "with_capacity") => {
                Value::present(Value::never())
            }
            ("LazyLock", "new") => self.apply(&first, Vec::new(), call),
            (_, "spawn_blocking") => Value::present(self.apply(&first, Vec::new(), call)),
            (_, "timeout") => Value::present(call.value(1)),
            ("mem", "replace" | "swap") => {
                let values = [call.value(1), first.clone()];
                let changed = if path.name() == "swap" { 2 } else { 1 };
                for (target, value) in call.exprs.iter().zip(values).take(changed) {
                    self.assign(target, value);
                }
                first
            }
            (_, "drop") => Value::tuple([]),
            _ => return None,
        })
    }

    /// The methods that mean the same on every type.
    pub(super) fn conversion(&mut self, name: &str, call: &Call<'_>) -> Option<Value> {
        let receiver = call.value(0);
        let presence = receiver.presence();
        let is_own_or_connection = name == "get"
            && (self.reader.connection(&receiver).is_some()
                || receiver.ty.exact().and_then(|ty| ty.path()?.krate).is_some());
        Some(match name {
            "map_err" | "inspect_err" | "with_context" | "wrap_err_with" | "ok_or_else" => {
                self.maybe(presence, |this| this.apply(&call.value(1), Vec::new(), call));
                if name == "ok_or_else" { wrapped(&receiver) } else { receiver }
            }
            "context" | "wrap_err" => receiver,
            "ok_or" => wrapped(&receiver),
            "read" | "write" if call.values.len() == 1 => receiver,
            // That of a `OnceLock`, which stands for what it holds.
            "get" if call.values.len() == 1 && is_own_or_connection => Value::present(receiver),
            _ if SAME.contains(&name) => receiver,
            "into" | "to_string" if receiver.is_text() => receiver,
            "to_string" => receiver.with_type(Type::Unknown),
            "into" => converted(&receiver),
            "try_into" => Value::present(converted(&receiver)),
            "expect" | "unwrap" | "unwrap_or_default" => inside(&receiver),
            "unwrap_or" => either(&receiver, inside(&receiver), call.value(1)),
            "unwrap_or_else" => {
                let otherwise =
                    self.maybe(presence, |this| this.apply(&call.value(1), Vec::new(), call));
                either(&receiver, inside(&receiver), otherwise)
            }
            _ => return None,
        })
    }

    /// The methods of `Option`, `Result`, collections, iterators and streams.
    pub(super) fn standard_method(&mut self, name: &str, call: &Call<'_>) -> Option<Value> {
        let [receiver, argument] = [call.value(0), call.value(1)];
        let takes_connection =
            || call.values.iter().skip(1).any(|value| self.reader.connection(value).is_some());
        if !matches!(name, "next" | "stream") && takes_connection() {
            return None;
        }
        let presence = receiver.presence();
        let element = inside(&receiver);
        let mut on_element = |function: &Value| {
            self.maybe(presence.clone(), |this| this.apply(function, vec![element.clone()], call))
        };
        Some(match name {
            "get" | "get_mut" | "remove" | "values" | "values_mut" | "into_values"
                if is_map(&receiver.ty) =>
            {
                Value::present(field(self.reader.program.resolver, &element, &"1".into()))
            }
            "collect" => call
                .types
                .first()
                .map_or(receiver.with_type(Type::Unknown), |ty| typed(&receiver, ty)),
            "get" | "remove" if !receiver.is_container() && receiver.ty.exact().is_none() => {
                return None;
            }
            "max" | "min" if call.values.len() > 1 => Value::computed(sources_of(&call.values)),
            "drain" | "pop" | "remove" if receiver.is_text() => {
                return self.mutation("truncate", call);
            }
            _ if SOME_ELEMENTS.contains(&name) => receiver,
            "try_next" if receiver.is_container() => receiver,
            _ if PRESENCE.contains(&name) => Value::computed(presence),
            "chunks" | "windows" => Value::wrapped(presence, receiver),
            "enumerate" => Value::wrapped(presence, Value::tuple([Value::unknown(), element])),
            "zip" => Value::wrapped(presence, Value::tuple([element, inside(&argument)])),
            "flatten" => Value::wrapped(presence.and(&element.presence()), inside(&element)),
            "chain" | "or" => either(&receiver, receiver.clone(), argument),
            "then_some" => Value::wrapped(receiver.sources(), argument),
            "then" if !receiver.is_container() => {
                Value::wrapped(receiver.sources(), on_element(&argument))
            }
            "map" | "then" | "map_ok" => Value::wrapped(presence.clone(), on_element(&argument)),
            "and_then" | "filter_map" | "find_map" | "flat_map" => {
                let result = on_element(&argument);
                Value::wrapped(presence.and(&result.presence()), inside(&result))
            }
            "filter" | "find" | "skip_while" | "take_while" => {
                Value::wrapped(on_element(&argument).sources().and(&presence), element)
            }
            "inspect" | "max_by_key" | "min_by_key" | "sort_by_key" | "sort_unstable_by_key" => {
                on_element(&argument);
                receiver
            }
            "all" | "any" | "for_each" | "is_none_or" | "is_ok_and" | "is_some_and"
            | "position" | "try_for_each" => {
                Value::computed(on_element(&argument).sources().and(&presence))
            }
            "map_or" => either(&receiver, on_element(&call.value(2)), argument),
            "map_or_else" => either(&receiver, on_element(&call.value(2)), on_element(&argument)),
            _ => return self.mutation(name, call),
        })
    }

    fn mutation(&mut self, name: &str, call: &Call<'_>) -> Option<Value> {
        let [receiver, argument] = [call.value(0), call.value(1)];
        let added = |element: Value| {
            let both = vec![(receiver.inner(), Sources::default()), (element, Sources::default())];
            Value::wrapped(receiver.presence().and(&self.flow.decision()), join(both))
                .with_type(receiver.ty.clone())
        };
        let changed = match name {
            "push_str" | "write_str" => Value::concat(vec![receiver, argument]),
            "push" | "write_fmt" if receiver.is_text() => Value::concat(vec![receiver, argument]),
            "push" | "push_back" | "push_front" | "insert" if receiver.is_container() => {
                added(call.value(call.values.len() - 1))
            }
            "append" | "extend" | "extend_from_slice" if receiver.is_container() => {
                added(inside(&argument))
            }
            "append" | "extend" | "insert" | "push" | "write_fmt" => {
                receiver.changed_by(&sources_of(&call.values))
            }
            _ if CHANGES.contains(&name) => {
                receiver.changed_by(&self.pass_to_unknown(call).sources())
            }
            _ => return None,
        };
        let result = Value::computed(changed.sources());
        match call.exprs.first() {
            Some(target) if is_place(target) => self.assign(target, changed),
            Some(target) => self.change(target, |holder| holder.changed_by(&result.sources())),
            None => {}
        }
        Some(result)
    }

    /// Calls a closure, or applies a constructor such as `Some`.
    fn apply(&mut self, function: &Value, arguments: Vec<Value>, call: &Call<'_>) -> Value {
        self.call_value(function, &arguments, call.span).unwrap_or_else(|| {
            match function.origin.constant().map(|name| &**name) {
                Some("Some" | "Ok") => Value::of(
                    Shape::Wrapped,
                    vec![arguments.into_iter().next().unwrap_or_else(Value::unknown)],
                ),
                _ => {
                    let why = "this calls a function that is only known at run time";
                    self.log.doubt(call.span, why, function.origin.clone());
                    Value::computed(sources_of(&arguments)).with_type(function.ty.clone())
                }
            }
        })
    }
}

/// What it is converted to is only known once the code names its type.
fn converted(value: &Value) -> Value {
    match &value.ty {
        Type::Exact(ty) if ty.path().is_some_and(|path| path.krate.is_some()) => {
            value.with_type(Type::From(ty.clone()))
        }
        _ => value.with_type(Type::Unknown),
    }
}

/// An `Option` of which nothing is known, as a container.
fn wrapped(option: &Value) -> Value {
    Value::wrapped(option.presence(), inside(option))
}

/// One of two values, by whether `container` has something inside.
fn either(container: &Value, present: Value, absent: Value) -> Value {
    join(vec![(present, container.presence()), (absent, container.presence())])
}
