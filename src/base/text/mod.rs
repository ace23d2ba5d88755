//! Text helpers: sanitizing, truncating, naming and escaping.
//!
//! Whatever the user or a worker wrote passes through here on its way to a terminal, a file name or
//! a markdown page, so that it is shown as text and never interpreted.

mod markdown;

use std::iter::Peekable;

use regex_lite::Regex;
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_width::UnicodeWidthStr;

pub use self::markdown::{
    code_block, code_span, escape_markdown, escape_markdown_keeping_code, link_target,
};

const MAX_SLUG_CHARS: usize = 50;
const DIGEST_BYTES: usize = 6;
/// The Jaro-Winkler similarity above which a word is taken for a typo of another.
const MIN_SIMILARITY: f64 = 0.7;

/// Removes escape sequences, direction overrides, and control characters except newline and tab.
pub fn strip_control(text: &str) -> String {
    let mut stripped = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => skip_escape_sequence(&mut chars),
            '\r' if chars.peek() != Some(&'\n') => stripped.push('\n'),
            '\n' | '\t' => stripped.push(c),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            c if c.is_control() => {}
            c => stripped.push(c),
        }
    }
    stripped
}

/// Returns the positions of the bytes that are no part of an escape sequence.
pub fn positions_outside_escapes(bytes: &[u8]) -> Vec<usize> {
    let mut positions = Vec::with_capacity(bytes.len());
    let mut chars = bytes.iter().copied().map(char::from).peekable();
    while let Some(c) = chars.next() {
        if c == '\x1b' {
            skip_escape_sequence(&mut chars);
        } else {
            positions.push(bytes.len() - chars.len() - 1);
        }
    }
    positions
}

/// Consumes the part of an escape sequence that follows its `ESC`.
fn skip_escape_sequence(chars: &mut Peekable<impl Iterator<Item = char>>) {
    match chars.next_if(|c| *c != '\n') {
        // A control sequence has parameters and then one final character.
        Some('[') => {
            while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
            chars.next_if(|c| ('@'..='~').contains(c));
        }
        // A string runs to BEL or to `ESC \`. An unclosed one ends with its line.
        Some(']' | 'P' | 'X' | '^' | '_') => {
            let is_content = |c: &char| !matches!(c, '\x07' | '\x1b' | '\n');
            while chars.next_if(is_content).is_some() {}
        }
        // A character set is named by one character.
        Some('(' | ')') => {
            chars.next_if(char::is_ascii_alphanumeric);
        }
        _ => {}
    }
}

/// Applies [`strip_control`], and collapses each run of whitespace into one space.
pub fn one_line(text: &str) -> String {
    strip_control(text)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// Shortens `text` to at most `max_chars` characters, with an ellipsis where it was cut.
pub fn truncate(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }

    let kept: String = text.chars().take(max_chars.saturating_sub(1)).collect();
    format!("{}…", kept.trim_end())
}

/// Shortens `text` to at most `columns` terminal columns, with an ellipsis where it was cut.
pub fn truncate_width(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }

    let kept = text
        .char_indices()
        .map(|(index, _)| &text[..index])
        .take_while(|prefix| prefix.width() < columns)
        .last();
    match kept {
        Some(kept) => format!("{}…", kept.trim_end()),
        None => String::new(),
    }
}

/// Lists the first `max` of `names`, and says how many more there are.
pub fn list_up_to(names: impl ExactSizeIterator<Item = String>, max: usize) -> String {
    let omitted = names.len().saturating_sub(max);
    let mut parts: Vec<_> = names.take(max).collect();
    if omitted > 0 {
        parts.push(format!("and {omitted} more"));
    }
    parts.join("; ")
}

/// Formats a count: "1 item", "3 items".
pub fn pluralize(number: usize, noun: &str) -> String {
    let suffix = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{suffix}")
}

/// Compiles a pattern that is written in the source.
pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a valid constant")
}

/// Formats a command as the user would type it. For display only.
pub fn display_command(argv: &[String]) -> String {
    // Quoting fails only on a NUL, which `one_line` removes.
    let quoted = shlex::try_join(argv.iter().map(String::as_str));
    one_line(&quoted.unwrap_or_else(|_| argv.join(" ")))
}

/// Turns a title into a non-empty name that is safe for a directory and for the end of a branch.
pub fn slug(title: &str) -> String {
    let mut slug = String::new();
    for c in strip_control(title).nfc().flat_map(char::to_lowercase) {
        if c.is_alphanumeric() || c == '_' || is_combining_mark(c) {
            slug.push(c);
        } else if (c.is_whitespace() || c == '-') && !slug.is_empty() && !slug.ends_with('-') {
            slug.push('-');
        }
    }

    let shortened: String = slug.chars().take(MAX_SLUG_CHARS).collect();
    match shortened.trim_end_matches('-') {
        "" => "item".to_owned(),
        name => name.to_owned(),
    }
}

/// Hashes `parts`, and where each one ends, to twelve hex digits.
///
/// Item keys and lock names are made of these, so the result must never change.
pub fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex(&hasher.finalize()[..DIGEST_BYTES])
}

/// Formats `bytes` as lowercase hex digits.
pub fn hex(bytes: &[u8]) -> String {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";

    let mut hex = String::with_capacity(bytes.len() * 2);
    for byte in bytes {
        hex.push(char::from(DIGITS[usize::from(byte >> 4)]));
        hex.push(char::from(DIGITS[usize::from(byte & 0xF)]));
    }
    hex
}

/// Finds the candidate that `word` is most likely a typo of.
pub fn closest_match<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    candidates
        .into_iter()
        .map(|candidate| (candidate, strsim::jaro_winkler(word, candidate)))
        .filter(|(_, similarity)| *similarity > MIN_SIMILARITY)
        .max_by(|(_, one), (_, other)| one.total_cmp(other))
        .map(|(candidate, _)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_removed_and_text_is_kept() {
        assert_eq!(
            strip_control("\x1b[1;31mred\x1b[0m \x1b]0;title\x07ok\r\nnext\x00\u{202e}"),
            "red ok\nnext"
        );
        assert_eq!(
            strip_control("a\x1b]8;;http://x\x1b\\link\x1b]unclosed\nb"),
            "alink\nb"
        );
    }

    #[test]
    fn the_ellipsis_counts_towards_the_limit() {
        assert_eq!(truncate("abcd", 4), "abcd");
        assert_eq!(truncate("ab cde", 4), "ab…");
        assert_eq!(truncate_width("地図を", 6), "地図を");
        assert_eq!(truncate_width("地図を", 5), "地図…");
        assert_eq!(truncate_width("a", 0), "");
    }

    #[test]
    fn a_long_list_says_how_much_is_left_out() {
        let names = || ["a", "b", "c"].into_iter().map(str::to_owned);

        assert_eq!(list_up_to(names(), 3), "a; b; c");
        assert_eq!(list_up_to(names(), 1), "a; and 2 more");
    }

    #[test]
    fn slugs_are_single_safe_names() {
        assert_eq!(slug("Fix the Map: v2!"), "fix-the-map-v2");
        assert_eq!(slug("../../etc/passwd"), "etcpasswd");
        assert_eq!(slug("--help"), "help");
        assert_eq!(slug("???"), "item");
        assert_eq!(slug("地図を 直す"), "地図を-直す");
        assert!(slug(&"𝓍".repeat(500)).len() <= 200);
    }

    #[test]
    fn a_digest_is_stable_and_depends_on_where_parts_end() {
        assert_eq!(digest(&[]), "e3b0c44298fc");
        assert_ne!(digest(&["ab", "c"]), digest(&["a", "bc"]));
    }
}
