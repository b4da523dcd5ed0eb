//! Reads the functions of aggregates and projections.

use super::Functions;
use super::owners::Member;
use super::roles::Part;
use crate::discover::convention::is_of_family;
use crate::discover::entities::{EventType, stand_in};
use crate::discover::model::{Fold, OwnerId, Phase, Role, StepId};
use crate::index::syntax::Visibility;
use crate::index::ty::Ty;

impl<'a> Functions<'_, 'a> {
    /// The functions of `ty` that are one of `folds`, in that order.
    pub(in crate::discover) fn read_folds(
        &mut self,
        ty: &Ty,
        folds: &[Fold],
        events: &[EventType],
    ) -> Vec<StepId> {
        let Some(path) = ty.path() else { return Vec::new() };
        let members = self.type_members(path);
        let first = self.steps.len();
        let owner = self.push_owner(path.clone(), false);
        for &fold in folds {
            members.iter().for_each(|member| self.add_fold(owner, member, fold, events));
        }
        self.steps.keys().skip(first).collect()
    }

    fn add_fold(&mut self, owner: OwnerId, member: &Member<'a>, fold: Fold, events: &[EventType]) {
        let name = &member.function.name.text;
        let cfg = member.entry.cfg.and(&member.markers.when("skip").negated());
        if !is_of_family(name, fold.name()) || !cfg.can_hold() {
            return;
        }
        let in_trait = member.block.as_ref().is_some_and(|(block, _)| block.of_trait.is_some());
        let is_private = matches!(member.entry.item.visibility, Visibility::Private);
        for step in
            self.read_steps(owner, member, &Part::by_name(Phase::Handle, Role::Fold(fold), cfg))
        {
            // One that takes an event is never a mere helper: passing it over would lose the event.
            let takes_event = step.event().map(|it| it.ty.peeled()).is_some_and(|ty| {
                events.iter().any(|event| event.ty == *ty) || stand_in(ty).is_some()
            });
            if takes_event || !(in_trait || (is_private && name != fold.name())) {
                self.steps.push(step);
            }
        }
    }
}
