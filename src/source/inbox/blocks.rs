//! A file's top-level blocks, by line. The markdown parser only decides where blocks start and end; every word is
//! read from the file itself.

use std::borrow::Cow;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::title;
use crate::base::limits;
use crate::source::lines::{self, Lines, is_blank};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// Only `#` headings: text above `---` is far more often prose with a rule under it.
    Heading(usize),
    ListItem,
    Rule,
    Comment,
    Html,
    Code,
    Quote,
    Prose,
}

/// What keeps a block from being read with confidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    TooDeep,
    /// A fence in a list item that only the end of the item closes.
    OpenFence,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub kind: BlockKind,
    /// Without trailing blank lines.
    pub lines: Range<usize>,
    pub defect: Option<(Defect, usize)>,
}

/// Shown to the parser in place of a line that opens what never closes: a block of its own that ends at once.
const INERT: &str = "<??>";

pub struct Document<'a> {
    pub lines: Lines<'a>,
    /// The lines as the parser is shown them.
    pub normalized: Vec<Cow<'a, str>>,
    pub blocks: Vec<Block>,
    /// The first line after any frontmatter.
    pub body_start: usize,
    pub conflicts: Vec<Range<usize>>,
    /// The line of a fence or comment that never closes. What follows is parsed as if it were not there.
    pub unclosed: Option<usize>,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a str) -> Self {
        let lines = Lines::new(text);
        let start = lines.frontmatter_end().map_or(0, |end| end + 1);
        let conflicts = lines.conflicts();
        let mut view: Vec<_> = lines.all.iter().map(|line| plain_spaces(line)).collect();
        view[..start].fill("".into());
        for at in conflicts
            .iter()
            .flat_map(Range::clone)
            .filter(|at| lines::conflict_marker(lines.all[*at]).is_some())
        {
            view[at] = "***".into();
        }
        let open_comment = hide_obsidian_comments(&mut view);
        let (mut blocks, open_block) = parse(&view);
        if let Some(line) = open_block {
            view[line] = INERT.into();
            blocks = parse(&view).0;
        }
        let unclosed = open_comment.into_iter().chain(open_block).min();
        Self {
            lines,
            normalized: view,
            blocks,
            body_start: start,
            conflicts,
            unclosed,
        }
    }

    pub fn first_line(&self, block: &Block) -> &'a str {
        self.lines.all[block.lines.start]
    }
}

/// `line` with ordinary spaces in and after its marker, and no carriage return to be taken for a line break.
fn plain_spaces(line: &str) -> Cow<'_, str> {
    if is_blank(line) {
        return "".into();
    }
    let in_marker = |c: char| c.is_whitespace() || c.is_ascii_digit() || "#-*+.)".contains(c);
    let (marker, rest) = line.split_at(line.find(|c| !in_marker(c)).unwrap_or(line.len()));
    let odd = |c: char| c.is_whitespace() && c != ' ' && c != '\t';
    if marker.contains(odd) || rest.contains('\r') {
        (marker.replace(odd, " ") + &rest.replace('\r', " ")).into()
    } else {
        line.into()
    }
}

/// Turns `%%` comments that start at the margin into HTML ones. Returns the line of one that never closes.
fn hide_obsidian_comments(view: &mut [Cow<'_, str>]) -> Option<usize> {
    let mut at = 0;
    while let Some(line) = view.get(at) {
        let below = |closes: &dyn Fn(&str) -> bool| {
            (at + 1..view.len()).find(|below| closes(&view[*below]))
        };
        if let Some(fence) = opening_fence(line) {
            at = below(&|line| {
                line.trim_start().starts_with(fence)
                    && is_blank(line.trim().trim_matches(['`', '~']))
            })?;
        } else if line.starts_with("<!--") && !line.contains("-->") {
            at = below(&|line| line.contains("-->"))?;
        } else if line
            .strip_prefix("%%")
            .is_some_and(|rest| rest.contains("%%"))
        {
            view[at] = "<!-- -->".into();
        } else if line.starts_with("%%") {
            let Some(end) = below(&|line| line.contains("%%")) else {
                view[at] = INERT.into();
                return Some(at);
            };
            view[at..end].fill("<!--".into());
            view[end] = "-->".into();
            at = end;
        }
        at += 1;
    }
    None
}

/// The backticks or tildes with which `line` opens a fence.
pub fn opening_fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let (fence, info) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (fence.len() >= 3 && !(mark == '`' && info.contains('`'))).then_some(fence)
}

/// The blocks of `view`, and the first line of the last one if it would swallow whatever came after it.
pub fn parse(view: &[Cow<'_, str>]) -> (Vec<Block>, Option<usize>) {
    let mut source = String::new();
    let mut starts = Vec::with_capacity(view.len() + 1);
    for line in view {
        starts.push(source.len());
        source.extend([line, "\n"]);
    }
    starts.push(source.len());
    // Only a block that is still open can keep this from being a heading.
    source += "\n# end\n";
    let line_of = |offset: usize| starts.partition_point(|start| *start <= offset) - 1;
    let lines_of = |range: &Range<usize>| {
        let text = &source[range.clone()];
        let first = line_of(range.end - text.trim_start().len());
        first..(line_of(range.start + text.trim_end().len().saturating_sub(1)) + 1).min(view.len())
    };

    let mut blocks: Vec<Block> = Vec::new();
    let mut depth = 0;
    let mut nesting = 0;
    let mut text_end = 0;
    for (event, range) in Parser::new(&source).into_offset_iter() {
        let mut flaw = None;
        match &event {
            // Lists are see-through: their items are the blocks.
            Event::Start(Tag::List(_)) | Event::End(TagEnd::List(_)) => {}
            Event::Start(_) | Event::Rule if depth == 0 && range.start >= starts[view.len()] => {
                return (blocks, None);
            }
            Event::Rule if depth == 0 => blocks.push(Block {
                kind: BlockKind::Rule,
                lines: lines_of(&range),
                defect: flaw,
            }),
            Event::Start(tag) => {
                if depth == 0 {
                    let lines = lines_of(&range);
                    blocks.push(Block {
                        kind: kind(tag, &view[lines.start], lines.len()),
                        lines,
                        defect: flaw,
                    });
                }
                depth += 1;
                nesting += usize::from(matches!(tag, Tag::Item | Tag::BlockQuote(_)));
                if nesting > limits::MAX_NESTING {
                    flaw = Some((Defect::TooDeep, line_of(range.start)));
                }
                let fenced = matches!(tag, Tag::CodeBlock(CodeBlockKind::Fenced(_)));
                text_end = if fenced {
                    starts[line_of(range.start) + 1]
                } else {
                    0
                };
            }
            Event::Text(_) if text_end > 0 => text_end = range.end,
            Event::End(tag) => {
                depth -= 1;
                nesting -= usize::from(matches!(tag, TagEnd::Item | TagEnd::BlockQuote(_)));
                if depth > 0
                    && text_end > 0
                    && is_blank(source.get(text_end..range.end).unwrap_or(""))
                {
                    let in_item = blocks
                        .last()
                        .is_some_and(|block| block.kind == BlockKind::ListItem);
                    flaw = in_item.then(|| (Defect::OpenFence, line_of(range.start)));
                }
                text_end = 0;
            }
            _ => {}
        }
        if let Some(block) = blocks.last_mut() {
            block.defect = block.defect.or(flaw);
        }
    }
    let open = blocks.last().map(|block| block.lines.start);
    (blocks, open)
}

fn kind(tag: &Tag<'_>, line: &str, lines: usize) -> BlockKind {
    match tag {
        Tag::Heading { .. } if lines == 1 => {
            title::heading(line).map_or(BlockKind::Prose, |(level, _)| BlockKind::Heading(level))
        }
        Tag::Item => BlockKind::ListItem,
        Tag::HtmlBlock if line.trim_start().starts_with("<!--") => BlockKind::Comment,
        Tag::HtmlBlock => BlockKind::Html,
        Tag::CodeBlock(_) => BlockKind::Code,
        Tag::BlockQuote(_) => BlockKind::Quote,
        _ => BlockKind::Prose,
    }
}
