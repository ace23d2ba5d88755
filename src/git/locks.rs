//! Git's lock files, taken so that a killed fbatch's can be told from anyone else's.
//!
//! Each lock is a hard link to a file that holds [`MARK`], so it never exists without its proof. Locks are held only
//! under an flock, which the kernel frees. To whoever has the flock, then, a marked lock is stale.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::subprocess::fields;
use super::{Repo, as_name, as_path};
use crate::base::error::{IoContext, Result};
use crate::sys::crash;

const MARK: &[u8] = b"This lock is fbatch's. If fbatch was killed, its next run removes it.\n";
/// An editor's `git status` holds the index for less than this.
const PATIENCE: Duration = Duration::from_millis(100);

/// The right to take git's locks, and those taken so far. Dropping it frees them.
pub struct Locks {
    /// Holds the flock, and lists each lock before it is taken.
    journal: File,
    folder: PathBuf,
    held: Vec<PathBuf>,
}

impl Repo {
    pub(super) fn locks(&self) -> Result<Locks> {
        let journal = self.turn("locks")?;
        let mut locks = Locks {
            journal,
            folder: self.own_folder("")?,
            held: Vec::new(),
        };
        clear(&mut locks.journal);
        Ok(locks)
    }

    /// Waits until no other fbatch holds the flock of this name.
    pub(super) fn turn(&self, name: &str) -> Result<File> {
        let path = self.own_folder("")?.join(name);
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&path)
            .context("open", &path)?;
        file.lock().context("lock", &path)?;
        Ok(file)
    }

    /// Removes the locks of a killed fbatch, without waiting for a live one.
    pub(super) fn recover(&self) {
        if let Ok(mut journal) = File::options()
            .read(true)
            .append(true)
            .open(self.common.join("fbatch/locks"))
            && journal.try_lock().is_ok()
        {
            clear(&mut journal);
            let _ = journal.unlock();
        }
    }

    /// Words for someone else's lock on `target`, if there is one.
    pub(super) fn foreign_lock(&self, target: &Path) -> Option<String> {
        let lock = lock_of(target);
        (lock.exists() && !is_marked(&lock) && lock.exists()).then(|| in_the_way(&lock))
    }
}

impl Locks {
    /// Locks `target`, or says who is in the way.
    pub fn take(&mut self, target: &Path) -> Result<Result<(), String>> {
        let lock = lock_of(target);
        let mark = self.folder.join("mark");
        if !is_marked(&mark) {
            write_synced(&mark, MARK).context("write", &mark)?;
        }
        self.journal
            .write_all(&[&as_name(&lock), &b"\0"[..]].concat())
            .context("write in", &self.folder)?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            lock.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .context("create the folder of", &lock)?;
            // Some filesystems have no hard links.
            match fs::hard_link(&mark, &lock).or_else(|_| create_marked(&lock)) {
                Ok(()) => break,
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(error).context("create", &lock);
                }
                Err(_) if is_marked(&lock) => fs::remove_file(&lock).context("remove", &lock)?,
                Err(_) if Instant::now() >= deadline => return Ok(Err(in_the_way(&lock))),
                Err(_) => std::thread::sleep(PATIENCE / 20),
            }
        }
        self.held.push(lock);
        crash::point("git lock taken");
        Ok(Ok(()))
    }

    /// Replaces a locked file in one step.
    pub fn replace(&self, target: &Path, content: &[u8]) -> Result<()> {
        let next = self.folder.join("next");
        write_synced(&next, content)
            .and_then(|()| fs::rename(&next, target))
            .context("write", target)
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        // The person may have removed one of ours, and git may have taken its place.
        for lock in self.held.iter().rev().filter(|lock| is_marked(lock)) {
            let _ = fs::remove_file(lock);
        }
        let _ = self.journal.set_len(0);
        let _ = self.journal.unlock();
    }
}

fn clear(journal: &mut File) {
    let mut listed = Vec::new();
    if journal.read_to_end(&mut listed).is_ok() && !listed.is_empty() {
        for lock in fields(&listed)
            .iter()
            .map(|name| as_path(name))
            .filter(|lock| is_marked(lock))
        {
            let _ = fs::remove_file(lock);
        }
        let _ = journal.set_len(0);
    }
}

pub fn lock_of(target: &Path) -> PathBuf {
    target.with_added_extension("lock")
}

fn is_marked(lock: &Path) -> bool {
    fs::metadata(lock).is_ok_and(|meta| meta.len() == MARK.len() as u64)
        && fs::read(lock).is_ok_and(|held| held == MARK)
}

fn create_marked(lock: &Path) -> io::Result<()> {
    File::create_new(lock)?
        .write_all(MARK)
        .inspect_err(|_| drop(fs::remove_file(lock)))
}

pub fn write_synced(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(content)?;
    file.sync_data()
}

fn in_the_way(lock: &Path) -> String {
    format!(
        "another git command holds {}; if none is running, remove that file",
        lock.display()
    )
}
