//! A finished job's entry in `completed.md` or `failed.md`.

use super::writer::{self, break_comments, escape, excerpt};
use crate::base::{paths, text};
use crate::model::history::{ArchiveState, Job};
use crate::model::layout::METADATA;
use crate::model::project::Project;
use crate::model::stored::{Outcome, Round, State};
use crate::report::summary::ItemResult;
use crate::source::inbox;

const MAX_EXCERPT_CHARS: usize = 300;

/// The text to append to an archive for one job.
#[derive(Clone)]
pub struct ArchiveEntry {
    /// The entry, which ends with its [`inbox::archive_marker`].
    pub text: String,
    /// A part of `text` that no other entry has.
    pub signature: String,
    /// An earlier try may have written some or all of it.
    pub may_be_written: bool,
    /// Its job has been archived before, so it may stand anywhere in the archive.
    pub was_archived: bool,
}

/// Renders the archive entry for one of a job's rounds. Returns `None` if that is not archived.
pub fn archive_entry(job: &Job, round: &Round, project: &Project) -> Option<ArchiveEntry> {
    let outcome = Some(&round.outcome).filter(|outcome| !outcome.unarchived)?;
    let job_dir = &job.setup.as_ref()?.folder;
    let item = &job.item;

    let page = outcome.page.as_deref().unwrap_or(METADATA);
    let page_link = link(project, page, &format!("{job_dir}/{page}"));
    let mut links = page_link.clone();
    if item.is_design() {
        links += &format!(" · from {}", link(project, &item.source, &item.source));
    }
    let outcome_text = if outcome.state == State::Completed {
        result_text(outcome, links)
    } else {
        error_text(ItemResult { job, outcome }, &links)
    };

    let title = inbox::archive_title(item);
    let time = project
        .zone
        .to_datetime(round.finished)
        .strftime("%Y-%m-%d %H:%M:%S");
    let mut text = format!("\n{title}\n\n*Processed: {time}*\n\n");
    let body = inbox::archive_text(item);
    if !body.is_empty() {
        text += &body;
        text += "\n\n";
    }
    text += &break_comments(&outcome_text);
    text += &inbox::archive_marker(item);

    Some(ArchiveEntry {
        text,
        signature: page_link,
        may_be_written: job.archive_state != ArchiveState::Pending,
        was_archived: job.archived_at.is_some(),
    })
}

/// A link from an archive to `path`, which is from the project root.
fn link(project: &Project, label: &str, path: &str) -> String {
    writer::link(label, &paths::relative(&project.inbox_sibling(""), path))
}

fn result_text(outcome: &Outcome, links: String) -> String {
    let mut parts = vec![links];
    parts.extend(outcome.facts.iter().map(|fact| escape(fact)));

    let account = excerpt(&outcome.summary, MAX_EXCERPT_CHARS);
    if !account.is_empty() {
        parts.push(account);
    }
    format!("**Result:** {}\n", parts.join(" · "))
}

fn error_text(result: ItemResult, links: &str) -> String {
    let mut error = format!("**Error:** {} · {links}\n", escape(&result.outcome.cause));
    if let Some(output) = result.output_beyond_cause() {
        error.push('\n');
        error += &text::code_block(output, 2);
    }
    error
}
