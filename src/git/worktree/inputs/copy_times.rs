//! Tells the private files that are still as they were copied in from those that were changed.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::IoContext;
use crate::git::error::Result;
use crate::git::path::metadata_if_exists;
use crate::git::worktree::rescue::{change_time, next_tick};

/// Times of last change, in nanoseconds. By default, every file counts as changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::git) struct CopyTimes {
    /// The first copies were all made before this time.
    first: i64,
    /// The copies that were made for a later attempt.
    later: BTreeMap<String, i64>,
}

impl CopyTimes {
    /// For the worktree at `top_dir`, which has just got its first copies.
    pub(super) fn now(top_dir: &Path) -> Result<Self> {
        Ok(Self {
            first: next_tick(top_dir).context("write in", top_dir)?,
            later: BTreeMap::new(),
        })
    }

    /// Notes that `paths` have just been copied again.
    pub(super) fn add(&mut self, top_dir: &Path, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            if let Some(metadata) = metadata_if_exists(&top_dir.join(path))? {
                let name = path.to_string_lossy().into_owned();
                self.later.insert(name, change_time(&metadata));
            }
        }

        // A change within the same tick would not show.
        next_tick(top_dir).context("write in", top_dir)?;
        Ok(())
    }

    /// Whether the entry `path` is as it was copied in. A directory's time does not tell.
    pub(super) fn is_untouched(&self, path: &Path, metadata: &Metadata) -> bool {
        let time = change_time(metadata);
        !metadata.is_dir()
            && (time < self.first || self.later.get(&*path.to_string_lossy()) == Some(&time))
    }
}
