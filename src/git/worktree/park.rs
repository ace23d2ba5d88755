//! Moves a large idle checkout into the repository's own folder, where no editor or test runner
//! meets it. That is instant, while deleting it and writing it again would each take seconds.

use std::fs;
use std::path::{Path, PathBuf};

use super::registry::{Registry, force_remove_dir};
use super::{fill, pool, prepare};
use crate::base::error::IoContext;
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::lock_files;
use crate::git::repo::Repo;
use crate::sys::crash;

/// An index of this size has a few thousand files. A smaller checkout is quickly made again.
const MIN_INDEX_BYTES: u64 = 256 << 10;

const FILES_DIR: &str = "parked";
const GIT_DIR: &str = "parked.git";

/// Parks the idle checkout at `top_dir`. Returns `false` if it is not worth keeping.
pub(super) fn park(repo: &Repo, top_dir: &Path) -> Result<bool> {
    let Some(checkout) = Registry::new(repo).find(top_dir)? else {
        return Ok(false);
    };
    let is_large =
        fs::metadata(checkout.index_path()).is_ok_and(|index| index.len() >= MIN_INDEX_BYTES);
    // Decrypted files must not outlast a `git-crypt lock`.
    if !is_large || prepare::is_decrypted(&checkout) {
        return Ok(false);
    }

    // Build output is large, and copied files may hold secrets.
    checkout.git(["clean", "-ffdxq"]).run()?;

    let private_dir = fill::private_dir(repo, top_dir);
    fs::rename(&checkout.git_dir, private_dir.join(GIT_DIR)).context("move", &checkout.git_dir)?;
    crash::point("git checkout parked");
    fs::rename(top_dir, private_dir.join(FILES_DIR)).context("move", top_dir)?;
    Ok(true)
}

pub(super) fn is_parked(repo: &Repo, top_dir: &Path) -> bool {
    fill::private_dir(repo, top_dir).join(FILES_DIR).exists()
}

/// Moves a parked checkout's files back to `top_dir`, and returns whether they were written under
/// the settings that the repository has now.
pub(super) fn restore(repo: &Repo, top_dir: &Path) -> Result<bool> {
    let private_dir = fill::private_dir(repo, top_dir);
    let old = repo.other_checkout(top_dir.to_owned(), private_dir.join(GIT_DIR));
    let has_same_settings = old.git_dir.exists() && prepare::can_reuse(repo, &old);

    force_remove_dir(&old.git_dir)?;
    fs::rename(private_dir.join(FILES_DIR), top_dir).context("move", top_dir)?;
    Ok(has_same_settings)
}

/// The folders of all the repository's parked checkouts, each as [`fill::private_dir`] names it.
pub(super) fn list(repo: &Repo) -> Result<Vec<PathBuf>> {
    let entries = dir::list(&repo.fbatch_dir().join(fill::PRIVATE_DIRS))?;
    Ok(entries
        .iter()
        .map(|entry| entry.path())
        .filter(|path| path.join(FILES_DIR).exists())
        .collect())
}

/// Removes one of the folders that [`list`] gives. Another project of the repository may be taking
/// that checkout.
pub(super) fn remove_unless_in_use(repo: &Repo, private_dir: &Path) -> Result<()> {
    let name = private_dir.file_name().unwrap_or_default().display();
    let lock_name = pool::lock_name_of(&format!("{}/{name}", fill::PRIVATE_DIRS));

    if let Some(_lock) = lock_files::try_advisory_lock(repo, &lock_name)?
        && private_dir.join(FILES_DIR).exists()
    {
        force_remove_dir(private_dir)?;
    }
    Ok(())
}
