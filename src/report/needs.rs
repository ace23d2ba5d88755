//! "Needs you": everything that waits for the person, from whichever run, until it is dealt with.

use super::page::{Page, title};
use super::summary::Surroundings;
use super::view::{self, Place, View};
use super::{checkboxes, describe};
use crate::base::text;
use crate::model::history::Job;
use crate::model::stored::{Decision, Question};
use crate::schedule::Hold;

const PROBLEMS_SHOWN: usize = 30;

/// One thing that waits for the person.
pub struct Need {
    /// The same for as long as it waits, and another if the like comes up again.
    pub id: String,
    /// Plain text.
    pub words: String,
}

impl Need {
    fn new(occurrence: &str, words: String) -> Self {
        Self {
            id: text::digest(&[occurrence, &words]),
            words,
        }
    }
}

/// What the section holds.
pub fn list(view: &View, around: &Surroundings) -> Vec<Need> {
    write(
        &mut Page::new(view.situation.project, String::new(), false),
        view,
        around,
    )
}

/// Writes the section's content, with what holds up work first.
pub(super) fn write(page: &mut Page, view: &View, around: &Surroundings) -> Vec<Need> {
    around
        .doubts
        .iter()
        .for_each(|doubt| page.block(&format!("**Your ticks are unclear.** {doubt}")));
    let mut needs = workers(page, view);
    needs.extend(questions(page, view));
    needs.extend(
        view.situation
            .history
            .jobs()
            .filter_map(|job| finished(page, view, job)),
    );
    needs.extend(returned(page, view));
    needs.extend(files(page, view, around));
    needs
}

fn workers(page: &mut Page, view: &View) -> Vec<Need> {
    let (history, config) = (view.situation.history, &view.situation.project.config);
    let held_by = |wanted: &dyn Fn(&Hold) -> bool| {
        view.rows
            .iter()
            .filter(|row| matches!(&row.place, Place::Held(hold) if wanted(hold)))
            .count()
    };
    let mut needs = Vec::new();
    for (name, worker) in &history.workers {
        let Some(pause) = worker.pause.as_ref().filter(|pause| pause.until.is_none()) else {
            continue;
        };
        let waiting = held_by(&|hold| matches!(hold, Hold::Worker(paused, _) if paused == name));
        page.heading(&format!("Worker {} is paused", text::inline(name)));
        page.block(&format!("**Cause:** {}", text::prose(&pause.cause)));
        let waiting = text::count(waiting, "item");
        page.block(&format!(
            "It holds up {waiting}. Once it is mended, `fbatch resume` or the next `fbatch run` goes on."
        ));
        page.offer(&checkboxes::resume(name, pause));
        needs.push(Need::new(
            &pause.since.to_string(),
            format!("Worker {name} is paused: {}", pause.cause),
        ));
    }
    let waiting = held_by(&|hold| matches!(hold, Hold::BudgetSpent(_)));
    if waiting > 0 {
        page.heading("The budget is spent");
        page.block(&format!(
            "It holds up {} until the next run, from {}. To go on sooner, raise it in fbatch.toml, then `fbatch resume`.",
            text::count(waiting, "item"),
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
    let questions = view::questions(view.situation.history);
    let mut needs = Vec::new();
    for (question, askers) in &questions {
        page.heading(&format!(
            "Question: {}",
            text::prose(&text::cut(&question.question, 1000))
        ));
        let asker = |(job, asked): &(&Job, &Question)| match asked.file.as_str() {
            "" => title(&job.item),
            file => format!("{} ({})", title(&job.item), text::code(file)),
        };
        page.block(&format!(
            "Asked by: {}",
            text::some_of(askers.iter().map(asker), 10)
        ));
        if let [(job, _)] = askers[..] {
            page.quote(
                job.endings()
                    .last()
                    .map_or("", |ending| &ending.report.summary),
                4,
            );
        }
        let offers = checkboxes::answers(question, view.situation.history);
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
    let finish = job.finish.as_ref()?;
    // A merge that was stopped is news again.
    let stops = job
        .decisions
        .values()
        .flatten()
        .filter(|one| matches!(one, Decision::Stopped { .. }))
        .count();
    let need = |verb| {
        Need::new(
            &format!("{}.{}.{stops}", job.item.key, job.round),
            format!("{verb}: {}", job.item.title),
        )
    };
    let (outcome, branches, retry) = (&finish.outcome, job.undecided(), || {
        checkboxes::retry(&job.item.key, job.round)
    });
    let came_back = job.returned
        && job.attention().is_none()
        && view.run.is_some_and(|run| run.id == finish.run);
    if came_back {
        page.heading(&format!("Came back: {}", title(&job.item)));
        page.block("It had completed, and then was in the inbox again. It was taken out, and did not run twice.");
        page.offer(&retry());
    }
    let (verb, why) = match (job.attention(), outcome.cause.as_str()) {
        (Some(attention), _) => ("Look at", format!("**Why:** {}", text::prose(attention))),
        _ if branches.is_empty() => return came_back.then(|| need("Came back")),
        (None, "") => ("Review", String::new()),
        (None, cause) => (
            "Partial work",
            format!("It did not complete: {}", text::prose(cause)),
        ),
    };
    page.heading(&format!("{verb}: {}", title(&job.item)));
    page.block(&why);
    if outcome.cause.is_empty() {
        page.quote(&outcome.words, 6);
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
    text::prose(words.trim_end().trim_end_matches('.')) + "."
}

fn returned(page: &mut Page, view: &View) -> Vec<Need> {
    let rows: Vec<_> = view
        .rows
        .iter()
        .filter(|row| matches!(row.place, Place::Returned))
        .collect();
    for row in &rows {
        page.heading(&format!("Came back: {}", title(row.item)));
        page.block(
            "It completed in an earlier run and is in the inbox again, so it waits. Delete it there, or run it again.",
        );
        page.offer(&checkboxes::retry(
            &row.item.key,
            view.situation.history.round(&row.item.key),
        ));
    }
    let occurrence = |key| format!("{key}.{}", view.situation.history.round(key));
    rows.iter()
        .map(|row| {
            Need::new(
                &occurrence(&row.item.key),
                format!("Came back: {}", row.item.title),
            )
        })
        .collect()
}

fn files(page: &mut Page, view: &View, around: &Surroundings) -> Vec<Need> {
    let (queue, history) = (view.situation.queue, view.situation.history);
    if !queue.reviews.is_empty() {
        page.heading("Designs to review");
        queue
            .reviews
            .iter()
            .for_each(|review| page.line(&format!("- {}", page.link(&review.title, &review.path))));
    }
    if !queue.problems.is_empty() {
        page.heading("Problems in your files");
        for problem in queue.problems.iter().take(PROBLEMS_SHOWN) {
            let place = page.link(&format!("{}:{}", problem.path, problem.line), &problem.path);
            let kind = if problem.is_error() {
                "error"
            } else {
                "warning"
            };
            page.line(&format!(
                "- {place}, {kind}: {} Mend: {}",
                sentence(&problem.message),
                text::prose(&problem.help)
            ));
        }
        if queue.problems.len() > PROBLEMS_SHOWN {
            page.line(&format!(
                "- {} more: `fbatch list` shows them all.",
                queue.problems.len() - PROBLEMS_SHOWN
            ));
        }
    }
    if !around.conflicts.is_empty() {
        page.heading("Edits that could not be merged");
        page.block("Your text is kept in these copies. Take what you need, then delete them.");
        around
            .conflicts
            .iter()
            .for_each(|copy| page.line(&format!("- {}", page.link(copy, copy))));
    }
    if !around.troubles.is_empty() {
        page.heading("fbatch is held up");
        around
            .troubles
            .iter()
            .for_each(|trouble| page.line(&format!("- {}", text::prose(trouble))));
    }
    if let Some(reason) = &history.commits.problem {
        page.heading("The results are not committed yet");
        page.block("They are safe on the disk, and fbatch will try again.");
        page.block(&text::fenced(reason, 2));
    }
    let reviews = queue
        .reviews
        .iter()
        .map(|review| Need::new(&review.path, format!("Design to review: {}", review.title)));
    let problem = queue
        .problems
        .iter()
        .min_by_key(|problem| !problem.is_error());
    let problem = problem.map(|problem| {
        Need::new(
            "",
            format!("Problem in {}: {}", problem.path, problem.message),
        )
    });
    let conflicts = around
        .conflicts
        .iter()
        .map(|copy| format!("An edit could not be merged, and is kept in {copy}"));
    let troubles = around
        .troubles
        .iter()
        .map(|trouble| format!("fbatch is held up: {trouble}"));
    let uncommitted = history
        .commits
        .problem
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
