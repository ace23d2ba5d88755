//! Chooses the files to keep, among those that git does not track.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::path::Path;

use walkdir::WalkDir;

use super::Rescue;
use crate::base::error::{IoContext, LogErr};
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
        let is_build_output = self.is_in_build_dir(root)?;

        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            let full_path = top_dir.join(&path);
            let Some(metadata) = metadata_if_exists(&full_path)? else {
                continue;
            };

            if path.ends_with(".git") {
                self.keep_history(dir::parent(&path))?;
            } else if self.caches.covers(&path) || path.ends_with(STATE_DIR) {
                continue;
            } else if !metadata.is_dir() {
                if self.holds_work(&path, &metadata) {
                    let start = read_start(&full_path, origin::START_BYTES)?;
                    let origin = origin::of_file(&path, &start, is_build_output);
                    self.keep_file(root, &path, &metadata, origin)?;
                }
            } else if !self.is_generated_dir(&path) {
                let entries = dir::list(&full_path)?;
                let inside = entries.iter().map(|entry| path.join(entry.file_name()));

                // In a build directory, a worker's own files are only looked for at the top.
                pending.extend(inside.filter(|path| !is_build_output || origin::is_document(path)));
            }
        }
        Ok(())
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

    /// Whether the ignored `root` is a build directory, or lies directly in one. Their names are
    /// common, so they count nowhere else, and only if git ignores whatever is written there.
    fn is_in_build_dir(&mut self, root: &Path) -> Result<bool> {
        if self.is_named_as_build_dir(root) {
            return Ok(true);
        }

        let parent = root.parent().unwrap_or(root);
        if let Some(&is_known) = self.build_dirs.get(parent) {
            return Ok(is_known);
        }
        let is_build_dir = self.is_named_as_build_dir(parent) && self.ignores_all_in(parent)?;
        self.build_dirs.insert(parent.to_owned(), is_build_dir);
        Ok(is_build_dir)
    }

    fn is_named_as_build_dir(&self, path: &Path) -> bool {
        let full_path = self.checkout.top_dir.join(path);
        let beside = || {
            let entries = dir::list(dir::parent(&full_path)).log_debug();
            let entries = entries.unwrap_or_default();
            entries.iter().map(|entry| entry.path()).collect()
        };
        full_path.is_dir() && origin::is_build_dir(path, beside)
    }

    fn ignores_all_in(&self, dir: &Path) -> Result<bool> {
        let answer = self
            .checkout
            .git(["check-ignore", "--quiet", "--no-index", "--"])
            .arg(Path::new(".").join(dir).join("any-name"))
            .env("GIT_LITERAL_PATHSPECS", "0")
            .query()?;
        Ok(answer.is_some())
    }

    fn holds_work(&self, path: &Path, metadata: &Metadata) -> bool {
        (metadata.is_file() || metadata.is_symlink())
            && self.keeping.is_new(metadata)
            && !self.user_has_same(path, metadata)
    }

    fn keep_file(
        &mut self,
        root: &Path,
        path: &Path,
        metadata: &Metadata,
        origin: FileOrigin,
    ) -> Result<()> {
        if origin == FileOrigin::BuildOutput {
            return Ok(());
        }
        self.copy_out(path, &self.kept_name(path), metadata)?;

        let name = self.kept_name(path);
        let root = self.kept_name(root);
        self.keeping.found.add_file(origin, &root, &name);
        Ok(())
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
