//! A handler or a hook in a trait impl, where the glue does not look.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::model::{Skip, Skipped, named_by};
use crate::index::ty::Ty;

pub(super) static LINT: Lint = Lint { code: Code::warning("trait-method", EXPLANATION), check };

const EXPLANATION: &str = "\
A function in a trait impl of an owner has the name of a handler or a hook, and is never called.

Only the functions of inherent impl blocks are steps, since a trait has callers of its own.

    // Bad
    impl Hooks for OrderHandler { fn after_commit(order: &PlaceOrder) { .. } }

    // Good
    impl OrderHandler { pub fn after_commit(order: &PlaceOrder) { .. } }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let is_unhandled = |ty: &Ty| {
        let named = named_by(ty);
        let message = named.element().unwrap_or(&named);
        message.path().is_some_and(|path| path.krate.is_some())
            && !model.message_ids.contains_key(message)
    };
    // An owner that has such a function of its own only passes the call on.
    let is_missed = |it: &&Skipped| match it.kind {
        Skip::Handler => false,
        Skip::TraitHandler => it.takes.iter().any(is_unhandled),
        Skip::TraitHook(owner) => {
            model.is_in_use(owner)
                && model.owners[owner].hooks.iter().all(|&hook| model.steps[hook].path != it.path)
        }
    };
    let missed =
        model.skipped.iter().filter(is_missed).filter(|it| !it.allowed.contains(code.name));
    let warnings = missed.map(|it| {
        let warning = code.at(&it.span, format!("`{}` will not be called", it.path.tail())).label(&it.why);
        warning.help("move it to an inherent impl block; if it is not meant for the glue, mark it `#[wolverine::skip]`")
    });
    warnings.collect()
}
