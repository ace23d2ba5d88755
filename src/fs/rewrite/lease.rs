//! Keeps other programs from opening an edited copy until it is known to lack none of their text.
//!
//! An `open` of a leased file waits. So if a save has raced with the exchange, the copy can be
//! corrected in place before any editor reads it and saves it back without that text.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use super::system;
use crate::base::error::LogErr;
use crate::sys::files;

/// Linux ends a lease by itself once a program has waited 45 s for it.
const MAX_AGE: Duration = Duration::from_secs(20);

/// The only access to a file, until it is dropped.
pub struct Lease {
    file: File,
    taken: Instant,
}

impl Lease {
    /// Returns `None` if the system has no leases, or if another program has the file open.
    pub fn take(file: File) -> Option<Self> {
        system::take_write_lease(&file).then(|| Self {
            file,
            taken: Instant::now(),
        })
    }

    pub fn is_valid(&self) -> bool {
        self.taken.elapsed() < MAX_AGE
    }

    /// Replaces the file's content, and ends the lease.
    pub fn overwrite(self, bytes: &[u8]) -> io::Result<()> {
        // A kill before the truncation then leaves blank lines, and no scrap of the old text.
        let old_length = self.file.metadata()?.len() as usize;
        let mut padded = bytes.to_vec();
        padded.resize(old_length.max(bytes.len()), b'\n');

        files::write_all_at(&self.file, &padded, 0)?;
        self.file.set_len(bytes.len() as u64)?;
        self.file.sync_data()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Closing is not enough, since a child that is being started shares the descriptor.
        files::release_lease(&self.file).log_debug();
    }
}
