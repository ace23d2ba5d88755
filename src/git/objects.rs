//! New blobs and trees. Each reaches the disk whole or not at all, and before anything refers to it.

use std::collections::BTreeMap;
use std::path::Path;

use git2::{ObjectType, Odb, Oid, Repository};

use super::Name;
use crate::base::error::Result;
use crate::sys::crash;

/// From this many objects on, one pack is quicker than a file for each. Git draws the same line.
const PACK_FROM: usize = 100;
/// How much waits in memory before it is written.
const HELD_BYTES: usize = 16 << 20;
/// Packing takes memory for each object, however small.
const HELD_OBJECTS: usize = 8192;
const FOLDER: u32 = 0o040_000;

/// A file's new mode and content, or `None` to remove it.
pub type Edit<'a> = (&'a [u8], Option<(u32, Oid)>);

pub struct Objects<'a> {
    repository: &'a Repository,
    waiting: Vec<(ObjectType, Vec<u8>)>,
    bytes: usize,
}

impl<'a> Objects<'a> {
    pub fn new(repository: &'a Repository) -> Self {
        Self {
            repository,
            waiting: Vec::new(),
            bytes: 0,
        }
    }

    pub fn add(&mut self, kind: ObjectType, data: Vec<u8>) -> Result<Oid> {
        let id = Oid::hash_object(kind, &data)?;
        self.bytes += data.len();
        self.waiting.push((kind, data));
        if self.bytes > HELD_BYTES || self.waiting.len() >= HELD_OBJECTS {
            self.flush()?;
        }
        Ok(id)
    }

    /// The tree `base` with `edits`, which are sorted by name. `None` if it is empty. Only the folders on the way to
    /// an edit are read.
    pub fn edit_tree(&mut self, base: Option<Oid>, edits: &[Edit]) -> Result<Option<Oid>> {
        // Git sorts a folder as if its name ended in a slash, so that is its key.
        let mut entries: BTreeMap<Name, (u32, Oid)> = BTreeMap::new();
        if let Some(base) = base {
            for entry in &self.repository.find_tree(base)? {
                let slash: &[u8] = if entry.kind() == Some(ObjectType::Tree) {
                    b"/"
                } else {
                    b""
                };
                entries.insert(
                    [entry.name_bytes(), slash].concat(),
                    (entry.filemode_raw().cast_unsigned(), entry.id()),
                );
            }
        }
        let mut changed = false;
        for group in edits.chunk_by(|a, b| first_part(a.0) == first_part(b.0)) {
            let key = first_part(group[0].0);
            let (new, rival) = if let Some(bare) = key.strip_suffix(b"/") {
                let inner: Vec<Edit> = group
                    .iter()
                    .map(|&(name, edit)| (&name[key.len()..], edit))
                    .collect();
                let tree = self.edit_tree(entries.get(key).map(|&(_, id)| id), &inner)?;
                (tree.map(|id| (FOLDER, id)), bare.to_vec())
            } else {
                (group[0].1, [key, b"/"].concat())
            };
            let old = match new {
                Some(new) => {
                    entries.remove(&rival);
                    entries.insert(key.to_vec(), new)
                }
                None => entries.remove(key),
            };
            changed |= old != new;
        }
        if entries.is_empty() || !changed {
            return Ok(base.filter(|_| !entries.is_empty()));
        }
        let mut data = Vec::new();
        for (key, (mode, id)) in &entries {
            for part in [
                format!("{mode:o} ").as_bytes(),
                key.strip_suffix(b"/").unwrap_or(key),
                b"\0",
                id.as_bytes(),
            ] {
                data.extend_from_slice(part);
            }
        }
        self.add(ObjectType::Tree, data).map(Some)
    }

    pub fn flush(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        self.bytes = 0;
        let disk = self.repository.odb()?;
        if waiting.len() < PACK_FROM {
            for (kind, data) in waiting {
                disk.write(kind, &data)?;
            }
        } else {
            // A store with nothing behind it, or libgit2 would search the disk for each object before taking it.
            let memory = Odb::new()?;
            memory.add_new_mempack_backend(1)?;
            self.repository.set_odb(&memory)?;
            let packed = self.pack(
                &memory,
                waiting,
                &self.repository.commondir().join("objects/pack"),
            );
            self.repository.set_odb(&disk)?;
            packed?;
            disk.refresh()?;
        }
        crash::point("git objects written");
        Ok(())
    }

    fn pack(&self, memory: &Odb, objects: Vec<(ObjectType, Vec<u8>)>, folder: &Path) -> Result<()> {
        let mut pack = self.repository.packbuilder()?;
        for (kind, data) in objects {
            pack.insert_object(memory.write(kind, &data)?, None)?;
        }
        let _ = std::fs::create_dir(folder);
        Ok(pack.write(folder, 0)?)
    }
}

/// Up to and including the first slash.
fn first_part(name: &[u8]) -> &[u8] {
    name.split_inclusive(|&byte| byte == b'/')
        .next()
        .unwrap_or(name)
}
