//! Tells what the generator found, from the same model that the glue is made of.

#[cfg(feature = "cli")]
pub(crate) mod mermaid;
#[cfg(feature = "cli")]
pub(crate) mod query;
mod text;

use serde::Serialize;

use crate::cfg::Cfg;
use crate::chain::frames::{self, Frames};
use crate::discover::model::{self, ChainId, Kind, Order, Phase};
use crate::lint::App;

/// An app's chains, frames, batch mappings and routes.
///
/// It displays as `wolverine describe` prints it, and serializes as `describe --format json` does.
#[derive(Clone, Debug, Serialize)]
pub struct Model {
    version: u32,
    handled: Vec<String>,
    batches: Vec<Batch>,
    chains: Vec<Chain>,
    routes: Vec<Route>,
    /// The answer to `describe NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct Batch {
    element: String,
    batch: String,
    queue: String,
}

#[derive(Clone, Debug, Serialize)]
struct Chain {
    name: String,
    kind: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cfg: Option<String>,
    frames: Vec<Frame>,
    /// Where it runs, in words: in the base settings, and then in each profile that differs.
    #[serde(skip)]
    places: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct Frame {
    phase: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cfg: Option<String>,
    /// What the text says beside the target.
    #[serde(skip)]
    remark: String,
}

#[derive(Clone, Debug, Serialize)]
struct Route {
    name: String,
    messages: Vec<String>,
}

impl Model {
    pub(crate) fn of(app: App<'_>) -> Self {
        Self::of_chains(app, &(0..app.model.chains.len()).collect::<Vec<_>>())
    }

    fn of_chains(app: App<'_>, ids: &[ChainId]) -> Self {
        let model = app.model;
        let element = |id: ChainId| model.message_of(&model.chains[id]).ty.to_string();
        let mut handled: Vec<_> = ids.iter().map(|&id| element(id)).collect();
        handled.dedup();
        let batches = ids.iter().filter(|&&id| model.chains[id].is_batch()).map(|&id| Batch {
            element: element(id),
            batch: model.subject_of(&model.chains[id]).to_string(),
            queue: model.profiles[0].placements[id].queue.clone(),
        });
        let routes = model.routes.iter().map(|route| Route {
            name: route.name.text.clone(),
            messages: route.messages.iter().map(|&id| model.messages[id].ty.to_string()).collect(),
        });
        let chains = ids.iter().map(|&id| chain(app, id)).collect();
        Self {
            version: 1,
            handled,
            batches: batches.collect(),
            chains,
            routes: routes.collect(),
            notes: Vec::new(),
        }
    }
}

fn chain(app: App<'_>, id: ChainId) -> Chain {
    let (chain, frames) = (&app.model.chains[id], &app.plan.chains[id]);
    let base = place(&app.model.profiles[0], id);
    let others =
        app.model.profiles.iter().map(|it| (&it.name, place(it, id))).filter(|(_, it)| *it != base);
    let others: Vec<_> =
        others.map(|(name, place)| format!("{place}, in profile `{name}`")).collect();
    Chain {
        name: chain.name.clone(),
        kind: if chain.is_batch() { "batch" } else { "message" },
        message: app.model.subject_of(chain).to_string(),
        cfg: condition(&chain.cfg, &Cfg::ALWAYS),
        frames: frames.iter().map(|(phase, it)| frame(app, chain, frames, phase, it)).collect(),
        places: std::iter::once(base).chain(others).collect(),
    }
}

fn place(profile: &model::Profile, chain: ChainId) -> String {
    let placement = &profile.placements[chain];
    let queue = &profile.queues[&placement.queue];
    let mut traits = vec![if queue.durable { "durable" } else { "in memory" }.to_owned()];
    traits.extend((queue.order == Order::Sequential).then(|| "sequential".into()));
    traits.extend(placement.key.iter().map(|key| format!("partitioned by `{}`", key.field)));
    traits.extend(
        placement
            .batch
            .map(|(size, wait)| format!("up to {size} in {}", humantime::format_duration(wait))),
    );
    format!("{} ({})", placement.queue, traits.join(", "))
}

fn frame(
    app: App<'_>,
    chain: &model::Chain,
    frames: &Frames,
    phase: Phase,
    frame: &frames::Frame,
) -> Frame {
    let bare =
        Frame { phase: phase.name(), call: None, provider: None, cfg: None, remark: String::new() };
    let of_provider = |id: usize, remark: &str| Frame {
        provider: Some(app.config.providers[id].name.text.clone()),
        cfg: frames.session(id).and_then(|session| condition(&session.cfg, &chain.cfg)),
        remark: remark.to_owned(),
        ..bare.clone()
    };
    match *frame {
        frames::Frame::Split(_) => {
            let batcher =
                if let Kind::Custom(batcher) = &chain.kind { Some(&batcher.ty) } else { None };
            Frame { call: batcher.map(|ty| format!("{ty}::batch")), ..bare }
        }
        frames::Frame::Begin(id) => {
            let is_lazy = frames.session(id).is_some_and(|session| session.is_lazy);
            Frame {
                phase: "begin",
                ..of_provider(id, if is_lazy { "if there is an outbox to write" } else { "" })
            }
        }
        frames::Frame::Call(ref call) => {
            let step = &app.model.steps[call.step];
            let sent: Vec<_> = call.sent(step).map(|leaf| format!("{:#}", leaf.ty)).collect();
            let remark =
                if sent.is_empty() { String::new() } else { format!("sends {}", sent.join(", ")) };
            Frame {
                call: Some(step.path.to_string()),
                cfg: condition(&call.cfg, &chain.cfg),
                remark,
                ..bare
            }
        }
        frames::Frame::Guard(id) => of_provider(id, "guard"),
        frames::Frame::SaveOutbox(id) | frames::Frame::Commit(id) => of_provider(id, ""),
        frames::Frame::Flush => bare,
    }
}

fn condition(cfg: &Cfg, context: &Cfg) -> Option<String> {
    Some(cfg.given(context)).filter(|cfg| !cfg.is_always()).map(|cfg| cfg.to_string())
}
