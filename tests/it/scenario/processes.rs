//! Finds and kills the processes of one scenario, through `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal};

use super::until;

/// Sends a signal to a process that may have exited already.
pub fn send(pid: i32, signal: Signal) {
    let _ = rustix::process::kill_process(Pid::from_raw(pid).unwrap(), signal);
}

/// The processes whose `HOME` is `home`.
pub fn with_home(home: &Path) -> Vec<i32> {
    let variable = format!("HOME={}", home.display());
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|pid| has_variable(*pid, &variable))
        .collect()
}

/// Freezes the processes of `home` and then kills them, so that none can react to another's death.
pub fn kill_all(home: &Path) {
    let mut dying = Vec::new();
    until("every process to die", || {
        let mut pids = with_home(home);
        for pid in &pids {
            send(*pid, Signal::STOP);
        }

        // A child shows no environment for a moment while it starts another program.
        let children: Vec<_> = pids.iter().flat_map(|pid| children(*pid)).collect();
        pids.extend(children);
        for pid in &pids {
            send(*pid, Signal::KILL);
        }

        dying.extend(pids);
        dying.retain(|pid| holds_files(*pid));
        dying.is_empty() && with_home(home).is_empty()
    });
}

fn has_variable(pid: i32, variable: &str) -> bool {
    fs::read(format!("/proc/{pid}/environ")).is_ok_and(|environment| {
        environment
            .split(|byte| *byte == 0)
            .any(|entry| entry == variable.as_bytes())
    })
}

fn threads(pid: i32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|thread| thread.path())
}

fn children(pid: i32) -> Vec<i32> {
    let lists: String = threads(pid)
        .filter_map(|thread| fs::read_to_string(thread.join("children")).ok())
        .collect();
    lists
        .split_whitespace()
        .map(|child| child.parse().unwrap())
        .collect()
}

/// A dying process loses its environment first, and its locks only with its last thread.
fn holds_files(pid: i32) -> bool {
    threads(pid).any(|thread| {
        fs::read_to_string(thread.join("status")).is_ok_and(|status| !status.contains("(zombie)"))
    })
}
