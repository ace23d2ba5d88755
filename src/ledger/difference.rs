//! Compares a deleted ledger with the one that has taken its place, so that no record is lost.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use super::file::LedgerFile;
use crate::base::error::Result;

/// What must be appended to the current ledger, and what that does to positions.
pub struct Difference {
    /// The lines that only the deleted ledger has.
    pub missing_lines: Vec<u8>,
    /// Whether any line of the deleted ledger is at another position once those are appended.
    pub moves_records: bool,
}

impl Difference {
    /// Compares the two by hashes of their lines, so that neither is held in memory.
    pub fn between(deleted: &LedgerFile, current: &LedgerFile) -> Result<Self> {
        let hasher = RandomState::new();
        let mut lines = HashSet::new();
        let mut lines_with_position = HashSet::new();
        let current_length = current.for_each_line(0, |line, end| {
            lines.insert(hasher.hash_one(line));
            lines_with_position.insert(hasher.hash_one((line, end)));
        })?;

        let mut missing_lines = Vec::new();
        let mut moves_records = false;
        deleted.for_each_line(0, |line, end| {
            if lines.contains(&hasher.hash_one(line)) {
                moves_records |= !lines_with_position.contains(&hasher.hash_one((line, end)));
            } else {
                missing_lines.extend_from_slice(line);
                moves_records |= current_length + missing_lines.len() as u64 != end;
            }
        })?;

        Ok(Self {
            missing_lines,
            moves_records,
        })
    }
}
