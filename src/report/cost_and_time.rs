//! "Cost and time": what the run used, and what happened to it on the way.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::describe::{self, Spend};
use super::page::Page;
use super::timeline;
use super::view::View;
use crate::base::{text, time};
use crate::model::history::{Attempt, Run};
use crate::model::stored::Verdict;
use crate::schedule::budget::dollars;

const HAPPENINGS_SHOWN: usize = 50;

pub fn spend(view: &View) -> Spend {
    Spend::of(view.attempts().map(|(_, attempt)| attempt))
}

pub(super) fn write(page: &mut Page, view: &View, run: &Run) {
    if timeline::exists(view) {
        let picture = format!("{}/{}", page.project.run_dir(&run.id), timeline::FILE_NAME);
        page.block(&format!("!{}", page.link("Timeline of the run", &picture)));
    }
    let mut by_worker = BTreeMap::<&str, Vec<&Attempt>>::new();
    view.attempts().for_each(|(_, attempt)| {
        by_worker
            .entry(&attempt.start.worker)
            .or_default()
            .push(attempt)
    });
    if !by_worker.is_empty() {
        page.line("| Worker | Attempts | Time | Cost |\n|---|--:|--:|--:|");
    }
    for (worker, attempts) in &by_worker {
        let millis = attempts
            .iter()
            .filter_map(|attempt| attempt.result())
            .map(|ending| ending.elapsed_ms)
            .sum();
        let time = time::format_duration(Duration::from_millis(millis));
        let cost = Spend::of(attempts.iter().copied())
            .describe()
            .unwrap_or_else(|| "none reported".to_owned());
        let calls = attempts
            .iter()
            .filter(|attempt| !attempt.start.builtin_step)
            .count();
        page.line(&format!(
            "| {} | {calls} | {time} | {cost} |",
            text::escape_markdown(worker)
        ));
    }
    let spend = spend(view);
    if run.charged_usd > 0.0 {
        let cautious = run.charged_usd > spend.billed.unwrap_or(0.0) + 0.005;
        let why = if cautious {
            " An attempt of unknown cost counts as all that it was allowed."
        } else {
            ""
        };
        let budget = dollars(page.project.config.budget_usd);
        page.block(&format!(
            "{} of the {budget} budget is spent.{why}",
            dollars(run.charged_usd)
        ));
    }
    if spend.estimated.is_some() {
        page.block("An estimate is what a subscription's work would have cost. It is no bill, and uses no budget.");
    }
    page.gap();
    let happenings = notable_events(view, run);
    let shown = if page.interactive {
        HAPPENINGS_SHOWN
    } else {
        usize::MAX
    };
    for (at, words) in happenings.iter().take(shown) {
        page.line(&format!(
            "- {}: {}",
            view.local_time(*at),
            text::escape_markdown_keeping_code(words)
        ));
    }
    if happenings.len() > shown {
        page.line(&format!(
            "- {} more are in the run's own summary.",
            happenings.len() - shown
        ));
    }
}

/// Waits, restarts, sleep and repeated attempts, oldest first, in plain text.
pub fn notable_events(view: &View, run: &Run) -> Vec<(Timestamp, String)> {
    let mut all = run.notices.clone();
    all.extend(run.pauses.iter().map(|wait| {
        let until = wait
            .pause
            .until
            .map(|until| format!(" until {}", view.local_time(until)))
            .unwrap_or_default();
        (
            wait.pause.since,
            format!(
                "Worker {} was paused{until}: {}",
                wait.worker, wait.pause.cause
            ),
        )
    }));
    for (job, attempt) in view.attempts() {
        let cut_short = attempt
            .end
            .as_ref()
            .filter(|end| matches!(end.result.verdict, Verdict::Lost | Verdict::Stopped));
        let Some(end) = cut_short else { continue };
        let is_last = job
            .last_attempts()
            .any(|(_, last)| std::ptr::eq(last, attempt));
        let then = if is_last { "" } else { ", and was repeated" };
        all.push((
            end.at,
            format!(
                "An attempt at “{}” {}{then}",
                job.item.title,
                describe::attempt_end(attempt)
            ),
        ));
    }
    all.sort();
    all
}
