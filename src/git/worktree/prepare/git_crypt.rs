//! git-crypt keeps its keys in a checkout's own git directory, where a new worktree has none.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::base::error::{IoContext, LogErr};
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::objects::{FileChange, FileVersion};
use crate::git::repo::Repo;
use crate::git::worktree::rescue::read_start;

/// How every encrypted file begins.
const HEADER: &[u8] = b"\0GITCRYPT\0";

/// Copies the user's keys. With a link, `git-crypt lock` in the worktree would delete them.
pub(super) fn copy_keys(repo: &Repo, checkout: &Repo) -> Result<()> {
    for key in dir::list(&keys_dir(repo))? {
        let target_dir = keys_dir(checkout);
        dir::create_private(&target_dir)?;
        fs::copy(key.path(), target_dir.join(key.file_name())).context("copy", &key.path())?;
    }
    Ok(())
}

/// The keys with which `checkout` is unlocked, in order.
pub(super) fn key_names(checkout: &Repo) -> Vec<OsString> {
    let keys = dir::list(&keys_dir(checkout)).log_err().unwrap_or_default();
    let mut names: Vec<_> = keys.iter().map(fs::DirEntry::file_name).collect();
    names.sort();
    names
}

/// Whether `file`, which has the attribute `filter`, should be encrypted, and git would commit it
/// as plain text since the repository is locked.
pub(in crate::git::worktree) fn would_leak(
    checkout: &Repo,
    filter: &str,
    file: &Path,
) -> Result<bool> {
    let key = match filter.strip_prefix("git-crypt") {
        Some("") => "default",
        Some(suffix) => suffix.trim_start_matches('-'),
        None => return Ok(false),
    };
    if keys_dir(checkout).join(key).exists() {
        return Ok(false);
    }

    let start = read_start(file, HEADER.len())?;
    Ok(is_plain_text(&start))
}

/// The files that are encrypted in `base` and plain text in `tree`, as when their attribute is gone.
pub(in crate::git::worktree) fn decrypted_between(
    checkout: &Repo,
    base: &str,
    tree: &str,
    changes: &[FileChange],
) -> Result<Vec<String>> {
    let has_new_attributes = changes
        .iter()
        .any(|change| change.path.as_path().ends_with(".gitattributes"));
    if !has_new_attributes && !keys_dir(checkout).exists() {
        return Ok(Vec::new());
    }

    // One search finds the few files that are worth reading.
    let suspects = checkout
        .git(["diff-tree", "-r", "-z", "--name-only", "--no-renames"])
        .args(["--no-textconv", "--text", "-SGITCRYPT", base, tree, "--"])
        .run_paths()?;
    let read = |version: &FileVersion| checkout.git(["cat-file", "blob", version.id()]).run();

    let mut decrypted = Vec::new();
    for change in changes
        .iter()
        .filter(|change| suspects.contains(&change.path))
    {
        if let (Some(old), Some(new)) = (&change.old, &change.new)
            && !old.is_submodule()
            && !new.is_submodule()
            && read(old)?.starts_with(HEADER)
            && is_plain_text(&read(new)?)
        {
            decrypted.push(change.path.to_string());
        }
    }
    Ok(decrypted)
}

fn is_plain_text(start: &[u8]) -> bool {
    !start.is_empty() && !start.starts_with(HEADER)
}

fn keys_dir(checkout: &Repo) -> PathBuf {
    checkout.git_dir.join("git-crypt/keys")
}
