//! Moves finished jobs from their sources to the archives, in an order in which a crash repeats and never loses:
//! the outcome is durable, then the archive has it, then the source gives it up.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::sync::Arc;

use super::{Publisher, archive_file, job_pages};
use crate::analysis::design_journal;
use crate::base::diagnostic::Diagnostic;
use crate::base::error::{Error, IoContext, Result};
use crate::base::{encoding, limits};
use crate::fs::rewrite::IfMissing;
use crate::fs::{document, fingerprint, lock};
use crate::model::assignment::WorkDir;
use crate::model::history::{ArchiveState, Job};
use crate::model::layout::METADATA;
use crate::model::stored::{Event, FileEdit, Key, Origin, State};
use crate::report;
use crate::report::detail::Detail;
use crate::source::{design, inbox};
use crate::sys::crash;

impl Publisher {
    /// Needs the [`Records::turn`]. A source that cannot be changed holds up only its own jobs, and is a trouble.
    pub fn file(&mut self) -> Result<()> {
        self.troubles.clear();
        let mut jobs: Vec<Arc<Job>> = self.ledger.history().awaiting_archive().cloned().collect();
        jobs.sort_by_key(|job| job.end.as_ref().map(|finish| finish.at));
        if jobs.is_empty() && self.ledger.history().deleted_files.is_empty() {
            return Ok(());
        }
        let fresh: Vec<_> = jobs
            .iter()
            .filter(|job| job.archive_state != ArchiveState::Reappeared)
            .collect();
        let due: Vec<Key> = fresh
            .iter()
            .filter(|job| job.archive_state == ArchiveState::Pending)
            .map(|job| job.item.key.clone())
            .collect();
        if !due.is_empty() {
            self.ledger.record(vec![Event::Archiving {
                keys: due,
                edits: Vec::new(),
            }])?;
        }
        for job in &fresh {
            self.complete_folder(job)?;
        }
        self.archive(&jobs)?;
        let mut keys = self.leave_inbox(&jobs);
        let mut edits = Vec::new();
        for job in jobs.iter().filter(|job| job.item.is_design()) {
            match self.close_design(job) {
                Ok(made) => {
                    keys.push(job.item.key.clone());
                    edits.extend(made);
                }
                Err(error) => self.troubles.push(format!(
                    "{} cannot be brought up to date: {error}",
                    job.item.source
                )),
            }
        }
        crash::point("taken out of the source");
        if keys.is_empty() {
            Ok(())
        } else {
            self.ledger.record(vec![Event::Archived { keys, edits }])
        }
    }

    /// Appends `jobs` to the archives, after any entry of this run that a sweep has taken from them.
    ///
    /// A job that has returned is among `jobs`, since it may have left the archive by a cut and paste or a reset.
    fn archive(&mut self, jobs: &[Arc<Job>]) -> Result<()> {
        let history = self.ledger.history();
        let filed = || {
            history
                .jobs()
                .filter(|job| job.archive_state == ArchiveState::Done)
        };
        let in_this_run = |job: &&Job| {
            job.end.as_ref().map(|end| &end.run) == history.run.as_ref().map(|run| &run.id)
        };
        for (path, completed) in [
            (self.project.completed_file(), true),
            (self.project.failed_file(), false),
        ] {
            let belongs = |state: State| (state == State::Completed) == completed;
            let is_own = |job: &&Job| {
                job.outcome()
                    .is_some_and(|end| belongs(end.state) && !end.unarchived)
            };
            let swept = history
                .deleted_files
                .contains_key(&path)
                .then(|| filed().filter(in_this_run));
            let mut own: Vec<&Job> = swept
                .into_iter()
                .flatten()
                .chain(jobs.iter().map(Arc::as_ref))
                .filter(is_own)
                .collect();
            own.sort_by_key(|job| job.end.as_ref().map(|finish| finish.at));
            let entries: Vec<_> = own
                .iter()
                .filter_map(|job| report::archive::entry(job, &self.project))
                .collect();
            let may_come_back = || {
                history.running().next().is_some()
                    && (filed().any(|job| is_own(&job))
                        || history.old_jobs().any(|(_, past)| belongs(past.state)))
            };
            archive_file::append(
                &self.project.root,
                &path,
                &entries,
                &self.rewriter,
                may_come_back,
            )?;
        }
        match history.deleted_files.values().max() {
            Some(&through) => self.ledger.record(vec![Event::ArchivesRebuilt { through }]),
            None => Ok(()),
        }
    }

    /// Writes `metadata.json` and the job's other pages, and puts away the job's worktrees.
    fn complete_folder(&self, job: &Job) -> Result<()> {
        let Some(place) = &job.setup else {
            return Ok(());
        };
        let branches: BTreeSet<_> = job
            .attempts()
            .filter_map(|attempt| attempt.start.worktree.as_ref())
            .collect();
        for branch in branches {
            let path = WorkDir::worktree_path(&self.project.state_dir(), branch);
            if let Err(error) = self
                .repo()
                .and_then(|repo| repo.map_or(Ok(()), |repo| repo.close_worktree(&path, branch)))
            {
                tracing::warn!("the worktree of {branch} is left in place: {error}");
            }
        }
        match job_pages::write_final(&self.project, job)
            .and_then(|()| design_journal::copy_notebooks(&self.project, job))
        {
            Err(error) if !error.is_disk_unwritable() => tracing::warn!("{error}"),
            written => written?,
        }
        let folder = self.project.path(&place.folder);
        if job
            .results()
            .any(|ending| ending.verdict == crate::model::stored::Verdict::Lost)
        {
            crate::worker::sanitize_output_dir(
                &folder,
                self.project
                    .config
                    .disk
                    .max_artifact_mb
                    .saturating_mul(1 << 20),
            );
        }
        let path = folder.join(METADATA);
        let mut json =
            serde_json::to_vec_pretty(&Detail::of_finished_job(job)).context("write", &path)?;
        json.push(b'\n');
        // A new file, so that no link left by a worker is followed.
        let write = || {
            fs::File::create_new(&path)
                .and_then(|mut file| std::io::Write::write_all(&mut file, &json))
        };
        if write().is_err() {
            lock::private_folder(&self.project.path(&self.project.run_dir(&place.run)))?;
            let _ = fs::remove_file(&path);
            match fs::create_dir_all(&folder)
                .and_then(|()| write())
                .context("write", &path)
            {
                Err(error) if !error.is_disk_unwritable() => tracing::warn!("{error}"),
                written => written?,
            }
        }
        Ok(())
    }

    /// Returns the entries that are out of the inbox.
    fn leave_inbox(&mut self, jobs: &[Arc<Job>]) -> Vec<Key> {
        let entries = jobs.iter().filter(|job| !job.item.is_design());
        // Text that is not archived has already left. If it is back, it is the person's again.
        let (gone, leaving): (Vec<_>, Vec<_>) =
            entries.partition(|job| job.outcome().is_some_and(|end| end.unarchived));
        let mut keys: Vec<Key> = gone.iter().map(|job| job.item.key.clone()).collect();
        let leaving: HashSet<Key> = leaving.iter().map(|job| job.item.key.clone()).collect();
        if leaving.is_empty() {
            return keys;
        }
        let config = &self.project.config;
        let mut remove =
            |text: &str| Ok(Some(inbox::remove(text, &leaving, config)).filter(|new| new != text));
        match self.rewriter.edit(
            &config.inbox,
            limits::MAX_INBOX_BYTES,
            IfMissing::Skip,
            &mut remove,
        ) {
            Ok(_) => keys.extend(leaving),
            Err(error) => self.troubles.push(format!(
                "finished entries cannot be taken out of the inbox: {error}"
            )),
        }
        keys
    }

    /// Writes what an analysis found to the design's journal, and then resets the design.
    fn close_design(&mut self, job: &Job) -> Result<Vec<FileEdit>> {
        let path = &job.item.source;
        let closed = matches!(
            job.item.origin,
            Origin::Design {
                closed: Some(_),
                ..
            }
        );
        if job.outcome().is_some_and(|end| end.unarchived) && !closed {
            return Ok(Vec::new());
        }
        let found = design_journal::journal_update(&self.project, job);
        let mut edits = Vec::new();
        if let Some(addition) = &found {
            edits.extend(self.edit(addition.path, IfMissing::Create, |text| {
                addition.apply(text)
            })?);
            crash::point("journal written");
        }
        let refused = |problem: Diagnostic| Error::Refused(problem.to_string());
        edits.extend(self.edit(path, IfMissing::Skip, |text| {
            let reset = design::reset(path, text, &job.item.key).map_err(refused)?;
            if found.is_none() {
                return Ok(reset);
            }
            let advanced = design::advance_status(
                path,
                reset.as_deref().unwrap_or(text),
                "in_review",
                "analyzing",
            );
            Ok(advanced.map_err(refused)?.or(reset))
        })?);
        Ok(edits)
    }

    /// Changes one of the person's files. Returns the edit if the file was otherwise unmodified, and so may be committed.
    fn edit(
        &mut self,
        path: &str,
        missing: IfMissing,
        change: impl Fn(&str) -> Result<Option<String>>,
    ) -> Result<Option<FileEdit>> {
        // Read first: a save after this gives another digest, and one before it shows as modified.
        let planned = self.foresee(path, &change).map(|digest| FileEdit {
            path: path.to_owned(),
            digest,
        });
        let repo = self.repo().ok().flatten();
        let clean = repo.is_some_and(|repo| {
            repo.uncommitted_among(&[path.to_owned()])
                .is_ok_and(|found| found.is_empty())
        });
        let planned = planned.filter(|_| clean);
        if let Some(edit) = &planned {
            self.ledger.record(vec![Event::Archiving {
                keys: Vec::new(),
                edits: vec![edit.clone()],
            }])?;
        }
        self.rewriter
            .edit(path, limits::MAX_DESIGN_BYTES, missing, &mut |text| {
                change(text)
            })?;
        Ok(planned)
    }

    /// The fingerprint that `change` will give a file.
    fn foresee(
        &self,
        path: &str,
        change: impl Fn(&str) -> Result<Option<String>>,
    ) -> Option<String> {
        let text = document::read(&self.project.root, path, limits::MAX_DESIGN_BYTES).ok()?;
        let bytes = if text.is_some() {
            fs::read(self.project.path(path)).ok()?
        } else {
            Vec::new()
        };
        let new = change(&text.unwrap_or_default()).ok()??;
        Some(fingerprint::of_bytes(
            &encoding::decode(&bytes).ok()?.encoding.encode(&new).ok()?,
        ))
    }
}
