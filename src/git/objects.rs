//! Reads and creates trees and commits with git's plumbing commands. No ref, index or checkout
//! changes, so no lock is needed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::error::{GitError, Result};
use super::identity::{CommitRole, Identity};
use super::path::RepoPath;
use super::repo::Repo;
use super::subprocess::split_nul;
use crate::base::text;

/// A file as a tree or an index holds it. Worktree records store it as `<mode> <object id>`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct FileVersion(String);

impl FileVersion {
    pub fn new(mode: &str, id: &str) -> Self {
        Self(format!("{mode} {id}"))
    }

    /// As [`Self::new`], but `None` for the mode by which a diff shows that a file is absent.
    fn unless_absent(mode: &str, id: &str) -> Option<Self> {
        (mode != "000000").then(|| Self::new(mode, id))
    }

    pub fn id(&self) -> &str {
        self.0.split_once(' ').map_or("", |(_, id)| id)
    }

    /// A version with the same mode and other content.
    pub fn with_id(&self, id: &str) -> Self {
        Self::new(self.0.split_once(' ').map_or("", |(mode, _)| mode), id)
    }

    pub fn is_submodule(&self) -> bool {
        self.0.starts_with("160000 ")
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// A file that differs between two trees. `None` means that it is absent on that side.
pub(super) struct FileChange {
    pub path: RepoPath,
    pub old: Option<FileVersion>,
    pub new: Option<FileVersion>,
}

/// The size of the difference between two trees.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct DiffStat {
    pub files: usize,
    pub insertions: usize,
    pub deletions: usize,
}

/// The result of merging two commits.
pub(super) enum TreeMerge {
    Clean { tree: String },
    Conflicts(Vec<RepoPath>),
}

/// Whether a new commit is signed.
#[derive(Clone, Copy)]
pub(super) enum Signing {
    AsConfigured,
    /// As configured, but unsigned if signing fails. For work that must not be lost.
    BestEffort,
    Never,
}

/// Who wrote a commit, and when.
pub(super) struct Author {
    pub identity: Identity,
    /// In git's raw format.
    pub date: String,
}

/// The object database of a repository.
pub(super) struct Objects<'a> {
    repo: &'a Repo,
}

impl<'a> Objects<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo }
    }

    /// Whether `id` is a full object id, and names a commit that exists.
    pub fn has_commit(&self, id: &str) -> Result<bool> {
        Ok(is_object_id(id)
            && self
                .repo
                .refs()
                .read(&format!("{id}^{{commit}}"))?
                .is_some())
    }

    /// The id of a commit's tree.
    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.repo
            .git(["rev-parse", "--verify", &format!("{commit}^{{tree}}")])
            .run_text()
    }

    /// The files that differ between two trees or commits. A renamed file counts as two.
    pub fn changes(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let stdout = self
            .repo
            .git([
                "diff-tree",
                "-r",
                "-z",
                "--no-renames",
                "--ignore-submodules=none",
            ])
            .args([from, to, "--"])
            .run()?;

        let fields: Vec<&[u8]> = split_nul(&stdout).collect();
        Ok(fields
            .chunks_exact(2)
            .filter_map(|pair| parse_change(pair[0], pair[1]))
            .collect())
    }

    /// The size in bytes of each of the objects `ids` that is a file.
    pub fn file_sizes(&self, ids: &[&str]) -> Result<BTreeMap<String, usize>> {
        let headers = self
            .repo
            .git(["cat-file", "--batch-check"])
            .stdin(ids.join("\n"))
            .run_text()?;
        let sizes = headers.lines().filter_map(parse_blob_header);
        Ok(sizes.map(|(id, size)| (id.to_owned(), size)).collect())
    }

    /// Reads the files `ids`, and returns those that are UTF-8.
    pub fn read_texts(&self, ids: &[&str]) -> Result<BTreeMap<String, String>> {
        let stdout = self
            .repo
            .git(["cat-file", "--batch"])
            .stdin(ids.join("\n"))
            .run()?;

        let mut texts = BTreeMap::new();
        let mut rest = stdout.as_slice();
        while let Some((id, content, after)) = split_blob(rest) {
            if let Ok(text) = str::from_utf8(content) {
                texts.insert(id.to_owned(), text.to_owned());
            }
            rest = after;
        }
        Ok(texts)
    }

    /// Reads the file `<commit>:<path>`, following links. `None` if it is absent or too large.
    pub fn read_text(&self, name: &str, max_bytes: usize) -> Result<Option<String>> {
        let stdout = self
            .repo
            .git(["cat-file", "--batch", "--follow-symlinks"])
            .stdin(format!("{name}\n"))
            .max_stdout_bytes(max_bytes)
            .run()?;
        Ok(
            split_blob(&stdout)
                .map(|(_, content, _)| String::from_utf8_lossy(content).into_owned()),
        )
    }

    /// Stores `text` as it is, and returns its id.
    pub fn write_blob(&self, text: &str) -> Result<String> {
        self.repo
            .git(["hash-object", "-w", "--stdin"])
            .stdin(text)
            .run_text()
    }

    /// Counts the files and lines that differ between two trees or commits.
    pub fn diff_stat(&self, from: &str, to: &str) -> Result<DiffStat> {
        let command = self
            .repo
            .git(["diff-tree", "-r", "-M", "--numstat", from, to, "--"]);
        Ok(parse_numstat(&command.run_text()?))
    }

    /// Merges two commits into a new tree.
    pub fn merge(&self, ours: &str, theirs: &str) -> Result<TreeMerge> {
        /// The exit code for an option that git does not know.
        const USAGE_ERROR: i32 = 129;

        let output = self
            .repo
            .git([
                "merge-tree",
                "--write-tree",
                "-z",
                "--name-only",
                "--no-messages",
            ])
            .args([ours, theirs])
            .output()?;

        let fields: Vec<&[u8]> = split_nul(&output.stdout).collect();
        match (output.code, fields.as_slice()) {
            (Some(0), [tree, ..]) => Ok(TreeMerge::Clean {
                tree: String::from_utf8_lossy(tree).into_owned(),
            }),
            (Some(1), [_tree, paths @ ..]) => Ok(TreeMerge::Conflicts(
                paths.iter().copied().map(RepoPath::from_bytes).collect(),
            )),
            (Some(USAGE_ERROR), _) => Err(GitError::TooOldToMerge),
            _ => Err(output.into_error()),
        }
    }

    /// Applies to `ours` what changed from `base` to `theirs`, whatever their history is.
    pub fn merge_from(&self, base: &str, ours: &str, theirs: &str) -> Result<TreeMerge> {
        // `merge-tree --merge-base` would need git 2.40.
        self.merge(
            &self.with_parents(ours, &[base])?,
            &self.with_parents(theirs, &[base])?,
        )
    }

    /// Creates a commit with the files of `commit` and other `parents`, to choose a merge's base.
    pub fn with_parents(&self, commit: &str, parents: &[&str]) -> Result<String> {
        let mut command = self
            .repo
            .git(["commit-tree", "--no-gpg-sign", "-m", "fbatch"])
            .arg(format!("{commit}^{{tree}}"))
            .args(parents.iter().flat_map(|parent| ["-p", parent]));
        for role in [CommitRole::Author, CommitRole::Committer] {
            command = Identity::fallback().apply_to(command, role);
        }
        command.run_text()
    }

    /// Creates a commit that is on no branch, and returns its id.
    pub fn create_commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
        signing: Signing,
    ) -> Result<String> {
        self.create_commit_by(None, tree, parents, message, signing)
    }

    /// As [`Self::create_commit`], for work whose `author` may be someone else.
    pub fn create_commit_by(
        &self,
        author: Option<&Author>,
        tree: &str,
        parents: &[&str],
        message: &str,
        signing: Signing,
    ) -> Result<String> {
        let sign_flag = match signing {
            Signing::BestEffort => {
                let create =
                    |signing| self.create_commit_by(author, tree, parents, message, signing);
                return create(Signing::AsConfigured).or_else(|_| create(Signing::Never));
            }
            Signing::AsConfigured if self.is_signing_configured()? => "-S",
            Signing::AsConfigured | Signing::Never => "--no-gpg-sign",
        };

        let mut command = self.repo.git(["commit-tree", sign_flag, tree]);
        for parent in parents {
            command = command.args(["-p", parent]);
        }
        for role in [CommitRole::Author, CommitRole::Committer] {
            command = Identity::from_git(self.repo, role).apply_to(command, role);
        }
        if let Some(Author { identity, date }) = author {
            command = identity
                .apply_to(command, CommitRole::Author)
                .env("GIT_AUTHOR_DATE", date);
        }
        command.stdin(clean_message(message)).run_text()
    }

    fn is_signing_configured(&self) -> Result<bool> {
        let value = self
            .repo
            .git(["config", "--type=bool", "commit.gpgSign"])
            .query()?;
        Ok(value.as_deref() == Some("true"))
    }
}

/// Whether `text` is a full SHA-1 or SHA-256 object id.
pub(super) fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Makes a commit message that is not empty, has no control characters, and ends in a newline.
pub(super) fn clean_message(message: &str) -> String {
    match text::strip_control(message).trim() {
        "" => "fbatch\n".to_owned(),
        message => format!("{message}\n"),
    }
}

/// Parses `:<old mode> <new mode> <old id> <new id> <status>`.
fn parse_change(header: &[u8], path: &[u8]) -> Option<FileChange> {
    let header = str::from_utf8(header).ok()?.strip_prefix(':')?;
    let fields: Vec<&str> = header.split(' ').collect();
    let [old_mode, new_mode, old_id, new_id, _status] = fields[..] else {
        return None;
    };

    Some(FileChange {
        path: RepoPath::from_bytes(path),
        old: FileVersion::unless_absent(old_mode, old_id),
        new: FileVersion::unless_absent(new_mode, new_id),
    })
}

/// Parses `<id> blob <size>`.
fn parse_blob_header(header: &str) -> Option<(&str, usize)> {
    let (id, size) = header.split_once(" blob ")?;
    Some((id, size.parse().ok()?))
}

/// Splits the output of `cat-file --batch` into its first file's id and content, and the rest.
fn split_blob(output: &[u8]) -> Option<(&str, &[u8], &[u8])> {
    let newline = output.iter().position(|&byte| byte == b'\n')?;
    let (id, size) = parse_blob_header(str::from_utf8(&output[..newline]).ok()?)?;
    let (content, rest) = output[newline + 1..].split_at_checked(size)?;
    Some((id, content, rest.get(1..)?))
}

/// Adds up lines of the form `<insertions> TAB <deletions> TAB <path>`.
fn parse_numstat(numstat: &str) -> DiffStat {
    let mut stat = DiffStat::default();
    for line in numstat.lines() {
        // A binary file has `-` for both counts.
        let mut counts = line.split('\t').map(|count| count.parse().unwrap_or(0));
        stat.files += 1;
        stat.insertions += counts.next().unwrap_or(0);
        stat.deletions += counts.next().unwrap_or(0);
    }
    stat
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_file_counts_as_a_file_with_no_lines() {
        let stat = parse_numstat("3\t1\ta\n-\t-\tphoto.png\n2\t0\t7");

        assert_eq!(
            stat,
            DiffStat {
                files: 3,
                insertions: 5,
                deletions: 1
            }
        );
    }

    #[test]
    fn a_new_file_has_no_old_version() {
        let change = parse_change(b":000000 160000 0000 abcd A", b"vendor").unwrap();

        assert_eq!(change.path.to_string(), "vendor");
        assert_eq!(change.old, None);
        assert!(change.new.unwrap().is_submodule());
    }

    #[test]
    fn a_message_is_never_empty() {
        assert_eq!(clean_message(" \n"), "fbatch\n");
        assert_eq!(clean_message("\nTitle\n\nBody\n\n"), "Title\n\nBody\n");
    }
}
