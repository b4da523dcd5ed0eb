//! Says whether a variant of an untagged enum could take a value that was meant for another. In doubt it could.

use crate::cfg::Cfg;
use crate::index::Fork;
use crate::json::{Enum, Format, Graph, Json, Members, NodeId, Tagging};

/// How far into two values it looks for a difference.
const DEPTH: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Overlap<'c> {
    pub(super) writer: &'c Graph,
    pub(super) reader: &'c Graph,
    pub(super) assumed: &'c Cfg,
}

impl Overlap<'_> {
    /// Whether `reader` may take some value that `writer` writes.
    pub(super) fn is_possible(self, writer: NodeId, reader: NodeId) -> bool {
        self.within(writer, reader, DEPTH)
    }

    fn within(self, writer: NodeId, reader: NodeId, depth: usize) -> bool {
        depth == 0 || self.decide(writer, reader, depth - 1).unwrap_or(true)
    }

    fn decide(self, writer: NodeId, reader: NodeId, depth: usize) -> Result<bool, Fork> {
        let writer = self.writer.unwrapped(writer, self.assumed)?;
        let reader = self.reader.unwrapped(reader, self.assumed)?;
        let within = |writer, reader| self.within(writer, reader, depth);
        let members = |graph, id| Graph::members(graph, id, self.assumed);
        Ok(match (&self.writer[writer].json, &self.reader[reader].json) {
            (Json::Any | Json::Opaque(_) | Json::Library(_), _) => true,
            (_, Json::Any | Json::Opaque(_) | Json::Library(_)) => true,
            (Json::Untagged(all), _) => {
                all.iter().flat_map(|it| it.content).any(|it| within(it, reader))
            }
            (_, Json::Untagged(all)) => {
                all.iter().flat_map(|it| it.content).any(|it| within(writer, it))
            }
            (Json::Null | Json::Optional(_), Json::Null | Json::Optional(_))
            | (Json::Bool, Json::Bool) => true,
            (Json::Optional(inner), _) => within(*inner, reader),
            (_, Json::Optional(inner)) => within(writer, *inner),
            (Json::Integer(_), Json::Integer(_))
            | (Json::Integer(_) | Json::Float(_), Json::Float(_)) => true,
            (Json::Integer(_) | Json::Float(_), Json::Text(format)) => format.is_decimal(),
            (Json::Text(a), Json::Text(b)) => {
                let is_loose = |it: &Format| matches!(it.standard, "" | "decimal");
                is_loose(a) || is_loose(b) || a.standard == b.standard
            }
            (Json::Text(_), Json::Enum(it)) | (Json::Enum(it), Json::Text(_)) => {
                it.tagging == Tagging::External && it.variants.iter().any(|it| it.content.is_none())
            }
            (Json::List { .. }, Json::List { .. }) => true,
            (Json::List { item, .. }, Json::Tuple { items, required }) => {
                items[..*required].iter().all(|it| within(*item, *it))
            }
            (Json::Tuple { items, .. }, Json::List { item, .. }) => {
                items.iter().all(|it| within(*it, *item))
            }
            (Json::Tuple { items, .. }, Json::Tuple { items: read, required }) => {
                (*required..=read.len()).contains(&items.len())
                    && items.iter().zip(read).all(|(a, b)| within(*a, *b))
            }
            // serde reads a struct, and an enum with a `tag`, from an array too. It does not do so for a variant's fields.
            (Json::List { .. } | Json::Tuple { .. }, Json::Object(_)) => {
                self.reader[reader].ty.is_some()
            }
            (Json::List { .. } | Json::Tuple { .. }, Json::Enum(it)) => {
                it.tagging != Tagging::External
            }
            (Json::Enum(a), Json::Enum(b)) if a.tagging == b.tagging => {
                let mut read = b.variants.iter();
                read.any(|to| {
                    to.is_other
                        || a.variants.iter().any(|from| to.names().any(|it| it == from.name))
                })
            }
            (Json::Enum(it), Json::Object(_) | Json::Map { .. } | Json::Enum(_)) => {
                it.tagging != Tagging::External || it.variants.iter().any(|it| it.content.is_some())
            }
            (Json::Object(_) | Json::Map { .. }, Json::Enum(it)) => {
                may_have_tag(&members(self.writer, writer)?, it)
            }
            (Json::Object(_) | Json::Map { .. }, Json::Object(_) | Json::Map { .. }) => {
                self.objects(&members(self.writer, writer)?, &members(self.reader, reader)?, depth)?
            }
            _ => false,
        })
    }

    fn objects(
        self,
        written: &Members<'_>,
        read: &Members<'_>,
        depth: usize,
    ) -> Result<bool, Fork> {
        for to in read.fields.iter().filter(|to| to.group.is_none()) {
            if !self.reader.is_optional(to.field, self.assumed)?
                && !to.field.names().any(|name| may_have(written, name))
            {
                return Ok(false);
            }
        }
        let mut always =
            written.fields.iter().filter(|it| it.group.is_none() && !it.field.may_be_absent);
        Ok(always.all(|from| {
            match (
                read.fields.iter().find(|to| to.field.names().any(|it| it == from.field.name)),
                read.rest,
            ) {
                (Some(to), _) => {
                    to.group.is_some() || self.within(from.field.node, to.field.node, depth)
                }
                _ if !read.others.is_empty() => true,
                (_, Some(rest)) => self.within(from.field.node, rest, depth),
                _ => !read.denies_unknown,
            }
        }))
    }
}

fn may_have(written: &Members<'_>, key: &str) -> bool {
    written.rest.is_some()
        || !written.others.is_empty()
        || written.fields.iter().any(|it| it.field.name == key)
}

fn may_have_tag(written: &Members<'_>, read: &Enum) -> bool {
    match &read.tagging {
        Tagging::External => read
            .variants
            .iter()
            .any(|it| it.is_other || it.names().any(|name| may_have(written, name))),
        Tagging::Internal { tag } | Tagging::Adjacent { tag, .. } => may_have(written, tag),
    }
}
