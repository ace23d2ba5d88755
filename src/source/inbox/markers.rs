//! The lines that have a meaning of their own in an inbox or an archive.

use crate::model::stored::Key;
use crate::source::lines::is_blank;

/// Makes the heading above it one entry.
pub const ENTRY: &str = "<!-- fbatch: entry -->";
/// Makes the heading above it a section.
pub const SECTION: &str = "<!-- fbatch: section -->";
/// Makes the fenced block below it an entry's body, whatever that holds.
pub const VERBATIM: &str = "<!-- fbatch: verbatim -->";
/// Keeps two blocks from being read as one.
pub const SEPARATOR: &str = "<!-- -->";

/// What follows `fbatch:` in a marker line, such as `entry`.
pub fn parse(line: &str) -> Option<&str> {
    let comment = line.trim().strip_prefix("<!--")?.strip_suffix("-->")?;
    let (owner, content) = comment.split_once(':')?;
    owner
        .trim()
        .eq_ignore_ascii_case("fbatch")
        .then_some(content.trim())
}

/// Whether `line` is the marker with this name.
pub fn is_marker(line: &str, name: &str) -> bool {
    parse(line).is_some_and(|content| content.eq_ignore_ascii_case(name))
}

/// Whether `line` looks like one of fbatch's markers but names none.
pub fn is_unknown_marker(line: &str) -> bool {
    let Some(content) = parse(line) else {
        return false;
    };
    let name = content.split_once(' ').map_or(content, |(name, _)| name);
    !["entry", "section", "verbatim", "filed"]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name))
}

/// The marker that ends an entry in an archive.
pub struct ArchiveMarker {
    pub key: Key,
    /// The key of the same title and text outside any section, by which they are recognised
    /// wherever they are pasted. `None` for a design.
    pub content_key: Option<Key>,
}

impl ArchiveMarker {
    /// Parses a marker at the margin. An indented one is part of some text.
    pub fn parse(line: &str) -> Option<Self> {
        if !line.starts_with('<') {
            return None;
        }

        let keys = parse(line)?.strip_prefix("filed ")?;
        let (key, content_key) = keys.split_once(' ').unwrap_or((keys, keys));
        let content_key = match content_key {
            "design" => None,
            content_key => Some(Key::parse(content_key)?),
        };
        Some(Self {
            key: Key::parse(key)?,
            content_key,
        })
    }

    /// The marker as a line, with its ending.
    pub(super) fn to_line(&self) -> String {
        let key = &self.key;
        match &self.content_key {
            None => format!("<!-- fbatch: filed {key} design -->\n"),
            Some(content_key) if content_key == key => format!("<!-- fbatch: filed {key} -->\n"),
            Some(content_key) => format!("<!-- fbatch: filed {key} {content_key} -->\n"),
        }
    }
}

/// Whether `line` is an archive's `*Processed: ...*`. A formatter may have turned the stars into
/// underscores.
pub fn is_processed_line(line: &str) -> bool {
    line.trim()
        .strip_prefix(['*', '_'])
        .and_then(|rest| rest.strip_suffix(['*', '_']))
        .and_then(|inside| inside.strip_prefix("Processed: "))
        .is_some_and(looks_like_time)
}

fn looks_like_time(text: &str) -> bool {
    text.len() == "2026-01-02 03:04:05".len()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b"-: ".contains(&byte))
}

/// Whether `line` starts the outcome of an archived entry.
pub fn is_outcome_line(line: &str) -> bool {
    line.starts_with("**Result:**") || line.starts_with("**Error:**")
}

/// Whether `line` is a horizontal rule of dashes.
pub fn is_rule(line: &str) -> bool {
    let line = line.trim_end();
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

/// Whether `line` may come between a title and its text.
pub fn is_preamble(line: &str) -> bool {
    is_blank(line) || is_marker(line, "entry") || is_processed_line(line)
}
