//! Keeps a reply from flooding a model's context.
//!
//! A reply that is cut keeps its shape, and says where the rest is.

use std::path::Path;

use serde_json::{Value, json};

use crate::base::text;

/// About 8,000 tokens.
pub const MAX_REPLY_BYTES: usize = 32 * 1024;
const MAX_MESSAGE_CHARS: usize = 2000;
/// No string is cut shorter than this, since part of an id or a path is of no use.
const MIN_STRING_CHARS: usize = 300;
/// A list may have one element for every so many characters that a string may have.
const CHARS_PER_ELEMENT: usize = 100;

/// Cuts the longest strings and lists of an object until it is small enough.
///
/// If anything is cut, the field `rest` names the file or directory that holds all of it.
pub fn reply(reply: Value, rest: &Path) -> Value {
    reply_with_rest(reply, &rest.to_string_lossy())
}

/// As [`reply`], where `rest` need not be a path.
pub fn reply_with_rest(mut reply: Value, rest: &str) -> Value {
    let mut max_chars = MAX_REPLY_BYTES;
    while reply.to_string().len() > MAX_REPLY_BYTES && max_chars > 1 {
        max_chars = max_chars * 3 / 4;
        shorten(&mut reply, max_chars);
        reply["rest"] = json!(rest);
    }
    reply
}

fn shorten(value: &mut Value, max_chars: usize) {
    match value {
        Value::String(string) => *string = text::truncate(string, max_chars.max(MIN_STRING_CHARS)),
        Value::Array(elements) => {
            elements.truncate((max_chars / CHARS_PER_ELEMENT).max(1));
            for element in elements {
                shorten(element, max_chars);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                shorten(field, max_chars);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Cuts a page that is too long, and ends it with a pointer to the file `rest`.
pub fn page(page: &str, rest: &Path) -> String {
    if page.len() <= MAX_REPLY_BYTES {
        return page.to_owned();
    }

    let start = &page[..page.floor_char_boundary(MAX_REPLY_BYTES)];
    format!("{start}\n\n[Cut here. The rest is in {}]\n", rest.display())
}

/// Cuts a receipt or an error message, which may quote the client's own text.
pub fn message(message: &str) -> String {
    text::truncate(message, MAX_MESSAGE_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_reply_is_left_alone() {
        let small = json!({"id": "a", "items": vec![1; 1000]});

        assert_eq!(reply(small.clone(), Path::new("/rest")), small);
    }

    #[test]
    fn a_large_reply_of_any_shape_is_cut_to_the_limit() {
        let question = json!({"id": "q", "options": vec!["\u{1}".repeat(400); 40]});
        let values = [
            json!("é".repeat(50_000)),
            json!(vec!["file"; 20_000]),
            json!(vec![question; 20]),
        ];

        for large in values {
            let cut = reply(json!({"id": "a", "large": large}), Path::new("/rest"));

            assert!(cut.to_string().len() <= MAX_REPLY_BYTES);
            assert!(cut["large"].to_string().len() > 1000);
            assert_eq!(cut["id"], "a");
            assert_eq!(cut["rest"], "/rest");
        }
    }

    #[test]
    fn a_page_is_cut_between_characters() {
        let cut = page(&"€".repeat(MAX_REPLY_BYTES), Path::new("/rest"));

        assert!(cut.ends_with("€\n\n[Cut here. The rest is in /rest]\n"));
    }
}
