//! A job: the work on an item from being queued to being archived. A retry is another job.
//!
//! A job has tasks, and a task has attempts. Its state depends on the ledger alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::follow_up::Reopening;
use super::task::{Attempt, TaskHistory, TaskState};
use crate::model::stored::{
    Artifact, AttemptResult, Branch, Decision, Item, JobSetup, Outcome, Question, StopCause,
    TaskId, Verdict, is_default,
};

/// All that the ledger says about one job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub item: Arc<Item>,
    /// Counts this item's jobs from 1.
    pub number: u32,
    /// Where its first event starts in the ledger.
    pub offset: u64,
    pub created: Timestamp,
    /// Queued by `add` or a retry.
    pub explicitly_queued: bool,
    /// Its text came from `add`, and no archive has it, so the source may hold its only copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_only_in_source: bool,
    /// The user's note on the retry that queued it.
    pub note: String,
    /// The lessons of the item's earlier job.
    pub inherited_lessons: Vec<String>,
    /// With `each`: the files that earlier jobs have done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited_files: Vec<String>,
    /// The user lets its worker merge the work that it comes after, should that conflict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_update_dependencies: bool,
    /// Set when work on it begins.
    pub setup: Option<JobSetup>,
    pub tasks: BTreeMap<TaskId, TaskHistory>,
    /// Set once it has been asked to stop.
    pub stopping: Option<StopCause>,
    pub end: Option<JobEnd>,
    pub archive_state: ArchiveState,
    /// When it was last taken out of its source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub archived_at: Option<Timestamp>,
    /// A git stash held its item when it was archived.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_stashed: bool,
    /// The ledger's position when fbatch last put it into its source or took it out.
    pub moved_at: u64,
    /// Its results are in a git commit, or never will be.
    pub committed: bool,
    /// Its entry came back into the inbox after it was archived.
    pub reappeared: bool,
    /// `completed.md` holds its item, through the work of another clone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completed_elsewhere: bool,
    /// It is no longer listed under "Needs you".
    pub dismissed: bool,
    /// By branch name, oldest first.
    pub decisions: BTreeMap<String, Vec<Decision>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) follow_ups: Vec<Reopening>,
    /// It was reopened when only its summary was left, so `tasks` lacks the work before that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_rebuilt: bool,
}

/// When and how a job ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobEnd {
    pub at: Timestamp,
    /// The run whose summary lists it.
    pub run: String,
    pub outcome: Outcome,
}

/// How far a finished job has got on its way from the source to the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArchiveState {
    Pending,
    /// Perhaps archived already.
    Started,
    /// Archived, but back in the source.
    Reappeared,
    /// Archived before a follow-up, whose result is not in the archives and its pages yet.
    FollowedUp,
    Done,
}

impl ArchiveState {
    /// Whether the job's text has been taken out of its source.
    pub fn has_left_source(self) -> bool {
        matches!(self, Self::FollowedUp | Self::Done)
    }

    pub(super) fn can_become(self, next: Self) -> bool {
        match next {
            Self::Pending | Self::FollowedUp => false,
            Self::Started => self == Self::Pending,
            Self::Done => self != Self::Done,
            Self::Reappeared => self == Self::Done,
        }
    }
}

impl Job {
    pub(super) fn new(item: Arc<Item>, number: u32, offset: u64, created: Timestamp) -> Self {
        Self {
            item,
            number,
            offset,
            created,
            explicitly_queued: false,
            is_only_in_source: false,
            note: String::new(),
            inherited_lessons: Vec::new(),
            inherited_files: Vec::new(),
            may_update_dependencies: false,
            setup: None,
            tasks: BTreeMap::new(),
            stopping: None,
            end: None,
            archive_state: ArchiveState::Pending,
            archived_at: None,
            was_stashed: false,
            moved_at: 0,
            committed: false,
            reappeared: false,
            completed_elsewhere: false,
            dismissed: false,
            decisions: BTreeMap::new(),
            follow_ups: Vec::new(),
            is_rebuilt: false,
        }
    }

    /// How it ended, once it has.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.end.as_ref().map(|end| &end.outcome)
    }

    /// What the named task needs next.
    pub fn task_state(&self, task: &str) -> TaskState<'_> {
        match (self.tasks.get(task), &self.setup) {
            (Some(history), Some(setup)) => history.state(setup, self.max_attempts(task)),
            _ => TaskState::Due(None),
        }
    }

    /// How many attempts the named task may use.
    pub fn max_attempts(&self, task: &str) -> u32 {
        match self.follow_up_of(task) {
            Some(reopening) => reopening.follow_up.attempts,
            None => self.setup.as_ref().map_or(0, |setup| setup.attempts),
        }
    }

    /// The attempts of all its tasks.
    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.tasks.values().flat_map(|task| &task.attempts)
    }

    /// The branches of its worktrees. A job that has reappeared had them closed the first time.
    pub fn branches_to_close(&self) -> impl Iterator<Item = &String> {
        self.attempts()
            .filter(|_| self.archive_state != ArchiveState::Reappeared)
            .filter_map(|attempt| attempt.start.worktree.as_ref())
    }

    /// The results of the attempts that have ended.
    pub fn results(&self) -> impl Iterator<Item = &AttemptResult> {
        self.attempts().filter_map(Attempt::result)
    }

    /// The newest attempt of each task.
    pub fn last_attempts(&self) -> impl Iterator<Item = (&TaskId, &Attempt)> {
        self.tasks
            .iter()
            .filter_map(|(id, task)| Some((id, task.attempts.last()?)))
    }

    /// The attempts that have not ended.
    pub fn running(&self) -> impl Iterator<Item = (&TaskId, &Attempt)> {
        self.last_attempts()
            .filter(|(_, attempt)| attempt.end.is_none())
    }

    /// The other machines that made the newest attempts of its tasks.
    pub fn machines(&self) -> Vec<&str> {
        let remotes = self
            .last_attempts()
            .filter_map(|(_, attempt)| attempt.start.remote.as_ref());
        remotes
            .map(|remote| remote.machine.as_str())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    pub fn is_running(&self) -> bool {
        self.running().next().is_some()
    }

    /// The questions that it is waiting on.
    pub fn open_questions(&self) -> impl Iterator<Item = &Question> {
        self.last_attempts()
            .filter(|_| self.end.is_none())
            .flat_map(|(_, attempt)| attempt.open_questions())
    }

    /// The time that its attempts took, not counting time that the machine slept.
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.results().map(|result| result.elapsed_ms).sum())
    }

    /// Each branch that holds its work, as the newest attempt on it left it.
    pub fn branches(&self) -> Vec<&Branch> {
        let mut ended: Vec<_> = self
            .attempts()
            .filter_map(|attempt| Some((attempt.start.worktree.as_ref()?, attempt.end.as_ref()?)))
            .collect();
        ended.sort_by_key(|(_, end)| end.at);

        let mut newest = BTreeMap::new();
        for (worktree, end) in ended {
            // An update works on a temporary branch, and may move the item's own.
            let branch = end.result.branch.as_ref();
            let name = branch.map_or(worktree, |branch| &branch.name);

            // A failed attempt may not have examined its branch, so it cannot prove it empty.
            if branch.is_some() || end.result.verdict == Verdict::Succeeded {
                newest.insert(name, branch);
            }
        }

        for combined in self.results().flat_map(|result| &result.combined_branches) {
            newest.remove(combined);
        }
        newest.into_values().flatten().collect()
    }

    /// The files in its folder as its tasks last left them, oversized ones first.
    pub fn artifacts(&self) -> Vec<Artifact> {
        let newest = self.tasks.values().filter_map(|task| {
            task.attempts
                .iter()
                .rev()
                .filter_map(Attempt::result)
                .find(|result| !result.artifacts.is_empty())
        });

        let by_path: BTreeMap<_, _> = newest
            .flat_map(|result| &result.artifacts)
            .map(|artifact| ((!artifact.oversized, &artifact.path), artifact))
            .collect();
        by_path.into_values().cloned().collect()
    }

    /// The newest decision about `branch`. A merge that was stopped says nothing of later work.
    pub fn decision(&self, branch: &Branch) -> Option<&Decision> {
        let newest = self.decisions.get(&branch.name)?.last();
        newest.filter(|_| !self.has_followed_up_decision(branch))
    }

    /// The branches of a finished job that nobody has accepted or rejected.
    pub fn undecided_branches(&self) -> Vec<&Branch> {
        if self.end.is_none() {
            return Vec::new();
        }

        let mut branches = self.branches();
        branches.retain(|branch| {
            matches!(self.decision(branch), None | Some(Decision::Stopped { .. }))
        });
        branches
    }

    /// Why it needs the user's attention, unless they have dismissed it.
    pub fn attention(&self) -> Option<&str> {
        self.outcome()?
            .attention
            .as_deref()
            .filter(|_| !self.dismissed)
    }

    /// Whether it has finished and is archived, and no commit has its results yet.
    pub fn awaits_commit(&self) -> bool {
        !self.committed && self.end.is_some() && self.archive_state == ArchiveState::Done
    }

    /// Whether it is archived and committed, and leaves the user nothing to decide.
    pub(super) fn is_closed(&self) -> bool {
        self.committed
            && self.end.is_some()
            && self.archive_state == ArchiveState::Done
            && self.attention().is_none()
            && self.undecided_branches().is_empty()
    }
}
