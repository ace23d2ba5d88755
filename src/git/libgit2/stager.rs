//! Turns files into blobs and index entries.
//!
//! Git trusts an entry whose recorded times and size match the file, unless the entry is as new as
//! the index itself: such a "racy" entry may hide a second write in the same tick of the clock.
//! The index here is a copy that belongs to no repository, so libgit2 cannot apply that rule. This
//! module does, and gives an entry that may be out of date a size of zero, which makes git read the
//! file.

use std::fs::{self, Metadata};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use git2::{Index, IndexEntry, IndexTime, ObjectType, Oid};

use super::object_writer::{ObjectWriter, TreeEntry};
use super::{NativeRepo, file_mode};
use crate::base::error::{IfFound, IoContext};
use crate::git::error::Result;
use crate::git::path::RepoPath;
use crate::sys::files::{path_from_bytes, path_to_bytes};
use crate::sys::metadata::{FileId, FileOwner, FileTime};
use crate::sys::permissions;

/// A larger file is streamed.
const MAX_IN_MEMORY_BYTES: u64 = 256 * 1024;
/// Two writes this close together may give a file the same time.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Stages files in an index. Nothing is written to it until [`Self::write_index`].
pub(in crate::git) struct Stager<'a> {
    native: &'a NativeRepo<'a>,
    index: Index,
    /// When the index was last written.
    index_mtime: SystemTime,
    /// Whether the filesystem's executable bits mean anything.
    trusts_file_mode: bool,
    new_entries: Vec<NewIndexEntry>,
    has_removed: bool,
}

struct NewIndexEntry {
    entry: IndexEntry,
    /// Whether the file was so new when it was read that another write might not change its time.
    is_racy: bool,
}

impl<'a> Stager<'a> {
    pub fn new(native: &'a NativeRepo, index: Index, index_mtime: SystemTime) -> Self {
        Self {
            native,
            index,
            index_mtime,
            trusts_file_mode: native.config.get_bool("core.fileMode").unwrap_or(true),
            new_entries: Vec::new(),
            has_removed: false,
        }
    }

    /// Stages a file, and returns its entry for a tree. Returns `None` if the file has vanished, as
    /// it may for an instant while an editor saves it.
    pub fn add(
        &mut self,
        path: &RepoPath,
        metadata: &Metadata,
        objects: &mut ObjectWriter,
    ) -> Result<Option<TreeEntry>> {
        let old = self.index.get_path(path.as_path(), 0);
        let mode = self.mode_for(metadata, old.as_ref());
        if let Some(old) = old
            && old.mode == mode
            && stat_matches(&old, metadata)
            && !self.is_racy(&old)
        {
            return Ok(Some(TreeEntry { mode, id: old.id }));
        }

        let age = metadata
            .modified()
            .ok()
            .and_then(|mtime| mtime.elapsed().ok());
        let is_racy = age.is_none_or(|age| age < CLOCK_TICK);
        let full_path = self.native.repo.top_dir.join(path);
        let Some(id) = self.create_blob(&full_path, metadata, objects)? else {
            return Ok(None);
        };

        let tree_entry = TreeEntry { mode, id };
        self.new_entries.push(NewIndexEntry {
            entry: index_entry(path, metadata, tree_entry),
            is_racy,
        });
        Ok(Some(tree_entry))
    }

    pub fn remove(&mut self, path: &RepoPath) -> Result<()> {
        self.has_removed |= self.index.get_path(path.as_path(), 0).is_some();
        Ok(self.index.remove_path(path.as_path())?)
    }

    /// Writes the index, if it has changed. Returns whether it had.
    pub fn write_index(mut self) -> Result<bool> {
        if self.new_entries.is_empty() && !self.has_removed {
            return Ok(false);
        }

        // The index's new time would make git trust every older entry.
        let outdated: Vec<IndexEntry> = self
            .index
            .iter()
            .filter(|entry| self.may_hide_change(entry))
            .collect();
        for entry in outdated {
            self.index.add(&IndexEntry {
                file_size: 0,
                ..entry
            })?;
        }

        let has_conflicts = self.index.has_conflicts();
        for NewIndexEntry { mut entry, is_racy } in std::mem::take(&mut self.new_entries) {
            if !self.stat_matches_disk(&entry) || (is_racy && !self.content_matches_disk(&entry)) {
                entry.file_size = 0;
            }
            if has_conflicts {
                self.index.remove_path(path_from_bytes(&entry.path))?;
            }
            self.index.add(&entry)?;
        }
        self.index.write()?;
        Ok(true)
    }

    fn mode_for(&self, metadata: &Metadata, old: Option<&IndexEntry>) -> u32 {
        if metadata.is_symlink() {
            return file_mode::SYMLINK;
        }
        if !self.trusts_file_mode {
            let old_mode = old
                .map(|old| old.mode)
                .filter(|&mode| mode != file_mode::SYMLINK);
            return old_mode.unwrap_or(file_mode::FILE);
        }
        if permissions::is_executable_by_owner(metadata) {
            file_mode::EXECUTABLE
        } else {
            file_mode::FILE
        }
    }

    /// Returns `None` if the file has vanished.
    fn create_blob(
        &self,
        path: &Path,
        metadata: &Metadata,
        objects: &mut ObjectWriter,
    ) -> Result<Option<Oid>> {
        let content = if metadata.is_symlink() {
            read_symlink(path)
        } else if metadata.len() <= MAX_IN_MEMORY_BYTES {
            fs::read(path)
        } else {
            return self.stream_blob(path).map(Some);
        };

        let Some(content) = content.if_found().context("read", path)? else {
            return Ok(None);
        };
        if !metadata.is_symlink() && may_be_converted(&content) {
            return self.stream_blob(path).map(Some);
        }
        objects.add(ObjectType::Blob, content).map(Some)
    }

    /// Lets libgit2 read the file, applying the `text`, `eol` and `ident` attributes.
    fn stream_blob(&self, path: &Path) -> Result<Oid> {
        // It fails if the file's size changes meanwhile.
        const MAX_TRIES: usize = 3;

        let repository = &self.native.repository;
        for _ in 1..MAX_TRIES {
            if let Ok(id) = repository.blob_path(path) {
                return Ok(id);
            }
        }
        Ok(repository.blob_path(path)?)
    }

    /// Whether an entry of the old index is too new for its times to prove anything.
    fn is_racy(&self, entry: &IndexEntry) -> bool {
        entry_mtime(entry) >= self.index_mtime
    }

    /// Whether git distrusts an entry of the old index, and the file may indeed differ from it.
    fn may_hide_change(&self, entry: &IndexEntry) -> bool {
        // Most builds of git compare whole seconds.
        let is_recent = entry_mtime(entry) + Duration::from_secs(1) > self.index_mtime;
        let is_ordinary = entry.mode != file_mode::SUBMODULE && entry.flags_extended == 0;
        if !is_recent || !is_ordinary {
            return false;
        }
        !self.stat_matches_disk(entry) || (self.is_racy(entry) && !self.content_matches_disk(entry))
    }

    fn stat_matches_disk(&self, entry: &IndexEntry) -> bool {
        let path = self.native.repo.top_dir.join(path_from_bytes(&entry.path));
        fs::symlink_metadata(path).is_ok_and(|metadata| stat_matches(entry, &metadata))
    }

    /// A large file is not read again, and so counts as different.
    fn content_matches_disk(&self, entry: &IndexEntry) -> bool {
        if u64::from(entry.file_size) > MAX_IN_MEMORY_BYTES {
            return false;
        }

        let path = self.native.repo.top_dir.join(path_from_bytes(&entry.path));
        let content = if entry.mode == file_mode::SYMLINK {
            read_symlink(&path)
        } else {
            fs::read(&path)
        };
        content.is_ok_and(|content| is_blob_of(entry.id, &content))
    }
}

fn read_symlink(path: &Path) -> io::Result<Vec<u8>> {
    Ok(path_to_bytes(&fs::read_link(path)?).to_vec())
}

/// Whether line-ending conversion or the `ident` attribute could change this content.
fn may_be_converted(content: &[u8]) -> bool {
    content.contains(&b'\r') || content.windows(4).any(|window| window == b"$Id:")
}

fn is_blob_of(id: Oid, content: &[u8]) -> bool {
    Oid::hash_object(ObjectType::Blob, content).is_ok_and(|hashed| hashed == id)
}

/// The index keeps only the low 32 bits of each number.
fn index_entry(path: &RepoPath, metadata: &Metadata, tree_entry: TreeEntry) -> IndexEntry {
    let file_id = FileId::of(metadata);
    let owner = FileOwner::of(metadata);

    IndexEntry {
        ctime: index_time(FileTime::changed(metadata)),
        mtime: index_time(FileTime::modified(metadata)),
        dev: file_id.device as u32,
        ino: file_id.inode as u32,
        mode: tree_entry.mode,
        uid: owner.user,
        gid: owner.group,
        file_size: metadata.len() as u32,
        id: tree_entry.id,
        flags: 0,
        flags_extended: 0,
        path: path.as_bytes().to_vec(),
    }
}

/// Whether a file has the times, inode and size that its entry records.
fn stat_matches(entry: &IndexEntry, metadata: &Metadata) -> bool {
    entry.mtime == index_time(FileTime::modified(metadata))
        && entry.ctime == index_time(FileTime::changed(metadata))
        && entry.ino == FileId::of(metadata).inode as u32
        && entry.file_size == metadata.len() as u32
        // A size of zero may only be the mark of an entry that is not to be trusted.
        && (entry.file_size != 0 || is_blob_of(entry.id, b""))
}

fn index_time(time: FileTime) -> IndexTime {
    IndexTime::new(time.seconds as i32, time.nanoseconds)
}

fn entry_mtime(entry: &IndexEntry) -> SystemTime {
    let seconds = entry.mtime.seconds().cast_unsigned();
    SystemTime::UNIX_EPOCH + Duration::new(seconds.into(), entry.mtime.nanoseconds())
}
