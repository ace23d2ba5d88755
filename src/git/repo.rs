//! Where a repository is, and what state it is in. Nothing here changes the user's files, index or
//! branches.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::error::{Blocker, Result};
use super::objects::Objects;
use super::path::{RepoPath, canonicalize_existing};
use super::refs::{Refs, branch_ref};
use super::subprocess::GitCommand;
use super::{discover, lock_files, status};
use crate::base::error::{Error, IoContext};
use crate::fs::project_dir;
use crate::model::config;

/// One checkout of a repository, and the project in it. Its paths hold no symlinks.
#[derive(Clone, Debug)]
pub struct Repo {
    /// The top of the checkout.
    pub(super) top_dir: PathBuf,
    /// The project's directory, relative to `top_dir`.
    pub(super) prefix: PathBuf,
    /// Holds this checkout's HEAD and index.
    pub(super) git_dir: PathBuf,
    /// Holds the objects and branches that all checkouts share.
    pub(super) common_dir: PathBuf,
    pub(super) settings: config::Git,
}

impl Repo {
    /// Finds the repository that holds the project at `root`, if there is one, and removes any lock
    /// files that a killed fbatch left in it.
    pub fn discover(root: &Path, settings: &config::Git) -> Result<Option<Self>, Error> {
        project_dir::check(root).context("find", root)?;
        let root = fs::canonicalize(root).context("find", root)?;
        let Some(dirs) = discover::find_dirs(&root, settings.timeout.0)? else {
            return Ok(None);
        };
        let Ok(prefix) = root.strip_prefix(&dirs.top_dir) else {
            return Ok(None);
        };

        let repo = Self {
            prefix: prefix.to_owned(),
            top_dir: dirs.top_dir,
            git_dir: dirs.git_dir,
            common_dir: dirs.common_dir,
            settings: settings.clone(),
        };
        lock_files::remove_stale(&repo);
        Ok(Some(repo))
    }

    /// The branch that is checked out. `None` on a detached HEAD.
    pub fn current_branch(&self) -> Option<String> {
        let head = self.refs().head_target()?;
        head.strip_prefix("refs/heads/").map(str::to_owned)
    }

    /// Whether HEAD has a commit, which it lacks in a new repository.
    pub fn has_head(&self) -> Result<bool> {
        Ok(self.refs().read("HEAD")?.is_some())
    }

    /// Whether there is a readable branch of this name.
    pub fn branch_exists(&self, branch: &str) -> bool {
        let tip = branch_ref(branch).and_then(|name| self.refs().read(&name));
        matches!(tip, Ok(Some(_)))
    }

    /// The commit that a branch is at, if there is such a branch.
    pub fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        self.refs().read(&branch_ref(branch)?)
    }

    /// Whether `ancestor` is `commit`, or is in its history.
    pub fn descends_from(&self, commit: &str, ancestor: &str) -> Result<bool> {
        if commit == ancestor {
            return Ok(true);
        }
        let answer = self
            .git(["merge-base", "--is-ancestor", ancestor, commit])
            .query()?;
        Ok(answer.is_some())
    }

    /// Those of `commits` that exist and are not in the history of `tip`, with their own history.
    pub fn not_in_history_of(&self, tip: &str, commits: &[&str]) -> Result<BTreeSet<String>> {
        if commits.is_empty() {
            return Ok(BTreeSet::new());
        }
        let listing = self
            .git([
                "rev-list",
                &format!("^{tip}"),
                "--ignore-missing",
                "--stdin",
            ])
            .stdin(commits.join("\n"))
            .run_text()?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    /// Why a commit would have to wait, if it would.
    pub fn commit_blocker(&self) -> Option<Blocker> {
        lock_files::remove_stale(self);
        if let Some(blocker) = status::operation_in_progress(self).or_else(|| self.hold()) {
            return Some(blocker);
        }
        if self.current_branch().is_none() {
            return Some(Blocker::DetachedHead);
        }
        lock_files::foreign_lock(&self.index_path())
    }

    /// The project's files that are untracked or differ from HEAD, except those that git ignores.
    pub fn uncommitted(&self) -> Result<Vec<String>> {
        let paths = status::uncommitted(self)?;
        Ok(paths
            .iter()
            .filter_map(|path| self.to_project_path(path))
            .collect())
    }

    /// Those of the project's `paths` that are untracked, ignored, or differ from HEAD.
    pub fn uncommitted_among(&self, paths: &[String]) -> Result<BTreeSet<String>> {
        let resolved: Vec<Vec<RepoPath>> = paths.iter().map(|path| self.resolve(path)).collect();
        let uncommitted = status::uncommitted_among(self, &resolved.concat())?;

        let mut found = BTreeSet::new();
        for (path, repo_paths) in paths.iter().zip(&resolved) {
            if repo_paths
                .iter()
                .any(|repo_path| overlaps_any(repo_path, &uncommitted))
            {
                found.insert(path.clone());
            }
        }
        Ok(found)
    }

    /// Where the project's directory is in another checkout, whose top is `top_dir`.
    pub fn project_in(&self, top_dir: &Path) -> PathBuf {
        // Collecting drops the trailing slash that an empty prefix would leave.
        top_dir.join(&self.prefix).components().collect()
    }

    /// The paths that a path of the project stands for: itself and, if it is a symlink to a file,
    /// that file. Whatever is not part of this checkout is left out.
    pub(super) fn resolve(&self, project_path: &str) -> Vec<RepoPath> {
        let joined = self.top_dir.join(&self.prefix).join(project_path);
        let path = match (joined.parent(), joined.file_name()) {
            (Some(parent), Some(name)) => canonicalize_existing(parent).join(name),
            _ => canonicalize_existing(&joined),
        };

        let mut resolved = Vec::from_iter(self.to_repo_path(&path));
        if path.is_symlink()
            && let Ok(target) = fs::canonicalize(&path)
            && target.is_file()
        {
            resolved.extend(self.to_repo_path(&target));
        }
        resolved
    }

    /// `None` for a path that is outside the checkout, in `.git`, or in a nested repository.
    fn to_repo_path(&self, path: &Path) -> Option<RepoPath> {
        let relative = path.strip_prefix(&self.top_dir).ok()?;
        if relative
            .iter()
            .any(|part| part == ".." || part.eq_ignore_ascii_case(".git"))
        {
            return None;
        }

        let mut parents = relative
            .ancestors()
            .skip(1)
            .filter(|dir| !dir.as_os_str().is_empty());
        if parents.any(|dir| self.top_dir.join(dir).join(".git").exists()) {
            return None;
        }
        Some(RepoPath::from_path(relative))
    }

    /// `path` relative to the project's directory. `None` if it is outside that.
    pub(super) fn to_project_path(&self, path: &RepoPath) -> Option<String> {
        let relative = path.as_path().strip_prefix(&self.prefix).ok()?;
        Some(relative.to_string_lossy().into_owned())
    }

    /// Another checkout of the same repository.
    pub(super) fn other_checkout(&self, top_dir: PathBuf, git_dir: PathBuf) -> Self {
        Self {
            top_dir,
            git_dir,
            ..self.clone()
        }
    }

    pub(super) fn index_path(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    /// Where fbatch keeps its own files in the repository. It may not exist yet.
    pub(super) fn fbatch_dir(&self) -> PathBuf {
        self.common_dir.join("fbatch")
    }

    pub(super) fn refs(&self) -> Refs<'_> {
        Refs::new(self)
    }

    pub(super) fn objects(&self) -> Objects<'_> {
        Objects::new(self)
    }

    /// A `git` command that runs no hooks. It is pinned to this checkout, so that in a damaged
    /// worktree it cannot find the checkout around it.
    pub(super) fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> GitCommand {
        GitCommand::new(&self.top_dir, self.settings.timeout.0)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.top_dir)
            .without_hooks()
            .args(args)
    }
}

/// Whether `path` holds, or lies inside, any of `others`.
fn overlaps_any(path: &RepoPath, others: &[RepoPath]) -> bool {
    others
        .iter()
        .any(|other| other.is_within(path) || path.is_within(other))
}
