//! What fbatch itself saw of a job, in words.

use std::fmt;

use crate::base::{text, time};
use crate::model::history::{Attempt, Job};
use crate::model::project::Project;
use crate::model::stored::{AttemptResult, Branch, Decision, Kind, Verdict};
use crate::schedule::budget::dollars;

/// What some attempts cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spend {
    pub billed: Option<f64>,
    /// What subscription work would have cost.
    pub estimated: Option<f64>,
    pub tokens: u64,
    /// Attempts by an agent that reported no dollars.
    pub attempts_of_unknown_cost: usize,
}

impl Spend {
    pub fn of<'a>(attempts: impl IntoIterator<Item = &'a Attempt>) -> Self {
        let mut spend = Self::default();
        for attempt in attempts {
            let Some(ending) = attempt.result() else {
                continue;
            };
            let sum = if ending.cost.estimate {
                &mut spend.estimated
            } else {
                &mut spend.billed
            };
            *sum = ending.cost.usd.map(|usd| sum.unwrap_or(0.0) + usd).or(*sum);
            spend.tokens = spend.tokens.saturating_add(ending.cost.tokens.unwrap_or(0));
            let priced = !matches!(attempt.start.kind, Kind::Command | Kind::Shell)
                && !attempt.start.builtin_step;
            let refused = matches!(ending.verdict, Verdict::Unavailable(_))
                && ending.cost.tokens.unwrap_or(0) == 0;
            spend.attempts_of_unknown_cost +=
                usize::from(priced && !refused && ending.cost.usd.is_none());
        }
        spend
    }

    /// Billed and estimated together, if any is known.
    pub fn usd(&self) -> Option<f64> {
        let total = self
            .billed
            .into_iter()
            .chain(self.estimated)
            .reduce(|a, b| a + b)?;
        // Sums of cents pick up binary dust.
        Some((total * 1e6).round() / 1e6)
    }

    /// In words, unless there is nothing to tell.
    pub fn describe(&self) -> Option<String> {
        (self.usd().is_some() || self.attempts_of_unknown_cost > 0).then(|| self.to_string())
    }
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unknown = match (self.attempts_of_unknown_cost, self.usd()) {
            (0, _) => None,
            (_, None) if self.tokens > 0 => Some(format!("{} tokens, cost unknown", self.tokens)),
            (_, None) => Some("cost unknown".to_owned()),
            (attempts, Some(_)) => Some(format!(
                "{} of unknown cost",
                text::pluralize(attempts, "attempt")
            )),
        };
        let estimated = self
            .estimated
            .map(|usd| format!("{} estimated", dollars(usd)));
        let parts: Vec<_> = [self.billed.map(dollars), estimated, unknown]
            .into_iter()
            .flatten()
            .collect();
        f.write_str(&parts.join(" + "))
    }
}

/// The attempts in which a worker was called, oldest first.
pub fn worker_calls(job: &Job) -> Vec<&Attempt> {
    let mut calls: Vec<_> = job
        .attempts()
        .filter(|attempt| !attempt.start.builtin_step)
        .collect();
    calls.sort_by_key(|attempt| attempt.started);
    calls
}

/// "checked by `cargo test`" only if the check passed after the last call of every task that has one. Markdown.
pub fn checked(job: &Job) -> String {
    let calls = job
        .last_attempts()
        .filter(|(_, attempt)| !attempt.start.builtin_step);
    let checks: Vec<_> = calls
        .filter_map(|(_, attempt)| attempt.result()?.check.as_ref())
        .collect();
    let Some(command) = checks
        .first()
        .map(|check| text::code_span(&text::display_command(&check.command)))
    else {
        let executed = job.results().any(|ending| {
            ending
                .finding
                .as_ref()
                .is_some_and(|found| found.page.is_some())
        });
        return if executed {
            "executed by fbatch"
        } else {
            "not checked"
        }
        .to_owned();
    };
    match checks.iter().filter(|check| check.passed()).count() {
        0 => format!("failed {command}"),
        all if all == checks.len() => format!("checked by {command}"),
        some => format!("{some} of {} passed {command}", checks.len()),
    }
}

pub fn diffstat(branch: &Branch) -> String {
    format!(
        "{}, +{} −{}",
        text::pluralize(branch.files, "file"),
        branch.insertions,
        branch.deletions
    )
}

/// A branch and what has become of it. Markdown.
pub fn branch(job: &Job, branch: &Branch, project: &Project) -> String {
    let fate = match job.decision(branch) {
        None | Some(Decision::Stopped { .. }) => String::new(),
        Some(decision) => format!(
            ", {}",
            text::escape_markdown_keeping_code(&branch_decision(branch, decision, project))
        ),
    };
    format!(
        "branch {} ({}){fate}",
        text::code_span(&branch.name),
        diffstat(branch)
    )
}

/// What became of a branch, in plain text.
pub fn branch_decision(branch: &Branch, decision: &Decision, project: &Project) -> String {
    let target = branch.target.as_deref().unwrap_or("HEAD");
    match decision {
        Decision::Merged {
            commit: Some(commit),
        } => format!("merged into `{target}` as {commit:.8}"),
        Decision::Merged { commit: None } => format!("already merged into `{target}`"),
        Decision::Rejected { kept_as, until } => {
            let until = project.zone.to_datetime(*until).strftime("%-d %b %Y");
            format!(
                "rejected; until {until}, `git branch {} {kept_as}` brings it back",
                branch.name
            )
        }
        Decision::Stopped { reason } => format!("not merged: {reason}"),
    }
}

/// How an attempt ended, in plain text.
pub fn attempt_end(attempt: &Attempt) -> String {
    match attempt.result() {
        None => "running".to_owned(),
        Some(AttemptResult {
            verdict: Verdict::Failed { cause },
            ..
        }) if attempt.not_counted => {
            format!("failed, which is put down to the worker: {cause}")
        }
        Some(ending) => attempt_result(ending),
    }
}

pub fn attempt_result(ending: &AttemptResult) -> String {
    match &ending.verdict {
        Verdict::Succeeded if !ending.report.questions.is_empty() => "asked a question".to_owned(),
        Verdict::Succeeded => "succeeded".to_owned(),
        Verdict::Failed { cause } | Verdict::Fatal { cause } => format!("failed: {cause}"),
        Verdict::Unavailable(outage) => format!("found its worker unavailable: {}", outage.cause),
        Verdict::Stopped => "was stopped".to_owned(),
        Verdict::OverBudget => "used up its share of the budget".to_owned(),
        Verdict::Lost => "was interrupted, as by a power cut".to_owned(),
    }
}

/// Time, cost, and for completed work any repeats.
pub fn effort(job: &Job) -> Vec<String> {
    let calls = worker_calls(job);
    let times = |wanted: fn(&Verdict) -> bool| {
        job.results()
            .filter(|ending| wanted(&ending.verdict))
            .count()
    };
    let repeats = [
        (
            times(|verdict| verdict.failure().is_some()),
            "failed attempt",
        ),
        (times(|verdict| *verdict == Verdict::Lost), "interruption"),
        (times(|verdict| *verdict == Verdict::Stopped), "stop"),
    ];
    let repeats: Vec<_> = repeats
        .into_iter()
        .filter(|(n, _)| *n > 0)
        .map(|(n, noun)| text::pluralize(n, noun))
        .collect();
    let repeated = !repeats.is_empty()
        && job
            .outcome()
            .is_some_and(|outcome| outcome.cause.is_empty());
    let facts = [
        (!calls.is_empty()).then(|| time::format_duration(job.elapsed())),
        Some(job.machines())
            .filter(|all| !all.is_empty())
            .map(|all| {
                format!(
                    "on {}",
                    text::list_up_to(all.into_iter().map(str::to_owned), 3)
                )
            }),
        Spend::of(job.attempts()).describe(),
        repeated.then(|| format!("after {}", repeats.join(" and "))),
    ];
    facts.into_iter().flatten().collect()
}
