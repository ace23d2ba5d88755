//! The report that ends an answer: how it is asked for, and how it is taken out again. No word of the answer is
//! lost to it, and an answer without one still counts.

use regex_lite::Regex;
use serde_json::{Map, Value, json};

use super::{CallRequest, fault, list};
use crate::model::stored::{Report, Verdict};

const OPENING: &str = r"(?m)^ {0,3}`{3,} *(?<label>(?:json +)?fbatch-report|json)[ \r]*$";

/// What follows the item in a prompt.
pub(super) fn instructions(call: &CallRequest) -> String {
    let mut text = String::from("## How to report\n\n");
    text += "Give your whole answer in your last message. End that message with one JSON object in a code block \
        that opens with ```fbatch-report, with these keys:\n\n\
        - \"finished\": true if the work is done, false if you could not do it.\n\
        - \"summary\": up to three sentences on the outcome, for someone who has read nothing else.\n\
        - \"lessons\": a list of strings, usually empty: what you learned that later work here should know.\n\
        - \"questions\": a list of {\"question\": string, \"options\": [string]}, usually empty. Ask only what you \
        cannot go on without; the work then waits for the answer.\n";
    if call.lists_files {
        text += "- \"processed\": the listed files that you have dealt with, changed or not, spelled as listed.\n\
            - \"changes\": a list of {\"file\": string, \"change\": string}.\n\
            - \"errors\": a list of {\"file\": string, \"error\": string}, for files that you could not do.\n\n\
            Add \"file\" to a question that is about one file.\n";
    }
    if let Some(schema) = call.extra_schema {
        text += &format!(
            "\nThe same object must also have the properties of this JSON schema: {schema}\n"
        );
    }
    text
}

pub(super) fn prompt(call: &CallRequest) -> String {
    format!("{}\n\n{}", call.prompt.trim_end(), instructions(call))
}

/// The last two things that a model said, since some give the answer and the report as separate messages.
#[derive(Default)]
pub(super) struct LastMessages {
    previous: String,
    last: String,
}

impl LastMessages {
    pub(super) fn push(&mut self, text: &str) {
        if !text.trim().is_empty() && text != self.last {
            self.previous = std::mem::replace(&mut self.last, text.to_owned());
        }
    }

    /// `structured` is the agent's own structured output, which serves where the text has no report.
    pub(super) fn reply(&self, structured: &Value) -> ModelReply {
        let (mut answer, block) = split(&self.last);
        let mut reply = ModelReply::default();
        match block.or_else(|| structured.as_object().cloned().map(Ok)) {
            Some(Ok(fields)) => reply.take(fields),
            Some(Err(text)) => reply.lost_question = text.contains("\"question\""),
            None => {}
        }
        if answer.trim().is_empty() {
            answer = split(&self.previous).0;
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

/// A report's fields, or the text of a block that is not JSON.
type Block<'a> = Result<Map<String, Value>, &'a str>;

/// The answer, and its report.
fn split(text: &str) -> (String, Option<Block<'_>>) {
    let Some(opening) = Regex::new(OPENING).ok().and_then(|pattern| {
        let all: Vec<_> = pattern.captures_iter(text).collect();
        let found = all
            .iter()
            .rfind(|found| &found["label"] != "json")
            .or(all.last())?;
        Some((found.get(0)?.range(), &found["label"] != "json"))
    }) else {
        return (text.to_owned(), None);
    };
    let (fence, labelled) = opening;
    let body = &text[fence.end..];
    // The parser finds the end, as a string in the object may hold a fence.
    let mut values = serde_json::Deserializer::from_str(body).into_iter::<Map<String, Value>>();
    let Some(Ok(fields)) = values.next() else {
        return (text.to_owned(), labelled.then_some(Err(body)));
    };
    let after = body[values.byte_offset()..]
        .trim_start()
        .trim_start_matches('`')
        .trim();
    if labelled {
        (
            format!("{}\n\n{after}", text[..fence.start].trim_end())
                .trim_matches('\n')
                .to_owned(),
            Some(Ok(fields)),
        )
    } else {
        // A plain `json` block may be the very thing that was asked for, so it stays in the answer.
        let is_report =
            after.is_empty() && fields.contains_key("summary") && fields.contains_key("finished");
        (text.to_owned(), is_report.then_some(Ok(fields)))
    }
}

#[derive(Debug, Default)]
pub(super) struct ModelReply {
    pub answer: String,
    pub report: Report,
    /// What the model claims.
    finished: Option<bool>,
    /// The report asked something that cannot be read.
    lost_question: bool,
}

/// A tool call that the agent's permissions refused.
pub(super) struct Denial {
    pub what: String,
    pub is_edit: bool,
}

impl ModelReply {
    /// Takes each field by itself, so that a slip in one does not cost the others.
    fn take(&mut self, mut fields: Map<String, Value>) {
        let mut field = |name: &str| fields.remove(name).unwrap_or_default();
        let report = &mut self.report;
        self.finished = field("finished").as_bool();
        report.summary = words(&field("summary")).join("\n");
        report.lessons = words(&field("lessons"));
        report.processed = words(&field("processed"));
        report.changes = records(&field("changes"));
        report.errors = records(&field("errors"));
        for asked in several(&field("questions")) {
            let question = if asked.is_string() {
                asked
            } else {
                &asked["question"]
            };
            self.lost_question |=
                question.is_null() && asked.as_object().is_some_and(|fields| !fields.is_empty());
            if let Some(question) = words(question).pop() {
                let options = words(&asked["options"]);
                let file = words(&asked["file"]).pop().unwrap_or_default();
                report.questions.push(crate::model::stored::Question {
                    question,
                    options,
                    file,
                });
            }
        }
        // Money and pauses come from the agent's events, never from its model.
        field("cost_usd");
        field("retry_after_s");
        report.extra = fields.into_iter().collect();
    }

    /// Judges a turn that the agent itself ended without an error.
    pub(super) fn verdict(&self, denials: &[Denial], produced: bool) -> Verdict {
        let report = &self.report;
        if self.lost_question {
            return Verdict::failed(
                "the report asks a question, but is not JSON of the shape that was asked for",
            );
        }
        if !report.questions.is_empty() {
            return Verdict::Succeeded;
        }
        // An answer in words may be the whole work, and may have found a way around a command that was denied.
        let excused = self.finished == Some(true) && !denials.iter().any(|denial| denial.is_edit);
        if let Some(denial) = denials.first().filter(|_| !produced && !excused) {
            return Verdict::failed(fault::cause(&format!(
                "the agent was denied `{}` and produced nothing; see the worker's `permissions` and `allowed_tools`",
                denial.what
            )));
        }
        // With `each`, the lists say which files are done.
        if self.finished == Some(false) && report.processed.is_empty() {
            let why = if report.summary.is_empty() {
                &self.answer
            } else {
                &report.summary
            };
            return Verdict::failed(fault::cause(&format!(
                "the agent says that it did not finish: {why}"
            )));
        }
        if self.answer.is_empty() && !produced && *report == Report::default() {
            return Verdict::failed("the agent gave no answer and produced nothing");
        }
        Verdict::Succeeded
    }
}

/// A list, or one value where a list was asked for.
fn several(value: &Value) -> &[Value] {
    if value.is_array() || value.is_null() {
        list(value)
    } else {
        std::slice::from_ref(value)
    }
}

fn words(value: &Value) -> Vec<String> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), |text| text.trim().to_owned())
    };
    several(value)
        .iter()
        .filter(|value| !value.is_null())
        .map(text)
        .filter(|text| !text.is_empty())
        .collect()
}

fn records<T: serde::de::DeserializeOwned + Default + PartialEq>(value: &Value) -> Vec<T> {
    let read = |value: &Value| {
        T::deserialize(value)
            .or_else(|_| T::deserialize(json!({"file": value})))
            .ok()
    };
    several(value)
        .iter()
        .filter_map(read)
        .filter(|record| *record != T::default())
        .collect()
}
