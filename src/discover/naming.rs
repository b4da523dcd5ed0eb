//! Names things after their types, with more of the path only where two would collide.

use std::collections::{BTreeMap, BTreeSet};

use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::DUPLICATE_NAME;
use crate::ident::{snake, unique};
use crate::index::ty::Ty;
use crate::source::Name;

/// The type's name in snake_case, followed by the names of its arguments.
pub(crate) fn full_name(ty: &Ty) -> String {
    let words = ty.walk().filter_map(|part| match part {
        Ty::Named(path, _) => Some(path.name()),
        Ty::Const(text) => Some(text),
        _ => None,
    });
    snake(&words.collect::<Vec<_>>().join(" "))
}

/// One name for each of `types`. Two share a name only if no build has both.
pub(crate) fn distinct_names(types: &[(&Ty, &Cfg)], reserved: &BTreeSet<String>) -> Vec<String> {
    let candidates: Vec<_> = types.iter().map(|(ty, _)| candidates(ty)).collect();
    let mut chosen = vec![0; types.len()];
    loop {
        let mut groups: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (item, &choice) in chosen.iter().enumerate() {
            groups.entry(&candidates[item][choice]).or_default().push(item);
        }
        let colliding = groups.iter().flat_map(|(&name, group)| {
            let meets = move |item: usize| {
                group.iter().any(|&it| it != item && types[it].1.overlaps(types[item].1))
            };
            group.iter().copied().filter(move |&item| reserved.contains(name) || meets(item))
        });
        let colliding: Vec<_> = colliding.collect();
        if colliding.iter().all(|&item| chosen[item] + 1 == candidates[item].len()) {
            let mut names: Vec<_> =
                candidates.iter().zip(&chosen).map(|(all, &it)| all[it].clone()).collect();
            let mut taken: BTreeSet<_> = names.iter().chain(reserved).cloned().collect();
            for item in colliding {
                names[item] = unique(&names[item], |name| taken.contains(name));
                taken.insert(names[item].clone());
            }
            return names;
        }
        for item in colliding {
            chosen[item] = (chosen[item] + 1).min(candidates[item].len() - 1);
        }
    }
}

/// An error for each stored name that two of `kind` claim in one build. `attribute` sets such names.
pub(super) fn duplicate_names<'m>(
    kind: &str,
    attribute: &str,
    claims: impl Iterator<Item = (&'m Name, &'m Ty, &'m Cfg)>,
) -> Vec<Diagnostic> {
    let (mut by_name, mut errors) = (BTreeMap::<&str, Vec<(&Name, &Ty, &Cfg)>>::new(), Vec::new());
    for (name, ty, cfg) in claims {
        let earlier = by_name.entry(&name.text).or_default();
        if let Some((first, rival, _)) = earlier.iter().find(|it| it.1 != ty && it.2.overlaps(cfg))
        {
            let error =
                DUPLICATE_NAME.at(&name.span, format!("two {kind} go by the name `{name}`"));
            let error = error
                .label(format!("`{ty}` does"))
                .related(&first.span, format!("and so does `{rival}`"));
            errors.push(error.help(format!("give one of them `#[{attribute}(name = \"..\")]`")));
        }
        earlier.push((name, ty, cfg));
    }
    errors
}

/// From the shortest to the longest. There is at least one.
fn candidates(ty: &Ty) -> Vec<String> {
    let Some(head) = ty.head() else { return vec![full_name(ty)] };
    let modules = &head.segments[..head.segments.len() - 1];
    let mut names = vec![snake(head.name()), full_name(ty)];
    names.dedup();
    let prefixed = names.iter().flat_map(|name| {
        (0..=modules.len())
            .rev()
            .map(move |skipped| snake(&format!("{} {name}", modules[skipped..].join(" "))))
    });
    prefixed.collect()
}
