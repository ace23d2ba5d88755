//! Folds one event into the history. An event that does not fit the state is ignored, so a repeat is harmless.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::job::{End, Finish};
use super::{Attempt, Filing, History, Job, Past, Run, Wait};
use crate::model::stored::{
    Ending, Ends, Event, Item, Key, Kind, Outage, Outcome, Record, State, TaskId, Verdict,
};

impl History {
    /// Applies the record that fills the ledger from `self.position` to `end`.
    pub fn apply(&mut self, record: &Record, end: u64) {
        let (at, offset) = (record.at, self.position);
        self.position = end;
        if deserves_commit(&record.event) {
            self.commits.owed = Some(end);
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
                (job.asked, job.moved_at) = (true, end);
                job.note.clone_from(note);
                job.inherited_lessons.clone_from(lessons);
                job.inherited_files.clone_from(done);
            }
            Event::Opened { item, place } => {
                let job = self.unfinished_or_new(item, offset, at);
                job.item = Arc::clone(item);
                let (offset, branch) = (
                    job.offset,
                    job.place
                        .get_or_insert_with(|| place.clone())
                        .branch
                        .clone(),
                );
                self.branches.extend(branch);
                self.active.insert(offset);
                self.run
                    .iter_mut()
                    .for_each(|run| run.folders.extend([place.name().to_owned()]));
            }
            Event::Started { key, task, start } => {
                let Some(job) = self.job_mut(key).filter(|job| job.finish.is_none()) else {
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
                    excused: false,
                });
                self.note_running(key);
                self.note_work(at);
            }
            Event::Session { key, task, session } => {
                self.last_attempt(key, task)
                    .into_iter()
                    .for_each(|attempt| attempt.session = Some(session.clone()));
            }
            Event::Ended { key, task, ending } => self.end_attempt(key, task, ending, at),
            Event::Stopping { key, cause } => {
                self.job_mut(key)
                    .into_iter()
                    .for_each(|job| job.stopping = Some(*cause));
            }
            Event::Finished { key, outcome } => self.finish(key, outcome, at),
            Event::Filing { keys, edits } => {
                self.commits
                    .edits
                    .extend(edits.iter().map(|edit| (end, edit.clone())));
                keys.iter()
                    .for_each(|key| self.advance_filing(key, &[Filing::Due], Filing::Begun));
            }
            Event::Filed { keys, edits } => {
                for key in keys {
                    self.advance_filing(
                        key,
                        &[Filing::Due, Filing::Begun, Filing::Returned],
                        Filing::Done,
                    );
                }
                self.commits
                    .edits
                    .extend(edits.iter().map(|edit| (end, edit.clone())));
            }
            Event::Returned { key } => self.advance_filing(key, &[Filing::Done], Filing::Returned),
            Event::Restored { path, since } => self.restore(path, *since, at),
            Event::Swept { paths } => self
                .swept
                .extend(paths.iter().map(|path| (path.clone(), end))),
            Event::Mended { through } => self.swept.retain(|_, position| *position > *through),
            Event::Moved { key } => {
                self.moved.insert(key.clone(), self.round(key));
                self.job_mut(key)
                    .into_iter()
                    .for_each(|job| (job.dismissed, job.returned) = (true, false));
            }
            Event::Answered { question, answer } => self.answer(question, answer),
            Event::Decided {
                key,
                round,
                branch,
                decision,
            } => {
                if let Some(job) = self.round_mut(key, *round) {
                    job.decisions
                        .entry(branch.clone())
                        .or_default()
                        .push(decision.clone());
                }
            }
            Event::Dismissed { key, round } => {
                self.round_mut(key, *round)
                    .into_iter()
                    .for_each(|job| job.dismissed = true);
            }
            Event::Promoted { lesson } => self.promoted.extend([lesson.clone()]),
            Event::Tripped { worker, outage } => {
                let streak =
                    std::mem::take(&mut self.workers.entry(worker.clone()).or_default().streak);
                for (key, task) in streak.tasks {
                    if self.unfinished(&key).is_some() {
                        self.last_attempt(&key, &task)
                            .into_iter()
                            .for_each(|last| last.excused = last.counts());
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
                        ends: Ends::ByPerson,
                    },
                    at,
                );
            }
            Event::Resumed { worker, timed } => self.resume(worker.as_deref(), *timed, at),
            Event::Notice { text } => self
                .run
                .iter_mut()
                .for_each(|run| run.notices.push((at, text.clone()))),
            Event::Receipt { text } => self
                .run
                .iter_mut()
                .for_each(|run| run.receipts.push((at, text.clone()))),
            Event::Committed { through } => self.mark_committed(*through),
            Event::Uncommitted { reason } => self.commits.problem = Some(reason.clone()),
            Event::Reload | Event::Stop { .. } => {}
        }
    }

    fn job_mut(&mut self, key: &Key) -> Option<&mut Job> {
        self.jobs.get_mut(self.newest.get(key)?).map(Arc::make_mut)
    }

    fn round_mut(&mut self, key: &Key, round: u32) -> Option<&mut Job> {
        self.jobs
            .values_mut()
            .rev()
            .find(|job| job.item.key == *key && job.round == round)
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
            let past = Past {
                state: State::Completed,
                round: 1,
                offset: 0,
                id,
                slug: "".into(),
            };
            if self.past.get(key).is_none() {
                self.past.insert(key.clone(), past);
            }
        }
    }

    fn unfinished_or_new(&mut self, item: &Arc<Item>, offset: u64, at: Timestamp) -> &mut Job {
        let round = self.round(&item.key) + 1;
        let offset = self.unfinished(&item.key).map_or(offset, |job| job.offset);
        if let Some(earlier) = self.job_mut(&item.key).filter(|job| job.offset != offset) {
            // Its text in the source now belongs to the new job.
            (earlier.filing, earlier.dismissed, earlier.returned) = (Filing::Done, true, false);
            let earlier = earlier.offset;
            self.unfiled.remove(&earlier);
        }
        self.past.remove(&item.key);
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
            waits: Vec::new(),
            notices: Vec::new(),
            receipts: Vec::new(),
        });
        self.jobs.retain(|offset, job| {
            let Some(finish) = job.finish.as_ref().filter(|finish| finish.run != kept) else {
                return true;
            };
            if !job.committed
                || job.filing != Filing::Done
                || job.attention().is_some()
                || !job.undecided().is_empty()
            {
                return true;
            }
            if self.newest.get(&job.item.key) == Some(offset) {
                self.newest.remove(&job.item.key);
                let (id, slug) = (
                    job.item.options.id.as_deref().map(Box::from),
                    job.item.slug().into(),
                );
                let past = Past {
                    state: finish.outcome.state,
                    round: job.round,
                    offset: *offset,
                    id,
                    slug,
                };
                self.past.insert(job.item.key.clone(), past);
            }
            false
        });
        self.branches = self
            .jobs()
            .filter_map(|job| job.place.as_ref()?.branch.clone())
            .collect();
    }

    fn end_attempt(&mut self, key: &Key, task: &TaskId, ending: &Ending, at: Timestamp) {
        let run = self.run_id();
        let Some(attempt) = self
            .last_attempt(key, task)
            .filter(|attempt| attempt.end.is_none())
        else {
            return;
        };
        attempt.end = Some(End {
            at,
            run,
            ending: Box::new(ending.clone()),
        });
        let (charge, name, kind) = (
            attempt.charge(),
            attempt.start.worker.clone(),
            attempt.start.kind,
        );
        // Another machine keeps its own pauses.
        let (chore, here) = (attempt.start.chore, attempt.start.remote.is_none());
        self.commits.edits.extend(
            ending
                .sound_edits()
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
            .is_some_and(|job| job.attempts().any(|attempt| attempt.excused));
        let worker = self.workers.entry(name.clone()).or_default();
        worker.charges |= charge > 0.0;
        match &ending.verdict {
            Verdict::Succeeded => (worker.back_offs, worker.streak) = Default::default(),
            // The shell worker's errors are the entries' own.
            Verdict::Failed { cause } | Verdict::Hopeless { cause }
                if kind != Kind::Shell && !excused =>
            {
                worker.streak.extend(cause, key, task);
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
        let Some(job) = self.job_mut(key).filter(|job| job.finish.is_none()) else {
            return;
        };
        job.finish = Some(Finish {
            at,
            run,
            outcome: outcome.clone(),
        });
        let offset = job.offset;
        self.active.remove(&offset);
        self.running.remove(&offset);
        self.unfiled.insert(offset);
        self.note_work(at);
    }

    fn advance_filing(&mut self, key: &Key, from: &[Filing], to: Filing) {
        let position = self.position;
        let Some(job) = self
            .job_mut(key)
            .filter(|job| job.finish.is_some() && from.contains(&job.filing))
        else {
            return;
        };
        job.filing = to;
        job.returned |= to == Filing::Returned;
        let offset = job.offset;
        if to == Filing::Done {
            job.moved_at = position;
            self.unfiled.remove(&offset);
        } else {
            self.unfiled.insert(offset);
        }
    }

    fn restore(&mut self, path: &str, since: u64, at: Timestamp) {
        for job in self
            .jobs
            .values_mut()
            .filter(|job| job.item.source == path && job.moved_at > since)
        {
            if job.filing == Filing::Done && self.newest.get(&job.item.key) == Some(&job.offset) {
                Arc::make_mut(job).filing = Filing::Returned;
                self.unfiled.insert(job.offset);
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
            .for_each(|worker| worker.halted = true);
    }

    fn pause_worker(&mut self, worker: &str, outage: &Outage, at: Timestamp) {
        let pause = self
            .workers
            .entry(worker.to_owned())
            .or_default()
            .suffer(outage, at);
        if let (Some(pause), Some(run)) = (pause, &mut self.run) {
            // A longer pause replaces the one that it overlaps.
            run.waits.retain(|wait| {
                wait.worker != worker || wait.pause.until.is_some_and(|until| until <= at)
            });
            run.waits.push(Wait {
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
            worker.halted = false;
            let waits = self.run.iter_mut().flat_map(|run| &mut run.waits);
            for wait in waits.filter(|wait| wait.worker == *name && wait.pause == ended) {
                wait.pause.until = Some(ended.until.map_or(at, |until| until.min(at)));
            }
        }
    }

    fn mark_committed(&mut self, through: u64) {
        self.commits.problem = None;
        self.commits.owed.take_if(|owed| *owed <= through);
        self.commits
            .edits
            .retain(|(position, _)| *position > through);
        let is_covered =
            |job: &Job| !job.committed && job.filing == Filing::Done && job.moved_at <= through;
        self.jobs
            .values_mut()
            .filter(|job| is_covered(job))
            .for_each(|job| Arc::make_mut(job).committed = true);
    }
}

/// Whether the event changes the files enough for a commit of its own.
fn deserves_commit(event: &Event) -> bool {
    match event {
        Event::Ended { ending, .. } => {
            !ending.report.questions.is_empty()
                || ending.sound_edits().next().is_some()
                || matches!(ending.verdict, Verdict::Unavailable(_))
        }
        Event::Filed { .. }
        | Event::Decided { .. }
        | Event::Receipt { .. }
        | Event::Tripped { .. }
        | Event::RunClosed => true,
        _ => false,
    }
}
