//! Finds an endpoint's response among what its steps return.

use super::Binder;
use super::frames::{Call, Encoding, Sink};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::INVALID_RETURN;
use crate::discover::endpoints::axum_name;
use crate::discover::model::{Phase, Step};
use crate::discover::shape::Count;
use crate::index::ty::Ty;

impl Binder<'_, '_, '_> {
    /// The part of a response that a value of this type is, if the chain is an endpoint's.
    pub(super) fn sink_of_response(&self, ty: &Ty) -> Option<Sink> {
        if self.chain.endpoint().is_none() || self.model.message_ids.contains_key(ty) {
            return None;
        }
        let is_named = |it: &Ty| it.path().is_some_and(|path| path.name() == "IntoResponse");
        let body = Sink::Body(Encoding::Own);
        match (axum_name(ty), ty) {
            (Some("StatusCode"), _) => Some(Sink::Status),
            (Some("AppendHeaders" | "Extension" | "HeaderMap" | "TypedHeader"), _) => {
                Some(Sink::Headers)
            }
            (Some(jar), _) if jar.ends_with("CookieJar") => Some(Sink::Headers),
            (_, Ty::Array(pairs)) if matches!(pairs[0], Ty::Tuple(_)) => Some(Sink::Headers),
            (_, Ty::Impl(bounds)) => bounds.iter().any(is_named).then_some(body),
            (Some("Json"), _) => Some(Sink::Body(Encoding::WrappedJson)),
            (Some(_), _) => Some(body),
            _ if ty.element().is_some_and(|it| it.is("u8")) => Some(body),
            _ if ty.is("std::string::String") || ty.peeled().is("str") => Some(body),
            _ => self.app.paths.resolver.implements(ty, "IntoResponse").then_some(body),
        }
    }

    /// Whether an error or what a `Break` carries is a response as it stands.
    pub(super) fn is_response(&self, ty: &Ty) -> bool {
        let parts = if let Ty::Tuple(parts) = ty { &parts[..] } else { std::slice::from_ref(ty) };
        parts.iter().any(|part| self.sink_of_response(part).is_some())
    }

    fn check_commit(&self, step: &Step) -> Result<(), Diagnostic> {
        let invalid = |message: &str| INVALID_RETURN.at(&step.output_span, message);
        let is_whole_response = |ty: &Ty| match ty {
            Ty::Tuple(parts) => parts.iter().all(|part| self.is_response(part)),
            _ => self.is_response(ty),
        };
        if !step.output.commits() {
            Ok(())
        } else if self.chain.endpoint().is_none() {
            Err(invalid("only an endpoint has a response to wrap in `Commit`")
                .help("a chain commits unless a step fails: return the value bare"))
        } else if !matches!(step.phase, Phase::Handle | Phase::After) {
            Err(invalid("this hook cannot decide on the commit")
                .help("return the `Commit` from the endpoint"))
        } else if !step
            .output
            .committing_errors()
            .iter()
            .all(|it| it.is_some_and(is_whole_response))
        {
            Err(invalid("an error that commits must be a response, and nothing else")
                .help("for errors that roll back, put their `Result` outside the `Commit`")
                .help("to send messages too, return them beside the `Result`"))
        } else {
            Ok(())
        }
    }

    pub(super) fn check_response(&mut self, calls: &[Call]) {
        let mut earlier: Vec<(&str, &Step, &Call)> = Vec::new();
        for call in calls {
            let step = &self.model.steps[call.step];
            self.check_commit(step).unwrap_or_else(|error| self.app.report(error));
            let responds = |sink| matches!(sink, Sink::Status | Sink::Headers | Sink::Body(_));
            if step.output.commits() || call.sinks().any(responds) {
                self.frames.responds_in = Some(step.phase);
            }
            for (leaf, usage) in step.output.leaves().into_iter().zip(&call.results) {
                let part = match usage.sink {
                    Some(Sink::Status) => "status",
                    Some(Sink::Body(_)) => "body",
                    Some(Sink::Headers) => "",
                    _ => continue,
                };
                let invalid = |message: String| INVALID_RETURN.at(&step.output_span, message);
                let first = earlier.iter().find(|it| it.0 == part && it.2.cfg.overlaps(&call.cfg));
                if step.phase.is_after_commit() {
                    let error = invalid("a response cannot come from after the commit".into());
                    self.app.report(error.help("return it from the endpoint"));
                } else if !part.is_empty() && (first.is_some() || leaf.count == Count::Many) {
                    let error = invalid(format!(
                        "the response to {} has more than one {part}",
                        self.model.title_of(self.chain)
                    ));
                    self.app.report(match first.filter(|it| it.1.span != step.span) {
                        Some((_, first, _)) => {
                            error.related(&first.output_span, "this returns one too")
                        }
                        None => error.help("return one value that holds it all"),
                    });
                }
                earlier.push((part, step, call));
            }
        }
    }
}
