//! Gives a checkout what git does not: the keys of git-crypt, the content of LFS files, and
//! submodules. All of it comes from the user's checkout.

pub(super) mod git_crypt;
mod lfs;

use std::fs;

use super::submodule;
use crate::git::error::Result;
use crate::git::repo::Repo;
use crate::git::subprocess::GitCommand;

/// Whether the files of `checkout` were written under the settings that `repo` has now.
pub(super) fn can_reuse(repo: &Repo, checkout: &Repo) -> bool {
    let is_same = |name: &str| {
        fs::read(repo.git_dir.join(name)).ok() == fs::read(checkout.git_dir.join(name)).ok()
    };

    // `git sparse-checkout disable` leaves the patterns, and changes only the configuration.
    is_same("info/sparse-checkout")
        && sparse_settings(repo) == sparse_settings(checkout)
        && git_crypt::key_names(repo) == git_crypt::key_names(checkout)
}

/// Whether git-crypt is unlocked in `checkout`.
pub(super) fn is_decrypted(checkout: &Repo) -> bool {
    !git_crypt::key_names(checkout).is_empty()
}

fn sparse_settings(checkout: &Repo) -> Vec<String> {
    let config = fs::read_to_string(checkout.git_dir.join("config.worktree")).unwrap_or_default();
    config
        .lines()
        .filter(|line| line.contains("sparse") && line.ends_with("true"))
        .map(str::to_owned)
        .collect()
}

/// Prepares a newly registered checkout for its files to be written.
pub(super) fn before_checkout(repo: &Repo, checkout: &Repo) -> Result<()> {
    git_crypt::copy_keys(repo, checkout)
}

/// Makes a command that writes files leave those of LFS as pointers, for [`after_checkout`].
pub(super) fn without_downloads(command: GitCommand) -> GitCommand {
    command.env("GIT_LFS_SKIP_SMUDGE", "1")
}

/// Completes a checkout whose files have been written.
pub(super) fn after_checkout(repo: &Repo, checkout: &Repo) -> Result<()> {
    lfs::fill_pointers(repo, checkout)?;
    submodule::check_out_all(repo, checkout)
}
