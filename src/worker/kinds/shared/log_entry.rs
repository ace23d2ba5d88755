//! What an agent's events say, for a person who reads its log.

use std::path::Path;

use serde_json::Value;

use super::json::{list, string};
use super::report_block::{self, ReportBlock};
use crate::model::stored::Report;

/// One step of an attempt. Its text is the agent's, and may hold control characters.
#[derive(Debug, PartialEq)]
pub enum LogEntry {
    /// What the model said.
    Message(String),
    /// The report with which a message ended.
    Report(Box<Report>),
    ToolCall {
        id: String,
        /// The tool and what it works on, in one line.
        action: String,
    },
    /// What came of the call with the same `id`.
    ToolResult {
        id: String,
        output: String,
        failed: bool,
    },
    /// Something that the agent's program says, such as a retry.
    Notice(String),
    Error(String),
}

/// Turns the events in one attempt's log into entries.
pub trait LogParser {
    /// Returns `None` if `event` is not the agent's, as when a check prints JSON. `root` is the
    /// project's, from which paths are shown if the events name no working directory.
    fn parse(&mut self, event: &Value, root: &Path) -> Option<Vec<LogEntry>>;
}

/// Returns the entries for a model's message, which may end with its report.
pub fn message_entries(message: &str) -> Vec<LogEntry> {
    let split = report_block::split(message);
    let report = match split.block {
        Some(ReportBlock::Valid(fields)) => serde_json::from_value(Value::Object(fields)).ok(),
        _ => None,
    };

    match report {
        Some(report) => vec![LogEntry::Message(split.answer), LogEntry::Report(report)],
        None => vec![LogEntry::Message(message.to_owned())],
    }
}

/// Returns the text of a tool's output, which is a string or a list of blocks.
pub fn content_text(content: &Value) -> String {
    if let Some(text) = content.as_str() {
        return text.to_owned();
    }

    let blocks: Vec<String> = list(content)
        .iter()
        .map(|block| match block["text"].as_str() {
            Some(text) => text.to_owned(),
            None => format!("({})", string(&block["type"])),
        })
        .collect();
    blocks.join("\n")
}
