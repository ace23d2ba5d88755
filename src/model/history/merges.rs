//! What merges need to know: which work has passed a check, and which merge is under way.

use serde::{Deserialize, Serialize};

use super::{History, Job};
use crate::model::stored::{Key, MergeIntent};

/// Enough for every step of a long night's rehearsals. An older result costs one more check.
const MAX_PASSES_KEPT: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct MergeState {
    /// Each a work digest and a command, oldest first.
    passes: Vec<(String, Vec<String>)>,
    pub intent: Option<MergeIntent>,
}

impl MergeState {
    pub fn record_check(&mut self, digest: &str, command: &[String], passed: bool) {
        let pass = (digest.to_owned(), command.to_vec());
        self.passes.retain(|earlier| *earlier != pass);
        if passed {
            self.passes.push(pass);
        }
        if self.passes.len() > MAX_PASSES_KEPT {
            self.passes.remove(0);
        }
    }
}

impl History {
    /// Whether `command` passed when it last ran on the work with this `digest`.
    pub fn has_passed(&self, digest: &str, command: &[String]) -> bool {
        let mut passes = self.merges.passes.iter();
        passes.any(|pass| pass.0 == digest && pass.1 == command)
    }

    /// The merge that has begun to move its target, and has not recorded its end.
    pub fn merge_intent(&self) -> Option<&MergeIntent> {
        self.merges.intent.as_ref()
    }

    /// Whether a branch of the item is part of [`Self::merge_intent`].
    pub fn is_being_merged(&self, key: &Key) -> bool {
        self.merge_intent()
            .is_some_and(|intent| intent.branches.iter().any(|branch| branch.id.key == *key))
    }

    /// Tells the jobs whose work a branch that is still open may hold. Its merge must know whether
    /// they were accepted or rejected, so they are kept in full.
    pub(super) fn may_be_held_by_open_branch(&self) -> impl Fn(&Job) -> bool {
        let mut latest_start = None;
        let mut fitted_to = Vec::new();
        for job in self.jobs() {
            if job.end.is_some() && job.undecided_branches().is_empty() {
                continue;
            }
            if !job.item.options.after.is_empty() {
                let start = job.attempts().map(|attempt| attempt.started).min();
                latest_start = latest_start.max(start);
            }
            let updates = job.follow_ups().iter().filter_map(|one| one.update());
            fitted_to.extend(updates.flat_map(|update| &update.depends_on));
        }

        move |job| {
            let is_earlier = latest_start.is_some_and(|start| job.created <= start);
            let mut branches = job.branches().into_iter();
            branches.any(|branch| is_earlier || fitted_to.contains(&&branch.name))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_holds_for_its_command_until_a_failure_or_many_later_passes() {
        let test = ["test".to_owned()];
        let mut history = History::default();

        history.merges.record_check("a", &test, true);
        history.merges.record_check("b", &test, true);
        history.merges.record_check("b", &test, false);
        assert!(history.has_passed("a", &test));
        assert!(!history.has_passed("a", &["lint".to_owned()]));
        assert!(!history.has_passed("b", &test));

        for number in 0..MAX_PASSES_KEPT {
            history
                .merges
                .record_check(&number.to_string(), &test, true);
        }
        assert!(!history.has_passed("a", &test));
        assert!(history.has_passed("0", &test));
    }
}
