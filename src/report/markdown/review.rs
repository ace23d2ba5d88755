//! A finished job under "Needs you": its result, its branches and the boxes that decide on them.

use super::results::{self, MAX_QUOTED_LINES};
use super::writer::{Writer, escape, sentence, title};
use super::{Edition, changes, evidence, facts};
use crate::model::history::Job;
use crate::model::stored::Branch;
use crate::report::checkboxes;
use crate::report::summary::{ItemResult, Review, ReviewReason, Summary};

pub fn write(out: &mut Writer, review: &Review, summary: &Summary) {
    let ItemResult { job, outcome } = review.result;
    let title = title(&job.item);

    if review.came_back {
        out.heading(&format!("Came back: {title}"));
        out.block(
            "It had completed, and then was in the inbox again. It was taken out, and did not run \
             twice.",
        );
        out.checkboxes(&review.checkboxes());
    }
    if review.reason == ReviewReason::CameBack {
        return;
    }

    out.heading(&format!("{}: {title}", review.reason.label()));
    if let ReviewReason::Attention(why) = review.reason
        && why != outcome.cause
    {
        out.block(&format!("**Why:** {}", escape(why)));
    }
    if outcome.cause.is_empty() {
        out.quote(&outcome.summary, MAX_QUOTED_LINES);
    } else {
        results::write_cause(out, &review.result);
    }

    write_work(out, &review.result, summary);

    if !review.came_back {
        out.checkboxes(&review.checkboxes());
    }
    let mut branches = job.undecided_branches().into_iter();
    if review.reason == ReviewReason::PartialWork
        || branches.any(|branch| summary.holds_rejected_work(branch))
    {
        out.checkboxes(summary.retry_checkbox(job).as_slice());
    }
}

/// Writes the job's facts and its waiting branches. An only branch shares the job's line of facts.
fn write_work(out: &mut Writer, result: &ItemResult, summary: &Summary) {
    let job = result.job;
    let branches = job.undecided_branches();

    let mut facts = match branches[..] {
        [only] => branch_facts(out, only, summary, !summary.overview.lists(job)),
        _ => Vec::new(),
    };
    facts.extend(facts::of(out, result, summary, Edition::Editable));
    out.lead_in(&facts.join(" · "));

    out.bullets(evidence::warning_lines(result));
    if result.is_merge_held() && job.decisions.is_empty() {
        out.bullet(
            "**Not merged:** a branch with such a warning is never merged automatically, so it \
             waits for you.",
        );
    }

    let is_partial = !result.outcome.cause.is_empty() && !branches.is_empty();
    if is_partial && summary.view.context.history.can_revise(job) {
        out.bullet("Revise goes on from this work, even with no note. Retry starts afresh.");
    }

    if branches.is_empty() {
        out.bullets(changes::last_revision(job, None));
        out.checkboxes(summary.revise_checkbox(job, None).as_slice());
    }
    for branch in &branches {
        if branches.len() > 1 {
            out.lead_in(&branch_facts(out, branch, summary, true).join(" · "));
        }
        out.bullets(branch_remarks(job, branch, summary));
        write_branch_checkboxes(out, job, branch, summary);
    }
}

fn branch_facts(out: &Writer, branch: &Branch, summary: &Summary, shows_size: bool) -> Vec<String> {
    let survey = summary.survey.get(&branch.name);
    let mut facts = survey.map_or(Vec::new(), |survey| changes::phrases(out, survey));
    if shows_size {
        facts.push(changes::size(branch, survey));
    }
    facts
}

/// What to know before deciding on a branch, a line each.
fn branch_remarks(job: &Job, branch: &Branch, summary: &Summary) -> Vec<String> {
    let survey = summary.survey.get(&branch.name);
    if let Some(refusal) = survey.and_then(changes::builds_on_rejected) {
        return vec![refusal];
    }

    let mut remarks = Vec::new();
    if let Some(reason) = summary.stopped_merge(job, branch) {
        let reason = sentence(reason);
        remarks.push(format!(
            "**Not merged:** {reason} Nothing was changed, and the branch is kept."
        ));
    }
    remarks.extend(changes::last_revision(job, survey));

    if let Some(survey) = survey {
        if survey.has_new_commits {
            remarks.push("It has commits of yours, which the evidence does not cover.".to_owned());
        }
        remarks.extend(changes::builds_on(survey));
    }

    let mut overlaps = changes::overlaps(job, branch, summary);
    if let Some(resolution) = summary.usable_resolution(job, branch) {
        overlaps.push(changes::resolution(&resolution));
    }
    if survey.is_some_and(|survey| survey.shows_update) {
        overlaps.push("The files and the patch show the updated work.".to_owned());
    }
    if !overlaps.is_empty() {
        remarks.push(overlaps.join(" "));
    }

    if let Some(cause) = job.failed_update(branch) {
        remarks.push(format!("**The update failed:** {}", sentence(&cause)));
    }
    remarks
}

fn write_branch_checkboxes(out: &mut Writer, job: &Job, branch: &Branch, summary: &Summary) {
    let [accept, reject] = checkboxes::accept_or_reject(job, branch);
    let mut boxes = Vec::new();
    if !summary.holds_rejected_work(branch) {
        boxes.push(accept);
    }
    boxes.extend(summary.update_checkbox(job, branch));
    boxes.extend(summary.revise_checkbox(job, Some(branch)));
    boxes.push(reject);
    out.checkboxes(&boxes);
}
