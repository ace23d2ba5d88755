//! Which headings are sections and which blocks are entries. Every heading rule of `docs/inbox.md` is in
//! [`Walk::role`] or, where it needs the whole file, in [`Walk::settle`].

use std::collections::HashSet;
use std::ops::Range;

use super::blocks::{Block, BlockKind, Document};
use super::content;
use super::title::{self, Title, TitleState};
use crate::model::config::{Config, Style};
use crate::source::{lines, options};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Entry,
    Section,
}

/// A reading that the person may not have meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ambiguity {
    BulletsAsText,
    BulletsAsEntries,
    LoneEntryWithList,
    NameOverProse,
    NoTitle,
    CustomBox,
    PartlyStruck,
}

pub struct Section {
    pub title: String,
    /// 0 for the file itself, which is the first section.
    pub level: usize,
    pub parent: usize,
    /// From its heading to the next of its level or higher.
    pub lines: Range<usize>,
    pub skipped: bool,
    pub holds_list: bool,
}

/// The level of a list item: below every heading.
pub const LIST_ITEM_LEVEL: usize = 7;

pub struct Entry {
    pub title: String,
    pub section: usize,
    pub level: usize,
    pub blocks: Range<usize>,
    /// Without trailing blank lines.
    pub lines: Range<usize>,
}

#[derive(Default)]
pub struct Outline {
    pub sections: Vec<Section>,
    /// In file order.
    pub entries: Vec<Entry>,
    /// The blocks that are neither skipped nor part of an entry.
    pub loose_blocks: Vec<usize>,
    pub ambiguities: Vec<(usize, Ambiguity)>,
    /// The line and role of each heading that the rules were asked about.
    pub roles: Vec<(usize, Role)>,
    /// Those that need a marker to have the role that they were given.
    pub needs_marker: Vec<(usize, Role)>,
}

impl Outline {
    /// `given` may dictate the role of the heading on a line.
    pub fn new(
        document: &Document<'_>,
        config: &Config,
        given: &dyn Fn(usize) -> Option<Role>,
    ) -> Self {
        let lines = 0..document.lines.len();
        let file = Section {
            title: String::new(),
            level: 0,
            parent: 0,
            lines,
            skipped: false,
            holds_list: false,
        };
        let mut walk = OutlineBuilder {
            document,
            given,
            style: config.style,
            skipped: config
                .skip_sections
                .iter()
                .map(|name| comparable(name))
                .collect(),
            several: document
                .blocks
                .iter()
                .filter(|block| block.kind == BlockKind::Heading(1))
                .nth(1)
                .is_some(),
            open: 0,
            empty: Vec::new(),
            outline: Self {
                sections: vec![file],
                ..Self::default()
            },
        };
        let mut at = 0;
        while let Some(block) = document.blocks.get(at) {
            at = match block.kind {
                BlockKind::Heading(level) => walk.heading(at, level),
                _ => walk.block(at),
            };
        }
        walk.settle()
    }
}

/// A section's name as `skip_sections` compares it. One made only of emoji is taken as it stands.
fn comparable(name: &str) -> String {
    Some(title::slug(name))
        .filter(|words| !words.is_empty())
        .unwrap_or_else(|| name.trim().to_owned())
}

struct OutlineBuilder<'a> {
    document: &'a Document<'a>,
    given: &'a dyn Fn(usize) -> Option<Role>,
    style: Style,
    skipped: Vec<String>,
    /// Whether there are several level-1 headings.
    several: bool,
    /// The innermost section so far.
    open: usize,
    /// Headings with nothing under them, which wait for their siblings to be known.
    empty: Vec<Entry>,
    outline: Outline,
}

impl OutlineBuilder<'_> {
    /// Takes the heading that is block `at`, and returns the next block to look at.
    fn heading(&mut self, at: usize, level: usize) -> usize {
        let blocks = &self.document.blocks;
        let line = blocks[at].lines.start;
        while self.outline.sections[self.open].level >= level {
            self.open = self.outline.sections[self.open].parent;
        }
        let ends =
            |block: &Block| matches!(block.kind, BlockKind::Heading(other) if other <= level);
        let end = (at + 1..blocks.len())
            .find(|next| ends(&blocks[*next]))
            .unwrap_or(blocks.len());
        let end_line = blocks
            .get(end)
            .map_or(self.document.lines.len(), |block| block.lines.start);
        let title = Title::of_heading(self.document.lines.all[line]);
        let lines = line..self.document.lines.trim_blanks(end_line);
        let entry = Entry {
            title: title.text.to_string(),
            section: self.open,
            level,
            blocks: at..end,
            lines,
        };
        if self.outline.sections[self.open].skipped || !self.is_live(&title, &entry.lines) {
            self.open = self.add_section(entry, true);
            return at + 1;
        }
        let name = comparable(&title.text);
        let skipped = self.skipped.contains(&name);
        match self
            .role(&entry, skipped || title::names_a_list(&name))
            .map(|role| self.decide(line, role))
        {
            Some(Role::Section) => {
                self.open = self.add_section(entry, skipped);
                return at + 1;
            }
            Some(Role::Entry) => self.outline.entries.push(entry),
            None => self.empty.push(entry),
        }
        end
    }

    fn block(&mut self, at: usize) -> usize {
        let block = &self.document.blocks[at];
        let mut section = self.open;
        while block.kind == BlockKind::ListItem && !self.outline.sections[section].holds_list {
            self.outline.sections[section].holds_list = true;
            section = self.outline.sections[section].parent;
        }
        if self.outline.sections[self.open].skipped {
            return at + 1;
        }
        let title = (block.kind == BlockKind::ListItem)
            .then(|| Title::of_list_item(self.document.first_line(block)));
        match title.filter(|title| self.is_live(title, &block.lines)) {
            Some(title) => {
                let title = title.text.into_owned();
                let lines = block.lines.clone();
                self.outline.entries.push(Entry {
                    title,
                    section: self.open,
                    level: LIST_ITEM_LEVEL,
                    blocks: at..at + 1,
                    lines,
                });
            }
            None => self.outline.loose_blocks.push(at),
        }
        at + 1
    }

    fn is_live(&mut self, title: &Title<'_>, lines: &Range<usize>) -> bool {
        let (live, doubt) = match title.state {
            TitleState::Closed => (false, None),
            TitleState::Custom => (false, Some(Ambiguity::CustomBox)),
            _ if title.text.is_empty() => (false, (lines.len() > 1).then_some(Ambiguity::NoTitle)),
            TitleState::PartlyStruck => (true, Some(Ambiguity::PartlyStruck)),
            TitleState::Open => (true, None),
        };
        self.outline
            .ambiguities
            .extend(doubt.map(|doubt| (lines.start, doubt)));
        live
    }

    /// `None` if it depends on the heading's siblings.
    fn role(&mut self, heading: &Entry, names_a_list: bool) -> Option<Role> {
        let document = self.document;
        let under = &document.blocks[heading.blocks.start + 1..heading.blocks.end];
        let directly = under.first().filter(|block| block.kind != BlockKind::Code);
        match directly.map(|block| document.first_line(block)) {
            Some(line) if content::is_marker(line, "section") => return Some(Role::Section),
            Some(line) if content::is_marker(line, "entry") || content::is_processed_line(line) => {
                return Some(Role::Entry);
            }
            _ if self.style == Style::Headings && heading.level == 1 => return Some(Role::Entry),
            _ if self.style != Style::Auto => return Some(Role::Section),
            _ if names_a_list => {
                let has =
                    |wanted: fn(&BlockKind) -> bool| under.iter().any(|block| wanted(&block.kind));
                if heading.level == 1
                    && has(|kind| *kind == BlockKind::Prose)
                    && !has(|kind| matches!(kind, BlockKind::ListItem | BlockKind::Heading(_)))
                {
                    self.outline
                        .ambiguities
                        .push((heading.lines.start, Ambiguity::NameOverProse));
                }
                return Some(Role::Section);
            }
            _ => {}
        }
        let first = under
            .iter()
            .find(|block| !matches!(block.kind, BlockKind::Comment | BlockKind::Rule));
        let item = first
            .filter(|block| block.kind == BlockKind::ListItem)
            .map(|block| document.first_line(block));
        // `- priority: 1` belongs to the heading; it is no work of its own.
        let item = item
            .filter(|line| options::parse_line(line).is_none_or(|(_, value)| value.contains(' ')));
        if item.is_some_and(|line| Title::of_list_item(line).has_checkbox) {
            return Some(Role::Section);
        }
        let top = heading.level == 1;
        let (role, doubt) = match first {
            _ if top && self.several => (Role::Entry, item.map(|_| Ambiguity::BulletsAsText)),
            _ if item.is_some() => (Role::Section, top.then_some(Ambiguity::BulletsAsEntries)),
            Some(Block {
                kind: BlockKind::Heading(_),
                ..
            }) => (Role::Section, None),
            Some(_) => {
                let is_list = |b: &Block| {
                    b.kind == BlockKind::ListItem
                        && options::parse_line(document.first_line(b)).is_none()
                };
                (
                    Role::Entry,
                    (top && under.iter().any(is_list)).then_some(Ambiguity::LoneEntryWithList),
                )
            }
            None => return None,
        };
        self.outline
            .ambiguities
            .extend(doubt.map(|doubt| (heading.lines.start, doubt)));
        Some(role)
    }

    fn decide(&mut self, line: usize, by_rule: Role) -> Role {
        let role = (self.given)(line).unwrap_or(by_rule);
        self.outline.roles.push((line, role));
        if role != by_rule {
            self.outline.needs_marker.push((line, role));
        }
        role
    }

    fn add_section(&mut self, heading: Entry, skipped: bool) -> usize {
        let Entry {
            title,
            level,
            section: parent,
            ..
        } = heading;
        let next = self.document.blocks.get(heading.blocks.end);
        let lines =
            heading.lines.start..next.map_or(self.document.lines.len(), |block| block.lines.start);
        self.outline.sections.push(Section {
            title,
            level,
            parent,
            lines,
            skipped,
            holds_list: false,
        });
        self.outline.sections.len() - 1
    }

    fn settle(mut self) -> Outline {
        let with_lists = self
            .outline
            .sections
            .iter()
            .filter(|section| section.holds_list);
        let boards: HashSet<_> = with_lists
            .map(|section| (section.parent, section.level))
            .collect();
        for heading in std::mem::take(&mut self.empty) {
            let by_rule = if boards.contains(&(heading.section, heading.level)) {
                Role::Section
            } else {
                Role::Entry
            };
            match self.decide(heading.lines.start, by_rule) {
                Role::Section => drop(self.add_section(heading, false)),
                Role::Entry => self.outline.entries.push(heading),
            }
        }
        let mut outline = self.outline;
        // Only beside level-1 entries does such a heading look like one. First in the file, it is the file's title.
        let first = outline.roles.first().map(|(line, _)| *line);
        let is_title = |line: usize| {
            Some(line) == first
                && outline
                    .sections
                    .iter()
                    .any(|one| one.lines.start == line && one.level == 1 && !one.skipped)
        };
        let among_entries = outline.entries.iter().any(|entry| entry.level == 1);
        outline.ambiguities.retain(|(line, doubt)| {
            *doubt != Ambiguity::NameOverProse || among_entries && !is_title(*line)
        });
        outline.entries.sort_by_key(|entry| entry.lines.start);
        outline.needs_marker.sort_by_key(|(line, _)| *line);
        for entry in &mut outline.entries {
            stop_before_conflict(self.document, entry);
        }
        outline
    }
}

/// Gives `entry` a conflict that starts at its end only if one side of the conflict would continue it.
fn stop_before_conflict(document: &Document<'_>, entry: &mut Entry) {
    let all = &document.lines.all;
    let next = document
        .conflicts
        .partition_point(|conflict| conflict.start < entry.lines.start);
    let Some(conflict) = document.conflicts.get(next) else {
        return;
    };
    if conflict.start > document.lines.skip_blanks(entry.lines.end) {
        return;
    }
    let starts_anew = |line: &str| match title::heading(line) {
        Some((level, _)) => level <= entry.level,
        None => {
            entry.level == LIST_ITEM_LEVEL
                && title::bullet(line).is_some()
                && !line.starts_with(char::is_whitespace)
        }
    };
    let mut at_side = false;
    let mut continues = false;
    for (at, line) in all
        .iter()
        .enumerate()
        .skip(conflict.start)
        .filter(|(_, line)| !lines::is_blank(line))
    {
        match lines::conflict_marker(line).filter(|_| at < conflict.end) {
            Some(marker) => at_side |= marker != b'>',
            None => continues |= std::mem::take(&mut at_side) && !starts_anew(line),
        }
        if at >= conflict.end {
            break;
        }
    }
    if continues {
        entry.lines.end = entry.lines.end.max(conflict.start + 1);
    } else if entry.lines.end == conflict.start + 1 {
        entry.lines.end = document.lines.trim_blanks(conflict.start);
    }
}
