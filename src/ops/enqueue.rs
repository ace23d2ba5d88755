//! Queues work: adds an entry to the inbox, or puts a finished item back into its source.
//!
//! The source is edited while the ledger is locked, so every runner sees the text and the event
//! that asks for it as one step.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{OpsError, OpsResult, Requester, action_log, shell_guard};
use crate::base::error::Error;
use crate::ledger::{Ledger, LockedLedger};
use crate::model::history::{ArchiveState, History, Job};
use crate::model::project::Project;
use crate::model::stored::{Event, Item, Key};
use crate::project;
use crate::project::snapshot::Snapshot;
use crate::project::sources::{self, Sources};
use crate::publish::{self, LockedRecords, Publisher};
use crate::recipe;
use crate::schedule::Queue;
use crate::source::inbox::{self, NewEntry};
use crate::source::options;

/// How often to try again after archiving the item's last job.
const MAX_TRIES: usize = 3;

/// The receipt for a new entry.
#[derive(Debug)]
pub struct Added {
    pub item: Arc<Item>,
    /// The same entry was in the queue before, and will run only once.
    pub was_already_queued: bool,
}

/// The receipt for a retry.
#[derive(Debug)]
pub struct Retried {
    /// The item as its source has it now. In another section of the inbox, it has another key.
    pub item: Arc<Item>,
    note: String,
}

impl fmt::Display for Retried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Queued “{}” again", self.item.title)?;
        if !self.note.is_empty() {
            write!(f, ", with the note: {}", self.note)?;
        }
        Ok(())
    }
}

/// What came of one of several retries.
#[derive(Debug)]
pub struct RetryOutcome {
    key: Key,
    pub result: OpsResult<Retried>,
}

impl RetryOutcome {
    /// The id of the item as it is now.
    pub fn id(&self) -> &str {
        match &self.result {
            Ok(retried) => retried.item.id(),
            Err(_) => self.key.as_str(),
        }
    }
}

impl fmt::Display for RetryOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.result {
            Ok(retried) => retried.fmt(f),
            Err(error) => write!(f, "{} was not queued: {error}", self.key),
        }
    }
}

/// Builds an entry from a front end's arguments.
///
/// The fields of `arguments` that are named in [`options::KEYS`] become its options. Their values
/// are checked by the parser that reads the inbox, so a front end needs no rules of its own.
pub fn new_entry(title: &str, arguments: &impl Serialize, body: &str) -> OpsResult<NewEntry> {
    let fields = json!(arguments);
    let options: Vec<_> = options::KEYS
        .into_iter()
        .filter_map(|key| Some((key, option_text(&fields[key])?)))
        .collect();

    Ok(NewEntry::new(title, &options, body).map_err(Error::usage)?)
}

/// A value as it is written in the inbox, or `None` if the option is not set.
fn option_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(values) if values.is_empty() => None,
        Value::Array(values) => Some(
            values
                .iter()
                .filter_map(option_text)
                .collect::<Vec<_>>()
                .join(", "),
        ),
        other => Some(other.to_string()),
    }
}

/// Appends an entry to the inbox, unless the same entry is queued already.
pub fn add(project: &Project, entry: &NewEntry, requester: Requester) -> OpsResult<Added> {
    let item = preview_item(project, entry)?;
    shell_guard::check_entry(project, &item, requester)?;

    enqueue_and_publish(project, |records| {
        check_options(project, records.history(), &item)?;
        check_not_reopened(records.history(), &item)?;
        let rewriter = records.rewriter();

        enqueue(records, |ledger| {
            let history = ledger.history();
            let must_wait = |key: &Key| awaits_archive(history, key);
            let Some(appended) =
                sources::inbox::append(project, history, rewriter, entry, &must_wait)?
            else {
                return Ok(None);
            };

            let item = appended.item;
            let was_already_queued = !appended.changed && history.final_state(&item.key).is_none();
            if history.unfinished(&item.key).is_none() {
                ledger.append(&[queued_event(&item, None, "")])?;
            }
            Ok(Some(Added {
                item,
                was_already_queued,
            }))
        })
    })
}

/// The item that `entry` would be in an empty inbox.
fn preview_item(project: &Project, entry: &NewEntry) -> OpsResult<Arc<Item>> {
    let (_, item) = inbox::append("", entry, &project.config).map_err(Error::usage)?;
    Ok(Arc::new(Item {
        source: project.config.inbox.clone(),
        ..item
    }))
}

/// Refuses an item whose job is under way again, since the request would end with that job.
fn check_not_reopened(history: &History, item: &Item) -> OpsResult<()> {
    if !history.job(&item.key).is_some_and(Job::is_reopened) || item.repeats() {
        return Ok(());
    }
    Err(Error::refused(format!(
        "“{}” is being revised or updated; add it again after `fbatch wait {}`",
        item.title, item.key
    ))
    .into())
}

/// Refuses an item that could only sit in the inbox with an error.
fn check_options(project: &Project, history: &History, item: &Arc<Item>) -> OpsResult<()> {
    // Reading the sources is slow, and only these two options concern other items.
    let mut items = Vec::new();
    if item.options.id.is_some() || !item.options.after.is_empty() {
        items = Sources::read_queue(project, history)?.all_items();
        items.retain(|other| other.title != item.title || other.text != item.text);
    }
    items.push(Arc::clone(item));

    let issues = Queue::default().set_items(items, project, history, |item, warnings| {
        project::plan::preview_plan(project, item, warnings)
    });
    match issues
        .errors
        .into_iter()
        .find(|issue| issue.item.key == item.key)
    {
        Some(issue) => Err(OpsError::InvalidOption {
            message: issue.message,
            help: issue.help,
        }),
        None => Ok(()),
    }
}

/// Queues a finished item again. The worker gets `note` after the item's own text.
pub fn retry(project: &Project, name: &str, note: &str) -> OpsResult<Retried> {
    let key = Snapshot::take(project.clone())?.resolve(name)?;
    enqueue_and_publish(project, |records| retry_locked(records, &key, note.trim()))
}

/// Queues each of several items again. If a name is unknown, none is queued.
pub fn retry_each(project: &Project, names: &[String], note: &str) -> OpsResult<Vec<RetryOutcome>> {
    let snapshot = Snapshot::take(project.clone())?;
    let mut keys = Vec::new();
    for name in names {
        let key = snapshot.resolve(name)?;
        if !keys.contains(&key) {
            keys.push(key);
        }
    }

    let outcomes = keys.into_iter().map(|key| RetryOutcome {
        result: enqueue_and_publish(project, |records| retry_locked(records, &key, note.trim())),
        key,
    });
    Ok(outcomes.collect())
}

pub(super) fn retry_locked(
    records: &mut LockedRecords,
    key: &Key,
    note: &str,
) -> OpsResult<Retried> {
    retry_with(records, key, note, |_| Vec::new())
}

/// Retries, and records with it the events that `more` makes for the item's new key.
pub(super) fn retry_with(
    records: &mut LockedRecords,
    key: &Key,
    note: &str,
    more: impl Fn(&Key) -> Vec<Event>,
) -> OpsResult<Retried> {
    let project = records.project();
    let rewriter = records.rewriter();
    let last_job = Ledger::load_job(&project.state_dir(), records.history(), key)?;
    let old = Sources::read_queue(project, records.history())?
        .all_items()
        .into_iter()
        .find(|item| item.key == *key)
        .or_else(|| last_job.as_ref().map(|job| Arc::clone(&job.item)))
        .ok_or_else(|| OpsError::OnlyInArchive(key.clone()))?;

    enqueue(records, |ledger| {
        let history = ledger.history();
        if history.final_state(key).is_none() {
            return Err(OpsError::NotFinished {
                title: old.title.clone(),
            });
        }

        let must_wait = |key: &Key| awaits_archive(history, key);
        let Some(item) =
            sources::source_of(&old).restore(project, history, rewriter, &old, &must_wait)?
        else {
            return Ok(None);
        };

        let mut events = vec![queued_event(&item, last_job.as_ref(), note)];
        events.extend(more(&item.key));
        if item.key != *key {
            // The old item's checkbox must not work a second time.
            events.push(Event::Moved { key: key.clone() });
        }
        let receipt = Retried {
            item,
            note: note.to_owned(),
        };
        events.push(action_log(&receipt));
        ledger.append(&events)?;
        Ok(Some(receipt))
    })
}

/// Calls `change` under the records lock, and publishes.
///
/// If the item's last job has a worktree to close, that is done without the lock, between two
/// calls.
pub(super) fn enqueue_and_publish<T>(
    project: &Project,
    change: impl Fn(&mut LockedRecords) -> OpsResult<T>,
) -> OpsResult<T> {
    let publisher = Publisher::open(project)?;
    for _ in 0..MAX_TRIES {
        let mut records = publisher.lock()?;
        records.require_checkout()?;
        match change(&mut records) {
            Ok(receipt) => {
                records.publish();
                return Ok(receipt);
            }
            Err(OpsError::WorktreeNotClosed) => drop(records),
            Err(error) => return Err(error),
        }
        publish::close_finished_worktrees(&publisher)?;
    }
    Err(OpsError::WorktreeNotClosed)
}

/// Calls `put` with the ledger locked, and makes what it appends durable.
///
/// `put` returns `None` if the item's last job must be archived first.
fn enqueue<T>(
    records: &mut LockedRecords,
    mut put: impl FnMut(&mut LockedLedger) -> OpsResult<Option<T>>,
) -> OpsResult<T> {
    let mut source_errors = Vec::new();
    for _ in 0..MAX_TRIES {
        let receipt = put(&mut records.ledger().lock()?)?;
        if let Some(receipt) = receipt {
            records.ledger().sync()?;
            return Ok(receipt);
        }
        source_errors = records.archive_finished()?;
    }

    Err(OpsError::not_archived(records, &source_errors))
}

/// Whether archiving has yet to remove this item's text, and would remove a new copy with it.
fn awaits_archive(history: &History, key: &Key) -> bool {
    history.job(key).is_some_and(|job| {
        job.end.is_some()
            && matches!(
                job.archive_state,
                ArchiveState::Pending | ArchiveState::Started | ArchiveState::FollowedUp
            )
    })
}

/// The event that asks for `item`, and hands on what its last job learned and did.
fn queued_event(item: &Arc<Item>, last_job: Option<&Job>, note: &str) -> Event {
    let mut lessons = Vec::new();
    let mut done = Vec::new();
    if let Some(job) = last_job {
        lessons.clone_from(&job.inherited_lessons);
        lessons.extend(
            job.results()
                .flat_map(|result| result.report.lessons.clone()),
        );
        done = recipe::done_files(job);
    }

    Event::Queued {
        item: Arc::clone(item),
        note: note.to_owned(),
        lessons,
        done,
    }
}
