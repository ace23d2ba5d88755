//! Replaces files that only fbatch edits and that it can generate again.
//!
//! The writes are atomic, so no reader sees half a file, but they are not synced.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use super::atomic::AtomicWrite;
use super::{dir, state_dir};
use crate::base::error::{IfFound, IoContext, Result};

/// The directory in the state directory that keeps unfinished files out of `git status`.
pub const TEMP_DIR: &str = "tmp";

/// Replaces `path`, unless it holds `bytes` already. Returns whether it changed.
pub fn write(state_dir: &Path, path: &Path, bytes: &[u8]) -> Result<bool> {
    if has_content(path, bytes) {
        return Ok(false);
    }

    // The directories nearly always exist, so they are checked only after a failure.
    if write_once(state_dir, path, bytes).if_found()?.is_none() {
        state_dir::retry_if_deleted(|| {
            prepare_temp_dir(state_dir)?;
            let parent = dir::parent(path);
            dir::create_all(parent).context("create", parent)?;
            write_once(state_dir, path, bytes)
        })?;
    }
    Ok(true)
}

/// Replaces a file in the state directory that is too large to build in memory first.
pub fn stream(
    state_dir: &Path,
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let temp_dir = prepare_temp_dir(state_dir)?;
    AtomicWrite::new(path)
        .temp_dir(&temp_dir)
        .private()
        .write_with(fill)
        .context("write", path)?;
    Ok(())
}

/// Creates [`TEMP_DIR`] if it is missing, and returns its path.
pub fn prepare_temp_dir(state_dir: &Path) -> Result<PathBuf> {
    let temp_dir = state_dir.join(TEMP_DIR);
    state_dir::prepare(state_dir)?;
    dir::create_private(&temp_dir)?;
    Ok(temp_dir)
}

/// A file that cannot be read counts as different, and so is replaced.
fn has_content(path: &Path, bytes: &[u8]) -> bool {
    let same_length = fs::symlink_metadata(path)
        .is_ok_and(|old| old.is_file() && old.len() == bytes.len() as u64);
    same_length && fs::read(path).is_ok_and(|old| old == bytes)
}

fn write_once(state_dir: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    let temp_dir = state_dir.join(TEMP_DIR);
    let result = match AtomicWrite::new(path).temp_dir(&temp_dir).write(bytes) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            AtomicWrite::new(path).write(bytes)
        }
        result => result,
    };
    result.context("write", path)
}
