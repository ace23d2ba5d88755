//! Folds one event into the history. An event that does not fit the state is ignored, so a repeat is harmless.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::job::{AttemptEnd, JobEnd};
use super::{ArchiveState, Attempt, History, Job, JobSummary, Run, WorkerPause};
use crate::model::stored::{
    AttemptResult, Event, Item, Key, Kind, Outage, Outcome, PausedUntil, Record, State, TaskId,
    Verdict,
};

impl History {
    /// Applies the record that fills the ledger from `self.position` to `end`.
    pub fn apply(&mut self, record: &Record, end: u64) {
        let at = record.at;
        let offset = self.position;
        self.position = end;
        if deserves_commit(&record.event) {
            self.commits.pending = Some(end);
        }
        match &record.event {
            Event::Imported { keys, ids } => self.import(keys, ids),
            Event::RunOpened { run, ends } => self.open_new_run(run, at, *ends),
            Event::RunClosed => self.previous.iter_mut().for_each(|run| run.closed = true),
            Event::Queued {
                item,
                note,
                lessons,
                done,
            } => {
                let job = self.unfinished_or_new(item, offset, at);
                (job.explicitly_queued, job.moved_at) = (true, end);
                job.note.clone_from(note);
                job.inherited_lessons.clone_from(lessons);
                job.inherited_files.clone_from(done);
            }
            Event::Opened { item, setup: place } => {
                let job = self.unfinished_or_new(item, offset, at);
                job.item = Arc::clone(item);
                let offset = job.offset;
                let branch = job
                    .setup
                    .get_or_insert_with(|| place.clone())
                    .branch
                    .clone();
                self.branches.extend(branch);
                self.active.insert(offset);
                self.run
                    .iter_mut()
                    .for_each(|run| run.folders.extend([place.name().to_owned()]));
            }
            Event::Started { key, task, start } => {
                let Some(job) = self.job_mut(key).filter(|job| job.end.is_none()) else {
                    return;
                };
                let attempts = &mut job.tasks.entry(task.clone()).or_default().attempts;
                // Most tasks have one attempt, and a first push would make room for four.
                attempts.reserve_exact(1);
                attempts.push(Attempt {
                    started: at,
                    start: start.clone(),
                    session: None,
                    end: None,
                    answers: BTreeMap::new(),
                    not_counted: false,
                });
                self.note_running(key);
                self.note_work(at);
            }
            Event::Session { key, task, session } => {
                self.last_attempt(key, task)
                    .into_iter()
                    .for_each(|attempt| attempt.session = Some(session.clone()));
            }
            Event::Ended {
                key,
                task,
                result: ending,
            } => self.end_attempt(key, task, ending, at),
            Event::Stopping { key, cause } => {
                self.job_mut(key)
                    .into_iter()
                    .for_each(|job| job.stopping = Some(*cause));
            }
            Event::Finished { key, outcome } => self.finish(key, outcome, at),
            Event::Archiving { keys, edits } => {
                self.commits
                    .edits
                    .extend(edits.iter().map(|edit| (end, edit.clone())));
                keys.iter().for_each(|key| {
                    self.advance_archive_state(key, &[ArchiveState::Pending], ArchiveState::Started)
                });
            }
            Event::Archived { keys, edits } => {
                for key in keys {
                    self.advance_archive_state(
                        key,
                        &[
                            ArchiveState::Pending,
                            ArchiveState::Started,
                            ArchiveState::Reappeared,
                        ],
                        ArchiveState::Done,
                    );
                }
                self.commits
                    .edits
                    .extend(edits.iter().map(|edit| (end, edit.clone())));
            }
            Event::Reappeared { key } => {
                self.advance_archive_state(key, &[ArchiveState::Done], ArchiveState::Reappeared)
            }
            Event::Restored { path, since } => self.restore(path, *since, at),
            Event::FilesDeleted { paths } => self
                .deleted_files
                .extend(paths.iter().map(|path| (path.clone(), end))),
            Event::ArchivesRebuilt { through } => self
                .deleted_files
                .retain(|_, position| *position > *through),
            Event::Moved { key } => {
                self.moved.insert(key.clone(), self.job_count(key));
                self.job_mut(key)
                    .into_iter()
                    .for_each(|job| (job.dismissed, job.reappeared) = (true, false));
            }
            Event::Answered { question, answer } => self.answer(question, answer),
            Event::Decided {
                key,
                job_number: round,
                branch,
                decision,
            } => {
                if let Some(job) = self.numbered_job_mut(key, *round) {
                    job.decisions
                        .entry(branch.clone())
                        .or_default()
                        .push(decision.clone());
                }
            }
            Event::Dismissed {
                key,
                job_number: round,
            } => {
                self.numbered_job_mut(key, *round)
                    .into_iter()
                    .for_each(|job| job.dismissed = true);
            }
            Event::Promoted { lesson } => self.promoted.extend([lesson.clone()]),
            Event::CircuitOpened { worker, outage } => {
                let streak = std::mem::take(
                    &mut self
                        .workers
                        .entry(worker.clone())
                        .or_default()
                        .consecutive_failures,
                );
                for (key, task) in streak.tasks {
                    if self.unfinished(&key).is_some() {
                        self.last_attempt(&key, &task)
                            .into_iter()
                            .for_each(|last| last.not_counted = last.counts_as_failure());
                    }
                }
                self.halt_worker(worker, outage, at);
            }
            Event::Paused { worker: None } => self.paused = true,
            Event::Paused {
                worker: Some(worker),
            } => {
                self.halt_worker(
                    worker,
                    &Outage {
                        cause: "you paused it".to_owned(),
                        until: PausedUntil::UserResumes,
                    },
                    at,
                );
            }
            Event::Resumed { worker, timed } => self.resume(worker.as_deref(), *timed, at),
            Event::Notice { text } => self
                .run
                .iter_mut()
                .for_each(|run| run.notices.push((at, text.clone()))),
            Event::ActionLog { text } => self
                .run
                .iter_mut()
                .for_each(|run| run.action_log.push((at, text.clone()))),
            Event::Committed { through } => self.mark_committed(*through),
            Event::Uncommitted { reason } => self.commits.error = Some(reason.clone()),
            Event::Reload | Event::Stop { .. } => {}
        }
    }

    fn job_mut(&mut self, key: &Key) -> Option<&mut Job> {
        self.jobs.get_mut(self.newest.get(key)?).map(Arc::make_mut)
    }

    fn numbered_job_mut(&mut self, key: &Key, round: u32) -> Option<&mut Job> {
        self.jobs
            .values_mut()
            .rev()
            .find(|job| job.item.key == *key && job.number == round)
            .map(Arc::make_mut)
    }

    fn last_attempt(&mut self, key: &Key, task: &str) -> Option<&mut Attempt> {
        self.job_mut(key)?.tasks.get_mut(task)?.attempts.last_mut()
    }

    fn note_running(&mut self, key: &Key) {
        let Some(job) = self.job(key) else { return };
        let offset = job.offset;
        if job.is_running() && self.active.contains(&offset) {
            self.running.insert(offset);
        } else {
            self.running.remove(&offset);
        }
    }

    fn run_id(&self) -> String {
        self.run
            .as_ref()
            .map(|run| run.id.clone())
            .unwrap_or_default()
    }

    fn note_work(&mut self, at: Timestamp) {
        self.run
            .iter_mut()
            .for_each(|run| run.last_work = run.last_work.max(at));
    }

    fn import(&mut self, keys: &[Key], ids: &BTreeMap<Key, String>) {
        for key in keys.iter().filter(|key| !self.newest.contains_key(key)) {
            let id = ids.get(key).map(|id| id.as_str().into());
            let past = JobSummary {
                state: State::Completed,
                number: 1,
                offset: 0,
                id,
                slug: "".into(),
            };
            if self.old_jobs.get(key).is_none() {
                self.old_jobs.insert(key.clone(), past);
            }
        }
    }

    fn unfinished_or_new(&mut self, item: &Arc<Item>, offset: u64, at: Timestamp) -> &mut Job {
        let round = self.job_count(&item.key) + 1;
        let offset = self.unfinished(&item.key).map_or(offset, |job| job.offset);
        if let Some(earlier) = self.job_mut(&item.key).filter(|job| job.offset != offset) {
            // Its text in the source now belongs to the new job.
            (earlier.archive_state, earlier.dismissed, earlier.reappeared) =
                (ArchiveState::Done, true, false);
            let earlier = earlier.offset;
            self.unarchived.remove(&earlier);
        }
        self.old_jobs.remove(&item.key);
        self.newest.insert(item.key.clone(), offset);
        Arc::make_mut(
            self.jobs
                .entry(offset)
                .or_insert_with(|| Job::new(Arc::clone(item), round, offset, at).into()),
        )
    }

    fn open_new_run(&mut self, id: &str, started: Timestamp, ends: Timestamp) {
        let kept = self.run_id();
        self.previous = self.run.replace(Run {
            id: id.to_owned(),
            started,
            ends,
            last_work: started,
            closed: false,
            charged_usd: 0.0,
            tokens: BTreeMap::new(),
            folders: HashSet::new(),
            pauses: Vec::new(),
            notices: Vec::new(),
            action_log: Vec::new(),
        });
        self.jobs.retain(|offset, job| {
            let Some(finish) = job.end.as_ref().filter(|finish| finish.run != kept) else {
                return true;
            };
            if !job.committed
                || job.archive_state != ArchiveState::Done
                || job.attention().is_some()
                || !job.undecided_branches().is_empty()
            {
                return true;
            }
            if self.newest.get(&job.item.key) == Some(offset) {
                self.newest.remove(&job.item.key);
                let id = job.item.options.id.as_deref().map(Box::from);
                let slug = job.item.slug().into();
                let past = JobSummary {
                    state: finish.outcome.state,
                    number: job.number,
                    offset: *offset,
                    id,
                    slug,
                };
                self.old_jobs.insert(job.item.key.clone(), past);
            }
            false
        });
        self.branches = self
            .jobs()
            .filter_map(|job| job.setup.as_ref()?.branch.clone())
            .collect();
    }

    fn end_attempt(&mut self, key: &Key, task: &TaskId, ending: &AttemptResult, at: Timestamp) {
        let run = self.run_id();
        let Some(attempt) = self
            .last_attempt(key, task)
            .filter(|attempt| attempt.end.is_none())
        else {
            return;
        };
        attempt.end = Some(AttemptEnd {
            at,
            run,
            result: Box::new(ending.clone()),
        });
        let charge = attempt.charged_usd();
        let name = attempt.start.worker.clone();
        let kind = attempt.start.kind;
        // Another machine keeps its own pauses.
        let chore = attempt.start.builtin_step;
        let here = attempt.start.remote.is_none();
        self.commits.edits.extend(
            ending
                .committable_edits()
                .map(|edit| (self.position, edit.clone())),
        );
        self.note_running(key);
        self.note_work(at);
        if chore {
            return;
        }
        if let Some(run) = &mut self.run {
            run.charged_usd += charge;
            if let Some(tokens) = ending.cost.tokens {
                let used = run.tokens.entry(name.clone()).or_default();
                *used = used.saturating_add(tokens);
            }
        }
        // A task is excused once only, or a few truly bad items would pause the worker for ever.
        let excused = self
            .job(key)
            .is_some_and(|job| job.attempts().any(|attempt| attempt.not_counted));
        let worker = self.workers.entry(name.clone()).or_default();
        worker.has_charged |= charge > 0.0;
        match &ending.verdict {
            Verdict::Succeeded => {
                (worker.back_offs, worker.consecutive_failures) = Default::default()
            }
            // The shell worker's errors are the entries' own.
            Verdict::Failed { cause } | Verdict::Fatal { cause }
                if kind != Kind::Shell && !excused =>
            {
                worker.consecutive_failures.extend(cause, key, task);
            }
            Verdict::Unavailable(outage) if here => self.pause_worker(&name, outage, at),
            _ => {}
        }
        if let Some(outage) = ending.pause.as_ref().filter(|_| here) {
            self.pause_worker(&name, outage, at);
        }
    }

    fn finish(&mut self, key: &Key, outcome: &Outcome, at: Timestamp) {
        let run = self.run_id();
        let Some(job) = self.job_mut(key).filter(|job| job.end.is_none()) else {
            return;
        };
        job.end = Some(JobEnd {
            at,
            run,
            outcome: outcome.clone(),
        });
        let offset = job.offset;
        self.active.remove(&offset);
        self.running.remove(&offset);
        self.unarchived.insert(offset);
        self.note_work(at);
    }

    fn advance_archive_state(&mut self, key: &Key, from: &[ArchiveState], to: ArchiveState) {
        let position = self.position;
        let Some(job) = self
            .job_mut(key)
            .filter(|job| job.end.is_some() && from.contains(&job.archive_state))
        else {
            return;
        };
        job.archive_state = to;
        job.reappeared |= to == ArchiveState::Reappeared;
        let offset = job.offset;
        if to == ArchiveState::Done {
            job.moved_at = position;
            self.unarchived.remove(&offset);
        } else {
            self.unarchived.insert(offset);
        }
    }

    fn restore(&mut self, path: &str, since: u64, at: Timestamp) {
        for job in self
            .jobs
            .values_mut()
            .filter(|job| job.item.source == path && job.moved_at > since)
        {
            if job.archive_state == ArchiveState::Done
                && self.newest.get(&job.item.key) == Some(&job.offset)
            {
                Arc::make_mut(job).archive_state = ArchiveState::Reappeared;
                self.unarchived.insert(job.offset);
            }
        }
        let text =
            format!("{path} was deleted during an attempt, as by `git clean`, and was put back");
        self.run
            .iter_mut()
            .for_each(|run| run.notices.push((at, text.clone())));
    }

    fn answer(&mut self, question: &str, answer: &str) {
        *self.answered.entry(question.to_owned()).or_default() += 1;
        let active = self
            .jobs
            .iter_mut()
            .filter(|(offset, _)| self.active.contains(offset));
        let tasks = active.flat_map(|(_, job)| Arc::make_mut(job).tasks.values_mut());
        for attempt in tasks.filter_map(|task| task.attempts.last_mut()) {
            if attempt.open_questions().any(|open| open.id() == question) {
                attempt
                    .answers
                    .insert(question.to_owned(), answer.to_owned());
            }
        }
    }

    fn halt_worker(&mut self, worker: &str, outage: &Outage, at: Timestamp) {
        self.pause_worker(worker, outage, at);
        self.workers
            .get_mut(worker)
            .into_iter()
            .for_each(|worker| worker.paused_everywhere = true);
    }

    fn pause_worker(&mut self, worker: &str, outage: &Outage, at: Timestamp) {
        let pause = self
            .workers
            .entry(worker.to_owned())
            .or_default()
            .pause_for(outage, at);
        if let (Some(pause), Some(run)) = (pause, &mut self.run) {
            // A longer pause replaces the one that it overlaps.
            run.pauses.retain(|wait| {
                wait.worker != worker || wait.pause.until.is_some_and(|until| until <= at)
            });
            run.pauses.push(WorkerPause {
                worker: worker.to_owned(),
                pause,
            });
        }
    }

    fn resume(&mut self, only: Option<&str>, timed: bool, at: Timestamp) {
        self.paused &= only.is_some();
        for (name, worker) in self
            .workers
            .iter_mut()
            .filter(|(name, _)| only.is_none_or(|only| only == *name))
        {
            let Some(ended) = worker.pause.take_if(|pause| timed || pause.until.is_none()) else {
                continue;
            };
            worker.paused_everywhere = false;
            let waits = self.run.iter_mut().flat_map(|run| &mut run.pauses);
            for wait in waits.filter(|wait| wait.worker == *name && wait.pause == ended) {
                wait.pause.until = Some(ended.until.map_or(at, |until| until.min(at)));
            }
        }
    }

    fn mark_committed(&mut self, through: u64) {
        self.commits.error = None;
        self.commits.pending.take_if(|owed| *owed <= through);
        self.commits
            .edits
            .retain(|(position, _)| *position > through);
        let is_covered = |job: &Job| {
            !job.committed && job.archive_state == ArchiveState::Done && job.moved_at <= through
        };
        self.jobs
            .values_mut()
            .filter(|job| is_covered(job))
            .for_each(|job| Arc::make_mut(job).committed = true);
    }
}

/// Whether the event changes the files enough for a commit of its own.
fn deserves_commit(event: &Event) -> bool {
    match event {
        Event::Ended { result: ending, .. } => {
            !ending.report.questions.is_empty()
                || ending.committable_edits().next().is_some()
                || matches!(ending.verdict, Verdict::Unavailable(_))
        }
        Event::Archived { .. }
        | Event::Decided { .. }
        | Event::ActionLog { .. }
        | Event::CircuitOpened { .. }
        | Event::RunClosed => true,
        _ => false,
    }
}
