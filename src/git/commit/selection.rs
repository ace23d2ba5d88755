//! Works out which files a commit request covers. Symlinks are never followed while walking, and
//! nothing outside the request is selected.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::CommitRequest;
use crate::base::error::{IfFound, IoContext, LogErr};
use crate::git::error::Result;
use crate::git::path::{RepoPath, metadata_if_exists};
use crate::git::repo::Repo;

/// What a selection needs to know about an entry of the index.
pub(super) struct TrackedFile {
    pub path: RepoPath,
    /// Whether it must be left alone: a submodule, or a file that the user has told git to skip.
    pub is_excluded: bool,
}

/// The files to commit.
pub(super) struct Selection<'a> {
    repo: &'a Repo,
    max_file_bytes: u64,
    /// The metadata is `None` for a file that has been deleted.
    files: BTreeMap<RepoPath, Option<Metadata>>,
    tracked: BTreeSet<RepoPath>,
    excluded: BTreeSet<PathBuf>,
    requested: Vec<RequestedPath<'a>>,
}

struct RequestedPath<'a> {
    as_given: &'a str,
    resolved: RepoPath,
}

impl<'a> Selection<'a> {
    /// Selects the files of `request`. `tracked_with_prefix` lists the entries of the index whose
    /// paths start with the bytes of a given path.
    pub fn new(
        repo: &'a Repo,
        request: &'a CommitRequest,
        tracked_with_prefix: impl Fn(&RepoPath) -> Vec<TrackedFile>,
    ) -> Result<Self> {
        let mut selection = Self {
            repo,
            max_file_bytes: request.max_file_bytes,
            files: BTreeMap::new(),
            tracked: BTreeSet::new(),
            excluded: BTreeSet::new(),
            requested: Vec::new(),
        };

        for as_given in &request.paths {
            for resolved in repo.resolve(as_given) {
                let mut tracked = tracked_with_prefix(&resolved);
                tracked.retain(|file| file.path.is_within(&resolved));
                selection.add_requested(RequestedPath { as_given, resolved }, tracked)?;
            }
        }
        Ok(selection)
    }

    /// The selected files in index order, with no metadata for those that have been deleted.
    pub fn files(&self) -> impl Iterator<Item = (&RepoPath, Option<&Metadata>)> {
        self.files
            .iter()
            .map(|(path, metadata)| (path, metadata.as_ref()))
    }

    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.files.keys()
    }

    /// The selected files that exist and are not in the index.
    pub fn untracked(&self) -> impl Iterator<Item = &RepoPath> {
        self.files()
            .filter(|(path, metadata)| metadata.is_some() && !self.tracked.contains(path))
            .map(|(path, _)| path)
    }

    /// Deselects `ignored`, and returns the requested paths of which nothing is left as a result.
    pub fn remove_ignored(&mut self, ignored: &BTreeSet<RepoPath>) -> Vec<String> {
        self.files.retain(|path, _| !ignored.contains(path));

        let mut paths: Vec<String> = self
            .requested
            .iter()
            .filter(|requested| self.is_wholly_ignored(&requested.resolved, ignored))
            .map(|requested| requested.as_given.to_owned())
            .collect();
        paths.dedup();
        paths
    }

    fn is_wholly_ignored(&self, path: &RepoPath, ignored: &BTreeSet<RepoPath>) -> bool {
        if ignored.contains(path) {
            return true;
        }

        // Whatever is in a directory sorts directly after `<directory>/`.
        let dir = RepoPath::from_bytes([path.as_bytes(), b"/"].concat());
        let next_ignored = ignored.range(&dir..).next();
        let next_selected = self.files.range(&dir..).next();
        next_ignored.is_some_and(|next| next.as_bytes().starts_with(dir.as_bytes()))
            && !next_selected.is_some_and(|(next, _)| next.as_bytes().starts_with(dir.as_bytes()))
    }

    /// Adds a file or a directory, given the entries that the index has at or under it.
    fn add_requested(
        &mut self,
        requested: RequestedPath<'a>,
        tracked: Vec<TrackedFile>,
    ) -> Result<()> {
        for file in tracked.iter().filter(|file| file.is_excluded) {
            self.excluded.insert(file.path.as_path().to_owned());
        }

        let path = &requested.resolved;
        if self.is_excluded(path) {
            return Ok(());
        }

        match metadata_if_exists(&self.repo.top_dir.join(path))? {
            Some(metadata) if metadata.is_dir() => self.add_dir(path.as_path())?,
            // Git cannot store a socket, a pipe or a device.
            Some(metadata) if !metadata.is_file() && !metadata.is_symlink() => {}
            metadata => {
                self.files.insert(path.clone(), metadata);
            }
        }
        for file in tracked {
            self.add_tracked(file.path)?;
        }

        self.requested.push(requested);
        Ok(())
    }

    /// Notes that a file is in the index, and selects its deletion if it is not on disk.
    fn add_tracked(&mut self, path: RepoPath) -> Result<()> {
        if self.is_excluded(&path) {
            return Ok(());
        }

        if !self.files.contains_key(&path)
            && metadata_if_exists(&self.repo.top_dir.join(&path))?.is_none()
        {
            self.files.insert(path.clone(), None);
        }
        self.tracked.insert(path);
        Ok(())
    }

    fn add_dir(&mut self, root: &Path) -> Result<()> {
        let mut pending = vec![root.to_owned()];
        while let Some(dir) = pending.pop() {
            let full_path = self.repo.top_dir.join(&dir);
            let entries = match fs::read_dir(&full_path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                result => result.context("read", &full_path)?,
            };

            for entry in entries {
                let entry = entry.context("read", &full_path)?;
                let name = entry.file_name();
                let path = dir.join(&name);
                if name.eq_ignore_ascii_case(".git") || self.excluded.contains(&path) {
                    continue;
                }

                if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                    pending.push(path);
                    continue;
                }

                // One file that cannot be inspected must not keep the others from being committed.
                let metadata = entry.metadata().if_found().context("read", &entry.path());
                if let Some(metadata) = metadata.log_err().flatten()
                    && self.is_committable(&metadata)
                {
                    self.files
                        .insert(RepoPath::from_path(&path), Some(metadata));
                }
            }
        }
        Ok(())
    }

    fn is_committable(&self, metadata: &Metadata) -> bool {
        metadata.is_symlink() || (metadata.is_file() && metadata.len() <= self.max_file_bytes)
    }

    fn is_excluded(&self, path: &RepoPath) -> bool {
        path.as_path()
            .ancestors()
            .any(|ancestor| self.excluded.contains(ancestor))
    }
}
