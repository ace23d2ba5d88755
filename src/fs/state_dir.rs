//! The state directory, `.fbatch/`.
//!
//! A worker may delete it at any time, with `git clean` for example, so whatever writes there
//! creates it again on demand.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::thread;
use std::time::Duration;

use super::{dir, project_dir};
use crate::base::error::{IfFound, IoContext, Result};
use crate::sys::permissions;

const MAX_RETRIES: usize = 100;
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// Creates the state directory, private and ignored by git, if it is missing.
pub fn prepare(state_dir: &Path) -> Result<()> {
    project_dir::check(state_dir).context("write in", state_dir)?;
    let gitignore = state_dir.join(".gitignore");
    if fs::metadata(&gitignore).is_ok_and(|metadata| metadata.len() > 0) {
        return Ok(());
    }

    project_dir::wait_for_deletion();
    dir::create_private(state_dir)?;
    fs::set_permissions(state_dir, permissions::private_dir()).context("protect", state_dir)?;
    fs::write(&gitignore, "*\n").context("write", &gitignore)
}

/// Opens or creates `relative` in the state directory, and creates any missing directories.
pub fn open_file(state_dir: &Path, relative: impl AsRef<Path>) -> Result<File> {
    let path = state_dir.join(relative);
    project_dir::check(&path).context("open", &path)?;
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);

    if let Some(file) = options.open(&path).if_found().context("open", &path)? {
        return Ok(file);
    }
    retry_if_deleted(|| {
        prepare(state_dir)?;
        dir::create_private(dir::parent(&path))?;
        options.open(&path).context("open", &path)
    })
}

/// Retries `step` while a recursive deletion, still in progress, removes what it has just created.
pub fn retry_if_deleted<T>(mut step: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..MAX_RETRIES {
        match step() {
            // `AlreadyExists` comes from a directory that is created and deleted in one instant.
            Err(error)
                if matches!(
                    error.io_kind(),
                    Some(ErrorKind::NotFound | ErrorKind::AlreadyExists)
                ) =>
            {
                thread::sleep(RETRY_INTERVAL);
            }
            result => return result,
        }
    }
    step()
}
