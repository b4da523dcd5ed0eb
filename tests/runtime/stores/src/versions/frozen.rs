//! An event that comes with a version which lacks the projection `Total`.

use serde::{Deserialize, Serialize};
use wolverine::{Event, Streams};

use super::wallet::Wallet;

#[derive(Serialize, Deserialize, Event)]
pub struct Frozen;

#[derive(Serialize, Deserialize)]
pub struct Freeze(pub String);

#[wolverine::handler]
pub fn freeze(freeze: &Freeze, streams: &mut Streams) {
    streams.append::<Wallet>(&freeze.0, Frozen);
}
