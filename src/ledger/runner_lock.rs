//! Which runners are alive. Each holds the lock on a file named for its process id.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::error::{IoContext, Result};
use crate::fs::lock::{self, FileLock};

const FOLDER: &str = "runners";
/// The file's length is its content, since a length can be set on a full disk. It is empty until it has been locked.
const PRESENT: u64 = 1;
const TAKES_WORK: u64 = 2;

pub struct RunnerLock {
    state: PathBuf,
    lock: FileLock,
    takes_work: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct LiveRunner {
    pub pid: u32,
    /// It will start an item that is added now.
    pub takes_work: bool,
}

fn name() -> String {
    format!("{FOLDER}/{}", std::process::id())
}

impl RunnerLock {
    pub fn acquire(state: &Path, takes_work: bool) -> Result<Self> {
        let mut presence = Self {
            state: state.to_owned(),
            lock: FileLock::wait(state, &name())?,
            takes_work,
        };
        presence.set_takes_work(takes_work)?;
        Ok(presence)
    }

    pub fn set_takes_work(&mut self, takes_work: bool) -> Result<()> {
        self.takes_work = takes_work;
        let length = if takes_work { TAKES_WORK } else { PRESENT };
        self.lock
            .file()
            .set_len(length)
            .context("write", &self.state.join(name()))
    }

    /// Puts the file back if it has been deleted.
    pub fn restore_if_deleted(&mut self) -> Result<()> {
        if !lock::is_linked(self.lock.file(), &self.state.join(name())) {
            self.lock = FileLock::wait(&self.state, &name())?;
            self.set_takes_work(self.takes_work)?;
        }
        Ok(())
    }
}

impl Drop for RunnerLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.state.join(name()));
    }
}

fn files(state: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(state.join(FOLDER))
        .into_iter()
        .flatten()
        .flatten()
}

pub fn live_runners(state: &Path) -> Vec<LiveRunner> {
    let held = files(state).filter(|file| lock::is_held(&file.path()) == Some(true));
    held.filter_map(|file| {
        Some(LiveRunner {
            pid: file.file_name().to_str()?.parse().ok()?,
            takes_work: file.metadata().ok()?.len() == TAKES_WORK,
        })
    })
    .collect()
}

/// Removes the files of runners that died, and returns how many there were.
pub fn remove_dead(state: &Path) -> usize {
    let died = |path: &Path| {
        // The lock makes a runner that is just starting try again. A shared one does not pass for a live runner's.
        let file = fs::File::open(path)
            .ok()
            .filter(|file| file.try_lock_shared().is_ok())?;
        let removed = lock::is_linked(&file, path) && fs::remove_file(path).is_ok();
        let _ = file.unlock();
        Some(removed && file.metadata().ok()?.len() >= PRESENT)
    };
    files(state)
        .filter(|file| died(&file.path()) == Some(true))
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_runner_that_had_arrived_and_is_gone_has_died() {
        let folder = tempfile::tempdir().unwrap();
        let state = folder.path();
        for takes_work in [false, true] {
            let _alive = RunnerLock::acquire(state, takes_work).unwrap();
            fs::copy(state.join(name()), state.join(FOLDER).join("dead")).unwrap();
            fs::write(state.join(FOLDER).join("starting"), "").unwrap();
            assert_eq!([remove_dead(state), remove_dead(state)], [1, 0]);
            assert_eq!(
                live_runners(state)
                    .iter()
                    .map(|runner| runner.takes_work)
                    .collect::<Vec<_>>(),
                [takes_work]
            );
        }
    }
}
