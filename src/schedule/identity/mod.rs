//! Decides which item each entry or design is, as `docs/inbox.md` describes it.
//!
//! A source gives each one a key made from its exact text and its section. If it has only been
//! reformatted or moved, it takes instead the key under which the history knows it.

mod matching;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use self::matching::{Match, Matcher};
use super::Queue;
use crate::base::diagnostic::Diagnostic;
use crate::model::fingerprint::{self, Fingerprint};
use crate::model::history::{ArchiveState, History, Job};
use crate::model::stored::{Event, Item, ItemOptions, Key};
use crate::source::Section;

/// Which item something in a source is.
#[derive(Debug)]
pub struct Identity {
    /// It, with the key that it is known by.
    pub item: Arc<Item>,
    /// The line of the entry that it only repeats.
    pub duplicate_of: Option<usize>,
    /// It passes for a completed item, but may be new work or hold new words.
    pub is_uncertain: bool,
    /// It holds words that its job's text lacks, so to remove it would lose them.
    pub has_new_words: bool,
    /// The ledger should record where it stands, with [`Event::Seen`].
    pub is_unrecorded: bool,
}

/// Returns the identity of each of `items`. `sections` are all those of the inbox, and `has_file`
/// says whether there is a design at a path.
pub fn identify(
    items: &[Arc<Item>],
    sections: &[Section],
    has_file: &dyn Fn(&str) -> bool,
    history: &History,
) -> Vec<Identity> {
    let mut groups = HashMap::<Fingerprint, Vec<usize>>::with_capacity(items.len());
    let mut matches: Vec<_> = items.iter().map(|_| None).collect();
    let mut matcher = Matcher::new(items, sections, has_file, history);

    let designs = unarchived_designs(history);
    for (index, item) in items.iter().enumerate() {
        match designs.get(&item.key) {
            Some(key) => matches[index] = Some(matcher.assign(key)),
            None => groups.entry(Fingerprint::of(item)).or_default().push(index),
        }
    }

    // What the history has seen comes first, so that nothing new can take its key.
    let mut groups: Vec<_> = groups
        .into_iter()
        .map(|(fingerprint, members)| (history.sightings(fingerprint), members))
        .collect();
    groups.sort_by_cached_key(|(sightings, members)| {
        let has_own_key = |index: &usize| history.job_count(&items[*index].key) > 0;
        (
            sightings.is_empty(),
            !members.iter().any(has_own_key),
            members[0],
        )
    });
    for (sightings, members) in &groups {
        for (index, found) in matcher.match_group(members, sightings) {
            matches[index] = Some(found);
        }
    }

    let matches = items.iter().zip(matches.into_iter().flatten());
    matches
        .map(|(item, found)| identity(item, found, history))
        .collect()
}

/// The keys of the designs' jobs that are not archived, by the key that each design has where it is
/// now. A design may be edited while it runs, so its fingerprint may lead to a copy instead.
fn unarchived_designs(history: &History) -> HashMap<Key, Key> {
    let jobs = history
        .jobs()
        .filter(|job| job.item.is_design() && !job.archive_state.has_left_source());
    jobs.map(|job| (job.item.written_key(), job.item.key.clone()))
        .collect()
}

/// Whether the job's text should still be in its source.
fn is_in_source(job: &Job) -> bool {
    job.archive_state == ArchiveState::Pending
}

fn identity(written: &Arc<Item>, found: Match, history: &History) -> Identity {
    let job = history.job(&found.key);
    let is_adopted = found.key != written.key;
    let change = job.map_or(Change::Markup, |job| Change::since(job, written));
    let has_new_words = change == Change::Words;

    let item = match job.filter(|job| is_in_source(job) && !written.is_design()) {
        _ if !is_adopted => Arc::clone(written),
        // A formatter that joins lines turns options into text, so the job's own wording is kept.
        Some(job) if change == Change::Markup => Arc::new(job.item.moved_to(written)),
        job => Arc::new(Item {
            key: found.key,
            options: job.map_or(written, |job| &job.item).options.clone(),
            ..Item::clone(written)
        }),
    };

    let is_unrecorded = match job {
        Some(job) if job.end.is_none() => found.has_moved && !job.is_reopened(),
        Some(job) if is_in_source(job) => found.has_moved || change != Change::Markup,
        Some(job) => job.archive_state == ArchiveState::Reappeared && change == Change::Label,
        None => found.has_moved && found.has_twin && history.old_job(&item.key).is_none(),
    };
    Identity {
        item,
        duplicate_of: found.duplicate_of,
        is_uncertain: found.is_guess || has_new_words,
        has_new_words,
        is_unrecorded: is_unrecorded && found.duplicate_of.is_none(),
    }
}

/// How an entry differs from the text of its job.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Markup,
    /// It has gained a block id or the like, which is kept once the job has finished.
    Label,
    /// It has a new comment, or one label in place of another.
    Words,
}

impl Change {
    fn since(job: &Job, written: &Item) -> Self {
        let earlier = &*job.item;
        if written.is_design() || (written.title == earlier.title && written.text == earlier.text) {
            return Self::Markup;
        }

        let [before, now] = [earlier, written].map(Fingerprint::of);
        let is_relabelled = now.is_labelled() && before.is_labelled() && !now.matches(before);
        if is_relabelled || has_new_comment(written, earlier) {
            Self::Words
        } else if job.end.is_some() && now.is_labelled() && !before.is_labelled() {
            Self::Label
        } else {
            Self::Markup
        }
    }
}

/// A comment does not make new work, but it may hold words that must not be lost.
fn has_new_comment(item: &Item, earlier: &Item) -> bool {
    let known = comments(earlier);
    comments(item).iter().any(|found| !known.contains(found))
}

fn comments(item: &Item) -> Vec<&str> {
    let mut comments = fingerprint::split_comments(&item.title).1;
    comments.extend(fingerprint::split_comments(&item.text).1);
    comments
}

/// The events that record where `items` stand.
///
/// A job that has finished is left to the archiver: its entry may be gone by now, and another with
/// the same words would have been taken for it.
pub fn seen_events(items: &[Arc<Item>], history: &History) -> Vec<Event> {
    items
        .iter()
        .filter(|item| history.final_state(&item.key).is_none())
        .map(|item| Event::Seen {
            item: Arc::clone(item),
        })
        .collect()
}

/// The items of `previous` that have no job, and whose option lines a formatter has joined to
/// other lines in `queue`. Only a job can keep their options.
pub fn with_lost_options(previous: &Queue, queue: &Queue, history: &History) -> Vec<Arc<Item>> {
    let has_options = |item: &Item| item.options != ItemOptions::default();
    let mut gone: Vec<_> = previous
        .items
        .iter()
        .filter(|item| has_options(item) && !item.is_design())
        .filter(|item| !queue.present.contains_key(&item.key) && history.job_count(&item.key) == 0)
        .cloned()
        .collect();
    if gone.is_empty() {
        return gone;
    }

    let without_options = queue.items.iter().filter(|item| !has_options(item));
    let joined: HashSet<_> = without_options
        .chain(&queue.invalid)
        .filter(|item| !previous.present.contains_key(&item.key))
        .map(|item| Fingerprint::of(item))
        .collect();
    gone.retain(|item| joined.contains(&Fingerprint::of(item)));
    gone
}

impl Queue {
    /// Gives `items`, and those in [`Self::invalid`], the keys that they are known by. Returns the
    /// ones to pass to [`Self::set_items`].
    pub fn identify(
        &mut self,
        mut items: Vec<Arc<Item>>,
        sections: &[Section],
        has_file: &dyn Fn(&str) -> bool,
        history: &History,
    ) -> Vec<Arc<Item>> {
        let valid_count = items.len();
        items.append(&mut self.invalid);
        let identities = identify(&items, sections, has_file, history);

        let mut valid = Vec::with_capacity(valid_count);
        let mut adopted = Vec::new();
        let mut uncertain = HashSet::new();
        for (index, (written, identity)) in items.iter().zip(identities).enumerate() {
            let item = identity.item;
            let is_adopted = item.key != written.key;
            if is_adopted && let Some(debounce) = self.present.remove(&written.key) {
                adopted.push((item.key.clone(), debounce));
            }
            if identity.is_uncertain {
                uncertain.insert(item.key.clone());
            }
            if identity.is_unrecorded {
                self.unrecorded.push(Arc::clone(&item));
            }

            // An entry that has a job's options no longer needs its own.
            let has_options = is_adopted && history.unfinished(&item.key).is_some();
            match identity.duplicate_of {
                Some(first_line) => self.diagnostics.push(duplicate(written, first_line)),
                None if index < valid_count || (has_options && !item.is_design()) => {
                    valid.push(item)
                }
                None => self.invalid.push(item),
            }
        }

        self.present.extend(adopted);
        self.uncertain = uncertain;
        valid
    }
}

fn duplicate(item: &Item, first_line: usize) -> Diagnostic {
    let message = format!("this says the same as the entry on line {first_line}, so they run once");
    let help = "delete one, or change its words";
    Diagnostic::warning(&item.source, item.line, message, help)
}
