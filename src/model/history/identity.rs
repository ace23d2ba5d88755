//! Folds the events that say which item is which: where one was seen, and what an archive holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{ArchiveState, History, Job, JobSummary, Location, Sighting};
use crate::model::fingerprint::Fingerprint;
use crate::model::stored::{ImportedEntry, Item, Key, Outcome, State};

impl History {
    /// Where the items with this fingerprint have stood, oldest first.
    pub fn sightings(&self, fingerprint: Fingerprint) -> Vec<Sighting> {
        self.sightings.get(fingerprint)
    }

    /// Whether it would be news that `completed.md` holds this item.
    pub fn lacks_import(&self, key: &Key) -> bool {
        match (self.job(key), self.old_job(key)) {
            (Some(job), _) => job.yields_to_import() && !job.completed_elsewhere,
            // An earlier release imported nothing but the key and the id.
            (None, Some(old)) if old.offset == 0 => old.slug.is_empty(),
            (None, Some(old)) => old.number == 1 && old.state != State::Completed,
            (None, None) => true,
        }
    }

    pub(super) fn add_sighting(&mut self, item: &Item) {
        let sighting = Sighting {
            key: item.key.clone(),
            location: Location::of(item),
        };
        // An earlier release did not store whether an indented first line is code.
        if !item.is_design() && !item.hints.starts_with_code && item.text.starts_with([' ', '\t']) {
            let as_code = Fingerprint::of_entry(&item.title, &item.text, true);
            self.sightings.insert(as_code, sighting.clone());
        }
        self.sightings.insert(Fingerprint::of(item), sighting);
    }

    pub(super) fn see(&mut self, item: &Arc<Item>) {
        self.add_sighting(item);

        let Some(job) = self.job_mut(&item.key) else {
            return;
        };
        if job.end.is_some() && !item.is_design() {
            job.item = Arc::clone(item);
        } else {
            job.item = Arc::new(job.item.moved_to(item));
        }
    }

    pub(super) fn import(
        &mut self,
        keys: &[Key],
        ids: &BTreeMap<Key, String>,
        entries: &BTreeMap<Key, ImportedEntry>,
        at: Timestamp,
    ) {
        for key in keys {
            if !self.lacks_import(key) {
                continue;
            }
            if self.job(key).is_some() {
                self.end_as_completed_elsewhere(key, at);
                continue;
            }

            let entry = entries.get(key);
            let summary = JobSummary {
                state: State::Completed,
                number: 1,
                offset: 0,
                id: ids.get(key).map(|id| id.as_str().into()),
                slug: entry.map_or("", |entry| &entry.slug).into(),
            };
            self.old_jobs.insert(key.clone(), summary);

            if let Some(fingerprint) = entry.and_then(|entry| entry.fingerprint) {
                let sighting = Sighting {
                    key: key.clone(),
                    location: Location::UNKNOWN,
                };
                self.sightings.insert(fingerprint, sighting);
            }
        }
    }

    /// Ends a job whose item another clone has completed. It is archived like any other, so that
    /// its worktrees are closed.
    fn end_as_completed_elsewhere(&mut self, key: &Key, at: Timestamp) {
        let outcome = Outcome {
            unarchived: true,
            ..Outcome::new(State::Skipped, "it was completed elsewhere")
        };
        self.finish_job(key, &outcome, at);

        if let Some(job) = self.job_mut(key) {
            job.completed_elsewhere = true;
            job.dismissed = true;
        }
        self.retire_if_completed_elsewhere(key);
    }

    /// Once such a job is archived, its item counts as completed, as an imported one does.
    pub(super) fn retire_if_completed_elsewhere(&mut self, key: &Key) {
        let Some(job) = self.job(key) else { return };
        if !job.completed_elsewhere || job.archive_state != ArchiveState::Done {
            return;
        }

        let summary = JobSummary {
            state: State::Completed,
            number: job.number + 1,
            offset: 0,
            id: job.item.options.id.as_deref().map(Box::from),
            slug: job.item.slug().into(),
        };
        self.newest.remove(key);
        self.old_jobs.insert(key.clone(), summary);
    }
}

impl Job {
    /// Whether an entry in `completed.md` takes the place of this job. For a retry or an item that
    /// repeats, the entry may be that of an earlier job.
    fn yields_to_import(&self) -> bool {
        let state = self.archived_state();
        let is_one_of_many = self.number > 1 || (self.item.repeats() && state.is_none());
        !is_one_of_many && !self.is_running() && state != Some(State::Completed)
    }
}
