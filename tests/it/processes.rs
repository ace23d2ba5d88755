//! When an attempt ends, all that it started ends: by itself, on a timeout, or on a signal.

use rustix::process::Signal;

use crate::scenario::{Scenario, headings, until};

/// Starts two children in sessions of their own: one ignores SIGTERM, and one records it.
const START_CHILDREN: &str = r#"
setsid sh -c 'trap "" TERM; touch "$0/ignoring"; while :; do sleep 1; done' "$T" &
setsid sh -c 'trap "touch $0/got-term; exit" TERM; touch "$0/recording"; while :; do sleep 0.05; done' "$T" &
hold ignoring; hold recording
"#;

#[test]
fn children_get_term_and_then_kill_when_the_worker_exits() {
    let s = Scenario::new();
    s.configure(START_CHILDREN, "kill_grace = \"3s\"", "")
        .inbox(headings(&["One"]))
        .fbatch(&["run"], 0);
    assert!(s.processes().is_empty());
    assert!(s.trace.join("got-term").exists());
    assert_eq!(s.completed().len(), 1);
}

#[test]
fn a_script_that_names_no_interpreter_runs_as_from_a_shell() {
    let s = Scenario::new();
    s.write("../plain", "echo by sh\n");
    s.program("copy", "cp ../plain do-it; chmod +x do-it");
    assert!(s.command("copy").status().unwrap().success());

    s.inbox(headings(&["One"]))
        .fbatch(&["run", "--", "./do-it"], 0);
    assert_eq!(s.run_file("one/output.md"), "by sh\n");
}

#[test]
fn a_timeout_ends_a_worker_that_ignores_term_and_its_children() {
    let s = Scenario::new();
    s.configure(
        &format!("{START_CHILDREN}trap '' TERM; hold never"),
        "kill_grace = \"200ms\"",
        "",
    );

    s.inbox("- Stuck\n  timeout: 2s\n").fbatch(&["run"], 1);
    assert!(s.processes().is_empty());
    assert!(s.read("ideas/failed.md").contains("timed out after 2s"));
}

#[test]
fn a_worker_that_exits_with_success_on_its_timeout_has_still_failed() {
    let s = Scenario::new();
    s.worker("trap 'exit 0' TERM; hold never")
        .inbox("- Slow\n  timeout: 1s\n")
        .fbatch(&["run"], 1);
    assert_eq!(s.failed(), ["Slow"]);
}

#[test]
fn the_first_ctrl_c_lets_running_work_finish() {
    let s = Scenario::new();

    let mut run = s
        .worker("hold go")
        .inbox(headings(&["One", "Two"]))
        .spawn(&["run"]);
    until("a start", || s.starts().len() == 1);

    run.signal_group(Signal::INT);
    until("the notice", || {
        run.stderr().contains("waiting for 1 running attempt")
    });

    s.release("go");
    assert_eq!(run.wait().status, Some(3));
    assert_eq!(s.started(), ["One"]);
    assert_eq!(s.completed(), ["One"]);
    assert!(s.pending().contains("Two"));
}

#[test]
fn a_second_ctrl_c_or_sigterm_stops_work_and_leaves_it_queued_uncounted() {
    for signals in [&[Signal::INT, Signal::INT][..], &[Signal::TERM]] {
        let s = Scenario::new();
        s.configure(
            &format!("{START_CHILDREN}hold go"),
            "kill_grace = \"200ms\"",
            "",
        )
        .inbox(headings(&["One"]));
        let mut run = s.spawn(&["run"]);
        until("its children", || s.trace.join("ignoring").exists());
        for signal in signals {
            run.signal_group(*signal);
            until("the notice", || run.stderr().contains("running attempt"));
        }
        assert_eq!(run.wait().status, Some(3));
        until("the supervisor to exit", || s.processes().is_empty());
        assert_eq!(s.pending(), headings(&["One"]));
        assert!(s.failed().is_empty());
        s.release("go");
        s.fbatch(&["run"], 0);
        assert_eq!(s.starts()[1].attempt, 1);
        assert!(s.summary().contains("was stopped, and was repeated"));
    }
}

#[test]
fn a_closed_terminal_does_not_end_the_work() {
    let s = Scenario::new();

    let mut run = s
        .worker("hold go")
        .inbox(headings(&["One"]))
        .spawn(&["run"]);
    until("a start", || s.starts().len() == 1);

    run.signal_group(Signal::HUP);
    s.release("go");
    run.wait();
    s.fbatch(&["run"], 0);
    assert_eq!(s.started(), ["One"]);
    assert_eq!(s.completed(), ["One"]);
}
