//! The lines of the ledger. They are stored for good: add variants and defaulted fields, and change nothing else.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    AttemptResult, AttemptStart, Decision, Item, JobSetup, Key, Outage, Outcome, Session,
    StopCause, TaskId, Verdict, is_default,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub at: Timestamp,
    pub event: Event,
}

/// An event with a `key` concerns the newest job of that item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// Items that `completed.md` held when the ledger was made.
    Imported {
        keys: Vec<Key>,
        /// The `id` option of those that have one.
        #[serde(default, skip_serializing_if = "is_default")]
        ids: BTreeMap<Key, String>,
    },
    RunOpened {
        run: String,
        ends: Timestamp,
    },
    /// The pages of the run before the open one have had their last rewrite.
    RunClosed,
    /// Asked for by `add` or a retry, so it need not settle and may have completed before.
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
    Opened {
        item: Arc<Item>,
        #[serde(rename = "place")]
        setup: JobSetup,
    },
    Started {
        key: Key,
        task: TaskId,
        start: AttemptStart,
    },
    Session {
        key: Key,
        task: TaskId,
        session: Session,
    },
    Ended {
        key: Key,
        task: TaskId,
        #[serde(rename = "ending")]
        result: Box<AttemptResult>,
    },
    Stopping {
        key: Key,
        cause: StopCause,
    },
    Finished {
        key: Key,
        outcome: Outcome,
    },
    /// These are about to be archived, so a second try must first look for them in the archive.
    /// `edits` are about to be made, and a second try could no longer tell that they may be committed.
    #[serde(rename = "filing")]
    Archiving {
        keys: Vec<Key>,
        #[serde(default, skip_serializing_if = "is_default")]
        edits: Vec<FileEdit>,
    },
    /// Archived, and gone from their source. `edits` are the person's files that may be committed with them.
    #[serde(rename = "filed")]
    Archived {
        keys: Vec<Key>,
        #[serde(default, skip_serializing_if = "is_default")]
        edits: Vec<FileEdit>,
    },
    /// A completed entry is back in the inbox and must be taken out again.
    #[serde(rename = "returned")]
    Reappeared {
        key: Key,
    },
    /// A deleted file is back as it was at the position `since`, and so may hold entries that were filed later.
    Restored {
        path: String,
        since: u64,
    },
    /// An attempt saw a sweep, and these files are not the ones it began with. An archive may have lost entries.
    #[serde(rename = "swept")]
    FilesDeleted {
        paths: Vec<String>,
    },
    /// The archives have what the sweeps up to the position `through` took.
    #[serde(rename = "mended")]
    ArchivesRebuilt {
        through: u64,
    },
    /// A retry has put the item's text in another section, where it is another item.
    Moved {
        key: Key,
    },
    Answered {
        question: String,
        answer: String,
    },
    Decided {
        key: Key,
        #[serde(rename = "round")]
        job_number: u32,
        branch: String,
        decision: Decision,
    },
    Dismissed {
        key: Key,
        #[serde(rename = "round")]
        job_number: u32,
    },
    Promoted {
        lesson: String,
    },
    /// The failures in a worker's streak were the worker's fault.
    #[serde(rename = "tripped")]
    CircuitOpened {
        worker: String,
        outage: Outage,
    },
    /// By a person: one worker, or the whole queue.
    Paused {
        worker: Option<String>,
    },
    /// Ends pauses: those of one worker or of all, and with `timed` also those that would end by themselves.
    Resumed {
        worker: Option<String>,
        timed: bool,
    },
    /// Runners take up the configuration as it is now.
    Reload,
    /// Runners start nothing more and exit; with `now` they stop their attempts.
    Stop {
        now: bool,
    },
    /// Something for the summary's account of the night.
    Notice {
        text: String,
    },
    /// What came of something that the person asked for.
    #[serde(rename = "receipt")]
    ActionLog {
        text: String,
    },
    /// All that the ledger held up to `through` is committed, or never will be.
    Committed {
        through: u64,
    },
    /// Why results are not committed.
    Uncommitted {
        reason: String,
    },
}

/// A file that is committed only while it still has this content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileEdit {
    pub path: String,
    /// Its [`crate::fs::fingerprint`].
    pub digest: String,
}

impl Event {
    /// Whether it can change the hold or the outcome only of its own [item](Self::keys), and of those that come after it.
    pub fn affects_only_its_item(&self) -> bool {
        match self {
            Self::Ended { result: ending, .. } => {
                ending.pause.is_none() && !matches!(ending.verdict, Verdict::Unavailable(_))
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
            Self::Queued { item, .. } | Self::Opened { item, .. } => {
                std::slice::from_ref(&item.key)
            }
            Self::Started { key, .. }
            | Self::Session { key, .. }
            | Self::Ended { key, .. }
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
