//! Decides what each function of an owner is, and resolves the signatures of the steps.

use super::Functions;
use super::owners::Member;
use super::roles::{FAMILIES, Part};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{INPUT_TOO_LARGE, UNDECIDABLE_CFG, UNREACHABLE_ITEM};
use crate::discover::convention::{is_handler, stem};
use crate::discover::model::{
    Helper, OwnerId, Parameter, Phase, Role, Skip, Skipped, Step, Wrapping,
};
use crate::discover::shape::{self, Shape};
use crate::index::syntax::Visibility;
use crate::index::ty::{Cause, Path, Ty};
use crate::index::{Context, Fork};
use crate::source::{Name, Span};
use crate::workspace::{APP, Reach};

/// Why a function is not a handler, and what to do about it if that may come as a surprise.
type Refusal = (String, Option<String>);

const IN_TRAIT: &str = "it belongs to a trait";
const MARK_OR_SKIP: &str = "if it is no handler, put `#[wolverine::skip]` on it";

impl<'a> Functions<'_, 'a> {
    pub(super) fn add_member(&mut self, owner: OwnerId, member: &Member<'a>, roles: Vec<Part>) {
        let in_trait = member.block.as_ref().is_some_and(|(block, _)| block.of_trait.is_some());
        if roles.is_empty() && !in_trait && member.markers.when("skip").is_never() {
            let name = member.function.name.clone();
            let allowed = member.markers.allowed();
            let can_stop = member.function.output_span.text().contains("ControlFlow");
            let helper = Helper { name, can_stop, allowed };
            self.owners[owner].helpers.push(helper);
        }
        for role in roles {
            let is_handler = role.phase == Phase::Handle;
            let cfg = role.cfg.and(&member.entry.cfg).and(&member.markers.when("skip").negated());
            if is_handler {
                self.used_markers
                    .extend(member.markers.0.iter().map(|it| it.attribute.path.span.clone()));
            }

            let refusal = match is_handler {
                true if !cfg.can_hold() => Some(("`#[wolverine::skip]` hides it".into(), None)),
                true => self.refusal(member, &role),
                false if !cfg.can_hold() => continue,
                false if in_trait && !role.is_marked => Some((IN_TRAIT.into(), None)),
                false => None,
            };
            match refusal {
                Some(refusal) => self.refuse(owner, member, refusal),
                None => self.add_steps(owner, member, &Part { cfg, ..role }),
            }
        }
    }

    /// Notes a function that only `marked_only` keeps from being a step. Beside a marked handler,
    /// one that can hardly be anything but a hook draws a warning.
    pub(super) fn refuse_unmarked(
        &mut self,
        owner: OwnerId,
        member: &Member<'a>,
        beside_handler: bool,
    ) {
        let name = stem(&member.function.name.text);
        let is_plainly_a_hook =
            name == "after_commit" || member.function.output_span.text().contains("ControlFlow");
        let is_surprising =
            beside_handler && is_plainly_a_hook && member.markers.when("skip").is_never();
        let help = Phase::of_hook(name).filter(|_| is_surprising).map(|phase| {
            format!("mark it `#[wolverine::{}]`, or `#[wolverine::skip]`", phase.name())
        });
        self.refuse(owner, member, ("`marked_only` is on, and it has no attribute".into(), help));
    }

    fn add_steps(&mut self, owner: OwnerId, member: &Member<'a>, role: &Part) {
        for mut step in self.read_steps(owner, member, role) {
            let id = self.steps.next_key();
            if step.phase != Phase::Handle {
                self.owners[owner].hooks.push(id);
            } else if let Some(refusal) =
                refusal_of_message(&step).or_else(|| self.refusal_of_crate(member))
            {
                self.refuse(owner, member, refusal);
                continue;
            } else {
                self.read_declarations(member, &mut step);
                self.owners[owner].handlers.push(id);
            }
            self.steps.push(step);
        }
    }

    /// One step for each form that the function's signature has.
    pub(super) fn read_steps(
        &mut self,
        owner: OwnerId,
        member: &Member<'a>,
        role: &Part,
    ) -> Vec<Step> {
        let resolver = self.scan.resolver;
        let function = member.function;
        let self_ty = member.block.as_ref().map(|(_, ty)| ty);
        let forms = Fork::explore(&role.cfg, |assumed| {
            let context = Context::new(member.entry.module, assumed).with_self(self_ty);
            let mut parameters = Vec::new();
            for it in &function.parameters {
                if Fork::decide(assumed, &it.cfg)? {
                    let ty = resolver.resolve(&it.ty, context)?;
                    parameters.push(Parameter {
                        ty,
                        span: it.span.clone(),
                        is_receiver: it.is_receiver,
                    });
                }
            }
            Ok((parameters, resolver.resolve(&function.output, context)?))
        });
        let Some(forms) = forms else {
            let message = "this signature has too many forms under `cfg`";
            self.errors.push(INPUT_TOO_LARGE.at(&function.name.span, message));
            return Vec::new();
        };

        let steps = forms.into_iter().map(|(cfg, (parameters, output))| {
            let awaited = shape::awaited(&output).filter(|_| !function.is_async);
            Step {
                owner,
                path: self.owners[owner].path.child(&function.name.text),
                span: function.name.span.clone(),
                phase: role.phase,
                role: role.role.clone(),
                ids: role.ids.clone(),
                is_marked: role.is_marked,
                self_ty: self_ty.cloned(),
                is_async: function.is_async || awaited.is_some(),
                is_deprecated: member.entry.item.attributes.named("deprecated").next().is_some(),
                returns: awaited.unwrap_or(&output).clone(),
                output: Shape::of(awaited.unwrap_or(&output), role.phase == Phase::Before),
                output_span: function.output_span.clone(),
                flaws: self.flaws(member, &cfg, &parameters, &output),
                writes: Vec::new(),
                is_read_only: false,
                separate: None,
                is_declared: false,
                middleware: Vec::new(),
                allowed: member.markers.allowed(),
                parameters,
                cfg,
            }
        });
        steps.collect()
    }

    fn refuse(&mut self, owner: OwnerId, member: &Member<'a>, (why, help): Refusal) {
        let name = &member.function.name;
        let path = self.owners[owner].path.child(&name.text);
        let allowed = member.markers.allowed();
        let context = Context::new(member.entry.module, &member.entry.cfg);
        let subject = member.function.parameters.iter().find(|parameter| !parameter.is_receiver);
        let takes =
            subject.map(|it| self.scan.resolver.resolve_all(&it.ty, context)).unwrap_or_default();
        let kind = match why == IN_TRAIT && help.is_none() {
            true if is_handler(&name.text) => Skip::TraitHandler,
            true => Skip::TraitHook(owner),
            false => Skip::Handler,
        };
        self.skipped.push(Skipped {
            kind,
            path,
            span: name.span.clone(),
            takes,
            why,
            help,
            allowed,
        });
    }

    /// What keeps a function from being a handler, whatever its types are.
    fn refusal(&self, member: &Member<'a>, role: &Part) -> Option<Refusal> {
        let is_private = matches!(member.entry.item.visibility, Visibility::Private);
        let in_trait = member.block.as_ref().is_some_and(|(block, _)| block.of_trait.is_some());
        match role.is_marked {
            false if in_trait => Some((IN_TRAIT.into(), None)),
            false
                if is_private
                    && FAMILIES.iter().all(|(word, _)| member.function.name.text != *word) =>
            {
                Some(("it is private".into(), None))
            }
            _ => obstacle(member).map(|(why, help)| (why, Some(help.into()))),
        }
    }

    fn refusal_of_crate(&self, member: &Member<'a>) -> Option<Refusal> {
        let krate = self.scan.resolver.index.crate_of(member.entry.module);
        let (why, help) = match krate.reach {
            Reach::Linked | Reach::Unlisted => return None,
            Reach::Orphan => (
                format!("nothing depends on its crate, `{}`", krate.package),
                "add the crate to the app's dependencies, or to `[discovery] exclude`",
            ),
            Reach::Binary => (
                "it is in a binary, and the glue is in the package's library".into(),
                "move it to the library, or name the binary with `binary` under `[app]`",
            ),
        };
        Some((why, Some(help.into())))
    }

    fn flaws(
        &self,
        member: &Member<'a>,
        cfg: &Cfg,
        parameters: &[Parameter],
        output: &Ty,
    ) -> Vec<Diagnostic> {
        let index = self.scan.resolver.index;
        let name = &member.function.name;
        if let Some((why, help)) = obstacle(member) {
            let error = UNREACHABLE_ITEM.at(&name.span, format!("the glue cannot call `{name}`"));
            return vec![error.label(why).help(help)];
        }
        // A type that is not found matters only where the glue needs it. These are wrong anywhere.
        let broken =
            output.problems().filter(|it| matches!(it.cause, Cause::Cycle(_) | Cause::TooLarge));
        let problems =
            parameters.iter().flat_map(|parameter| parameter.ty.problems()).chain(broken);
        let mut flaws: Vec<_> = problems.map(|problem| problem.diagnostic()).collect();

        let home = &index.modules[member.entry.module];
        if member.block.is_some()
            && !member.entry.item.visibility.admits(&home.path, Some(&index.glue.0))
        {
            let wider = if home.krate == APP { "pub(crate)" } else { "pub" };
            let error = UNREACHABLE_ITEM.at(&name.span, format!("the glue cannot call `{name}`"));
            let help = format!(
                "make it `{wider}`, or hide it with `#[wolverine::skip]` if it is only a helper"
            );
            flaws
                .push(error.label(format!("it is not visible from `{}`", index.glue.0)).help(help));
        }
        let krate = index.crate_of(member.entry.module);
        let own_terms = cfg.given(&krate.present);
        if let Some(key) = own_terms
            .keys()
            .into_iter()
            .find(|key| krate.has_build_script && !Cfg::is_standard(key))
        {
            let error = UNDECIDABLE_CFG
                .at(&name.span, format!("the app cannot tell whether `{key}` is set"));
            let label = format!(
                "this depends on it, and the build script of `{}` may set it",
                krate.package
            );
            flaws.push(
                error
                    .label(label)
                    .help("use a cargo feature, or test the condition in the function's body"),
            );
        }
        flaws
    }

    /// Reads what a handler's markers say of its entities and its middleware.
    fn read_declarations(&mut self, member: &Member<'a>, step: &mut Step) {
        let writes = self.arguments(member, "writes", &step.cfg);
        step.writes = writes.into_iter().map(|(path, ..)| Ty::Named(path, Vec::new())).collect();
        step.is_read_only =
            step.writes.is_empty() && step.cfg.implies(&member.markers.when("read_only"));
        step.is_declared =
            step.cfg.implies(&Cfg::any(["writes", "read_only"].map(|it| member.markers.when(it))));
        step.separate = separate(member, &step.cfg);
        let middleware = self.arguments(member, "middleware", &step.cfg).into_iter();
        step.middleware =
            middleware.map(|(path, cfg, span)| Wrapping { path, cfg, span }).collect();
    }

    /// The items that the markers called `name` list, each with when it does.
    fn arguments(&mut self, member: &Member<'a>, name: &str, cfg: &Cfg) -> Vec<(Path, Cfg, Span)> {
        let mut found = Vec::new();
        for marker in member.markers.named(name).filter(|it| it.attribute.cfg.overlaps(cfg)) {
            for written in &marker.attribute.paths {
                let ty = Ty::Named(written.clone(), Vec::new());
                let forms = Fork::explore(&cfg.and(&marker.attribute.cfg), |assumed| {
                    let context = Context::new(marker.module, assumed);
                    self.scan
                        .resolver
                        .resolve(&ty, context.with_self(member.block.as_ref().map(|(_, ty)| ty)))
                });
                for (cfg, ty) in forms.unwrap_or_default() {
                    match &ty {
                        Ty::Unknown(problem) => self.errors.push(problem.diagnostic()),
                        _ => found.extend(
                            ty.head().map(|path| (path.clone(), cfg, written.span.clone())),
                        ),
                    }
                }
            }
        }
        found
    }
}

/// The argument `separate` of a handler's marker.
fn separate(member: &Member<'_>, cfg: &Cfg) -> Option<Name> {
    let attributes = member.own.named("handler").map(|marker| marker.attribute);
    attributes.filter(|attribute| attribute.cfg.overlaps(cfg)).find_map(|attribute| {
        let bare = attribute.paths.iter().find(|path| path.last() == "separate");
        let bare = bare.map(|path| Name { text: String::new(), span: path.span.clone() });
        attribute.strings("separate").next().cloned().or(bare)
    })
}

fn refusal_of_message(step: &Step) -> Option<Refusal> {
    let Some(Parameter { ty, .. }) = step.subject() else {
        let needs_one = !matches!(step.role, Role::Endpoint(_));
        return needs_one.then(|| ("it takes no message".into(), Some(MARK_OR_SKIP.into())));
    };
    let message = ty.peeled().element().unwrap_or(ty.peeled());
    let is_sized = !matches!(message, Ty::Dyn(_) | Ty::Slice(_)) && !message.is("str");
    let is_scanned = message.path().is_some_and(|path| path.krate.is_some());
    let (why, help) = match ty {
        _ if !is_scanned && !step.is_marked && !matches!(message, Ty::Unknown(_)) => (
            format!("its first parameter, `{ty:#}`, is not a type of a scanned crate"),
            format!("put the message first, or mark it `#[wolverine::handler]`; {MARK_OR_SKIP}"),
        ),
        Ty::Mut(_) => (
            "it takes its message as `&mut`".into(),
            format!("take `&{:#}`, since a retry must see the message unchanged", ty.peeled()),
        ),
        _ if !is_sized => (format!("`{message:#}` has no size"), "take a struct or an enum".into()),
        _ => return None,
    };
    Some((why, Some(help)))
}

/// Why no glue could call a function, and what to do about it.
fn obstacle(member: &Member<'_>) -> Option<(String, &'static str)> {
    let block = member.block.as_ref().map(|(block, _)| *block);
    Some(if let Some(call) = member.entry.in_macro {
        (
            format!("it is inside `{}!`, which the generator does not expand", call.text()),
            "write it outside the macro",
        )
    } else if block.is_some_and(|block| block.of_trait.is_some()) {
        (IN_TRAIT.into(), "move it to an inherent impl block")
    } else if member.function.is_generic
        || block.is_some_and(|block| !block.generics.parameters.is_empty())
    {
        (
            "it is generic".into(),
            "name its types: a session by its own, and a service as `&dyn Trait`; to leave it out, put `#[wolverine::skip]` on it",
        )
    } else if member.function.is_unsafe {
        (
            "it is `unsafe`".into(),
            "call it from a safe function, and put `#[wolverine::skip]` on this one",
        )
    } else {
        return None;
    })
}
