//! Accept, Reject and Retry: each is carried out once, and the page says what was done.

use std::fs::{self, File};

use super::{WORKTREE, assert_has, end_the_day, section};
use crate::scenario::{Scenario, Spawned, headings, until};

/// An item has rewritten README.md and made `new.txt` on its branch.
fn with_a_branch() -> Scenario {
    let s = Scenario::new();
    s.configure(
        "case $FBATCH_TITLE in Edit) echo theirs > README.md; echo new > new.txt;; esac",
        "",
        WORKTREE,
    );
    s.inbox(headings(&["Edit"])).fbatch(&["run"], 0);
    s
}

fn merge_count(s: &Scenario) -> usize {
    s.git(&["log", "--merges", "--oneline"]).lines().count()
}

fn has_branch(s: &Scenario, name: &str) -> bool {
    !s.git(&["branch", "--list", name]).is_empty()
}

#[test]
fn a_branch_waits_across_runs_and_is_merged_once() {
    let s = with_a_branch();
    for title in ["Second", "Third", "Fourth"] {
        end_the_day(&s);
        s.inbox(headings(&[title])).fbatch(&["run"], 0);
    }
    assert_has(
        &section(&s, "Needs you"),
        &[
            "Review: Edit",
            "Changes `README.md`; `new.txt`",
            "not checked",
        ],
    );

    s.tick("Accept", "✅ 2026-12-25");
    let old_buffer = s.summary();
    s.fbatch(&["run"], 0);
    s.write("ideas/summary.md", old_buffer).fbatch(&["run"], 0);
    assert_eq!(s.read("README.md"), "theirs\n");
    assert_eq!(merge_count(&s), 1);
    assert!(!has_branch(&s, "fbatch/edit"));
    assert_eq!(
        s.summary().matches("“Edit” was merged into `main`").count(),
        1
    );
    assert_eq!(section(&s, "Needs you"), "");
    assert_eq!(section(&s, "Your notes"), "");
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_conflict_stops_the_merge_and_names_the_file() {
    let s = with_a_branch();
    s.write("README.md", "mine\n").commit();
    s.tick("Accept", "");
    s.fbatch(&["run"], 0);
    assert_has(
        &section(&s, "Needs you"),
        &[
            "**Not merged:**",
            "conflicts with main in README.md",
            "- [ ] Accept",
        ],
    );
    assert_has(&s.fbatch(&["accept", "edit"], 1).stderr, &["README.md"]);
    assert_eq!(s.read("README.md"), "mine\n");
    assert!(!s.root.join("new.txt").exists());
    assert!(has_branch(&s, "fbatch/edit"));
    assert_eq!(merge_count(&s), 0);
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_dirty_file_stops_the_merge_and_the_old_tick_does_not_try_again() {
    let s = with_a_branch();
    s.write("README.md", "unsaved thoughts\n");
    s.tick("Accept", "");
    let old_buffer = s.summary();
    s.fbatch(&["run"], 0);
    assert_has(
        &section(&s, "Needs you"),
        &["uncommitted changes are in the way, in README.md"],
    );
    assert_eq!(s.read("README.md"), "unsaved thoughts\n");
    assert!(!s.root.join("new.txt").exists());

    s.git(&["checkout", "README.md"]);
    s.write("ideas/summary.md", old_buffer).fbatch(&["run"], 0);
    assert_eq!(merge_count(&s), 0);

    s.fbatch(&["accept", "fbatch/edit"], 0);
    assert_eq!(merge_count(&s), 1);
    assert_eq!(s.read("new.txt"), "new\n");

    s.fbatch(&["accept", "edit"], 1);
}

#[test]
fn a_rejected_branch_comes_back_by_the_command_on_the_page() {
    let s = with_a_branch();
    s.tick("Accept", "");
    s.tick("Reject", "");
    s.fbatch(&["run"], 0);
    assert_has(&s.summary(), &["More than one box is ticked"]);

    s.write(
        "ideas/summary.md",
        s.summary().replace("[x] Accept", "[ ] Accept"),
    )
    .fbatch(&["run"], 0);
    assert!(!has_branch(&s, "fbatch/edit"));
    assert_eq!(merge_count(&s), 0);

    let summary = s.summary();
    let (_, until) = summary.split_once("“Edit” was rejected; until ").unwrap();
    let until = jiff::civil::Date::strptime("%d %b %Y", until.split(',').next().unwrap()).unwrap();
    let in_four_weeks = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(28 * 24);
    assert!(until > jiff::tz::TimeZone::UTC.to_datetime(in_four_weeks).date());

    let command = summary
        .split('`')
        .find_map(|code| code.strip_prefix("git "))
        .unwrap();
    s.git(&command.split(' ').collect::<Vec<_>>());
    assert_eq!(s.git(&["show", "fbatch/edit:new.txt"]), "new\n");
}

#[test]
fn auto_merges_only_what_passes_its_check_on_the_merged_result() {
    let s = Scenario::new();
    // Each branch passes alone, and Left with Right does not. Right begins before Left is merged,
    // and ends after.
    let script = r#"touch "$T/$FBATCH_TITLE" "$FBATCH_TITLE"
        case $FBATCH_TITLE in
        Left) hold Right;;
        Right) until git cat-file -e main:Left 2> /dev/null; do sleep 0.02; done;;
        esac"#;
    let worker =
        format!("{WORKTREE}\nmerge = \"auto\"\ncheck = [\"sh\", \"-c\", \"! ls Left Right\"]");
    s.configure(script, "concurrency = 2", &worker)
        .inbox(headings(&["Left", "Right"]))
        .fbatch(&["run"], 0);
    assert!(s.root.join("Left").exists());
    assert!(!s.root.join("Right").exists());
    assert_eq!(merge_count(&s), 1);
    assert!(!has_branch(&s, "fbatch/left"));
    assert!(has_branch(&s, "fbatch/right"));
    assert_has(
        &section(&s, "Needs you"),
        &[
            "Review: Right",
            "**Not merged:** on the merged result",
            "- [ ] Accept",
        ],
    );
    assert_has(
        &section(&s, "Completed"),
        &["merged into `main` as", "checked by `sh -c"],
    );
}

#[test]
fn retry_takes_its_note_and_runs_once_even_if_it_fails_again() {
    let s = Scenario::new();
    s.worker("exit 1")
        .inbox(headings(&["Brittle"]))
        .fbatch(&["run"], 1);
    s.tick("Retry", "use glue");
    let old_buffer = s.summary();
    s.fbatch(&["run"], 1);
    assert_has(&s.input(1), &["About Brittle.", "use glue"]);

    s.write("ideas/summary.md", old_buffer).fbatch(&["run"], 0);
    assert_eq!(s.started().len(), 2);
    assert_has(
        &s.summary(),
        &[
            "Queued “Brittle” again, with the note: use glue",
            "- [ ] Retry",
        ],
    );
    assert_eq!(section(&s, "Your notes"), "");
}

#[test]
fn the_next_nights_page_shows_what_became_of_the_mornings_ticks() {
    let s = Scenario::new();
    s.worker(r#"case $input in *glue*) ;; *) exit 1;; esac"#)
        .inbox(headings(&["Brittle"]))
        .fbatch(&["run"], 1);
    s.tick("Retry", "use glue");
    end_the_day(&s);
    s.fbatch(&["run"], 0);
    assert_eq!(s.runs().len(), 2);
    assert_eq!(s.completed(), ["Brittle"]);
    assert_has(
        &s.summary(),
        &["Queued “Brittle” again, with the note: use glue"],
    );
    assert_eq!(section(&s, "Your notes"), "");
}

#[test]
fn a_vanished_entry_needs_you_until_it_is_dismissed() {
    let s = Scenario::new();
    s.worker("").fbatch(&["add", "Lost"], 0);
    s.inbox("").fbatch(&["run"], 0);
    end_the_day(&s);
    s.inbox(headings(&["Other"])).fbatch(&["run"], 0);
    assert_has(&section(&s, "Needs you"), &["Look at: Lost", "- [ ] Retry"]);

    s.tick("Dismiss", "");
    s.fbatch(&["run"], 0);
    assert_eq!(section(&s, "Needs you"), "");
    assert_eq!(s.started(), ["Other"]);
}

#[test]
fn a_tick_resumes_a_paused_worker() {
    let s = Scenario::new();
    s.worker("").fbatch(&["pause", "test"], 0);
    s.inbox(headings(&["Held"]));
    let _watch = s.spawn(&["watch"]);
    until("the pause", || {
        s.summary_or_empty().contains("It holds up 1 item")
    });
    s.tick("Resume", "");
    until("the item", || s.completed() == ["Held"]);
}

/// Starts a runner whose automatic merge has its turn, in a check that blocks until
/// `check` is released. An item called Brittle fails the first time.
fn block_an_automatic_merge(s: &Scenario) -> Spawned {
    s.program(
        "verify",
        r#"[ -e auto.txt ] || exit 0
        [ -e "$T/checked-alone" ] || { touch "$T/checked-alone"; exit 0; }
        touch "$T/merging"
        until [ -e "$T/check" ]; do sleep 0.02; done"#,
    );
    let script = r#"case $FBATCH_TITLE in
        Auto) touch auto.txt;;
        Brittle) case $input in *glue*) ;; *) exit 1;; esac;;
        esac"#;
    let worker = format!("{WORKTREE}\nmerge = \"auto\"\ncheck = [\"verify\"]");
    s.configure(script, "concurrency = 2", &worker)
        .inbox(headings(&["Brittle"]))
        .fbatch(&["run"], 1);

    let runner = s.inbox(headings(&["Auto"])).spawn(&["watch"]);
    until("the check of the merge", || {
        s.trace.join("merging").exists()
    });
    runner
}

/// Waits until an Accept is held up, and checks that commands, archiving and pages go on.
fn assert_work_goes_on_beside_a_waiting_accept(s: &Scenario, accepting: &Spawned) {
    until("the Accept to begin", || {
        accepting.stderr().contains("checking the merged result")
    });

    s.fbatch(&["pause"], 0);
    s.fbatch(&["add", "Quick"], 0);
    s.fbatch(&["resume"], 0);
    until("the archive", || s.completed() == ["Edit", "Quick"]);
    until("the page", || section(s, "Completed").contains("Quick"));

    assert_eq!(merge_count(s), 0);
}

#[test]
fn a_ticked_accept_that_waits_for_a_check_holds_up_only_the_retry_saved_with_it() {
    let s = with_a_branch();
    let mut runners = [block_an_automatic_merge(&s), s.spawn(&["watch"])];
    let page = s
        .summary()
        .replace("- [ ] Accept", "- [x] Accept")
        .replace("- [ ] Retry", "- [x] Retry");
    s.write("ideas/summary.md", page.replace("Note:", "Note: glue"));

    assert_work_goes_on_beside_a_waiting_accept(&s, &runners[0]);
    assert_eq!(s.started(), ["Edit", "Brittle", "Auto", "Quick"]);

    s.release("check");
    until("the retry", || s.completed().len() == 4);
    s.fbatch(&["stop"], 0);
    for runner in &mut runners {
        runner.wait();
    }

    let summary = s.summary();
    assert_eq!(merge_count(&s), 2);
    assert_eq!(summary.matches("“Edit” was").count(), 1, "{summary}");
    assert_eq!(
        summary.matches("Queued “Brittle” again").count(),
        1,
        "{summary}"
    );

    let ledger = s.read(".fbatch/ledger.jsonl");
    assert!(
        ledger.find("“Edit” was merged").unwrap() < ledger.find("Queued “Brittle” again").unwrap()
    );
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn an_accept_command_that_waits_for_a_check_holds_up_nothing() {
    let s = with_a_branch();
    let _runner = block_an_automatic_merge(&s);
    let mut accept = s.spawn(&["accept", "edit"]);

    assert_work_goes_on_beside_a_waiting_accept(&s, &accept);

    s.release("check");
    assert_has(&accept.wait().stdout, &["“Edit” was merged into `main`"]);
    assert_eq!(merge_count(&s), 2);
}

/// Takes every lock under which a worktree is opened or closed.
fn lock_worktrees(s: &Scenario) -> Vec<File> {
    let mut locks = Vec::new();
    for digit in 0..16 {
        let lock = File::create(s.root.join(format!(".git/fbatch/turns/{digit:x}"))).unwrap();
        lock.lock().unwrap();
        locks.push(lock);
    }
    locks
}

#[test]
fn a_worktree_that_is_slow_to_close_holds_up_its_archiving_but_no_other_command() {
    let s = Scenario::new();
    s.configure(r#"touch "$T/working"; hold go"#, "", WORKTREE);
    let mut first = s.inbox(headings(&["Slow"])).spawn(&["run"]);
    until("the worker", || s.trace.join("working").exists());
    s.fbatch(&["stop", "--now"], 0);
    first.wait();
    s.fbatch(&["pause"], 0);
    let worktree = s.root.join(".fbatch/worktrees/checkout-1");
    assert!(worktree.exists());

    let locks = lock_worktrees(&s);
    let _runner = s.spawn(&["watch"]);
    until("the runner", || {
        fs::read_dir(s.root.join(".fbatch/runners")).is_ok_and(|mut dir| dir.next().is_some())
    });
    let mut cancel = s.spawn(&["cancel", "slow"]);
    until("the end of the job", || {
        s.json(&["show", "slow"])["state"] == "cancelled"
    });

    s.fbatch(&["add", "Second"], 0);
    s.fbatch(&["pause"], 0);
    assert!(s.failed().is_empty());

    drop(locks);
    assert_eq!(cancel.wait().status, Some(0));
    assert_eq!(s.failed(), ["Slow"]);
    until("the removal of the idle checkout", || !worktree.exists());
}

#[test]
fn archiving_and_pages_go_on_while_a_commit_hook_blocks() {
    let s = Scenario::new();
    s.worker("");
    let hook = s.program(
        "hook",
        r#"touch "$T/in-hook"; until [ -e "$T/hook" ]; do sleep 0.02; done"#,
    );
    fs::create_dir_all(s.root.join(".git/hooks")).unwrap();
    std::os::unix::fs::symlink(hook, s.root.join(".git/hooks/pre-commit")).unwrap();
    let mut runner = s.inbox(headings(&["First"])).spawn(&["watch"]);
    until("the hook", || s.trace.join("in-hook").exists());

    s.fbatch(&["add", "Second"], 0);
    until("the archive", || s.completed() == ["First", "Second"]);
    until("the page", || {
        s.summary_or_empty().starts_with("# 2 completed")
    });

    s.release("hook");
    s.fbatch(&["stop"], 0);
    assert_eq!(runner.wait().status, Some(0));
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn run_waits_for_a_tick_made_while_it_worked() {
    let s = with_a_branch();
    s.configure("hold go", "", WORKTREE);
    let commit_lock = File::create(s.root.join(".fbatch/commit.lock")).unwrap();
    commit_lock.lock().unwrap();
    let mut runner = s.inbox(headings(&["Slow"])).spawn(&["run"]);
    until("the page", || s.summary_or_empty().contains("1 running"));

    s.tick("Accept", "");
    s.release("go");
    until("the archive", || s.completed() == ["Edit", "Slow"]);
    assert_eq!(merge_count(&s), 0);

    commit_lock.unlock().unwrap();
    assert_eq!(runner.wait().status, Some(0));
    assert_eq!(merge_count(&s), 1);
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_runner_reports_a_summary_whose_ticks_it_cannot_read() {
    let s = Scenario::new();
    s.worker("").inbox(headings(&["One"]));
    fs::create_dir(s.root.join("ideas/summary.md")).unwrap();

    let stderr = s.fbatch(&["run"], 1).stderr;

    assert_has(&stderr, &["ticks cannot be read: ideas/summary.md"]);
    assert_eq!(s.completed(), ["One"]);
}
