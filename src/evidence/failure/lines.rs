//! Splits a stream into lines of plain text, each of a bounded length.

use crate::base::secrets::Secrets;
use crate::base::text;

/// How much of a line is read. Colour codes may take up most of it.
const MAX_LINE_BYTES: usize = 4096;
const MAX_SHOWN_CHARS: usize = 300;

/// A line that is not blank, without colours. Its secrets are not masked yet.
#[derive(Clone)]
pub struct Line {
    pub text: String,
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
}

impl LineSplitter {
    pub fn new(secrets: &Secrets) -> Self {
        Self {
            bytes: Vec::new(),
            max_bytes: MAX_LINE_BYTES + secrets.longest_bytes(),
            was_cut: false,
        }
    }

    /// Passes on each line that `bytes` ends.
    pub fn push(&mut self, bytes: &[u8], mut on_line: impl FnMut(Line)) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = self.max_bytes - self.bytes.len();
            self.bytes.extend_from_slice(&part[..part.len().min(room)]);
            self.was_cut |= part.len() > room;

            if part.ends_with(b"\n")
                && let Some(line) = self.take_line()
            {
                on_line(line);
            }
        }
    }

    fn take_line(&mut self) -> Option<Line> {
        let text = text::strip_control(&String::from_utf8_lossy(&self.bytes));
        let line = Line {
            text: text.trim_end().to_owned(),
            was_cut: self.was_cut,
        };

        self.bytes.clear();
        self.was_cut = false;
        (!line.text.is_empty()).then_some(line)
    }
}
