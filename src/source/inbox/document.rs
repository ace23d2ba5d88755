//! An inbox as lines and top-level blocks.
//!
//! The markdown parser only decides where blocks start and end, and is given a normalised copy of
//! the lines for that. All text is read from the file itself.

use std::borrow::Cow;
use std::ops::Range;

use super::blocks::{self, Block};
use crate::source::lines::{ConflictMarker, Lines, is_blank};

/// Replaces a line that opens something and never closes it. It is a block that ends at once.
const INERT_LINE: &str = "<??>";

/// The lines and the blocks of an inbox.
pub struct Document<'a> {
    pub lines: Lines<'a>,
    /// The lines as the parser sees them.
    pub normalized: Vec<Cow<'a, str>>,
    pub blocks: Vec<Block>,
    /// The first line after any frontmatter.
    pub body_start: usize,
    /// The lines of each git conflict.
    pub conflicts: Vec<Range<usize>>,
    /// The line of a fence or a comment that never closes. What follows is parsed as if that line
    /// were not there.
    pub unclosed: Option<usize>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Self {
        let lines = Lines::new(text);
        let body_start = lines.frontmatter_end().map_or(0, |end| end + 1);
        let conflicts = lines.conflicts();

        let mut normalized: Vec<_> = lines
            .all
            .iter()
            .map(|line| normalize_spaces(line))
            .collect();
        normalized[..body_start].fill("".into());
        for line in conflicts.iter().flat_map(Range::clone) {
            if ConflictMarker::parse(lines.all[line]).is_some() {
                // As a rule, it ends the block above and starts none.
                normalized[line] = "***".into();
            }
        }
        let unclosed_comment = convert_obsidian_comments(&mut normalized);

        let mut parsed = blocks::parse(&normalized);
        let unclosed_block = parsed.unclosed;
        if let Some(line) = unclosed_block {
            normalized[line] = INERT_LINE.into();
            parsed = blocks::parse(&normalized);
        }

        Self {
            lines,
            normalized,
            blocks: parsed.blocks,
            body_start,
            conflicts,
            unclosed: unclosed_comment.into_iter().chain(unclosed_block).min(),
        }
    }

    pub fn first_line(&self, block: &Block) -> &'a str {
        self.lines.all[block.lines.start]
    }

    /// The line on which the block at `index` starts, or the number of lines if there is none.
    pub fn block_start(&self, index: usize) -> usize {
        self.blocks
            .get(index)
            .map_or(self.lines.len(), |block| block.lines.start)
    }

    pub fn has_unclosed_block_before(&self, line: usize) -> bool {
        self.unclosed.is_some_and(|unclosed| unclosed < line)
    }
}

/// Gives a line ordinary spaces in and after its bullet or `#` marks, and no carriage return that
/// could be taken for a line break.
fn normalize_spaces(line: &str) -> Cow<'_, str> {
    if is_blank(line) {
        return "".into();
    }

    let prefix_end = line.find(|c| !is_prefix_char(c)).unwrap_or(line.len());
    let (prefix, rest) = line.split_at(prefix_end);
    if prefix.contains(is_unusual_space) || rest.contains('\r') {
        (prefix.replace(is_unusual_space, " ") + &rest.replace('\r', " ")).into()
    } else {
        line.into()
    }
}

fn is_prefix_char(c: char) -> bool {
    c.is_whitespace() || c.is_ascii_digit() || "#-*+.)".contains(c)
}

fn is_unusual_space(c: char) -> bool {
    c.is_whitespace() && c != ' ' && c != '\t'
}

/// Turns `%%` comments that start at the margin into HTML comments. Returns the line of one that
/// never closes.
fn convert_obsidian_comments(lines: &mut [Cow<'_, str>]) -> Option<usize> {
    let mut index = 0;
    while let Some(line) = lines.get(index) {
        // Fences and HTML comments are skipped. If one never closes, it hides all the rest.
        if let Some(fence) = blocks::opening_fence(line) {
            index = find_below(lines, index, |line| closes_fence(line, fence))?;
        } else if line.starts_with("<!--") && !line.contains("-->") {
            index = find_below(lines, index, |line| line.contains("-->"))?;
        } else if let Some(rest) = line.strip_prefix("%%") {
            if rest.contains("%%") {
                lines[index] = "<!-- -->".into();
            } else if let Some(end) = find_below(lines, index, |line| line.contains("%%")) {
                lines[index..end].fill("<!--".into());
                lines[end] = "-->".into();
                index = end;
            } else {
                lines[index] = INERT_LINE.into();
                return Some(index);
            }
        }
        index += 1;
    }
    None
}

fn find_below(
    lines: &[Cow<'_, str>],
    index: usize,
    is_match: impl Fn(&str) -> bool,
) -> Option<usize> {
    (index + 1..lines.len()).find(|below| is_match(&lines[*below]))
}

fn closes_fence(line: &str, fence: &str) -> bool {
    let line = line.trim();
    line.starts_with(fence) && is_blank(line.trim_matches(['`', '~']))
}
