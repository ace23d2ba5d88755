//! What stands under a title. One text has one meaning, so that it can serve as an identity: the verbatim wrapper
//! stays in a text only where the body would otherwise be taken for options.

use std::borrow::Cow;

use crate::model::stored::Key;
use crate::source::lines::is_blank;
use crate::source::options;

pub const ENTRY_MARKER: &str = "<!-- fbatch: entry -->";
pub const SECTION_MARKER: &str = "<!-- fbatch: section -->";
pub const VERBATIM_MARKER: &str = "<!-- fbatch: verbatim -->";
pub const SEPARATOR: &str = "<!-- -->";

/// The words of a marker line, such as `entry`.
pub fn marker(line: &str) -> Option<&str> {
    let inside = line.trim().strip_prefix("<!--")?.strip_suffix("-->")?;
    let (name, words) = inside.split_once(':')?;
    name.trim()
        .eq_ignore_ascii_case("fbatch")
        .then_some(words.trim())
}

pub fn is_marker(line: &str, word: &str) -> bool {
    marker(line).is_some_and(|words| words.eq_ignore_ascii_case(word))
}

/// Whether `line` is an archive's `*Processed: ...*`. A formatter may have turned the stars into underscores.
pub fn is_processed_line(line: &str) -> bool {
    let inside = line
        .trim()
        .strip_prefix(['*', '_'])
        .and_then(|rest| rest.strip_suffix(['*', '_']));
    let time = inside.and_then(|inside| inside.strip_prefix("Processed: "));
    time.is_some_and(|time| {
        time.len() == 19
            && time
                .bytes()
                .all(|b| b.is_ascii_digit() || b"-: ".contains(&b))
    })
}

/// What the last line of an archived entry says.
pub struct ArchiveMarker {
    pub key: Key,
    /// The key of the same title and text outside any section, by which they are known wherever they are pasted.
    /// `None` for a design.
    pub content_key: Option<Key>,
}

impl ArchiveMarker {
    pub fn parse(line: &str) -> Option<Self> {
        let keys = line
            .starts_with('<')
            .then(|| marker(line))??
            .strip_prefix("filed ")?;
        let (key, words) = keys.split_once(' ').unwrap_or((keys, keys));
        let words = if words == "design" {
            None
        } else {
            Some(Key::parse(words)?)
        };
        Some(Self {
            key: Key::parse(key)?,
            content_key: words,
        })
    }
}

pub fn is_outcome_line(line: &str) -> bool {
    line.starts_with("**Result:**") || line.starts_with("**Error:**")
}

pub fn is_rule(line: &str) -> bool {
    let line = line.trim_end();
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

/// Whether `line` may stand between a title and its text.
pub fn is_preamble(line: &str) -> bool {
    is_blank(line) || is_marker(line, "entry") || is_processed_line(line)
}

/// The lines of a list item, moved to the margin. Lines that are there already do not hold the others back.
pub fn dedent<'a>(lines: &[&'a str]) -> Vec<Cow<'a, str>> {
    let step = |column: usize, c: char| {
        if c == '\t' {
            column / 4 * 4 + 4
        } else {
            column + 1
        }
    };
    let indents = |c: &char| matches!(c, ' ' | '\t' | '\u{a0}');
    let width = |line: &&str| line.chars().take_while(indents).fold(0, step);
    let common = lines
        .iter()
        .filter(|line| !is_blank(line))
        .map(width)
        .filter(|width| *width > 0)
        .min()
        .unwrap_or(0);
    let strip = |line: &&'a str| {
        let mut column = 0;
        let mut rest = *line;
        while let Some(c) = rest
            .chars()
            .next()
            .filter(|c| column < common && indents(c))
        {
            (column, rest) = (step(column, c), &rest[c.len_utf8()..]);
        }
        if column > common {
            Cow::Owned(" ".repeat(column - common) + rest)
        } else {
            Cow::Borrowed(rest)
        }
    };
    lines.iter().map(strip).collect()
}

/// The text that `lines` hold, without markers, archive lines, outer blank lines or a closing `---`, and the index
/// of its first line.
pub fn extract_text(lines: &[impl AsRef<str>]) -> (String, usize) {
    let lines: Vec<&str> = lines.iter().map(AsRef::as_ref).collect();
    let first = lines.iter().take_while(|line| is_preamble(line)).count();
    let stamped = lines[..first].iter().any(|line| is_processed_line(line));
    let mut lines = lines[first..].to_vec();
    let trim = |lines: &mut Vec<&str>| {
        while lines
            .pop_if(|line| is_blank(line) || line.trim_end() == SEPARATOR)
            .is_some()
        {}
    };
    trim(&mut lines);
    lines.pop_if(|line| is_rule(line));
    trim(&mut lines);
    drop_outcome(&mut lines, stamped);
    (join_trimmed(lines), first)
}

/// Takes out how an archived entry ended. Anywhere else, `**Error:**` is the person's own word.
fn drop_outcome(lines: &mut Vec<&str>, stamped: bool) {
    let filed = lines
        .iter()
        .rposition(|line| ArchiveMarker::parse(line).is_some())
        .filter(|at| stamped || at + 1 == lines.len());
    if filed.is_none() && !stamped {
        return;
    }
    let end = filed.unwrap_or(lines.len());
    let outcome = lines[..end]
        .iter()
        .rposition(|line| is_outcome_line(line))
        .filter(|at| {
            let mut after_paragraph = lines[at + 1..end].iter().skip_while(|line| !is_blank(line));
            filed.is_some() || after_paragraph.all(|line| is_blank(line) || line.starts_with(' '))
        });
    lines.drain(outcome.unwrap_or(end)..filed.map_or(end, |at| at + 1));
}

/// `lines` as a text: joined by `\n`, without outer blank lines.
pub fn join_trimmed<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let lines = lines.into_iter().skip_while(|line| is_blank(line));
    let mut lines: Vec<&str> = lines.map(|line| line.trim_end_matches('\r')).collect();
    while lines.pop_if(|line| is_blank(line)).is_some() {}
    lines.join("\n")
}

/// A text in its two parts.
pub struct EntryText<'a> {
    /// The option lines, and the blank lines after them.
    pub options: &'a str,
    pub body: Cow<'a, str>,
}

impl<'a> EntryText<'a> {
    pub fn split(text: &'a str) -> Self {
        let mut lines = text.split_inclusive('\n').peekable();
        let mut at = 0;
        while let Some(line) = lines.next_if(|line| options::parse_line(line).is_some()) {
            at += line.len();
        }
        at += lines
            .take_while(|line| is_blank(line))
            .map(str::len)
            .sum::<usize>();
        let (head, rest) = text.split_at(at);
        Self {
            options: head,
            body: unwrap(rest).map_or(Cow::Borrowed(rest), Cow::Owned),
        }
    }

    /// The one text that has these parts.
    pub fn canonical(&self) -> String {
        if self.body.is_empty() {
            return join_trimmed(self.options.split('\n'));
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
        let longest = self
            .body
            .split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        format!(
            "{}{VERBATIM_MARKER}\n{}",
            self.options,
            indent(&format!("{fence}\n{}\n{fence}", self.body), 2)
        )
    }
}

pub fn indent(text: &str, width: usize) -> String {
    let indent = |line: &str| {
        if line.is_empty() {
            String::new()
        } else {
            format!("{:width$}{line}", "")
        }
    };
    text.split('\n').map(indent).collect::<Vec<_>>().join("\n")
}

/// The body in a verbatim wrapper, with whatever a person has typed below it.
fn unwrap(text: &str) -> Option<String> {
    let mut lines = text.split('\n');
    lines.next().filter(|line| is_marker(line, "verbatim"))?;
    let opener = lines.find(|line| !is_blank(line))?;
    let margin = &opener[..opener.len() - opener.trim_start().len()];
    let ticks = opener
        .trim_start()
        .bytes()
        .take_while(|byte| *byte == b'`')
        .count();
    let lines: Vec<&str> = lines.collect();
    let closes =
        |line: &&str| line.trim().len() >= ticks && line.trim().bytes().all(|byte| byte == b'`');
    let end = lines.iter().position(closes).filter(|_| ticks >= 3)?;
    let inside = lines[..end]
        .iter()
        .map(|line| line.strip_prefix(margin).unwrap_or(line));
    Some(join_trimmed(inside.chain(lines[end + 1..].iter().copied())))
}
