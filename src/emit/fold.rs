//! Prints the file of one aggregate or one projection.

use std::collections::BTreeSet;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::call::service;
use super::imports::Imports;
use super::locals::{Locals, name_of};
use super::print::{Printer, comment, gap};
use super::{Emitter, File, tokens};
use crate::chain::folds::{FoldCall, Folded, Input, success};
use crate::chain::frames::Origin;
use crate::discover::entities::{Entity, Projection, notice, stand_in};
use crate::discover::model::{Fold, Step};
use crate::discover::shape::Shape;
use crate::index::ty::Ty;

/// What the functions here call things.
const OWN: [&str; 8] =
    ["app", "completed", "document", "documents", "event", "found", "ids", "slice"];

struct Folder<'e> {
    emitter: &'e Emitter<'e>,
    entity: &'e Entity,
    folded: &'e Folded,
    imports: Imports,
    is_projection: bool,
}

impl Emitter<'_> {
    /// The aggregates and then the projections, each with the name of its module.
    pub(super) fn folds(&self) -> impl Iterator<Item = (&Entity, &String)> {
        let model = self.app.model;
        let entities = model.aggregates.iter().chain(model.projections.iter().map(|it| &it.entity));
        entities.zip(&self.modules[model.chains.len()..])
    }

    pub(super) fn fold_files(&self) -> Vec<File> {
        let (model, plan) = (self.app.model, self.app.plan);
        let aggregates = plan.aggregates.iter().map(|it| (it, None));
        let all = aggregates.chain(plan.projections.iter().zip(model.projections.iter().map(Some)));
        let files = self.folds().zip(all).map(|((entity, module), (folded, projection))| {
            let always =
                folded.calls.iter().filter(|it| entity.cfg.implies(&model.steps[it.step].cfg));
            let types =
                always.filter_map(|it| it.event.as_ref()).chain([&folded.spelled]).collect();
            let imports = Imports::among(self.app, types, &[]);
            let folder = Folder {
                emitter: self,
                entity,
                folded,
                imports,
                is_projection: projection.is_some(),
            };

            let (mut file, allow) = (Printer::new(), self.allow(&BTreeSet::new()));
            let imports = folder.imports.lines().into_iter().map(|line| quote!(#allow #line));
            file.lines(imports.chain([quote!(
                use super::{Services, glue};
            )]));
            match projection {
                Some(projection) => folder.projection(&mut file, projection),
                None => folder.aggregate(&mut file),
            }
            File { name: format!("{module}.rs"), text: file.finish() }
        });
        files.collect()
    }
}

impl Folder<'_> {
    fn aggregate(&self, file: &mut Printer) {
        let (runtime, ty, applies) =
            (&self.emitter.runtime, self.imports.ty(&self.folded.spelled), self.calls(Fold::Apply));
        let (name, allow) = (&self.entity.name.text, self.allow(self.folded.calls.is_empty()));
        file.item(&format!("Applies one event of a stream to `{}`.", self.entity.ty), quote! {
            #allow
            fn apply(state: &mut #ty, event: &#runtime::RecordedEvent) -> Result<(), #runtime::BoxError> { #applies Ok(()) }
        });
        file.item(
            "Registers the aggregate and its events.",
            self.wire(quote!(app.aggregate(#name, apply);)),
        );
    }

    fn projection(&self, file: &mut Printer, projection: &Projection) {
        let (runtime, ty) = (&self.emitter.runtime, self.imports.ty(&self.folded.spelled));
        let result = quote!(Result<(), #runtime::BoxError>);
        let (identifies, refusals, allow) =
            (self.calls(Fold::Identify), self.refusals(projection), self.allow(false));
        if !identifies.is_empty() {
            file.item("Says which documents an event is for.", quote! {
                #allow fn identify(event: &#runtime::RecordedEvent, ids: &mut glue::Ids) -> #result { #identifies #refusals Ok(()) }
            });
        }

        let takes = |wanted: fn(&Input) -> bool| {
            self.folded.calls.iter().flat_map(|it| &it.inputs).any(wanted)
        };
        let services = format_ident!(
            "{}services",
            if takes(|it| matches!(it, Input::Service(..))) { "" } else { "_" }
        );
        let documents = if takes(|it| *it == Input::Documents) {
            quote!(mut documents)
        } else {
            quote!(_documents)
        };
        let [enrich, publish] = [Fold::Enrich, Fold::Publish].map(|fold| {
            let calls = self.calls(fold);
            let heading = (!calls.is_empty()).then(|| comment(fold.name()));
            quote!(#heading #calls)
        });
        let (heading, applies, gap) = (comment("apply"), self.calls(Fold::Apply), gap());
        file.item(
            &format!(
                "Takes one slice through `{}`. The runtime then saves the document.",
                self.entity.ty
            ),
            quote! {
                #allow
                async fn project(
                    #services: &Services,
                    slice: &mut #runtime::Slice,
                    document: &mut glue::Document<#ty>,
                    #documents: #runtime::Documents<'_>,
                ) -> #result {
                    #enrich #heading
                    for event in &document.events_of(slice) { #applies }
                    #publish #gap
                    Ok(())
                }
            },
        );

        let (name, aggregates) = (&self.entity.name.text, &self.emitter.app.model.aggregates);
        let stream = aggregates
            .iter()
            .find(|it| projection.stream.as_ref().is_some_and(|(ty, _)| *ty == it.ty));
        let stream = stream.map(|it| &it.name.text).into_iter();
        let background = projection.is_background.then(|| quote!(.in_background()));
        let identify = (!identifies.is_empty()).then(|| quote!(.identified_by(identify)));
        let notices = self.distinct(|call, event| {
            let earlier = self.imports.ty(call.earlier.as_ref()?);
            let after = if notice(event)?.0 == "Updated" {
                quote!(after_updates_of)
            } else {
                quote!(after_deletions_of)
            };
            Some(quote!(let projection = projection.#after::<#earlier>();))
        });
        file.item("Registers the projection and its events.", self.wire(quote! {
            let projection = glue::Projection::new(#name) #(.of_stream(#stream))* #background #identify;
            #notices
            app.projection(projection, project);
        }));
    }

    /// Across streams, an event that is applied and not identified may come only from `enrich`.
    fn refusals(&self, projection: &Projection) -> TokenStream {
        let is_identified = |call: &FoldCall| {
            self.folded.calls.iter().any(|it| it.fold == Fold::Identify && it.event == call.event)
        };
        self.distinct(|call, event| {
            let ty = self.imports.ty(call.event.as_ref()?);
            let is_refused =
                projection.stream.is_none() && stand_in(event).is_none() && !is_identified(call);
            is_refused.then(|| quote!(if event.get::<#ty>()?.is_some() { ids.refuse()?; }))
        })
    }

    fn wire(&self, register: TokenStream) -> TokenStream {
        let events = self.distinct(|call, event| {
            let ty = self.imports.ty(call.event.as_ref()?);
            stand_in(event).is_none().then(|| quote!(app.event::<#ty>();))
        });
        let allow = self.emitter.allow(&BTreeSet::new());
        quote!(#allow pub(super) fn wire(app: &mut glue::Wiring<'_, Services>) { #events #register })
    }

    /// A statement for each call that takes an event, with no statement twice.
    fn distinct(&self, statement: impl Fn(&FoldCall, &Ty) -> Option<TokenStream>) -> TokenStream {
        let mut seen = BTreeSet::new();
        let all = self.folded.calls.iter().filter_map(|call| {
            let (cfg, own) =
                (self.cfg_of(call), statement(call, self.step(call).event()?.ty.peeled())?);
            Some(quote!(#cfg #own))
        });
        all.filter(|statement| seen.insert(statement.to_string())).collect()
    }

    fn calls(&self, fold: Fold) -> TokenStream {
        self.folded.calls.iter().filter(|it| it.fold == fold).map(|it| self.call(it)).collect()
    }

    fn call(&self, call: &FoldCall) -> TokenStream {
        let (step, mut locals) = (self.step(call), Locals::default());
        OWN.iter().for_each(|name| drop(locals.fresh(name)));
        let event = step.event().map(|it| locals.fresh(&name_of(it.ty.peeled(), Origin::Local)));
        let arguments = call.inputs.iter().map(|input| match *input {
            Input::State if self.is_projection && call.fold == Fold::Apply => {
                quote!(document.edit())
            }
            Input::State => quote!(state),
            Input::OptionalState => quote!(document.state()),
            Input::Event { is_borrowed: true } => quote!(&#event),
            Input::Event { is_borrowed: false } => quote!(#event),
            Input::Recorded => quote!(event),
            Input::Slice => quote!(slice),
            Input::Documents => quote!(&mut documents),
            Input::Service(id, passing) => {
                service(&self.emitter.app.plan.services[id].name, passing)
            }
        });
        let (callee, (output, can_fail)) =
            (self.imports.callee(&call.callee, step.path.name()), success(&step.output));
        let (wait, check) = (step.is_async.then(|| quote!(.await)), can_fail.then(|| quote!(?)));
        let called = quote!(#callee(#(#arguments),*) #wait #check);
        let pinned = self.imports.local_ty(&call.pinned);
        let statements = match (call.fold, output) {
            (Fold::Identify, Shape::Option(_) | Shape::Vec(_)) => {
                quote!(let found: #pinned = #called; ids.add(found)?;)
            }
            (Fold::Identify, _) => quote!(let found: #pinned = #called; ids.add([found])?;),
            (_, Shape::Unit) => quote!(let () = #called;),
            _ => quote!(let completed = #called; document.complete(completed);),
        };
        let cfg = self.cfg_of(call);
        match call.event.as_ref().map(|ty| self.imports.ty(ty)) {
            Some(ty) => quote!(#cfg if let Some(#event) = event.get::<#ty>()? { #statements }),
            None if call.inputs.contains(&Input::State) => {
                quote!(#cfg if let Some(state) = document.state() { #statements })
            }
            None => quote!(#cfg #statements),
        }
    }

    fn step(&self, call: &FoldCall) -> &Step {
        &self.emitter.app.model.steps[call.step]
    }

    fn cfg_of(&self, call: &FoldCall) -> TokenStream {
        tokens::cfg(&self.step(call).cfg, &self.entity.cfg)
    }

    /// A function's parameters are unused if it has no calls, or has them in some builds only.
    fn allow(&self, is_empty: bool) -> TokenStream {
        let varies = is_empty || self.folded.calls.iter().any(|it| !self.cfg_of(it).is_empty());
        self.emitter
            .allow(&["unused_mut", "unused_variables"].into_iter().filter(|_| varies).collect())
    }
}
