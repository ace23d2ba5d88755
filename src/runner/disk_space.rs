//! A runner starts only on a disk that takes its writes. `watch` waits for that; `run` leaves the work for later.

use std::io::Write;

use super::POLL;
use crate::base::error::{IoContext, Result};
use crate::fs::lock;
use crate::model::project::Project;

/// Call it before signals are caught, so that Ctrl-C ends the wait.
pub fn find(project: &Project, wait: bool) -> bool {
    let mut told = false;
    while let Some(error) = probe(project)
        .err()
        .filter(|error| error.is_disk_unwritable())
    {
        if !std::mem::replace(&mut told, true) {
            tracing::error!("no work starts: {error}");
        }
        if !wait {
            return false;
        }
        std::thread::sleep(POLL);
    }
    true
}

fn probe(project: &Project) -> Result<()> {
    let state = project.state_dir();
    lock::prepare_state(&state)?;
    // Enough for a new ledger and the first pages.
    tempfile::tempfile_in(&state)
        .and_then(|mut file| file.write_all(&[1; 1 << 16]))
        .context("write to", &state)
}
