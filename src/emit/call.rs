//! Prints the call of one step, with its arguments.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::quote;

use super::allow::Allow;
use super::chain::{Body, Held};
use super::open::Opener;
use super::tokens;
use crate::chain::frames::{Argument, Call, Origin, Passing, ValueId};
use crate::discover::endpoints::axum_name;
use crate::discover::model::Phase;
use crate::discover::shape::Shape;
use crate::ident::ident;

/// How a variable holds its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Owned,
    Ref,
    Mut,
}

impl Body<'_> {
    /// Whole statements, so that each can carry a `cfg`.
    pub(super) fn call(&mut self, call: &Call, phase: Phase) -> Vec<TokenStream> {
        let step = &self.emitter.app.model.steps[call.step];
        let callee = self.imports.callee(&call.callee, step.path.name());
        let arguments: Vec<_> =
            call.arguments.iter().map(|argument| self.argument(*argument, phase)).collect();
        let wait = step.is_async.then(|| quote!(.await));
        let called = quote!(#callee(#(#arguments),*) #wait);
        let name = step.title();
        let is_plain =
            !step.is_async && matches!(step.output, Shape::Unit) && call.pushed().is_none();
        let can_fail =
            call.arguments.iter().any(|argument| matches!(argument, Argument::Aggregate(_, false)));
        let mut statements = if !phase.is_after_commit() {
            self.opened(call, called)
        } else if is_plain && !can_fail {
            if arguments.is_empty() {
                // The function itself would not do if it returns `!`.
                self.allowed.insert(Allow::Clippy("redundant_closure"));
            }
            vec![quote!(run.hook(#name, || #called);)]
        } else {
            let statements = self.opened(call, called);
            vec![
                quote!(let hook = async { #(#statements)* Ok(()) };),
                quote!(run.fallible_hook(#name, hook).await;),
            ]
        };

        let filled = self.needed_slots(call, phase).map(|filled| quote!(let #filled));
        let path = call.when.map(|when| self.is_on_path(when));
        // Not a chain of conditions, which older editions lack.
        for condition in filled.into_iter().chain(path) {
            self.allowed.insert(Allow::Clippy("collapsible_if"));
            statements = vec![quote!(if #condition { #(#statements)* })];
        }
        if call.is_per_batch {
            let batches = self.each_batch(call);
            statements = vec![quote!(for #batches { #(#statements)* })];
        }
        statements
    }

    fn opened(&mut self, call: &Call, called: TokenStream) -> Vec<TokenStream> {
        let mut statements = Opener::new(self, call).open_call(called);
        if let Some(saga) = call.sets_timeouts_of {
            let name = &self.emitter.app.model.sagas[saga].name.text;
            statements.insert(0, quote!(run.enter_saga(#name);));
            statements.push(quote!(run.leave_saga();));
        }
        statements
    }

    fn each_batch(&self, call: &Call) -> TokenStream {
        let mut values = call
            .values()
            .chain(call.results.iter().filter_map(|result| result.value))
            .map(|id| &self.frames.values[id]);
        let needs_index = values.any(|value| value.is_per_batch && value.has_slot);
        match (
            needs_index,
            call.arguments.iter().any(|argument| matches!(argument, Argument::Batch(_))),
        ) {
            (true, true) => quote!((index, batch) in batches.iter().enumerate()),
            (true, false) => quote!(index in 0..batches.len()),
            (false, _) => quote!(batch in &batches),
        }
    }

    /// The condition that the slots which the call cannot do without are filled.
    fn needed_slots(&self, call: &Call, phase: Phase) -> Option<TokenStream> {
        let mut needed = BTreeMap::new();
        let state = ident("state");
        for argument in &call.arguments {
            let (name, slot) = match *argument {
                Argument::Value(_, Passing::Optional { .. }) => continue,
                Argument::Value(id, passing) if self.frames.values[id].is_from_slot_in(phase) => {
                    (&self.values[&id].name, self.slot(id, passing))
                }
                Argument::Aggregate(stream, false) if phase == Phase::Finally => {
                    (&self.streams[stream], self.argument(Argument::Aggregate(stream, true), phase))
                }
                Argument::Saga { saga, is_mut, is_optional: false } if phase != Phase::Handle => (
                    &state,
                    self.argument(Argument::Saga { saga, is_mut, is_optional: true }, phase),
                ),
                _ => continue,
            };
            needed.insert(name, slot);
        }
        let names = needed.keys();
        let slots = needed.values();
        match needed.len() {
            0 => None,
            1 => Some(quote!(#(Some(#names) = #slots)*)),
            _ => Some(quote!((#(Some(#names)),*) = (#(#slots),*))),
        }
    }

    /// An `Option` of what a slot holds, or of a reference to that.
    fn slot(&self, id: ValueId, passing: Passing) -> TokenStream {
        let slot = &self.values[&id].slot;
        match (self.frames.values[id].is_per_batch, passing.is_mut()) {
            (true, _) if passing == Passing::Move => quote!(#slot.remove(&index)),
            (false, _) if passing == Passing::Move => quote!(#slot.take()),
            (true, true) => quote!(#slot.get_mut(&index)),
            (true, false) => quote!(#slot.get(&index)),
            (false, true) => quote!(#slot.as_mut()),
            (false, false) => quote!(#slot.as_ref()),
        }
    }

    fn argument(&self, argument: Argument, phase: Phase) -> TokenStream {
        let plan = self.emitter.app.plan;
        let Self { message, error, .. } = self;
        match argument {
            Argument::Members(Passing::Clone) => quote!(#message.to_vec()),
            Argument::Members(Passing::BorrowClone) => quote!(&#message.to_vec()),
            Argument::Message(passing) | Argument::Members(passing) => {
                pass(quote!(#message), Holder::Ref, passing)
            }
            Argument::Batch(passing) => pass(quote!(batch), Holder::Ref, passing),
            Argument::Session(provider) => {
                let name = &self.sessions[&provider].name;
                quote!(#name)
            }
            Argument::Pool(provider, passing) => {
                service(&quote!(run.services), &plan.pools[&provider].name, passing)
            }
            Argument::Service(id, passing) => {
                service(&quote!(run.services), &plan.services[id].name, passing)
            }
            Argument::Envelope(passing) => pass(quote!(run.envelope()), Holder::Ref, passing),
            Argument::Outcome(Passing::Borrow) => quote!(&run.outcome()),
            Argument::Outcome(_) => quote!(run.outcome()),
            Argument::Error => quote!(#error),
            Argument::ErrorText(Passing::Borrow) => quote!(&glue::text_of(#error)),
            Argument::ErrorText(_) => quote!(glue::text_of(#error)),
            Argument::Outgoing => quote!(&mut outgoing),
            Argument::Streams => quote!(&mut streams),
            Argument::Documents(provider) => {
                let name = &self.sessions[&provider].name;
                quote!(&mut run.documents(#name))
            }
            Argument::Aggregate(stream, is_optional) => match &self.streams[stream] {
                name if is_optional => quote!(#name.state()),
                name if phase == Phase::Finally => quote!(#name),
                name => quote!(#name.required()?),
            },
            Argument::Saga { saga, is_mut, is_optional } => match &self.sagas[saga] {
                name if is_optional && is_mut => quote!(#name.state_mut()),
                name if is_optional => quote!(#name.state()),
                name if phase == Phase::Handle => quote!(#name.required()?),
                _ => quote!(state),
            },
            Argument::Value(id, passing) => self.value(id, passing, phase),
            Argument::Unbound => tokens::bug("a parameter is not bound"),
        }
    }

    fn value(&self, id: ValueId, passing: Passing, phase: Phase) -> TokenStream {
        let (value, Held { name, .. }) = (&self.frames.values[id], &self.values[&id]);
        let holder = match passing {
            _ if value.is_from_slot_in(phase) && !passing.is_mut() => Holder::Ref,
            _ if value.has_slot => Holder::Mut,
            _ => Holder::Owned,
        };
        if passing == Passing::Clone && axum_name(&value.ty) == Some("Path") {
            return quote!(glue::http::clone_path(&#name));
        }
        if let (Passing::Inner { is_mut }, Origin::Request) = (passing, value.origin) {
            return if is_mut { quote!(&mut #name.0) } else { quote!(&#name.0) };
        }
        let Passing::Optional { is_mut, wraps, slices } = passing else {
            return pass(quote!(#name), holder, passing);
        };
        let (open, slice) = if is_mut {
            (quote!(as_mut), quote!(&mut it[..]))
        } else {
            (quote!(as_ref), quote!(&it[..]))
        };
        let slice = slices.then(|| quote!(.map(|it| #slice)));
        let slot = self.slot(id, passing);
        let borrowed = pass(quote!(#name), holder, passing);
        match (value.is_from_slot_in(phase), wraps) {
            (true, true) => quote!(#slot #slice),
            (true, false) => quote!(#slot.and_then(Option::#open) #slice),
            (false, true) => quote!(Some(#borrowed)),
            (false, false) => quote!(#name.#open() #slice),
        }
    }
}

/// A field of `Services`.
pub(super) fn service(services: &TokenStream, name: &str, passing: Passing) -> TokenStream {
    let name = ident(name);
    match passing {
        Passing::Clone => quote!(#services.#name.clone()),
        _ => pass(quote!(#services.#name), Holder::Owned, passing),
    }
}

fn pass(value: TokenStream, holder: Holder, passing: Passing) -> TokenStream {
    let borrow = if passing.is_mut() { quote!(&mut) } else { quote!(&) };
    let borrowed = if holder == Holder::Owned { quote!(#borrow #value) } else { value.clone() };
    match passing {
        Passing::Borrow | Passing::BorrowMut | Passing::Optional { .. } => borrowed,
        Passing::Inner { .. } if holder == Holder::Owned => quote!(#borrow *#value),
        Passing::Inner { .. } => quote!(#borrow **#value),
        // Not `.clone()`, which a method of the user's could hide, and which clippy refuses on `Copy`.
        Passing::Clone => quote!(Clone::clone(#borrowed)),
        Passing::BorrowClone => quote!(&Clone::clone(#borrowed)),
        Passing::Move => value,
    }
}
