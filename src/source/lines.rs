//! A file as numbered lines that lead back to its bytes. Lines are counted from 0 here, and from 1 in a problem.

use std::ops::Range;

use crate::base::diagnostic::Diagnostic;

pub struct Lines<'a> {
    pub text: &'a str,
    /// Each line without its ending, and the first without a byte-order mark.
    pub all: Vec<&'a str>,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let rest = text.trim_start_matches('\u{feff}');
        let mut all = Vec::new();
        let mut starts = vec![text.len() - rest.len()];
        for line in rest.split_inclusive('\n') {
            starts.push(starts[all.len()] + line.len());
            all.push(line.trim_end_matches(['\n', '\r']));
        }
        Self { text, all, starts }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Where `line` starts. The line after the last starts at the end of the text.
    pub fn offset(&self, line: usize) -> usize {
        self.starts[line]
    }

    pub fn slice(&self, lines: Range<usize>) -> &'a str {
        &self.text[self.starts[lines.start]..self.starts[lines.end]]
    }

    pub fn ending(&self) -> &'static str {
        ending(self.text)
    }

    /// The first line from `line` on that is not blank, or the number of lines.
    pub fn skip_blanks(&self, line: usize) -> usize {
        line + self.all[line..]
            .iter()
            .take_while(|line| is_blank(line))
            .count()
    }

    /// `end`, moved back over the blank lines before it.
    pub fn trim_blanks(&self, end: usize) -> usize {
        end - self.all[..end]
            .iter()
            .rev()
            .take_while(|line| is_blank(line))
            .count()
    }

    pub fn opens_frontmatter(&self) -> bool {
        self.all
            .first()
            .is_some_and(|line| line.trim_end() == "---")
    }

    /// The line that closes the frontmatter.
    pub fn frontmatter_end(&self) -> Option<usize> {
        let closes = |&line: &usize| matches!(self.all[line].trim_end(), "---" | "...");
        self.opens_frontmatter()
            .then(|| (1..self.len()).find(closes))
            .flatten()
    }

    /// Git's conflicts, each from its first marker to its last. One that is not closed takes the rest of the file.
    pub fn conflicts(&self) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut open = None;
        for (at, line) in self.all.iter().enumerate() {
            match conflict_marker(line) {
                Some(b'<') => open = open.or(Some(at)),
                Some(b'>') => found.push(open.take().unwrap_or(at)..at + 1),
                _ => {}
            }
        }
        found.extend(open.map(|start| start..self.len()));
        found
    }

    pub fn error(
        &self,
        path: &str,
        line: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Diagnostic {
        Diagnostic::error(path, line + 1, message, help)
            .with_source_line(self.all.get(line).unwrap_or(&""))
    }

    pub fn warning(
        &self,
        path: &str,
        line: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Diagnostic {
        Diagnostic::warning(path, line + 1, message, help)
            .with_source_line(self.all.get(line).unwrap_or(&""))
    }

    pub fn conflict_error(&self, path: &str, line: usize) -> Diagnostic {
        let help =
            "keep the side that you want, and delete the `<<<<<<<`, `=======` and `>>>>>>>` lines";
        self.error(
            path,
            line,
            "git conflict markers: nothing that they touch will run",
            help,
        )
    }
}

pub fn is_blank(line: &str) -> bool {
    line.trim_start().is_empty()
}

/// The line ending that `text` uses.
pub fn ending(text: &str) -> &'static str {
    if text.find('\n').is_some_and(|at| text[..at].ends_with('\r')) {
        "\r\n"
    } else {
        "\n"
    }
}

/// The character of which `line` is a conflict marker.
pub fn conflict_marker(line: &str) -> Option<u8> {
    let (mark, rest) = line.as_bytes().split_at_checked(7)?;
    let fits = b"<|=>".contains(&mark[0]) && mark.iter().all(|byte| *byte == mark[0]);
    (fits && rest.first().is_none_or(|byte| *byte == b' ')).then_some(mark[0])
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

/// `text` from `line` on.
pub fn from_line(text: &str, mut line: usize) -> &str {
    // Counting a chunk at a time is vectorised, which matters to a caller that asks once for each entry.
    let mut at = 0;
    for chunk in text.as_bytes().chunks(128) {
        let breaks = usize::from(
            chunk
                .iter()
                .map(|byte| u8::from(*byte == b'\n'))
                .sum::<u8>(),
        );
        if breaks >= line {
            at += chunk
                .split_inclusive(|byte| *byte == b'\n')
                .take(line)
                .map(<[u8]>::len)
                .sum::<usize>();
            break;
        }
        (at, line) = (at + chunk.len(), line - breaks);
    }
    &text[at..]
}
