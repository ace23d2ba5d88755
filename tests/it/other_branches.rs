//! The user switches branches or rebases, and nothing runs twice or gets in their way.

use crate::scenario::{Scenario, headings, until};
use crate::stand_in::has;

const DESIGN: &str = "---\nnext_action: Write it up\n---\n# Tides\n";

fn changes(s: &Scenario) -> String {
    s.git(&["--no-optional-locks", "status", "--porcelain", "-uno"])
}

#[test]
fn off_the_branch_nothing_runs_and_results_wait() {
    let s = Scenario::new();
    s.configure("hold go", "git.branch = \"main\"", "");
    s.inbox(headings(&["Old"])).commit();
    s.git(&["branch", "old"]);
    s.inbox(headings(&["One", "Two"])).commit();
    let watch = s.spawn(&["watch", "-j1"]);
    until("the attempt", || s.starts().len() == 1);

    s.git(&["checkout", "-q", "old"]);
    until("the hold", || watch.stderr().contains("on branch old"));
    s.release("go");
    until("the result", || {
        s.read(".fbatch/ledger.jsonl").contains("\"finished\"")
    });

    has(&s.fbatch(&["status"], 0).stdout, "on branch old");
    has(&s.fbatch(&["add", "Three"], 1).stderr, "on branch old");
    assert_eq!(changes(&s), "");
    assert!(s.completed().is_empty());

    s.git(&["checkout", "-q", "main"]);
    until("both items", || s.completed() == ["One", "Two"]);
    assert_eq!(s.started(), ["One", "Two"]);
}

/// A project whose failing entry, repeating entry and design have run since the branch `old`.
fn after_a_night() -> Scenario {
    let s = Scenario::new();
    s.configure("[ $FBATCH_TITLE != Bad ]", "attempts = 1", "");
    s.write("designs/tides.md", DESIGN);
    s.inbox("# Bad\n\n# Daily\nrepeat: yes\n").commit();
    s.git(&["branch", "old"]);

    s.fbatch(&["run"], 1);
    assert_eq!(s.starts().len(), 3);
    s
}

#[test]
fn what_git_brings_back_runs_only_when_it_is_retried() {
    let rewinds: [&[&str]; 2] = [
        &["checkout", "-q", "old"],
        &["reset", "-q", "--hard", "old"],
    ];
    for rewind in rewinds {
        let s = after_a_night();
        s.git(rewind);

        has(&s.fbatch(&["run"], 0).stderr, "has run already");
        assert_eq!(s.starts().len(), 3);

        s.fbatch(&["retry", "daily"], 0);
        s.fbatch(&["run"], 0);
        assert_eq!(s.started()[3..], ["Daily"]);
    }
}

#[test]
fn what_git_brings_back_before_any_commit_of_its_result_does_not_run() {
    for rewind in [&["stash", "-q"][..], &["reset", "-q", "--hard"]] {
        let s = Scenario::new();
        s.configure("[ $FBATCH_TITLE != Bad ]", "git.commit = false", "");
        s.write("designs/tides.md", DESIGN)
            .inbox("# Bad\n")
            .commit();
        s.fbatch(&["run"], 1);
        s.git(rewind);

        has(&s.fbatch(&["run"], 0).stderr, "has run already");

        assert_eq!(s.starts().len(), 2);
    }
}

#[test]
fn what_was_stashed_while_it_ran_does_not_run_again_when_it_is_popped() {
    let s = Scenario::new();
    s.configure("hold go; [ $FBATCH_TITLE != Bad ]", "attempts = 1", "");
    s.inbox("").commit();
    s.inbox("# Bad\n\n# Daily\nrepeat: yes\n");
    s.write("designs/tides.md", DESIGN);
    let mut run = s.spawn(&["run", "-j3"]);
    until("the attempts", || s.starts().len() == 3);

    s.git(&[
        "stash",
        "-q",
        "--include-untracked",
        "--",
        "designs",
        "ideas/pending.md",
    ]);
    s.release("go");
    run.wait();
    s.git(&["stash", "pop", "-q"]);

    has(&s.fbatch(&["run"], 0).stderr, "has run already");
    assert_eq!(s.starts().len(), 3);

    s.fbatch(&["retry", "daily"], 0);
    s.fbatch(&["run"], 0);
    assert_eq!(s.started()[3..], ["Daily"]);
}

#[test]
fn a_design_runs_again_if_the_user_asks_while_its_reset_is_uncommitted() {
    let s = Scenario::new();
    s.configure("true", "git.commit = false", "");
    s.write("designs/tides.md", DESIGN).commit();
    s.fbatch(&["run"], 0);

    s.write("designs/tides.md", format!("{DESIGN}More thoughts.\n"));
    s.fbatch(&["run"], 0);

    assert_eq!(s.starts().len(), 2);
}

#[test]
fn what_the_user_puts_back_runs_again_even_after_a_rewritten_history() {
    let s = after_a_night();
    s.git(&["commit", "-q", "--amend", "-m", "Reworded"]);
    s.write("designs/tides.md", DESIGN)
        .write("ideas/failed.md", "");
    s.inbox("# Bad\n\n# Daily\nrepeat: yes\n").commit();

    s.fbatch(&["run"], 1);

    assert_eq!(s.starts().len(), 6);
}

/// A project whose first item runs `git OPERATION side`, which stops at a conflict.
fn with_conflicting_worker(operation: &str) -> Scenario {
    let s = Scenario::new();
    let wait = "until grep -qs Running summary.md ideas/summary.md; do sleep 0.02; done";
    let conflict = format!("git {operation} side");
    s.worker(&format!(
        "[ $FBATCH_TITLE = One ] && {{ {wait}; {conflict}; }}; exit 0"
    ));
    s.inbox(headings(&["One", "Two"])).commit();
    s.git(&["checkout", "-q", "-b", "side"]);
    s.write("README.md", "theirs\n").commit();
    s.git(&["checkout", "-q", "main"]);
    s.write("README.md", "ours\n").commit();
    s
}

#[test]
fn a_merge_that_a_worker_leaves_holds_up_only_the_commit() {
    let s = with_conflicting_worker("merge");
    let head = s.git(&["rev-parse", "HEAD"]);

    s.spawn(&["run", "-j1"]).wait();

    assert_eq!(s.completed(), ["One", "Two"]);
    has(&s.summary(), "a merge is in progress");
    assert_eq!(s.git(&["rev-parse", "HEAD"]), head);

    s.git(&["merge", "--abort"]);
    s.fbatch(&["run"], 0);
    assert_eq!((s.starts().len(), changes(&s).as_str()), (2, ""));
}

#[test]
fn the_summary_names_the_item_that_left_a_rebase() {
    let s = with_conflicting_worker("rebase");

    s.fbatch(&["run", "-j1"], 3);

    assert_eq!(s.started(), ["One"]);
    has(&s.summary(), "a rebase began while “One” worked");
    assert!(!s.summary().contains("1 running"), "{}", s.summary());

    s.git(&["rebase", "--abort"]);
    s.fbatch(&["run"], 0);
    assert_eq!(s.started(), ["One", "Two"]);
    assert_eq!(s.completed(), ["One", "Two"]);
}
