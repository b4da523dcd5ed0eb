//! Shortens the paths that one chain's file uses most, with `use` lines.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use proc_macro2::TokenStream;
use quote::quote;

use super::{Input, tokens};
use crate::chain::frames::{Callee, Frame, Spelled};
use crate::discover::convention::is_owner_module;
use crate::discover::model::ChainId;
use crate::ident::ident;
use crate::index::prelude::PRELUDE;
use crate::index::ty::{Spelling, Ty};

use crate::workspace::APP;

/// What the glue and the providers' templates may mean the prelude's by, beside its types.
const UNQUALIFIED: &[&str] = &["ControlFlow", "Default", "Err", "None", "Ok", "Some"];

pub(super) struct Imports(BTreeSet<Spelling>);

impl Imports {
    /// Only what every build of the chain names is imported, so no `use` needs a `cfg`.
    pub(super) fn of(app: Input<'_>, id: ChainId) -> Self {
        let chain = &app.model.chains[id];
        let frames = &app.plan.chains[id];
        let replies =
            frames.replies.iter().filter(|(id, _)| chain.cfg.implies(&frames.values[*id].cfg));
        let (mut types, mut modules) =
            (Vec::from_iter(chain.message.map(|id| &app.plan.messages[id])), Vec::new());
        types.extend(replies.map(|(_, ty)| ty));
        let streams = frames.streams.iter().map(|stream| (&stream.spelled, &stream.cfg));
        let extractors = frames
            .extractors
            .iter()
            .map(|extractor| (&extractor.spelled, &frames.values[extractor.value].cfg));
        types.extend(
            streams.chain(extractors).filter(|(_, cfg)| chain.cfg.implies(cfg)).map(|(ty, _)| ty),
        );
        for (_, frame) in frames.iter() {
            match frame {
                Frame::Split(batcher) => types.push(batcher),
                Frame::Call(call) if chain.cfg.implies(&call.cfg) => {
                    types.push(&call.pinned);
                    match &call.callee {
                        Callee::Method(owner) => types.push(owner),
                        Callee::Function(path) => modules.extend(
                            path.0.split_last().map(|(_, module)| Spelling(module.to_vec())),
                        ),
                    }
                }
                _ => {}
            }
        }
        Self::among(app, types, &modules)
    }

    /// Those of `types` and `modules` whose names are free.
    pub(super) fn among(app: Input<'_>, types: Vec<&Spelled>, modules: &[Spelling]) -> Self {
        // An import also brings in a value of its name, which a `let` would take for a pattern.
        let types = types
            .into_iter()
            .flat_map(Ty::walk)
            .filter_map(Ty::path)
            .filter(|it| name(it).starts_with(char::is_uppercase))
            // The runtime's types keep their crate's name, as in the patterns that open them.
            .filter(|it| it.0.first().map(String::as_str) != app.workspace.runtime());
        let mut by_name: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for path in types.chain(modules.iter().filter(|module| is_owner_module(name(module)))) {
            by_name.entry(name(path)).or_default().insert(path);
        }
        let is_taken = |name: &str| {
            let mut words = PRELUDE
                .iter()
                .chain(UNQUALIFIED)
                .chain(tokens::OWN)
                .filter_map(|it| it.rsplit("::").next());
            words.any(|word| word == name)
                || app.workspace.crates[APP]
                    .dependencies
                    .iter()
                    .any(|dependency| dependency.name == name)
        };
        let free = by_name.into_iter().filter(|(name, paths)| paths.len() == 1 && !is_taken(name));
        Self(free.flat_map(|(_, paths)| paths).filter(|path| path.0.len() > 1).cloned().collect())
    }

    pub(super) fn add(&mut self, path: Spelling) {
        self.0.insert(path);
    }

    /// One `use` for each module.
    pub(super) fn lines(&self) -> Vec<TokenStream> {
        let mut by_module: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, module) in self.0.iter().filter_map(|path| path.0.split_last()) {
            by_module.entry(module).or_default().push(ident(name));
        }
        let lines = by_module.into_iter().map(|(module, names)| {
            let module = tokens::path(&Spelling(module.to_vec()));
            if names.len() == 1 {
                quote!(use #module::#(#names)*;)
            } else {
                quote!(use #module::{#(#names),*};)
            }
        });
        lines.collect()
    }

    pub(super) fn ty(&self, ty: &Spelled) -> TokenStream {
        tokens::ty(&self.shortened(ty))
    }

    pub(super) fn local_ty(&self, ty: &Spelled) -> TokenStream {
        tokens::local_ty(&self.shortened(ty))
    }

    fn shortened(&self, ty: &Spelled) -> Spelled {
        let Ok(short) = ty.rebuild(&mut |path, arguments| {
            Ok::<_, Infallible>(Ty::Named(self.shorten(&path.0), arguments))
        });
        short
    }

    pub(super) fn callee(&self, callee: &Callee, function: &str) -> TokenStream {
        let (owner, function) = match callee {
            Callee::Function(Spelling(path)) => match path.split_last() {
                Some((function, module)) => (tokens::path(&self.shorten(module)), ident(function)),
                None => return tokens::bug("a function has no path"),
            },
            Callee::Method(owner) if owner.parts().is_empty() => (self.ty(owner), ident(function)),
            Callee::Method(owner) => {
                let owner = self.ty(owner);
                (quote!(<#owner>), ident(function))
            }
        };
        quote!(#owner::#function)
    }

    fn shorten(&self, path: &[String]) -> Spelling {
        let path = Spelling(path.to_vec());
        if self.0.contains(&path) { Spelling(vec![name(&path).to_owned()]) } else { path }
    }
}

fn name(path: &Spelling) -> &str {
    path.0.last().map_or("", String::as_str)
}
