//! How the output of a running process reaches its caller.

use super::ProcessExit;
use super::capture::TailBuffer;

/// One of the two outputs of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputStream {
    Stdout,
    Stderr,
}

/// Receives the output of a process, and can have the process ended because of it.
pub trait OutputListener {
    /// Takes the next piece of output, which may end anywhere in a line or a character.
    fn on_output(&mut self, stream: OutputStream, bytes: &[u8]);

    /// Whether the process has printed its result, and so must exit within its `exit_grace`.
    fn is_finished(&self) -> bool {
        false
    }

    /// Whether the process has a reason to print nothing, so that its `idle_timeout` does not apply.
    fn is_waiting(&self) -> bool {
        false
    }

    /// Whether the process must be ended at once, as when it starts to spend what it may not.
    fn should_kill(&self) -> bool {
        false
    }

    /// Called about once a second.
    fn tick(&mut self) {}
}

/// Keeps the end of both streams together.
impl OutputListener for TailBuffer {
    fn on_output(&mut self, _stream: OutputStream, bytes: &[u8]) {
        self.push(bytes);
    }
}

/// How much of each stream [`output`](super::output()) keeps.
#[derive(Clone, Copy, Debug)]
pub struct OutputLimits {
    /// From the start of standard output.
    pub stdout_bytes: usize,
    /// From the end of standard error.
    pub stderr_bytes: usize,
}

/// How a process ended, and what it printed.
#[derive(Debug)]
pub struct ProcessOutput {
    pub exit: ProcessExit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// The listener that gathers a [`ProcessOutput`].
pub(super) struct OutputCollector {
    stdout: Vec<u8>,
    max_stdout_bytes: usize,
    stderr: TailBuffer,
}

impl OutputCollector {
    pub fn new(limits: OutputLimits) -> Self {
        Self {
            stdout: Vec::new(),
            max_stdout_bytes: limits.stdout_bytes,
            stderr: TailBuffer::new(limits.stderr_bytes),
        }
    }

    pub fn finish(self, exit: ProcessExit) -> ProcessOutput {
        ProcessOutput {
            exit,
            stdout: self.stdout,
            stderr: self.stderr.into_bytes(),
        }
    }
}

impl OutputListener for OutputCollector {
    fn on_output(&mut self, stream: OutputStream, bytes: &[u8]) {
        match stream {
            OutputStream::Stdout => {
                let length = bytes.len().min(self.max_stdout_bytes - self.stdout.len());
                self.stdout.extend_from_slice(&bytes[..length]);
            }
            OutputStream::Stderr => self.stderr.push(bytes),
        }
    }
}
