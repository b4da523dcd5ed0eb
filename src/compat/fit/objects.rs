//! Compares two objects key by key, whatever types are flattened into them.

use std::collections::{BTreeSet, HashMap};

use super::{Comparison, Place, title};
use crate::cfg::Cfg;
use crate::compat::problem::Problem;
use crate::index::Fork;
use crate::json::{
    DEFAULT, Enum, Field, Format, Graph, Json, Member, Members, NodeId, Tagging, Variant,
};

impl<'g> Comparison<'g> {
    /// Whether both are objects, of which the reader can tell apart all that the writer can.
    pub(super) fn are_objects(
        &self,
        writer: NodeId,
        reader: NodeId,
        assumed: &Cfg,
    ) -> Result<bool, Fork> {
        Ok(match (&self.writer[writer].json, &self.reader[reader].json) {
            (Json::Object(_), Json::Object(_)) => true,
            (Json::Object(_), Json::Map { key, .. }) => {
                matches!(
                    self.reader[self.reader.unwrapped(*key, assumed)?].json,
                    Json::Text(Format::ANY)
                )
            }
            (Json::Map { .. }, Json::Object(_)) => {
                self.reader.members(reader, assumed)?.rest.is_some()
            }
            (Json::Object(_) | Json::Enum(_), Json::Object(_) | Json::Enum(_)) => {
                let (written, read) =
                    (self.writer.members(writer, assumed)?, self.reader.members(reader, assumed)?);
                self.shared_tag(&written, &read).is_some()
            }
            _ => false,
        })
    }

    pub(super) fn whole_objects(
        &mut self,
        writer: NodeId,
        reader: NodeId,
        place: &Place,
    ) -> Result<(), Fork> {
        let written = self.writer.members(writer, &place.assumed)?;
        let read = self.reader.members(reader, &place.assumed)?;
        let place =
            place.clone().at(self.writer[writer].span.as_ref(), self.reader[reader].span.as_ref());
        // A flattened map, or an enum that is untagged or has only a `tag`, leaves the keys that it reads unknown.
        let takes_its_keys = |&(id, _): &(NodeId, bool)| match &self.reader[id].json {
            Json::Enum(it) => !matches!(it.tagging, Tagging::Internal { .. }),
            _ => false,
        };
        if read.denies_unknown && (read.rest.is_some() || !read.others.iter().all(takes_its_keys)) {
            self.report(Problem::DeniedBesideFlatten, &place);
        }
        self.objects(written, read, "", &place)
    }

    /// Takes the objects apart by the variants of the enum that has its tag in them, if there is one.
    fn objects(
        &mut self,
        mut written: Members<'g>,
        mut read: Members<'g>,
        variants: &str,
        place: &Place,
    ) -> Result<(), Fork> {
        if self.is_exhausted(place) {
            return Ok(());
        }
        let Some((written_enum, read_enum)) = self.shared_tag(&written, &read) else {
            self.other_keys(&written, &read, &place.then(variants))?;
            return self.fields(&written, &read, place);
        };
        let spans = (
            self.writer[written.others[0].0].span.as_ref(),
            self.reader[read.others[0].0].span.as_ref(),
        );
        if let (Some(rest), Tagging::Internal { tag }) = (read.rest, &read_enum.tagging)
            && !matches!(
                self.reader[self.reader.without_option(rest, &place.assumed)?].json,
                Json::Any | Json::Text(Format::ANY)
            )
        {
            self.report(
                Problem::Taken { by: "a flattened map" },
                &place.then(&format!("{variants}.{tag}")),
            );
        }
        written.others.clear();
        read.others.clear();
        for (from, to) in
            self.match_variants(written_enum, read_enum, &place.then(variants).at(spans.0, spans.1))
        {
            let variants = format!("{variants}({})", from.name);
            let (mut written, mut read) = (written.clone(), read.clone());
            if let Some(content) = from.content {
                written.add(self.writer, content, &variants, &place.assumed)?;
            }
            if let Some(content) = to.content {
                read.add(self.reader, content, &variants, &place.assumed)?;
            }
            self.objects(
                written,
                read,
                &variants,
                &place.clone().at(from.span.as_ref(), to.span.as_ref()),
            )?;
        }
        Ok(())
    }

    fn shared_tag(
        &self,
        written: &Members<'_>,
        read: &Members<'_>,
    ) -> Option<(&'g Enum, &'g Enum)> {
        let ([(writer, false)], [(reader, false)]) = (&written.others[..], &read.others[..]) else {
            return None;
        };
        let (Json::Enum(a), Json::Enum(b)) =
            (&self.writer[*writer].json, &self.reader[*reader].json)
        else {
            return None;
        };
        (matches!(a.tagging, Tagging::Internal { .. }) && a.tagging == b.tagging).then_some((a, b))
    }

    /// Compares the flattened maps, enums and opaque types.
    fn other_keys(
        &mut self,
        written: &Members<'g>,
        read: &Members<'g>,
        place: &Place,
    ) -> Result<(), Fork> {
        let place = &place.clone().buffered(true);
        for (position, &(reader, is_optional)) in read.others.iter().enumerate() {
            match written.others.get(position) {
                Some(&(_, true)) if !is_optional => {
                    self.report(Problem::SometimesMissing, &place.then(".*"))
                }
                Some(&(writer, _)) => self.compare(writer, reader, place),
                None if is_optional => {}
                None => {
                    let to = format!("one that flattens {}", title(self.reader, reader));
                    self.report_with(
                        Problem::Changed { from: "a plain object".into(), to },
                        Some(reader),
                        place,
                    );
                }
            }
        }
        if let Some(rest) = read.rest.filter(|_| !written.others.is_empty())
            && !matches!(self.reader[self.reader.unwrapped(rest, &place.assumed)?].json, Json::Any)
        {
            self.report_with(
                Problem::Taken { by: "a flattened map" },
                Some(rest),
                &place.then(".*"),
            );
        }
        let has_more = written.others.len() > read.others.len();
        match (written.rest, read.rest) {
            (Some(writer), Some(reader)) => {
                self.compare(writer, reader, &place.then(".*"));
                if let Some((written, read)) = written.rest_keys.zip(read.rest_keys)
                    && let Some(problem) = self.keys(written, read, place)?
                {
                    self.report(problem, place);
                }
            }
            (rest, None) if read.denies_unknown && (has_more || rest.is_some()) => {
                self.report(Problem::Denied, &place.then(".*"));
            }
            _ => {}
        }
        Ok(())
    }

    /// Compares a field with the flattened map that gets it.
    fn field_in_map(
        &mut self,
        from: &Member<'g>,
        read: &Members<'g>,
        place: &Place,
    ) -> Result<(), Fork> {
        let Some(values) = read.rest else { return Ok(()) };
        let place = place.of(from).buffered(true);
        let keys =
            read.rest_keys.map(|keys| self.reader.unwrapped(keys, &place.assumed)).transpose()?;
        match keys.map(|keys| &self.reader[keys].json) {
            None | Some(Json::Text(Format::ANY)) => {}
            Some(Json::Enum(words))
                if words
                    .variants
                    .iter()
                    .flat_map(Variant::names)
                    .any(|it| it == from.field.name) => {}
            Some(_) => {
                self.report(Problem::Taken { by: "a flattened map with other keys" }, &place)
            }
        }
        self.compare(from.field.node, values, &place);
        Ok(())
    }

    fn fields(
        &mut self,
        written: &Members<'g>,
        read: &Members<'g>,
        place: &Place,
    ) -> Result<(), Fork> {
        let mut gone: HashMap<&str, &Member<'g>> =
            written.fields.iter().map(|it| (it.field.name.as_str(), it)).collect();
        let [written_names, read_names] = [written, read].map(|members| {
            members.fields.iter().map(|it| &it.field.rust_name).collect::<BTreeSet<_>>()
        });
        let mut new = Vec::new();
        let mut groups_in_use = BTreeSet::new();
        for to in &read.fields {
            let sources: Vec<_> = to.field.names().filter_map(|name| gone.remove(name)).collect();
            match sources[..] {
                [] => new.push(to),
                [from] if to.stays_unknown && read.denies_unknown => {
                    self.report(
                        Problem::DeniedBesideFlatten,
                        &place.of(from).at(None, to.field.span.as_ref()),
                    );
                }
                [from] => {
                    self.field(from, to, place)?;
                    if to.stays_unknown {
                        self.field_in_map(from, read, place)?;
                    }
                    let (was, is) = (&from.field.rust_name, &to.field.rust_name);
                    if was != is && written_names.contains(is) && read_names.contains(was) {
                        let problem = Problem::Swapped { was: was.clone(), is: is.clone() };
                        self.report(problem, &place.of(from).at(None, to.field.span.as_ref()));
                    }
                }
                [_, second, ..] => {
                    self.report(Problem::Twice, &place.of(second).at(None, to.field.span.as_ref()))
                }
            }
            groups_in_use.extend(to.group.filter(|_| !sources.is_empty()));
        }
        let mut gone: Vec<_> =
            written.fields.iter().filter(|it| gone.contains_key(it.field.name.as_str())).collect();

        for (to, from) in new.iter().zip(self.renames(&mut gone, &new, &place.assumed)?) {
            let is_required = to.group.is_none_or(|group| groups_in_use.contains(&group))
                && !self.reader.is_optional(to.field, &place.assumed)?;
            let own = |place: Place| place.at(None, to.field.span.as_ref());
            match from {
                Some(from) => {
                    let problem = Problem::Renamed {
                        from: from.field.name.clone(),
                        to: to.field.name.clone(),
                        is_required,
                    };
                    self.report(problem, &own(place.of(from)));
                }
                None if is_required => self.report(Problem::Missing, &own(place.then(&step(to)))),
                None if self.is_key_of_variant(written, &to.field.name, &place.assumed)? => {
                    self.report(
                        Problem::Taken { by: "a field, and not by the flattened enum" },
                        &own(place.then(&step(to))),
                    );
                }
                None if written.rest.is_some() => self
                    .note("a flattened map may have stored this key", &own(place.then(&step(to)))),
                None => {}
            }
        }
        for from in gone {
            let unread = read.unread.iter().find(|it| it.name == from.field.name);
            if read.denies_unknown {
                self.report(Problem::Denied, &place.of(from));
                continue;
            }
            if let Some(to) = unread {
                self.report(Problem::Unread, &place.of(from).at(None, to.span.as_ref()));
            }
            self.field_in_map(from, read, place)?;
        }
        Ok(())
    }

    fn field(&mut self, from: &Member<'g>, to: &Member<'g>, place: &Place) -> Result<(), Fork> {
        let place = place.of(from).at(None, to.field.span.as_ref()).buffered(to.is_flattened);
        let is_optional = self.reader.is_optional(to.field, &place.assumed)?;
        let is_in_lost_group = from.group.is_some() && to.group.is_none();
        if from.field.may_be_absent && !to.field.is_left_out_at_times && !is_optional {
            // This is a change even if the writer cannot read that either.
            self.report_always(Problem::SometimesMissing, &place);
        } else if (from.field.may_be_absent || is_in_lost_group) && !is_optional {
            self.report(Problem::SometimesMissing, &place);
        } else if from.field.may_be_absent
            && !self.have_one_default(from.field, to.field, &place.assumed)?
        {
            self.report(Problem::OtherDefault, &place);
        }
        self.compare(from.field.node, to.field.node, &place);
        Ok(())
    }

    fn have_one_default(&self, from: &Field, to: &Field, assumed: &Cfg) -> Result<bool, Fork> {
        let written = &self.writer[self.writer.unwrapped(from.node, assumed)?].json;
        let read = &self.reader[self.reader.unwrapped(to.node, assumed)?].json;
        let function = from.default.as_deref().unwrap_or(DEFAULT);
        let default_of = |of: &'g Enum| of.variants.iter().find(|variant| variant.is_default);
        Ok(match (written, read) {
            _ if function != to.default.as_deref().unwrap_or(DEFAULT) => false,
            _ if function != DEFAULT => true,
            (Json::Enum(a), Json::Enum(b)) => default_of(a)
                .zip(default_of(b))
                .is_none_or(|(a, b)| b.names().any(|it| it == a.name)),
            (Json::Optional(_), _) => true,
            (_, read) => !matches!(read, Json::Optional(_)),
        })
    }

    fn is_key_of_variant(
        &self,
        written: &Members<'g>,
        key: &str,
        assumed: &Cfg,
    ) -> Result<bool, Fork> {
        for &(other, _) in &written.others {
            if self.writer.variant_has_key(other, key, assumed)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For each new field, the one that is gone and has its name in Rust, or else its type. That leaves `gone`.
    fn renames<'m>(
        &self,
        gone: &mut Vec<&'m Member<'g>>,
        new: &[&Member<'g>],
        assumed: &Cfg,
    ) -> Result<Vec<Option<&'m Member<'g>>>, Fork> {
        let mut sources = vec![None; new.len()];
        for clue in [Clue::Name, Clue::Type, Clue::Json] {
            if gone.is_empty() || sources.iter().all(Option::is_some) {
                break;
            }
            let mut by_clue = HashMap::<_, Vec<_>>::new();
            for &from in gone.iter().rev() {
                by_clue.entry(clue.of(self.writer, from.field, assumed)?).or_default().push(from);
            }
            let mut taken = BTreeSet::new();
            for (source, to) in sources.iter_mut().zip(new).filter(|(source, _)| source.is_none()) {
                *source =
                    by_clue.get_mut(&clue.of(self.reader, to.field, assumed)?).and_then(Vec::pop);
                taken.extend(source.map(|from| &from.field.name));
            }
            gone.retain(|from| !taken.contains(&from.field.name));
        }
        Ok(sources)
    }
}

/// What two fields can share that suggests a rename.
#[derive(Clone, Copy)]
enum Clue {
    Name,
    Type,
    Json,
}

impl Clue {
    fn of(self, graph: &Graph, field: &Field, assumed: &Cfg) -> Result<String, Fork> {
        Ok(match self {
            Self::Name => field.rust_name.clone(),
            Self::Type => field.rust_type.clone(),
            Self::Json => graph.fingerprint(graph.without_option(field.node, assumed)?),
        })
    }
}

impl Place {
    /// The place of one of the writer's fields.
    fn of(&self, written: &Member<'_>) -> Self {
        self.then(&step(written)).at(written.field.span.as_ref(), None)
    }
}

fn step(member: &Member<'_>) -> String {
    format!("{}.{}", member.variants, member.field.name)
}
