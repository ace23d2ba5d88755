//! Kills, power cuts and deleted state: every entry ends in one place, and finished work never runs again.

use std::fs;

use rustix::process::Signal;

use crate::scenario::{Scenario, headings, send, until};

const LEDGER: &str = ".fbatch/ledger.jsonl";

/// Starts a runner, waits for the worker's next call, and kills the runner alone.
fn orphan(s: &Scenario) {
    let before = s.starts().len();
    let mut run = s.spawn(&["run"]);
    until("a start", || s.starts().len() > before);
    run.signal(Signal::KILL);
    run.wait();
}

fn cut_short(s: &Scenario) {
    orphan(s);
    s.power_cut();
}

#[test]
fn the_next_runner_collects_what_ended_while_none_was_alive() {
    for (status, archive) in [(0, "ideas/completed.md"), (1, "ideas/failed.md")] {
        let s = Scenario::new();
        orphan(
            s.worker(&format!("hold go; echo 'true words'; exit {status}"))
                .inbox(headings(&["One"])),
        );
        s.release("go");
        until("the attempt to end", || s.processes().is_empty());
        s.fbatch(&["run"], status);
        assert_eq!(
            (s.starts().len(), s.runs().len(), s.pending().trim()),
            (1, 1, "")
        );
        assert!(s.read(archive).contains("true words"));
        assert!(s.summary().contains("restarted"));
    }
}

#[test]
fn the_next_runner_waits_for_an_attempt_that_is_still_running() {
    let s = Scenario::new();
    orphan(s.worker("hold go").inbox(headings(&["One", "Two"])));
    assert_eq!(s.json(&["status"])["progress"]["running"], 1);
    let mut next = s.spawn(&["run"]);
    until("it to read the queue", || next.stderr().contains("queued"));
    s.release("go");
    assert_eq!(next.wait().status, Some(0));
    assert_eq!([s.started(), s.completed()], [["One", "Two"]; 2]);
}

#[test]
fn a_runner_that_outlives_another_says_so_once() {
    let s = Scenario::new();
    let mut first = s
        .worker("hold go")
        .inbox(headings(&["One"]))
        .spawn(&["watch"]);
    until("a start", || s.starts().len() == 1);
    let mut second = s.spawn(&["run"]);
    until("it to read the queue", || {
        second.stderr().contains("queued")
    });
    first.signal(Signal::KILL);
    first.wait();
    until("the notice", || s.summary().contains("A runner died"));
    s.release("go");
    assert_eq!(second.wait().status, Some(0));
    s.fbatch(&["run"], 0);
    assert_eq!(
        (s.summary().matches("died").count(), s.starts().len()),
        (1, 1)
    );
}

#[test]
fn a_timeout_holds_without_a_runner() {
    let s = Scenario::new();
    orphan(
        s.configure("hold never", "timeout = \"3s\"", "")
            .inbox(headings(&["One"])),
    );
    until("the timeout", || s.processes().is_empty());
    s.fbatch(&["run"], 1);
    assert!(s.starts().len() == 1);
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
    until("the supervisor's id", || {
        s.read(s.trace.join("supervisor")).ends_with('\n')
    });
    send(
        s.read(s.trace.join("supervisor")).trim().parse().unwrap(),
        Signal::KILL,
    );
    assert_eq!(run.wait().status, Some(0));
    assert_eq!(
        (s.starts().len(), s.completed().len(), s.processes()),
        (2, 1, vec![])
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_workers_group_dies_with_its_supervisor_though_no_runner_is_alive() {
    let s = Scenario::new();
    // That is more than a pipe holds, so by its end the supervisor is watching the worker.
    s.worker(r#"sleep 600 & yes | head -c 1000000 >&2; echo $PPID > "$T/supervisor"; hold never"#);
    orphan(s.inbox(headings(&["One"])));
    until("the supervisor's id", || {
        s.read(s.trace.join("supervisor")).ends_with('\n')
    });
    send(
        s.read(s.trace.join("supervisor")).trim().parse().unwrap(),
        Signal::KILL,
    );
    until("the worker and its child to die", || {
        s.processes().is_empty()
    });
}

#[test]
fn a_power_cut_repeats_the_attempt_uncounted_and_the_summary_says_so() {
    let s = Scenario::new();
    cut_short(s.worker("hold go").inbox(headings(&["One"])));
    assert_eq!(s.json(&["status"])["progress"]["running"], 0);
    s.release("go");
    s.fbatch(&["run"], 0);
    assert_eq!(
        (s.starts()[1].attempt, s.completed().len(), s.runs().len()),
        (1, 1, 1)
    );
    assert!(
        s.summary()
            .contains("was interrupted, as by a power cut, and was repeated")
    );
}

#[test]
fn an_item_that_keeps_taking_the_machine_down_fails_with_its_secrets_masked() {
    let mut s = Scenario::new();
    s.variables
        .push(("API_TOKEN".into(), "tide-table-0451".into()));
    s.worker(r#"[ "$FBATCH_TITLE" = Two ] || { echo "$API_TOKEN" > "$FBATCH_OUT/env"; touch "$T/$$"; hold never; }"#);
    s.inbox(headings(&["One", "Two"]));
    for cut in 0..3 {
        orphan(&s);
        until("the artifact", || {
            s.trace.join(s.starts()[cut].pid.to_string()).exists()
        });
        s.power_cut();
    }
    s.fbatch(&["run"], 1);
    assert_eq!(
        (s.starts().len(), s.failed(), s.completed()),
        (4, vec!["One".into()], vec!["Two".into()])
    );
    assert!(s.read("ideas/failed.md").contains("interrupted 3 times"));
    assert_eq!(s.run_file("one/env"), "[masked API_TOKEN]\n");
    assert!(!s.git(&["log", "-p"]).contains("tide-table-0451"));
}

#[test]
fn an_interrupted_script_is_not_repeated() {
    let s = Scenario::new();
    s.configure("", "attempts = 3", "kind = \"shell\"");
    cut_short(
        s.inbox("# Pay\n\n```sh\nprintf 'Pay\\t1\\t2\\n' >> ../trace/starts; sleep 600\n```\n"),
    );
    s.fbatch(&["run"], 1);
    assert_eq!(s.starts().len(), 1);
    assert!(
        ["## Needs you", "Look at: Pay", "- [ ] Retry"]
            .iter()
            .all(|words| s.summary().contains(words))
    );
}

#[test]
fn a_torn_ledger_tail_is_repaired() {
    for tail in [
        "{\"at\":\"2026-01-01T00:00:00Z\",\"event\":{\"noti",
        "\0\0\0\0\0\0\0\0",
    ] {
        let s = Scenario::new();
        s.worker("").inbox(headings(&["One"])).fbatch(&["run"], 0);
        s.write(LEDGER, s.read(LEDGER) + tail)
            .inbox(headings(&["One", "Two"]));
        assert_eq!(s.json(&["status"])["progress"]["completed"], 1);
        s.fbatch(&["run"], 0);
        assert_eq!(s.started(), ["One", "Two"]);
        assert!(
            s.read(LEDGER)
                .lines()
                .all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
        );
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
        let mut started = s.started();
        let mut completed = s.completed();
        started.sort();
        completed.sort();
        assert_eq!(
            [started, completed],
            [titles; 2],
            "{deletion}, {concurrency} at once"
        );
        assert!(s.summary().starts_with("# 8 completed"));
        assert!(s.runs().len() == 1);
    }
}

#[test]
fn state_deleted_while_no_runner_is_alive_causes_no_second_run() {
    let s = Scenario::new();
    s.worker(r#"hold clean; git clean -fdxq; touch "$T/cleaned"; hold go"#)
        .inbox(headings(&["One"]))
        .commit();
    orphan(&s);
    s.release("clean");
    until("the deletion", || s.trace.join("cleaned").exists());
    let mut next = s.spawn(&["run"]);
    until("it to read the queue", || next.stderr().contains("queued"));
    s.release("go");
    assert_eq!(next.wait().status, Some(0));
    assert_eq!([s.started(), s.completed()], [["One"]; 2]);
}

#[test]
fn git_clean_loses_no_entry_of_an_inbox_that_was_never_committed() {
    for (flags, runner_lives) in [("-fdxq", true), ("-fdq", true), ("-fdxq", false)] {
        let s = Scenario::new();
        s.worker(&format!(
            r#"hold go; [ "$FBATCH_TITLE" != One ] || git clean {flags}; true"#
        ));
        s.inbox(headings(&["One", "Two", "Three"]))
            .write("ideas/rules.md", "- Ask in euros\n");
        s.git(&["rm", "-q", "--cached", "fbatch.toml"]);
        if !runner_lives {
            orphan(&s);
        }
        s.release("go");
        until("the orphan to end", || s.processes().is_empty());
        s.fbatch(&["run"], 0);
        assert_eq!(
            [s.started(), s.completed()],
            [["One", "Two", "Three"]; 2],
            "{flags} {runner_lives}"
        );
        assert!(s.read("ideas/rules.md").contains("euros"));
        assert!(s.root.join("fbatch.toml").exists());
        assert!(
            s.summary()
                .contains("ideas/pending.md was deleted during an attempt")
        );
    }
}

#[test]
fn an_inbox_that_is_put_back_does_not_bring_back_what_has_failed() {
    let s = Scenario::outside_git();
    let script = r#"case $FBATCH_TITLE in
        Bad) hold sweeper; exit 1;;
        Sweeper) touch "$T/sweeper"; until grep -q '"filed"' .fbatch/ledger.jsonl; do sleep 0.01; done; rm -rf ideas; true;;
    esac"#;
    s.configure(script, "concurrency = 2", "")
        .inbox(headings(&["Bad", "Sweeper"]))
        .fbatch(&["run"], 1);
    assert_eq!((s.starts().len(), s.pending().trim()), (2, ""));
    assert_eq!([s.failed(), s.completed()], [["Bad"], ["Sweeper"]]);
}

#[test]
fn archives_that_are_made_and_swept_within_a_moment_are_written_again() {
    let s = Scenario::new();
    let script = r#"case $FBATCH_TITLE in
        Good) hold sweeper;;
        Bad) hold sweeper; exit 1;;
        Sweeper) touch "$T/sweeper"; while grep -q -e Good -e Bad ideas/pending.md; do sleep 0.01; done; git clean -fdq; true;;
    esac"#;
    s.configure(script, "concurrency = 3\ngit.commit = false", "")
        .inbox(headings(&["Good", "Bad", "Sweeper"]))
        .commit();
    s.fbatch(&["run"], 1);
    assert_eq!(s.completed(), ["Good", "Sweeper"]);
    assert_eq!((s.failed(), s.starts().len()), (vec!["Bad".into()], 3));
}

#[test]
fn an_entry_that_is_filed_just_after_a_sweep_does_not_take_the_archives_place() {
    let s = Scenario::outside_git();
    let script = r#"case $FBATCH_TITLE in
        Quick) hold quick;;
        Sweeper) hold sweep; rm -rf ideas/completed.md ideas/runs; touch "$T/swept"; hold end;;
    esac"#;
    s.configure(script, "concurrency = 2", "")
        .inbox(headings(&["Old"]))
        .fbatch(&["run"], 0);
    s.write(
        "ideas/completed.md",
        s.read("ideas/completed.md") + "\nA note of mine.\n",
    );
    let mut runner = s.inbox(headings(&["Quick", "Sweeper"])).spawn(&["run"]);
    until("both to start", || s.starts().len() == 3);
    let turn = fs::File::open(s.root.join(".fbatch/records.lock")).unwrap();
    turn.lock().unwrap();
    s.release("quick");
    until("the quick one to end", || {
        s.read(LEDGER).matches(r#""finished""#).count() == 2
    });
    s.release("sweep");
    until("the sweep", || s.trace.join("swept").exists());
    turn.unlock().unwrap();
    until("the quick one to be filed", || {
        !s.pending().contains("Quick")
    });
    s.release("end");
    assert_eq!(runner.wait().status, Some(0));
    assert_eq!(s.completed(), ["Old", "Quick", "Sweeper"]);
    assert!(s.read("ideas/completed.md").contains("A note of mine."));
}

#[test]
fn a_sweep_that_spares_the_archive_brings_back_nothing_that_the_person_took_out() {
    let s = Scenario::new();
    s.worker(r#"[ "$FBATCH_TITLE" = One ] || git clean -fdxq; true"#)
        .inbox(headings(&["One"]))
        .fbatch(&["run"], 0);
    s.write("ideas/completed.md", "")
        .inbox(headings(&["Two"]))
        .commit();
    s.fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["Two"]);
}

#[test]
fn an_inbox_that_the_person_deletes_stays_deleted() {
    let s = Scenario::new();
    // With so slow a poll, no word of the deletion comes before the slot is free.
    s.configure("rm ideas/pending.md", "poll = \"1h\"", "")
        .inbox(headings(&["One", "Two"]))
        .commit();
    s.fbatch(&["run"], 0);
    assert_eq!(
        (s.started(), s.root.join("ideas/pending.md").exists()),
        (vec!["One".into()], false)
    );
}

#[test]
fn deleting_the_state_while_stopped_loses_nothing() {
    let s = Scenario::new();
    s.worker("").inbox(headings(&["One"])).fbatch(&["run"], 0);
    s.fbatch(&["add", "Two"], 0);
    fs::remove_dir_all(s.root.join(".fbatch")).unwrap();
    s.fbatch(&["run"], 0);
    assert_eq!([s.started(), s.completed()], [["One", "Two"]; 2]);
}

/// Kills one process of this kind at each of its crash points in turn. The `wanted` ones must be among them.
#[cfg(debug_assertions)]
fn sweep(kind: &str, workspace: &str, wanted: &[&str]) {
    const DESIGN: &str = "---\ntitle: Plan\nnext_action: draw it # soon\n---\nWords.\n";
    let crash = |point: String| {
        let mut s = Scenario::new();
        s.configure(
            r#"echo made > "made-$FBATCH_TITLE"; [ "$FBATCH_TITLE" != Bad ]"#,
            "",
            workspace,
        );
        s.inbox("# Pending\n\n- Good\n- Bad\n- [x] Mine\n")
            .write("designs/plan.md", DESIGN)
            .commit();
        let note = s.trace.join("crash");
        s.variables
            .push(("FBATCH_CRASH_AT".into(), format!("{kind}:{point}")));
        s.variables
            .push(("FBATCH_CRASH_NOTE".into(), note.display().to_string()));
        s.spawn(&["run"]).wait();
        let name = fs::read_to_string(note).ok()?;
        s.variables.clear();
        let done = s.spawn(&["run"]).wait();
        let context = format!(
            "{kind} killed at point {point}, {name}:\n{}\n{}",
            done.stderr,
            s.summary()
        );
        assert!(matches!(done.status, Some(0 | 1)), "{context}");
        assert_eq!(
            (s.completed(), s.failed()),
            (vec!["Good".into(), "Plan".into()], vec!["Bad".into()]),
            "{context}"
        );
        assert_eq!(s.pending(), "# Pending\n\n- [x] Mine\n", "{context}");
        assert_eq!(
            s.read("designs/plan.md"),
            DESIGN.replace("draw it", "{}"),
            "{context}"
        );
        // Only an attempt whose own supervisor died before it could record the end may be repeated.
        let repeats = usize::from(kind == "supervisor" && s.summary().contains("and was repeated"));
        assert!(
            (3..=3 + repeats).contains(&s.starts().len()),
            "{:?} {context}",
            s.started()
        );
        assert!(
            s.summary().starts_with("# 2 completed, 1 failed"),
            "{context}"
        );
        assert!(s.runs().len() == 1, "{context}");
        assert_eq!(
            s.git(&["status", "--porcelain", "ideas", "designs"]),
            "",
            "{context}"
        );
        s.git(&["fsck", "--strict"]);
        Some(name)
    };
    let mut names = std::collections::BTreeSet::new();
    for first in (1_usize..).step_by(3) {
        let reached = std::thread::scope(|scope| {
            [0, 1, 2]
                .map(|next| scope.spawn(move || crash((first + next).to_string())))
                .map(|crashing| crashing.join().unwrap())
        });
        // How the runner groups its writes varies, so one run without a crash does not show that the end is reached.
        // A supervisor's later attempts take the same steps as its first.
        let done = reached.iter().all(Option::is_none) || names.contains("attempt over");
        names.extend(reached.into_iter().flatten());
        if done {
            break;
        }
    }
    // Threads pass their points in any order, so counting alone may step over one.
    for name in wanted.iter().filter(|name| !names.contains(**name)) {
        assert_eq!(crash((*name).to_owned()).as_deref(), Some(*name));
    }
}

#[test]
#[cfg(debug_assertions)]
fn a_runner_may_die_at_every_durable_step() {
    let wanted = [
        "ledger appended",
        "archived",
        "rewrite: staged",
        "rewrite: swapped",
        "git ref moved",
        "committed",
        "taken out of the source",
    ];
    sweep("runner", "", &wanted);
}

#[test]
#[cfg(debug_assertions)]
fn a_supervisor_may_die_at_every_durable_step() {
    let wanted = [
        "ledger appended",
        "attempt started",
        "attempt over",
        "git worktree registered",
    ];
    sweep("supervisor", "workspace = \"worktree\"", &wanted);
}
