//! Folds the ledger's events into the history.
//!
//! An event that does not fit the current state is ignored, so a repeated event is harmless.

use std::sync::Arc;

use jiff::Timestamp;

use super::job::JobEnd;
use super::task::AttemptEnd;
use super::{ArchiveState, Attempt, History, Job, Run};
use crate::model::stored::{
    AttemptResult, AttemptStart, Event, Item, JobSetup, Key, Outage, Outcome, Record, TaskId,
    Verdict,
};

impl History {
    /// Applies the record that fills the ledger from `self.position` to `end`.
    pub fn apply(&mut self, record: &Record, end: u64) {
        let at = record.at;
        let offset = self.position;
        self.position = end;
        if needs_commit(&record.event) {
            self.commits.pending = Some(end);
        }

        match &record.event {
            Event::Imported { keys, ids, entries } => self.import(keys, ids, entries, at),
            Event::RunOpened { run, ends } => self.start_run(Run::new(run, at, *ends)),
            Event::RunClosed => self.close_previous_run(),

            Event::Queued {
                item,
                note,
                lessons,
                done,
            } => {
                let is_only_in_source = self.is_only_in_source(&item.key);
                let job = self.unfinished_or_new(item, offset, at);
                job.explicitly_queued = true;
                job.is_only_in_source = is_only_in_source;
                job.moved_at = end;
                job.note.clone_from(note);
                job.inherited_lessons.clone_from(lessons);
                job.inherited_files.clone_from(done);
            }
            Event::DependencyUpdateAllowed { key } => {
                if let Some(job) = self.job_mut(key) {
                    job.may_update_dependencies = true;
                }
            }
            Event::Opened { item, setup } => self.open_job(item, setup, offset, at),
            Event::Started { key, task, start } => self.start_attempt(key, task, start, at),
            Event::Session { key, task, session } => {
                if let Some(attempt) = self.last_attempt_mut(key, task) {
                    attempt.session = Some(session.clone());
                }
            }
            Event::Ended { key, task, result } => self.end_attempt(key, task, result, at),
            Event::Stopping { key, cause } => {
                if let Some(job) = self.job_mut(key) {
                    job.stopping = Some(*cause);
                }
            }
            Event::Finished { key, outcome } => self.finish_job(key, outcome, at),
            Event::Reopened {
                item,
                setup,
                follow_up,
                earlier,
            } => {
                self.rebuild_job(item, setup, offset, at);
                self.reopen_job(&item.key, follow_up, earlier, at);
            }

            Event::Archiving { keys, edits } => {
                self.commits.add_edits(end, edits);
                for key in keys {
                    self.advance_archive_state(key, ArchiveState::Started);
                }
            }
            Event::Archived {
                keys,
                edits,
                stashed,
            } => {
                self.commits.add_edits(end, edits);
                for key in keys {
                    if let Some(job) = self.job_mut(key)
                        && job.archive_state != ArchiveState::FollowedUp
                    {
                        job.archived_at = Some(at);
                        job.was_stashed |= stashed.contains(key);
                    }
                    self.advance_archive_state(key, ArchiveState::Done);
                }
            }
            Event::Reappeared { key } => self.advance_archive_state(key, ArchiveState::Reappeared),
            Event::Restored { path, since } => self.restore(path, *since, at),
            Event::FilesDeleted { paths } => {
                for path in paths {
                    self.deleted_files.insert(path.clone(), end);
                }
            }
            Event::ArchivesRebuilt { through } => {
                self.deleted_files
                    .retain(|_, position| *position > *through);
            }

            Event::Moved { key } => {
                self.moved.insert(key.clone(), self.job_count(key));
                if let Some(job) = self.job_mut(key) {
                    job.dismissed = true;
                    job.reappeared = false;
                }
            }
            Event::Seen { item } => self.see(item),
            Event::Answered { question, answer } => self.answer(question, answer),
            Event::Checked {
                digest,
                command,
                passed,
            } => self.merges.record_check(digest, command, *passed),
            Event::Merging(intent) => self.merges.intent = Some(intent.clone()),
            Event::MergeEnded => self.merges.intent = None,
            Event::Decided {
                key,
                job_number,
                branch,
                decision,
            } => {
                if let Some(job) = self.numbered_job_mut(key, *job_number) {
                    let decisions = job.decisions.entry(branch.clone()).or_default();
                    decisions.push(decision.clone());
                }
                self.note_decision_since_rehearsal(branch, decision);
            }
            Event::Dismissed { key, job_number } => {
                if let Some(job) = self.numbered_job_mut(key, *job_number) {
                    job.dismissed = true;
                }
            }
            Event::Rehearsed(rehearsal) => self.record_rehearsal(rehearsal, at),
            Event::Promoted { lesson } => {
                self.promoted.insert(lesson.clone());
            }

            Event::CircuitOpened { worker, outage } => self.open_circuit(worker, outage, at),
            Event::Paused { worker: None } => self.paused = true,
            Event::Paused {
                worker: Some(worker),
            } => {
                let outage = Outage::until_resumed("you paused it");
                self.pause_worker_everywhere(worker, &outage, at);
            }
            Event::Resumed { worker, timed } => self.resume(worker.as_deref(), *timed, at),

            Event::Notice { text } => self.add_notice(text.clone(), at),
            Event::ActionLog { text } => {
                if let Some(run) = &mut self.run {
                    run.action_log.push((at, text.clone()));
                }
            }
            Event::Committed { through } => self.mark_committed(*through),
            Event::Uncommitted { reason } => self.commits.error = Some(reason.clone()),
            Event::Reload | Event::Stop { .. } => {}
        }
    }

    pub(super) fn job_mut(&mut self, key: &Key) -> Option<&mut Job> {
        self.jobs.get_mut(self.newest.get(key)?).map(Arc::make_mut)
    }

    fn numbered_job_mut(&mut self, key: &Key, number: u32) -> Option<&mut Job> {
        self.jobs
            .values_mut()
            .rfind(|job| job.item.key == *key && job.number == number)
            .map(Arc::make_mut)
    }

    pub(super) fn last_attempt_mut(&mut self, key: &Key, task: &str) -> Option<&mut Attempt> {
        self.job_mut(key)?.tasks.get_mut(task)?.attempts.last_mut()
    }

    pub(super) fn run_id(&self) -> String {
        self.run
            .as_ref()
            .map(|run| run.id.clone())
            .unwrap_or_default()
    }

    fn update_running(&mut self, key: &Key) {
        let Some(job) = self.job(key) else { return };

        let offset = job.offset;
        if job.is_running() && self.active.contains(&offset) {
            self.running.insert(offset);
        } else {
            self.running.remove(&offset);
        }
    }

    fn update_last_work(&mut self, at: Timestamp) {
        if let Some(run) = &mut self.run {
            run.last_work = run.last_work.max(at);
        }
    }

    fn add_notice(&mut self, text: String, at: Timestamp) {
        if let Some(run) = &mut self.run {
            run.notices.push((at, text));
        }
    }

    /// See [`Job::is_only_in_source`]. It is asked of an item that a command is queueing.
    fn is_only_in_source(&self, key: &Key) -> bool {
        match self.job(key) {
            Some(job) => {
                job.is_only_in_source && job.outcome().is_none_or(|outcome| outcome.unarchived)
            }
            None => self.job_count(key) == 0,
        }
    }

    /// The item's unfinished job, or else a new one that starts at `offset`.
    fn unfinished_or_new(&mut self, item: &Arc<Item>, offset: u64, at: Timestamp) -> &mut Job {
        let number = self.job_count(&item.key) + 1;
        let offset = self.unfinished(&item.key).map_or(offset, |job| job.offset);

        if let Some(earlier) = self.job_mut(&item.key)
            && earlier.offset != offset
        {
            // The text in the source belongs to the new job from here on.
            earlier.archive_state = ArchiveState::Done;
            earlier.dismissed = true;
            earlier.reappeared = false;
            let earlier_offset = earlier.offset;
            self.unarchived.remove(&earlier_offset);
        }

        self.add_sighting(item);
        self.old_jobs.remove(&item.key);
        self.newest.insert(item.key.clone(), offset);
        let job = self
            .jobs
            .entry(offset)
            .or_insert_with(|| Arc::new(Job::new(Arc::clone(item), number, offset, at)));
        Arc::make_mut(job)
    }

    fn open_job(&mut self, item: &Arc<Item>, setup: &JobSetup, offset: u64, at: Timestamp) {
        let job = self.unfinished_or_new(item, offset, at);
        job.item = Arc::clone(item);
        let offset = job.offset;
        let branch = job
            .setup
            .get_or_insert_with(|| setup.clone())
            .branch
            .clone();

        self.branches.extend(branch);
        self.active.insert(offset);
        if let Some(run) = &mut self.run {
            run.folders.insert(setup.name().to_owned());
        }
    }

    fn start_attempt(&mut self, key: &Key, task: &TaskId, start: &AttemptStart, at: Timestamp) {
        let Some(job) = self.job_mut(key).filter(|job| job.end.is_none()) else {
            return;
        };

        let attempts = &mut job.tasks.entry(task.clone()).or_default().attempts;
        // Most tasks have one attempt, and a first push would make room for four.
        attempts.reserve_exact(1);
        attempts.push(Attempt::new(at, start.clone()));

        self.update_running(key);
        self.note_probe(key, task, start);
        if !self.awaits_fix(&start.worker) {
            self.update_last_work(at);
        }
    }

    /// Whether the worker's attempts are only probes. They are no work, or each would be reported
    /// as the end of the night's work.
    fn awaits_fix(&self, worker: &str) -> bool {
        let pause = self
            .workers
            .get(worker)
            .and_then(|state| state.pause.as_ref());
        pause.is_some_and(|pause| pause.probed)
    }

    fn end_attempt(&mut self, key: &Key, task: &TaskId, result: &AttemptResult, at: Timestamp) {
        let run = self.run_id();
        let Some(attempt) = self
            .last_attempt_mut(key, task)
            .filter(|last| last.end.is_none())
        else {
            return;
        };

        attempt.end = Some(AttemptEnd {
            at,
            run,
            result: Box::new(result.clone()),
        });
        let charged_usd = attempt.charged_usd();
        let started = attempt.started;
        let start = attempt.start.clone();
        let awaited_fix = self.awaits_fix(&start.worker);

        self.commits
            .add_edits(self.position, result.committable_edits());
        self.update_running(key);

        if !start.builtin_step {
            if let Some(run) = &mut self.run {
                run.charge(&start.worker, charged_usd, result.cost);
            }
            self.worker_mut(&start.worker).has_charged |= charged_usd > 0.0;
            self.judge_worker((key, task), (started, &start), result, at);
        }
        if !awaited_fix || !self.awaits_fix(&start.worker) {
            self.update_last_work(at);
        }
    }

    pub(super) fn finish_job(&mut self, key: &Key, outcome: &Outcome, at: Timestamp) {
        let run = self.run_id();
        let Some(job) = self.job_mut(key).filter(|job| job.end.is_none()) else {
            return;
        };

        job.end = Some(JobEnd {
            at,
            run,
            outcome: outcome.clone(),
        });
        if !job.follow_ups.is_empty() {
            job.archive_state = ArchiveState::FollowedUp;
            job.committed = false;
        }

        let offset = job.offset;
        self.active.remove(&offset);
        self.running.remove(&offset);
        self.unarchived.insert(offset);
        self.update_last_work(at);

        for state in self.workers.values_mut() {
            for suspects in state.suspects.values_mut() {
                suspects.forget_item(key);
            }
        }
    }

    fn advance_archive_state(&mut self, key: &Key, next: ArchiveState) {
        let position = self.position;
        let Some(job) = self.job_mut(key) else { return };
        if job.end.is_none() || !job.archive_state.can_become(next) {
            return;
        }

        job.archive_state = next;
        job.reappeared |= next == ArchiveState::Reappeared;

        let offset = job.offset;
        if next == ArchiveState::Done {
            job.moved_at = position;
            self.unarchived.remove(&offset);
            self.retire_if_completed_elsewhere(key);
        } else {
            self.unarchived.insert(offset);
        }
    }

    /// Marks the jobs that left `path` after the position `since`, since they are back in it.
    fn restore(&mut self, path: &str, since: u64, at: Timestamp) {
        for job in self.jobs.values_mut() {
            let is_back = job.item.source == path
                && job.moved_at > since
                && job.follow_ups.is_empty()
                && job.archive_state == ArchiveState::Done
                && self.newest.get(&job.item.key) == Some(&job.offset);
            if is_back {
                Arc::make_mut(job).archive_state = ArchiveState::Reappeared;
                self.unarchived.insert(job.offset);
            }
        }

        let text =
            format!("{path} was deleted during an attempt, as by `git clean`, and was put back");
        self.add_notice(text, at);
    }

    /// Gives the answer to every task that is waiting for it.
    fn answer(&mut self, question: &str, answer: &str) {
        *self.answered.entry(question.to_owned()).or_default() += 1;

        for offset in &self.active {
            let Some(job) = self.jobs.get_mut(offset) else {
                continue;
            };
            for task in Arc::make_mut(job).tasks.values_mut() {
                if let Some(attempt) = task.attempts.last_mut()
                    && attempt.open_questions().any(|open| open.id() == question)
                {
                    attempt
                        .answers
                        .insert(question.to_owned(), answer.to_owned());
                }
            }
        }
    }

    pub(super) fn pause_worker_everywhere(&mut self, worker: &str, outage: &Outage, at: Timestamp) {
        self.pause_worker(worker, outage, at);
        if let Some(state) = self.workers.get_mut(worker) {
            state.paused_everywhere = true;
        }
    }

    pub(super) fn pause_worker(&mut self, worker: &str, outage: &Outage, at: Timestamp) {
        let state = self.worker_mut(worker);
        let Some(pause) = state.pause_for(outage, at) else {
            return;
        };

        // A breaker that is still open stays so on every machine.
        state.paused_everywhere &= pause.probed;
        if let Some(run) = &mut self.run {
            run.add_pause(worker, pause);
        }
    }

    /// Resumes the worker `only`, or else the queue and every worker. A pause that would end by
    /// itself ends early only if `timed` is set.
    fn resume(&mut self, only: Option<&str>, timed: bool, at: Timestamp) {
        if only.is_none() {
            self.paused = false;
        }

        for (name, state) in &mut self.workers {
            if only.is_some_and(|only| only != name) {
                continue;
            }
            if let Some(pause) = state.resume(timed)
                && let Some(run) = &mut self.run
            {
                run.end_pause(name, &pause, at);
            }
        }
    }

    fn mark_committed(&mut self, through: u64) {
        self.commits.mark_committed(through);

        for job in self.jobs.values_mut() {
            if job.awaits_commit() && job.moved_at <= through {
                Arc::make_mut(job).committed = true;
            }
        }
        self.mark_previous_run_committed(through);
    }
}

/// Whether the event changes the files enough for a commit of its own.
fn needs_commit(event: &Event) -> bool {
    match event {
        Event::Ended { result, .. } => {
            !result.report.questions.is_empty()
                || result.committable_edits().next().is_some()
                || matches!(result.verdict, Verdict::Unavailable(_))
        }
        Event::Archived { .. }
        | Event::Decided { .. }
        | Event::ActionLog { .. }
        | Event::CircuitOpened { .. }
        | Event::Rehearsed(_)
        | Event::RunClosed => true,
        _ => false,
    }
}
