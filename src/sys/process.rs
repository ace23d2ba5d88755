//! Finding, signalling and reaping processes by their ids.
//!
//! Linux can follow every descendant of this process. Other systems follow only a process group.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::process::Pid;

use super::os;
use super::signal::Signal;

/// How often [`kill_by_env`] scans before it gives up, since some processes cannot be killed.
const MAX_KILL_SCANS: usize = 200;
const KILL_SCAN_INTERVAL: Duration = Duration::from_millis(5);

/// Replaces this process with `command`. It returns only if that cannot be started.
pub fn exec(command: &mut Command) -> io::Error {
    command.exec()
}

/// When a process started, as text that differs for a later process with the same id.
///
/// `None` if no such process is alive. Empty on a system that does not say.
pub fn start_time(pid: u32) -> Option<String> {
    os::start_time(pid)
}

/// The path of this very program, even if its file has since been replaced by another version.
pub fn own_program() -> io::Result<PathBuf> {
    os::own_program()
}

/// A PID namespace other than the machine's own, as in a sandbox or a container.
pub struct PidNamespace {
    pub own_pid: u32,
    /// Empty if it cannot be seen.
    pub first_process_name: String,
    /// How long before this process the first one started, if that can be seen.
    pub age: Option<Duration>,
}

/// The namespace that this process runs in, unless that is the machine's own.
pub fn pid_namespace() -> Option<PidNamespace> {
    os::pid_namespace()
}

/// Sets the name that the command's process sees as its own, and that `ps` shows.
pub fn set_arg0(command: &mut Command, name: &OsStr) {
    command.arg0(name);
}

/// Makes the command start in a new session, where it has no terminal to prompt on.
pub fn start_in_new_session(command: &mut Command) {
    // SAFETY: `setsid` is async-signal-safe, and the closure does nothing else.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            Ok(())
        });
    }
}

/// Moves this process out of its terminal's session, so that Ctrl-C and a hangup do not reach it.
pub fn detach_from_terminal() {
    // This fails only for the leader of a process group, which a process that fbatch starts is not.
    let _ = rustix::process::setsid();
    os::set_process_name();
}

/// Makes this process the parent of any descendant whose own parent dies.
pub fn adopt_orphans() {
    os::adopt_orphans();
}

/// Sends a signal to one process, if it exists and this user may signal it.
pub fn send_signal(pid: u32, signal: Signal) {
    if let Some(pid) = signal_target(pid) {
        let _ = rustix::process::kill_process(pid, signal.raw());
    }
}

/// Sends a signal to every process of a group that this user may signal.
pub fn signal_group(group: u32, signal: Signal) {
    if let Some(group) = signal_target(group) {
        let _ = rustix::process::kill_process_group(group, signal.raw());
    }
}

/// Signals the process group `group` and all other descendants of this process, each once.
pub fn signal_descendants(group: u32, signal: Signal) {
    signal_group(group, signal);
    for pid in os::descendants_outside_group(group) {
        send_signal(pid, signal);
    }
}

/// Whether any process is left in the group.
pub fn group_exists(group: u32) -> bool {
    signal_target(group)
        .is_some_and(|group| rustix::process::test_kill_process_group(group).is_ok())
}

/// `None` for 0 and 1, which `kill` takes for the caller's own group and for every process.
pub(super) fn signal_target(pid: u32) -> Option<Pid> {
    let pid = i32::try_from(pid).ok().filter(|pid| *pid > 1)?;
    Pid::from_raw(pid)
}

/// The result of a search of every process's environment.
#[derive(Default)]
pub(super) struct EnvScan {
    pub matches: Vec<u32>,
    /// Some process was starting another program, and so showed only part of its environment.
    pub is_incomplete: bool,
}

/// Kills the processes that have `name=value` in their environment.
///
/// This is how to find what a supervisor left running when it died.
pub fn kill_by_env(name: &str, value: &str) {
    let variable = format!("{name}={value}");

    // A process may fork between the scan and the signal, so scan until none is found.
    for _ in 0..MAX_KILL_SCANS {
        let scan = os::find_by_env(variable.as_bytes());
        if scan.matches.is_empty() && !scan.is_incomplete {
            return;
        }

        for pid in scan.matches {
            send_signal(pid, Signal::Kill);
        }
        std::thread::sleep(KILL_SCAN_INTERVAL);
    }
}

/// The result of [`reap_any_child`].
pub enum Reaped {
    Child {
        pid: u32,
        status: ExitStatus,
        cpu_ms: u64,
        peak_memory_kib: u64,
    },
    /// There are children, and none has exited.
    NotYet,
    NoChildren,
}

/// Collects any one child of this process that has exited. Does not wait.
pub fn reap_any_child() -> Reaped {
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers lead to live values of the types that `wait4` fills.
    let pid = unsafe { libc::wait4(-1, &raw mut status, libc::WNOHANG, &raw mut usage) };

    match pid {
        0 => Reaped::NotYet,
        ..0 => Reaped::NoChildren,
        pid => Reaped::Child {
            pid: pid.unsigned_abs(),
            status: ExitStatus::from_raw(status),
            cpu_ms: as_millis(usage.ru_utime) + as_millis(usage.ru_stime),
            peak_memory_kib: usage.ru_maxrss as u64 / os::RSS_UNITS_PER_KIB,
        },
    }
}

fn as_millis(time: libc::timeval) -> u64 {
    time.tv_sec as u64 * 1000 + time.tv_usec as u64 / 1000
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Read;
    use std::process::Stdio;

    use super::*;

    #[test]
    fn kill_by_env_finds_a_process_even_while_it_starts_another_program() {
        let exec_forever = r#"exec /bin/sh -c "$0" "$0""#;
        let marker = std::process::id().to_string();

        for _ in 0..100 {
            let mut child = Command::new("/bin/sh")
                .args(["-c", &format!("echo; {exec_forever}"), exec_forever])
                .env("TEST_MARKER", &marker)
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();

            kill_by_env("TEST_MARKER", &marker);

            // Only a survivor dies of this.
            send_signal(child.id(), Signal::Terminate);
            assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
        }
    }
}
