//! Appends a job's findings to its design's journal, once: each event names the job. Earlier events keep their bytes.

use std::fmt::Write as _;

use serde_json::{Value, json};

use super::{AnalysisSpec, LINEAGE, NOTEBOOK_FILE, stays_inside};
use crate::base::error::{Error, Result};
use crate::base::{limits, text};
use crate::fs::{document, replace};
use crate::model::history::Job;
use crate::model::project::Project;
use crate::model::stored::{JobSetup, JournalNote};
use crate::publish::job_pages;
use crate::recipe::join_non_empty;
use crate::recipe::steps::{self, StepSequence};
use crate::source::design;

/// The events of one job.
pub struct JournalUpdate<'a> {
    pub path: &'a str,
    id: &'a str,
    /// The job's folder, which names it.
    job_dir: &'a str,
    time: String,
    notes: Vec<JournalNote>,
}

/// The lanes that executed a notebook, each with its folder from the project root.
fn analysed<'a>(job: &'a Job, place: &'a JobSetup) -> Vec<(String, StepSequence<'a>)> {
    let numbers = place.plan.iterations.map_or(0..=0, |count| 1..=count);
    let lanes = numbers.map(|one| {
        (
            join_non_empty(&[&place.folder, &steps::iteration_dir(one)], "/"),
            steps::walk(job, &place.plan, one),
        )
    });
    lanes
        .filter(|(_, lane)| {
            lane.is_completed() && steps::latest_finding(&lane.finished_steps).is_some()
        })
        .collect()
}

/// `None` if the job has no design, or found nothing.
pub fn journal_update<'a>(project: &Project, job: &'a Job) -> Option<JournalUpdate<'a>> {
    let place = job.setup.as_ref()?;
    let mut notes = Vec::<JournalNote>::new();
    let study = place.plan.analysis.as_ref()?;
    for (_, lane) in analysed(job, place) {
        notes.extend(
            steps::latest_finding(&lane.finished_steps)?
                .notes
                .iter()
                .cloned(),
        );
        let doubts = lane
            .finished_steps
            .iter()
            .filter_map(|done| done.result.report.extra.get("doubts")?.as_array())
            .flatten();
        for doubt in doubts
            .filter_map(Value::as_str)
            .filter(|doubt| !doubt.trim().is_empty())
        {
            let note = JournalNote {
                kind: "question".to_owned(),
                content: text::truncate(doubt.trim(), 2000),
                direction: None,
            };
            notes.extend((!notes.contains(&note)).then_some(note));
        }
    }
    let at = job.end.as_ref()?.at;
    let time = format!("{:.0}", at.display_with_offset(project.zone.to_offset(at)));
    let path = study.journal.as_deref()?;
    let id = &study.id;
    let folder = &place.folder;
    (!notes.is_empty()).then_some(JournalUpdate {
        path,
        id,
        job_dir: folder,
        time,
        notes,
    })
}

/// Finds out, before anything is paid for, whether the journal will take events.
pub fn check(project: &Project, study: &AnalysisSpec) -> Result<()> {
    let Some(path) = &study.journal else {
        return Ok(());
    };
    let text = document::read(&project.root, path, limits::MAX_DESIGN_BYTES)
        .map_err(|one| Error::Refused(one.to_string()))?;
    let notes = vec![JournalNote::default()];
    JournalUpdate {
        path,
        id: &study.id,
        job_dir: "",
        time: String::new(),
        notes,
    }
    .apply(&text.unwrap_or_default())
    .map(drop)
}

/// A string as YAML reads it back.
fn quoted(words: &str) -> String {
    let readable = |c: &char| {
        !matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    json!(
        text::strip_control(words)
            .chars()
            .filter(readable)
            .collect::<String>()
    )
    .to_string()
}

impl JournalUpdate<'_> {
    /// The journal `old` with these events, or `None` if it has them.
    pub fn apply(&self, old: &str) -> Result<Option<String>> {
        let events = |text: &str| -> Result<Vec<Value>> {
            let data = design::read_data(self.path, text)
                .map_err(|problem| Error::Refused(problem.to_string()))?;
            Ok(data["events"].as_array().cloned().unwrap_or_default())
        };
        let id = quoted(self.id);
        let time = quoted(&self.time);
        let fresh =
            format!("metadata:\n  design_id: {id}\n  created_at: {time}\n  updated_at: {time}\n");
        let old = if old.trim().is_empty() { &fresh } else { old };
        let before = events(old)?;
        if before
            .iter()
            .any(|event| event["metadata"]["fbatch"] == self.job_dir)
        {
            return Ok(None);
        }
        let number = |event: &Value| {
            event["id"]
                .as_str()?
                .rsplit_once("-E")?
                .1
                .parse::<u32>()
                .ok()
        };
        let last = before.iter().filter_map(number).max().unwrap_or(0);
        let new = self.spliced(old, u64::from(last) + 1);
        match events(&new) {
            Ok(after)
                if after.len() == before.len() + self.notes.len() && after.starts_with(&before) =>
            {
                Ok(Some(new))
            }
            _ => Err(Error::Refused(format!(
                "{}: its `events` must be a list with a `-` line for each",
                self.path
            ))),
        }
    }

    fn spliced(&self, old: &str, first: u64) -> String {
        let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
        let mut lines: Vec<String> = old.split_inclusive('\n').map(str::to_owned).collect();
        lines
            .last_mut()
            .filter(|last| !last.ends_with('\n'))
            .into_iter()
            .for_each(|last| last.push_str(newline));
        let block = |lines: &[String], key: &str| {
            let start = lines.iter().position(|line| line.starts_with(key))?;
            let is_next = |line: &String| !line.starts_with([' ', '-', '#', '\r', '\n']);
            Some((
                start,
                lines[start + 1..]
                    .iter()
                    .position(is_next)
                    .map_or(lines.len(), |length| start + 1 + length),
            ))
        };
        if let Some((start, end)) = block(&lines, "metadata:")
            && let Some(line) = lines[start..end]
                .iter_mut()
                .find(|line| line.starts_with("  updated_at: "))
        {
            let comment = line.find(" #").map_or("", |at| line[at..].trim_end());
            *line = format!("  updated_at: {}{comment}{newline}", quoted(&self.time));
        }
        let (start, end) = block(&lines, "events:").unwrap_or_else(|| {
            lines.push(format!("events:{newline}"));
            (lines.len() - 1, lines.len())
        });
        lines[start] = lines[start].replacen("events: []", "events:", 1);
        let item = lines[start + 1..end]
            .iter()
            .find(|line| line.trim_start().starts_with('-'));
        let indent = " ".repeat(item.map_or(0, |line| line.len() - line.trim_start().len()));
        let mut added = String::new();
        for (number, note) in (first..).zip(&self.notes) {
            let direction = note
                .direction
                .as_ref()
                .map(|name| format!("direction: {name}, "))
                .unwrap_or_default();
            for line in [
                format!("- id: {}", quoted(&format!("{}-E{number:02}", self.id))),
                format!("  type: {}", note.kind),
                format!("  content: {}", quoted(&note.content)),
                "  evidence_refs: []".to_owned(),
                "  parent_event_id: null".to_owned(),
                format!("  metadata: {{{direction}fbatch: {}}}", json!(self.job_dir)),
                format!("  created_at: {}", quoted(&self.time)),
            ] {
                let _ = write!(added, "{indent}{line}{newline}");
            }
        }
        lines.insert(end, added);
        lines.concat()
    }
}

/// Copies a finished job's notebooks to `notebook_dir`. A different file that is there already is never replaced.
pub fn copy_notebooks(project: &Project, job: &Job) -> Result<()> {
    let Some(place) = &job.setup else {
        return Ok(());
    };
    let Some((study, pattern)) = place
        .plan
        .analysis
        .as_ref()
        .and_then(|one| Some((one, one.notebook_dir.as_ref()?)))
    else {
        return Ok(());
    };
    let own = if pattern.contains("{design_id}") {
        pattern.clone()
    } else {
        format!("{pattern}/{{design_id}}")
    };
    let folder = own
        .replace("{design_id}", &study.id)
        .replace("YYYYMMDD_HHmmss", &place.run);
    for (lane, _) in analysed(job, place)
        .into_iter()
        .filter(|_| stays_inside(project, &folder))
    {
        let notebook = job_pages::read(&project.path(&lane), NOTEBOOK_FILE);
        for (stem, content) in [
            ("notebook", notebook.as_str()),
            (LINEAGE.0.trim_end_matches(".py"), LINEAGE.1),
        ] {
            let name = |number| {
                if number == 1 {
                    format!("{stem}.py")
                } else {
                    format!("{stem}_{number}.py")
                }
            };
            let is_free = |name: &String| {
                project.path(&folder).join(name).symlink_metadata().is_err()
                    || job_pages::read(&project.path(&folder), name) == content
            };
            if let Some(name) = (1..1000).map(name).find(is_free) {
                replace::write(
                    &project.state_dir(),
                    &project.path(&folder).join(name),
                    content.as_bytes(),
                )?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_added_once_and_earlier_ones_keep_their_bytes() {
        let content = "a: \"b\"\n- #c".to_owned();
        let notes = vec![JournalNote {
            kind: "evidence".to_owned(),
            content: content.clone(),
            direction: Some("supports".into()),
        }];
        let addition = JournalUpdate {
            path: "j.yaml",
            id: "A-H01",
            job_dir: "runs/1/a",
            time: "now".to_owned(),
            notes,
        };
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
            let new = addition.apply(old).unwrap().unwrap();
            let data = design::read_data("j.yaml", &new).unwrap();
            let event = data["events"].as_array().unwrap().last().unwrap();
            assert!(new.contains(kept), "{new}");
            assert!(!new.contains("then"), "{new}");
            assert_eq!(
                [
                    &event["id"],
                    &event["content"],
                    &event["metadata"]["direction"]
                ],
                [id, &content, "supports"]
            );
            assert_eq!(addition.apply(&new).unwrap(), None);
        }
        assert!(
            ["events: [{id: a}]", "events: ["]
                .iter()
                .all(|old| addition.apply(old).is_err())
        );
    }
}
