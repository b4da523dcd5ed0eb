//! Turns the failure of an endpoint's chain into a response that leaks nothing.

use std::cell::Cell;
use std::fmt;

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::response::{ErrorResponse, IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::json;

use super::commit::asks_to_commit;
use crate::base::error::report;
use crate::base::{BoxError, Error, StateError};
use crate::store::is_contention;

/// A closure that boxes a step's error, and keeps the response that it makes if it implements `IntoResponse`.
///
/// Method lookup tries the receiver with the most references first, which ranks the traits.
#[doc(hidden)]
#[macro_export]
macro_rules! __http_failure {
    () => {
        |error| {
            #[allow(unused_imports)]
            use $crate::__glue::http::{
                ByError as _, ByErrorResponse as _, ByResponse as _, ByResponseAndError as _,
                ByText as _,
            };
            (&&&$crate::__glue::http::Failure::new(error)).boxed()
        }
    };
}

/// A step's error that is to be boxed.
pub struct Failure<E>(Cell<Option<E>>);

impl<E> Failure<E> {
    /// Holds `error`.
    pub fn new(error: E) -> Self {
        Self(Cell::new(Some(error)))
    }

    fn convert(&self, boxed: impl FnOnce(E) -> BoxError) -> BoxError {
        self.0.take().map_or_else(|| "the error was taken twice".into(), boxed)
    }
}

/// The error is a response, and can be logged.
pub trait ByResponseAndError {
    /// The boxed error.
    fn boxed(&self) -> BoxError;
}

impl<E: IntoResponse + std::error::Error + 'static> ByResponseAndError for &&Failure<E> {
    fn boxed(&self) -> BoxError {
        self.convert(|error| Responded::boxed(Some(report(&error)), error.into_response()))
    }
}

/// The error is that of `axum::response::Result`.
pub trait ByErrorResponse {
    /// The boxed error.
    fn boxed(&self) -> BoxError;
}

impl ByErrorResponse for &&Failure<ErrorResponse> {
    fn boxed(&self) -> BoxError {
        self.convert(|error| Responded::boxed(None, Err::<(), _>(error).into_response()))
    }
}

/// The error is a response.
pub trait ByResponse {
    /// The boxed error.
    fn boxed(&self) -> BoxError;
}

impl<E: IntoResponse> ByResponse for &Failure<E> {
    fn boxed(&self) -> BoxError {
        self.convert(|error| Responded::boxed(None, error.into_response()))
    }
}

/// The error is text, which is for the log and not for the client.
pub trait ByText {
    /// The boxed error.
    fn boxed(&self) -> BoxError;
}

impl ByText for &&Failure<String> {
    fn boxed(&self) -> BoxError {
        self.convert(Into::into)
    }
}

impl ByText for &&Failure<&str> {
    fn boxed(&self) -> BoxError {
        self.convert(Into::into)
    }
}

/// The error is no response.
pub trait ByError {
    /// The boxed error.
    fn boxed(&self) -> BoxError;
}

impl<E: Into<BoxError>> ByError for Failure<E> {
    fn boxed(&self) -> BoxError {
        self.convert(Into::into)
    }
}

/// An error that has a response of its own.
#[derive(Debug)]
pub(super) struct Responded {
    text: String,
    response: Mutex<Response>,
}

impl Responded {
    pub(super) fn boxed(text: Option<String>, response: Response) -> BoxError {
        // The write is lost by now, so the client must not get the answer that says it was kept.
        if asks_to_commit(&response) {
            return "a `Commit` is hidden in an `Err` or a `Break`, which roll back; \
                    write `Result<T, Commit<E>>` in the endpoint's signature"
                .into();
        }
        let text = text.unwrap_or_else(|| response.status().to_string());
        Box::new(Self { text, response: Mutex::new(response) })
    }
}

impl fmt::Display for Responded {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl std::error::Error for Responded {}

/// The response for a chain that failed. Only the log gets the cause.
pub(super) fn respond_to(error: &Error) -> Response {
    let response = match (error.downcast_ref::<Responded>(), error.downcast_ref()) {
        _ if error.may_have_committed() => problem(StatusCode::INTERNAL_SERVER_ERROR, None),
        // To axum, a bare string is a 200. An error must never look like a success.
        (Some(own), _) if !own.response.lock().status().is_success() => {
            std::mem::take(&mut *own.response.lock())
        }
        (_, Some(StateError::StreamNotFound { .. })) => problem(StatusCode::NOT_FOUND, None),
        (_, Some(StateError::UnexpectedVersion { .. })) => problem(StatusCode::CONFLICT, None),
        // Nothing was wrong with the request, and nothing of it has landed.
        _ if error.lost_race() || is_contention(error) => {
            ([(RETRY_AFTER, "1")], problem(StatusCode::SERVICE_UNAVAILABLE, None)).into_response()
        }
        (_, Some(invalid @ (StateError::InvalidId { .. } | StateError::InvalidVersion { .. }))) => {
            problem(StatusCode::BAD_REQUEST, Some(&invalid.to_string()))
        }
        _ => problem(StatusCode::INTERNAL_SERVER_ERROR, None),
    };
    let status = response.status().as_u16();
    let error = report(error);
    if response.status().is_server_error() {
        tracing::error!(error, status, "the request failed");
    } else {
        tracing::debug!(error, status, "the request was refused");
    }
    response
}

/// A response as RFC 9457 has it.
pub(crate) fn problem(status: StatusCode, detail: Option<&str>) -> Response {
    let mut body = json!({ "title": status.canonical_reason(), "status": status.as_u16() });
    if let Some(detail) = detail {
        body["detail"] = detail.into();
    }
    (status, [(CONTENT_TYPE, "application/problem+json")], body.to_string()).into_response()
}
