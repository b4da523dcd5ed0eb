//! The records of SignalR's JSON protocol, in both directions. It does no IO.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SEPARATOR: char = '\u{1e}';

pub(super) const HANDSHAKE: &str = "{\"protocol\":\"json\",\"version\":1}\u{1e}";
pub(super) const WELCOME: &str = "{}\u{1e}";
pub(super) const PING: &str = "{\"type\":6}\u{1e}";
/// The official client gives up after 30 s without a record, whatever the WebSocket's own pings do.
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(15);

pub(super) const SINGLE: &str = "ReceiveMessage";
pub(super) const COALESCED: &str = "ReceiveCoalescedMessages";

/// The error of a call whose commit may have landed.
pub(super) const IN_DOUBT: &str = "the message may or may not have committed";

#[derive(Debug, PartialEq)]
pub(super) enum Record {
    Invocation {
        id: Option<String>,
        target: String,
        arguments: Vec<Value>,
    },
    /// A call for a stream of results, which no hub has.
    StreamInvocation {
        id: Option<String>,
    },
    Completion {
        id: Option<String>,
        error: Option<String>,
    },
    Close {
        error: Option<String>,
    },
    /// A ping, or what a later version of the protocol may add.
    Other,
}

#[derive(Deserialize)]
struct Fields {
    #[serde(rename = "type")]
    kind: u32,
    #[serde(rename = "invocationId")]
    id: Option<String>,
    target: Option<String>,
    #[serde(default)]
    arguments: Vec<Value>,
    error: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Batch<'a> {
    #[serde(rename = "wolverineBatch")]
    is_batch: bool,
    items: Cow<'a, [String]>,
}

/// The texts of a frame's records.
pub(super) fn split(frame: &str) -> Result<impl Iterator<Item = &str>, String> {
    let whole =
        frame.strip_suffix(SEPARATOR).ok_or("the frame does not end with a record separator")?;
    Ok(whole.split(SEPARATOR))
}

pub(super) fn parse(record: &str) -> Result<Record, String> {
    let Fields { kind, id, target, arguments, error } =
        serde_json::from_str(record).map_err(|_| "the record is not one of the JSON protocol")?;
    Ok(match kind {
        1 => Record::Invocation {
            id,
            target: target.ok_or("the invocation has no target")?,
            arguments,
        },
        3 => Record::Completion { id, error },
        4 => Record::StreamInvocation { id },
        7 => Record::Close { error },
        _ => Record::Other,
    })
}

pub(super) fn check_handshake(record: &str) -> Result<(), String> {
    let asked: Value = serde_json::from_str(record).map_err(|_| "the handshake is not JSON")?;
    let fits = asked["protocol"] == "json" && asked["version"] == 1;
    fits.then_some(()).ok_or("this hub speaks only version 1 of the protocol `json`".into())
}

pub(super) fn check_welcome(record: &str) -> Result<(), String> {
    let answer: Value =
        serde_json::from_str(record).map_err(|_| "the handshake's answer is not JSON")?;
    answer["error"].as_str().map_or(Ok(()), |error| Err(error.into()))
}

/// The record that pushes some CloudEvents documents.
pub(super) fn push(documents: &[String]) -> String {
    match documents {
        [one] => invocation(None, SINGLE, one),
        _ => invocation(
            None,
            COALESCED,
            &json!(Batch { is_batch: true, items: documents.into() }).to_string(),
        ),
    }
}

/// The documents that [`push`] was given.
pub(super) fn pushed(target: &str, arguments: &[Value]) -> Result<Vec<String>, String> {
    match target {
        SINGLE => Ok(vec![only_text(arguments)?.into()]),
        COALESCED => {
            let batch = serde_json::from_str::<Batch<'_>>(only_text(arguments)?);
            Ok(batch
                .map_err(|error| format!("the batch cannot be read: {error}"))?
                .items
                .into_owned())
        }
        _ => Ok(Vec::new()),
    }
}

pub(super) fn only_text(arguments: &[Value]) -> Result<&str, String> {
    match arguments {
        [Value::String(text)] => Ok(text),
        _ => Err("expected one argument: a string that holds a JSON document".into()),
    }
}

pub(super) fn invocation(id: Option<&str>, target: &str, argument: &str) -> String {
    print(json!({ "type": 1, "invocationId": id, "target": target, "arguments": [argument] }))
}

pub(super) fn completion(id: &str, error: Option<&str>) -> String {
    print(json!({ "type": 3, "invocationId": id, "error": error }))
}

pub(super) fn close(error: Option<&str>, may_reconnect: bool) -> String {
    print(json!({ "type": 7, "error": error, "allowReconnect": may_reconnect }))
}

pub(super) fn refusal(error: &str) -> String {
    print(json!({ "error": error }))
}

/// Clients tell a null from a missing field, so nulls are left out.
fn print(mut record: Value) -> String {
    if let Value::Object(fields) = &mut record {
        fields.retain(|_, value| !value.is_null());
    }
    format!("{record}{SEPARATOR}")
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Text that is thick with what the framing cares about.
    fn text() -> impl Strategy<Value = String> {
        let pieces = [
            "\u{1e}",
            "\"",
            "\\",
            "{",
            "}",
            "[",
            "]",
            ",",
            ":",
            "\"type\"",
            "\"target\"",
            "\"arguments\"",
            "1",
            "null",
            "\0",
        ];
        let piece = prop_oneof![
            proptest::sample::select(pieces.to_vec()).prop_map(String::from),
            any::<char>().prop_map(String::from)
        ];
        vec(piece, 0..24).prop_map(|pieces| pieces.concat())
    }

    fn documents_in(frame: &str) -> Result<Vec<String>, String> {
        let mut documents = Vec::new();
        for record in split(frame)? {
            if let Record::Invocation { target, arguments, .. } = parse(record)? {
                documents.extend(pushed(&target, &arguments)?);
            }
        }
        Ok(documents)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(30), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_documents_come_back_whole_and_in_order(batches in vec(vec(text(), 1..5), 1..4)) {
            let frame: String = batches.iter().map(|batch| push(batch)).collect();
            prop_assert_eq!(documents_in(&frame), Ok(batches.concat()));
        }

        #[test]
        fn a_frame_that_is_cut_short_is_refused(documents in vec(text(), 1..5), at: proptest::sample::Index) {
            let frame = push(&documents);
            prop_assert!(documents_in(&frame[..frame.floor_char_boundary(at.index(frame.len()))]).is_err());
        }

        #[test]
        fn a_damaged_frame_is_refused_or_read_without_a_panic(noise in text(), at: proptest::sample::Index) {
            let mut frame = push(&["a".into(), "b".into()]);
            frame.insert_str(at.index(frame.len()), &noise);
            prop_assert!(documents_in(&frame).map_or_else(|why| !why.is_empty(), |_| !noise.contains(SEPARATOR)));
            prop_assert!(check_handshake(&noise).is_err());
        }
    }
}
