//! Turns an inbox's entries into items.

use std::collections::HashMap;

use super::entry_text::{self, EntryText};
use super::outline::Entry;
use super::{OutlinedInbox, ParsedInbox, warnings};
use crate::base::diagnostic::Diagnostic;
use crate::base::limits::{MAX_ENTRIES, MAX_ENTRY_BYTES};
use crate::model::config::Config;
use crate::model::stored::{IdentityHints, Item, Key, Origin};
use crate::source::Section;
use crate::source::lines::is_blank;
use crate::source::options::{self, OptionsBuilder};

/// Reads the items of the inbox at `path`, whose content is `text`.
pub fn read(path: &str, text: &str, config: &Config) -> ParsedInbox {
    let inbox = OutlinedInbox::parse(text, config);
    let lines = &inbox.document.lines;
    let entries = &inbox.outline.entries;
    let mut parsed = ParsedInbox::default();

    if let Some(first_over_limit) = entries.get(MAX_ENTRIES) {
        let message =
            format!("the inbox has more entries than the limit of {MAX_ENTRIES}, so none will run");
        let line = first_over_limit.lines.start;
        parsed.problems = vec![lines.error(path, line, message, "move some to another file")];
        parsed.is_refused = true;
        return parsed;
    }

    parsed.has_conflict = !inbox.document.conflicts.is_empty();
    parsed.problems = warnings::of_file(&inbox, path);
    let mut line_by_key = HashMap::with_capacity(entries.len());
    let mut first_sections = HashMap::with_capacity(entries.len());
    for entry in entries {
        let mut parsed_entry = read_entry(&inbox, entry, path, &mut parsed.problems);
        let key = parsed_entry.key_mut();
        *key = inbox.distinct_key(entry, key.clone(), &mut first_sections);

        match parsed_entry {
            ParsedEntry::Valid(item) => {
                let first_line = *line_by_key.entry(item.key.clone()).or_insert(item.line);
                if first_line == item.line {
                    parsed.items.push(item);
                } else {
                    let warning = warnings::duplicate(lines, path, entry.lines.start, first_line);
                    parsed.problems.push(warning);
                }
            }
            ParsedEntry::Invalid(item) => parsed.invalid.push(item),
            ParsedEntry::Unreadable(key) => parsed.unreadable.push(key),
        }
    }

    // A key is listed once, in the best state that any of its entries has.
    let mut is_new = |key: &Key| line_by_key.insert(key.clone(), 0).is_none();
    parsed.invalid.retain(|item| is_new(&item.key));
    parsed.unreadable.retain(is_new);

    // What was in no section is under the file's title once it has one, as after a formatter.
    let sections = &inbox.outline.sections;
    let has_title = sections.get(1).is_some_and(|first| first.level == 1);
    parsed.sections = sections
        .iter()
        .enumerate()
        .skip(usize::from(has_title))
        .map(|(index, section)| Section {
            title: section.title.clone(),
            parents: inbox.parents(index),
        })
        .collect();

    parsed.problems.sort_by_key(|diagnostic| diagnostic.line);
    parsed
}

/// What one entry turned out to be.
pub(super) enum ParsedEntry {
    Valid(Item),
    /// It has a malformed option.
    Invalid(Item),
    /// It is too large, or its extent or its meaning is unclear.
    Unreadable(Key),
}

impl ParsedEntry {
    fn key_mut(&mut self) -> &mut Key {
        match self {
            Self::Valid(item) | Self::Invalid(item) => &mut item.key,
            Self::Unreadable(key) => key,
        }
    }
}

/// Reads one entry, and adds its errors and warnings to `diagnostics`.
pub(super) fn read_entry(
    inbox: &OutlinedInbox,
    entry: &Entry,
    path: &str,
    diagnostics: &mut Vec<Diagnostic>,
) -> ParsedEntry {
    let lines = &inbox.document.lines;
    let (raw_text, mut line) = inbox.entry_text(entry);
    let parts = EntryText::split(&raw_text);

    let continues_title = entry.is_list_item() && line == entry.lines.start + 1;

    let mut builder = OptionsBuilder::default();
    let mut has_valid_options = true;
    for option_line in parts.options.lines().take_while(|line| !is_blank(line)) {
        if let Some((key, value)) = options::parse_line(option_line)
            && let Err(error) = builder.set(key, value)
        {
            diagnostics.push(lines.error(path, line, error.message, error.help));
            has_valid_options = false;
        }
        line += 1;
    }

    let text = parts.canonical();
    let obstacles = obstacles(inbox, entry, &text, path);
    let is_readable = obstacles.is_empty() && !inbox.has_unclear_end(entry);
    diagnostics.extend(obstacles);

    let below_options = line..entry.lines.end;
    diagnostics.extend(warnings::misspelt_option(
        lines,
        path,
        below_options.clone(),
    ));
    diagnostics.extend(warnings::stray_option(lines, path, below_options));

    let key = inbox.key_with_text(entry, &text);
    if !is_readable {
        return ParsedEntry::Unreadable(key);
    }

    let hints = IdentityHints {
        parents: inbox.parents(entry.section),
        starts_with_code: !continues_title && entry_text::is_indented_code(&text),
        file_digest: None,
    };
    let item = Item {
        key,
        title: entry.title.clone(),
        section: inbox.section_title(entry).to_owned(),
        text,
        body: parts.body.into_owned(),
        options: builder.build(),
        source: path.to_owned(),
        line: entry.lines.start + 1,
        origin: Origin::Entry,
        hints,
    };
    if has_valid_options {
        ParsedEntry::Valid(item)
    } else {
        ParsedEntry::Invalid(item)
    }
}

/// What keeps an entry from running, other than its options.
fn obstacles(inbox: &OutlinedInbox, entry: &Entry, text: &str, path: &str) -> Vec<Diagnostic> {
    let lines = &inbox.document.lines;
    let mut obstacles = Vec::new();

    if entry.title.len() + text.len() > MAX_ENTRY_BYTES {
        let message = format!("this entry is larger than the limit of {MAX_ENTRY_BYTES} bytes");
        let help = "put the text in a file, and name that";
        obstacles.push(lines.error(path, entry.lines.start, message, help));
    }

    if inbox
        .archive_marker(entry)
        .is_some_and(|marker| marker.content_key.is_none())
    {
        let message = "this is a design's entry from an archive, and would run without the design";
        let help = "delete it, and set `next_action` again";
        obstacles.push(lines.error(path, entry.lines.start, message, help));
    }

    let blocks = &inbox.document.blocks[entry.blocks.clone()];
    if let Some(defect) = blocks.iter().find_map(|block| block.defect) {
        obstacles.push(warnings::defect(lines, path, defect));
    }
    obstacles
}
