//! The inbox, as `docs/inbox.md` describes it. Reading takes time in proportion to the file, and every edit is
//! read back before it is returned.

mod append;
mod archive;
mod blocks;
mod content;
mod outline;
mod remove;
#[cfg(test)]
mod tests;
mod title;
mod warnings;

use std::collections::HashMap;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

pub use self::append::{NewEntry, append};
pub use self::archive::{archive_marker, archive_text, archive_title};
use self::blocks::Document;
pub use self::content::ArchiveMarker;
use self::content::EntryText;
use self::outline::{Entry, LIST_ITEM_LEVEL, Outline, Role};
pub use self::remove::remove;
pub use super::ParsedInbox;
use super::options;
use crate::base::diagnostic::Diagnostic;
use crate::base::limits;
use crate::model::config::Config;
use crate::model::stored::{Item, Key, Origin};

pub fn read(path: &str, text: &str, config: &Config) -> ParsedInbox {
    let inbox = Inbox::new(text, config);
    let lines = &inbox.document.lines;
    if let Some(extra) = inbox.outline.entries.get(limits::MAX_ENTRIES) {
        let message = format!(
            "the inbox has more entries than the limit of {}, so none will run",
            limits::MAX_ENTRIES
        );
        let problem = lines.error(
            path,
            extra.lines.start,
            message,
            "move some to another file",
        );
        return ParsedInbox {
            problems: vec![problem],
            unreadable: inbox.keys().collect(),
            ..ParsedInbox::default()
        };
    }
    let mut reading = ParsedInbox {
        problems: inbox.doubts(path),
        ..ParsedInbox::default()
    };
    let mut first_lines = HashMap::with_capacity(inbox.outline.entries.len());
    for entry in &inbox.outline.entries {
        match inbox.item(path, entry, &mut reading.problems) {
            Ok(item) => match *first_lines.entry(item.key.clone()).or_insert(item.line) {
                first if first == item.line => reading.items.push(item),
                first => {
                    let message = format!(
                        "this is the same as the entry on line {first}, so the two run once"
                    );
                    let help = "reword it, or set `iterations` on the first";
                    reading
                        .problems
                        .push(lines.warning(path, entry.lines.start, message, help));
                }
            },
            Err(Unfit::Flawed(item)) => reading.invalid.push(*item),
            Err(Unfit::Held(key)) => reading.unreadable.push(key),
        }
    }
    reading
        .invalid
        .retain(|item| first_lines.insert(item.key.clone(), 0).is_none());
    reading
        .unreadable
        .retain(|key| first_lines.insert(key.clone(), 0).is_none());
    reading.problems.sort_by_key(|problem| problem.line);
    reading
}

/// The scripts in the fenced `sh`, `bash` and `shell` blocks of `body`, in order.
pub fn shell_blocks(body: &str) -> Vec<String> {
    let mut scripts = Vec::new();
    let mut open = None;
    for event in Parser::new(body) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                let language = info.split_whitespace().next().unwrap_or("").to_lowercase();
                open = matches!(language.as_str(), "sh" | "bash" | "shell").then(String::new);
            }
            Event::Text(text) => open.iter_mut().for_each(|script| script.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => scripts.extend(open.take()),
            _ => {}
        }
    }
    scripts
}

/// How many lines below the title that `text` starts with the option `key` stands.
pub(super) fn option_line(text: &str, key: &str) -> Option<usize> {
    let below = text
        .lines()
        .enumerate()
        .skip(1)
        .skip_while(|(_, line)| content::is_preamble(line));
    let mut options = below.map_while(|(at, line)| Some((at, options::parse_line(line)?.0)));
    options.find(|(_, found)| *found == key).map(|(at, _)| at)
}

/// An entry that cannot run.
enum Unfit {
    Flawed(Box<Item>),
    Held(Key),
}

struct Inbox<'a> {
    document: Document<'a>,
    outline: Outline,
}

impl<'a> Inbox<'a> {
    fn new(text: &'a str, config: &Config) -> Self {
        let document = Document::new(text);
        Self {
            outline: Outline::new(&document, config, &|_| None),
            document,
        }
    }

    /// The entry's text as it stands in the file, and the line on which that starts.
    fn entry_text(&self, entry: &Entry) -> (String, usize) {
        let lines = &self.document.lines.all[entry.lines.start + 1..entry.lines.end];
        let (text, first) = if entry.level == LIST_ITEM_LEVEL {
            content::extract_text(&content::dedent(lines))
        } else {
            content::extract_text(lines)
        };
        (text, entry.lines.start + 1 + first)
    }

    fn key(&self, entry: &Entry) -> Key {
        self.key_of(
            entry,
            &EntryText::split(&self.entry_text(entry).0).canonical(),
        )
    }

    /// An archive does not show sections, so an entry pasted from one keeps its key until its words are changed.
    fn key_of(&self, entry: &Entry, text: &str) -> Key {
        let seal = self
            .archive_marker(entry)
            .filter(|seal| seal.content_key == Some(Key::of_entry("", &entry.title, text)));
        seal.map_or_else(|| self.key_in_place(entry, text), |seal| seal.key)
    }

    fn archive_marker(&self, entry: &Entry) -> Option<ArchiveMarker> {
        self.document.lines.all[entry.lines.clone()]
            .iter()
            .rev()
            .find_map(|line| ArchiveMarker::parse(line))
    }

    fn key_in_place(&self, entry: &Entry, text: &str) -> Key {
        Key::of_entry(
            &self.outline.sections[entry.section].title,
            &entry.title,
            text,
        )
    }

    fn keys(&self) -> impl Iterator<Item = Key> {
        self.outline.entries.iter().map(|entry| self.key(entry))
    }

    /// Whether it is uncertain where the entry ends, so that it must neither run nor move.
    fn has_unclear_end(&self, entry: &Entry) -> bool {
        let conflicts = &self.document.conflicts;
        let conflict =
            conflicts.get(conflicts.partition_point(|conflict| conflict.end <= entry.lines.start));
        conflict.is_some_and(|conflict| conflict.start < entry.lines.end)
            || self
                .document
                .unclosed
                .is_some_and(|line| line < entry.lines.end)
    }

    fn item(
        &self,
        path: &str,
        entry: &Entry,
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Item, Unfit> {
        let lines = &self.document.lines;
        let at_first = problems.len();
        let (written, first) = self.entry_text(entry);
        let parts = EntryText::split(&written);
        let mut builder = options::OptionsBuilder::default();
        let mut line = first;
        for (key, value) in parts.options.lines().map_while(options::parse_line) {
            if let Err(refusal) = builder.set(key, value) {
                problems.push(lines.error(path, line, refusal.message, refusal.help));
            }
            line += 1;
        }
        let text = parts.canonical();
        let before = problems.len();
        if entry.title.len() + text.len() > limits::MAX_ENTRY_BYTES {
            let message = format!(
                "this entry is larger than the limit of {} bytes",
                limits::MAX_ENTRY_BYTES
            );
            problems.push(lines.error(
                path,
                entry.lines.start,
                message,
                "put the text in a file, and name that",
            ));
        }
        if self
            .archive_marker(entry)
            .is_some_and(|seal| seal.content_key.is_none())
        {
            let message =
                "this is a design's entry from an archive, and would run without the design";
            problems.push(lines.error(
                path,
                entry.lines.start,
                message,
                "delete it, and set `next_action` again",
            ));
        }
        problems.extend(
            self.document.blocks[entry.blocks.clone()]
                .iter()
                .find_map(|block| self.flaw(path, block)),
        );
        let sound = problems.len() == before && !self.has_unclear_end(entry);
        problems.extend(
            (line < entry.lines.end)
                .then(|| self.near_miss(path, line))
                .flatten(),
        );
        problems.extend(self.stray_option(path, line..entry.lines.end));

        let section = self.outline.sections[entry.section].title.clone();
        let key = self.key_of(entry, &text);
        if !sound {
            return Err(Unfit::Held(key));
        }
        let title = entry.title.clone();
        let body = parts.body.into_owned();
        let line = entry.lines.start + 1;
        let options = builder.options;
        let source = path.to_owned();
        let item = Item {
            key,
            title,
            section,
            text,
            body,
            options,
            source,
            line,
            origin: Origin::Entry,
        };
        if before == at_first {
            Ok(item)
        } else {
            Err(Unfit::Flawed(Box::new(item)))
        }
    }

    /// What an edit must keep: each entry's key, and whether its place lets it run.
    fn entry_keys(&self) -> Vec<(Key, bool)> {
        self.outline
            .entries
            .iter()
            .map(|entry| (self.key(entry), self.has_unclear_end(entry)))
            .collect()
    }
}

/// `text` with a marker under each heading that the rules would not give the role that `roles` has for its line.
fn keep_roles(text: &str, roles: &HashMap<usize, Role>, config: &Config) -> String {
    let document = Document::new(text);
    let lines = &document.lines;
    let ending = document.lines.ending();
    let mut marked = String::with_capacity(text.len());
    let mut copied = 0;
    for (line, role) in
        Outline::new(&document, config, &|line| roles.get(&line).copied()).needs_marker
    {
        marked += &text[copied..lines.offset(line + 1)];
        copied = lines.offset(line + 1);
        let marker = if role == Role::Entry {
            content::ENTRY_MARKER
        } else {
            content::SECTION_MARKER
        };
        marked.extend([
            if marked.ends_with('\n') { "" } else { ending },
            marker,
            ending,
        ]);
    }
    marked + &text[copied..]
}
