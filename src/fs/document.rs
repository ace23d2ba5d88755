//! Reading a person's file: bounded, never blocking, and with every failure a problem of that file alone.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::base::diagnostic::Diagnostic;
use crate::base::encoding;
use crate::sys::files;

const SECOND: i128 = 1_000_000_000;

/// The text of `path`, or `None` if there is no such file.
#[allow(clippy::result_large_err, reason = "callers collect problems by value")]
pub fn read(root: &Path, path: &str, limit: u64) -> Result<Option<String>, Diagnostic> {
    let Some(opened) =
        open(&root.join(path), limit).map_err(|fault| fault.into_diagnostic(path))?
    else {
        return Ok(None);
    };
    encoding::decode(&opened.bytes)
        .map(|decoded| Some(decoded.text))
        .map_err(|refusal| refusal.into_diagnostic(path))
}

pub(super) struct OpenedFile {
    pub file: File,
    /// As it was before the bytes were read.
    pub metadata: Metadata,
    pub bytes: Vec<u8>,
}

pub(super) enum ReadError {
    Io(io::Error),
    /// It is this kind of thing instead.
    NotAFile(&'static str),
    OverLimit(u64),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl ReadError {
    pub fn into_diagnostic(self, path: &str) -> Diagnostic {
        let (message, help) = match self {
            Self::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => (
                format!("cannot read the file: {error}"),
                "check its owner and permissions",
            ),
            Self::Io(error) => (
                format!("cannot read the file: {error}"),
                "check the path and any links in it",
            ),
            Self::NotAFile(kind) => (
                format!("this is {kind}, not a file"),
                "put a text file in its place",
            ),
            Self::OverLimit(limit) => (over_limit(limit), "move some of its text to another file"),
        };
        Diagnostic::error(path, 1, message, help)
    }
}

fn over_limit(limit: u64) -> String {
    const MIB: u64 = 1 << 20;
    let size = if limit.is_multiple_of(MIB) {
        format!("{} MiB", limit / MIB)
    } else {
        format!("{limit} bytes")
    };
    format!("the file is over the limit of {size}")
}

pub(super) fn open(path: &Path, limit: u64) -> Result<Option<OpenedFile>, ReadError> {
    // Look before opening: to open a FIFO or a device is already to use it.
    let opened = fs::metadata(path)
        .map_err(ReadError::Io)
        .and_then(|metadata| {
            admit(&metadata, limit)?;
            Ok(files::open_nonblocking(path)?)
        });
    let file = match opened {
        Err(ReadError::Io(error)) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let metadata = file.metadata()?;
    admit(&metadata, limit)?;
    let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0));
    if (&file)
        .take(limit.saturating_add(1))
        .read_to_end(&mut bytes)? as u64
        > limit
    {
        return Err(ReadError::OverLimit(limit));
    }
    Ok(Some(OpenedFile {
        file,
        metadata,
        bytes,
    }))
}

fn admit(metadata: &Metadata, limit: u64) -> Result<(), ReadError> {
    match metadata.file_type() {
        kind if kind.is_dir() => Err(ReadError::NotAFile("a folder")),
        kind if kind.is_fifo() => Err(ReadError::NotAFile("a named pipe")),
        kind if !kind.is_file() => Err(ReadError::NotAFile("a device or socket")),
        _ if metadata.len() > limit => Err(ReadError::OverLimit(limit)),
        _ => Ok(()),
    }
}

/// What a file looked like from outside. An equal stamp means equal contents, unless the earlier one was racy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStamp {
    device: u64,
    inode: u64,
    size: u64,
    /// Nanoseconds since the epoch.
    modified: i128,
    changed: i128,
}

impl FileStamp {
    /// Follows links. `None` if there is nothing to look at.
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }

    /// Whether a write at this moment could leave the stamp as it is. Ask before reading the file, and keep the answer.
    pub fn is_racy(&self) -> bool {
        self.is_racy_at(
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .map_or(0, |since| since.as_nanos() as i128),
        )
    }

    fn is_racy_at(&self, now: i128) -> bool {
        // File times follow the kernel's tick, 10 ms at most; FAT keeps two seconds and exFAT 10 ms.
        [self.modified, self.changed].into_iter().any(|time| {
            let grain = if time % SECOND == 0 { 2 * SECOND } else { 0 };
            (now - time).abs() <= grain + SECOND / 40
        })
    }
}

impl From<&Metadata> for FileStamp {
    fn from(metadata: &Metadata) -> Self {
        let time =
            |seconds: i64, nanoseconds: i64| i128::from(seconds) * SECOND + i128::from(nanoseconds);
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified: time(metadata.mtime(), metadata.mtime_nsec()),
            changed: time(metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_within_the_limit_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::write(root.join("small"), "1234").unwrap();
        File::create(root.join("huge"))
            .unwrap()
            .set_len(1 << 32)
            .unwrap();
        fs::create_dir(root.join("folder")).unwrap();
        std::os::unix::fs::symlink("loop", root.join("loop")).unwrap();
        assert!(
            std::process::Command::new("mkfifo")
                .arg(root.join("pipe"))
                .status()
                .unwrap()
                .success()
        );

        assert_eq!(read(root, "small", 4), Ok(Some("1234".to_owned())));
        assert_eq!(read(root, "absent/file", 4), Ok(None));
        for (path, cause) in [
            ("huge", "limit of 4 bytes"),
            ("folder", "a folder"),
            ("pipe", "pipe"),
            ("loop", "cannot read"),
        ] {
            let problem = read(root, path, 4).unwrap_err();
            assert!(problem.path == path, "{problem}");
            assert!(problem.message.contains(cause), "{problem}");
        }
    }

    #[test]
    fn a_stamp_is_racy_within_its_clocks_grain() {
        let stamp = |time| FileStamp {
            device: 1,
            inode: 1,
            size: 1,
            modified: 7,
            changed: time,
        };
        let fine = stamp(100 * SECOND + 1);
        let coarse = stamp(100 * SECOND);
        assert!(fine.is_racy_at(100 * SECOND + SECOND / 100));
        assert!(!fine.is_racy_at(101 * SECOND));
        assert!(coarse.is_racy_at(102 * SECOND));
        assert!(!coarse.is_racy_at(103 * SECOND));
    }
}
