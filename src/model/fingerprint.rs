//! A hash of what an item says, which stays the same when only its markup changes.
//!
//! It is made from the markdown parser's events. Words, code, the targets of links and the nesting
//! of lists count. Line breaks, escapes, the choice of markup and an editor's markers do not.

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::stored::Item;
use crate::base::text;

/// Shorter words after a `^` are exponents or versions, and not Obsidian's block ids.
const MIN_BLOCK_ID_BYTES: usize = 5;
/// The scripts from here on are written without spaces, so a line may be broken anywhere.
const FIRST_CJK: char = '\u{2e80}';

/// What an editor writes before a value of its own: Logseq's properties, and the creation date and
/// the id of Obsidian Tasks in both of its formats.
const MARKER_LABELS: [&str; 6] = ["id::", "collapsed::", "➕", "🆔", "[created::", "[id::"];

/// The same for all the ways to write one item, wherever it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub(super) u64);

impl Fingerprint {
    pub fn of(item: &Item) -> Self {
        if item.is_design() {
            // An earlier release stored no digest, and such a design is known only by its key.
            let digest = item.hints.file_digest.as_deref();
            return Self::hash("design", digest.unwrap_or(item.key.as_str()));
        }

        Self::of_entry(&item.title, &item.text, item.hints.starts_with_code)
    }

    pub fn of_entry(title: &str, text: &str, starts_with_code: bool) -> Self {
        // A formatter may wrap a title into the text, so the two are read as one paragraph. The
        // first word keeps a title such as "1. Plan" from being read as a list.
        let gap = if starts_with_code { "\n\n" } else { "\n" };
        Self::of_markdown(&["Title ", title, gap, text].concat())
    }

    pub(super) fn of_markdown(markdown: &str) -> Self {
        let mut content = Content::default();
        if is_plain(markdown) {
            content.add_words(markdown);
        } else {
            Parser::new(markdown).for_each(|event| content.add_event(event));
        }
        Self::hash("entry", &content.finish())
    }

    fn hash(kind: &str, content: &str) -> Self {
        let digits = text::digest(&[kind, content]);
        Self(u64::from_str_radix(&digits, 16).unwrap_or_default())
    }
}

/// Whether the parser would find nothing but paragraphs of text.
fn is_plain(markdown: &str) -> bool {
    !markdown.contains(['\\', '`', '*', '_', '[', '<', '&', '\r', '\0'])
        && markdown
            .lines()
            .all(|line| line.chars().next().is_none_or(char::is_alphabetic))
}

/// What a text says, as one string. Control characters stand for its structure.
#[derive(Default)]
struct Content {
    said: String,
    /// Text that has not been split into words yet.
    prose: String,
    /// The code or the HTML of the block that is open.
    block: Option<String>,
}

impl Content {
    const OPEN: char = '\u{2}';
    const CLOSE: char = '\u{3}';

    fn add_event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) => {
                *self.block.as_mut().unwrap_or(&mut self.prose) += &text;
            }
            Event::InlineHtml(html) => self.prose += &split_comments(&html).0.concat(),
            Event::Code(code) => self.add_exact("code", &code),
            _ => self.prose.push(' '),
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
            Tag::Item => self.add_exact("item", ""),
            Tag::BlockQuote(_) => self.add_exact("quote", ""),
            Tag::HtmlBlock => self.block = Some(String::new()),
            Tag::CodeBlock(CodeBlockKind::Indented) => self.block = Some("\n".to_owned()),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => self.block = Some(format!("{info}\n")),
            _ => self.prose.push(' '),
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis => self.prose += "*",
            TagEnd::Strong => self.prose += "**",
            TagEnd::Link | TagEnd::Image => {}
            TagEnd::Item | TagEnd::BlockQuote(_) => self.add_exact("end", ""),
            TagEnd::HtmlBlock => {
                let html = self.block.take().unwrap_or_default();
                self.prose += &format!(" {} ", split_comments(&html).0.concat());
            }
            TagEnd::CodeBlock => {
                let code = self.block.take().unwrap_or_default();
                let lines: Vec<_> = code.lines().map(str::trim_end).collect();
                self.add_exact("block", &lines.join("\n"));
            }
            _ => self.prose.push(' '),
        }
    }

    /// Adds something in which every character counts.
    fn add_exact(&mut self, kind: &str, text: &str) {
        self.end_prose();
        self.said += &format!("{}{kind} {text}{}", Self::OPEN, Self::CLOSE);
    }

    fn end_prose(&mut self) {
        let prose = std::mem::take(&mut self.prose);
        self.add_words(&prose);
    }

    fn add_words(&mut self, prose: &str) {
        // A table is read as its words, whether or not its formatter knows tables.
        let mut words = prose
            .split(|c: char| c.is_whitespace() || c == '|')
            .filter(|word| !word.chars().all(|c| matches!(c, '-' | ':')))
            .peekable();

        while let Some(word) = words.next() {
            let is_label = MARKER_LABELS.contains(&word);
            if is_label && words.next_if(|value| is_marker_value(value)).is_some() {
                continue;
            }
            if is_block_id(word) {
                continue;
            }

            if takes_space(self.said.chars().next_back()) && takes_space(word.chars().next()) {
                self.said.push(' ');
            }
            self.said += without_final_punctuation(word);
        }
    }

    fn finish(mut self) -> String {
        self.end_prose();
        if self.said.is_ascii() {
            self.said
        } else {
            self.said.nfc().collect()
        }
    }
}

/// Whether a space beside this character counts. A linter moves those beside emphasis marks.
fn takes_space(neighbour: Option<char>) -> bool {
    neighbour.is_some_and(|c| c != '*' && c < FIRST_CJK)
}

/// A linter takes these off a heading. Any word may have ended the title before it was wrapped.
fn without_final_punctuation(word: &str) -> &str {
    let bare = word.trim_end_matches(['.', ':', '!']);
    if bare.ends_with(char::is_alphanumeric) {
        bare
    } else {
        word
    }
}

fn is_marker_value(word: &str) -> bool {
    let value = word.strip_suffix(']').unwrap_or(word);
    value
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

/// Whether `word` is one of Obsidian's block ids, such as `^abc123`, and no pattern such as
/// `^import`.
pub fn is_block_id(word: &str) -> bool {
    let Some(id) = word.strip_prefix('^') else {
        return false;
    };
    let is_word = id.bytes().all(|byte| byte.is_ascii_alphabetic())
        && !id.bytes().all(|byte| byte.is_ascii_hexdigit());

    id.len() >= MIN_BLOCK_ID_BYTES
        && !is_word
        && id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Splits `text` into what is outside its HTML comments, and what is inside each.
pub fn split_comments(text: &str) -> (Vec<&str>, Vec<&str>) {
    let mut outside = Vec::new();
    let mut comments = Vec::new();
    let mut rest = text;
    while let Some((before, opened)) = rest.split_once("<!--")
        && let Some((comment, after)) = opened.split_once("-->")
    {
        outside.push(before);
        comments.push(comment);
        rest = after;
    }
    outside.push(rest);
    (outside, comments)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markup_and_markers_do_not_count() {
        for (one, other) in [
            ("Do *not* touch the API", "Do _not_ touch\nthe API"),
            ("See __init__.py", "See **init**.py"),
            ("a_b [[c]] &copy; 2 * 3", "a\\_b \\[[c]\\] © 2 \\* 3"),
            ("One  \ntwo", "One\\\ntwo"),
            ("T\n+ a\n    1) b\n    2) c", "T\n\n- a\n\n  1. b\n  1. c"),
            ("T\n\nSub\n---\ntext\n***", "T\n\n## Sub\n\ntext\n\n______"),
            ("T\n~~~sh\nls  *\n~~~", "T\n\n````sh\nls  *\n````"),
            ("T\n\n    a  b", "T\n\n```\na  b\n```"),
            (
                "T\n\na|b\n-|:-:\n1|2",
                "T\n\n| a | b |\n|---|:-:|\n| 1 | 2 |",
            ),
            ("At http://a.b/c_d, ok", "At <http://a.b/c_d>, ok"),
            ("[a](<b> 'c')", "[a][r]\n\n[r]: b \"c\""),
            ("T\n> a\nb", "T\n\n> a b"),
            ("Fix it.\nNow", "Fix it\nNow"),
            ("地図に潮汐を", "地図に\n潮汐を"),
            ("Sweep", "Sweep ^abc123"),
            ("Sweep", "Sweep ➕ 2026-01-02 🆔 x1y2z3"),
            ("Sweep", "Sweep [created:: 2026-01-02]  [id:: x1y2z3]"),
            ("Sweep\nit", "Sweep\nid:: 6650-aa\ncollapsed:: true\nit"),
            ("T\n\n- a", "T <!-- x -->\n\n<!-- prettier-ignore -->\n- a"),
        ] {
            let [first, second] = [one, other].map(Fingerprint::of_markdown);
            assert_eq!(first, second, "{one:?} and {other:?}");
        }
    }

    #[test]
    fn words_code_and_targets_count() {
        for (one, other) in [
            ("Do touch", "Do not touch"),
            ("Log in", "Login"),
            ("Paint it", "paint it"),
            ("Run `a*b*`", "Run `a_b_`"),
            ("Run `a b`", "Run `a  b`"),
            ("T\n```sh\nrm a b\n```", "T\n```sh\nrm a\nb\n```"),
            ("T\n```sh\n a\n```", "T\n```sh\na\n```"),
            ("T\n```sh\na\n```", "T\n```text\na\n```"),
            ("T\n```\n<!-- a -->\n```", "T\n```\n<!-- b -->\n```"),
            ("[a](b)", "[a](c)"),
            ("![a](b)", "![a](c)"),
            ("T\n- a\n- b", "T\n- a\n  - b"),
            ("Use ^18", "Use ^19"),
            ("Find ^import", "Find ^export"),
            ("Go to .", "Go to .."),
            ("Due 📅 2026-01-02", "Due 📅 2026-01-03"),
            ("T\n\n<div>a</div>", "T\n\n<div>b</div>"),
        ] {
            let [first, second] = [one, other].map(Fingerprint::of_markdown);
            assert_ne!(first, second, "{one:?} and {other:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn plain_text_is_read_as_the_parser_reads_it(text in "([a-cé地][a1 \t.:!|#>~=^)\\]-]{0,8}\n{1,2}){1,4}") {
            prop_assert!(is_plain(&text));
            let mut content = Content::default();
            Parser::new(&text).for_each(|event| content.add_event(event));
            prop_assert_eq!(Fingerprint::hash("entry", &content.finish()), Fingerprint::of_markdown(&text));
        }
    }
}
