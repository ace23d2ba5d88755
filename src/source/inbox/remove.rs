//! Taking entries out. What is left reads as it did, and no byte of it changes.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::blocks::{self, Block, BlockKind};
use super::outline::{Entry, LIST_ITEM_LEVEL};
use super::{Inbox, content, keep_roles};
use crate::model::config::Config;
use crate::model::stored::Key;

/// `text` without the entries that have these keys. One that a conflict or an unclosed fence touches stays.
pub fn remove(text: &str, keys: &HashSet<Key>, config: &Config) -> String {
    let inbox = Inbox::new(text, config);
    let mut cuts = Vec::new();
    let mut kept = Vec::new();
    for (entry, (key, entangled)) in inbox.outline.entries.iter().zip(inbox.entry_keys()) {
        if keys.contains(&key) && !entangled {
            inbox.add_cut(&mut cuts, entry);
        } else {
            kept.push((key, entangled));
        }
    }
    if cuts.is_empty() {
        return text.to_owned();
    }
    let attempt = |gaps: bool| {
        Some(inbox.without(&cuts, gaps, config))
            .filter(|new| Inbox::new(new, config).entry_keys() == kept)
    };
    // Leaving an entry in does less harm than changing another.
    attempt(false)
        .or_else(|| attempt(true))
        .unwrap_or_else(|| text.to_owned())
}

/// Neighbouring entries that go together.
struct Cut {
    first_block: usize,
    lines: Range<usize>,
}

impl Inbox<'_> {
    fn add_cut(&self, cuts: &mut Vec<Cut>, entry: &Entry) {
        let lines = &self.document.lines;
        let blocks = &self.document.blocks;
        let mut cut = Cut {
            first_block: entry.blocks.start,
            lines: entry.lines.clone(),
        };
        if let Some(last) =
            cuts.pop_if(|last| lines.skip_blanks(last.lines.end) == entry.lines.start)
        {
            (cut.first_block, cut.lines.start) = (last.first_block, last.lines.start);
        }
        // A rule under a list closes the list, so it goes with the last item to go.
        let list_remains = blocks[..cut.first_block]
            .last()
            .is_some_and(|block| block.kind == BlockKind::ListItem);
        let next = lines.skip_blanks(cut.lines.end);
        if entry.level == LIST_ITEM_LEVEL
            && !list_remains
            && lines
                .all
                .get(next)
                .is_some_and(|line| content::is_rule(line))
        {
            cut.lines.end = next + 1;
        }
        cuts.push(cut);
    }

    fn without(&self, cuts: &[Cut], gaps: bool, config: &Config) -> String {
        let lines = &self.document.lines;
        let mut text = lines.text[..lines.offset(0)].to_owned();
        // For each line of the old text that stays, its number in the new.
        let mut moved = vec![None; lines.len()];
        let mut copied = 0;
        let mut count = 0;
        for cut in cuts.iter().map(Some).chain([None]) {
            let until = cut.map_or(lines.len(), |cut| cut.lines.start);
            text += lines.slice(copied..until);
            for line in &mut moved[copied..until] {
                (*line, count) = (Some(count), count + 1);
            }
            let Some(cut) = cut else { break };
            // The blank lines below go too, unless they are all that parts the neighbours.
            let next = lines.skip_blanks(cut.lines.end);
            let parting = until > 0 && lines.trim_blanks(until) == until && next < lines.len();
            copied = if parting { cut.lines.end } else { next };
            if gaps || self.needs_gap(cut, copied) {
                text.extend([content::SEPARATOR, lines.ending()]);
                (copied, count) = (cut.lines.end, count + 1);
            }
        }
        let roles = self
            .outline
            .roles
            .iter()
            .filter_map(|(line, role)| Some((moved[*line]?, *role)));
        keep_roles(&text, &roles.collect::<HashMap<_, _>>(), config)
    }

    /// Whether the blocks on either side of `cut` would read otherwise if the text went on at line `resume`.
    fn needs_gap(&self, cut: &Cut, resume: usize) -> bool {
        let document = &self.document;
        let view = &self.document.normalized;
        if cut.lines.start == 0 {
            let first = document.lines.all.get(resume);
            return first
                .is_some_and(|line| line.trim_end() == "---" || line.starts_with('\u{feff}'));
        }
        let Some(before) = document.blocks[..cut.first_block].last() else {
            return false;
        };
        let after = document.blocks.get(
            document
                .blocks
                .partition_point(|block| block.lines.start < resume),
        );
        let above = &view[before.lines.start..cut.lines.start];
        let below = &view[resume..after.map_or(view.len(), |block| block.lines.end)];
        let shape = |block: &Block, shift: usize| {
            (block.kind, block.lines.start - shift, block.lines.len())
        };
        let expected = [
            Some(shape(before, before.lines.start)),
            after.map(|block| shape(block, resume - above.len())),
        ];
        let joined = blocks::parse(&[above, below].concat()).0;
        !joined
            .iter()
            .map(|block| shape(block, 0))
            .eq(expected.into_iter().flatten())
    }
}
