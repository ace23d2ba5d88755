//! Git's own list of linked worktrees, in `.git/worktrees/`: adds, finds, repairs and removes them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::error::{IoContext, LogErr};
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::dir;
use crate::fs::lock::FileLock;
use crate::git::error::{GitError, Result};
use crate::git::lock_files;
use crate::git::path::canonicalize_existing;
use crate::git::repo::Repo;
use crate::git::subprocess::GitCommand;
use crate::git::temp_index::create_temp_dir;
use crate::sys::files::{path_from_bytes, path_to_bytes};
use crate::sys::{crash, permissions};

/// The linked worktrees of a repository, the user's as well as fbatch's.
pub(in crate::git) struct Registry<'a> {
    repo: &'a Repo,
}

impl<'a> Registry<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo }
    }

    /// Gives the directory `top_dir` a new entry with no index, on a detached HEAD at `commit`.
    /// `placeholder` is a path that nothing else uses.
    pub fn register_anew(&self, top_dir: &Path, placeholder: &Path, commit: &str) -> Result<Repo> {
        self.unregister(top_dir)?;
        force_remove_dir(placeholder)?;
        self.unregister(placeholder)?;

        let registered = self.register(placeholder, commit)?;
        let checkout = self.redirect(&registered, top_dir)?;
        force_remove_dir(placeholder)?;
        Ok(checkout)
    }

    /// Links the entry of `checkout` with the directory `top_dir` instead, in both directions.
    pub fn redirect(&self, checkout: &Repo, top_dir: &Path) -> Result<Repo> {
        let git_dir = &checkout.git_dir;
        let moved = self
            .repo
            .other_checkout(top_dir.to_owned(), git_dir.clone());
        write_link(&moved)?;

        let _lock = self.lock()?;
        let link = [path_to_bytes(&top_dir.join(".git")), b"\n"].concat();
        AtomicWrite::new(&git_dir.join("gitdir"))
            .durability(Durability::None)
            .write(&link)
            .context("write in", git_dir)?;
        Ok(moved)
    }

    /// Removes one of fbatch's worktrees, in whatever state it is. `git worktree prune` would also
    /// drop those of the user's that are on an unmounted disk.
    pub fn remove(&self, top_dir: &Path) -> Result<()> {
        if self.repo.top_dir.starts_with(top_dir) {
            return Err(GitError::WorktreeHoldsProject(top_dir.to_owned()));
        }
        force_remove_dir(top_dir)?;
        crash::point("git worktree removed");
        self.unregister(top_dir)
    }

    /// Removes the entry of the worktree at `top_dir`, and leaves its files alone.
    pub fn unregister(&self, top_dir: &Path) -> Result<()> {
        let _lock = self.lock()?;
        if let Some(checkout) = self.find(top_dir)? {
            force_remove_dir(&checkout.git_dir)?;
        }
        if let Some(git_dir) = self.unfinished_git_dir(top_dir) {
            force_remove_dir(&git_dir)?;
        }
        Ok(())
    }

    pub fn contains(&self, top_dir: &Path) -> Result<bool> {
        Ok(self.find(top_dir)?.is_some())
    }

    /// Restores the links between the worktree at `top_dir` and the repository, and returns its
    /// checkout. If git has lost track of it, its HEAD is set to `commit`.
    pub fn repair(&self, top_dir: &Path, commit: &str) -> Result<Repo> {
        let Some(checkout) = self.find(top_dir)? else {
            return self.register_existing(top_dir, commit);
        };
        write_link(&checkout)?;
        Ok(checkout)
    }

    /// The checkout, main or linked, that is on the branch `ref_name` or is rebasing it.
    pub fn find_checkout_on(&self, ref_name: &str) -> Result<Option<Repo>> {
        if is_on_branch(self.repo, ref_name) {
            return Ok(Some(self.repo.clone()));
        }

        let mut checkouts = self.main_checkout().into_iter().chain(self.list()?);
        Ok(
            checkouts
                .find(|checkout| checkout.top_dir.is_dir() && is_on_branch(checkout, ref_name)),
        )
    }

    fn main_checkout(&self) -> Option<Repo> {
        let common_dir = &self.repo.common_dir;
        let top_dir = common_dir
            .parent()
            .filter(|_| common_dir.ends_with(".git"))?;
        Some(
            self.repo
                .other_checkout(top_dir.to_owned(), common_dir.clone()),
        )
    }

    pub fn find(&self, top_dir: &Path) -> Result<Option<Repo>> {
        Ok(self
            .list()?
            .into_iter()
            .find(|checkout| checkout.top_dir == top_dir))
    }

    pub fn list(&self) -> Result<Vec<Repo>> {
        let mut checkouts = Vec::new();
        for entry in dir::list(&self.repo.common_dir.join("worktrees"))? {
            let git_dir = entry.path();
            if let Some(top_dir) = read_top_dir(&git_dir) {
                checkouts.push(self.repo.other_checkout(top_dir, git_dir));
            }
        }
        Ok(checkouts)
    }

    /// Makes a worktree with no files in it.
    fn register(&self, top_dir: &Path, revision: &str) -> Result<Repo> {
        let lock = self.lock()?;
        GitCommand::new(&self.repo.top_dir, self.repo.settings.timeout.0)
            .without_hooks()
            .args(["worktree", "add", "--quiet", "--no-checkout", "--"])
            .arg(top_dir)
            .arg(revision)
            .run()?;
        drop(lock);

        self.find(top_dir)?
            .ok_or_else(|| GitError::WorktreeNotRegistered(top_dir.to_owned()))
    }

    /// Registers a worktree again, after it was pruned or the project was moved.
    fn register_existing(&self, top_dir: &Path, commit: &str) -> Result<Repo> {
        // Git only registers an empty directory, so give it one and then redirect the entry.
        let temp_dir = create_temp_dir(self.repo)?;
        let empty_dir = temp_dir
            .path()
            .join(top_dir.file_name().unwrap_or_default());
        let placeholder = self.register(&empty_dir, commit)?;
        placeholder.git(["read-tree", "HEAD"]).run()?;
        self.redirect(&placeholder, top_dir)
    }

    /// Where a `git worktree add` for `top_dir` left its entry, if it was killed before it had
    /// written the path. The directory need not exist.
    fn unfinished_git_dir(&self, top_dir: &Path) -> Option<PathBuf> {
        let git_dir = self
            .repo
            .common_dir
            .join("worktrees")
            .join(top_dir.file_name()?);
        let has_path = fs::metadata(git_dir.join("gitdir")).is_ok_and(|file| file.len() > 0);
        (!has_path).then_some(git_dir)
    }

    /// Git fails on an entry that is half written or half removed, so they change one at a time.
    fn lock(&self) -> Result<FileLock> {
        lock_files::advisory_lock(self.repo, "registry")
    }
}

/// The git directory that the `.git` file in `top_dir` names. It need not exist.
pub(super) fn linked_git_dir(top_dir: &Path) -> Option<PathBuf> {
    let link = fs::read(top_dir.join(".git")).ok()?;
    let git_dir = link.strip_prefix(b"gitdir: ")?.trim_ascii_end();
    Some(canonicalize_existing(
        &top_dir.join(path_from_bytes(git_dir)),
    ))
}

/// Makes the checkout's `.git` file name its git directory. A repository in its place stays.
fn write_link(checkout: &Repo) -> Result<()> {
    let dot_git = checkout.top_dir.join(".git");
    let link = [b"gitdir: ", path_to_bytes(&checkout.git_dir), b"\n"].concat();
    if !dot_git.is_dir() && !fs::read(&dot_git).is_ok_and(|content| content == link) {
        fs::write(&dot_git, link).context("write", &dot_git)?;
    }
    Ok(())
}

/// The top of the worktree that an entry names. Like git, it passes over an unreadable entry.
fn read_top_dir(git_dir: &Path) -> Option<PathBuf> {
    let link = fs::read(git_dir.join("gitdir"))
        .ok()
        .filter(|link| !link.is_empty())?;
    let dot_git = git_dir.join(path_from_bytes(link.trim_ascii_end()));
    Some(canonicalize_existing(dot_git.parent()?))
}

fn is_on_branch(checkout: &Repo, ref_name: &str) -> bool {
    checkout.refs().is_head_target(ref_name)
        || ["rebase-merge/head-name", "rebase-apply/head-name"]
            .iter()
            .any(|file| {
                let rebased = fs::read_to_string(checkout.git_dir.join(file));
                rebased.is_ok_and(|rebased| rebased.trim() == ref_name)
            })
}

/// Removes whatever is at `root`, even if a tool has left read-only directories in it.
pub(super) fn force_remove_dir(root: &Path) -> Result<()> {
    if root.symlink_metadata().is_ok_and(|entry| !entry.is_dir()) {
        return Ok(dir::remove_file(root)?);
    }
    if fs::remove_dir_all(root).is_ok() || !root.exists() {
        return Ok(());
    }

    // Whatever fails here makes the removal below fail, and is reported then.
    let mut pending = vec![root.to_owned()];
    while let Some(dir) = pending.pop() {
        fs::set_permissions(&dir, permissions::private_dir()).log_debug();
        for entry in dir::list(&dir).log_debug().unwrap_or_default() {
            if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                pending.push(entry.path());
            }
        }
    }
    Ok(fs::remove_dir_all(root).context("remove", root)?)
}
