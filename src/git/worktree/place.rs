//! The folder that holds a project's checkouts, and finds them again after the project has been
//! moved or copied.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use crate::base::error::IoContext;
use crate::base::text;
use crate::fs::{dir, state_dir};
use crate::git::error::{GitError, Result};
use crate::git::path::canonicalize_existing;
use crate::git::repo::Repo;
use crate::model::layout::STATE_DIR;

/// In the state directory.
const DEFAULT_DIR: &str = "worktrees";

/// Where checkouts are if `git.worktrees` is not set.
pub(super) fn default_dir(repo: &Repo) -> PathBuf {
    let project = repo.project_in(&repo.top_dir);
    canonicalize_existing(&project.join(STATE_DIR).join(DEFAULT_DIR))
}

/// Where new checkouts go. It may not exist yet.
///
/// All of a user's projects may have the same `git.worktrees`, so each gets a folder of its own in
/// it. That folder is named after the project's path, and so can never hold the project.
pub(super) fn current_dir(repo: &Repo) -> Result<PathBuf> {
    let Some(setting) = &repo.settings.worktrees else {
        return Ok(default_dir(repo));
    };

    let project = repo.project_in(&repo.top_dir);
    let base = match Path::new(setting).strip_prefix("~") {
        Ok(rest) => env::home_dir().ok_or(GitError::NoHomeDir)?.join(rest),
        Err(_) => project.join(setting),
    };

    let name = text::slug(&project.file_name().unwrap_or_default().to_string_lossy());
    let id = text::digest(&[&project.to_string_lossy()]);
    Ok(canonicalize_existing(&base).join(format!("{name}-{id}")))
}

/// Creates the folder for new checkouts, and returns it.
pub(super) fn create(repo: &Repo) -> Result<PathBuf> {
    let place = current_dir(repo)?;
    if repo.settings.worktrees.is_none() {
        state_dir::prepare(&repo.project_in(&repo.top_dir).join(STATE_DIR))?;
        dir::create_private(&place)?;
        return Ok(place);
    }

    // It may lie in a repository, such as one that holds the whole home folder.
    let ignore_file = place.join(".gitignore");
    dir::create_private(&place)
        .and_then(|()| fs::write(&ignore_file, "*\n").context("write", &ignore_file))
        .map_err(GitError::unusable_place)?;
    Ok(canonicalize_existing(&place))
}

/// Where the checkout is now that was once at `top_dir`. One in the state directory has moved
/// along with the project.
pub(super) fn locate(repo: &Repo, top_dir: &Path) -> PathBuf {
    let was_in_project = dir::parent(top_dir).ends_with(Path::new(STATE_DIR).join(DEFAULT_DIR));
    match top_dir.file_name() {
        Some(name) if was_in_project => default_dir(repo).join(name),
        _ => top_dir.to_owned(),
    }
}

/// The name of a checkout that serves only `branch`.
pub(super) fn name_for(branch: &str) -> &str {
    branch.rsplit('/').next().unwrap_or(branch)
}
