//! Money. What is spent plus what running attempts may still spend never passes the budget.

use jiff::Timestamp;

use crate::model::config::{Config, Worker};
use crate::model::history::{History, Job};
use crate::model::stored::{Item, Kind};

/// Less than this buys nothing.
const CENT: f64 = 0.01;

#[derive(Debug, PartialEq)]
pub enum BudgetDecision {
    /// It may start; an agent that takes a cap gets this one.
    Granted(Option<f64>),
    /// What is left is promised to running attempts.
    Reserved,
    /// The run's budget is spent. The text says which.
    Spent(String),
}

pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < CENT / 2.0 {
        "under $0.01".to_owned()
    } else {
        format!("${:.2}", usd.abs())
    }
}

/// Whether `name` may start on `item`. `promised` is set aside for attempts that the ledger does not show yet.
pub fn decide(
    (name, worker): (&str, &Worker),
    item: &Item,
    config: &Config,
    history: &History,
    promised: f64,
    now: Timestamp,
) -> BudgetDecision {
    let run = history.open_run(now);
    let tokens = run
        .and_then(|run| run.tokens.get(name))
        .copied()
        .unwrap_or(0);
    if let Some(budget) = worker.budget_tokens.filter(|budget| tokens >= *budget) {
        return BudgetDecision::Spent(format!(
            "worker {name} has used its budget of {budget} tokens for this run"
        ));
    }
    // A command that has never reported a cost is free.
    let billed = worker.kind.is_agent()
        || history
            .workers
            .get(name)
            .is_some_and(|state| state.has_charged);
    if !worker.is_metered() || !billed {
        return BudgetDecision::Granted(None);
    }
    let left = config.budget_usd - run.map_or(0.0, |run| run.charged_usd);
    if left < CENT.min(config.budget_usd / 100.0).max(f64::MIN_POSITIVE) {
        return BudgetDecision::Spent(format!(
            "this run's budget of {} is spent",
            dollars(config.budget_usd)
        ));
    }
    let free = left - promised - history.active().map(reserved).sum::<f64>();
    let for_item = item_budget(item, config).map_or(f64::INFINITY, |budget| {
        budget
            - history
                .unfinished(&item.key)
                .map_or(0.0, |job| charged(job) + reserved(job))
    });
    // A slice for each slot keeps the slots busy, and bounds what an attempt with an unknown cost is charged.
    let cap = free
        .min(for_item)
        .min((config.budget_usd / config.concurrency.max(1) as f64).max(CENT));
    match cap {
        ..CENT if free < left || history.unfinished(&item.key).is_some_and(Job::is_running) => {
            BudgetDecision::Reserved
        }
        cap => BudgetDecision::Granted((worker.kind == Kind::Claude).then_some(cap)),
    }
}

/// The job's own budget, if it is used up.
pub fn exhausted_item_budget(job: &Job, config: &Config) -> Option<f64> {
    let spent = charged(job);
    item_budget(&job.item, config)
        .filter(|budget| spent > 0.0 && budget - spent < CENT.min(budget / 100.0))
}

fn item_budget(item: &Item, config: &Config) -> Option<f64> {
    item.options.budget_usd.or(config.item_budget_usd)
}

fn charged(job: &Job) -> f64 {
    job.attempts().map(|attempt| attempt.charged_usd()).sum()
}

fn reserved(job: &Job) -> f64 {
    job.running()
        .filter_map(|(_, attempt)| attempt.start.reserved_usd)
        .sum()
}
