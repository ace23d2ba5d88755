//! Reads what workers have left in a job's directory, for prompts and reports.
//!
//! A worker controls these files, so no link among them is followed.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use serde_json::Value;

use crate::base::error::LogErr;
use crate::fs::dir;
use crate::fs::document::read_untrusted;
use crate::model::answer_page;
use crate::model::layout::{METADATA, OUTPUT};
use crate::model::stored::Round;
use crate::recipe::prompt_builder::StepOutput;
use crate::recipe::steps::{self, StepSequence};

/// How many files are read from one step or one iteration.
const MAX_FILES: usize = 50;

/// The answer and the other files of the step whose directory is `step_dir`.
pub fn step_output(step_dir: &Path) -> StepOutput {
    let mut files = BTreeMap::new();
    for entry in dir::list(step_dir).log_err().unwrap_or_default() {
        if files.len() == MAX_FILES {
            break;
        }
        if let Ok(name) = entry.file_name().into_string()
            && name != OUTPUT
            && entry.path().is_file()
        {
            let text = read_untrusted(step_dir, &name);
            files.insert(name, text);
        }
    }

    let answer = answer_page::without_remarks(&read_untrusted(step_dir, OUTPUT)).to_owned();
    StepOutput { answer, files }
}

/// The answer of each of `rounds`, or its summary if it has no page that can be read.
pub fn answers(job_dir: &Path, rounds: &[Round]) -> Vec<String> {
    let answer = |round: &Round| {
        let page = round.outcome.page.as_ref();
        let page = page.map_or_else(String::new, |page| read_untrusted(job_dir, page));
        match answer_page::without_remarks(answer_page::without_revisions(&page)).trim() {
            "" => round.outcome.summary.clone(),
            answer => answer.to_owned(),
        }
    };
    rounds.iter().map(answer).collect()
}

/// The files of an iteration, sorted and relative to `job_dir`, without its answer and metadata.
pub fn iteration_files(job_dir: &Path, iteration: u32) -> Vec<String> {
    let iteration_dir = job_dir.join(steps::iteration_dir(iteration));
    let excluded = [OUTPUT, METADATA].map(|name| iteration_dir.join(name));
    let walker = walkdir::WalkDir::new(&iteration_dir)
        .follow_root_links(false)
        .sort_by_file_name();

    let mut files = Vec::new();
    for entry in walker {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                // An iteration that never started has no directory.
                if error.io_error().map(std::io::Error::kind) != Some(ErrorKind::NotFound) {
                    tracing::warn!("cannot list an iteration's files: {error}");
                }
                continue;
            }
        };

        if entry.file_type().is_file()
            && !excluded.iter().any(|path| path == entry.path())
            && let Ok(relative) = entry.path().strip_prefix(job_dir)
            && let Some(relative) = relative.to_str()
        {
            files.push(relative.to_owned());
        }
    }
    files
}

/// The markdown that an iteration wrote for the user: its documents, or else its answer.
pub fn documents(job_dir: &Path, iteration: u32, sequence: &StepSequence) -> Vec<String> {
    let documents: Vec<String> = iteration_files(job_dir, iteration)
        .iter()
        .filter(|path| !is_draft(path))
        .filter_map(|path| read_as_markdown(job_dir, path))
        .take(MAX_FILES)
        .collect();

    if documents.is_empty()
        && let Some(outcome) = sequence.outcome()
        && let Some(page) = &outcome.page
    {
        return vec![read_untrusted(job_dir, page)];
    }
    documents
}

/// Whether `path` is a step's answer, or is from one round of a loop.
fn is_draft(path: &str) -> bool {
    path.contains("/round-") || path.ends_with(&format!("/{OUTPUT}"))
}

fn read_as_markdown(job_dir: &Path, path: &str) -> Option<String> {
    let (_, extension) = path.rsplit_once('.')?;
    match extension {
        "md" | "markdown" => Some(read_untrusted(job_dir, path)),
        "ipynb" => markdown_cells(&read_untrusted(job_dir, path)),
        _ => None,
    }
}

/// The markdown cells of a Jupyter notebook, or `None` if the text is not one.
fn markdown_cells(notebook: &str) -> Option<String> {
    let notebook: Value = serde_json::from_str(notebook).ok()?;
    let cells: Vec<String> = notebook["cells"]
        .as_array()?
        .iter()
        .filter(|cell| cell["cell_type"] == "markdown")
        .map(cell_source)
        .collect();
    Some(cells.join("\n\n"))
}

fn cell_source(cell: &Value) -> String {
    match &cell["source"] {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        whole => whole.as_str().unwrap_or_default().to_owned(),
    }
}
