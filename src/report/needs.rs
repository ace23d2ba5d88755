//! "Needs you": everything that waits for the person, from whichever run, until it is dealt with.

use super::page::{Page, title};
use super::summary::SummaryContext;
use super::view::{self, RowStatus, View};
use super::{checkboxes, describe};
use crate::base::text;
use crate::model::history::Job;
use crate::model::stored::{Decision, Question};
use crate::schedule::WaitReason;

const PROBLEMS_SHOWN: usize = 30;

/// One thing that waits for the person.
pub struct Need {
    /// The same for as long as it waits, and another if the like comes up again.
    pub id: String,
    /// Plain text.
    pub text: String,
}

impl Need {
    fn new(occurrence: &str, words: String) -> Self {
        Self {
            id: text::digest(&[occurrence, &words]),
            text: words,
        }
    }
}

/// What the section holds.
pub fn list(view: &View, around: &SummaryContext) -> Vec<Need> {
    write(
        &mut Page::new(view.context.project, String::new(), false),
        view,
        around,
    )
}

/// Writes the section's content, with what holds up work first.
pub(super) fn write(page: &mut Page, view: &View, around: &SummaryContext) -> Vec<Need> {
    around
        .tick_warnings
        .iter()
        .for_each(|doubt| page.block(&format!("**Your ticks are unclear.** {doubt}")));
    let mut needs = workers(page, view);
    needs.extend(questions(page, view));
    needs.extend(
        view.context
            .history
            .jobs()
            .filter_map(|job| finished(page, view, job)),
    );
    needs.extend(returned(page, view));
    needs.extend(files(page, view, around));
    needs
}

fn workers(page: &mut Page, view: &View) -> Vec<Need> {
    let history = view.context.history;
    let config = &view.context.project.config;
    let held_by = |wanted: &dyn Fn(&WaitReason) -> bool| {
        view.rows
            .iter()
            .filter(|row| matches!(&row.status, RowStatus::Waiting(hold) if wanted(hold)))
            .count()
    };
    let mut needs = Vec::new();
    for (name, worker) in &history.workers {
        let Some(pause) = worker.pause.as_ref().filter(|pause| pause.until.is_none()) else {
            continue;
        };
        let waiting =
            held_by(&|hold| matches!(hold, WaitReason::WorkerPaused(paused, _) if paused == name));
        page.heading(&format!("Worker {} is paused", text::escape_markdown(name)));
        page.block(&format!(
            "**Cause:** {}",
            text::escape_markdown_keeping_code(&pause.cause)
        ));
        let waiting = text::pluralize(waiting, "item");
        page.block(&format!(
            "It holds up {waiting}. Once it is fixed, `fbatch resume` or the next `fbatch run` goes on."
        ));
        page.offer(&checkboxes::resume(name, pause));
        needs.push(Need::new(
            &pause.since.to_string(),
            format!("Worker {name} is paused: {}", pause.cause),
        ));
    }
    let waiting = held_by(&|hold| matches!(hold, WaitReason::BudgetSpent(_)));
    if waiting > 0 {
        page.heading("The budget is spent");
        page.block(&format!(
            "It holds up {} until the next run, from {}. To go on sooner, raise it in fbatch.toml, then `fbatch resume`.",
            text::pluralize(waiting, "item"),
            config.day_starts
        ));
        needs.push(Need::new(
            view.run.map_or("", |run| &run.id),
            "The budget is spent".to_owned(),
        ));
    }
    needs
}

fn questions(page: &mut Page, view: &View) -> Vec<Need> {
    let questions = view::open_questions(view.context.history);
    let mut needs = Vec::new();
    for (question, askers) in &questions {
        page.heading(&format!(
            "Question: {}",
            text::escape_markdown_keeping_code(&text::truncate(&question.question, 1000))
        ));
        let asker = |(job, asked): &(&Job, &Question)| match asked.file.as_str() {
            "" => title(&job.item),
            file => format!("{} ({})", title(&job.item), text::code_span(file)),
        };
        page.block(&format!(
            "Asked by: {}",
            text::list_up_to(askers.iter().map(asker), 10)
        ));
        if let [(job, _)] = askers[..] {
            page.quote(
                job.results()
                    .last()
                    .map_or("", |ending| &ending.report.summary),
                4,
            );
        }
        let offers = checkboxes::answers(question, view.context.history);
        offers.iter().for_each(|offer| page.offer(offer));
        needs.extend(
            offers
                .first()
                .map(|offer| Need::new(&offer.group, format!("Question: {}", question.question))),
        );
    }
    needs
}

/// A finished job that came back, has a branch to decide on, or asks for the person's eye.
fn finished(page: &mut Page, view: &View, job: &Job) -> Option<Need> {
    let finish = job.end.as_ref()?;
    // A merge that was stopped is news again.
    let stops = job
        .decisions
        .values()
        .flatten()
        .filter(|one| matches!(one, Decision::Stopped { .. }))
        .count();
    let need = |verb| {
        Need::new(
            &format!("{}.{}.{stops}", job.item.key, job.number),
            format!("{verb}: {}", job.item.title),
        )
    };
    let outcome = &finish.outcome;
    let branches = job.undecided_branches();
    let retry = || checkboxes::retry(&job.item.key, job.number);
    let came_back = job.reappeared
        && job.attention().is_none()
        && view.run.is_some_and(|run| run.id == finish.run);
    if came_back {
        page.heading(&format!("Came back: {}", title(&job.item)));
        page.block("It had completed, and then was in the inbox again. It was taken out, and did not run twice.");
        page.offer(&retry());
    }
    let (verb, why) = match (job.attention(), outcome.cause.as_str()) {
        (Some(attention), _) => (
            "Look at",
            format!("**Why:** {}", text::escape_markdown_keeping_code(attention)),
        ),
        _ if branches.is_empty() => return came_back.then(|| need("Came back")),
        (None, "") => ("Review", String::new()),
        (None, cause) => (
            "Partial work",
            format!(
                "It did not complete: {}",
                text::escape_markdown_keeping_code(cause)
            ),
        ),
    };
    page.heading(&format!("{verb}: {}", title(&job.item)));
    page.block(&why);
    if outcome.cause.is_empty() {
        page.quote(&outcome.summary, 6);
    }
    page.block(&page.facts(job, outcome));
    for branch in branches {
        if let Some(Decision::Stopped { reason }) = job.decision(branch) {
            let kept = describe::diffstat(branch);
            page.block(&format!(
                "**Not merged:** {} Nothing was changed, and the branch ({kept}) is kept.",
                sentence(reason)
            ));
        }
        checkboxes::verdicts(job, branch)
            .iter()
            .for_each(|offer| page.offer(offer));
    }
    if job.attention().is_some() {
        page.offer(&retry());
        page.offer(&checkboxes::dismiss(job));
    }
    Some(need(verb))
}

fn sentence(words: &str) -> String {
    text::escape_markdown_keeping_code(words.trim_end().trim_end_matches('.')) + "."
}

fn returned(page: &mut Page, view: &View) -> Vec<Need> {
    let rows: Vec<_> = view
        .rows
        .iter()
        .filter(|row| matches!(row.status, RowStatus::Reappeared))
        .collect();
    for row in &rows {
        page.heading(&format!("Came back: {}", title(row.item)));
        page.block(
            "It completed in an earlier run and is in the inbox again, so it waits. Delete it there, or run it again.",
        );
        page.offer(&checkboxes::retry(
            &row.item.key,
            view.context.history.job_count(&row.item.key),
        ));
    }
    let occurrence = |key| format!("{key}.{}", view.context.history.job_count(key));
    rows.iter()
        .map(|row| {
            Need::new(
                &occurrence(&row.item.key),
                format!("Came back: {}", row.item.title),
            )
        })
        .collect()
}

fn files(page: &mut Page, view: &View, around: &SummaryContext) -> Vec<Need> {
    let queue = view.context.queue;
    let history = view.context.history;
    if !queue.reviews.is_empty() {
        page.heading("Designs to review");
        queue
            .reviews
            .iter()
            .for_each(|review| page.line(&format!("- {}", page.link(&review.title, &review.path))));
    }
    if !queue.diagnostics.is_empty() {
        page.heading("Problems in your files");
        for problem in queue.diagnostics.iter().take(PROBLEMS_SHOWN) {
            let place = page.link(&format!("{}:{}", problem.path, problem.line), &problem.path);
            let kind = if problem.is_error() {
                "error"
            } else {
                "warning"
            };
            page.line(&format!(
                "- {place}, {kind}: {} Fix: {}",
                sentence(&problem.message),
                text::escape_markdown_keeping_code(&problem.help)
            ));
        }
        if queue.diagnostics.len() > PROBLEMS_SHOWN {
            page.line(&format!(
                "- {} more: `fbatch list` shows them all.",
                queue.diagnostics.len() - PROBLEMS_SHOWN
            ));
        }
    }
    if !around.conflict_copies.is_empty() {
        page.heading("Edits that could not be merged");
        page.block("Your text is kept in these copies. Take what you need, then delete them.");
        around
            .conflict_copies
            .iter()
            .for_each(|copy| page.line(&format!("- {}", page.link(copy, copy))));
    }
    if !around.errors.is_empty() {
        page.heading("fbatch is held up");
        around.errors.iter().for_each(|trouble| {
            page.line(&format!(
                "- {}",
                text::escape_markdown_keeping_code(trouble)
            ))
        });
    }
    if let Some(reason) = &history.commits.error {
        page.heading("The results are not committed yet");
        page.block("They are safe on the disk, and fbatch will try again.");
        page.block(&text::code_block(reason, 2));
    }
    let reviews = queue
        .reviews
        .iter()
        .map(|review| Need::new(&review.path, format!("Design to review: {}", review.title)));
    let problem = queue
        .diagnostics
        .iter()
        .min_by_key(|problem| !problem.is_error());
    let problem = problem.map(|problem| {
        Need::new(
            "",
            format!("Problem in {}: {}", problem.path, problem.message),
        )
    });
    let conflicts = around
        .conflict_copies
        .iter()
        .map(|copy| format!("An edit could not be merged, and is kept in {copy}"));
    let troubles = around
        .errors
        .iter()
        .map(|trouble| format!("fbatch is held up: {trouble}"));
    let uncommitted = history
        .commits
        .error
        .as_ref()
        .map(|_| "The results are not committed yet".to_owned());
    let in_this_run = troubles
        .chain(uncommitted)
        .map(|words| Need::new(view.run.map_or("", |run| &run.id), words));
    reviews
        .chain(problem)
        .chain(conflicts.map(|words| Need::new("", words)))
        .chain(in_this_run)
        .collect()
}
