//! Hashes a file's content, so that the file is committed only while it is as a job left it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::base::error::{IfFound, IoContext, LogErr};
use crate::base::text;

/// The fingerprint of a file that does not exist.
pub const ABSENT: &str = "absent";

const FINGERPRINT_BYTES: usize = 16;
const READ_BUFFER_BYTES: usize = 64 * 1024;

/// The fingerprint of the file at `path`.
///
/// Returns `None`, which matches no stored fingerprint, if it is not a readable regular file.
pub fn of_file(path: &Path) -> Option<String> {
    try_of_file(path).context("read", path).log_debug()?
}

/// The fingerprint of a file that holds `bytes`.
pub fn of_bytes(bytes: &[u8]) -> String {
    finish(Sha256::new_with_prefix(bytes))
}

fn try_of_file(path: &Path) -> io::Result<Option<String>> {
    let Some(metadata) = fs::symlink_metadata(path).if_found()? else {
        return Ok(Some(ABSENT.to_owned()));
    };
    let is_file = metadata.is_file() || (metadata.is_symlink() && path.is_file());
    if !is_file {
        return Ok(None);
    }

    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(Some(finish(hasher))),
            length => hasher.update(&buffer[..length]),
        }
    }
}

fn finish(hasher: Sha256) -> String {
    text::hex(&hasher.finalize()[..FINGERPRINT_BYTES])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_regular_or_missing_file_has_a_fingerprint() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("file");
        assert_eq!(of_file(&path).unwrap(), ABSENT);
        assert_eq!(of_file(root.path()), None);

        fs::write(&path, "abc").unwrap();
        assert_eq!(of_file(&path).unwrap(), "ba7816bf8f01cfea414140de5dae2223");
        assert_eq!(of_file(&path).unwrap(), of_bytes(b"abc"));
    }
}
