//! Branches that conflict, fail the check together, or must be left out.

use super::*;

#[test]
fn conflicts_are_resolved_by_their_own_workers_with_one_call_each() {
    let s = night(&["List A", "List B", "Other", "List C"]);

    let log = s.fbatch(&["run"], 0).stderr;

    assert_has(
        &log,
        &["“List B” goes back to its worker: it conflicts with “List A” in `list.txt`"],
    );
    assert_eq!(s.started()[4..], ["List B", "List C"]);
    assert_eq!(s.read("list.txt"), "start\n");
    assert_eq!(
        s.git(&["show", "fbatch/list-c:list.txt"]),
        "start\nList C\n"
    );

    accept_all(&s);

    assert_eq!(s.read("list.txt"), "start\nList A\nList B\nList C\n");
    assert_eq!(s.completed(), ["List A", "List B", "Other", "List C"]);
    assert_eq!(waiting_branches(&s), [""; 0]);
    assert_eq!(s.starts().len(), 6);
}

#[test]
fn the_branch_that_turns_the_check_red_is_found_and_sent_back() {
    let s = night(&["One", "Rename", "Two", "Use", "Three"]);

    let log = s.fbatch(&["run"], 0).stderr;

    assert_has(
        &log,
        &["“Use” goes back to its worker: together with “Rename”"],
    );
    assert_eq!(s.started()[5..], ["Use"]);
    assert_has(&s.input(5), &["use.txt is out of date"]);

    // Its fix needs "Rename" alone.
    s.fbatch(&["reject", "two"], 0);
    accept_all(&s);

    assert_eq!(s.read("use.txt"), "new\n");
    assert!(!s.root.join("Two.txt").exists());
    assert_eq!(s.starts().len(), 6);
    assert_main_is_green(&s);
}

#[test]
fn a_worker_that_never_resolves_stays_within_its_attempts_and_the_rest_are_offered() {
    let s = night(&["List A", "Stubborn", "List B", "Other"]);

    s.fbatch(&["run"], 0);
    s.fbatch(&["run"], 0);

    assert_eq!(calls_of(&s, "Stubborn"), 3);
    assert_eq!(s.failed(), [""; 0]);
    assert_has(&s.summary(), &["it conflicts with “List A” in `list.txt`"]);

    accept_all(&s);

    assert_eq!(s.read("list.txt"), "start\nList A\nList B\n");
    assert_eq!(waiting_branches(&s), ["fbatch/stubborn"]);
    assert_eq!(calls_of(&s, "Stubborn"), 3);
    assert_main_is_green(&s);
}

#[test]
fn with_no_attempt_left_the_culprit_is_named_and_not_called() {
    let s = night_with(&["Rename", "Use", "Other"], "", "attempts = 1");

    s.fbatch(&["run"], 0);

    assert_eq!(s.starts().len(), 3);
    assert_has(
        &s.summary(),
        &["together with “Rename”", "no attempts left"],
    );
    accept_all(&s);
    assert_eq!(waiting_branches(&s), ["fbatch/use"]);
    assert_main_is_green(&s);
}

#[test]
fn a_spent_budget_sends_nobody_back_until_it_is_raised() {
    let costs = r#"echo '{"cost_usd": 1}' > "$FBATCH_RESULT""#;
    for (budget, reason) in [
        ("budget_usd = 2", "this run's budget of $2.00 is spent"),
        ("item_budget_usd = 1", "its budget of $1.00 is spent"),
    ] {
        let settings = format!("attempts = 3\n{budget}");
        let s = night_with(&["List A", "List B"], costs, &settings);

        assert_has(&s.fbatch(&["run"], 0).stderr, &[reason]);
        s.fbatch(&["run"], 0);
        assert_eq!((s.starts().len(), rehearsal_count(&s)), (2, 1));
        assert_has(&s.summary(), &["- [ ] Accept all", "is spent"]);

        s.write("fbatch.toml", s.read("fbatch.toml").replace(budget, ""));
        s.fbatch(&["run"], 0);
        assert_eq!(calls_of(&s, "List B"), 2);
    }
}

#[test]
fn work_with_a_warning_is_left_out_and_so_is_failed_work() {
    let extra = r#"case $FBATCH_TITLE in
        Careless) printf '<<<<<<< a\nx\n=======\ny\n>>>>>>> b\n' > notes.txt;;
        Failing) exit 1;;
        esac"#;
    let s = night_with(&["Careless", "Failing", "Good"], extra, "attempts = 2");

    s.fbatch(&["run"], 1);
    assert_has(&s.summary(), &["its evidence has a warning"]);
    accept_all(&s);

    assert_eq!(s.read("Good.txt"), "made\n");
    assert_eq!(waiting_branches(&s), ["fbatch/careless", "fbatch/failing"]);
    assert!(!s.root.join("notes.txt").exists());
}

#[test]
fn a_red_main_sends_nobody_back_and_offers_nothing() {
    let s = night(&["One", "Two"]);
    s.fbatch(&["run"], 0);

    commit_file(&s, "broken", "");
    s.fbatch(&["run"], 0);

    assert_eq!(s.starts().len(), 2);
    assert_has(&s.summary(), &["on `main` itself", "main is broken"]);
    assert!(!s.summary().contains("] Accept all"));
}

#[test]
fn an_item_that_comes_after_another_lands_behind_it() {
    for method in ["merge", "squash", "rebase"] {
        let s = night_with(
            &[],
            "",
            &format!("attempts = 3\ngit.merge_method = \"{method}\""),
        );
        s.inbox("- List A\n- List B\n  id: b\n- Later\n  after: b\n");

        s.fbatch(&["run"], 0);
        accept_all(&s);

        assert_eq!(s.read("list.txt"), "start\nList A\nList B\n", "{method}");
        assert_eq!(s.read("Later.txt"), "made\n", "{method}");
        assert_eq!(s.starts().len(), 4, "{method}");
    }
}

#[test]
fn a_rejected_branch_does_not_land_through_those_that_were_fitted_to_it() {
    let s = night(&["List A", "List B", "List C", "Other"]);
    s.fbatch(&["run"], 0);

    s.fbatch(&["reject", "list-b"], 0);
    accept_all(&s);
    assert_eq!(s.read("list.txt"), "start\nList A\n");
    assert_eq!(s.read("Other.txt"), "made\n");

    // The same run has had it fitted again.
    accept_all(&s);

    assert_eq!(s.read("list.txt"), "start\nList A\nList C\n");
    assert!(
        !s.git(&["log", "-p", "main", "--", "list.txt"])
            .contains("+List B")
    );
    assert_eq!(waiting_branches(&s), [""; 0]);
}

#[test]
fn reject_and_accept_all_can_be_saved_together() {
    let s = night(&["One", "List A", "List B"]);
    s.fbatch(&["run"], 0);

    s.tick("Reject", "");
    accept_all(&s);

    assert!(!s.root.join("One.txt").exists());
    assert_eq!(s.read("list.txt"), "start\nList A\nList B\n");
    assert_eq!(s.starts().len(), 4);
}

#[test]
fn an_updated_branch_brings_along_the_work_that_it_came_after() {
    for method in ["merge", "squash"] {
        let s = night(&["List A"]);
        let git = format!("[git]\nmerge_method = \"{method}\"\n");
        s.write("fbatch.toml", s.read("fbatch.toml") + &git);
        s.fbatch(&["add", "First", "--id", "first"], 0);
        s.fbatch(&["add", "List B", "--after", "first"], 0);
        s.fbatch(&["run"], 0);
        assert_eq!(calls_of(&s, "List B"), 2);

        s.fbatch(&["accept", "list-a"], 0);
        s.fbatch(&["accept", "list-b"], 0);

        assert_eq!(s.read("list.txt"), "start\nList A\nList B\n");
        assert_eq!(s.read("First.txt"), "made\n");
        assert_eq!(waiting_branches(&s), [""; 0]);
    }
}

#[test]
fn a_tick_does_not_merge_a_branch_that_has_got_a_warning_since_its_rehearsal() {
    let takes_own_side =
        r#"[ "$FBATCH_TITLE" != "List A" ] || printf 'start\nList A\n' > list.txt"#;
    let s = night_with(&["One", "List A", "Two"], takes_own_side, "attempts = 3");
    s.fbatch(&["run"], 0);
    s.git(&["checkout", "-q", "fbatch/one"]);
    commit_file(&s, "list.txt", "start\nMine\n");
    s.git(&["checkout", "-q", "main"]);

    // The runner is stopped after the update, and before the rehearsal that would leave it out.
    s.release("slow");
    let mut run = s.spawn(&["run"]);
    until("the check", || s.trace.join("held").exists());
    s.fbatch(&["stop"], 0);
    run.wait();
    std::fs::remove_file(s.trace.join("slow")).unwrap();
    assert_eq!(calls_of(&s, "List A"), 2);
    accept_all(&s);

    assert_eq!(s.read("list.txt"), "start\nMine\n");
    assert_eq!(waiting_branches(&s), ["fbatch/list-a"]);
}

#[test]
fn work_that_is_partly_on_no_branch_is_left_out() {
    let edits_its_input = r#"if [ "$FBATCH_TITLE" = Edit ]; then
        echo edited > api.txt; echo '{"processed": ["api.txt"]}' > "$FBATCH_RESULT"; fi"#;
    let s = night_with(&["Good"], edits_its_input, "");
    s.write("api.txt", "uncommitted\n");
    s.fbatch(&["add", "Edit", "--each", "api.txt"], 0);

    let log = s.fbatch(&["run"], 0).stderr;
    accept_all(&s);

    assert_has(&log, &["“Edit” is left out: it needs your attention"]);
    assert_eq!(waiting_branches(&s), ["fbatch/edit-part-1"]);
}
