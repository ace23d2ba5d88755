//! Remembers the ways in which a worker's check has failed since it last passed.
//!
//! Supervisors share this through a file, so that items which fail at the same time are counted at
//! once.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::test_runs::BASE_RESULTS_DIR;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::fs::lock::FileLock;
use crate::fs::{dir, replace};
use crate::model::stored::Key;

const MAX_FAILURES: usize = 256;
const FAILURES_FILE: &str = "failures.json";
const FAILURES_LOCK: &str = "base-checks.lock";

/// One way in which a check has failed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KnownFailure {
    worker: String,
    fingerprint: String,
    /// A few of the items that have failed so.
    pub items: BTreeSet<Key>,
    /// A base that does not fail so.
    pub clean_base: Option<String>,
    /// A base that does.
    pub red_base: Option<String>,
}

/// The known failures of one worker.
pub struct CheckFailures<'a> {
    pub state_dir: &'a Path,
    pub worker: &'a str,
}

impl CheckFailures<'_> {
    /// Changes what is known of the failures with these fingerprints, and returns that.
    pub fn update(
        &self,
        fingerprints: &BTreeSet<String>,
        change: impl Fn(&mut KnownFailure),
    ) -> Result<Vec<KnownFailure>> {
        let _lock = FileLock::wait(self.state_dir, FAILURES_LOCK)?;
        let mut others = self.read()?;

        let mut updated = Vec::new();
        for fingerprint in fingerprints {
            let index = others
                .iter()
                .position(|known| known.worker == self.worker && known.fingerprint == *fingerprint);
            let mut known = match index {
                Some(index) => others.remove(index),
                None => KnownFailure {
                    worker: self.worker.to_owned(),
                    fingerprint: fingerprint.clone(),
                    ..KnownFailure::default()
                },
            };
            change(&mut known);
            updated.push(known);
        }

        self.write(updated.iter().chain(&others).take(MAX_FAILURES).collect())?;
        Ok(updated)
    }

    /// Starts every count of items again.
    pub fn clear_counts(&self) -> Result<()> {
        let is_counted =
            |known: &KnownFailure| known.worker == self.worker && !known.items.is_empty();
        // Most checks pass, and then take no lock.
        if !self.read()?.iter().any(is_counted) {
            return Ok(());
        }

        let _lock = FileLock::wait(self.state_dir, FAILURES_LOCK)?;
        let mut failures = self.read()?;
        for known in failures.iter_mut().filter(|known| is_counted(known)) {
            known.items.clear();
        }
        self.write(failures.iter().collect())
    }

    fn read(&self) -> Result<Vec<KnownFailure>> {
        let path = self.path();
        let bytes = fs::read(&path).if_found().context("read", &path)?;
        // A file that cannot be parsed costs no more than counting again.
        let failures = bytes.and_then(|bytes| serde_json::from_slice(&bytes).log_debug());
        Ok(failures.unwrap_or_default())
    }

    fn write(&self, failures: Vec<&KnownFailure>) -> Result<()> {
        let path = self.path();
        dir::create_private(dir::parent(&path))?;
        let json = serde_json::json!(failures).to_string();
        replace::write(self.state_dir, &path, json.as_bytes())?;
        Ok(())
    }

    fn path(&self) -> PathBuf {
        self.state_dir.join(BASE_RESULTS_DIR).join(FAILURES_FILE)
    }
}
