//! Compares enums: by their tags, or without tags by which variant is the first to fit.

use std::collections::{HashMap, HashSet};

use super::overlap::Overlap;
use super::{Comparison, Place};
use crate::compat::problem::Problem;
use crate::index::Fork;
use crate::json::{Enum, Json, NodeId, Tagging, Variant};

impl<'g> Comparison<'g> {
    /// For enums of one tagging, which keeps each variant's content apart from its tag.
    pub(super) fn tagged(&mut self, written: &'g Enum, read: &'g Enum, place: &Place) {
        for (from, to) in self.match_variants(written, read, place) {
            let place =
                place.then(&step(&written.tagging, from)).at(from.span.as_ref(), to.span.as_ref());
            let changed =
                |from: &str, to: &str| Problem::Changed { from: from.into(), to: to.into() };
            match (from.content, to.content, &written.tagging) {
                (None, None, _) => {}
                (None, Some(_), _) => {
                    self.report(changed("a unit variant", "one with data"), &place)
                }
                (Some(_), None, _) => {
                    self.report(changed("a variant with data", "a unit variant"), &place)
                }
                (Some(from), Some(to), Tagging::Adjacent { content, .. }) => {
                    self.compare(from, to, &place.then(&format!(".{content}")));
                }
                (Some(from), Some(to), _) => self.compare(from, to, &place),
            }
        }
    }

    /// Pairs each written variant with the one that reads its tag, and reports those that have none.
    pub(super) fn match_variants(
        &mut self,
        written: &'g Enum,
        read: &'g Enum,
        place: &Place,
    ) -> Vec<(&'g Variant, &'g Variant)> {
        let by_tag: HashMap<_, _> = read
            .variants
            .iter()
            .rev()
            .flat_map(|it| it.names().map(move |name| (name, it)))
            .collect();
        let by_rust_name: HashMap<_, _> =
            read.variants.iter().map(|it| (&it.rust_name, it)).collect();
        let other = read.variants.iter().find(|variant| variant.is_other);
        let written_names: HashSet<_> = written.variants.iter().map(|it| &it.rust_name).collect();
        let mut pairs = Vec::new();
        for from in &written.variants {
            let name = from.name.clone();
            let place = place.then(&step(&written.tagging, from)).at(from.span.as_ref(), None);
            match (by_tag.get(name.as_str()), by_rust_name.get(&from.rust_name), other) {
                (Some(to), Some(same), _)
                    if to.rust_name != same.rust_name && written_names.contains(&to.rust_name) =>
                {
                    let problem =
                        Problem::Swapped { was: from.rust_name.clone(), is: to.rust_name.clone() };
                    self.report(problem, &place.at(None, to.span.as_ref()));
                }
                (Some(to), ..) => pairs.push((from, *to)),
                (_, Some(same), _) if same.is_other && from.content.is_none() => {}
                (_, Some(same), _) => {
                    let problem = Problem::Renamed {
                        from: name,
                        to: same.name.clone(),
                        is_required: other.is_none(),
                    };
                    self.report(problem, &place.at(None, same.span.as_ref()));
                }
                (_, _, Some(other)) => self
                    .report(Problem::ReadAsOther { name, other: other.rust_name.clone() }, &place),
                _ => self.report(Problem::LostVariant { name }, &place),
            }
        }
        pairs
    }

    pub(super) fn untagged_writer(
        &mut self,
        written: &'g [Variant],
        reader: NodeId,
        place: &Place,
    ) -> Result<(), Fork> {
        let read = match &self.reader[self.reader.without_option(reader, &place.assumed)?].json {
            Json::Untagged(read) => &read[..],
            Json::Enum(it)
                if !written[0].rust_name.is_empty()
                    && it.variants.iter().any(|it| it.rust_name == written[0].rust_name) =>
            {
                let problem =
                    Problem::Retagged { from: "an untagged enum".into(), to: title(&it.tagging) };
                self.report_with(problem, Some(reader), place);
                return Ok(());
            }
            _ => &[],
        };
        let names: HashSet<_> = written.iter().map(|variant| &variant.rust_name).collect();
        let positions: HashMap<_, _> =
            read.iter().enumerate().map(|(at, it)| (&it.rust_name, at)).collect();
        for from in written {
            let Some(content) = from.content else { continue };
            let step = if from.rust_name.is_empty() {
                String::new()
            } else {
                format!("({})", from.rust_name)
            };
            let place = place.then(&step).at(from.span.as_ref(), None);
            let new = read.iter().enumerate().filter(|(_, to)| !names.contains(&to.rust_name));
            match positions.get(&from.rust_name) {
                _ if read.is_empty() => self.compare(content, reader, &place),
                Some(&position) => {
                    let to = &read[position];
                    let inside = place.clone().at(None, to.span.as_ref()).buffered(true);
                    to.content.into_iter().for_each(|to| self.compare(content, to, &inside));
                    self.check_shadows(content, &read[..position], &place);
                }
                None if self.take_by_any(content, new, read, &place) => {}
                None => self.report(Problem::LostVariant { name: from.rust_name.clone() }, &place),
            }
        }
        Ok(())
    }

    /// Whether one of `candidates`, which come with their positions among `all`, fits.
    pub(super) fn take_by_any(
        &mut self,
        writer: NodeId,
        mut candidates: impl Iterator<Item = (usize, &'g Variant)>,
        all: &'g [Variant],
        place: &Place,
    ) -> bool {
        let inside = place.clone().buffered(true);
        let taker = candidates
            .find(|(_, to)| to.content.is_some_and(|to| self.try_compare(writer, to, &inside)));
        if let Some((position, _)) = taker {
            self.check_shadows(writer, &all[..position], place);
        }
        taker.is_some()
    }

    fn check_shadows(&mut self, writer: NodeId, ahead: &'g [Variant], place: &Place) {
        let overlap = Overlap { writer: self.writer, reader: self.reader, assumed: &place.assumed };
        for rival in ahead {
            if rival.content.is_some_and(|reader| overlap.is_possible(writer, reader)) {
                let by = if rival.rust_name.is_empty() {
                    "a variant with a tag"
                } else {
                    &rival.rust_name
                };
                self.report_with(
                    Problem::Shadowed { by: by.into() },
                    rival.content,
                    &place.clone().at(None, rival.span.as_ref()),
                );
            }
        }
    }
}

/// Whether every variant is written as a bare string.
pub(super) fn are_words(Enum { tagging, variants }: &Enum) -> bool {
    *tagging == Tagging::External && variants.iter().all(|variant| variant.content.is_none())
}

pub(super) fn title(tagging: &Tagging) -> String {
    match tagging {
        Tagging::External => "an externally tagged enum".into(),
        Tagging::Internal { tag } => format!("an enum with `tag = {tag:?}`"),
        Tagging::Adjacent { tag, content } => {
            format!("an enum with `tag = {tag:?}, content = {content:?}`")
        }
    }
}

/// A variant's name is a key only under the external tagging.
fn step(tagging: &Tagging, variant: &Variant) -> String {
    if *tagging == Tagging::External {
        format!(".{}", variant.name)
    } else {
        format!("({})", variant.name)
    }
}
