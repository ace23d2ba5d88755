//! What a job's updates have made of its branches, and how many more it may have.

use super::{Attempt, Job, Reopening, TaskState};
use crate::model::stored::{
    AttemptResult, Branch, Check, Decision, Obstacle, Resolution, StopCause, Update, Verdict,
};

impl Job {
    /// The update that it has been reopened for, if that has not ended.
    pub fn running_update(&self) -> Option<&Update> {
        self.open_follow_up()?.update()
    }

    /// What the newest update that succeeded has made of `branch` at its tip.
    pub fn resolution(&self, branch: &Branch) -> Option<Resolution> {
        let (tip, resolution) = self.latest_resolution(&branch.name)?;
        (tip == branch.tip).then_some(resolution)
    }

    /// As [`Self::resolution`], with the tip that it was made for. That may be a commit by hand.
    pub fn latest_resolution(&self, branch: &str) -> Option<(&str, Resolution)> {
        let (reopening, result) = self.latest_successful_update(branch)?;
        let update = reopening.update()?;
        let resolution = Resolution {
            onto: update.onto.clone(),
            commit: result.merge_commit.clone()?,
            depends_on: update.depends_on.clone(),
        };
        Some((&reopening.follow_up.branch.as_ref()?.tip, resolution))
    }

    /// Why the newest update of `branch` has not succeeded, once it has ended.
    pub fn failed_update(&self, branch: &Branch) -> Option<String> {
        let newest = self.updates_of(&branch.name).next()?;
        if self.open_follow_up() == Some(newest) {
            return None;
        }

        match self.task_state(&newest.task) {
            TaskState::Done(_) => None,
            TaskState::Failed { cause, .. } => Some(cause),
            _ if self.stopping == Some(StopCause::Cancelled) => Some("it was cancelled".to_owned()),
            _ => Some("it was stopped, as when the item's budget is spent".to_owned()),
        }
    }

    /// Why the last merge of `branch` was stopped, unless an update has fitted it since.
    pub fn stopped_merge(&self, branch: &Branch) -> Option<&str> {
        let Decision::Stopped { reason, .. } = self.decision(branch)? else {
            return None;
        };
        let decisions = self.decisions.get(&branch.name).map_or(0, Vec::len);
        let update = self.latest_successful_update(&branch.name);
        let is_refitted = update.is_some_and(|(update, _)| update.earlier_decisions == decisions);
        (!is_refitted).then_some(reason)
    }

    /// The check that stopped an Accept of `branch`, until an update or a revision has dealt with it.
    pub fn check_to_repair(&self, branch: &Branch) -> Option<&Check> {
        if let Some(Decision::Stopped { failed_check, .. }) = self.decision(branch) {
            return failed_check.as_deref();
        }

        self.failed_update(branch)?;
        let update = self.updates_of(&branch.name).next()?.update()?;
        match &update.obstacle {
            Obstacle::FailedCheck(check) if !update.is_automatic => Some(check),
            _ => None,
        }
    }

    /// The results of the updates whose work an Accept may merge.
    pub fn update_results(&self) -> Vec<&AttemptResult> {
        let of_dependencies = self
            .last_attempts()
            .filter(|(task, _)| self.follow_up_of(task).is_none())
            .filter_map(|(_, attempt)| attempt.result())
            .filter(|result| result.merge_commit.is_some());
        let of_branches = self
            .branches()
            .into_iter()
            .filter_map(|branch| self.latest_successful_update(&branch.name))
            .map(|(_, result)| result);
        of_dependencies.chain(of_branches).collect()
    }

    /// Whether its worker is of a kind that can finish a merge.
    pub fn can_be_updated(&self) -> bool {
        let calls = self.attempts().filter(|call| !call.start.builtin_step);
        calls
            .max_by_key(|call| call.started)
            .is_some_and(|call| call.start.kind.capabilities().can_finish_merge())
    }

    /// Whether it failed because the work that it comes after conflicts, which an update may mend.
    pub fn is_stopped_by_dependencies(&self) -> bool {
        let has_failed = self.outcome().is_some_and(|end| !end.cause.is_empty());
        let met_conflict = self
            .last_attempts()
            .filter_map(|(_, attempt)| attempt.result())
            .any(|result| result.dependency_conflict.is_some());
        has_failed && met_conflict && self.follow_ups.is_empty() && self.can_be_updated()
    }

    /// How many attempts an update may use that the user has not asked for: those that are left
    /// since the user last asked for something. Of the first work, the task with the most counts.
    pub fn automatic_update_attempts(&self) -> u32 {
        let Some(setup) = &self.setup else { return 0 };
        if !self.can_be_updated() || self.stopping.is_some() {
            return 0;
        }

        let is_automatic = |one: &Reopening| one.update().is_some_and(|update| update.is_automatic);
        let (first_work, since) = match self.follow_ups.iter().rposition(|one| !is_automatic(one)) {
            Some(asked) => (0, &self.follow_ups[asked..]),
            None => {
                let tasks = self.tasks.keys();
                let own = tasks.filter(|task| self.follow_up_of(task).is_none());
                let most = own.map(|task| self.counted_calls(task)).max();
                (most.unwrap_or(0), &self.follow_ups[..])
            }
        };

        // One that never called the worker counts too, or it could be asked for without end.
        let later = since.iter().map(|one| self.counted_calls(&one.task).max(1));
        setup
            .attempts
            .saturating_sub(first_work + later.sum::<u32>())
    }

    fn counted_calls(&self, task: &str) -> u32 {
        let is_done = |call: &Attempt| {
            call.result().is_some_and(|result| {
                result.verdict == Verdict::Succeeded && result.report.questions.is_empty()
            })
        };
        let attempts = self
            .tasks
            .get(task)
            .into_iter()
            .flat_map(|task| &task.attempts);
        attempts
            .filter(|call| !call.start.builtin_step && (is_done(call) || call.counts_as_failure()))
            .count() as u32
    }

    /// The updates of `branch` since it was last revised, newest first.
    fn updates_of(&self, branch: &str) -> impl Iterator<Item = &Reopening> {
        self.follow_ups
            .iter()
            .rev()
            .filter(move |one| one.branch_name() == Some(branch))
            .take_while(|one| one.update().is_some())
    }

    fn latest_successful_update(&self, branch: &str) -> Option<(&Reopening, &AttemptResult)> {
        self.updates_of(branch)
            .find_map(|one| match self.task_state(&one.task) {
                TaskState::Done(result) => Some((one, result)),
                _ => None,
            })
    }
}
