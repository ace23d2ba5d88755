//! Adding an entry. Forms are tried from the plainest on, and the first that reads back as the draft, with every
//! other entry as it was, is taken.

use std::collections::HashMap;

use super::blocks::BlockKind;
use super::content::{self, EntryText};
use super::outline::{LIST_ITEM_LEVEL, Role};
use super::title::{self, Title};
use super::{Inbox, keep_roles};
use crate::base::limits;
use crate::model::config::{Config, Style};
use crate::model::stored::{Item, Key};
use crate::source::lines::is_blank;
use crate::source::options::{self, OptionsBuilder};

/// An entry that is yet to be written.
#[derive(Clone, Debug, PartialEq)]
pub struct NewEntry {
    pub title: String,
    pub section: String,
    /// As [`Item::text`].
    pub text: String,
}

impl NewEntry {
    /// The body loses only its outer blank lines and the carriage returns that end its lines.
    pub fn new(title: &str, options: &[(&str, String)], body: &str) -> Result<Self, String> {
        let mut head = String::new();
        for (key, value) in options {
            let key = options::known_key(key).ok_or_else(|| format!("`{key}` is not an option"))?;
            if value.trim().contains(['\n', '\r']) {
                return Err(format!("the value of `{key}` must be one line"));
            }
            head += &format!("{key}: {}\n", value.trim());
        }
        if !head.is_empty() {
            head.push('\n');
        }
        let text = EntryText {
            options: &head,
            body: content::join_trimmed(body.split('\n')).into(),
        }
        .canonical();
        Self {
            title: title.to_owned(),
            section: String::new(),
            text,
        }
        .validated()
    }

    pub fn from_item(item: &Item) -> Self {
        Self {
            title: item.title.clone(),
            section: item.section.clone(),
            text: item.text.clone(),
        }
    }

    /// The draft as it would be read, if it could run.
    pub fn validated(&self) -> Result<Self, String> {
        let title = self.title.trim();
        if title.is_empty() || title.contains('\n') {
            return Err("a title must be one line, and not empty".into());
        }
        let text = content::join_trimmed(self.text.split('\n'));
        let parts = EntryText::split(&text);
        let mut builder = OptionsBuilder::default();
        for (key, value) in parts.options.lines().map_while(options::parse_line) {
            builder
                .set(key, value)
                .map_err(|refusal| format!("{}; {}", refusal.message, refusal.help))?;
        }
        let text = parts.canonical();
        if title.len() + text.len() > limits::MAX_ENTRY_BYTES {
            return Err(format!(
                "the entry is larger than the limit of {} bytes",
                limits::MAX_ENTRY_BYTES
            ));
        }
        Ok(Self {
            title: title.to_owned(),
            section: self.section.clone(),
            text,
        })
    }
}

/// `text` with `draft` in it, and the item that this is. If it is there already, `text` comes back unchanged.
pub fn append(text: &str, draft: &NewEntry, config: &Config) -> Result<(String, Item), String> {
    let draft = draft.validated()?;
    let inbox = Inbox::new(text, config);
    if inbox.outline.entries.len() >= limits::MAX_ENTRIES {
        return Err(format!(
            "the inbox has reached its limit of {} entries",
            limits::MAX_ENTRIES
        ));
    }
    let gist = inbox.entry_keys();
    let parts = EntryText::split(&draft.text);
    let verbatim = parts.verbatim();
    let forms = [
        (false, &draft.text),
        (true, &draft.text),
        (false, &verbatim),
        (true, &verbatim),
    ];
    for place in inbox.places(&draft.section, config) {
        let key = Key::of_entry(
            &inbox.outline.sections[place.section].title,
            &draft.title,
            &draft.text,
        );
        // One that was pasted from an archive has another key, and is a twin all the same.
        let alike = inbox.outline.entries.iter().zip(&gist);
        let mut alike =
            alike.filter(|(entry, (other, _))| *other == key || entry.title == draft.title);
        let twin = alike.find_map(|(entry, _)| {
            let item = inbox.item("", entry, &mut Vec::new()).ok();
            item.filter(|item| item.key == key || inbox.key_in_place(entry, &item.text) == key)
        });
        if let Some(twin) = twin {
            return Ok((text.to_owned(), twin));
        }
        let mut doubtful = None;
        for (marked, form) in forms {
            let new = inbox.with(&place, &place.write(&draft.title, marked, form), config);
            match Inbox::new(&new, config).added(&key, &gist) {
                Some((item, true)) => return Ok((new, item)),
                Some((item, false)) => doubtful = doubtful.or(Some((new, item))),
                None => {}
            }
        }
        if let Some(added) = doubtful {
            return Ok(added);
        }
    }
    Err("the inbox has no place where a new entry would run; fix the problems that `fbatch list` shows".into())
}

/// Where and how to write an entry.
struct InsertionPoint {
    section: usize,
    /// The line before which it goes.
    line: usize,
    /// What comes before the title, such as `## ` or `- [ ] `.
    prefix: String,
    /// Whether it goes directly under the item above.
    tight: bool,
    /// Whether the text below must be kept from becoming part of it.
    gap: bool,
}

impl InsertionPoint {
    fn is_heading(&self) -> bool {
        self.prefix.starts_with('#')
    }

    fn write(&self, title: &str, marked: bool, text: &str) -> String {
        let title = if self.is_heading() {
            title::escape_for_heading(title)
        } else {
            title::escape_for_list_item(title)
        };
        let mut under = if marked {
            format!("\n{}", content::ENTRY_MARKER)
        } else {
            String::new()
        };
        if let Some(first) = text.lines().next() {
            let directly = !self.is_heading() || options::parse_line(first).is_some();
            under.extend([if directly { "\n" } else { "\n\n" }, text]);
        }
        let width =
            title::bullet(&self.prefix).map_or(0, |(_, rest)| self.prefix.len() - rest.len() + 1);
        let gap = if self.gap {
            format!("\n{}\n", content::SEPARATOR)
        } else {
            String::new()
        };
        format!(
            "{}{title}{}\n{gap}",
            self.prefix,
            content::indent(&under, width)
        )
    }
}

impl Inbox<'_> {
    /// The places to try, the most fitting first.
    fn places(&self, name: &str, config: &Config) -> Vec<InsertionPoint> {
        let sections = &self.outline.sections;
        let entries = &self.outline.entries;
        let live = || (0..sections.len()).filter(|at| !sections[*at].skipped);
        let sound = || {
            entries
                .iter()
                .rev()
                .filter(|entry| !self.has_unclear_end(entry))
        };
        let in_use = sound()
            .find(|entry| sections[entry.section].title == name)
            .map(|entry| entry.section);
        let named = || live().skip(1).find(|at| sections[*at].title == name);
        let is_leaf = |at: &usize| sections.get(at + 1).is_none_or(|next| next.parent != *at);
        let unused = || {
            live()
                .skip(1)
                .find(is_leaf)
                .or(live().nth(1))
                .filter(|_| config.style != Style::Headings)
        };
        let section = in_use
            .or_else(named)
            .or(sound().next().map(|entry| entry.section))
            .or_else(unused)
            .unwrap_or(0);

        let last = sound()
            .find(|entry| entry.section == section)
            .or(sound().next());
        let without_entries = (section > 0 || sections[0].holds_list && sections.len() == 1)
            || config.style == Style::List;
        let as_item = last.map_or(without_entries, |entry| entry.level == LIST_ITEM_LEVEL);
        let mut places: Vec<_> = self.item_place(section).into_iter().collect();
        if let Some(place) = self.heading_place(section) {
            places.insert(if as_item { places.len() } else { 0 }, place);
        }
        // The top of a section is above any trouble in it.
        let top = |section: usize, line| InsertionPoint {
            section,
            line,
            prefix: "- [ ] ".into(),
            tight: false,
            gap: true,
        };
        if section > 0 {
            let under = sections[section].lines.start + 1;
            places.extend(
                [top(section, under)]
                    .into_iter()
                    .chain(self.heading_place(0)),
            );
        }
        places.push(top(0, self.document.body_start));
        places
    }

    /// After the last item that is directly in `section`, or else after the section's own text.
    fn item_place(&self, section: usize) -> Option<InsertionPoint> {
        let document = &self.document;
        let range = &self.outline.sections[section].lines;
        let first = range.start + usize::from(section > 0);
        let own = document
            .blocks
            .iter()
            .skip_while(|block| block.lines.start < first);
        let own: Vec<_> = own
            .take_while(|block| !matches!(block.kind, BlockKind::Heading(_)))
            .collect();
        let Some(at) = own
            .iter()
            .rposition(|block| block.kind == BlockKind::ListItem)
        else {
            // A board keeps its settings in a last comment, which must stay last.
            let text = own
                .iter()
                .rfind(|block| !document.first_line(block).starts_with("%%"));
            let line = text.map_or(first.max(document.body_start), |block| block.lines.end);
            return Some(InsertionPoint {
                section,
                line,
                prefix: "- [ ] ".into(),
                tight: false,
                gap: false,
            });
        };
        let model = document.first_line(own[at]);
        let (bullet, _) = title::bullet(model)?;
        let (number, mark) = bullet.split_at(bullet.len() - 1);
        let number = number
            .parse::<u32>()
            .map_or(String::new(), |number| (number + 1).to_string());
        let margin = &model[..model.len() - model.trim_start_matches(' ').len()];
        let prefix = format!(
            "{margin}{number}{mark} {}",
            if Title::of_list_item(model).has_checkbox {
                "[ ] "
            } else {
                ""
            }
        );
        let spaced = own[..at].last().is_some_and(|above| {
            above.kind == BlockKind::ListItem && above.lines.end < own[at].lines.start
        });
        Some(InsertionPoint {
            section,
            line: own[at].lines.end,
            prefix,
            tight: !spaced,
            gap: false,
        })
    }

    /// At the end of `section`, or above the entry where something is left unclosed.
    fn heading_place(&self, section: usize) -> Option<InsertionPoint> {
        let outline = &self.outline;
        let within = &self.outline.sections[section];
        let entries = || {
            outline
                .entries
                .iter()
                .filter(|entry| entry.section == section && entry.level < LIST_ITEM_LEVEL)
        };
        let children = outline
            .sections
            .iter()
            .skip(1)
            .filter(|child| child.parent == section)
            .map(|child| child.level);
        let level = entries()
            .map(|entry| entry.level)
            .chain(children)
            .min()
            .unwrap_or(within.level + 1);
        let open = entries().find(|entry| {
            self.document
                .unclosed
                .is_some_and(|line| line < entry.lines.end)
        });
        let line = self
            .document
            .lines
            .trim_blanks(open.map_or(within.lines.end, |entry| entry.lines.start));
        (level < LIST_ITEM_LEVEL).then(|| InsertionPoint {
            section,
            line,
            prefix: "#".repeat(level) + " ",
            tight: false,
            gap: false,
        })
    }

    fn with(&self, place: &InsertionPoint, entry: &str, config: &Config) -> String {
        let lines = &self.document.lines;
        let (above, below) = lines.text.split_at(lines.offset(place.line));
        let unended = place.line > 0 && !above.ends_with('\n');
        let blank_above = !place.tight
            && lines.all[..place.line]
                .last()
                .is_some_and(|line| !is_blank(line));
        let blank_below = !place.tight
            && lines
                .all
                .get(place.line)
                .is_some_and(|line| !is_blank(line));
        let blank = |wanted: bool| if wanted { "\n" } else { "" };
        let added = [blank(blank_above), entry, blank(blank_below)].concat();
        let count = added.matches('\n').count();
        let moved = |&(line, role): &(usize, Role)| {
            (
                if line < place.line {
                    line
                } else {
                    line + count
                },
                role,
            )
        };
        let mut roles: HashMap<_, _> = self.outline.roles.iter().map(moved).collect();
        roles.insert(place.line + usize::from(blank_above), Role::Entry);
        let added = [blank(unended), &added]
            .concat()
            .replace('\n', lines.ending());
        keep_roles(&[above, &added, below].concat(), &roles, config)
    }

    /// The item with `key`, if it can run and is all that sets this inbox apart from one with the `old` gist; and
    /// whether it reads without a warning.
    fn added(&self, key: &Key, old: &[(Key, bool)]) -> Option<(Item, bool)> {
        let mut gist = self.entry_keys();
        let at = gist
            .iter()
            .zip(old)
            .take_while(|(new, old)| new == old)
            .count();
        if at >= gist.len() || gist.remove(at).0 != *key || gist != old {
            return None;
        }
        let entry = &self.outline.entries[at];
        let mut problems = self.doubts("");
        let item = self.item("", entry, &mut problems).ok()?;
        Some((
            item,
            !problems
                .iter()
                .any(|problem| entry.lines.contains(&(problem.line - 1))),
        ))
    }
}
