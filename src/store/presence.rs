//! Which runners are alive. Each holds the lock on a file named for its process id.

use std::fs;
use std::path::{Path, PathBuf};

use super::lock::{self, Lock};
use crate::error::{Doing, Result};

const FOLDER: &str = "runners";

pub struct Presence {
    state: PathBuf,
    lock: Lock,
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

impl Presence {
    pub fn announce(state: &Path, takes_work: bool) -> Result<Self> {
        let mut presence = Self { state: state.to_owned(), lock: Lock::wait(state, &name())?, takes_work };
        presence.set_takes_work(takes_work)?;
        Ok(presence)
    }

    pub fn set_takes_work(&mut self, takes_work: bool) -> Result<()> {
        self.takes_work = takes_work;
        // The length is the flag, since a length can be set on a full disk.
        self.lock.file().set_len(takes_work.into()).doing("write", &self.state.join(name()))
    }

    /// Puts the file back if it has been deleted.
    pub fn renew(&mut self) -> Result<()> {
        if !lock::is_linked(self.lock.file(), &self.state.join(name())) {
            self.lock = Lock::wait(&self.state, &name())?;
            self.set_takes_work(self.takes_work)?;
        }
        Ok(())
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.state.join(name()));
    }
}

fn files(state: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(state.join(FOLDER)).into_iter().flatten().flatten()
}

pub fn live(state: &Path) -> Vec<LiveRunner> {
    let held = files(state).filter(|file| lock::is_held(&file.path()) == Some(true));
    held.filter_map(|file| {
        Some(LiveRunner { pid: file.file_name().to_str()?.parse().ok()?, takes_work: file.metadata().ok()?.len() > 0 })
    })
    .collect()
}

/// Removes the files of runners that died, and returns how many there were.
pub fn sweep(state: &Path) -> usize {
    // Holding its lock while removing it makes a runner that is just starting try again.
    let dead = |name: &str| Lock::try_take(state, &format!("{FOLDER}/{name}")).ok().flatten();
    let remove = |file: &fs::DirEntry| {
        file.file_name().to_str().and_then(dead).is_some_and(|_lock| fs::remove_file(file.path()).is_ok())
    };
    files(state).filter(remove).count()
}
