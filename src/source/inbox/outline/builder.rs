//! Decides which headings of an inbox are sections and which blocks are entries.
//!
//! The heading rules of `docs/inbox.md` are in [`OutlineBuilder::role_by_rules`] and the functions
//! that it calls. Those that need the whole file are in [`OutlineBuilder::finish`].

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::conflicts::adjust_end_at_conflict;
use super::{Ambiguity, Entry, HeadingRole, LIST_ITEM_LEVEL, Outline, ROOT_SECTION, Section};
use crate::model::config::{Config, Style};
use crate::source::inbox::blocks::{Block, BlockKind};
use crate::source::inbox::document::Document;
use crate::source::inbox::markers;
use crate::source::inbox::title::{self, Title, TitleState};
use crate::source::options;

/// Builds an [`Outline`] from a document's blocks, in order.
pub struct OutlineBuilder<'a> {
    document: &'a Document<'a>,
    forced_roles: &'a HashMap<usize, HeadingRole>,
    style: Style,
    /// The comparable names of the sections to skip.
    skipped_names: HashSet<String>,
    has_several_top_headings: bool,
    /// The index of the innermost section so far.
    current_section: usize,
    /// Headings with nothing under them, whose roles depend on their siblings.
    empty_headings: Vec<Entry>,
    outline: Outline,
}

impl<'a> OutlineBuilder<'a> {
    pub fn new(
        document: &'a Document<'a>,
        config: &Config,
        forced_roles: &'a HashMap<usize, HeadingRole>,
    ) -> Self {
        let root = Section {
            title: String::new(),
            level: 0,
            parent: ROOT_SECTION,
            lines: 0..document.lines.len(),
            is_skipped: false,
            has_list: false,
        };
        let top_headings = document
            .blocks
            .iter()
            .filter(|block| block.kind == BlockKind::Heading(1));

        Self {
            document,
            forced_roles,
            style: config.style,
            skipped_names: config
                .skip_sections
                .iter()
                .map(|name| comparable_name(name))
                .collect(),
            has_several_top_headings: top_headings.count() > 1,
            current_section: ROOT_SECTION,
            empty_headings: Vec::new(),
            outline: Outline {
                sections: vec![root],
                ..Outline::default()
            },
        }
    }

    /// Adds the heading that is block `index`, and returns the index of the next block to add.
    pub fn add_heading(&mut self, index: usize, level: usize) -> usize {
        while self.outline.sections[self.current_section].level >= level {
            self.current_section = self.outline.sections[self.current_section].parent;
        }

        let document = self.document;
        let line = document.block_start(index);
        let end = heading_end(&document.blocks, index, level);
        let title = Title::of_heading(document.lines.all[line]);
        let heading = Entry {
            title: title.text.to_string(),
            section: self.current_section,
            level,
            blocks: index..end,
            lines: line..document.lines.trim_blanks(document.block_start(end)),
        };

        if self.is_skipping() || !self.may_run(&title, &heading.lines) {
            self.enter_section(Section {
                is_skipped: true,
                ..self.section_of(heading)
            });
            return index + 1;
        }

        let name = comparable_name(&title.text);
        let is_skipped = self.skipped_names.contains(&name);
        let Some(role) = self.role_by_rules(&heading, &name) else {
            self.empty_headings.push(heading);
            return end;
        };

        match self.assign_role(line, role) {
            HeadingRole::Section => {
                self.enter_section(Section {
                    is_skipped,
                    ..self.section_of(heading)
                });
                index + 1
            }
            HeadingRole::Entry => {
                self.outline.entries.push(heading);
                end
            }
        }
    }

    /// Adds a block that is not a heading, and is directly in the current section.
    pub fn add_block(&mut self, index: usize) {
        let block = &self.document.blocks[index];
        if block.kind == BlockKind::ListItem {
            self.mark_has_list();
        }
        if self.is_skipping() {
            return;
        }

        if block.kind == BlockKind::ListItem {
            let title = Title::of_list_item(self.document.first_line(block));
            if self.may_run(&title, &block.lines) {
                self.outline.entries.push(Entry {
                    title: title.text.into_owned(),
                    section: self.current_section,
                    level: LIST_ITEM_LEVEL,
                    blocks: index..index + 1,
                    lines: block.lines.clone(),
                });
                return;
            }
        }
        self.outline.loose_blocks.push(index);
    }

    /// Notes a list in the current section and in those that hold it.
    fn mark_has_list(&mut self) {
        let sections = &mut self.outline.sections;
        let mut index = self.current_section;
        while !sections[index].has_list {
            sections[index].has_list = true;
            index = sections[index].parent;
        }
    }

    fn is_skipping(&self) -> bool {
        self.outline.sections[self.current_section].is_skipped
    }

    /// Whether a title lets its `lines` run. Notes an ambiguity if that is not plain to see.
    fn may_run(&mut self, title: &Title<'_>, lines: &Range<usize>) -> bool {
        match title.state {
            TitleState::Closed => false,
            TitleState::Custom => {
                self.note(lines.start, Ambiguity::CustomCheckbox);
                false
            }
            _ if title.text.is_empty() => {
                if lines.len() > 1 {
                    self.note(lines.start, Ambiguity::NoTitle);
                }
                false
            }
            TitleState::PartlyStruck => {
                self.note(lines.start, Ambiguity::PartlyStruck);
                true
            }
            TitleState::Open => true,
        }
    }

    fn note(&mut self, line: usize, ambiguity: Ambiguity) {
        self.outline.ambiguities.push((line, ambiguity));
    }

    /// The role of a heading whose comparable name is `name`, or `None` if that depends on its
    /// siblings.
    fn role_by_rules(&mut self, heading: &Entry, name: &str) -> Option<HeadingRole> {
        let below = &self.document.blocks[heading.blocks.start + 1..heading.blocks.end];
        if let Some(role) = self.role_by_marker(below) {
            return Some(role);
        }

        match self.style {
            Style::Headings if heading.level == 1 => return Some(HeadingRole::Entry),
            Style::Headings | Style::List => return Some(HeadingRole::Section),
            Style::Auto => {}
        }

        if self.skipped_names.contains(name) || title::names_a_list(name) {
            if heading.level == 1 && is_only_prose(below) {
                self.note(heading.lines.start, Ambiguity::ListNameOverProse);
            }
            return Some(HeadingRole::Section);
        }
        self.role_by_content(heading, below)
    }

    /// The role that the line under a heading gives it.
    fn role_by_marker(&self, below: &[Block]) -> Option<HeadingRole> {
        let block = below
            .first()
            .filter(|block| block.kind != BlockKind::Code)?;
        let line = self.document.first_line(block);

        if markers::is_marker(line, "section") {
            Some(HeadingRole::Section)
        } else if markers::is_marker(line, "entry") || markers::is_processed_line(line) {
            Some(HeadingRole::Entry)
        } else {
            None
        }
    }

    /// Guesses a heading's role from the blocks below it.
    fn role_by_content(&mut self, heading: &Entry, below: &[Block]) -> Option<HeadingRole> {
        let line = heading.lines.start;
        let is_top = heading.level == 1;
        let first = below
            .iter()
            .find(|block| !matches!(block.kind, BlockKind::Comment | BlockKind::Rule));
        let first_bullet = first.and_then(|block| self.bullet_title(block));

        if first_bullet
            .as_ref()
            .is_some_and(|title| title.has_checkbox)
        {
            return Some(HeadingRole::Section);
        }
        if is_top && self.has_several_top_headings {
            if first_bullet.is_some() {
                self.note(line, Ambiguity::BulletsAsText);
            }
            return Some(HeadingRole::Entry);
        }
        if first_bullet.is_some() {
            if is_top {
                self.note(line, Ambiguity::BulletsAsEntries);
            }
            return Some(HeadingRole::Section);
        }
        if matches!(first?.kind, BlockKind::Heading(_)) {
            return Some(HeadingRole::Section);
        }

        if is_top
            && below
                .iter()
                .any(|block| self.is_bullet_without_option(block))
        {
            self.note(line, Ambiguity::LoneEntryWithList);
        }
        Some(HeadingRole::Entry)
    }

    /// The title of a block that could be an entry. `- priority: 1` belongs to its heading instead.
    fn bullet_title(&self, block: &Block) -> Option<Title<'a>> {
        if block.kind != BlockKind::ListItem {
            return None;
        }
        let line = self.document.first_line(block);
        let is_option = options::parse_line(line).is_some_and(|(_, value)| !value.contains(' '));
        (!is_option).then(|| Title::of_list_item(line))
    }

    fn is_bullet_without_option(&self, block: &Block) -> bool {
        block.kind == BlockKind::ListItem
            && options::parse_line(self.document.first_line(block)).is_none()
    }

    /// Records and returns the role of the heading on `line`. A forced role beats the rules.
    fn assign_role(&mut self, line: usize, by_rules: HeadingRole) -> HeadingRole {
        let role = self.forced_roles.get(&line).copied().unwrap_or(by_rules);
        self.outline.roles.push((line, role));
        if role != by_rules {
            self.outline.needs_marker.push((line, role));
        }
        role
    }

    fn section_of(&self, heading: Entry) -> Section {
        Section {
            title: heading.title,
            level: heading.level,
            parent: heading.section,
            lines: heading.lines.start..self.document.block_start(heading.blocks.end),
            is_skipped: false,
            has_list: false,
        }
    }

    fn enter_section(&mut self, section: Section) {
        self.current_section = self.outline.sections.len();
        self.outline.sections.push(section);
    }

    /// Applies the rules that need the whole file.
    pub fn finish(mut self) -> Outline {
        self.add_empty_headings();
        self.drop_harmless_list_names();

        let mut outline = self.outline;
        outline.entries.sort_by_key(|entry| entry.lines.start);
        outline.needs_marker.sort_by_key(|(line, _)| *line);
        for entry in &mut outline.entries {
            adjust_end_at_conflict(self.document, entry);
        }
        outline
    }

    /// An empty heading is a section if a sibling has a list, as on a board with an empty column.
    fn add_empty_headings(&mut self) {
        let with_list = self
            .outline
            .sections
            .iter()
            .filter(|section| section.has_list);
        let boards: HashSet<_> = with_list
            .map(|section| (section.parent, section.level))
            .collect();

        for heading in std::mem::take(&mut self.empty_headings) {
            let is_on_board = boards.contains(&(heading.section, heading.level));
            let role = if is_on_board {
                HeadingRole::Section
            } else {
                HeadingRole::Entry
            };
            match self.assign_role(heading.lines.start, role) {
                HeadingRole::Section => self.outline.sections.push(self.section_of(heading)),
                HeadingRole::Entry => self.outline.entries.push(heading),
            }
        }
    }

    /// A list's name above prose looks like an entry only beside level-1 entries, and not where it
    /// is the file's title.
    fn drop_harmless_list_names(&mut self) {
        let title_line = self.file_title_line();
        let has_top_entries = self.outline.entries.iter().any(|entry| entry.level == 1);

        self.outline.ambiguities.retain(|(line, ambiguity)| {
            *ambiguity != Ambiguity::ListNameOverProse
                || (has_top_entries && Some(*line) != title_line)
        });
    }

    /// The line of the first heading, if that is a level-1 section that is not skipped.
    fn file_title_line(&self) -> Option<usize> {
        let (line, _) = *self.outline.roles.first()?;
        let mut sections = self.outline.sections.iter();
        sections
            .any(|section| section.lines.start == line && section.level == 1 && !section.is_skipped)
            .then_some(line)
    }
}

/// A section's name as `skip_sections` compares it. One made only of emoji is taken as it is.
fn comparable_name(name: &str) -> String {
    let slug = title::slug(name);
    if slug.is_empty() {
        name.trim().to_owned()
    } else {
        slug
    }
}

/// The index of the first block that is not under the heading at `index`.
fn heading_end(blocks: &[Block], index: usize, level: usize) -> usize {
    (index + 1..blocks.len())
        .find(|next| matches!(blocks[*next].kind, BlockKind::Heading(other) if other <= level))
        .unwrap_or(blocks.len())
}

fn is_only_prose(blocks: &[Block]) -> bool {
    let has_prose = blocks.iter().any(|block| block.kind == BlockKind::Prose);
    let has_entries = blocks
        .iter()
        .any(|block| matches!(block.kind, BlockKind::ListItem | BlockKind::Heading(_)));
    has_prose && !has_entries
}
