//! A file as numbered lines that lead back to its bytes.
//!
//! Lines are counted from 0 here, and from 1 in a diagnostic.

use std::ops::Range;

use crate::base::diagnostic::Diagnostic;

/// A text and its lines.
pub struct Lines<'a> {
    pub text: &'a str,
    /// Each line without its ending, and the first without a byte-order mark.
    pub all: Vec<&'a str>,
    /// The byte offset of each line, and of the end of the text.
    offsets: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let after_bom = text.trim_start_matches('\u{feff}');
        let mut offset = text.len() - after_bom.len();
        let mut offsets = vec![offset];
        let mut all = Vec::new();

        for line in after_bom.split_inclusive('\n') {
            offset += line.len();
            offsets.push(offset);
            all.push(line.trim_end_matches(['\n', '\r']));
        }
        Self { text, all, offsets }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// The byte at which `line` starts. The line after the last starts at the end of the text.
    pub fn offset(&self, line: usize) -> usize {
        self.offsets[line]
    }

    /// The text of some lines, with their endings.
    pub fn slice(&self, lines: Range<usize>) -> &'a str {
        &self.text[self.offsets[lines.start]..self.offsets[lines.end]]
    }

    /// The line ending that the text uses.
    pub fn ending(&self) -> &'static str {
        ending(self.text)
    }

    /// The first line from `line` on that is not blank, or the number of lines.
    pub fn skip_blanks(&self, line: usize) -> usize {
        let blanks = self.all[line..].iter().take_while(|line| is_blank(line));
        line + blanks.count()
    }

    /// Moves `end` back over the blank lines before it.
    pub fn trim_blanks(&self, end: usize) -> usize {
        let blanks = self.all[..end]
            .iter()
            .rev()
            .take_while(|line| is_blank(line));
        end - blanks.count()
    }

    pub fn opens_frontmatter(&self) -> bool {
        self.all
            .first()
            .is_some_and(|line| line.trim_end() == "---")
    }

    /// The line that closes the frontmatter, if there is one.
    pub fn frontmatter_end(&self) -> Option<usize> {
        if !self.opens_frontmatter() {
            return None;
        }
        (1..self.len()).find(|line| matches!(self.all[*line].trim_end(), "---" | "..."))
    }

    /// Finds git's conflicts, each from its first marker to its last. One that is not closed takes
    /// the rest of the file.
    pub fn conflicts(&self) -> Vec<Range<usize>> {
        let mut conflicts = Vec::new();
        let mut start = None;

        for (index, line) in self.all.iter().enumerate() {
            match ConflictMarker::parse(line) {
                Some(ConflictMarker::Start) => start = start.or(Some(index)),
                Some(ConflictMarker::End) => {
                    conflicts.push(start.take().unwrap_or(index)..index + 1)
                }
                Some(ConflictMarker::Separator) | None => {}
            }
        }

        if let Some(start) = start {
            conflicts.push(start..self.len());
        }
        conflicts
    }

    /// An error that shows `line` of the file at `path`.
    pub fn error(
        &self,
        path: &str,
        line: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Diagnostic {
        Diagnostic::error(path, line + 1, message, help).with_source_line(self.get(line))
    }

    /// A warning that shows `line` of the file at `path`.
    pub fn warning(
        &self,
        path: &str,
        line: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Diagnostic {
        Diagnostic::warning(path, line + 1, message, help).with_source_line(self.get(line))
    }

    /// The error for a git conflict that starts on `line`.
    pub fn conflict_error(&self, path: &str, line: usize) -> Diagnostic {
        let message = "git conflict markers: nothing that they touch will run";
        let help = "keep the side that you want, and delete the `<<<<<<<`, `=======` and `>>>>>>>` \
                    lines";
        self.error(path, line, message, help)
    }

    /// The text of `line`, which is empty past the end.
    pub fn get(&self, line: usize) -> &'a str {
        self.all.get(line).copied().unwrap_or("")
    }
}

/// A line that git writes around or between the sides of a conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConflictMarker {
    Start,
    Separator,
    End,
}

impl ConflictMarker {
    pub fn parse(line: &str) -> Option<Self> {
        let (signs, rest) = line.as_bytes().split_first_chunk()?;
        let marker = match signs {
            b"<<<<<<<" => Self::Start,
            b"|||||||" | b"=======" => Self::Separator,
            b">>>>>>>" => Self::End,
            _ => return None,
        };
        matches!(rest, [] | [b' ', ..]).then_some(marker)
    }
}

pub fn is_blank(line: &str) -> bool {
    line.trim_start().is_empty()
}

/// The whitespace with which `line` starts.
pub fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// The line ending that `text` uses, judged by its first line.
pub fn ending(text: &str) -> &'static str {
    match text.split_once('\n') {
        Some((first_line, _)) if first_line.ends_with('\r') => "\r\n",
        _ => "\n",
    }
}

/// The name of a character that looks like a space but is not one to markdown or YAML.
pub fn space_lookalike(c: char) -> Option<&'static str> {
    match c {
        '\u{a0}' | '\u{202f}' | '\u{2007}' => Some("a non-breaking space"),
        '\u{3000}' => Some("a full-width space"),
        '\u{2000}'..='\u{200a}' | '\u{205f}' => Some("a typographic space"),
        _ => None,
    }
}

/// The part of `text` from `line` on.
pub fn from_line(text: &str, line: usize) -> &str {
    let mut offset = 0;
    let mut to_skip = line;

    // Counting a chunk at a time is vectorised, which matters to a caller that asks for each entry.
    for chunk in text.as_bytes().chunks(128) {
        let newlines: u8 = chunk.iter().map(|byte| u8::from(*byte == b'\n')).sum();
        if usize::from(newlines) >= to_skip {
            let skipped = chunk.split_inclusive(|byte| *byte == b'\n').take(to_skip);
            offset += skipped.map(<[u8]>::len).sum::<usize>();
            break;
        }
        offset += chunk.len();
        to_skip -= usize::from(newlines);
    }
    &text[offset..]
}
