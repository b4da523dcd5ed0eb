//! Follows control through a body: what decides that a piece of code runs, and where paths meet.
//!
//! Every branch is read, and a loop is read once.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use super::walk::Walk;
use crate::effects::types::inside;
use crate::effects::value::{Shape, Sources, Value, join};
use crate::index::body::{Expr, Pattern, Slot};

#[derive(Default)]
pub(super) struct Flow {
    /// The conditions of the open branches.
    branches: Sources,
    /// What has decided that the function has not returned yet.
    exits: Sources,
    /// The same for `break` and `continue` in the innermost loop.
    loop_exits: Sources,
    pub(super) panics: Sources,
    returns: Vec<(Value, Sources)>,
    breaks: Vec<(Value, Sources)>,
}

impl Flow {
    pub(super) fn under(branches: Sources) -> Self {
        Self { branches, ..Self::default() }
    }

    /// All that decides whether the code at this point runs.
    pub(super) fn decision(&self) -> Sources {
        self.branches.clone().and(&self.exits).and(&self.loop_exits).and(&self.panics)
    }
}

/// The branches of one `if` or `match` that have been read.
#[derive(Default)]
pub(super) struct Fork {
    pub(super) condition: Sources,
    values: Vec<Value>,
    /// The positions in the log of the events of each branch that has any.
    events: Vec<Range<usize>>,
    /// The values that the branches have left in the locals that they assign.
    assigned: BTreeMap<Slot, Vec<Value>>,
    exits: Sources,
    loop_exits: Sources,
}

impl Walk<'_, '_, '_> {
    pub(super) fn block(&mut self, statements: &[Expr]) -> Value {
        let (mut last, mut has_left) = (None, false);
        for statement in statements {
            let value = self.eval(statement);
            has_left |= value.shape == Shape::Never;
            last = Some(value);
        }
        if has_left { Value::never() } else { last.unwrap_or_else(|| Value::tuple([])) }
    }

    pub(super) fn if_else(&mut self, [condition, then, otherwise]: &[Expr; 3]) -> Value {
        let mut fork = Fork { condition: self.eval(condition).sources(), ..Fork::default() };
        self.branch(&mut fork, |this| this.eval(then));
        self.branch(&mut fork, |this| this.eval(otherwise));
        self.mark_arms(&fork);
        self.merge(fork)
    }

    pub(super) fn match_arms(&mut self, expr: &Expr, arms: &[(Pattern, Expr)]) -> Value {
        let value = self.eval(expr);
        let mut fork = Fork::default();
        for (pattern, arm) in arms {
            self.note_loan(pattern, expr, &value);
            fork.condition.add(&self.bind(pattern, &value));
            self.branch(&mut fork, |this| this.eval(arm));
        }
        self.mark_arms(&fork);
        self.merge(fork)
    }

    /// Notes on each event which branch it is in, so that no branch counts on another's locks.
    fn mark_arms(&mut self, fork: &Fork) {
        if fork.events.len() > 1 {
            self.reader.forks += 1;
            for (arm, range) in fork.events.iter().enumerate() {
                for event in &mut self.log.events[range.clone()] {
                    event.arms.add(self.reader.forks, arm);
                }
            }
        }
    }

    /// Reads code that runs only if `condition` has it so.
    pub(super) fn maybe(
        &mut self,
        condition: Sources,
        read: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let mut fork = Fork { condition, ..Fork::default() };
        self.branch(&mut fork, read);
        self.branch(&mut fork, |_| Value::never());
        let value = self.merge(fork);
        if value.shape == Shape::Never { Value::unknown() } else { value }
    }

    pub(super) fn branch(&mut self, fork: &mut Fork, read: impl FnOnce(&mut Self) -> Value) {
        let outer =
            [&self.flow.branches, &self.flow.exits, &self.flow.loop_exits].map(Sources::clone);
        let first_assignment = self.assigned.len();
        self.flow.branches.add(&fork.condition.selected());
        let first_event = self.log.events.len();
        fork.values.push(read(self));
        if self.log.events.len() > first_event {
            fork.events.push(first_event..self.log.events.len());
        }

        let mut latest = BTreeMap::new();
        for (slot, earlier) in self.assigned.drain(first_assignment..).rev() {
            let value = mem::replace(&mut self.locals[slot], earlier);
            latest.entry(slot).or_insert(value);
        }
        latest
            .into_iter()
            .for_each(|(slot, value)| fork.assigned.entry(slot).or_default().push(value));
        fork.exits.add(&self.flow.exits);
        fork.loop_exits.add(&self.flow.loop_exits);
        [self.flow.branches, self.flow.exits, self.flow.loop_exits] = outer;
    }

    pub(super) fn merge(&mut self, fork: Fork) -> Value {
        let decided = |values: Vec<Value>| {
            join(values.into_iter().map(|value| (value, fork.condition.clone())).collect())
        };
        for (slot, mut values) in fork.assigned {
            if values.len() < fork.values.len() {
                values.push(self.locals[slot].clone());
            }
            self.set(slot, decided(values));
        }
        self.flow.exits.add(&fork.exits);
        self.flow.loop_exits.add(&fork.loop_exits);
        decided(fork.values)
    }

    pub(super) fn repeat(&mut self, body: &Expr) -> Value {
        let outer_breaks = mem::take(&mut self.flow.breaks);
        let outer_exits = self.flow.loop_exits.clone();
        self.eval(body);
        self.flow.loop_exits = outer_exits;
        let breaks = mem::replace(&mut self.flow.breaks, outer_breaks);
        if breaks.is_empty() { Value::tuple([]) } else { join(breaks) }
    }

    /// Reads the body of a function, a closure or an `async` block.
    pub(super) fn until_return(&mut self, body: &Expr) -> Value {
        let inner = Flow::under(self.flow.decision());
        let outer = mem::replace(&mut self.flow, inner);
        let last = self.eval(body);
        let decision = self.flow.decision();
        let mut inner = mem::replace(&mut self.flow, outer);
        self.flow.panics.add(&inner.panics);
        inner.returns.push((last, decision));
        let value = join(inner.returns);
        if value.shape == Shape::Never { Value::unknown() } else { value }
    }

    /// An error from unscanned code says nothing of the values that went into it.
    pub(super) fn try_expr(&mut self, result: &Expr) -> Value {
        let result = self.eval(result);
        if result.shape == Shape::Wrapped {
            let always_fails = result.parts[0].shape == Shape::Never;
            let decision =
                if always_fails { self.flow.decision() } else { result.presence().selected() };
            self.flow.exits.add(&decision);
            self.flow.returns.push((Value::present(Value::never()), decision));
        }
        inside(&result)
    }

    pub(super) fn leave(&mut self, value: &Expr) -> Value {
        let value = self.eval(value);
        self.flow.exits = self.flow.decision();
        self.flow.returns.push((value, self.flow.exits.clone()));
        Value::never()
    }

    pub(super) fn leave_loop(&mut self, value: Option<&Expr>) -> Value {
        let value = value.map(|value| self.eval(value));
        self.flow.loop_exits = self.flow.decision();
        self.flow.breaks.extend(value.map(|value| (value, self.flow.loop_exits.clone())));
        Value::never()
    }

    pub(super) fn panic(&mut self) -> Value {
        self.flow.panics = self.flow.decision();
        Value::never()
    }
}
