//! More work on a job that had finished: a revision or an update.

use serde::{Deserialize, Serialize};

use super::{Branch, Check, is_default};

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
    Revise { note: String },
    /// The branch does not fit with other work.
    Update(Update),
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
#[derive(Clone, Debug, PartialEq)]
pub struct Resolution {
    /// See [`Update::onto`].
    pub onto: String,
    /// `onto` with the branch's work in it.
    pub commit: String,
    /// See [`Update::depends_on`].
    pub depends_on: Vec<String>,
}
