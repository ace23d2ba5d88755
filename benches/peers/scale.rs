//! Large inboxes, many designs and a long history.

use std::collections::HashSet;
use std::fs::{self, File};

use crate::compare::{Figure, alternate, programs};
use crate::latency::TimedProject;
use crate::project::{Project, Running, until};

const ROUNDS: usize = 21;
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

pub fn year() {
    let mut subjects: Vec<_> = programs()
        .into_iter()
        .map(|program| (program, TimedProject::new("concurrency = 4")))
        .collect();
    let [new_status, new_start] = status_and_start(&mut subjects, 2 * NIGHTS * ITEMS_A_NIGHT);

    // The history takes minutes to make, so the oldest program makes it for all of them.
    let ((program, writer), others) = subjects.split_last().unwrap();
    let project = &writer.project;
    for night in 0..NIGHTS {
        end_the_day(project);
        project.queue(night * ITEMS_A_NIGHT..(night + 1) * ITEMS_A_NIGHT);
        project.time(&[program, "run", "--", "/bin/true"]);
    }
    for (_, other) in others {
        fs::remove_dir_all(&other.project.root).unwrap();
        project.time(&["cp", "-a", ".", other.project.root.to_str().unwrap()]);
    }
    project.time(&["sync"]);
    println!("  after {} items in {NIGHTS} runs:", project.completed());

    let [status, start] = status_and_start(&mut subjects, NIGHTS * ITEMS_A_NIGHT);
    for (name, old, new) in [
        ("status", status, new_status),
        ("starting a run", start, new_start),
    ] {
        println!(
            "  {name}: {}, against {} with no history",
            old.show(1, "ms"),
            new.show(1, "ms")
        );
    }
}

/// Ends the open run as if its day were over, by moving its end a century back.
fn end_the_day(project: &Project) {
    for name in ["ledger.jsonl", "index.json"] {
        let path = project.root.join(".fbatch").join(name);
        if let Ok(text) = fs::read_to_string(&path) {
            fs::write(&path, text.replace("\"ends\":\"20", "\"ends\":\"19")).unwrap();
        }
    }
}

/// Milliseconds for `status`, and from the launch of `run` to the start of its first worker.
fn status_and_start(subjects: &mut [(String, TimedProject)], first_entry: usize) -> [Figure; 2] {
    alternate(ROUNDS, subjects, |(program, timed), round| {
        timed
            .project
            .queue(first_entry + round..first_entry + round + 1);
        let status = timed.project.time(&[program, "status"]) * 1e3;

        let (start, mut runner) = timed.time_to_start(|project| project.spawn(&[program, "run"]));
        assert!(runner.0.wait().unwrap().success());
        [status, start]
    })
}
