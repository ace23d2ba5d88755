//! Tells whether two commits hold the same work, whatever fbatch has recorded in them.

use std::collections::BTreeSet;
use std::path::Path;

use super::error::Result;
use super::path::RepoPath;
use super::repo::Repo;
use super::subprocess::split_nul;
use crate::fs::fingerprint;
use crate::model::layout;

impl Repo {
    /// A hash of the files of `commit`, apart from the project's `own_files` and the full archives
    /// beside them.
    pub fn work_digest(&self, commit: &str, own_files: &[String]) -> Result<String> {
        let own: Vec<RepoPath> = own_files
            .iter()
            .flat_map(|path| self.resolve(path))
            .collect();

        // Only the directories above those files are listed. The id of any other stands for all
        // that it holds.
        let dirs: BTreeSet<&Path> = own
            .iter()
            .flat_map(|path| path.as_path().ancestors().skip(1))
            .collect();
        let listing = self
            .git(["ls-tree", "-z", commit, "--", "."])
            .args(dirs.iter().map(|dir| Path::new(".").join(dir).join("")))
            .run()?;

        let work: Vec<&[u8]> = split_nul(&listing)
            .filter(|entry| !is_own(&path_of(entry), &own))
            .collect();
        Ok(fingerprint::of_bytes(&work.join(&0)))
    }
}

/// The path in `<mode> <type> <id> TAB <path>`.
fn path_of(entry: &[u8]) -> RepoPath {
    let mut parts = entry.splitn(2, |&byte| byte == b'\t');
    RepoPath::from_bytes(parts.nth(1).unwrap_or_default())
}

fn is_own(path: &RepoPath, own: &[RepoPath]) -> bool {
    let name = path.as_path().file_name().and_then(|name| name.to_str());
    let is_beside = |other: &RepoPath| other.as_path().parent() == path.as_path().parent();

    own.contains(path)
        || (name.is_some_and(layout::is_any_rolled_archive) && own.iter().any(is_beside))
}
