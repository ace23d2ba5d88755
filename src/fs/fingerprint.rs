//! Names a file's content, so that it is committed only while it is as a job left it.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

/// Stands for a file that is not there.
pub const ABSENT: &str = "absent";

/// `None` for what is no regular file, or cannot be read.
pub fn of_file(path: &Path) -> Option<String> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Some(ABSENT.to_owned()),
        found => found
            .ok()
            .filter(|found| found.is_file() || (found.is_symlink() && path.is_file()))?,
    };
    let mut file = File::open(path).ok()?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match file.read(&mut buffer).ok()? {
            0 => return Some(digits(&hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// That of a file which holds `bytes`.
pub fn of_bytes(bytes: &[u8]) -> String {
    digits(&Sha256::digest(bytes))
}

fn digits(hash: &[u8]) -> String {
    hash[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
