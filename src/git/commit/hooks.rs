//! The repository's commit hooks.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use crate::git::error::{GitError, Result};
use crate::git::libgit2::NativeRepo;
use crate::git::repo::Repo;
use crate::git::subprocess::GitCommand;
use crate::sys::permissions;

/// A hook that `git commit` runs.
#[derive(Clone, Copy)]
pub(super) enum Hook {
    PreCommit,
    PrepareCommitMsg,
    CommitMsg,
    PostCommit,
}

impl Hook {
    const ALL: [Self; 4] = [
        Self::PreCommit,
        Self::PrepareCommitMsg,
        Self::CommitMsg,
        Self::PostCommit,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::PreCommit => "pre-commit",
            Self::PrepareCommitMsg => "prepare-commit-msg",
            Self::CommitMsg => "commit-msg",
            Self::PostCommit => "post-commit",
        }
    }

    /// Runs the hook on the index at `index_path`, if it exists and `git.hooks` is on.
    pub fn run(self, repo: &Repo, index_path: &Path, args: &[&OsStr]) -> Result<()> {
        if !repo.settings.hooks {
            return Ok(());
        }

        // Hooks use globs, and run git in other repositories, so neither literal pathspecs nor
        // `GIT_DIR` may be set.
        let output = GitCommand::new(&repo.top_dir, repo.settings.timeout.0)
            .env("GIT_LITERAL_PATHSPECS", "0")
            .env("GIT_INDEX_FILE", index_path)
            .args(["hook", "run", "--ignore-missing", self.name(), "--"])
            .args(args)
            .output()?;
        if !output.succeeded() {
            return Err(GitError::HookFailed {
                hook: self.name(),
                stderr: output.stderr,
            });
        }
        Ok(())
    }
}

/// Whether a commit may have a hook to run.
pub(super) fn any_enabled(repo: &Repo, native: &NativeRepo) -> bool {
    if !repo.settings.hooks {
        return false;
    }
    if native.has_config_key_starting_with("hook.") {
        return true;
    }

    let hooks_dir = match native.config().get_path("core.hooksPath") {
        Ok(path) => repo.top_dir.join(path),
        Err(_) => repo.common_dir.join("hooks"),
    };
    Hook::ALL.iter().any(|hook| {
        fs::metadata(hooks_dir.join(hook.name()))
            .is_ok_and(|metadata| permissions::is_executable(&metadata))
    })
}
