//! Finds the report in a model's message. No part of the answer is lost to it.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Map, Value};

static OPENING_FENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^ {0,3}`{3,} *(?<label>(?:json +)?fbatch-report|json)[ \r]*$")
        .expect("the pattern is valid")
});

/// A message, taken apart.
pub struct SplitMessage<'a> {
    pub answer: String,
    pub block: Option<ReportBlock<'a>>,
}

impl SplitMessage<'_> {
    /// Returns the report's fields, if it has one that can be read.
    pub fn report(&self) -> Option<&Map<String, Value>> {
        match &self.block {
            Some(ReportBlock::Valid(fields)) => Some(fields),
            _ => None,
        }
    }
}

pub enum ReportBlock<'a> {
    Valid(Map<String, Value>),
    /// The text of a block that is not a JSON object.
    Invalid(&'a str),
}

/// Splits a message into its answer and its report.
pub fn split(message: &str) -> SplitMessage<'_> {
    let whole_message = |block| SplitMessage {
        answer: message.to_owned(),
        block,
    };
    let Some(fence) = find_report_fence(message) else {
        return whole_message(None);
    };

    // The parser finds the block's end, since a string in the object may contain a fence.
    let body = &message[fence.end..];
    let mut objects = serde_json::Deserializer::from_str(body).into_iter::<Map<String, Value>>();
    let Some(Ok(fields)) = objects.next() else {
        return whole_message(fence.is_labelled.then_some(ReportBlock::Invalid(body)));
    };
    let before = message[..fence.start].trim_end();
    let after = body[objects.byte_offset()..]
        .trim_start()
        .trim_start_matches('`')
        .trim();

    if !fence.is_labelled {
        // A plain `json` block may be the very thing that was asked for, so it stays in the answer.
        let is_report =
            after.is_empty() && fields.contains_key("summary") && fields.contains_key("finished");
        return whole_message(is_report.then_some(ReportBlock::Valid(fields)));
    }

    SplitMessage {
        answer: format!("{before}\n\n{after}").trim_matches('\n').to_owned(),
        block: Some(ReportBlock::Valid(fields)),
    }
}

/// The line that opens a code block, by its position in a message.
struct Fence {
    start: usize,
    end: usize,
    /// It says `fbatch-report`, and not only `json`.
    is_labelled: bool,
}

/// Finds the last `fbatch-report` block, or else the last `json` block.
fn find_report_fence(message: &str) -> Option<Fence> {
    OPENING_FENCE
        .captures_iter(message)
        .filter_map(|captures| {
            let line = captures.get(0)?;
            Some(Fence {
                start: line.start(),
                end: line.end(),
                is_labelled: &captures["label"] != "json",
            })
        })
        .max_by_key(|fence| (fence.is_labelled, fence.start))
}
