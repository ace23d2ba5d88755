//! Removes the checkouts that are no longer worth their space.

use std::time::Duration;

use super::label::Label;
use super::pool::{self, Pool};
use super::{Worktrees, place};
use crate::fs::dir;
use crate::git::error::Result;
use crate::model::layout::BRANCH_PREFIX;

impl Worktrees<'_> {
    /// Removes the checkouts that hold no cache, once they have been idle for `min_idle`. Returns
    /// how long it is until the next one is due.
    pub fn remove_idle(&self, min_idle: Duration) -> Result<Option<Duration>> {
        let pool = Pool::new(self.repo);
        let mut waits = Vec::new();

        for (top_dir, label) in pool.list()? {
            let has_useful_cache = label.cache_key.is_some() && pool.is_in_current_place(&top_dir);
            if label.branch.is_some() || has_useful_cache {
                continue;
            }
            match min_idle.saturating_sub(Label::age(&top_dir)) {
                Duration::ZERO => pool.remove_if_idle(&top_dir)?,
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

        for (top_dir, label) in pool.list()? {
            match label.branch {
                _ if Label::age(&top_dir) <= keep => {}
                Some(branch) => branches.push(branch),
                None => pool.remove_if_idle(&top_dir)?,
            }
        }

        // Earlier releases named each worktree after its branch.
        for entry in dir::list(&place::default_dir(self.repo))? {
            let is_old = entry.metadata().is_ok_and(|metadata| {
                let age = metadata
                    .modified()
                    .ok()
                    .and_then(|time| time.elapsed().ok());
                metadata.is_dir() && age.is_some_and(|age| age > keep)
            });
            if is_old && !pool::has_pool_name(&entry.path()) {
                let name = entry.file_name();
                branches.push(format!("{BRANCH_PREFIX}{}", name.to_string_lossy()));
            }
        }
        Ok(branches)
    }
}
