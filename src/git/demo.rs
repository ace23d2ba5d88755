//! The throwaway repository that `fbatch demo` runs in.

use std::path::Path;

use git2::{ConfigLevel, Repository, RepositoryInitOptions};

use super::commit::{CommitRequest, commit_paths};
use super::error::{GitError, Result};
use super::repo::Repo;
use crate::model::config;

/// Makes `dir` a new repository on branch `main`, with everything in it committed.
pub fn init_demo_repo(dir: &Path) -> Result<()> {
    #[cfg(test)]
    super::tests::isolate_libgit2();

    let mut options = RepositoryInitOptions::new();
    options.initial_head("main").external_template(false);
    let repository = Repository::init_opts(dir, &options)?;

    // A demo should not ask for the user's signing key, nor run their global hooks.
    let mut local_config = repository.config()?.open_level(ConfigLevel::Local)?;
    local_config.set_bool("commit.gpgsign", false)?;
    local_config.set_str("core.hooksPath", ".git/hooks")?;

    let repo = Repo::discover(dir, &config::Git::default())?
        .ok_or_else(|| GitError::CannotInit(dir.to_owned()))?;
    let request = CommitRequest {
        paths: vec![".".to_owned()],
        max_file_bytes: u64::MAX,
        message: "Start the project".to_owned(),
    };
    // No other process knows of this repository yet, so there is no commit lock to take.
    commit_paths(&repo, &request)?;
    Ok(())
}
