//! The secret that a client gets from `negotiate`, and opens its socket with.
//!
//! A token is its connection's id with a signature, so the hub keeps nothing for a client that never
//! comes back, and one that learns another's id cannot pose as it.

use std::time::{Duration, SystemTime};

use uuid::Uuid;

const LIFETIME: Duration = Duration::from_secs(60);

pub(super) struct Tokens {
    key: Uuid,
}

impl Tokens {
    pub(super) fn new() -> Self {
        Self { key: Uuid::new_v4() }
    }

    /// A new connection's id, and its token.
    pub(super) fn issue(&self) -> (String, String) {
        let id = Uuid::now_v7();
        (id.to_string(), format!("{id}.{}", self.sign(id)))
    }

    /// The connection's id, if the token is this process's and has not expired.
    pub(super) fn redeem(&self, token: &str) -> Option<String> {
        let (id, signature) = token.split_once('.')?;
        let id = Uuid::try_parse(id).ok()?;
        let signature = Uuid::try_parse(signature).ok()?;
        let issued = Duration::from_secs(id.get_timestamp()?.to_unix().0);
        let age = SystemTime::UNIX_EPOCH.elapsed().ok()?.saturating_sub(issued);
        (self.sign(id).as_u128() == signature.as_u128() && age <= LIFETIME).then(|| id.to_string())
    }

    /// A hash of the key and of an id of fixed length, cut too short to be extended.
    fn sign(&self, id: Uuid) -> Uuid {
        Uuid::new_v5(&self.key, id.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use uuid::{NoContext, Timestamp, Uuid};

    use super::Tokens;

    #[test]
    fn only_a_fresh_token_of_this_hub_names_a_connection() {
        let tokens = Tokens::new();
        let (id, token) = tokens.issue();
        assert_eq!(tokens.redeem(&token), Some(id.clone()));
        assert_eq!(Tokens::new().redeem(&token), None);
        assert_eq!(tokens.redeem(&format!("{id}.{id}")), None);

        let old = Uuid::new_v7(Timestamp::from_unix(NoContext, 1_700_000_000, 0));
        assert_eq!(tokens.redeem(&format!("{old}.{}", tokens.sign(old))), None);
    }
}
