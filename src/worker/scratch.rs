//! A supervisor's private directory, for the files that it hands to a worker.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::fs::dir;
use crate::sys::permissions;

/// A temporary directory that is reused for every attempt, and removed when it is dropped.
pub struct ScratchDir(TempDir);

impl ScratchDir {
    /// Creates the directory outside the project, where a worker's `git clean` cannot reach it, or
    /// failing that in `fallback`.
    pub fn new(fallback: &Path) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("fbatch-");
        builder.permissions(permissions::private_dir());

        let system_dir = std::env::temp_dir();
        builder
            .tempdir_in(&system_dir)
            .or_else(|_| builder.tempdir_in(fallback))
            .map(Self)
            .context("write to", &system_dir)
    }

    /// Returns the path of the file `name`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Creates the directory again if a cleaner of temporary files has removed it.
    pub fn recreate_if_deleted(&self) -> Result<()> {
        if self.0.path().exists() {
            return Ok(());
        }
        dir::create_private(self.0.path())
    }

    /// Writes the file `name`, and returns its path.
    pub fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.file(name);
        overwrite(&path, content.as_bytes()).context("write", &path)?;
        Ok(path)
    }

    /// Removes whatever an earlier worker left under `name`.
    pub fn remove(&self, name: &str) {
        let path = self.file(name);
        let removed = match fs::remove_file(&path).if_found() {
            Err(_) if path.is_dir() => fs::remove_dir_all(&path),
            other => other.map(drop),
        };
        removed.context("remove", &path).log_err();
    }
}

/// Writes over the old content in place, since ext4 is slow to create a file, and flushes one that
/// was emptied.
fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    if let Ok(old) = fs::symlink_metadata(path)
        && (!old.is_file() || old.permissions().readonly())
    {
        fs::remove_file(path)?;
    }

    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    file.write_all(content)?;
    file.set_len(content.len() as u64)
}
