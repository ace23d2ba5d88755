//! Chooses where a new entry goes, and whether it is a heading or a list item, so that it follows
//! the style of the file.

use super::OutlinedInbox;
use super::blocks::{Block, BlockKind};
use super::outline::{Entry, LIST_ITEM_LEVEL, ROOT_SECTION};
use super::title::{self, Title};
use crate::model::config::Style;

const TASK_PREFIX: &str = "- [ ] ";

/// Where and how to write an entry.
pub struct InsertionPoint {
    /// The index of the section that it is in.
    pub section: usize,
    /// The line before which the entry goes.
    pub line: usize,
    /// What comes before the title, such as `## ` or `- [ ] `.
    pub prefix: String,
    pub spacing: Spacing,
}

/// What sets a new entry apart from its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spacing {
    /// Nothing, as in a tight list.
    Tight,
    BlankLines,
    /// Blank lines, and a separator that keeps the text below from becoming part of the entry.
    Separated,
}

impl InsertionPoint {
    fn task(section: usize, line: usize, spacing: Spacing) -> Self {
        Self {
            section,
            line,
            prefix: TASK_PREFIX.to_owned(),
            spacing,
        }
    }

    pub fn is_heading(&self) -> bool {
        self.prefix.starts_with('#')
    }

    /// How far the text under the title must be indented.
    pub fn text_indent(&self) -> usize {
        match title::split_bullet(&self.prefix) {
            Some((_, after_bullet)) => self.prefix.len() - after_bullet.len() + 1,
            None => 0,
        }
    }
}

/// Lists the points at which to try a new entry for the section `section_title`, the best first.
pub(super) fn candidates(
    inbox: &OutlinedInbox,
    section_title: &str,
    style: Style,
) -> Vec<InsertionPoint> {
    let section = choose_section(inbox, section_title, style);
    let list_item = as_list_item(inbox, section);
    let heading = as_heading(inbox, section);

    let mut points = Vec::new();
    if prefers_list_item(inbox, section, style) {
        points.extend(list_item);
        points.extend(heading);
    } else {
        points.extend(heading);
        points.extend(list_item);
    }

    // The top of a section is above any unclosed fence or conflict in it.
    if section != ROOT_SECTION {
        let below_heading = inbox.outline.sections[section].lines.start + 1;
        points.push(InsertionPoint::task(
            section,
            below_heading,
            Spacing::Separated,
        ));
        points.extend(as_heading(inbox, ROOT_SECTION));
    }
    let top = inbox.document.body_start;
    points.push(InsertionPoint::task(ROOT_SECTION, top, Spacing::Separated));
    points
}

/// The entries whose extent is clear, from the last to the first.
fn clear_entries_from_end<'a>(inbox: &'a OutlinedInbox) -> impl Iterator<Item = &'a Entry> {
    let entries = inbox.outline.entries.iter().rev();
    entries.filter(|entry| !inbox.has_unclear_end(entry))
}

/// The section with the wanted title, or else the one in use, or else the first that could be.
fn choose_section(inbox: &OutlinedInbox, wanted_title: &str, style: Style) -> usize {
    let sections = &inbox.outline.sections;
    let usable: Vec<_> = (1..sections.len())
        .filter(|index| !sections[*index].is_skipped)
        .collect();

    if let Some(entry) =
        clear_entries_from_end(inbox).find(|entry| inbox.section_title(entry) == wanted_title)
    {
        return entry.section;
    }
    if let Some(index) = usable
        .iter()
        .find(|index| sections[**index].title == wanted_title)
    {
        return *index;
    }
    if let Some(entry) = clear_entries_from_end(inbox).next() {
        return entry.section;
    }
    if style == Style::Headings {
        return ROOT_SECTION;
    }

    let first_leaf = usable.iter().find(|index| {
        sections
            .get(**index + 1)
            .is_none_or(|next| next.parent != **index)
    });
    first_leaf
        .or(usable.first())
        .copied()
        .unwrap_or(ROOT_SECTION)
}

/// Whether the last entry in `section`, or else in the file, is a list item.
fn prefers_list_item(inbox: &OutlinedInbox, section: usize, style: Style) -> bool {
    let last_entry = clear_entries_from_end(inbox)
        .find(|entry| entry.section == section)
        .or_else(|| clear_entries_from_end(inbox).next());
    if let Some(entry) = last_entry {
        return entry.is_list_item();
    }

    let is_bare_list = matches!(&inbox.outline.sections[..], [root] if root.has_list);
    section != ROOT_SECTION || is_bare_list || style == Style::List
}

/// The point after the last list item that is directly in `section`, or else after the section's
/// own text.
fn as_list_item(inbox: &OutlinedInbox, section: usize) -> Option<InsertionPoint> {
    let document = &inbox.document;
    let first_line = match section {
        ROOT_SECTION => document.body_start,
        _ => inbox.outline.sections[section].lines.start + 1,
    };
    let blocks: Vec<&Block> = document
        .blocks
        .iter()
        .skip_while(|block| block.lines.start < first_line)
        .take_while(|block| !matches!(block.kind, BlockKind::Heading(_)))
        .collect();

    let Some(index) = blocks
        .iter()
        .rposition(|block| block.kind == BlockKind::ListItem)
    else {
        // A board keeps its settings in a last comment, which must stay last.
        let last_text = blocks
            .iter()
            .rfind(|block| !document.first_line(block).starts_with("%%"));
        let line = last_text.map_or(first_line, |block| block.lines.end);
        return Some(InsertionPoint::task(section, line, Spacing::BlankLines));
    };

    let last_item = blocks[index];
    let is_loose_list = blocks[..index].last().is_some_and(|above| {
        above.kind == BlockKind::ListItem && above.lines.end < last_item.lines.start
    });
    Some(InsertionPoint {
        section,
        line: last_item.lines.end,
        prefix: next_item_prefix(document.first_line(last_item))?,
        spacing: if is_loose_list {
            Spacing::BlankLines
        } else {
            Spacing::Tight
        },
    })
}

/// The margin, bullet or number, and checkbox of the list item that would follow `item_line`.
fn next_item_prefix(item_line: &str) -> Option<String> {
    let margin = &item_line[..item_line.len() - item_line.trim_start_matches(' ').len()];
    let checkbox = if Title::of_list_item(item_line).has_checkbox {
        "[ ] "
    } else {
        ""
    };

    let (bullet, _) = title::split_bullet(item_line)?;
    let (number, sign) = bullet.split_at(bullet.len() - 1);
    let prefix = match number.parse::<u32>() {
        Ok(number) => format!("{margin}{}{sign} {checkbox}", number + 1),
        Err(_) => format!("{margin}{sign} {checkbox}"),
    };
    Some(prefix)
}

/// The point at the end of `section`, or above the entry in which something is left unclosed.
fn as_heading(inbox: &OutlinedInbox, section: usize) -> Option<InsertionPoint> {
    let OutlinedInbox { document, outline } = inbox;
    let parent = &outline.sections[section];
    let headings: Vec<_> = outline
        .entries
        .iter()
        .filter(|entry| entry.section == section && !entry.is_list_item())
        .collect();
    let subsections = outline
        .sections
        .iter()
        .skip(1)
        .filter(|other| other.parent == section);

    let level = headings
        .iter()
        .map(|entry| entry.level)
        .chain(subsections.map(|subsection| subsection.level))
        .min()
        .unwrap_or(parent.level + 1);
    if level >= LIST_ITEM_LEVEL {
        return None;
    }

    let unclosed = headings
        .iter()
        .find(|entry| document.has_unclosed_block_before(entry.lines.end));
    let end = unclosed.map_or(parent.lines.end, |entry| entry.lines.start);
    Some(InsertionPoint {
        section,
        line: document.lines.trim_blanks(end),
        prefix: "#".repeat(level) + " ",
        spacing: Spacing::BlankLines,
    })
}
