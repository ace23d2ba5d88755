//! Collects a model's messages, and picks those that make up its answer.
//!
//! The last message need not hold it all: a Stop hook or an output limit makes an agent go on after
//! it has answered.

use std::collections::VecDeque;

use serde_json::{Map, Value};

use super::reply::ModelReply;
use super::report_block::{self, SplitMessage};
use crate::base::limits::MAX_EVENT_BYTES;

/// A shorter message before a tool call is a remark. This decides only where it is shown.
const MIN_ANSWER_BYTES: usize = 500;

/// The messages of one call, oldest first.
#[derive(Default)]
pub struct Transcript {
    messages: VecDeque<Message>,
    /// The memory that they take.
    bytes: usize,
}

struct Message {
    id: String,
    text: String,
    /// `None` until something comes after it.
    followed_by: Option<Next>,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    ToolCall,
    EndOfTurn,
}

impl Message {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.id.len() + self.text.len()
    }

    fn precedes_tool_call(&self) -> bool {
        self.followed_by == Some(Next::ToolCall)
    }
}

impl Transcript {
    /// Adds a message, unless it is blank. `id` may be empty.
    pub fn push(&mut self, id: &str, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        // A final event repeats the last message.
        if let Some(last) = self.messages.back_mut()
            && last.text.trim() == text.trim()
        {
            last.followed_by = None;
            return;
        }

        let message = Message {
            id: id.to_owned(),
            text: text.to_owned(),
            followed_by: None,
        };
        while self.bytes + message.bytes() > MAX_EVENT_BYTES
            && let Some(oldest) = self.messages.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
        self.bytes += message.bytes();
        self.messages.push_back(message);
    }

    /// Removes a message that the agent has withdrawn.
    pub fn remove(&mut self, id: &str) {
        self.messages.retain(|message| message.id != id);
        self.bytes = self.messages.iter().map(Message::bytes).sum();
    }

    /// Notes that the model has called a tool.
    pub fn note_tool_call(&mut self) {
        self.note(Next::ToolCall);
    }

    /// Notes that the model has stopped, so that what it said last is part of its answer.
    pub fn note_end_of_turn(&mut self) {
        self.note(Next::EndOfTurn);
    }

    fn note(&mut self, next: Next) {
        if let Some(last) = self.messages.back_mut() {
            last.followed_by.get_or_insert(next);
        }
    }

    /// Extracts the answer and the report. `structured_output` serves if no message has a report.
    pub fn to_reply(&self, structured_output: Option<&Map<String, Value>>) -> ModelReply {
        let (answer, remarks) = self.answer_and_remarks();
        let mut reply = ModelReply::new(&join_cut_reports(answer), structured_output);

        let remarks: Vec<String> = remarks
            .into_iter()
            .map(|remark| format!("{}\n", remark.trim()))
            .collect();
        reply.remarks = remarks.join("\n");
        reply
    }

    /// Separates the messages of the answer from the remarks that the model made as it worked.
    fn answer_and_remarks(&self) -> (Vec<&str>, Vec<&str>) {
        let messages = &self.messages;
        let splits: Vec<SplitMessage> = messages
            .iter()
            .map(|message| report_block::split(&message.text))
            .collect();

        let is_kept = |index: usize| {
            // Some models give the answer, tick off their plan, and give only the report.
            let has_own_answer = |next: &SplitMessage| !next.answer.trim().is_empty();
            !messages[index].precedes_tool_call()
                || splits[index].block.is_some()
                || splits[index].answer.len() > MIN_ANSWER_BYTES
                || !splits.get(index + 1).is_some_and(has_own_answer)
        };

        let (answer, remarks) = (0..messages.len()).partition(|index| is_kept(*index));
        let texts = |indexes: Vec<usize>| {
            indexes
                .into_iter()
                .map(|index| messages[index].text.as_str())
                .collect()
        };
        (texts(answer), texts(remarks))
    }
}

/// Joins each two messages between which an output limit has cut a report.
fn join_cut_reports(messages: Vec<&str>) -> Vec<String> {
    let has_report = |text: &str| report_block::split(text).report().is_some();

    let mut parts: Vec<String> = Vec::new();
    for message in messages {
        match parts.last_mut() {
            Some(last)
                if !has_report(last)
                    && !has_report(message)
                    && has_report(&format!("{last}{message}")) =>
            {
                last.push_str(message);
            }
            _ => parts.push(message.to_owned()),
        }
    }
    parts
}
