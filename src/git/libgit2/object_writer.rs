//! Writes new blobs and trees in batches. Each object reaches the disk whole or not at all, and
//! before anything refers to it.
//!
//! Trees are built here so that they can join the blobs in one pack, with one sync. git2's
//! `TreeUpdateBuilder` writes and syncs a file for each tree, which takes twice as long on 1,000
//! new directories. It also needs every blob to be written first, and fails where a directory has
//! replaced a file or a file a directory.

use std::collections::BTreeMap;
use std::fs;

use git2::{ConfigLevel, ObjectType, Odb, Oid, Repository};
use tempfile::TempDir;

use super::{NativeRepo, file_mode};
use crate::base::error::IoContext;
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::packs;
use crate::git::repo::Repo;
use crate::sys::crash;

/// Makes libgit2 sync objects before it names them, and spend no time searching for deltas.
const CONFIG_OVERRIDES: &str =
    "[core]\nfsyncObjectFiles = true\nbigFileThreshold = 1\n[pack]\ndeltaCacheSize = 1\n";
/// From this many objects on, one pack is faster than a file for each. Git has the same threshold.
const MIN_OBJECTS_TO_PACK: usize = 100;
const MAX_PENDING_BYTES: usize = 16 << 20;
/// Packing takes memory for each object, however small.
const MAX_PENDING_OBJECTS: usize = 8192;

/// What a tree holds under a name.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::git) struct TreeEntry {
    pub mode: u32,
    pub id: Oid,
}

/// A change to one file of a tree.
pub(in crate::git) struct TreeEdit<'a> {
    pub path: &'a [u8],
    /// `None` removes the file.
    pub entry: Option<TreeEntry>,
}

/// The entries of one tree. A subtree's key ends in a slash, which is how git sorts it.
type TreeEntries = BTreeMap<Vec<u8>, TreeEntry>;

struct PendingObject {
    kind: ObjectType,
    data: Vec<u8>,
}

/// Collects new objects in memory. They are all on disk once [`Self::flush`] has returned.
pub(in crate::git) struct ObjectWriter<'a> {
    repo: &'a Repo,
    repository: &'a Repository,
    pending: Vec<PendingObject>,
    pending_bytes: usize,
}

impl<'a> ObjectWriter<'a> {
    /// Makes a writer, and configures the repository to sync every object that it writes.
    pub fn new(native: &'a NativeRepo) -> Result<Self> {
        // git2 can only add settings from a file.
        let dir = native.repo.fbatch_dir();
        let overrides = dir.join("config");
        if !fs::read(&overrides).is_ok_and(|content| content == CONFIG_OVERRIDES.as_bytes()) {
            dir::create_all(&dir).context("create", &dir)?;
            fs::write(&overrides, CONFIG_OVERRIDES).context("write", &overrides)?;
        }
        native
            .repository
            .config()?
            .add_file(&overrides, ConfigLevel::App, true)?;

        Ok(Self {
            repo: native.repo,
            repository: &native.repository,
            pending: Vec::new(),
            pending_bytes: 0,
        })
    }

    /// Adds an object, and returns its id.
    pub fn add(&mut self, kind: ObjectType, data: Vec<u8>) -> Result<Oid> {
        let id = Oid::hash_object(kind, &data)?;
        self.pending_bytes += data.len();
        self.pending.push(PendingObject { kind, data });

        if self.pending_bytes > MAX_PENDING_BYTES || self.pending.len() >= MAX_PENDING_OBJECTS {
            self.flush()?;
        }
        Ok(id)
    }

    /// Applies `edits`, which are sorted by path, to a commit's tree, or to nothing if `base` is
    /// `None`. Returns the new tree, or `None` if the edits change nothing.
    pub fn edit_root_tree(&mut self, base: Option<Oid>, edits: &[TreeEdit]) -> Result<Option<Oid>> {
        let mut tree = self.edit_tree(base, edits)?;
        // Unlike a subtree, the root stays when it is empty.
        if tree.is_none() && base.is_some() {
            tree = Some(self.add(ObjectType::Tree, Vec::new())?);
        }
        Ok(tree.filter(|&tree| Some(tree) != base))
    }

    /// Writes the pending objects to disk.
    pub fn flush(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.pending_bytes = 0;

        let disk = self.repository.odb()?;
        if pending.len() < MIN_OBJECTS_TO_PACK {
            for object in pending {
                disk.write(object.kind, &object.data)?;
            }
        } else {
            // With the disk behind this database, libgit2 would search it for each new object.
            let memory = Odb::new()?;
            memory.add_new_mempack_backend(1)?;

            self.repository.set_odb(&memory)?;
            let result = self.write_pack(&memory, pending);
            self.repository.set_odb(&disk)?;
            result?;
            disk.refresh()?;
        }

        crash::point("git objects written");
        Ok(())
    }

    fn write_pack(&self, memory: &Odb, objects: Vec<PendingObject>) -> Result<()> {
        let mut pack = self.repository.packbuilder()?;
        for object in objects {
            let id = memory.write(object.kind, &object.data)?;
            pack.insert_object(id, None)?;
        }

        // Git passes over a directory of this name, and removes it if a crash leaves it behind.
        let objects_dir = packs::objects_dir(self.repo);
        let dir = TempDir::with_prefix_in("tmp_objdir-fbatch-", &objects_dir)
            .context("create a folder in", &objects_dir)?;
        pack.write(dir.path(), 0)?;
        packs::install(self.repo, dir.path(), pack.name()?.unwrap_or_default())
    }

    /// Returns `base` with `edits` applied, or `None` if that is empty. Only the subtrees on the
    /// way to an edit are read.
    fn edit_tree(&mut self, base: Option<Oid>, edits: &[TreeEdit]) -> Result<Option<Oid>> {
        let mut entries = match base {
            Some(base) => self.read_tree(base)?,
            None => TreeEntries::new(),
        };

        let mut changed = false;
        for group in edits.chunk_by(|a, b| first_component(a.path) == first_component(b.path)) {
            let key = first_component(group[0].path);
            let new = if key.ends_with(b"/") {
                self.edit_subtree(entries.get(key).copied(), key, group)?
            } else {
                group[0].entry
            };
            let old = set_entry(&mut entries, key, new);
            changed |= old != new;
        }

        if entries.is_empty() {
            return Ok(None);
        }
        if !changed {
            return Ok(base);
        }
        self.add(ObjectType::Tree, encode_tree(&entries)).map(Some)
    }

    /// Applies `edits`, whose paths all start with `prefix`, to the subtree of that name.
    fn edit_subtree(
        &mut self,
        base: Option<TreeEntry>,
        prefix: &[u8],
        edits: &[TreeEdit],
    ) -> Result<Option<TreeEntry>> {
        let inner_edits: Vec<TreeEdit> = edits
            .iter()
            .map(|edit| TreeEdit {
                path: &edit.path[prefix.len()..],
                entry: edit.entry,
            })
            .collect();

        let tree = self.edit_tree(base.map(|entry| entry.id), &inner_edits)?;
        Ok(tree.map(|id| TreeEntry {
            mode: file_mode::TREE,
            id,
        }))
    }

    fn read_tree(&self, id: Oid) -> Result<TreeEntries> {
        let mut entries = TreeEntries::new();
        for entry in &self.repository.find_tree(id)? {
            let mut key = entry.name_bytes().to_vec();
            if entry.kind() == Some(ObjectType::Tree) {
                key.push(b'/');
            }
            let mode = entry.filemode_raw().cast_unsigned();
            entries.insert(
                key,
                TreeEntry {
                    mode,
                    id: entry.id(),
                },
            );
        }
        Ok(entries)
    }
}

/// The start of `path`, up to and including the first slash.
fn first_component(path: &[u8]) -> &[u8] {
    path.split_inclusive(|&byte| byte == b'/')
        .next()
        .unwrap_or(path)
}

/// Sets or removes an entry, and returns the old one. A file replaces a subtree of the same name,
/// and a subtree replaces a file.
fn set_entry(entries: &mut TreeEntries, key: &[u8], new: Option<TreeEntry>) -> Option<TreeEntry> {
    let Some(new) = new else {
        return entries.remove(key);
    };

    match key.strip_suffix(b"/") {
        Some(file_key) => entries.remove(file_key),
        None => entries.remove(&[key, b"/"].concat()),
    };
    entries.insert(key.to_vec(), new)
}

/// The content of a tree object: `<octal mode> <name> NUL <binary id>` for each entry.
fn encode_tree(entries: &TreeEntries) -> Vec<u8> {
    let mut data = Vec::new();
    for (key, entry) in entries {
        data.extend_from_slice(format!("{:o} ", entry.mode).as_bytes());
        data.extend_from_slice(key.strip_suffix(b"/").unwrap_or(key));
        data.push(0);
        data.extend_from_slice(entry.id.as_bytes());
    }
    data
}
