//! The morning: reading the summary, and acting on it.

mod decisions;
mod lessons;
mod overview;
mod page;
mod questions;
mod terminal;
mod user_edits;
mod web;

use serde_json::{Value, json};

pub use self::page::redacted_summary;
use crate::scenario::Scenario;

/// A worker that asks which database to use, until its input holds an answer. It asks nothing for
/// an item whose title starts with "Plain".
pub const ASKS: &str = r#"case $input in *Answer:*|Plain*) ;; *)
    echo '{"questions": [{"question": "Which database?", "options": ["SQLite", "Postgres"]}]}' > "$FBATCH_RESULT";;
    esac"#;

pub const WORKTREE: &str = "workspace = \"worktree\"";

/// Lets the day end, so that the next work opens a new run. No runner may be alive.
pub fn end_the_day(s: &Scenario) {
    let ledger = s.read(".fbatch/ledger.jsonl");
    let year = ledger.rfind("\"ends\":\"2").unwrap() + "\"ends\":\"".len();
    s.write(
        ".fbatch/ledger.jsonl",
        format!("{}2000{}", &ledger[..year], &ledger[year + 4..]),
    );
}

/// One `##` section of the summary. Empty if there is none.
fn section(s: &Scenario, title: &str) -> String {
    let summary = s.summary();
    summary
        .split("\n## ")
        .find_map(|part| part.strip_prefix(title))
        .unwrap_or_default()
        .trim()
        .to_owned()
}

/// Asserts that `text` contains each of `parts`.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Makes a stand-in for Claude Code the worker.
///
/// Its `number`-th call, from 1, ends with `reports[number - 1]`, and leaves its arguments and its
/// prompt in `$T/call.<number>`.
fn agent(s: &Scenario, reports: &[Value]) {
    for (number, report) in (1_u32..).zip(reports) {
        let start = json!({"type": "system", "subtype": "init", "session_id": "session-7"});
        let end = json!({
            "type": "result",
            "subtype": "success",
            "is_error": false,
            "session_id": "session-7",
            "result": format!("Done.\n\n```fbatch-report\n{report}\n```"),
            "total_cost_usd": 0.1 * f64::from(number),
        });
        let reply = s.trace.join(format!("reply.{number}"));
        std::fs::write(reply, format!("{start}\n{end}\n")).unwrap();
    }

    let program = s.program(
        "stand-in",
        r#"case $* in *-p*) ;; *) exit 0;; esac
        echo >> "$T/calls"; n=$(($(wc -l < "$T/calls")))
        { echo "$*"; head -n 1; } > "$T/call.$n"; cat "$T/reply.$n""#,
    );
    s.configure(
        "",
        "",
        &format!("kind = \"claude\"\ncommand = [{program:?}]\nworkspace = \"in-place\""),
    );
}
