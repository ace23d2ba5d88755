//! The tar archives in which a job's files travel between machines, each with a JSON manifest.
//!
//! Only regular files travel, and only to places inside the directory that they are unpacked into.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use super::messages::entry::MANIFEST;
use crate::base::error::{Error, IfFound, IoContext, LogErr, Result};
use crate::base::paths;
use crate::fs::dir;
use crate::sys::files::sync_dir;
use crate::sys::permissions;

const MAX_MANIFEST_BYTES: u64 = 64 << 20;
const MANIFEST_MODE: u32 = 0o644;
const OWNER_EXECUTE: u32 = 0o100;

/// Whether `path` stays inside the directory that it is joined to, and outside any `.git`.
pub fn is_safe_path(path: &str) -> bool {
    paths::is_strictly_inside(path) && !Path::new(path).iter().any(is_git_dir)
}

fn is_git_dir(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

/// Writes an archive.
pub struct ArchiveWriter<'a> {
    path: &'a Path,
    tar: tar::Builder<BufWriter<File>>,
}

impl<'a> ArchiveWriter<'a> {
    /// Starts an archive at `path`, with its manifest.
    pub fn create(path: &'a Path, manifest: &impl Serialize) -> Result<Self> {
        let file = File::create(path).context("write", path)?;
        let mut writer = Self {
            path,
            tar: tar::Builder::new(BufWriter::new(file)),
        };

        let json = serde_json::to_vec(manifest).context("write", path)?;
        writer.append(
            Path::new(MANIFEST),
            MANIFEST_MODE,
            json.len() as u64,
            &json[..],
        )?;
        Ok(writer)
    }

    /// Adds the file or directory `source`, if it exists, as `name`. Links in it are left out.
    pub fn add(&mut self, name: impl AsRef<Path>, source: &Path) -> Result<()> {
        let walk = WalkDir::new(source).into_iter();

        for entry in walk.filter_entry(|entry| !is_git_dir(entry.file_name())) {
            // A directory that cannot be listed does not hold back the rest of the work.
            let Some(entry) = entry.context("read", source).if_found().log_err().flatten() else {
                continue;
            };

            let is_source_file = entry.depth() == 0 && source.is_file();
            if (entry.file_type().is_file() || is_source_file)
                && let Ok(relative) = entry.path().strip_prefix(source)
            {
                let name: PathBuf = name.as_ref().iter().chain(relative).collect();
                self.add_file(&name, entry.path())?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let mut file = self.tar.into_inner().context("write", self.path)?;
        file.flush().context("write", self.path)
    }

    fn add_file(&mut self, name: &Path, source: &Path) -> Result<()> {
        let Some(file) = File::open(source).if_found().context("read", source)? else {
            return Ok(());
        };

        let metadata = file.metadata().context("read", source)?;
        self.append(
            name,
            permissions::mode_bits(&metadata),
            metadata.len(),
            file,
        )
    }

    fn append(&mut self, name: &Path, mode: u32, size: u64, content: impl Read) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(mode);

        // The header promises the size, whatever happens to the file meanwhile.
        let content = content.chain(io::repeat(0)).take(size);
        self.tar
            .append_data(&mut header, name, content)
            .context("write", self.path)
    }
}

/// Unpacks the archive at `path` into `dest`, which must hold no link, and returns its manifest.
pub fn unpack<T: DeserializeOwned>(path: &Path, dest: &Path) -> Result<T> {
    let file = File::open(path).context("read", path)?;
    let mut archive = tar::Archive::new(BufReader::new(file));
    let mut manifest = None;

    for entry in archive.entries().context("read", path)? {
        let entry = entry.context("read", path)?;
        let name = entry.path().context("read", path)?.into_owned();
        if !is_safe_path(&name.to_string_lossy()) || !entry.header().entry_type().is_file() {
            return Err(Error::Refused(format!(
                "{name:?} is not a plain file inside its archive"
            )));
        }

        if name == Path::new(MANIFEST) {
            let json = entry.take(MAX_MANIFEST_BYTES);
            manifest = Some(serde_json::from_reader(json).context("read", path)?);
        } else {
            unpack_file(entry, &dest.join(name))?;
        }
    }

    manifest.ok_or_else(|| Error::Refused(format!("the archive has no {MANIFEST}")))
}

/// Of the mode, only whether the file is executable is kept.
fn unpack_file(mut entry: tar::Entry<impl Read>, target: &Path) -> Result<()> {
    let mode = entry.header().mode();
    let permissions = if mode.is_ok_and(|mode| mode & OWNER_EXECUTE != 0) {
        permissions::executable_file()
    } else {
        permissions::ordinary_file()
    };

    dir::create_all(dir::parent(target)).context("create", target)?;
    let mut file = permissions::create_new(target, &permissions).context("write", target)?;
    io::copy(&mut entry, &mut file).context("write", target)?;
    Ok(())
}

/// Moves the unpacked files in `from` into the directory `to`, durably.
///
/// Whatever is in the way is replaced, so nothing is written through a link.
pub fn move_contents(from: &Path, to: &Path) -> Result<()> {
    ensure_real_dir(to)?;

    for entry in dir::list(from)? {
        let source = entry.path();
        let target = to.join(entry.file_name());
        if source.is_dir() {
            move_contents(&source, &target)?;
        } else {
            move_file(&source, &target)?;
        }
    }
    sync_dir(to).context("sync", to)
}

fn move_file(source: &Path, target: &Path) -> Result<()> {
    if is_real_dir(target) {
        fs::remove_dir_all(target).context("replace", target)?;
    }

    if fs::rename(source, target).is_err() {
        // The two may be on different disks.
        dir::remove_file(target)?;
        fs::copy(source, target).context("write", target)?;
    }

    let file = File::open(target).context("sync", target)?;
    file.sync_data().context("sync", target)
}

/// Creates a directory, in place of any file or link.
fn ensure_real_dir(path: &Path) -> Result<()> {
    if is_real_dir(path) {
        return Ok(());
    }
    dir::remove_file(path)?;
    dir::create_all(path).context("create", path)
}

fn is_real_dir(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use tar::EntryType;

    use super::*;

    #[test]
    fn files_arrive_intact_and_links_are_neither_sent_nor_written_through() {
        let base = tempfile::tempdir().unwrap();
        let at = |path: &str| base.path().join(path);
        let long_name = format!("deep/{}", "é".repeat(100));
        for dir in ["from/deep", "from/.git", "to", "elsewhere"] {
            fs::create_dir_all(at(dir)).unwrap();
        }
        for name in [&long_name, "run.sh", ".git/config"] {
            fs::write(at("from").join(name), name).unwrap();
        }
        fs::set_permissions(at("from/run.sh"), fs::Permissions::from_mode(0o4755)).unwrap();
        symlink(at("from/run.sh"), at("from/link")).unwrap();
        symlink(at("elsewhere"), at("to/deep")).unwrap();

        let archive = at("archive");
        let mut writer = ArchiveWriter::create(&archive, &"manifest").unwrap();
        writer.add("folder", &at("from")).unwrap();
        writer.add("log", &at("missing")).unwrap();
        writer.finish().unwrap();
        let manifest: String = unpack(&archive, &at("unpacked")).unwrap();
        move_contents(&at("unpacked/folder"), &at("to")).unwrap();

        assert_eq!(manifest, "manifest");
        let content = fs::read_to_string(at("to").join(&long_name)).unwrap();
        assert_eq!(content, long_name);
        let mode = fs::metadata(at("to/run.sh")).unwrap().permissions().mode();
        assert_eq!(mode & 0o4100, 0o100);
        assert_eq!(fs::read_dir(at("to")).unwrap().count(), 2);
        assert_eq!(fs::read_dir(at("elsewhere")).unwrap().count(), 0);
    }

    /// An archive of one empty entry, whose name the `tar` crate might refuse to write.
    fn archive_with_entry(name: &str, kind: EntryType) -> Vec<u8> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();

        let mut archive = tar::Builder::new(Vec::new());
        archive.append(&header, io::empty()).unwrap();
        archive.into_inner().unwrap()
    }

    #[test]
    fn unsafe_names_and_entries_that_are_not_regular_files_are_refused() {
        let base = tempfile::tempdir().unwrap();
        let archive = base.path().join("archive");
        let absolute = base.path().join("out").display().to_string();
        let entries = [
            ("../out", EntryType::Regular),
            ("a/../../out", EntryType::Regular),
            (&absolute, EntryType::Regular),
            ("a/.git/config", EntryType::Regular),
            (".GIT/config", EntryType::Regular),
            ("a", EntryType::Symlink),
            ("a", EntryType::Link),
            ("a", EntryType::Fifo),
        ];

        for (name, kind) in entries {
            fs::write(&archive, archive_with_entry(name, kind)).unwrap();

            let error = unpack::<String>(&archive, &base.path().join("unpacked")).unwrap_err();

            let message = error.to_string();
            assert!(
                message.contains("not a plain file inside"),
                "{name}: {message}"
            );
            assert_eq!(fs::read_dir(base.path()).unwrap().count(), 1, "{name}");
        }
    }
}
