//! What follows when the sources and the ledger disagree.
//!
//! - A job whose text has gone from its source is withdrawn.
//! - A completed entry that has reappeared in the inbox is archived again.
//! - An item that has moved, or has a twin, is recorded where it stands.
//! - A design whose `status` is final is reset without running.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Queue, Readiness, SAVE_GRACE, ScheduleContext, Scope, conclude, start_events};
use crate::base::time;
use crate::model::history::Job;
use crate::model::stored::{Event, Item, Key, Origin, Outcome, State, StopCause};

/// The disagreements between the sources and the ledger that have not been dealt with.
pub struct Mismatches {
    /// Unfinished jobs whose text is not in their source, and since when.
    missing: HashMap<Key, Timestamp>,
    closed_or_reappeared: Vec<Arc<Item>>,
    /// See [`Queue::unrecorded`].
    unrecorded: Vec<Arc<Item>>,
    emptied: Option<Emptied>,
    /// No runner was alive before this one, and it has not seen a queue yet.
    is_cold_start: bool,
}

/// The moment at which the queue became empty, and the items that it held before.
struct Emptied {
    at: Timestamp,
    keys: Vec<Key>,
}

/// What to do about a job whose text has gone.
#[derive(Debug, PartialEq)]
pub enum MissingText {
    /// Nothing, since the job has finished or is being stopped.
    Resolved,
    /// Let its running attempts finish.
    LetFinish,
    /// Check again at this time, since an editor may be in the middle of a save.
    WaitUntil(Timestamp),
    Withdraw(Withdrawal),
}

/// A job to end because its text has gone.
#[derive(Debug, PartialEq)]
pub struct Withdrawal {
    key: Key,
    offset: u64,
    source: String,
}

impl Mismatches {
    /// `is_cold_start` says that no other runner is alive.
    pub fn new(is_cold_start: bool) -> Self {
        Self {
            missing: HashMap::new(),
            closed_or_reappeared: Vec::new(),
            unrecorded: Vec::new(),
            emptied: None,
            is_cold_start,
        }
    }

    /// Finds the disagreements in the queue of `context`, which replaces `previous`.
    pub fn update(&mut self, context: ScheduleContext, previous: &Queue) {
        let ScheduleContext { history, queue, .. } = context;

        self.missing = history
            .jobs()
            .filter(|job| job.end.is_none() && !job.is_reopened())
            .filter(|job| is_missing(&job.item, queue))
            .map(|job| (job.item.key.clone(), self.missing_since(job, context.now)))
            .collect();
        self.is_cold_start = false;

        self.closed_or_reappeared = queue
            .items
            .iter()
            .filter(|item| match &item.origin {
                Origin::Design { closed, .. } => closed.is_some(),
                Origin::Entry => history.final_state(&item.key) == Some(State::Completed),
            })
            .cloned()
            .collect();

        self.unrecorded.clone_from(&queue.unrecorded);

        if !queue.present.is_empty() {
            self.emptied = None;
        } else if !previous.items.is_empty() {
            let keys = previous.items.iter().map(|item| item.key.clone()).collect();
            self.emptied = Some(Emptied {
                at: context.now,
                keys,
            });
        }
    }

    fn missing_since(&self, job: &Job, now: Timestamp) -> Timestamp {
        if let Some(since) = self.missing.get(&job.item.key) {
            return *since;
        }

        // What was gone before any runner started is not in the middle of being saved.
        let is_recent = job.is_running() || time::between(job.created, now) < SAVE_GRACE;
        if self.is_cold_start && !is_recent {
            Timestamp::MIN
        } else {
            now
        }
    }

    /// If the queue has just lost items that never started and is now empty, returns the time until
    /// which they may come back.
    ///
    /// An editor that saves in place empties the file first. A runner that was waiting for those
    /// items must not take that for the end of its work.
    pub fn awaited_save(&mut self, context: ScheduleContext, scope: &Scope) -> Option<Timestamp> {
        let emptied = self.emptied.as_mut()?;
        emptied
            .keys
            .retain(|key| scope.contains(key) && context.history.job_count(key) == 0);

        let until = time::saturating_add(emptied.at, SAVE_GRACE);
        if emptied.keys.is_empty() || until <= context.now {
            self.emptied = None;
            return None;
        }
        Some(until)
    }

    /// The jobs whose text has gone.
    pub fn missing_keys(&self) -> Vec<Key> {
        self.missing.keys().cloned().collect()
    }

    /// Decides what to do about one of [`Self::missing_keys`].
    pub fn check_missing(
        &self,
        context: ScheduleContext,
        key: &Key,
        file_exists: impl Fn(&Path) -> bool,
    ) -> MissingText {
        let project = context.project;
        let (Some(since), Some(job)) = (self.missing.get(key), context.history.unfinished(key))
        else {
            return MissingText::Resolved;
        };
        if job.stopping.is_some() || job.is_reopened() {
            return MissingText::Resolved;
        }

        if job.is_running() {
            // Only a model is stopped to save its cost. A command that is cut off may do harm.
            let calls_model = job.running().any(|(_, attempt)| {
                attempt.start.kind.capabilities().calls_model() && !attempt.start.builtin_step
            });
            // If the whole inbox is missing, a worker may have deleted it.
            if !calls_model
                || (!job.item.is_design() && !file_exists(&project.path(&job.item.source)))
            {
                return MissingText::LetFinish;
            }
        }

        let due = time::saturating_add(*since, project.config.settle.0.max(SAVE_GRACE));
        if context.now < due {
            return MissingText::WaitUntil(due);
        }
        MissingText::Withdraw(Withdrawal {
            key: key.clone(),
            offset: job.offset,
            source: job.item.source.clone(),
        })
    }

    /// Forgets a job whose missing text has been dealt with.
    pub fn resolve_missing(&mut self, key: &Key) {
        self.missing.remove(key);
    }

    /// Takes the closed designs and reappeared entries whose text has settled.
    ///
    /// The rest stay, since the user may still be typing, and about to make them other items.
    pub fn take_settled(&mut self, context: ScheduleContext) -> Vec<Arc<Item>> {
        self.closed_or_reappeared
            .extract_if(.., |item| {
                context
                    .queue
                    .settles_after(&item.key, context.now)
                    .is_none()
                    || context.readiness(item) == Readiness::Done
            })
            .collect()
    }

    /// Takes the items that are to be recorded where they stand.
    ///
    /// A twin waits until it has settled, since a move may be saved as a paste and then a cut.
    pub fn take_unrecorded(&mut self, context: ScheduleContext) -> Vec<Arc<Item>> {
        self.unrecorded
            .extract_if(.., |item| {
                context.history.unfinished(&item.key).is_some()
                    || context
                        .queue
                        .settles_after(&item.key, context.now)
                        .is_none()
            })
            .collect()
    }

    /// When the next closed design, reappeared entry or twin will have settled.
    pub fn next_settled(&self, context: ScheduleContext) -> Option<Timestamp> {
        self.closed_or_reappeared
            .iter()
            .chain(&self.unrecorded)
            .filter_map(|item| context.queue.settles_after(&item.key, context.now))
            .min()
    }
}

fn is_missing(item: &Item, queue: &Queue) -> bool {
    !queue.present.contains_key(&item.key) && !queue.unreadable.contains(&item.source)
}

impl Withdrawal {
    /// The file from which the text has gone.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Returns the events that end the job: `Stopping` if it was opened, and else `Finished`.
    ///
    /// There are none if the job has since finished, or has been put back into its source.
    pub fn events(
        &self,
        context: ScheduleContext,
        dir_exists: impl Fn(&Path) -> bool,
    ) -> Vec<Event> {
        let key = self.key.clone();
        let Some(job) = context.history.unfinished(&key) else {
            return Vec::new();
        };
        if job.offset != self.offset || job.moved_at > context.queue.ledger_position {
            return Vec::new();
        }
        if job.setup.is_some() {
            return vec![Event::Stopping {
                key,
                cause: StopCause::Withdrawn,
            }];
        }

        let mut events = Vec::from_iter(start_events::run_opened(context, dir_exists));
        events.push(Event::Finished {
            key,
            outcome: unopened_outcome(context, job),
        });
        events
    }
}

/// The outcome of a job that a command queued, and whose text went before it was opened.
fn unopened_outcome(context: ScheduleContext, job: &Job) -> Outcome {
    let opened_later = context
        .history
        .jobs()
        .filter(|other| other.offset > job.offset && other.setup.is_some())
        .map(|other| &other.item);
    let was_edited = context
        .queue
        .items
        .iter()
        .chain(opened_later)
        .any(|item| is_edit_of(job, item));

    let mut outcome = if was_edited {
        Outcome::new(State::Skipped, "it was added, and edited before it ran")
    } else {
        let cause = format!(
            "it was added, and then vanished from {} before it ran",
            job.item.source
        );
        Outcome {
            attention: Some(format!(
                "{cause}, perhaps when an old editor buffer was saved"
            )),
            ..Outcome::new(State::Skipped, cause)
        }
    };
    outcome.unarchived = true;
    outcome
}

/// Whether `item` is the job's text after an edit.
///
/// An old editor buffer can hold another entry with the same title. So text that has never run
/// counts as edited only if none of it is lost.
fn is_edit_of(job: &Job, item: &Item) -> bool {
    if item.title != job.item.title || item.key == job.item.key {
        return false;
    }

    let words: HashSet<_> = item.text.split_whitespace().collect();
    job.number > 1
        || job
            .item
            .text
            .split_whitespace()
            .all(|word| words.contains(word))
}

/// Returns the events that reset a closed design, or have a reappeared entry archived again.
pub fn closed_or_reappeared_events(
    context: ScheduleContext,
    item: &Arc<Item>,
    dir_exists: impl Fn(&Path) -> bool,
) -> Vec<Event> {
    let key = item.key.clone();
    match context.readiness(item) {
        Readiness::Reappeared { take_out: true } => vec![Event::Reappeared { key }],
        Readiness::Closed(status) => {
            let mut events = Vec::from_iter(start_events::run_opened(context, dir_exists));
            events.push(Event::Queued {
                item: Arc::clone(item),
                note: String::new(),
                lessons: Vec::new(),
                done: Vec::new(),
            });
            events.push(Event::Finished {
                key,
                outcome: conclude::closed_design_outcome(status),
            });
            events
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests;
