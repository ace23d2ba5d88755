//! Reduces markdown to what it says.

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Parser, Tag, TagEnd};
use unicode_normalization::UnicodeNormalization;

use super::markers::{self, Marker};
use super::tables::{Row, TableRows};
use super::{definitions, split_comments};

/// The scripts from here on are written without spaces, so a line may be broken anywhere.
const FIRST_CJK: char = '\u{2e80}';

/// What a text says, as one string. Control characters stand for its structure.
#[derive(Default)]
pub struct Content {
    pub said: String,
    /// Each label, with its position in `said`.
    pub labels: String,
    /// Those of them that stand where no editor puts one.
    pub inline_labels: String,
    /// Text that has not been split into words yet.
    prose: String,
    /// The code or the HTML of the block that is open.
    block: Option<String>,
}

impl Content {
    const OPEN: char = '\u{2}';
    const CLOSE: char = '\u{3}';
    const ITEM_START: &str = "\u{2}item \u{3}";

    pub fn parse(markdown: &str) -> Self {
        let mut content = Self::default();
        let tables = TableRows::find(markdown);
        let parser = Parser::new(markdown);
        let has_definitions = parser.reference_definitions().iter().next().is_some();

        let mut text_end = 0;
        for (event, range) in parser.into_offset_iter() {
            let row = tables.at(range.start).filter(|_| content.block.is_none());
            match (event, row) {
                (Event::Text(_), Some(Row::Delimiter)) => {}
                (Event::Text(text), Some(Row::Cells)) => content.prose += &text.replace('|', " "),
                (Event::Text(text), None) if content.block.is_none() => {
                    // The parser skips the backslash of an escape.
                    let (before, from_here) = markdown.split_at(range.start);
                    if text_end < range.start
                        && let Some(before) = before.strip_suffix('\\')
                        && !is_formatters_escape(before, from_here)
                    {
                        content.prose.push('\\');
                    }
                    content.prose += &text;
                    text_end = range.end;
                }
                (event, _) => content.add_event(event),
            }
        }

        if has_definitions {
            let unused = definitions::unused(markdown);
            if !unused.is_empty() {
                content.add_block("definitions", &unused);
            }
        }
        content.finish()
    }

    /// The same as [`Self::parse`] for a text without markup, and much faster.
    pub fn of_plain_text(text: &str) -> Self {
        let content = Self {
            prose: format!("\n{text}"),
            ..Self::default()
        };
        content.finish()
    }

    fn add_event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) => {
                *self.block.as_mut().unwrap_or(&mut self.prose) += &text;
            }
            Event::InlineHtml(html) => self.prose += &split_comments(&html).0.concat(),
            Event::Code(code) => self.add_exact("code", &code),
            _ => self.prose.push('\n'),
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Emphasis => self.prose += "*",
            Tag::Strong => self.prose += "**",
            Tag::Link {
                link_type: LinkType::Autolink | LinkType::Email,
                ..
            } => {}
            Tag::Link {
                dest_url, title, ..
            } => self.add_exact("link", &format!("{dest_url} {title}")),
            Tag::Image {
                dest_url, title, ..
            } => self.add_exact("image", &format!("{dest_url} {title}")),
            Tag::Item => self.add_block("item", ""),
            Tag::BlockQuote(_) => self.add_block("quote", ""),
            Tag::HtmlBlock => self.block = Some(String::new()),
            Tag::CodeBlock(CodeBlockKind::Indented) => self.block = Some("\n".to_owned()),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => self.block = Some(format!("{info}\n")),
            _ => self.prose.push('\n'),
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis => self.prose += "*",
            TagEnd::Strong => self.prose += "**",
            TagEnd::Link | TagEnd::Image => {}
            TagEnd::Item | TagEnd::BlockQuote(_) => self.add_block("end", ""),
            TagEnd::HtmlBlock => {
                let html = self.block.take().unwrap_or_default();
                self.prose += &format!("\n{}\n", split_comments(&html).0.concat());
            }
            TagEnd::CodeBlock => {
                let code = self.block.take().unwrap_or_default();
                let lines: Vec<_> = code.lines().map(str::trim_end).collect();
                self.add_block("block", &lines.join("\n"));
            }
            _ => self.prose.push('\n'),
        }
    }

    /// Adds something exact that stands between two lines.
    fn add_block(&mut self, kind: &str, text: &str) {
        self.prose.push('\n');
        self.add_exact(kind, text);
        self.prose.push('\n');
    }

    /// Adds something in which every character counts.
    fn add_exact(&mut self, kind: &str, text: &str) {
        self.end_prose();
        let exact = format!("{}{kind} {text}{}", Self::OPEN, Self::CLOSE);
        self.said.extend(exact.nfc());
    }

    /// The prose may begin or end within a line, beside code or a link.
    fn end_prose(&mut self) {
        let prose = std::mem::take(&mut self.prose);
        for (index, line) in prose.split_inclusive('\n').enumerate() {
            self.add_line(line, index > 0);
        }
    }

    fn add_line(&mut self, line: &str, is_from_start: bool) {
        let words: Vec<_> = line.split_whitespace().collect();
        let mut next = 0;

        while next < words.len() {
            let rest = &words[next..];
            let is_first = is_from_start && next == 0;
            let is_last = line.ends_with('\n') && rest.len() == 1;

            let Some((marker, length)) = markers::at_start(rest, is_first, is_last) else {
                self.add_word(rest[0]);
                next += 1;
                continue;
            };

            let label = format!("{} {} ", self.said.len(), rest[..length].join(" "));
            if marker != Marker::Generated {
                self.labels += &label;
            }
            if marker == Marker::InlineLabel {
                self.inline_labels += &label;
            }
            next += length;
        }
    }

    fn add_word(&mut self, word: &str) {
        // Formatters write a ticked box in lower case.
        let is_ticked_box = word == "[X]" && self.said.ends_with(Self::ITEM_START);
        let word = if is_ticked_box { "[x]" } else { word };

        if takes_space(self.said.chars().next_back()) && takes_space(word.chars().next()) {
            self.said.push(' ');
        }

        if word.is_ascii() {
            self.said += without_final_punctuation(word);
        } else {
            self.said += without_final_punctuation(&word.nfc().collect::<String>());
        }
    }

    fn finish(mut self) -> Self {
        self.prose.push('\n');
        self.end_prose();
        self
    }
}

/// Whether a formatter may have put a backslash between these texts. Any other is the user's, as in
/// a pattern or a Windows path.
fn is_formatters_escape(before: &str, escaped: &str) -> bool {
    let is_at_margin = || {
        let is_prefix = |c: char| c.is_ascii_digit() || matches!(c, ' ' | '\t' | '>');
        before.trim_end_matches(is_prefix).ends_with('\n')
    };
    escaped.starts_with(['*', '_', '[', ']', '<', '>', '#', '`', '~', '&', '\\'])
        || (escaped.starts_with(['-', '+', '=', '.', ')']) && is_at_margin())
}

/// Whether a space beside this character counts. A linter moves those beside emphasis marks.
fn takes_space(neighbour: Option<char>) -> bool {
    neighbour.is_some_and(|c| c != '*' && c < FIRST_CJK)
}

/// A linter takes these off a heading. Any word may have ended the title before it was wrapped.
fn without_final_punctuation(word: &str) -> &str {
    let bare = word.trim_end_matches(['.', ':', '!']);
    let is_factorial = word.contains('!') && bare.bytes().all(|byte| byte.is_ascii_digit());
    if bare.ends_with(char::is_alphanumeric) && !is_factorial {
        bare
    } else {
        word
    }
}
