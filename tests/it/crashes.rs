//! Kills, power cuts and deleted state: each entry is archived once, and no finished work reruns.

use std::fs::{self, File};

use rustix::process::Signal;

use crate::scenario::{Scenario, headings, send, until};

const LEDGER: &str = ".fbatch/ledger.jsonl";

/// Starts a runner, waits for the worker's next call, and kills only the runner.
fn kill_runner_in_mid_attempt(s: &Scenario) {
    let earlier_starts = s.starts().len();
    let mut run = s.spawn(&["run"]);
    until("a start", || s.starts().len() > earlier_starts);

    run.signal(Signal::KILL);
    run.wait();
}

fn cut_power_in_mid_attempt(s: &Scenario) {
    kill_runner_in_mid_attempt(s);
    s.power_cut();
}

/// Kills the process whose id the worker writes to `$T/supervisor`.
fn kill_supervisor(s: &Scenario) {
    let pid_file = s.trace.join("supervisor");
    until("the supervisor's id", || {
        fs::read_to_string(&pid_file).is_ok_and(|pid| pid.ends_with('\n'))
    });
    send(s.read(&pid_file).trim().parse().unwrap(), Signal::KILL);
}

#[track_caller]
fn assert_inbox_is_empty(s: &Scenario) {
    let inbox = fs::read_to_string(s.root.join("ideas/pending.md")).unwrap();
    assert_eq!(inbox.trim(), "");
}

#[test]
fn the_next_runner_archives_what_ended_while_none_was_alive() {
    for (status, archive) in [(0, "ideas/completed.md"), (1, "ideas/failed.md")] {
        let s = Scenario::new();
        s.worker(&format!("hold go; echo 'real output'; exit {status}"))
            .inbox(headings(&["One"]));
        kill_runner_in_mid_attempt(&s);
        s.release("go");
        until("the attempt to end", || s.processes().is_empty());

        s.fbatch(&["run"], status);

        assert_eq!(s.starts().len(), 1);
        assert_eq!(s.runs().len(), 1);
        assert_inbox_is_empty(&s);
        assert!(s.read(archive).contains("real output"));
        assert!(s.summary().contains("restarted"));
    }
}

#[test]
fn the_next_runner_waits_for_an_attempt_that_is_still_running() {
    let s = Scenario::new();
    s.worker("hold go").inbox(headings(&["One", "Two"]));
    kill_runner_in_mid_attempt(&s);
    assert_eq!(s.json(&["status"])["progress"]["running"], 1);

    let mut next = s.spawn(&["run"]);
    until("it to read the queue", || next.stderr().contains("queued"));
    s.release("go");

    assert_eq!(next.wait().status, Some(0));
    assert_eq!(s.started(), ["One", "Two"]);
    assert_eq!(s.completed(), ["One", "Two"]);
}

#[test]
fn a_runner_that_outlives_another_says_so_once() {
    let s = Scenario::new();
    s.worker("hold go").inbox(headings(&["One"]));
    let mut first = s.spawn(&["watch"]);
    until("a start", || s.starts().len() == 1);
    let mut second = s.spawn(&["run"]);
    until("it to read the queue", || {
        second.stderr().contains("queued")
    });

    first.signal(Signal::KILL);
    first.wait();
    until("the notice", || {
        s.summary_or_empty().contains("A runner died")
    });
    s.release("go");
    assert_eq!(second.wait().status, Some(0));

    s.fbatch(&["run"], 0);
    assert_eq!(s.summary().matches("died").count(), 1);
    assert_eq!(s.starts().len(), 1);
}

#[test]
fn a_timeout_holds_without_a_runner() {
    let s = Scenario::new();
    s.configure("hold never", "timeout = \"3s\"", "")
        .inbox(headings(&["One"]));
    kill_runner_in_mid_attempt(&s);
    until("the timeout", || s.processes().is_empty());

    s.fbatch(&["run"], 1);

    assert_eq!(s.starts().len(), 1);
    assert!(s.read("ideas/failed.md").contains("timed out after 3s"));
}

#[test]
fn a_killed_supervisor_leaves_nothing_running_beside_the_repeat() {
    let s = Scenario::new();
    s.worker(
        r#"if [ -e "$T/supervisor" ]; then ! grep -q FBATCH "/proc/$(cat "$T/child")/environ"; exit; fi
        setsid sleep 600 & echo $! > "$T/child"; echo $PPID > "$T/supervisor"; hold never"#,
    );
    let mut run = s.inbox(headings(&["One"])).spawn(&["run"]);

    kill_supervisor(&s);

    assert_eq!(run.wait().status, Some(0));
    assert_eq!(s.starts().len(), 2);
    assert_eq!(s.completed().len(), 1);
    assert!(s.processes().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn a_workers_group_dies_with_its_supervisor_though_no_runner_is_alive() {
    let s = Scenario::new();
    // The output is more than a pipe holds, so by its end the supervisor is watching the worker.
    s.worker(r#"sleep 600 & yes | head -c 1000000 >&2; echo $PPID > "$T/supervisor"; hold never"#);
    s.inbox(headings(&["One"]));
    kill_runner_in_mid_attempt(&s);

    kill_supervisor(&s);

    until("the worker and its child to die", || {
        s.processes().is_empty()
    });
}

#[test]
fn a_power_cut_repeats_the_attempt_uncounted_and_the_summary_says_so() {
    let s = Scenario::new();
    s.worker("hold go").inbox(headings(&["One"]));
    cut_power_in_mid_attempt(&s);
    assert_eq!(s.json(&["status"])["progress"]["running"], 0);

    s.release("go");
    s.fbatch(&["run"], 0);

    assert_eq!(s.starts()[1].attempt, 1);
    assert_eq!(s.completed().len(), 1);
    assert_eq!(s.runs().len(), 1);
    let notice = "was interrupted, as by a power cut, and was repeated";
    assert!(s.summary().contains(notice));
}

#[test]
fn an_item_that_keeps_taking_the_machine_down_fails_with_its_secrets_masked() {
    let mut s = Scenario::new();
    s.variables
        .push(("API_TOKEN".into(), "tide-table-0451".into()));
    s.worker(r#"[ "$FBATCH_TITLE" = Two ] || { echo "$API_TOKEN" > "$FBATCH_OUT/env"; touch "$T/$$"; hold never; }"#);
    s.inbox(headings(&["One", "Two"]));
    for attempt in 0..3 {
        kill_runner_in_mid_attempt(&s);
        let marker = s.trace.join(s.starts()[attempt].pid.to_string());
        until("the artifact", || marker.exists());
        s.power_cut();
    }

    s.fbatch(&["run"], 1);

    assert_eq!(s.starts().len(), 4);
    assert_eq!(s.failed(), ["One"]);
    assert_eq!(s.completed(), ["Two"]);
    assert!(s.read("ideas/failed.md").contains("interrupted 3 times"));
    assert_eq!(s.run_file("one/env"), "[masked API_TOKEN]\n");
    assert!(!s.git(&["log", "-p"]).contains("tide-table-0451"));
}

#[test]
fn an_interrupted_script_is_not_repeated() {
    let s = Scenario::new();
    s.configure("", "attempts = 3", "kind = \"shell\"");
    s.inbox("# Pay\n\n```sh\nprintf 'Pay\\t1\\t2\\n' >> ../trace/starts; sleep 600\n```\n");
    cut_power_in_mid_attempt(&s);

    s.fbatch(&["run"], 1);

    assert_eq!(s.starts().len(), 1);
    let summary = s.summary();
    for text in ["## Needs you", "Look at: Pay", "- [ ] Retry"] {
        assert!(summary.contains(text), "{summary}");
    }
}

#[test]
fn a_torn_ledger_tail_is_repaired() {
    for tail in [
        "{\"at\":\"2026-01-01T00:00:00Z\",\"event\":{\"noti",
        "\0\0\0\0\0\0\0\0",
    ] {
        let s = Scenario::new();
        s.worker("").inbox(headings(&["One"])).fbatch(&["run"], 0);
        s.write(LEDGER, s.read(LEDGER) + tail);
        s.inbox(headings(&["One", "Two"]));
        assert_eq!(s.json(&["status"])["progress"]["completed"], 1);

        s.fbatch(&["run"], 0);

        assert_eq!(s.started(), ["One", "Two"]);
        for line in fs::read_to_string(s.root.join(LEDGER)).unwrap().lines() {
            assert!(
                serde_json::from_str::<serde_json::Value>(line).is_ok(),
                "{line}"
            );
        }
    }
}

#[test]
fn workers_that_keep_deleting_the_state_cause_no_second_run() {
    let titles = ["A", "B", "C", "D", "E", "F", "G", "H"];
    for (deletion, concurrency) in [
        ("rm -rf .fbatch", 1),
        ("rm -rf .fbatch", 3),
        ("git clean -fdxq", 3),
    ] {
        let s = Scenario::new();
        s.configure(
            &format!("{deletion}; true"),
            &format!("concurrency = {concurrency}"),
            "",
        );
        s.inbox(headings(&titles)).commit();

        s.fbatch(&["run"], 0);

        for mut found in [s.started(), s.completed()] {
            found.sort();
            assert_eq!(found, titles, "{deletion}, {concurrency} at once");
        }
        assert!(s.summary().starts_with("# 8 completed"));
        assert_eq!(s.runs().len(), 1);
    }
}

#[test]
fn state_deleted_while_no_runner_is_alive_causes_no_second_run() {
    let s = Scenario::new();
    s.worker(r#"hold clean; git clean -fdxq; touch "$T/cleaned"; hold go"#);
    s.inbox(headings(&["One"])).commit();
    kill_runner_in_mid_attempt(&s);
    s.release("clean");
    until("the deletion", || s.trace.join("cleaned").exists());

    let mut next = s.spawn(&["run"]);
    until("it to read the queue", || next.stderr().contains("queued"));
    s.release("go");

    assert_eq!(next.wait().status, Some(0));
    assert_eq!(s.started(), ["One"]);
    assert_eq!(s.completed(), ["One"]);
}

#[test]
fn git_clean_loses_no_entry_of_an_inbox_that_was_never_committed() {
    let titles = ["One", "Two", "Three"];
    for (flags, runner_lives) in [("-fdxq", true), ("-fdq", true), ("-fdxq", false)] {
        let s = Scenario::new();
        s.worker(&format!(
            r#"hold go; [ "$FBATCH_TITLE" != One ] || git clean {flags}; true"#
        ));
        s.inbox(headings(&titles));
        s.write("ideas/rules.md", "- Ask in euros\n");
        s.git(&["rm", "-q", "--cached", "fbatch.toml"]);
        if !runner_lives {
            kill_runner_in_mid_attempt(&s);
        }
        s.release("go");
        until("the orphan to end", || s.processes().is_empty());

        s.fbatch(&["run"], 0);

        assert_eq!(s.started(), titles, "{flags} {runner_lives}");
        assert_eq!(s.completed(), titles, "{flags} {runner_lives}");
        assert!(s.read("ideas/rules.md").contains("euros"));
        assert!(s.root.join("fbatch.toml").exists());
        let notice = "ideas/pending.md was deleted during an attempt";
        assert!(s.summary().contains(notice));
    }
}

#[test]
fn a_restored_inbox_does_not_bring_back_what_has_failed() {
    let s = Scenario::outside_git();
    let script = r#"case $FBATCH_TITLE in
        Bad) hold cleaner; exit 1;;
        Cleaner) touch "$T/cleaner"; until grep -q '"filed"' .fbatch/ledger.jsonl; do sleep 0.01; done; rm -rf ideas; true;;
    esac"#;
    s.configure(script, "concurrency = 2", "");

    s.inbox(headings(&["Bad", "Cleaner"])).fbatch(&["run"], 1);

    assert_eq!(s.starts().len(), 2);
    assert_inbox_is_empty(&s);
    assert_eq!(s.failed(), ["Bad"]);
    assert_eq!(s.completed(), ["Cleaner"]);
}

#[test]
fn archives_that_are_created_and_deleted_within_a_moment_are_written_again() {
    let s = Scenario::new();
    let script = r#"case $FBATCH_TITLE in
        Good) hold cleaner;;
        Bad) hold cleaner; exit 1;;
        Cleaner) touch "$T/cleaner"; while grep -q -e Good -e Bad ideas/pending.md; do sleep 0.01; done; git clean -fdq; true;;
    esac"#;
    s.configure(script, "concurrency = 3\ngit.commit = false", "");
    s.inbox(headings(&["Good", "Bad", "Cleaner"])).commit();

    s.fbatch(&["run"], 1);

    assert_eq!(s.completed(), ["Good", "Cleaner"]);
    assert_eq!(s.failed(), ["Bad"]);
    assert_eq!(s.starts().len(), 3);
}

#[test]
fn an_entry_archived_just_after_a_deletion_does_not_replace_the_archive() {
    let s = Scenario::outside_git();
    let script = r#"case $FBATCH_TITLE in
        Quick) hold quick;;
        Cleaner) hold delete; rm -rf ideas/completed.md ideas/runs; touch "$T/deleted"; hold end;;
    esac"#;
    s.configure(script, "concurrency = 2", "");
    s.inbox(headings(&["Old"])).fbatch(&["run"], 0);
    s.write(
        "ideas/completed.md",
        s.read("ideas/completed.md") + "\nA note of mine.\n",
    );
    let mut runner = s.inbox(headings(&["Quick", "Cleaner"])).spawn(&["run"]);
    until("both to start", || s.starts().len() == 3);

    // Holding this lock delays archiving until the archive has been deleted.
    let lock = File::open(s.root.join(".fbatch/records.lock")).unwrap();
    lock.lock().unwrap();
    s.release("quick");
    until("the quick one to end", || {
        s.read_or_empty(LEDGER).matches(r#""finished""#).count() == 2
    });
    s.release("delete");
    until("the deletion", || s.trace.join("deleted").exists());
    lock.unlock().unwrap();

    until("the quick one to be archived", || {
        !s.pending().contains("Quick")
    });
    s.release("end");
    assert_eq!(runner.wait().status, Some(0));
    assert_eq!(s.completed(), ["Old", "Quick", "Cleaner"]);
    assert!(s.read("ideas/completed.md").contains("A note of mine."));
}

#[test]
fn git_clean_that_spares_the_archive_brings_back_nothing_that_the_user_removed() {
    let s = Scenario::new();
    s.worker(r#"[ "$FBATCH_TITLE" = One ] || git clean -fdxq; true"#);
    s.inbox(headings(&["One"])).fbatch(&["run"], 0);
    s.write("ideas/completed.md", "");
    s.inbox(headings(&["Two"])).commit();

    s.fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["Two"]);
}

#[test]
fn an_inbox_that_the_user_deletes_stays_deleted() {
    let s = Scenario::new();
    // With so slow a poll, the runner does not hear of the deletion before the slot is free.
    s.configure("rm ideas/pending.md", "poll = \"1h\"", "");
    s.inbox(headings(&["One", "Two"])).commit();

    s.fbatch(&["run"], 0);

    assert_eq!(s.started(), ["One"]);
    assert!(!s.root.join("ideas/pending.md").exists());
}

#[test]
fn deleting_the_state_while_stopped_loses_nothing() {
    let s = Scenario::new();
    s.worker("").inbox(headings(&["One"])).fbatch(&["run"], 0);
    s.fbatch(&["add", "Two"], 0);
    fs::remove_dir_all(s.root.join(".fbatch")).unwrap();

    s.fbatch(&["run"], 0);

    assert_eq!(s.started(), ["One", "Two"]);
    assert_eq!(s.completed(), ["One", "Two"]);
}

/// Kills the processes of one role at their crash points, which only debug builds have.
#[cfg(debug_assertions)]
struct CrashTest {
    role: &'static str,
    /// TOML lines for the worker's table.
    worker_settings: &'static str,
}

#[cfg(debug_assertions)]
impl CrashTest {
    const DESIGN: &str = "---\ntitle: Plan\nnext_action: draw it # soon\n---\nSome text.\n";

    /// Crashes at each point in turn. The `required` points must be among them.
    fn crash_at_every_point(&self, required: &[&str]) {
        let mut visited = std::collections::BTreeSet::new();
        for first in (1_usize..).step_by(3) {
            let reached = std::thread::scope(|scope| {
                [first, first + 1, first + 2]
                    .map(|number| scope.spawn(move || self.crash_and_recover(&number.to_string())))
                    .map(|thread| thread.join().unwrap())
            });

            // How the runner groups its writes varies, so one run without a crash is not the end.
            // A supervisor's later attempts take the same steps as its first.
            let is_done = reached.iter().all(Option::is_none) || visited.contains("attempt over");
            visited.extend(reached.into_iter().flatten());
            if is_done {
                break;
            }
        }

        // Threads pass their points in any order, so counting alone may step over one.
        for &name in required {
            if !visited.contains(name) {
                assert_eq!(self.crash_and_recover(name).as_deref(), Some(name));
            }
        }
    }

    /// Crashes at `point`, a number or a name, and checks what the next run makes of it.
    /// Returns the point's name, or `None` if no process got that far.
    fn crash_and_recover(&self, point: &str) -> Option<String> {
        let role = self.role;
        let mut s = Scenario::new();
        let script = r#"echo made > "made-$FBATCH_TITLE"; [ "$FBATCH_TITLE" != Bad ]"#;
        s.configure(script, "", self.worker_settings);
        s.inbox("# Pending\n\n- Good\n- Bad\n- [x] Mine\n");
        s.write("designs/plan.md", Self::DESIGN).commit();

        let note = s.trace.join("crash");
        s.variables = vec![
            ("FBATCH_CRASH_AT".into(), format!("{role}:{point}")),
            ("FBATCH_CRASH_NOTE".into(), note.display().to_string()),
        ];
        s.spawn(&["run"]).wait();
        let name = fs::read_to_string(note).ok()?;

        s.variables.clear();
        let done = s.spawn(&["run"]).wait();
        let context = format!(
            "{role} killed at point {point}, {name}:\n{}\n{}",
            done.stderr,
            s.summary()
        );
        assert!(matches!(done.status, Some(0 | 1)), "{context}");
        self.assert_recovered(&s, &context);
        Some(name)
    }

    fn assert_recovered(&self, s: &Scenario, context: &str) {
        let summary = s.summary();
        assert_eq!(s.completed(), ["Good", "Plan"], "{context}");
        assert_eq!(s.failed(), ["Bad"], "{context}");
        assert_eq!(s.pending(), "# Pending\n\n- [x] Mine\n", "{context}");
        assert_eq!(
            s.read("designs/plan.md"),
            Self::DESIGN.replace("draw it", "{}"),
            "{context}"
        );
        assert!(summary.starts_with("# 2 completed, 1 failed"), "{context}");
        assert_eq!(s.runs().len(), 1, "{context}");

        // An attempt may be repeated only if its supervisor died before it could record the end.
        let repeats =
            usize::from(self.role == "supervisor" && summary.contains("and was repeated"));
        let started = s.started();
        assert!(
            (3..=3 + repeats).contains(&started.len()),
            "{started:?} {context}"
        );

        let uncommitted = s.git(&["status", "--porcelain", "ideas", "designs"]);
        assert_eq!(uncommitted, "", "{context}");
        s.git(&["fsck", "--strict"]);
    }
}

#[test]
#[cfg(debug_assertions)]
fn a_runner_may_die_at_every_durable_step() {
    let test = CrashTest {
        role: "runner",
        worker_settings: "",
    };
    test.crash_at_every_point(&[
        "ledger appended",
        "archived",
        "rewrite: staged",
        "rewrite: swapped",
        "git ref moved",
        "committed",
        "taken out of the source",
    ]);
}

#[test]
#[cfg(debug_assertions)]
fn a_supervisor_may_die_at_every_durable_step() {
    let test = CrashTest {
        role: "supervisor",
        worker_settings: "workspace = \"worktree\"",
    };
    test.crash_at_every_point(&[
        "ledger appended",
        "attempt started",
        "attempt over",
        "git worktree registered",
    ]);
}
