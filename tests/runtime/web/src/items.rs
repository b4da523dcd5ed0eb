//! Endpoints that write through a session, and fail in every way.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use axum::Json;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;
use wolverine::{BoxError, Envelope, Outcome, OutgoingMessages, Reply};

use support::Trace;

#[derive(Clone, Serialize, Deserialize)]
pub struct NewItem {
    pub id: i64,
    #[serde(default)]
    pub mischief: String,
}

#[derive(Serialize, Deserialize)]
pub struct Stored(pub i64);

pub struct StoredHandler;

impl StoredHandler {
    pub fn handle(stored: &Stored, envelope: &Envelope, trace: &Trace) {
        trace.note(format!(
            "message {} {} {:?}",
            stored.0,
            envelope.correlation_id(),
            envelope.tenant()
        ));
    }
}

/// Middleware that borrows an extractor which no endpoint takes.
pub struct Doorman;

impl Doorman {
    pub fn before(headers: &HeaderMap) -> ControlFlow<(StatusCode, &'static str)> {
        match headers.contains_key("x-banned") {
            true => ControlFlow::Break((StatusCode::FORBIDDEN, "banned")),
            false => ControlFlow::Continue(()),
        }
    }
}

#[wolverine::middleware(Doorman)]
pub struct Shelf;

impl Shelf {
    pub fn validate(new: &NewItem) -> ControlFlow<()> {
        if new.id < 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    #[wolverine::post("/shelves/{shelf}/items")]
    pub async fn add(
        Json(new): Json<NewItem>,
        db: &mut SqliteConnection,
        Path(shelf): Path<u32>,
        trace: &Trace,
    ) -> Result<(Json<u32>, Stored, StatusCode), BoxError> {
        sqlx::query("insert into item values (?)").bind(new.id).execute(&mut *db).await?;
        trace.pass("inserted").await;
        match new.mischief.as_str() {
            "doom the commit" => {
                sqlx::query("insert into child values (404)").execute(db).await?;
            }
            "fail" => return Err("the password is hunter2".into()),
            "panic" => panic!("the password is hunter2"),
            _ => {}
        }
        Ok((Json(shelf), Stored(new.id), StatusCode::CREATED))
    }

    pub async fn after_commit(
        Json(new): &axum::extract::Json<NewItem>,
        shelf: &Path<u32>,
        trace: &Trace,
    ) -> Result<(), BoxError> {
        trace.pass("committed").await;
        trace.note(format!("hook {} on {}", new.id, shelf.0));
        if new.mischief == "fail late" { Err("too late".into()) } else { Ok(()) }
    }

    pub fn finally(_: &NewItem, outcome: &Outcome, trace: &Trace) {
        trace.note(format!("finally {outcome:?}"));
    }

    #[wolverine::get("/items/{id}")]
    pub async fn find(
        Path(id): Path<i64>,
        db: &mut SqliteConnection,
    ) -> sqlx::Result<Option<Reply<i64>>> {
        let found =
            sqlx::query_scalar("select id from item where id = ?").bind(id).fetch_optional(db);
        Ok(found.await?.map(Reply))
    }

    #[wolverine::delete("/items/{id}")]
    pub async fn remove(
        Path(id): Path<i64>,
        user: User,
        db: &mut SqliteConnection,
    ) -> Result<(), Refusal> {
        sqlx::query("delete from item where id = ?")
            .bind(id)
            .execute(db)
            .await
            .map_err(|_| Refusal)?;
        if user.0 == "admin" { Ok(()) } else { Err(Refusal) }
    }
}

pub struct User(String);

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        let name = parts.headers.get("x-user").and_then(|name| name.to_str().ok());
        name.map(|name| Self(name.into())).ok_or(StatusCode::UNAUTHORIZED)
    }
}

/// It is a response, and no `Error`.
pub struct Refusal;

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::IM_A_TEAPOT, "refused").into_response()
    }
}

#[derive(Deserialize)]
pub struct Greeting {
    name: String,
}

#[wolverine::get("/")]
#[wolverine::put("/greeting")]
pub fn greet(body: String, Query(greeting): Query<Greeting>) -> impl IntoResponse {
    format!("{body} {}", greeting.name)
}

#[wolverine::patch("/files/{*path}")]
pub fn touch(
    Path(path): Path<String>,
) -> axum::response::Result<([(&'static str, String); 1], &'static str)> {
    if path.contains("..") {
        Err(StatusCode::GONE.into())
    } else {
        Ok(([("x-path", path)], "touched"))
    }
}

#[wolverine::get("/bytes/{text}")]
pub fn bytes(Path(text): Path<String>) -> Result<Vec<u8>, &'static str> {
    if text == "secret" { Err("the password is hunter2") } else { Ok(text.into()) }
}

pub struct Staff;

impl Staff {
    /// No endpoint takes this extractor.
    pub fn before(_: &Badge) {}

    #[wolverine::post("/restock")]
    pub fn restock(outgoing: &mut OutgoingMessages) -> Result<impl IntoResponse, Refusal> {
        outgoing.push(Stored(9));
        Ok("restocking")
    }
}

pub struct Badge;

impl<S: Sync> FromRequestParts<S> for Badge {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, StatusCode> {
        User::from_request_parts(parts, state).await.map(|_| Self)
    }
}

#[wolverine::get("/odd")]
pub fn odd() -> Result<(), Json<&'static str>> {
    Err(Json("to axum, this is a 200"))
}

/// JSON has no such keys. The opaque type also holds on to the session.
#[wolverine::post("/grid")]
pub fn grid(_: &mut SqliteConnection) -> (StatusCode, Json<impl Serialize>, Stored) {
    (StatusCode::CREATED, Json(BTreeMap::from([((1, 2), 3)])), Stored(9))
}

pub type Grid = BTreeMap<(u8, u8), u8>;
pub type GridBody = Json<Grid>;

#[wolverine::post("/grid/aliased")]
pub fn aliased_grid() -> Result<(Stored, Option<GridBody>), BoxError> {
    Ok((Stored(9), Some(Json([((1, 2), 3)].into()))))
}

#[wolverine::post("/grid/replied")]
pub fn replied_grid() -> (wolverine::Reply<Grid>, Stored) {
    (wolverine::Reply([((1, 2), 3)].into()), Stored(9))
}

#[cfg(test)]
mod tests;
