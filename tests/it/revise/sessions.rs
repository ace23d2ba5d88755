//! The session in which an agent revises, and what that costs.

use super::revise;
use crate::morning::assert_has;
use crate::scenario::{Scenario, headings};
use crate::stand_in::{agent, claude, given, prompt};

fn run_and_revise(s: &Scenario, notes: &[&str]) {
    s.inbox(headings(&["One"])).fbatch(&["run"], 0);
    for note in notes {
        revise(s, note);
        s.fbatch(&["run"], 0);
    }
}

#[test]
fn the_session_goes_on_and_its_running_total_is_counted_once() {
    let s = claude(
        r#"init; echo x >> work.txt; result Done ",\"total_cost_usd\":$(($(wc -l < work.txt)))""#,
    );

    run_and_revise(&s, &["add tides", "add winds"]);

    assert_has(&given(&s, "args", 2), &["--resume s1"]);
    assert_has(
        &prompt(&s, 2),
        &["add winds", "one/revision-2", "no absolute path"],
    );
    assert!(!prompt(&s, 2).contains("add tides"));
    assert_eq!(s.json(&["show", "one"])["cost_usd"], 3.0);
}

#[test]
fn codex_goes_on_in_its_thread() {
    let s = agent(
        "codex",
        "echo x >> work.txt; turn Done $((100 * $(wc -l < work.txt)))",
        "",
        "",
    );

    run_and_revise(&s, &["add tides"]);

    assert_has(&given(&s, "args", 1), &["resume t1"]);
    assert_has(&s.input(1), &["add tides"]);
    assert_eq!(s.json(&["show", "one"])["attempts"][1]["tokens"], 100);
}

#[test]
fn a_new_session_is_told_all_that_the_lost_one_knew() {
    let s = claude(
        r#"case $* in *--resume*) echo 'No conversation found with session ID: s1' >&2; exit 1;; esac
        init; if first; then result 'It is 4 m.'; else result 'At spring tide.'; fi"#,
    );

    run_and_revise(&s, &["When?", "Where?"]);

    let told = prompt(&s, 4);
    let places =
        ["One", "It is 4 m.", "When?", "At spring tide.", "Where?"].map(|part| told.find(part));
    assert!(places[0].is_some() && places.is_sorted(), "{told}");
    assert_eq!(told.matches("When?").count(), 1);
}

#[test]
fn a_session_that_may_have_caused_a_failure_is_left_behind() {
    let s = claude(
        r#"init; if first; then echo half > work.txt; failure 'API Error: 400 bad image' ',"terminal_reason":"image_error"'
        else cp work.txt whole.txt; result Done; fi"#,
    );
    s.inbox(headings(&["One"])).fbatch(&["run"], 1);

    revise(&s, "");
    s.fbatch(&["run"], 0);

    assert!(!given(&s, "args", 1).contains("--resume"));
    assert_has(&prompt(&s, 1), &["One", "bad image", "finish the work"]);
    assert_eq!(s.git(&["show", "fbatch/one:whole.txt"]).trim(), "half");
}
