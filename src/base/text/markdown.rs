//! Puts untrusted text into markdown without letting it become markup.

use super::{one_line, strip_control};

/// Escapes `text` as one line of markdown that renders as exactly that text, wherever it is put.
pub fn escape_markdown(text: &str) -> String {
    let text = one_line(text);
    let mut escaped = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        if is_markup(&text[..index], c, &text[index + c.len_utf8()..]) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Whether `c` could be read as markup between `before` and `after`.
fn is_markup(before: &str, c: char, after: &str) -> bool {
    match c {
        '\\' | '`' | '*' | '[' | ']' | '<' | '|' | '~' => true,
        '_' => {
            !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric))
        }
        '&' => after.starts_with(char::is_alphanumeric) || after.starts_with('#'),
        '#' => before.is_empty() || after.is_empty(),
        // Obsidian hides what follows `%%`.
        '%' => after.starts_with('%'),
        '-' | '+' | '>' | '=' => before.is_empty(),
        // A leading `1.` or `1)` starts a list.
        '.' | ')' => {
            let follows_number =
                !before.is_empty() && before.bytes().rev().all(|byte| byte.is_ascii_digit());
            follows_number && (after.is_empty() || after.starts_with(' '))
        }
        _ => false,
    }
}

/// Like [`escape_markdown`], but code spans stay code spans.
pub fn escape_markdown_keeping_code(text: &str) -> String {
    let text = one_line(text);
    let Some(parts) = split_at_code_spans(&text) else {
        return escape_markdown(&text);
    };

    let mut escaped = String::with_capacity(text.len());
    for (index, part) in parts.into_iter().enumerate() {
        if index % 2 == 1 {
            escaped += &code_span(part);
            continue;
        }

        // Escaping trims, but the spaces around a code span must stay.
        if part.starts_with(' ') {
            escaped.push(' ');
        }
        escaped += &escape_markdown(part);
        if part.ends_with(' ') {
            escaped.push(' ');
        }
    }
    escaped
}

/// Splits `text` into parts that are in turn plain text and code. Returns `None` if a span is blank,
/// is not closed, or touches the next one.
fn split_at_code_spans(text: &str) -> Option<Vec<&str>> {
    let mut parts = Vec::new();
    let mut rest = text;
    while let Some(start) = rest.find('`') {
        let inside = rest[start..].trim_start_matches('`');
        let fence = &rest[start..rest.len() - inside.len()];
        let (code, after) = inside.split_once(fence)?;
        if code.trim().is_empty() || after.starts_with('`') {
            return None;
        }

        parts.extend([&rest[..start], code]);
        rest = after;
    }
    parts.push(rest);
    Some(parts)
}

/// Wraps `text` in a code span that it cannot close.
pub fn code_span(text: &str) -> String {
    let text = one_line(text);
    let backticks = "`".repeat(longest_backtick_run(&text) + 1);
    let needs_padding = text.is_empty() || text.starts_with('`') || text.ends_with('`');
    let padding = if needs_padding { " " } else { "" };
    format!("{backticks}{padding}{text}{padding}{backticks}")
}

/// Wraps `text` in a fenced code block that it cannot close. The block ends in a newline.
///
/// Every line is indented, so that a line-based reader finds no heading or checkbox at the margin.
pub fn code_block(text: &str, indent: usize) -> String {
    let text = strip_control(text);
    let fence = "`".repeat(longest_backtick_run(&text).max(2) + 1);
    let indent = " ".repeat(indent);

    let mut block = format!("{indent}{fence}text\n");
    for line in text.trim_matches('\n').lines() {
        block += format!("{indent}{line}").trim_end();
        block.push('\n');
    }
    block + &format!("{indent}{fence}\n")
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// Percent-encodes a relative path for use as the target of a link.
pub fn link_target(path: &str) -> String {
    let mut target = String::with_capacity(path.len());
    for c in path.chars() {
        if c.is_alphanumeric() || "/-_.".contains(c) {
            target.push(c);
        } else {
            for byte in c.to_string().bytes() {
                target += &format!("%{byte:02X}");
            }
        }
    }
    target
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;

    #[test]
    fn only_paired_backticks_become_code() {
        assert_eq!(
            escape_markdown_keeping_code("run `a*b` *now*"),
            r"run `a*b` \*now\*"
        );
        assert_eq!(escape_markdown_keeping_code("run `a*b"), r"run \`a\*b");
    }

    #[test]
    fn a_code_span_that_holds_backticks_stays_one() {
        let message = format!("it fails: {}", code_span("no method `a` in `b`"));

        assert_eq!(escape_markdown_keeping_code(&message), message);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn escaped_text_renders_as_itself(text in r"[-a1 .)#*_`\[\]<>&;!|~=+%x\\\n]{1,16}") {
            let markdown = escape_markdown(&text);
            let options = Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;

            let mut rendered = String::new();
            for event in Parser::new_ext(&markdown, options) {
                match event {
                    Event::Text(part) => rendered += &part,
                    Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
                    other => prop_assert!(false, "{markdown:?} holds {other:?}"),
                }
            }
            prop_assert_eq!(rendered, one_line(&text));
        }

        #[test]
        fn nothing_closes_a_code_block(text in "[`~a#\n\r ]{0,30}") {
            let markdown = code_block(&text, 2);
            let blocks = Parser::new(&markdown).filter(|event| matches!(event, Event::Start(_)));
            prop_assert_eq!(blocks.count(), 1);
        }
    }
}
