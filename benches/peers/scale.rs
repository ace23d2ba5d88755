//! Large inboxes, many designs and a long history.

use std::fs::{self, File};

use crate::latency::{Bell, ringing_project};
use crate::project::{FBATCH, Project, median, until};

const ROUNDS: usize = 11;
const MANY: usize = 10_000;
const NIGHTS: usize = 365;
const ITEMS_A_NIGHT: usize = 137;

fn design(number: usize, action: &str) -> String {
    let text =
        "A paragraph of the design, which nobody needs to read to find the queue.\n\n".repeat(10);
    format!(
        "---\ntitle: Design {number}\nstatus: draft\ntags: [maps, tides]\nnext_action: {action}\n---\n\n{text}"
    )
}

fn with_designs(settings: &str, action: &str) -> Project {
    let project = Project::new(settings, "[\"/bin/true\"]");
    (0..MANY).for_each(|number| {
        project.write(
            &format!("designs/{}/{number}.md", number / 100),
            &design(number, action),
        )
    });
    project
}

pub fn list() {
    for (kind, action) in [("idle", "{}"), ("queued", "write the migration")] {
        let project = with_designs("", action);
        project.queue(0..MANY);
        // Into a file, since grep stops at the first match when its output is thrown away.
        let time = |command: &str| project.sh(&format!("{command} > $HOME/out"));
        let rounds: Vec<_> = (0..ROUNDS)
            .map(|_| {
                (
                    time(&format!("{FBATCH} list")),
                    time("grep -r next_action ideas designs"),
                )
            })
            .collect();
        let ours = median(rounds.iter().map(|round| round.0));
        let grep = median(rounds.iter().map(|round| round.1));
        println!(
            "  10,000 entries and 10,000 {kind} designs: {:.0} ms, {:.2} x grep ({:.0} ms)",
            ours * 1e3,
            ours / grep,
            grep * 1e3
        );
    }
}

pub fn one_design() {
    let project = with_designs("settle = \"0s\"", "{}");
    let path = project.home().join("log");
    let mut command = project.command(&[FBATCH, "watch"]);
    let _watch = crate::project::Running(
        command
            .env("FBATCH_LOG", "debug")
            .stderr(File::create(&path).unwrap())
            .spawn()
            .unwrap(),
    );
    let log = || fs::read_to_string(&path).unwrap();
    until("watch to start", || log().contains("0 items queued"));
    let before = log().len();
    project.write("designs/7/777.md", &design(777, "go"));
    until("the design", || project.completed() == 1);
    let log = log();
    let read: std::collections::HashSet<_> = log[before..]
        .lines()
        .filter_map(|line| line.split_once("path=\"designs/"))
        .map(|(_, path)| path)
        .collect();
    println!(
        "  one edited design among 10,000: {} read again",
        read.len()
    );
}

/// Ends the open run as if its day were over, by moving its end a century back.
fn end_the_day(project: &Project) {
    for name in ["ledger.jsonl", "index.json"] {
        let path = project.root.join(".fbatch").join(name);
        let Ok(text) = fs::read_to_string(&path) else {
            continue;
        };
        fs::write(&path, text.replace("\"ends\":\"20", "\"ends\":\"19")).unwrap();
    }
}

/// Milliseconds for `status`, and from the launch of `run` to the start of its first worker.
fn look_and_start(project: &Project, bell: &mut Bell, first: usize) -> (f64, f64) {
    let round = |number| {
        project.queue(first + number..first + number + 1);
        let status = project.time(&[FBATCH, "status"]);
        let (start, mut runner) = bell.after(|| project.spawn(&[FBATCH, "run"]));
        assert!(runner.0.wait().unwrap().success());
        (status * 1e3, start * 1e3)
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    (
        median(rounds.iter().map(|round| round.0)),
        median(rounds.iter().map(|round| round.1)),
    )
}

pub fn year() {
    let (project, mut bell) = ringing_project("concurrency = 4");
    let new = look_and_start(&project, &mut bell, 2 * NIGHTS * ITEMS_A_NIGHT);
    for night in 0..NIGHTS {
        end_the_day(&project);
        project.queue(night * ITEMS_A_NIGHT..(night + 1) * ITEMS_A_NIGHT);
        project.time(&[FBATCH, "run", "--", "/bin/true"]);
    }
    let old = look_and_start(&project, &mut bell, NIGHTS * ITEMS_A_NIGHT);
    println!("  after {} items in {NIGHTS} runs:", project.completed());
    println!(
        "  status: {:.1} ms, against {:.1} ms with no history",
        old.0, new.0
    );
    println!(
        "  starting a run: {:.1} ms, against {:.1} ms with no history",
        old.1, new.1
    );
}
