//! Captures a worker's output as it comes, in bounded memory.

use crate::base::limits::MAX_EVENT_BYTES;
use crate::base::secrets::Secrets;
use crate::evidence::failure::FailureScanner;
use crate::process::capture::{self, OutputSpool, TailBuffer};
use crate::process::{OutputListener, OutputStream};
use crate::worker::attempt::context::AttemptContext;
use crate::worker::attempt::progress::AttemptProgress;
use crate::worker::kinds::{EventReader, Protocol};

const TAIL_BYTES: usize = 8 * 1024;
const HEAD_BYTES: usize = 4 * 1024;
/// Enough of an event to show its type.
const EVENT_START_BYTES: usize = 200;

/// What is kept of a worker's output, apart from the log.
pub struct CapturedOutput<'a> {
    pub stdout: Stdout,
    pub stderr_tail: TailBuffer,
    /// Reads standard error, and standard output unless that holds events.
    pub scanner: FailureScanner<'a>,
}

/// A worker's standard output, read as its kind's [`Protocol`] says.
pub enum Stdout {
    Answer(PlainAnswer),
    Events(EventStream),
}

impl<'a> CapturedOutput<'a> {
    pub fn new(context: &AttemptContext<'a>, protocol: Protocol) -> Self {
        let stdout = match protocol {
            Protocol::ExitStatus => Stdout::Answer(PlainAnswer {
                content: OutputSpool::new(context.state_dir(), context.max_log_bytes()),
                head: Vec::new(),
                tail: TailBuffer::new(TAIL_BYTES),
            }),
            Protocol::Events(reader) => Stdout::Events(EventStream::new(reader)),
        };
        Self {
            stdout,
            stderr_tail: TailBuffer::new(TAIL_BYTES),
            scanner: FailureScanner::new(&context.supervisor.secrets),
        }
    }

    fn reader(&self) -> Option<&dyn EventReader> {
        match &self.stdout {
            Stdout::Answer(_) => None,
            Stdout::Events(events) => Some(events.reader.as_ref()),
        }
    }
}

/// Standard output that is itself the answer.
pub struct PlainAnswer {
    pub content: OutputSpool,
    head: Vec<u8>,
    pub tail: TailBuffer,
}

impl PlainAnswer {
    /// Returns the start of the answer, with any secrets masked.
    pub fn masked_head(&self, secrets: &Secrets) -> String {
        let head = String::from_utf8_lossy(&self.head);
        if self.head.len() == HEAD_BYTES {
            secrets.mask_start(&head)
        } else {
            secrets.mask(&head)
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.head
            .extend(bytes.iter().take(HEAD_BYTES - self.head.len()));
        self.tail.push(bytes);
        self.content.write(bytes);
    }
}

/// Standard output that is split into lines for an [`EventReader`].
pub struct EventStream {
    pub reader: Box<dyn EventReader>,
    /// How many lines were too long to read.
    pub skipped_lines: usize,
    /// The unfinished line, or `None` while one that is too long is skipped.
    line: Option<Vec<u8>>,
}

impl EventStream {
    fn new(reader: Box<dyn EventReader>) -> Self {
        Self {
            reader,
            skipped_lines: 0,
            line: Some(Vec::new()),
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.extend_line(part);
            if part.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    fn extend_line(&mut self, part: &[u8]) {
        let Some(line) = &mut self.line else {
            return;
        };
        if line.len() + part.len() <= MAX_EVENT_BYTES {
            line.extend(part);
            return;
        }

        line.truncate(EVENT_START_BYTES);
        self.reader.skip_line(&String::from_utf8_lossy(line));
        self.skipped_lines += 1;
        self.line = None;
    }

    fn end_line(&mut self) {
        if let Some(line) = self.line.replace(Vec::new()) {
            self.reader
                .read_line(String::from_utf8_lossy(&line).trim_end());
        }
    }

    fn has_unfinished_line(&self) -> bool {
        self.line.as_ref().is_some_and(|line| !line.is_empty())
    }
}

/// Passes a running worker's output to the log, the observer and a [`CapturedOutput`].
pub struct WorkerListener<'a, 'c, 'p> {
    pub output: &'a mut CapturedOutput<'c>,
    pub progress: &'a mut AttemptProgress<'p>,
}

impl WorkerListener<'_, '_, '_> {
    /// Reads a last event that lacks its newline.
    pub fn finish(mut self) {
        if let Stdout::Events(events) = &self.output.stdout
            && events.has_unfinished_line()
        {
            self.on_output(OutputStream::Stdout, b"\n");
        }
    }
}

impl OutputListener for WorkerListener<'_, '_, '_> {
    fn on_output(&mut self, stream: OutputStream, bytes: &[u8]) {
        self.progress.log.write(bytes);

        match (stream, &mut self.output.stdout) {
            (OutputStream::Stderr, _) => {
                self.output.stderr_tail.push(bytes);
                self.output.scanner.push_stderr(bytes);
            }
            (OutputStream::Stdout, Stdout::Answer(answer)) => {
                answer.push(bytes);
                self.output.scanner.push_stdout(bytes);
            }
            (OutputStream::Stdout, Stdout::Events(events)) => {
                events.push(bytes);
                if let Some(session) = events.reader.session() {
                    self.progress.observer.on_session(session);
                }
                if let Some(activity) = events.reader.activity() {
                    self.progress.set_activity(activity);
                }
            }
        }
    }

    fn is_finished(&self) -> bool {
        self.output.reader().is_some_and(EventReader::is_finished)
    }

    fn is_waiting(&self) -> bool {
        self.output.reader().is_some_and(EventReader::is_waiting)
    }

    fn should_kill(&self) -> bool {
        self.output.reader().is_some_and(EventReader::should_kill)
    }

    fn tick(&mut self) {
        self.progress.observer.on_tick();

        // Without events, the last line that was printed stands for the activity.
        if let Stdout::Answer(answer) = &self.output.stdout {
            let mut latest = self.output.stderr_tail.text();
            if latest.is_empty() {
                latest = answer.tail.text();
            }
            self.progress.set_activity(&capture::last_lines(&latest, 1));
        }
    }
}
