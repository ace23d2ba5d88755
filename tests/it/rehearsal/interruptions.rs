//! A rehearsal that is stopped or killed.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;

use super::*;
use crate::scenario::Spawned;

/// Starts a runner, and waits until its rehearsal is in a check that does not end.
fn hold_in_check(s: &Scenario, verb: &str) -> Spawned {
    s.release("slow");
    let runner = s.spawn(&[verb]);
    until("the rehearsal's check", || s.trace.join("held").exists());
    runner
}

#[test]
fn a_stop_or_a_kill_ends_the_check_and_the_next_run_makes_up_for_it() {
    for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
        let s = night(&["One", "Two"]);
        let mut run = hold_in_check(&s, "run");

        match signal {
            Some(signal) => run.signal(signal),
            None => drop(s.fbatch(&["stop"], 0)),
        }
        run.wait();
        until("the check to end", || s.processes().is_empty());
        assert_eq!(rehearsal_count(&s), 0, "{signal:?}");

        fs::remove_file(s.trace.join("slow")).unwrap();
        s.fbatch(&["run"], 0);
        assert_has(&s.summary(), &["- [ ] Accept all"]);
        assert_eq!(s.starts().len(), 2);
    }
}

#[test]
fn a_pause_ends_the_check_and_resuming_starts_it_again() {
    let s = night(&["One", "Two"]);
    let _watch = hold_in_check(&s, "watch");

    s.fbatch(&["pause"], 0);
    until("only the runner to be left", || s.processes().len() == 1);
    fs::remove_file(s.trace.join("slow")).unwrap();
    assert_eq!(rehearsal_count(&s), 0);

    s.fbatch(&["resume"], 0);
    until_offered(&s);
}

#[test]
fn a_decision_cuts_short_a_rehearsal_that_it_outdates() {
    let s = night(&["One", "Two"]);
    let mut run = hold_in_check(&s, "run");

    s.fbatch(&["reject", "two"], 0);

    assert_eq!(run.wait().status, Some(0));
    assert_eq!(rehearsal_count(&s), 1);
    assert_has(&s.summary(), &["- [ ] Accept all"]);
}

/// A night whose work is done, and whose rehearsal has a conflict to send back.
fn unrehearsed_night() -> Scenario {
    let s = night(&["List A", "List B", "Other"]);
    s.configure(WORKER, "attempts = 3", &REHEARSES.replace("true", "false"));
    s.fbatch(&["run"], 0);
    s.configure(WORKER, "attempts = 3", REHEARSES);
    s
}

/// Kills a process in `role` at `point` of a rehearsal, and checks what the next runs make of it.
/// Returns the point's name, or `None` if no process got that far.
fn crash_and_recover(role: &str, point: &str) -> Option<String> {
    let mut s = unrehearsed_night();
    let note = s.trace.join("crash");
    s.variables = vec![
        ("FBATCH_CRASH_AT".into(), format!("{role}:{point}")),
        ("FBATCH_CRASH_NOTE".into(), note.display().to_string()),
    ];
    s.spawn(&["run"]).wait();
    let name = fs::read_to_string(note).ok()?;
    let context = format!("{role} killed at point {point}, {name}");
    assert_eq!(s.git(&["show", "main:list.txt"]), "start\n", "{context}");

    s.variables.clear();
    s.fbatch(&["run"], 0);
    assert_eq!(s.read("list.txt"), "start\n", "{context}");
    accept_all(&s);

    let context = format!("{context}\n{}", s.summary());
    assert_eq!(s.read("list.txt"), "start\nList A\nList B\n", "{context}");
    assert_eq!(waiting_branches(&s), [""; 0], "{context}");
    assert_eq!(s.completed(), ["List A", "List B", "Other"], "{context}");
    // Only the death of its supervisor may have an attempt repeated.
    let most_calls = if role == "supervisor" { 5 } else { 4 };
    assert!(s.starts().len() <= most_calls, "{context}");
    Some(name)
}

fn crash_at_every_point(role: &str) -> BTreeSet<String> {
    (1..)
        .map_while(|point: u32| crash_and_recover(role, &point.to_string()))
        .collect()
}

#[test]
fn a_runner_may_die_at_every_durable_step_of_a_rehearsal() {
    let visited = crash_at_every_point("runner");

    // Threads pass their points in any order, so counting alone may step over one.
    for name in [
        "rehearsal planned",
        "rehearsal sent back",
        "rehearsal recorded",
    ] {
        if !visited.contains(name) {
            assert_eq!(crash_and_recover("runner", name).as_deref(), Some(name));
        }
    }
}

#[test]
fn a_check_or_an_update_may_die_at_every_durable_step_of_a_rehearsal() {
    let visited = crash_at_every_point("supervisor");

    assert!(visited.contains("attempt over"), "{visited:?}");
}
