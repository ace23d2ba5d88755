//! File calls that not every system has. Each says when it is not to be had, so that the caller can do without.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// Whether any process has a file open for writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writers {
    None,
    Some,
    Unknown,
}

/// Opens for reading without waiting, as a plain open of a FIFO would.
pub fn open_nonblocking(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Makes the names in a folder durable, where the filesystem has such a call.
pub fn sync_dir(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        result => result,
    }
}

/// Swaps two names atomically. `false` if this filesystem cannot.
#[cfg(any(target_os = "linux", target_os = "macos"))]
pub fn exchange(one: &Path, other: &Path) -> io::Result<bool> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    use rustix::io::Errno;

    match renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE) {
        Ok(()) => Ok(true),
        Err(error)
            if [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP].contains(&error) =>
        {
            Ok(false)
        }
        Err(error) => Err(error.into()),
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn exchange(_one: &Path, _other: &Path) -> io::Result<bool> {
    Ok(false)
}

/// Renames `from`, unless `to` exists or this system cannot promise that. Returns whether it did.
#[cfg(any(target_os = "linux", target_os = "macos"))]
pub fn rename_no_replace(from: &Path, to: &Path) -> bool {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).is_ok()
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn rename_no_replace(_from: &Path, _to: &Path) -> bool {
    false
}

/// Asks for a read lease, which Linux refuses while the file has a writer. `file` must be open for reading only.
#[cfg(target_os = "linux")]
pub fn writers(file: &File) -> Writers {
    use std::os::fd::AsRawFd;

    let control = |command: libc::c_int, argument: libc::c_int| {
        // SAFETY: the descriptor is open while `file` is borrowed, and these commands take a plain integer.
        let status = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
        if status == -1 {
            Err(io::Error::last_os_error())
        } else {
            Ok(())
        }
    };
    // A writer that arrives during the lease raises SIGIO, which kills. SIGURG is ignored by default.
    match control(super::F_SETSIG, libc::SIGURG)
        .and_then(|()| control(libc::F_SETLEASE, libc::F_RDLCK))
    {
        Ok(()) => {
            control(libc::F_SETLEASE, libc::F_UNLCK).map_or(Writers::Unknown, |()| Writers::None)
        }
        // Network filesystems refuse leases with the same error, writer or not.
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            match rustix::fs::fstatfs(file) {
                Ok(filesystem) if remote(&filesystem).is_none() => Writers::Some,
                _ => Writers::Unknown,
            }
        }
        Err(_) => Writers::Unknown,
    }
}

#[cfg(not(target_os = "linux"))]
pub fn writers(_file: &File) -> Writers {
    Writers::Unknown
}

/// Gives `copy` the mode of `original` and, as far as this user may, its owner and extended attributes.
pub fn copy_attributes(original: &File, metadata: &Metadata, copy: &File) -> io::Result<()> {
    let fresh = copy.metadata()?;
    if (fresh.uid(), fresh.gid()) != (metadata.uid(), metadata.gid()) {
        let _ = fchown(copy, Some(metadata.uid()), Some(metadata.gid()))
            .or_else(|_| fchown(copy, None, Some(metadata.gid())));
    }
    copy_extended(original, copy);
    // Filesystems without modes refuse the call, but give every file the same one.
    if fresh.mode() == metadata.mode() {
        Ok(())
    } else {
        copy.set_permissions(Permissions::from_mode(metadata.mode()))
    }
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn copy_extended(original: &File, copy: &File) {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};

    let mut names = [0_u8; 4096];
    let length = flistxattr(original, &mut names[..]).unwrap_or(0);
    for name in names[..length]
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
    {
        let mut value = vec![0_u8; 65_536];
        if let Ok(length) = fgetxattr(original, name, &mut value[..]) {
            let _ = fsetxattr(copy, name, &value[..length], XattrFlags::empty());
        }
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn copy_extended(_original: &File, _copy: &File) {}

/// The kind of filesystem at `path`, if it accepts a watch but does not report changes made elsewhere.
#[cfg(any(target_os = "linux", target_os = "macos"))]
pub fn remote_filesystem(path: &Path) -> Option<&'static str> {
    remote(&rustix::fs::statfs(path).ok()?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn remote_filesystem(_path: &Path) -> Option<&'static str> {
    None
}

#[cfg(target_os = "linux")]
fn remote(filesystem: &rustix::fs::StatFs) -> Option<&'static str> {
    // The field's width and sign vary by target; the magic numbers have 32 bits.
    match filesystem.f_type as u32 {
        0x6969 => Some("NFS"),
        0x517B | 0xFF53_4D42 | 0xFE53_4D42 => Some("SMB"),
        0x0102_1997 => Some("9p"),
        0x6573_5546 => Some("FUSE"),
        0x00C3_6400 => Some("Ceph"),
        0x786F_4256 => Some("a VirtualBox share"),
        _ => None,
    }
}

#[cfg(target_os = "macos")]
fn remote(filesystem: &rustix::fs::StatFs) -> Option<&'static str> {
    let name: String = filesystem
        .f_fstypename
        .iter()
        .take_while(|c| **c != 0)
        .map(|c| *c as u8 as char)
        .collect();
    let kinds = [
        ("nfs", "NFS"),
        ("smb", "SMB"),
        ("afp", "AFP"),
        ("webdav", "WebDAV"),
        ("fuse", "FUSE"),
    ];
    kinds
        .into_iter()
        .find(|(part, _)| name.contains(part))
        .map(|(_, kind)| kind)
}
