//! An item as it stands in an archive: it can neither forge nor swallow another, and pasted back it is the same work.

use super::content::{self, EntryText};
use super::{read, title};
use crate::model::config::Config;
use crate::model::stored::{Item, Key};

/// The line that ends an item's entry.
pub fn archive_marker(item: &Item) -> String {
    let words = match Key::of_entry("", &item.title, &item.text) {
        _ if item.is_design() => " design".to_owned(),
        words if words == item.key => String::new(),
        words => format!(" {words}"),
    };
    format!("<!-- fbatch: filed {}{words} -->\n", item.key)
}

/// The heading line, with its `# ` and without a line ending.
pub fn archive_title(item: &Item) -> String {
    format!(
        "# {}",
        title::escape_for_heading(item.title.replace('\n', " ").trim())
    )
}

/// What goes between `*Processed: ...*` and the outcome, without a final line ending. May be empty.
pub fn archive_text(item: &Item) -> String {
    // A design's instruction has no options in it, whatever its first line looks like.
    let instruction = || EntryText {
        options: "",
        body: content::join_trimmed(item.text.split('\n')).into(),
    };
    let parts = if item.is_design() {
        instruction()
    } else {
        EntryText::split(&item.text)
    };
    let text = parts.canonical();
    if text.is_empty() || !text.split(['\n', '\r']).any(belongs_to_archive) && pastes_back(&text) {
        text
    } else {
        parts.verbatim()
    }
}

/// Whether a program that reads an archive by lines, blind to fences, would take `line` for its structure.
fn belongs_to_archive(line: &str) -> bool {
    line.starts_with("# ")
        || content::is_processed_line(line)
        || content::is_outcome_line(line)
        || content::marker(line).is_some()
}

fn pastes_back(text: &str) -> bool {
    let archive =
        format!("# A\n\n*Processed: 2000-01-01 00:00:00*\n\n{text}\n\n**Error:** B\n\n# C\n");
    let reading = read("", &archive, &Config::default());
    matches!(&[reading.invalid, reading.items].concat()[..], [item, _] if item.text == text)
}
