//! Endpoints that write, send, and then answer with an error, spelled in every way.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use sqlx::SqliteConnection;
use wolverine::{Commit, Outcome, OutgoingMessages};

use crate::items::Stored;
use support::Trace;

const DENIED: StatusCode = StatusCode::UNAUTHORIZED;

pub struct Attempts;

impl Attempts {
    pub async fn before(
        db: &mut SqliteConnection,
        outgoing: &mut OutgoingMessages,
    ) -> sqlx::Result<()> {
        outgoing.push(Stored(0));
        sqlx::query("insert into item values (null)").execute(db).await.map(drop)
    }

    pub fn after_commit(trace: &Trace) {
        trace.note("hook");
    }

    pub fn finally(outcome: &Outcome, trace: &Trace) {
        trace.note(format!("finally {outcome:?}"));
    }

    #[wolverine::post("/undone/status")]
    pub fn status() -> StatusCode {
        DENIED
    }

    #[wolverine::post("/undone/tuple")]
    pub fn tuple() -> (Json<u8>, StatusCode) {
        (Json(1), DENIED)
    }

    #[wolverine::post("/undone/opaque")]
    pub fn opaque() -> impl IntoResponse {
        Err::<(), _>(DENIED)
    }

    #[wolverine::post("/undone/response")]
    pub fn response() -> sqlx::Result<Response> {
        Ok(DENIED.into_response())
    }

    #[wolverine::post("/undone/none")]
    pub fn none() -> Option<Json<u8>> {
        None
    }

    #[wolverine::post("/undone/buried")]
    pub fn buried() -> Result<(), Response> {
        Err(Commit(DENIED).into_response())
    }

    #[wolverine::post("/kept/status")]
    pub fn kept_status() -> Commit<StatusCode> {
        Commit(DENIED)
    }

    #[wolverine::post("/kept/tuple")]
    pub fn kept_tuple() -> sqlx::Result<Commit<(StatusCode, Json<u8>)>> {
        Ok(Commit((DENIED, Json(1))))
    }

    #[wolverine::post("/kept/response")]
    pub fn kept_response() -> Response {
        (DENIED, Commit("no")).into_response()
    }

    #[wolverine::post("/kept/error/{password}")]
    pub fn kept_error(
        Path(password): Path<String>,
    ) -> sqlx::Result<Result<Json<u8>, Commit<StatusCode>>> {
        Ok(if password == "right" { Ok(Json(1)) } else { Err(Commit(DENIED)) })
    }

    #[wolverine::post("/kept/result")]
    pub fn kept_result() -> Commit<Result<(), (StatusCode, &'static str)>> {
        Commit(Err((DENIED, "no")))
    }

    #[wolverine::post("/kept/redirect")]
    pub fn redirect() -> Redirect {
        Redirect::to("/")
    }
}

/// Its status comes from a hook, after the handler.
pub struct Late;

impl Late {
    #[wolverine::post("/undone/late")]
    pub async fn insert(db: &mut SqliteConnection) -> sqlx::Result<Json<u8>> {
        sqlx::query("insert into item values (null)").execute(db).await.map(|_| Json(1))
    }

    #[wolverine::allow_lint(effect_before_commit)]
    pub fn after() -> StatusCode {
        DENIED
    }
}

#[wolverine::post("/order/bare")]
pub fn bare_order(outgoing: &mut OutgoingMessages) -> (Stored, impl IntoResponse, Stored) {
    outgoing.push(Stored(1));
    (Stored(2), "sent", Stored(3))
}

#[wolverine::post("/order/optional")]
pub fn optional_order(
    outgoing: &mut OutgoingMessages,
) -> Option<(Stored, impl IntoResponse, OutgoingMessages)> {
    outgoing.push(Stored(1));
    Some((Stored(2), "sent", OutgoingMessages::new().with(Stored(3))))
}

#[wolverine::get("/café/{größe}/menü")]
pub fn menu(Path(size): Path<String>) -> String {
    size
}

#[cfg(test)]
mod tests {
    use crate::server::Server;

    #[tokio::test]
    async fn an_error_response_rolls_back_however_it_is_spelled() {
        let server = Server::start().await;
        let spellings = [
            ("status", 401),
            ("tuple", 401),
            ("opaque", 401),
            ("response", 401),
            ("none", 404),
            ("buried", 500),
        ];
        for (spelling, status) in spellings {
            assert_eq!(server.ask(&format!("POST /undone/{spelling}"), "").await.status, status);
            assert_eq!(server.log().await, ["finally Failed"], "{spelling}");
        }
        assert_eq!(server.ask("POST /undone/tuple", "").await.body, "1");
        assert_eq!(server.ask("POST /undone/late", "").await.status, 401);
        assert_eq!(server.items().await, [0; 0]);
    }

    #[tokio::test]
    async fn commit_keeps_the_write_the_messages_and_the_hooks() {
        let server = Server::start().await;
        let spellings = [
            ("status", 401),
            ("tuple", 401),
            ("response", 401),
            ("error/wrong", 401),
            ("error/right", 200),
            ("result", 401),
            ("redirect", 303),
        ];
        for (earlier, (spelling, status)) in spellings.into_iter().enumerate() {
            let request = format!("POST /kept/{spelling}\nx-correlation-id: flow");
            assert_eq!(server.ask(&request, "").await.status, status, "{spelling}");
            let mut log = server.log().await;
            log.sort();
            assert_eq!(log, ["finally Succeeded", "hook", "message 0 flow None"], "{spelling}");
            assert_eq!(server.items().await.len(), earlier + 1);
        }
    }

    #[tokio::test]
    async fn what_an_endpoint_pushes_is_sent_ahead_of_what_it_returns() {
        let server = Server::start().await;
        for spelling in ["bare", "optional"] {
            server.ask(&format!("POST /order/{spelling}\nx-correlation-id: flow"), "").await;
            assert_eq!(server.log().await, [1, 2, 3].map(|it| format!("message {it} flow None")));
        }
    }

    #[tokio::test]
    async fn a_route_with_accents_matches_as_clients_encode_it() {
        let server = Server::start().await;
        for path in
            ["/caf%C3%A9/gro%C3%9F/men%C3%BC", "/caf%c3%a9/gro%c3%9f/men%c3%bc", "/café/groß/menü"]
        {
            let answer = server.ask(&format!("GET {path}"), "").await;
            assert_eq!((answer.status, answer.body.as_str()), (200, "groß"), "{path}");
        }
    }
}
