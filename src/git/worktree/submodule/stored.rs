//! Finds the repositories of a checkout's submodules, which outlive their files.

use std::path::{Path, PathBuf};

use super::{Submodule, has_repository, nested_repo};
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::path::RepoPath;
use crate::git::repo::Repo;

/// The repository of a submodule, in the git directory of a worktree.
pub(in crate::git::worktree) struct StoredSubmodule {
    /// Where the user has it or else its name, from the top of the checkout.
    pub path: PathBuf,
    /// Its git directory stands in for its files.
    pub ours: Repo,
    pub users: Repo,
}

impl StoredSubmodule {
    /// Those of `checkout`, and theirs.
    pub fn list(users: &Repo, checkout: &Repo) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        Self::collect(users, checkout, Path::new(""), &mut found)?;
        Ok(found)
    }

    fn collect(users: &Repo, parent: &Repo, prefix: &Path, found: &mut Vec<Self>) -> Result<()> {
        let modules_dir = parent.git_dir.join("modules");
        if !modules_dir.is_dir() {
            return Ok(());
        }
        let declared = Submodule::list(users)?;

        // A name may have slashes in it.
        let mut names = vec![PathBuf::new()];
        while let Some(name) = names.pop() {
            let git_dir = modules_dir.join(&name);
            let ours = Repo {
                top_dir: git_dir.clone(),
                ..nested_repo(parent, &RepoPath::from_path(&name), git_dir)
            };
            if !has_repository(&ours) {
                for entry in dir::list(&ours.git_dir)? {
                    if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                        names.push(name.join(entry.file_name()));
                    }
                }
                continue;
            }

            let path = match declared.iter().find(|submodule| submodule.name == name) {
                Some(submodule) => submodule.path.clone(),
                None => RepoPath::from_path(&name),
            };
            let stored = Self {
                path: prefix.join(&path),
                users: Submodule { name, path }.repo_in(users),
                ours,
            };
            Self::collect(&stored.users, &stored.ours, &stored.path, found)?;
            found.push(stored);
        }
        Ok(())
    }
}
