//! Starts a child whose process group dies if this process does, even by KILL. Linux only; elsewhere it lives on.
//!
//! When one end of a pipe closes, Linux signals the owner of the other. So this process holds both ends, and makes
//! the group their owner and KILL their signal. `PR_SET_PDEATHSIG` would reach only the child itself, and would need
//! a fork, which copies this process's page tables for every job.

use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

/// Dropping it lets the group go.
pub struct KillOnParentExit(PipeReader, PipeWriter);

/// Starts `command` in a process group of its own.
pub fn spawn(command: &mut Command) -> io::Result<(Child, KillOnParentExit)> {
    let tether = io::pipe().map(|(reader, writer)| KillOnParentExit(reader, writer))?;
    let child = match command.process_group(0).spawn() {
        Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
            // A script with no `#!` line goes to `sh`, as from a shell, only on the way that forks.
            // SAFETY: the closure does nothing.
            unsafe { command.pre_exec(|| Ok(())) }.spawn()
        }
        spawned => spawned,
    }?;
    tether.tie(child.id());
    Ok((child, tether))
}

impl KillOnParentExit {
    /// To the process group `group`, or with 0 to none.
    #[cfg(target_os = "linux")]
    fn tie(&self, group: u32) {
        use std::os::fd::AsRawFd;

        let settings = [
            (libc::F_SETOWN, -group.cast_signed()),
            (super::F_SETSIG, libc::SIGKILL),
            (libc::F_SETFL, if group == 0 { 0 } else { libc::O_ASYNC }),
        ];
        for end in [self.0.as_raw_fd(), self.1.as_raw_fd()] {
            for (command, argument) in settings {
                // SAFETY: the descriptor is open while `self` is borrowed, and these commands take a plain integer.
                unsafe { libc::fcntl(end, command, argument) };
            }
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn tie(&self, _group: u32) {
        let _ = (&self.0, &self.1);
    }
}

impl Drop for KillOnParentExit {
    fn drop(&mut self) {
        self.tie(0);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::Stdio;

    use super::*;

    #[test]
    fn a_group_that_is_let_go_lives_on() {
        let (mut child, tether) = spawn(Command::new("sh").stdin(Stdio::piped())).unwrap();
        drop(tether);
        child.stdin.take().unwrap().write_all(b"exit 7\n").unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(7));
    }
}
