//! Reads Claude Code's events for a transcript.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::reader::describe_tool_use;
use super::result::ResultEvent;
use crate::worker::kinds::shared::json::{list, string};
use crate::worker::kinds::shared::log_entry::{LogEntry, LogParser, content_text, message_entries};

#[derive(Default)]
pub(super) struct ClaudeLogParser {
    workspace: Option<PathBuf>,
    /// The final event usually repeats it.
    last_message: String,
}

impl LogParser for ClaudeLogParser {
    fn parse(&mut self, event: &Value, root: &Path) -> Option<Vec<LogEntry>> {
        Some(match string(&event["type"]) {
            "system" => self.read_system(event).into_iter().collect(),
            "assistant" => self.read_assistant(event, root),
            "user" => read_user(event),
            "result" => self.read_result(event),
            "rate_limit_event" => Vec::new(),
            _ if event["session_id"].is_string() => Vec::new(),
            _ => return None,
        })
    }
}

impl ClaudeLogParser {
    fn read_system(&mut self, event: &Value) -> Option<LogEntry> {
        let notice = match string(&event["subtype"]) {
            "init" => {
                self.workspace = event["cwd"].as_str().map(PathBuf::from);
                let session = string(&event["session_id"]);
                match event["model"].as_str() {
                    Some(model) => format!("session {session}, with {model}"),
                    None => format!("session {session}"),
                }
            }
            "api_retry" => format!("retrying after an error: {}", string(&event["error"])),
            "compact_boundary" => "the conversation was compacted".to_owned(),
            _ => string(&event["content"]).to_owned(),
        };
        (!notice.is_empty()).then_some(LogEntry::Notice(notice))
    }

    fn read_assistant(&mut self, event: &Value, root: &Path) -> Vec<LogEntry> {
        let is_main_agent = event["parent_tool_use_id"].is_null();
        let mut entries = Vec::new();

        for block in list(&event["message"]["content"]) {
            match string(&block["type"]) {
                // What a subagent says comes back as the result of the call that started it.
                "text" if is_main_agent => {
                    let text = string(&block["text"]);
                    entries.extend(self.read_message(text, event["error"].is_string()));
                }
                "tool_use" => {
                    let workspace = self.workspace.as_deref().unwrap_or(root);
                    let tool = string(&block["name"]);
                    let mut action = describe_tool_use(tool, &block["input"], workspace);
                    if !is_main_agent {
                        action.insert_str(0, "(subagent) ");
                    }

                    let id = string(&block["id"]).to_owned();
                    entries.push(LogEntry::ToolCall { id, action });
                }
                _ => {}
            }
        }
        entries
    }

    fn read_result(&mut self, event: &Value) -> Vec<LogEntry> {
        let result = ResultEvent::new(event.clone());
        let is_error = result.is_error("");
        let text = if is_error {
            result.error_message("")
        } else {
            result.text().to_owned()
        };

        if text == self.last_message {
            return Vec::new();
        }
        self.read_message(&text, is_error)
    }

    fn read_message(&mut self, text: &str, is_error: bool) -> Vec<LogEntry> {
        text.clone_into(&mut self.last_message);
        if is_error {
            vec![LogEntry::Error(text.to_owned())]
        } else {
            message_entries(text)
        }
    }
}

/// Reads the results of tools, or the text with which Claude Code makes the model go on.
fn read_user(event: &Value) -> Vec<LogEntry> {
    let is_main_agent = event["parent_tool_use_id"].is_null();

    list(&event["message"]["content"])
        .iter()
        .filter_map(|block| match string(&block["type"]) {
            "tool_result" => Some(LogEntry::ToolResult {
                id: string(&block["tool_use_id"]).to_owned(),
                output: content_text(&block["content"]),
                failed: block["is_error"] == true,
            }),
            "text" if is_main_agent => Some(LogEntry::Notice(string(&block["text"]).to_owned())),
            _ => None,
        })
        .collect()
}
