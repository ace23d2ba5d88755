//! Tracks which runners are alive. Each holds the lock on a file named for its process id.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::fs::lock::{self, FileLock};
use crate::fs::{dir, project_dir};

const RUNNERS_DIR: &str = "runners";

// A runner's state is the length of its file, since a length can be set even on a full disk.
/// The file has been created but not yet locked.
const LENGTH_STARTING: u64 = 0;
const LENGTH_TAKES_NO_WORK: u64 = 1;
const LENGTH_TAKES_WORK: u64 = 2;

/// Shows other processes that this runner is alive, until it is dropped.
pub struct RunnerLock {
    state_dir: PathBuf,
    lock: FileLock,
    takes_work: bool,
}

/// A runner that holds its lock.
#[derive(Clone, Copy, Debug)]
pub struct LiveRunner {
    pub pid: u32,
    /// Whether it will start an item that is added at this moment.
    pub takes_work: bool,
}

impl RunnerLock {
    /// Creates and locks this process's file.
    pub fn acquire(state_dir: &Path, takes_work: bool) -> Result<Self> {
        let mut runner_lock = Self {
            state_dir: state_dir.to_owned(),
            lock: FileLock::wait(state_dir, &own_name())?.held_for_life(),
            takes_work,
        };
        runner_lock.set_takes_work(takes_work)?;
        Ok(runner_lock)
    }

    /// Sets what others see as [`LiveRunner::takes_work`].
    pub fn set_takes_work(&mut self, takes_work: bool) -> Result<()> {
        self.takes_work = takes_work;
        let length = if takes_work {
            LENGTH_TAKES_WORK
        } else {
            LENGTH_TAKES_NO_WORK
        };
        self.lock
            .file()
            .set_len(length)
            .context("write", &self.path())
    }

    /// Creates and locks the file again if it has been deleted.
    pub fn restore_if_deleted(&mut self) -> Result<()> {
        if lock::is_linked(self.lock.file(), &self.path()) {
            return Ok(());
        }
        self.lock = FileLock::wait(&self.state_dir, &own_name())?.held_for_life();
        self.set_takes_work(self.takes_work)
    }

    fn path(&self) -> PathBuf {
        self.state_dir.join(own_name())
    }
}

impl Drop for RunnerLock {
    fn drop(&mut self) {
        // If the file stays, the next runner reports a crash, which is all the harm it does.
        dir::remove_file(&project_dir::relocate(&self.path())).log_debug();
    }
}

/// Lists the runners that are alive.
pub fn live_runners(state_dir: &Path) -> Vec<LiveRunner> {
    runner_files(state_dir)
        .iter()
        .filter_map(|path| live_runner(path))
        .collect()
}

/// Removes the files of runners that died, and returns how many there were.
pub fn remove_dead(state_dir: &Path) -> usize {
    let mut dead = 0;
    for path in runner_files(state_dir) {
        let result = remove_if_unlocked(&path)
            .if_found()
            .context("remove", &path);
        if result.log_debug().flatten() == Some(true) {
            dead += 1;
        }
    }
    dead
}

fn own_name() -> String {
    format!("{RUNNERS_DIR}/{}", std::process::id())
}

fn runner_files(state_dir: &Path) -> Vec<PathBuf> {
    let entries = dir::list(&state_dir.join(RUNNERS_DIR)).log_err();
    entries.iter().flatten().map(|entry| entry.path()).collect()
}

fn live_runner(path: &Path) -> Option<LiveRunner> {
    if lock::is_held(path) != Some(true) {
        return None;
    }

    let pid = path.file_name()?.to_str()?.parse().ok()?;
    // If the file is gone by this point, the runner has just exited.
    let metadata = path.metadata().ok()?;
    Some(LiveRunner {
        pid,
        takes_work: metadata.len() == LENGTH_TAKES_WORK,
    })
}

/// Removes a runner's file unless it is locked. Returns whether that runner had started and died.
fn remove_if_unlocked(path: &Path) -> io::Result<bool> {
    // Holding a lock makes a runner that is just starting wait, and then create its file again.
    // A shared one is not mistaken for a live runner's.
    let Some(lock) = FileLock::try_shared(File::open(path)?)? else {
        return Ok(false);
    };
    if !lock::is_linked(lock.file(), path) {
        return Ok(false);
    }

    std::fs::remove_file(path)?;
    Ok(lock.file().metadata()?.len() != LENGTH_STARTING)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_runner_that_had_started_and_is_gone_counts_as_dead() {
        let temp = tempfile::tempdir().unwrap();
        let state_dir = temp.path();
        let runners_dir = state_dir.join(RUNNERS_DIR);

        for takes_work in [false, true] {
            let alive = RunnerLock::acquire(state_dir, takes_work).unwrap();
            fs::copy(alive.path(), runners_dir.join("dead")).unwrap();
            fs::write(runners_dir.join("starting"), "").unwrap();

            assert_eq!(remove_dead(state_dir), 1);
            assert_eq!(remove_dead(state_dir), 0);

            let runners = live_runners(state_dir);
            assert_eq!(runners.len(), 1);
            assert_eq!(runners[0].takes_work, takes_work);
        }
    }
}
