//! The keys of one JSON object, from all the types that are flattened into it.

use std::collections::BTreeSet;

use super::{Enum, Field, Graph, Json, NodeId, Tagging};
use crate::cfg::Cfg;
use crate::index::Fork;

#[derive(Clone, Default)]
pub(crate) struct Members<'g> {
    pub(crate) fields: Vec<Member<'g>>,
    pub(crate) unread: Vec<&'g Field>,
    /// The values of a map that has all other keys.
    pub(crate) rest: Option<NodeId>,
    /// That map's keys, unless it takes any JSON.
    pub(crate) rest_keys: Option<NodeId>,
    /// How many such maps there are. Only the last is compared.
    pub(crate) maps: usize,
    /// The enums and opaque types that have keys here, each with whether it is in an `Option`.
    pub(crate) others: Vec<(NodeId, bool)>,
    pub(crate) denies_unknown: bool,
    added: BTreeSet<NodeId>,
}

#[derive(Clone)]
pub(crate) struct Member<'g> {
    pub(crate) field: &'g Field,
    /// The flattened `Option` that holds it. Its fields are there or absent together.
    pub(crate) group: Option<NodeId>,
    pub(crate) is_flattened: bool,
    /// Whether serde reads it and still counts its key as unknown. It does so under two `flatten`s, and
    /// after a flattened map.
    pub(crate) stays_unknown: bool,
    /// The variants that it is a part of, as a path has them.
    pub(crate) variants: String,
}

impl Graph {
    pub(crate) fn members(&self, id: NodeId, assumed: &Cfg) -> Result<Members<'_>, Fork> {
        let mut members = Members::default();
        members.add(self, id, "", assumed)?;
        Ok(members)
    }

    /// Whether some variant of a flattened enum has this key.
    pub(crate) fn variant_has_key(
        &self,
        id: NodeId,
        key: &str,
        assumed: &Cfg,
    ) -> Result<bool, Fork> {
        let mut pending = vec![id];
        let mut seen = BTreeSet::new();
        while let Some(id) = pending.pop() {
            let (keys, variants) = match &self[id].json {
                _ if !seen.insert(id) => continue,
                Json::Untagged(variants) => (Vec::new(), &variants[..]),
                Json::Enum(Enum { tagging, variants }) => match tagging {
                    Tagging::External => (variants.iter().map(|it| &it.name).collect(), &[][..]),
                    Tagging::Internal { tag } => (vec![tag], &variants[..]),
                    Tagging::Adjacent { tag, content } => (vec![tag, content], &[][..]),
                },
                _ => continue,
            };
            if keys.iter().any(|own| *own == key) {
                return Ok(true);
            }
            for content in variants.iter().filter_map(|variant| variant.content) {
                let members = self.members(content, assumed)?;
                if members.fields.iter().any(|member| member.field.name == key) {
                    return Ok(true);
                }
                pending.extend(members.others.iter().map(|(id, _)| *id));
            }
        }
        Ok(false)
    }
}

impl<'g> Members<'g> {
    /// Adds the keys of `id`, which is the whole object or the content of `variants`.
    pub(crate) fn add(
        &mut self,
        graph: &'g Graph,
        id: NodeId,
        variants: &str,
        assumed: &Cfg,
    ) -> Result<(), Fork> {
        let mut pending = vec![(id, None, 0)];
        while let Some((id, group, flattens)) = pending.pop() {
            let id = graph.unwrapped(id, assumed)?;
            if !self.added.insert(id) {
                continue;
            }
            match &graph[id].json {
                Json::Null => {}
                Json::Optional(inner) => pending.push((*inner, Some(id), flattens)),
                Json::Map { key, value } => self.add_map(Some(*key), *value),
                Json::Any => self.add_map(None, id),
                Json::Object(object) => {
                    // A flattened struct is given only its own keys, unless it has a `flatten` itself.
                    let sees_all = flattens == 0 || !object.flattened.is_empty();
                    self.denies_unknown |= object.denies_unknown && sees_all;
                    let stays_unknown = flattens + usize::from(!object.flattened.is_empty()) > 1
                        || self.rest.is_some();
                    self.unread.extend(&object.unread);
                    self.fields.extend(object.fields.iter().map(|field| Member {
                        field,
                        group,
                        is_flattened: flattens > 0 || !variants.is_empty(),
                        stays_unknown,
                        variants: variants.to_owned(),
                    }));
                    pending
                        .extend(object.flattened.iter().rev().map(|&it| (it, group, flattens + 1)));
                }
                _ => self.others.push((id, group.is_some())),
            }
        }
        // Enums are told apart by their tags, so their order makes no odds.
        self.others.sort_by_key(|&(id, _)| match &graph[id].json {
            Json::Enum(Enum {
                tagging: Tagging::Internal { tag } | Tagging::Adjacent { tag, .. },
                ..
            }) => Some(tag),
            _ => None,
        });
        Ok(())
    }

    fn add_map(&mut self, keys: Option<NodeId>, values: NodeId) {
        self.rest_keys = keys;
        self.rest = Some(values);
        self.maps += 1;
    }
}
