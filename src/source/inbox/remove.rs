//! Removes entries from an inbox. What is left reads as it did, and no byte of it changes.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::blocks::{self, Block, BlockKind};
use super::document::Document;
use super::outline::Entry;
use super::{OutlinedInbox, keep_roles, markers};
use crate::model::config::Config;
use crate::model::stored::Key;
use crate::source::lines::Lines;

/// Returns `text` without the entries that [`super::read`] gives these keys.
///
/// An entry that a git conflict or an unclosed fence touches stays.
pub fn remove(text: &str, keys: &HashSet<Key>, config: &Config) -> String {
    let inbox = OutlinedInbox::parse(text, config);
    let mut cuts = Vec::new();
    let mut kept = Vec::new();
    let mut first_sections = HashMap::new();

    for (entry, identity) in inbox.outline.entries.iter().zip(inbox.identities()) {
        let key = inbox.distinct_key(entry, identity.key.clone(), &mut first_sections);
        if keys.contains(&key) && !identity.has_unclear_end {
            add_cut(&mut cuts, entry, &inbox.document);
        } else {
            kept.push(identity);
        }
    }
    if cuts.is_empty() {
        return text.to_owned();
    }

    for separators in [Separators::WhereNeeded, Separators::Everywhere] {
        let edited = apply_cuts(&inbox, &cuts, separators, config);
        if OutlinedInbox::parse(&edited, config).identities() == kept {
            return edited;
        }
    }
    // Leaving an entry in does less harm than changing another.
    text.to_owned()
}

/// Neighbouring entries that are removed together.
struct Cut {
    first_block: usize,
    lines: Range<usize>,
}

/// Which cuts get a separator in their place.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Separators {
    WhereNeeded,
    Everywhere,
}

/// Adds a cut for `entry`, or extends the last one if only blank lines are between them.
fn add_cut(cuts: &mut Vec<Cut>, entry: &Entry, document: &Document) {
    let lines = &document.lines;
    let mut cut = Cut {
        first_block: entry.blocks.start,
        lines: entry.lines.clone(),
    };
    if let Some(last) = cuts.pop_if(|last| lines.skip_blanks(last.lines.end) == entry.lines.start) {
        cut.first_block = last.first_block;
        cut.lines.start = last.lines.start;
    }

    // A rule under a list closes the list, so it goes with the last of the items.
    let block_above = document.blocks[..cut.first_block].last();
    let list_remains = block_above.is_some_and(|block| block.kind == BlockKind::ListItem);
    let next = lines.skip_blanks(cut.lines.end);
    if entry.is_list_item() && !list_remains && markers::is_rule(lines.get(next)) {
        cut.lines.end = next + 1;
    }
    cuts.push(cut);
}

/// Returns the inbox's text without the cuts, and with every heading's role kept.
fn apply_cuts(
    inbox: &OutlinedInbox,
    cuts: &[Cut],
    separators: Separators,
    config: &Config,
) -> String {
    let lines = &inbox.document.lines;
    let mut copy = PartialCopy::new(lines);
    let mut resume = 0;

    for cut in cuts {
        copy.keep(resume..cut.lines.start);
        resume = resume_line(lines, cut);
        if separators == Separators::Everywhere || needs_separator(&inbox.document, cut, resume) {
            copy.add_line(markers::SEPARATOR);
            resume = cut.lines.end;
        }
    }
    copy.keep(resume..lines.len());

    let roles = inbox.outline.roles.iter();
    let roles: HashMap<_, _> = roles
        .filter_map(|(line, role)| Some((copy.new_lines[*line]?, *role)))
        .collect();
    keep_roles(&copy.text, &roles, config)
}

/// The first line to keep after `cut`. The blank lines below it go too, unless they are all that
/// separates its neighbours.
fn resume_line(lines: &Lines, cut: &Cut) -> usize {
    let next = lines.skip_blanks(cut.lines.end);
    let has_text_above =
        cut.lines.start > 0 && lines.trim_blanks(cut.lines.start) == cut.lines.start;
    let has_text_below = next < lines.len();

    if has_text_above && has_text_below {
        cut.lines.end
    } else {
        next
    }
}

/// A copy of some of a text's lines, which knows where each of them ended up.
struct PartialCopy<'a> {
    original: &'a Lines<'a>,
    text: String,
    line_count: usize,
    /// For each line of the original that was kept, its number in the copy.
    new_lines: Vec<Option<usize>>,
}

impl<'a> PartialCopy<'a> {
    fn new(original: &'a Lines<'a>) -> Self {
        let byte_order_mark = &original.text[..original.offset(0)];
        Self {
            original,
            text: byte_order_mark.to_owned(),
            line_count: 0,
            new_lines: vec![None; original.len()],
        }
    }

    fn keep(&mut self, lines: Range<usize>) {
        self.text += self.original.slice(lines.clone());
        for line in lines {
            self.new_lines[line] = Some(self.line_count);
            self.line_count += 1;
        }
    }

    fn add_line(&mut self, line: &str) {
        self.text += line;
        self.text += self.original.ending();
        self.line_count += 1;
    }
}

/// Whether the blocks on either side of `cut` would be read differently if the text went on at the
/// line `resume`.
fn needs_separator(document: &Document, cut: &Cut, resume: usize) -> bool {
    if cut.lines.start == 0 {
        // At the top of the file, these would become frontmatter and a byte-order mark.
        let first_line = document.lines.get(resume);
        return first_line.trim_end() == "---" || first_line.starts_with('\u{feff}');
    }

    let Some(before) = document.blocks[..cut.first_block].last() else {
        return false;
    };
    let after_index = document
        .blocks
        .partition_point(|block| block.lines.start < resume);
    let after = document.blocks.get(after_index);

    let lines = &document.normalized;
    let above = &lines[before.lines.start..cut.lines.start];
    let below = &lines[resume..after.map_or(lines.len(), |block| block.lines.end)];
    let joined = blocks::parse(&[above, below].concat()).blocks;

    let mut expected = vec![shape(before, before.lines.start)];
    if let Some(after) = after {
        expected.push(shape(after, resume - above.len()));
    }
    !joined.iter().map(|block| shape(block, 0)).eq(expected)
}

/// A block's kind, and its lines counted from the line `origin`.
fn shape(block: &Block, origin: usize) -> (BlockKind, Range<usize>) {
    (
        block.kind,
        block.lines.start - origin..block.lines.end - origin,
    )
}
