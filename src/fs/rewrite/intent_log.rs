//! Intents on disk. Before a name can come to hold the person's words, a durable intent says whose they are.
//!
//! One swap has up to three files: `ID.intent` (a line of JSON, then the text that the swap expects to displace),
//! `ID.new` (the edited copy; after an exchange, the displaced file) and `ID.old` (the displaced file, where there is
//! no exchange). The last two lie beside the target, hidden, if that is on another filesystem.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::{conflict, system};
use crate::base::encoding::Encoding;
use crate::base::error::{IoContext, Result};
use crate::sys::files;

/// `MICROSECONDS-KEY-PROCESS-COUNT`, so that swaps sort oldest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SwapId(String);

fn now() -> u128 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_micros()
}

impl SwapId {
    pub fn new(key: &str) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(format!(
            "{:017}-{key}-{}-{}",
            now(),
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        ))
    }

    /// Names the target's lock.
    pub fn key(&self) -> &str {
        self.0.split('-').nth(1).unwrap_or_default()
    }

    /// A clock that was set back makes it old, rather than young for ever.
    pub fn age(&self) -> Duration {
        let made = self
            .0
            .split('-')
            .next()
            .and_then(|micros| micros.parse().ok())
            .unwrap_or(0);
        Duration::from_micros(now().abs_diff(made).try_into().unwrap_or(u64::MAX))
    }
}

#[derive(Clone, Debug)]
pub struct IntentLog {
    pub root: PathBuf,
    pub folder: PathBuf,
    /// Apart, since they stay: a look at an idle journal lists nothing.
    locks: PathBuf,
}

impl IntentLog {
    pub fn new(root: &Path, state: &Path) -> Self {
        let folder = state.join("rewrite");
        Self {
            root: root.to_owned(),
            locks: folder.join("locks"),
            folder,
        }
    }

    /// Makes the folder, which a worker may delete at any time.
    pub fn prepare(&self) -> Result<()> {
        let ignore = self.folder.join(".gitignore");
        if self.locks.is_dir() && fs::metadata(&ignore).is_ok_and(|metadata| metadata.len() > 0) {
            return Ok(());
        }
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.locks)
            .context("create", &self.locks)?;
        fs::write(&ignore, "*\n").context("write", &ignore)?;
        let mut parents = self
            .folder
            .ancestors()
            .skip(1)
            .take(2)
            .filter(|parent| parent.is_dir());
        parents.try_for_each(|parent| files::sync_dir(parent).context("sync", parent))
    }

    /// Keeps other rewriters from one file until the result is dropped.
    pub fn lock(&self, key: &str) -> Result<Lock> {
        let path = self.locks.join(format!("{key}.lock"));
        loop {
            let open = || {
                File::options()
                    .create(true)
                    .append(true)
                    .open(&path)
                    .context("open", &path)
            };
            let file = crate::fs::lock::retry_if_deleted(|| self.prepare().and_then(|()| open()))?;
            match file.lock() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.context("lock", &path)?,
            }
            let held = file.metadata().context("inspect", &path)?;
            if fs::metadata(&path).is_ok_and(|named| named.ino() == held.ino()) {
                return Ok(Lock(file));
            }
        }
    }

    pub fn ids(&self) -> Result<BTreeSet<SwapId>> {
        let listing = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
            listing => listing.context("list", &self.folder)?,
        };
        let id = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let (id, kind) = name.to_str()?.rsplit_once('.')?;
            matches!(kind, "part" | "intent" | "new" | "old").then(|| SwapId(id.to_owned()))
        };
        Ok(listing.flatten().filter_map(id).collect())
    }

    fn file(&self, id: &SwapId, beside: Option<&Path>, kind: &str) -> PathBuf {
        match beside {
            Some(folder) => self
                .root
                .join(folder)
                .join(format!(".fbatch-{}.{kind}", id.0)),
            None => self.folder.join(format!("{}.{kind}", id.0)),
        }
    }
}

pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec holds a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Intent {
    /// The target, relative to the root.
    pub path: String,
    pub limit: u64,
    /// The folder of the copy, if not the journal's.
    pub beside: Option<PathBuf>,
    /// The inode of the edited copy. While `ID.new` has it, nothing was swapped.
    pub staged: u64,
    pub encoding: Encoding,
}

/// One swap.
pub struct SwapRecord {
    journal: IntentLog,
    id: SwapId,
    pub intent: Intent,
    /// The text of the displaced file, as far as it is accounted for.
    pub base: String,
}

impl SwapRecord {
    pub fn new(journal: &IntentLog, id: SwapId, intent: Intent, base: String) -> Self {
        Self {
            journal: journal.clone(),
            id,
            intent,
            base,
        }
    }

    /// Reads an intent. If there is no sound one, tidies up, and shows any words that it left as a conflict copy.
    pub fn load(
        journal: &IntentLog,
        id: &SwapId,
        conflicts: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let path = journal.file(id, None, "intent");
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes.context("read", &path)?,
        };
        let parsed = str::from_utf8(&bytes).ok().and_then(|text| {
            let (header, base) = text.split_once('\n')?;
            Some(Self::new(
                journal,
                id.clone(),
                serde_json::from_str(header).ok()?,
                base.to_owned(),
            ))
        });
        if parsed.is_none() {
            for stray in ["old", "new"].map(|kind| journal.file(id, None, kind)) {
                if fs::metadata(&stray).is_ok_and(|metadata| metadata.len() > 0) {
                    conflicts.push(conflict::keep(&journal.root, "recovered.md", &stray)?);
                }
                remove(&stray)?;
            }
            remove(&journal.file(id, None, "part"))?;
            remove(&path)?;
        }
        Ok(parsed)
    }

    pub fn staged(&self) -> PathBuf {
        self.journal
            .file(&self.id, self.intent.beside.as_deref(), "new")
    }

    pub fn backup(&self) -> PathBuf {
        self.journal
            .file(&self.id, self.intent.beside.as_deref(), "old")
    }

    /// Where the person's file went, if the swap took place.
    pub fn displaced(&self) -> Option<PathBuf> {
        let staged = self.staged();
        match fs::symlink_metadata(&staged) {
            Ok(metadata) => (metadata.ino() != self.intent.staged).then_some(staged),
            Err(_) => Some(self.backup()).filter(|backup| backup.exists()),
        }
    }

    /// Records the intent durably, whole or not at all.
    pub fn save(&self) -> Result<()> {
        self.journal.prepare()?;
        let [part, path] = ["part", "intent"].map(|kind| self.journal.file(&self.id, None, kind));
        let write = || {
            let mut file = File::create(&part)?;
            file.write_all((serde_json::to_string(&self.intent)? + "\n").as_bytes())?;
            file.write_all(self.base.as_bytes())?;
            file.sync_data()?;
            fs::rename(&part, &path)?;
            files::sync_dir(&self.journal.folder)
        };
        write()
            .inspect_err(|_| drop(fs::remove_file(&part)))
            .context("write", &path)?;
        system::point("rewrite: intent");
        Ok(())
    }

    /// In this order, what a crash leaves behind still reads the same.
    pub fn discard(&self) -> Result<()> {
        remove(&self.backup())?;
        remove(&self.staged())?;
        system::point("rewrite: discarded");
        ["part", "intent"]
            .into_iter()
            .try_for_each(|kind| remove(&self.journal.file(&self.id, None, kind)))
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.context("remove", path),
    }
}
