//! Starts a child whose process group is killed if this process dies, even by SIGKILL.
//!
//! When one end of a pipe closes, Linux can signal the owner of the other end. So this process
//! holds both ends, and makes the group their owner and SIGKILL their signal. `PR_SET_PDEATHSIG`
//! would reach only the child itself, and would need a fork, which copies this process's page
//! tables for every job. On other systems the group lives on.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use super::os;

/// While this exists, the child's group dies with this process. Dropping it kills nothing.
pub struct KillOnParentExit {
    reader: PipeReader,
    writer: PipeWriter,
}

/// Starts `command` in a process group of its own.
pub fn spawn(command: &mut Command) -> io::Result<(Child, KillOnParentExit)> {
    let (reader, writer) = io::pipe()?;
    let guard = KillOnParentExit { reader, writer };

    let child = match command.process_group(0).spawn() {
        Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
            // A script without a `#!` line is handed to `sh` only if the standard library forks,
            // and any `pre_exec` makes it fork.
            // SAFETY: the closure does nothing.
            unsafe { command.pre_exec(|| Ok(())) }.spawn()?
        }
        result => result?,
    };

    guard.set_group(Some(child.id()));
    Ok((child, guard))
}

impl KillOnParentExit {
    fn set_group(&self, group: Option<u32>) {
        // Either end may be the first to close.
        for end in [self.reader.as_fd(), self.writer.as_fd()] {
            os::kill_group_on_hangup(end, group);
        }
    }
}

impl Drop for KillOnParentExit {
    fn drop(&mut self) {
        self.set_group(None);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::Stdio;

    use super::*;

    #[test]
    fn dropping_the_guard_does_not_kill_the_group() {
        let (mut child, guard) = spawn(Command::new("sh").stdin(Stdio::piped())).unwrap();

        drop(guard);

        child.stdin.take().unwrap().write_all(b"exit 7\n").unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(7));
    }
}
