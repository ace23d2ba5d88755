//! Processes on Linux, mostly as `/proc` shows them.
//!
//! A process can exit at any moment, and another user's may be hidden. So a file under `/proc`
//! that cannot be read counts as a process that is not there.

use std::fs;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::str::FromStr;

use super::{Fcntl, fcntl_set};
use crate::sys::process::EnvScan;

pub const RSS_UNITS_PER_KIB: u64 = 1;

pub fn own_program() -> io::Result<PathBuf> {
    let link = PathBuf::from("/proc/self/exe");
    if link.exists() {
        return Ok(link);
    }
    std::env::current_exe()
}

/// A process that was started through `/proc/self/exe` would show as `exe`.
pub fn set_process_name() {
    // The name is only for display.
    let _ = rustix::thread::set_name(c"fbatch");
}

pub fn adopt_orphans() {
    // Where a sandbox refuses this, the process group is still followed.
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Has `group` killed when the other end of the pipe closes, or with `None` cancels that.
pub fn kill_group_on_hangup(pipe: BorrowedFd, group: Option<u32>) {
    let (owner, flags) = match group {
        Some(group) => (-group.cast_signed(), libc::O_ASYNC),
        None => (0, 0),
    };
    let settings = [
        (Fcntl::Owner, owner),
        (Fcntl::Signal, libc::SIGKILL),
        (Fcntl::Flags, flags),
    ];

    for (command, value) in settings {
        // The group may be gone already. Where a sandbox refuses this, the group lives on.
        let _ = fcntl_set(pipe, command, value);
    }
}

/// The clock tick since the boot at which the process started.
pub(super) fn start_ticks(pid: u32) -> Option<u64> {
    ProcStat::read(pid)?.field(ProcStat::START_TIME)
}

/// The start of the boot's id, and the clock tick since that boot at which the process started.
pub fn start_time(pid: u32) -> Option<String> {
    let stat = ProcStat::read(pid)?;
    if stat.field::<char>(ProcStat::STATE)? == 'Z' {
        return None;
    }
    let ticks: u64 = stat.field(ProcStat::START_TIME)?;

    // Without the boot's id, the ticks alone still tell most processes apart.
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Some(format!("{}/{ticks}", boot.get(..8).unwrap_or_default()))
}

/// The descendants of this process that are not in the process group `group`.
pub fn descendants_outside_group(group: u32) -> Vec<u32> {
    let mut others: Vec<_> = all_pids().filter_map(Lineage::read).collect();
    let mut parents = vec![std::process::id()];
    let mut found = Vec::new();

    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |other| other.parent == parent) {
            parents.push(child.pid);
            if child.group != group {
                found.push(child.pid);
            }
        }
    }
    found
}

/// Finds the other processes whose environment has `variable`, which is `NAME=value`.
pub fn find_by_env(variable: &[u8]) -> EnvScan {
    let mut scan = EnvScan::default();

    for pid in all_pids().filter(|pid| *pid != std::process::id()) {
        let Ok(environment) = fs::read(format!("/proc/{pid}/environ")) else {
            continue;
        };

        let mut variables = environment.split(|byte| *byte == 0);
        if variables.any(|other| other == variable) {
            scan.matches.push(pid);
        } else if is_partial_environment(pid, environment.len() as u64) == Some(true) {
            scan.is_incomplete = true;
        }
    }
    scan
}

/// Whether `bytes_read` may be less than the process's whole environment.
fn is_partial_environment(pid: u32, bytes_read: u64) -> Option<bool> {
    let stat = ProcStat::read(pid)?;
    let memory: u64 = stat.field(ProcStat::VIRTUAL_SIZE)?;
    let code_start: u64 = stat.field(ProcStat::CODE_START)?;
    let start: u64 = stat.field(ProcStat::ENV_START)?;
    let end: u64 = stat.field(ProcStat::ENV_END)?;

    // The kernel sets the address of the code only after it has laid out the environment.
    Some(memory > 0 && (code_start == 0 || bytes_read != end.saturating_sub(start)))
}

fn all_pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// A process with its parent and its process group.
struct Lineage {
    pid: u32,
    parent: u32,
    group: u32,
}

impl Lineage {
    fn read(pid: u32) -> Option<Self> {
        let stat = ProcStat::read(pid)?;
        Some(Self {
            pid,
            parent: stat.field(ProcStat::PARENT)?,
            group: stat.field(ProcStat::GROUP)?,
        })
    }
}

/// The part of `/proc/PID/stat` after the program's name, which may itself contain spaces.
struct ProcStat(String);

impl ProcStat {
    // Fields are numbered as in proc_pid_stat(5).
    const STATE: usize = 3;
    const PARENT: usize = 4;
    const GROUP: usize = 5;
    const START_TIME: usize = 22;
    const VIRTUAL_SIZE: usize = 23;
    const CODE_START: usize = 26;
    const ENV_START: usize = 50;
    const ENV_END: usize = 51;

    fn read(pid: u32) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let line = String::from_utf8_lossy(&line);
        let (_name, fields) = line.rsplit_once(')')?;
        Some(Self(fields.to_owned()))
    }

    fn field<T: FromStr>(&self, number: usize) -> Option<T> {
        let text = self.0.split_whitespace().nth(number - Self::STATE)?;
        text.parse().ok()
    }
}
