//! A project, a queue and a history in memory, with a time that only the test moves.
//!
//! Items are named by their titles. Each has its title in lower case as its id.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::base::time;
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{
    AttemptResult, AttemptStart, Event, Item, ItemOptions, Key, Origin, Outage, PausedUntil, Plan,
    ProcessId, Record, RemoteExecution, Verdict,
};
use crate::schedule::queue::OptionIssues;
use crate::schedule::{Debounce, Queue, Readiness, ScheduleContext, conclude, start_events};

/// The worker that a fixture has if its settings name none.
const DEFAULT_WORKER: &str = "[workers.test]\ncommand = [\"true\"]";

/// A worker that is billed in dollars, and takes a cap.
pub const METERED_WORKER: &str = "[workers.test]\nkind = \"claude\"\nbilling = \"api\"";

/// A worker with a fallback.
pub const WORKER_WITH_FALLBACK: &str = "worker = \"test\"
[workers.test]
command = [\"true\"]
fallback = \"spare\"
[workers.spare]
command = [\"true\"]";

/// A time on the day on which every fixture starts, in UTC.
pub fn at(time: &str) -> Timestamp {
    format!("2026-03-02T{time}Z").parse().unwrap()
}

pub fn key(title: &str) -> Key {
    Key::of_entry("", title, "")
}

pub fn entry(title: &str) -> Item {
    entry_with(title, |_| {})
}

pub fn entry_with(title: &str, set_options: impl FnOnce(&mut ItemOptions)) -> Item {
    let mut options = ItemOptions {
        id: Some(title.to_lowercase()),
        ..ItemOptions::default()
    };
    set_options(&mut options);

    Item {
        key: key(title),
        title: title.to_owned(),
        section: String::new(),
        text: String::new(),
        body: String::new(),
        options,
        source: "ideas/pending.md".to_owned(),
        line: 1,
        origin: Origin::Entry,
        hints: Default::default(),
    }
}

pub fn entries(titles: &[&str]) -> Vec<Item> {
    titles.iter().map(|title| entry(title)).collect()
}

/// An entry that comes after the one titled `earlier`.
pub fn entry_after(title: &str, earlier: &str) -> Item {
    entry_with(title, |options| {
        options.after = vec![earlier.to_lowercase()]
    })
}

/// A design whose `status` is "supported".
pub fn closed_design(title: &str) -> Item {
    Item {
        source: "designs/closed.yaml".to_owned(),
        origin: Origin::Design {
            action: "{}".to_owned(),
            closed: Some("supported".to_owned()),
        },
        ..entry(title)
    }
}

pub fn failure(cause: &str) -> AttemptResult {
    AttemptResult::from(Verdict::failed(cause))
}

/// A failure that cost `usd`.
pub fn paid_failure(usd: f64) -> AttemptResult {
    let mut result = failure("it broke");
    result.cost.usd = Some(usd);
    result
}

/// The result of an attempt whose worker is out of service.
pub fn outage(until: PausedUntil) -> AttemptResult {
    let cause = "it is down".to_owned();
    AttemptResult::from(Verdict::Unavailable(Outage::new(cause, until)))
}

pub struct Fixture {
    pub project: Project,
    pub history: History,
    pub queue: Queue,
    pub now: Timestamp,
}

impl Fixture {
    /// Starts at 22:00, with `settings` as the text of fbatch.toml.
    pub fn new(settings: &str, items: Vec<Item>) -> Self {
        let worker = if settings.contains("[workers.") {
            ""
        } else {
            DEFAULT_WORKER
        };
        let root = tempfile::tempdir().unwrap();
        std::fs::write(
            root.path().join("fbatch.toml"),
            format!("{settings}\n{worker}"),
        )
        .unwrap();
        let mut project = crate::project::load(root.path().to_owned()).unwrap();
        project.zone = TimeZone::UTC;

        let mut fixture = Self {
            project,
            history: History::default(),
            queue: Queue::default(),
            now: at("22:00:00"),
        };
        fixture.read_sources(items);
        fixture
    }

    /// Replaces the queue, as if the sources now held `items`.
    pub fn read_sources(&mut self, items: Vec<Item>) -> OptionIssues {
        self.queue = Queue::default();
        self.queue.ledger_position = self.history.position;
        self.queue.present = items
            .iter()
            .map(|item| (item.key.clone(), Debounce::default()))
            .collect();

        let items = items.into_iter().map(Arc::new).collect();
        self.queue
            .set_items(items, &self.project, &self.history, |item, _| {
                Ok(plan(item))
            })
    }

    /// Makes the item's text new, so that it settles at `moment`.
    pub fn settle_at(&mut self, title: &str, moment: Timestamp) {
        self.queue.present.insert(
            key(title),
            Debounce {
                settles_at: Some(moment),
            },
        );
    }

    pub fn advance(&mut self, seconds: u64) {
        self.now = time::saturating_add(self.now, Duration::from_secs(seconds));
    }

    pub fn context(&self) -> ScheduleContext<'_> {
        ScheduleContext::new(&self.project, &self.history, &self.queue, self.now)
    }

    pub fn item(&self, title: &str) -> &Arc<Item> {
        self.queue
            .items
            .iter()
            .find(|item| item.title == title)
            .unwrap()
    }

    pub fn job(&self, title: &str) -> &Job {
        self.history.job(&key(title)).unwrap()
    }

    pub fn readiness(&self, title: &str) -> Readiness<'_> {
        self.context().readiness(self.item(title))
    }

    pub fn record(&mut self, event: Event) {
        let end = self.history.position + 1;
        self.history.apply(
            &Record {
                at: self.now,
                event,
            },
            end,
        );
    }

    pub fn record_all(&mut self, events: Vec<Event>) {
        for event in events {
            self.record(event);
        }
    }

    /// Records that a command queued the item.
    pub fn enqueue(&mut self, title: &str) {
        let item = Arc::clone(self.item(title));
        self.record(Event::Queued {
            item,
            note: String::new(),
            lessons: Vec::new(),
            done: Vec::new(),
        });
    }

    /// The events that open the item's job, outside git.
    pub fn open_events(&self, item: &Arc<Item>) -> Vec<Event> {
        start_events::job_opened(self.context(), item, plan(item), no_dir_exists, None)
    }

    pub fn open(&mut self, title: &str) {
        self.record_all(self.open_events(self.item(title)));
    }

    /// The start of an attempt by `worker` on this machine.
    pub fn local_start(&self, worker: &str, cap_usd: Option<f64>) -> AttemptStart {
        AttemptStart {
            worker: worker.to_owned(),
            kind: self.project.config.workers[worker].kind,
            builtin_step: false,
            supervisor: ProcessId {
                pid: 2,
                start_time: String::new(),
            },
            runner: 1,
            log: String::new(),
            reserved_usd: cap_usd,
            worktree: None,
            remote: None,
            project_dir_id: None,
        }
    }

    /// The start of an attempt by the worker `test` on another machine.
    pub fn remote_start(&self) -> AttemptStart {
        AttemptStart {
            worktree: Some("fbatch/remote".to_owned()),
            remote: Some(RemoteExecution {
                machine: "other".to_owned(),
                claim_id: String::new(),
                execution_id: String::new(),
            }),
            ..self.local_start("test", None)
        }
    }

    /// Starts the item's only task with the worker `test`.
    pub fn start(&mut self, title: &str) {
        self.start_with(title, self.local_start("test", None));
    }

    /// Starts the item's only task, and opens its job first if need be.
    pub fn start_with(&mut self, title: &str, start: AttemptStart) {
        if self
            .history
            .unfinished(&key(title))
            .is_none_or(|job| job.setup.is_none())
        {
            self.open(title);
        }
        self.record(Event::Started {
            key: key(title),
            task: "main".to_owned(),
            start,
        });
    }

    /// Ends the attempt at the item's only task.
    pub fn end(&mut self, title: &str, result: impl Into<AttemptResult>) {
        self.record(Event::Ended {
            key: key(title),
            task: "main".to_owned(),
            result: Box::new(result.into()),
        });
    }

    /// Runs one attempt at the item, and finishes its job if that is then over.
    pub fn attempt(&mut self, title: &str, result: impl Into<AttemptResult>) {
        self.start(title);
        self.end(title, result);
        self.finish_jobs();
    }

    pub fn finish_jobs(&mut self) {
        self.record_all(conclude::finished_events(
            &self.history,
            &self.project.config,
            None,
        ));
    }

    pub fn archive(&mut self, title: &str) {
        self.record(Event::Archived {
            keys: vec![key(title)],
            edits: Vec::new(),
            stashed: Vec::new(),
        });
    }
}

pub fn no_dir_exists(_: &Path) -> bool {
    false
}

fn plan(item: &Item) -> Plan {
    Plan {
        iterations: item.options.iterations,
        concurrency: item.options.concurrency,
        ..Plan::default()
    }
}
