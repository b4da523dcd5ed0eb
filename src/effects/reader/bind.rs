//! Gives locals their values: by patterns, and by assignments.

use std::mem;

use super::walk::{Walk, operate};
use crate::effects::program::Target;
use crate::effects::types::{field, inside, typed, variant_field};
use crate::effects::value::{Shape, Sources, Type, Value};
use crate::index::body::{Expr, ItemPath, Operator, Pattern, Slot, Word};

/// The local that a `&mut` points into.
#[derive(Clone, Copy)]
pub(super) struct Loan {
    lender: Slot,
    /// Whether it points at all of that local, and not at a part.
    is_whole: bool,
}

impl Walk<'_, '_, '_> {
    /// Notes that the names of `pattern` are `&mut`s, if `expr` is a call such as `list.iter_mut()`.
    pub(super) fn note_loan(&mut self, pattern: &Pattern, expr: &Expr, value: &Value) {
        let mut methods = Vec::new();
        let mut has_part = false;
        let mut root = expr;
        while let Expr::Method(inner, ..)
        | Expr::Field(inner, _)
        | Expr::Index(inner, _)
        | Expr::Try(inner) = root
        {
            match root {
                Expr::Method(_, name, _) => methods.push(&**name),
                _ => has_part = true,
            }
            root = inner;
        }
        let &Expr::Local(lender) = root else { return };
        let is_builder = matches!(value.shape, Shape::Built(..))
            && methods.iter().any(|name| name.starts_with("push"));
        let is_mutable = |name: &&str| name.ends_with("_mut") || **name == *"entry";
        if !is_builder && !methods.iter().any(is_mutable) {
            return;
        }
        let is_whole = matches!(pattern, Pattern::Bind(_))
            && !has_part
            && (is_builder || methods == ["as_mut"]);
        let mut pending = vec![pattern];
        while let Some(pattern) = pending.pop() {
            match pattern {
                &Pattern::Bind(slot) if slot > lender => {
                    self.loans.insert(slot, Loan { lender, is_whole });
                }
                Pattern::Present(inner) | Pattern::Typed(inner, _) | Pattern::Guard(inner, _) => {
                    pending.push(inner)
                }
                Pattern::Record { fields, .. } => {
                    pending.extend(fields.iter().map(|(_, part)| part))
                }
                Pattern::All(parts) => pending.extend(parts),
                Pattern::Bind(_) | Pattern::Absent(_) | Pattern::Test => {}
            }
        }
    }

    /// Returns what decides whether the pattern matches.
    pub(super) fn bind(&mut self, pattern: &Pattern, value: &Value) -> Sources {
        match pattern {
            Pattern::Bind(slot) => {
                self.locals[*slot] =
                    if value.shape == Shape::Never { Value::unknown() } else { value.clone() };
                Sources::default()
            }
            Pattern::Test => value.sources(),
            Pattern::Present(inner) => self.bind(inner, &inside(value)).and(&value.presence()),
            Pattern::Absent(error) => self.bind(error, &Value::unknown()).and(&value.presence()),
            Pattern::Record { ty, fields } => self.bind_fields(ty.as_deref(), fields, value),
            Pattern::All(patterns) => patterns
                .iter()
                .fold(Sources::default(), |all, pattern| all.and(&self.bind(pattern, value))),
            Pattern::Typed(inner, ty) => {
                let value = self.typed(value, ty);
                self.bind(inner, &value)
            }
            Pattern::Guard(inner, guard) => {
                self.bind(inner, value).and(&self.eval(guard).sources())
            }
        }
    }

    fn bind_fields(
        &mut self,
        ty: Option<&ItemPath>,
        fields: &[(Word, Pattern)],
        value: &Value,
    ) -> Sources {
        let target = ty.map(|path| self.reader.program.target(&self.scope, path));
        let (value, variant) = match (target.as_deref(), fields) {
            (Some(Target::Constructor(ty, variant)), _) => {
                let is_known = value.ty.exact().is_some_and(|own| own.path() == ty.path());
                (if is_known { value.clone() } else { typed(value, ty) }, variant.clone())
            }
            // An unscanned wrapper, such as `Json(body)`, stands for what it holds.
            (Some(_), [(name, inner)]) if &**name == "0" => return self.bind(inner, value),
            _ => (value.clone(), None),
        };
        let mut decision =
            if variant.is_some() { value.origin.sources() } else { Sources::default() };
        for (name, pattern) in fields {
            let part =
                variant_field(self.reader.program.resolver, &value, variant.as_deref(), name);
            decision.add(&self.bind(pattern, &part));
        }
        decision
    }

    pub(super) fn assign_expr(
        &mut self,
        target: &Expr,
        operator: Option<Operator>,
        value: &Expr,
    ) -> Value {
        let value = self.eval(value);
        match (target, operator) {
            (Expr::Record { fields, .. }, None) => {
                fields.iter().for_each(|(name, part)| {
                    self.assign(part, field(self.reader.program.resolver, &value, name))
                });
            }
            (_, None) if is_place(target) => self.assign(target, value),
            (_, Some(operator)) if is_place(target) => {
                let earlier = self.eval(target);
                self.assign(target, operate(operator, vec![earlier, value]));
            }
            // As in `*counts.entry(key).or_default() += 1`.
            _ => {
                let sources = self.eval(target).sources().and(&value.sources());
                self.change(target, |holder| holder.changed_by(&sources));
            }
        }
        Value::tuple([])
    }

    /// Does nothing unless `target` is a local or a field of one.
    pub(super) fn assign(&mut self, target: &Expr, value: Value) {
        match target {
            Expr::Local(slot) if value.shape == Shape::Never => self.set(*slot, Value::unknown()),
            Expr::Local(slot) => {
                let keeps_type = value.ty == Type::Unknown
                    && matches!(value.shape, Shape::Plain | Shape::Record(_) | Shape::Wrapped);
                self.set(
                    *slot,
                    if keeps_type { value.with_type(self.locals[*slot].ty.clone()) } else { value },
                );
                let mut borrower = *slot;
                while let Some(&Loan { lender, is_whole }) = self.loans.get(&borrower) {
                    let new = self.locals[borrower].clone();
                    self.set(
                        lender,
                        if is_whole { new } else { self.locals[lender].changed_by(&new.sources()) },
                    );
                    borrower = lender;
                }
            }
            Expr::Field(base, name) if is_place(base) => {
                let changed = self.eval(base).with_field(name, value);
                self.assign(base, changed);
            }
            _ => {}
        }
    }

    /// Changes the local or the field that a chain of calls such as `list.get_mut(0)?` starts from.
    pub(super) fn change(&mut self, mut expr: &Expr, change: impl FnOnce(&Value) -> Value) {
        while !is_place(expr) {
            match expr {
                Expr::Method(inner, ..)
                | Expr::Field(inner, _)
                | Expr::Index(inner, _)
                | Expr::Try(inner)
                | Expr::Await(inner) => expr = inner,
                _ => return,
            }
        }
        let changed = change(&self.eval(expr));
        self.assign(expr, changed);
    }

    pub(super) fn set(&mut self, slot: Slot, value: Value) {
        self.assigned.push((slot, mem::replace(&mut self.locals[slot], value)));
    }
}

pub(super) fn is_place(expr: &Expr) -> bool {
    match expr {
        Expr::Local(_) => true,
        Expr::Field(base, _) => is_place(base),
        _ => false,
    }
}
