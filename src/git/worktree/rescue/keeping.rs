//! The part of a worktree's record that says which files are the worker's, and what was kept.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::error::IoContext;
use crate::base::poll;
use crate::evidence::kept::KeptWork;
use crate::git::error::Result;
use crate::git::worktree::inputs::CopyTimes;
use crate::sys::metadata::FileTime;

/// Longer than a tick of the coarsest clock that a filesystem has.
const MAX_TICK: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::git) struct Keeping {
    /// Where the files go that the branch cannot hold.
    pub dir: Option<PathBuf>,
    /// Globs of the directories that the user calls caches.
    pub caches: Vec<String>,
    pub found: KeptWork,
    /// When the private files were copied in. `None` until they all have been.
    pub copy_times: Option<CopyTimes>,
    /// The tracked files of submodules that `setup` deleted.
    pub(super) deleted_by_tools: BTreeSet<String>,
    /// A file that changed before this time, in nanoseconds, is not the worker's or is kept already.
    since: i64,
}

impl Keeping {
    pub fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// Until [`Self::start_work`], no file is the worker's.
    pub fn await_setup(&mut self) {
        self.since = i64::MAX;
    }

    /// Of the files in `top_dir`, only those that change from now on are yet to be kept.
    pub fn start_work(&mut self, top_dir: &Path) -> Result<()> {
        // After a failure, the next save must look at the same files again.
        if self.found.failure.is_none() {
            self.since = next_tick(top_dir).context("write in", top_dir)?;
        }
        Ok(())
    }

    /// Whether a file changed while a worker could have changed it.
    pub(super) fn is_new(&self, metadata: &Metadata) -> bool {
        change_time(metadata) >= self.since
    }
}

/// Waits for the clock of the filesystem at `dir` to tick, and returns its time. Every earlier
/// change then has an earlier time.
pub(in crate::git::worktree) fn next_tick(dir: &Path) -> std::io::Result<i64> {
    let mut file = tempfile::tempfile_in(dir)?;
    let start = change_time(&file.metadata()?);

    let next = poll::try_until_some(MAX_TICK, POLL_INTERVAL, || {
        file.write_all(b".")?;
        let now = change_time(&file.metadata()?);
        std::io::Result::Ok((now > start).then_some(now))
    })?;
    Ok(next.unwrap_or(start))
}

pub(in crate::git::worktree) fn change_time(metadata: &Metadata) -> i64 {
    i64::try_from(FileTime::changed(metadata).as_nanos()).unwrap_or(i64::MAX)
}
