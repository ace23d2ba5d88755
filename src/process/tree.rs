//! A child together with every other descendant of this process, for `ProcessScope::Descendants`.

use std::io::{self, Read};
use std::process::Stdio;
use std::time::Duration;

use super::run::Processes;
use super::{OutputListener, OutputStream, ProcessExit, ProcessSpec, RunError};
use crate::base::error::Result;
use crate::base::poll;
use crate::sys::kill_on_exit::{self, KillOnParentExit};
use crate::sys::pipe::NonBlockingReader;
use crate::sys::process::{self, Reaped};
use crate::sys::signal::{Signal, StopSignals};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const READ_BYTES: usize = 32 * 1024;
/// Bounds the reads after the last process has exited, in case a writer has escaped.
const MAX_FINAL_READS: usize = 1024;

pub(super) struct ProcessTree<'a> {
    /// The child's pid, which is also the id of its process group.
    pid: u32,
    /// The pipes that are still open.
    pipes: Vec<(OutputStream, NonBlockingReader)>,
    signals: &'a StopSignals,
    _kill_on_exit: KillOnParentExit,
}

impl<'a> ProcessTree<'a> {
    pub fn spawn(spec: &ProcessSpec, signals: &'a StopSignals) -> Result<Self, RunError> {
        let mut command = spec.to_command()?;
        command.stderr(Stdio::piped());
        let (mut child, kill_on_exit) =
            kill_on_exit::spawn(&mut command).map_err(RunError::Start)?;

        let mut pipes = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            pipes.push((OutputStream::Stdout, NonBlockingReader::new(stdout)));
        }
        if let Some(stderr) = child.stderr.take() {
            pipes.push((OutputStream::Stderr, NonBlockingReader::new(stderr)));
        }

        Ok(Self {
            pid: child.id(),
            pipes,
            signals,
            _kill_on_exit: kill_on_exit,
        })
    }

    /// Reads once from each pipe, and drops those that have closed. Returns whether any had data.
    fn read_pipes(&mut self, listener: &mut dyn OutputListener) -> bool {
        use io::ErrorKind::{Interrupted, WouldBlock};

        let mut buffer = [0; READ_BYTES];
        let mut had_data = false;
        self.pipes
            .retain(|(stream, pipe)| match (&*pipe).read(&mut buffer) {
                Ok(0) => false,
                Ok(length) => {
                    listener.on_output(*stream, &buffer[..length]);
                    had_data = true;
                    true
                }
                Err(error) => matches!(error.kind(), WouldBlock | Interrupted),
            });
        had_data
    }
}

impl Processes for ProcessTree<'_> {
    fn child_pid(&self) -> u32 {
        self.pid
    }

    fn stop_requested(&self) -> bool {
        self.signals.stop_requested()
    }

    fn wait_for_stop_request(&self, timeout: Duration) {
        poll::until(timeout, POLL_INTERVAL, || self.stop_requested());
    }

    fn wait(&mut self, timeout: Duration, listener: &mut dyn OutputListener) -> bool {
        let pipes = self.pipes.iter().map(|(_, pipe)| pipe);
        self.signals.wait(pipes, timeout);
        self.read_pipes(listener)
    }

    fn reap(&mut self, exit: &mut ProcessExit) -> bool {
        loop {
            match process::reap_any_child() {
                Reaped::Child {
                    pid,
                    status,
                    cpu_ms,
                    peak_memory_kib,
                } => {
                    if pid == self.pid {
                        exit.status.get_or_insert(status);
                    }
                    exit.cpu_ms += cpu_ms;
                    exit.peak_memory_kib = exit.peak_memory_kib.max(peak_memory_kib);
                }
                Reaped::NotYet => return false,
                Reaped::NoChildren => return !process::group_exists(self.pid),
            }
        }
    }

    fn signal_all(&mut self, signal: Signal) {
        process::signal_descendants(self.pid, signal);
    }

    fn finish(&mut self, listener: &mut dyn OutputListener) -> Result<()> {
        for _ in 0..MAX_FINAL_READS {
            if !self.read_pipes(listener) {
                break;
            }
        }
        Ok(())
    }
}
