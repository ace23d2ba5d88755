//! Finds the files of a checkout that differ from its index, in one pass.

use std::path::{Path, PathBuf};

use crate::git::error::Result;
use crate::git::path::{RepoPath, metadata_if_exists};
use crate::git::repo::Repo;
use crate::git::subprocess::{GitCommand, split_nul};
use crate::git::temp_index::TempIndex;

/// The options are all given, so that no configuration hides a file.
const STATUS: [&str; 7] = [
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--untracked-files=all",
    "--ignored=matching",
    "--ignore-submodules=dirty",
];

/// A copy of a checkout's index in which no file is hidden from git.
pub(in crate::git::worktree) struct FileScan<'a> {
    pub index: TempIndex<'a>,
    /// The entries that are commits of another repository.
    pub gitlinks: Vec<RepoPath>,
}

impl<'a> FileScan<'a> {
    pub fn start(checkout: &'a Repo) -> Result<Self> {
        let index = TempIndex::copy_of(checkout)?;
        let listing = index.git(["ls-files", "-z", "-v", "--stage"]).run()?;

        let mut gitlinks = Vec::new();
        let mut hidden = Vec::new();
        // A record is `<tag> <mode> <id> <stage> TAB <path>`.
        for record in split_nul(&listing) {
            let path = record.splitn(2, |&byte| byte == b'\t').nth(1);
            let path = path.unwrap_or_default();
            if record[1..].starts_with(b" 160000") {
                gitlinks.push(RepoPath::from_bytes(path));
            }
            if matches!(record[0], b'h' | b's' | b'S') {
                hidden.push(RepoPath::from_bytes(path));
            }
        }
        gitlinks.dedup();

        reveal(checkout, &index, hidden)?;
        Ok(Self { index, gitlinks })
    }

    pub fn status(&self) -> Result<FileStatus> {
        FileStatus::read(self.index.git(STATUS))
    }
}

/// Clears the marks assume-unchanged and skip-worktree, except on the files that a sparse checkout
/// leaves out.
fn reveal(checkout: &Repo, index: &TempIndex, hidden: Vec<RepoPath>) -> Result<()> {
    if hidden.is_empty() {
        return Ok(());
    }

    let sparse = checkout.git(["config", "--type=bool", "core.sparseCheckout"]);
    let is_sparse = sparse.query()?.as_deref() == Some("true");

    let mut paths = Vec::new();
    for path in hidden {
        if !is_sparse || metadata_if_exists(&checkout.top_dir.join(&path))?.is_some() {
            paths.push(path);
        }
    }
    if paths.is_empty() {
        return Ok(());
    }

    // Git changes only one kind of mark in a run.
    for option in ["--no-assume-unchanged", "--no-skip-worktree"] {
        index
            .git(["update-index", option, "-z", "--stdin"])
            .config("core.ignoreStat=false")
            .stdin_records(&paths)
            .run()?;
    }
    Ok(())
}

/// How the files on disk differ from an index.
#[derive(Debug, Default, PartialEq)]
pub(in crate::git::worktree) struct FileStatus {
    /// Tracked files that are changed, deleted or in conflict.
    pub changed: Vec<RepoPath>,
    pub untracked: Vec<RepoPath>,
    /// Untracked directories that are repositories of their own.
    pub repositories: Vec<RepoPath>,
    /// The files and directories that match an ignore rule, without what is inside them.
    pub ignored: Vec<RepoPath>,
}

impl FileStatus {
    /// The status of what lies at or below `paths`.
    pub fn of_paths(checkout: &Repo, paths: &[PathBuf]) -> Result<Self> {
        let pathspecs = paths.iter().map(|path| Path::new(".").join(path));
        Self::read(checkout.git(STATUS).arg("--").args(pathspecs))
    }

    fn read(command: GitCommand) -> Result<Self> {
        Ok(Self::parse(&command.run()?))
    }

    /// Reads records of the form `XY <path>`, where `Y` compares the file with the index.
    fn parse(stdout: &[u8]) -> Self {
        let mut status = Self::default();
        for record in split_nul(stdout) {
            let [_, code, b' ', path @ ..] = record else {
                continue;
            };
            let dir = path.strip_suffix(b"/");

            let list = match code {
                b' ' => continue,
                b'!' => &mut status.ignored,
                b'?' if dir.is_some() => &mut status.repositories,
                b'?' => &mut status.untracked,
                _ => &mut status.changed,
            };
            list.push(RepoPath::from_bytes(dir.unwrap_or(path)));
        }
        status
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_that_is_only_staged_is_in_the_index_already() {
        let one = |path: &str| vec![RepoPath::from_bytes(path)];

        assert_eq!(
            FileStatus::parse(b"M  staged\0UU both\0?? new\0?? tool/\0!! plans/\0"),
            FileStatus {
                changed: one("both"),
                untracked: one("new"),
                repositories: one("tool"),
                ignored: one("plans"),
            }
        );
    }
}
