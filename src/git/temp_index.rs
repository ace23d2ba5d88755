//! A private copy of the index. Nothing done to it shows until it is published, and it is published only if the real
//! index has not changed since it was copied.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::Repo;
use super::locks::Locks;
use crate::base::error::{IoContext, Result};
use crate::sys::crash;

/// A temporary folder of this age belongs to a process that was killed.
const ABANDONED: Duration = Duration::from_secs(86_400);

pub struct TempIndex {
    pub path: PathBuf,
    real: PathBuf,
    /// The index that was copied. It stays open so that its inode cannot be given to a newer one.
    origin: Option<(File, Metadata)>,
    _folder: TempDir,
}

impl Repo {
    pub(super) fn draft(&self) -> Result<TempIndex> {
        let folder = self.temporary()?;
        let path = folder.path().join("index");
        let real = self.gitdir.join("index");
        let origin = match File::open(&real) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => {
                let mut file = opened.context("read", &real)?;
                let meta = file.metadata().context("read", &real)?;
                // An index is only ever replaced, so a link is as good as a copy. A copy needs the same time, by
                // which git tells the entries that it can trust.
                let copy = |_| {
                    let mut copy = File::create(&path)?;
                    io::copy(&mut file, &mut copy)?;
                    copy.set_modified(meta.modified()?)
                };
                fs::hard_link(&real, &path)
                    .or_else(copy)
                    .context("copy", &real)?;
                Some((file, meta))
            }
        };
        Ok(TempIndex {
            path,
            real,
            origin,
            _folder: folder,
        })
    }

    /// A folder on the repository's own filesystem.
    pub(super) fn temporary(&self) -> Result<TempDir> {
        let parent = self.own_folder("tmp")?;
        for entry in fs::read_dir(&parent).into_iter().flatten().flatten() {
            let age = entry
                .metadata()
                .and_then(|meta| meta.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > ABANDONED) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        tempfile::tempdir_in(&parent).context("create a folder in", &parent)
    }
}

impl TempIndex {
    /// When the copied index was written.
    pub fn written(&self) -> SystemTime {
        self.origin
            .as_ref()
            .and_then(|(_, meta)| meta.modified().ok())
            .unwrap_or(SystemTime::UNIX_EPOCH)
    }

    pub fn is_current(&self) -> bool {
        let identity = |meta: &Metadata| (meta.ino(), meta.len(), meta.mtime(), meta.mtime_nsec());
        fs::metadata(&self.real).ok().as_ref().map(identity)
            == self.origin.as_ref().map(|(_, meta)| identity(meta))
    }

    /// Makes this the real index, which the caller has locked.
    pub fn publish(&self, _held: &Locks) -> Result<()> {
        let Ok(file) = File::open(&self.path) else {
            return Ok(());
        };
        if let Some((_, meta)) = &self.origin {
            let _ = file.set_permissions(meta.permissions());
        }
        file.sync_data()
            .and_then(|()| fs::rename(&self.path, &self.real))
            .context("write", &self.real)?;
        crash::point("git index written");
        Ok(())
    }
}
