//! Claims: an attempt is alive for as long as its supervisor holds the lock on its claim file.
//!
//! A claim is taken and released under the ledger's lock, together with the event that records it.
//! That is what makes it safe to delete claim files, so those functions ask for the guard.

use std::fs;
use std::path::{Path, PathBuf};

use super::LockedLedger;
use super::file::LockedLedgerFile;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::fs::lock::{self, FileLock};
use crate::fs::{dir, project_dir};
use crate::model::history::{Attempt, History};
use crate::model::stored::{Key, TaskId};
use crate::process;
use crate::sys::files;

const CLAIMS_DIR: &str = "claims";
/// The directory in the state directory for claims on attempts that run on the cluster.
pub const REMOTE_CLAIMS_DIR: &str = "cluster/tickets";
/// Bounds the number of spare files that dead processes leave behind.
const MAX_SPARE_FILES: u32 = 256;

/// The right to run one task. If it is dropped without [`release`], the attempt counts as lost.
pub struct Claim(ActivityFile);

impl Claim {
    /// Shows what the worker is doing to whoever calls [`activity`].
    pub fn set_activity(&self, activity: &str) {
        self.0.set(activity);
    }
}

/// A task's locked claim file, whose first line says what the worker is doing.
///
/// The cluster opens it directly: for a remote attempt it shows the activity and proves nothing.
pub struct ActivityFile {
    lock: FileLock,
    path: PathBuf,
}

impl ActivityFile {
    /// Opens and locks the file, or returns `None` if another process holds it.
    pub fn try_open(state_dir: &Path, key: &Key, task: &str) -> Result<Option<Self>> {
        let name = claim_name(key, task);
        let path = state_dir.join(&name);
        // If there is no spare file to reuse, taking the lock creates one.
        files::rename_no_replace(&path.with_file_name(spare_name()), &path);

        let lock = FileLock::try_take(state_dir, &name)?;
        Ok(lock.map(|lock| Self { lock, path }))
    }

    pub fn set(&self, activity: &str) {
        let line = format!("{activity}\n");
        files::write_all_at(self.lock.file(), line.as_bytes(), 0)
            .context("write", &self.path)
            .log_debug();
    }

    /// Empties the file and keeps it as this process's spare, or else removes it.
    pub fn close(self) {
        // After a move, the path may lead into another project.
        if !lock::is_linked(self.lock.file(), &self.path) {
            return;
        }

        let spare = self.path.with_file_name(spare_name());
        let recycled = self
            .lock
            .file()
            .set_len(0)
            .and_then(|()| fs::rename(&self.path, spare));
        if recycled.is_err() {
            // A leftover file is harmless, since only its lock means anything.
            dir::remove_file(&self.path).log_debug();
        }
    }
}

/// Takes the claim on a task, or returns `None` if another process holds it.
pub fn try_take(ledger: &LockedLedgerFile<'_>, key: &Key, task: &str) -> Result<Option<Claim>> {
    Ok(ActivityFile::try_open(ledger.state_dir(), key, task)?.map(Claim))
}

/// Releases a claim once the end of its attempt has been appended.
pub fn release(_ledger: &LockedLedgerFile<'_>, claim: Claim) {
    claim.0.close();
}

/// Removes the claim file of a task whose supervisor is gone.
pub fn remove_abandoned(ledger: &LockedLedger<'_>, key: &Key, task: &str) {
    dir::remove_file(&ledger.state_dir().join(claim_name(key, task))).log_debug();
}

/// What the worker on this task was last doing.
pub fn activity(state_dir: &Path, key: &Key, task: &str) -> Option<String> {
    let path = state_dir.join(claim_name(key, task));
    let bytes = fs::read(&path)
        .context("read", &path)
        .if_found()
        .log_debug()??;
    String::from_utf8_lossy(&bytes)
        .lines()
        .next()
        .map(str::to_owned)
}

/// Whether an attempt that has no recorded end is still running.
pub fn is_alive(state_dir: &Path, key: &Key, task: &str, attempt: &Attempt) -> bool {
    if attempt.start.remote.is_some() {
        return state_dir.join(remote_claim_name(key, task)).exists();
    }

    match lock::is_held(&state_dir.join(claim_name(key, task))) {
        Some(is_held) => is_held,
        // A worker may have deleted the file, which leaves only the process itself to check.
        None => {
            !is_from_original(state_dir, attempt) && process::is_alive(&attempt.start.supervisor)
        }
    }
}

/// Whether the attempt was started in another folder, of which this project is a copy.
pub fn is_from_original(state_dir: &Path, attempt: &Attempt) -> bool {
    project_dir::is_copy(dir::parent(state_dir), attempt.start.project_dir_id)
}

/// The tasks that `history` shows as running and whose supervisor is gone.
pub fn abandoned(state_dir: &Path, history: &History) -> Vec<(Key, TaskId)> {
    history
        .running()
        .filter(|(job, task, attempt)| !is_alive(state_dir, &job.item.key, task, attempt))
        .map(|(job, task, _)| (job.item.key.clone(), task.clone()))
        .collect()
}

/// The file that claims a task while it is on the cluster, relative to the state directory.
///
/// It counts for as long as it exists, since a remote attempt outlives every local process.
pub fn remote_claim_name(key: &Key, task: &str) -> String {
    format!("{REMOTE_CLAIMS_DIR}/{key}.{task}")
}

/// Removes the remote claims that no runner holds, so that their attempts count as lost.
///
/// A runner calls this if it has no cluster through which to follow them.
pub fn remove_unheld_remote_claims(state_dir: &Path) {
    let Some(entries) = dir::list(&state_dir.join(REMOTE_CLAIMS_DIR)).log_err() else {
        return;
    };
    for entry in entries {
        let path = entry.path();
        if lock::is_held(&path) == Some(false) {
            dir::remove_file(&path).log_err();
        }
    }
}

fn claim_name(key: &Key, task: &str) -> String {
    format!("{CLAIMS_DIR}/{key}.{task}")
}

/// Where a released file waits for this process's next claim. On ext4, renaming a file costs far
/// less than creating and deleting one.
fn spare_name() -> String {
    format!("spare-{}", std::process::id() % MAX_SPARE_FILES)
}
