//! Follow-ups: the revisions and updates for which a finished job is reopened.
//!
//! Each gives the job one more task, so that it stays one job, with one Review and one sum of costs.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ArchiveState, Attempt, History, Job};
use crate::model::stored::{
    Branch, EarlierWork, Event, FailureKind, FollowUp, FollowUpRequest, Item, JobSetup, Key,
    Outcome, Round, Session, State, TaskId, Update,
};

/// One time that a job was reopened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reopening {
    /// The task that it added: `revise-N` or `update-N`.
    pub task: TaskId,
    pub at: Timestamp,
    pub follow_up: FollowUp,
    pub earlier: EarlierWork,
    /// How many decisions there had been about its branch.
    pub(super) earlier_decisions: usize,
}

impl Reopening {
    /// The user's note, if it is a revision.
    pub fn note(&self) -> Option<&str> {
        match &self.follow_up.request {
            FollowUpRequest::Revise { note, .. } => Some(note),
            FollowUpRequest::Update(_) => None,
        }
    }

    /// What is asked, if it is an update.
    pub fn update(&self) -> Option<&Update> {
        match &self.follow_up.request {
            FollowUpRequest::Revise { .. } => None,
            FollowUpRequest::Update(update) => Some(update),
        }
    }

    /// Counts the job's revisions from 1, if it is one.
    pub fn revision_number(&self) -> Option<usize> {
        self.note().map(|_| self.earlier.rounds.len())
    }

    /// The name of the item's branch that it works for.
    pub fn branch_name(&self) -> Option<&str> {
        match &self.follow_up.request {
            FollowUpRequest::Revise { branch_name, .. } => branch_name.as_deref(),
            FollowUpRequest::Update(_) => Some(&self.follow_up.branch.as_ref()?.name),
        }
    }

    /// How the job had ended before.
    pub fn earlier_outcome(&self) -> Option<&Outcome> {
        self.earlier.rounds.last().map(|round| &round.outcome)
    }

    /// The session that `worker` had before, if it was the one that did the work.
    pub fn session_of(&self, worker: &str) -> Option<&Session> {
        let is_same_worker = self.earlier.worker.as_deref() == Some(worker);
        self.earlier.session.as_ref().filter(|_| is_same_worker)
    }

    fn is_about(&self, branch: &Branch) -> bool {
        let own = self.follow_up.branch.as_ref();
        own.is_some_and(|own| own.name == branch.name)
    }
}

impl Job {
    /// Its revisions and updates, oldest first.
    pub fn follow_ups(&self) -> &[Reopening] {
        &self.follow_ups
    }

    /// The follow-up that has not ended, if there is one.
    pub fn open_follow_up(&self) -> Option<&Reopening> {
        self.follow_ups.last().filter(|_| self.end.is_none())
    }

    /// Whether it had finished, and is unfinished again.
    pub fn is_reopened(&self) -> bool {
        self.open_follow_up().is_some()
    }

    /// Its newest revision, whether or not that has ended.
    pub fn last_revision(&self) -> Option<&Reopening> {
        self.follow_ups.iter().rfind(|one| one.note().is_some())
    }

    /// The follow-up that added `task`, if one did.
    pub fn follow_up_of(&self, task: &str) -> Option<&Reopening> {
        self.follow_ups.iter().find(|one| one.task == task)
    }

    /// Its first work and each of its revisions, as far as they have ended.
    pub fn rounds(&self) -> Vec<Round> {
        let last = self.follow_ups.last();
        let mut rounds = last.map_or(Vec::new(), |last| last.earlier.rounds.clone());

        if let Some(end) = &self.end
            && let Some(note) = last.map_or(Some(""), Reopening::note)
        {
            rounds.push(Round {
                note: note.to_owned(),
                finished: end.at,
                outcome: end.outcome.clone(),
            });
        }
        rounds
    }

    /// When it finished for the first time.
    pub fn first_finished(&self) -> Option<Timestamp> {
        match self.follow_ups.last() {
            Some(last) => last.earlier.rounds.first().map(|round| round.finished),
            None => self.end.as_ref().map(|end| end.at),
        }
    }

    /// How it ended, or had ended before it was reopened. Once it has completed, that stands:
    /// `completed.md` holds it, whatever becomes of a revision.
    pub fn archived_state(&self) -> Option<State> {
        let earlier = self.follow_ups.last().map(|last| &last.earlier.rounds);
        let outcomes = earlier.into_iter().flatten().map(|round| &round.outcome);
        let states = outcomes.chain(self.outcome()).map(|outcome| outcome.state);
        states.reduce(|before, next| match before {
            State::Completed => before,
            _ => next,
        })
    }

    /// Whether a follow-up has taken up `branch` since the newest decision about it.
    pub(super) fn has_followed_up_decision(&self, branch: &Branch) -> bool {
        let count = self.decisions.get(&branch.name).map_or(0, Vec::len);
        let mut follow_ups = self.follow_ups.iter();
        follow_ups.any(|one| one.is_about(branch) && one.earlier_decisions == count)
    }

    /// The event that reopens it for `follow_up`. It is `None` if work on it never began.
    pub fn reopened_event(&self, follow_up: FollowUp) -> Option<Event> {
        Some(Event::Reopened {
            item: Arc::clone(&self.item),
            setup: self.setup.clone()?,
            earlier: Box::new(self.earlier_work(follow_up.branch.as_ref())),
            follow_up: Box::new(follow_up),
        })
    }

    /// What a follow-up on `branch` goes on from.
    pub fn earlier_work(&self, branch: Option<&Branch>) -> EarlierWork {
        let calls = self.calls_on(branch);
        let inherited = self.follow_ups.first().map(|first| &first.earlier);

        // An outage is no work, and its worker may only have been a fallback.
        let last_call = calls.iter().rfind(|call| !call.met_outage());
        let worker = match last_call {
            Some(call) => Some(call.start.worker.clone()),
            None => inherited.and_then(|earlier| earlier.worker.clone()),
        };

        let own_calls = calls
            .iter()
            .filter(|call| Some(&call.start.worker) == worker.as_ref());
        let inherited = inherited.filter(|earlier| earlier.worker == worker);
        let session = own_calls
            .rev()
            .find_map(|call| call.session.as_ref())
            .map(|session| self.with_latest_totals(session))
            .or_else(|| inherited?.session.clone())
            .filter(|_| !last_call.is_some_and(|call| may_blame_session(call)));

        EarlierWork {
            rounds: self.rounds(),
            session,
            worker,
            charged_usd: self.charged_usd(),
        }
    }

    /// What all its rounds and updates count against the item's budget.
    pub fn charged_usd(&self) -> f64 {
        let rebuilt_for = self.follow_ups.first().filter(|_| self.is_rebuilt);
        let earlier = rebuilt_for.map_or(0.0, |first| first.earlier.charged_usd);
        earlier + self.attempts().map(Attempt::charged_usd).sum::<f64>()
    }

    /// `session` as its last call left it, which may have been an update.
    fn with_latest_totals(&self, session: &Session) -> Session {
        let calls = self.attempts().filter_map(|call| {
            let same = call
                .session
                .as_ref()
                .filter(|other| other.id == session.id)?;
            Some((call.started, same))
        });
        let latest = calls.max_by_key(|(started, _)| *started);
        latest.map_or(session, |(_, latest)| latest).clone()
    }

    /// The calls of a worker that did the item's own work, oldest first. If any worked on `branch`,
    /// only those.
    fn calls_on(&self, branch: Option<&Branch>) -> Vec<&Attempt> {
        let mut calls: Vec<_> = self
            .attempts()
            .filter(|attempt| !attempt.start.builtin_step && !attempt.start.is_update())
            .collect();
        calls.sort_by_key(|call| call.started);

        let name = branch.map(|branch| &branch.name);
        let is_on_branch = |call: &&Attempt| call.start.worktree.as_ref() == name;
        if name.is_some() && calls.iter().any(is_on_branch) {
            calls.retain(is_on_branch);
        }
        calls
    }

    fn next_task_id(&self, follow_up: &FollowUp, earlier: &EarlierWork) -> TaskId {
        match follow_up.request {
            FollowUpRequest::Revise { .. } => format!("revise-{}", earlier.rounds.len()),
            FollowUpRequest::Update(_) => {
                let updates = self.follow_ups.iter().filter_map(Reopening::update);
                format!("update-{}", updates.count() + 1)
            }
        }
    }
}

/// Whether `call` failed in a way that may lie in its session, and so would repeat there.
fn may_blame_session(call: &Attempt) -> bool {
    call.result().is_some_and(|result| {
        result.check.is_none() && result.verdict.failure_kind() == Some(FailureKind::Other)
    })
}

impl History {
    /// Whether `job` is its item's newest, and has been worked on and archived.
    pub fn can_reopen(&self, job: &Job) -> bool {
        job.setup.is_some()
            && job.end.is_some()
            && job.archive_state == ArchiveState::Done
            && job.number == self.job_count(&job.item.key)
            && self.can_retry(&job.item.key)
    }

    /// The jobs that are unfinished again.
    pub fn reopened(&self) -> impl Iterator<Item = &Job> {
        self.active().filter(|job| job.is_reopened())
    }

    /// See [`Job::archived_state`]. It is asked of an item's newest job.
    pub fn archived_state(&self, key: &Key) -> Option<State> {
        match self.job(key) {
            Some(job) => job.archived_state(),
            None => self.old_job(key).map(|old| old.state),
        }
    }

    /// Makes sure that the item's newest job is kept in full, by starting it anew at `offset` if
    /// only its summary is left.
    pub(super) fn rebuild_job(
        &mut self,
        item: &Arc<Item>,
        setup: &JobSetup,
        offset: u64,
        at: Timestamp,
    ) {
        if self.job(&item.key).is_some() {
            return;
        }

        let number = self.job_count(&item.key).max(1);
        let mut job = Job::new(Arc::clone(item), number, offset, at);
        job.setup = Some(setup.clone());
        job.archive_state = ArchiveState::Done;
        job.is_rebuilt = true;

        self.old_jobs.remove(&item.key);
        self.newest.insert(item.key.clone(), offset);
        self.jobs.insert(offset, Arc::new(job));
    }

    pub(super) fn reopen_job(
        &mut self,
        key: &Key,
        follow_up: &FollowUp,
        earlier: &EarlierWork,
        at: Timestamp,
    ) {
        let Some(job) = self.job_mut(key) else { return };
        if job.is_reopened() || job.archive_state != ArchiveState::Done {
            return;
        }

        let branch = follow_up.branch.as_ref();
        let decisions = branch.and_then(|branch| job.decisions.get(&branch.name));
        let reopening = Reopening {
            task: job.next_task_id(follow_up, earlier),
            at,
            follow_up: follow_up.clone(),
            earlier: earlier.clone(),
            earlier_decisions: decisions.map_or(0, Vec::len),
        };
        job.follow_ups.push(reopening);
        job.end = None;
        job.stopping = None;

        let offset = job.offset;
        if let FollowUpRequest::Revise { branch_name, .. } = &follow_up.request {
            job.dismissed = false;
            self.branches.extend(branch_name.clone());
        }
        self.active.insert(offset);
    }
}
