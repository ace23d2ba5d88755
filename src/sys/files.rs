//! Opening, reading, renaming and syncing files in ways that `std::fs` does not offer portably.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::os;

/// Whether any process has a file open for writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writers {
    None,
    Some,
    /// This system or filesystem has no way to find out.
    Unknown,
}

/// Opens a file for reading. Unlike `File::open`, it does not block if the file is a named pipe.
pub fn open_nonblocking(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    match rustix::fs::open(path, flags, Mode::empty()) {
        // Only a regular file gives this error, while it is leased for a moment.
        Err(rustix::io::Errno::WOULDBLOCK) if path.is_file() => File::open(path),
        result => Ok(result?.into()),
    }
}

/// Reads from `offset` on, without moving the file's cursor. Returns how many bytes it read.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

/// Writes `bytes` at `offset`, without moving the file's cursor.
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Makes the names in a directory durable. Does nothing on a filesystem that has no such call.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, Unsupported};

    match File::open(dir)?.sync_all() {
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        result => result,
    }
}

/// Makes all that was written to the filesystem of `dir` durable.
#[cfg(target_os = "linux")]
pub fn sync_filesystem(dir: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let dir = File::open(dir)?;
    // SAFETY: the descriptor stays open during the call.
    match unsafe { libc::syncfs(dir.as_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Flushes every filesystem, since only Linux can flush just one.
#[cfg(not(target_os = "linux"))]
pub fn sync_filesystem(_dir: &Path) -> io::Result<()> {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::sync() };
    Ok(())
}

/// Swaps two names atomically. Returns `false` if this filesystem cannot.
#[cfg(any(target_os = "linux", target_os = "macos"))]
pub fn exchange(one: &Path, other: &Path) -> io::Result<bool> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    use rustix::io::Errno;

    const UNSUPPORTED: [Errno; 4] = [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP];

    match renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE) {
        Ok(()) => Ok(true),
        Err(error) if UNSUPPORTED.contains(&error) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn exchange(_one: &Path, _other: &Path) -> io::Result<bool> {
    Ok(false)
}

/// Renames `from`, unless `to` exists or this system cannot rule that out. Returns whether it did.
#[cfg(any(target_os = "linux", target_os = "macos"))]
pub fn rename_no_replace(from: &Path, to: &Path) -> bool {
    use rustix::fs::{CWD, RenameFlags, renameat_with};

    renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).is_ok()
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn rename_no_replace(_from: &Path, _to: &Path) -> bool {
    false
}

/// Finds out whether any process has `file` open for writing. `file` itself must be read-only.
pub fn writers(file: &File) -> Writers {
    os::writers(file)
}

/// Makes every other `open` of `file` wait, until [`release_lease`]. Returns whether it could.
pub fn take_write_lease(file: &File) -> bool {
    os::take_write_lease(file)
}

pub fn release_lease(file: &File) -> io::Result<()> {
    os::release_lease(file)
}

/// The name of the filesystem at `path`, if it is one that does not report changes made elsewhere.
pub fn remote_filesystem(path: &Path) -> Option<&'static str> {
    os::remote_filesystem(path)
}

/// The bytes that this user may still write to the filesystem at `path`.
pub fn available_space(path: &Path) -> io::Result<u64> {
    fs2::available_space(path)
}

/// Creates a symbolic link at `link` that leads to `target`.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// The bytes of a path, which need not be UTF-8.
pub fn path_to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The path that has these bytes.
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The path that leads to an open file now, if the system says. A deleted file's leads nowhere.
pub fn path_of(file: &File) -> Option<PathBuf> {
    os::path_of(file)
}

/// Fails unless this user may create files in the directory `dir`.
pub fn check_writable(dir: &Path) -> io::Result<()> {
    use rustix::fs::Access;

    // The dot makes this fail for anything but a directory.
    let access = Access::WRITE_OK | Access::EXEC_OK;
    Ok(rustix::fs::access(dir.join("."), access)?)
}
