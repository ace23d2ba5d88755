//! The "Cost and time" section of the summary, below the timeline.

use super::Edition;
use super::writer::{Writer, escape};
use crate::base::{text, time};
use crate::report::Spend;
use crate::report::summary::{CostAndTime, Summary};
use crate::schedule::budget::dollars;

const MAX_EVENTS_LISTED: usize = 50;
const HALF_A_CENT: f64 = 0.005;

pub fn write(out: &mut Writer, summary: &Summary, edition: Edition) {
    let Some(usage) = &summary.cost_and_time else {
        return;
    };
    write_worker_table(out, usage);
    write_budget(out, usage, &summary.headline.spend);
    out.end_block();

    let listed = edition.listed(usage.events.len(), MAX_EVENTS_LISTED);
    let (listed, omitted) = usage.events.split_at(listed);
    for event in listed {
        let time = summary.view.local_time(event.at);
        out.bullet(&format!("{time}: {}", escape(&event.text)));
    }
    if !omitted.is_empty() {
        out.bullet(&format!(
            "{} more are in the run's own summary.",
            omitted.len()
        ));
    }
}

fn write_worker_table(out: &mut Writer, usage: &CostAndTime) {
    if usage.by_worker.is_empty() {
        return;
    }

    out.line("| Worker | Attempts | Time | Cost |");
    out.line("|---|--:|--:|--:|");
    for (worker, used) in &usage.by_worker {
        let worker = text::escape_markdown(worker);
        let time = time::format_duration(used.time);
        let cost = used.spend.table_cell();
        out.line(&format!("| {worker} | {} | {time} | {cost} |", used.calls));
    }
}

fn write_budget(out: &mut Writer, usage: &CostAndTime, spend: &Spend) {
    if usage.charged_usd > 0.0 {
        let charged = dollars(usage.charged_usd);
        let budget = dollars(usage.budget_usd);
        let mut text = format!("{charged} of the {budget} budget is spent.");
        if usage.charged_usd > spend.billed.unwrap_or(0.0) + HALF_A_CENT {
            text += " An attempt of unknown cost counts as all that it was allowed.";
        }
        out.block(&text);
    }

    if spend.has_unknown_payer {
        out.block(
            "fbatch cannot know who pays for the estimated work, and counts none of it toward the \
             budget. If a token or a gateway pays, set `billing = \"api\"` for that worker.",
        );
    } else if spend.estimated.is_some() {
        out.block("An estimate is what a subscription's work would have cost. It uses no budget.");
    }

    if spend.attempts_of_unknown_cost > 0 {
        out.block(
            "Where the cost is unknown, fbatch cannot know who pays or how much. `budget_tokens` \
             bounds a worker that reports no dollars.",
        );
    }
}
