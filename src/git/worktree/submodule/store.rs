//! Stores the commits of a worktree's submodule in the user's repository of that submodule. Only
//! objects and refs of fbatch's own are added there.

use std::collections::BTreeSet;
use std::path::Path;

use super::{has_repository, init_like, without_files};
use crate::base::error::IoContext;
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::refs::branch_ref;
use crate::git::repo::Repo;

/// Holds a ref for each stored commit, which no later item can move.
const KEPT_REFS: &str = "refs/fbatch/kept";

/// The tips of HEAD, the branches and the stashes that neither a remote nor the commit `pinned` has
/// in its history.
pub(in crate::git::worktree) fn local_commits(
    submodule: &Repo,
    pinned: Option<&str>,
) -> Result<BTreeSet<String>> {
    let mut tips = submodule.git(["rev-parse", "--branches"]).run_text()?;
    if submodule.refs().read("refs/stash")?.is_some() {
        let stashes = submodule.git(["rev-list", "--walk-reflogs", "refs/stash"]);
        tips = format!("{tips}\n{}", stashes.run_text()?);
    }
    let head = submodule.refs().read("HEAD")?;
    let tips: BTreeSet<&str> = tips.split_whitespace().chain(head.as_deref()).collect();

    let local = submodule
        .git(["rev-list", "--ignore-missing"])
        .args(&tips)
        .args(["--not", "--remotes"])
        .args(pinned)
        .run_text()?;
    Ok(local
        .lines()
        .filter(|commit| tips.contains(commit))
        .map(str::to_owned)
        .collect())
}

/// Fetches `commits` from `submodule` into `users`, and names its HEAD `branch` there. If the user
/// has no such repository yet, it is made where `git submodule update` will look for it.
pub(in crate::git::worktree) fn store_commits(
    submodule: &Repo,
    users: &Repo,
    commits: &BTreeSet<String>,
    branch: &str,
) -> Result<()> {
    let is_new = !has_repository(users);
    if is_new {
        init_like(users, submodule)?;
        if let Some(url) = submodule.git(["config", "remote.origin.url"]).query()? {
            without_files(users)
                .args(["remote", "add", "--", "origin", &url])
                .run()?;
        }
    }

    without_files(users)
        .config("protocol.file.allow=always")
        .config("protocol.version=2")
        .args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"])
        .args(["--no-write-fetch-head", "--update-shallow"])
        .arg(&submodule.git_dir)
        .args(commits.iter().map(|id| format!("{id}:{KEPT_REFS}/{id}")))
        .run()?;

    let ref_name = branch_ref(branch)?;
    if let Some(head) = submodule.refs().read("HEAD")?
        && commits.contains(&head)
        && !users.refs().is_head_target(&ref_name)
    {
        without_files(users)
            .args(["update-ref", &ref_name, &head])
            .run()?;
        if is_new {
            // `git submodule update` gives up on a repository whose HEAD has no commit.
            without_files(users)
                .args(["update-ref", "--no-deref", "HEAD", &head])
                .run()?;
        }
    }
    Ok(())
}

/// Writes `commits` to a bundle, which can travel to another machine.
pub(in crate::git::worktree) fn write_bundle(
    submodule: &Repo,
    commits: &BTreeSet<String>,
    file: &Path,
) -> Result<()> {
    // A bundle holds refs, not bare commits.
    for id in commits {
        submodule
            .refs()
            .force(&format!("{KEPT_REFS}/{id}"), Some(id))?;
    }

    let parent = dir::parent(file);
    dir::create_all(parent).context("create", parent)?;
    submodule
        .git(["bundle", "create", "--quiet"])
        .arg(file)
        .arg(format!("--glob={KEPT_REFS}"))
        .args(["--not", "--remotes"])
        .run()?;
    Ok(())
}
