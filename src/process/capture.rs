//! Keeps the output of a process within limits. Memory holds only its ends, however much there is.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use crate::base::error::{IoContext, LogErr, Result};
use crate::base::secrets::{GAP_NOTE_END, GAP_NOTE_START};
use crate::base::text;
use crate::fs::{project_dir, state_dir};

/// How much is kept of the end of a stream that passes its limit.
const OVERFLOW_TAIL_BYTES: usize = 256 * 1024;
/// Room for the line that says how much was left out.
const GAP_NOTE_BYTES: u64 = 128;
/// An [`OutputSpool`] this short never reaches a file.
const MAX_BUFFERED_BYTES: usize = 64 * 1024;

/// The last bytes of a stream.
pub struct TailBuffer {
    bytes: VecDeque<u8>,
    max_bytes: usize,
    dropped_bytes: u64,
}

impl TailBuffer {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            bytes: VecDeque::new(),
            max_bytes,
            dropped_bytes: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);

        let excess = self.bytes.len().saturating_sub(self.max_bytes);
        self.bytes.drain(..excess);
        self.dropped_bytes += excess as u64;
    }

    /// The bytes as text. An ellipsis replaces a first word that was cut, which also lets the rest of
    /// a secret be masked.
    pub fn text(&self) -> String {
        let was_cut = self.dropped_bytes > 0;
        let bytes = self.bytes.iter().copied();
        let bytes: Vec<u8> = bytes
            .skip_while(|byte| was_cut && !byte.is_ascii_whitespace())
            .collect();

        let ellipsis = if was_cut { "…" } else { "" };
        format!("{ellipsis}{}", String::from_utf8_lossy(&bytes))
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.bytes.into()
    }
}

/// The last `count` lines that are not blank, each cut to a readable length.
pub fn last_lines(output: &str, count: usize) -> String {
    let output = text::strip_control(output);
    let mut lines: Vec<_> = non_blank_lines(&output)
        .rev()
        .take(count)
        .map(|line| text::truncate(line, 300))
        .collect();

    lines.reverse();
    lines.join("\n")
}

/// The first few lines that are not blank.
pub fn first_lines(output: &str) -> String {
    let start: String = output.chars().take(4096).collect();
    let start = text::strip_control(&start);

    let lines: Vec<_> = non_blank_lines(&start).take(6).collect();
    text::truncate(&lines.join("\n"), 600)
}

fn non_blank_lines(output: &str) -> impl DoubleEndedIterator<Item = &str> {
    let lines = output.lines().map(str::trim_end);
    lines.filter(|line| !line.is_empty())
}

/// Limits the size of a stream by letting its start through and holding back its end.
struct SizeLimit {
    /// How much more is let through.
    remaining_bytes: u64,
    overflow: TailBuffer,
}

impl SizeLimit {
    fn new(max_bytes: u64) -> Self {
        Self {
            remaining_bytes: max_bytes.saturating_sub(OVERFLOW_TAIL_BYTES as u64 + GAP_NOTE_BYTES),
            overflow: TailBuffer::new(OVERFLOW_TAIL_BYTES),
        }
    }

    /// Returns the part of `bytes` that is let through.
    fn admit<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let remaining = usize::try_from(self.remaining_bytes).unwrap_or(usize::MAX);
        let (admitted, excess) = bytes.split_at(bytes.len().min(remaining));

        self.remaining_bytes -= admitted.len() as u64;
        self.overflow.push(excess);
        admitted
    }

    /// The end that was held back, after a note of any gap before it.
    fn held_back(&self) -> Vec<u8> {
        let dropped = self.overflow.dropped_bytes;
        let mut bytes = Vec::new();
        if dropped > 0 {
            let note = format!("{GAP_NOTE_START}{dropped}{GAP_NOTE_END}");
            bytes.extend(note.bytes());
        }

        bytes.extend(&self.overflow.bytes);
        bytes
    }
}

/// An attempt's log file, which the first write creates.
///
/// A log that cannot be written does not fail the attempt.
pub struct AttemptLog {
    state_dir: PathBuf,
    path: PathBuf,
    file: Option<File>,
    limit: SizeLimit,
    has_reported_error: bool,
}

impl AttemptLog {
    pub fn new(state_dir: &Path, path: PathBuf, max_bytes: u64) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            path,
            file: None,
            limit: SizeLimit::new(max_bytes),
            has_reported_error: false,
        }
    }

    /// Adds output of a process.
    pub fn write(&mut self, bytes: &[u8]) {
        let admitted = self.limit.admit(bytes);
        self.append(admitted);
    }

    /// Adds a line of fbatch's own.
    pub fn note(&mut self, message: &str) {
        self.write(format!("[fbatch: {message}]\n").as_bytes());
    }

    fn append(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }

        let result = self.try_append(bytes);
        if result.is_err() && !self.has_reported_error {
            self.has_reported_error = true;
            result.log_err();
        }
    }

    fn try_append(&mut self, bytes: &[u8]) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let state_dir = project_dir::relocate(&self.state_dir);
                let path = project_dir::relocate(&self.path);
                self.file.insert(state_dir::open_file(&state_dir, path)?)
            }
        };
        file.write_all(bytes).context("write", &self.path)
    }
}

impl Drop for AttemptLog {
    fn drop(&mut self) {
        self.append(&self.limit.held_back());
    }
}

/// A worker's standard output, kept until it is written to `output.md`.
pub struct OutputSpool {
    state_dir: PathBuf,
    /// It has no name, so that nothing can delete it.
    file: Option<File>,
    /// What follows the file's content.
    buffer: Vec<u8>,
    limit: SizeLimit,
}

impl OutputSpool {
    pub fn new(state_dir: &Path, max_bytes: u64) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            file: None,
            buffer: Vec::new(),
            limit: SizeLimit::new(max_bytes),
        }
    }

    /// Holds an answer that is already in memory.
    pub fn from_text(state_dir: &Path, answer: String) -> Self {
        Self {
            buffer: answer.into_bytes(),
            ..Self::new(state_dir, 0)
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.buffer.extend(self.limit.admit(bytes));

        if self.buffer.len() > MAX_BUFFERED_BYTES {
            // If this fails, as on a full disk, the output stays in memory and nothing is lost.
            self.flush().log_debug();
        }
    }

    fn flush(&mut self) -> Result<()> {
        let dir = &self.state_dir;
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let dir = &project_dir::relocate(dir);
                state_dir::prepare(dir)?;
                let file = tempfile::tempfile_in(dir).context("write to", dir)?;
                self.file.insert(file)
            }
        };

        let written = file.write(&self.buffer).context("write to", dir)?;
        self.buffer.drain(..written);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.file.is_none() && self.buffer.is_empty() && self.limit.overflow.bytes.is_empty()
    }

    /// Reads all of the output, from the start.
    pub fn reader(&mut self) -> io::Result<impl Read + '_> {
        let start: Box<dyn Read> = match &mut self.file {
            Some(file) => {
                file.rewind()?;
                Box::new(file)
            }
            None => Box::new(io::empty()),
        };

        let end = io::Cursor::new(self.limit.held_back());
        Ok(start.chain(self.buffer.as_slice()).chain(end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_of_a_tail_omits_a_word_that_was_cut() {
        let mut tail = TailBuffer::new(12);

        tail.push(b"secret one");
        assert_eq!(tail.text(), "secret one");

        tail.push(b" two");
        assert_eq!(tail.text(), "… one two");
    }

    #[test]
    fn last_lines_skips_blank_lines() {
        assert_eq!(last_lines("a\nb  \n \n\nc\n", 2), "b\nc");
    }

    #[test]
    fn a_spool_over_its_limit_keeps_both_ends_and_notes_the_gap() {
        let dir = tempfile::tempdir().unwrap();
        let max_bytes = 1 << 20;
        let mut spool = OutputSpool::new(dir.path(), max_bytes);

        spool.write(b"start");
        spool.write(&vec![b'.'; 2 << 20]);
        spool.write(b"end");

        let output = io::read_to_string(spool.reader().unwrap()).unwrap();
        assert!(output.starts_with("start"));
        assert!(output.contains("[fbatch left out "));
        assert!(output.ends_with("end"));
        assert!(output.len() as u64 <= max_bytes);
    }
}
