//! More work on a job that had finished: a revision or an update.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Branch, Check, Outcome, Session, is_default};

/// What a finished job is reopened for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FollowUp {
    pub request: FollowUpRequest,
    /// The branch that it concerns, as that stood beforehand.
    #[serde(default, skip_serializing_if = "is_default")]
    pub branch: Option<Branch>,
    /// How many attempts it may use.
    pub attempts: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FollowUpRequest {
    /// The user asks for more.
    Revise {
        note: String,
        /// The branch to work on, should it need one. It is new if [`FollowUp::branch`] is `None`.
        #[serde(default, skip_serializing_if = "is_default")]
        branch_name: Option<String>,
    },
    /// The branch does not fit with other work.
    Update(Update),
}

/// What a follow-up needs of the work before it, since the history may have only that job's summary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierWork {
    /// Oldest first.
    pub rounds: Vec<Round>,
    /// The worker that was called last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub worker: Option<String>,
    /// That worker's session.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<Session>,
    /// What counts against the item's budget so far.
    #[serde(default, skip_serializing_if = "is_default")]
    pub charged_usd: f64,
}

/// A job's first work, or one of its revisions, once that has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// What the user asked of a revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: String,
    pub finished: Timestamp,
    pub outcome: Outcome,
}

/// A request to fit a branch to other work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Update {
    /// The commit to fit it to: its target, perhaps with other waiting branches merged in.
    pub onto: String,
    /// The names of the waiting branches without which the result must not be used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<String>,
    pub obstacle: Obstacle,
    /// A rehearsal asks for it, and not the user.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_automatic: bool,
}

/// Why a branch cannot be merged as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Conflict { files: Vec<String> },
    FailedCheck(Check),
}

/// What an [`Update`] made of a branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolution {
    /// See [`Update::onto`].
    pub onto: String,
    /// `onto` with the branch's work in it.
    pub commit: String,
    /// See [`Update::depends_on`].
    pub depends_on: Vec<String>,
}
