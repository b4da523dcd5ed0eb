//! Reads the bodies that a call reaches, and logs what they do.
//!
//! A function is read once for each shape of its arguments, with numbered inputs in place of their
//! origins. Each call then copies that summary, with the caller's origins put in. So a helper that
//! thousands of handlers share is read once.

mod bind;
mod calls;
mod flow;
mod log;
mod roles;
mod standard;
mod unscanned;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

pub(super) use self::log::{Action, Arms, Event, Log};
use self::walk::Walk;
use super::model::{Call, Connection};
use super::outside::Outside;
use super::program::{Function, FunctionId, Program};
use super::providers::Providers;
use super::types::typed;
use super::value::{Origin, Root, Shape, Sources, Type, Value, join, sources_of};
use crate::disk::Files;
use crate::index::body::Word;
use crate::index::ty::Path;
use crate::source::Span;

/// How much stack one body may need, and how much is added when less is left.
const STACK: [usize; 2] = [128 << 20, 256 << 20];
/// From this many open calls of one function on, its arguments lose their shapes, so that
/// recursion comes back to a summary that is under way.
const PLAIN_RECURSION: usize = 3;
const RECURSION_LIMIT: usize = 8;
/// An argument with more parts loses its shape.
const ARGUMENT_LIMIT: usize = 1024;
/// Each call costs fuel by the size of its arguments. Without any, no closure is called and no body is
/// read once more. There is this much at the start, this much more for each chain, and one for each
/// byte of a body, so the work stays in proportion to the code.
const FUEL: [usize; 2] = [200_000, 2048];

/// The one field of the value that stands for a `Delayed`. No struct can have this name.
const DELAYED: &str = "delayed message";

/// What a call gives back to its caller.
#[derive(Clone)]
pub(super) struct Returned {
    pub(super) value: Value,
    /// The new values of the `&mut` arguments that it changes, by their positions.
    pub(super) changed: Vec<(usize, Value)>,
    /// What decides whether it panics.
    pub(super) panics: Sources,
}

impl Returned {
    pub(super) fn of(value: Value) -> Self {
        Self { value, changed: Vec::new(), panics: Sources::default() }
    }
}

struct Summary {
    log: Log,
    returned: Returned,
}

pub(super) struct Reader<'r, 'a> {
    pub(super) program: Program<'r, 'a>,
    pub(super) providers: &'r Providers<'r>,
    pub(super) outgoing: Option<BTreeSet<Path>>,
    /// The events, each with a place where a body makes one.
    pub(super) made: BTreeMap<Path, Option<Span>>,
    /// The text of each file of SQL, if it could be read.
    pub(super) texts: BTreeMap<PathBuf, Option<Value>>,
    outside: &'r Outside,
    files: &'r dyn Files,
    /// `None` while the function is being read.
    summaries: BTreeMap<(FunctionId, Vec<Value>), Option<Rc<Summary>>>,
    /// How many readings of each function that has been reached are open, by the place of its name.
    open: BTreeMap<Span, usize>,
    fuel: usize,
    /// How many forks have been given a number.
    forks: usize,
}

impl<'r, 'a> Reader<'r, 'a> {
    pub(super) fn new(
        program: Program<'r, 'a>,
        providers: &'r Providers<'r>,
        outside: &'r Outside,
        files: &'r dyn Files,
    ) -> Self {
        Self {
            program,
            providers,
            outgoing: Some(BTreeSet::new()),
            made: BTreeMap::new(),
            texts: BTreeMap::new(),
            outside,
            files,
            summaries: BTreeMap::new(),
            open: BTreeMap::new(),
            fuel: FUEL[0],
            forks: 0,
        }
    }

    pub(super) fn start_chain(&mut self) -> Log {
        self.fuel += FUEL[1];
        Log::default()
    }

    /// Logs what a call at `span` does. `decision` is what decides whether it is made.
    pub(super) fn call(
        &mut self,
        log: &mut Log,
        span: &Span,
        decision: &Sources,
        id: FunctionId,
        mut arguments: Vec<Value>,
    ) -> Returned {
        let function = self.program.function(id);
        let open = self.open.get(&function.span).copied();
        for argument in &mut arguments {
            self.fuel = self.fuel.saturating_sub(1 + argument.size() / 4);
            if open >= Some(PLAIN_RECURSION) || argument.size() > ARGUMENT_LIMIT {
                *argument = without_parts(argument);
            }
        }
        let mut origins = Vec::new();
        let mut number = |origin: &Origin| {
            origins.push(origin.clone());
            let root = if origin.is_selected() { Root::SelectedInput } else { Root::Input };
            Origin::at(root(origins.len() - 1))
        };
        let key =
            (id, arguments.iter().map(|argument| argument.map_origins(&mut number)).collect());

        let summary = match self.summaries.get(&key).cloned() {
            Some(Some(summary)) => summary,
            Some(None) => {
                let value = self.opaque_result(&function, &arguments);
                if log.pending.insert((id, texts(&arguments))) {
                    log.add(Action::Recursion(id, arguments), span, decision.clone());
                }
                return Returned::of(value);
            }
            None if open >= Some(RECURSION_LIMIT) || (open.is_some() && !self.spend_fuel()) => {
                log.lose(span, &format!("`{}` is called in too many ways", function.title()));
                return Returned::of(self.opaque_result(&function, &arguments));
            }
            None => {
                self.summaries.insert(key.clone(), None);
                *self.open.entry(function.span.clone()).or_default() += 1;
                let read = || Rc::new(self.summarise(id, key.1.clone(), open.is_none()));
                let summary = stacker::maybe_grow(STACK[0], STACK[1], read);
                self.open.insert(function.span.clone(), open.unwrap_or(0));
                self.summaries.insert(key, Some(summary.clone()));
                summary
            }
        };
        self.apply(log, (span, decision), &function, &summary, &origins)
    }

    fn spend_fuel(&mut self) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0
    }

    fn opaque_result(&self, function: &Function<'a>, arguments: &[Value]) -> Value {
        typed(&Value::computed(sources_of(arguments)), &self.program.output_of(function))
    }

    fn summarise(&mut self, id: FunctionId, inputs: Vec<Value>, is_first: bool) -> Summary {
        let function = self.program.function(id);
        let mut log = Log::default();
        let returned = match &function.impls {
            Some(impls) => self.any_of(&mut log, &function, impls, &inputs),
            None => self.program.scope(id).map(|scope| {
                self.fuel += usize::from(is_first) * function.size();
                Walk::new(self, &mut log, scope, Sources::default()).function(&inputs)
            }),
        };
        let returned = returned.unwrap_or_else(|| {
            let why = match &function.impls {
                Some(impls) if impls.is_empty() => "has no scanned impl",
                Some(_) => "is called on a type that is not known",
                None => "does not parse, or is nested too deeply",
            };
            log.lose(&function.span, &format!("`{}` {why}", function.title()));
            Returned::of(self.opaque_result(&function, &inputs))
        });
        Summary { log, returned }
    }

    /// A trait object can be any impl. A function without `self` is of one type, which is not known.
    fn any_of(
        &mut self,
        log: &mut Log,
        declared: &Function<'a>,
        impls: &[FunctionId],
        inputs: &[Value],
    ) -> Option<Returned> {
        if impls.is_empty() || (impls.len() > 1 && !declared.takes_self()) {
            return None;
        }
        let none = Sources::default();
        let each: Vec<_> = impls
            .iter()
            .map(|&id| {
                let mut arguments = inputs.to_vec();
                if let Some(receiver) = arguments.first_mut().filter(|_| declared.takes_self()) {
                    *receiver = receiver.with_type(Type::Unknown);
                }
                let id = self.program.instantiate(id, &[], &arguments);
                self.call(log, &declared.span, &none, id, arguments)
            })
            .collect();
        let value = join(each.iter().map(|it| (it.value.clone(), none.clone())).collect());
        let changed = each.into_iter().flat_map(|it| it.changed);
        Some(Returned {
            changed: changed.filter(|(position, _)| *position > 0).collect(),
            ..Returned::of(value)
        })
    }

    /// Copies a summary into the caller's log. `origins` are those of its inputs.
    fn apply(
        &mut self,
        log: &mut Log,
        (span, decision): (&Span, &Sources),
        function: &Function<'a>,
        summary: &Summary,
        origins: &[Origin],
    ) -> Returned {
        let does = self.outside.effect(&function.path).map(|effect| effect.does.clone());
        let does = does.or_else(|| {
            function.is_effect.then(|| format!("calls the effect `{}`", function.title()).into())
        });
        if let Some(does) = &does {
            log.add(Action::Outside(does.clone(), None), span, decision.clone());
        }
        if function.is_handler {
            log.add(Action::Handler(function.span.clone()), span, decision.clone());
        }

        // The position in `log` of each of the summary's events.
        let mut positions: Vec<Option<usize>> = Vec::new();
        let replace = |origins: &[Origin], positions: &[Option<usize>], root: &Root| match *root {
            Root::Input(number) | Root::SelectedInput(number) => origins.get(number).cloned(),
            Root::Row(event) => Some(
                positions
                    .get(event)
                    .copied()
                    .flatten()
                    .map(Root::Row)
                    .map(Origin::at)
                    .unwrap_or_default(),
            ),
            _ => None,
        };
        let mut frame = None;
        // The last event's decision in the summary and in `log`. Most events share it with the next.
        let mut last = (Sources::default(), decision.clone());
        let selected: Vec<_> = origins.iter().map(Origin::selected).collect();
        for event in &summary.log.events {
            if log.is_full() {
                break;
            }
            if !event.decision.is_copy_of(&last.0) {
                let own = event.decision.replaced(&|root| replace(&selected, &positions, root));
                last = (event.decision.clone(), decision.clone().and(&own.selected()));
            }
            let decision = last.1.clone();
            let replace = |root: &Root| replace(origins, &positions, root);
            let position = match event.action.map_origins(&mut |origin| origin.replaced(&replace)) {
                Action::Outside(..) if does.is_some() => None,
                Action::Recursion(id, arguments) => {
                    if log.followed.insert((id, texts(&arguments))) {
                        self.call(log, &event.span, &decision, id, arguments);
                    }
                    None
                }
                action => {
                    let (title, allowed) = frame
                        .get_or_insert_with(|| {
                            (Word::from(function.title()), Arc::new(function.allowed.clone()))
                        })
                        .clone();
                    let call =
                        Call { title, span: span.clone(), allowed, next: event.calls.clone() };
                    log.push(Event {
                        action,
                        decision,
                        calls: Some(call.into()),
                        span: event.span.clone(),
                        is_detached: event.is_detached,
                        arms: event.arms.clone(),
                    })
                }
            };
            positions.push(position);
        }

        let replace = |root: &Root| replace(origins, &positions, root);
        summary.log.unknowns.iter().for_each(|(span, why)| log.lose(span, why));
        for (span, why, receiver) in &summary.log.doubts {
            log.doubt(span, why, receiver.replaced(&replace));
        }
        let put_in = |value: &Value| value.map_origins(&mut |origin| origin.replaced(&replace));
        let Returned { value, changed, panics } = &summary.returned;
        Returned {
            value: put_in(value),
            changed: changed.iter().map(|(position, value)| (*position, put_in(value))).collect(),
            panics: panics.replaced(&replace).selected(),
        }
    }

    /// Notes the type of a message that is sent without its type status in a signature.
    pub(super) fn note_outgoing(&mut self, message: &Value) {
        let message = std::iter::successors(Some(message.clone()), |it| {
            if it.is_container() { Some(it.inner()) } else { delayed_message(it) }
        })
        .last();
        let message = message.filter(|it| it.shape != Shape::Never);
        if let (Some(message), Some(known)) = (message, &mut self.outgoing) {
            match message.ty.exact().and_then(|ty| ty.path()) {
                Some(path) if path.krate.is_some() => drop(known.insert(path.clone())),
                _ => self.outgoing = None,
            }
        }
    }

    fn connection(&self, value: &Value) -> Option<Connection> {
        self.providers.connection(value)
    }
}

/// What is inside a `Delayed`.
fn delayed_message(value: &Value) -> Option<Value> {
    value.fields().find(|(name, _)| ***name == *DELAYED).map(|(_, message)| message.clone())
}

fn texts(arguments: &[Value]) -> Vec<Word> {
    let roots = arguments.iter().flat_map(Value::walk).filter_map(|value| value.origin.root());
    roots
        .filter_map(|root| if let Root::Text(text) = root { Some(text.clone()) } else { None })
        .collect()
}

fn without_parts(value: &Value) -> Value {
    match value.shape {
        Shape::Closure(..) => value.clone(),
        _ if value.parts.is_empty() => value.clone(),
        _ => Value::computed(value.sources()).with_type(value.ty.clone()),
    }
}
