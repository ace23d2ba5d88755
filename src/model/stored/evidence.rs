//! Evidence: what fbatch established about a result for itself, whatever the worker claims.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One fact about a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub kind: EvidenceKind,
    pub level: Level,
    /// One line of plain text. Paths and commands stand between backticks.
    pub message: String,
}

impl Evidence {
    /// A fact that supports the result.
    pub fn ok(kind: EvidenceKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            level: Level::Ok,
            message: message.into(),
        }
    }

    /// A fact that the user should know before accepting the result.
    pub fn warning(kind: EvidenceKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            level: Level::Warning,
            message: message.into(),
        }
    }

    pub fn is_warning(&self) -> bool {
        self.level == Level::Warning
    }

    /// Whether it keeps `merge = "auto"` from merging the branch.
    pub fn holds_merge(&self) -> bool {
        self.is_warning() && self.kind.bears_on_merge()
    }
}

/// Whether a fact supports a result, or casts doubt on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
}

/// What a piece of evidence is about. Later releases may add kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceKind {
    /// Whether the check passed.
    Check,
    /// Whether the check ran the branch's code, and not that of the user's checkout.
    CheckTarget,
    /// The branch changes what defines the check: its script, its configuration or CI.
    CheckChanged,
    /// The check failed on the branch merged with its target.
    MergedCheck,
    /// Whether the branch's new or changed tests fail without the rest of its change.
    NewTests,
    /// Whether the base's own tests pass on the new code.
    BaseTests,
    /// The branch removes, skips or changes tests.
    TestsChanged,
    /// The branch holds what looks like a secret.
    Secret,
    /// The branch holds the markers of an unresolved conflict.
    ConflictMarkers,
    /// The branch holds a very large file.
    LargeFile,
    /// The worker changed nothing.
    NoChange,
    /// The agent gave no report.
    NoReport,
    /// The agent reported that it had not finished, and then that it had.
    ReportsDisagree,
    /// The agent was refused a command or a tool.
    Refused,
    /// The user's checkout, branches or stash changed during the attempt.
    Outside,
    /// The worker made files that a branch cannot hold, and they are kept elsewhere.
    Kept,
    /// The worker changed a submodule.
    Submodule,
    /// The branch starts from another item's, which has a warning and is not merged.
    BuildsOn,
    /// An update has taken one side of a file's conflicts, and so has dropped the other's changes.
    OneSided,
    /// An update for a conflict has changed files that neither the item nor the conflict touches.
    UnrelatedChange,
    /// A revision left the work as it was.
    NotRevised,
    /// A kind from a later release.
    #[serde(other)]
    Other,
}

impl EvidenceKind {
    /// Whether a warning of this kind means that nothing may build on an update's result.
    pub fn doubts_update(self) -> bool {
        matches!(self, Self::OneSided | Self::UnrelatedChange)
    }

    /// Whether a warning of this kind bears on safety or on the worth of the check.
    fn bears_on_merge(self) -> bool {
        !matches!(
            self,
            Self::NoChange | Self::NoReport | Self::Refused | Self::Kept
        )
    }
}
