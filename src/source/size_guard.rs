//! Refuses markdown that would take too much time or memory to parse.
//!
//! A file's size does not bound that cost: a line or a mark is one byte, and the parser keeps
//! dozens of bytes for each.

use crate::base::diagnostic::Diagnostic;
use crate::base::limits::{MAX_LINES, MAX_MARKS, MAX_TOP_LEVEL_BLOCKS};

/// Checks the `text` of the file at `path` against the limits on lines, blocks and marks.
pub fn check(path: &str, text: &str) -> Result<(), Diagnostic> {
    if text.len() <= MAX_LINES.min(MAX_MARKS).min(MAX_TOP_LEVEL_BLOCKS) {
        return Ok(());
    }

    let mut marks = 0;
    let mut blocks = 0;
    for (number, line) in (1..).zip(text.lines()) {
        marks += count_marks(line);
        blocks += usize::from(starts_block(line));
        let excess = if number > MAX_LINES {
            format!("lines than the limit of {MAX_LINES}")
        } else if blocks > MAX_TOP_LEVEL_BLOCKS {
            format!("headings and list items than the limit of {MAX_TOP_LEVEL_BLOCKS}")
        } else if marks > MAX_MARKS {
            format!("markdown marks, such as `*` and `>`, than the limit of {MAX_MARKS}")
        } else {
            continue;
        };

        let message = format!("this file has more {excess}, so it is not read");
        let help = "move some of it to another file";
        return Err(Diagnostic::error(path, number, message, help));
    }
    Ok(())
}

/// Whether `line` starts with the marker of a heading or a list item.
fn starts_block(line: &str) -> bool {
    let marker = line.split([' ', '\t']).next().unwrap_or_default();
    let marker = marker.trim_start_matches(|c: char| c.is_ascii_digit());
    marker.starts_with('#') || matches!(marker, "-" | "+" | "*" | "." | ")")
}

/// Counts what may open a list item at the start of `line`, and what may be markup anywhere in it.
fn count_marks(line: &str) -> usize {
    let list_markers = line
        .chars()
        .take_while(|c| c.is_whitespace() || c.is_ascii_digit() || "-+*>.)".contains(*c))
        .filter(|c| matches!(c, '-' | '+' | '.' | ')'));
    let markup = line.bytes().filter(|byte| {
        matches!(
            byte,
            b'*' | b'_' | b'~' | b'!' | b'[' | b']' | b'<' | b'>' | b'&' | b'|' | b'`' | b'\\'
        )
    });
    list_markers.take(MAX_MARKS + 1).count() + markup.take(MAX_MARKS + 1).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::limits::MAX_ENTRIES;

    #[test]
    fn the_first_line_past_the_limit_is_named() {
        assert_eq!(check("a.md", &"a\n".repeat(MAX_LINES)), Ok(()));

        let error = check("a.md", &"a\n".repeat(MAX_LINES + 5)).unwrap_err();
        assert_eq!(error.line, MAX_LINES + 1);
    }

    #[test]
    fn one_line_of_nesting_or_markup_is_refused() {
        for unit in [">", "- ", "1. ", "*a", "[", "a!", "~a ", "|a"] {
            let text = format!("# Title\n{}", unit.repeat(MAX_MARKS + 1));
            assert_eq!(check("a.md", &text).unwrap_err().line, 2, "{unit}");
        }
    }

    #[test]
    fn far_too_many_entries_are_refused_unparsed() {
        for entry in ["# A\n", "- [ ] A\n", "12. A\n"] {
            let error = check("a.md", &entry.repeat(6 * MAX_ENTRIES)).unwrap_err();
            assert_eq!(error.line, MAX_TOP_LEVEL_BLOCKS + 1, "{entry}");
        }
    }

    #[test]
    fn a_full_inbox_of_ordinary_entries_passes() {
        let entry = "- [ ] Fix `a_b` in **the** [map](map.md)\n  priority: high\n\n  Why.\n\n";
        assert_eq!(check("a.md", &entry.repeat(MAX_ENTRIES)), Ok(()));
    }
}
