//! Commits, worktrees and merges. The person's staged and unstaged work is never committed, reset or stashed.
//!
//! Every change is prepared out of sight, as objects and a draft index, and then published under locks that can be
//! proved to be fbatch's. So a failure changes nothing, and a kill leaves nothing that the next call cannot clear.

#[cfg(feature = "cluster")]
mod bundle;
mod commit;
mod commit_lock;
mod error;
mod ignore_rules;
mod libgit2;
mod locks;
mod merge;
mod objects;
mod operations;
mod plumbing;
mod refs;
mod repo;
mod select;
mod subprocess;
mod temp_checkout;
mod temp_index;
#[cfg(test)]
mod tests;
mod worktree;
mod worktree_commit;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[cfg(feature = "cluster")]
pub use self::bundle::BranchBase;
pub use self::commit::{CommitOutcome, CommitRequest};
pub use self::commit_lock::CommitLock;
pub use self::error::GitError;
pub use self::merge::MergeOutcome;
#[cfg(feature = "cluster")]
pub use self::operations::Bundles;
pub use self::operations::{Committer, Merger, RejectedBranches, Verification, Worktrees};
pub use self::repo::{Repo, init_demo_repo};
pub use self::worktree::{Worktree, WorktreeSpec};
use crate::base::error::Error;

/// A path as git stores it: bytes, relative to the top of the checkout.
type Name = Vec<u8>;

fn as_path(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

fn as_name(path: &Path) -> Name {
    path.as_os_str().as_bytes().to_vec()
}

/// Names for a message: the first few, on one line.
fn listed<N: AsRef<[u8]>>(names: &[N]) -> String {
    const MOST: usize = 20;
    let shown = names
        .iter()
        .take(MOST)
        .map(|name| crate::base::text::one_line(&String::from_utf8_lossy(name.as_ref())));
    let more = (names.len() > MOST).then(|| format!("and {} more", names.len() - MOST));
    shown.chain(more).collect::<Vec<_>>().join(", ")
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::Refused(format!("git: {}", error.message()))
    }
}
