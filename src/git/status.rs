//! What `git status` reports: uncommitted files, and unfinished operations such as a rebase.

use std::path::Path;

use super::error::{Blocker, Result};
use super::libgit2::NativeRepo;
use super::path::RepoPath;
use super::repo::Repo;
use super::subprocess::{GitCommand, split_nul};

/// Keeps a command line within the system's limit.
const MAX_PATHS_PER_COMMAND: usize = 200;

/// Each file in the git directory that marks an unfinished operation, and that operation's name.
pub(super) const OPERATION_MARKERS: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
    ("BISECT_LOG", "bisect"),
];

/// The merge, rebase or the like that is in progress.
pub(super) fn operation_in_progress(repo: &Repo) -> Option<Blocker> {
    let (_, operation) = OPERATION_MARKERS
        .iter()
        .find(|(marker, _)| has_marker(repo, marker))?;
    Some(Blocker::OperationInProgress(operation))
}

fn has_marker(repo: &Repo, marker: &str) -> bool {
    if repo.git_dir.join(marker).exists() {
        return true;
    }

    // With the reftable format, these two are refs and have no file.
    let refs = repo.refs();
    matches!(marker, "CHERRY_PICK_HEAD" | "REVERT_HEAD")
        && refs.is_reftable()
        && matches!(refs.read(marker), Ok(Some(_)))
}

/// Every file that is untracked or differs from HEAD, except those that git ignores.
pub(super) fn uncommitted(repo: &Repo) -> Result<Vec<RepoPath>> {
    Ok(parse_status(&status_command(repo).run()?))
}

/// The files at or under `paths` that are untracked, ignored, or differ from HEAD.
pub(super) fn uncommitted_among(repo: &Repo, paths: &[RepoPath]) -> Result<Vec<RepoPath>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    if let Some(found) = NativeRepo::open(repo).and_then(|native| native.uncommitted_among(paths)) {
        return Ok(found);
    }

    let mut found = Vec::new();
    for chunk in paths.chunks(MAX_PATHS_PER_COMMAND) {
        let pathspecs = chunk.iter().map(|path| Path::new(".").join(path));
        let stdout = status_command(repo)
            .args(["--ignored", "--"])
            .args(pathspecs)
            .run()?;
        found.extend(parse_status(&stdout));
    }
    Ok(found)
}

fn status_command(repo: &Repo) -> GitCommand {
    repo.git([
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--untracked-files=all",
    ])
}

/// Reads the paths from records of the form `XY <path>`.
fn parse_status(stdout: &[u8]) -> Vec<RepoPath> {
    split_nul(stdout)
        .filter_map(|record| record.get(3..))
        .map(RepoPath::from_bytes)
        .collect()
}
