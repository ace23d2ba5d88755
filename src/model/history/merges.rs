//! What merges need to know: which work has passed a check, and which merge is under way.

use serde::{Deserialize, Serialize};

use super::History;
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
