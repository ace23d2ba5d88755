//! The `Accept all` box under the table, with what it covers and what it leaves out.

use super::writer::{Writer, sentence, title};
use crate::base::text;
use crate::model::history::{CurrentRehearsal, Job};
use crate::report::checkboxes;
use crate::report::summary::{ItemResult, Need, Summary};

const MAX_UNTRIED_NAMED: usize = 10;
const MAX_CHECKS_NAMED: usize = 3;

pub fn write(out: &mut Writer, summary: &Summary) {
    let Some(rehearsal) = &summary.rehearsal else {
        return;
    };
    let left_out = left_out(rehearsal, summary);

    if let Some(checkbox) = checkboxes::accept_all(rehearsal, summary.view.context.history) {
        out.end_block();
        out.checkboxes(&[checkbox]);

        let mut text = coverage(rehearsal);
        if !left_out.is_empty() {
            text += " It leaves out:";
        }
        out.lead_in(&text);
    } else if !rehearsal.left_out.is_empty() {
        out.lead_in("No branch is ready to be merged with one tick:");
    } else {
        return;
    }
    out.bullets(left_out);
    out.end_block();
}

/// Says which branches the box merges, and what is known of them together.
fn coverage(rehearsal: &CurrentRehearsal) -> String {
    let checks = rehearsal.recorded.checks.iter();
    let checks = checks.map(|command| text::code_span(&text::display_command(command)));
    let checks = text::list_up_to(checks, MAX_CHECKS_NAMED);

    let covered = match rehearsal.passing.len() {
        1 => "It covers the one branch marked “ready”.".to_owned(),
        count => format!("It covers the {count} branches marked “ready”."),
    };
    if checks.is_empty() {
        format!("{covered} There is no conflict, and no check to run.")
    } else if rehearsal.is_whole() {
        format!("{covered} The merged result passed {checks}.")
    } else {
        format!("{covered} Others have changed, so {checks} is run again first.")
    }
}

/// Names the waiting branches that the box does not cover, with the reasons.
fn left_out(rehearsal: &CurrentRehearsal, summary: &Summary) -> Vec<String> {
    let history = summary.view.context.history;
    let mut lines = Vec::new();
    for left_out in &rehearsal.left_out {
        if let Some((job, branch)) = history.waiting_branch(&left_out.branch) {
            // Its Review says what to do about that.
            let reason = if summary.holds_rejected_work(branch) {
                "see its Review.".to_owned()
            } else {
                sentence(&left_out.reason)
            };
            lines.push(format!("**{}**: {reason}", title(&job.item)));
        }
    }

    let mut partial = Vec::new();
    let mut unrehearsed = Vec::new();
    for need in &summary.needs {
        let Need::Review(review) = need else { continue };
        let ItemResult { job, outcome } = review.result;

        let mut branches = job.undecided_branches().into_iter();
        if branches.all(|branch| summary.is_ready(branch) || summary.is_left_out(branch)) {
            continue;
        }
        if outcome.cause.is_empty() {
            unrehearsed.push(job);
        } else {
            partial.push(job);
        }
    }

    lines.extend(shared_reason(&partial, "did not complete"));
    lines.extend(shared_reason(&unrehearsed, "not rehearsed"));
    lines
}

fn shared_reason(jobs: &[&Job], reason: &str) -> Option<String> {
    let titles = jobs.iter().map(|job| format!("**{}**", title(&job.item)));
    let titles = text::list_up_to(titles, MAX_UNTRIED_NAMED);
    (!jobs.is_empty()).then(|| format!("{titles}: {reason}."))
}
