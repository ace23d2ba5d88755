//! Finds the top-level markdown blocks in some lines.

use std::borrow::Cow;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::title;
use crate::base::limits::MAX_NESTING;
use crate::source::lines::is_blank;

/// Follows the lines that are parsed. Only a block that is still open can keep this from being a
/// heading.
const SENTINEL: &str = "\n# end\n";

/// A top-level block. A list is not one, but each of its items is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub kind: BlockKind,
    /// Without trailing blank lines.
    pub lines: Range<usize>,
    /// The first defect in it.
    pub defect: Option<Defect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// A `#` heading, with its level. Text above `---` is prose, since it is far more often meant
    /// as a paragraph with a rule under it.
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
    /// Lists and quotes are nested too deeply.
    TooDeep { line: usize },
    /// A fence in a list item is closed only by the end of the item.
    OpenFence { line: usize },
}

/// The result of [`parse`].
pub struct ParsedBlocks {
    pub blocks: Vec<Block>,
    /// The first line of the last block, if that would swallow whatever came after it.
    pub unclosed: Option<usize>,
}

/// Parses lines as markdown.
pub fn parse(lines: &[Cow<'_, str>]) -> ParsedBlocks {
    let source = JoinedLines::new(lines);
    let mut collector = BlockCollector {
        source: &source,
        blocks: Vec::new(),
        depth: 0,
        nesting: 0,
        code_end: None,
    };

    for (event, bytes) in Parser::new(&source.text).into_offset_iter() {
        match event {
            Event::Start(Tag::List(_)) | Event::End(TagEnd::List(_)) => {}
            Event::Start(_) | Event::Rule
                if collector.depth == 0 && source.is_in_sentinel(bytes.start) =>
            {
                return ParsedBlocks {
                    blocks: collector.blocks,
                    unclosed: None,
                };
            }
            Event::Start(tag) => collector.on_start(&tag, bytes),
            Event::End(tag) => collector.on_end(tag, bytes),
            Event::Rule => collector.on_rule(bytes),
            Event::Text(_) => collector.on_text(bytes),
            _ => {}
        }
    }

    let unclosed = collector.blocks.last().map(|block| block.lines.start);
    ParsedBlocks {
        blocks: collector.blocks,
        unclosed,
    }
}

/// The backticks or tildes with which `line` opens a fence.
pub fn opening_fence(line: &str) -> Option<&str> {
    let sign = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let info = line.trim_start_matches(sign);
    let fence = &line[..line.len() - info.len()];

    let is_code_span = sign == '`' && info.contains('`');
    (fence.len() >= 3 && !is_code_span).then_some(fence)
}

/// Lines and the sentinel as one text, with the way back from bytes to lines.
struct JoinedLines<'a> {
    lines: &'a [Cow<'a, str>],
    text: String,
    /// The byte offset of each line, and of the sentinel.
    offsets: Vec<usize>,
}

impl<'a> JoinedLines<'a> {
    fn new(lines: &'a [Cow<'a, str>]) -> Self {
        let mut text = String::new();
        let mut offsets = Vec::with_capacity(lines.len() + 1);
        for line in lines {
            offsets.push(text.len());
            text += line;
            text.push('\n');
        }

        offsets.push(text.len());
        text += SENTINEL;
        Self {
            lines,
            text,
            offsets,
        }
    }

    fn is_in_sentinel(&self, offset: usize) -> bool {
        offset >= self.offsets[self.lines.len()]
    }

    fn line_at(&self, offset: usize) -> usize {
        self.offsets.partition_point(|start| *start <= offset) - 1
    }

    /// The lines that some bytes cover, without outer blank lines.
    fn lines_at(&self, bytes: &Range<usize>) -> Range<usize> {
        let text = &self.text[bytes.clone()];
        let first = self.line_at(bytes.end - text.trim_start().len());
        let last = self.line_at(bytes.start + text.trim_end().len().saturating_sub(1));
        first..self.lines.len().min(last + 1)
    }
}

/// Builds blocks from the parser's events.
struct BlockCollector<'a> {
    source: &'a JoinedLines<'a>,
    blocks: Vec<Block>,
    /// How many tags are open, lists aside.
    depth: usize,
    /// How many list items and quotes are open.
    nesting: usize,
    /// Inside a fence: the byte at which its code so far ends.
    code_end: Option<usize>,
}

impl BlockCollector<'_> {
    fn on_start(&mut self, tag: &Tag<'_>, bytes: Range<usize>) {
        if self.depth == 0 {
            let lines = self.source.lines_at(&bytes);
            let kind = block_kind(tag, &self.source.lines[lines.start], lines.len());
            self.blocks.push(Block {
                kind,
                lines,
                defect: None,
            });
        }
        self.depth += 1;

        if matches!(tag, Tag::Item | Tag::BlockQuote(_)) {
            self.nesting += 1;
        }
        if self.nesting > MAX_NESTING {
            let line = self.source.line_at(bytes.start);
            self.add_defect(Defect::TooDeep { line });
        }

        let is_fence = matches!(tag, Tag::CodeBlock(CodeBlockKind::Fenced(_)));
        self.code_end = is_fence.then(|| self.source.offsets[self.source.line_at(bytes.start) + 1]);
    }

    fn on_text(&mut self, bytes: Range<usize>) {
        if let Some(code_end) = &mut self.code_end {
            *code_end = bytes.end;
        }
    }

    fn on_end(&mut self, tag: TagEnd, bytes: Range<usize>) {
        self.depth -= 1;
        if matches!(tag, TagEnd::Item | TagEnd::BlockQuote(_)) {
            self.nesting -= 1;
        }

        let Some(code_end) = self.code_end.take() else {
            return;
        };
        let closing_fence = self.source.text.get(code_end..bytes.end).unwrap_or("");
        let is_in_list_item = self
            .blocks
            .last()
            .is_some_and(|block| block.kind == BlockKind::ListItem);
        if is_in_list_item && is_blank(closing_fence) {
            let line = self.source.line_at(bytes.start);
            self.add_defect(Defect::OpenFence { line });
        }
    }

    fn on_rule(&mut self, bytes: Range<usize>) {
        if self.depth == 0 {
            self.blocks.push(Block {
                kind: BlockKind::Rule,
                lines: self.source.lines_at(&bytes),
                defect: None,
            });
        }
    }

    fn add_defect(&mut self, defect: Defect) {
        if let Some(block) = self.blocks.last_mut() {
            block.defect.get_or_insert(defect);
        }
    }
}

fn block_kind(tag: &Tag<'_>, first_line: &str, line_count: usize) -> BlockKind {
    match tag {
        Tag::Heading { .. } if line_count == 1 => match title::split_heading(first_line) {
            Some((level, _)) => BlockKind::Heading(level),
            None => BlockKind::Prose,
        },
        Tag::Item => BlockKind::ListItem,
        Tag::HtmlBlock if first_line.trim_start().starts_with("<!--") => BlockKind::Comment,
        Tag::HtmlBlock => BlockKind::Html,
        Tag::CodeBlock(_) => BlockKind::Code,
        Tag::BlockQuote(_) => BlockKind::Quote,
        _ => BlockKind::Prose,
    }
}
