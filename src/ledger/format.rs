//! The ledger's text format: a header line, then one JSON record a line.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::text;
use crate::model::stored::{Event, Record};

/// The format that this program reads and writes.
pub const VERSION: u32 = 1;

/// The first line of a ledger.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub fbatch_format: u32,
    /// Distinguishes a restored copy from a new ledger at the same path.
    id: String,
}

/// What one complete line of the ledger holds.
#[expect(clippy::large_enum_variant, reason = "nearly every line is a record")]
pub enum Line {
    Record(Record),
    /// A header. One also appears further down when a deleted ledger is appended to a new one.
    Header,
    /// A well-formed record that this program cannot parse, so a newer one wrote it.
    Newer,
    /// Anything else.
    Damaged(serde_json::Error),
}

impl Line {
    pub fn parse(line: &[u8]) -> Self {
        match serde_json::from_slice(line) {
            Ok(record) => Self::Record(record),
            Err(_) if serde_json::from_slice::<Header>(line).is_ok() => Self::Header,
            Err(_) if has_record_shape(line) => Self::Newer,
            Err(error) => Self::Damaged(error),
        }
    }
}

/// Whether `line` has what the records of every version share: a time and one named event.
fn has_record_shape(line: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct AnyRecord {
        #[serde(rename = "at")]
        _at: Timestamp,
        event: Value,
    }

    serde_json::from_slice(line).is_ok_and(|record: AnyRecord| match record.event {
        Value::String(_) => true,
        Value::Object(variants) => variants.len() == 1,
        _ => false,
    })
}

/// Encodes a new ledger that starts with `events`.
pub fn encode_new_ledger(events: &[Event], now: Timestamp) -> serde_json::Result<Vec<u8>> {
    let header = Header {
        fbatch_format: VERSION,
        id: text::digest(&[&now.to_string(), &std::process::id().to_string()]),
    };

    let mut bytes = serde_json::to_vec(&header)?;
    bytes.push(b'\n');
    bytes.extend(encode_events(events, now)?);
    Ok(bytes)
}

/// Encodes `events` as lines, all with the time `at`.
pub fn encode_events(events: &[Event], at: Timestamp) -> serde_json::Result<Vec<u8>> {
    /// A [`Record`] that borrows its event.
    #[derive(Serialize)]
    struct RecordRef<'a> {
        at: Timestamp,
        event: &'a Event,
    }

    let mut bytes = Vec::new();
    for event in events {
        serde_json::to_writer(&mut bytes, &RecordRef { at, event })?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_event(event: &str) -> Line {
        Line::parse(format!(r#"{{"at":"2026-01-01T00:00:00Z","event":{event}}}"#).as_bytes())
    }

    #[test]
    fn a_known_event_may_have_unknown_fields() {
        let line = parse_event(r#"{"notice":{"text":"hello","colour":"red"}}"#);
        assert!(matches!(line, Line::Record(_)));
    }

    #[test]
    fn an_unknown_event_or_value_is_newer() {
        for event in [
            r#""teleported""#,
            r#"{"teleported":{"to":"mars"}}"#,
            r#"{"stop":{"now":"after lunch"}}"#,
        ] {
            assert!(matches!(parse_event(event), Line::Newer), "{event}");
        }
    }

    #[test]
    fn a_torn_or_garbled_line_is_damaged() {
        for line in [
            "\0\0\0",
            "{}",
            r#"{"at":"2026-01-01T00:00:00Z","event":{"notice":{"te"#,
            r#"{"at":"2026-01-01T00:00:00Z","event":7}"#,
            r#"{"at":"2026-#!-01T00:00:00Z","event":"reload"}"#,
        ] {
            assert!(
                matches!(Line::parse(line.as_bytes()), Line::Damaged(_)),
                "{line}"
            );
        }
    }
}
