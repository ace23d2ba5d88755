//! Checks out in a worktree the submodules that the user has checked out, with no network.

use std::fs;
use std::path::Path;

use super::{Submodule, checked_out_at, has_repository, init_like, without_files};
use crate::base::error::{IfFound, IoContext};
use crate::fs::dir;
use crate::git::error::{GitError, Result};
use crate::git::path::is_behind_symlink;
use crate::git::repo::Repo;
use crate::git::worktree::prepare;
use crate::git::worktree::registry::linked_git_dir;
use crate::sys::files::path_to_bytes;

/// Checks out the submodules of `checkout`, and theirs, at the commits that its index names.
pub(in crate::git::worktree) fn check_out_all(users: &Repo, checkout: &Repo) -> Result<()> {
    for submodule in Submodule::list(checkout)? {
        let Some(source) = checked_out_at(users, &submodule.path) else {
            continue;
        };

        // A sparse checkout has no directory for a submodule that it leaves out.
        let target = submodule.repo_in(checkout);
        let dot_git = target.top_dir.join(".git");
        if !target.top_dir.is_dir() || is_behind_symlink(&dot_git) || dot_git.exists() {
            continue;
        }

        let Some(commit) = checkout.refs().read(&format!(":0:{}", submodule.path))? else {
            continue;
        };
        if source.objects().has_commit(&commit)? {
            check_out(&source, &target, &commit)?;
        }
    }
    Ok(())
}

/// Fails if a submodule that the user has checked out is empty in `checkout`, because the user
/// has not fetched its commit.
pub(in crate::git::worktree) fn require_fetched(users: &Repo, checkout: &Repo) -> Result<()> {
    for submodule in Submodule::list(checkout)? {
        let Some(source) = checked_out_at(users, &submodule.path) else {
            continue;
        };
        if let Some(target) = checked_out_at(checkout, &submodule.path) {
            require_fetched(&source, &target)?;
            continue;
        }

        let target_dir = checkout.top_dir.join(&submodule.path);
        if target_dir.is_dir()
            && dir::list(&target_dir)?.is_empty()
            && let Some(commit) = checkout.refs().read(&format!(":0:{}", submodule.path))?
            && !source.objects().has_commit(&commit)?
        {
            return Err(GitError::SubmoduleNotFetched(submodule.path));
        }
    }
    Ok(())
}

/// Links the submodules of `checkout` with their repositories again, after the project was moved.
pub(in crate::git::worktree) fn relink_all(users: &Repo, checkout: &Repo) -> Result<()> {
    for submodule in Submodule::list(checkout)? {
        let target = submodule.repo_in(checkout);
        let dot_git = target.top_dir.join(".git");
        let is_broken = linked_git_dir(&target.top_dir).is_some_and(|git_dir| !git_dir.exists());
        if !is_broken || !has_repository(&target) || is_behind_symlink(&dot_git) {
            continue;
        }

        // The link comes last, so that a kill leaves all of this to be done again.
        if let Some(source) = checked_out_at(users, &submodule.path) {
            borrow_objects(&source, &target)?;
            share_config(&source, &target)?;
            relink_all(&source, &target)?;
        }
        write_line(&dot_git, "gitdir: ", &target.git_dir)?;
    }
    Ok(())
}

fn check_out(source: &Repo, target: &Repo, commit: &str) -> Result<()> {
    init_like(target, source)?;
    borrow_objects(source, target)?;
    share_config(source, target)?;
    copy_refs(source, target)?;
    target
        .git(["update-ref", "--no-deref", "HEAD", commit])
        .run()?;

    write_line(&target.top_dir.join(".git"), "gitdir: ", &target.git_dir)?;
    prepare::before_checkout(source, target)?;
    prepare::without_downloads(target.git(["read-tree", "--reset", "-u", "HEAD"])).run()?;
    prepare::after_checkout(source, target)
}

fn borrow_objects(source: &Repo, target: &Repo) -> Result<()> {
    let alternates = target.git_dir.join("objects/info/alternates");
    write_line(&alternates, "", &source.common_dir.join("objects"))?;

    let info_dir = target.git_dir.join("info");
    dir::create_all(&info_dir).context("create", &info_dir)?;
    for name in ["shallow", "info/exclude", "info/sparse-checkout"] {
        let file = source.common_dir.join(name);
        fs::copy(&file, target.git_dir.join(name))
            .if_found()
            .context("copy", &file)?;
    }
    Ok(())
}

/// Lets `target` read the user's remotes and filters, and store LFS objects with the user's. Git
/// takes `core.worktree` from a repository's own file only, so the user's has no effect.
fn share_config(source: &Repo, target: &Repo) -> Result<()> {
    let settings = [
        ("lfs.storage", source.common_dir.join("lfs")),
        ("include.path", source.common_dir.join("config")),
    ];
    for (key, path) in settings {
        without_files(target)
            .args(["config", key])
            .arg(path)
            .run()?;
    }
    Ok(())
}

/// Tags are for `git describe`, and remote branches tell which commits have been pushed.
fn copy_refs(source: &Repo, target: &Repo) -> Result<()> {
    let commands = source
        .git(["for-each-ref", "--format=create %(refname) %(objectname)"])
        .args(["refs/remotes", "refs/tags"])
        .run()?;

    target
        .git(["update-ref", "--stdin"])
        .config("core.fsync=none")
        .config("core.logAllRefUpdates=false")
        .stdin(commands)
        .run()?;
    Ok(())
}

fn write_line(file: &Path, label: &str, path: &Path) -> Result<()> {
    let line = [label.as_bytes(), path_to_bytes(path), b"\n"].concat();
    Ok(fs::write(file, line).context("write", file)?)
}
