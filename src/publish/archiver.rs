//! Moves finished jobs from their sources to the archives.
//!
//! The order makes a crash repeat a step and never lose one: the outcome is durable, then the
//! archive has the entry, and only then is it removed from its source.

use std::fs;
use std::sync::Arc;

use super::archive_guard::ArchiveGuard;
use super::{Publisher, job_dir, rollover};
use crate::base::error::{Error, LogErr, Result};
use crate::base::{encoding, limits};
use crate::fs::rewrite::{IfMissing, Rewriter};
use crate::fs::{document, fingerprint};
use crate::ledger::Ledger;
use crate::model::history::{ArchiveState, History, Job};
use crate::model::project::Project;
use crate::model::stored::{Event, FileEdit, Key, Round, State};
use crate::project::sources::{self, SourceEditor, Sources};
use crate::project::stashed;
use crate::report::markdown;
use crate::sys::crash;

/// Gives a file's new text, or `None` to leave it as it is.
type TextChange<'a> = &'a dyn Fn(&str) -> Result<Option<String>>;

/// One pass over the jobs that wait to be archived.
pub(super) struct Archiver<'a> {
    publisher: &'a Publisher,
    ledger: &'a mut Ledger,
}

impl<'a> Archiver<'a> {
    pub fn new(publisher: &'a Publisher, ledger: &'a mut Ledger) -> Self {
        Self { publisher, ledger }
    }

    /// Archives every finished job whose worktrees are closed.
    ///
    /// Returns the errors of the sources that could not be changed.
    pub fn archive_finished(mut self) -> Result<Vec<Error>> {
        let history = self.ledger.history();
        let mut jobs: Vec<Arc<Job>> = history.awaiting_archive().cloned().collect();
        jobs.retain(|job| self.publisher.closed_worktrees().covers(job));
        if jobs.is_empty() {
            // Git may have taken entries out of an archive.
            self.append_to_archives(&[])?;
            return Ok(Vec::new());
        }
        jobs.sort_by_key(|job| job.end.as_ref().map(|end| end.at));

        // An archive that cannot be renamed can still be appended to.
        rollover::roll_over_archives(self.publisher, history).log_err();

        self.record_whereabouts(&mut jobs)?;
        self.record_start(&jobs)?;
        for job in &jobs {
            if job.archive_state != ArchiveState::Reappeared {
                job_dir::finalize(self.publisher.project(), job)?;
            }
        }
        self.append_to_archives(&jobs)?;
        self.remove_from_sources(&jobs)
    }

    /// Records where the items of `jobs` now stand, and brings `jobs` up to date with that.
    fn record_whereabouts(&mut self, jobs: &mut [Arc<Job>]) -> Result<()> {
        let events = Sources::seen_before_removal(self.publisher.project(), self.history(), jobs)?;
        if events.is_empty() {
            return Ok(());
        }
        self.ledger.record(events)?;

        for job in jobs {
            if let Some(current) = self.history().job(&job.item.key) {
                Arc::make_mut(job).item = Arc::clone(&current.item);
            }
        }
        Ok(())
    }

    /// Records that archiving has begun, so that a second try searches the archive first.
    fn record_start(&mut self, jobs: &[Arc<Job>]) -> Result<()> {
        let keys: Vec<Key> = jobs
            .iter()
            .filter(|job| job.archive_state == ArchiveState::Pending)
            .map(|job| job.item.key.clone())
            .collect();
        if keys.is_empty() {
            return Ok(());
        }

        self.ledger.record(vec![Event::Archiving {
            keys,
            edits: Vec::new(),
        }])
    }

    /// Appends `jobs` to the archives, along with this run's entries if an archive was deleted.
    ///
    /// A job that has reappeared is appended too unless it is still there: a cut and paste or a
    /// `git reset` may have taken it out of the archive.
    fn append_to_archives(&mut self, jobs: &[Arc<Job>]) -> Result<()> {
        let project = self.publisher.project();
        let history = self.ledger.history();

        let mut events = Vec::new();
        for archive in [Archive::Completed, Archive::Failed] {
            let path = archive.path(project);
            let mut missing: Vec<&Job> = Vec::new();
            if history.deleted_files.contains_key(&path) {
                missing
                    .extend(archived_jobs(history).filter(|job| ended_in_latest_run(history, job)));
            }
            let jobs = jobs.iter().map(Arc::as_ref);
            missing.extend(jobs.filter(|job| !archive.had_entry_before_follow_up(job)));

            let mut rounds: Vec<_> = missing
                .into_iter()
                .filter_map(|job| Some((job, archive.round_of(job)?)))
                .collect();
            rounds.sort_by_key(|(_, round)| round.finished);
            let entries: Vec<_> = rounds
                .iter()
                .filter_map(|(job, round)| markdown::archive_entry(job, round, project))
                .collect();
            let mut guard = ArchiveGuard::new(self.publisher, &path);
            guard.append(&entries, || archive.may_be_restored(history))?;
            events.extend(guard.repairs().map(|text| Event::ActionLog { text }));
        }

        if let Some(&through) = history.deleted_files.values().max() {
            events.push(Event::ArchivesRebuilt { through });
        }
        if events.is_empty() {
            return Ok(());
        }
        self.ledger.record(events)
    }

    fn remove_from_sources(&mut self, jobs: &[Arc<Job>]) -> Result<Vec<Error>> {
        let project = self.publisher.project();
        // The text of a job that was reopened left its source before. What is there now is new.
        let (followed_up, jobs): (Vec<_>, Vec<_>) = jobs
            .iter()
            .cloned()
            .partition(|job| job.archive_state.has_left_source());

        let mut keys: Vec<_> = followed_up.iter().map(|job| job.item.key.clone()).collect();
        let mut edits = Vec::new();
        let mut errors = Vec::new();
        for source in sources::ALL {
            let removal = source.remove(project, &jobs, self);
            keys.extend(removal.keys);
            edits.extend(removal.edits);
            errors.extend(removal.errors);
        }
        crash::point("taken out of the source");

        if !keys.is_empty() {
            // A stash that is made from here on cannot hold them.
            let stashed = stashed::find(project, &jobs).log_err().unwrap_or_default();
            self.ledger.record(vec![Event::Archived {
                keys,
                edits,
                stashed,
            }])?;
        }
        Ok(errors)
    }

    /// The edit that `change` will make, if the file has no other uncommitted change.
    ///
    /// On any error the answer is `None`, which only leaves the file for the user to commit.
    fn committable_edit(&self, path: &str, change: TextChange) -> Option<FileEdit> {
        // Read first: a later save gives another digest, and an earlier one shows as uncommitted.
        let digest = expected_digest(self.publisher.project(), path, change)?;
        let repo = self.publisher.repo().ok()??;
        let uncommitted = repo.uncommitted_among(&[path.to_owned()]).ok()?;

        uncommitted.is_empty().then(|| FileEdit {
            path: path.to_owned(),
            digest,
        })
    }
}

impl SourceEditor for Archiver<'_> {
    fn history(&self) -> &History {
        self.ledger.history()
    }

    fn rewriter(&self) -> &Rewriter {
        self.publisher.rewriter()
    }

    fn edit_tracked(
        &mut self,
        path: &str,
        if_missing: IfMissing,
        change: TextChange,
    ) -> Result<Option<FileEdit>> {
        let edit = self.committable_edit(path, change);
        if let Some(edit) = &edit {
            self.ledger.record(vec![Event::Archiving {
                keys: Vec::new(),
                edits: vec![edit.clone()],
            }])?;
        }

        self.rewriter()
            .edit(path, limits::MAX_DESIGN_BYTES, if_missing, &mut |text| {
                change(text)
            })?;
        Ok(edit)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Archive {
    Completed,
    Failed,
}

impl Archive {
    fn for_state(state: State) -> Self {
        match state {
            State::Completed => Self::Completed,
            _ => Self::Failed,
        }
    }

    fn path(self, project: &Project) -> String {
        match self {
            Self::Completed => project.completed_file(),
            Self::Failed => project.failed_file(),
        }
    }

    fn takes(self, round: &Round) -> bool {
        Self::for_state(round.outcome.state) == self && !round.outcome.unarchived
    }

    /// The round that the job's one entry in this archive tells of.
    fn round_of(self, job: &Job) -> Option<Round> {
        job.rounds().into_iter().find(|round| self.takes(round))
    }

    fn had_entry_before_follow_up(self, job: &Job) -> bool {
        let last = job.follow_ups().last();
        job.archive_state == ArchiveState::FollowedUp
            && last.is_some_and(|last| last.earlier.rounds.iter().any(|round| self.takes(round)))
    }

    /// Whether a running supervisor could hold a copy of this archive to put back.
    fn may_be_restored(self, history: &History) -> bool {
        if history.running().next().is_none() {
            return false;
        }
        archived_jobs(history).any(|job| self.round_of(job).is_some())
            || history
                .old_jobs()
                .any(|(_, job)| Self::for_state(job.state) == self)
    }
}

fn archived_jobs(history: &History) -> impl Iterator<Item = &Job> {
    history
        .jobs()
        .filter(|job| job.archive_state == ArchiveState::Done)
}

fn ended_in_latest_run(history: &History, job: &Job) -> bool {
    job.end.as_ref().map(|end| &end.run) == history.run.as_ref().map(|run| &run.id)
}

/// The fingerprint that a file will have after `change`, or `None` if it will not change.
///
/// Errors give `None` too: the edit itself meets them again, and reports them.
fn expected_digest(project: &Project, path: &str, change: TextChange) -> Option<String> {
    let old_text = document::read(&project.root, path, limits::MAX_DESIGN_BYTES).ok()?;
    let old_bytes = match old_text {
        Some(_) => fs::read(project.path(path)).ok()?,
        None => Vec::new(),
    };

    let new_text = change(&old_text.unwrap_or_default()).ok()??;
    let encoding = encoding::decode(&old_bytes).ok()?.encoding;
    Some(fingerprint::of_bytes(&encoding.encode(&new_text).ok()?))
}
