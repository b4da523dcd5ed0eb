//! The errors by which a step says what should follow its failure.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use super::BoxError;
use super::error::causes;

/// An error that no retry can mend, such as a declined card. The message is dead-lettered at once.
///
/// It is found anywhere among the sources of what a step or a [`Sender`](crate::Sender) returns.
#[derive(Debug)]
pub struct Permanent(Advised);

/// An error that says when to try again, as after a 429. The attempt does not count, but the wait
/// counts toward `give_up_after`.
///
/// It is found anywhere among the sources of what a step or a [`Sender`](crate::Sender) returns.
#[derive(Debug)]
pub struct RetryAfter(Advised);

impl Permanent {
    /// Wraps `error`, which stays among the sources.
    pub fn new(error: impl Into<BoxError>) -> Self {
        Self(Advised { advice: Advice::GiveUp, error: error.into() })
    }
}

impl RetryAfter {
    /// Wraps `error`, which stays among the sources.
    pub fn new(wait: Duration, error: impl Into<BoxError>) -> Self {
        Self(Advised { advice: Advice::Wait(wait), error: error.into() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Advice {
    GiveUp,
    Wait(Duration),
}

impl Advice {
    /// The outermost.
    pub(crate) fn among(error: &(dyn StdError + 'static)) -> Option<Self> {
        causes(error).find_map(|cause| Some(cause.downcast_ref::<Advised>()?.advice))
    }
}

/// Keeps advice that was given as a `context`, which anyhow does not list among the sources.
pub(super) fn box_anyhow(error: anyhow::Error) -> BoxError {
    let permanent = error.downcast_ref::<Permanent>().map(|it| it.0.advice);
    let advice = permanent.or_else(|| Some(error.downcast_ref::<RetryAfter>()?.0.advice));
    let error = error.reallocate_into_boxed_dyn_error_without_backtrace();
    match advice.filter(|_| Advice::among(&*error).is_none()) {
        Some(Advice::GiveUp) => Permanent::new(error).into(),
        Some(Advice::Wait(wait)) => RetryAfter::new(wait, error).into(),
        None => error,
    }
}

/// The source of both errors. `#[error(transparent)]` hides an error, but never its source.
#[derive(Debug, thiserror::Error)]
#[error("{}", if *advice == Advice::GiveUp { "a retry cannot help" } else { "it is to be retried later" })]
pub(super) struct Advised {
    advice: Advice,
    #[source]
    error: BoxError,
}

macro_rules! impl_error {
    ($($wrapper:ty),*) => {$(
        impl fmt::Display for $wrapper {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.error.fmt(formatter)
            }
        }

        impl StdError for $wrapper {
            fn source(&self) -> Option<&(dyn StdError + 'static)> {
                Some(&self.0)
            }
        }
    )*};
}

impl_error!(Permanent, RetryAfter);

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;
    use crate::base::error::{report, unwrap_anyhow};

    #[derive(Debug, thiserror::Error)]
    enum Own {
        #[error(transparent)]
        Transparent(Permanent),
        #[error(transparent)]
        Anything(anyhow::Error),
        #[error("cannot charge")]
        Source(#[source] Permanent),
    }

    #[test]
    fn advice_is_found_under_every_wrapper_and_adds_no_text() {
        let declined = || Permanent::new("declined");
        let wrapped: [(BoxError, _); 7] = [
            (declined().into(), "declined"),
            (anyhow::Error::from(declined()).into(), "declined"),
            (
                unwrap_anyhow(Err::<(), _>(declined()).context("cannot charge").unwrap_err()),
                "cannot charge: declined",
            ),
            (Own::Transparent(declined()).into(), "declined"),
            (Own::Anything(declined().into()).into(), "declined"),
            (Own::Source(declined()).into(), "cannot charge: declined"),
            (Permanent::new(RetryAfter::new(Duration::ZERO, "declined")).into(), "declined"),
        ];
        let context = unwrap_anyhow(anyhow::anyhow!("402").context(declined()));
        assert_eq!(Advice::among(&*context), Some(Advice::GiveUp));
        for (error, text) in wrapped {
            assert_eq!((Advice::among(&*error), &*report(&*error)), (Some(Advice::GiveUp), text));
        }
    }
}
