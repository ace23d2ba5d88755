//! The collect stage: writes the worker's answer, and lists what is in the task's directory.

use std::fs;
use std::path::Path;

use super::context::AttemptContext;
use super::progress::AttemptProgress;
use crate::base::error::{Error, IoContext, Result};
use crate::model::answer_page;
use crate::model::layout::OUTPUT;
use crate::model::stored::Artifact;
use crate::process::capture::OutputSpool;

/// What the task's directory holds at the end of an attempt.
#[derive(Default)]
pub struct Collected {
    /// Named by their paths from the job's directory.
    pub artifacts: Vec<Artifact>,
    pub output_is_empty: bool,
    /// What kept the stage from finishing.
    pub error: Option<Error>,
}

/// Finishes the task's directory. `keep_as` is where a copy of the answer goes, relative to the
/// project root.
pub fn run(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    answer: &mut OutputSpool,
    workspace: &Path,
    keep_as: Option<&str>,
) -> Collected {
    let output_dir = &context.output_dir;

    let mut notes = Vec::new();
    let listed = progress.retry_on_full_disk(|| output_dir.finish(answer, workspace, &mut notes));
    for note in &notes {
        progress.log.note(note);
    }

    let mut artifacts: Vec<Artifact> = match listed {
        Ok(artifacts) => artifacts
            .into_iter()
            .map(|artifact| context.relative_to_job(output_dir, artifact))
            .collect(),
        Err(error) => {
            return Collected {
                error: Some(error),
                ..Collected::default()
            };
        }
    };
    let output_is_empty = answer.is_empty() && output_dir.answer_is_empty();

    let mut error = None;
    if let Some((dir, name)) = keep_as.and_then(|path| path.rsplit_once('/')) {
        match progress.retry_on_full_disk(|| copy_answer(context, dir, name)) {
            Ok(copy) => artifacts.push(copy),
            Err(copy_error) => error = Some(copy_error),
        }
    }

    Collected {
        artifacts,
        output_is_empty,
        error,
    }
}

fn copy_answer(context: &AttemptContext, dir: &str, name: &str) -> Result<Artifact> {
    let answer = context.output_dir.path().join(OUTPUT);
    let target_dir = context.other_output_dir(dir);

    let copy = fs::read(&answer)
        .and_then(|page| {
            let kept = str::from_utf8(&page).map(answer_page::without_remarks);
            target_dir.write(name, kept.map_or(&page[..], str::as_bytes))
        })
        .context("copy", &answer)?;
    Ok(context.relative_to_job(&target_dir, copy))
}
