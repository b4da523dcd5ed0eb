//! A saga that delays a message for another tenant.

use serde::{Deserialize, Serialize};
use wolverine::{Delayed, MessageMetadata, WithMetadata};

pub struct Invite {
    pub id: u32,
}

pub struct Remind {
    pub id: u32,
}

#[wolverine::saga]
#[derive(Serialize, Deserialize)]
pub struct Invitation;

impl Invitation {
    pub fn start(invite: &Invite) -> (Self, WithMetadata<Delayed<Remind>>) {
        let remind = Delayed::until(std::time::UNIX_EPOCH, Remind { id: invite.id });
        (Self, WithMetadata::new(MessageMetadata::new().tenant("guest"), remind))
    }

    pub fn handle(&mut self, _: &Remind) {}

    pub fn not_found(_: &Remind, trace: &support::Trace) {
        trace.note("not found");
    }
}

#[cfg(test)]
#[tokio::test]
async fn what_a_saga_delays_for_another_tenant_is_not_dropped_as_its_timeout() {
    let host = &crate::hosts().await[0];
    host.flow("acme", "1").invoke(Invite { id: 1 }).await.unwrap();
    host.trace.until("not found", 1).await;
}
