//! Turns the log of an agent's attempt into lines that a person can read.

use std::collections::HashMap;
use std::mem;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::limits::MAX_EVENT_BYTES;
use crate::base::text;
use crate::model::stored::{AttemptResult, Kind, Report};
use crate::report::describe;
use crate::worker::kinds::{self, LogEntry, LogParser};

/// The limit for a tool call, and for each line of a result or a notice.
const MAX_LINE_CHARS: usize = 160;
const MAX_RESULT_LINES: usize = 4;
/// A failure gets more space, since it is what the reader looks for.
const MAX_FAILURE_LINES: usize = 10;

/// The transcript of one attempt. No line of it holds a control character.
pub struct Transcript {
    parser: Box<dyn LogParser>,
    project_root: PathBuf,
    /// The parts so far of a line that comes in several.
    unfinished_line: String,
    /// By id, the calls that have no result yet.
    running_calls: HashMap<String, String>,
    /// The id of the call on the last line, under which its result needs no label.
    last_call: Option<String>,
    /// Whether the last lines were a message. `None` at the start.
    was_message: Option<bool>,
    lines: Vec<String>,
}

impl Transcript {
    /// Returns `None` for a kind of worker whose log is readable as it is.
    pub fn new(kind: Kind, project_root: &Path) -> Option<Self> {
        Some(Self {
            parser: kinds::log_parser(kind)?,
            project_root: project_root.to_owned(),
            unfinished_line: String::new(),
            running_calls: HashMap::new(),
            last_call: None,
            was_message: None,
            lines: Vec::new(),
        })
    }

    /// Takes a part of a long line, whose last part goes to [`Self::read_line`].
    pub fn read_part(&mut self, part: &str) {
        if self.unfinished_line.len() <= MAX_EVENT_BYTES {
            self.unfinished_line.push_str(part);
        }
    }

    /// Takes a line of the log, and returns the lines to show for it.
    pub fn read_line(&mut self, line: &str) -> Vec<String> {
        self.read_part(line);
        let line = mem::take(&mut self.unfinished_line);

        let event = serde_json::from_str::<Value>(&line).ok();
        match event.and_then(|event| self.parser.parse(&event, &self.project_root)) {
            Some(entries) => entries.into_iter().for_each(|entry| self.add_entry(entry)),
            // It may be an event that was cut, and would fill the screen.
            None if line.contains("\"type\":\"") => {
                self.add_lines([text::truncate(&line, MAX_LINE_CHARS)]);
            }
            None => self.add_lines([line]),
        }
        mem::take(&mut self.lines)
    }

    /// Returns the closing lines, which say what fbatch made of the attempt.
    pub fn finish(&mut self, result: &AttemptResult) -> Vec<String> {
        if let Some(check) = &result.check {
            let command = text::display_command(&check.command);
            let verdict = if check.passed() { "passed" } else { "failed" };
            self.add_note(&format!("the check `{command}` {verdict}"));
        }
        self.add_note(&format!("the attempt {}", describe::attempt_result(result)));
        mem::take(&mut self.lines)
    }

    fn add_entry(&mut self, entry: LogEntry) {
        match entry {
            LogEntry::Message(message) => self.add_message(&message),
            LogEntry::Report(report) => self.add_message(&format_report(&report)),
            LogEntry::ToolCall { id, action } => {
                let action = text::truncate(&action, MAX_LINE_CHARS);
                self.add_lines([format!("> {action}")]);
                self.running_calls.insert(id.clone(), action);
                self.last_call = Some(id);
            }
            LogEntry::ToolResult { id, output, failed } => self.add_result(&id, &output, failed),
            LogEntry::Notice(notice) => {
                let lines = excerpt(&notice, MAX_RESULT_LINES).into_iter();
                self.add_lines(lines.map(|line| format!("- {line}")));
            }
            LogEntry::Error(error) => self.add_lines([format!("Error: {}", error.trim())]),
        }
    }

    fn add_result(&mut self, id: &str, output: &str, failed: bool) {
        let action = self.running_calls.remove(id);
        let (marker, max_lines) = if failed {
            ('!', MAX_FAILURE_LINES)
        } else {
            ('|', MAX_RESULT_LINES)
        };

        let mut lines = excerpt(output, max_lines);
        if lines.is_empty() && failed {
            lines.push("failed".to_owned());
        }
        if lines.is_empty() {
            return;
        }

        // Calls that run together end in any order.
        if self.last_call.as_deref() != Some(id) {
            self.add_lines(action.map(|action| format!("< {action}")));
        }
        self.add_lines(lines.iter().map(|line| format!("  {marker} {line}")));
    }

    fn add_note(&mut self, note: &str) {
        self.add_lines([format!("[fbatch: {}]", text::one_line(note))]);
    }

    fn add_message(&mut self, message: &str) {
        if !message.trim().is_empty() {
            self.add_text(message.trim_matches('\n'), true);
        }
    }

    fn add_lines(&mut self, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.add_text(&line, false);
        }
    }

    /// Adds `content`, with an empty line between a message and whatever is next to it.
    fn add_text(&mut self, content: &str, is_message: bool) {
        if self.was_message.is_some_and(|was| was || is_message) {
            self.lines.push(String::new());
        }
        self.was_message = Some(is_message);
        self.last_call = None;

        let content = text::strip_control(content);
        self.lines.extend(content.split('\n').map(str::to_owned));
    }
}

fn format_report(report: &Report) -> String {
    let mut lines = vec![format!("Report: {}", report.summary)];
    for lesson in &report.lessons {
        lines.push(format!("Lesson: {lesson}"));
    }
    for asked in &report.questions {
        lines.push(format!("Question: {}", asked.question));
    }
    lines.join("\n")
}

/// Returns the first and last lines of `output` that are not blank, `max_lines` in all.
fn excerpt(output: &str, max_lines: usize) -> Vec<String> {
    let output = text::strip_control(output);
    let mut lines: Vec<String> = output
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| text::truncate(line.trim_end(), MAX_LINE_CHARS))
        .collect();

    // A note in place of a single line would save nothing.
    if lines.len() > max_lines + 1 {
        let omitted = max_lines / 2..lines.len() - max_lines / 2;
        let note = format!("… {} more lines", omitted.len());
        lines.splice(omitted, [note]);
    }
    lines
}

#[cfg(test)]
mod tests;
