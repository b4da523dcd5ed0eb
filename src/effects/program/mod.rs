//! The scanned functions that the steps reach, and what each name in their bodies means.

mod members;
mod paths;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

pub(super) use self::paths::Target;
use super::types::{core, unify};
use super::value::Value;
use crate::discover::markers::Markers;
use crate::discover::model::{Allowed, Model, Phase, Step};
use crate::id::{IdVec, id_type};
use crate::index::body::{Body, Word};
use crate::index::syntax::{self, ItemKind};
use crate::index::ty::{Path, Ty, Written};
use crate::index::{Context, Entry, ModuleId, Resolver};
use crate::source::{Name, Span};

id_type!(pub(super) FunctionId);
/// What type parameters stand for. One that is not known is `Infer`.
type Bindings = Vec<(String, Ty)>;

/// A function or a constant, for one `Self` and one choice of its type parameters.
#[derive(Clone)]
pub(super) struct Function<'a> {
    pub(super) path: Path,
    pub(super) span: Span,
    pub(super) entry: Entry<'a>,
    /// Set for a trait's function that is called on a type which is not known.
    pub(super) impls: Option<Vec<FunctionId>>,
    pub(super) is_effect: bool,
    pub(super) is_handler: bool,
    pub(super) allowed: Allowed,
    self_ty: Option<Ty>,
    bindings: Bindings,
}

impl<'a> Function<'a> {
    /// `None` for a constant.
    pub(super) fn signature(&self) -> Option<&'a syntax::Function> {
        if let ItemKind::Function(function) = &self.entry.item.kind { Some(function) } else { None }
    }

    pub(super) fn output(&self) -> &'a Ty<Written> {
        match &self.entry.item.kind {
            ItemKind::Function(function) => &function.output,
            ItemKind::Constant(constant) => &constant.ty,
            _ => &Ty::Infer,
        }
    }

    /// How many bytes its text has.
    pub(super) fn size(&self) -> usize {
        self.signature()
            .and_then(|function| function.text.as_ref())
            .map_or(0, |span| span.text().len())
    }

    pub(super) fn takes_self(&self) -> bool {
        self.signature().and_then(|it| it.parameters.first()).is_some_and(|it| it.is_receiver)
    }

    /// `function`, or `Type::function`.
    pub(super) fn title(&self) -> String {
        if self.self_ty.is_some() { self.path.tail() } else { self.path.name().to_owned() }
    }
}

/// Where the names of one function's body are resolved.
pub(super) struct Scope<'a> {
    pub(super) id: FunctionId,
    pub(super) function: Rc<Function<'a>>,
    pub(super) body: Rc<Body>,
    /// A parameter whose type is not known is an `impl` of its bounds.
    generics: Bindings,
}

pub(super) struct Program<'r, 'a> {
    pub(super) resolver: &'r Resolver<'a>,
    functions: IdVec<FunctionId, Rc<Function<'a>>>,
    ids: BTreeMap<(ModuleId, Span, Option<Ty>, Bindings), FunctionId>,
    bodies: BTreeMap<Span, Option<Rc<Body>>>,
    /// The places of the handlers' names.
    handlers: BTreeSet<&'r Span>,
    members: BTreeMap<(Ty, Word), Vec<FunctionId>>,
    extensions: members::Extensions<'a>,
    targets: HashMap<(ModuleId, bool, Vec<String>), Rc<Target>>,
}

impl<'r, 'a> Program<'r, 'a> {
    pub(super) fn new(resolver: &'r Resolver<'a>, model: &'r Model) -> Self {
        let handlers = model.steps.iter().filter(|step| step.phase == Phase::Handle);
        Self {
            resolver,
            functions: IdVec::new(),
            ids: BTreeMap::new(),
            bodies: BTreeMap::new(),
            handlers: handlers.map(|step| &step.span).collect(),
            members: BTreeMap::new(),
            extensions: members::Extensions::default(),
            targets: HashMap::new(),
        }
    }

    pub(super) fn function(&self, id: FunctionId) -> Rc<Function<'a>> {
        self.functions[id].clone()
    }

    pub(super) fn function_of(&mut self, step: &Step) -> Option<FunctionId> {
        let namesakes = match &step.self_ty {
            Some(ty) => self.members(ty, &step.path.name().into()),
            None => self.functions_at(&step.path),
        };
        namesakes.into_iter().find(|&id| self.functions[id].span == step.span)
    }

    /// `None` if it has no body, or one that does not parse. Each body is parsed once.
    pub(super) fn scope(&mut self, id: FunctionId) -> Option<Scope<'a>> {
        let function = self.function(id);
        let text = match &function.entry.item.kind {
            ItemKind::Function(it) => it.text.as_ref()?,
            ItemKind::Constant(it) => &it.value,
            _ => return None,
        };
        let parse = || {
            self.resolver
                .index
                .body(function.entry.module, text, function.signature().is_some())
                .map(Rc::new)
        };
        let body = self.bodies.entry(text.clone()).or_insert_with(parse).clone()?;
        let generics = function.bindings.iter().map(|(name, ty)| {
            let bounds = body.bounds.iter().filter(|(own, _)| own == name);
            let bounds =
                bounds.map(|(_, bound)| self.resolve_with(&function, &function.bindings, bound));
            (name.clone(), if *ty == Ty::Infer { Ty::Impl(bounds.collect()) } else { ty.clone() })
        });
        Some(Scope { id, generics: generics.collect(), function, body })
    }

    pub(super) fn resolve(&self, scope: &Scope<'a>, ty: &Ty<Written>) -> Ty {
        self.resolve_with(&scope.function, &scope.generics, ty)
    }

    pub(super) fn output_of(&self, function: &Function<'a>) -> Ty {
        self.resolve_with(function, &function.bindings, function.output())
    }

    pub(super) fn first_parameter(&self, id: FunctionId) -> Option<Ty> {
        let function = self.function(id);
        let parameter = function.signature()?.parameters.first()?;
        Some(self.resolve_with(&function, &function.bindings, &parameter.ty))
    }

    /// A generic function, with the type parameters that a turbofish or the arguments decide.
    pub(super) fn instantiate(
        &mut self,
        id: FunctionId,
        types: &[Ty],
        arguments: &[Value],
    ) -> FunctionId {
        let generic = self.function(id);
        let Some(signature) = generic.signature() else { return id };
        if generic.bindings.iter().all(|(_, ty)| *ty != Ty::Infer) {
            return id;
        }
        let mut bindings = generic.bindings.clone();
        let own = bindings.len() - signature.generics.parameters.len();
        bindings[own..].iter_mut().zip(types).for_each(|((_, bound), ty)| *bound = ty.clone());
        let markers = markers(&bindings);
        for (parameter, argument) in signature.parameters.iter().zip(arguments) {
            if let Some(actual) = argument.ty.exact() {
                unify(
                    &core(&self.resolve_with(&generic, &markers, &parameter.ty)),
                    actual,
                    &mut bindings,
                );
            }
        }
        self.intern(Function { bindings, ..Function::clone(&generic) })
    }

    fn functions_at(&mut self, path: &Path) -> Vec<FunctionId> {
        let entries = self.resolver.values_at(path).into_iter();
        let parent = path.parent().unwrap_or_else(|| path.clone());
        let functions: Vec<_> =
            entries.filter_map(|entry| self.define(entry, &parent, None, Vec::new())).collect();
        functions.into_iter().map(|function| self.intern(function)).collect()
    }

    /// `bindings` are those of its impl block.
    fn define(
        &self,
        entry: &Entry<'a>,
        owner: &Path,
        self_ty: Option<Ty>,
        mut bindings: Bindings,
    ) -> Option<Function<'a>> {
        let name = name_of(entry)?;
        if let ItemKind::Function(function) = &entry.item.kind {
            bindings.extend(unbound(&function.generics));
        }
        let markers =
            Markers::around(self.resolver, entry.module).and(&Markers::on(self.resolver, entry));
        Some(Function {
            path: owner.child(&name.text),
            span: name.span.clone(),
            entry: entry.clone(),
            impls: None,
            is_effect: is_effect(&markers) && matches!(entry.item.kind, ItemKind::Function(_)),
            is_handler: self.handlers.contains(&name.span),
            allowed: markers.allowed(),
            self_ty,
            bindings,
        })
    }

    fn intern(&mut self, function: Function<'a>) -> FunctionId {
        let key = (
            function.entry.module,
            function.span.clone(),
            function.self_ty.clone(),
            function.bindings.clone(),
        );
        *self.ids.entry(key).or_insert_with(|| self.functions.push_and_get_key(Rc::new(function)))
    }

    fn resolve_with(&self, function: &Function<'a>, bindings: &Bindings, ty: &Ty<Written>) -> Ty {
        self.resolve_at(&function.entry, function.self_ty.as_ref(), bindings, ty)
    }

    /// A type that differs between builds is not known.
    fn resolve_at(
        &self,
        entry: &Entry<'a>,
        self_ty: Option<&Ty>,
        bindings: &Bindings,
        ty: &Ty<Written>,
    ) -> Ty {
        let generics: Vec<_> =
            bindings.iter().map(|(name, ty)| (name.as_str(), ty.clone())).collect();
        let context =
            Context::new(entry.module, &entry.cfg).with_self(self_ty).with_generics(&generics);
        self.resolver.resolve(ty, context).unwrap_or(Ty::Infer)
    }
}

fn name_of<'a>(entry: &Entry<'a>) -> Option<&'a Name> {
    match &entry.item.kind {
        ItemKind::Function(function) => Some(&function.name),
        ItemKind::Constant(constant) => Some(&constant.name),
        _ => None,
    }
}

fn is_effect(markers: &Markers<'_>) -> bool {
    !markers.when("effect").is_never()
}

fn unbound(generics: &syntax::Generics) -> Bindings {
    generics.parameters.iter().map(|(name, _)| (name.clone(), Ty::Infer)).collect()
}

/// The same bindings, in which [`unify`] can find the parameters that are not known.
fn markers(bindings: &Bindings) -> Bindings {
    let mark = |(name, ty): &(String, Ty)| {
        (name.clone(), if *ty == Ty::Infer { Ty::Const(name.clone()) } else { ty.clone() })
    };
    bindings.iter().map(mark).collect()
}
