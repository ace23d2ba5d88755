//! What cannot be revised, and what cannot be done during a revision.

use super::{branch_names, revise, with_answer, with_branch};
use crate::morning::{WORKTREE, assert_has};
use crate::scenario::{Scenario, headings};

#[track_caller]
fn refusal(s: &Scenario, name: &str) -> String {
    s.fbatch(&["revise", name, "--note", "more"], 1).stderr
}

#[test]
fn completed_work_needs_a_note() {
    let s = with_branch("");

    let refused = s.fbatch(&["revise", "one", "--note", " "], 2);
    assert_has(&refused.stderr, &["needs a note", "--note TEXT"]);

    s.tick("Revise", "");
    s.spawn(&["run"]).wait();
    assert_has(&s.summary(), &["needs a note", "- [x] Revise"]);
    assert_eq!(s.starts().len(), 1);
}

#[test]
fn nothing_else_acts_on_an_item_until_its_revision_has_ended() {
    let s = with_branch("");
    s.tick("Accept", "");
    let stale = s.summary();
    s.write(
        "ideas/summary.md",
        stale.replace("[x] Accept", "[ ] Accept"),
    );
    revise(&s, "more");

    assert_has(&refusal(&s, "one"), &["has not finished", "fbatch wait"]);
    for verb in ["accept", "reject", "retry"] {
        s.fbatch(&[verb, "one"], 1);
    }

    s.write("ideas/summary.md", stale).fbatch(&["run"], 0);
    assert_eq!(branch_names(&s), ["fbatch/one"]);
    assert_eq!(s.read_or_empty("work.txt"), "");
}

#[test]
fn revise_rules_out_the_other_boxes_of_its_work() {
    for other in ["Accept", "Reject", "Retry"] {
        let s = Scenario::new();
        s.configure("echo half > work.txt; exit 1", "", &format!("\n{WORKTREE}"))
            .inbox(headings(&["One"]))
            .fbatch(&["run"], 1);

        s.tick("Revise", "more");
        s.tick(other, "");
        s.spawn(&["run"]).wait();

        assert_has(&s.summary(), &["More than one box is ticked"]);
        assert_eq!(s.starts().len(), 1);
        assert_eq!(branch_names(&s), ["fbatch/one"]);
    }
}

#[test]
fn a_shell_worker_takes_no_note() {
    let s = Scenario::new();
    s.configure("", "", "kind = \"shell\"")
        .inbox("# One\n\n```sh\necho done\n```\n")
        .fbatch(&["run"], 0);

    assert_has(&refusal(&s, "one"), &["`shell` worker", "fbatch retry"]);
    assert!(!s.summary().contains("Revise"));
}

#[test]
fn the_worker_that_did_the_work_revises_it() {
    let s = with_answer();
    let config = s.read("fbatch.toml");
    let other = "[workers.other]\ncommand = [\"false\"]\n";

    s.write("fbatch.toml", other);
    assert_has(&refusal(&s, "one"), &["the worker `test`", "no longer has"]);

    s.write(
        "fbatch.toml",
        format!("worker = \"other\"\n{config}{other}"),
    );
    revise(&s, "more");
    s.fbatch(&["run"], 0);
    assert_eq!(s.starts().len(), 2);
}

#[test]
fn an_item_that_no_worker_has_seen_has_nothing_to_revise() {
    let s = Scenario::new();
    s.worker("").inbox(headings(&["One"]));
    assert_has(&refusal(&s, "one"), &["has not finished"]);

    s.fbatch(&["cancel", "one"], 0);
    assert_has(&refusal(&s, "one"), &["no worker has worked on it"]);
}

#[test]
fn the_budget_of_an_item_covers_its_revisions() {
    let s = Scenario::new();
    s.configure(
        r#"echo '{"cost_usd": 2}' > "$FBATCH_RESULT""#,
        "item_budget_usd = 2",
        "",
    )
    .inbox(headings(&["One"]))
    .fbatch(&["run"], 0);

    assert_has(&refusal(&s, "one"), &["has spent its budget of $2.00"]);
}
