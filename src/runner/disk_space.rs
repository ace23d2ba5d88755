//! Checks that the disk can take a runner's writes.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use super::POLL_INTERVAL;
use crate::base::error::{Error, IfFound, IoContext, LogErr, Result};
use crate::base::poll;
use crate::fs::state_dir;
use crate::model::layout::LOGS_DIR;
use crate::model::project::Project;
use crate::sys;

/// Enough for a new ledger and the first pages.
const PROBE_BYTES: usize = 64 * 1024;
const BYTES_PER_MB: u64 = 1024 * 1024;

/// Tries a write, and returns the error if the disk is full or read-only.
///
/// Any other error is left to the step that it holds up, which can say more about it.
pub fn write_error(project: &Project) -> Option<Error> {
    write_probe(&project.state_dir())
        .err()
        .filter(Error::is_disk_unwritable)
}

/// Blocks until [`write_error`] finds nothing.
pub fn wait_until_writable(project: &Project) {
    poll::until(Duration::MAX, POLL_INTERVAL, || {
        write_error(project).is_none()
    });
}

fn write_probe(dir: &Path) -> Result<()> {
    state_dir::prepare(dir)?;
    tempfile::tempfile_in(dir)
        .and_then(|mut file| file.write_all(&[1; PROBE_BYTES]))
        .context("write to", dir)
}

/// Returns a message for the user if less than `disk.min_free_mb` is free.
pub fn shortage(project: &Project) -> Option<String> {
    // Not every file system can say, and that must not hold up work.
    let free_mb = sys::files::available_space(&project.root).log_debug()? / BYTES_PER_MB;
    let min_mb = project.config.disk.min_free_mb;
    if free_mb >= min_mb {
        return None;
    }

    Some(format!(
        "the disk has only {free_mb} MB free, and `disk.min_free_mb` is {min_mb}; free some space"
    ))
}

/// Returns an error if an attempt could not create its folder or its log, as after a run under
/// `sudo`. `run` is the open run, if there is one.
pub fn unwritable_folder(project: &Project, run: Option<&str>) -> Option<Error> {
    let run = run.unwrap_or_default();
    let logs_dir = project.state_dir().join(LOGS_DIR).join(run);

    [project.path(&project.run_dir(run)), logs_dir]
        .iter()
        .find_map(|dir| {
            let existing = dir.ancestors().find(|dir| dir.symlink_metadata().is_ok())?;
            let checked = sys::files::check_writable(existing).if_found();
            checked.context("write in", existing).err()
        })
}
