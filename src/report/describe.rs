//! Plain-text phrases about runs, jobs, attempts and branches, shared by the pages and the log.

use super::Spend;
use jiff::Timestamp;

use crate::base::{text, time};
use crate::model::history::{Attempt, Job};
use crate::model::project::Project;
use crate::model::stored::{AttemptResult, Branch, Decision, Verdict};

const MAX_MACHINES_NAMED: usize = 3;

/// A run's id as a date: `20261225_031500` becomes `Fri 25 Dec 2026, 03:15`.
pub fn run_name(id: &str) -> String {
    match jiff::civil::DateTime::strptime("%Y%m%d_%H%M%S", id) {
        Ok(start) => start.strftime("%a %-d %b %Y, %H:%M").to_string(),
        Err(_) => id.to_owned(),
    }
}

/// The attempts in which a worker was called, oldest first. Built-in steps are left out.
pub fn worker_calls(job: &Job) -> Vec<&Attempt> {
    let mut calls: Vec<_> = job
        .attempts()
        .filter(|attempt| !attempt.start.builtin_step)
        .collect();
    calls.sort_by_key(|attempt| attempt.started);
    calls
}

/// The size of a branch's changes, such as `2 files, +10 −3`.
pub fn diffstat(branch: &Branch) -> String {
    let files = text::pluralize(branch.files, "file");
    format!("{files}, +{} −{}", branch.insertions, branch.deletions)
}

/// What became of a branch.
pub fn branch_decision(branch: &Branch, decision: &Decision, project: &Project) -> String {
    let target = branch.target.as_deref().unwrap_or("HEAD");
    let way_back = |kept_as: &str, until: &Timestamp| {
        let until = project.zone.to_datetime(*until).strftime("%-d %b %Y");
        let name = &branch.name;
        format!("until {until}, `git branch {name} {kept_as}` brings it back")
    };

    match decision {
        Decision::Merged {
            commit: Some(commit),
        } => format!("merged into `{target}` as {commit:.8}"),
        Decision::Merged { commit: None } => format!("already merged into `{target}`"),
        Decision::Rejected { kept_as, until } => format!("rejected; {}", way_back(kept_as, until)),
        Decision::Superseded { kept_as, until } => {
            format!("superseded by a later run; {}", way_back(kept_as, until))
        }
        Decision::Deleted => "deleted by hand".to_owned(),
        Decision::Moved { to } => format!("moved by hand to {}", text::code_span(to)),
        Decision::Stopped { reason, .. } => format!("not merged: {reason}"),
    }
}

/// How an attempt ended, or that it is still running.
pub fn attempt_end(attempt: &Attempt) -> String {
    let Some(result) = attempt.result() else {
        return "running".to_owned();
    };
    match &result.verdict {
        Verdict::Failed { cause, .. } if attempt.not_counted => {
            format!("failed, which is put down to the worker: {cause}")
        }
        _ => attempt_result(result),
    }
}

/// An attempt's verdict, as a phrase that can follow "the attempt".
pub fn attempt_result(result: &AttemptResult) -> String {
    match &result.verdict {
        Verdict::Succeeded if result.report.questions.is_empty() => "succeeded".to_owned(),
        Verdict::Succeeded => "asked a question".to_owned(),
        Verdict::Failed { cause, .. } | Verdict::Fatal { cause, .. } => format!("failed: {cause}"),
        Verdict::Unavailable(outage) => format!("found its worker unavailable: {}", outage.cause),
        Verdict::Stopped if result.deferred_conflict().is_some() => {
            "found that the work that it comes after conflicts".to_owned()
        }
        Verdict::Stopped => "was stopped".to_owned(),
        Verdict::OverBudget => "used up its share of the budget".to_owned(),
        Verdict::Lost => "was interrupted, as by a power cut".to_owned(),
    }
}

/// What a job took: its time, machines and cost, and for completed work any repeated attempts.
pub fn effort(job: &Job) -> Vec<String> {
    let mut phrases = Vec::new();
    if job.attempts().any(|attempt| !attempt.start.builtin_step) {
        phrases.push(time::format_duration(job.elapsed()));
    }

    let machines = job.machines();
    if !machines.is_empty() {
        let names = machines.into_iter().map(str::to_owned);
        phrases.push(format!(
            "on {}",
            text::list_up_to(names, MAX_MACHINES_NAMED)
        ));
    }

    phrases.extend(Spend::of(job.attempts()).describe());
    if job
        .outcome()
        .is_some_and(|outcome| outcome.cause.is_empty())
    {
        phrases.extend(repeated_attempts(job));
    }
    phrases
}

/// A phrase such as "after 2 failed attempts and 1 stop", if any attempt had to be repeated.
fn repeated_attempts(job: &Job) -> Option<String> {
    let mut failures = 0;
    let mut interruptions = 0;
    let mut stops = 0;
    let own_work = job.attempts().filter(|attempt| !attempt.start.is_update());
    for result in own_work.filter_map(Attempt::result) {
        match &result.verdict {
            Verdict::Lost => interruptions += 1,
            Verdict::Stopped if result.deferred_conflict().is_none() => stops += 1,
            verdict if verdict.failure().is_some() => failures += 1,
            _ => {}
        }
    }

    let counts = [
        (failures, "failed attempt"),
        (interruptions, "interruption"),
        (stops, "stop"),
    ];
    let parts: Vec<_> = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| text::pluralize(count, noun))
        .collect();
    (!parts.is_empty()).then(|| format!("after {}", parts.join(" and ")))
}
