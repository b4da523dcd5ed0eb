//! Prints the call of one step, with its arguments.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::quote;

use super::chain::{Body, Held};
use super::open::Opener;
use crate::chain::frames::{Argument, Call, Passing, ValueId};
use crate::discover::model::Phase;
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
        let arguments: Vec<_> = call.arguments.iter().map(|it| self.argument(*it, phase)).collect();
        let wait = step.is_async.then(|| quote!(.await));
        let mut statements =
            Opener::new(self, call).open_call(quote!(#callee(#(#arguments),*) #wait));

        if phase.is_past_commit() {
            let name = step.title();
            statements = vec![
                quote!(let hook = async { #(#statements)* Ok(()) };),
                quote!(run.isolate(#name, hook).await;),
            ];
        }
        if let Some(condition) = self.needed_slots(call, phase) {
            statements = vec![quote!(if let #condition { #(#statements)* })];
        }
        if call.is_per_batch {
            let batches = self.each_batch(call);
            statements = vec![quote!(for #batches { #(#statements)* })];
        }
        statements
    }

    fn each_batch(&self, call: &Call) -> TokenStream {
        let taken = call
            .arguments
            .iter()
            .filter_map(|it| if let Argument::Value(id, _) = it { Some(*id) } else { None });
        let mut values = taken
            .chain(call.results.iter().filter_map(|it| it.value))
            .map(|id| &self.frames.values[id]);
        let needs_index = values.any(|value| value.is_per_batch && value.has_slot);
        match (needs_index, call.arguments.iter().any(|it| matches!(it, Argument::Batch(_)))) {
            (true, true) => quote!((index, batch) in batches.iter().enumerate()),
            (true, false) => quote!(index in 0..batches.len()),
            (false, _) => quote!(batch in &batches),
        }
    }

    /// The condition that the slots which the call cannot do without are filled.
    fn needed_slots(&self, call: &Call, phase: Phase) -> Option<TokenStream> {
        let mut needed = BTreeMap::new();
        for argument in &call.arguments {
            if let Argument::Value(id, passing) = *argument
                && self.frames.values[id].is_from_slot_in(phase)
                && !matches!(passing, Passing::Optional { .. })
            {
                needed.insert(id, self.slot(id, passing));
            }
        }
        let (names, slots) = (needed.keys().map(|id| &self.values[id].name), needed.values());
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
        let (plan, message) = (self.emitter.app.plan, &self.message);
        let field = |name: &str, passing| {
            let name = ident(name);
            if passing == Passing::Clone {
                quote!(services.#name.clone())
            } else {
                pass(quote!(services.#name), Holder::Owned, passing)
            }
        };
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
            Argument::Pool(provider, passing) => field(&plan.pools[&provider].name, passing),
            Argument::Service(service, passing) => field(&plan.services[service].name, passing),
            Argument::Envelope(passing) => pass(quote!(run.envelope()), Holder::Ref, passing),
            Argument::Outcome(Passing::Borrow) => quote!(&run.outcome()),
            Argument::Outcome(_) => quote!(run.outcome()),
            Argument::Outgoing => quote!(&mut outgoing),
            Argument::Value(id, passing) => self.value(id, passing, phase),
            Argument::Unbound => TokenStream::new(),
        }
    }

    fn value(&self, id: ValueId, passing: Passing, phase: Phase) -> TokenStream {
        let (value, Held { name, .. }) = (&self.frames.values[id], &self.values[&id]);
        let holder = match passing {
            _ if value.is_from_slot_in(phase) && !passing.is_mut() => Holder::Ref,
            _ if value.has_slot => Holder::Mut,
            _ => Holder::Owned,
        };
        let Passing::Optional { is_mut, wraps, slices } = passing else {
            return pass(quote!(#name), holder, passing);
        };
        let (open, slice) = if is_mut {
            (quote!(as_mut), quote!(&mut it[..]))
        } else {
            (quote!(as_ref), quote!(&it[..]))
        };
        let slice = slices.then(|| quote!(.map(|it| #slice)));
        let (slot, borrowed) = (self.slot(id, passing), pass(quote!(#name), holder, passing));
        match (value.is_from_slot_in(phase), wraps) {
            (true, true) => quote!(#slot #slice),
            (true, false) => quote!(#slot.and_then(Option::#open) #slice),
            (false, true) => quote!(Some(#borrowed)),
            (false, false) => quote!(#name.#open() #slice),
        }
    }
}

fn pass(place: TokenStream, holder: Holder, passing: Passing) -> TokenStream {
    let borrow = if passing.is_mut() { quote!(&mut) } else { quote!(&) };
    let borrowed = if holder == Holder::Owned { quote!(#borrow #place) } else { place.clone() };
    match passing {
        Passing::Borrow | Passing::BorrowMut | Passing::Optional { .. } => borrowed,
        Passing::Inner { .. } if holder == Holder::Owned => quote!(#borrow *#place),
        Passing::Inner { .. } => quote!(#borrow **#place),
        // Not `.clone()`, which a method of the user's could hide, and which clippy refuses on `Copy`.
        Passing::Clone => quote!(Clone::clone(#borrowed)),
        Passing::BorrowClone => quote!(&Clone::clone(#borrowed)),
        Passing::Move => place,
    }
}
