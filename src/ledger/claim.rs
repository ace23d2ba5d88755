//! Claims. An attempt is alive for as long as its supervisor holds the lock on the task's claim file.
//!
//! Claims are taken and given up only under the ledger's lock, together with the events that say so. That is what
//! makes it safe to delete the files.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::fs::lock::{self, FileLock};
use crate::model::history::{Attempt, History};
use crate::model::stored::{Key, TaskId};
use crate::sys::files;

pub struct Claim {
    lock: FileLock,
    path: PathBuf,
}

fn name(key: &Key, task: &str) -> String {
    format!("claims/{key}.{task}")
}

/// The folder for attempts that are with the cluster, in the state folder.
pub const REMOTE_CLAIMS_DIR: &str = "cluster/tickets";

/// The file that stands for a claim while the task is with the cluster. It needs no living process.
pub fn remote_claim_name(key: &Key, task: &str) -> String {
    format!("{REMOTE_CLAIMS_DIR}/{key}.{task}")
}

/// For a runner with no cluster: gives up the tickets that nobody holds, whose attempts then count as lost.
pub fn remove_unheld_remote_claims(state: &Path) {
    let tickets = fs::read_dir(state.join(REMOTE_CLAIMS_DIR))
        .into_iter()
        .flatten()
        .flatten()
        .map(|file| file.path());
    tickets
        .filter(|path| lock::is_held(path) == Some(false))
        .for_each(|path| _ = fs::remove_file(path));
}

impl Claim {
    /// `None` if another process holds it.
    pub fn try_take(state: &Path, key: &Key, task: &str) -> Result<Option<Self>> {
        let name = name(key, task);
        files::rename_no_replace(&state.join("claims").join(spare()), &state.join(&name));
        Ok(FileLock::try_take(state, &name)?.map(|lock| Self {
            lock,
            path: state.join(name),
        }))
    }

    /// Says what the worker is doing, for whoever looks.
    pub fn set_activity(&self, activity: &str) {
        let line = format!("{activity}\n");
        let _ = self.lock.file().write_all_at(line.as_bytes(), 0);
    }

    pub fn release(self) {
        if self
            .lock
            .file()
            .set_len(0)
            .and_then(|()| fs::rename(&self.path, self.path.with_file_name(spare())))
            .is_err()
        {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Where a released file waits for this process's next claim. Making and deleting a file costs ext4 far more.
fn spare() -> String {
    format!("spare-{}", std::process::id() % 256)
}

/// What the worker on this task last showed.
pub fn activity(state: &Path, key: &Key, task: &str) -> Option<String> {
    let bytes = fs::read(state.join(name(key, task))).ok()?;
    String::from_utf8_lossy(&bytes)
        .lines()
        .next()
        .map(str::to_owned)
}

pub fn is_alive(state: &Path, key: &Key, task: &str, attempt: &Attempt) -> bool {
    if attempt.start.remote.is_some() {
        return state.join(remote_claim_name(key, task)).exists();
    }
    // With the file deleted, only the process itself can tell.
    lock::is_held(&state.join(name(key, task)))
        .unwrap_or_else(|| attempt.start.supervisor.is_alive())
}

/// The tasks that `history` shows as running and whose supervisor is gone.
pub fn abandoned(state: &Path, history: &History) -> Vec<(Key, TaskId)> {
    let gone = history
        .running()
        .filter(|(job, task, attempt)| !is_alive(state, &job.item.key, task, attempt));
    gone.map(|(job, task, _)| (job.item.key.clone(), task.clone()))
        .collect()
}

/// Removes the file of an abandoned claim.
pub fn discard(state: &Path, key: &Key, task: &str) {
    let _ = fs::remove_file(state.join(name(key, task)));
}
