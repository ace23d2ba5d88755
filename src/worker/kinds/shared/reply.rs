//! Reads a model's answer and its report from its messages, and judges them.
//!
//! An answer without a report still counts.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::errors::to_cause;
use super::json::list;
use super::report_block::{self, ReportBlock};
use crate::model::stored::{Question, Report, Verdict};

/// The lists to which a later report adds. Its other fields replace those of an earlier one.
const ACCUMULATED_FIELDS: [&str; 4] = ["questions", "lessons", "processed", "changes"];

/// Finds a question in a report that is not valid JSON.
static QUESTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""question"|"questions"\s*:\s*\[\s*[^\s\]]"#).expect("the pattern is valid")
});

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
    /// The messages that are no part of the answer.
    pub remarks: String,
    pub report: Report,
    /// The message held a report that could be read.
    pub has_report: bool,
    /// The last message held one.
    pub ends_with_report: bool,
    /// The summary of a report of unfinished work that a later report called finished.
    pub unfinished_before: Option<String>,
    /// Whether the model says that the work is done.
    claims_finished: Option<bool>,
    has_unreadable_question: bool,
}

impl ModelReply {
    /// Reads the `messages` that make up an answer. `structured_output` serves if none of them has
    /// a report.
    pub(super) fn new(messages: &[String], structured_output: Option<&Map<String, Value>>) -> Self {
        let mut answers = Vec::new();
        let mut fields = None;
        let mut has_broken_question = false;
        let mut ends_with_report = false;
        let mut unfinished = None;
        for message in messages {
            let split = report_block::split(message);
            ends_with_report = split.report().is_some();
            match split.block {
                Some(ReportBlock::Valid(later)) => {
                    let alone = Self::from_fields(later.clone());
                    // Only a report that asks something can be the broken one, corrected.
                    has_broken_question &= alone.report.questions.is_empty();
                    if alone.claims_finished == Some(false) {
                        unfinished = Some(alone.report.summary);
                    }
                    merge_report(fields.get_or_insert_default(), later);
                }
                Some(ReportBlock::Invalid(text)) => {
                    has_broken_question |= QUESTION.is_match(text);
                }
                None => {}
            }
            answers.push(split.answer);
        }

        let fields = fields.or_else(|| structured_output.cloned());
        let mut reply = fields.map(Self::from_fields).unwrap_or_default();
        reply.has_unreadable_question |= has_broken_question;
        reply.ends_with_report = ends_with_report;
        reply.unfinished_before = unfinished.filter(|_| reply.claims_finished());
        reply.answer = join_answers(&answers)
            .or_else(|| join_answers(std::slice::from_ref(&reply.report.summary)))
            .unwrap_or_default();
        reply
    }

    /// Whether the report says that the work is done.
    pub fn claims_finished(&self) -> bool {
        self.claims_finished == Some(true)
    }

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
            report,
            has_report: true,
            claims_finished,
            has_unreadable_question: questions.iter().any(is_unreadable_question),
            ..Self::default()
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
            self.claims_finished() && !denials.iter().any(|denial| denial.is_edit);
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

/// Adds the fields of a `later` report to those of the earlier ones.
fn merge_report(fields: &mut Map<String, Value>, later: Map<String, Value>) {
    for (name, mut value) in later {
        if ACCUMULATED_FIELDS.contains(&name.as_str())
            && let Some(earlier) = fields.get(&name).map(one_or_many)
        {
            let added = one_or_many(&value)
                .iter()
                .filter(|element| !earlier.contains(element));
            value = earlier.iter().chain(added).cloned().collect();
        }
        fields.insert(name, value);
    }
}

/// Joins the parts of an answer, without those that its last part repeats. Returns `None` if all
/// are blank.
fn join_answers(answers: &[String]) -> Option<String> {
    let mut parts: Vec<&str> = answers
        .iter()
        .map(|answer| answer.trim_end())
        .filter(|answer| !answer.is_empty())
        .collect();

    let last = parts.pop()?;
    parts.retain(|part| !last.contains(part));
    parts.push(last);
    Some(parts.join("\n\n") + "\n")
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
