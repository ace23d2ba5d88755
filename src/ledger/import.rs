//! Tells the ledger of the items that `completed.md` holds and that it has not seen complete.
//!
//! Another clone may have done them, or the state directory may have been deleted. An archive
//! usually only grows, so each is read on from where it was last read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::encoding;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::fs::atomic::AtomicWrite;
use crate::fs::{dir, fingerprint};
use crate::model::history::History;
use crate::model::layout::{self, COMPLETED_FILE};
use crate::model::project::Project;
use crate::model::stored::Event;
use crate::source::copy_names;
use crate::source::inbox::{self, ArchivedItem};

/// Holds the cursors, in the state directory. It is a cache.
const FILE_NAME: &str = "imported.json";
/// How much of the text before a cursor must be unchanged. That is several entries, with their
/// keys and times.
const COMPARED_BYTES: u64 = 2048;
/// Less than this is cheaper to read again than to write new cursors for.
const MIN_UNSAVED_BYTES: u64 = 16 * 1024;
const ENTRY_END: &[u8] = b"-->";

/// How far an archive has been imported.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Cursor {
    offset: u64,
    /// A digest of the [`COMPARED_BYTES`] before it.
    digest: String,
}

/// What the archives of completed items hold that a history lacks.
pub struct Import {
    items: Vec<ArchivedItem>,
    /// By file name.
    cursors: BTreeMap<String, Cursor>,
    advanced_bytes: u64,
}

/// The events that a new ledger starts with. Fails if `completed.md` exists and cannot be read.
pub fn first_events(project: &Project) -> Result<Vec<Event>> {
    let import = Import::from_cursors(project, &History::default(), &BTreeMap::new())?;
    Ok(import.events())
}

impl Import {
    /// Reads what has been added to the archives, and the whole of any that has changed otherwise.
    pub fn read(project: &Project, history: &History) -> Result<Self> {
        let saved = fs::read(project.state_dir().join(FILE_NAME)).unwrap_or_default();
        // Without cursors, everything is read.
        let cursors = serde_json::from_slice(&saved).unwrap_or_default();
        Self::from_cursors(project, history, &cursors)
    }

    fn from_cursors(
        project: &Project,
        history: &History,
        cursors: &BTreeMap<String, Cursor>,
    ) -> Result<Self> {
        let mut import = Self {
            items: Vec::new(),
            cursors: BTreeMap::new(),
            advanced_bytes: 0,
        };

        for name in archive_names(project)? {
            let path = project.path(&project.inbox_sibling(&name));
            let cursor = cursors.get(&name).cloned().unwrap_or_default();
            let Some(unread) = read_on(&path, cursor).if_found().context("read", &path)? else {
                continue;
            };

            let items = inbox::archived_items(&unread.text, |key| history.lacks_import(key));
            import.items.extend(items);
            import.advanced_bytes += unread.advanced_bytes;
            import.cursors.insert(name, unread.cursor);
        }
        Ok(import)
    }

    /// The events that record the items. There are none if nothing is new.
    pub fn events(&self) -> Vec<Event> {
        if self.items.is_empty() {
            return Vec::new();
        }

        let items = || self.items.iter();
        vec![Event::Imported {
            keys: items().map(|item| item.key.clone()).collect(),
            ids: items()
                .filter_map(|item| Some((item.key.clone(), item.id.clone()?)))
                .collect(),
            entries: items()
                .map(|item| (item.key.clone(), item.entry.clone()))
                .collect(),
        }]
    }

    /// Spares the next import what this one has read. Call it once the events are durable.
    pub fn save_cursors(&self, project: &Project) {
        if self.advanced_bytes < MIN_UNSAVED_BYTES {
            return;
        }

        // After a failure, the same text is only read again.
        let path = project.state_dir().join(FILE_NAME);
        serde_json::to_vec(&self.cursors)
            .map_err(io::Error::from)
            .and_then(|json| AtomicWrite::new(&path).write(&json))
            .context("write", &path)
            .log_debug();
    }
}

/// The names of `completed.md`, of its conflict copies, and of the full archives before it.
fn archive_names(project: &Project) -> Result<Vec<String>> {
    let completed = project.path(&project.completed_file());
    let folder = dir::parent(&completed);
    if !folder.is_dir() {
        return Ok(Vec::new());
    }

    let mut names = dir::names(folder)?;
    names.retain(|name| {
        name == COMPLETED_FILE
            || layout::is_rolled_archive(COMPLETED_FILE, name)
            || copy_names::is_certain_copy_of(COMPLETED_FILE, name) && folder.join(name).is_file()
    });
    Ok(names)
}

/// The part of an archive that has not been imported.
struct Unread {
    text: String,
    /// After the last whole entry.
    cursor: Cursor,
    advanced_bytes: u64,
}

/// Reads an archive from `cursor`, or from its start if the text before the cursor has changed.
fn read_on(path: &Path, cursor: Cursor) -> io::Result<Unread> {
    // Opening a pipe might never return.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }

    let mut file = File::open(path)?;
    let is_unchanged = digest_before(&mut file, cursor.offset)? == cursor.digest;
    let start = if is_unchanged { cursor.offset } else { 0 };

    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.read_to_end(&mut bytes)?;

    // UTF-16 has no such bytes, so it is always read from its start.
    let advanced_bytes = bytes
        .windows(ENTRY_END.len())
        .rposition(|window| window == ENTRY_END)
        .map_or(0, |at| (at + ENTRY_END.len()) as u64);
    let offset = start + advanced_bytes;

    Ok(Unread {
        text: encoding::decode_lossy(&bytes),
        cursor: Cursor {
            offset,
            digest: digest_before(&mut file, offset)?,
        },
        advanced_bytes,
    })
}

fn digest_before(file: &mut File, offset: u64) -> io::Result<String> {
    let start = offset.saturating_sub(COMPARED_BYTES);
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(offset - start).read_to_end(&mut bytes)?;
    Ok(fingerprint::of_bytes(&bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_appended_is_read_until_the_text_before_it_changes() {
        let temp = tempfile::tempdir().unwrap();
        let path = temp.path().join(COMPLETED_FILE);
        let read = |text: &str, cursor: &Cursor| {
            fs::write(&path, text).unwrap();
            read_on(&path, cursor.clone()).unwrap()
        };

        let cursor = read("one -->\nhalf", &Cursor::default()).cursor;

        assert_eq!(read("one -->\nhalf -->", &cursor).text, "\nhalf -->");
        assert_eq!(read("two -->\none -->", &cursor).text, "two -->\none -->");
        assert_eq!(read("-->", &cursor).text, "-->");
    }
}
