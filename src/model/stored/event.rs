//! The records of the ledger.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    AttemptResult, AttemptStart, Decision, EarlierWork, FollowUp, Item, JobSetup, Key, MergeIntent,
    Outage, Outcome, Rehearsal, Session, StopCause, TaskId, Verdict, is_default,
};
use crate::model::fingerprint::Fingerprint;

/// One line of the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub at: Timestamp,
    pub event: Event,
}

/// Something that happened. An event with a `key` concerns the newest job of that item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// Items that `completed.md` holds, and that this ledger has not seen complete.
    Imported {
        keys: Vec<Key>,
        /// The `id` option of those that have one.
        #[serde(default, skip_serializing_if = "is_default")]
        ids: BTreeMap<Key, String>,
        #[serde(default, skip_serializing_if = "is_default")]
        entries: BTreeMap<Key, ImportedEntry>,
    },
    /// A new run begins. It has a new budget, unless it continues the day of a full run.
    RunOpened { run: String, ends: Timestamp },
    /// The pages of the run before the open one have had their last rewrite.
    RunClosed,
    /// The item was queued by `add` or a retry, so it need not settle and may have completed
    /// before.
    Queued {
        item: Arc<Item>,
        #[serde(default, skip_serializing_if = "is_default")]
        note: String,
        /// What its earlier job learned.
        #[serde(default, skip_serializing_if = "is_default")]
        lessons: Vec<String>,
        /// With `each`: the files that its earlier jobs have done.
        #[serde(default, skip_serializing_if = "is_default")]
        done: Vec<String>,
    },
    /// Work on a job begins.
    Opened {
        item: Arc<Item>,
        #[serde(rename = "place")]
        setup: JobSetup,
    },
    /// An attempt begins. Its supervisor holds the task's claim.
    Started {
        key: Key,
        task: TaskId,
        start: AttemptStart,
    },
    /// The running attempt's agent has named its session.
    Session {
        key: Key,
        task: TaskId,
        session: Session,
    },
    /// An attempt is over.
    Ended {
        key: Key,
        task: TaskId,
        #[serde(rename = "ending")]
        result: Box<AttemptResult>,
    },
    /// The job must start no more attempts, and end those that run.
    Stopping { key: Key, cause: StopCause },
    /// The job is over, and waits to be archived.
    Finished { key: Key, outcome: Outcome },
    /// A job that has been archived gets one more task. Its text stays out of its source.
    Reopened {
        item: Arc<Item>,
        setup: JobSetup,
        follow_up: Box<FollowUp>,
        earlier: Box<EarlierWork>,
    },
    /// The worker of a job that was just queued may merge the conflicting work that it comes after.
    DependencyUpdateAllowed { key: Key },
    /// These are about to be archived, so a second try must first search the archive for them.
    /// `edits` are about to be made, and a second try could not tell that they may be committed.
    #[serde(rename = "filing")]
    Archiving {
        keys: Vec<Key>,
        #[serde(default, skip_serializing_if = "is_default")]
        edits: Vec<FileEdit>,
    },
    /// These are archived, and gone from their source. `edits` are the user's files that may be
    /// committed with them.
    #[serde(rename = "filed")]
    Archived {
        keys: Vec<Key>,
        #[serde(default, skip_serializing_if = "is_default")]
        edits: Vec<FileEdit>,
        /// Those that a git stash holds. Their return is no request to run them again.
        #[serde(default, skip_serializing_if = "is_default")]
        stashed: Vec<Key>,
    },
    /// A completed entry is back in the inbox and must be taken out again.
    #[serde(rename = "returned")]
    Reappeared { key: Key },
    /// A deleted file is back as it was at the position `since`, so it may hold entries that were
    /// archived later.
    Restored { path: String, since: u64 },
    /// An attempt saw a cleanup such as `git clean`, and these files are not the ones that it began
    /// with. An archive may have lost entries.
    #[serde(rename = "swept")]
    FilesDeleted { paths: Vec<String> },
    /// The archives have again what the cleanups up to the position `through` deleted.
    #[serde(rename = "mended")]
    ArchivesRebuilt { through: u64 },
    /// A retry has put the item's text in another section, where it is another item.
    Moved { key: Key },
    /// The item stands here in its source: it has moved, or another item has the same words. A
    /// finished entry is archived with this text.
    Seen { item: Arc<Item> },
    /// The user answered the question with this id.
    Answered { question: String, answer: String },
    /// A check ran on merged work, which has this work digest.
    Checked {
        digest: String,
        command: Vec<String>,
        passed: bool,
    },
    /// The user's branch is about to move.
    Merging(MergeIntent),
    /// That merge has its decisions recorded, or has changed nothing.
    MergeEnded,
    /// A branch was accepted or rejected.
    Decided {
        key: Key,
        #[serde(rename = "round")]
        job_number: u32,
        branch: String,
        decision: Decision,
    },
    /// The user took a job off "Needs you".
    Dismissed {
        key: Key,
        #[serde(rename = "round")]
        job_number: u32,
    },
    /// The waiting branches were merged and checked together, away from the user's branch.
    Rehearsed(Rehearsal),
    /// The lesson with this id was copied to the rules.
    Promoted { lesson: String },
    /// A worker cannot work on any machine, as when several items in a row fail alike. It is
    /// paused, and those failures do not count.
    #[serde(rename = "tripped")]
    CircuitOpened { worker: String, outage: Outage },
    /// The user paused one worker, or the whole queue.
    Paused { worker: Option<String> },
    /// Ends the pauses of one worker or of all, and with `timed` also those that would end by
    /// themselves.
    Resumed { worker: Option<String>, timed: bool },
    /// Runners must read the configuration again.
    Reload,
    /// Runners start nothing more and exit; with `now` they stop their attempts.
    Stop { now: bool },
    /// A line for the summary about the run itself, such as a restart.
    Notice { text: String },
    /// The result of a command or a tick, for the summary.
    #[serde(rename = "receipt")]
    ActionLog { text: String },
    /// All that the ledger held up to `through` is committed, or never will be.
    Committed { through: u64 },
    /// Why results are not committed.
    Uncommitted { reason: String },
}

/// What an archive says of an imported item, besides its key and its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportedEntry {
    pub slug: String,
    /// `None` for a design.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: Option<Fingerprint>,
}

/// A file that is committed only while it still has this content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileEdit {
    pub path: String,
    /// The fingerprint of its content.
    pub digest: String,
}

impl Event {
    /// Whether it can change the readiness or the outcome only of its own [item](Self::keys), and
    /// of those that come after it.
    pub fn affects_only_its_item(&self) -> bool {
        match self {
            Self::Ended { result, .. } => {
                result.pause.is_none() && !matches!(result.verdict, Verdict::Unavailable(_))
            }
            Self::Opened { .. }
            | Self::Started { .. }
            | Self::Session { .. }
            | Self::Finished { .. } => true,
            _ => false,
        }
    }

    /// The items that it concerns.
    pub fn keys(&self) -> &[Key] {
        match self {
            Self::Queued { item, .. }
            | Self::Opened { item, .. }
            | Self::Reopened { item, .. }
            | Self::Seen { item } => std::slice::from_ref(&item.key),
            Self::Started { key, .. }
            | Self::Session { key, .. }
            | Self::Ended { key, .. }
            | Self::DependencyUpdateAllowed { key }
            | Self::Stopping { key, .. }
            | Self::Finished { key, .. }
            | Self::Reappeared { key }
            | Self::Moved { key }
            | Self::Decided { key, .. }
            | Self::Dismissed { key, .. } => std::slice::from_ref(key),
            Self::Archiving { keys, .. } | Self::Archived { keys, .. } => keys,
            _ => &[],
        }
    }
}
