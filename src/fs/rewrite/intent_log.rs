//! The durable record of each swap, from which any process can finish it.
//!
//! A swap has up to three files:
//!
//! - `ID.intent`: a line of JSON, then the text that the swap expects to displace.
//! - `ID.new`: the edited copy. After an exchange it is the displaced file.
//! - `ID.old`: the displaced file, where the filesystem has no exchange.
//!
//! The last two are hidden files beside the target if that is on another filesystem. The intent is
//! durable before either of them can hold the user's text.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{conflict, system};
use crate::base::encoding::Encoding;
use crate::base::error::{IfFound, IoContext, Result};
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::lock::FileLock;
use crate::fs::{dir, state_dir};
use crate::sys::files;
use crate::sys::metadata::FileId;

// The extensions of a swap's files.
const INTENT: &str = "intent";
const UNFINISHED_INTENT: &str = "part";
const STAGED: &str = "new";
const BACKUP: &str = "old";

/// Text whose intent is lost becomes a conflict copy of this name, in the root.
const SALVAGE_NAME: &str = "recovered.md";

/// Identifies a swap as `MICROSECONDS-KEY-PROCESS-COUNT`, so that swaps sort oldest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SwapId(String);

impl SwapId {
    pub fn new(key: &str) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);

        let now = Timestamp::now().as_microsecond().max(0);
        let process = std::process::id();
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        Self(format!("{now:017}-{key}-{process}-{count}"))
    }

    /// The key that names the target's lock.
    pub fn key(&self) -> &str {
        self.0.split('-').nth(1).unwrap_or_default()
    }

    /// The time since the swap. If the clock was set back, it is old rather than young for ever.
    pub fn age(&self) -> Duration {
        let created = self
            .0
            .split('-')
            .next()
            .and_then(|micros| micros.parse().ok());
        Duration::from_micros(
            Timestamp::now()
                .as_microsecond()
                .abs_diff(created.unwrap_or(0)),
        )
    }

    fn from_file_name(name: &str) -> Option<Self> {
        let (id, extension) = name.rsplit_once('.')?;
        matches!(extension, INTENT | UNFINISHED_INTENT | STAGED | BACKUP)
            .then(|| Self(id.to_owned()))
    }

    pub fn file_name(&self, extension: &str) -> String {
        format!("{}.{extension}", self.0)
    }
}

/// The directory that holds the files of all unfinished swaps.
#[derive(Clone, Debug)]
pub struct IntentLog {
    root: PathBuf,
    dir: PathBuf,
    /// Lock files are never removed. They are kept apart, so that an idle log is quick to list.
    locks_dir: PathBuf,
}

impl IntentLog {
    pub fn new(root: &Path, state_dir: &Path) -> Self {
        let dir = state_dir.join("rewrite");
        Self {
            root: root.to_owned(),
            locks_dir: dir.join("locks"),
            dir,
        }
    }

    /// The project's root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Creates the directory durably if it is missing. A worker may delete it at any time.
    pub fn prepare(&self) -> Result<()> {
        let gitignore = self.dir.join(".gitignore");
        if self.locks_dir.is_dir()
            && fs::metadata(&gitignore).is_ok_and(|metadata| metadata.len() > 0)
        {
            return Ok(());
        }

        dir::create_private(&self.locks_dir)?;
        fs::write(&gitignore, "*\n").context("write", &gitignore)?;
        for parent in self.dir.ancestors().skip(1).take(2) {
            if parent.is_dir() {
                files::sync_dir(parent).context("sync", parent)?;
            }
        }
        Ok(())
    }

    /// Waits for the lock that keeps other rewriters from the target with this key.
    pub fn lock(&self, key: &str) -> Result<FileLock> {
        let path = self.locks_dir.join(format!("{key}.lock"));
        FileLock::wait_at(&path, || {
            state_dir::retry_if_deleted(|| {
                self.prepare()?;
                File::options()
                    .create(true)
                    .append(true)
                    .open(&path)
                    .context("open", &path)
            })
        })
    }

    /// Lists the swaps that have any file in the log.
    pub fn ids(&self) -> Result<BTreeSet<SwapId>> {
        let entries = dir::list(&self.dir)?;
        Ok(entries
            .iter()
            .filter_map(|entry| SwapId::from_file_name(entry.file_name().to_str()?))
            .collect())
    }

    /// Starts the record of a swap. Nothing is written until [`SwapRecord::save`].
    pub fn new_record(&self, id: SwapId, intent: RewriteIntent, base: String) -> SwapRecord<'_> {
        SwapRecord {
            log: self,
            id,
            intent,
            base,
        }
    }

    /// Reads the record of a swap. Returns `None` if its intent is missing or damaged.
    pub fn load(&self, id: &SwapId) -> Result<Option<SwapRecord<'_>>> {
        let path = self.path(id, INTENT);
        let bytes = fs::read(&path).if_found().context("read", &path)?;
        Ok(bytes.and_then(|bytes| self.parse(id, &bytes)))
    }

    fn parse(&self, id: &SwapId, bytes: &[u8]) -> Option<SwapRecord<'_>> {
        let (header, base) = str::from_utf8(bytes).ok()?.split_once('\n')?;
        let intent = serde_json::from_str(header).ok()?;
        Some(self.new_record(id.clone(), intent, base.to_owned()))
    }

    /// Removes a swap that has no valid intent. Returns the conflict copies of any text it held.
    pub fn salvage(&self, id: &SwapId) -> Result<Vec<String>> {
        let mut copies = Vec::new();
        for extension in [BACKUP, STAGED] {
            let path = self.path(id, extension);
            let metadata = fs::metadata(&path).if_found().context("inspect", &path)?;
            if metadata.is_some_and(|metadata| metadata.len() > 0) {
                copies.push(conflict::keep_copy(&self.root, SALVAGE_NAME, &path)?);
            }
            dir::remove_file(&path)?;
        }

        self.remove_intent(id)?;
        Ok(copies)
    }

    fn remove_intent(&self, id: &SwapId) -> Result<()> {
        dir::remove_file(&self.path(id, UNFINISHED_INTENT))?;
        dir::remove_file(&self.path(id, INTENT))
    }

    fn path(&self, id: &SwapId, extension: &str) -> PathBuf {
        self.dir.join(id.file_name(extension))
    }
}

/// The first line of an intent file. Other versions of fbatch read it, so its names are fixed.
#[derive(Debug, Serialize, Deserialize)]
pub struct RewriteIntent {
    /// The target, relative to the root.
    pub path: String,
    #[serde(rename = "limit")]
    pub max_bytes: u64,
    /// The directory of the edited copy, if that is not the log's.
    #[serde(rename = "beside")]
    pub staging_dir: Option<PathBuf>,
    /// The inode of the edited copy. While `ID.new` has it, nothing has been swapped.
    #[serde(rename = "staged")]
    pub staged_inode: u64,
    /// The encoding of the displaced file.
    pub encoding: Encoding,
    /// While the edited copy is corrected in place: the digests of its text before and after.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub correction: Vec<String>,
}

/// One swap in the log.
pub struct SwapRecord<'a> {
    log: &'a IntentLog,
    id: SwapId,
    pub intent: RewriteIntent,
    /// The text of the displaced file, as far as it has been merged or kept as a conflict copy.
    pub base: String,
}

impl SwapRecord<'_> {
    /// Where the edited copy is written.
    pub fn staged_path(&self) -> PathBuf {
        self.staging_path(STAGED)
    }

    /// Where the user's file is kept if the filesystem has no exchange.
    pub fn backup_path(&self) -> PathBuf {
        self.staging_path(BACKUP)
    }

    /// Where the user's file went, or `None` if the swap did not take place.
    pub fn displaced_path(&self) -> Option<PathBuf> {
        let staged = self.staged_path();
        if let Ok(metadata) = fs::symlink_metadata(&staged) {
            let was_exchanged = FileId::of(&metadata).inode != self.intent.staged_inode;
            return was_exchanged.then_some(staged);
        }

        let backup = self.backup_path();
        backup.exists().then_some(backup)
    }

    /// Writes the intent and the base durably, whole or not at all.
    pub fn save(&self) -> Result<()> {
        self.log.prepare()?;

        let path = self.log.path(&self.id, INTENT);
        AtomicWrite::new(&path)
            .temp_name(&self.id.file_name(UNFINISHED_INTENT))
            .durability(Durability::Full)
            .write_with(|writer| {
                serde_json::to_writer(&mut *writer, &self.intent)?;
                write!(writer, "\n{}", self.base)
            })
            .context("write", &path)?;
        system::point("rewrite: intent");
        Ok(())
    }

    /// Removes the swap's files, in an order in which a crash leaves nothing misleading.
    pub fn discard(&self) -> Result<()> {
        dir::remove_file(&self.backup_path())?;
        dir::remove_file(&self.staged_path())?;
        system::point("rewrite: discarded");
        self.log.remove_intent(&self.id)
    }

    fn staging_path(&self, extension: &str) -> PathBuf {
        match &self.intent.staging_dir {
            Some(dir) => {
                let name = format!(".fbatch-{}", self.id.file_name(extension));
                self.log.root.join(dir).join(name)
            }
            None => self.log.path(&self.id, extension),
        }
    }
}
