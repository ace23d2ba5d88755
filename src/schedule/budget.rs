//! Budgets in dollars and tokens.
//!
//! What is spent, plus what running attempts may still spend, never passes the budget.

use super::ScheduleContext;
use crate::model::config::{Config, Worker};
use crate::model::history::{Attempt, Job};
use crate::model::stored::{Item, Verdict};

/// Less than this buys nothing.
const CENT: f64 = 0.01;

/// Whether the budget allows an attempt.
#[derive(Debug, PartialEq)]
pub enum BudgetDecision {
    /// It may start. A worker that takes a limit in dollars gets `cap_usd`.
    Granted { cap_usd: Option<f64> },
    /// What is left is set aside for running attempts.
    Reserved,
    /// A budget of the run is spent. The text says which.
    Spent(String),
}

/// Formats an amount for the user.
pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < CENT / 2.0 {
        "under $0.01".to_owned()
    } else {
        // An empty sum is -0.0.
        format!("${:.2}", usd.abs())
    }
}

/// Decides whether the worker called `name` may start on `item`.
///
/// `unrecorded_usd` is set aside for attempts that the ledger does not show yet.
pub fn decide(
    context: ScheduleContext,
    name: &str,
    worker: &Worker,
    item: &Item,
    unrecorded_usd: f64,
) -> BudgetDecision {
    let config = &context.project.config;
    let history = context.history;
    let run = history.open_run(context.now);
    let capabilities = worker.kind.capabilities();

    let used_tokens = run
        .and_then(|run| run.tokens.get(name))
        .copied()
        .unwrap_or(0);
    if let Some(budget) = worker.budget_tokens
        && used_tokens >= budget
    {
        return BudgetDecision::Spent(format!(
            "worker {name} has used its budget of {budget} tokens for this run"
        ));
    }

    if !may_be_billed(context, name, worker) {
        return BudgetDecision::Granted { cap_usd: None };
    }

    let unspent = config.budget_usd - run.map_or(0.0, |run| run.charged_usd);
    if unspent < negligible_part(config.budget_usd).max(f64::MIN_POSITIVE) {
        return BudgetDecision::Spent(format!(
            "this run's budget of {} is spent",
            dollars(config.budget_usd)
        ));
    }

    let job = history.unfinished(&item.key);
    let free_in_run = unspent - unrecorded_usd - history.active().map(reserved_usd).sum::<f64>();
    let used_by_item = job.map_or(0.0, |job| job.charged_usd() + reserved_usd(job));
    let free_in_item =
        item_budget(item, config).map_or(f64::INFINITY, |budget| budget - used_by_item);
    let cap = free_in_run
        .min(free_in_item)
        .min(slot_share(config, config.concurrency));

    let may_be_freed = free_in_run < unspent || job.is_some_and(Job::is_running);
    if cap < CENT && may_be_freed {
        return BudgetDecision::Reserved;
    }
    BudgetDecision::Granted {
        cap_usd: capabilities.takes_cost_cap.then_some(cap),
    }
}

/// Whether the budget in dollars applies to the worker's next attempt.
fn may_be_billed(context: ScheduleContext, name: &str, worker: &Worker) -> bool {
    let history = context.history;

    if !worker.kind.capabilities().is_agent {
        // A command or a server that has never reported a cost is taken to be free.
        let state = history.workers.get(name);
        return state.is_some_and(|state| state.has_charged);
    }

    // A key or a provider that billed a subscription's worker earlier in the run may do so again.
    let was_billed = history
        .open_run(context.now)
        .is_some_and(|run| run.charged_workers.contains(name));
    worker.is_metered() || worker.allow_overage || was_billed
}

/// The most that one attempt may spend when the run's budget is shared among `slots`.
///
/// Sharing keeps every slot busy, and bounds what an attempt of unknown cost is charged.
pub fn slot_share(config: &Config, slots: usize) -> f64 {
    (config.budget_usd / slots.max(1) as f64).max(CENT)
}

/// Says why the job may not call its worker again, if it has used all that one item may.
pub fn reached_item_limit(job: &Job, config: &Config) -> Option<String> {
    if let Some(budget) = exhausted_item_budget(job, config) {
        return Some(format!("its budget of {} is spent", dollars(budget)));
    }

    // A stop that costs no money uses no budget, so each full cap of such work counts as an attempt.
    // The small caps near the end of a budget thus fail nothing by their number.
    let share = slot_share(config, config.concurrency);
    let full_cap = item_budget(&job.item, config).map_or(share, |budget| budget.min(share));
    let allowed = full_cap * f64::from(job.setup.as_ref()?.attempts);
    let used = job
        .tasks
        .iter()
        .filter(|(id, _)| job.open_follow_up().is_none_or(|open| open.task == **id))
        .map(|(_, task)| task.attempts.iter().map(uncharged_usd_at_cap).sum::<f64>())
        .find(|used| *used > 0.0 && allowed - used < negligible_part(allowed))?;
    Some(format!(
        "it reached its cap without finishing, in work worth {} that no budget counts",
        dollars(used)
    ))
}

/// What an attempt was worth, if its cap stopped it and a subscription paid.
fn uncharged_usd_at_cap(attempt: &Attempt) -> f64 {
    match attempt.result() {
        Some(result) if result.verdict == Verdict::OverBudget && result.cost.estimate => {
            let reserved = attempt.start.reserved_usd.unwrap_or(0.0);
            result.cost.usd.unwrap_or(0.0).max(reserved)
        }
        _ => 0.0,
    }
}

/// Returns the job's own budget, if it is used up.
pub fn exhausted_item_budget(job: &Job, config: &Config) -> Option<f64> {
    let budget = item_budget(&job.item, config)?;
    let spent = job.charged_usd();
    (spent > 0.0 && budget - spent < negligible_part(budget)).then_some(budget)
}

/// A budget with less than this left counts as spent.
fn negligible_part(budget: f64) -> f64 {
    CENT.min(budget / 100.0)
}

fn item_budget(item: &Item, config: &Config) -> Option<f64> {
    item.options.budget_usd.or(config.item_budget_usd)
}

fn reserved_usd(job: &Job) -> f64 {
    job.running()
        .filter_map(|(_, attempt)| attempt.start.reserved_usd)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stored::AttemptResult;
    use crate::schedule::fixture::*;

    fn metered(settings: &str) -> Fixture {
        Fixture::new(
            &format!("{settings}\n{METERED_WORKER}"),
            entries(&["A", "B"]),
        )
    }

    fn decision(fixture: &Fixture, title: &str) -> BudgetDecision {
        let worker = &fixture.project.config.workers["test"];
        decide(fixture.context(), "test", worker, fixture.item(title), 0.0)
    }

    fn granted(cap_usd: f64) -> BudgetDecision {
        BudgetDecision::Granted {
            cap_usd: Some(cap_usd),
        }
    }

    #[test]
    fn the_cap_is_one_slots_share_of_the_budget_or_what_is_left() {
        let mut fixture = metered("budget_usd = 10\nconcurrency = 2");
        assert_eq!(decision(&fixture, "A"), granted(5.0));

        fixture.attempt("A", paid_failure(8.0));
        assert_eq!(decision(&fixture, "B"), granted(2.0));
    }

    #[test]
    fn what_a_running_attempt_may_spend_is_not_given_out_again() {
        let mut fixture = metered("budget_usd = 10\nconcurrency = 1");
        fixture.start_with("A", fixture.local_start("test", Some(10.0)));
        assert_eq!(decision(&fixture, "B"), BudgetDecision::Reserved);

        fixture.end("A", paid_failure(4.0));
        assert_eq!(decision(&fixture, "B"), granted(6.0));
    }

    #[test]
    fn a_lost_attempt_counts_as_all_that_it_was_allowed() {
        let mut fixture = metered("budget_usd = 10");
        fixture.start_with("A", fixture.local_start("test", Some(10.0)));
        fixture.end("A", Verdict::Lost);

        let message = "this run's budget of $10.00 is spent".to_owned();
        assert_eq!(decision(&fixture, "B"), BudgetDecision::Spent(message));
    }

    #[test]
    fn a_subscription_is_under_the_budget_if_it_allows_overage_or_was_billed() {
        let settings = "budget_usd = 10\nconcurrency = 1\n[workers.test]\nkind = \"claude\"";
        let with_overage = format!("{settings}\nallow_overage = true");
        let fixture = Fixture::new(&with_overage, entries(&["A"]));
        assert_eq!(decision(&fixture, "A"), granted(10.0));

        let mut fixture = Fixture::new(settings, entries(&["A", "B"]));
        assert_eq!(
            decision(&fixture, "A"),
            BudgetDecision::Granted { cap_usd: None }
        );

        fixture.attempt("A", paid_failure(4.0));
        assert_eq!(decision(&fixture, "B"), granted(6.0));
    }

    #[test]
    fn overage_that_was_halted_leaves_the_plans_free_work_alone() {
        let settings = "budget_usd = 5\n[workers.test]\nkind = \"claude\"";
        let mut fixture = Fixture::new(settings, entries(&["A", "B"]));
        let mut overage = paid_failure(6.0);
        overage.cost.on_plan = true;
        fixture.attempt("A", overage);

        assert_eq!(
            decision(&fixture, "B"),
            BudgetDecision::Granted { cap_usd: None }
        );
    }

    #[test]
    fn each_full_cap_of_uncharged_work_counts_as_an_attempt() {
        let mut fixture = metered("budget_usd = 10\nconcurrency = 1\nattempts = 2");
        let mut is_over_after = |usd| {
            let mut stop = AttemptResult::from(Verdict::OverBudget);
            stop.cost.usd = Some(usd);
            stop.cost.estimate = true;
            fixture.attempt("A", stop);
            reached_item_limit(fixture.job("A"), &fixture.project.config).is_some()
        };

        let ends = [0.5, 0.5, 0.5, 10.0, 8.5].map(&mut is_over_after);
        assert_eq!(ends, [false, false, false, false, true]);
    }

    #[test]
    fn the_next_day_has_a_new_budget() {
        let mut fixture = metered("budget_usd = 5\nconcurrency = 1\nday_starts = \"23:00\"");
        fixture.attempt("A", paid_failure(5.0));

        fixture.now = at("22:59:59");
        assert!(matches!(decision(&fixture, "B"), BudgetDecision::Spent(_)));

        fixture.now = at("23:00:00");
        assert_eq!(decision(&fixture, "B"), granted(5.0));
    }

    #[test]
    fn an_items_budget_limits_only_that_item() {
        let mut fixture = metered("budget_usd = 100\nitem_budget_usd = 2\nconcurrency = 1");
        fixture.attempt("A", paid_failure(1.5));
        assert_eq!(decision(&fixture, "A"), granted(0.5));
        assert_eq!(decision(&fixture, "B"), granted(2.0));
        assert_eq!(
            exhausted_item_budget(fixture.job("A"), &fixture.project.config),
            None
        );

        fixture.attempt("A", paid_failure(0.5));
        assert_eq!(
            exhausted_item_budget(fixture.job("A"), &fixture.project.config),
            Some(2.0)
        );
    }

    #[test]
    fn a_command_is_free_until_it_reports_a_cost() {
        let mut fixture = Fixture::new("budget_usd = 1", entries(&["A", "B"]));
        assert_eq!(
            decision(&fixture, "A"),
            BudgetDecision::Granted { cap_usd: None }
        );

        fixture.attempt("A", paid_failure(1.0));
        assert!(matches!(decision(&fixture, "B"), BudgetDecision::Spent(_)));
    }

    #[test]
    fn tokens_have_a_budget_of_their_own() {
        let settings = "[workers.test]\nkind = \"codex\"\nbudget_tokens = 1000";
        let mut fixture = Fixture::new(settings, entries(&["A", "B"]));
        let mut result = failure("it broke");
        result.cost.tokens = Some(1000);
        fixture.attempt("A", result);

        let message = "worker test has used its budget of 1000 tokens for this run".to_owned();
        assert_eq!(decision(&fixture, "B"), BudgetDecision::Spent(message));
    }

    #[test]
    fn a_tiny_amount_is_not_shown_as_nothing() {
        assert_eq!(dollars(-0.0), "$0.00");
        assert_eq!(dollars(0.001), "under $0.01");
        assert_eq!(dollars(1.5), "$1.50");
    }
}
