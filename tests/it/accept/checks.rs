//! When the check runs, what a red one stops, and what goes on during a slow one.

use std::fs;

use rustix::process::Signal;

use super::{assert_has, branches, check_count, commit_file, move_count, on_main, with_branches};
use crate::scenario::{Scenario, Spawned, until};

/// Main has moved since One and Two were checked, and a check of One waits for [`end_the_check`].
fn with_a_slow_check() -> Scenario {
    let s = with_branches(&["One", "Two"], "merge");
    commit_file(&s, "moved.md");
    s.release("slow");
    s
}

fn start_checking(s: &Scenario, args: &[&str]) -> Spawned {
    let before = check_count(s);
    let process = s.spawn(args);
    until("the check", || check_count(s) > before);
    process
}

fn end_the_check(s: &Scenario) {
    fs::remove_file(s.trace.join("slow")).unwrap();
}

#[test]
fn two_good_branches_do_not_break_main_unless_the_check_is_skipped() {
    let s = with_branches(&["Left", "Right"], "merge");
    s.fbatch(&["accept", "left"], 0);

    let refusal = s.fbatch(&["accept", "right"], 1).stderr;

    assert_has(&refusal, &["on the merged result", "it is broken"]);
    assert!(!refusal.contains("fails on main too"), "{refusal}");
    let log = refusal.split('`').find(|part| part.ends_with(".log"));
    assert_has(&s.read(log.unwrap()), &["it is broken"]);
    assert_eq!(on_main(&s), ["Left"]);
    assert_eq!(s.git(&["worktree", "list"]).lines().count(), 1);

    let checks = check_count(&s);
    s.fbatch(&["accept", "right", "--no-check"], 0);
    assert_eq!(on_main(&s), ["Left", "Right"]);
    assert_eq!(check_count(&s), checks);
}

#[test]
fn work_that_has_passed_is_not_checked_again() {
    let s = with_branches(&["One", "Two"], "merge");
    let in_attempts = check_count(&s);

    s.fbatch(&["accept", "one"], 0);
    assert_eq!(check_count(&s), in_attempts);

    s.write("Two.txt", "unsaved thoughts\n");
    assert_has(&s.fbatch(&["accept", "two"], 1).stderr, &["in the way"]);
    assert_eq!(check_count(&s), in_attempts + 1);

    fs::remove_file(s.root.join("Two.txt")).unwrap();
    s.fbatch(&["accept", "two"], 0);
    assert_eq!(check_count(&s), in_attempts + 1);
    assert_eq!(on_main(&s), ["One", "Two"]);
}

#[test]
fn a_red_main_is_named_as_the_cause() {
    let s = with_branches(&["One"], "merge");
    commit_file(&s, "red.txt");

    let refusal = s.fbatch(&["accept", "one"], 1).stderr;

    assert_has(&refusal, &["it fails on main too", "--no-check"]);
    assert_eq!(branches(&s), ["one"]);
}

#[test]
fn a_commit_on_main_during_the_check_is_checked_too() {
    for (file, status) in [("good.md", 0), ("red.txt", 1)] {
        let s = with_a_slow_check();
        // The check under way has a checkout of its own, without the new file.
        let mut accept = start_checking(&s, &["accept", "one"]);
        let checks = check_count(&s);
        commit_file(&s, file);
        end_the_check(&s);

        assert_eq!(accept.wait().status, Some(status));
        assert!(check_count(&s) > checks);
        assert_eq!(s.root.join("One.txt").exists(), status == 0);
        assert_eq!(s.read(file), "mine\n");
    }
}

#[test]
fn a_slow_check_holds_up_no_command_commit_rejection_or_item() {
    let s = with_a_slow_check();
    s.tick("Accept: merge `fbatch/one`", "");
    let mut run = start_checking(&s, &["run"]);

    s.fbatch(&["add", "Quick"], 0);
    until("the commit of another item", || {
        s.git(&["log", "--format=%s", "main"])
            .contains("completed \"Quick\"")
    });
    s.fbatch(&["reject", "two"], 0);
    assert_eq!(move_count(&s), 0);

    let checks = check_count(&s);
    end_the_check(&s);
    assert_eq!(run.wait().status, Some(0));
    assert_eq!(on_main(&s), ["One"]);
    assert_eq!(check_count(&s), checks);
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_branch_that_is_rejected_during_the_check_does_not_land() {
    let s = with_a_slow_check();
    let mut accept = start_checking(&s, &["accept", "one", "two"]);

    s.fbatch(&["reject", "two"], 0);
    end_the_check(&s);

    assert_has(&accept.wait().stdout, &["fbatch/two was decided meanwhile"]);
    assert_eq!(on_main(&s), ["One"]);
}

#[test]
fn a_signal_ends_the_check_and_changes_nothing() {
    let s = with_a_slow_check();
    let mut accept = start_checking(&s, &["accept", "one"]);

    // Not SIGINT, which a test that runs in the background passes on as ignored.
    accept.signal_group(Signal::TERM);

    assert_ne!(accept.wait().status, Some(0));
    until("the end of the check", || s.processes().is_empty());
    assert_eq!(move_count(&s), 0);
    end_the_check(&s);
    s.fbatch(&["accept", "one"], 0);
}

#[test]
fn a_runner_that_is_stopped_leaves_the_tick_for_the_next() {
    let s = with_a_slow_check();
    s.tick("Accept: merge `fbatch/one`", "");
    let mut run = start_checking(&s, &["run"]);

    run.signal(Signal::TERM);

    run.wait();
    until("the end of the check", || s.processes().is_empty());
    assert_eq!(move_count(&s), 0);
    end_the_check(&s);
    s.fbatch(&["run"], 0);
    assert_eq!(on_main(&s), ["One"]);
}

#[test]
fn clearing_the_tick_ends_the_check() {
    let s = with_a_slow_check();
    s.tick("Accept: merge `fbatch/one`", "");
    let mut run = start_checking(&s, &["run"]);

    until("the run to end", || {
        let page = s.summary();
        if page.contains("[x]") {
            s.write("ideas/summary.md", page.replace("[x]", "[ ]"));
        }
        s.processes().is_empty()
    });

    assert_eq!(run.wait().status, Some(0));
    assert_eq!(branches(&s), ["one", "two"]);
}

#[test]
fn work_that_comes_along_must_pass_the_check_of_its_own_worker() {
    let s = with_branches(&["Left", "Right"], "merge");
    let unchecked =
        "[workers.other]\ncommand = [\"touch\", \"Later.txt\"]\nworkspace = \"worktree\"\n";
    s.write("fbatch.toml", s.read("fbatch.toml") + unchecked);
    s.fbatch(
        &["add", "Later", "--after", "right", "--worker", "other"],
        0,
    );
    s.fbatch(&["run"], 0);
    s.fbatch(&["accept", "left"], 0);

    let refusal = s.fbatch(&["accept", "later"], 1).stderr;

    assert_has(&refusal, &["on the merged result", "it is broken"]);
    assert_eq!(on_main(&s), ["Left"]);
}
