//! Keeps each pack together with its index, without which git finds none of its objects.
//!
//! `git gc` deletes an index whose pack is missing. libgit2 names a new index before its pack, so a
//! `gc` in the background could delete it and so hide objects that a commit already refers to.

use std::fs;
use std::path::{Path, PathBuf};

use super::error::Result;
use super::repo::Repo;
use crate::base::error::IoContext;
use crate::fs::dir;
use crate::sys::files;

/// Moves the pack called `name` from the directory `from` into the repository, before its index.
pub(super) fn install(repo: &Repo, from: &Path, name: &str) -> Result<()> {
    let pack_dir = pack_dir(repo);
    dir::create_all(&pack_dir).context("create", &pack_dir)?;

    for extension in ["pack", "idx"] {
        let file = format!("pack-{name}.{extension}");
        let target = pack_dir.join(&file);
        fs::rename(from.join(&file), &target).context("write", &target)?;
    }
    Ok(files::sync_dir(&pack_dir).context("sync", &pack_dir)?)
}

/// Makes an index for each pack that has none. Returns whether it made any.
pub(super) fn restore_indexes(repo: &Repo) -> Result<bool> {
    let mut restored = false;
    for entry in dir::list(&pack_dir(repo))? {
        let path = entry.path();
        let is_pack = entry.file_name().as_encoded_bytes().starts_with(b"pack-")
            && path.extension().is_some_and(|found| found == "pack");
        if is_pack && !path.with_extension("idx").exists() {
            // A damaged pack must not keep the others from being indexed.
            restored |= repo.git(["index-pack"]).arg(&path).output()?.succeeded();
        }
    }
    Ok(restored)
}

/// The directory that holds the repository's objects.
pub(super) fn objects_dir(repo: &Repo) -> PathBuf {
    repo.common_dir.join("objects")
}

fn pack_dir(repo: &Repo) -> PathBuf {
    objects_dir(repo).join("pack")
}
