//! Reads Codex's events for a transcript.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use super::reader::describe_item;
use crate::worker::kinds::shared::events::format_action;
use crate::worker::kinds::shared::json::{list, string};
use crate::worker::kinds::shared::log_entry::{LogEntry, LogParser, content_text, message_entries};

#[derive(Default)]
pub(super) struct CodexLogParser {
    /// The calls that have started and not ended. A quick one may have no event for its start.
    running_item_ids: HashSet<String>,
    /// A failed turn repeats it.
    last_error: String,
}

impl LogParser for CodexLogParser {
    fn parse(&mut self, event: &Value, root: &Path) -> Option<Vec<LogEntry>> {
        let item = &event["item"];
        Some(match string(&event["type"]) {
            "thread.started" => {
                let session = string(&event["thread_id"]);
                vec![LogEntry::Notice(format!("session {session}"))]
            }
            "item.started" => self.read_call(item, root).into_iter().collect(),
            "item.completed" => self.read_completed_item(item, root),
            "error" => self.read_error(&event["message"]),
            "turn.failed" => self.read_error(&event["error"]["message"]),
            "turn.started" | "turn.completed" | "item.updated" => Vec::new(),
            _ => return None,
        })
    }
}

impl CodexLogParser {
    /// Returns the call that `item` is, unless it has been seen to start.
    fn read_call(&mut self, item: &Value, root: &Path) -> Option<LogEntry> {
        let action = describe_item(item, root)?;
        let id = string(&item["id"]).to_owned();
        let is_new = self.running_item_ids.insert(id.clone());
        is_new.then_some(LogEntry::ToolCall { id, action })
    }

    fn read_completed_item(&mut self, item: &Value, root: &Path) -> Vec<LogEntry> {
        match string(&item["type"]) {
            "agent_message" => return message_entries(string(&item["text"])),
            "error" => return vec![LogEntry::Notice(string(&item["message"]).to_owned())],
            _ => {}
        }

        let mut entries = Vec::from_iter(self.read_call(item, root));
        let id = string(&item["id"]);
        if self.running_item_ids.remove(id) {
            entries.push(LogEntry::ToolResult {
                id: id.to_owned(),
                output: output_of(item, root),
                failed: matches!(string(&item["status"]), "failed" | "declined"),
            });
        }
        entries
    }

    fn read_error(&mut self, message: &Value) -> Vec<LogEntry> {
        let message = string(message);
        if message == self.last_error {
            return Vec::new();
        }
        message.clone_into(&mut self.last_error);
        vec![LogEntry::Error(message.to_owned())]
    }
}

fn output_of(item: &Value, root: &Path) -> String {
    match string(&item["type"]) {
        "command_execution" => string(&item["aggregated_output"]).to_owned(),
        // The call's own line names the first file.
        "file_change" => list(&item["changes"])
            .iter()
            .skip(1)
            .map(|change| format_action("and", string(&change["path"]), root) + "\n")
            .collect(),
        _ => match item["error"]["message"].as_str() {
            Some(message) => message.to_owned(),
            None => content_text(&item["result"]["content"]),
        },
    }
}
