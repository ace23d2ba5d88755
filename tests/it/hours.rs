//! Behaviour that depends on the time of day, end to end.
//!
//! A preloaded library lets a test put the wall clock forward, as sleep does. The rules themselves
//! have unit tests in `src/schedule`.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::fs;
use std::io::Write;
use std::process::Command;

use crate::budgets::{SPENDS_ALL, caps, metered};
use crate::scenario::{Scenario, headings, until};
use crate::stand_in::{claude, has};

/// The wall clock is ahead by as many hours as the file `$AHEAD` has bytes.
const LIBRARY: &str = r#"
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
    struct stat ahead;
    int failed = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && !stat(getenv("AHEAD"), &ahead)) time->tv_sec += ahead.st_size * 3600;
    return failed;
}"#;

/// Makes the scenario's commands use a clock that [`set_ahead`] can move.
fn with_clock(mut s: Scenario) -> Scenario {
    let source = s.trace.join("clock.c");
    let library = s.trace.join("clock.so");
    fs::write(&source, LIBRARY).unwrap();

    let mut compiler = Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", "-o"])
        .args([&library, &source]);

    assert!(compiler.status().unwrap().success());

    for (name, path) in [("LD_PRELOAD", library), ("AHEAD", s.trace.join("ahead"))] {
        s.variables.push((name.into(), path.display().to_string()));
    }
    s
}

/// Sets the clock `hours` ahead of the true time, and wakes any runner.
fn set_ahead(s: &Scenario, hours: usize) {
    fs::write(s.trace.join("ahead"), vec![0; hours]).unwrap();

    // Rewriting the inbox would show the runner an empty queue for as long as this thread stalls.
    let inbox = s.root.join("ideas/pending.md");
    let mut inbox = fs::File::options().append(true).open(inbox).unwrap();
    inbox.write_all(b"\n").unwrap();
}

/// The time of day, `hours` from the true time.
fn in_hours(hours: i64) -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours))
        .strftime("%H:%M")
        .to_string()
}

#[test]
fn work_waits_for_the_hours_and_the_summary_tells_of_sleep() {
    let s = with_clock(Scenario::new());
    s.configure(
        "",
        &format!("hours = \"{}-{}\"", in_hours(2), in_hours(5)),
        "",
    );
    let mut run = s.inbox(headings(&["One"])).spawn(&["run"]);
    until("the wait", || {
        s.summary_or_empty().contains("outside the working hours")
    });
    assert_eq!(s.starts().len(), 0);

    set_ahead(&s, 3);
    assert_eq!(run.wait().status, Some(0));
    assert_eq!(s.completed(), ["One"]);
    has(&s.summary(), "The machine woke after sleeping for ");
}

#[test]
fn until_lets_running_work_finish_and_starts_no_more() {
    let s = with_clock(Scenario::new());
    s.worker("hold go");
    let mut watch = s
        .inbox(headings(&["One", "Two"]))
        .spawn(&["watch", "--until", &in_hours(2)]);
    until("the first item", || s.starts().len() == 1);

    set_ahead(&s, 3);
    until("the time to come", || {
        watch.stderr().contains("--until has come")
    });

    s.release("go");
    assert_eq!(watch.wait().status, Some(3));
    assert_eq!(s.started(), ["One"]);
    assert_eq!(s.completed().len(), 1);
}

#[test]
fn a_limit_ends_by_itself_at_the_reset() {
    let s = with_clock(claude(
        "init; if first; then limit 3600; failure Limit; else result Done; fi",
    ));
    let mut run = s.inbox(headings(&["One"])).spawn(&["run"]);
    until("the pause", || {
        s.summary_or_empty().contains("paused until")
    });

    set_ahead(&s, 2);
    assert_eq!(run.wait().status, Some(0));
    assert_eq!(s.starts().len(), 2);
}

#[test]
fn work_that_is_carried_over_gets_the_new_days_budget_and_no_more() {
    let s = with_clock(metered(
        &format!(r#"[ $(wc -l < "$T/starts") -lt 4 ] || exit 1; {SPENDS_ALL}"#),
        "budget_usd = 5",
    ));
    s.inbox(headings(&["Endless"])).fbatch(&["run"], 3);
    set_ahead(&s, 13);
    s.fbatch(&["run"], 3);

    assert_eq!(caps(&s), [5.0, 5.0]);
    assert_eq!(s.runs().len(), 2);
}
