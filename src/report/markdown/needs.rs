//! The "Needs you" section of the summary.

use std::mem::discriminant;

use super::review;
use super::writer::{Writer, escape, sentence, title};
use crate::base::diagnostic::Diagnostic;
use crate::base::text;
use crate::model::history::Job;
use crate::model::stored::Question;
use crate::report::SharedQuestion;
use crate::report::summary::{Need, Summary};

const MAX_DIAGNOSTICS_LISTED: usize = 30;
const MAX_ASKERS_NAMED: usize = 10;
const MAX_QUESTION_CHARS: usize = 1000;
const MAX_QUESTION_CONTEXT_LINES: usize = 4;

pub fn write(out: &mut Writer, summary: &Summary) {
    for warning in &summary.tick_warnings {
        out.block(&format!("**Your ticks are unclear.** {warning}"));
    }

    for same_kind in summary
        .needs
        .chunk_by(|a, b| discriminant(a) == discriminant(b))
    {
        write_shared_heading(out, &same_kind[0]);
        for need in same_kind {
            write_need(out, need, summary);
        }
    }
}

/// Writes the heading for the kinds of need that are listed together, a line each.
fn write_shared_heading(out: &mut Writer, need: &Need) {
    match need {
        Need::DesignReview { .. } => out.heading("Designs to review"),
        Need::ConflictCopy { .. } => {
            out.heading("Edits that could not be merged");
            out.block(
                "Your text is kept in these conflict copies, and nothing in them runs. Take what \
                 you need, then delete them.",
            );
        }
        Need::Error { .. } => out.heading("fbatch is held up"),
        _ => {}
    }
}

fn write_need(out: &mut Writer, need: &Need, summary: &Summary) {
    match need {
        Need::WorkerPaused {
            worker,
            pause,
            next_try,
            waiting_items,
        } => {
            let items = text::pluralize(*waiting_items, "item");
            out.heading(&format!(
                "Worker {} is paused",
                text::escape_markdown(worker)
            ));
            out.block(&format!("**Cause:** {}", escape(&pause.cause)));
            out.block(&format!(
                "It holds up {items}. Once it is fixed, `fbatch resume` or the next `fbatch run` \
                 goes on."
            ));
            if let Some(next_try) = next_try {
                out.block(&escape(next_try));
            }
            out.checkboxes(&need.checkboxes());
        }
        Need::BudgetSpent { waiting_items, .. } => {
            let items = text::pluralize(*waiting_items, "item");
            let next_run = &summary.view.context.project.config.day_starts;
            out.heading("The budget is spent");
            out.block(&format!(
                "It holds up {items} until the next run, from {next_run}. To go on sooner, raise \
                 it in fbatch.toml, then `fbatch resume`."
            ));
        }
        Need::Question { shared, .. } => {
            write_question(out, shared);
            out.checkboxes(&need.checkboxes());
        }
        Need::Review(review) => review::write(out, review, summary),
        Need::Reappeared { item, .. } => {
            out.heading(&format!("Came back: {}", title(item)));
            out.block(
                "It completed in an earlier run and is in the inbox again, so it waits. Delete it \
                 there, or run it again.",
            );
            out.checkboxes(&need.checkboxes());
        }
        Need::DesignReview { title, path } => out.bullet(&out.link(title, path)),
        Need::Diagnostics { all, .. } => write_diagnostics(out, all),
        Need::ConflictCopy { copy } => {
            let link = out.link(&copy.path, &copy.path);
            match copy.contents() {
                Some(contents) => out.bullet(&format!("{link} · {}", escape(&contents))),
                None => out.bullet(&link),
            }
        }
        Need::Error { message, .. } => out.bullet(&escape(message)),
        Need::NotCommitted { reason, .. } => {
            out.heading("The results are not committed yet");
            out.block("They are safe on the disk, and fbatch will try again.");
            out.block(&text::code_block(reason, 2));
        }
    }
}

fn write_question(out: &mut Writer, shared: &SharedQuestion) {
    let question = text::truncate(&shared.question.question, MAX_QUESTION_CHARS);
    out.heading(&format!("Question: {}", escape(&question)));

    let askers = shared
        .askers
        .iter()
        .map(|(job, question)| describe_asker(job, question));
    out.block(&format!(
        "Asked by: {}",
        text::list_up_to(askers, MAX_ASKERS_NAMED)
    ));

    if let [(job, _)] = shared.askers[..]
        && let Some(result) = job.results().last()
    {
        out.quote(&result.report.summary, MAX_QUESTION_CONTEXT_LINES);
    }
}

fn describe_asker(job: &Job, question: &Question) -> String {
    let title = title(&job.item);
    if question.file.is_empty() {
        title
    } else {
        format!("{title} ({})", text::code_span(&question.file))
    }
}

fn write_diagnostics(out: &mut Writer, diagnostics: &[Diagnostic]) {
    out.heading("Problems in your files");

    for diagnostic in diagnostics.iter().take(MAX_DIAGNOSTICS_LISTED) {
        let Diagnostic { path, line, .. } = diagnostic;
        let location = out.link(&format!("{path}:{line}"), path);
        let severity = if diagnostic.is_error() {
            "error"
        } else {
            "warning"
        };
        let message = sentence(&diagnostic.message);
        let help = escape(&diagnostic.help);
        out.bullet(&format!("{location}, {severity}: {message} Fix: {help}"));
    }

    if diagnostics.len() > MAX_DIAGNOSTICS_LISTED {
        let omitted = diagnostics.len() - MAX_DIAGNOSTICS_LISTED;
        out.bullet(&format!("{omitted} more: `fbatch list` shows them all."));
    }
}
