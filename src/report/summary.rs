//! `summary.md`. It depends on the files and the ledger but not on the clock, so it changes only when they do.
//!
//! Quotations and fenced blocks are a worker's words. Everything else is what fbatch saw.

use std::collections::HashMap;

use super::lessons::Lesson;
use super::page::{Page, gist, title};
use super::view::{Row, RowStatus, View};
use super::{checkboxes, cost_and_time, describe, needs};
use crate::base::{text, time};
use crate::model::history::{Attempt, Job, Run};
use crate::model::stored::{Origin, State};

/// With more completed items than this, each gets a line instead of a heading.
const ROOMY: usize = 20;
/// The person's page lists this many in a section. The run's own copy lists all.
const LISTED: usize = 200;
const RECEIPTS_SHOWN: usize = 10;

/// What the page tells beyond the view.
#[derive(Default)]
pub struct SummaryContext {
    /// Runs before this one, newest first, each with its headline.
    pub earlier_runs: Vec<(String, String)>,
    pub conflict_copies: Vec<String>,
    /// What keeps fbatch itself from working.
    pub errors: Vec<String>,
    /// Markdown.
    pub tick_warnings: Vec<String>,
    /// The page is printed or shown, and is not the file in which ticks work.
    pub is_copy: bool,
}

/// The person's page. With no `around`, the run's own copy, which has no boxes.
pub fn render(view: &View, lessons: &[Lesson], around: Option<&SummaryContext>) -> String {
    let project = view.context.project;
    let own_folder = view
        .run
        .filter(|_| around.is_none())
        .map(|run| project.run_dir(&run.id));
    let folder = own_folder.unwrap_or_else(|| project.inbox_sibling(""));
    let mut body = Page::new(project, folder.clone(), around.is_some());
    let mut needs = 0;
    if let Some(around) = around {
        body.section("Needs you", |page| {
            needs = needs::write(page, view, around).len()
        });
    }
    body.section("Running", |page| running(page, view));
    body.section("Completed", |page| completed(page, view));
    body.section("Failed", |page| failed(page, view));
    body.section("Not started", |page| not_started(page, view));
    if let Some(run) = view.run {
        body.section("Lessons", |page| learned(page, view, run, lessons));
        body.section("Cost and time", |page| {
            cost_and_time::write(page, view, run)
        });
    }
    body.section("Earlier", |page| {
        for (run, headline) in around.iter().flat_map(|around| &around.earlier_runs) {
            let link = page.link(
                &run_name(run),
                &format!("{}/summary.md", project.run_dir(run)),
            );
            page.line(&format!("- {link}: {}", text::escape_markdown(headline)));
        }
    });
    let mut head = Page::new(project, folder, around.is_some());
    head.block(&format!("# {}", headline(view, needs)));
    opening(
        &mut head,
        view,
        body.has_boxes,
        around.is_some_and(|around| around.is_copy),
    );
    format!("{}\n{}", head.finish(), body.finish())
        .trim_end()
        .to_owned()
        + "\n"
}

fn is_unstarted(row: &Row) -> bool {
    matches!(row.state, State::Queued | State::Blocked | State::Skipped) && !row.is_being_edited()
}

pub fn headline(view: &View, needs: usize) -> String {
    let counts = [
        State::Completed,
        State::Failed,
        State::Cancelled,
        State::Running,
        State::Waiting,
    ]
    .map(|state| (view.in_state(state).count(), state.to_string()));
    let carried = view
        .rows
        .iter()
        .filter(|row| matches!(row.status, RowStatus::CarriedOver))
        .count();
    let unstarted = view.rows.iter().filter(|row| is_unstarted(row)).count() - carried;
    let rest = [
        (carried, "carried over".to_owned()),
        (unstarted, "not started".to_owned()),
    ];
    let counts = counts
        .into_iter()
        .chain(rest)
        .filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    let mut parts = vec![if counts.is_empty() {
        "Nothing has run".to_owned()
    } else {
        counts.join(", ")
    }];
    parts.extend(
        (needs > 0).then(|| format!("{needs} {} you", if needs == 1 { "needs" } else { "need" })),
    );
    parts.extend(cost_and_time::spend(view).describe());
    parts.extend(
        view.run
            .map(|run| time::format_duration(time::between(run.started, run.last_work))),
    );
    parts.join(" · ")
}

/// `20261225_031500` as `Fri 25 Dec 2026, 03:15`.
pub fn run_name(id: &str) -> String {
    let start = jiff::civil::DateTime::strptime("%Y%m%d_%H%M%S", id);
    start.map_or_else(
        |_| id.to_owned(),
        |start| start.strftime("%a %-d %b %Y, %H:%M").to_string(),
    )
}

fn opening(page: &mut Page, view: &View, has_boxes: bool, is_copy: bool) {
    let inbox = &page.project.config.inbox;
    let mut words = match view.run {
        Some(run) => {
            let name = run_name(&run.id);
            let end = view.local_time(run.last_work);
            match view.is_busy() {
                true => format!("The run of {name}, as it stood at {end}."),
                false if end == view.local_time(run.started) => format!("The run of {name}."),
                false => format!("The run of {name} to {end}."),
            }
        }
        None => format!(
            "Write work into {}, and leave `fbatch watch` running.",
            page.link(inbox, inbox)
        ),
    };
    if has_boxes {
        let file = page.project.summary_file();
        let place = if is_copy {
            format!(" in {}", page.link(&file, &file))
        } else {
            String::new()
        };
        words += &format!(
            " Tick a box{place} and save: a running `fbatch watch`, or the next `fbatch run`, carries it out."
        );
    }
    page.block(&words);
    // Below a long list of completed items, the failures would be overlooked.
    let failed: Vec<_> = view.in_state(State::Failed).collect();
    if !failed.is_empty() && view.in_state(State::Completed).count() > ROOMY {
        let titles = text::list_up_to(failed.iter().map(|row| title(row.item)), 5);
        page.block(&format!(
            "Failed: {titles}. [The causes](#failed) are below."
        ));
    }
    // The morning's ticks are often carried out by the evening's `run`, a moment before it opens the next run.
    let before = view
        .context
        .history
        .previous
        .iter()
        .filter(|_| page.interactive);
    let late = before.flat_map(|run| run.action_log.iter().filter(|(at, _)| *at >= run.ends));
    let receipts: Vec<_> = late
        .chain(view.run.iter().flat_map(|run| &run.action_log))
        .collect();
    if !receipts.is_empty() {
        page.block("At your request:");
        let shown = if page.interactive {
            RECEIPTS_SHOWN
        } else {
            usize::MAX
        };
        for (at, receipt) in &receipts[receipts.len().saturating_sub(shown)..] {
            page.line(&format!(
                "- {}: {}",
                view.local_time(*at),
                text::escape_markdown_keeping_code(receipt)
            ));
        }
    }
}

/// As many of `rows` as the page lists.
fn listed<'r, T>(page: &Page, rows: &'r [T]) -> &'r [T] {
    if page.interactive {
        &rows[..rows.len().min(LISTED)]
    } else {
        rows
    }
}

/// Says where the rows are that [`listed`] left out.
fn the_rest(page: &mut Page, view: &View, count: usize) {
    if page.interactive && count > LISTED {
        let own = view
            .run
            .map(|run| format!("{}/summary.md", page.project.run_dir(&run.id)));
        let place = own.map_or_else(
            || "`fbatch list`".to_owned(),
            |own| page.link("the run's own summary", &own),
        );
        page.block(&format!("{} more are in {place}.", count - LISTED));
    }
}

fn running(page: &mut Page, view: &View) {
    for row in view.in_state(State::Running) {
        let attempts = row
            .job
            .into_iter()
            .flat_map(Job::running)
            .map(|(_, attempt)| attempt);
        if let Some(first) = attempts.min_by_key(|attempt| attempt.started) {
            let worker = text::escape_markdown(&first.start.worker);
            let since = view.local_time(first.started);
            page.line(&format!(
                "- **{}**: with {worker} since {since}",
                title(row.item)
            ));
        }
    }
}

fn completed(page: &mut Page, view: &View) {
    let rows: Vec<_> = view
        .in_state(State::Completed)
        .filter_map(|row| row.job.zip(row.outcome()))
        .collect();
    for (job, outcome) in listed(page, &rows) {
        // A job under "Needs you" has had its say there.
        let told =
            page.interactive && (job.attention().is_some() || !job.undecided_branches().is_empty());
        let words = if told { "" } else { outcome.summary.as_str() };
        if rows.len() <= ROOMY {
            page.heading(&title(&job.item));
            page.quote(words, 6);
            page.block(&page.facts(job, outcome));
        } else {
            page.line(&format!(
                "- **{}** · {}",
                title(&job.item),
                page.facts(job, outcome)
            ));
            if !words.trim().is_empty() {
                page.line(&format!("  > {}", gist(words, 200)));
            }
        }
    }
    the_rest(page, view, rows.len());
}

fn failed(page: &mut Page, view: &View) {
    let rows = view
        .rows
        .iter()
        .filter(|row| matches!(row.state, State::Failed | State::Cancelled));
    let rows: Vec<_> = rows.filter_map(|row| row.job.zip(row.outcome())).collect();
    for (job, outcome) in listed(page, &rows) {
        page.heading(&title(&job.item));
        page.block(&format!(
            "**Cause:** {}",
            text::escape_markdown_keeping_code(&outcome.cause)
        ));
        // One line of output is in the cause already.
        if !outcome.cause.contains(outcome.summary.trim()) {
            page.block(&text::code_block(&outcome.summary, 2));
        }
        if let Some(tried) = tried(&describe::worker_calls(job), &outcome.cause) {
            page.block(&format!(
                "{} · {tried} · `fbatch logs {}`",
                page.facts(job, outcome),
                job.item.key
            ));
        }
        offer_retry(page, view, job);
    }
    the_rest(page, view, rows.len());
}

/// Unless "Needs you" has the box, or a retry makes no sense.
fn offer_retry(page: &mut Page, view: &View, job: &Job) {
    let closed = matches!(
        job.item.origin,
        Origin::Design {
            closed: Some(_),
            ..
        }
    );
    let history = view.context.history;
    if history.is_newest(job)
        && history.can_retry(&job.item.key)
        && job.attention().is_none()
        && !closed
    {
        page.offer(&checkboxes::retry(&job.item.key, job.number));
        page.gap();
    }
}

/// What was tried, with equal endings told once.
fn tried(calls: &[&Attempt], cause: &str) -> Option<String> {
    let with = format!(
        "{} with {}",
        text::pluralize(calls.len(), "attempt"),
        text::escape_markdown(&calls.last()?.start.worker)
    );
    let otherwise = calls.iter().filter(|call| {
        call.result()
            .is_none_or(|e| e.verdict.failure() != Some(cause))
    });
    let mut others: Vec<_> = otherwise
        .map(|call| {
            format!(
                "one {}",
                text::escape_markdown_keeping_code(&describe::attempt_end(call))
            )
        })
        .collect();
    others.dedup();
    Some(match others.len() {
        _ if calls.len() == 1 => with,
        0 => format!("{with}, all ending alike"),
        _ => format!(
            "{with}; earlier, {}",
            text::list_up_to(others.into_iter(), 4)
        ),
    })
}

fn not_started(page: &mut Page, view: &View) {
    // The run's own copy has no "Needs you" to show waiting items in.
    let wanted =
        |row: &&Row| is_unstarted(row) || (!page.interactive && row.state == State::Waiting);
    let rows: Vec<_> = view.rows.iter().filter(wanted).collect();
    let mut by_reason = Vec::<(String, Vec<&Row>)>::new();
    let mut places = HashMap::new();
    for row in listed(page, &rows) {
        let reason = view.reason(row).unwrap_or_default();
        let place = *places.entry(reason.clone()).or_insert(by_reason.len());
        by_reason.extend(
            (place == by_reason.len())
                .then(|| (text::escape_markdown_keeping_code(&reason), Vec::new())),
        );
        by_reason[place].1.push(row);
    }
    for (reason, rows) in by_reason {
        if rows.len() > 3 && rows.iter().all(|row| row.state != State::Skipped) {
            page.block(&format!("For each of these: {reason}."));
            rows.iter()
                .for_each(|row| page.line(&format!("- {}", title(row.item))));
            page.gap();
            continue;
        }
        for row in rows {
            page.line(&format!("- **{}**: {reason}", title(row.item)));
            row.job
                .into_iter()
                .for_each(|job| offer_retry(page, view, job));
        }
    }
    the_rest(page, view, rows.len());
}

fn learned(page: &mut Page, view: &View, run: &Run, lessons: &[Lesson]) {
    // "Failed" has told of those that never passed.
    let news = |lesson: &&Lesson| lesson.reported || lesson.text.ends_with("then passed");
    let mut shown: Vec<_> = lessons.iter().filter(news).collect();
    shown.sort_by_key(|lesson| (!lesson.reported, std::cmp::Reverse(lesson.jobs.len())));
    for lesson in shown.iter().take(ROOMY) {
        let promoted = view.context.history.promoted.contains(&lesson.id);
        let rule = promoted.then(|| {
            format!(
                " · now in {}",
                page.link("the rules", &page.project.rules_file())
            )
        });
        if lesson.reported {
            page.quote(&lesson.text, 1);
            page.block(&format!(
                "From: {}{}",
                lesson.sources(),
                rule.unwrap_or_default()
            ));
        } else {
            page.block(&format!(
                "**{}**: {}{}",
                lesson.sources(),
                text::escape_markdown_keeping_code(&lesson.text),
                rule.unwrap_or_default()
            ));
        }
        if lesson.reported && !promoted {
            page.offer(&checkboxes::promote(lesson));
        }
    }
    if !lessons.is_empty() {
        let all = page.link(
            "lessons.md",
            &format!("{}/lessons.md", page.project.run_dir(&run.id)),
        );
        page.block(&format!(
            "{all} has {}, with triggers and fixes.",
            text::pluralize(lessons.len(), "lesson")
        ));
    }
}
