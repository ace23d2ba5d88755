//! Splits a model's last message into its answer and its report, and judges them.
//!
//! No part of the answer is lost to the report, and an answer without a report still counts.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::errors::to_cause;
use super::json::list;
use crate::model::stored::{Question, Report, Verdict};

static OPENING_FENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^ {0,3}`{3,} *(?<label>(?:json +)?fbatch-report|json)[ \r]*$")
        .expect("the pattern is valid")
});

/// A model's last two messages, since some give the answer and the report separately.
#[derive(Default)]
pub struct LastMessages {
    previous: String,
    last: String,
}

impl LastMessages {
    /// Adds a message, unless it is blank or repeats the last one.
    pub fn push(&mut self, text: &str) {
        if !text.trim().is_empty() && text != self.last {
            self.previous = std::mem::replace(&mut self.last, text.to_owned());
        }
    }

    /// Extracts the answer and the report. `structured_output` serves if the text has no report.
    pub fn to_reply(&self, structured_output: Option<&Map<String, Value>>) -> ModelReply {
        let SplitMessage { mut answer, block } = split(&self.last);
        let mut reply = match (block, structured_output) {
            (Some(ReportBlock::Valid(fields)), _) => ModelReply::from_fields(fields),
            (Some(ReportBlock::Invalid(text)), _) => ModelReply {
                has_unreadable_question: text.contains("\"question\""),
                ..ModelReply::default()
            },
            (None, Some(fields)) => ModelReply::from_fields(fields.clone()),
            (None, None) => ModelReply::default(),
        };

        if answer.trim().is_empty() {
            answer = split(&self.previous).answer;
        }
        if answer.trim().is_empty() {
            answer.clone_from(&reply.report.summary);
        }
        if !answer.is_empty() {
            reply.answer = format!("{}\n", answer.trim_end());
        }
        reply
    }
}

struct SplitMessage<'a> {
    answer: String,
    block: Option<ReportBlock<'a>>,
}

enum ReportBlock<'a> {
    Valid(Map<String, Value>),
    /// The text of a block that is not a JSON object.
    Invalid(&'a str),
}

fn split(message: &str) -> SplitMessage<'_> {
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

/// A tool call that the agent's permissions refused.
#[derive(Clone, Debug)]
pub struct Denial {
    /// Such as `Run make all`.
    pub action: String,
    pub is_edit: bool,
}

/// What a model answered and reported.
#[derive(Debug, Default)]
pub struct ModelReply {
    pub answer: String,
    pub report: Report,
    /// The message held a report that could be read.
    pub has_report: bool,
    /// Whether the model says that the work is done.
    claims_finished: Option<bool>,
    has_unreadable_question: bool,
}

impl ModelReply {
    /// Reads each field by itself, so that a mistake in one does not cost the others.
    fn from_fields(mut fields: Map<String, Value>) -> Self {
        // Costs and pauses come from the agent's events, never from its model.
        fields.remove("cost_usd");
        fields.remove("retry_after_s");

        let mut take = |name: &str| fields.remove(name).unwrap_or_default();
        let claims_finished = take("finished").as_bool();
        let questions = take("questions");
        let questions = one_or_many(&questions);
        let report = Report {
            summary: strings(&take("summary")).join("\n"),
            lessons: strings(&take("lessons")),
            processed: strings(&take("processed")),
            changes: file_records(&take("changes")),
            errors: file_records(&take("errors")),
            questions: questions.iter().filter_map(parse_question).collect(),
            extra: fields.into_iter().collect(),
            ..Report::default()
        };

        Self {
            answer: String::new(),
            report,
            has_report: true,
            claims_finished,
            has_unreadable_question: questions.iter().any(is_unreadable_question),
        }
    }

    /// Judges a call that the agent itself ended without an error.
    pub fn verdict(&self, denials: &[Denial], produced_files: bool) -> Verdict {
        let report = &self.report;
        if self.has_unreadable_question {
            return Verdict::failed(
                "the report asks a question, but is not JSON of the shape that was asked for",
            );
        }
        if !report.questions.is_empty() {
            return Verdict::Succeeded;
        }

        // The answer may be the whole work, and the agent may have done without a denied command.
        let managed_without =
            self.claims_finished == Some(true) && !denials.iter().any(|denial| denial.is_edit);
        if let Some(denial) = denials.first()
            && !produced_files
            && !managed_without
        {
            return Verdict::failed(to_cause(&format!(
                "the agent was denied `{}` and produced nothing; \
                 see the worker's `permissions` and `allowed_tools`",
                denial.action
            )));
        }

        // With `each`, the lists say which files are done.
        if self.claims_finished == Some(false) && report.processed.is_empty() {
            let reason = if report.summary.is_empty() {
                &self.answer
            } else {
                &report.summary
            };
            let cause = format!("the agent says that it did not finish: {reason}");
            return Verdict::failed(to_cause(&cause));
        }

        if self.answer.is_empty() && !produced_files && *report == Report::default() {
            return Verdict::failed("the agent gave no answer and produced nothing");
        }
        Verdict::Succeeded
    }
}

/// Reads a question that is given as an object, or as its text alone.
fn parse_question(value: &Value) -> Option<Question> {
    let text = if value.is_string() {
        value
    } else {
        &value["question"]
    };
    Some(Question {
        question: strings(text).pop()?,
        options: strings(&value["options"]),
        file: strings(&value["file"]).pop().unwrap_or_default(),
    })
}

fn is_unreadable_question(value: &Value) -> bool {
    value["question"].is_null() && value.as_object().is_some_and(|fields| !fields.is_empty())
}

/// Reads a list, or a single value where a list was asked for.
fn one_or_many(value: &Value) -> &[Value] {
    if value.is_array() || value.is_null() {
        list(value)
    } else {
        std::slice::from_ref(value)
    }
}

/// Reads values of any type as text, and drops the blank ones.
fn strings(value: &Value) -> Vec<String> {
    one_or_many(value)
        .iter()
        .filter_map(|element| match element {
            Value::Null => None,
            Value::String(text) => Some(text.trim().to_owned()),
            other => Some(other.to_string()),
        })
        .filter(|text| !text.is_empty())
        .collect()
}

/// Reads records about files. A file's name alone stands for a record.
fn file_records<T: DeserializeOwned + Default + PartialEq>(value: &Value) -> Vec<T> {
    one_or_many(value)
        .iter()
        .filter_map(|element| {
            T::deserialize(element)
                .or_else(|_| T::deserialize(json!({"file": element})))
                .ok()
        })
        .filter(|record| *record != T::default())
        .collect()
}
