//! Chooses the files to keep, among those that git does not track.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::path::Path;

use walkdir::WalkDir;

use super::Rescue;
use crate::base::error::IoContext;
use crate::evidence::kept::origin::{self, FileOrigin};
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::path::{is_behind_symlink, metadata_if_exists};
use crate::model::layout::STATE_DIR;

/// A larger file is kept even if the user has the same.
const MAX_COMPARED_BYTES: u64 = 16 << 20;

impl Rescue<'_> {
    /// Keeps the files at or below `root` that the worker wrote, unless they are build output.
    pub(super) fn keep_tree(&mut self, root: &Path) -> Result<()> {
        let top_dir = &self.checkout.top_dir;
        if is_behind_symlink(&top_dir.join(root)) || self.is_in_self_ignoring_tool_dir(root) {
            return Ok(());
        }
        let build_dir = self.build_dir_of(root)?;
        let mut in_build_dir = Vec::new();

        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            let full_path = top_dir.join(&path);
            let Some(metadata) = metadata_if_exists(&full_path)? else {
                continue;
            };

            if path.ends_with(".git") {
                let is_fetched = match build_dir {
                    Some(build_dir) => self.has_build_sign(&path, build_dir)?,
                    None => false,
                };
                if !is_fetched {
                    self.keep_history(dir::parent(&path))?;
                }
            } else if self.caches.covers(&path) || path.ends_with(STATE_DIR) {
                continue;
            } else if metadata.is_dir() {
                if !self.is_generated_dir(&path) {
                    let entries = dir::list(&full_path)?;
                    pending.extend(entries.iter().map(|entry| path.join(entry.file_name())));
                }
            } else if build_dir.is_none() {
                self.keep_file(root, &path, &metadata)?;
            } else if self.keeping.is_new(&metadata) {
                in_build_dir.push((path, metadata));
            }
        }

        match build_dir {
            Some(build_dir) => self.keep_from_build_dir(root, build_dir, in_build_dir),
            None => Ok(()),
        }
    }

    /// Whether a tool made the directory `path`, or one around it, for itself.
    pub(super) fn is_generated_dir(&self, path: &Path) -> bool {
        let full_path = self.checkout.top_dir.join(path);
        !self.checkout.prefix.starts_with(path)
            && origin::is_tool_dir(path, |name| full_path.join(name).exists())
    }

    /// Git lists the entries of a directory that ignores itself, as a virtualenv does, one by one.
    fn is_in_self_ignoring_tool_dir(&self, root: &Path) -> bool {
        root.parent().is_some_and(|parent| {
            let rules = self.checkout.top_dir.join(parent).join(".gitignore");
            rules.exists() && self.is_generated_dir(parent)
        })
    }

    /// Keeps and names the file `path` in `root`, if it holds work.
    pub(super) fn keep_file(
        &mut self,
        root: &Path,
        path: &Path,
        metadata: &Metadata,
    ) -> Result<()> {
        let origin = self.origin_of(path, metadata)?;
        if origin == FileOrigin::BuildOutput {
            return Ok(());
        }
        let name = self.kept_name(path);
        self.copy_out(path, &name, metadata)?;

        let root = self.kept_name(root);
        self.keeping.found.add_file(origin, &root, &name);
        Ok(())
    }

    /// Who wrote the file. One that is not the worker's counts as build output.
    pub(super) fn origin_of(&self, path: &Path, metadata: &Metadata) -> Result<FileOrigin> {
        let is_workers = (metadata.is_file() || metadata.is_symlink())
            && self.keeping.is_new(metadata)
            && !self.user_has_same(path, metadata);
        if !is_workers {
            return Ok(FileOrigin::BuildOutput);
        }

        let start = read_start(&self.checkout.top_dir.join(path), origin::START_BYTES)?;
        Ok(origin::of_file(path, &start))
    }

    /// Whether the user's checkout has the very same file, so that it holds no work.
    fn user_has_same(&self, path: &Path, metadata: &Metadata) -> bool {
        let ours = self.checkout.top_dir.join(path);
        let theirs = self.users.top_dir.join(path);

        if metadata.is_symlink() {
            // A link that was copied in has been made to lead to the same place in the worktree.
            let target = |link: &Path, top_dir: &Path| {
                let target = fs::canonicalize(link)
                    .or_else(|_| fs::read_link(link))
                    .ok()?;
                Some(target.strip_prefix(top_dir).unwrap_or(&target).to_owned())
            };
            return target(&ours, &self.checkout.top_dir) == target(&theirs, &self.users.top_dir);
        }

        let is_comparable = |other: Metadata| other.is_file() && other.len() == metadata.len();
        metadata.len() <= MAX_COMPARED_BYTES
            && theirs.metadata().is_ok_and(is_comparable)
            && matches!((fs::read(ours), fs::read(theirs)), (Ok(ours), Ok(theirs)) if ours == theirs)
    }

    /// Keeps the git directory in `path` as `<path>.git`, if the worker stored anything in it.
    pub(super) fn keep_history(&mut self, path: &Path) -> Result<()> {
        let path = path.strip_prefix(".").unwrap_or(path);
        let git_dir = self.checkout.top_dir.join(path).join(".git");
        if git_dir.is_symlink() || !git_dir.is_dir() || !self.has_new_objects(&git_dir)? {
            return Ok(());
        }

        let name = self.kept_name_with(path, "git");
        for entry in WalkDir::new(&git_dir) {
            let entry = entry.context("read", &git_dir)?;
            if let Ok(inside) = entry.path().strip_prefix(&git_dir) {
                let metadata = entry.metadata().context("read", entry.path())?;
                let from = path.join(".git").join(inside);
                self.copy_out(&from, &name.join(inside), &metadata)?;
            }
        }

        let name = name.to_string_lossy().into_owned();
        self.keeping.found.repositories.insert(name);
        Ok(())
    }

    /// Whether the worker has committed, stashed or fetched in the repository at `git_dir`.
    pub(super) fn has_new_objects(&self, git_dir: &Path) -> Result<bool> {
        let objects_dir = git_dir.join("objects");
        for entry in WalkDir::new(&objects_dir).min_depth(2) {
            let metadata = entry
                .and_then(|entry| entry.metadata())
                .context("read", &objects_dir)?;
            if metadata.is_file() && self.keeping.is_new(&metadata) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The first bytes of `file`. There are none if it is missing or no regular file.
pub(in crate::git::worktree) fn read_start(file: &Path, max_bytes: usize) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    if metadata_if_exists(file)?.is_some_and(|metadata| metadata.is_file()) {
        File::open(file)
            .and_then(|file| file.take(max_bytes as u64).read_to_end(&mut start))
            .context("read", file)?;
    }
    Ok(start)
}
