//! Reads the user's files as text.
//!
//! A read has a size limit and never blocks, and a failure is a diagnostic about that file alone.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::Path;

use crate::base::diagnostic::Diagnostic;
use crate::base::encoding::{self, Decoded};
use crate::base::error::{IfFound, LogErr};
use crate::base::limits;
use crate::sys::files;
use crate::sys::metadata::is_named_pipe;

/// Reads the text of `path`, which is relative to `root`. Returns `None` if there is no such file.
pub fn read(root: &Path, path: &str, max_bytes: u64) -> Result<Option<String>, Diagnostic> {
    Ok(read_decoded(root, path, max_bytes)?.map(|decoded| decoded.text))
}

/// Like [`read`], but also returns the encoding.
pub fn read_decoded(
    root: &Path,
    path: &str,
    max_bytes: u64,
) -> Result<Option<Decoded>, Diagnostic> {
    let opened = open(&root.join(path), max_bytes).map_err(|error| error.into_diagnostic(path))?;
    let Some(opened) = opened else {
        return Ok(None);
    };

    let decoded = encoding::decode(&opened.bytes).map_err(|error| error.into_diagnostic(path))?;
    Ok(Some(decoded))
}

/// Like [`read`], for a file that need not be text.
pub fn read_bytes(root: &Path, path: &str, max_bytes: u64) -> Result<Option<Vec<u8>>, Diagnostic> {
    let opened = open(&root.join(path), max_bytes).map_err(|error| error.into_diagnostic(path))?;
    Ok(opened.map(|opened| opened.bytes))
}

/// Checks that `path` is missing or is a file that can be opened, without reading it.
pub fn check_readable(root: &Path, path: &str) -> Result<(), Diagnostic> {
    let check = |path: &Path| -> Result<(), ReadError> {
        if let Some(metadata) = fs::metadata(path).if_found()? {
            check_type_and_size(&metadata, u64::MAX)?;
            files::open_nonblocking(path).if_found()?;
        }
        Ok(())
    };
    check(&root.join(path)).map_err(|error| error.into_diagnostic(path))
}

/// Reads a file that a worker controls. The text is empty if the file is missing, is not text, or
/// is behind a symbolic link, which could lead to a file that the worker may not read.
pub fn read_untrusted(dir: &Path, name: &str) -> String {
    if !exists_without_links(dir, name) {
        return String::new();
    }
    read(dir, name, limits::MAX_INBOX_BYTES)
        .log_debug()
        .flatten()
        .unwrap_or_default()
}

/// Whether `path` exists in `root` and is reached without passing through a symbolic link.
pub fn exists_without_links(root: &Path, path: &str) -> bool {
    match (root.canonicalize(), root.join(path).canonicalize()) {
        (Ok(real_root), Ok(real_path)) => real_path == real_root.join(path),
        _ => false,
    }
}

/// A file that has been read and is still open.
pub(super) struct OpenedFile {
    pub file: File,
    /// As it was before the bytes were read.
    pub metadata: Metadata,
    pub bytes: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error("cannot read the file: {0}")]
    Io(#[from] io::Error),
    #[error("this is {0}, not a file")]
    NotAFile(&'static str),
    #[error("the file is over the limit of {}", format_size(*.0))]
    OverLimit(u64),
}

impl ReadError {
    pub fn into_diagnostic(self, path: &str) -> Diagnostic {
        let help = match &self {
            Self::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                "check its owner and permissions"
            }
            Self::Io(_) => "check the path and any links in it",
            Self::NotAFile(_) => "put a text file in its place",
            Self::OverLimit(_) => "move some of its text to another file",
        };
        Diagnostic::error(path, 1, self.to_string(), help)
    }
}

fn format_size(bytes: u64) -> String {
    const MIB: u64 = 1 << 20;

    if bytes.is_multiple_of(MIB) {
        format!("{} MiB", bytes / MIB)
    } else {
        format!("{bytes} bytes")
    }
}

/// Opens a regular file and reads its bytes. Returns `None` if there is no such file.
pub(super) fn open(path: &Path, max_bytes: u64) -> Result<Option<OpenedFile>, ReadError> {
    // Check before opening, since merely opening a FIFO or a device can have effects.
    let Some(metadata) = fs::metadata(path).if_found()? else {
        return Ok(None);
    };
    check_type_and_size(&metadata, max_bytes)?;

    let Some(file) = files::open_nonblocking(path).if_found()? else {
        return Ok(None);
    };
    let metadata = file.metadata()?;
    check_type_and_size(&metadata, max_bytes)?;

    let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0));
    (&file)
        .take(max_bytes.saturating_add(1))
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(ReadError::OverLimit(max_bytes));
    }
    Ok(Some(OpenedFile {
        file,
        metadata,
        bytes,
    }))
}

fn check_type_and_size(metadata: &Metadata, max_bytes: u64) -> Result<(), ReadError> {
    if metadata.is_dir() {
        Err(ReadError::NotAFile("a folder"))
    } else if is_named_pipe(metadata) {
        Err(ReadError::NotAFile("a named pipe"))
    } else if !metadata.is_file() {
        Err(ReadError::NotAFile("a device or socket"))
    } else if metadata.len() > max_bytes {
        Err(ReadError::OverLimit(max_bytes))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::process::Command;

    use super::*;

    #[test]
    fn only_a_file_within_the_limit_is_read() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path();
        fs::write(root.join("small"), "1234").unwrap();
        File::create(root.join("huge"))
            .unwrap()
            .set_len(1 << 32)
            .unwrap();
        fs::create_dir(root.join("dir")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        let mkfifo = Command::new("mkfifo").arg(root.join("pipe")).status();
        assert!(mkfifo.unwrap().success());

        assert_eq!(read(root, "small", 4), Ok(Some("1234".to_owned())));
        assert_eq!(read(root, "absent/file", 4), Ok(None));
        for (path, cause) in [
            ("huge", "limit of 4 bytes"),
            ("dir", "a folder"),
            ("pipe", "pipe"),
            ("loop", "cannot read"),
        ] {
            let diagnostic = read(root, path, 4).unwrap_err();
            assert_eq!(diagnostic.path, path);
            assert!(diagnostic.message.contains(cause), "{diagnostic}");
        }
    }

    #[test]
    fn an_untrusted_file_is_not_read_through_a_link() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path();
        fs::write(root.join("file"), "text").unwrap();
        symlink("file", root.join("link")).unwrap();

        assert_eq!(read_untrusted(root, "file"), "text");
        assert_eq!(read_untrusted(root, "link"), "");
    }
}
