//! The branch that a revision works on, and its Review.

use super::{FOLLOWS_NOTES, branch_names, revise, with_branch, work_on};
use crate::morning::{WORKTREE, assert_has};
use crate::scenario::{Scenario, until};

const NOT_RED: &str = r#"check = ["sh", "-c", "! tail -n 1 work.txt | grep -q red"]"#;

#[test]
fn each_revision_builds_on_the_last_and_one_accept_merges_them_all() {
    let s = with_branch("");

    s.tick("Revise", "add *tides*");
    s.fbatch(&["run"], 0);
    revise(&s, "add winds");
    s.fbatch(&["run"], 0);

    assert_eq!(branch_names(&s), ["fbatch/one"]);
    assert_has(&s.input(2), &["One", "add *tides*", "add winds"]);
    assert_eq!(s.summary().matches("- [ ] Accept").count(), 1);
    assert_has(&s.summary(), &["# 1 completed", "did: add winds"]);

    s.tick("Accept", "");
    s.fbatch(&["run"], 0);
    assert_eq!(s.read("work.txt"), "One\nadd *tides*\nadd winds\n");
    assert_eq!(s.starts().len(), 3);
}

#[test]
fn a_tick_that_is_saved_again_asks_for_no_second_revision() {
    let s = with_branch("");
    s.tick("Revise", "change nothing");
    let ticked = s.summary();
    s.fbatch(&["run"], 0);

    s.write("ideas/summary.md", ticked).fbatch(&["run"], 0);

    assert_eq!(s.starts().len(), 2);
}

#[test]
fn commits_by_hand_stay_on_the_branch() {
    let s = with_branch("");
    let path = s.base().join("mine");
    let mine = path.to_str().unwrap();
    s.git(&["worktree", "add", "-q", mine, "fbatch/one"]);
    std::fs::write(path.join("work.txt"), "by hand\n").unwrap();
    s.git(&["-C", mine, "commit", "-qam", "Mine"]);

    let refused = s.fbatch(&["revise", "one", "--note", "more"], 1);
    assert_has(&refused.stderr, &["fbatch/one is checked out in", "mine"]);

    s.git(&["worktree", "remove", mine]);
    revise(&s, "more");
    s.fbatch(&["run"], 0);
    assert_eq!(work_on(&s, "fbatch/one"), ["by hand", "more"]);
}

#[test]
fn after_a_decision_a_revision_starts_from_the_users_branch() {
    for (verb, expected) in [("accept", "One\nmore\n"), ("reject", "more\n")] {
        let s = with_branch("");
        s.fbatch(&[verb, "one"], 0);

        revise(&s, "more");
        s.fbatch(&["run"], 0);

        assert_eq!(branch_names(&s), ["fbatch/one-revision-1"]);
        s.fbatch(&["accept", "one"], 0);
        assert_eq!(s.read("work.txt"), expected);
    }
}

#[test]
fn failed_work_goes_on_from_its_partial_branch_without_a_note() {
    let s = Scenario::new();
    let script =
        "if [ -e work.txt ]; then echo rest >> work.txt; else echo half > work.txt; exit 1; fi";
    s.configure(script, "", &format!("\n{WORKTREE}"))
        .inbox("- [ ] One\n")
        .fbatch(&["run"], 1);

    s.tick("Revise", "");
    s.fbatch(&["run"], 0);

    assert_eq!(work_on(&s, "fbatch/one"), ["half", "rest"]);
    assert_eq!(s.completed(), ["One"]);
    assert!(s.summary().starts_with("# 1 completed · "));
}

#[test]
fn the_check_that_counts_is_that_of_the_last_round() {
    let s = with_branch(NOT_RED);
    let check = || s.json(&["show", "one"])["evidence"][0]["message"].to_string();

    revise(&s, "make it red");
    s.fbatch(&["run"], 1);
    assert!(check().starts_with("\"failed"), "{}", check());

    revise(&s, "make it green");
    s.fbatch(&["run"], 0);
    assert!(check().starts_with("\"checked by"), "{}", check());
}

#[test]
fn a_failed_revision_on_a_new_branch_is_not_called_checked() {
    let s = with_branch(NOT_RED);
    s.fbatch(&["accept", "one"], 0);

    revise(&s, "break it");
    s.fbatch(&["run"], 1);

    assert_eq!(branch_names(&s), ["fbatch/one-revision-1"]);
    let shown = s.json(&["show", "one"])["evidence"].to_string();
    assert!(!shown.contains("checked by"), "{shown}");
}

#[test]
fn evidence_covers_the_whole_branch() {
    let s = Scenario::new();
    let script = format!(
        "[ -e a ] || printf '<<<<<<< a\\nx\\n=======\\ny\\n>>>>>>> b\\n' > a; {FOLLOWS_NOTES}"
    );
    s.configure(&script, "", &format!("\n{WORKTREE}"))
        .inbox("- [ ] One\n")
        .fbatch(&["run"], 0);

    revise(&s, "more");
    s.fbatch(&["run"], 0);

    let evidence = s.json(&["show", "one"])["evidence"].to_string();
    assert_eq!(evidence.matches("conflict_markers").count(), 1);
}

#[test]
fn a_revision_that_changes_nothing_says_so_until_one_does() {
    let s = with_branch("");

    revise(&s, "change nothing");
    s.fbatch(&["run"], 0);
    assert_has(&s.summary(), &["1 changed no file", "- [ ] Accept"]);

    revise(&s, "more");
    s.fbatch(&["run"], 0);
    assert!(!s.summary().contains("changed no file"));
}

#[test]
fn a_revision_is_merged_automatically_as_the_first_work_was() {
    let s = with_branch(&format!("merge = \"auto\"\n{NOT_RED}"));

    revise(&s, "more");
    s.fbatch(&["run"], 0);

    assert_eq!(s.read("work.txt"), "One\nmore\n");
    assert_eq!(branch_names(&s), [""; 0]);
}

#[test]
fn a_later_item_waits_for_the_revision_and_is_blocked_if_that_fails() {
    let s = with_branch("");
    revise(&s, "break it");
    s.fbatch(&["add", "Two", "--after", "one", "--priority", "1"], 0);

    s.fbatch(&["run"], 1);
    assert_eq!(s.json(&["show", "two"])["state"], "blocked");

    revise(&s, "mend it");
    s.fbatch(&["run"], 0);
    assert_eq!(
        work_on(&s, "fbatch/two")[..3],
        ["One", "break it", "mend it"]
    );
}

#[test]
fn a_branch_name_picks_one_of_several_iterations() {
    let s = Scenario::new();
    s.configure(FOLLOWS_NOTES, "", &format!("\n{WORKTREE}"));
    s.fbatch(&["add", "One", "--iterations", "2"], 0);
    s.fbatch(&["run"], 0);

    let refused = s.fbatch(&["revise", "one", "--note", "more"], 2);
    assert_has(&refused.stderr, &["name one: fbatch/one-iteration-1"]);

    s.fbatch(&["revise", "fbatch/one-iteration-2", "--note", "more"], 0);
    s.fbatch(&["run"], 0);
    assert_eq!(work_on(&s, "fbatch/one-iteration-1").len(), 1);
    assert_eq!(work_on(&s, "fbatch/one-iteration-2")[1], "more");
    assert_has(&s.run_file("one/REPORT.md"), &["(revision-1/output.md)"]);
}

#[test]
fn a_watching_runner_takes_up_each_revision_and_wait_follows_it() {
    let s = with_branch("");
    let watch = s.spawn(&["watch"]);
    until("the runner", || watch.stderr().contains("watching"));

    for note in ["second", "third"] {
        revise(&s, note);
        s.fbatch(&["wait", "one"], 0);
        assert_eq!(work_on(&s, "fbatch/one").last().unwrap(), note);
    }
    revise(&s, "break it");
    s.fbatch(&["wait", "one"], 1);

    let events = s.fbatch(&["events", "--json"], 0).stdout;
    assert_eq!(events.matches("queued for a revision").count(), 3);
    s.fbatch(&["accept", "one"], 0);
}
