//! The lines that a runner prints: what it will do, and then each item as it is seen, starts and ends.
//! On a terminal it also keeps the live view up to date.

use std::collections::HashSet;

use tracing::{error, info, warn};

use super::RunOptions;
use crate::base::diagnostic::Diagnostic;
use crate::base::error::Result;
use crate::base::{text, time};
use crate::git::Repo;
use crate::model::config::{self, Worker, Workspace};
use crate::model::history::{History, Job, TaskState};
use crate::model::project::Project;
use crate::model::stored::{Event, Item, Key, Kind, Record, State, Verdict};
use crate::report::describe::{self, Spend};
use crate::report::status::Progress;
use crate::report::{View, cost_and_time, summary};
use crate::schedule::budget::dollars;
use crate::schedule::{Readiness, ScheduleContext, WaitReason};
use crate::terminal::live::{self, LiveViewGuard};
use crate::terminal::{self, LiveView, RunningAttempt, Totals};
use crate::worker::kinds;

/// More items than this at once are counted, not named.
const NAMED: usize = 10;

pub struct ProgressLog {
    /// `None` until the first queue.
    known: Option<HashSet<Key>>,
    returned: HashSet<Key>,
    problems: HashSet<Diagnostic>,
    _live: Option<LiveViewGuard>,
}

fn named(item: &Item) -> String {
    format!(
        "{} [{}]",
        text::truncate(&text::one_line(&item.title), 80),
        item.id()
    )
}

/// One line about a worker.
pub fn describe_worker(name: &str, worker: &Worker) -> String {
    let what = match worker.kind {
        Kind::Command => text::display_command(&worker.command),
        Kind::Shell => "each entry's own `sh` blocks".to_owned(),
        kind => [
            Some(kind.name().to_owned()),
            worker.model.clone(),
            Some(kinds::describe_billing(worker)),
        ]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", "),
    };
    let place = if worker.workspace() == Workspace::Worktree {
        "in a worktree"
    } else {
        "in place"
    };
    let check = Some(&worker.check)
        .filter(|check| !check.is_empty())
        .map(|check| format!("; checked by `{}`", text::display_command(check)));
    format!(
        "worker {name}: {what}; {place}{}",
        check.unwrap_or_default()
    )
}

fn settings(project: &Project, options: &RunOptions) {
    let config = &project.config;
    for (name, worker) in &config.workers {
        let default = config.workers.len() > 1 && config.default_worker() == Some(name);
        info!(
            "{}{}",
            describe_worker(name, worker),
            if default { " (the default)" } else { "" }
        );
    }
    let limits = [
        Some(format!("{} at once", config.concurrency)),
        config
            .attempts
            .map(|attempts| text::pluralize(attempts as usize, "attempt")),
        Some(format!("{} an attempt", config.timeout)),
        Some(format!("{} a run", dollars(config.budget_usd))),
        config.hours.map(|hours| format!("only during {hours}")),
        options.until.map(|until| format!("until {until}")),
        options
            .watch
            .then(|| format!("new text starts after {} unchanged", config.settle)),
    ];
    info!(
        "limits: {}",
        limits.into_iter().flatten().collect::<Vec<_>>().join(", ")
    );
}

impl ProgressLog {
    pub fn open(
        project: &Project,
        options: &RunOptions,
        history: &History,
        repo: &Result<Option<Repo>>,
    ) -> Self {
        let config = &project.config;
        if options.watch {
            let designs = config
                .designs
                .iter()
                .map(|glob| format!(", {glob}"))
                .collect::<String>();
            info!(
                "watching {}{designs} in {}",
                config.inbox,
                project.root.display()
            );
        }
        settings(project, options);
        match repo {
            Ok(None) => info!(
                "this is not a git repository, so nothing is committed and no worktree is made"
            ),
            Ok(Some(repo)) => repo
                .commit_blocker()
                .filter(|_| config.git.commit)
                .iter()
                .for_each(|why| warn!("commits will wait: {why}")),
            Err(error) => warn!("nothing can be committed: {error}"),
        }
        if history.paused {
            warn!("the queue is paused; `fbatch resume` goes on");
        }
        config
            .workers
            .keys()
            .for_each(|name| paused(name, history, project));
        let live = LiveViewGuard::start(LiveView {
            state_dir: project.state_dir(),
            colour: terminal::has_colour(),
            ..LiveView::default()
        });
        show_running(history);
        Self {
            known: None,
            returned: HashSet::new(),
            problems: HashSet::new(),
            _live: live,
        }
    }

    pub fn queue(&mut self, situation: ScheduleContext) {
        let queue = situation.queue;
        let history = situation.history;
        // A problem that has only moved to another line is no news.
        let unplaced = |problem: &Diagnostic| Diagnostic {
            line: 0,
            ..problem.clone()
        };
        queue
            .diagnostics
            .iter()
            .filter(|problem| !self.problems.contains(&unplaced(problem)))
            .for_each(terminal::print_diagnostic);
        self.problems = queue.diagnostics.iter().map(unplaced).collect();
        let (mut new, mut returned) = (Vec::new(), HashSet::new());
        for item in &queue.items {
            let is_new = self
                .known
                .as_ref()
                .is_none_or(|known| !known.contains(&item.key));
            if !is_new && history.final_state(&item.key).is_none() {
                continue;
            }
            match situation.readiness(item) {
                Readiness::Reappeared { this_run } => {
                    returned.insert(item.key.clone());
                    if !self.returned.contains(&item.key) {
                        let fate = if this_run {
                            "it is taken out again"
                        } else {
                            "it waits in the inbox"
                        };
                        warn!(
                            "{} has completed before, so {fate}; `fbatch retry {}` runs it again",
                            named(item),
                            item.id()
                        );
                    }
                }
                Readiness::Done => {}
                Readiness::Waiting(hold) if is_new => new.push((item, Some(hold))),
                _ if is_new => new.push((item, None)),
                _ => {}
            }
        }
        if new.len() > NAMED || self.known.is_none() {
            info!("{} queued", text::pluralize(new.len(), "item"));
        }
        let worth_telling = |hold: &WaitReason| {
            !matches!(hold, WaitReason::WorkerPaused(..) | WaitReason::QueuePaused)
        };
        for (item, hold) in new.iter().take(NAMED) {
            let why = hold
                .as_ref()
                .filter(|hold| worth_telling(hold))
                .map(|hold| format!(": {}", hold.describe(situation.now, situation.project)));
            info!("seen       {}{}", named(item), why.unwrap_or_default());
        }
        self.known = Some(queue.items.iter().map(|item| item.key.clone()).collect());
        self.returned = returned;
    }

    pub fn record(&self, record: &Record, history: &History, project: &Project) {
        if matches!(record.event, Event::Started { .. } | Event::Ended { .. }) {
            show_running(history);
        }
        let job = record.event.keys().first().and_then(|key| history.job(key));
        match (&record.event, job) {
            (Event::Started { task, start, .. }, Some(job)) => {
                let number = job.tasks.get(task).map_or(1, |task| {
                    task.attempts
                        .iter()
                        .filter(|one| one.started < record.at && one.counts_as_failure())
                        .count()
                        + 1
                });
                let again = if number > 1 {
                    format!(", attempt {number}")
                } else {
                    String::new()
                };
                let on = start
                    .remote
                    .as_ref()
                    .map(|remote| format!(" on {}", remote.machine))
                    .unwrap_or_default();
                info!(
                    "started    {}{} with {}{on}{again}",
                    named(&job.item),
                    part(task),
                    start.worker
                );
            }
            (
                Event::Ended {
                    task,
                    result: ending,
                    ..
                },
                Some(job),
            ) => {
                let attempt = job.tasks.get(task).and_then(|task| {
                    task.attempts
                        .iter()
                        .rfind(|one| one.end.as_ref().is_some_and(|end| end.at == record.at))
                });
                let Some(attempt) = attempt else { return };
                match (&ending.verdict, job.task_state(task)) {
                    (Verdict::Unavailable(_), _) => {}
                    (Verdict::Succeeded, _) => attempt.open_questions().for_each(|asked| {
                        info!(
                            "asks       {}: {}",
                            named(&job.item),
                            text::one_line(&asked.question)
                        )
                    }),
                    (Verdict::Failed { .. } | Verdict::Fatal { .. }, TaskState::Failed { .. })
                        if job.tasks.len() == 1 => {}
                    _ => info!(
                        "attempt at {}{} {}",
                        named(&job.item),
                        part(task),
                        text::one_line(&describe::attempt_end(attempt))
                    ),
                }
                if matches!(ending.verdict, Verdict::Unavailable(_)) || ending.pause.is_some() {
                    paused(&attempt.start.worker, history, project);
                }
            }
            (Event::Finished { outcome, .. }, Some(job)) => {
                finished(job, outcome.state, &outcome.cause)
            }
            (
                Event::CircuitOpened { worker, .. }
                | Event::Paused {
                    worker: Some(worker),
                },
                _,
            ) => paused(worker, history, project),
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

    pub fn settings_changed(&self) {
        warn!(
            "{} or a recipe has changed; `fbatch resume` or a restart takes it up",
            config::FILE_NAME
        );
    }

    pub fn reloaded(&self, old: &Project, new: &Project, options: &RunOptions) {
        if old.config != new.config {
            info!("took up the new {}", config::FILE_NAME);
            settings(new, options);
        }
    }

    pub fn trouble(&self, trouble: Option<&str>) {
        match trouble {
            Some(trouble) => error!("no new work starts: {trouble}"),
            None => info!("work goes on"),
        }
    }

    pub fn leaving(&self, why: &str, at_once: bool, running: usize) {
        let attempts = text::pluralize(running, "running attempt");
        match running {
            0 => info!("{why}"),
            _ if at_once => info!("{why}: stopping {attempts}; the work stays queued"),
            _ => {
                info!("{why}: waiting for {attempts}; Ctrl-C or `fbatch stop --now` does not wait")
            }
        }
    }

    pub fn close(&self, view: &View) {
        let left: Vec<_> = view
            .rows
            .iter()
            .filter(|row| !row.state.is_final() && row.state != State::Running)
            .collect();
        for row in left.iter().take(NAMED) {
            info!(
                "{:<10} {}: {}",
                row.state,
                named(row.item),
                view.reason(row).unwrap_or_default()
            );
        }
        info!(
            "{}; see {}",
            summary::headline(view, 0),
            view.context.project.summary_file()
        );
    }
}

fn show_running(history: &History) {
    live::update(|board| {
        let running = history
            .running()
            .map(|(job, task, attempt)| RunningAttempt {
                key: job.item.key.clone(),
                task: task.clone(),
                title: text::truncate(&text::one_line(&job.item.title), 80) + &part(task),
                started: attempt.started,
                cost: Spend::of(job.attempts()).usd().map(dollars),
            });
        board.running = running.collect();
        board.running.sort_by_key(|one| one.started);
    });
}

/// These need a look at every item, so they come from the publisher, at its pace.
pub fn show_totals(view: &View) {
    let progress = Progress::of(
        view.rows
            .iter()
            .filter(|row| !row.is_being_edited())
            .map(|row| row.state),
    );
    let totals = Totals {
        done: progress.completed + progress.failed,
        failed: progress.failed,
        total: progress.total,
        cost: cost_and_time::spend(view).describe(),
        eta: view
            .eta()
            .map(|eta| time::saturating_add(view.context.now, eta)),
    };
    live::update(|board| board.totals = totals);
}

/// Names a task, unless it is the item's only one.
fn part(task: &str) -> String {
    if task == "main" {
        String::new()
    } else {
        format!(" ({task})")
    }
}

fn finished(job: &Job, state: State, cause: &str) {
    let effort = describe::effort(job).join(", ");
    let effort = if effort.is_empty() {
        effort
    } else {
        format!(" in {effort}")
    };
    let found = job
        .outcome()
        .map(|outcome| text::one_line(&outcome.facts.join(", ")))
        .filter(|found| !found.is_empty());
    let effort = effort + &found.map(|found| format!(" ({found})")).unwrap_or_default();
    info!(
        "{state:<10} {}{effort}{}{}",
        named(&job.item),
        if cause.is_empty() { "" } else { ": " },
        text::one_line(cause)
    );
}

fn paused(worker: &str, history: &History, project: &Project) {
    let now = jiff::Timestamp::now();
    if let Some(pause) = history.pause_of(worker, now) {
        let until = pause.until.map_or_else(
            || "`fbatch resume`".to_owned(),
            |until| time::format_local(until, now, &project.zone),
        );
        warn!(
            "worker {worker} is paused until {until}: {}",
            text::one_line(&pause.cause)
        );
    }
}
