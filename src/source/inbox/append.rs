//! Adds an entry to an inbox.
//!
//! Positions and forms are tried from the most natural on. The first is taken that reads back as
//! the new entry and leaves every other entry as it was.

use std::collections::HashMap;

use super::entry_text::{self, EntryText};
use super::insertion_point::{self, InsertionPoint, Spacing};
use super::items::{ParsedEntry, read_entry};
use super::outline::HeadingRole;
use super::{
    EntryError, EntryIdentity, NewEntry, OutlinedInbox, keep_roles, markers, title, warnings,
};
use crate::base::limits::MAX_ENTRIES;
use crate::model::config::Config;
use crate::model::stored::{Item, Key};
use crate::source::lines::is_blank;
use crate::source::options;

/// Returns `text` with `entry` added, and the item that the entry is read as.
///
/// If the entry is there already, `text` comes back unchanged.
pub fn append(text: &str, entry: &NewEntry, config: &Config) -> Result<(String, Item), EntryError> {
    let entry = entry.validated()?;
    let inbox = OutlinedInbox::parse(text, config);
    if inbox.outline.entries.len() >= MAX_ENTRIES {
        return Err(EntryError::InboxFull);
    }

    let appender = Appender {
        identities: inbox.identities(),
        inbox: &inbox,
        entry: &entry,
        config,
    };
    for point in insertion_point::candidates(&inbox, &entry.section, config.style) {
        let section = &inbox.outline.sections[point.section];
        let key = Key::of_entry(&section.title, &entry.title, &entry.text);

        if let Some(existing) = appender.find_existing(&key) {
            return Ok((text.to_owned(), existing));
        }
        if let Some(added) = appender.try_at(&point, &key) {
            return Ok((added.text, added.item));
        }
    }
    Err(EntryError::NoInsertionPoint)
}

/// Tries to add one entry to one inbox.
struct Appender<'a> {
    inbox: &'a OutlinedInbox<'a>,
    /// Those of the entries that the inbox has already.
    identities: Vec<EntryIdentity>,
    entry: &'a NewEntry,
    config: &'a Config,
}

/// An inbox in which the new entry reads back as it should.
struct Candidate {
    text: String,
    item: Item,
    has_warning: bool,
}

impl Appender<'_> {
    /// Finds a valid entry that is the same as the new one, whose key would be `key`.
    fn find_existing(&self, key: &Key) -> Option<Item> {
        for (entry, identity) in self.inbox.outline.entries.iter().zip(&self.identities) {
            // One that was pasted from an archive has another key, and is the same nevertheless.
            if (identity.key == *key || entry.title == self.entry.title)
                && let ParsedEntry::Valid(item) = read_entry(self.inbox, entry, "", &mut Vec::new())
                && (item.key == *key || self.inbox.key_in_section(entry, &item.text) == *key)
            {
                return Some(item);
            }
        }
        None
    }

    /// Adds the entry at `point` in the plainest form that reads back without a warning, or else
    /// in the plainest that reads back at all.
    fn try_at(&self, point: &InsertionPoint, key: &Key) -> Option<Candidate> {
        let verbatim = EntryText::split(&self.entry.text).verbatim();
        let mut with_warning = None;

        for text in [&self.entry.text, &verbatim] {
            for marker in [None, Some(markers::ENTRY)] {
                let markdown = render_entry(point, &self.entry.title, marker, text);
                let Some(added) = self.read_back(self.insert(point, &markdown), key) else {
                    continue;
                };
                if !added.has_warning {
                    return Some(added);
                }
                with_warning.get_or_insert(added);
            }
        }
        with_warning
    }

    /// Returns the inbox's text with `markdown` at `point`, and with every heading's role kept.
    fn insert(&self, point: &InsertionPoint, markdown: &str) -> String {
        let lines = &self.inbox.document.lines;
        let is_spaced = point.spacing != Spacing::Tight;
        let mut inserted = String::new();
        let mut title_line = point.line;

        if is_spaced && point.line > 0 && !is_blank(lines.all[point.line - 1]) {
            inserted.push('\n');
            title_line += 1;
        }
        inserted += markdown;
        if is_spaced && !is_blank(lines.get(point.line)) {
            inserted.push('\n');
        }

        let line_count = inserted.matches('\n').count();
        let mut roles = HashMap::new();
        for &(line, role) in &self.inbox.outline.roles {
            let shift = if line < point.line { 0 } else { line_count };
            roles.insert(line + shift, role);
        }
        roles.insert(title_line, HeadingRole::Entry);

        let (above, below) = lines.text.split_at(lines.offset(point.line));
        if point.line > 0 && !above.ends_with('\n') {
            inserted.insert(0, '\n');
        }
        let inserted = inserted.replace('\n', lines.ending());
        keep_roles(&[above, &inserted, below].concat(), &roles, self.config)
    }

    /// Accepts `text` if its only difference from the inbox is a valid entry with `key`.
    fn read_back(&self, text: String, key: &Key) -> Option<Candidate> {
        let edited = OutlinedInbox::parse(&text, self.config);
        let mut identities = edited.identities();
        let index = identities
            .iter()
            .zip(&self.identities)
            .take_while(|(new, old)| new == old)
            .count();

        if identities.get(index)?.key != *key {
            return None;
        }
        identities.remove(index);
        if identities != self.identities {
            return None;
        }

        let entry = &edited.outline.entries[index];
        let mut diagnostics = warnings::of_file(&edited, "");
        let ParsedEntry::Valid(item) = read_entry(&edited, entry, "", &mut diagnostics) else {
            return None;
        };
        let has_warning = diagnostics
            .iter()
            .any(|diagnostic| entry.lines.contains(&(diagnostic.line - 1)));
        Some(Candidate {
            text,
            item,
            has_warning,
        })
    }
}

/// Writes an entry in the style of `point`, with an optional marker under its title.
fn render_entry(point: &InsertionPoint, title: &str, marker: Option<&str>, text: &str) -> String {
    let title = if point.is_heading() {
        title::escape_for_heading(title)
    } else {
        title::escape_for_list_item(title)
    };

    let mut below_title = String::new();
    if let Some(marker) = marker {
        below_title.push('\n');
        below_title += marker;
    }
    if let Some(first_line) = text.lines().next() {
        let needs_blank_line = point.is_heading() && options::parse_line(first_line).is_none();
        below_title += if needs_blank_line { "\n\n" } else { "\n" };
        below_title += text;
    }
    let below_title = entry_text::indent(&below_title, point.text_indent());

    let mut markdown = format!("{}{title}{below_title}\n", point.prefix);
    if point.spacing == Spacing::Separated {
        markdown += &format!("\n{}\n", markers::SEPARATOR);
    }
    markdown
}
