//! Remembers the lines that fbatch has written into the summary, to tell the user's from them.

use std::collections::HashSet;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::base::error::{IoContext, Result};
use crate::fs::{replace, state_dir};
use crate::report::preserve_edits;

/// In the state directory: a sequence of little-endian fingerprints, oldest first.
const FILE_NAME: &str = "summary.lines";
const FINGERPRINT_BYTES: u64 = size_of::<u64>() as u64;
/// When the file grows past this, only the newest half of this size is kept.
const MAX_FILE_BYTES: u64 = 200_000 * FINGERPRINT_BYTES;

/// The fingerprints of generated lines, backed by a file that every process adds to.
#[derive(Default)]
pub(super) struct GeneratedLines {
    fingerprints: HashSet<u64>,
    /// How much of the file `fingerprints` covers.
    bytes_read: u64,
}

impl GeneratedLines {
    pub fn fingerprints(&self) -> &HashSet<u64> {
        &self.fingerprints
    }

    /// Reads what other processes have added.
    pub fn refresh(&mut self, state_dir: &Path) -> Result<()> {
        self.add_page(state_dir, "")
    }

    /// Reads what other processes have added, and adds the lines of `page`.
    pub fn add_page(&mut self, state_dir: &Path, page: &str) -> Result<()> {
        let path = state_dir.join(FILE_NAME);
        let mut file = state_dir::open_file(state_dir, FILE_NAME)?;
        // A crash may have left part of a fingerprint, which is then overwritten.
        let length = file.metadata().context("read", &path)?.len();
        let length = length - length % FINGERPRINT_BYTES;

        let is_too_long = length > MAX_FILE_BYTES;
        let start = if is_too_long {
            length - MAX_FILE_BYTES / 2
        } else if length < self.bytes_read {
            0
        } else {
            self.bytes_read
        };
        let mut bytes = vec![0; (length - start) as usize];
        file.seek(SeekFrom::Start(start)).context("read", &path)?;
        file.read_exact(&mut bytes).context("read", &path)?;

        if is_too_long {
            replace::write(state_dir, &path, &bytes)?;
            *self = Self::default();
            return self.add_page(state_dir, page);
        }

        let (stored, _) = bytes.as_chunks();
        self.fingerprints
            .extend(stored.iter().copied().map(u64::from_le_bytes));

        let mut candidates = Vec::new();
        if length == 0 {
            // The file was deleted, so what this process knows goes back into it.
            candidates.extend(self.fingerprints.drain());
        }
        candidates.extend(preserve_edits::fingerprints(page));

        let mut new_bytes = Vec::new();
        for fingerprint in candidates {
            if self.fingerprints.insert(fingerprint) {
                new_bytes.extend(fingerprint.to_le_bytes());
            }
        }
        if let Err(error) = file.write_all(&new_bytes) {
            *self = Self::default();
            return Err(error).context("write", &path);
        }

        self.bytes_read = length + new_bytes.len() as u64;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const PAGE: &str = "# One completed\n\nA line\n";

    fn knows_page(lines: &GeneratedLines) -> bool {
        preserve_edits::fingerprints(PAGE)
            .iter()
            .all(|line| lines.fingerprints().contains(line))
    }

    #[test]
    fn lines_reach_other_processes_even_after_the_file_is_deleted() {
        let dir = tempfile::tempdir().unwrap();
        let mut writer = GeneratedLines::default();
        writer.add_page(dir.path(), PAGE).unwrap();

        fs::remove_file(dir.path().join(FILE_NAME)).unwrap();
        writer.refresh(dir.path()).unwrap();

        let mut reader = GeneratedLines::default();
        reader.refresh(dir.path()).unwrap();
        assert!(knows_page(&reader));
    }

    #[test]
    fn a_file_over_the_limit_keeps_its_newest_half() {
        let dir = tempfile::tempdir().unwrap();
        let newest = MAX_FILE_BYTES / FINGERPRINT_BYTES + 1;
        let bytes: Vec<u8> = (1..=newest).flat_map(u64::to_le_bytes).collect();
        fs::write(dir.path().join(FILE_NAME), bytes).unwrap();

        let mut lines = GeneratedLines::default();
        lines.add_page(dir.path(), PAGE).unwrap();

        assert!(!lines.fingerprints().contains(&1));
        assert!(lines.fingerprints().contains(&newest));
        assert!(knows_page(&lines));
    }
}
