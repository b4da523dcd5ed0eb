//! The keys of one JSON object, from all the types that are flattened into it.

use std::collections::BTreeSet;

use super::{Field, Graph, Json, NodeId};
use crate::cfg::Cfg;
use crate::index::Fork;

#[derive(Clone, Default)]
pub(crate) struct Members<'g> {
    pub(crate) fields: Vec<Member<'g>>,
    pub(crate) unread: Vec<&'g Field>,
    /// The values of a map that has all other keys.
    pub(crate) rest: Option<NodeId>,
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
    /// Whether serde reads it and still counts its key as unknown. It does so under two `flatten`s.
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
                Json::Map { value, .. } => self.rest = Some(*value),
                Json::Any => self.rest = Some(id),
                Json::Object(object) => {
                    // A flattened struct is given only its own keys, unless it has a `flatten` itself.
                    let sees_all = flattens == 0 || !object.flattened.is_empty();
                    self.denies_unknown |= object.denies_unknown && sees_all;
                    self.unread.extend(&object.unread);
                    self.fields.extend(object.fields.iter().map(|field| Member {
                        field,
                        group,
                        is_flattened: flattens > 0 || !variants.is_empty(),
                        stays_unknown: flattens + usize::from(!object.flattened.is_empty()) > 1,
                        variants: variants.to_owned(),
                    }));
                    pending
                        .extend(object.flattened.iter().rev().map(|&it| (it, group, flattens + 1)));
                }
                _ => self.others.push((id, group.is_some())),
            }
        }
        Ok(())
    }
}
