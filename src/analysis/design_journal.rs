//! Appends a job's findings to its design's journal, a YAML file with a list of `events`.
//!
//! Each event names its job, so that a job is added only once. The file is edited as text, so that
//! earlier events keep their bytes.

use std::ops::Range;

use serde_json::{Value, json};

use super::{CompletedAnalysis, completed_analyses};
use crate::base::error::{Error, Result};
use crate::base::{limits, text};
use crate::fs::document;
use crate::model::history::Job;
use crate::model::project::Project;
use crate::model::stored::{AnalysisSpec, JournalNote};
use crate::source::design;

const MAX_QUESTION_CHARS: usize = 2000;

/// The events that one job adds to a journal.
pub struct JournalUpdate<'a> {
    /// The journal, relative to the project root.
    pub path: &'a str,
    design_id: &'a str,
    /// Identifies the job.
    job_dir: &'a str,
    /// When the job ended, in RFC 3339 form.
    time: String,
    notes: Vec<JournalNote>,
}

/// The events of a finished job. It is `None` if the job has no journal, or found nothing.
pub fn journal_update<'a>(project: &Project, job: &'a Job) -> Option<JournalUpdate<'a>> {
    let setup = job.setup.as_ref()?;
    let spec = setup.plan.analysis.as_ref()?;
    let path = spec.journal.as_deref()?;
    let ended = job.end.as_ref()?.at;

    let mut notes = Vec::new();
    for analysis in completed_analyses(job, setup) {
        notes.extend_from_slice(&analysis.finding.notes);
        for question in reviewers_questions(&analysis) {
            if !notes.contains(&question) {
                notes.push(question);
            }
        }
    }
    if notes.is_empty() {
        return None;
    }

    let offset = project.zone.to_offset(ended);
    Some(JournalUpdate {
        path,
        design_id: &spec.id,
        job_dir: &setup.folder,
        time: format!("{:.0}", ended.display_with_offset(offset)),
        notes,
    })
}

/// Checks that the journal can take events, so that an error shows before anything is paid for.
pub(super) fn check(project: &Project, spec: &AnalysisSpec) -> Result<()> {
    let Some(path) = &spec.journal else {
        return Ok(());
    };
    let journal =
        document::read(&project.root, path, limits::MAX_DESIGN_BYTES).map_err(Error::refused)?;

    let trial = JournalUpdate {
        path,
        design_id: &spec.id,
        job_dir: "",
        time: String::new(),
        notes: vec![JournalNote::default()],
    };
    trial.apply(&journal.unwrap_or_default())?;
    Ok(())
}

/// The entries that the steps reported in the `doubts` field of their results.
fn reviewers_questions(analysis: &CompletedAnalysis) -> Vec<JournalNote> {
    analysis
        .finished_steps
        .iter()
        .filter_map(|step| step.result.report.extra.get("doubts")?.as_array())
        .flatten()
        .filter_map(Value::as_str)
        .map(str::trim)
        .filter(|question| !question.is_empty())
        .map(|question| JournalNote {
            kind: "question".to_owned(),
            content: text::truncate(question, MAX_QUESTION_CHARS),
            direction: None,
        })
        .collect()
}

impl JournalUpdate<'_> {
    /// The text of `journal` with these events added, or `None` if it already has them.
    pub fn apply(&self, journal: &str) -> Result<Option<String>> {
        let empty_journal = self.empty_journal();
        let journal = if journal.trim().is_empty() {
            &empty_journal
        } else {
            journal
        };

        let old_events = self.parse_events(journal)?;
        if old_events
            .iter()
            .any(|event| event["metadata"]["fbatch"] == self.job_dir)
        {
            return Ok(None);
        }

        let last_number = old_events.iter().filter_map(event_number).max();
        let first_number = u64::from(last_number.unwrap_or(0)) + 1;
        let updated = self.insert_events(journal, first_number);

        // The edit goes by lines, so read it back in case the YAML has another layout.
        if let Ok(events) = self.parse_events(&updated)
            && events.len() == old_events.len() + self.notes.len()
            && events.starts_with(&old_events)
        {
            return Ok(Some(updated));
        }
        Err(Error::refused(format!(
            "{}: its `events` must be a list with a `-` line for each",
            self.path
        )))
    }

    fn empty_journal(&self) -> String {
        let id = yaml_string(self.design_id);
        let time = yaml_string(&self.time);
        format!("metadata:\n  design_id: {id}\n  created_at: {time}\n  updated_at: {time}\n")
    }

    fn parse_events(&self, journal: &str) -> Result<Vec<Value>> {
        let yaml = design::read_data(self.path, journal).map_err(Error::refused)?;
        Ok(yaml["events"].as_array().cloned().unwrap_or_default())
    }

    fn insert_events(&self, journal: &str, first_number: u64) -> String {
        let mut event_lines = Vec::new();
        for (number, note) in (first_number..).zip(&self.notes) {
            event_lines.extend(self.event_lines(number, note));
        }

        let mut lines = JournalLines::new(journal);
        lines.set_updated_at(&self.time);
        lines.append_to_events(&event_lines);
        lines.into_text()
    }

    fn event_lines(&self, number: u64, note: &JournalNote) -> [String; 7] {
        let id = format!("{}-E{number:02}", self.design_id);
        let direction = match &note.direction {
            Some(direction) => format!("direction: {direction}, "),
            None => String::new(),
        };

        [
            format!("- id: {}", yaml_string(&id)),
            format!("  type: {}", note.kind),
            format!("  content: {}", yaml_string(&note.content)),
            "  evidence_refs: []".to_owned(),
            "  parent_event_id: null".to_owned(),
            format!("  metadata: {{{direction}fbatch: {}}}", json!(self.job_dir)),
            format!("  created_at: {}", yaml_string(&self.time)),
        ]
    }
}

/// The lines of a journal, each with its line ending.
struct JournalLines {
    lines: Vec<String>,
    newline: &'static str,
}

impl JournalLines {
    fn new(text: &str) -> Self {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
        if let Some(last) = lines.last_mut()
            && !last.ends_with('\n')
        {
            last.push_str(newline);
        }
        Self { lines, newline }
    }

    fn into_text(self) -> String {
        self.lines.concat()
    }

    /// Replaces the value of `metadata.updated_at`, if there is one, and keeps its comment.
    fn set_updated_at(&mut self, time: &str) {
        const PREFIX: &str = "  updated_at: ";

        let Some(metadata) = self.block("metadata:") else {
            return;
        };
        let mut lines = self.lines[metadata].iter_mut();
        if let Some(line) = lines.find(|line| line.starts_with(PREFIX)) {
            let comment = line.find(" #").map_or("", |start| line[start..].trim_end());
            *line = format!("{PREFIX}{}{comment}{}", yaml_string(time), self.newline);
        }
    }

    /// Adds `new_lines` at the end of `events`, indented like the items that it has.
    fn append_to_events(&mut self, new_lines: &[String]) {
        let events = match self.block("events:") {
            Some(events) => events,
            None => {
                self.lines.push(format!("events:{}", self.newline));
                self.lines.len() - 1..self.lines.len()
            }
        };

        let key_line = &mut self.lines[events.start];
        *key_line = key_line.replacen("events: []", "events:", 1);

        let first_item = self.lines[events.clone()]
            .iter()
            .find(|line| line.trim_start().starts_with('-'));
        let width = first_item.map_or(0, |line| line.len() - line.trim_start().len());
        let indent = " ".repeat(width);

        let added = new_lines
            .iter()
            .map(|line| format!("{indent}{line}{}", self.newline))
            .collect();
        self.lines.insert(events.end, added);
    }

    /// The lines of a top-level key: its own line, and those up to the next key.
    fn block(&self, key: &str) -> Option<Range<usize>> {
        let start = self.lines.iter().position(|line| line.starts_with(key))?;
        let nested = self.lines[start + 1..]
            .iter()
            .take_while(|line| line.starts_with([' ', '-', '#', '\r', '\n']))
            .count();
        Some(start..start + 1 + nested)
    }
}

/// The number at the end of an event's id, such as 9 in `A-H01-E09`.
fn event_number(event: &Value) -> Option<u32> {
    let (_, number) = event["id"].as_str()?.rsplit_once("-E")?;
    number.parse().ok()
}

/// Quotes `value` for YAML, dropping the characters that YAML would not read back.
fn yaml_string(value: &str) -> String {
    const UNREADABLE: [char; 5] = ['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'];
    json!(text::strip_control(value).replace(UNREADABLE, "")).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONTENT: &str = "a: \"b\"\n- #c";

    fn update() -> JournalUpdate<'static> {
        JournalUpdate {
            path: "j.yaml",
            design_id: "A-H01",
            job_dir: "runs/1/a",
            time: "now".to_owned(),
            notes: vec![JournalNote {
                kind: "evidence".to_owned(),
                content: CONTENT.to_owned(),
                direction: Some("supports".to_owned()),
            }],
        }
    }

    #[test]
    fn events_are_added_once_and_earlier_ones_keep_their_bytes() {
        for (old, kept, id) in [
            ("", "", "A-H01-E01"),
            ("events: [] # none yet", " # none yet", "A-H01-E01"),
            (
                "events:\r\n    -  id: A-H01-E09 # mine\r\nmetadata: {}\r\n",
                "    -  id: A-H01-E09 # mine\r\n",
                "A-H01-E10",
            ),
            (
                "metadata:\n  updated_at: then\nevents:\n- {id: A-H01-E03}\n- {id: x}",
                "- {id: x}\n",
                "A-H01-E04",
            ),
        ] {
            let new = update().apply(old).unwrap().unwrap();
            assert!(new.contains(kept), "{new}");
            assert!(!new.contains("then"), "{new}");

            let event = update().parse_events(&new).unwrap().pop().unwrap();
            assert_eq!(event["id"], id);
            assert_eq!(event["content"], CONTENT);
            assert_eq!(event["metadata"]["direction"], "supports");

            assert_eq!(update().apply(&new).unwrap(), None);
        }
    }

    #[test]
    fn a_journal_that_cannot_be_extended_by_lines_is_refused() {
        assert!(update().apply("events: [{id: a}]").is_err());
        assert!(update().apply("events: [").is_err());
    }
}
