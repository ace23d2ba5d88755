//! What follows from the sources and the ledger disagreeing: text that has gone, and text that is back.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;

use super::{POLL, Runner};
use crate::base::error::Result;
use crate::base::time;
use crate::ledger::runner_lock;
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Event, Item, Key, Kind, Origin, Outcome, State, StopCause};
use crate::ops::{self, finalize};
use crate::project::sources::SAVE_GRACE;
use crate::schedule::{Queue, Readiness, ScheduleContext, conclude, start_events};

#[derive(Default)]
pub struct Tended {
    /// Unfinished jobs whose text is not in their source, and since when.
    gone: HashMap<Key, Timestamp>,
    /// Items that may need something other than a worker: closed designs, and completed entries that are back.
    odd: Vec<Arc<Item>>,
    reviewed: bool,
    /// The items of which there has been news since conclusions were last drawn. `None` stands for all.
    pub stirred: Option<HashSet<Key>>,
    /// When the claims of other processes were last looked at. `None` asks for a look.
    pub probed: Option<Instant>,
}

impl Tended {
    pub fn notice(&mut self, event: &Event) {
        match &mut self.stirred {
            Some(keys) if event.affects_only_its_item() => {
                keys.extend(event.keys().iter().cloned())
            }
            stirred => *stirred = None,
        }
    }

    /// Takes stock of a new queue. `alone`: no other runner is alive.
    pub fn review(&mut self, queue: &Queue, history: &History, now: Timestamp, alone: bool) {
        // What was gone before any runner started is not in the middle of being saved.
        let long_ago = !std::mem::replace(&mut self.reviewed, true) && alone;
        self.stirred = None;
        let is_gone = |job: &&Job| {
            job.end.is_none()
                && !queue.present.contains_key(&job.item.key)
                && !queue.unreadable.contains(&job.item.source)
        };
        let since = |job: &Job| {
            let fresh = job.is_running() || time::between(job.created, now) < SAVE_GRACE;
            self.gone
                .get(&job.item.key)
                .copied()
                .unwrap_or(if long_ago && !fresh {
                    Timestamp::MIN
                } else {
                    now
                })
        };
        self.gone = history
            .jobs()
            .filter(is_gone)
            .map(|job| (job.item.key.clone(), since(job)))
            .collect();
        let odd = |item: &&Arc<Item>| match &item.origin {
            Origin::Design { closed, .. } => closed.is_some(),
            Origin::Entry => history.final_state(&item.key) == Some(State::Completed),
        };
        self.odd = queue.items.iter().filter(odd).cloned().collect();
    }
}

impl Runner {
    pub(super) fn tend(&mut self, now: Timestamp) -> Result<()> {
        let foreign = self
            .ledger
            .history()
            .running()
            .any(|(_, _, attempt)| !self.pool.has(attempt.start.supervisor.pid));
        let stranger = |runner: u32| runner != self.pid && !self.peers.contains(&runner);
        let due = self
            .tended
            .probed
            .is_none_or(|probed| probed.elapsed() >= POLL / 2);
        if foreign
            && (due
                || self
                    .ledger
                    .history()
                    .running()
                    .any(|(_, _, attempt)| stranger(attempt.start.runner)))
        {
            self.peers = runner_lock::live_runners(&self.project.state_dir())
                .iter()
                .map(|runner| runner.pid)
                .collect();
        }
        if foreign && due {
            self.tended.probed = Some(Instant::now());
            self.note_deaths();
            finalize::record_lost_attempts(&self.project, &mut self.ledger)?;
        }
        let stirred = self.tended.stirred.take();
        finalize::finish_jobs(&self.project, &mut self.ledger, stirred.as_ref())?;
        self.tended.stirred = Some(HashSet::new());
        self.tend_gone(now)?;
        self.tend_odd(now)
    }

    fn tend_gone(&mut self, now: Timestamp) -> Result<()> {
        let project = Arc::clone(&self.project);
        let queue = Arc::clone(&self.lookout.queue);
        for (key, since) in self.tended.gone.clone() {
            let Some(job) = self
                .ledger
                .history()
                .unfinished(&key)
                .filter(|job| job.stopping.is_none())
            else {
                self.tended.gone.remove(&key);
                continue;
            };
            // A command finishes as it ran. With the whole inbox missing, a worker may have deleted it.
            let runs_on = job.running().all(|(_, attempt)| {
                matches!(attempt.start.kind, Kind::Command | Kind::Shell)
                    || attempt.start.builtin_step
            });
            if job.is_running()
                && (runs_on || (!job.item.is_design() && !project.path(&job.item.source).exists()))
            {
                continue;
            }
            let due = time::saturating_add(since, project.config.settle.0.max(SAVE_GRACE));
            let source = job.item.source.clone();
            let offset = job.offset;
            if now < due || !self.lookout.confirm(&project, &source, now) {
                self.set_alarm(Some(due));
                continue;
            }
            self.ledger.transact(|history| {
                let job = history
                    .unfinished(&key)
                    .filter(|job| job.offset == offset && job.moved_at <= queue.ledger_position);
                Ok(job
                    .map(|job| withdrawal(&project, history, &queue, job, now))
                    .unwrap_or_default())
            })?;
            self.tended.gone.remove(&key);
        }
        Ok(())
    }

    fn tend_odd(&mut self, now: Timestamp) -> Result<()> {
        let project = Arc::clone(&self.project);
        let queue = Arc::clone(&self.lookout.queue);
        for item in std::mem::take(&mut self.tended.odd) {
            let events =
                |history: &History| match ScheduleContext::new(&project, history, &queue, now)
                    .readiness(&item)
                {
                    Readiness::Reappeared { this_run: true } => vec![Event::Reappeared {
                        key: item.key.clone(),
                    }],
                    Readiness::Closed(status) => {
                        let mut events = start_events::open_run(&project, history, now).1;
                        events.push(Event::Queued {
                            item: Arc::clone(&item),
                            note: String::new(),
                            lessons: Vec::new(),
                            done: Vec::new(),
                        });
                        events.push(Event::Finished {
                            key: item.key.clone(),
                            outcome: conclude::closed_design_outcome(status),
                        });
                        events
                    }
                    _ => Vec::new(),
                };
            // The person may still be typing, and about to make it another entry.
            let settles = queue
                .present
                .get(&item.key)
                .and_then(|sighting| sighting.settles_at)
                .filter(|settles| now < *settles);
            let done = matches!(
                ScheduleContext::new(&project, self.ledger.history(), &queue, now).readiness(&item),
                Readiness::Done
            );
            if settles.is_some() && !done {
                self.set_alarm(settles);
                self.tended.odd.push(item);
            } else if self.wants(&item.key) && !events(self.ledger.history()).is_empty() {
                self.ledger.transact(|history| Ok(events(history)))?;
            }
        }
        Ok(())
    }
}

/// Ends a job whose text has gone.
fn withdrawal(
    project: &Project,
    history: &History,
    queue: &Queue,
    job: &Job,
    now: Timestamp,
) -> Vec<Event> {
    let key = job.item.key.clone();
    if job.setup.is_some() {
        ops::signal_attempts(history, |other, _| other.item.key == key);
        return vec![Event::Stopping {
            key,
            cause: StopCause::Withdrawn,
        }];
    }
    // An old buffer can hold another entry of that title, so it is an edit only if no word is lost by saying so.
    let succeeds = |item: &Item| {
        let words: HashSet<_> = item.text.split_whitespace().collect();
        let is_kept = job.number > 1
            || job
                .item
                .text
                .split_whitespace()
                .all(|word| words.contains(word));
        item.title == job.item.title && item.key != key && is_kept
    };
    let edited = queue.items.iter().any(|item| succeeds(item))
        || history.jobs().any(|other| {
            other.offset > job.offset && other.setup.is_some() && succeeds(&other.item)
        });
    let cause = match edited {
        true => "it was added, and edited before it ran".to_owned(),
        false => format!(
            "it was added, and then vanished from {} before it ran",
            job.item.source
        ),
    };
    let attention =
        (!edited).then(|| format!("{cause}, perhaps when an old editor buffer was saved"));
    let mut events = start_events::open_run(project, history, now).1;
    events.push(Event::Finished {
        key,
        outcome: Outcome {
            attention,
            unarchived: true,
            ..Outcome::new(State::Skipped, cause)
        },
    });
    events
}
