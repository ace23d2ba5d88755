//! Puts work into its source. The text and the event that asks for it appear as one step to every runner.

use std::sync::Arc;

use super::refused;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::fs::rewrite::{IfMissing, Rewriter};
use crate::ledger::Ledger;
use crate::model::history::{ArchiveState, History};
use crate::model::project::Project;
use crate::model::stored::{Event, Item, Key, Origin};
use crate::project::sources::Sources;
use crate::publish::Publisher;
use crate::source::design::{self, Design};
use crate::source::inbox::{self, NewEntry};

/// Appends an entry, unless its twin is queued already. Returns it, and whether it is new.
pub fn add(records: &mut Publisher, draft: &NewEntry) -> Result<(Arc<Item>, bool)> {
    check(records, draft)?;
    let mut added = None;
    enqueue(records, |project, rewriter, history| {
        let Some((item, appended)) = append(project, rewriter, history, draft)? else {
            return Ok(None);
        };
        let is_new = appended || history.final_state(&item.key).is_some();
        added = Some((Arc::clone(&item), is_new));
        let open = history.unfinished(&item.key).is_some();
        Ok(Some(if open {
            Vec::new()
        } else {
            vec![Event::Queued {
                item,
                note: String::new(),
                lessons: Vec::new(),
                done: Vec::new(),
            }]
        }))
    })?;
    added.ok_or_else(|| Error::Refused("the entry was not added".to_owned()))
}

/// Refuses an entry that could only sit in the inbox with an error.
fn check(records: &Publisher, draft: &NewEntry) -> Result<()> {
    let project = &*records.project;
    let history = records.ledger.history();
    let (_, item) = inbox::append("", draft, &project.config).map_err(Error::Usage)?;
    let item = Arc::new(Item {
        source: project.config.inbox.clone(),
        ..item
    });
    let related = item.options.id.is_some() || !item.options.after.is_empty();
    let mut items = if related {
        Sources::read_queue(project, history)?.all_items()
    } else {
        Vec::new()
    };
    items.retain(|other| (&other.title, &other.text) != (&item.title, &item.text));
    items.push(Arc::clone(&item));
    let flaws = crate::schedule::Queue::default().arrange(items, project, history);
    match flaws.into_iter().find(|flaw| flaw.item.key == item.key) {
        Some(flaw) => Err(Error::Usage(format!("{}; {}", flaw.message, flaw.help))),
        None => Ok(()),
    }
}

/// Queues a finished item again. Returns the receipt, and the item as it now stands in its source.
pub fn retry(records: &mut Publisher, key: &Key, note: &str) -> Result<(String, Arc<Item>)> {
    let job = Ledger::load_job(&records.project.state_dir(), records.ledger.history(), key)?;
    let in_source = Sources::read_queue(&records.project, records.ledger.history())?.all_items();
    let old = in_source
        .into_iter()
        .find(|item| item.key == *key)
        .or(job.as_ref().map(|job| Arc::clone(&job.item)));
    let Some(old) = old else {
        return refused(format!(
            "only the archive knows {key}; paste it from there into the inbox, then retry"
        ));
    };
    let reported = job
        .iter()
        .flat_map(|job| job.results())
        .flat_map(|ending| ending.report.lessons.clone());
    let lessons: Vec<_> = job
        .iter()
        .flat_map(|job| job.inherited_lessons.clone())
        .chain(reported)
        .collect();
    let done = job
        .as_ref()
        .map(crate::recipe::done_files)
        .unwrap_or_default();
    let with_note = if note.is_empty() {
        String::new()
    } else {
        format!(", with the note: {note}")
    };
    let receipt = format!("Queued “{}” again{with_note}", old.title);
    let mut queued = Arc::clone(&old);
    enqueue(records, |project, rewriter, history| {
        if history.final_state(key).is_none() {
            return refused(format!(
                "“{}” has not finished, so there is nothing to retry",
                old.title
            ));
        }
        if let Some(fault) = NewEntry::from_item(&old)
            .validated()
            .err()
            .filter(|_| !old.is_design())
        {
            return refused(format!(
                "“{}” must be pasted into the inbox and fixed there: {fault}",
                old.title
            ));
        }
        let item = match &old.origin {
            _ if awaits_archive(history, key) => None,
            Origin::Entry => append(project, rewriter, history, &NewEntry::from_item(&old))?
                .map(|(item, _)| item),
            Origin::Design { action, .. } => Some(restore(rewriter, &old, action)?),
        };
        let Some(item) = item else { return Ok(None) };
        queued = Arc::clone(&item);
        let mut events = vec![Event::Queued {
            item,
            note: note.to_owned(),
            lessons: lessons.clone(),
            done: done.clone(),
        }];
        // In another section it is another item, and the old one's box must not work twice.
        events.extend((queued.key != *key).then(|| Event::Moved { key: key.clone() }));
        events.push(Event::ActionLog {
            text: receipt.clone(),
        });
        Ok(Some(events))
    })?;
    Ok((receipt, queued))
}

/// Runs `put` in a transaction. It returns `None` if the item's last job must be filed first.
fn enqueue(
    records: &mut Publisher,
    mut put: impl FnMut(&Project, &Rewriter, &History) -> Result<Option<Vec<Event>>>,
) -> Result<()> {
    for _ in 0..3 {
        let project = &*records.project;
        let rewriter = &records.rewriter;
        let mut done = false;
        records.ledger.transact(|history| {
            let events = put(project, rewriter, history)?;
            done = events.is_some();
            Ok(events.unwrap_or_default())
        })?;
        if done {
            return records.ledger.sync();
        }
        records.file()?;
    }
    refused(format!(
        "its last run cannot be put away: {}",
        records.troubles.join("; ")
    ))
}

fn awaits_archive(history: &History, key: &Key) -> bool {
    history.job(key).is_some_and(|job| {
        job.end.is_some()
            && matches!(
                job.archive_state,
                ArchiveState::Pending | ArchiveState::Started
            )
    })
}

/// Returns the item, and whether the inbox changed.
fn append(
    project: &Project,
    rewriter: &Rewriter,
    history: &History,
    draft: &NewEntry,
) -> Result<Option<(Arc<Item>, bool)>> {
    let config = &project.config;
    let mut placed = None;
    let mut change = |text: &str| {
        let (new, item) = inbox::append(text, draft, config).map_err(Error::Refused)?;
        placed = (!awaits_archive(history, &item.key)).then_some(item);
        Ok(Some(new).filter(|new| placed.is_some() && new != text))
    };
    let edited = rewriter.edit(
        &config.inbox,
        limits::MAX_INBOX_BYTES,
        IfMissing::Create,
        &mut change,
    )?;
    Ok(placed.map(|item| {
        (
            Arc::new(Item {
                source: config.inbox.clone(),
                ..item
            }),
            edited.changed,
        )
    }))
}

fn restore(rewriter: &Rewriter, old: &Item, action: &str) -> Result<Arc<Item>> {
    let path = &old.source;
    let mut restored = None;
    let mut change = |text: &str| {
        let new = design::restore(path, text, action)
            .map_err(|problem| Error::Refused(problem.to_string()))?;
        restored = Some(design::read(path, new.as_deref().unwrap_or(text)).0);
        Ok(new)
    };
    rewriter.edit(path, limits::MAX_DESIGN_BYTES, IfMissing::Skip, &mut change)?;
    match restored {
        Some(Design::Queued(item) | Design::Invalid(item)) if item.key == old.key => {
            Ok(item.into())
        }
        Some(_) => refused(format!(
            "{path} has another `next_action` now; set that to `{{}}` first, or let it run"
        )),
        None => refused(format!("{path} is gone; put it back, then retry")),
    }
}
