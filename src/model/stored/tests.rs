//! Checks that the stored form has not changed.

use serde_json::{Value, json};

use super::*;

/// A ledger that the first release wrote, with every kind of event.
const LEDGER: &str = include_str!("../../../fixtures/state/v1/ledger.jsonl");
/// Events in the first release's format, with every optional field and every variant filled in.
const ALL_FIELDS: &str = include_str!("../../../fixtures/state/v1-all-fields.json");

/// An unknown field is dropped on reading, so a renamed field shows as a difference.
#[track_caller]
fn assert_round_trip(stored: &Value) {
    let event: Event = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(&serde_json::to_value(event).unwrap(), stored);
}

#[test]
fn a_released_ledger_is_written_back_as_it_was_read() {
    let records: Vec<&str> = LEDGER.lines().skip(1).collect();
    assert!(records.len() > 100);

    for line in records {
        assert_round_trip(&serde_json::from_str::<Value>(line).unwrap()["event"]);
    }
}

#[test]
fn every_stored_field_keeps_its_name() {
    let events: Vec<Value> = serde_json::from_str(ALL_FIELDS).unwrap();
    assert!(events.len() > 10);

    for event in &events {
        assert_round_trip(event);
    }
}

#[test]
fn a_released_failure_gets_its_kind_from_its_cause() {
    for (cause, kind) in [
        ("timed out after 4h", FailureKind::TimedOut),
        (
            "it did not deliver what the recipe asks: x",
            FailureKind::UnmetRequirement,
        ),
        ("exit status 1", FailureKind::Other),
    ] {
        let verdict: Verdict = serde_json::from_value(json!({"failed": {"cause": cause}})).unwrap();
        assert_eq!(verdict.failure_kind(), Some(kind), "{cause}");
    }
}

#[test]
fn a_stored_kind_outranks_the_cause_and_an_unknown_one_is_still_read() {
    let stored = serde_json::to_value(Verdict::failed("timed out, says the worker")).unwrap();
    let newer = json!({"failed": {"cause": "no", "kind": "not_invented_yet"}});

    for value in [stored, newer] {
        let verdict: Verdict = serde_json::from_value(value).unwrap();
        assert_eq!(verdict.failure_kind(), Some(FailureKind::Other));
    }
}

#[test]
fn a_key_ignores_trailing_spaces_and_how_accents_are_composed() {
    let key = Key::of_entry("", "Caf\u{e9}", "one\ntwo");

    assert_eq!(key, Key::of_entry("", "Cafe\u{301} ", "one  \ntwo"));
    assert_ne!(key, Key::of_entry("Later", "Caf\u{e9}", "one\ntwo"));
    assert_eq!(Key::parse(key.as_str()), Some(key));
}
