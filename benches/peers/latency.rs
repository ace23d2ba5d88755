//! The time from a save to the start of the work.

use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

use crate::compare::{Figure, alternate, programs};
use crate::project::{Project, Running, installed, until};

const SAVES: usize = 21;
/// Lets each tool become idle between saves. It is no multiple of pueue's 300 ms loop.
const SAVE_INTERVAL: Duration = Duration::from_millis(1370);
/// Every tool runs this, and the byte that it writes stops the clock.
const WORK: &str = "echo > $HOME/started";

/// A project whose worker writes to a pipe as it starts.
pub struct TimedProject {
    pub project: Project,
    pipe: File,
}

impl TimedProject {
    pub fn new(settings: &str) -> Self {
        let project = Project::new(settings, &format!("[\"sh\", \"-c\", \"{WORK}\"]"));
        project.sh("mkfifo $HOME/started");
        let path = project.home().join("started");
        let pipe = File::options().read(true).write(true).open(path).unwrap();
        Self { project, pipe }
    }

    /// Calls `trigger`, and returns the milliseconds until the work started, with its result.
    pub fn time_to_start<T>(&mut self, trigger: impl FnOnce(&Project) -> T) -> (f64, T) {
        let began = Instant::now();
        let result = trigger(&self.project);
        self.pipe.read_exact(&mut [0]).unwrap();
        (began.elapsed().as_secs_f64() * 1e3, result)
    }
}

pub fn pueue_daemon(project: &Project) -> Running {
    let daemon = project.spawn(&["pueued"]);
    until("pueued", || {
        project
            .command(&["pueue", "status"])
            .status()
            .unwrap()
            .success()
    });
    daemon
}

pub fn save_to_start() {
    let mut watches: Vec<_> = programs()
        .iter()
        .map(|program| start(|project| project.spawn(&[program, "watch"])))
        .collect();
    let ours = measure(&mut watches, save_entry);
    drop(watches);
    println!("  save to start: {}", ours.show(1, "ms"));

    if installed("watchexec") {
        let argv = [
            "watchexec",
            "--postpone",
            "--shell=none",
            "-w",
            "ideas",
            "--",
            "sh",
            "-c",
            WORK,
        ];
        let theirs = measure(&mut [start(|project| project.spawn(&argv))], save_entry);
        println!("  {:.2} x watchexec", ours.value() / theirs.value());
    }
    if installed("pueue") {
        let theirs = measure(&mut [start(pueue_daemon)], |project, _| {
            project.time(&["pueue", "add", WORK]);
        });
        println!("  {:.2} x pueue", ours.value() / theirs.value());
    }
}

fn start(tool: impl FnOnce(&Project) -> Running) -> (Running, TimedProject) {
    let timed = TimedProject::new("settle = \"0s\"");
    (tool(&timed.project), timed)
}

fn save_entry(project: &Project, number: usize) {
    project.queue(number..number + 1);
}

fn measure(tools: &mut [(Running, TimedProject)], save: impl Fn(&Project, usize)) -> Figure {
    let [milliseconds] = alternate(SAVES, tools, |(_, timed), round| {
        std::thread::sleep(SAVE_INTERVAL);
        [timed.time_to_start(|project| save(project, round)).0]
    });
    milliseconds
}
