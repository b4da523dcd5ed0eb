//! Endpoints of an aggregate, and of a saga's messages.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use wolverine::{Documents, Event, EventsToAppend, Reply};

use support::Trace;

#[wolverine::aggregate]
#[wolverine::projection(stream = Ticket)]
#[derive(Default, Serialize, Deserialize)]
pub struct Ticket {
    votes: u32,
}

impl Ticket {
    pub fn apply(&mut self, _: &Voted) {
        self.votes += 1;
    }
}

#[derive(Serialize, Deserialize, Event)]
pub struct Voted;

#[derive(Deserialize)]
pub struct NewTicket {
    pub ticket_id: u32,
}

#[derive(Deserialize)]
pub struct Precondition {
    pub expected_version: Option<i32>,
}

#[derive(Serialize, Deserialize)]
pub struct Tally {
    pub id: u32,
}

#[wolverine::post("/tickets")]
pub fn open(_: Json<NewTicket>, _: Option<&Ticket>) -> (EventsToAppend, StatusCode) {
    (Voted.into(), StatusCode::CREATED)
}

#[wolverine::post("/boards/{board}/tickets/{number}/votes", id = "number")]
pub fn vote(
    Path((_, id)): Path<(String, u32)>,
    _: Query<Precondition>,
    ticket: &Ticket,
) -> (EventsToAppend, Reply<u32>, Tally) {
    (Voted.into(), Reply(ticket.votes + 1), Tally { id })
}

#[wolverine::get("/tickets/{id}")]
pub fn read(ticket: &Ticket) -> Json<u32> {
    Json(ticket.votes)
}

#[wolverine::get("/snapshots/{id}")]
pub async fn snapshot(
    Path(id): Path<u32>,
    documents: &mut Documents<'_>,
) -> Result<Option<Json<Ticket>>, wolverine::Error> {
    Ok(documents.load(id).await?.map(Json))
}

#[wolverine::get("/ticket-count")]
#[wolverine::read_only]
pub async fn count(db: &mut sqlx::SqliteConnection) -> sqlx::Result<Json<i64>> {
    Ok(Json(sqlx::query_scalar("select count(*) from wolverine_documents").fetch_one(db).await?))
}

/// Has the one writer's turn for as long as the test wants.
#[wolverine::post("/maintenance")]
pub async fn maintain(_: &mut sqlx::SqliteConnection, trace: &Trace) {
    trace.pass("maintaining").await;
}

#[wolverine::saga]
#[derive(Serialize, Deserialize)]
pub struct Count(u32);

impl Count {
    pub fn start(_: &Tally) -> Self {
        Self(1)
    }

    pub fn handle(&mut self, _: &Tally) {
        self.0 += 1;
    }

    pub fn after_commit(&self, trace: &Trace) {
        trace.note(self.0.to_string());
    }
}

#[cfg(test)]
mod tests {
    use crate::server::Server;

    #[tokio::test]
    async fn an_aggregate_is_found_by_the_path_or_the_body() {
        let server = Server::start().await;
        assert_eq!(server.ask("GET /tickets/7", "").await.status, 404);
        assert_eq!(server.ask("POST /tickets", r#"{"ticket_id": 7}"#).await.status, 201);
        let vote = "POST /boards/main/tickets/007/votes?expected_version=1";
        assert_eq!(server.ask(vote, "").await.body, "2");
        assert_eq!(server.ask(vote, "").await.status, 409);
        let negative = server.ask(&vote.replace("=1", "=-1"), "").await;
        assert_eq!(negative.status, 400);
        assert!(negative.body.contains("-1 is not a whole number from 0 up"), "{}", negative.body);

        assert_eq!(server.ask("GET /tickets/7", "").await.body, "2");
        assert_eq!(server.ask("GET /snapshots/7", "").await.body, r#"{"votes":2}"#);
        assert_eq!(server.ask("GET /tickets/7?access_token=acme", "").await.status, 404);
        assert_eq!(server.ask(&format!("GET /tickets/{}", "7".repeat(201)), "").await.status, 400);
    }

    #[tokio::test]
    async fn endpoints_that_write_nothing_do_not_wait_for_the_writer() {
        let server = Server::start().await;
        server.ask("POST /tickets", r#"{"ticket_id": 7}"#).await;
        server.trace.hold("maintaining");
        let read = async {
            server.trace.until("maintaining", 1).await;
            for (path, body) in
                [("tickets/7", "1"), ("snapshots/7", r#"{"votes":1}"#), ("ticket-count", "1")]
            {
                assert_eq!(server.ask(&format!("GET /{path}"), "").await.body, body);
            }
            assert!(server.app.document::<super::Ticket>(7).await.unwrap().is_some());
            server.trace.release("maintaining");
        };
        assert_eq!(tokio::join!(server.ask("POST /maintenance", ""), read).0.status, 204);
    }

    #[tokio::test]
    async fn two_racing_requests_both_reach_one_saga() {
        let server = Server::start().await;
        server.ask("POST /tickets", r#"{"ticket_id": 7}"#).await;
        let vote = || server.ask("POST /boards/main/tickets/7/votes", "");
        let (first, second) = tokio::join!(vote(), vote());
        assert_eq!((first.status, second.status), (200, 200));
        let mut log = server.log().await;
        log.sort();
        assert_eq!(log, ["1", "2"]);
    }
}
