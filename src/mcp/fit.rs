//! No reply floods a model's context. What is cut keeps its shape, and says where the rest is.

use std::path::Path;

use serde_json::{Value, json};

use crate::base::text;

/// Of one reply: about 8,000 tokens.
pub const BYTES: usize = 32 * 1024;
const MESSAGE_CHARACTERS: usize = 2000;
/// Ids and paths are of no use in part.
const FEWEST_CHARACTERS: usize = 300;

/// `reply`, an object, with its longest texts and lists cut. `rest` is then the file or folder that holds all of it.
pub fn reply(mut reply: Value, rest: &Path) -> Value {
    let mut most = BYTES;
    while reply.to_string().len() > BYTES && most > 1 {
        most = most * 3 / 4;
        shorten(&mut reply, most);
        reply["rest"] = json!(rest.to_string_lossy());
    }
    reply
}

fn shorten(value: &mut Value, most: usize) {
    match value {
        Value::String(words) => *words = text::truncate(words, most.max(FEWEST_CHARACTERS)),
        Value::Array(items) => {
            items.truncate((most / 100).max(1));
            items.iter_mut().for_each(|item| shorten(item, most));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| shorten(field, most)),
        _ => {}
    }
}

pub fn page(page: &str, rest: &Path) -> String {
    if page.len() <= BYTES {
        return page.to_owned();
    }
    format!(
        "{}\n\n[Cut here. The rest is in {}]\n",
        &page[..page.floor_char_boundary(BYTES)],
        rest.display()
    )
}

pub fn message(message: &str) -> String {
    text::truncate(message, MESSAGE_CHARACTERS)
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
    fn any_shape_is_made_to_fit() {
        let question = json!({"id": "q", "options": vec!["\u{1}".repeat(400); 40]});
        for large in [
            json!("é".repeat(50_000)),
            json!(vec!["file"; 20_000]),
            json!(vec![question; 20]),
        ] {
            let cut = reply(json!({"id": "a", "large": large}), Path::new("/rest"));
            assert!(cut.to_string().len() <= BYTES);
            assert!(cut["large"].to_string().len() > 1000);
            assert_eq!((&cut["id"], &cut["rest"]), (&json!("a"), &json!("/rest")));
        }
    }

    #[test]
    fn a_page_is_cut_between_characters() {
        assert!(
            page(&"€".repeat(BYTES), Path::new("/rest"))
                .ends_with("€\n\n[Cut here. The rest is in /rest]\n")
        );
    }
}
