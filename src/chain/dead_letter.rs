//! Binds the parameters of an `on_dead_letter` hook. It runs outside any attempt, for one message.

use super::Binder;
use super::frames::{Argument, Passing};
use super::passing::{core, lend};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::discover::model::{Parameter, Step};
use crate::index::ty::Ty;

impl Binder<'_, '_, '_> {
    pub(super) fn bind_for_dead_letter(
        &mut self,
        step: &Step,
        cfg: &Cfg,
        parameter: &Parameter,
    ) -> Result<Argument, Diagnostic> {
        let ty = &parameter.ty;
        let message = self.model.message_of(self.chain).map(|message| &message.ty);
        if let Some(passing) = message.and_then(|message| lend(message, ty)) {
            return Ok(self.checked(Argument::Message(passing), cfg, parameter));
        }
        let is_error =
            |ty: &Ty| ty.head().is_some_and(|path| path.krate.is_none() && path.name() == "Error");
        match ty {
            Ty::Ref(inner) if inner.is("wolverine::Error") => return Ok(Argument::Error),
            Ty::Ref(inner)
                if matches!(**inner, Ty::Dyn(_)) && inner.parts().iter().any(is_error) =>
            {
                return Ok(Argument::Error);
            }
            Ty::Ref(inner) if inner.is("str") || inner.is("std::string::String") => {
                return Ok(Argument::ErrorText(Passing::Borrow));
            }
            _ if ty.is("std::string::String") => return Ok(Argument::ErrorText(Passing::Move)),
            _ => {}
        }

        let model = self.model;
        let about = core(ty);
        let refuse =
            |label: &str, help: String| Err(self.unbound(parameter).label(label).help(help));
        if is_error(about) || about.is("wolverine::BoxError") || about.is("wolverine::DeadLetter") {
            let help = "take `&wolverine::Error`, whose `downcast_ref` finds the step's own, or its text as `&str`";
            return refuse("this is never taken for a service", help.into());
        }
        if model.sagas.iter().chain(&model.aggregates).any(|entity| entity.ty == *about) {
            return refuse(
                "no state is loaded for a dead letter",
                "return a message, whose handler can take it".into(),
            );
        }
        match (self.built_in(step, parameter)?, message) {
            (Some(Argument::Members(_) | Argument::Batch(_)), Some(message)) => refuse(
                "the members of a batch are given up one by one",
                format!("take `&{message:#}`"),
            ),
            (Some(argument), _) => Ok(self.checked(argument, cfg, parameter)),
            (None, _) => self.service(step, cfg, parameter),
        }
    }
}
