//! Git: commits, worktrees and merges.
//!
//! A [`Repo`] says where a repository is and answers questions about it. Each kind of change has a
//! type of its own, which borrows the `Repo`:
//!
//! - [`Committer`] commits chosen paths to the user's branch.
//! - [`Worktrees`] opens and closes the [`Worktree`] in which an item is worked on.
//! - [`Merger`] merges an item's branch, and [`RejectedBranches`] keeps those that were rejected.
//! - `Bundles` carries a branch to a cluster machine and back.
//!
//! The user's staged and unstaged work is never committed, reset or stashed. Every change is
//! prepared as new objects and a temporary index, then published under lock files that are marked
//! as fbatch's. So a failure changes nothing, and the next call cleans up after a kill.

pub mod added_content;
pub mod branch_diff;
#[cfg(feature = "cluster")]
mod bundles;
mod checkout_state;
mod commit;
mod commit_lock;
mod demo;
mod discover;
mod error;
mod file_history;
mod identity;
mod libgit2;
mod lock_files;
mod merge;
mod objects;
mod packs;
mod patch;
mod path;
mod preview;
pub mod queries;
mod refs;
mod rejected;
mod repo;
mod status;
mod subprocess;
mod temp_index;
#[cfg(test)]
mod tests;
pub mod user_state;
mod work_digest;
mod worktree;

#[cfg(feature = "cluster")]
pub use self::bundles::{BranchBase, Bundles};
pub use self::checkout_state::checkout_hold;
pub use self::commit::{CommitOutcome, CommitRequest, Committer};
pub use self::commit_lock::CommitLock;
pub use self::demo::init_demo_repo;
pub use self::error::GitError;
pub use self::file_history::{LineOrigin, Stash};
pub use self::merge::{CommitStack, MergeOutcome, Merger, NewCommits, Pushed};
pub use self::patch::{DiffFormat, DiffRange};
pub use self::preview::{Preview, PreviewSpec, Previewer, TargetMove};
pub use self::rejected::RejectedBranches;
pub use self::repo::Repo;
pub use self::worktree::{BorrowedCheckout, CheckoutSpec, Worktree, WorktreeSpec, Worktrees};
