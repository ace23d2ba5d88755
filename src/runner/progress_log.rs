//! The lines that a runner prints: its settings, and each item as it is seen, starts and ends.
//!
//! On a terminal, this also keeps the live view up to date.

use std::collections::HashSet;

use jiff::Timestamp;
use tracing::{info, warn};

use super::RunOptions;
use crate::base::diagnostic::Diagnostic;
use crate::base::error::Result;
use crate::base::{text, time};
use crate::evidence;
use crate::git::Repo;
use crate::model::config;
use crate::model::history::{History, Job, TaskState};
use crate::model::project::Project;
use crate::model::stored::{
    AttemptResult, AttemptStart, Event, Item, Key, Outcome, Record, State, Verdict,
};
use crate::report::summary::Headline;
use crate::report::{Spend, View, describe};
use crate::schedule::budget::dollars;
use crate::schedule::{Phase, Queue, Readiness, ScheduleContext, WaitReason};
use crate::terminal::live::{self, LiveViewGuard};
use crate::terminal::{self, LiveView, RunningAttempt, Totals};
use crate::worker;

/// When more items than this appear or remain at once, the rest are only counted.
const MAX_LISTED_ITEMS: usize = 10;
const MAX_TITLE_CHARS: usize = 80;

/// Logs a runner's progress, and remembers what it has said so as not to repeat it.
pub struct ProgressLog {
    /// The items of the last queue. `None` before the first.
    known_items: Option<HashSet<Key>>,
    reappeared_items: HashSet<Key>,
    /// Without their line numbers, so that one that has only moved is not printed again.
    diagnostics: HashSet<Diagnostic>,
    _live_view: Option<LiveViewGuard>,
}

impl ProgressLog {
    /// Logs the settings and anything that will hold up work, and starts the live view.
    pub fn open(
        project: &Project,
        options: &RunOptions,
        history: &History,
        repo: &Result<Option<Repo>>,
        now: Timestamp,
    ) -> Self {
        let config = &project.config;
        if options.watch {
            let sources: Vec<&str> = std::iter::once(&config.inbox)
                .chain(&config.designs)
                .map(String::as_str)
                .collect();
            info!(
                "watching {} in {}",
                sources.join(", "),
                project.root.display()
            );
        }
        log_settings(project, options);
        log_repo(project, repo);

        if history.paused {
            warn!("the queue is paused; `fbatch resume` goes on");
        }
        for name in config.workers.keys() {
            log_pause(name, project, history, now);
        }

        let live_view = LiveViewGuard::start(LiveView {
            state_dir: project.state_dir(),
            colour: terminal::has_colour(),
            ..LiveView::default()
        });
        show_running(history);

        Self {
            known_items: None,
            reappeared_items: HashSet::new(),
            diagnostics: HashSet::new(),
            _live_view: live_view,
        }
    }

    /// Logs what is new in the queue of `context`.
    pub fn queue(&mut self, context: ScheduleContext) {
        self.print_new_diagnostics(context.queue);

        let mut new_items = Vec::new();
        let mut reappeared = HashSet::new();
        for item in &context.queue.items {
            let is_new = self
                .known_items
                .as_ref()
                .is_none_or(|known| !known.contains(&item.key));
            if !is_new && context.history.final_state(&item.key).is_none() {
                continue;
            }

            match context.readiness(item) {
                Readiness::Reappeared { take_out } => {
                    if !self.reappeared_items.contains(&item.key) {
                        let effect = if take_out {
                            "it is taken out again"
                        } else {
                            "it waits in the inbox"
                        };
                        warn!(
                            "{} has completed before, so {effect}; `fbatch retry {}` runs it again",
                            label(item),
                            item.id()
                        );
                    }
                    reappeared.insert(item.key.clone());
                }
                Readiness::Done => {}
                _ if is_new => new_items.push(item),
                _ => {}
            }
        }

        if new_items.len() > MAX_LISTED_ITEMS || self.known_items.is_none() {
            info!("{} queued", text::pluralize(new_items.len(), "item"));
        }
        for item in new_items.iter().take(MAX_LISTED_ITEMS) {
            log_seen(item, context);
        }

        self.known_items = Some(
            context
                .queue
                .items
                .iter()
                .map(|item| item.key.clone())
                .collect(),
        );
        self.reappeared_items = reappeared;
    }

    fn print_new_diagnostics(&mut self, queue: &Queue) {
        let mut current = HashSet::new();
        for diagnostic in &queue.diagnostics {
            let without_line = Diagnostic {
                line: 0,
                ..diagnostic.clone()
            };
            if !self.diagnostics.contains(&without_line) {
                terminal::print_diagnostic(diagnostic);
            }
            current.insert(without_line);
        }
        self.diagnostics = current;
    }

    /// Logs a new record of the ledger, if the user would want to know of it.
    pub fn record(&self, record: &Record, context: ScheduleContext) {
        let ScheduleContext {
            project,
            history,
            now,
            ..
        } = context;
        if matches!(record.event, Event::Started { .. } | Event::Ended { .. }) {
            show_running(history);
        }

        let job = record.event.keys().first().and_then(|key| history.job(key));
        match (&record.event, job) {
            (Event::Started { task, start, .. }, Some(job)) => {
                log_started(job, task, start, record.at)
            }
            (Event::Ended { task, result, .. }, Some(job)) => {
                log_ended(job, task, result, record.at, context)
            }
            (Event::Finished { outcome, .. }, Some(job)) => log_finished(job, outcome),
            (
                Event::CircuitOpened { worker, .. }
                | Event::Paused {
                    worker: Some(worker),
                },
                _,
            ) => {
                log_pause(worker, project, history, now);
            }
            (Event::Paused { worker: None }, _) => {
                info!("paused: nothing new starts until `fbatch resume`")
            }
            (Event::Resumed { .. }, _) => info!("resumed"),
            (Event::Notice { text }, _) => info!("{text}"),
            (Event::Uncommitted { reason }, _) => {
                warn!("the results are not committed yet: {reason}")
            }
            _ => {}
        }
    }

    /// Logs that the settings on disk are not those in force.
    pub fn settings_changed(&self) {
        warn!(
            "{} or a recipe has changed; `fbatch resume` or a restart takes it up",
            config::FILE_NAME
        );
    }

    /// Logs the settings after a reload, if they differ.
    pub fn reloaded(&self, old: &Project, new: &Project, options: &RunOptions) {
        if old.config != new.config {
            info!("took up the new {}", config::FILE_NAME);
            log_settings(new, options);
        }
    }

    /// Logs why the runner is exiting, and what becomes of its `running` attempts.
    pub fn exiting(&self, reason: &str, phase: Phase, running: usize) {
        let attempts = text::pluralize(running, "running attempt");
        if running == 0 {
            info!("{reason}");
        } else if phase == Phase::Stopping {
            info!("{reason}: stopping {attempts}; the work stays queued");
        } else {
            info!("{reason}: waiting for {attempts}; Ctrl-C or `fbatch stop --now` does not wait");
        }
    }

    /// Logs the items that are left, and the summary's headline.
    pub fn close(&self, view: &View) {
        let remaining = view
            .rows
            .iter()
            .filter(|row| !row.state.is_final() && row.state != State::Running);
        for row in remaining.take(MAX_LISTED_ITEMS) {
            info!(
                "{:<10} {}: {}",
                row.state,
                label(row.item),
                view.reason(row).unwrap_or_default()
            );
        }
        info!(
            "{}; see {}",
            Headline::new(view),
            view.context.project.summary_file()
        );
    }
}

fn log_settings(project: &Project, options: &RunOptions) {
    let config = &project.config;
    for (name, worker) in &config.workers {
        let is_default = config.workers.len() > 1 && config.default_worker() == Some(name);
        let suffix = if is_default { " (the default)" } else { "" };
        info!("worker {name}: {}{suffix}", worker::describe(worker));
    }

    let mut limits = vec![format!("{} at once", config.concurrency)];
    if let Some(attempts) = config.attempts {
        limits.push(text::pluralize(attempts as usize, "attempt"));
    }
    limits.push(format!("{} an attempt", config.timeout));
    limits.push(format!("{} a run", dollars(config.budget_usd)));
    if let Some(hours) = config.hours {
        limits.push(format!("only during {hours}"));
    }
    if let Some(until) = options.until {
        limits.push(format!("until {until}"));
    }
    if options.watch {
        limits.push(format!("new text starts after {} unchanged", config.settle));
    }
    info!("limits: {}", limits.join(", "));
}

fn log_repo(project: &Project, repo: &Result<Option<Repo>>) {
    match repo {
        Ok(None) => {
            info!("this is not a git repository, so nothing is committed and no worktree is made")
        }
        Ok(Some(repo)) => {
            if project.config.git.commit
                && let Some(blocker) = repo.commit_blocker()
            {
                warn!("commits will wait: {blocker}");
            }
        }
        Err(error) => warn!("nothing can be committed: {error}"),
    }
}

fn log_pause(worker: &str, project: &Project, history: &History, now: Timestamp) {
    let Some(pause) = history.pause_of(worker, now) else {
        return;
    };
    let until = match pause.until {
        Some(until) if pause.probed => {
            let next_try = time::format_local(until, now, &project.zone);
            format!("{next_try}, when `fbatch watch` tries again, or until `fbatch resume`")
        }
        Some(until) => time::format_local(until, now, &project.zone),
        None => "`fbatch resume`".to_owned(),
    };
    warn!(
        "worker {worker} is paused until {until}: {}",
        text::one_line(&pause.cause)
    );
}

fn log_seen(item: &Item, context: ScheduleContext) {
    match context.readiness(item) {
        // A pause has a line of its own.
        Readiness::Waiting(reason)
            if !matches!(
                reason,
                WaitReason::WorkerPaused(..) | WaitReason::QueuePaused
            ) =>
        {
            info!(
                "seen       {}: {}",
                label(item),
                reason.describe(context.now, context.project)
            );
        }
        _ => info!("seen       {}", label(item)),
    }
}

fn log_started(job: &Job, task: &str, start: &AttemptStart, at: Timestamp) {
    let mut line = format!(
        "{}{} with {}",
        label(&job.item),
        task_suffix(task),
        start.worker
    );
    if let Some(remote) = &start.remote {
        line += &format!(" on {}", remote.machine);
    }

    // The history may already hold later attempts.
    let attempts = job
        .tasks
        .get(task)
        .into_iter()
        .flat_map(|task| &task.attempts);
    let failures = attempts
        .filter(|attempt| attempt.started < at && attempt.counts_as_failure())
        .count();
    if failures > 0 {
        line += &format!(", attempt {}", failures + 1);
    }
    info!("started    {line}");
}

fn log_ended(
    job: &Job,
    task: &str,
    result: &AttemptResult,
    at: Timestamp,
    context: ScheduleContext,
) {
    let mut attempts = job
        .tasks
        .get(task)
        .into_iter()
        .flat_map(|task| &task.attempts);
    let Some(attempt) =
        attempts.rfind(|attempt| attempt.end.as_ref().is_some_and(|end| end.at == at))
    else {
        return;
    };

    let fails_job =
        job.tasks.len() == 1 && matches!(job.task_state(task), TaskState::Failed { .. });
    match result.verdict {
        Verdict::Succeeded => {
            for question in attempt.open_questions() {
                info!(
                    "asks       {}: {}",
                    label(&job.item),
                    text::one_line(&question.question)
                );
            }
        }
        // The line for the pause or for the job's end gives the cause.
        Verdict::Unavailable(_) => {}
        Verdict::Failed { .. } | Verdict::Fatal { .. } if fails_job => {}
        Verdict::Lost
            if job
                .outcome()
                .is_some_and(|outcome| outcome.state == State::Skipped) => {}
        _ => {
            let end = text::one_line(&describe::attempt_end(attempt));
            info!("attempt at {}{} {end}", label(&job.item), task_suffix(task));
        }
    }

    if matches!(result.verdict, Verdict::Unavailable(_)) || result.pause.is_some() {
        log_pause(
            &attempt.start.worker,
            context.project,
            context.history,
            context.now,
        );
    }
}

fn log_finished(job: &Job, outcome: &Outcome) {
    let mut line = label(&job.item);

    let effort = describe::effort(job).join(", ");
    if !effort.is_empty() {
        line += &format!(" in {effort}");
    }
    let facts = text::one_line(&outcome.facts.join(", "));
    if !facts.is_empty() {
        line += &format!(" ({facts})");
    }
    if !outcome.cause.is_empty() {
        line += &format!(": {}", text::one_line(&outcome.cause));
    }
    info!("{:<10} {line}", outcome.state);

    for warning in evidence::job::warnings(job) {
        warn!(
            "{}: {}",
            short_title(&job.item),
            text::one_line(&warning.message)
        );
    }
}

/// The item's title and id.
fn label(item: &Item) -> String {
    format!("{} [{}]", short_title(item), item.id())
}

fn short_title(item: &Item) -> String {
    text::truncate(&text::one_line(&item.title), MAX_TITLE_CHARS)
}

/// Names a task, unless it is its item's only one.
fn task_suffix(task: &str) -> String {
    if task == "main" {
        String::new()
    } else {
        format!(" ({task})")
    }
}

fn show_running(history: &History) {
    live::update(|view| {
        view.running = history
            .running()
            .map(|(job, task, attempt)| RunningAttempt {
                key: job.item.key.clone(),
                task: task.clone(),
                title: short_title(&job.item) + &task_suffix(task),
                started: attempt.started,
                cost: Spend::of(job.attempts()).usd().map(dollars),
            })
            .collect();
        view.running.sort_by_key(|attempt| attempt.started);
    });
}

/// Updates the totals in the live view.
///
/// They depend on every item, so the publisher thread calls this, at its own pace.
pub fn show_totals(view: &View) {
    let progress = view.progress();
    let totals = Totals {
        done: progress.completed + progress.failed,
        failed: progress.failed,
        total: progress.total,
        cost: view.spend().describe(),
        eta: view
            .eta()
            .map(|eta| time::saturating_add(view.context.now, eta)),
    };
    live::update(|live_view| live_view.totals = totals);
}
