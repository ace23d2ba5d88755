//! Text stays text: whatever a person or a worker wrote passes through here on its way to a terminal, a name or
//! a markdown page.

use std::fmt::Write as _;

use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;
use unicode_width::UnicodeWidthStr;

/// Removes escape sequences, control characters other than newline and tab, and direction overrides.
pub fn strip_control(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => match chars.next_if(|c| *c != '\n') {
                Some('[') => {
                    while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
                    chars.next_if(|c| ('@'..='~').contains(c));
                }
                // These run to BEL or to `ESC \`. An unclosed one takes no more than its line.
                Some(']' | 'P' | 'X' | '^' | '_') => {
                    while chars
                        .next_if(|c| !matches!(c, '\x07' | '\x1b' | '\n'))
                        .is_some()
                    {}
                }
                Some('(' | ')') => drop(chars.next_if(char::is_ascii_alphanumeric)),
                _ => {}
            },
            '\r' if chars.peek() != Some(&'\n') => out.push('\n'),
            '\n' | '\t' => out.push(c),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            c if c.is_control() => {}
            c => out.push(c),
        }
    }
    out
}

/// [`plain`], on one line.
pub fn one_line(text: &str) -> String {
    strip_control(text)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// At most `most` characters, with an ellipsis where it was cut.
pub fn truncate(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() {
        return text.to_owned();
    }
    text.chars()
        .take(most.saturating_sub(1))
        .collect::<String>()
        .trim_end()
        .to_owned()
        + "…"
}

/// At most `columns` wide on a screen, with an ellipsis where it was cut.
pub fn truncate_width(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let end = text
        .char_indices()
        .map(|(at, _)| at)
        .take_while(|at| text[..*at].width() < columns)
        .last();
    end.map_or_else(String::new, |end| format!("{}…", text[..end].trim_end()))
}

/// One line of markdown that renders as exactly this text, wherever it is put.
pub fn escape_markdown(text: &str) -> String {
    let text = one_line(text);
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let mut out = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let before = text[..at].chars().next_back();
        let after = text[at + c.len_utf8()..].chars().next();
        let special = match c {
            '\\' | '`' | '*' | '[' | ']' | '<' | '|' | '~' => true,
            '_' => {
                !(before.is_some_and(char::is_alphanumeric)
                    && after.is_some_and(char::is_alphanumeric))
            }
            '&' => after.is_some_and(|next| next.is_alphanumeric() || next == '#'),
            '#' => at == 0 || after.is_none(),
            // Obsidian hides what follows `%%`.
            '%' => after == Some('%'),
            '-' | '+' | '>' | '=' => at == 0,
            '.' | ')' => digits > 0 && at == digits && after.is_none_or(|next| next == ' '),
            _ => false,
        };
        if special {
            out.push('\\');
        }
        out.push(c);
    }
    out
}

/// As [`inline`], but what stands between single backticks becomes code.
pub fn escape_markdown_keeping_code(text: &str) -> String {
    let text = one_line(text);
    let parts: Vec<_> = text.split('`').collect();
    if parts.len() % 2 == 0
        || parts
            .iter()
            .skip(1)
            .rev()
            .skip(1)
            .any(|part| part.trim().is_empty())
    {
        return escape_markdown(&text);
    }
    let space = |there: bool| if there { " " } else { "" };
    let part = |(place, part): (usize, &&str)| match place % 2 {
        0 => format!(
            "{}{}{}",
            space(part.starts_with(' ')),
            escape_markdown(part),
            space(part.ends_with(' '))
        ),
        _ => code_span(part),
    };
    parts.iter().enumerate().map(part).collect()
}

/// The first `most` of `names`, and how many more there are.
pub fn list_up_to(names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = names
        .len()
        .checked_sub(most)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    names.take(most).chain(more).collect::<Vec<_>>().join("; ")
}

/// A code span that `text` cannot close.
pub fn code_span(text: &str) -> String {
    let text = one_line(text);
    let ticks = "`".repeat(longest_backticks(&text) + 1);
    let pad = if text.is_empty() || text.starts_with('`') || text.ends_with('`') {
        " "
    } else {
        ""
    };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// A fenced block that `text` cannot close, ending in a newline.
///
/// Every line is indented, so that a program that reads by lines finds no heading or box at the margin.
pub fn code_block(text: &str, indent: usize) -> String {
    let text = strip_control(text);
    let fence = "`".repeat(longest_backticks(&text).max(2) + 1);
    let mut out = format!("{:indent$}{fence}text\n", "");
    for line in text.trim_matches('\n').lines().chain([fence.as_str()]) {
        out += format!("{:indent$}{line}", "").trim_end();
        out.push('\n');
    }
    out
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// A relative path as the target of a markdown link.
pub fn link_target(path: &str) -> String {
    let mut out = String::with_capacity(path.len());
    for c in path.chars() {
        if c.is_alphanumeric() || "/-_.".contains(c) {
            out.push(c);
        } else {
            for byte in c.to_string().bytes() {
                let _ = write!(out, "%{byte:02X}");
            }
        }
    }
    out
}

/// A name that is safe as one folder and as the last part of a branch. Never empty.
pub fn slug(title: &str) -> String {
    let mut out = String::new();
    for c in strip_control(title).nfc().flat_map(char::to_lowercase) {
        if c.is_alphanumeric() || c == '_' || unicode_normalization::char::is_combining_mark(c) {
            out.push(c);
        } else if (c.is_whitespace() || c == '-') && !out.is_empty() && !out.ends_with('-') {
            out.push('-');
        }
    }
    let out: String = out.chars().take(50).collect();
    match out.trim_end_matches('-') {
        "" => "item".to_owned(),
        name => name.to_owned(),
    }
}

/// Twelve hex digits that depend on every part and on where each part ends.
pub fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..6]
        .iter()
        .fold(String::with_capacity(12), |mut out, byte| {
            let _ = write!(out, "{byte:02x}");
            out
        })
}

/// The candidate that `word` is most likely a slip for.
pub fn closest_match<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(word, candidate), candidate));
    scored
        .filter(|(score, _)| *score > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// "1 item", "3 items".
pub fn pluralize(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A command as a person would type it. For display only.
pub fn display_command(argv: &[String]) -> String {
    one_line(&shlex::try_join(argv.iter().map(String::as_str)).unwrap_or_else(|_| argv.join(" ")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;

    #[test]
    fn escape_codes_go_and_words_stay() {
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
    fn slugs_are_single_safe_names() {
        assert_eq!(slug("Fix the Map: v2!"), "fix-the-map-v2");
        assert_eq!(slug("../../etc/passwd"), "etcpasswd");
        assert_eq!(slug("--help"), "help");
        assert_eq!(slug("???"), "item");
        assert_eq!(slug("地図を 直す"), "地図を-直す");
        assert!(slug(&"𝓍".repeat(500)).len() <= 200);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn inline_text_renders_as_itself(text in r"[-a1 .)#*_`\[\]<>&;!|~=+%x\\\n]{1,16}") {
            let mut shown = String::new();
            let markdown = escape_markdown(&text);
            for event in Parser::new_ext(&markdown, Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH) {
                match event {
                    Event::Text(part) => shown += &part,
                    Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
                    other => prop_assert!(false, "{markdown:?} holds {other:?}"),
                }
            }
            prop_assert_eq!(shown, one_line(&text));
        }

        #[test]
        fn nothing_closes_a_fence(text in "[`~a#\n\r ]{0,30}") {
            let markdown = code_block(&text, 2);
            prop_assert_eq!(Parser::new(&markdown).filter(|event| matches!(event, Event::Start(_))).count(), 1);
        }
    }
}
