//! The result of an attempt. What the worker claims is in its [`Report`]; the rest is what fbatch
//! saw for itself.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Evidence, FileEdit, Report, is_default};
use crate::base::time;

/// All that is recorded when an attempt ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptResult {
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Report,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Cost,
    /// The first lines of the answer after a success; the failing lines otherwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub excerpt: String,
    /// It left its `output.md` empty.
    #[serde(rename = "blank", default, skip_serializing_if = "is_default")]
    pub output_is_empty: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: Option<Check>,
    /// What else fbatch established about the work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Vec<Evidence>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub branch: Option<Branch>,
    /// Files in the task's folder, other than fbatch's own, by their paths from the job's folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifacts: Vec<Artifact>,
    /// A pause that the worker needs although this attempt counts, as when it has begun to use paid
    /// overage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause: Option<Outage>,
    /// The agent's version, if its events give it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// With `each`: the files that it changed in place, as it left them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edits: Vec<FileEdit>,
    /// Files that it changed, and that already held uncommitted work of the user.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_out: Vec<String>,
    /// Branches that have gone into `branch`.
    #[serde(rename = "gathered", default, skip_serializing_if = "is_default")]
    pub combined_branches: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub finding: Option<Box<StepFinding>>,
    /// The result of an update that has succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub merge_commit: Option<String>,
    /// Why the worker was not called.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependency_conflict: Option<Box<DependencyConflict>>,
    /// Not counting time that the machine slept.
    #[serde(default)]
    pub elapsed_ms: u64,
    #[serde(default)]
    pub cpu_ms: u64,
    #[serde(default)]
    pub peak_memory_kib: u64,
}

impl From<Verdict> for AttemptResult {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            report: Report::default(),
            cost: Cost::default(),
            excerpt: String::new(),
            output_is_empty: false,
            check: None,
            evidence: Vec::new(),
            branch: None,
            artifacts: Vec::new(),
            pause: None,
            version: None,
            edits: Vec::new(),
            left_out: Vec::new(),
            combined_branches: Vec::new(),
            finding: None,
            merge_commit: None,
            dependency_conflict: None,
            elapsed_ms: 0,
            cpu_ms: 0,
            peak_memory_kib: 0,
        }
    }
}

impl AttemptResult {
    /// The conflict that it has left to an update, after which its task is tried again.
    pub fn deferred_conflict(&self) -> Option<&DependencyConflict> {
        let conflict = self.dependency_conflict.as_deref();
        conflict.filter(|_| self.verdict == Verdict::Stopped)
    }

    /// Whether the worker says that `file` is done, and no check says otherwise.
    pub fn has_processed(&self, file: &str) -> bool {
        let claimed = self.report.processed.iter().any(|done| done == file)
            && !self.report.has_error_for(file);
        claimed && self.check.as_ref().is_none_or(Check::passed)
    }

    /// The edits that may be committed: none that a failure may have left half made.
    pub fn committable_edits(&self) -> impl Iterator<Item = &FileEdit> {
        let succeeded = self.verdict == Verdict::Succeeded;
        self.edits.iter().filter(move |edit| {
            (succeeded && !self.report.has_error_for(&edit.path)) || self.has_processed(&edit.path)
        })
    }
}

/// Work that an item comes after, and that git cannot merge with the rest of what it starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DependencyConflict {
    /// The user's commit, with the work that could be merged.
    pub onto: String,
    /// The work that could not.
    pub tip: String,
    pub files: Vec<String>,
}

/// What a built-in step found when it examined a worker's work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepFinding {
    /// Why the work must go back to the worker.
    pub objection: Option<String>,
    /// The work's own conclusion.
    #[serde(rename = "words")]
    pub conclusion: String,
    /// The page that describes valid work, in its iteration's folder.
    pub page: Option<String>,
    pub facts: Vec<String>,
    pub attention: Option<String>,
    pub notes: Vec<JournalNote>,
}

/// An event for a design's journal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JournalNote {
    pub kind: String,
    pub content: String,
    pub direction: Option<String>,
}

/// How an attempt ended, and whose fault that is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The work is done, unless the report holds questions.
    Succeeded,
    /// Counts against `attempts`.
    Failed {
        cause: String,
        /// `None` in the records of the first release. Read it with [`Verdict::failure_kind`].
        #[serde(default, skip_serializing_if = "is_default")]
        kind: Option<FailureKind>,
    },
    /// Fails the task at once: another attempt would pay for the same work again, or could only end
    /// the same way.
    #[serde(rename = "hopeless")]
    Fatal { cause: String },
    /// The worker's fault, not the item's. Pauses the worker and does not count.
    Unavailable(Outage),
    /// Stopped on request. Does not count.
    Stopped,
    /// Stopped because it used up its share of the budget. Does not count.
    OverBudget,
    /// Its supervisor died, as in a power cut.
    Lost,
}

/// The class of a failure, for code that treats some failures specially.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The worker ran past `timeout` or `idle_timeout`.
    TimedOut,
    /// The work lacks a file or a field that its recipe requires.
    UnmetRequirement,
    #[serde(other)]
    Other,
}

impl FailureKind {
    /// The kind of a failure whose record has none. The first release wrote only these texts.
    fn of_first_release(cause: &str) -> Self {
        if cause.starts_with("timed out") {
            Self::TimedOut
        } else if cause.starts_with("it did not deliver what the recipe asks") {
            Self::UnmetRequirement
        } else {
            Self::Other
        }
    }
}

impl Verdict {
    /// A failure of no particular kind.
    pub fn failed(cause: impl Into<String>) -> Self {
        Self::failed_as(FailureKind::Other, cause)
    }

    /// A failure of the given kind.
    pub fn failed_as(kind: FailureKind, cause: impl Into<String>) -> Self {
        Self::Failed {
            cause: cause.into(),
            kind: Some(kind),
        }
    }

    /// Why the attempt failed, if it did.
    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failed { cause, .. } | Self::Fatal { cause } => Some(cause),
            _ => None,
        }
    }

    /// The kind of failure, if the attempt failed.
    pub fn failure_kind(&self) -> Option<FailureKind> {
        match self {
            Self::Failed { cause, kind } => {
                Some(kind.unwrap_or_else(|| FailureKind::of_first_release(cause)))
            }
            Self::Fatal { .. } => Some(FailureKind::Other),
            _ => None,
        }
    }
}

/// Why a worker cannot work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub cause: String,
    #[serde(rename = "ends")]
    pub until: PausedUntil,
    /// With [`PausedUntil::UserResumes`]: the worker is tried again now and then, in case the cause
    /// has passed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub probed: bool,
    /// It is a usage limit or a rate limit, for which no item is to blame.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_limit: bool,
}

impl Outage {
    /// An outage after which it does no harm to try the worker again.
    pub fn new(cause: impl Into<String>, until: PausedUntil) -> Self {
        Self {
            cause: cause.into(),
            until,
            probed: until == PausedUntil::UserResumes,
            is_limit: false,
        }
    }

    /// An outage that only the user may end, since another try would go against their wishes, as
    /// by spending money that their settings forbid.
    pub fn until_resumed(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            until: PausedUntil::UserResumes,
            probed: false,
            is_limit: false,
        }
    }
}

/// When an outage ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PausedUntil {
    #[serde(rename = "at")]
    Time(Timestamp),
    /// By itself, at a time nobody gave: fbatch backs off.
    #[serde(rename = "sometime")]
    Unknown,
    /// Probably only when the user acts: a lost login, no credit, a missing program. `run` does not
    /// wait for it.
    #[serde(rename = "by_person")]
    UserResumes,
}

impl PausedUntil {
    /// The end of a limit that renews every `window`, and so cannot last longer than that.
    #[must_use]
    pub fn within(self, window: Duration, now: Timestamp) -> Self {
        match self {
            Self::Time(until) => Self::Time(until.min(time::saturating_add(now, window))),
            other => other,
        }
    }
}

/// What one attempt used. `None` is unknown, which is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    #[serde(skip_serializing_if = "is_default")]
    pub usd: Option<f64>,
    /// `usd` is what a subscription's work would have cost. It does not count toward a budget.
    #[serde(skip_serializing_if = "is_default")]
    pub estimate: bool,
    /// The agent showed that a subscription pays, within its plan or as overage. Without that, an
    /// estimate may be a bill.
    #[serde(skip_serializing_if = "is_default")]
    pub on_plan: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: Option<u64>,
}

/// An agent's conversation, with the running totals that it last reported. A resumed session counts
/// on from them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    pub id: String,
    pub total_usd: f64,
    pub total_tokens: u64,
}

/// A check that fbatch ran itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: Vec<String>,
    /// `None` if a signal or a timeout ended it.
    pub exit_status: Option<i32>,
    /// The lines of its output that show why, if it failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: String,
    /// The names of the first few tests that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_tests: Vec<String>,
    /// Whether it fails in the same way without the item's work. `None` if that is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fails_on_base: Option<bool>,
    /// If it does, the base's commit. That stays the same while only fbatch commits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub red_base: String,
}

impl Check {
    pub fn passed(&self) -> bool {
        self.exit_status == Some(0)
    }
}

/// Work that waits on a branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    pub name: String,
    /// The branch that Accept merges it into. `None` if HEAD was detached.
    pub target: Option<String>,
    /// The commit that the work started from.
    pub base: String,
    pub tip: String,
    pub files: usize,
    pub insertions: usize,
    pub deletions: usize,
}

/// A file that an attempt left in its folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    /// Relative to the folder that holds it.
    pub path: String,
    pub bytes: u64,
    /// Over `max_artifact_mb`, so kept on disk and out of git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oversized: bool,
}
