//! What the generated `Services` implements.

use super::Wiring;
use crate::message::{Delayed, WithMetadata};

/// Implemented by the generated `Services`.
pub trait Glue: Send + Sync + Sized + 'static {
    /// The generated `Profile`.
    type Profile: Copy + Default + Send;
    /// The store's pool, or `()`.
    type Store;

    /// Registers the store, the queues and the chains of one profile.
    fn wire(&self, wiring: &mut Wiring<'_, Self>, profile: Self::Profile);
}

/// The app has a handler or a route for `M`.
#[diagnostic::on_unimplemented(
    message = "nothing in this app handles or routes `{M}`",
    label = "this message would go nowhere",
    note = "if it has a handler, run `wolverine codegen`; `wolverine describe NAME` says why one is not found"
)]
pub trait Accepts<M> {}

#[diagnostic::do_not_recommend]
impl<S: Accepts<M>, M> Accepts<Delayed<M>> for S {}

#[diagnostic::do_not_recommend]
impl<S: Accepts<M>, M> Accepts<WithMetadata<M>> for S {}

/// The app has a plain chain for `M`, which replies with `R`.
///
/// `R` is a parameter because an associated type could not be less visible than `M`.
#[diagnostic::on_unimplemented(
    message = "`{M}` has no plain handler in this app, or it does not reply with this type",
    label = "cannot be invoked",
    note = "a message that is only batched, routed or handled separately can be published; after adding a handler, run `wolverine codegen`"
)]
pub trait Answers<M, R> {}
