//! The wrapper that keeps an endpoint's write despite an error response.

use axum::response::{IntoResponse, Response};

/// A response that commits, whatever its status.
///
/// An endpoint that answers 4xx or 5xx rolls back. To keep its write and send its messages, as for
/// the count of failed logins, return `Commit(response)`: as the whole value, as the error of a
/// `Result<T, Commit<E>>`, or inside a `Response` or an `impl IntoResponse`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Commit<T>(pub T);

/// The extension by which a response says that it came from a [`Commit`].
#[derive(Clone, Copy)]
struct Commits;

impl<T: IntoResponse> IntoResponse for Commit<T> {
    fn into_response(self) -> Response {
        let mut response = self.0.into_response();
        response.extensions_mut().insert(Commits);
        response
    }
}

pub(super) fn asks_to_commit(response: &Response) -> bool {
    response.extensions().get::<Commits>().is_some()
}
