//! Writes out what a step returns, so that glue which is older than the step does not compile.

use super::frames::Spelled;
use super::paths::PathResolver;
use crate::cfg::Cfg;
use crate::discover::endpoints::axum_name;
use crate::discover::model::{Model, Step};
use crate::discover::shape::{REPLY, Shape, is_result};
use crate::index::prelude::PRIMITIVES;
use crate::index::ty::{Path, Ty};
use crate::workspace::{APP, RUNTIME};

impl PathResolver<'_, '_> {
    /// The type of what `step` returns, inside its outermost `Result`s, which `?` pins.
    pub(super) fn pinned(&mut self, model: &Model, step: &Step, cfg: &Cfg) -> Spelled {
        let mut shape = &step.output;
        let mut ty = &step.returns;
        while let (Shape::Result { ok: Some(inner), .. }, Some(ok)) = (shape, success_of(ty)) {
            shape = inner;
            ty = ok;
        }
        let outline = self.outline(model, step, cfg, ty);
        self.ty(&outline, cfg, &step.output_span)
    }

    /// `ty`, with `_` for each part that the glue cannot safely name, or that it need not.
    fn outline(&self, model: &Model, step: &Step, cfg: &Cfg, ty: &Ty) -> Ty {
        let part = |part: &Ty| self.outline(model, step, cfg, part);
        match ty {
            Ty::Tuple(parts) => Ty::Tuple(parts.iter().map(part).collect()),
            Ty::Ref(_) => Ty::Ref(Ty::Infer.into()),
            Ty::Lifetime => Ty::Lifetime,
            _ if model.message_ids.contains_key(ty) && self.can_spell(ty, cfg) => ty.clone(),
            _ if is_result(ty) => success_of(ty).map_or(Ty::Infer, |ok| {
                Ty::Named(Path::unscanned("std::result::Result"), vec![part(ok), Ty::Infer])
            }),
            // What is inside these has no meaning of its own, and its takers name its type.
            Ty::Named(path, _) if ty.is(REPLY) || ty.is("wolverine::Local") => {
                Ty::Named(path.clone(), vec![Ty::Infer])
            }
            // A response is pinned by the method that takes it.
            Ty::Named(path, arguments)
                if axum_name(ty).is_none() && self.is_sure(step, cfg, path) =>
            {
                Ty::Named(path.clone(), arguments.iter().map(part).collect())
            }
            _ => Ty::Infer,
        }
    }

    /// Whether the glue has a path that is certain to mean this type.
    fn is_sure(&self, step: &Step, cfg: &Cfg, path: &Path) -> bool {
        let root = path.segments[0].as_str();
        let is_known = match path.krate {
            // One that a macro makes may be private.
            Some(_) => !self.resolver.definitions(path).is_empty(),
            None if root == "std" || root == RUNTIME || PRIMITIVES.contains(&root) => true,
            // Another crate may use another version of a dependency than the app does.
            None => step.path.krate == Some(APP),
        };
        is_known && self.can_spell(&Ty::Named(path.clone(), Vec::new()), cfg)
    }
}

fn success_of(result: &Ty) -> Option<&Ty> {
    result.parts().iter().find(|part| **part != Ty::Lifetime)
}
