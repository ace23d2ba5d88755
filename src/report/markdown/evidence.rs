//! A result's evidence in the summary: a few phrases among its facts, and a line for each warning.

use super::writer::escape;
use crate::base::text;
use crate::evidence::job;
use crate::model::history::Job;
use crate::model::stored::{Decision, EvidenceKind};
use crate::report::summary::{ItemResult, Summary};

const MAX_WARNINGS_LISTED: usize = 12;

/// A finished job's evidence in two or three words.
pub fn table_cell(job: &Job, summary: &Summary) -> String {
    let warnings = job::warnings(job).len();
    if warnings > 0 {
        return format!("**{}**", text::pluralize(warnings, "warning"));
    }

    let branches = job.undecided_branches();
    let mut stops = branches
        .iter()
        .filter_map(|branch| summary.stopped_merge(job, branch));
    if stops.any(|reason| reason.starts_with(Decision::MERGED_CHECK_FAILED)) {
        return "fails if merged".to_owned();
    }

    let mut surveys = branches
        .iter()
        .filter_map(|branch| summary.survey.get(&branch.name));
    if surveys.any(|survey| survey.has_new_commits) {
        return "changed since".to_owned();
    }

    let evidence = job::of_job(job);
    let check = evidence.iter().find(|one| one.kind == EvidenceKind::Check);
    let is_completed = job.outcome().is_some_and(|end| end.cause.is_empty());
    let cell = match check {
        Some(check) if check.is_warning() => "check failed",
        Some(_) if is_completed => "checked",
        None if is_completed => "not checked",
        _ => "",
    };
    cell.to_owned()
}

/// The phrases that end a result's line of facts: its check, and what else is in order.
pub fn phrases(result: &ItemResult) -> Vec<String> {
    let evidence = result.evidence();
    let is_completed = result.outcome.cause.is_empty();
    let mut phrases = Vec::new();

    // A failure's cause speaks of its check.
    if is_completed {
        let check = evidence.iter().find(|one| one.kind == EvidenceKind::Check);
        phrases.push(check.map_or("not checked".to_owned(), |check| escape(&check.message)));
    }

    for one in &evidence {
        if one.kind != EvidenceKind::Check && !one.is_warning() {
            phrases.push(escape(&one.message));
        }
    }
    phrases
}

/// A line for each of a result's warnings. Those that bear on merging come first.
pub fn warning_lines(result: &ItemResult) -> Vec<String> {
    let mut warnings = job::warnings(result.job);
    warnings.sort_by_key(|warning| !warning.holds_merge());

    let mut lines: Vec<_> = warnings
        .iter()
        .take(MAX_WARNINGS_LISTED)
        .map(|warning| format!("**Warning:** {}", escape(&warning.message)))
        .collect();
    if warnings.len() > lines.len() {
        let omitted = warnings.len() - lines.len();
        let id = &result.job.item.key;
        lines.push(format!(
            "{omitted} more: `fbatch show {id}` lists them all."
        ));
    }
    lines
}
