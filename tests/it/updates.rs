//! Updates: a worker fits its branch to other work, or merges the work that its item comes after.

use crate::scenario::{Scenario, headings, until};
use crate::stand_in::{self, given, has, prompt};

const KEEP_BOTH: &str = r"sed -i '/^<<<<<<<\|^=======\|^>>>>>>>/d' list.txt";
const APPEND: &str = r#"echo "$FBATCH_TITLE" >> list.txt"#;
const IN_WORKTREE: &str = "\nworkspace = \"worktree\"\n";

fn script(work: &str, update: &str) -> String {
    format!("if [ \"$FBATCH_STEP\" = update ]; then\n{update}\nelse\n{work}\nfi")
}

/// A project with `list.txt`, whose worker runs `work` for an item and `update` for an update.
fn project(work: &str, update: &str, settings: &str, worker: &str) -> Scenario {
    let s = Scenario::new();
    s.write("list.txt", "start\n").commit();
    s.configure(
        &script(work, update),
        settings,
        &format!("{IN_WORKTREE}{worker}"),
    );
    s
}

/// Runs the items, each of which adds its title to the end of one file.
fn conflicting(titles: &[&str], update: &str, settings: &str) -> Scenario {
    let s = project(APPEND, update, settings, "");
    s.inbox(headings(titles)).fbatch(&["run"], 0);
    s
}

/// Ticks the `Update` box in the Review of `branch`.
#[track_caller]
fn tick_update(s: &Scenario, branch: &str) {
    let summary = s.summary();
    let accept = format!("Accept: merge `fbatch/{branch}`");
    let (before, after) = summary.split_once(&accept).expect(&summary);
    let review = after.split("\n#").next().unwrap();
    has(review, "- [ ] Update");

    let after = after.replacen("- [ ] Update", "- [x] Update", 1);
    s.write("ideas/summary.md", format!("{before}{accept}{after}"));
}

fn update(s: &Scenario, branch: &str) {
    tick_update(s, branch);
    s.fbatch(&["run"], 0);
}

fn list_on(s: &Scenario, branch: &str) -> String {
    s.git(&["show", &format!("fbatch/{branch}:list.txt")])
}

fn refs(s: &Scenario, prefix: &str) -> Vec<String> {
    let names = s.git(&["for-each-ref", "--format=%(refname)", prefix]);
    let names = names.lines().filter_map(|name| name.strip_prefix(prefix));
    names.map(str::to_owned).collect()
}

fn branches(s: &Scenario) -> Vec<String> {
    refs(s, "refs/heads/fbatch/")
}

fn results(s: &Scenario) -> Vec<String> {
    refs(s, "refs/fbatch/updates/fbatch/")
}

#[test]
fn the_worker_finishes_a_merge_that_is_in_progress_and_both_branches_land() {
    let look = format!("git status > \"$T/status\"; {KEEP_BOTH}");
    let s = conflicting(&["A", "B"], &look, "");

    update(&s, "b");

    has(&s.read(s.trace.join("status")), "both modified:   list.txt");
    has(&s.read(s.trace.join("status")), "You have unmerged paths");
    assert!(s.input(2).starts_with("B\n\nAbout B.\n"));
    has(&s.input(2), "these items: `A`");
    has(&s.input(2), "These files conflict: `list.txt`");
    assert_eq!(list_on(&s, "b"), "start\nB\n");
    assert_eq!(branches(&s), ["a", "b"]);
    assert_eq!(results(&s), ["b"]);
    assert_eq!(s.completed(), ["A", "B"]);

    s.fbatch(&["accept", "a"], 0);
    s.fbatch(&["accept", "b"], 0);
    assert_eq!(s.read("list.txt"), "start\nA\nB\n");
    assert!(branches(&s).is_empty() && results(&s).is_empty());
}

#[test]
fn the_diff_is_that_of_the_update_before_and_after_the_other_branch_is_merged() {
    let s = conflicting(&["A", "B"], KEEP_BOTH, "");
    update(&s, "b");
    has(&s.fbatch(&["diff", "b"], 0).stdout, "\n A\n+B\n");

    s.fbatch(&["accept", "a"], 0);

    has(&s.fbatch(&["diff", "b"], 0).stdout, "\n A\n+B\n");
    has(&s.read(".fbatch/patches/b.patch"), "\n A\n+B\n");
    assert_eq!(s.json(&["diff", "b"])["conflicts"], serde_json::json!([]));
}

#[test]
fn rejected_work_does_not_land_through_a_branch_that_was_fitted_to_it() {
    let s = conflicting(&["A", "B"], KEEP_BOTH, "");
    update(&s, "b");

    s.fbatch(&["reject", "a"], 0);
    s.fbatch(&["accept", "b"], 0);

    assert_eq!(s.read("list.txt"), "start\nB\n");
}

#[test]
fn a_branch_that_conflicts_only_with_its_target_moves_to_the_result() {
    let commit = format!("{KEEP_BOTH}; git commit -qam Resolve");
    let s = conflicting(&["A", "B"], &commit, "");
    s.fbatch(&["accept", "a"], 0);

    update(&s, "b");

    assert_eq!(list_on(&s, "b"), "start\nA\nB\n");
    assert!(!s.summary().contains("- [ ] Update"), "{}", s.summary());
    s.fbatch(&["accept", "b"], 0);
    assert_eq!(s.read("list.txt"), "start\nA\nB\n");
}

#[test]
fn updates_that_are_ticked_together_build_on_each_other() {
    let s = conflicting(&["A", "B", "C", "D"], KEEP_BOTH, "");

    tick_update(&s, "d");
    tick_update(&s, "c");
    update(&s, "b");

    assert_eq!(s.started(), ["A", "B", "C", "D", "B", "C", "D"]);
    for item in ["a", "b", "c", "d"] {
        s.fbatch(&["accept", item], 0);
    }
    assert_eq!(s.read("list.txt"), "start\nA\nB\nC\nD\n");
}

#[test]
fn an_update_with_nothing_to_resolve_says_so_and_calls_no_worker() {
    let s = conflicting(&["A", "B"], KEEP_BOTH, "");

    update(&s, "a");

    has(&s.summary(), "there is nothing to resolve");
    assert_eq!(s.started(), ["A", "B"]);
}

#[test]
fn a_failed_update_changes_nothing_and_says_why() {
    for (attempt, cause) in [
        ("true", "conflict markers remain in `list.txt`"),
        ("git merge --abort", "nothing is left of the work"),
    ] {
        let s = conflicting(&["A", "B"], attempt, "attempts = 2");

        update(&s, "b");

        assert_eq!(s.started(), ["A", "B", "B", "B"]);
        has(&s.input(3), cause);
        has(&s.summary(), &cause[1..]);
        assert_eq!(list_on(&s, "b"), "start\nB\n");
        assert_eq!(branches(&s), ["a", "b"]);
        assert!(results(&s).is_empty() && s.failed().is_empty());
    }
}

#[test]
fn updates_that_fail_alike_pause_no_worker() {
    let check = "check = [\"sh\", \"-c\", \"! grep broken list.txt\"]";
    let s = project(
        APPEND,
        &format!("{KEEP_BOTH}; echo broken >> list.txt"),
        "",
        check,
    );
    s.inbox(headings(&["A", "B", "C", "D", "E"]))
        .fbatch(&["run"], 0);

    for branch in ["b", "c", "d", "e"] {
        update(&s, branch);
    }

    assert_eq!(s.started().len(), 9);
    assert!(!s.summary().contains("paused"), "{}", s.summary());
}

#[test]
fn after_a_failed_check_the_next_attempt_goes_on_from_the_merge() {
    let mend = format!(
        "case $input in *'line is broken'*) sed -i /broken/d list.txt;; \
         *) {KEEP_BOTH}; echo 'line is broken' >> list.txt;; esac"
    );
    let check = "check = [\"sh\", \"-c\", \"! grep broken list.txt\"]";
    let s = project(APPEND, &mend, "attempts = 2", check);
    s.inbox(headings(&["A", "B"])).fbatch(&["run"], 0);

    update(&s, "b");

    s.fbatch(&["accept", "a"], 0);
    s.fbatch(&["accept", "b"], 0);
    assert_eq!(s.read("list.txt"), "start\nA\nB\n");
}

#[test]
fn taking_one_side_of_a_text_a_binary_or_a_deleted_file_is_a_warning() {
    let work = r#"echo "$FBATCH_TITLE" >> list.txt; printf '\0%s' "$FBATCH_TITLE" > photo.bin
        if [ "$FBATCH_TITLE" = A ]; then rm README.md; else echo more >> README.md; fi"#;
    let s = project(work, "git checkout --theirs list.txt", "", "");
    s.inbox(headings(&["A", "B"])).fbatch(&["run"], 0);
    s.fbatch(&["accept", "a"], 0);

    update(&s, "b");

    has(&s.summary(), "drops what this item did to `photo.bin`");
    has(&s.summary(), "drops what other work did to `README.md`");
    has(&s.summary(), "`list.txt`");
    assert_eq!(s.git(&["show", "fbatch/b:photo.bin"]), "\0B");
}

#[test]
fn taking_one_side_of_each_conflict_is_a_warning_although_other_changes_are_kept() {
    let work = format!("{APPEND}; [ \"$FBATCH_TITLE\" = A ] || sed -i 1s/start/begin/ list.txt");
    let drop_own = r"sed -i '/^<<<<<<</d; /^=======/,/^>>>>>>>/d' list.txt";
    let s = project(&work, drop_own, "", "");
    s.write("list.txt", "start\n1\n2\n3\n4\n").commit();
    s.inbox(headings(&["A", "B"])).fbatch(&["run"], 0);
    s.fbatch(&["accept", "a"], 0);

    update(&s, "b");

    has(&s.summary(), "drops what this item did to `list.txt`");
    assert_eq!(list_on(&s, "b"), "begin\n1\n2\n3\n4\nB\n");
}

#[test]
fn a_second_update_brings_back_what_the_first_has_dropped() {
    let work = format!("{APPEND}; [ \"$FBATCH_TITLE\" = A ] || echo B >> other.txt");
    let resolve = format!(
        "if mkdir \"$T/once\"; then git checkout --ours list.txt; \
         else echo both > other.txt; {KEEP_BOTH}; fi"
    );
    let s = project(&work, &resolve, "", "");
    s.inbox(headings(&["A", "B"])).fbatch(&["run"], 0);
    s.fbatch(&["accept", "a"], 0);
    update(&s, "b");
    s.write("other.txt", "mine\n").commit();
    s.fbatch(&["run"], 0);

    update(&s, "b");

    s.fbatch(&["accept", "b"], 0);
    assert_eq!(s.read("list.txt"), "start\nA\nB\n");
}

#[test]
fn a_branch_whose_worker_is_gone_is_not_updated_and_can_still_be_decided() {
    let s = conflicting(&["A", "B"], KEEP_BOTH, "");
    let renamed = s.read("fbatch.toml").replace("test", "other");
    s.write("fbatch.toml", renamed);

    update(&s, "b");

    has(&s.summary(), "no longer has its worker");
    s.fbatch(&["accept", "b"], 0);
}

#[test]
fn an_agent_goes_on_in_its_session_and_is_charged_only_for_the_new_part() {
    let work = format!("{APPEND}; init; result Done ',\"total_cost_usd\":1'");
    let resolve = format!("{KEEP_BOTH}; init; result Merged ',\"total_cost_usd\":1.25'");
    let s = Scenario::new();
    s.write("list.txt", "start\n").commit();
    stand_in::configure(&s, "claude", &script(&work, &resolve), "", "");
    s.inbox(headings(&["A", "B"])).fbatch(&["run"], 0);

    update(&s, "b");

    has(&given(&s, "args", 2), "--resume s1");
    has(&prompt(&s, 2), "These files conflict: `list.txt`");
    has(&prompt(&s, 2), "no absolute path");
    has(&prompt(&s, 2), "b/update-1");
    has(&s.summary(), "$1.25");
    assert_eq!(results(&s), ["b"]);
}

#[test]
fn an_update_that_is_killed_begins_the_merge_again() {
    let first_hangs = format!(
        "if mkdir \"$T/once\"; then echo half > list.txt; touch \"$T/begun\"; hold never; fi; {KEEP_BOTH}"
    );
    let s = conflicting(&["A", "B"], &first_hangs, "");
    tick_update(&s, "b");
    let mut runner = s.spawn(&["run"]);
    until("the update", || s.trace.join("begun").exists());

    s.power_cut();
    runner.wait();
    s.fbatch(&["run"], 0);

    assert_eq!(branches(&s), ["a", "b"]);
    s.fbatch(&["accept", "a"], 0);
    s.fbatch(&["accept", "b"], 0);
    assert_eq!(s.read("list.txt"), "start\nA\nB\n");
}

#[test]
fn a_cancelled_update_leaves_the_item_completed_and_no_temporary_branch() {
    let s = conflicting(&["A", "B"], "hold never", "");
    tick_update(&s, "b");
    let mut runner = s.spawn(&["run"]);
    until("the update", || s.started().len() == 3);

    s.fbatch(&["cancel", "b"], 0);
    runner.wait();

    assert_eq!(branches(&s), ["a", "b"]);
    assert!(s.failed().is_empty());
    has(&s.summary(), "t was cancelled");
}

/// Kills the supervisor of an update at each durable step, in the case where the branch moves.
#[test]
fn a_supervisor_may_die_at_every_durable_step_of_an_update() {
    for point in 1.. {
        let mut s = conflicting(&["B"], KEEP_BOTH, "");
        s.write("list.txt", "start\nA\n").commit();
        s.fbatch(&["run"], 0);
        tick_update(&s, "b");

        let note = s.trace.join("crash");
        s.variables = vec![
            ("FBATCH_CRASH_AT".into(), format!("supervisor:{point}")),
            ("FBATCH_CRASH_NOTE".into(), note.display().to_string()),
        ];
        s.spawn(&["run"]).wait();
        s.variables.clear();
        s.fbatch(&["run"], 0);

        let context = format!("{}\n{}", s.read_or_empty(&note), s.summary());
        assert_eq!(list_on(&s, "b"), "start\nA\nB\n", "{context}");
        assert_eq!(branches(&s), ["b"], "{context}");
        s.fbatch(&["accept", "b"], 0);
        assert_eq!(s.read("list.txt"), "start\nA\nB\n", "{context}");

        if !note.exists() {
            assert!(point > 5, "only {point} steps were found");
            break;
        }
    }
}

#[test]
fn an_update_that_changes_another_file_is_shown_and_left_out_of_accept_all() {
    let stray = format!("{KEEP_BOTH}; echo reserved > LICENSE");
    let s = project(
        APPEND,
        &stray,
        "attempts = 2",
        "rehearse = true\ncheck = [\"true\"]",
    );
    s.inbox(headings(&["A", "B"])).fbatch(&["run"], 0);

    has(&s.summary(), "its update also changes `LICENSE`");
    has(&s.summary(), "2 files, +2 −0");
    has(&s.summary(), "the patch show the updated work");
    has(&s.read(".fbatch/patches/b.patch"), "+reserved");
    has(&s.fbatch(&["show", "b"], 0).stdout, "work changes LICENSE");
    let diff = s.fbatch(&["diff", "b"], 0);
    has(&diff.stdout, "+reserved");
    has(&diff.stderr, "as its worker has updated it");

    s.tick("Accept all", "");
    s.fbatch(&["run"], 0);
    assert_eq!(s.read("list.txt"), "start\nA\n");
    assert_eq!(s.read_or_empty("LICENSE"), "");
    has(&s.fbatch(&["diff", "b"], 0).stdout, "+reserved");
}

#[test]
fn a_result_is_no_longer_shown_once_the_work_it_was_fitted_to_is_rejected() {
    let s = conflicting(&["A", "B"], &format!("{KEEP_BOTH}; echo C >> list.txt"), "");
    update(&s, "b");
    has(&s.fbatch(&["diff", "b"], 0).stdout, " A\n+B\n+C\n");

    s.fbatch(&["reject", "a"], 0);

    assert!(s.fbatch(&["diff", "b"], 0).stdout.ends_with(" start\n+B\n"));
}

/// `A` renames the file that `B` names in `uses`, and only `A` passes when both are accepted.
fn red_when_merged(update: &str) -> Scenario {
    let work = r#"case $FBATCH_TITLE:$input in
        A:*) mv list.txt new.txt;;
        *renamed*) echo new.txt > uses;;
        *spoil*) echo nothing > uses;;
        *) echo list.txt > uses;; esac"#;
    let check = r#"check = ["sh", "-c", "test ! -e uses || ls $(cat uses)"]"#;
    let s = project(work, update, "", check);
    s.inbox(headings(&["A", "B"])).fbatch(&["run"], 0);
    s
}

#[test]
fn an_accept_that_its_check_stops_offers_an_update_until_one_succeeds() {
    let s = red_when_merged(r#"mkdir "$T/once" || echo new.txt > uses"#);
    s.fbatch(&["accept", "a", "b"], 1);
    has(&s.summary(), "make the merged result pass the check");

    update(&s, "b");
    has(&s.input(2), "Together they fail the check");
    has(&s.summary(), "The update failed");
    update(&s, "b");

    assert!(!s.summary().contains("- [ ] Update"), "{}", s.summary());
    s.fbatch(&["accept", "b"], 0);
    assert_eq!(s.read("uses"), "new.txt\n");
}

#[test]
fn a_revision_takes_in_its_target_and_shows_only_its_own_change() {
    let s = red_when_merged("false");
    s.fbatch(&["accept", "a", "b"], 1);

    s.fbatch(&["revise", "b", "--note", "it was renamed"], 0);
    s.fbatch(&["run"], 0);

    has(&s.summary(), ": changed `uses` (+1 −1)");
    let last = s.fbatch(&["diff", "b", "--last", "--stat"], 0);
    has(&last.stdout, "1 file changed");
    s.fbatch(&["accept", "b"], 0);
    assert_eq!(s.read("uses"), "new.txt\n");
    assert!(branches(&s).is_empty());
}

#[test]
fn a_revision_that_conflicts_with_its_target_stays_on_its_base() {
    let s = conflicting(&["A", "B"], KEEP_BOTH, "");
    s.fbatch(&["accept", "a"], 0);

    s.fbatch(&["revise", "b", "--note", "again"], 0);
    s.fbatch(&["run"], 0);

    assert_eq!(list_on(&s, "b"), "start\nB\nB\n");
}

#[test]
fn the_last_good_round_can_be_accepted_after_a_failed_revision() {
    let s = red_when_merged("false");
    s.write("other.txt", "mine\n").commit();
    s.fbatch(&["revise", "b", "--note", "spoil it"], 0);
    s.fbatch(&["run"], 1);

    let last = s.fbatch(&["diff", "b", "--last", "--json"], 0);
    let last: serde_json::Value = serde_json::from_str(&last.stdout).unwrap();
    s.git(&["branch", "-f", "fbatch/b", last["from"].as_str().unwrap()]);
    s.fbatch(&["accept", "b"], 0);

    assert_eq!(s.read("uses"), "list.txt\n");
}

const AFTER_BOTH: &str = "# A\n\nid: a\n\n# B\n\nid: b\n\n# C\n\nafter: a, b\n";

#[test]
fn an_item_after_two_conflicting_ones_stops_and_offers_an_update() {
    let s = project(APPEND, KEEP_BOTH, "attempts = 3", "");
    s.inbox(AFTER_BOTH).fbatch(&["run"], 1);
    assert_eq!(s.started(), ["A", "B"]);
    has(&s.summary(), "comes after conflicts in list.txt");
    assert!(!s.fbatch(&["show", "c"], 0).stdout.contains("attempt 2"));

    s.tick("Update: have its worker resolve the conflict, and then", "");
    s.fbatch(&["run"], 0);

    assert_eq!(s.started(), ["A", "B", "C", "C"]);
    has(&s.input(2), "Do not start on this item yet");
    assert_eq!(branches(&s), ["a", "b", "c-2"]);
    s.fbatch(&["accept", "c"], 0);
    assert_eq!(s.read("list.txt"), "start\nA\nB\nC\n");
}

#[test]
fn with_rehearse_an_item_merges_all_that_it_comes_after_unasked() {
    let s = project(APPEND, KEEP_BOTH, "", "rehearse = true");
    let inbox = "# A\n\nid: a\n\n# B\n\nid: b\n\n# C\n\nid: c\n\n# D\n\nafter: a, b, c\n";

    s.inbox(inbox).fbatch(&["run"], 0);

    assert_eq!(list_on(&s, "d"), "start\nA\nB\nC\nD\n");
    assert_eq!(branches(&s), ["a", "b", "c", "d"]);
}

#[test]
fn an_item_fails_if_its_worker_cannot_merge_what_it_comes_after() {
    let s = project(APPEND, "true", "", "rehearse = true");

    s.inbox(AFTER_BOTH).fbatch(&["run"], 1);

    assert_eq!(s.failed(), ["C"]);
    has(&s.summary(), "could not merge it: conflict markers remain");
    assert_eq!(branches(&s), ["a", "b"]);
}
