//! The text under an entry's title: its options and its body.
//!
//! An item's key is made from this text, so each meaning has exactly one canonical text. The
//! verbatim wrapper stays in it only where the body would otherwise be taken for options.

use std::borrow::Cow;

use super::markers::{self, ArchiveMarker};
use crate::source::lines::{indentation, is_blank};
use crate::source::options;

const TAB_WIDTH: usize = 4;
const MIN_FENCE_LENGTH: usize = 3;

/// An entry's text in its two parts.
pub struct EntryText<'a> {
    /// The option lines, any properties of an editor among them, and the blank lines after them.
    pub options: &'a str,
    /// The rest, without any verbatim wrapper.
    pub body: Cow<'a, str>,
}

impl<'a> EntryText<'a> {
    pub fn split(text: &'a str) -> Self {
        let mut lines = text.split_inclusive('\n').peekable();
        let mut body_start = 0;
        while let Some(line) = lines.next_if(|line| {
            options::parse_line(line).is_some() || options::is_editor_property(line)
        }) {
            body_start += line.len();
        }
        while let Some(line) = lines.next_if(|line| is_blank(line)) {
            body_start += line.len();
        }

        let (options, rest) = text.split_at(body_start);
        Self {
            options,
            body: unwrap_verbatim(rest).map_or(Cow::Borrowed(rest), Cow::Owned),
        }
    }

    /// The one text that splits into these parts.
    pub fn canonical(&self) -> String {
        if self.body.is_empty() {
            return trim_lines(self.options);
        }

        let plain = format!("{}{}", self.options, self.body);
        if EntryText::split(&plain).body == self.body {
            plain
        } else {
            self.verbatim()
        }
    }

    /// The text with its body where no rule reaches it: in a fence, and off the margin.
    pub fn verbatim(&self) -> String {
        if self.body.is_empty() {
            return self.canonical();
        }

        let longest_backticks = self
            .body
            .split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0);
        let fence = "`".repeat(MIN_FENCE_LENGTH.max(longest_backticks + 1));
        let block = indent(&format!("{fence}\n{}\n{fence}", self.body), 2);
        format!("{}{}\n{block}", self.options, markers::VERBATIM)
    }
}

/// The body inside a verbatim wrapper, followed by whatever the user has typed below it.
fn unwrap_verbatim(text: &str) -> Option<String> {
    let mut lines = text.split('\n');
    if !markers::is_marker(lines.next()?, "verbatim") {
        return None;
    }

    let opener = lines.find(|line| !is_blank(line))?;
    let margin = indentation(opener);
    let fence_length = opener
        .trim_start()
        .bytes()
        .take_while(|byte| *byte == b'`')
        .count();
    if fence_length < MIN_FENCE_LENGTH {
        return None;
    }

    let lines: Vec<_> = lines.collect();
    let closer = lines
        .iter()
        .position(|line| closes_fence(line, fence_length))?;
    let inside = lines[..closer]
        .iter()
        .map(|line| line.strip_prefix(margin).unwrap_or(line));
    Some(join_trimmed(
        inside.chain(lines[closer + 1..].iter().copied()),
    ))
}

fn closes_fence(line: &str, fence_length: usize) -> bool {
    let line = line.trim();
    line.len() >= fence_length && line.bytes().all(|byte| byte == b'`')
}

/// Extracts an entry's text from the lines under its title, and counts the lines before it.
///
/// Markers, an archive's own lines, outer blank lines and a closing `---` are not part of the text.
pub fn extract(lines: &[impl AsRef<str>]) -> (String, usize) {
    let mut lines: Vec<&str> = lines.iter().map(AsRef::as_ref).collect();
    let preamble = lines
        .iter()
        .take_while(|line| markers::is_preamble(line))
        .count();
    let has_processed_line = lines[..preamble]
        .iter()
        .any(|line| markers::is_processed_line(line));
    lines.drain(..preamble);

    pop_filler(&mut lines);
    lines.pop_if(|line| markers::is_rule(line));
    pop_filler(&mut lines);

    // Outside an archived entry, `**Error:**` is the user's own text.
    match lines
        .iter()
        .rposition(|line| ArchiveMarker::parse(line).is_some())
    {
        Some(marker) if has_processed_line || marker + 1 == lines.len() => {
            remove_outcome_up_to(&mut lines, marker)
        }
        _ if has_processed_line => remove_final_outcome(&mut lines),
        _ => {}
    }
    (join_trimmed(lines), preamble)
}

/// Removes blank lines and separators from the end.
fn pop_filler(lines: &mut Vec<&str>) {
    while lines
        .last()
        .is_some_and(|line| is_blank(line) || line.trim_end() == markers::SEPARATOR)
    {
        lines.pop();
    }
}

/// Removes the archive marker at index `marker`, and the outcome that it ends.
fn remove_outcome_up_to(lines: &mut Vec<&str>, marker: usize) {
    let outcome = lines[..marker]
        .iter()
        .rposition(|line| markers::is_outcome_line(line));
    lines.drain(outcome.unwrap_or(marker)..=marker);
}

/// Removes an outcome that no marker ends, if nothing follows its paragraph but indented output.
fn remove_final_outcome(lines: &mut Vec<&str>) {
    let Some(outcome) = lines
        .iter()
        .rposition(|line| markers::is_outcome_line(line))
    else {
        return;
    };

    let mut after_paragraph = lines[outcome + 1..]
        .iter()
        .skip_while(|line| !is_blank(line));
    if after_paragraph.all(|line| is_blank(line) || line.starts_with(' ')) {
        lines.truncate(outcome);
    }
}

/// Removes a text's outer blank lines, and the carriage returns that end its lines.
pub fn trim_lines(text: &str) -> String {
    join_trimmed(text.split('\n'))
}

fn join_trimmed<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let mut lines: Vec<_> = lines
        .into_iter()
        .skip_while(|line| is_blank(line))
        .map(|line| line.trim_end_matches('\r'))
        .collect();
    while lines.last().is_some_and(|line| is_blank(line)) {
        lines.pop();
    }
    lines.join("\n")
}

/// Whether `text` starts with indented code, if it does not continue a paragraph.
pub fn is_indented_code(text: &str) -> bool {
    text.starts_with("    ") || text.starts_with('\t')
}

/// Indents each line that is not empty by `width` spaces.
pub fn indent(text: &str, width: usize) -> String {
    let mut indented = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        if line != "\n" {
            indented.extend(std::iter::repeat_n(' ', width));
        }
        indented += line;
    }
    indented
}

/// Moves the lines of a list item to the margin. Lines that are there already do not hold the
/// others back.
pub fn dedent<'a>(lines: &[&'a str]) -> Vec<Cow<'a, str>> {
    let common_width = lines
        .iter()
        .filter(|line| !is_blank(line))
        .map(|line| {
            line.chars()
                .take_while(|c| is_indent_char(*c))
                .fold(0, next_column)
        })
        .filter(|width| *width > 0)
        .min()
        .unwrap_or(0);
    lines
        .iter()
        .map(|line| strip_columns(line, common_width))
        .collect()
}

/// Removes up to `width` columns of indentation. What is left of a tab becomes spaces.
fn strip_columns(line: &str, width: usize) -> Cow<'_, str> {
    let mut column = 0;
    let mut rest = line;
    while column < width
        && let Some(c) = rest.chars().next()
        && is_indent_char(c)
    {
        column = next_column(column, c);
        rest = &rest[c.len_utf8()..];
    }

    if column > width {
        Cow::Owned(" ".repeat(column - width) + rest)
    } else {
        Cow::Borrowed(rest)
    }
}

fn is_indent_char(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\u{a0}')
}

fn next_column(column: usize, c: char) -> usize {
    if c == '\t' {
        (column + 1).next_multiple_of(TAB_WIDTH)
    } else {
        column + 1
    }
}
