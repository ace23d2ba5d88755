//! Makes the pages that the archives link to lead on to a job's revisions.
//!
//! An archive's entry is never rewritten, and a worker's answer is only appended to.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::base::error::{IoContext, Result};
use crate::fs::document;
use crate::model::answer_page;
use crate::model::history::Job;
use crate::model::stored::{Round, State};
use crate::report::markdown;
use crate::sys::crash;

/// Appends to those pages in `job_dir` each later revision that they lack.
pub(super) fn append(job_dir: &Path, job: &Job) -> Result<()> {
    if job.follow_ups().is_empty() {
        return Ok(());
    }

    let rounds = job.rounds();
    let is_completed = |round: &Round| round.outcome.state == State::Completed;
    let in_completed = rounds.iter().position(is_completed);
    let in_failed = rounds.iter().position(|round| !is_completed(round));
    for index in in_completed.into_iter().chain(in_failed) {
        append_later_rounds(job_dir, &rounds, index)?;
    }
    crash::point("revisions linked");
    Ok(())
}

fn append_later_rounds(job_dir: &Path, rounds: &[Round], index: usize) -> Result<()> {
    let Some(page) = &rounds[index].outcome.page else {
        return Ok(());
    };
    // A worker may have left a link in its place.
    let path = job_dir.join(page);
    if !page.ends_with(".md") || !document::exists_without_links(job_dir, page) || !path.is_file() {
        return Ok(());
    }

    let bytes = fs::read(&path).context("read", &path)?;
    let old = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
    let mut new = String::new();
    for (number, revision) in rounds.iter().enumerate().skip(index + 1) {
        if !old.contains(&answer_page::revision_marker(number)) {
            new += &markdown::revision_section(page, number, revision);
        }
    }

    let mut file = File::options()
        .append(true)
        .open(&path)
        .context("open", &path)?;
    file.write_all(new.as_bytes()).context("append to", &path)
}
