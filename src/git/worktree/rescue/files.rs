//! Copies the worker's files out of a worktree, into a directory that git ignores.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Rescue;
use crate::base::error::IoContext;
use crate::evidence::kept::origin::{self, FileOrigin};
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::path::{is_behind_symlink, metadata_if_exists};
use crate::model::layout::STATE_DIR;
use crate::sys::files;

/// A larger file is linked, which takes neither time nor space, and is not compared.
const MAX_COPIED_BYTES: u64 = 16 << 20;

impl Rescue<'_> {
    /// Keeps the files at or below `root` that the worker wrote, unless they are build output.
    pub(super) fn keep_tree(&mut self, root: &Path) -> Result<()> {
        let top_dir = &self.checkout.top_dir;
        if is_behind_symlink(&top_dir.join(root)) {
            return Ok(());
        }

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
                self.keep_file(root, &path, &metadata)?;
            } else if !self.is_generated_dir(&path) {
                let entries = dir::list(&full_path)?;
                let inside = entries.iter().map(|entry| path.join(entry.file_name()));

                // In a build directory, a worker's own files are only looked for at the top.
                let is_build_dir = self.is_in_build_dir(root, &path);
                pending.extend(inside.filter(|path| !is_build_dir || origin::is_document(path)));
            }
        }
        Ok(())
    }

    /// Whether a tool made the directory `path`, or one around it, for itself.
    pub(super) fn is_generated_dir(&self, path: &Path) -> bool {
        let full_path = self.checkout.top_dir.join(path);
        origin::is_tool_dir(path, |name| full_path.join(name).exists())
    }

    /// Whether `path` lies in a build directory. Such names are common, so they count only where the
    /// ignored `root` begins.
    fn is_in_build_dir(&self, root: &Path, path: &Path) -> bool {
        let candidates = root.ancestors().take(2);
        candidates.filter(|dir| path.starts_with(dir)).any(|dir| {
            let full_path = self.checkout.top_dir.join(dir);
            let beside = || {
                let entries = dir::list(dir::parent(&full_path)).unwrap_or_default();
                entries.iter().map(|entry| entry.path()).collect()
            };
            full_path.is_dir() && origin::is_build_dir(dir, beside)
        })
    }

    /// Tells what the file `path`, at or below `root`, is.
    fn origin_of(&self, root: &Path, path: &Path) -> Result<FileOrigin> {
        let start = read_start(&self.checkout.top_dir.join(path), origin::START_BYTES)?;
        Ok(origin::of_file(
            path,
            &start,
            self.is_in_build_dir(root, path),
        ))
    }

    fn keep_file(&mut self, root: &Path, path: &Path, metadata: &Metadata) -> Result<()> {
        let is_storable = metadata.is_file() || metadata.is_symlink();
        if !is_storable || !self.keeping.is_new(metadata) || self.user_has_same(path, metadata) {
            return Ok(());
        }

        let origin = self.origin_of(root, path)?;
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
        metadata.len() <= MAX_COPIED_BYTES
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

    /// A path's name among the kept files, which is relative to the project if it lies in it.
    pub(super) fn kept_name(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.checkout.prefix) {
            // A file of that very name must not undo the rule that keeps the others out of git.
            Ok(name) if name == ".gitignore" => PathBuf::from("gitignore"),
            Ok(name) => name.to_owned(),
            Err(_) => Path::new("repository-root").join(path),
        }
    }

    /// The name of something that is kept for the directory `path`.
    pub(super) fn kept_name_with(&self, path: &Path, extension: &str) -> PathBuf {
        let mut name: PathBuf = self.kept_name(path).components().collect();
        if name.as_os_str().is_empty() {
            name.push("project");
        }
        name.with_added_extension(extension)
    }

    /// Creates the directory of kept files, and returns the place of `name` in it.
    pub(super) fn prepare_place(&mut self, name: &Path) -> Result<PathBuf> {
        let place = self.dir.join(name);

        // The worker can write here too, and an earlier save may have kept a link or a file.
        let parents = place.ancestors().skip(1);
        let parents: Vec<_> = parents
            .take_while(|dir| dir.starts_with(&self.dir))
            .collect();
        for parent in parents.into_iter().rev() {
            if metadata_if_exists(parent)?.is_some_and(|metadata| !metadata.is_dir()) {
                dir::remove_file(parent)?;
            }
        }

        if !self.has_kept_any {
            dir::create_private(&self.dir)?;
            let rule = self.dir.join(".gitignore");
            dir::remove_file(&rule)?;
            fs::write(&rule, "*\n").context("write", &rule)?;
            self.has_kept_any = true;
        }

        let parent = dir::parent(&place);
        fs::create_dir_all(parent).context("create", parent)?;
        Ok(place)
    }

    /// Copies a file, a link or an empty directory to `name`, durably.
    fn copy_out(&mut self, path: &Path, name: &Path, metadata: &Metadata) -> Result<()> {
        let from = self.checkout.top_dir.join(path);
        let to = self.prepare_place(name)?;

        match metadata_if_exists(&to)? {
            Some(old) if old.is_dir() && metadata.is_dir() => return Ok(()),
            Some(old) if old.is_dir() => fs::remove_dir_all(&to).context("remove", &to)?,
            Some(_) => dir::remove_file(&to)?,
            None => {}
        }
        Ok(copy_entry(&from, &to, metadata).context("keep", &from)?)
    }
}

fn copy_entry(from: &Path, to: &Path, metadata: &Metadata) -> io::Result<()> {
    if metadata.is_dir() {
        fs::create_dir(to)
    } else if metadata.is_symlink() {
        files::symlink(&fs::read_link(from)?, to)
    } else if metadata.is_file() {
        if metadata.len() <= MAX_COPIED_BYTES || fs::hard_link(from, to).is_err() {
            fs::copy(from, to)?;
        }
        File::open(to)?.sync_data()
    } else {
        Ok(())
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
