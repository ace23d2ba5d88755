//! Keeps the commits that a worker made on a detached HEAD and then left. Only the worktree's own
//! reflog knows of them, and that goes with the worktree.

use std::fs;

use super::Rescue;
use crate::base::error::{IfFound, IoContext};
use crate::git::error::Result;
use crate::git::objects::is_object_id;

const LEFT: &str = "checkout: moving from ";

impl Rescue<'_> {
    /// Gives a ref to each such commit that no other ref holds.
    pub fn keep_detached_commits(&mut self) -> Result<()> {
        let path = self.checkout.git_dir.join("logs/HEAD");
        let reflog = fs::read(&path).if_found().context("read", &path)?;
        let reflog = String::from_utf8_lossy(reflog.as_deref().unwrap_or_default());

        for commit in reflog.lines().filter_map(left_commit) {
            let unheld = self
                .checkout
                .git(["rev-list", "-1", commit, "--not", "--all"])
                .run_text()?;
            if !unheld.is_empty() {
                let name = format!("refs/fbatch/kept/{commit:.12}");
                self.users.git(["update-ref", &name, commit]).run()?;
                self.keeping.found.detached.insert(name);
            }
        }
        Ok(())
    }
}

/// The commit that a line of the reflog leaves, if HEAD was detached there.
fn left_commit(line: &str) -> Option<&str> {
    let (_, moved) = line.split_once(LEFT)?;
    moved.split(' ').next().filter(|from| is_object_id(from))
}
