//! From a save to the start of the work.

use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

use crate::project::{FBATCH, Project, Running, installed, median, until};

const SAVES: usize = 21;
/// Lets each tool come to rest between saves. No multiple of pueue's 300 ms loop.
const BETWEEN: Duration = Duration::from_millis(1370);
/// Every tool runs this, and the byte that it writes stops the clock.
pub const SIGNAL: &str = "echo > $HOME/started";

/// A pipe that the work writes to as it starts.
pub struct Bell(File);

impl Bell {
    pub fn new(project: &Project) -> Self {
        project.sh("mkfifo $HOME/started");
        Self(
            File::options()
                .read(true)
                .write(true)
                .open(project.home().join("started"))
                .unwrap(),
        )
    }

    /// Seconds from the start of `cause` until the work starts.
    pub fn after<T>(&mut self, cause: impl FnOnce() -> T) -> (f64, T) {
        let began = Instant::now();
        let caused = cause();
        self.0.read_exact(&mut [0]).unwrap();
        (began.elapsed().as_secs_f64(), caused)
    }
}

pub fn ringing_project(settings: &str) -> (Project, Bell) {
    let project = Project::new(settings, &format!("[\"sh\", \"-c\", \"{SIGNAL}\"]"));
    let bell = Bell::new(&project);
    (project, bell)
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

fn measure(start: impl Fn(&Project) -> Running, save: impl Fn(&Project, usize)) -> f64 {
    let (project, mut bell) = ringing_project("settle = \"0s\"");
    let _tool = start(&project);
    median((0..SAVES).map(|number| {
        std::thread::sleep(BETWEEN);
        bell.after(|| save(&project, number)).0
    }))
}

pub fn save_to_start() {
    let write = |project: &Project, number| project.queue(number..number + 1);
    let ours = measure(|project| project.spawn(&[FBATCH, "watch"]), write);
    println!("  save to start: {:.1} ms", ours * 1e3);
    if installed("watchexec") {
        let watchexec = [
            "watchexec",
            "--postpone",
            "--shell=none",
            "-w",
            "ideas",
            "--",
            "sh",
            "-c",
            SIGNAL,
        ];
        println!(
            "  {:.2} x watchexec",
            ours / measure(|project| project.spawn(&watchexec), write)
        );
    }
    if installed("pueue") {
        let add = |project: &Project, _| {
            assert!(
                project
                    .command(&["pueue", "add", SIGNAL])
                    .status()
                    .unwrap()
                    .success()
            )
        };
        println!("  {:.2} x pueue", ours / measure(pueue_daemon, add));
    }
}
