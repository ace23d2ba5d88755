//! Keeps files from ignored directories with a name such as `build` or `lib`. People give those
//! names to their own source too, so the name alone never decides that a file can go.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use super::Rescue;
use crate::base::error::LogErr;
use crate::evidence::kept::origin::{self, BuildDirFile, FileOrigin};
use crate::fs::dir;
use crate::git::error::Result;

/// How much of what a build probably wrote is kept in one save.
const MAX_SPARE_FILES: usize = 200;
const MAX_SPARE_BYTES: u64 = 5 << 20;

/// Tracked files that only make an empty directory exist.
const PLACEHOLDERS: [&str; 3] = [".gitignore", ".gitkeep", ".keep"];

/// What one save has found out about build directories, and has kept from them.
#[derive(Default)]
pub(super) struct BuildDirs {
    is_build_dir: HashMap<PathBuf, bool>,
    has_sign: HashMap<PathBuf, bool>,
    spare_files: usize,
    spare_bytes: u64,
}

impl Rescue<'_> {
    /// The build directory that the ignored `root` is, or lies directly in. Their names are common,
    /// so they count nowhere else, and only if git ignores whatever is written there.
    pub(super) fn build_dir_of<'p>(&mut self, root: &'p Path) -> Result<Option<&'p Path>> {
        if self.is_named_as_build_dir(root) && !self.holds_tracked_files(root)? {
            return Ok(Some(root));
        }

        let parent = root.parent().unwrap_or(root);
        if let Some(is_build_dir) = self.build_dirs.is_build_dir.get(parent) {
            return Ok(is_build_dir.then_some(parent));
        }
        let is_build_dir = self.is_named_as_build_dir(parent)
            && self.ignores_all_in(parent)?
            && !self.holds_tracked_files(parent)?;
        self.build_dirs
            .is_build_dir
            .insert(parent.to_owned(), is_build_dir);
        Ok(is_build_dir.then_some(parent))
    }

    /// Keeps those of the new `files` in `root` that may be written by hand, and a few of the rest.
    pub(super) fn keep_from_build_dir(
        &mut self,
        root: &Path,
        build_dir: &Path,
        files: Vec<(PathBuf, Metadata)>,
    ) -> Result<()> {
        let mut judged = Vec::new();
        for (path, metadata) in files {
            let has_sign = self.has_build_sign(&path, build_dir)?;
            let kind = origin::of_file_in_build_dir(&path, build_dir, has_sign);
            judged.push((kind, path, metadata));
        }
        judged.sort_by_key(|(kind, path, _)| (*kind, path.iter().count()));

        for (kind, path, metadata) in judged {
            if kind == BuildDirFile::Work {
                self.keep_file(root, &path, &metadata)?;
                continue;
            }

            let is_wanted = kind == BuildDirFile::PossibleWork || self.has_room_for(&metadata);
            if is_wanted && self.origin_of(&path, &metadata)? != FileOrigin::BuildOutput {
                self.keep_spare(&path, &metadata)?;
            }
        }
        Ok(())
    }

    /// Whether one more file that a build probably wrote may be kept.
    pub(super) fn has_room_for(&self, metadata: &Metadata) -> bool {
        self.build_dirs.spare_files < MAX_SPARE_FILES
            && self.build_dirs.spare_bytes + metadata.len() <= MAX_SPARE_BYTES
    }

    /// Keeps a file that a build probably wrote, and names it nowhere.
    pub(super) fn keep_spare(&mut self, path: &Path, metadata: &Metadata) -> Result<()> {
        self.build_dirs.spare_files += 1;
        self.build_dirs.spare_bytes += metadata.len();
        self.copy_out(path, &self.kept_name(path), metadata)
    }

    /// Whether a directory between `build_dir` and `path` shows that a build wrote it.
    pub(super) fn has_build_sign(&mut self, path: &Path, build_dir: &Path) -> Result<bool> {
        let parents = path.ancestors().skip(1);
        for parent in parents.take_while(|parent| parent.starts_with(build_dir)) {
            if !self.build_dirs.has_sign.contains_key(parent) {
                let entries = dir::list(&self.checkout.top_dir.join(parent))?;
                let has_sign = entries
                    .iter()
                    .any(|entry| origin::is_build_sign(&entry.path()));
                self.build_dirs.has_sign.insert(parent.to_owned(), has_sign);
            }
            if self.build_dirs.has_sign[parent] {
                return Ok(true);
            }
        }
        Ok(false)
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

    fn holds_tracked_files(&self, dir: &Path) -> Result<bool> {
        let tracked = self
            .checkout
            .git(["ls-files", "-z", "--"])
            .arg(Path::new(".").join(dir))
            .run_paths()?;
        let is_placeholder = |path: &Path| PLACEHOLDERS.iter().any(|name| path.ends_with(name));
        Ok(tracked.iter().any(|path| !is_placeholder(path.as_path())))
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
}
