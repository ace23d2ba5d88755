//! The rate of one-second jobs on 8 `fbatch work` processes against one. Needs `nats-server`.
//!
//! Each is timed from the start of `fbatch run -j 0` to its exit, with the machines already waiting. The case `git`
//! gives each job a bundle, a worktree and a commit; `plain` has no repository. An argument picks one.
#![allow(clippy::unwrap_used, dead_code)]

#[path = "../tests/it/cluster_hub.rs"]
mod cluster_hub;
#[path = "../tests/it/scenario/mod.rs"]
mod scenario;

use std::fs;
use std::process::{ExitCode, Stdio};
use std::time::Instant;

use cluster_hub::Hub;
use scenario::{Scenario, headings};

const JOBS_EACH: usize = 30;
const MACHINES: usize = 8;
const GOAL: f64 = 7.0;

/// Jobs a second.
fn rate(machines: usize, in_git: bool) -> f64 {
    let s = if in_git {
        Scenario::new()
    } else {
        Scenario::outside_git()
    };
    s.worker("sleep 1");
    let hub = Hub::with_lease(&s, "2m");
    let machine = |number| {
        let name = format!("m{number}");
        if !in_git {
            let copy = s.base().join(&name);
            fs::create_dir(&copy)
                .and_then(|()| fs::write(copy.join("fbatch.toml"), s.read("fbatch.toml")))
                .unwrap();
        }
        hub.machine(&name, &["-j", "1"])
    };
    let _machines: Vec<_> = (0..machines).map(machine).collect();
    let titles: Vec<_> = (0..machines * JOBS_EACH)
        .map(|number| format!("Job {number}"))
        .collect();
    s.inbox(headings(
        &titles.iter().map(String::as_str).collect::<Vec<_>>(),
    ));
    let began = Instant::now();
    let status = s
        .command(env!("CARGO_BIN_EXE_fbatch"))
        .args(["run", "-j", "0"])
        .stderr(Stdio::null())
        .status();
    let seconds = began.elapsed().as_secs_f64();
    assert!(status.unwrap().success());
    assert_eq!([s.completed().len(), s.started().len()], [titles.len(); 2]);
    let rate = titles.len() as f64 / seconds;
    println!(
        "{machines} x `fbatch work`: {} jobs in {seconds:.1} s, {rate:.2} a second",
        titles.len()
    );
    rate
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, and without the flag.
    if std::env::args().all(|argument| argument != "--bench") {
        return ExitCode::SUCCESS;
    }
    let only = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'));
    let mut exit = ExitCode::SUCCESS;
    for case in ["plain", "git"]
        .into_iter()
        .filter(|case| only.as_ref().is_none_or(|only| only == case))
    {
        let one = rate(1, case == "git");
        let many = rate(MACHINES, case == "git");
        println!(
            "{case}: {:.2} times the rate of one; the goal is {GOAL}",
            many / one
        );
        if many / one < GOAL {
            exit = ExitCode::FAILURE;
        }
    }
    exit
}
