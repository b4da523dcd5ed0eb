//! Puts a response together from what the steps return. It is whole before the commit.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, IntoResponseParts, Response};
use serde::Serialize;

use super::commit::{Commit, asks_to_commit};
use super::failure::{Responded, problem};
use crate::base::BoxError;

/// The response so far.
pub struct Answer {
    expects_body: bool,
    body: Option<Response>,
    status: Option<StatusCode>,
    parts: Response,
    /// Whether a step returned a [`Commit`].
    commits: bool,
    /// An `Err` that commits. It replaces the status and the body.
    error: Option<Response>,
}

impl Answer {
    /// For an endpoint that has no body. It answers 204.
    pub fn without_body() -> Self {
        let parts = Response::default();
        Self { expects_body: false, body: None, status: None, parts, commits: false, error: None }
    }

    /// For an endpoint that has a body. If that turns out to be `None`, it answers 404.
    pub fn with_body() -> Self {
        Self { expects_body: true, ..Self::without_body() }
    }

    /// Sets the status, whatever the body's is.
    pub fn status(&mut self, status: StatusCode) {
        self.status = Some(status);
    }

    /// Sets the body.
    pub fn body(&mut self, body: impl IntoResponse) {
        self.body = Some(body.into_response());
    }

    /// Adds headers. One that is not valid fails the chain.
    pub fn parts(&mut self, parts: impl IntoResponseParts) -> Result<(), BoxError> {
        self.parts = (parts, std::mem::take(&mut self.parts)).into_response();
        let is_valid = self.parts.status().is_success();
        is_valid.then_some(()).ok_or_else(|| "a header of the response is not valid".into())
    }

    /// Opens a [`Commit`]. The chain then commits, whatever the status.
    pub fn commit<T>(&mut self, Commit(value): Commit<T>) -> T {
        self.commits = true;
        value
    }

    /// Opens a result whose error is a response that commits.
    pub fn commit_error<T>(&mut self, result: Result<T, impl IntoResponse>) -> Option<T> {
        result.map_err(|error| self.error = Some(error.into_response())).ok()
    }

    /// The response. One with an error's status fails the chain, unless it is to commit.
    pub fn finish(self) -> Result<Response, BoxError> {
        if self.error.as_ref().is_some_and(|error| error.status().is_success()) {
            return Err("the endpoint's error would be answered as a success".into());
        }
        let commits = self.commits || self.error.is_some();
        let (body, status) = match self.error {
            Some(error) => (Some(error), None),
            None => (self.body, self.status),
        };
        let response = match (body, status) {
            (Some(body), None) => body,
            (Some(body), Some(status)) => (status, body).into_response(),
            (None, Some(status)) if !(self.expects_body && status.is_success()) => {
                status.into_response()
            }
            (None, _) if self.expects_body => problem(StatusCode::NOT_FOUND, None),
            (None, _) => StatusCode::NO_CONTENT.into_response(),
        };
        let (parts, _) = self.parts.into_parts();
        let response = (parts.headers, parts.extensions, response).into_response();
        let is_error = response.status().is_client_error() || response.status().is_server_error();
        if is_error && !commits && !asks_to_commit(&response) {
            return Err(Responded::boxed(None, response));
        }
        Ok(response)
    }
}

/// The response that a `before` hook stops the chain with.
pub fn refusal(response: impl IntoResponse) -> Result<Response, BoxError> {
    let response = response.into_response();
    if asks_to_commit(&response) { Err(Responded::boxed(None, response)) } else { Ok(response) }
}

/// The body for a `Reply`. Unlike axum's `Json`, it fails the chain if the value cannot be encoded.
pub fn json(value: &impl Serialize) -> Result<Response, BoxError> {
    Ok(([(CONTENT_TYPE, "application/json")], serde_json::to_vec(value)?).into_response())
}

/// The same for a `Json`. It takes the value, which may borrow the session, or not be `Send`.
pub fn wrapped_json(Json(value): Json<impl Serialize>) -> Result<Response, BoxError> {
    json(&value)
}
