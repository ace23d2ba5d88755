//! The number that tells apart the attempts that run at once in a project: `FBATCH_SLOT`.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::fs::lock::{self, FileLock};
use crate::fs::project_dir;

/// The lowest number that no other process held when it was first asked for. A lock file keeps it
/// for this process, so it needs no runner, and is free again once the process ends.
pub struct Slot {
    state_dir: PathBuf,
    held: RefCell<Option<(usize, FileLock)>>,
}

impl Slot {
    pub const VARIABLE: &str = "FBATCH_SLOT";

    pub fn new(state_dir: &Path) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            held: RefCell::new(None),
        }
    }

    /// Returns the number, from 1. If its lock file was deleted, the same one is tried first.
    pub fn number(&self) -> Result<usize> {
        let state_dir = project_dir::relocate(&self.state_dir);
        let mut held = self.held.borrow_mut();
        let mut number = 1;

        if let Some((previous, lock)) = &*held {
            if lock::is_linked(lock.file(), &state_dir.join(lock_name(*previous))) {
                return Ok(*previous);
            }
            number = *previous;
        }

        loop {
            if let Some(lock) = FileLock::try_take(&state_dir, &lock_name(number))? {
                *held = Some((number, lock));
                return Ok(number);
            }
            number += 1;
        }
    }
}

fn lock_name(number: usize) -> String {
    format!("slots/{number}.lock")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_holder_keeps_the_lowest_number_that_was_free() {
        let root = tempfile::tempdir().unwrap();
        let state_dir = root.path().join("state");
        let first = Slot::new(&state_dir);
        let second = Slot::new(&state_dir);
        assert_eq!(first.number().unwrap(), 1);
        assert_eq!(second.number().unwrap(), 2);

        drop(first);
        assert_eq!(Slot::new(&state_dir).number().unwrap(), 1);

        std::fs::remove_dir_all(&state_dir).unwrap();
        assert_eq!(second.number().unwrap(), 2);
        assert_eq!(lock::is_held(&state_dir.join(lock_name(2))), Some(true));
    }
}
