//! Large inboxes and many designs.

use std::collections::HashSet;
use std::fs::{self, File};

use crate::compare::{alternate, programs};
use crate::project::{Project, Running, until};

const ROUNDS: usize = 21;
const MANY: usize = 10_000;

fn design(number: usize, action: &str) -> String {
    let text =
        "A paragraph of the design, which nobody needs to read to find the queue.\n\n".repeat(10);
    format!(
        "---\ntitle: Design {number}\nstatus: draft\ntags: [maps, tides]\nnext_action: {action}\n---\n\n{text}"
    )
}

fn with_designs(settings: &str, action: &str) -> Project {
    let project = Project::new(settings, "[\"/bin/true\"]");
    for number in 0..MANY {
        project.write(
            &format!("designs/{}/{number}.md", number / 100),
            &design(number, action),
        );
    }
    project
}

pub fn list() {
    for (kind, action) in [("idle", "{}"), ("queued", "write the migration")] {
        let project = with_designs("", action);
        project.queue(0..MANY);

        // The output goes to a file, since grep stops at the first match if it is thrown away.
        let [ours, grep] = alternate(ROUNDS, &mut programs(), |program, _| {
            [
                project.sh(&format!("{program} list > $HOME/out")) * 1e3,
                project.sh("grep -r next_action ideas designs > $HOME/out") * 1e3,
            ]
        });
        println!(
            "  10,000 entries and 10,000 {kind} designs: {}, {:.2} x grep ({:.0} ms)",
            ours.show(0, "ms"),
            ours.value() / grep.value(),
            grep.value()
        );
    }
}

pub fn one_design() {
    let [files] = alternate(1, &mut programs(), |program, _| {
        let project = with_designs("settle = \"0s\"", "{}");
        let log_path = project.home().join("log");
        let mut command = project.command(&[program, "watch"]);
        command
            .env("FBATCH_LOG", "debug")
            .stderr(File::create(&log_path).unwrap());
        let _watch = Running(command.spawn().unwrap());
        let read_log = || fs::read_to_string(&log_path).unwrap();
        until("watch to start", || read_log().contains("0 items queued"));

        let before = read_log().len();
        project.write("designs/7/777.md", &design(777, "go"));
        until("the design", || project.completed() == 1);

        let log = read_log();
        let paths: HashSet<_> = log[before..]
            .lines()
            .filter_map(|line| Some(line.split_once("path=\"designs/")?.1))
            .collect();
        [paths.len() as f64]
    });
    println!(
        "  one edited design among 10,000: {}",
        files.show(0, "read again")
    );
}
