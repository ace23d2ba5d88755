//! Reads `summary.md` and the files that it mentions, and makes conflict copies of it.

use std::fs::{self, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use jiff::Timestamp;

use crate::base::error::{Error, IoContext, LogErr, Result};
use crate::base::{encoding, limits};
use crate::fs::{dir, document};
use crate::model::history::History;
use crate::model::layout::{RUNS_DIR, SUMMARY_FILE};
use crate::model::project::Project;
use crate::report::summary::SummaryContext;
use crate::source::size_guard;
use crate::sys::files;

const MAX_EARLIER_RUNS: usize = 7;

/// Reads the summary as it was last saved. `None` if there is no such file.
pub fn read_summary(project: &Project) -> Result<Option<String>> {
    let path = project.summary_file();
    let page =
        document::read(&project.root, &path, limits::MAX_INBOX_BYTES).map_err(Error::refused)?;
    size_guard::check(&path, page.as_deref().unwrap_or_default()).map_err(Error::refused)?;
    Ok(page)
}

/// Gathers what the summary shows beyond the ledger and the queue.
pub fn summary_context(project: &Project, history: &History) -> SummaryContext {
    let current_run = history.run.as_ref().map(|run| run.id.as_str());
    SummaryContext {
        earlier_runs: earlier_runs(project, current_run),
        conflict_copies: super::conflict_copies(project, history),
        survey: super::survey::last_survey(project),
        ..SummaryContext::default()
    }
}

/// The ids and headlines of the latest runs, newest first.
///
/// They come from the run directories and not the ledger, so that a fresh clone shows them too.
fn earlier_runs(project: &Project, current_run: Option<&str>) -> Vec<(String, String)> {
    let runs_dir = project.path(&project.inbox_sibling(RUNS_DIR));
    // The list is only a convenience, and must not hold up the summary.
    let mut runs: Vec<String> = dir::list(&runs_dir)
        .log_debug()
        .unwrap_or_default()
        .into_iter()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|run| Some(run.as_str()) != current_run)
        .collect();
    runs.sort_unstable();

    runs.into_iter()
        .rev()
        .filter_map(|run| {
            let headline = read_headline(&project.path(&project.run_dir(&run)))?;
            Some((run, headline))
        })
        .take(MAX_EARLIER_RUNS)
        .collect()
}

/// The title of a run's summary. Whatever has no readable one is not listed as a run.
fn read_headline(run_dir: &Path) -> Option<String> {
    let file = files::open_nonblocking(&run_dir.join(SUMMARY_FILE)).ok()?;
    let first_line = BufReader::new(file).lines().next()?.ok()?;
    first_line.strip_prefix("# ").map(str::to_owned)
}

/// Saves `page` as a conflict copy of the summary, and returns the copy's path from the root.
pub(super) fn save_conflict_copy(project: &Project, page: &str) -> Result<String> {
    let copy = conflict_copy_path(project);
    let path = project.path(&copy);
    append_durably(&path, page).context("write", &path)?;
    Ok(copy)
}

fn append_durably(path: &Path, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()
}

/// Turns a summary that is not text into a conflict copy. Returns whether it did.
///
/// The file is renamed, so that a save in progress goes with it. An error here needs no report,
/// since the caller has one about the same file.
pub(super) fn move_aside_if_binary(project: &Project) -> bool {
    let path = project.path(&project.summary_file());
    let copy = project.path(&conflict_copy_path(project));

    let is_small_file = fs::metadata(&path)
        .is_ok_and(|file| file.is_file() && file.len() <= limits::MAX_INBOX_BYTES);
    let is_binary =
        is_small_file && fs::read(&path).is_ok_and(|bytes| encoding::decode(&bytes).is_err());
    if !is_binary || copy.exists() {
        return false;
    }
    fs::rename(&path, &copy).is_ok()
}

fn conflict_copy_path(project: &Project) -> String {
    let time = project
        .zone
        .to_datetime(Timestamp::now())
        .strftime("%Y%m%d-%H%M%S");
    project.inbox_sibling(&format!("summary.conflict-{time}.md"))
}
