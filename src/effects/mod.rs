//! Finds what the steps really do: the tables that they read and write, and what they do outside
//! the database.
//!
//! It reads the body of each step, and of every scanned function that the step reaches. What it
//! cannot read is unknown, which raises no alarm and is never called safe. Nothing here has a say in
//! the glue.
//!
//! [`program`] resolves names, [`reader`] follows values through bodies into a log, [`statement`]
//! reads each statement of the log, and [`changes`] relates the statements of one chain.

mod changes;
mod library;
pub(crate) mod model;
mod outside;
mod program;
mod providers;
mod reader;
mod statement;
mod steps;
mod types;
mod value;

use self::changes::{Run, Tracker};
use self::model::{ChainEffects, Effects, Executed, OutsideEffect, Trace};
use self::outside::Outside;
use self::program::Program;
use self::providers::Providers;
use self::reader::{Action, Log, Reader};
use self::statement::Statements;
use self::value::{Root, Sources, Value};
use crate::chain::Plan;
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::discover::model::{Model, StepId};
use crate::disk::Files;
use crate::index::Resolver;

/// The errors are those of the config's `[effects]`.
pub(crate) fn find(
    config: &Config,
    model: &Model,
    plan: &Plan,
    resolver: &Resolver<'_>,
    files: &dyn Files,
) -> (Effects, Vec<Diagnostic>) {
    let workspace = resolver.index.workspace;
    let (outside, errors) = Outside::new(config, workspace);
    let providers = Providers::new(config, model, workspace);
    let mut reader = Reader::new(Program::new(resolver, model), &providers, &outside, files);
    reader
        .made
        .extend(model.events.iter().filter_map(|event| Some((event.ty.path()?.clone(), None))));
    let mut statements = Statements::default();
    let mut effects = Effects::default();

    for frames in &plan.chains {
        let (log, steps) = steps::read_chain(&mut reader, model, frames);
        effects.chains.push(interpret(log, &steps, &providers, &mut statements));
    }
    for call in plan.aggregates.iter().chain(&plan.projections).flat_map(|folded| &folded.calls) {
        let step = &model.steps[call.step];
        let mut log = reader.start_chain();
        let arguments = vec![Value::unknown(); step.parameters.len()];
        steps::read_step(&mut reader, &mut log, step, &arguments, &Sources::default());
        let steps = vec![call.step; log.events.len()];
        effects.in_folds.extend(interpret(log, &steps, &providers, &mut statements).outside);
    }
    effects.outgoing = reader.outgoing;
    effects.made =
        reader.made.into_iter().filter_map(|(event, span)| Some((event, span?))).collect();
    effects.files = reader.texts.into_keys().collect();
    (effects, errors)
}

/// `steps` has the step of each event.
fn interpret(
    mut log: Log,
    steps: &[StepId],
    providers: &Providers<'_>,
    statements: &mut Statements,
) -> ChainEffects {
    let mut chain = ChainEffects::default();
    let mut tracker = Tracker::default();
    for (position, (event, &step)) in
        std::mem::take(&mut log.events).into_iter().zip(steps).enumerate()
    {
        let mut trace = Trace { step, span: event.span, calls: event.calls };
        match event.action {
            Action::Run(built, connection) => {
                let dialect = providers.dialect(connection);
                let forms = statements.read(&built, dialect);
                trace.span = forms.iter().find_map(|form| form.span.clone()).unwrap_or(trace.span);
                if let Some(why) = forms.iter().find_map(|form| form.statement.unknown.as_ref()) {
                    log.lose(&trace.span, why);
                }
                let accesses = forms.iter().flat_map(|form| &form.statement.accesses);
                let (reads, writes): (Vec<_>, Vec<_>) =
                    accesses.partition(|access| access.verb.is_read());
                let [reads, writes] = [reads, writes]
                    .map(|all| all.iter().map(|access| access.table.clone()).collect());
                let run =
                    Run { forms, connection, dialect, decision: event.decision, arms: event.arms };
                chain.changes.extend(tracker.add(position, chain.statements.len(), run));
                chain.statements.push(Executed {
                    trace,
                    connection,
                    is_detached: event.is_detached,
                    reads,
                    writes,
                });
            }
            Action::Begin => tracker.end_own_transaction(),
            Action::Outside(..) if event.is_detached => {}
            Action::Outside(does, None) => chain.outside.push(OutsideEffect { trace, does }),
            Action::Outside(does, Some(method)) => {
                let methods = method
                    .walk()
                    .filter(|part| part.parts.is_empty())
                    .map(|part| part.origin.root());
                let names: Option<Vec<_>> =
                    methods.map(|root| root.and_then(Root::constant)).collect();
                match names {
                    Some(names) if names.iter().all(|name| matches!(&***name, "GET" | "HEAD")) => {}
                    Some(_) => chain.outside.push(OutsideEffect { trace, does }),
                    None => log.lose(&trace.span, "the method of this request is not known"),
                }
            }
            // The glue's own call of a step has no function on its way.
            Action::Handler(handler) if trace.calls.is_some() => {
                chain.handler_calls.push((trace, handler))
            }
            Action::Delay(message) => chain.delayed.push((trace, message)),
            Action::Handler(_) | Action::Recursion(..) => {}
        }
    }
    chain.unknowns = log.unknowns;
    chain
}
