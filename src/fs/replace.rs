//! Writes a file that only fbatch edits and that it can make again, so that no reader sees half of it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::lock;
use crate::base::error::{IoContext, Result};

/// Where unfinished files wait, out of sight of `git status`.
pub const TEMP_DIR: &str = "tmp";

/// Replaces `path`, unless it holds `bytes` already. Returns whether it changed.
pub fn write(state: &Path, path: &Path, bytes: &[u8]) -> Result<bool> {
    let same_length = fs::symlink_metadata(path)
        .is_ok_and(|old| old.is_file() && old.len() == bytes.len() as u64);
    if same_length && fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(false);
    }
    let scratch = state.join(TEMP_DIR);
    let folder = path.parent().unwrap_or(path);
    let put = || match through(&scratch, path, bytes) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => through(folder, path, bytes),
        done => done,
    };
    match put() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => lock::retry_if_deleted(|| {
            lock::prepare_state(state)?;
            lock::private_folder(&scratch)?;
            fs::create_dir_all(folder).context("create", folder)?;
            put().context("write", path)
        })?,
        done => done.context("write", path)?,
    }
    Ok(true)
}

fn through(scratch: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(scratch)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// Replaces a file in the state folder that is too large to make in memory first.
pub fn stream(
    state: &Path,
    path: &Path,
    fill: impl FnOnce(&mut io::BufWriter<&fs::File>) -> io::Result<()>,
) -> Result<()> {
    let scratch = state.join(TEMP_DIR);
    lock::prepare_state(state)?;
    lock::private_folder(&scratch)?;
    let write = || {
        let file = tempfile::NamedTempFile::new_in(&scratch)?;
        let mut writer = io::BufWriter::new(file.as_file());
        fill(&mut writer)?;
        writer.into_inner()?;
        io::Result::Ok(file.persist(path)?)
    };
    write().map(drop).context("write", path)
}
