//! Calls into code that is not scanned: finds the outside effects, and says where track is lost.

use super::calls::{Call, is_callable};
use super::delayed_message;
use super::log::Action;
use super::walk::Walk;
use crate::discover::shape::OUTGOING;
use crate::effects::library::{LIBRARIES, library_of};
use crate::effects::outside::TASK;
use crate::effects::types::{core, inside, typed};
use crate::effects::value::{Root, Shape, Type, Value, sources_of};
use crate::index::Namespace;
use crate::index::body::{Arguments, Word};
use crate::index::ty::{Path, Ty, Written};

/// The macros that are taken to be those of `std` and of the usual crates where no import says.
const USUAL_MACROS: &[&str] = &[
    "anyhow",
    "cfg",
    "column",
    "debug",
    "debug_assert",
    "debug_assert_eq",
    "debug_assert_ne",
    "debug_span",
    "env",
    "eprint",
    "eprintln",
    "error",
    "event",
    "file",
    "include_bytes",
    "info",
    "info_span",
    "json",
    "line",
    "module_path",
    "option_env",
    "print",
    "println",
    "span",
    "trace",
    "warn",
];
const SLICE: &str = "wolverine::Slice";
const CLOCKS: &[&str] = &["current_timestamp", "now", "now_local", "now_utc"];

impl Walk<'_, '_, '_> {
    pub(super) fn unscanned_function(&mut self, paths: &[Path], call: Call<'_>) -> Value {
        if let Some(value) = paths.iter().find_map(|path| self.library_function(path, &call)) {
            return value;
        }
        let effect = paths.iter().find(|path| self.reader.outside.effect(path).is_some());
        let Some(path) = effect.or(paths.first()) else { return self.pass_to_unknown(&call) };
        let owner = path.parent().filter(|owner| owner.name().starts_with(char::is_uppercase));
        if effect.is_some() {
            return self.outside_call(path, &call, 0);
        }
        if let Some(value) = self.standard_function(path, &call) {
            return value;
        }
        if CLOCKS.contains(&path.name()) {
            return Value::at(Root::Clock);
        }
        let is_trait_method = library_of(path).is_some() || path.segments[0] == "std";
        if owner.is_some() && is_trait_method && !call.values.is_empty() {
            let name = path.name().into();
            if let Some(value) = self.library_method(&name, &call).or_else(|| match &*name {
                "into" | "try_into" => self.conversion(&name, &call),
                _ => self.standard_method(&name, &call),
            }) {
                return value;
            }
        }
        let value = self.pass_to_unknown(&call);
        match (owner, scanned_turbofish(&call)) {
            (_, Some(ty)) => typed(&value, ty),
            (Some(owner), _) if matches!(path.name(), "new" | "default" | "with_capacity") => {
                typed(&value, &Ty::Named(owner, Vec::new()))
            }
            (owner, _) => value.with_type(Type::MadeBy(owner.unwrap_or_else(|| path.clone()))),
        }
    }

    pub(super) fn unscanned_method(&mut self, name: &Word, call: Call<'_>) -> Value {
        let receiver = call.value(0);
        let owners: Vec<&Path> = match &receiver.ty {
            _ if receiver.is_container() => Vec::new(),
            Type::Exact(ty) if matches!(**ty, Ty::Dyn(_) | Ty::Impl(_)) => {
                ty.parts().iter().filter_map(Ty::path).collect()
            }
            Type::Exact(ty) => ty.path().into_iter().collect(),
            Type::MadeBy(path) => vec![path],
            Type::Unknown | Type::From(_) => Vec::new(),
        };
        // `read` and `write` without an argument are those of a lock.
        let is_lock = call.values.len() == 1 && &**name == "write";
        let mut paths = owners.iter().map(|owner| owner.child(name));
        if let Some(path) =
            paths.find(|path| !is_lock && self.reader.outside.effect(path).is_some())
        {
            return self.outside_call(&path, &call, 1);
        }
        if owners.iter().any(|owner| owner.is(OUTGOING))
            && matches!(&**name, "push" | "with" | "extend")
        {
            let message = call.value(1);
            self.reader.note_outgoing(&message);
            if let Some(ty) =
                delayed_message(&inside(&message)).and_then(|it| it.ty.exact().cloned())
            {
                self.log.add(Action::Delay(ty), call.span, self.flow.decision());
            }
            return receiver;
        }
        if name.starts_with("publish_message") && owners.iter().any(|owner| owner.is(SLICE)) {
            self.reader.note_outgoing(&call.value(1));
        }
        if let Some(value) = self.conversion(name, &call) {
            return value;
        }

        let is_known = |path: &Path| {
            path.segments.len() == 1
                || self.reader.outside.knows(path)
                || library_of(path).is_some()
        };
        let unknown_owner = owners.iter().find(|owner| owner.krate.is_some() || !is_known(owner));
        match (&receiver.ty, unknown_owner) {
            (Type::Exact(_), Some(owner)) => {
                self.log.doubt(
                    call.span,
                    &format!("`{}` is not scanned", owner.child(name).tail()),
                    receiver.origin.clone(),
                );
            }
            (Type::Exact(_), None) => {}
            (Type::MadeBy(maker), _) if self.reader.outside.is_closed(maker) => {}
            _ if matches!(receiver.shape, Shape::Plain | Shape::Record(_))
                && receiver.origin.constant().is_none()
                && self.reader.program.may_be_scanned(name) =>
            {
                self.log
                    .lose(call.span, &format!("the type that `{name}` is called on is not known"));
            }
            _ => {}
        }

        let owner = owners.first().filter(|owner| owner.krate.is_none());
        let is_plain = owner.is_none_or(|owner| is_data(owner));
        let is_standard =
            is_plain || matches!(receiver.ty, Type::MadeBy(_)) && call.values.len() == 1;
        if let Some(value) = is_standard.then(|| self.standard_method(name, &call)).flatten() {
            return value;
        }
        let value = self.pass_to_unknown(&call);
        match (scanned_turbofish(&call), owner) {
            (Some(ty), _) => typed(&value, ty),
            _ if receiver.origin.root() == Some(&Root::Clock) && call.values.len() == 1 => receiver,
            _ if name.ends_with("json") && call.values.len() == 1 => value,
            (None, Some(owner)) if !is_plain => value.with_type(Type::MadeBy(Path::clone(owner))),
            (None, _) => value,
        }
    }

    pub(super) fn macro_expr(&mut self, written: &Written, arguments: &Arguments) -> Value {
        let resolver = self.reader.program.resolver;
        let paths = resolver.meanings(self.scope.function.entry.module, written, Namespace::Macro);
        let call = self.arguments(None, arguments);
        let of_library = paths.iter().find_map(|path| {
            let library = library_of(path)?;
            Some((library, LIBRARIES[library].macros.get(path.name())?))
        });
        if let Some((library, roles)) = of_library {
            return self.play(library, roles, None, &call.values, &call);
        }
        let krate = resolver.index.modules[self.scope.function.entry.module].krate;
        let is_scanned = !resolver.index.macros_named(krate, written.last()).is_empty();
        match paths.iter().find(|path| path.krate.is_none()) {
            Some(path) if self.reader.outside.effect(path).is_some() => {
                self.outside_call(path, &call, 0)
            }
            // Printing a pool does nothing with it.
            found if USUAL_MACROS.contains(&written.last()) && (found.is_some() || !is_scanned) => {
                Value::computed(sources_of(&call.values))
            }
            Some(_) => self.pass_to_unknown(&call),
            None => {
                self.log.lose(call.span, &format!("`{}!` is not expanded", written.last()));
                self.pass_to_unknown(&call)
            }
        }
    }

    /// Unknown code calls the closures that it gets, and may do anything with a connection.
    pub(super) fn pass_to_unknown(&mut self, call: &Call<'_>) -> Value {
        let mut sources = sources_of(&call.values);
        let given = call.values.first().filter(|first| !is_callable(first));
        let given: Vec<_> =
            given.map(inside).map(|it| Value::computed(it.sources())).into_iter().collect();
        let mut pending: Vec<_> = call.values.iter().collect();
        while let Some(value) = pending.pop() {
            if let Some(result) = self.call_value(value, &given, call.span) {
                sources.add(&result.sources());
            } else if self.reader.connection(value).is_some() {
                self.log.lose(call.span, "a connection is passed to code that is not scanned");
            } else {
                pending.extend(&value.parts);
            }
        }
        Value::computed(sources)
    }

    /// `first` is the position of the first argument after any receiver.
    fn outside_call(&mut self, path: &Path, call: &Call<'_>, first: usize) -> Value {
        let Some(effect) = self.reader.outside.effect(path) else {
            return self.pass_to_unknown(call);
        };
        if path.segments[0] == "wolverine" {
            self.reader.note_outgoing(&call.value(first));
        }
        let first_event = call.first_event.unwrap_or(self.log.events.len());
        let value = self.pass_to_unknown(call);
        if &*effect.does == TASK {
            self.log.events[first_event..].iter_mut().for_each(|event| event.is_detached = true);
        }
        let method = effect.is_by_method.then(|| call.value(first));
        self.log.add(Action::Outside(effect.does.clone(), method), call.span, self.flow.decision());
        if self.reader.outside.is_closed(path) {
            return value.with_type(Type::MadeBy(Path::root(&path.segments[0], None)));
        }
        // One warning is enough for `File::create` and all the writes to that file.
        value
    }
}

/// The `T` of `parse::<T>()` and its like.
fn scanned_turbofish<'c>(call: &'c Call<'_>) -> Option<&'c Ty> {
    call.types.last().filter(|ty| {
        core(ty).walk().any(|part| part.path().is_some_and(|path| path.krate.is_some()))
    })
}

/// Whether it is a primitive, or a type of `std` that does not lead outside the process.
fn is_data(path: &Path) -> bool {
    match &path.segments[..] {
        [first, module, ..] => {
            first == "std" && !matches!(module.as_str(), "fs" | "process" | "thread")
        }
        _ => true,
    }
}
