//! The filters and fields that several statements on deliveries and lanes share.

use mongodb::ClientSession;
use mongodb::bson::{Document, doc};

use super::DELIVERIES;
use super::access::{aggregate, bytes, integer, text};
use crate::store::{Candidate, Claim, HELD, Known, Result, RoutingKey};

pub(super) fn among(queue: &str, lanes: &[String]) -> Document {
    let ids: Vec<_> = lanes.iter().map(|lane| lane_id(queue, lane)).collect();
    doc! { "_id": { "$in": ids } }
}

pub(super) fn known(Known { kinds, events }: Known<'_>) -> Document {
    doc! { "kind": { "$in": kinds }, "$or": [{ "needs": null }, { "needs": { "$in": events } }] }
}

/// The ready deliveries that are known, and that have no unknown or held one ahead of them on their lanes.
pub(super) async fn runnable(
    session: &mut ClientSession,
    queue: &str,
    all: Known<'_>,
) -> Result<Document> {
    let unknown =
        doc! { "state": "ready", "queue": queue, "lane": { "$ne": null }, "$nor": [known(all)] };
    let held = doc! { "state": "waiting", "due_at": HELD, "queue": queue, "lane": { "$ne": null } };
    // A held delivery blocks all of its lane.
    let first = doc! { "$cond": [{ "$eq": ["$state", "waiting"] }, 0_i64, "$_id"] };
    let stages = vec![
        doc! { "$match": { "$or": [unknown, held] } },
        doc! { "$group": { "_id": "$lane", "first": { "$min": first } } },
    ];
    let firsts = aggregate(session, DELIVERIES, stages).await?;
    let mut filter = doc! { "state": "ready", "queue": queue };
    filter.extend(known(all));
    if !firsts.is_empty() {
        let blocked = firsts.iter().map(
            |first| doc! { "lane": text(first, "_id"), "_id": { "$gt": integer(first, "first") } },
        );
        filter.insert("$nor", blocked.collect::<Vec<_>>());
    }
    Ok(filter)
}

pub(super) fn candidate(document: &Document) -> Candidate {
    Candidate {
        id: integer(document, "_id"),
        lane: lane(document),
        kind: text(document, "kind"),
        needs: document.get_str("needs").ok().map(String::from),
        bytes: bytes(document),
        is_waiting: text(document, "state") == "waiting",
        is_held: integer(document, "due_at") == HELD,
    }
}

/// The retries that wait on some lanes.
pub(super) fn retries(queue: &str, lanes: &[String]) -> Document {
    doc! { "state": "waiting", "queue": queue, "lane": { "$in": lanes }, "attempts": { "$gt": 0 } }
}

/// One filter for each run of claims that have one token.
pub(super) fn all_claimed(claims: &[Claim]) -> Vec<Document> {
    let runs = Claim::by_token(claims).into_iter();
    runs.map(|(ids, token)| doc! { "_id": { "$in": ids }, "token": token }).collect()
}

pub(super) fn claimed(claim: &Claim) -> Document {
    doc! { "_id": claim.id, "token": &*claim.token }
}

pub(super) fn freed(state: &str) -> Document {
    doc! { "state": state, "node": null, "token": null }
}

pub(super) fn routed(it: &RoutingKey, lane: Option<&str>) -> Document {
    doc! { "queue": &it.queue, "keyed_by": &it.keyed_by, "chain": &it.chain, "name": &it.name, "kind": it.kind(), "lane": lane }
}

/// A queue's name has no space in it.
pub(super) fn lane_id(queue: &str, lane: &str) -> String {
    format!("{queue} {lane}")
}

pub(super) fn routing(it: &Document) -> RoutingKey {
    RoutingKey {
        queue: text(it, "queue"),
        keyed_by: text(it, "keyed_by"),
        chain: text(it, "chain"),
        name: text(it, "name"),
    }
}

pub(super) fn lane(document: &Document) -> Option<String> {
    document.get_str("lane").ok().map(String::from)
}
