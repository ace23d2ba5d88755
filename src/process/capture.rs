//! Where output goes. Memory holds only its two ends, however much there is.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use crate::base::error::{IoContext, Result};
use crate::base::text;
use crate::fs::lock;

/// What is kept of the end of a stream that passes its cap.
const CAPPED_TAIL: usize = 256 * 1024;
/// A stream this short never reaches a file.
const IN_MEMORY: usize = 64 * 1024;

/// The last bytes of a stream.
pub struct TailBuffer {
    bytes: VecDeque<u8>,
    most: usize,
    dropped: u64,
}

impl TailBuffer {
    pub fn new(most: usize) -> Self {
        Self {
            bytes: VecDeque::new(),
            most,
            dropped: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(self.most);
        self.bytes.drain(..excess);
        self.dropped += excess as u64;
    }

    /// Without a first word that was cut, since half a secret would get past the mask.
    pub fn text(&self) -> String {
        let bytes: Vec<u8> = self
            .bytes
            .iter()
            .copied()
            .skip_while(|b| self.dropped > 0 && !b.is_ascii_whitespace())
            .collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// What follows the start of a capped stream.
    fn ending(&self) -> Vec<u8> {
        let gap = format!(
            "\n[fbatch left out {} bytes here: the limit is disk.max_log_mb]\n",
            self.dropped
        );
        gap.bytes()
            .filter(|_| self.dropped > 0)
            .chain(self.bytes.iter().copied())
            .collect()
    }
}

/// The last `lines` lines that hold anything, each of a readable length.
pub fn last_lines(text: &str, lines: usize) -> String {
    let text = text::strip_control(text);
    let mut last: Vec<_> = text
        .lines()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(lines)
        .collect();
    last.reverse();
    last.into_iter()
        .map(|line| text::truncate(line.trim_end(), 300))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The first few lines that hold anything.
pub fn first_lines(text: &str) -> String {
    let text = text::strip_control(&text.chars().take(4096).collect::<String>());
    let lines: Vec<_> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .take(6)
        .map(str::trim_end)
        .collect();
    text::truncate(&lines.join("\n"), 600)
}

/// Splits `bytes` into what still fits in `room` and what does not.
fn fit<'a>(room: &mut u64, bytes: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let length = bytes
        .len()
        .min(usize::try_from(*room).unwrap_or(usize::MAX));
    *room -= length as u64;
    bytes.split_at(length)
}

fn room(cap: u64) -> u64 {
    cap.saturating_sub(CAPPED_TAIL as u64 + 128)
}

/// An attempt's log. The file is made by the first write. A log that cannot be written fails nothing.
pub struct AttemptLog {
    state: PathBuf,
    path: PathBuf,
    file: Option<File>,
    room: u64,
    overflow: TailBuffer,
}

impl AttemptLog {
    pub fn new(state: &Path, path: PathBuf, cap: u64) -> Self {
        Self {
            state: state.to_owned(),
            path,
            file: None,
            room: room(cap),
            overflow: TailBuffer::new(CAPPED_TAIL),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        let (fits, rest) = fit(&mut self.room, bytes);
        self.put(fits);
        self.overflow.push(rest);
    }

    /// A line of fbatch's own.
    pub fn note(&mut self, words: &str) {
        self.write(format!("[fbatch: {words}]\n").as_bytes());
    }

    fn put(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.file = self
                .file
                .take()
                .or_else(|| lock::open_in_state(&self.state, &self.path).ok());
            let _ = self.file.as_mut().map(|file| file.write_all(bytes));
        }
    }
}

impl Drop for AttemptLog {
    fn drop(&mut self) {
        self.put(&self.overflow.ending());
    }
}

/// A worker's standard output, on its way to `output.md`.
pub struct OutputSpool {
    state: PathBuf,
    /// Without a name, so that nothing can delete it.
    file: Option<File>,
    /// What follows the file's content.
    pending: Vec<u8>,
    room: u64,
    overflow: TailBuffer,
}

impl OutputSpool {
    pub fn new(state: &Path, cap: u64) -> Self {
        let overflow = TailBuffer::new(CAPPED_TAIL);
        Self {
            state: state.to_owned(),
            file: None,
            pending: Vec::new(),
            room: room(cap),
            overflow,
        }
    }

    /// Holds an answer that is already in memory.
    pub fn from_text(state: &Path, answer: String) -> Self {
        Self {
            pending: answer.into_bytes(),
            ..Self::new(state, 0)
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        let (fits, rest) = fit(&mut self.room, bytes);
        self.pending.extend(fits);
        self.overflow.push(rest);
        if self.pending.len() > IN_MEMORY {
            // On a full disk it stays in memory, up to the cap, rather than be lost.
            let _ = self.spill();
        }
    }

    fn spill(&mut self) -> Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => lock::prepare_state(&self.state)
                .and(tempfile::tempfile_in(&self.state).context("write to", &self.state))?,
        };
        let written = self
            .file
            .insert(file)
            .write(&self.pending)
            .context("write to", &self.state)?;
        self.pending.drain(..written);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.file.is_none() && self.pending.is_empty() && self.overflow.bytes.is_empty()
    }

    /// All of it, from the start.
    pub fn reader(&mut self) -> io::Result<impl Read + '_> {
        let start: Box<dyn Read> = match &mut self.file {
            Some(file) => file.rewind().map(|()| Box::new(&*file))?,
            None => Box::new(io::empty()),
        };
        Ok(start
            .chain(self.pending.as_slice())
            .chain(io::Cursor::new(self.overflow.ending())))
    }
}
