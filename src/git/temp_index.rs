//! A private copy of a checkout's index. Nothing that is done to it shows until it is published.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::error::Result;
use super::lock_files::LockFiles;
use super::objects::FileVersion;
use super::path::RepoPath;
use super::repo::Repo;
use super::subprocess::{GitCommand, split_nul};
use crate::base::error::{IfFound, IoContext, LogErr};
use crate::fs::dir;
use crate::sys::crash;
use crate::sys::metadata::{FileId, FileTime};

/// A temporary directory of this age was left by a process that was killed.
const STALE_TEMP_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// New versions of files. `None` removes a file.
pub(super) type IndexEdits = BTreeMap<RepoPath, Option<FileVersion>>;

/// An entry of an index.
pub(super) struct StagedFile {
    pub version: FileVersion,
    /// Whether it is marked skip-worktree or assume-unchanged.
    pub is_skipped: bool,
    pub is_conflicted: bool,
}

/// A temporary index for a checkout. Dropping it deletes it.
pub(super) struct TempIndex<'a> {
    repo: &'a Repo,
    path: PathBuf,
    /// `None` if the checkout had no index.
    original: Option<OriginalIndex>,
    _dir: TempDir,
}

/// The index that was copied.
struct OriginalIndex {
    /// Kept open so that its inode cannot be given to a newer index.
    _file: File,
    metadata: Metadata,
}

impl<'a> TempIndex<'a> {
    /// Copies the checkout's index.
    pub fn copy_of(repo: &'a Repo) -> Result<Self> {
        let dir = create_temp_dir(repo)?;
        let path = dir.path().join("index");
        let real_path = repo.index_path();

        let mut original = None;
        if let Some(file) = File::open(&real_path)
            .if_found()
            .context("read", &real_path)?
        {
            let metadata = file.metadata().context("read", &real_path)?;
            // An index is only ever replaced, so a link is as good as a copy.
            fs::hard_link(&real_path, &path)
                .or_else(|_| copy_with_mtime(&file, &metadata, &path))
                .context("copy", &real_path)?;
            original = Some(OriginalIndex {
                _file: file,
                metadata,
            });
        }

        Ok(Self {
            repo,
            path,
            original,
            _dir: dir,
        })
    }

    /// An index of a tree or a commit.
    pub fn of_tree(repo: &'a Repo, tree: &str) -> Result<Self> {
        let index = Self::copy_of(repo)?;
        index.reset_to(Some(tree))?;
        Ok(index)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// When the index that was copied had been written.
    pub fn original_mtime(&self) -> SystemTime {
        let mtime = self
            .original
            .as_ref()
            .and_then(|original| original.metadata.modified().ok());
        mtime.unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Whether the checkout's index is still the one that was copied.
    pub fn is_current(&self) -> bool {
        match (&self.original, fs::metadata(self.repo.index_path())) {
            (Some(OriginalIndex { metadata, .. }), Ok(current)) => {
                FileId::of(&current) == FileId::of(metadata)
                    && FileTime::modified(&current) == FileTime::modified(metadata)
                    && current.len() == metadata.len()
            }
            (None, Err(_)) => true,
            _ => false,
        }
    }

    /// Makes this the checkout's index, which must be among the locked files.
    pub fn publish(&self, _locks: &LockFiles) -> Result<()> {
        // There is no file if the checkout had no index, and nothing has been staged.
        let Some(file) = File::open(&self.path)
            .if_found()
            .context("read", &self.path)?
        else {
            return Ok(());
        };
        if let Some(original) = &self.original {
            // Some filesystems have no permissions.
            file.set_permissions(original.metadata.permissions())
                .log_debug();
        }

        let real_path = self.repo.index_path();
        file.sync_data().context("write", &real_path)?;
        fs::rename(&self.path, &real_path).context("write", &real_path)?;
        crash::point("git index written");
        Ok(())
    }

    /// A `git` command that works on this index.
    pub fn git<'s>(&self, args: impl IntoIterator<Item = &'s str>) -> GitCommand {
        self.repo.git(args).env("GIT_INDEX_FILE", &self.path)
    }

    pub fn list(&self) -> Result<BTreeMap<RepoPath, StagedFile>> {
        let stdout = self.git(["ls-files", "-z", "-v", "--stage"]).run()?;
        Ok(split_nul(&stdout).filter_map(parse_entry).collect())
    }

    /// Replaces the entries with those of a tree or a commit, or with none. A file that stays the
    /// same keeps its recorded times.
    pub fn reset_to(&self, tree: Option<&str>) -> Result<()> {
        match tree {
            Some(tree) => self.git(["read-tree", "--reset", tree]).run()?,
            None => self.git(["read-tree", "--empty"]).run()?,
        };
        Ok(())
    }

    /// Makes the entries for `paths` match the files on disk.
    pub fn stage<'p>(&self, paths: impl IntoIterator<Item = &'p RepoPath>) -> Result<()> {
        self.git(["update-index", "--add", "--remove", "--replace"])
            .args(["--ignore-skip-worktree-entries", "-z", "--stdin"])
            .stdin_records(paths)
            .run()?;
        Ok(())
    }

    /// Sets and removes entries, whatever is on disk.
    pub fn apply(&self, edits: &IndexEdits) -> Result<()> {
        let mut removed = Vec::new();
        let mut updated = Vec::new();
        for (path, version) in edits {
            match version {
                Some(version) => {
                    updated.push([version.as_bytes(), b"\t", path.as_bytes()].concat())
                }
                None => removed.push(path),
            }
        }

        if !removed.is_empty() {
            self.git(["update-index", "--force-remove", "-z", "--stdin"])
                .stdin_records(removed)
                .run()?;
        }
        if !updated.is_empty() {
            self.git(["update-index", "-z", "--index-info"])
                .stdin_records(updated)
                .run()?;
        }
        Ok(())
    }

    /// Records the times of the files that match their entries, so that git need not read them.
    pub fn refresh(&self) -> Result<()> {
        // Its exit code only says whether some file does not match.
        self.git(["update-index", "-q", "--unmerged", "--refresh"])
            .output()?;
        Ok(())
    }

    /// Stores the entries as a tree, and returns its id.
    pub fn write_tree(&self) -> Result<String> {
        self.git(["write-tree"]).run_text()
    }
}

/// Creates a temporary directory on the repository's filesystem, and removes any stale ones.
pub(super) fn create_temp_dir(repo: &Repo) -> Result<TempDir> {
    let parent = repo.fbatch_dir().join("tmp");
    dir::create_all(&parent).context("create", &parent)?;

    for entry in dir::list(&parent)? {
        let path = entry.path();
        remove_if_stale(&path)
            .if_found()
            .context("remove", &path)
            .log_debug();
    }
    Ok(tempfile::tempdir_in(&parent).context("create a folder in", &parent)?)
}

fn remove_if_stale(temp_dir: &Path) -> io::Result<()> {
    let mtime = fs::symlink_metadata(temp_dir)?.modified()?;
    if mtime.elapsed().is_ok_and(|age| age > STALE_TEMP_AGE) {
        fs::remove_dir_all(temp_dir)?;
    }
    Ok(())
}

/// The copy needs the same time, by which git decides which entries it can trust.
pub(super) fn copy_with_mtime(mut from: &File, metadata: &Metadata, to: &Path) -> io::Result<()> {
    let mut copy = File::create(to)?;
    io::copy(&mut from, &mut copy)?;
    copy.set_modified(metadata.modified()?)
}

/// Parses `<tag> <mode> <id> <stage> TAB <path>`.
fn parse_entry(record: &[u8]) -> Option<(RepoPath, StagedFile)> {
    let tab = record.iter().position(|&byte| byte == b'\t')?;
    let fields: Vec<&str> = str::from_utf8(&record[..tab]).ok()?.split(' ').collect();
    let [tag, mode, id, stage] = fields[..] else {
        return None;
    };

    let file = StagedFile {
        version: FileVersion::new(mode, id),
        is_skipped: !matches!(tag, "H" | "M"),
        is_conflicted: stage != "0",
    };
    Some((RepoPath::from_bytes(&record[tab + 1..]), file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_keeps_tabs_in_its_path() {
        let (path, file) = parse_entry(b"H 100644 abcd 0\ta\tb").unwrap();

        assert_eq!(path.as_bytes(), b"a\tb");
        assert_eq!(file.version, FileVersion::new("100644", "abcd"));
        assert!(!file.is_skipped);
        assert!(!file.is_conflicted);
    }

    #[test]
    fn skipped_and_conflicted_entries_are_recognised() {
        assert!(parse_entry(b"S 100644 abcd 0\ta").unwrap().1.is_skipped);
        assert!(parse_entry(b"h 100644 abcd 0\ta").unwrap().1.is_skipped);
        assert!(parse_entry(b"M 100644 abcd 2\ta").unwrap().1.is_conflicted);
    }
}
