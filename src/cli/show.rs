//! `fbatch show`.

use std::time::Duration;

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::base::{text, time};
use crate::ops;
use crate::project::snapshot::Snapshot;
use crate::report::describe;
use crate::report::json::detail::{
    AttemptDetail, BranchDetail, Detail, ReviewState, RevisionDetail,
};
use crate::schedule::budget::dollars;

const MAX_FILES_NAMED: usize = 8;

/// Show all about one item: its state, result, files and attempts
#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique start of one, or a slug
    id: String,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let shown = ops::show(&Snapshot::take(context.active_project()?)?, &args.id)?;
    context.output.report(&shown, || format_detail(&shown.item));
    Ok(ExitStatus::Success)
}

/// Formats an item as its title, a table of facts, its text and its result.
pub fn format_detail(detail: &Detail) -> String {
    let title = text::one_line(&detail.title);
    let facts = output::table(&fact_rows(detail));
    let body = section("Text:", &detail.body);
    let result = section(
        "The worker says:",
        detail.result.as_deref().unwrap_or_default(),
    );
    format!("{title}\n\n{facts}{body}{result}")
}

fn fact_rows(detail: &Detail) -> Vec<[String; 2]> {
    let mut rows = vec![
        row("id", &detail.id),
        row("state", &detail.state.to_string()),
    ];
    if let Some(review) = detail.review {
        rows.push(row("review", describe_review(review)));
    }
    for attempt in &detail.attempts {
        rows.extend(
            attempt
                .activity
                .iter()
                .map(|activity| row("activity", activity)),
        );
    }
    if let Some(reason) = &detail.reason {
        rows.push(row("reason", reason));
    }
    rows.push(row("source", &detail.source));
    if let Some(report) = &detail.report {
        rows.push(row("report", report));
    }

    for iteration in &detail.iterations {
        let state = match &iteration.reason {
            Some(reason) => format!("{}: {reason}", iteration.state),
            None => iteration.state.to_string(),
        };
        rows.push(row(&format!("iteration {}", iteration.iteration), &state));
    }
    for artifact in &detail.artifacts {
        rows.push(row("artifact", &artifact.path));
    }
    for branch in &detail.branches {
        rows.push(row("branch", &format_branch(branch)));
        if let Some(files) = &branch.updated_files {
            let files = text::list_up_to(files.iter().cloned(), MAX_FILES_NAMED);
            rows.push(row("update", &format!("the updated work changes {files}")));
        }
    }
    for revision in &detail.revisions {
        let name = format!("revision {}", revision.number);
        rows.push(row(&name, &format_revision(revision)));
    }
    for evidence in &detail.evidence {
        let name = if evidence.is_warning() {
            "warning"
        } else {
            "evidence"
        };
        rows.push(row(name, &evidence.message));
    }
    for open in &detail.questions {
        rows.push(row(
            "question",
            &format!("{} [{}]", open.question.question, open.id),
        ));
    }
    for (number, attempt) in (1..).zip(&detail.attempts) {
        rows.push(row(&format!("attempt {number}"), &format_attempt(attempt)));
    }
    rows
}

fn row(name: &str, value: &str) -> [String; 2] {
    [name.to_owned(), text::one_line(value)]
}

/// Indents `content` under a heading. Blank content gets no section.
fn section(heading: &str, content: &str) -> String {
    if content.trim().is_empty() {
        return String::new();
    }

    let mut section = format!("\n{heading}\n");
    for line in content.lines() {
        section += &format!("    {line}\n");
    }
    section
}

fn describe_review(review: ReviewState) -> &'static str {
    match review {
        ReviewState::Waiting => "waits for you",
        ReviewState::Accepted => "accepted",
        ReviewState::Moved => "moved to another branch by hand",
        ReviewState::Rejected => "rejected",
        ReviewState::Deleted => "deleted by hand",
        ReviewState::Superseded => "superseded by a later run",
    }
}

fn format_branch(detail: &BranchDetail) -> String {
    let fate = match detail.review {
        None => "being worked on",
        Some(ReviewState::Accepted) => "merged",
        Some(review) => describe_review(review),
    };
    let size = describe::diffstat(&detail.branch);
    format!("{} ({size}), {fate}", detail.branch.name)
}

fn format_revision(revision: &RevisionDetail) -> String {
    let state = match (revision.state, &revision.reason) {
        (None, _) => "not finished".to_owned(),
        (Some(state), None) => state.to_string(),
        (Some(state), Some(reason)) => format!("{state}: {reason}"),
    };
    match revision.note.as_str() {
        "" => state,
        note => format!("“{note}” ({state})"),
    }
}

fn format_attempt(attempt: &AttemptDetail) -> String {
    let mut facts = vec![format!("{} with {}", attempt.task, attempt.worker)];
    if attempt.ended_at.is_some() {
        let elapsed = format_seconds(attempt.elapsed_s);
        let cpu = format_seconds(attempt.cpu_s);
        let memory = attempt.peak_memory_kib as f64 / 1024.0;
        facts.push(format!(
            "{elapsed}, CPU time {cpu}, peak memory {memory:.1} MiB"
        ));
    }
    if let Some(usd) = attempt.cost_usd {
        let suffix = if attempt.cost_is_estimate {
            " estimated"
        } else {
            ""
        };
        facts.push(dollars(usd) + suffix);
    }
    if let Some(tokens) = attempt.tokens {
        facts.push(format!("{tokens} tokens"));
    }
    if let Some(check) = &attempt.check
        && check.exit_status == Some(0)
    {
        facts.push(format!(
            "passed `{}`",
            text::display_command(&check.command)
        ));
    }

    format!("{} ({})", attempt.outcome, facts.join("; "))
}

fn format_seconds(seconds: f64) -> String {
    time::format_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}
