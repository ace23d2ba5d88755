//! Atomic writes: the content goes to a temporary file, which is then renamed into place.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::dir;
use super::project_dir;
use crate::base::error::IfFound;
use crate::sys::{files, permissions};

/// How much of a write has reached the disk when it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Nothing is synced, so a power cut may leave the file empty.
    None,
    /// The content is synced, so a power cut leaves the old file or the new one.
    Content,
    /// The directory is synced too, so a power cut leaves the new file.
    Full,
}

/// A write that readers see whole or not at all. It never writes through a symbolic link.
#[derive(Debug)]
#[must_use]
pub struct AtomicWrite<'a> {
    path: &'a Path,
    temp_dir: &'a Path,
    temp_name: Option<&'a str>,
    permissions: Permissions,
    durability: Durability,
    overwrite: bool,
}

impl<'a> AtomicWrite<'a> {
    /// Prepares to replace `path` with a file that has the usual permissions, without syncing.
    pub fn new(path: &'a Path) -> Self {
        Self {
            path,
            temp_dir: dir::parent(path),
            temp_name: None,
            permissions: permissions::ordinary_file(),
            durability: Durability::None,
            overwrite: true,
        }
    }

    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Fails with [`io::ErrorKind::AlreadyExists`] rather than replace a file.
    pub fn no_clobber(self) -> Self {
        Self {
            overwrite: false,
            ..self
        }
    }

    /// Creates the file with these permissions, less the umask.
    pub fn permissions(self, permissions: Permissions) -> Self {
        Self {
            permissions,
            ..self
        }
    }

    /// Lets only the owner read the file.
    pub fn private(self) -> Self {
        self.permissions(permissions::private_file())
    }

    /// Puts the temporary file in `temp_dir`, which must be on the target's filesystem.
    pub fn temp_dir(self, temp_dir: &'a Path) -> Self {
        Self { temp_dir, ..self }
    }

    /// Gives the temporary file a fixed name, so that crashes leave at most one behind.
    ///
    /// The caller must hold a lock that keeps other writers from that name.
    pub fn temp_name(self, name: &'a str) -> Self {
        Self {
            temp_name: Some(name),
            ..self
        }
    }

    /// Writes `bytes` and renames the file into place.
    pub fn write(self, bytes: &[u8]) -> io::Result<()> {
        self.write_with(|writer| writer.write_all(bytes))?;
        Ok(())
    }

    /// Streams the content from `fill`, renames the file into place, and returns it.
    pub fn write_with(
        self,
        fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> io::Result<File> {
        self.stage(fill)?.commit()
    }

    /// Writes the temporary file, and leaves the rename to [`StagedWrite::commit`].
    pub fn stage(
        self,
        fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> io::Result<StagedWrite<'a>> {
        project_dir::check(self.path)?;
        let temp = self.create_temp()?;

        let mut writer = BufWriter::new(temp.as_file());
        fill(&mut writer)?;
        let file = writer.into_inner()?;
        if self.durability != Durability::None {
            file.sync_all()?;
        }

        Ok(StagedWrite {
            options: self,
            temp,
        })
    }

    fn create_temp(&self) -> io::Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        builder.permissions(self.permissions.clone());
        if let Some(name) = self.temp_name {
            fs::remove_file(self.temp_dir.join(name)).if_found()?;
            builder.prefix(name).rand_bytes(0);
        } else {
            builder.prefix(".fbatch-");
        }
        builder.tempfile_in(self.temp_dir)
    }
}

/// A complete temporary file. Dropping it deletes the file.
#[must_use]
pub struct StagedWrite<'a> {
    options: AtomicWrite<'a>,
    temp: NamedTempFile,
}

impl StagedWrite<'_> {
    /// Renames the file into place, and returns it.
    pub fn commit(self) -> io::Result<File> {
        let Self { options, temp } = self;
        let file = if options.overwrite {
            temp.persist(options.path)?
        } else {
            temp.persist_noclobber(options.path)?
        };

        if options.durability == Durability::Full {
            files::sync_dir(dir::parent(options.path))?;
        }
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_no_other() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("file");
        AtomicWrite::new(&path).write(b"old").unwrap();

        let clobbered = AtomicWrite::new(&path).no_clobber().write(b"new");
        let interrupted = AtomicWrite::new(&path).write_with(|writer| {
            writer.write_all(b"half")?;
            Err(io::ErrorKind::StorageFull.into())
        });

        assert_eq!(clobbered.unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(interrupted.unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(dir::list(root.path()).unwrap().len(), 1);
    }

    #[test]
    fn a_named_temporary_file_replaces_what_a_crash_left() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("file");
        fs::write(root.path().join("next"), "left by a crash").unwrap();

        AtomicWrite::new(&path)
            .temp_name("next")
            .durability(Durability::Full)
            .write(b"new")
            .unwrap();

        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(dir::list(root.path()).unwrap().len(), 1);
    }
}
