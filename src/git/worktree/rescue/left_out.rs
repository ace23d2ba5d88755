//! Copies files out of a worktree, into a directory that git ignores.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use super::Rescue;
use crate::base::error::IoContext;
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::path::metadata_if_exists;
use crate::sys::files;

/// For more entries than this, it is quicker to flush the whole filesystem.
const MAX_SYNCED_SINGLY: usize = 32;

impl Rescue<'_> {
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
        dir::create_all(parent).context("create", parent)?;
        Ok(place)
    }

    /// Copies a file, a link or an empty directory to `name`. A hard link would not do, since a
    /// check may yet write to the file.
    pub(super) fn copy_out(&mut self, path: &Path, name: &Path, metadata: &Metadata) -> Result<()> {
        let from = self.checkout.top_dir.join(path);
        let to = self.prepare_place(name)?;

        match metadata_if_exists(&to)? {
            Some(old) if old.is_dir() && metadata.is_dir() => return Ok(()),
            Some(old) if old.is_dir() => fs::remove_dir_all(&to).context("remove", &to)?,
            Some(_) => dir::remove_file(&to)?,
            None => {}
        }

        copy_entry(&from, &to, metadata).context("keep", &from)?;
        self.unsynced.insert(dir::parent(&to).to_owned());
        if metadata.is_file() {
            self.unsynced.insert(to);
        }
        Ok(())
    }

    /// Makes all that was copied durable.
    pub(super) fn sync(&self) -> Result<()> {
        if self.unsynced.len() > MAX_SYNCED_SINGLY {
            return Ok(files::sync_filesystem(&self.dir).context("write in", &self.dir)?);
        }

        for path in &self.unsynced {
            let synced = if path.is_dir() {
                files::sync_dir(path)
            } else {
                File::open(path).and_then(|file| file.sync_data())
            };
            synced.context("write", path)?;
        }
        Ok(())
    }
}

fn copy_entry(from: &Path, to: &Path, metadata: &Metadata) -> io::Result<()> {
    if metadata.is_dir() {
        fs::create_dir(to)
    } else if metadata.is_symlink() {
        files::symlink(&fs::read_link(from)?, to)
    } else if metadata.is_file() {
        fs::copy(from, to).map(drop)
    } else {
        Ok(())
    }
}
