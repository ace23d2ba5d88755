//! Finds secrets in bytes: whole, overlapping, or with one end cut off.

use std::cmp::Reverse;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::variables::spellings;
use crate::base::text;

/// How the note begins that stands for the middle of an overlong output.
pub const GAP_NOTE_START: &str = "\n[fbatch left out ";
/// How that note ends.
pub const GAP_NOTE_END: &str = " bytes here: the limit is disk.max_log_mb]\n";

/// A shorter part of a secret tells little, and would also match ordinary text.
const MIN_PART_BYTES: usize = 4;

/// The marks that fbatch leaves where it cuts a text.
#[derive(Clone, Copy)]
pub struct Cut {
    /// Follows the text before the cut.
    opening: &'static str,
    /// Precedes the text after the cut.
    closing: &'static str,
}

impl Cut {
    pub const ELLIPSIS: Self = Self {
        opening: "…",
        closing: "…",
    };
    pub const GAP_NOTE: Self = Self {
        opening: GAP_NOTE_START,
        closing: GAP_NOTE_END,
    };

    pub fn longest_bytes(self) -> usize {
        self.opening.len().max(self.closing.len())
    }
}

/// Bytes that must be replaced with `mask`.
pub struct Span<'a> {
    pub start: usize,
    pub end: usize,
    pub mask: &'a str,
}

struct Pattern {
    text: String,
    mask: String,
}

pub struct Search {
    patterns: Vec<Pattern>,
    matcher: AhoCorasick,
}

impl Search {
    /// Prepares a search for secrets, each of which is given after the name of its variable.
    pub fn new(secrets: &[(String, String)]) -> Self {
        let mut patterns = Vec::new();
        for (name, secret) in secrets {
            for text in spellings(secret) {
                let mask = format!("[masked {name}]");
                patterns.push(Pattern { text, mask });
            }
        }

        let matcher = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(patterns.iter().map(|pattern| &pattern.text))
            .expect("an environment is far smaller than the matcher's limits");
        Self { patterns, matcher }
    }

    pub fn longest_bytes(&self) -> usize {
        self.matcher.max_pattern_len()
    }

    /// As [`Self::find`], and also finds the secrets that escape sequences split.
    pub fn find_through_escapes(&self, bytes: &[u8], cut: Cut) -> Vec<Span<'_>> {
        let mut spans = self.find(bytes, cut);
        if !bytes.contains(&b'\x1b') {
            return spans;
        }

        let positions = text::positions_outside_escapes(bytes);
        let plain: Vec<u8> = positions.iter().map(|at| bytes[*at]).collect();
        spans.extend(self.find(&plain, cut).into_iter().map(|span| Span {
            start: positions[span.start],
            end: positions[span.end - 1] + 1,
            mask: span.mask,
        }));
        spans.sort_by_key(|span| (span.start, Reverse(span.end)));
        spans
    }

    /// Returns the spans in order of their starts, the longest first. They may overlap.
    pub fn find(&self, bytes: &[u8], cut: Cut) -> Vec<Span<'_>> {
        let mut spans = Vec::new();
        for found in self.matcher.find_overlapping_iter(bytes) {
            spans.push(Span {
                start: found.start(),
                end: found.end(),
                mask: &self.patterns[found.pattern().as_usize()].mask,
            });
        }

        for end in positions(bytes, cut.opening) {
            spans.extend(
                self.patterns
                    .iter()
                    .filter_map(|one| one.cut_at(bytes, end)),
            );
        }
        for mark in positions(bytes, cut.closing) {
            let start = mark + cut.closing.len();
            spans.extend(
                self.patterns
                    .iter()
                    .filter_map(|one| one.resumed_at(bytes, start)),
            );
        }

        spans.sort_by_key(|span| (span.start, Reverse(span.end)));
        spans
    }
}

impl Pattern {
    /// Finds the longest start of this pattern that ends at `end`.
    fn cut_at(&self, bytes: &[u8], end: usize) -> Option<Span<'_>> {
        // The scheme of a secret address is that of many others.
        let scheme_bytes = self.text.find("://").map_or(0, |at| at + "://".len());
        let length = (scheme_bytes + MIN_PART_BYTES..self.text.len())
            .rev()
            .filter_map(|length| self.text.get(..length))
            .find(|part| bytes[..end].ends_with(part.as_bytes()))?
            .len();

        Some(Span {
            start: end - length,
            end,
            mask: &self.mask,
        })
    }

    /// Finds the longest end of this pattern that starts at `start`.
    fn resumed_at(&self, bytes: &[u8], start: usize) -> Option<Span<'_>> {
        let length = (MIN_PART_BYTES..self.text.len())
            .rev()
            .filter_map(|length| self.text.get(self.text.len() - length..))
            .find(|part| bytes[start..].starts_with(part.as_bytes()))?
            .len();

        Some(Span {
            start,
            end: start + length,
            mask: &self.mask,
        })
    }
}

fn positions(bytes: &[u8], mark: &'static str) -> impl Iterator<Item = usize> {
    let mark = mark.as_bytes();
    (0..bytes.len()).filter(move |at| bytes[*at] == mark[0] && bytes[*at..].starts_with(mark))
}
