//! A failure is shown by its failing lines.

use std::fs;

use crate::scenario::{Scenario, headings};
use crate::stand_in::{agent, given, has, prompt};

/// Prints one failing line in the middle of many that pass.
const FAIL_IN_THE_MIDDLE: &str = r#"passing() { i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); echo "ok $1$i"; done; }
passing a; echo "not ok 301 tides"; passing b; echo "done" >&2; exit 1"#;

fn failing_check(s: &Scenario) -> String {
    format!("check = [{:?}]", s.program("suite", FAIL_IN_THE_MIDDLE))
}

fn named_log(prompt: &str) -> &str {
    let (_, rest) = prompt.split_once("is at the end of ").unwrap();
    rest.lines().next().unwrap()
}

#[test]
fn the_next_attempt_gets_the_failing_line_and_the_whole_log() {
    let s = Scenario::new();
    s.configure("true", "attempts = 2", &format!("\n{}", failing_check(&s)));

    s.inbox(headings(&["One"])).fbatch(&["run"], 1);

    let input = s.input(1);
    has(&input, "not ok 301 tides");
    has(
        &fs::read_to_string(named_log(&input)).unwrap(),
        "ok a1500\n",
    );
    has(&s.summary(), "not ok 301 tides");
}

#[test]
fn a_resumed_agent_may_read_the_log() {
    let script = r#"while [ "$1" != --settings ]; do shift; done; cat "$2" > "$T/settings"
init; result Done"#;
    let s = agent("claude", script, "attempts = 2", "check = [\"suite\"]");
    s.program("suite", FAIL_IN_THE_MIDDLE);

    s.inbox(headings(&["One"])).fbatch(&["run"], 1);

    let prompt = prompt(&s, 1);
    has(&given(&s, "args", 1), "--resume");
    has(&prompt, "not ok 301 tides");
    has(
        &s.read(s.trace.join("settings")),
        &format!("Read(/{})", named_log(&prompt)),
    );
}

#[test]
fn a_commands_cause_is_its_failing_line() {
    let s = Scenario::new();
    s.worker(FAIL_IN_THE_MIDDLE);

    s.inbox(headings(&["One"])).fbatch(&["run"], 1);

    has(&s.summary(), "exit status 1: not ok 301 tides");
}
