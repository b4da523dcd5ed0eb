//! Decides what a call is a call of: scanned code, a database library, `std`, or something else.

use super::flow::Fork;
use super::walk::{Walk, constructed};
use crate::effects::program::{FunctionId, Target};
use crate::effects::types::{core, element, typed};
use crate::effects::value::{Origin, Shape, Type, Value, sources_of};
use crate::index::body::{Arguments, Expr, Word};
use crate::index::ty::Ty;
use crate::source::Span;

/// How many `Deref` impls a method is looked for through.
const DEREF_LIMIT: usize = 4;

/// The arguments of a call. A method's receiver is the first.
#[derive(Clone)]
pub(super) struct Call<'e> {
    pub(super) values: Vec<Value>,
    /// The expressions of the values, as far as they have any.
    pub(super) exprs: Vec<&'e Expr>,
    /// Those of a turbofish.
    pub(super) types: Vec<Ty>,
    pub(super) span: &'e Span,
    /// How long the log was before the arguments were read.
    pub(super) first_event: Option<usize>,
}

impl<'e> Call<'e> {
    pub(super) fn of(values: Vec<Value>, span: &'e Span) -> Self {
        Self { values, exprs: Vec::new(), types: Vec::new(), span, first_event: None }
    }

    pub(super) fn value(&self, position: usize) -> Value {
        self.values.get(position).cloned().unwrap_or_else(Value::unknown)
    }
}

impl Walk<'_, '_, '_> {
    pub(super) fn arguments<'e>(
        &mut self,
        receiver: Option<&'e Expr>,
        arguments: &'e Arguments,
    ) -> Call<'e> {
        let mut values: Vec<_> = receiver.map(|receiver| self.eval(receiver)).into_iter().collect();
        let first_event = Some(self.log.events.len());
        values.extend(self.eval_all(&arguments.values));
        let types = arguments.types.iter().map(|ty| self.reader.program.resolve(&self.scope, ty));
        let exprs = receiver.into_iter().chain(&arguments.values).collect();
        Call { values, exprs, types: types.collect(), span: &arguments.span, first_event }
    }

    pub(super) fn call_expr(&mut self, callee: &Expr, arguments: &Arguments) -> Value {
        if let Expr::Path(path) = callee {
            let target = self.target(path);
            let call = self.arguments(None, arguments);
            return self.call_target(&target, call);
        }
        let callee = self.eval(callee);
        let call = self.arguments(None, arguments);
        self.call_value(&callee, &call.values, call.span).unwrap_or_else(|| {
            self.log.lose(call.span, "this calls a function that is only known at run time");
            self.pass_to_unknown(&call)
        })
    }

    pub(super) fn method_expr(
        &mut self,
        receiver: &Expr,
        name: &Word,
        arguments: &Arguments,
    ) -> Value {
        let call = self.arguments(Some(receiver), arguments);
        self.method(name, call)
    }

    /// `None` if the value is no closure or function that is known.
    pub(super) fn call_value(
        &mut self,
        callee: &Value,
        arguments: &[Value],
        span: &Span,
    ) -> Option<Value> {
        match &callee.shape {
            Shape::Function(target) => {
                Some(self.call_target(target, Call::of(arguments.to_vec(), span)))
            }
            Shape::Either if callee.parts.iter().all(is_callable) => {
                let mut fork = Fork::default();
                fork.condition = callee.origin.sources();
                for part in &callee.parts {
                    self.branch(&mut fork, |this| {
                        this.call_value(part, arguments, span).unwrap_or_else(Value::unknown)
                    });
                }
                Some(self.merge(fork))
            }
            _ => self.call_closure(callee, arguments, span),
        }
    }

    pub(super) fn call_target(&mut self, target: &Target, call: Call<'_>) -> Value {
        match target {
            Target::Functions(ids) => {
                // `Trait::method(receiver)` is that of the receiver's own type, if that is known.
                let function = ids.first().map(|&id| self.reader.program.function(id));
                let of_trait = function.filter(|it| it.impls.is_some() && it.takes_self());
                let own =
                    of_trait.map(|it| self.scanned_methods(&call.value(0), &it.path.name().into()));
                self.call_functions(
                    own.as_ref().filter(|own| !own.is_empty()).unwrap_or(ids),
                    &call,
                )
            }
            Target::Constructor(ty, variant) => {
                let fields = call
                    .values
                    .into_iter()
                    .enumerate()
                    .map(|(position, value)| (position.to_string().into(), value));
                constructed(ty, variant.as_ref(), Origin::default(), fields.collect())
            }
            Target::Derived(ty, name) => self.derived_function(ty, name, call),
            Target::Unscanned(paths) => self.unscanned_function(paths, call),
            Target::Unknown(name) if !name.starts_with(char::is_uppercase) => {
                self.log.lose(call.span, &format!("`{name}` cannot be found"));
                self.pass_to_unknown(&call)
            }
            Target::Unknown(_) | Target::Table(..) | Target::Column(..) => {
                Value::computed(sources_of(&call.values))
            }
        }
    }

    pub(super) fn method(&mut self, name: &Word, mut call: Call<'_>) -> Value {
        for _ in 0..DEREF_LIMIT {
            let receiver = call.value(0);
            if &**name == "as_mut" && call.values.len() == 1 {
                return receiver;
            }
            let scanned = self.scanned_methods(&receiver, name);
            if !scanned.is_empty() {
                return self.call_functions(&scanned, &call);
            }
            if let Some(value) = self.library_method(name, &call) {
                return value;
            }
            match self.dereferenced(&receiver, call.span).filter(|_| &**name != "clone") {
                Some(target) => (call.values[0], call.exprs) = (target, Vec::new()),
                None => break,
            }
        }
        self.unscanned_method(name, call)
    }

    /// What a scanned type's `Deref` gives for the value.
    pub(super) fn dereferenced(&mut self, value: &Value, span: &Span) -> Option<Value> {
        value.ty.exact()?.path()?.krate?;
        let deref = self.scanned_methods(value, &"deref".into());
        (!deref.is_empty())
            .then(|| self.call_functions(&deref, &Call::of(vec![value.clone()], span)))
    }

    fn scanned_methods(&mut self, receiver: &Value, name: &Word) -> Vec<FunctionId> {
        let is_connection = self.reader.connection(receiver).is_some() && !receiver.is_container();
        let program = &mut self.reader.program;
        let mut found = match (&receiver.shape, &receiver.ty) {
            (Shape::Built(..) | Shape::Table(..) | Shape::Column(..), _) => Vec::new(),
            (_, Type::Exact(ty)) => program.members(ty, name),
            _ => Vec::new(),
        };
        if found.is_empty() && is_connection {
            found =
                program.extension_members(receiver.ty.exact().unwrap_or(&Ty::Infer), name, true);
        }
        found.retain(|&id| program.function(id).takes_self());
        found
    }

    /// Calls each of several functions that one name can mean.
    pub(super) fn call_functions(&mut self, ids: &[FunctionId], call: &Call<'_>) -> Value {
        let mut fork = Fork::default();
        for &id in ids {
            self.branch(&mut fork, |this| {
                let id = this.reader.program.instantiate(id, &call.types, &call.values);
                let returned = this.reader.call(
                    this.log,
                    call.span,
                    &this.flow.decision(),
                    id,
                    call.values.clone(),
                );
                this.flow.panics.add(&returned.panics);
                for (position, value) in returned.changed {
                    call.exprs.get(position).inspect(|target| this.assign(target, value));
                }
                returned.value
            });
        }
        self.merge(fork)
    }

    /// Runs the scanned `From` or `TryFrom` that an `into` has meant, now that its type is known.
    pub(super) fn convert(&mut self, value: &Value, ty: &Ty) -> Value {
        if !value.walk().any(|part| matches!(part.ty, Type::From(_))) {
            return value.clone();
        }
        let ty = core(ty);
        if let (Shape::Wrapped, Some(element)) = (&value.shape, element(&ty)) {
            return value.with_parts(vec![self.convert(&value.parts[0], &element)]);
        }
        let Type::From(source) = &value.ty else { return value.clone() };
        let program = &mut self.reader.program;
        let mut found =
            [program.members(&ty, &"from".into()), program.members(&ty, &"try_from".into())]
                .concat();
        found.retain(|&id| {
            program.first_parameter(id).is_some_and(|taken| core(&taken) == **source)
        });
        if found.is_empty() {
            return value.clone();
        }
        let span = self.scope.function.span.clone();
        let argument = value.with_type(Type::Exact(source.clone()));
        self.call_functions(&found, &Call::of(vec![argument], &span)).inner()
    }

    /// A function such as `default` or `from`, which a scanned type has and does not define.
    fn derived_function(&mut self, ty: &Ty, name: &Word, call: Call<'_>) -> Value {
        if let Some(value) = self.entity_function(ty, name, &call) {
            return value;
        }
        match &**name {
            "from" | "clone" => typed(&call.value(0), ty),
            "default" | "new" => typed(&self.pass_to_unknown(&call), ty),
            _ => self.pass_to_unknown(&call),
        }
    }
}

pub(super) fn is_callable(value: &Value) -> bool {
    matches!(value.shape, Shape::Closure(..) | Shape::Function(_))
}
