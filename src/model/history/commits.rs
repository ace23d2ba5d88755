//! What is waiting to be committed to git.

use serde::{Deserialize, Serialize};

use crate::model::stored::FileEdit;

/// How far git is behind the ledger. Positions are byte offsets in the ledger.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommitState {
    /// The position of the newest event that needs a commit and has had none.
    pub pending: Option<u64>,
    /// Why the last try made no commit.
    pub error: Option<String>,
    /// The user's files that await a commit, each with the position at which it was recorded.
    pub edits: Vec<(u64, FileEdit)>,
}

impl CommitState {
    pub(super) fn add_edits<'a>(
        &mut self,
        position: u64,
        edits: impl IntoIterator<Item = &'a FileEdit>,
    ) {
        self.edits
            .extend(edits.into_iter().map(|edit| (position, edit.clone())));
    }

    /// Forgets all that was waiting up to the position `through`.
    pub(super) fn mark_committed(&mut self, through: u64) {
        self.error = None;
        self.pending = self.pending.filter(|position| *position > through);
        self.edits.retain(|(position, _)| *position > through);
    }
}
