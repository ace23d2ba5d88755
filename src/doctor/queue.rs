//! Checks the configuration, what is queued, and what is paused.

use super::{Finding, Topic};
use crate::base::text;
use crate::model::config::{self, Config};
use crate::report::{RowStatus, View};
use crate::schedule::WaitReason;
use crate::schedule::budget::dollars;

const MAX_TITLE_CHARS: usize = 60;

/// States the limits that a run would have.
pub fn check_configuration(config: &Config) -> Finding {
    if config.workers.is_empty() {
        return Topic::Configuration.error(format!(
            "no worker is configured; add a [workers.NAME] table to {}, or run `fbatch init`",
            config::FILE_NAME
        ));
    }

    let mut settings = Vec::new();
    if let Some(name) = config.default_worker() {
        settings.push(format!("the default worker is {name}"));
    }
    settings.push(format!("{} at once", config.concurrency));
    settings.push(format!("{} an attempt", config.timeout));
    settings.push(format!("{} a run", dollars(config.budget_usd)));
    if let Some(budget) = config.item_budget_usd {
        settings.push(format!("{} an item", dollars(budget)));
    }
    if let Some(hours) = config.hours {
        settings.push(format!("only during {hours}"));
    }
    Topic::Configuration.ok(settings.join(", "))
}

/// Counts what is queued, and reports the sources' problems and the items that cannot run.
pub fn check_inbox(view: &View, report: &mut impl FnMut(Finding)) {
    let unfinished: Vec<_> = view
        .rows
        .iter()
        .filter(|row| !row.state.is_final())
        .collect();
    if unfinished.is_empty() {
        // An error may hide what is queued.
        if !view.context.queue.has_errors() {
            let inbox = &view.context.project.config.inbox;
            report(Topic::Inbox.warning(format!("nothing is queued in {inbox}")));
        }
    } else {
        let items = text::pluralize(unfinished.len(), "item");
        let runner = if view.has_live_runner {
            "a runner is alive"
        } else {
            "no runner is alive, so start `fbatch watch`"
        };
        report(Topic::Inbox.ok(format!("{items} to do; {runner}")));
    }

    for diagnostic in &view.context.queue.diagnostics {
        if diagnostic.is_error() {
            report(Topic::Inbox.error(diagnostic));
        } else {
            report(Topic::Inbox.warning(diagnostic));
        }
    }

    for row in unfinished {
        if matches!(
            row.status,
            RowStatus::Reappeared
                | RowStatus::Waiting(WaitReason::Question | WaitReason::Blocked(..))
        ) {
            let title = text::truncate(&text::one_line(&row.item.title), MAX_TITLE_CHARS);
            let reason = view.reason(row).unwrap_or_default();
            report(Topic::Inbox.warning(format!("“{title}” will not run: {reason}")));
        }
    }
}

/// Reports every pause, and a budget that is spent.
pub fn check_pauses(view: &View, report: &mut impl FnMut(Finding)) {
    let history = view.context.history;
    let config = &view.context.project.config;
    let mut findings = Vec::new();

    if history.paused {
        findings.push(Topic::Pauses.error("the queue is paused; `fbatch resume` goes on"));
    }

    for name in config.workers.keys() {
        let for_user = history
            .workers
            .get(name)
            .and_then(|state| state.pause_for_user());
        let Some(pause) = for_user.or(history.pause_of(name, view.context.now)) else {
            continue;
        };
        let cause = text::one_line(&pause.cause);
        let finding = match pause.until {
            Some(until) if pause.probed => Topic::Pauses.error(format!(
                "paused until {} or `fbatch resume`: {cause}",
                view.local_time(until)
            )),
            Some(until) => {
                Topic::Pauses.warning(format!("paused until {}: {cause}", view.local_time(until)))
            }
            None => Topic::Pauses.error(format!("paused until `fbatch resume`: {cause}")),
        };
        findings.push(finding.for_worker(name));
    }

    let spent_budget = view.rows.iter().find_map(|row| match &row.status {
        RowStatus::Waiting(WaitReason::BudgetSpent(reason)) => Some(reason),
        _ => None,
    });
    if let Some(reason) = spent_budget {
        findings.push(Topic::Pauses.error(format!(
            "{reason}; raise it, or wait until {}",
            config.day_starts
        )));
    }

    if findings.is_empty() {
        findings.push(Topic::Pauses.ok("nothing is paused"));
    }
    for finding in findings {
        report(finding);
    }
}
