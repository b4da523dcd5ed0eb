//! Turns what the glue must name into paths that it can write, and reports what has none.

use super::frames::{Callee, Spelled};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::discover::model::Step;
use crate::index::ty::{Spelling, Ty};
use crate::index::{Namespace, Resolver};
use crate::source::Span;

pub(super) struct PathResolver<'r, 'a> {
    pub(super) resolver: &'r Resolver<'a>,
    pub(super) errors: Vec<Diagnostic>,
    pub(super) names_deprecated: bool,
}

impl PathResolver<'_, '_> {
    pub(super) fn can_spell(&self, ty: &Ty, cfg: &Cfg) -> bool {
        self.resolver.spell(ty, cfg).is_ok()
    }

    /// `span` is where the need for the type comes from.
    pub(super) fn ty(&mut self, ty: &Ty, cfg: &Cfg, span: &Span) -> Spelled {
        self.names_deprecated |=
            ty.walk().filter_map(Ty::path).any(|path| self.resolver.is_deprecated(path));
        self.resolver.spell(ty, cfg).unwrap_or_else(|unreachable| {
            self.errors.push(self.resolver.explain_unreachable(&unreachable, span));
            Ty::UNIT
        })
    }

    pub(super) fn callee(&mut self, step: &Step, cfg: &Cfg) -> Callee {
        self.names_deprecated |= step.is_deprecated;
        if let Some(ty) = &step.self_ty {
            // All the functions of a hidden type have one cause, so they share one error.
            let span = self.resolver.definition_span(ty).unwrap_or(&step.span);
            return Callee::Method(self.ty(ty, cfg, span));
        }
        self.names_deprecated |= self.resolver.is_deprecated(&step.path);
        Callee::Function(
            self.resolver.spell_path(&step.path, Namespace::Value, cfg).unwrap_or_else(
                |unreachable| {
                    let error = self.resolver.explain_unreachable(&unreachable, &step.span);
                    self.errors.push(
                        error.help("if it is only a helper, hide it with `#[wolverine::skip]`"),
                    );
                    Spelling(Vec::new())
                },
            ),
        )
    }
}
