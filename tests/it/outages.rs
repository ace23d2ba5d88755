//! Whose fault it is: an item's, the worker's or the base's.

use crate::morning::WORKTREE;
use crate::scenario::{Scenario, headings, until};
use crate::stand_in::has;

const UNAVAILABLE: &str = r#"echo '{"retry_after_s": 0.05}' > "$FBATCH_RESULT"; exit 75"#;
const WRITE_FILE: &str = "echo x > $FBATCH_TITLE.txt";
/// Fails while the file `broken` is there, with its text and a number that changes.
const CHECK: &str = r#"echo "$PWD" >> "$T/checks"
[ -e broken ] || exit 0
cat broken; echo "1 failed, 40 passed in 1.$$s"; exit 1"#;

fn with_check(s: &Scenario, script: &str, settings: &str, workspace: &str) {
    s.program("verify", CHECK);
    s.configure(
        script,
        settings,
        &format!("{workspace}\ncheck = [\"verify\"]"),
    );
}

fn check_runs(s: &Scenario) -> usize {
    s.read(s.trace.join("checks")).lines().count()
}

fn sorted(mut titles: Vec<String>) -> Vec<String> {
    titles.sort();
    titles
}

/// Moves the ledger's records back in time, so that a back-off is over.
fn let_time_pass(s: &Scenario) {
    let mut ledger = String::new();
    for line in s.read(".fbatch/ledger.jsonl").lines() {
        let mut record: serde_json::Value = serde_json::from_str(line).unwrap();
        if let Some(at) = record.get_mut("at") {
            let time: jiff::Timestamp = at.as_str().unwrap().parse().unwrap();
            *at = (time - jiff::SignedDuration::from_mins(31))
                .to_string()
                .into();
            ledger += &record.to_string();
        } else {
            ledger += line;
        }
        ledger += "\n";
    }
    s.write(".fbatch/ledger.jsonl", ledger);
    let _ = std::fs::remove_file(s.root.join(".fbatch/index.json"));
}

#[test]
fn an_item_that_alone_causes_outages_fails_and_the_rest_run() {
    let s = Scenario::new();
    s.worker(&format!(
        "[ $FBATCH_TITLE = Poison ] || exit 0; {UNAVAILABLE}"
    ));
    s.inbox(headings(&["Poison", "A", "B", "C", "D", "E"]))
        .fbatch(&["run"], 1);

    let order = s.started().concat().replace("Poison", "-");
    assert_eq!(order, "-A-B--C--D-E");
    assert_eq!(s.failed(), ["Poison"]);
    has(&s.summary(), "it alone keeps causing outages");
}

#[test]
fn a_lone_item_is_neither_failed_nor_billed_without_end() {
    let s = Scenario::new();
    s.worker(r#"echo '{"retry_after_s": 0.05, "cost_usd": 1}' > "$FBATCH_RESULT"; exit 75"#);
    s.inbox(headings(&["Lone"])).fbatch(&["run"], 3);

    assert_eq!((s.starts().len(), s.failed().len()), (5, 0));
    has(&s.summary(), "tried 5 times in vain");
    has(&s.summary(), "**Lone** (tried 5 times)");
    has(&s.summary(), "was paused 5 times until");
}

#[test]
fn watch_tries_a_program_that_was_missing_again_and_run_does_not_wait_for_it() {
    let s = Scenario::new();
    s.configure("", "", r#"command = ["late"]"#);
    s.inbox(headings(&["A"])).fbatch(&["run"], 3);
    has(&s.summary(), "paused until");
    has(&s.fbatch(&["status"], 0).stdout, "one item is tried");

    s.program("late", "");
    let_time_pass(&s);
    let _watch = s.spawn(&["watch"]);
    until("the item", || s.completed() == ["A"]);
}

#[test]
fn a_red_base_pauses_the_worker_and_is_probed_for_free_until_it_is_fixed() {
    for workspace in [WORKTREE, ""] {
        let s = Scenario::new();
        s.write("broken", "not ok tides\n").commit();
        with_check(&s, WRITE_FILE, "", workspace);
        s.inbox(headings(&["A", "B", "C", "D"])).fbatch(&["run"], 1);
        assert_eq!(s.failed(), ["A", "B"]);
        has(&s.summary(), "fails on the untouched base too");
        assert_eq!(
            s.summary().matches("the fault may not be its own").count(),
            2
        );
        assert_eq!((s.starts().len(), check_runs(&s)), (3, 4));

        let_time_pass(&s);
        let mut watch = s.spawn(&["watch"]);
        until("the probe", || {
            watch.stderr().contains("is paused until") && check_runs(&s) == 5
        });
        s.fbatch(&["stop"], 0);
        watch.wait();
        assert_eq!(s.starts().len(), 3);

        s.git(&["rm", "-q", "broken"]);
        s.git(&["commit", "-qm", "Fix", "--", "broken"]);
        let_time_pass(&s);
        let _watch = s.spawn(&["watch"]);
        until("both items", || sorted(s.completed()) == ["C", "D"]);

        if workspace == WORKTREE {
            let changed = s.git(&["diff", "--name-only", "HEAD...fbatch/c"]);
            assert_eq!(changed.trim(), "C.txt");
        }
    }
}

#[test]
fn with_a_green_base_each_failure_is_the_items_own_and_the_base_is_asked_once() {
    for workspace in [WORKTREE, ""] {
        let s = Scenario::new();
        with_check(&s, "echo 'not ok tides' > broken", "", workspace);
        s.inbox(headings(&["A", "B", "C", "D", "E"]))
            .fbatch(&["run"], 1);

        assert_eq!(s.failed().len(), 5);
        assert_eq!(check_runs(&s), 6);
    }
}

#[test]
fn different_failures_on_a_red_base_stop_nothing() {
    let s = Scenario::new();
    s.write("broken", "not ok tides\n").commit();
    with_check(&s, r#"echo "case $FBATCH_TITLE" > broken"#, "", WORKTREE);
    s.inbox(headings(&["A", "B", "C", "D"])).fbatch(&["run"], 1);

    assert_eq!((s.failed().len(), check_runs(&s)), (4, 4));
}

#[test]
fn outside_git_a_check_that_keeps_failing_is_probed_in_the_folder() {
    let s = Scenario::outside_git();
    s.write("broken", "not ok tides\n");
    with_check(&s, WRITE_FILE, "", "");
    s.inbox(headings(&["A", "B", "C", "D"])).fbatch(&["run"], 1);
    has(&s.summary(), "3 items in a row failed in the same way");

    let_time_pass(&s);
    let watch = s.spawn(&["watch"]);
    until("the probe", || {
        watch.stderr().contains("is paused until") && check_runs(&s) == 4
    });
    assert_eq!(s.starts().len(), 3);
}

/// A project whose check looks for each item's own product, which "Bad" items do not make.
fn with_check_of_product() -> Scenario {
    let s = Scenario::new();
    let script = "case $FBATCH_TITLE in Bad*) ;; *) echo x > report.txt;; esac";
    s.configure(
        script,
        "",
        &format!("{WORKTREE}\ncheck = [\"cat\", \"report.txt\"]"),
    );
    s
}

#[test]
fn bad_items_among_good_ones_stop_nothing() {
    let s = with_check_of_product();
    s.inbox(headings(&["BadA", "G", "BadB", "H", "BadC", "K"]))
        .fbatch(&["run"], 1);

    assert_eq!(s.failed(), ["BadA", "BadB", "BadC"]);
    assert_eq!(s.completed(), ["G", "H", "K"]);
}

#[test]
fn behind_a_check_that_fails_on_every_base_new_items_get_their_try() {
    let s = with_check_of_product();
    s.inbox(headings(&["BadA", "BadB", "BadC", "K", "L"]))
        .fbatch(&["run"], 1);
    let probes = || s.read(".fbatch/ledger.jsonl").matches("\"ended\"").count() - 3;

    for probe in 1..=4 {
        let_time_pass(&s);
        let mut watch = s.spawn(&["watch"]);
        until("the probe", || probes() == probe);
        s.fbatch(&["stop"], 0);
        watch.wait();
        assert_eq!(s.starts().len(), 3);
    }

    let_time_pass(&s);
    let _watch = s.spawn(&["watch"]);
    until("every item", || {
        s.completed() == ["K", "L"] && s.failed().len() == 3
    });
}

#[test]
fn an_item_is_excused_once_for_each_base() {
    let s = with_check_of_product();
    s.inbox(headings(&["BadA", "BadB", "BadC"]))
        .fbatch(&["run"], 1);
    s.write("attempted-fix", "x").commit();
    s.spawn(&["run"]).wait();
    assert_eq!((s.starts().len(), s.failed().len()), (4, 2));

    s.fbatch(&["run"], 1);
    assert_eq!((s.starts().len(), s.failed().len()), (5, 3));
}

#[test]
fn a_test_that_fails_on_the_base_is_recognised_whatever_else_varies() {
    let s = Scenario::new();
    s.program(
        "verify",
        r#"word=$(echo $$ | tr 0-9 k-t)
echo "FAILED t.py::test_flaky_$word"; echo "FAILED t.py::test_tides - got $word"; exit 1"#,
    );
    s.configure(WRITE_FILE, "", &format!("{WORKTREE}\ncheck = [\"verify\"]"));
    s.inbox(headings(&["A", "B", "C", "D"])).fbatch(&["run"], 1);

    assert_eq!(s.started(), ["A", "B", "C"]);
    has(&s.summary(), "fails on the untouched base too");
}
