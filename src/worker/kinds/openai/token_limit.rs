//! Adapts a request's limit on the length of the answer to a server that refuses it.

use serde_json::{Map, Value};

use super::request::ChatResponse;
use crate::worker::kinds::shared::error_class::TOKEN_LIMIT_PARAMETERS;

/// What a server calls the tokens that it was asked to reserve for the answer.
const ANSWER_WORDS: [&str; 4] = ["max_tokens", "max_new_tokens", "completion", "output"];

/// Changes `body` if `response` refuses its limit. Returns whether to send it again, which happens
/// at most twice. A request that is refused costs nothing.
pub(super) fn adapt(body: &mut Map<String, Value>, response: &ChatResponse) -> bool {
    let [old_name, new_name] = TOKEN_LIMIT_PARAMETERS;
    let Some(limit) = body.get(old_name).or(body.get(new_name)).cloned() else {
        return false;
    };
    if !matches!(response.status, 400 | 422) {
        return false;
    }

    // The server has less room than the limit, so it stops a model that loops sooner by itself.
    let error = &response.body;
    if error.contains(&limit.to_string()) && ANSWER_WORDS.iter().any(|word| error.contains(word)) {
        body.remove(old_name);
        body.remove(new_name);
        return true;
    }

    // OpenAI's own newer models know the limit only by another name, which other servers ignore.
    if error.contains(new_name) && body.remove(old_name).is_some() {
        body.insert(new_name.to_owned(), limit);
        return true;
    }
    false
}
