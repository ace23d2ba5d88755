//! Detects changes to a file from its metadata, without reading it.

use std::fs::{self, Metadata};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::sys::metadata::{FileId, FileTime};

/// In nanoseconds.
const SECOND: i128 = 1_000_000_000;
/// File times follow the kernel's tick, which is 10 ms at most, as is exFAT's resolution.
const FINE_RESOLUTION: i128 = SECOND / 40;
/// FAT keeps times to two seconds.
const COARSE_RESOLUTION: i128 = 2 * SECOND + FINE_RESOLUTION;

/// A file's identity, size and times.
///
/// Equal stamps mean equal contents, unless the earlier one [was racy](Self::is_racy).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    id: FileId,
    size: u64,
    /// The `mtime` and `ctime`, in nanoseconds since the epoch.
    times: [i128; 2],
}

impl FileStamp {
    /// Takes the stamp of `path`, following links.
    ///
    /// Returns `None` if the file is missing or out of reach. Reading it then tells which.
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }

    /// Whether a write at this moment could leave the stamp unchanged.
    ///
    /// Ask before reading the file, and keep the answer.
    pub fn is_racy(&self) -> bool {
        self.is_racy_at(Timestamp::now().as_nanosecond())
    }

    fn is_racy_at(&self, now: i128) -> bool {
        self.times.into_iter().any(|time| {
            let resolution = if time % SECOND == 0 {
                COARSE_RESOLUTION
            } else {
                FINE_RESOLUTION
            };
            (now - time).abs() <= resolution
        })
    }
}

impl From<&Metadata> for FileStamp {
    fn from(metadata: &Metadata) -> Self {
        Self {
            id: FileId::of(metadata),
            size: metadata.len(),
            times: [FileTime::modified(metadata), FileTime::changed(metadata)]
                .map(FileTime::as_nanos),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_is_racy_within_the_resolution_of_its_times() {
        let temp = tempfile::tempdir().unwrap();
        let changed_at = |time| FileStamp {
            times: [7, time],
            ..FileStamp::of(temp.path()).unwrap()
        };

        let fine = changed_at(100 * SECOND + 1);
        assert!(fine.is_racy_at(100 * SECOND + SECOND / 100));
        assert!(!fine.is_racy_at(101 * SECOND));

        let coarse = changed_at(100 * SECOND);
        assert!(coarse.is_racy_at(102 * SECOND));
        assert!(!coarse.is_racy_at(103 * SECOND));
    }
}
