//! Reads the text of a chat message, without the model's reasoning.

use serde_json::Value;

use crate::worker::kinds::shared::json::{list, string};

const REASONING_TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("<thinking>", "</thinking>")];

/// Returns the answer in a message's `content`, which is either text or a list of parts.
pub(super) fn answer(content: &Value) -> String {
    let text: String = match content.as_str() {
        Some(text) => text.to_owned(),
        None => list(content)
            .iter()
            .filter(|part| !matches!(string(&part["type"]), "reasoning" | "thinking"))
            .map(|part| string(&part["text"]))
            .collect(),
    };

    let after_reasoning = REASONING_TAGS
        .iter()
        .find_map(|(opening, closing)| after_reasoning(&text, opening, closing));
    after_reasoning.map_or(&*text, str::trim_start).to_owned()
}

/// Returns what follows the reasoning that `text` starts with, if it starts with any.
fn after_reasoning<'a>(text: &'a str, opening: &str, closing: &str) -> Option<&'a str> {
    if text.trim_start().starts_with(opening) {
        return Some(text.split_once(closing).map_or("", |(_, after)| after));
    }

    // Some chat templates put the opening tag in the prompt. An answer that only mentions the
    // closing tag has it within a line or a code block, or after an opening one.
    let (before, after) = text.split_once(&format!("\n{closing}"))?;
    let is_in_code_block = before.matches("```").count() % 2 == 1;
    (!is_in_code_block && !before.contains(opening)).then_some(after)
}
