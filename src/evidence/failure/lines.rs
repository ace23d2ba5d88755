//! Splits a stream into lines of plain text, each of a bounded length.

use std::mem;

use crate::base::secrets::Secrets;
use crate::base::text;

/// How much of a line is read. Colour codes may take up most of it.
const MAX_LINE_BYTES: usize = 4096;
const MAX_SHOWN_CHARS: usize = 300;

/// A line that is not blank, without colours. Its secrets are not masked yet.
#[derive(Clone)]
pub struct Line {
    pub text: String,
    /// Its place among the lines of both streams, once the scanner has taken it.
    pub number: u64,
    /// A terminal would have drawn the next line over it, as with a progress bar.
    pub is_overwritten: bool,
    was_cut: bool,
}

impl Line {
    /// The line with its secrets masked, and cut to a readable length.
    pub fn display(&self, secrets: &Secrets) -> String {
        let masked = if self.was_cut {
            secrets.mask_start(&self.text)
        } else {
            secrets.mask(&self.text)
        };
        text::truncate(&masked, MAX_SHOWN_CHARS)
    }
}

/// Holds the unfinished line of one stream.
pub struct LineSplitter {
    bytes: Vec<u8>,
    max_bytes: usize,
    was_cut: bool,
    is_after_return: bool,
}

impl LineSplitter {
    pub fn new(secrets: &Secrets) -> Self {
        Self {
            bytes: Vec::new(),
            max_bytes: MAX_LINE_BYTES + secrets.longest_bytes(),
            was_cut: false,
            is_after_return: false,
        }
    }

    /// Returns the lines that `bytes` ends.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Line> {
        let mut lines = Vec::new();

        for part in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let content = match part {
                [content @ .., b'\n' | b'\r'] => content,
                _ => part,
            };
            if self.is_after_return && !content.is_empty() {
                lines.extend(self.take_line(true));
            }

            let room = self.max_bytes - self.bytes.len();
            self.bytes
                .extend_from_slice(&content[..content.len().min(room)]);
            self.was_cut |= content.len() > room;

            self.is_after_return = part.last() == Some(&b'\r');
            if part.last() == Some(&b'\n') {
                lines.extend(self.take_line(false));
            }
        }
        lines
    }

    fn take_line(&mut self, is_overwritten: bool) -> Option<Line> {
        let mut text = text::strip_control(&String::from_utf8_lossy(&self.bytes));
        text.truncate(text.trim_end().len());
        self.bytes.clear();

        let line = Line {
            text,
            number: 0,
            is_overwritten,
            was_cut: mem::take(&mut self.was_cut),
        };
        (!line.text.is_empty()).then_some(line)
    }
}
