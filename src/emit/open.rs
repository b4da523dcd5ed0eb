//! Prints the statements that take a step's return value apart, and keep or send what is inside.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::allow::Allow;
use super::chain::{Body, Held};
use super::locals::{Locals, name_of};
use crate::chain::frames::{Call, Encoding, Origin, Pushed, ReturnUse, Sink, ValueId};
use crate::discover::endpoints::axum_name;
use crate::discover::shape::{Count, Leaf, OUTGOING, REPLY, Shape, Wrapper};
use crate::index::ty::{OPTION, Spelling, Ty};

type Statements = Vec<TokenStream>;

pub(super) struct Opener<'b, 'e> {
    body: &'b mut Body<'e>,
    call: &'b Call,
    output: &'e Shape,
    locals: Locals,
    /// Whether what is being opened stands in an `Option` or a `Vec`.
    is_nested: bool,
    /// Whether messages are gathered in the list `returned`, and not sent at once.
    gathers_sends: bool,
}

impl<'b, 'e> Opener<'b, 'e> {
    pub(super) fn new(body: &'b mut Body<'e>, call: &'b Call) -> Self {
        let output = &body.emitter.app.model.steps[call.step].output;
        Self {
            locals: body.locals.clone(),
            body,
            call,
            output,
            is_nested: false,
            gathers_sends: false,
        }
    }

    pub(super) fn open_call(mut self, mut call: TokenStream) -> Statements {
        let mut shape = self.output;
        while let Shape::Result { ok: Some(inner), .. } = shape {
            call = self.tried(&call);
            shape = inner;
        }
        let Some(pushed) = self.call.pushed() else { return self.open_pinned(call, shape) };

        let runtime = &self.body.emitter.runtime;
        let mut statements = vec![quote!(let mut outgoing = #runtime::OutgoingMessages::new();)];
        let send_pushed = quote!(run.cascade_all(outgoing)?;);
        match pushed {
            Pushed::AfterOpening => {
                statements.extend(self.open_pinned(call, shape));
                statements.push(send_pushed);
            }
            Pushed::BeforeOpening => {
                let mut opened = self.bind_pinned(call, shape);
                opened.insert(1, send_pushed);
                statements.extend(opened);
            }
            Pushed::WithReturned => {
                self.gathers_sends = true;
                statements.push(quote!(let mut returned = #runtime::OutgoingMessages::new();));
                statements.extend(self.open_pinned(call, shape));
                statements.extend([send_pushed, quote!(run.cascade_all(returned)?;)]);
            }
        }
        statements
    }

    /// Opens the whole value, under the type that the step has today.
    fn open_pinned(&mut self, value: TokenStream, shape: &Shape) -> Statements {
        match shape {
            Shape::Unit | Shape::Result { .. } => self.open(value, shape),
            Shape::Flow { stop, go } if stop.is_unit() && matches!(**go, Shape::Unit) => {
                self.bind_pinned(value, shape)
            }
            _ if self.needs_variable(shape) => self.bind_pinned(value, shape),
            Shape::Option(inner) | Shape::Vec(inner) if self.is_only_sent(inner) => {
                let pinned = self.pinned(shape);
                vec![quote!(run.cascade_each::<#pinned>(#value)?;)]
            }
            // A variable would keep what the value borrows, and what is not `Send`, to the end.
            _ => {
                let pinned = self.pinned(shape);
                self.open(quote!(glue::typed::<#pinned>(#value)), shape)
            }
        }
    }

    fn bind_pinned(&mut self, value: TokenStream, shape: &Shape) -> Statements {
        let pinned = (self.call.pinned != Ty::Infer).then(|| self.pinned(shape)).into_iter();
        let (pattern, mut statements) = self.pattern(shape);
        statements.insert(0, quote!(let #pattern #(: #pinned)* = #value;));
        statements
    }

    fn pinned(&mut self, shape: &Shape) -> TokenStream {
        const SIMPLE: usize = 5;
        if matches!(shape, Shape::Flow { .. }) {
            self.control_flow();
        }
        if self.call.pinned.walk().count() > SIMPLE {
            self.body.allowed.insert(Allow::Clippy("type_complexity"));
        }
        self.body.imports.local_ty(&self.call.pinned)
    }

    /// Whether the shape is one message, which is sent at once and not kept.
    fn is_only_sent(&self, shape: &Shape) -> bool {
        let Shape::Leaf(
            Wrapper::None | Wrapper::Delayed | Wrapper::WithMetadata | Wrapper::Push,
            ty,
        ) = shape
        else {
            return false;
        };
        let usage = self.use_of(ty).1;
        usage.is_sent() && self.kept(usage).is_none() && !self.gathers_sends
    }

    /// Whether the shape is opened by the pattern of a `let`.
    fn needs_variable(&self, shape: &Shape) -> bool {
        match shape {
            Shape::Option(_) | Shape::Vec(_) => {
                self.is_inert(shape) || self.kept_whole(shape).is_some()
            }
            Shape::Tuple(_) | Shape::Leaf(..) => true,
            _ => false,
        }
    }

    fn open(&mut self, value: TokenStream, shape: &Shape) -> Statements {
        match shape {
            Shape::Unit => vec![quote!(let () = #value;)],
            // If the alias holds something after all, this does not compile, and so nothing is lost.
            Shape::Result { ok: None, .. } => {
                let tried = self.tried(&value);
                vec![quote!(let () = #tried;)]
            }
            Shape::Result { ok: Some(inner), .. } => self.open(self.tried(&value), inner),
            Shape::Flow { stop, go } => self.flow(&value, stop, go),
            // One expression cannot borrow the response twice.
            Shape::Commit(inner) if inner.commits() => {
                self.bind(quote!(response.commit(#value)), inner)
            }
            Shape::Commit(inner) => self.open(quote!(response.commit(#value)), inner),
            Shape::CommitError { ok, .. } => self.open(quote!(response.commit_error(#value)), ok),
            Shape::Option(inner) | Shape::Vec(inner) if !self.needs_variable(shape) => {
                self.each(&value, shape, inner)
            }
            _ => self.bind(value, shape),
        }
    }

    /// An endpoint's error may be a response, which only the compiler can tell.
    fn tried(&self, result: &TokenStream) -> TokenStream {
        match self.body.chain.endpoint() {
            _ if self.body.emitter.app.model.steps[self.call.step].fails_with_anyhow() => {
                quote!(#result.map_err(glue::unwrap_anyhow)?)
            }
            Some(_) => quote!(#result.map_err(self::glue::http::failure!())?),
            None => quote!(#result?),
        }
    }

    /// Hands the variable `name` to its sink. If it `is_kept`, the sink gets a copy or a loan.
    fn sink(&self, sink: Sink, wrapper: Wrapper, name: &Ident, is_kept: bool) -> TokenStream {
        let body = &*self.body;
        match sink {
            Sink::Outbox if is_kept => self.send(&quote!(Clone::clone(&#name))),
            Sink::Outbox if wrapper != Wrapper::Outgoing => self.send(&quote!(#name)),
            Sink::Outbox if self.gathers_sends => quote!(glue::append(&mut returned, #name);),
            Sink::Outbox => quote!(run.cascade_all(#name)?;),
            Sink::Stream(stream) => {
                let stream = &body.streams[stream];
                quote!(#stream.append(&mut streams, #name)?;)
            }
            Sink::Start(saga) | Sink::Complete(saga) => {
                let saga = &body.sagas[saga];
                let verb =
                    if matches!(sink, Sink::Start(_)) { quote!(start) } else { quote!(complete) };
                quote!(#saga.#verb(#name);)
            }
            Sink::Status => quote!(response.status(#name);),
            Sink::Headers => quote!(response.parts(#name)?;),
            Sink::Body(Encoding::Own) => quote!(response.body(#name);),
            Sink::Body(Encoding::WrappedJson) => {
                quote!(response.body(glue::http::wrapped_json(#name)?);)
            }
            Sink::Body(Encoding::Json) => quote!(response.body(glue::http::json(&#name)?);),
        }
    }

    fn send(&self, message: &TokenStream) -> TokenStream {
        if self.gathers_sends {
            quote!(returned.push(#message);)
        } else {
            quote!(run.cascade(#message)?;)
        }
    }

    /// One `let`, and then whatever its variables need.
    fn bind(&mut self, value: TokenStream, shape: &Shape) -> Statements {
        let (pattern, mut statements) = self.pattern(shape);
        statements.insert(0, quote!(let #pattern = #value;));
        statements
    }

    /// A pattern for the shape, and the statements that deal with what it binds.
    fn pattern(&mut self, shape: &Shape) -> (TokenStream, Statements) {
        if let Some(id) = self.kept_whole(shape) {
            return (self.declare(id), self.keep(id));
        }
        match shape {
            Shape::Unit => (quote!(()), Vec::new()),
            // It is bound, and not dropped at once, because it may be a guard.
            _ if self.is_inert(shape) => {
                let name = self.locals.fresh(&format!("_{}", name_for(shape)));
                (quote!(#name), Vec::new())
            }
            Shape::Leaf(wrapper, ty) => self.leaf(*wrapper, ty),
            Shape::Tuple(parts) => {
                let (patterns, rests): (Vec<_>, Vec<_>) =
                    parts.iter().map(|part| self.pattern(part)).unzip();
                // A value is kept before a later part can end the chain, so that `finally` gets it.
                let mut rests: Vec<_> = parts.iter().zip(rests).collect();
                rests.sort_by_key(|(part, _)| {
                    can_end(part) || self.leaves_of(part).iter().any(|(_, it)| it.sink.is_some())
                });
                let comma = (parts.len() == 1).then(|| quote!(,));
                (
                    quote!((#(#patterns),* #comma)),
                    rests.into_iter().flat_map(|(_, rest)| rest).collect(),
                )
            }
            _ => {
                let name = self.locals.fresh(&name_for(shape));
                (quote!(#name), self.open(quote!(#name), shape))
            }
        }
    }

    fn leaf(&mut self, wrapper: Wrapper, ty: &Ty) -> (TokenStream, Statements) {
        let (leaf, usage) = self.use_of(ty);
        let (binding, statements) = match self.kept(usage) {
            Some(id) if leaf.count == Count::One => (self.declare(id), self.keep(id)),
            Some(id) => {
                let name = &self.body.values[&id].name;
                let item = self.locals.fresh(&format!("{}_item", name_of(ty, Origin::Local)));
                let send = usage.sink.map(|sink| self.sink(sink, wrapper, &item, true));
                let gather = if leaf.count == Count::Many {
                    quote!(#name.push(#item);)
                } else {
                    quote!(#name.replace(#item);)
                };
                (quote!(#item), send.into_iter().chain([gather]).collect())
            }
            None => {
                let name = self.locals.fresh(&match usage.sink {
                    Some(Sink::Start(_)) => "started".into(),
                    Some(Sink::Body(_)) => "body".into(),
                    Some(Sink::Headers) => "headers".into(),
                    _ => name_of(ty, Origin::Sent),
                });
                (
                    quote!(#name),
                    Vec::from_iter(usage.sink.map(|sink| self.sink(sink, wrapper, &name, false))),
                )
            }
        };
        let runtime = &self.body.emitter.runtime;
        let pattern = match wrapper {
            Wrapper::Reply => quote!(#runtime::Reply(#binding)),
            Wrapper::Local => quote!(#runtime::Local(#binding)),
            Wrapper::None
            | Wrapper::Delayed
            | Wrapper::WithMetadata
            | Wrapper::Push
            | Wrapper::Outgoing => binding,
        };
        (pattern, statements)
    }

    /// Goes through an `Option` or a `Vec`, and gathers the values in it that later steps take.
    fn each(&mut self, value: &TokenStream, shape: &Shape, inner: &Shape) -> Statements {
        let was_nested = std::mem::replace(&mut self.is_nested, true);
        let (pattern, inside) = self.pattern(inner);
        self.is_nested = was_nested;
        let each = match shape {
            Shape::Option(_) => quote!(if let Some(#pattern) = #value { #(#inside)* }),
            _ => quote!(for #pattern in #value { #(#inside)* }),
        };
        if was_nested {
            self.body
                .allowed
                .extend([Allow::Clippy("collapsible_match"), Allow::Clippy("manual_flatten")]);
            return vec![each];
        }
        let mut before = Vec::new();
        let mut after = vec![each];
        for (leaf, id) in
            self.leaves_of(shape).into_iter().filter_map(|(leaf, it)| Some((leaf, self.kept(it)?)))
        {
            let name = &self.body.values[&id].name;
            let empty = if leaf.count == Count::Many { quote!(Vec::new()) } else { quote!(None) };
            before.push(quote!(let mut #name = #empty;));
            after.extend(self.store(id));
        }
        before.extend(after);
        before
    }

    fn flow(&mut self, value: &TokenStream, stop: &Ty, go: &Shape) -> Statements {
        if self.is_nested {
            self.body
                .allowed
                .extend([Allow::Clippy("collapsible_if"), Allow::Clippy("collapsible_match")]);
        }
        let (stopped, stopping) = self.stop(stop);
        if matches!(go, Shape::Unit) && stop.is_unit() {
            return vec![quote!(if #value.is_break() { #stopping })];
        }
        let flow = self.control_flow();
        if matches!(go, Shape::Unit) {
            return vec![quote!(if let #flow::Break(#stopped) = #value { #stopping })];
        }
        let (pattern, mut statements) = self.pattern(go);
        let branch = match stop.is_unit() {
            true => quote!(let #flow::Continue(#pattern) = #value else { #stopping };),
            false => quote! {
                let #pattern = match #value {
                    #flow::Continue(value) => value,
                    #flow::Break(#stopped) => { #stopping }
                };
            },
        };
        statements.insert(0, branch);
        statements
    }

    /// The path of `ControlFlow`, which is imported if every build of the chain names it.
    fn control_flow(&mut self) -> TokenStream {
        if !self.body.chain.cfg.implies(&self.call.cfg) {
            return quote!(std::ops::ControlFlow);
        }
        self.body.imports.add(Spelling(["std", "ops", "ControlFlow"].map(String::from).into()));
        quote!(ControlFlow)
    }

    /// A pattern for what a `Break` carries, and the statements that end the chain with it.
    fn stop(&mut self, stop: &Ty) -> (TokenStream, TokenStream) {
        let frames = self.body.frames;
        let runtime = &self.body.emitter.runtime;
        if self.body.chain.endpoint().is_some() && !stop.is_unit() && !stop.is(OUTGOING) {
            let response = match stop.inside(REPLY) {
                Some(inner) if axum_name(inner).is_none() => quote!(glue::http::json(&refusal)?),
                _ => quote!(glue::http::refusal(refusal)?),
            };
            let pattern =
                if stop.is(REPLY) { quote!(#runtime::Reply(refusal)) } else { quote!(refusal) };
            return (pattern, quote!(return run.stop_and_reply(#response);));
        }
        let Some(given) = stop.inside(REPLY) else {
            return match stop.is(OUTGOING) {
                true => (quote!(outgoing), quote!(return run.stop_and_send(outgoing);)),
                false => (quote!(()), quote!(return run.stop();)),
            };
        };
        let Some(id) = frames.reply_under(&self.call.cfg) else {
            return (quote!(#runtime::Reply(())), quote!(return run.stop_and_reply(());));
        };
        let value = &frames.values[id];
        let slot = &self.body.values[&id].slot;
        let reply = if value.ty.inside(OPTION) == Some(given) {
            quote!(Some(reply))
        } else {
            quote!(reply)
        };
        let stopping = match value.has_slot {
            true => quote!(#slot.replace(#reply); return run.stop_and_reply(());),
            false => quote!(return run.stop_and_reply(#reply);),
        };
        (quote!(#runtime::Reply(reply)), stopping)
    }

    fn declare(&self, id: ValueId) -> TokenStream {
        let value = &self.body.frames.values[id];
        let name = &self.body.values[&id].name;
        if value.is_mutated && !value.has_slot { quote!(mut #name) } else { quote!(#name) }
    }

    /// Sends copies of a kept value if it is a message, and stores it.
    fn keep(&mut self, id: ValueId) -> Statements {
        let value = &self.body.frames.values[id];
        let name = &self.body.values[&id].name.clone();
        let leaf =
            self.leaves_of(self.output).into_iter().find(|(_, usage)| usage.value == Some(id));
        let send = leaf.and_then(|(leaf, usage)| Some((leaf, usage.sink?))).map(|(leaf, sink)| {
            let item = self.locals.fresh(&format!("{}_item", name_of(leaf.ty, value.origin)));
            let send = self.send(&quote!(Clone::clone(#item)));
            match leaf.count {
                Count::One => self.sink(sink, leaf.wrapper, name, true),
                Count::Optional => quote!(if let Some(#item) = &#name { #send }),
                Count::Many => quote!(for #item in &#name { #send }),
            }
        });
        send.into_iter().chain(self.store(id)).collect()
    }

    fn store(&self, id: ValueId) -> Option<TokenStream> {
        let (value, Held { name, slot }) = (&self.body.frames.values[id], &self.body.values[&id]);
        value.has_slot.then(|| match (value.is_per_batch, value.is_taken_inside) {
            (true, _) => quote!(#slot.insert(index, #name);),
            (false, true) => quote!(let #name = #slot.insert(#name);),
            (false, false) => quote!(#slot.replace(#name);),
        })
    }

    /// The value, if the shape is a plain `Option<T>` or `Vec<T>` that later steps take as it is.
    fn kept_whole(&self, shape: &Shape) -> Option<ValueId> {
        let (Shape::Option(inner) | Shape::Vec(inner)) = shape else { return None };
        let Shape::Leaf(Wrapper::None, ty) = &**inner else { return None };
        self.kept(self.use_of(ty).1).filter(|_| !self.is_nested)
    }

    fn kept(&self, usage: ReturnUse) -> Option<ValueId> {
        usage.value.filter(|id| self.body.values.contains_key(id))
    }

    /// Whether nothing in the shape is sent, kept, or able to end the chain.
    fn is_inert(&self, shape: &Shape) -> bool {
        !can_end(shape)
            && self
                .leaves_of(shape)
                .iter()
                .all(|(_, usage)| usage.sink.is_none() && self.kept(*usage).is_none())
    }

    fn leaves_of(&self, shape: &Shape) -> Vec<(Leaf<'e>, ReturnUse)> {
        shape.leaves().iter().map(|leaf| self.use_of(leaf.ty)).collect()
    }

    /// The leaf that `ty` is the type of, with its count in the whole return value.
    fn use_of(&self, ty: &Ty) -> (Leaf<'e>, ReturnUse) {
        let mut leaves = self.output.leaves().into_iter().zip(self.call.results.iter().copied());
        let own = leaves.find(|(leaf, _)| std::ptr::eq(leaf.ty, ty));
        own.unwrap_or_else(|| unreachable!("only parts of the step's own return type are opened"))
    }
}

/// Whether opening the shape can end the chain, or decide on its commit.
fn can_end(shape: &Shape) -> bool {
    match shape {
        Shape::Result { .. } | Shape::Flow { .. } => true,
        Shape::Commit(_) | Shape::CommitError { .. } => true,
        Shape::Option(inner) | Shape::Vec(inner) => can_end(inner),
        Shape::Tuple(parts) => parts.iter().any(can_end),
        Shape::Unit | Shape::Leaf(..) => false,
    }
}

fn name_for(shape: &Shape) -> String {
    match shape {
        Shape::Leaf(_, ty) => name_of(ty, Origin::Local),
        Shape::Option(inner) => format!("optional_{}", name_for(inner)),
        Shape::Vec(inner) => format!("{}_list", name_for(inner)),
        Shape::Result { .. } | Shape::CommitError { .. } => "result".into(),
        Shape::Commit(_) => "commit".into(),
        Shape::Flow { .. } => "flow".into(),
        Shape::Unit | Shape::Tuple(_) => "values".into(),
    }
}
