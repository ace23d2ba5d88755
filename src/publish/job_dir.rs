//! Completes a finished job's directory, before the job is archived.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::{job_pages, revision_links};
use crate::analysis;
use crate::base::error::{IoContext, LogErr, Result};
use crate::fs::dir;
use crate::model::history::{Attempt, Job};
use crate::model::layout::METADATA;
use crate::model::project::Project;
use crate::model::stored::{JobSetup, Verdict};
use crate::report::json::detail::Detail;
use crate::worker;

/// Writes the job's final pages and `metadata.json`.
pub(super) fn finalize(project: &Project, job: &Job) -> Result<()> {
    let Some(setup) = &job.setup else {
        return Ok(());
    };

    fail_only_on_unwritable_disk(write_pages(project, job))?;

    if job.attempts().any(may_have_left_unmasked_files) {
        let max_file_bytes = project.config.disk.max_artifact_bytes();
        let folder = project.path(&setup.folder);
        fail_only_on_unwritable_disk(worker::sanitize_output_dir(&folder, max_file_bytes))?;
    }

    fail_only_on_unwritable_disk(revision_links::append(&project.path(&setup.folder), job))?;
    write_metadata(project, job, setup)
}

/// Only a worker's call that succeeds is sure to have reached the stage that masks its files. A
/// failed `setup`, a check of a merge and a supervisor that dies may all leave some.
fn may_have_left_unmasked_files(attempt: &Attempt) -> bool {
    attempt.start.builtin_step
        || attempt
            .result()
            .is_none_or(|result| result.verdict != Verdict::Succeeded)
}

fn write_pages(project: &Project, job: &Job) -> Result<()> {
    // They tell of the first work, which the history may no longer have, and the user may have
    // edited them since.
    if !job.follow_ups().is_empty() {
        return Ok(());
    }
    job_pages::write_final(project, job)?;
    analysis::copy_notebooks(project, job)
}

fn write_metadata(project: &Project, job: &Job, setup: &JobSetup) -> Result<()> {
    let job_dir = project.path(&setup.folder);
    // The first file is then the only one that tells of the earlier attempts.
    let path = match job.follow_ups().first().filter(|_| job.is_rebuilt) {
        Some(first) => job_dir.join(format!("metadata.{}.json", first.task)),
        None => job_dir.join(METADATA),
    };
    let mut json =
        serde_json::to_vec_pretty(&Detail::of_finished_job(job)).context("write", &path)?;
    json.push(b'\n');

    if write_new_file(&path, &json).is_ok() {
        return Ok(());
    }

    // The directory is missing, or the name is taken. If it stays taken, the write reports that.
    dir::create_private(&project.path(&project.run_dir(&setup.run)))?;
    dir::remove_file(&path).log_debug();
    let written = dir::create_all(&job_dir).and_then(|()| write_new_file(&path, &json));
    fail_only_on_unwritable_disk(written.context("write", &path))
}

/// Writes a file that must not exist yet, so that no link left by a worker is followed.
fn write_new_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    File::create_new(path)?.write_all(bytes)
}

/// Logs any error that waiting would not fix, so that one job cannot hold up all archiving.
fn fail_only_on_unwritable_disk(result: Result<()>) -> Result<()> {
    match result {
        Err(error) if !error.is_disk_unwritable() => {
            tracing::warn!("{error}");
            Ok(())
        }
        result => result,
    }
}
