//! State that another version of fbatch wrote: an earlier one's opens whole, and a newer one's is
//! left alone. `fixtures/state` is never changed, only added to.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::scenario::{Scenario, headings, until};

const LEDGER: &str = ".fbatch/ledger.jsonl";
const INDEX: &str = ".fbatch/index.json";
const UNKNOWN_EVENT: &str = r#"{"at":"2026-01-01T00:00:00Z","event":{"teleported":{"to":"mars"}}}"#;

/// The content of every file below `root`, by relative path.
fn files_in(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in WalkDir::new(root) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            files.insert(
                path.strip_prefix(root).unwrap().to_owned(),
                fs::read(&path).unwrap(),
            );
        }
    }
    files
}

/// Appends a line to the ledger as another fbatch would, and returns its location as `path:line`.
fn append_to_ledger(s: &Scenario, line: &str) -> String {
    let mut ledger = File::options()
        .append(true)
        .open(s.root.join(LEDGER))
        .unwrap();
    ledger.lock().unwrap();
    ledger.write_all(format!("{line}\n").as_bytes()).unwrap();
    let number = s.read(LEDGER).lines().count();
    ledger.unlock().unwrap();
    format!("{LEDGER}:{number}:")
}

/// A project in which `One` has completed and `Two` is pending.
fn project_with_history() -> Scenario {
    let s = Scenario::outside_git();
    s.worker("").inbox(headings(&["One"])).fbatch(&["run"], 0);
    s.inbox(headings(&["Two"]));
    s
}

/// A copy of the ledger's `started` record, with a kind of worker that does not exist.
fn record_with_unknown_kind(s: &Scenario) -> String {
    let ledger = s.read(LEDGER);
    let started = ledger.lines().find(|line| line.contains(r#""started""#));
    let mut record: Value = serde_json::from_str(started.unwrap()).unwrap();
    record["event"]["started"]["start"]["kind"] = json!("oracle");
    record.to_string()
}

#[track_caller]
fn assert_asks_to_upgrade(stderr: &str, location: &str) {
    assert!(stderr.contains(location), "{stderr}");
    assert!(stderr.contains("upgrade fbatch"), "{stderr}");
}

#[test]
fn a_ledger_of_format_1_opens_whole() {
    let s = Scenario::outside_git();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/state/v1");
    for (path, content) in files_in(&fixture) {
        s.write(
            &path.to_str().unwrap().replace("ledger.jsonl", LEDGER),
            content,
        );
    }

    let status = s.fbatch(&["status"], 0);
    assert!(!status.stderr.contains("damaged"), "{}", status.stderr);
    assert!(!status.stderr.contains("upgrade"), "{}", status.stderr);
    for (id, state) in [
        ("chart", "completed"),
        ("ask", "completed"),
        ("branch", "completed"),
        ("power", "completed"),
        ("brittle", "failed"),
        ("unwanted", "cancelled"),
        ("vanished", "skipped"),
    ] {
        assert_eq!(s.json(&["show", id])["state"], state, "{id}");
    }

    // Keys are stored, so the same text must still give the same key.
    let ledger = s.read(LEDGER);
    s.worker("").inbox("- Draw the chart\n  id: chart\n- New\n");
    let run = s.spawn(&["run"]).wait();

    assert!(
        run.stderr.contains("has completed before"),
        "{}",
        run.stderr
    );
    assert!(!run.stderr.contains("damaged"), "{}", run.stderr);
    assert_eq!(s.started(), ["New"]);
    assert!(s.read(LEDGER).starts_with(&ledger));
}

#[test]
fn after_a_newer_record_no_command_writes_anything() {
    let records: [fn(&Scenario) -> String; 2] =
        [|_| UNKNOWN_EVENT.to_owned(), record_with_unknown_kind];
    for record in records {
        let s = project_with_history();
        let location = append_to_ledger(&s, &record(&s));
        let files = files_in(&s.root);

        for command in [
            &["run"][..],
            &["watch"],
            &["add", "Three"],
            &["retry", "one"],
            &["cancel", "two"],
            &["pause"],
        ] {
            let done = s.fbatch(command, 2);

            assert_asks_to_upgrade(&done.stderr, &location);
            assert!(files_in(&s.root) == files, "{command:?} wrote a file");
        }
        assert_eq!(s.started(), ["One"]);
    }
}

#[test]
fn after_a_newer_record_reading_commands_warn_once_and_show_the_rest() {
    let s = project_with_history();
    let location = append_to_ledger(&s, UNKNOWN_EVENT);

    for command in [&["status"][..], &["list"], &["show", "one"], &["events"]] {
        let done = s.fbatch(command, 0);

        assert_asks_to_upgrade(&done.stderr, &location);
        assert_eq!(done.stderr.matches("incomplete").count(), 1, "{done:?}");
    }
    assert_eq!(s.json(&["show", "one"])["state"], "completed");
}

#[test]
fn another_versions_index_does_not_hide_a_newer_record() {
    let s = Scenario::outside_git();
    let long_enough_for_an_index = format!("# Long\n\n{}\n", "text ".repeat(40_000));
    s.worker("")
        .inbox(long_enough_for_an_index)
        .fbatch(&["run"], 0);
    let location = append_to_ledger(&s, UNKNOWN_EVENT);

    let mut index: Value = serde_json::from_str(&s.read(INDEX)).unwrap();
    index["history"]["position"] = json!(s.read(LEDGER).len());
    index["written_by"] = json!("999.0.0");
    s.write(INDEX, index.to_string());

    assert_asks_to_upgrade(&s.fbatch(&["run"], 2).stderr, &location);
}

#[test]
fn a_newer_record_ends_a_watch_and_the_running_attempt_keeps_its_result() {
    let s = Scenario::outside_git();
    s.worker("hold go; echo 'paid for'")
        .inbox(headings(&["One", "Two"]));
    let mut watch = s.spawn(&["watch"]);
    until("a start", || s.starts().len() == 1);

    let location = append_to_ledger(&s, UNKNOWN_EVENT);
    let done = watch.wait();
    assert_eq!(done.status, Some(2));
    assert_asks_to_upgrade(&done.stderr, &location);

    s.release("go");
    until("the attempt to end", || s.processes().is_empty());
    assert_eq!(s.started(), ["One"]);
    assert_eq!(s.pending(), headings(&["One", "Two"]));

    // Making the record readable stands in for the upgrade.
    let known_event = UNKNOWN_EVENT.replace(r#""teleported":{"to""#, r#""notice":{"text"  "#);
    s.write(LEDGER, s.read(LEDGER).replace(UNKNOWN_EVENT, &known_event));
    s.fbatch(&["run"], 0);

    assert_eq!(s.started(), ["One", "Two"]);
    assert_eq!(s.completed(), ["One", "Two"]);
    assert_eq!(s.run_file("one/output.md"), "paid for\n");
}

#[test]
fn a_garbled_line_is_skipped_with_a_warning() {
    let s = project_with_history();
    append_to_ledger(&s, &UNKNOWN_EVENT[..40]);

    let run = s.fbatch(&["run"], 0);

    assert!(run.stderr.contains("damaged"), "{}", run.stderr);
    assert_eq!(s.completed(), ["One", "Two"]);
}
