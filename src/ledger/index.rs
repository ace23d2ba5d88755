//! The index: a saved [`History`], which spares a process from reading the old records again.
//!
//! It is only a cache. One that is missing, unreadable or not known to be valid is ignored.

use std::fs;

use serde::{Deserialize, Serialize};

use super::file::LedgerFile;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::fs::{dir, replace};
use crate::model::history::History;

const FILE_NAME: &str = "index.json";
/// Raise this whenever [`History`], the set of events or the way that they are applied changes.
const FORMAT: u32 = 16;
const PROGRAM_VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
struct Index<H> {
    format: u32,
    /// The version of fbatch that wrote it. Another version's index may cover records that this
    /// one cannot read, and would hide them.
    written_by: String,
    /// The header of the ledger that it summarizes.
    ledger: String,
    history: H,
}

/// How much an index holds.
#[derive(Clone, Copy, Default)]
pub struct IndexExtent {
    /// The position up to which it covers the ledger.
    pub position: u64,
    /// How many jobs it has in full.
    pub jobs: usize,
}

impl IndexExtent {
    pub fn of(history: &History) -> Self {
        Self {
            position: history.position,
            jobs: history.jobs().count(),
        }
    }
}

/// Loads the indexed history of `ledger`, or an empty history if there is no valid index.
pub fn load(ledger: &LedgerFile) -> History {
    match read(ledger).if_found().log_debug() {
        Some(Some(index)) if is_valid(&index, ledger) => index.history,
        _ => History::default(),
    }
}

/// Saves `history` as the index of `ledger`.
pub fn save(ledger: &LedgerFile, history: &History) -> Result<()> {
    // An index must never be ahead of the ledger on the disk.
    ledger.sync()?;

    let index = Index {
        format: FORMAT,
        written_by: PROGRAM_VERSION.to_owned(),
        ledger: ledger.header().to_owned(),
        history,
    };
    let state_dir = ledger.state_dir();
    replace::stream(state_dir, &state_dir.join(FILE_NAME), |writer| {
        Ok(serde_json::to_writer(writer, &index)?)
    })
}

/// Removes the index, whose positions are wrong once records have moved.
pub fn remove(ledger: &LedgerFile) -> Result<()> {
    dir::remove_file(&ledger.state_dir().join(FILE_NAME))
}

fn read(ledger: &LedgerFile) -> Result<Index<History>> {
    let path = ledger.state_dir().join(FILE_NAME);
    let bytes = fs::read(&path).context("read", &path)?;
    serde_json::from_slice(&bytes).context("read", &path)
}

fn is_valid(index: &Index<History>, ledger: &LedgerFile) -> bool {
    index.format == FORMAT
        && index.written_by == PROGRAM_VERSION
        && index.ledger == ledger.header()
        && ledger
            .len()
            .is_ok_and(|length| index.history.position <= length)
}
