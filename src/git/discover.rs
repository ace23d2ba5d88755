//! Finds the repository that holds a directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use git2::{ErrorClass, ErrorCode, Repository, RepositoryOpenFlags};

use super::error::{GitError, Result};
use super::subprocess::{GitCommand, env_var};
use crate::base::error::IoContext;
use crate::sys::files::path_from_bytes;

/// The directories of a checkout, with their symlinks resolved.
pub(super) struct RepoDirs {
    pub top_dir: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
}

impl RepoDirs {
    fn resolve(top_dir: &Path, git_dir: &Path, common_dir: &Path) -> Result<Self> {
        Ok(Self {
            top_dir: fs::canonicalize(top_dir).context("find", top_dir)?,
            git_dir: fs::canonicalize(git_dir).context("find", git_dir)?,
            common_dir: fs::canonicalize(common_dir).context("find", common_dir)?,
        })
    }
}

/// Searches upwards from `root`. Returns `None` if there is no repository, or only a bare one.
pub(super) fn find_dirs(root: &Path, timeout: Duration) -> Result<Option<RepoDirs>> {
    #[cfg(test)]
    super::tests::isolate_libgit2();

    let ceilings = env_var("GIT_CEILING_DIRECTORIES").unwrap_or_default();
    let ceilings = std::env::split_paths(&ceilings);
    match Repository::open_ext(root, RepositoryOpenFlags::empty(), ceilings) {
        Ok(found) => found
            .workdir()
            .map(|top_dir| RepoDirs::resolve(top_dir, found.path(), found.commondir()))
            .transpose(),
        Err(error) if is_no_repository(&error) => Ok(None),
        Err(error) => find_with_subprocess(root, timeout, error).map(Some),
    }
}

fn is_no_repository(error: &git2::Error) -> bool {
    error.code() == ErrorCode::NotFound && error.class() == ErrorClass::Repository
}

/// Asks `git` about a repository that libgit2 would not open, such as one in a newer format.
fn find_with_subprocess(
    root: &Path,
    timeout: Duration,
    libgit2_error: git2::Error,
) -> Result<RepoDirs> {
    let result = GitCommand::new(root, timeout)
        .args(["rev-parse", "--path-format=absolute"])
        .args(["--show-toplevel", "--git-dir", "--git-common-dir"])
        .run();
    let stdout = match result {
        Err(error) if is_ownership_error(&libgit2_error, &error) => {
            let top_dir = root.ancestors().find(|dir| dir.join(".git").exists());
            return Err(GitError::OwnedByAnotherUser(
                top_dir.unwrap_or(root).to_owned(),
            ));
        }
        result => result?,
    };

    let lines = stdout.trim_ascii_end().split(|&byte| byte == b'\n');
    let dirs: Vec<&Path> = lines.map(path_from_bytes).collect();
    let [top_dir, git_dir, common_dir] = dirs[..] else {
        return Err(GitError::CannotOpen {
            root: root.to_owned(),
            source: libgit2_error,
        });
    };
    RepoDirs::resolve(top_dir, git_dir, common_dir)
}

fn is_ownership_error(libgit2_error: &git2::Error, git_error: &GitError) -> bool {
    libgit2_error.code() == ErrorCode::Owner
        || matches!(
            git_error,
            GitError::CommandFailed { stderr, .. } if stderr.contains("safe.directory")
        )
}
