//! Writes an item for an archive, so that it can neither forge nor swallow another entry, and so
//! that it is the same work when it is pasted back into the inbox.

use super::entry_text::{EntryText, trim_lines};
use super::{ArchiveMarker, markers, read, title};
use crate::model::config::Config;
use crate::model::stored::{Item, Key};

/// The heading of an item's entry, with its `# ` and without a line ending.
pub fn archive_title(item: &Item) -> String {
    let one_line = item.title.replace('\n', " ");
    format!("# {}", title::escape_for_heading(one_line.trim()))
}

/// The text between `*Processed: ...*` and the outcome, without a final line ending. May be empty.
pub fn archive_text(item: &Item) -> String {
    let parts = if item.is_design() {
        // An instruction has no options in it, whatever its first line looks like.
        EntryText {
            options: "",
            body: trim_lines(&item.text).into(),
        }
    } else {
        EntryText::split(&item.text)
    };

    let text = parts.canonical();
    if text.is_empty() || is_safe_unwrapped(&text) {
        text
    } else {
        parts.verbatim()
    }
}

/// The line that ends an item's entry.
pub fn archive_marker(item: &Item) -> String {
    let content_key = (!item.is_design()).then(|| Key::of_entry("", &item.title, &item.text));
    ArchiveMarker {
        key: item.key.clone(),
        content_key,
    }
    .to_line()
}

fn is_safe_unwrapped(text: &str) -> bool {
    !text.split(['\n', '\r']).any(looks_like_archive_structure) && reads_back(text)
}

/// Whether a program that reads an archive by lines, blind to fences, would be misled by `line`.
fn looks_like_archive_structure(line: &str) -> bool {
    line.starts_with("# ")
        || markers::is_processed_line(line)
        || markers::is_outcome_line(line)
        || markers::parse(line).is_some()
}

/// Whether an archived entry with `text` reads as that text, and leaves the next entry alone.
fn reads_back(text: &str) -> bool {
    let archive =
        format!("# A\n\n*Processed: 2000-01-01 00:00:00*\n\n{text}\n\n**Error:** B\n\n# C\n");
    let parsed = read("", &archive, &Config::default());
    let items = [parsed.invalid, parsed.items].concat();
    matches!(&items[..], [item, _] if item.text == text)
}
