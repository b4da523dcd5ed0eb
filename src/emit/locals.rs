//! Names a chain's local variables after their types.

use std::collections::BTreeSet;

use proc_macro2::Ident;

use crate::chain::frames::Origin;
use crate::discover::endpoints::extracted;
use crate::ident::{ident, is_keyword, snake, unique};
use crate::index::prelude::PRIMITIVES;
use crate::index::ty::{ARC, BOX, OPTION, Ty};

/// What the glue itself calls things, and what clippy lets nothing be called.
const RESERVED: &[&str] = &[
    "attempt", "batch", "batches", "baz", "chain", "done", "foo", "hook", "index", "outgoing",
    "quux", "request", "response", "returned", "run", "services", "state", "streams", "tx",
];

/// The names that are in use.
#[derive(Clone, Default)]
pub(super) struct Locals(BTreeSet<String>);

impl Locals {
    pub(super) fn fresh(&mut self, wanted: &str) -> Ident {
        let is_bad =
            is_keyword(wanted) || RESERVED.iter().chain(PRIMITIVES).any(|it| *it == wanted);
        let wanted = if is_bad { format!("{wanted}_value") } else { wanted.to_owned() };
        let name = unique(&wanted, |name| self.0.contains(name));
        self.0.insert(name.clone());
        ident(&name)
    }
}

/// What a value of type `ty` is best called.
pub(super) fn name_of(ty: &Ty, origin: Origin) -> String {
    if let Some(element) = ty.element() {
        return format!("{}_list", name_of(element, origin));
    }
    match ([OPTION, ARC, BOX].iter().find_map(|it| ty.inside(it)), ty.head()) {
        (Some(inner), _) => name_of(inner, origin),
        _ if let Some(inner) =
            extracted(ty).filter(|it| it.path().is_some_and(|path| path.krate.is_some())) =>
        {
            name_of(inner, origin)
        }
        (_, head) if origin == Origin::Reply && head.is_none_or(|it| it.krate.is_none()) => {
            "reply".into()
        }
        (_, Some(head)) => snake(head.name()),
        (_, None) => "value".into(),
    }
}
