//! Lowers a function's body to [`body`](crate::index::body): its blocks, and the names in them.

mod expressions;
mod macros;
mod patterns;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use super::{Lowering, lower, text};
use crate::index::body::{Body, Closure, Expr, ItemPath, Operator, Pattern, Slot, Word};
use crate::index::skim::Excerpt;
use crate::index::ty::{Ty, Written};
use crate::source::Span;
use crate::workspace::Crate;

/// `None` if it does not parse, which is for the compiler to report.
pub(in crate::index) fn parse_body(text: &Span, is_function: bool, krate: &Crate) -> Option<Body> {
    let excerpt = Excerpt::of(&text.source.text, Some(text.start..text.end));
    lower(&text.source, &excerpt, krate, |file| {
        let mut lowering = BodyLowering::new(file);
        let (parameters, value, bounds) = if is_function {
            let function: syn::ImplItemFn = file.whole().ok()?;
            let parameters = lowering.parameters(&function.sig);
            (parameters, lowering.block(&function.block), lowering.bounds(&function.sig.generics))
        } else {
            (Vec::new(), lowering.expr(&file.whole().ok()?), Vec::new())
        };
        let BodyLowering { slots, closures, globs, .. } = lowering;
        Some(Body { parameters, value, slots, closures, bounds, globs })
    })
}

/// What a name in a body has been declared as.
#[derive(Clone)]
enum Declared {
    Local(Slot),
    Import(Written),
}

struct BodyLowering<'l, 'a> {
    file: &'l Lowering<'a>,
    /// The meanings of each name, the innermost last.
    names: HashMap<String, Vec<Declared>>,
    /// The names that are in scope, in the order of their declarations.
    declared: Vec<String>,
    /// Every use of a local so far, from which a closure's captures are taken.
    used: Vec<Slot>,
    /// How many expressions are open, which counts toward the limit for a macro's input.
    depth: usize,
    slots: usize,
    closures: Vec<Closure>,
    globs: Vec<Written>,
    /// The macros that the body itself defines.
    macros: HashSet<String>,
}

impl<'l, 'a> BodyLowering<'l, 'a> {
    fn new(file: &'l Lowering<'a>) -> Self {
        Self {
            file,
            names: HashMap::new(),
            declared: Vec::new(),
            used: Vec::new(),
            depth: 0,
            slots: 0,
            closures: Vec::new(),
            globs: Vec::new(),
            macros: HashSet::new(),
        }
    }

    fn parameters(&mut self, signature: &syn::Signature) -> Vec<Pattern> {
        let lower = |input: &syn::FnArg| match input {
            syn::FnArg::Receiver(it) => self
                .is_compiled(&it.attrs)
                .then(|| Pattern::Bind(self.declare_local("self".into()))),
            syn::FnArg::Typed(it) => self.is_compiled(&it.attrs).then(|| self.pattern(&it.pat)),
        };
        signature.inputs.iter().filter_map(lower).collect()
    }

    fn bounds(&self, generics: &syn::Generics) -> Vec<(String, Ty<Written>)> {
        let inline = generics.type_params().map(|it| (text(&it.ident), &it.bounds));
        let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        let in_clause = predicates.filter_map(|predicate| match predicate {
            syn::WherePredicate::Type(it) => {
                Some((self.ty(&it.bounded_ty).path()?.last().to_owned(), &it.bounds))
            }
            _ => None,
        });
        let each = inline.chain(in_clause).flat_map(|(name, bounds)| {
            self.file.bounds(bounds).into_iter().map(move |bound| (name.clone(), bound))
        });
        each.collect()
    }

    fn block(&mut self, block: &syn::Block) -> Expr {
        self.scoped(|this| {
            let mut lowered = this.items(block);
            let mut has_value = false;
            for statement in &block.stmts {
                let (expr, end) = match statement {
                    syn::Stmt::Local(it) if this.is_compiled(&it.attrs) => (this.local(it), true),
                    syn::Stmt::Macro(it) if this.is_compiled(&it.attrs) => {
                        (this.macro_call(&it.mac), it.semi_token.is_some())
                    }
                    syn::Stmt::Expr(it, end) if this.is_compiled(expressions::attributes(it)) => {
                        (this.expr(it), end.is_some())
                    }
                    _ => continue,
                };
                lowered.push(expr);
                has_value = !end;
            }
            if !has_value {
                lowered.push(Expr::UNIT);
            }
            Expr::Block(lowered)
        })
    }

    /// A block's imports, constants and functions, which are in scope from its start.
    fn items(&mut self, block: &syn::Block) -> Vec<Expr> {
        let mut declared = Vec::new();
        for statement in &block.stmts {
            let syn::Stmt::Item(item) = statement else { continue };
            let (attributes, name) = match item {
                syn::Item::Use(it) if self.is_compiled(&it.attrs) => {
                    self.import(it);
                    continue;
                }
                syn::Item::Macro(syn::ItemMacro { ident: Some(name), .. }) => {
                    self.macros.insert(text(name));
                    continue;
                }
                syn::Item::Const(it) => (&it.attrs, &it.ident),
                syn::Item::Static(it) => (&it.attrs, &it.ident),
                syn::Item::Fn(it) => (&it.attrs, &it.sig.ident),
                _ => continue,
            };
            if self.is_compiled(attributes) {
                declared.push((item, Pattern::Bind(self.declare_local(text(name)))));
            }
        }
        declared.sort_by_key(|(item, _)| matches!(item, syn::Item::Fn(_)));
        let define = |(item, name): (&syn::Item, Pattern)| match item {
            syn::Item::Const(syn::ItemConst { ty, expr, .. })
            | syn::Item::Static(syn::ItemStatic { ty, expr, .. }) => Some(Expr::Let(
                Pattern::Typed(name.into(), self.ty(ty)).into(),
                self.expr(expr).into(),
            )),
            syn::Item::Fn(it) => Some(Expr::Let(name.into(), self.inner_function(it).into())),
            _ => None,
        };
        declared.into_iter().filter_map(define).collect()
    }

    fn inner_function(&mut self, function: &syn::ItemFn) -> Expr {
        self.closure(|this| {
            let typed = |input: &syn::FnArg| match input {
                syn::FnArg::Typed(it) => {
                    Pattern::Typed(this.pattern(&it.pat).into(), this.ty(&it.ty))
                }
                syn::FnArg::Receiver(_) => Pattern::IGNORE,
            };
            (function.sig.inputs.iter().map(typed).collect(), this.block(&function.block))
        })
    }

    fn import(&mut self, item: &syn::ItemUse) {
        let mut imports = Vec::new();
        self.file.imports(&item.tree, item.leading_colon.is_some(), &mut Vec::new(), &mut imports);
        for import in imports {
            let path = self.with_imports(&import.path);
            match import.name {
                Some(name) => self.declare(name, Declared::Import(path)),
                None => self.globs.push(path),
            }
        }
    }

    fn local(&mut self, local: &syn::Local) -> Expr {
        let init = local.init.as_ref();
        let value = init
            .map_or(Expr::Operation(Operator::Other, Vec::new()), |init| *self.matched(&init.expr));
        let otherwise =
            init.and_then(|init| init.diverge.as_ref()).map(|(_, block)| self.expr(block));
        let binding = Expr::Let(self.pattern(&local.pat).into(), value.into());
        match otherwise {
            Some(otherwise) => Expr::If([binding, Expr::UNIT, otherwise].into()),
            None => binding,
        }
    }

    fn closure(&mut self, lower: impl FnOnce(&mut Self) -> (Vec<Pattern>, Expr)) -> Expr {
        let first_own = Slot::from(self.slots);
        let first_use = self.used.len();
        let (parameters, value) = self.scoped(lower);
        let mut captures = self.used.split_off(first_use);
        captures.retain(|&slot| slot < first_own);
        captures.sort_unstable();
        captures.dedup();
        self.used.extend(&captures);
        self.closures.push(Closure { parameters, value, captures });
        Expr::Closure(self.closures.len() - 1)
    }

    fn scoped<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.declared.len();
        let lowered = lower(self);
        for name in self.declared.split_off(outer) {
            self.names.get_mut(&name).and_then(Vec::pop);
        }
        lowered
    }

    fn new_slot(&mut self) -> Slot {
        self.slots += 1;
        Slot::from(self.slots - 1)
    }

    fn declare_local(&mut self, name: String) -> Slot {
        let slot = self.new_slot();
        self.declare(name, Declared::Local(slot));
        slot
    }

    fn declare(&mut self, name: String, meaning: Declared) {
        self.names.entry(name.clone()).or_default().push(meaning);
        self.declared.push(name);
    }

    /// A local variable, or else an item.
    fn name(&mut self, written: Written) -> Expr {
        let meaning = self.names.get(written.last()).and_then(|all| all.last());
        match meaning {
            Some(&Declared::Local(slot)) if written.segments.len() == 1 && !written.global => {
                self.used.push(slot);
                Expr::Local(slot)
            }
            _ => Expr::Path(self.item_path(&written, Vec::new())),
        }
    }

    fn path(&self, qualified: Option<&syn::QSelf>, path: &syn::Path) -> Box<ItemPath> {
        let owner = path.segments.iter().nth_back(1);
        let arguments =
            owner.map(|owner| self.type_arguments(&owner.arguments)).unwrap_or_default();
        let mut lowered = self.item_path(&self.file.written(path), arguments);
        if let Some(qualified) = qualified {
            lowered.owner = Some(self.ty(&qualified.ty));
        }
        lowered
    }

    fn item_path(&self, written: &Written, owner_arguments: Vec<Ty<Written>>) -> Box<ItemPath> {
        let written = self.with_imports(written);
        let mut owner = written.clone();
        owner.segments.pop();
        let owner = (!owner.segments.is_empty()).then_some(Ty::Named(owner, owner_arguments));
        Box::new(ItemPath { written, owner })
    }

    fn type_arguments(&self, arguments: &syn::PathArguments) -> Vec<Ty<Written>> {
        match arguments {
            syn::PathArguments::AngleBracketed(arguments) => self.turbofish(arguments),
            _ => Vec::new(),
        }
    }

    fn turbofish(&self, arguments: &syn::AngleBracketedGenericArguments) -> Vec<Ty<Written>> {
        let types = arguments.args.iter().filter_map(|argument| match argument {
            syn::GenericArgument::Type(ty) => Some(self.ty(ty)),
            _ => None,
        });
        types.collect()
    }

    fn ty(&self, ty: &syn::Type) -> Ty<Written> {
        let mut import = |path: &Written, arguments| {
            Ok::<_, Infallible>(Ty::Named(self.with_imports(path), arguments))
        };
        let Ok(ty) = self.file.ty(ty).rebuild(&mut import);
        ty
    }

    /// The path, with a first segment that the body imports written out.
    fn with_imports(&self, path: &Written) -> Written {
        let meanings = path.segments.first().and_then(|first| self.names.get(first));
        let import = meanings.into_iter().flatten().rev().find_map(|meaning| match meaning {
            Declared::Import(import) if !path.global => Some(import),
            _ => None,
        });
        import.map_or_else(
            || path.clone(),
            |import| Written {
                global: import.global,
                segments: import.segments.iter().chain(&path.segments[1..]).cloned().collect(),
                span: path.span.clone(),
            },
        )
    }

    fn is_compiled(&self, attributes: &[syn::Attribute]) -> bool {
        attributes.is_empty() || !self.file.attributes(attributes).cfg.is_never()
    }
}

/// Whether a path is a variant of `Option`, `Result` or `ControlFlow`, and then whether it is the
/// one that goes on with a value.
fn is_present(path: &Written) -> Option<bool> {
    let owner = path.segments.iter().nth_back(1).map(String::as_str);
    match (owner, path.last()) {
        (None | Some("Option"), name @ ("Some" | "None")) => Some(name == "Some"),
        (None | Some("Result" | "anyhow"), name @ ("Ok" | "Err")) => Some(name == "Ok"),
        (None | Some("ControlFlow"), name @ ("Continue" | "Break")) => Some(name == "Continue"),
        _ => None,
    }
}

fn member(member: &syn::Member) -> Word {
    match member {
        syn::Member::Named(name) => text(name).into(),
        syn::Member::Unnamed(position) => position.index.to_string().into(),
    }
}
