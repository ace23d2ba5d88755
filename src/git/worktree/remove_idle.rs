//! Removes the checkouts that are no longer worth their space.

use std::path::Path;
use std::time::Duration;

use super::label::Label;
use super::pool::{self, Pool};
use super::{Worktrees, fill, park, place};
use crate::fs::dir;
use crate::git::error::Result;
use crate::model::layout::BRANCH_PREFIX;

impl Worktrees<'_> {
    /// Parks or removes the checkouts that hold no cache, once they have been idle for `min_idle`.
    /// Returns how long it is until the next one is due.
    pub fn remove_idle(&self, min_idle: Duration) -> Result<Option<Duration>> {
        let pool = Pool::new(self.repo);
        let mut waits = Vec::new();

        for (top_dir, label) in pool.list()? {
            let has_useful_cache = label.cache_key.is_some() && pool.is_in_current_place(&top_dir);
            if label.branch.is_some() || has_useful_cache {
                continue;
            }
            match min_idle.saturating_sub(Label::age(&top_dir)) {
                Duration::ZERO => pool.put_away_if_idle(&top_dir)?,
                wait => waits.push(wait),
            }
        }
        Ok(waits.into_iter().min())
    }

    /// Removes the checkouts that have been idle for `keep`, caches and all. Returns the branches
    /// whose worktree has been open and unused for as long.
    pub fn prune(&self, keep: Duration) -> Result<Vec<String>> {
        let pool = Pool::new(self.repo);
        pool.follow_project()?;
        let mut branches = Vec::new();

        // No label leads to what was parked before the project was moved or copied.
        let checkouts = pool.list()?;
        for parked in park::list(self.repo)? {
            let is_ours = checkouts
                .iter()
                .any(|(top_dir, _)| fill::private_dir(self.repo, top_dir) == parked);
            if !is_ours && is_older_than(&parked, keep) {
                park::remove_unless_in_use(self.repo, &parked)?;
            }
        }

        for (top_dir, label) in checkouts {
            match label.branch {
                _ if Label::age(&top_dir) <= keep => {}
                Some(branch) => branches.push(branch),
                None => pool.remove_if_idle(&top_dir)?,
            }
        }

        // Earlier releases named each worktree after its branch.
        for entry in dir::list(&place::default_dir(self.repo))? {
            if is_older_than(&entry.path(), keep) && !pool::has_pool_name(&entry.path()) {
                let name = entry.file_name();
                branches.push(format!("{BRANCH_PREFIX}{}", name.to_string_lossy()));
            }
        }
        Ok(branches)
    }
}

/// Whether `path` is a directory that has not changed for `age`.
fn is_older_than(path: &Path, age: Duration) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| {
        let elapsed = metadata
            .modified()
            .ok()
            .and_then(|time| time.elapsed().ok());
        metadata.is_dir() && elapsed.is_some_and(|elapsed| elapsed > age)
    })
}
