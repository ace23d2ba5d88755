//! Writes the pages in a job's own directory: `STATUS.json`, `REPORT.md` and each iteration's
//! `metadata.json`. They are made anew from the ledger and the job's files.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::base::error::{IoContext, Result};
use crate::fs::{dir, document, replace};
use crate::model::history::{Job, TaskState};
use crate::model::layout::{METADATA, OUTPUT};
use crate::model::project::Project;
use crate::model::stored::JobSetup;
use crate::project::job_files;
use crate::recipe::iterations::SYNTHESIS_TASK;
use crate::recipe::{REPORT_FILE, compare};
use crate::report::iterations::{self, IterationState};
use crate::report::json;
use crate::report::markdown::{self, IterationOutput, Synthesis};

const STATUS_FILE: &str = "STATUS.json";

/// Brings the `STATUS.json` of a job with iterations up to date. Other jobs have none.
pub fn write_status(project: &Project, job: &Job) -> Result<()> {
    let slots = project.config.concurrency;
    if let Some(setup) = &job.setup
        && job.follow_ups().is_empty()
        && let Some(status) = json::iterations::Status::of(job, slots, Timestamp::now())
    {
        write_json(project, setup, STATUS_FILE, &status)?;
    }
    Ok(())
}

/// Writes the pages of a job that has ended, in whatever way.
pub fn write_final(project: &Project, job: &Job) -> Result<()> {
    let Some(setup) = &job.setup else {
        return Ok(());
    };

    if let Some(matched) = &setup.plan.each {
        let report = markdown::files_report(job, &setup.plan, matched);
        write_page(project, setup, REPORT_FILE, &report)?;
    } else if setup.plan.iterations.is_some() {
        write_iteration_pages(project, job, setup)?;
    }
    write_status(project, job)
}

fn write_iteration_pages(project: &Project, job: &Job, setup: &JobSetup) -> Result<()> {
    let job_dir = project.path(&setup.folder);

    let mut outputs = Vec::new();
    for iteration in iterations::of_job(job) {
        let files = list_files(&job_dir, &iteration);
        let metadata = json::iterations::metadata(job, &iteration, &files);
        write_json(
            project,
            setup,
            &format!("{}/{METADATA}", iteration.dir()),
            &metadata,
        )?;

        let sentences = read_sentences(&job_dir, &iteration);
        outputs.push(IterationOutput {
            iteration,
            files,
            sentences,
        });
    }

    let synthesis = read_synthesis(&job_dir, job);
    let report = markdown::iterations_report(job, setup, &outputs, synthesis.as_ref());
    write_page(project, setup, REPORT_FILE, &report)
}

/// Lists an iteration's files, from its own directory.
fn list_files(job_dir: &Path, iteration: &IterationState) -> Vec<String> {
    let prefix = format!("{}/", iteration.dir());
    job_files::iteration_files(job_dir, iteration.number)
        .iter()
        .filter_map(|path| path.strip_prefix(&prefix))
        .map(str::to_owned)
        .collect()
}

/// Reads what an iteration wrote, for the comparison. Only a completed one is compared.
fn read_sentences(job_dir: &Path, iteration: &IterationState) -> Vec<String> {
    if !iteration.steps.is_completed() {
        return Vec::new();
    }
    job_files::documents(job_dir, iteration.number, &iteration.steps)
        .iter()
        .flat_map(|document| compare::sentences(document))
        .collect()
}

fn read_synthesis(job_dir: &Path, job: &Job) -> Option<Synthesis> {
    if !matches!(job.task_state(SYNTHESIS_TASK), TaskState::Done(_)) {
        return None;
    }
    let path = format!("{SYNTHESIS_TASK}/{OUTPUT}");
    let text = document::read_untrusted(job_dir, &path);
    Some(Synthesis { path, text })
}

fn write_json(
    project: &Project,
    setup: &JobSetup,
    name: &str,
    value: &impl Serialize,
) -> Result<()> {
    let json = serde_json::to_string_pretty(value).context("write", Path::new(name))?;
    write_page(project, setup, name, &(json + "\n"))
}

/// Replaces the file `name` in the job's directory.
fn write_page(project: &Project, setup: &JobSetup, name: &str, content: &str) -> Result<()> {
    dir::create_private(&project.path(&project.run_dir(&setup.run)))?;
    let path = project.path(&setup.folder).join(name);

    // A worker may have left a link in place of its directory.
    let parent = dir::parent(&path);
    if parent.is_symlink() {
        std::fs::remove_file(parent).context("replace", parent)?;
    }

    replace::write(&project.state_dir(), &path, content.as_bytes())?;
    Ok(())
}
