//! Finds the field that partitions a message, and checks that the glue can read it.

use super::Discovery;
use super::fields::has_field;
use super::model::{Key, MessageId};
use crate::config::{self, Partition};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{INVALID_CONFIG, MISSING_PARTITION_KEY};
use crate::index::ty::Ty;
use crate::source::Name;

impl Discovery<'_, '_> {
    /// The key of `message` on `queue`, if that is partitioned.
    pub(super) fn key(&mut self, message: MessageId, queue: &config::Queue) -> Option<Key> {
        let ty = &self.model.messages[message].ty;
        let field = match queue.partition.as_ref()? {
            Partition::Off => return None,
            Partition::Field(field) => Ok(field),
            Partition::PerMessage(span, pairs) => {
                let own = pairs
                    .iter()
                    .find(|(name, _)| self.find_message(name).is_ok_and(|it| it == message));
                own.map(|(_, field)| field).ok_or_else(|| {
                    let error = MISSING_PARTITION_KEY
                        .at(span, format!("this table has no field for `{ty:#}`"));
                    error.label(format!("`{ty:#}` runs on the queue `{}`", queue.name))
                })
            }
        };
        field
            .and_then(|field| self.read_field(ty, field, &queue.name))
            .map_err(|error| self.errors.push(error))
            .ok()
    }

    fn read_field(&self, ty: &Ty, wanted: &Name, queue: &Name) -> Result<Key, Diagnostic> {
        let (resolver, mut types) = (self.resolver, Vec::new());
        for definition in ty.path().map(|path| resolver.definitions(path)).unwrap_or_default() {
            let fields = definition.def.fields();
            let partitions = format!("this partitions the queue `{queue}`");
            let forms = fields.iter().filter(|field| field.name.text == wanted.text);
            if !has_field(resolver, ty, &wanted.text)
                .map_err(|it| it.related(&wanted.span, &partitions))?
            {
                let names: Vec<_> = fields.iter().map(|field| &field.name.text).collect();
                let error = MISSING_PARTITION_KEY
                    .at(&wanted.span, format!("`{ty:#}` has no field `{wanted}`"));
                let error = error
                    .label(partitions)
                    .related(&definition.def.name.span, "it is defined here");
                let table = format!(
                    "to name a field for each message: `partition_by = {{ {ty:#} = \"..\", .. }}`"
                );
                return Err(error.suggest(&wanted.text, &names).help(table));
            }
            types.extend(forms.flat_map(|field| resolver.resolve_part(definition, ty, &field.ty)));
        }
        types.sort();
        types.dedup();
        // A key whose type depends on `cfg` is like no key but one that has the same forms.
        let ty = if types.len() > 1 { Some(Ty::Tuple(types)) } else { types.pop() };
        Ok(Key { field: wanted.text.clone(), ty: ty.filter(|it| it.problems().next().is_none()) })
    }

    /// A table of keys does not put its messages on the queue, though it may look as if it did.
    pub(super) fn check_key_tables(&mut self) {
        for queue in self.config.layers().flat_map(|layer| &layer.queues) {
            let Some(Partition::PerMessage(_, pairs)) = &queue.partition else { continue };
            for (message, name) in self.find_messages(pairs.iter().map(|(name, _)| name)) {
                let chains = &self.model.messages[message].chains;
                let mut placements = self
                    .model
                    .profiles
                    .iter()
                    .flat_map(|it| chains.iter().map(|&chain| &it.placements[chain]));
                if !placements.any(|placement| placement.queue == queue.name.text) {
                    let error = INVALID_CONFIG
                        .at(&name.span, format!("`{name}` is not on the queue `{}`", queue.name));
                    self.errors.push(error.help("list it in the queue's `messages`"));
                }
            }
        }
    }
}
