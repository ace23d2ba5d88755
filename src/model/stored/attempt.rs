//! How one attempt ended. What a worker claims ([`Report`]) is kept apart from what fbatch saw (the rest).

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FileEdit;
use crate::base::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptResult {
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Report,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Cost,
    /// The first lines of the answer after a success; the last lines of output otherwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub excerpt: String,
    /// It left its `output.md` empty.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "blank")]
    pub output_is_empty: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: Option<Check>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub branch: Option<Branch>,
    /// Files in the task's folder, other than fbatch's own, by their paths from the job's folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifacts: Vec<Artifact>,
    /// A pause that the worker needs although this attempt counts, as when it has begun to use paid overage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause: Option<Outage>,
    /// The agent's version, if its events give it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// With `each`: the files that it changed in place, as it left them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edits: Vec<FileEdit>,
    /// Files that it changed, and that already held work of the person's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_out: Vec<String>,
    /// Branches that have gone into `branch`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "gathered")]
    pub combined_branches: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub finding: Option<Box<Finding>>,
    /// Time awake, in milliseconds.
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
            branch: None,
            artifacts: Vec::new(),
            pause: None,
            version: None,
            edits: Vec::new(),
            left_out: Vec::new(),
            combined_branches: Vec::new(),
            finding: None,
            elapsed_ms: 0,
            cpu_ms: 0,
            peak_memory_kib: 0,
        }
    }
}

impl AttemptResult {
    /// Whether the worker says that `file` is done, and no check says otherwise.
    pub fn has_processed(&self, file: &str) -> bool {
        let Report {
            processed, errors, ..
        } = &self.report;
        let claimed = processed.iter().any(|done| done == file)
            && errors.iter().all(|error| error.file != file);
        claimed && self.check.as_ref().is_none_or(Check::passed)
    }

    /// The edits that may be committed: none that a failure may have left half made.
    pub fn committable_edits(&self) -> impl Iterator<Item = &FileEdit> {
        let has_error = |edit: &FileEdit| {
            self.report
                .errors
                .iter()
                .any(|error| error.file == edit.path)
        };
        let is_whole =
            move |edit: &FileEdit| self.verdict == Verdict::Succeeded && !has_error(edit);
        self.edits
            .iter()
            .filter(move |edit| is_whole(edit) || self.has_processed(&edit.path))
    }
}

/// What a chore of fbatch's found when it examined a worker's work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    /// Why the work must go back to the worker.
    pub objection: Option<String>,
    /// The work's own conclusion.
    #[serde(rename = "words")]
    pub conclusion: String,
    /// The page that tells of sound work, in its lane's folder.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The work is done, unless the report holds questions.
    Succeeded,
    /// Counts against `attempts`.
    Failed { cause: String },
    /// Fails the task at once: another attempt would pay for the same work again, or could only end the same way.
    #[serde(rename = "hopeless")]
    Fatal { cause: String },
    /// The worker's fault, not the item's. Pauses the worker and does not count.
    Unavailable(Outage),
    /// Stopped on request. Does not count.
    Stopped,
    /// Stopped by the money that was left for it. Does not count.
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
    /// A failure of the given kind.
    pub fn failed_as(_kind: FailureKind, cause: impl Into<String>) -> Self {
        Self::failed(cause)
    }

    /// The kind of failure, if the attempt failed.
    pub fn failure_kind(&self) -> Option<FailureKind> {
        self.failure().map(FailureKind::of_first_release)
    }

    pub fn failed(cause: impl Into<String>) -> Self {
        Self::Failed {
            cause: cause.into(),
        }
    }

    /// Why the attempt failed, if it did.
    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failed { cause } | Self::Fatal { cause } => Some(cause),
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
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PausedUntil {
    #[serde(rename = "at")]
    Time(Timestamp),
    /// By itself, at a time nobody gave: fbatch backs off.
    #[serde(rename = "sometime")]
    Unknown,
    /// Only when a person acts: a lost login, no credit, a missing program.
    #[serde(rename = "by_person")]
    UserResumes,
}

/// What a worker may write to `FBATCH_RESULT`. Every field is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Report {
    /// A few lines for the morning's summary.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: String,
    /// What a later attempt should know.
    #[serde(skip_serializing_if = "is_default")]
    pub lessons: Vec<String>,
    /// What this attempt cost.
    #[serde(skip_serializing_if = "is_default")]
    pub cost_usd: Option<f64>,
    /// With exit status 75: how long to pause the worker.
    #[serde(skip_serializing_if = "is_default")]
    pub retry_after_s: Option<f64>,
    /// What the person must decide before the item can go on.
    #[serde(skip_serializing_if = "is_default")]
    pub questions: Vec<Question>,
    /// With `each`: the files that are done.
    #[serde(skip_serializing_if = "is_default")]
    pub processed: Vec<String>,
    /// With `each`: what was changed.
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<Change>,
    /// With `each`: the files that could not be done.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: Vec<FileError>,
    /// Further fields, which a recipe may ask for.
    #[serde(flatten)]
    pub extra: BTreeMap<String, serde_json::Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Question {
    pub question: String,
    pub options: Vec<String>,
    /// With `each`: the file it is about.
    #[serde(skip_serializing_if = "is_default")]
    pub file: String,
}

impl Question {
    /// The same for the same words and options, whichever item or file asks.
    pub fn id(&self) -> String {
        let mut parts: Vec<String> = self
            .options
            .iter()
            .map(|option| text::one_line(option).to_lowercase())
            .collect();
        parts.sort();
        parts.push(text::one_line(&self.question).to_lowercase());
        text::digest(&parts.iter().map(String::as_str).collect::<Vec<_>>())[..8].to_owned()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Change {
    pub file: String,
    pub change: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FileError {
    pub file: String,
    pub error: String,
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
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: Option<u64>,
}

/// An agent's conversation, with the running totals it last reported, since a resumed one counts on from them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    pub id: String,
    pub total_usd: f64,
    pub total_tokens: u64,
}

/// A check that fbatch ran itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: Vec<String>,
    /// `None` if a signal or a timeout ended it.
    pub exit_status: Option<i32>,
    /// The end of its output, if it failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: String,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    /// Relative to the folder that holds it.
    pub path: String,
    pub bytes: u64,
    /// Over `max_artifact_mb`, so kept on disk and out of git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oversized: bool,
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
