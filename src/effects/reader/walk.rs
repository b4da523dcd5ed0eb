//! Evaluates the expressions of one body.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use super::bind::Loan;
use super::calls::Call;
use super::flow::Flow;
use super::{Log, Reader, Returned, STACK};
use crate::effects::library::Role;
use crate::effects::program::{Scope, Target};
use crate::effects::types::{field, inside, is_map, typed};
use crate::effects::value::{Origin, Root, Shape, Sources, TEXT_LIMIT, Type, Value, sources_of};
use crate::id::IdVec;
use crate::index::body::{Expr, ItemPath, Operator, Pattern, Slot, Word};
use crate::index::ty::{Ty, Written};
use crate::source::Span;

/// The elements of a longer list are merged.
const LIST_LIMIT: usize = 256;

pub(super) struct Walk<'w, 'r, 'a> {
    pub(super) reader: &'w mut Reader<'r, 'a>,
    pub(super) log: &'w mut Log,
    pub(super) scope: Scope<'a>,
    pub(super) locals: IdVec<Slot, Value>,
    /// Each assignment with the value that it replaced, so that a branch can be taken back.
    pub(super) assigned: Vec<(Slot, Value)>,
    /// The locals that hold a `&mut` into another local.
    pub(super) loans: BTreeMap<Slot, Loan>,
    pub(super) flow: Flow,
    /// The closures of this body that are being called.
    running: Vec<usize>,
}

impl<'w, 'r, 'a> Walk<'w, 'r, 'a> {
    pub(super) fn new(
        reader: &'w mut Reader<'r, 'a>,
        log: &'w mut Log,
        scope: Scope<'a>,
        decision: Sources,
    ) -> Self {
        let locals = vec![Value::unknown(); scope.body.slots].into();
        Self {
            reader,
            log,
            scope,
            locals,
            assigned: Vec::new(),
            loans: BTreeMap::new(),
            flow: Flow::under(decision),
            running: Vec::new(),
        }
    }

    pub(super) fn function(mut self, inputs: &[Value]) -> Returned {
        let function = self.scope.function.clone();
        let body = self.scope.body.clone();
        let parameters = function.signature().map_or(&[][..], |signature| &signature.parameters);
        let mut borrowed = Vec::new();
        for (position, (parameter, pattern)) in parameters.iter().zip(&body.parameters).enumerate()
        {
            let input = self.typed(
                &inputs.get(position).cloned().unwrap_or_else(Value::unknown),
                &parameter.ty,
            );
            self.bind(pattern, &input);
            if let (Ty::Mut(_), Pattern::Bind(slot)) = (&parameter.ty, pattern) {
                borrowed.push((position, *slot, input));
            }
        }
        let value = self.until_return(&body.value);
        borrowed.retain(|(_, slot, input)| self.locals[*slot] != *input);
        Returned {
            value: self.typed(&value, function.output()),
            changed: borrowed
                .into_iter()
                .map(|(position, slot, _)| (position, self.locals[slot].clone()))
                .collect(),
            panics: self.flow.panics,
        }
    }

    pub(super) fn eval(&mut self, expr: &Expr) -> Value {
        match expr {
            Expr::Text(text) => Value::at(Root::Text(text.clone())),
            Expr::Number(text) => Value::at(Root::Number(text.clone())),
            Expr::Local(slot) => self.locals[*slot].clone(),
            Expr::Path(path) => self.path(path),
            Expr::Call(callee, arguments) => self.call_expr(callee, arguments),
            Expr::Method(receiver, name, arguments) => self.method_expr(receiver, name, arguments),
            Expr::Macro(path, arguments) => self.macro_expr(path, arguments),
            Expr::Field(base, name) => field(self.reader.program.resolver, &self.eval(base), name),
            Expr::Index(base, index) => self.index(base, index),
            Expr::Record { ty, fields, rest } => {
                self.record(ty.as_deref(), fields, rest.as_deref())
            }
            Expr::List(elements) => {
                let list = Value::of(Shape::List, self.eval_all(elements));
                if list.parts.len() > LIST_LIMIT { Value::present(list.inner()) } else { list }
            }
            Expr::Present(inner) => Value::present(self.eval(inner)),
            Expr::Absent(error) => {
                self.eval(error);
                Value::present(Value::never())
            }
            Expr::Concat(parts) => Value::concat(self.eval_all(parts)),
            Expr::File(path, span) => {
                let path = self.eval(path);
                self.file(span.source.path.with_file_name(""), &path)
            }
            Expr::Operation(operator, operands) => operate(*operator, self.eval_all(operands)),
            Expr::Assign(target, operator, value) => self.assign_expr(target, *operator, value),
            Expr::Let(pattern, expr) => {
                let value = self.eval(expr);
                self.note_loan(pattern, expr, &value);
                Value::computed(self.bind(pattern, &value))
            }
            Expr::Closure(index) => {
                let captures = self.scope.body.closures[*index].captures.iter();
                Value::of(
                    Shape::Closure(self.scope.id, *index),
                    captures.map(|&slot| self.locals[slot].clone()).collect(),
                )
            }
            Expr::Await(future) => {
                let future = self.eval(future);
                self.awaited(future)
            }
            Expr::Unreadable(span) => {
                self.log.lose(span, "this cannot be read");
                Value::unknown()
            }
            Expr::Block(statements) => self.block(statements),
            Expr::If(parts) => self.if_else(parts),
            Expr::Match(value, arms) => self.match_arms(value, arms),
            Expr::Loop(body) => self.repeat(body),
            Expr::Async(body) => self.until_return(body),
            Expr::Try(result) => self.try_expr(result),
            Expr::Return(value) => self.leave(value),
            Expr::Break(value) => self.leave_loop(value.as_deref()),
            Expr::Panic => self.panic(),
        }
    }

    pub(super) fn eval_all(&mut self, exprs: &[Expr]) -> Vec<Value> {
        exprs.iter().map(|expr| self.eval(expr)).collect()
    }

    pub(super) fn typed(&mut self, value: &Value, ty: &Ty<Written>) -> Value {
        let ty = self.reader.program.resolve(&self.scope, ty);
        typed(&self.convert(value, &ty), &ty)
    }

    /// Calls a closure. `None` if the value is not one.
    pub(super) fn call_closure(
        &mut self,
        closure: &Value,
        arguments: &[Value],
        span: &Span,
    ) -> Option<Value> {
        let Shape::Closure(owner, index) = closure.shape else { return None };
        if !self.reader.spend_fuel() {
            self.log.lose(span, "closures are called in too many ways");
            return Some(Value::unknown());
        }
        if owner == self.scope.id {
            return Some(self.run_closure(index, arguments));
        }
        let scope = self.reader.program.scope(owner)?;
        let mut walk = Walk::new(self.reader, self.log, scope, self.flow.decision());
        for (&slot, captured) in walk.scope.body.closures[index].captures.iter().zip(&closure.parts)
        {
            walk.locals[slot] = captured.clone();
        }
        Some(stacker::maybe_grow(STACK[0], STACK[1], || walk.run_closure(index, arguments)))
    }

    fn run_closure(&mut self, index: usize, arguments: &[Value]) -> Value {
        if self.running.contains(&index) {
            return Value::computed(sources_of(arguments));
        }
        let body = self.scope.body.clone();
        let closure = &body.closures[index];
        for (position, pattern) in closure.parameters.iter().enumerate() {
            self.bind(
                pattern,
                &arguments
                    .get(position)
                    .cloned()
                    .unwrap_or_else(|| Value::computed(sources_of(arguments))),
            );
        }
        self.running.push(index);
        let value = stacker::maybe_grow(STACK[0], STACK[1], || self.until_return(&closure.value));
        self.running.pop();
        value
    }

    /// What a path in an expression names.
    pub(super) fn target(&mut self, path: &ItemPath) -> Rc<Target> {
        let target = self.reader.program.target(&self.scope, path);
        if let Target::Constructor(ty, _) = &*target
            && let Some(made) = ty.path().and_then(|event| self.reader.made.get_mut(event))
        {
            made.get_or_insert_with(|| path.written.span.clone());
        }
        target
    }

    fn path(&mut self, path: &ItemPath) -> Value {
        let target = self.target(path);
        let name = path.written.last();
        let constant = Value::at(Root::Name(name.into()));
        match &*target {
            Target::Functions(ids)
                if ids.iter().all(|&id| self.reader.program.function(id).signature().is_none()) =>
            {
                let value = self.call_target(&target, Call::of(Vec::new(), &path.written.span));
                // A static that holds more than a literal is shared as a service is.
                let is_literal = value.origin.constant().is_some()
                    || !value.parts.is_empty()
                    || value.shape != Shape::Plain;
                if is_literal {
                    value
                } else {
                    Value::at(Root::Service).with_type(value.ty.clone())
                }
            }
            Target::Constructor(ty, _) => typed(&constant, ty),
            Target::Table(library, table, row) => {
                Value::of(Shape::Table(*library, table.clone()), Vec::new())
                    .with_type(row_type(row))
            }
            Target::Column(library, table, column) => {
                Value::of(Shape::Column(*library, table.clone(), column.clone()), Vec::new())
            }
            Target::Unscanned(_) if name == "now" => Value::at(Root::Clock),
            _ if name.starts_with(char::is_uppercase) => constant,
            _ => Value::of(Shape::Function(target), Vec::new()),
        }
    }

    fn index(&mut self, base: &Expr, index: &Expr) -> Value {
        let base = self.eval(base);
        let chosen_by = self.eval(index).sources().selected();
        let element = if is_map(&base.ty) {
            field(self.reader.program.resolver, &inside(&base), &"1".into())
        } else {
            inside(&base)
        };
        if element.sources().selected().is_empty() && !chosen_by.is_empty() {
            Value::computed(element.sources().and(&chosen_by)).with_type(element.ty.clone())
        } else {
            element
        }
    }

    fn record(
        &mut self,
        ty: Option<&ItemPath>,
        fields: &[(Word, Expr)],
        rest: Option<&Expr>,
    ) -> Value {
        let mut given: Vec<_> =
            fields.iter().map(|(name, value)| (name.clone(), self.eval(value))).collect();
        let rest = rest.map(|rest| self.eval(rest));
        let inherited = rest
            .iter()
            .flat_map(Value::fields)
            .filter(|(name, _)| fields.iter().all(|(own, _)| own != *name));
        given.extend(inherited.map(|(name, value)| (name.clone(), value.clone())));
        let origin = rest.map(|rest| rest.origin.clone()).unwrap_or_default();
        match ty.map(|path| self.target(path)).as_deref() {
            Some(Target::Constructor(ty, variant)) => {
                constructed(ty, variant.as_ref(), origin, given)
            }
            _ => Value::record(Type::Unknown, origin, given),
        }
    }

    /// The text of the file at `path` from `folder`.
    pub(super) fn file(&mut self, folder: PathBuf, path: &Value) -> Value {
        let Some(path) = path.text().map(|path| folder.join(path)) else { return Value::unknown() };
        let files = self.reader.files;
        let read = |path: &PathBuf| {
            let text = String::from_utf8(files.read(path, TEXT_LIMIT as u64).ok()??).ok()?;
            Some(Value::at(Root::Text(text.trim_start_matches('\u{feff}').into())))
        };
        self.reader
            .texts
            .entry(path)
            .or_insert_with_key(read)
            .clone()
            .unwrap_or_else(Value::unknown)
    }
}

pub(super) fn row_type(row: &Ty) -> Type {
    if row.path().is_some() { Type::Exact(row.clone().into()) } else { Type::Unknown }
}

pub(super) fn constructed(
    ty: &Ty,
    variant: Option<&Word>,
    rest: Origin,
    fields: Vec<(Word, Value)>,
) -> Value {
    let origin = variant.map_or(rest, |variant| Origin::at(Root::Name(variant.clone())));
    Value::record(Type::Exact(ty.clone().into()), origin, fields)
}

pub(super) fn operate(operator: Operator, operands: Vec<Value>) -> Value {
    let on_column = operands.iter().find_map(|operand| match &operand.shape {
        Shape::Column(library, ..) | Shape::Built(library, ..) => Some(*library),
        _ => None,
    });
    match (on_column, operator) {
        (Some(library), _) => {
            let role = if operator == Operator::Other { Role::Other } else { Role::Add };
            Value::of(Shape::Built(library, role, None), operands)
        }
        (None, Operator::Add) if operands.iter().any(Value::is_text) => Value::concat(operands),
        (None, _) => Value::computed(sources_of(&operands)),
    }
}
