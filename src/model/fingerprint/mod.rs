//! A hash of what an item says, which stays the same when only its markup changes.
//!
//! It is made from the markdown parser's events. Words, code, the targets of links and the nesting
//! of lists count. Line breaks, a formatter's escapes, the choice of markup and an editor's markers do not.

mod content;
mod definitions;
mod markers;
mod tables;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::content::Content;
pub use self::markers::is_block_id;
use super::stored::Item;
use crate::base::text;

/// The same for all the ways to write one item, wherever it stands.
///
/// A **label** is an id that the user may have chosen, such as `^my-block`. It may as well be a
/// pattern such as `^2024-01`, so labels are hashed apart from the words, for [`Self::matches`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    pub(super) words: u64,
    /// A hash of all the labels, or 0 if there are none.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) labels: u16,
    /// The same for the labels that stand where no editor puts one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) inline_labels: u16,
}

fn is_zero(hash: &u16) -> bool {
    *hash == 0
}

impl Fingerprint {
    pub fn of(item: &Item) -> Self {
        if item.is_design() {
            // An earlier release stored no digest, and such a design is known only by its key.
            let digest = item.hints.file_digest.as_deref();
            return Self::of_words("design", digest.unwrap_or(item.key.as_str()));
        }

        Self::of_entry(&item.title, &item.text, item.hints.starts_with_code)
    }

    pub fn of_entry(title: &str, text: &str, starts_with_code: bool) -> Self {
        // A formatter may wrap a title into the text, so the two are read as one paragraph. The
        // first word keeps a title such as "1. Plan" from being read as a list.
        let gap = if starts_with_code { "\n\n" } else { "\n" };
        Self::of_markdown(&["Title ", title, gap, text].concat())
    }

    /// Whether the two may be one item. An editor's label may come or go, but not become another.
    pub fn matches(self, other: Self) -> bool {
        let only_one_is_labelled =
            self.inline_labels == other.inline_labels && self.is_labelled() != other.is_labelled();
        self.words == other.words && (self.labels == other.labels || only_one_is_labelled)
    }

    /// Whether it has a label where an editor puts one.
    pub fn is_labelled(self) -> bool {
        self.labels != self.inline_labels
    }

    pub(super) fn of_markdown(markdown: &str) -> Self {
        if is_plain(markdown) {
            Self::of_content(&Content::of_plain_text(markdown))
        } else {
            Self::of_content(&Content::parse(markdown))
        }
    }

    fn of_content(content: &Content) -> Self {
        Self {
            labels: hash_labels(&content.labels),
            inline_labels: hash_labels(&content.inline_labels),
            ..Self::of_words("entry", &content.said)
        }
    }

    fn of_words(kind: &str, words: &str) -> Self {
        Self {
            words: hash(kind, words),
            labels: 0,
            inline_labels: 0,
        }
    }
}

fn hash(kind: &str, content: &str) -> u64 {
    u64::from_str_radix(&text::digest(&[kind, content]), 16).unwrap_or_default()
}

/// A short hash suffices, since only items with the same words are compared.
fn hash_labels(labels: &str) -> u16 {
    if labels.is_empty() {
        return 0;
    }
    (hash("labels", labels) as u16).max(1)
}

/// Whether the parser would find nothing but paragraphs of text.
fn is_plain(markdown: &str) -> bool {
    !markdown.contains(['\\', '`', '*', '_', '[', '<', '&', '|', '\r', '\0'])
        && markdown
            .lines()
            .all(|line| line.chars().next().is_none_or(char::is_alphabetic))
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
