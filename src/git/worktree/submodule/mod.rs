//! Submodules in a worktree.
//!
//! Each is a repository of its own that borrows the objects of the user's, so nothing that a worker
//! does in it reaches the user's checkout. It goes with the worktree, so new commits are stored in
//! the user's repository first.

mod check_out;
mod store;
mod stored;

use std::fs;
use std::path::{Component, Path, PathBuf};

pub(super) use self::check_out::{check_out_all, relink_all, require_fetched};
pub(super) use self::store::{local_commits, store_commits, write_bundle};
pub(super) use self::stored::StoredSubmodule;
use super::registry::linked_git_dir;
use crate::git::error::Result;
use crate::git::path::{RepoPath, canonicalize_existing};
use crate::git::repo::Repo;
use crate::git::subprocess::{GitCommand, split_nul};
use crate::sys::files::path_from_bytes;

/// An entry of `.gitmodules`.
pub(super) struct Submodule {
    name: PathBuf,
    pub path: RepoPath,
}

impl Submodule {
    /// The submodules that `checkout` declares. Like git, it passes over those that lead out of it.
    pub fn list(checkout: &Repo) -> Result<Vec<Self>> {
        if !checkout.top_dir.join(".gitmodules").is_file() {
            return Ok(Vec::new());
        }

        // It fails if there is no entry, or if the file is damaged. Either way, none is declared.
        let output = checkout
            .git(["config", "-z", "--file", ".gitmodules"])
            .args(["--get-regexp", r"^submodule\..*\.path$"])
            .output()?;
        Ok(split_nul(&output.stdout).filter_map(Self::parse).collect())
    }

    /// Parses `submodule.<name>.path LF <path>`.
    fn parse(record: &[u8]) -> Option<Self> {
        let newline = record.iter().position(|&byte| byte == b'\n')?;
        let key = record[..newline].strip_prefix(b"submodule.")?;
        let name = path_from_bytes(key.strip_suffix(b".path")?);
        let path: PathBuf = path_from_bytes(&record[newline + 1..]).iter().collect();

        (is_plain(name) && is_plain(&path)).then(|| Self {
            name: name.to_owned(),
            path: RepoPath::from_path(&path),
        })
    }

    /// The submodule in `parent`: where it is checked out, or else where git would put it. Neither
    /// its files nor its repository need exist.
    pub fn repo_in(&self, parent: &Repo) -> Repo {
        checked_out_at(parent, &self.path).unwrap_or_else(|| {
            let git_dir = parent.git_dir.join("modules").join(&self.name);
            nested_repo(parent, &self.path, git_dir)
        })
    }
}

/// The repository that is checked out at `path` in `parent`, if there is one.
pub(super) fn checked_out_at(parent: &Repo, path: &RepoPath) -> Option<Repo> {
    let top_dir = parent.top_dir.join(path);
    let dot_git = top_dir.join(".git");
    let git_dir = if dot_git.is_dir() {
        dot_git
    } else {
        linked_git_dir(&top_dir)?
    };

    let repo = nested_repo(parent, path, canonicalize_existing(&git_dir));
    has_repository(&repo).then_some(repo)
}

fn nested_repo(parent: &Repo, path: &RepoPath, git_dir: PathBuf) -> Repo {
    let common_dir = match fs::read_to_string(git_dir.join("commondir")) {
        Ok(link) => canonicalize_existing(&git_dir.join(link.trim_end())),
        Err(_) => git_dir.clone(),
    };
    Repo {
        top_dir: parent.top_dir.join(path),
        prefix: PathBuf::new(),
        git_dir,
        common_dir,
        settings: parent.settings.clone(),
    }
}

fn has_repository(repo: &Repo) -> bool {
    repo.git_dir.join("HEAD").exists()
}

fn is_plain(path: &Path) -> bool {
    let is_name = |component| matches!(component, Component::Normal(name) if name != ".git");
    !path.as_os_str().is_empty() && path.components().all(is_name)
}

/// Creates an empty repository at the git directory of `repo`, in the format of `like`.
fn init_like(repo: &Repo, like: &Repo) -> Result<()> {
    let format = like.git(["rev-parse", "--show-object-format"]).run_text()?;
    GitCommand::new(&like.git_dir, like.settings.timeout.0)
        .args(["init", "--quiet", "--bare", "--template="])
        .arg(format!("--object-format={format}"))
        .arg(&repo.git_dir)
        .run()?;
    without_files(repo)
        .args(["config", "core.bare", "false"])
        .run()?;
    Ok(())
}

/// A `git` command for a repository that need not be checked out.
fn without_files(repo: &Repo) -> GitCommand {
    GitCommand::new(&repo.git_dir, repo.settings.timeout.0)
        .env("GIT_DIR", &repo.git_dir)
        .env("GIT_WORK_TREE", &repo.git_dir)
        .without_hooks()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_leads_out_of_the_checkout_is_passed_over() {
        let parsed = Submodule::parse(b"submodule.lib.v2.path\nvendor/my lib/").unwrap();

        assert_eq!(parsed.name, Path::new("lib.v2"));
        assert_eq!(parsed.path.to_string(), "vendor/my lib");
        assert!(Submodule::parse(b"submodule.../../x.path\nlib").is_none());
        assert!(Submodule::parse(b"submodule.lib.path\n/lib").is_none());
    }
}
