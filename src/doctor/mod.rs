//! The look before bed. It gives no worker any work, runs no login command, and leaves nothing behind.

#[cfg(feature = "cluster")]
mod cluster;
mod workers;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::diagnostic::Severity;
use crate::base::error::Result;
use crate::base::text;
use crate::base::time::{self, Period};
use crate::git::Repo;
use crate::model::config::{self, Worker, Workspace};
use crate::process::program;
use crate::project::snapshot::Snapshot;
use crate::report::RowStatus;
use crate::schedule::WaitReason;
use crate::schedule::budget::dollars;
use crate::sys::sleep_inhibitor;
use crate::worker::probe::CommandProbe;

/// For a program that only has to answer.
const PROMPT: Period = Period::seconds(20);

/// One thing that `doctor` looked at.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub topic: Topic,
    /// The worker that it concerns.
    pub worker: Option<String>,
    pub level: Level,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Configuration,
    Inbox,
    Worker,
    Billing,
    Check,
    Pauses,
    Git,
    Disk,
    Sleep,
    #[cfg(feature = "cluster")]
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    /// Work would fail or stay undone.
    Error,
}

struct Doctor<'a> {
    snapshot: &'a Snapshot,
    repo: Option<Repo>,
    trials: CommandProbe<'a>,
    now: Timestamp,
    tell: &'a mut dyn FnMut(Finding),
}

/// Gives each finding to `tell` as it is made. The checks, which may be slow, come last.
pub fn examine(snapshot: &Snapshot, run_checks: bool, tell: &mut dyn FnMut(Finding)) -> Result<()> {
    let project = &snapshot.project;
    let mut doctor = Doctor {
        snapshot,
        repo: None,
        trials: CommandProbe::new(project)?,
        now: Timestamp::now(),
        tell,
    };
    doctor.configuration();
    doctor.inbox();
    if let Err(error) = doctor.git() {
        doctor.say(Topic::Git, Level::Error, error.to_string());
    }
    for (name, worker) in &project.config.workers {
        doctor.program(name, worker);
        doctor.billing(name, worker);
    }
    #[cfg(feature = "cluster")]
    doctor.cluster();
    doctor.pauses();
    doctor.disk();
    doctor.sleep();
    project
        .config
        .workers
        .iter()
        .for_each(|(name, worker)| doctor.check(name, worker, run_checks));
    Ok(())
}

impl Doctor<'_> {
    fn say(&mut self, topic: Topic, level: Level, message: impl Into<String>) {
        (self.tell)(Finding {
            topic,
            worker: None,
            level,
            message: message.into(),
        });
    }

    fn say_of(&mut self, worker: &str, topic: Topic, level: Level, message: impl Into<String>) {
        (self.tell)(Finding {
            topic,
            worker: Some(worker.to_owned()),
            level,
            message: message.into(),
        });
    }

    fn configuration(&mut self) {
        let config = &self.snapshot.project.config;
        if config.workers.is_empty() {
            let fix = format!(
                "add a [workers.NAME] table to {}, or run `fbatch init`",
                config::FILE_NAME
            );
            return self.say(
                Topic::Configuration,
                Level::Error,
                format!("no worker is configured; {fix}"),
            );
        }
        let limits = [
            config
                .default_worker()
                .map(|name| format!("the default worker is {name}")),
            Some(format!("{} at once", config.concurrency)),
            Some(format!("{} an attempt", config.timeout)),
            Some(format!("{} a run", dollars(config.budget_usd))),
            config
                .item_budget_usd
                .map(|budget| format!("{} an item", dollars(budget))),
            config.hours.map(|hours| format!("only during {hours}")),
        ];
        self.say(
            Topic::Configuration,
            Level::Ok,
            limits.into_iter().flatten().collect::<Vec<_>>().join(", "),
        );
    }

    fn inbox(&mut self) {
        let Snapshot {
            project,
            queue,
            has_live_runner: live,
            ..
        } = self.snapshot;
        let view = self.snapshot.view();
        let open = view.rows.iter().filter(|row| !row.state.is_final());
        let runner = if *live {
            "a runner is alive"
        } else {
            "no runner is alive, so start `fbatch watch`"
        };
        match open.clone().count() {
            0 => self.say(
                Topic::Inbox,
                Level::Warning,
                format!("nothing is queued in {}", project.config.inbox),
            ),
            items => self.say(
                Topic::Inbox,
                Level::Ok,
                format!("{} to do; {runner}", text::pluralize(items, "item")),
            ),
        }
        for problem in &queue.diagnostics {
            let level = if problem.severity == Severity::Error {
                Level::Error
            } else {
                Level::Warning
            };
            self.say(Topic::Inbox, level, problem.to_string());
        }
        for row in open {
            if matches!(
                row.status,
                RowStatus::Reappeared
                    | RowStatus::Waiting(WaitReason::Question | WaitReason::Blocked(..))
            ) {
                let title = text::truncate(&text::one_line(&row.item.title), 60);
                let why = view.reason(row).unwrap_or_default();
                self.say(
                    Topic::Inbox,
                    Level::Warning,
                    format!("“{title}” will not run: {why}"),
                );
            }
        }
    }

    fn git(&mut self) -> Result<()> {
        let Snapshot { project, queue, .. } = self.snapshot;
        let Some(repo) = Repo::discover(&project.root, &project.config.git)? else {
            let words =
                "this is not a git repository, so nothing is committed and no worktree is made";
            self.say(Topic::Git, Level::Warning, words);
            return Ok(());
        };
        self.repo = Some(repo.clone());
        match (
            repo.commit_blocker().filter(|_| project.config.git.commit),
            repo.current_branch(),
        ) {
            (Some(why), _) => self.say(
                Topic::Git,
                Level::Warning,
                format!("commits will wait: {why}"),
            ),
            (None, Some(branch)) => self.say(Topic::Git, Level::Ok, format!("on branch {branch}")),
            (None, None) => self.say(Topic::Git, Level::Ok, "HEAD is detached"),
        }
        if project
            .config
            .workers
            .values()
            .all(|worker| worker.workspace() == Workspace::InPlace)
        {
            return Ok(());
        }
        if !repo.has_head()? {
            self.say(
                Topic::Git,
                Level::Error,
                "a worktree needs a commit to start from; make a first commit",
            );
            return Ok(());
        }
        // fbatch reads these itself, or copies them in.
        let own = [
            project.completed_file(),
            project.failed_file(),
            project.summary_file(),
            project.rules_file(),
            config::FILE_NAME.into(),
        ];
        let runs = project.run_dir("");
        let mut unseen = repo.uncommitted()?;
        unseen.retain(|path| {
            let is_source = *path == project.config.inbox
                || queue.items.iter().any(|item| item.source == *path);
            !is_source && !own.contains(path) && !path.starts_with(&runs)
        });
        if !unseen.is_empty() {
            let names = text::list_up_to(unseen.iter().map(|path| text::one_line(path)), 5);
            self.say(
                Topic::Git,
                Level::Warning,
                format!("a worktree starts without what is uncommitted: {names}"),
            );
        }
        Ok(())
    }

    fn pauses(&mut self) {
        let (
            Snapshot {
                project, history, ..
            },
            now,
        ) = (self.snapshot, self.now);
        let mut all = Vec::new();
        if history.paused {
            all.push((
                None,
                Level::Error,
                "the queue is paused; `fbatch resume` goes on".to_owned(),
            ));
        }
        for name in project.config.workers.keys() {
            let Some(pause) = history.pause_of(name, now) else {
                continue;
            };
            let (level, until) = match pause.until {
                Some(until) => (
                    Level::Warning,
                    time::format_local(until, now, &project.zone),
                ),
                None => (Level::Error, "`fbatch resume`".to_owned()),
            };
            all.push((
                Some(name.clone()),
                level,
                format!("paused until {until}: {}", text::one_line(&pause.cause)),
            ));
        }
        let spent = self
            .snapshot
            .view()
            .rows
            .iter()
            .find_map(|row| match &row.status {
                RowStatus::Waiting(WaitReason::BudgetSpent(words)) => Some(words.clone()),
                _ => None,
            });
        let next = project.config.day_starts;
        all.extend(spent.map(|words| {
            (
                None,
                Level::Error,
                format!("{words}; raise it, or wait until {next}"),
            )
        }));
        if all.is_empty() {
            self.say(Topic::Pauses, Level::Ok, "nothing is paused");
        }
        for (worker, level, message) in all {
            (self.tell)(Finding {
                topic: Topic::Pauses,
                worker,
                level,
                message,
            });
        }
    }

    fn disk(&mut self) {
        let project = &self.snapshot.project;
        let floor = project.config.disk.min_free_mb;
        let (level, words) = match fs2::available_space(&project.root).map(|bytes| bytes >> 20) {
            Ok(free) if free < floor => (
                Level::Error,
                format!("{free} MB free, and no work starts below {floor} MB; free some space"),
            ),
            Ok(free) if free < 1024 => (Level::Warning, format!("only {free} MB free")),
            Ok(free) => (Level::Ok, format!("{:.1} GB free", free as f64 / 1024.0)),
            Err(error) => (
                Level::Warning,
                format!("the free space cannot be read: {error}"),
            ),
        };
        self.say(Topic::Disk, level, words);
    }

    fn sleep(&mut self) {
        let project = &self.snapshot.project;
        let inhibitor = sleep_inhibitor::inhibitor_argv();
        let name = &inhibitor[0];
        let (level, words) = if !project.config.keep_awake {
            (
                Level::Ok,
                "keep_awake is off, so the machine may sleep".to_owned(),
            )
        } else if program::find(name, &[]).is_none() {
            (
                Level::Warning,
                format!("the machine may sleep, as {name} is not on PATH"),
            )
        } else {
            match self
                .trials
                .run(&inhibitor, &Worker::default(), &project.root, PROMPT)
            {
                Ok(_) => (
                    Level::Ok,
                    format!(
                        "{name} can keep the machine awake; closing a lid may still suspend it"
                    ),
                ),
                Err(why) => (
                    Level::Warning,
                    format!("the machine may sleep, as {name} refuses: {why}"),
                ),
            }
        };
        self.say(Topic::Sleep, level, words);
    }
}
