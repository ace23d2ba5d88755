//! What fbatch has lately appended to an archive, and the state in which it left that file.
//!
//! Both are in the state directory, where a checkout, a stash or a reset does not reach.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::error::{IfFound, IoContext, Result};
use crate::base::text;
use crate::fs::stamp::FileStamp;
use crate::fs::{dir, replace};
use crate::model::project::Project;
use crate::report::markdown::ArchiveEntry;

const DIR: &str = "archives";
/// A full journal takes the place of the one before it, so at least this much is remembered.
const MAX_BYTES: u64 = 4 << 20;

/// An archive as fbatch last saw it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct KnownState {
    /// `None` if there was no such file.
    pub stamp: Option<FileStamp>,
    /// It is text in an encoding other than UTF-8, which a plain append would garble.
    pub has_other_encoding: bool,
}

/// An entry that was appended.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct JournalEntry {
    pub at: Timestamp,
    pub signature: String,
    pub text: String,
}

impl JournalEntry {
    pub fn to_archive_entry(&self) -> ArchiveEntry {
        ArchiveEntry {
            text: self.text.clone(),
            signature: self.signature.clone(),
            may_be_written: true,
            was_archived: true,
        }
    }
}

/// The journal of one archive. Its user must hold the records lock.
pub(super) struct ArchiveJournal {
    state_dir: PathBuf,
    state_file: PathBuf,
    newer: PathBuf,
    older: PathBuf,
}

impl ArchiveJournal {
    pub fn new(project: &Project, archive: &str) -> Self {
        let state_dir = project.state_dir();
        let stem = state_dir.join(DIR).join(text::digest(&[archive]));
        Self {
            state_file: stem.with_extension("json"),
            newer: stem.with_extension("jsonl"),
            older: stem.with_extension("old.jsonl"),
            state_dir,
        }
    }

    /// A state that is missing or damaged costs only a closer look at the archive.
    pub fn known_state(&self) -> Option<KnownState> {
        serde_json::from_slice(&fs::read(&self.state_file).ok()?).ok()
    }

    pub fn set_known_state(&self, state: KnownState) -> Result<()> {
        let json = serde_json::to_vec(&state).context("write", &self.state_file)?;
        replace::write(&self.state_dir, &self.state_file, &json)?;
        Ok(())
    }

    /// The entries, oldest first and each once.
    pub fn entries(&self) -> Result<Vec<JournalEntry>> {
        let mut entries: Vec<JournalEntry> = Vec::new();
        for path in [&self.older, &self.newer] {
            let bytes = fs::read(path).if_found().context("read", path)?;
            let bytes = bytes.unwrap_or_default();
            // A line that a crash has cut is written again when its step is repeated.
            let lines = bytes.split(|byte| *byte == b'\n');
            entries.extend(lines.filter_map(|line| serde_json::from_slice(line).ok()));
        }

        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry.signature.clone()));
        Ok(entries)
    }

    pub fn add(&self, entries: &[ArchiveEntry]) -> Result<()> {
        let path = &self.newer;
        if fs::metadata(path).is_ok_and(|file| file.len() > MAX_BYTES) {
            fs::rename(path, &self.older).context("rename", path)?;
        }

        let entries: Vec<JournalEntry> = entries
            .iter()
            .map(|entry| JournalEntry {
                at: Timestamp::now(),
                signature: entry.signature.clone(),
                text: entry.text.clone(),
            })
            .collect();
        let lines = self.to_lines(&entries)?;

        dir::create_private(dir::parent(path))?;
        let file = File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(&lines))
            .context("append to", path)
    }

    /// Forgets all but `entries`.
    pub fn keep_only(&self, entries: &[JournalEntry]) -> Result<()> {
        replace::write(&self.state_dir, &self.newer, &self.to_lines(entries)?)?;
        dir::remove_file(&self.older)
    }

    /// Each line starts with its line break, so that a cut one cannot spoil the next.
    fn to_lines(&self, entries: &[JournalEntry]) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        for entry in entries {
            lines.push(b'\n');
            serde_json::to_writer(&mut lines, entry).context("write", &self.newer)?;
        }
        Ok(lines)
    }
}
