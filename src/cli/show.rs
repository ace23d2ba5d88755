//! `fbatch show`.

use std::time::Duration;

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::base::{text, time};
use crate::project::snapshot::Snapshot;
use crate::report::describe;
use crate::report::detail::{AttemptDetail, BranchFate, Detail, Shown};
use crate::schedule::budget::dollars;

/// Show all about one item: its state, result, files and attempts
#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique start of one, or a slug
    id: String,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    let shown = Shown::new(
        snapshot.detail(&snapshot.resolve(&args.id)?)?,
        &snapshot.project,
    );
    context.output.report(&shown, || words(&shown.item));
    Ok(ExitStatus::Success)
}

pub fn words(detail: &Detail) -> String {
    let mut rows = Vec::new();
    let mut row = |name: &str, value: &str| rows.push([name.to_owned(), text::one_line(value)]);
    row("id", &detail.id);
    row("state", &detail.state.to_string());
    detail
        .reason
        .iter()
        .for_each(|reason| row("reason", reason));
    row("source", &detail.source);
    detail
        .report
        .iter()
        .for_each(|report| row("report", report));
    for one in &detail.iterations {
        let reason = one
            .reason
            .as_ref()
            .map(|reason| format!(": {reason}"))
            .unwrap_or_default();
        row(
            &format!("iteration {}", one.iteration),
            &format!("{}{reason}", one.state),
        );
    }
    detail
        .artifacts
        .iter()
        .for_each(|artifact| row("artifact", &artifact.path));
    for one in &detail.branches {
        let fate = one.decision.map_or("waits for you", |fate| {
            if matches!(fate, BranchFate::Merged) {
                "merged"
            } else {
                "rejected"
            }
        });
        row(
            "branch",
            &format!(
                "{} ({}), {fate}",
                one.branch.name,
                describe::diffstat(&one.branch)
            ),
        );
    }
    detail.questions.iter().for_each(|open| {
        row(
            "question",
            &format!("{} [{}]", open.question.question, open.id),
        )
    });
    for (number, attempt) in detail.attempts.iter().enumerate() {
        row(&format!("attempt {}", number + 1), &attempt_words(attempt));
    }
    let indented = |heading: &str, words: &str| match words.trim() {
        "" => String::new(),
        _ => words.lines().fold(format!("\n{heading}\n"), |all, line| {
            format!("{all}    {line}\n")
        }),
    };
    let body = indented("Text:", &detail.body);
    let result = indented(
        "The worker says:",
        detail.result.as_deref().unwrap_or_default(),
    );
    format!(
        "{}\n\n{}{body}{result}",
        text::one_line(&detail.title),
        output::table(&rows)
    )
}

fn attempt_words(attempt: &AttemptDetail) -> String {
    let seconds =
        |seconds| time::format_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    let mut facts = vec![format!("{} with {}", attempt.task, attempt.worker)];
    if attempt.ended_at.is_some() {
        let memory = attempt.peak_memory_kib as f64 / 1024.0;
        facts.push(format!(
            "{}, CPU time {}, peak memory {memory:.1} MiB",
            seconds(attempt.elapsed_s),
            seconds(attempt.cpu_s)
        ));
    }
    facts.extend(attempt.cost_usd.map(|usd| {
        dollars(usd)
            + if attempt.cost_is_estimate {
                " estimated"
            } else {
                ""
            }
    }));
    facts.extend(attempt.tokens.map(|tokens| format!("{tokens} tokens")));
    facts.extend(
        attempt
            .check
            .as_ref()
            .filter(|check| check.exit_status == Some(0))
            .map(|check| format!("checked by `{}`", text::display_command(&check.command))),
    );
    format!("{} ({})", attempt.outcome, facts.join("; "))
}
