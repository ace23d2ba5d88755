//! Finds the link definitions that no link uses, such as `[//]: # (a note)`.
//!
//! The parser has no event for a definition, and lists only the first of each label. So they are
//! what is left of the text once all that it does report is erased.

use pulldown_cmark::{Event, Parser, Tag};

const ERASED: u8 = 0;
/// Formatters choose among these to enclose a target or a title.
const DELIMITERS: [char; 7] = ['<', '>', '"', '\'', '(', ')', '\\'];

/// What the unused definitions in `markdown` say.
pub fn unused(markdown: &str) -> String {
    let mut rest = markdown.as_bytes().to_vec();
    let mut events = Parser::new(markdown).into_offset_iter();

    while let Some((event, range)) = events.next() {
        match event {
            // These may hold definitions, so only their first character goes.
            Event::Start(Tag::List(_) | Tag::Item | Tag::BlockQuote(_)) => {
                rest[range.start] = ERASED;
            }
            Event::Start(Tag::Link { id, .. } | Tag::Image { id, .. }) => {
                rest[range].fill(ERASED);
                if let Some(definition) = events.reference_definitions().get(&id) {
                    rest[definition.span.clone()].fill(ERASED);
                }
            }
            Event::End(_) => {}
            _ => rest[range].fill(ERASED),
        }
    }

    String::from_utf8_lossy(&rest)
        .split(char::from(ERASED))
        .filter_map(|piece| Some(&piece[piece.find('[')?..]))
        .flat_map(str::chars)
        .filter(|c| !c.is_whitespace() && !DELIMITERS.contains(c))
        .collect()
}
