//! An fbatch process that a test has started.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Instant;

use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

use super::{TIMEOUT, send, until};

/// How a process ended, and what it printed.
#[derive(Debug)]
pub struct Done {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// An fbatch that runs in the background.
pub struct Spawned {
    child: Child,
    out: PathBuf,
    err: PathBuf,
}

impl Spawned {
    /// Starts `command` in a process group of its own, with its output in files in `dir`.
    pub(super) fn start(command: &mut Command, dir: &Path) -> Self {
        let (stdout, out) = NamedTempFile::new_in(dir).unwrap().keep().unwrap();
        let (stderr, err) = NamedTempFile::new_in(dir).unwrap().keep().unwrap();

        let child = command
            .process_group(0)
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
            .unwrap();
        Self { child, out, err }
    }

    pub fn signal(&self, signal: Signal) {
        send(self.child.id() as i32, signal);
    }

    /// Signals its whole process group, as a terminal does.
    pub fn signal_group(&self, signal: Signal) {
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), signal);
    }

    /// What it has printed to standard error so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.err).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Done {
        let began = Instant::now();
        until("fbatch to exit", || {
            self.child.try_wait().unwrap().is_some() || began.elapsed() > TIMEOUT / 10 * 9
        });
        let status = self
            .child
            .try_wait()
            .unwrap()
            .unwrap_or_else(|| panic!("fbatch did not exit:\n{}", self.stderr()));
        Done {
            status: status.code(),
            stdout: String::from_utf8_lossy(&fs::read(&self.out).unwrap()).into_owned(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Spawned {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
