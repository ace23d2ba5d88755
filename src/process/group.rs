//! A child and its process group, for `ProcessScope::Group` and `ProcessScope::Session`.
//!
//! Other threads may have children too, so only this child is reaped. Its output goes to files:
//! a process that it leaves running, as a git hook may, would hold a pipe open, and would get
//! SIGPIPE once nobody read it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use super::run::Processes;
use super::{OutputListener, OutputStream, ProcessExit, ProcessSpec, RunError};
use crate::base::error::{IoContext, Result};
use crate::sys::kill_on_exit::{self, KillOnParentExit};
use crate::sys::process;
use crate::sys::signal::Signal;

pub(super) struct ProcessGroup {
    /// The child's pid, which is also the id of its process group.
    pid: u32,
    outputs: Vec<OutputFile>,
    /// Gets the child's status from the thread that waits for it.
    exits: Receiver<ExitStatus>,
    has_exited: bool,
    status: Option<ExitStatus>,
    was_signalled: bool,
    _kill_on_exit: Option<KillOnParentExit>,
}

impl ProcessGroup {
    /// Starts a group that dies with this process.
    pub fn spawn(spec: &ProcessSpec) -> Result<Self, RunError> {
        let (mut command, outputs) = command_with_output_files(spec)?;
        let (child, guard) = kill_on_exit::spawn(&mut command).map_err(RunError::Start)?;
        Self::new(child, outputs, Some(guard))
    }

    /// Starts a group in a session of its own.
    pub fn spawn_session(spec: &ProcessSpec) -> Result<Self, RunError> {
        let (mut command, outputs) = command_with_output_files(spec)?;
        process::start_in_new_session(&mut command);
        let child = command.spawn().map_err(RunError::Start)?;
        Self::new(child, outputs, None)
    }

    fn new(
        mut child: Child,
        outputs: Vec<OutputFile>,
        kill_on_exit: Option<KillOnParentExit>,
    ) -> Result<Self, RunError> {
        let pid = child.id();
        let (sender, exits) = mpsc::channel();

        // The standard library cannot wait for a child with a timeout. If the wait fails, the
        // channel closes without a status.
        let waiter = std::thread::Builder::new()
            .spawn(move || child.wait().map(|status| sender.send(status)));
        if let Err(error) = waiter {
            process::signal_group(pid, Signal::Terminate);
            return Err(RunError::Start(error));
        }

        Ok(Self {
            pid,
            outputs,
            exits,
            has_exited: false,
            status: None,
            was_signalled: false,
            _kill_on_exit: kill_on_exit,
        })
    }
}

impl Processes for ProcessGroup {
    fn child_pid(&self) -> u32 {
        self.pid
    }

    fn stop_requested(&self) -> bool {
        false
    }

    fn wait(&mut self, timeout: Duration, _listener: &mut dyn OutputListener) -> bool {
        match self.exits.recv_timeout(timeout) {
            Ok(status) => {
                self.has_exited = true;
                self.status = Some(status);
            }
            Err(RecvTimeoutError::Disconnected) => self.has_exited = true,
            Err(RecvTimeoutError::Timeout) => {}
        }
        false
    }

    fn reap(&mut self, exit: &mut ProcessExit) -> bool {
        exit.status = self.status;
        self.has_exited
    }

    fn signal_all(&mut self, signal: Signal) {
        self.was_signalled = true;
        process::signal_group(self.pid, signal);
        if signal == Signal::Kill {
            // The child may have moved to another group.
            process::send_signal(self.pid, signal);
        }
    }

    fn finish(&mut self, listener: &mut dyn OutputListener) -> Result<()> {
        if self.was_signalled {
            // Only the child was waited for, and others in its group may have ignored SIGTERM.
            process::signal_group(self.pid, Signal::Kill);
        }

        for output in &self.outputs {
            let replayed = output.replay(listener);
            replayed.context("read a file in", &std::env::temp_dir())?;
        }
        Ok(())
    }
}

fn command_with_output_files(spec: &ProcessSpec) -> Result<(Command, Vec<OutputFile>)> {
    let mut command = spec.to_command()?;
    let mut outputs = Vec::new();

    if !spec.discards_stdout() {
        let stdout = OutputFile::create(OutputStream::Stdout)?;
        command.stdout(stdout.writer()?);
        outputs.push(stdout);
    }

    let stderr = OutputFile::create(OutputStream::Stderr)?;
    command.stderr(stderr.writer()?);
    outputs.push(stderr);

    Ok((command, outputs))
}

/// A temporary file that takes one of the child's outputs.
struct OutputFile {
    stream: OutputStream,
    file: File,
}

impl OutputFile {
    fn create(stream: OutputStream) -> Result<Self> {
        let dir = std::env::temp_dir();
        let file = tempfile::tempfile_in(&dir).context("create a file in", &dir)?;
        Ok(Self { stream, file })
    }

    fn writer(&self) -> Result<File> {
        let writer = self.file.try_clone();
        writer.context("open a file in", &std::env::temp_dir())
    }

    /// Gives the listener what has been written so far, and not what a leftover process adds.
    fn replay(&self, listener: &mut dyn OutputListener) -> io::Result<()> {
        let mut file = &self.file;
        let length = file.metadata()?.len();
        file.rewind()?;

        let mut reader = BufReader::new(file.take(length));
        loop {
            let bytes = reader.fill_buf()?;
            if bytes.is_empty() {
                return Ok(());
            }
            listener.on_output(self.stream, bytes);
            let length = bytes.len();
            reader.consume(length);
        }
    }
}
