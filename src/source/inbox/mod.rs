//! The markdown inbox, as `docs/inbox.md` describes it.
//!
//! A file is read in three steps: [`document`] splits it into blocks, [`outline`] finds the
//! sections and entries among those, and [`items`] turns entries into items. Reading takes time in
//! proportion to the file, and every edit is read back before it is returned.

mod append;
mod archive;
mod archived_items;
mod blocks;
mod document;
mod entry_text;
mod insertion_point;
mod items;
mod markers;
mod new_entry;
mod outline;
mod remove;
#[cfg(test)]
mod tests;
mod title;
mod warnings;

use std::collections::HashMap;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

pub use self::append::append;
pub use self::archive::{archive_marker, archive_text, archive_title};
pub use self::archived_items::{ArchivedItem, archived_items};
use self::document::Document;
use self::entry_text::EntryText;
pub use self::items::read;
use self::markers::ArchiveMarker;
pub use self::new_entry::{EntryError, NewEntry};
use self::outline::{Entry, HeadingRole, Outline, ROOT_SECTION};
pub use self::remove::remove;
pub use super::ParsedInbox;
use super::options;
use crate::model::config::Config;
use crate::model::stored::Key;

/// The scripts in the fenced `sh`, `bash` and `shell` blocks of `body`, in order.
pub fn shell_blocks(body: &str) -> Vec<String> {
    let mut scripts = Vec::new();
    let mut current: Option<String> = None;

    for event in Parser::new(body) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                let language = info.split_whitespace().next().unwrap_or("").to_lowercase();
                current = matches!(language.as_str(), "sh" | "bash" | "shell").then(String::new);
            }
            Event::Text(text) => {
                if let Some(script) = &mut current {
                    script.push_str(&text);
                }
            }
            Event::End(TagEnd::CodeBlock) => scripts.extend(current.take()),
            _ => {}
        }
    }
    scripts
}

/// How many lines below its title an entry sets the option `key`. `text` starts with the title.
pub(super) fn option_line(text: &str, key: &str) -> Option<usize> {
    let below_title = text.lines().enumerate().skip(1);
    for (index, line) in below_title.skip_while(|(_, line)| markers::is_preamble(line)) {
        let (found, _) = options::parse_line(line)?;
        if found == key {
            return Some(index);
        }
    }
    None
}

/// An inbox's blocks, and the sections and entries that they form.
struct OutlinedInbox<'a> {
    document: Document<'a>,
    outline: Outline,
}

/// What an edit must keep of each entry that it does not add or remove.
#[derive(PartialEq)]
struct EntryIdentity {
    key: Key,
    has_unclear_end: bool,
}

impl<'a> OutlinedInbox<'a> {
    fn parse(text: &'a str, config: &Config) -> Self {
        let document = Document::parse(text);
        let outline = Outline::new(&document, config, &HashMap::new());
        Self { document, outline }
    }

    /// The text under an entry's title as it is in the file, and the line on which that starts.
    fn entry_text(&self, entry: &Entry) -> (String, usize) {
        let below_title = entry.lines.start + 1;
        let lines = &self.document.lines.all[below_title..entry.lines.end];

        let (text, skipped) = if entry.is_list_item() {
            entry_text::extract(&entry_text::dedent(lines))
        } else {
            entry_text::extract(lines)
        };
        (text, below_title + skipped)
    }

    fn key(&self, entry: &Entry) -> Key {
        let (text, _) = self.entry_text(entry);
        self.key_with_text(entry, &EntryText::split(&text).canonical())
    }

    /// The key of an entry whose canonical text is known.
    ///
    /// An archive does not show sections, so an entry pasted from one keeps its old key until its
    /// title or its text is changed.
    fn key_with_text(&self, entry: &Entry, text: &str) -> Key {
        match self.archive_marker(entry) {
            Some(marker) if marker.content_key == Some(Key::of_entry("", &entry.title, text)) => {
                marker.key
            }
            _ => self.key_in_section(entry, text),
        }
    }

    /// The key that an entry has where it is, whatever its archive marker says.
    fn key_in_section(&self, entry: &Entry, text: &str) -> Key {
        Key::of_entry(self.section_title(entry), &entry.title, text)
    }

    fn section_title(&self, entry: &Entry) -> &str {
        &self.outline.sections[entry.section].title
    }

    /// The titles of the sections around the one at `index`, innermost first and one to a line.
    fn parents(&self, index: usize) -> String {
        let sections = &self.outline.sections;
        let around = std::iter::successors(Some(sections[index].parent), |inner| {
            Some(sections[*inner].parent)
        });
        let titles: Vec<_> = around
            .take_while(|outer| *outer != ROOT_SECTION)
            .map(|outer| sections[outer].title.as_str())
            .collect();
        titles.join("\n")
    }

    /// Returns `key`, unless the same entry is further up in another section of the same title.
    ///
    /// `first_sections` has the section of the first entry with each key so far.
    fn distinct_key(
        &self,
        entry: &Entry,
        key: Key,
        first_sections: &mut HashMap<Key, usize>,
    ) -> Key {
        let first = *first_sections.entry(key.clone()).or_insert(entry.section);
        let title = self.section_title(entry);
        if first == entry.section || self.outline.sections[first].title != title {
            return key;
        }

        let parents = self.parents(entry.section);
        if parents == self.parents(first) {
            return key;
        }
        let text = EntryText::split(&self.entry_text(entry).0).canonical();
        Key::of_entry(&format!("{title}\n{parents}"), &entry.title, &text)
    }

    fn archive_marker(&self, entry: &Entry) -> Option<ArchiveMarker> {
        let lines = &self.document.lines.all[entry.lines.clone()];
        lines
            .iter()
            .rev()
            .find_map(|line| ArchiveMarker::parse(line))
    }

    /// Whether a git conflict or an unclosed fence makes it uncertain where an entry ends, so that
    /// it must neither run nor move.
    fn has_unclear_end(&self, entry: &Entry) -> bool {
        let conflicts = &self.document.conflicts;
        let next = conflicts.partition_point(|conflict| conflict.end <= entry.lines.start);
        let touches_conflict = conflicts
            .get(next)
            .is_some_and(|conflict| conflict.start < entry.lines.end);

        touches_conflict || self.document.has_unclosed_block_before(entry.lines.end)
    }

    /// The identity of each entry, in file order.
    fn identities(&self) -> Vec<EntryIdentity> {
        let entries = self.outline.entries.iter();
        entries
            .map(|entry| EntryIdentity {
                key: self.key(entry),
                has_unclear_end: self.has_unclear_end(entry),
            })
            .collect()
    }
}

/// Adds a marker under each heading of an edited `text` that would otherwise lose its role.
///
/// `roles` has the role that the heading on each line must have.
fn keep_roles(text: &str, roles: &HashMap<usize, HeadingRole>, config: &Config) -> String {
    let document = Document::parse(text);
    let ending = document.lines.ending();
    let mut marked = String::with_capacity(text.len());
    let mut copied = 0;

    for (line, role) in Outline::new(&document, config, roles).needs_marker {
        let heading_end = document.lines.offset(line + 1);
        marked += &text[copied..heading_end];
        copied = heading_end;

        if !marked.ends_with('\n') {
            marked += ending;
        }
        marked += match role {
            HeadingRole::Entry => markers::ENTRY,
            HeadingRole::Section => markers::SECTION,
        };
        marked += ending;
    }
    marked + &text[copied..]
}
