//! Works out each profile: which queue every chain runs on, and with what settings.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Discovery;
use super::model::{Chain, ChainId, MessageId, Model, Order, Placement, Profile, Queue};
use crate::config::{self, Delivery, Layer, Partition};
use crate::diagnostic::closest;
use crate::diagnostic::errors::{BATCH_WITHOUT_HANDLER, DUPLICATE_NAME, INVALID_CONFIG};
use crate::ident::upper_camel;
use crate::source::Name;

pub(crate) const DEFAULT: &str = "default";

const BATCH_SIZE: usize = 100;
const BATCH_WAIT: Duration = Duration::from_millis(250);
const CAPACITY: usize = 10_000;
const CONCURRENCY: usize = 16;
const RETRY: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];
const TIMEOUT: Duration = Duration::from_secs(60);

/// The base settings, with perhaps one profile's on top.
#[derive(Clone, Default)]
struct Settings<'c> {
    multi_node: bool,
    queues: BTreeMap<&'c str, config::Queue>,
    listed_on: BTreeMap<MessageId, &'c str>,
    batches: BTreeMap<MessageId, Tuning<'c>>,
}

#[derive(Clone, Copy, Default)]
struct Tuning<'c> {
    size: Option<usize>,
    wait: Option<Duration>,
    queue: Option<&'c Name>,
}

impl<'c> Discovery<'c, '_> {
    pub(super) fn add_profiles(&mut self) {
        let config = self.config;
        let base = self.overlay(Settings::default(), &config.base);
        self.add_profile(DEFAULT, &base);
        let mut variants = BTreeSet::from([upper_camel(DEFAULT)]);
        for (name, layer) in &config.profiles {
            if !variants.insert(upper_camel(&name.text)) {
                let message =
                    format!("two profiles would be `Profile::{}`", upper_camel(&name.text));
                self.errors.push(DUPLICATE_NAME.at(&name.span, message).help("rename this one"));
            }
            let settings = self.overlay(base.clone(), layer);
            self.add_profile(&name.text, &settings);
        }
        self.check_queue_names();
        self.check_key_tables();

        let model = &mut self.model;
        for (id, message) in queued(model) {
            let durable =
                || model.profiles.iter().map(|it| it.queues[&it.placements[id].queue].durable);
            let chain = &model.chains[id];
            let mut siblings = model.messages[message].chains.iter().map(|&it| &model.chains[it]);
            let is_shared = chain.is_batch()
                && siblings.any(|it| !it.is_batch() && it.cfg.overlaps(&chain.cfg));
            let flags = (durable().any(|it| it), is_shared && durable().any(|it| !it));
            (model.chains[id].is_stored, model.chains[id].is_cloned) = flags;
        }
    }

    /// The messages that `names` mean. A name that means none is reported.
    pub(super) fn find_messages<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n Name>,
    ) -> Vec<(MessageId, &'n Name)> {
        let find = |name| {
            self.find_message(name)
                .map(|id| (id, name))
                .map_err(|error| self.errors.push(error))
                .ok()
        };
        names.into_iter().filter_map(find).collect()
    }

    pub(super) fn queue_with(&self, delivery: &Delivery) -> Queue {
        Queue {
            durable: delivery.durable.unwrap_or(self.config.store.is_some()),
            order: Order::None,
            concurrency: CONCURRENCY,
            capacity: CAPACITY,
            retry: delivery.retry.clone().unwrap_or_else(|| RETRY.to_vec()),
            timeout: delivery.timeout.unwrap_or(TIMEOUT),
        }
    }

    fn overlay(&mut self, mut settings: Settings<'c>, layer: &'c Layer) -> Settings<'c> {
        settings.multi_node = layer.multi_node.unwrap_or(settings.multi_node);
        let mut listed: BTreeMap<MessageId, (&str, &Name)> = BTreeMap::new();
        for queue in &layer.queues {
            let name = queue.name.text.as_str();
            let merged = settings
                .queues
                .get(name)
                .map_or_else(|| queue.clone(), |base| base.overlaid_with(queue));
            settings.queues.insert(name, merged);
            let Some(messages) = &queue.messages else { continue };
            settings.listed_on.retain(|_, on| *on != name);
            for (message, place) in self.find_messages(messages) {
                if let Some((other, first)) =
                    listed.insert(message, (name, place)).filter(|(on, _)| *on != name)
                {
                    let error = INVALID_CONFIG
                        .at(&place.span, format!("`{place}` is listed on two queues"));
                    self.errors.push(
                        error
                            .label(format!("on `{name}`"))
                            .related(&first.span, format!("and on `{other}`")),
                    );
                }
            }
        }
        settings.listed_on.extend(listed.into_iter().map(|(message, (queue, _))| (message, queue)));

        let mut tuned = BTreeSet::new();
        for batch in &layer.batches {
            let Some(message) = self.find_element(&batch.element) else { continue };
            if !tuned.insert(message) {
                let message = format!("`{}` has a `[batch]` table already", batch.element);
                self.errors.push(INVALID_CONFIG.at(&batch.element.span, message));
            }
            let tuning = settings.batches.entry(message).or_default();
            let queue = batch.queue.as_ref().or(tuning.queue);
            *tuning = Tuning {
                size: batch.size.or(tuning.size),
                wait: batch.wait.or(tuning.wait),
                queue,
            };
        }
        settings
    }

    fn find_element(&mut self, name: &Name) -> Option<MessageId> {
        let ty = self.find_type(name).map_err(|error| self.errors.push(error)).ok()?;
        let model = &self.model;
        let is_batched = |id: &MessageId| {
            model.messages[*id].chains.iter().any(|&it| model.chains[it].is_batch())
        };
        model.message_ids.get(&ty).copied().filter(is_batched).or_else(|| {
            let error =
                BATCH_WITHOUT_HANDLER.at(&name.span, format!("`{name}` has no batch handler"));
            let help = format!(
                "add a handler that takes `&[{ty:#}]`; for a `Batcher`, name its `Item` here"
            );
            self.errors.push(error.help(help));
            None
        })
    }

    fn add_profile(&mut self, name: &str, settings: &Settings<'c>) {
        let mut queues =
            BTreeMap::from([(DEFAULT.to_owned(), self.queue(settings.queues.get(DEFAULT)))]);
        let mut placements = Vec::new();
        for (id, message) in queued(&self.model) {
            let chain = &self.model.chains[id];
            let tuning = settings.batches.get(&message).copied().unwrap_or_default();
            let batch = chain
                .is_batch()
                .then(|| (tuning.size.unwrap_or(BATCH_SIZE), tuning.wait.unwrap_or(BATCH_WAIT)));
            let queue = self.queue_of(chain, message, settings, tuning);
            let table = settings.queues.get(queue.as_str());
            queues.entry(queue.clone()).or_insert_with(|| self.queue(table));
            let key = table.and_then(|table| self.key(message, table));
            let is_pinned = batch.is_some() && tuning.queue.is_some();
            placements.push(Placement { queue, is_pinned, key, batch });
        }
        let (name, multi_node) = (name.to_owned(), settings.multi_node);
        self.model.profiles.push(Profile { name, multi_node, queues, placements });
    }

    fn queue_of(
        &self,
        chain: &Chain,
        message: MessageId,
        settings: &Settings<'c>,
        tuning: Tuning<'c>,
    ) -> String {
        let listed = settings.listed_on.get(&message).copied().unwrap_or(DEFAULT);
        match tuning.queue {
            _ if !chain.is_batch() => listed.to_owned(),
            Some(named) => named.text.clone(),
            None if self.queue(settings.queues.get(listed)).order != Order::None => {
                listed.to_owned()
            }
            None => format!("{}_batch", self.model.messages[message].name),
        }
    }

    fn queue(&self, table: Option<&config::Queue>) -> Queue {
        let Some(table) = table else { return self.queue_with(&Delivery::default()) };
        let order = match (&table.partition, table.sequential) {
            (_, Some(true)) => Order::Sequential,
            (None | Some(Partition::Off), _) => Order::None,
            (Some(_), _) => Order::Partitioned,
        };
        Queue {
            order,
            concurrency: table.concurrency.unwrap_or(CONCURRENCY),
            capacity: table.capacity.unwrap_or(CAPACITY),
            ..self.queue_with(&table.delivery)
        }
    }

    /// A slip in a queue's name would make a new queue, without the order of the one that was meant.
    fn check_queue_names(&mut self) {
        let (config, model) = (self.config, &self.model);
        let in_use: BTreeSet<_> =
            model.profiles.iter().flat_map(|it| it.queues.keys()).map(String::as_str).collect();
        let base = config.base.queues.iter().map(|queue| queue.name.text.as_str());
        let known: Vec<_> =
            base.chain(in_use.iter().copied()).collect::<BTreeSet<_>>().into_iter().collect();
        for queue in config
            .layers()
            .skip(1)
            .flat_map(|layer| &layer.queues)
            .filter(|it| it.messages.is_none())
        {
            let name = &queue.name;
            if !known.contains(&name.text.as_str()) {
                let error = INVALID_CONFIG
                    .at(&name.span, format!("there is no queue `{name}` to override"));
                self.errors.push(error.suggest(&name.text, &known));
            }
        }

        let declared =
            config.layers().flat_map(|layer| &layer.queues).map(|queue| queue.name.text.as_str());
        let declared: Vec<_> = declared.chain([DEFAULT]).collect();
        for name in config
            .layers()
            .flat_map(|layer| &layer.batches)
            .filter_map(|batch| batch.queue.as_ref())
        {
            if let Some(close) =
                closest(&name.text, &declared).filter(|_| !declared.contains(&name.text.as_str()))
            {
                let error = INVALID_CONFIG.at(&name.span, format!("there is no queue `{name}`"));
                let help =
                    format!("did you mean `{close}`? For a queue of its own, add `[queue.{name}]`");
                self.errors.push(error.help(help));
            }
        }
    }
}

fn queued(model: &Model) -> Vec<(ChainId, MessageId)> {
    model.queued().map(|(id, _, message)| (id, message)).collect()
}
