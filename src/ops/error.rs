//! Why an operation was not carried out.

use std::path::PathBuf;

use crate::base::diagnostic::Diagnostic;
use crate::base::error::Error;
use crate::git::GitError;
use crate::landing::Candidate;
use crate::model::config;
use crate::model::stored::{Key, State};
use crate::publish::LockedRecords;

pub type OpsResult<T> = Result<T, OpsError>;

/// Why an operation was not carried out. Each message says what to do next.
#[derive(Debug, thiserror::Error)]
pub enum OpsError {
    #[error("there is no worker `{name}`; {help}")]
    UnknownWorker { name: String, help: String },
    #[error("there is no default worker; name one: {help}")]
    NoDefaultWorker { help: String },
    #[error(
        "this could reach the shell worker `{worker}`, which is closed to MCP clients; use another \
         worker, or ask the user, who can set `allow_shell = true` under [mcp] in {}",
        config::FILE_NAME
    )]
    ShellNotAllowed { worker: String },

    #[error("{message}; {help}")]
    InvalidOption { message: String, help: String },
    #[error("`{name}` cannot run until its error is fixed")]
    InvalidItem {
        name: String,
        diagnostics: Vec<Diagnostic>,
    },
    #[error("`{name}` is not queued: it is {state}; `fbatch retry {name}` queues it again")]
    NotQueued { name: String, state: State },
    #[error("only the archive knows {0}; paste it from there into the inbox, then retry")]
    OnlyInArchive(Key),
    #[error("“{title}” has not finished, so there is nothing to retry")]
    NotFinished { title: String },
    #[error("its last run cannot be archived: {}", reasons.join("; "))]
    NotArchived { reasons: Vec<String> },
    /// The operation can succeed once worktrees have been closed, without the records lock.
    #[error("the worktree of its last run is still being closed; try again")]
    WorktreeNotClosed,
    /// The operation can succeed once other work has finished, and been archived.
    #[error("its update waits for earlier work; try again")]
    UpdateMustWait,
    /// `item` is a key, or a title in quotes.
    #[error("{item} has finished already")]
    AlreadyFinished { item: String },

    /// A revision can begin once the update has ended.
    #[error(
        "the branch of “{title}” is being updated; wait with `fbatch wait {key}`, or stop that with `fbatch cancel {key}`"
    )]
    BeingUpdated { title: String, key: Key },
    #[error("“{title}” has completed, so its revision needs a note that says what to change")]
    EmptyNote { title: String },
    #[error("“{title}” has changed meanwhile; look at it again")]
    ChangedMeanwhile { title: String },

    #[error("`{name}` has no open question")]
    NoQuestion { name: String },
    #[error("`{name}` has several open questions; name one: {}", ids.join(", "))]
    SeveralQuestions { name: String, ids: Vec<String> },
    #[error("no open question has the id `{id}`; `fbatch answer --list` shows them")]
    QuestionNotOpen { id: String },
    #[error("`{given}` is none of the options: {}", options.join("; "))]
    UnknownOption { given: String, options: Vec<String> },
    #[error("the answer is empty")]
    EmptyAnswer,

    #[error("no branch of `{name}` waits for a decision; see `fbatch show {key}`")]
    NoUndecidedBranch { name: String, key: Key },
    #[error("`{name}` has several branches; name one: {}", branches.join(", "))]
    SeveralBranches { name: String, branches: Vec<String> },
    /// Another process made a decision while this one waited.
    #[error("{branch} was decided meanwhile; see `fbatch show {key}`")]
    AlreadyDecided { branch: String, key: Key },
    #[error("{0} has nothing left to decide")]
    NothingToDecide(Key),
    #[error("the project is no longer in a git repository")]
    NotInRepository,

    #[error("no one lesson has the id `{id}`; `fbatch promote` lists them")]
    UnknownLesson { id: String },

    #[error("{} is not empty; give the demo a new folder", .0.display())]
    DemoDirNotEmpty(PathBuf),

    /// The entry is queued, so the caller must not queue it again.
    #[error("`{id}` is queued and waits for `fbatch run`: {source}")]
    RunnerNotStarted { id: String, source: Error },

    #[error(transparent)]
    Other(#[from] Error),
}

impl OpsError {
    /// Why a finished job is still not archived, after a try that met `source_errors`.
    pub(super) fn not_archived(records: &LockedRecords, source_errors: &[Error]) -> Self {
        if records.has_worktrees_to_close() {
            return Self::WorktreeNotClosed;
        }
        Self::NotArchived {
            reasons: source_errors.iter().map(Error::to_string).collect(),
        }
    }

    pub(super) fn already_decided(candidate: &Candidate) -> Self {
        Self::AlreadyDecided {
            branch: candidate.id.name.clone(),
            key: candidate.id.key.clone(),
        }
    }
}

impl From<GitError> for OpsError {
    fn from(error: GitError) -> Self {
        Self::Other(error.into())
    }
}

impl From<OpsError> for Error {
    fn from(error: OpsError) -> Self {
        match error {
            OpsError::Other(error) => error,

            OpsError::UnknownWorker { .. }
            | OpsError::NoDefaultWorker { .. }
            | OpsError::InvalidOption { .. }
            | OpsError::NotQueued { .. }
            | OpsError::NoQuestion { .. }
            | OpsError::SeveralQuestions { .. }
            | OpsError::UnknownOption { .. }
            | OpsError::EmptyAnswer
            | OpsError::EmptyNote { .. }
            | OpsError::DemoDirNotEmpty(_)
            | OpsError::SeveralBranches { .. } => Self::usage(error),

            OpsError::ShellNotAllowed { .. }
            | OpsError::InvalidItem { .. }
            | OpsError::OnlyInArchive(_)
            | OpsError::NotFinished { .. }
            | OpsError::NotArchived { .. }
            | OpsError::WorktreeNotClosed
            | OpsError::UpdateMustWait
            | OpsError::AlreadyFinished { .. }
            | OpsError::BeingUpdated { .. }
            | OpsError::ChangedMeanwhile { .. }
            | OpsError::QuestionNotOpen { .. }
            | OpsError::NoUndecidedBranch { .. }
            | OpsError::AlreadyDecided { .. }
            | OpsError::NothingToDecide(_)
            | OpsError::NotInRepository
            | OpsError::UnknownLesson { .. }
            | OpsError::RunnerNotStarted { .. } => Self::refused(error),
        }
    }
}
