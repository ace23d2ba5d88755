//! Gives LFS files their content, except where the user has chosen not to fetch it.

use std::fs;
use std::path::Path;

use crate::fs::dir;
use crate::git::error::Result;
use crate::git::repo::Repo;
use crate::git::worktree::rescue::read_start;

const POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/";

/// Replaces each pointer in `checkout` with its content, unless the user's file is a pointer too.
pub(super) fn fill_pointers(repo: &Repo, checkout: &Repo) -> Result<()> {
    if !uses_lfs(repo) {
        return Ok(());
    }

    let lfs_files = checkout
        .git(["ls-files", "-z", "--", ":(attr:filter=lfs)"])
        .env("GIT_LITERAL_PATHSPECS", "0")
        .run_paths()?;

    let mut wanted = Vec::new();
    for path in lfs_files {
        let file = checkout.top_dir.join(&path);
        if is_pointer(&file)? && !is_pointer(&repo.top_dir.join(&path))? {
            // Git does not write a file that looks up to date.
            dir::remove_file(&file)?;
            wanted.push(path);
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }

    checkout
        .git(["checkout-index", "--index", "--force", "-z", "--stdin"])
        .config("lfs.skipDownloadErrors=true")
        .stdin_records(wanted)
        .run()?;
    Ok(())
}

/// The store may be elsewhere, by `lfs.storage`.
fn uses_lfs(repo: &Repo) -> bool {
    let attributes = fs::read_to_string(repo.top_dir.join(".gitattributes"));
    repo.common_dir.join("lfs").is_dir() || attributes.is_ok_and(|text| text.contains("filter=lfs"))
}

fn is_pointer(file: &Path) -> Result<bool> {
    Ok(read_start(file, POINTER_START.len())? == POINTER_START)
}
