//! Finds the implementations of `wolverine::Batcher`.

use super::Scan;
use super::markers::Markers;
use super::model::Batcher;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{UNREACHABLE_ITEM, UNRESOLVED_TYPE};
use crate::index::syntax::{Impl, ItemKind, TypeKind};
use crate::index::ty::Ty;
use crate::index::{Context, Entry, Fork, Position, Resolver};
use crate::workspace::Reach;

pub(super) fn find(scan: Scan<'_, '_>, errors: &mut Vec<Diagnostic>) -> Vec<Batcher> {
    let (resolver, index) = (scan.resolver, scan.resolver.index);
    let mut batchers = Vec::new();
    for module in scan.discoverable(index.modules_mentioning(Position::ImplHeader, "Batcher")) {
        for entry in resolver
            .entries(module)
            .iter()
            .filter(|_| index.crate_of(module).reach == Reach::Linked)
        {
            if let ItemKind::Impl(block) = &entry.item.kind
                && resolver.traits_of(entry, block).iter().any(|it| it.is("wolverine::Batcher"))
            {
                batchers.extend(read(resolver, entry, block, errors));
            }
        }
    }
    batchers
}

fn read<'a>(
    resolver: &Resolver<'a>,
    entry: &Entry<'a>,
    block: &'a Impl,
    errors: &mut Vec<Diagnostic>,
) -> Vec<Batcher> {
    let mut markers = Markers::around(resolver, entry.module).and(&Markers::on(resolver, entry));
    let types = resolver.resolve_all(&block.self_ty, Context::new(entry.module, &entry.cfg));
    for definition in types.iter().filter_map(Ty::path).flat_map(|path| resolver.definitions(path))
    {
        markers = markers.and(&Markers::on(resolver, definition.entry));
    }
    let cfg = entry.cfg.and(&markers.when("skip").negated());
    if !cfg.can_hold() {
        return Vec::new();
    }
    if entry.in_macro.is_some() || !block.generics.parameters.is_empty() {
        let why = if entry.in_macro.is_some() { "it is inside a macro" } else { "it is generic" };
        let error =
            UNREACHABLE_ITEM.at(&block.span, "the glue cannot use this `Batcher`").label(why);
        errors.push(error.help("write it out for one message, or put `#[wolverine::skip]` on it"));
        return Vec::new();
    }

    let members = entry.children(resolver.index, &block.items);
    let forms = Fork::explore(&cfg, |assumed| {
        let context = Context::new(entry.module, assumed);
        let ty = resolver.resolve(&block.self_ty, context)?;
        let mut associated = [None, None];
        for member in &members {
            if let ItemKind::Type(definition) = &member.item.kind
                && let TypeKind::Alias(target) = &definition.kind
                && Fork::decide(assumed, &member.cfg)?
            {
                let resolved = resolver.resolve(target, context.with_self(Some(&ty)))?;
                associated[usize::from(definition.name.text == "Batch")] = Some(resolved);
            }
        }
        Ok((ty, associated))
    });

    let mut batchers = Vec::new();
    for (cfg, (ty, associated)) in forms.unwrap_or_default() {
        let [Some(item), Some(batch)] = associated else {
            let message = "cannot find the `Item` and the `Batch` of this `Batcher`";
            errors.push(UNRESOLVED_TYPE.at(&block.span, message));
            continue;
        };
        let problems: Vec<_> = [&ty, &item, &batch].into_iter().flat_map(Ty::problems).collect();
        errors.extend(problems.iter().map(|problem| problem.diagnostic()));
        if problems.is_empty() {
            batchers.push(Batcher { ty, item, batch, cfg, span: block.span.clone() });
        }
    }
    batchers
}
