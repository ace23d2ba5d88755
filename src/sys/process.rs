//! Processes. Linux can follow every descendant of an attempt; other systems follow its process group.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

pub use rustix::process::Signal;
use rustix::process::{self as system, Pid};

use crate::model::stored::ProcessId;

impl ProcessId {
    /// Holds an attempt that no process of this machine holds.
    #[cfg(feature = "cluster")]
    pub const NONE: Self = Self {
        pid: 0,
        start_time: String::new(),
    };

    pub fn own() -> Self {
        let pid = std::process::id();
        Self {
            pid,
            start_time: os::birth(pid).unwrap_or_default(),
        }
    }

    pub fn is_alive(&self) -> bool {
        os::birth(self.pid).is_some_and(|birth| birth == self.start_time)
    }

    pub fn signal(&self, signal: Signal) {
        if self.is_alive() {
            send_signal(self.pid, signal);
        }
    }
}

fn pid(raw: u32) -> Option<Pid> {
    // To `kill`, 0 and 1 do not mean one process of ours.
    Pid::from_raw(i32::try_from(raw).ok().filter(|raw| *raw > 1)?)
}

pub fn send_signal(process: u32, signal: Signal) {
    let _ = pid(process).map(|pid| system::kill_process(pid, signal));
}

/// This very program, even if its file has since been replaced by another version.
pub fn own_program() -> io::Result<PathBuf> {
    os::own_program()
}

/// A call of this program with the hidden verb `verb`.
pub fn own_command(verb: &str) -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    command.arg0("fbatch").arg(verb);
    Ok(command)
}

/// Leaves the terminal's session, so that its Ctrl-C and its closing do not reach this process.
pub fn detach_from_terminal() {
    let _ = system::setsid();
    os::take_name();
}

/// Makes this process the parent of any descendant whose own parent dies.
pub fn adopt_orphans() {
    os::adopt_orphans();
}

/// Signals the process group `group` and all other descendants of this process.
pub fn signal_descendants(group: u32, signal: Signal) {
    let _ = pid(group).map(|group| system::kill_process_group(group, signal));
    for (process, its_group) in os::descendants() {
        if its_group != group {
            send_signal(process, signal);
        }
    }
}

/// Whether anything is left of the process group `group`.
pub fn group_exists(group: u32) -> bool {
    pid(group).is_some_and(|group| system::test_kill_process_group(group).is_ok())
}

/// Kills the processes that have `name=value` in their environment: what a dead supervisor left running.
pub fn kill_by_env(name: &str, value: &str) {
    // One may fork between the look and the signal, so look until there are none. Some cannot be killed.
    for _ in 0..200 {
        let Look { marked, unsure } = os::look_for(format!("{name}={value}").as_bytes());
        if marked.is_empty() && !unsure {
            return;
        }
        marked
            .into_iter()
            .for_each(|process| send_signal(process, Signal::KILL));
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

#[derive(Default)]
struct Look {
    marked: Vec<u32>,
    /// A process that is starting another program shows none of its environment, or only a part.
    unsure: bool,
}

pub enum Reaped {
    Child {
        pid: u32,
        status: ExitStatus,
        cpu_ms: u64,
        peak_memory_kib: u64,
    },
    /// There are children, and none has ended.
    NotYet,
    NoChildren,
}

/// Collects any one child that has ended.
pub fn reap() -> Reaped {
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers lead to live values of the types that `wait4` fills.
    match unsafe { libc::wait4(-1, &raw mut status, libc::WNOHANG, &raw mut usage) } {
        0 => Reaped::NotYet,
        ..0 => Reaped::NoChildren,
        pid => {
            let millis =
                |time: libc::timeval| time.tv_sec as u64 * 1000 + time.tv_usec as u64 / 1000;
            Reaped::Child {
                pid: pid.unsigned_abs(),
                status: ExitStatus::from_raw(status),
                cpu_ms: millis(usage.ru_utime) + millis(usage.ru_stime),
                peak_memory_kib: usage.ru_maxrss as u64 / os::RSS_UNITS_PER_KIB,
            }
        }
    }
}

#[cfg(target_os = "linux")]
mod os {
    use std::fs;

    use super::*;

    pub const RSS_UNITS_PER_KIB: u64 = 1;

    pub fn own_program() -> io::Result<PathBuf> {
        let link = PathBuf::from("/proc/self/exe");
        if link.exists() {
            Ok(link)
        } else {
            std::env::current_exe()
        }
    }

    /// Started through `/proc/self/exe`, it would show as `exe`.
    pub fn take_name() {
        let _ = rustix::thread::set_name(c"fbatch");
    }

    pub fn adopt_orphans() {
        let _ = system::set_child_subreaper(Some(system::getpid()));
    }

    /// The fields of a living process's `stat` line, from its state on.
    fn stat(process: u32) -> Option<Vec<String>> {
        let line = fs::read(format!("/proc/{process}/stat")).ok()?;
        let line = String::from_utf8_lossy(&line);
        Some(
            line.rsplit_once(')')?
                .1
                .split_whitespace()
                .map(str::to_owned)
                .collect(),
        )
    }

    pub fn birth(process: u32) -> Option<String> {
        let fields =
            stat(process).filter(|fields| fields.first().is_some_and(|state| state != "Z"))?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Some(format!(
            "{}/{}",
            boot.get(..8).unwrap_or_default(),
            fields.get(19)?
        ))
    }

    fn processes() -> impl Iterator<Item = u32> {
        fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    /// Each with its process group.
    pub fn descendants() -> Vec<(u32, u32)> {
        let family = |process| {
            let fields = stat(process)?;
            Some((
                process,
                fields.get(1)?.parse::<u32>().ok()?,
                fields.get(2)?.parse::<u32>().ok()?,
            ))
        };
        let mut others: Vec<_> = processes().filter_map(family).collect();
        let mut found = Vec::new();
        let mut parents = vec![std::process::id()];
        while let Some(parent) = parents.pop() {
            for (child, _, group) in
                others.extract_if(.., |(_, its_parent, _)| *its_parent == parent)
            {
                found.push((child, group));
                parents.push(child);
            }
        }
        found
    }

    pub fn look_for(variable: &[u8]) -> Look {
        let mut look = Look::default();
        for process in processes().filter(|process| *process != std::process::id()) {
            let Ok(all) = fs::read(format!("/proc/{process}/environ")) else {
                continue;
            };
            if all.split(|byte| *byte == 0).any(|one| one == variable) {
                look.marked.push(process);
            } else {
                look.unsure |= was_cut_short(process, all.len() as u64).unwrap_or(false);
            }
        }
        look
    }

    /// Whether the `read` bytes may be less than the environment of `process`.
    fn was_cut_short(process: u32, read: u64) -> Option<bool> {
        let fields = stat(process)?;
        let number = |place: usize| fields.get(place)?.parse::<u64>().ok();
        let memory = number(20)?;
        let code = number(23)?;
        let start = number(47)?;
        let end = number(48)?;
        // The kernel sets the address of the code only after it has laid out the environment.
        Some(memory > 0 && (code == 0 || read != end.saturating_sub(start)))
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use super::*;

    pub const RSS_UNITS_PER_KIB: u64 = if cfg!(target_os = "macos") { 1024 } else { 1 };

    pub fn own_program() -> io::Result<PathBuf> {
        std::env::current_exe()
    }

    pub fn take_name() {}

    pub fn adopt_orphans() {}

    pub fn birth(process: u32) -> Option<String> {
        system::test_kill_process(pid(process)?)
            .ok()
            .map(|()| String::new())
    }

    pub fn descendants() -> Vec<(u32, u32)> {
        Vec::new()
    }

    pub fn look_for(_: &[u8]) -> Look {
        Look::default()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Read;
    use std::process::Stdio;

    use super::*;

    #[test]
    fn a_marked_process_is_killed_even_while_it_starts_another_program() {
        let again = r#"exec /bin/sh -c "$0" "$0""#;
        let mark = std::process::id().to_string();
        for _ in 0..100 {
            let mut command = Command::new("/bin/sh");
            command
                .args(["-c", &format!("echo; {again}"), again])
                .env("RESTLESS", &mark)
                .stdout(Stdio::piped());
            let mut child = command.spawn().unwrap();
            child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
            kill_by_env("RESTLESS", &mark);
            // Only a survivor dies of this.
            send_signal(child.id(), Signal::TERM);
            assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
        }
    }
}
