//! Gives types their nodes. A scanned type is queued, so that a cycle or a long chain needs no stack.

use std::collections::{BTreeMap, HashMap};

use super::derive::Derive;
use super::{Direction, Graph, Json, Node, NodeId, Opaque};
use crate::cfg::Cfg;
use crate::index::syntax::Attribute;
use crate::index::ty::{Path, Ty, Written};
use crate::index::{Definition, Fork, Namespace, Resolver};

/// How many forms of one generic type are read. One that nests itself deeper and deeper has no end.
const INSTANCE_LIMIT: usize = 10_000;
/// How many parts one such form may have.
const PART_LIMIT: usize = 128;

pub(crate) struct Reader<'r, 'a> {
    pub(super) resolver: &'r Resolver<'a>,
    graph: Graph,
    scanned: BTreeMap<(Ty, Direction), NodeId>,
    instances: HashMap<Path, usize>,
    pending: Vec<(NodeId, Ty)>,
}

impl<'r, 'a> Reader<'r, 'a> {
    pub(crate) fn new(resolver: &'r Resolver<'a>) -> Self {
        Self {
            resolver,
            graph: Graph::default(),
            scanned: BTreeMap::new(),
            instances: HashMap::new(),
            pending: Vec::new(),
        }
    }

    /// The node of a type. It is whole once [`Self::finish`] has run.
    pub(crate) fn node(&mut self, ty: &Ty, direction: Direction) -> NodeId {
        let span = ty.path().and_then(|_| self.resolver.definition_span(ty));
        let (Some(path), Some(span)) = (ty.path(), span) else {
            let json = self.unscanned(ty, direction);
            return self.graph.0.push_and_get_key(Node {
                json,
                ty: Some(ty.clone()),
                span: None,
                direction,
            });
        };
        let key = (ty.clone(), direction);
        if let Some(&known) = self.scanned.get(&key) {
            return known;
        }
        let json = opaque(ty, "its type arguments are past the generator's limits");
        let node = Node { json, ty: Some(ty.clone()), span: Some(span.clone()), direction };
        let id = self.graph.0.push_and_get_key(node);
        self.scanned.insert(key, id);
        let instances = self.instances.entry(path.clone()).or_default();
        *instances += 1;
        if *instances <= INSTANCE_LIMIT && ty.walk().count() <= PART_LIMIT {
            self.pending.push((id, ty.clone()));
        }
        id
    }

    pub(crate) fn finish(mut self) -> Graph {
        while let Some((id, ty)) = self.pending.pop() {
            self.graph.0[id].json = self.define(&ty, self.graph[id].direction);
        }
        self.graph
    }

    /// Whether a type may have the trait. One that is not scanned is presumed to.
    pub(crate) fn has_trait(&self, ty: &Ty, direction: Direction) -> bool {
        let definitions = self.definitions(ty);
        definitions.is_empty()
            || definitions.into_iter().any(|it| self.derive(it, direction).is_some())
            || self.resolver.implements(ty, trait_name(direction))
    }

    /// A node that no type has to itself.
    pub(super) fn part(&mut self, json: Json, direction: Direction) -> NodeId {
        self.graph.0.push_and_get_key(Node { json, ty: None, span: None, direction })
    }

    fn definitions(&self, ty: &Ty) -> Vec<Definition<'r, 'a>> {
        ty.path().map(|path| self.resolver.definitions(path)).unwrap_or_default()
    }

    fn define(&mut self, ty: &Ty, direction: Direction) -> Json {
        let name = trait_name(direction);
        // A type that is stored has its derive, whatever the condition on that.
        let definitions: Vec<_> = (self.definitions(ty).into_iter())
            .map(|definition| (definition, self.derive(definition, direction)))
            .map(|(it, derive)| (it, derive.map_or(Cfg::ALWAYS, |it| it.cfg.clone()), derive))
            .map(|(it, cfg, derive)| (it, cfg.and(&it.entry.cfg), derive.is_some()))
            .collect();
        let present = Cfg::any(definitions.iter().map(|(_, cfg, _)| cfg.clone()));
        let cases = Fork::explore(&present, |assumed| {
            for &(definition, ref cfg, is_derived) in &definitions {
                if !Fork::decide(assumed, cfg)? {
                    continue;
                }
                return match (definition.entry.in_macro, is_derived) {
                    (Some(_), _) => Ok(opaque(ty, "it is defined inside a macro")),
                    (None, false) => Ok(opaque(ty, &format!("its `{name}` is not serde's derive"))),
                    _ => Derive { reader: self, definition, ty, direction, assumed }.json(),
                };
            }
            Ok(opaque(ty, "no build has it"))
        });
        match cases.map(<[_; 1]>::try_from) {
            Some(Ok([(_, only)])) => only,
            Some(Err(cases)) if !cases.is_empty() => Json::Conditional(
                cases.into_iter().map(|(cfg, json)| (cfg, self.part(json, direction))).collect(),
            ),
            _ => opaque(ty, "it depends on too many conditions"),
        }
    }

    /// The `derive` attribute that has serde's trait, under any name.
    fn derive(
        &self,
        Definition { entry, .. }: Definition<'_, 'a>,
        direction: Direction,
    ) -> Option<&'a Attribute> {
        let name = trait_name(direction);
        let is_serdes = |written: &Written| {
            let meanings = self.resolver.meanings(entry.module, written, Namespace::Macro);
            let is_it = |path: &Path| path.name() == name && path.segments[0] != "rkyv";
            meanings.iter().any(is_it) || (meanings.is_empty() && written.last() == name)
        };
        entry.item.attributes.named("derive").find(|derive| derive.paths.iter().any(is_serdes))
    }
}

fn trait_name(direction: Direction) -> &'static str {
    if direction == Direction::Written { "Serialize" } else { "Deserialize" }
}

pub(super) fn opaque(ty: &Ty, why: &str) -> Json {
    Json::Opaque(Opaque { path: ty.to_string(), why: why.to_owned() })
}
