//! File leases and filesystem types on Linux.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use rustix::fs::StatFs;

use super::{Fcntl, fcntl_set};
use crate::sys::files::Writers;

pub fn path_of(file: &File) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()
}

/// Asks for a read lease, which Linux refuses while the file has a writer.
pub fn writers(file: &File) -> Writers {
    match take_and_release_lease(file) {
        Ok(()) => Writers::None,
        // Network filesystems refuse leases with the same error, writer or not.
        Err(error) if error.kind() == io::ErrorKind::WouldBlock && is_local(file) => Writers::Some,
        Err(_) => Writers::Unknown,
    }
}

fn take_and_release_lease(file: &File) -> io::Result<()> {
    // A writer that arrives during the lease raises SIGIO, which kills. SIGURG is ignored.
    fcntl_set(file.as_fd(), Fcntl::Signal, libc::SIGURG)?;
    fcntl_set(file.as_fd(), Fcntl::Lease, libc::F_RDLCK)?;
    fcntl_set(file.as_fd(), Fcntl::Lease, libc::F_UNLCK)
}

/// Linux grants a write lease only while no other descriptor has the file open.
pub fn take_write_lease(file: &File) -> bool {
    is_local(file)
        && fcntl_set(file.as_fd(), Fcntl::Signal, libc::SIGURG).is_ok()
        && fcntl_set(file.as_fd(), Fcntl::Lease, libc::F_WRLCK).is_ok()
}

pub fn release_lease(file: &File) -> io::Result<()> {
    fcntl_set(file.as_fd(), Fcntl::Lease, libc::F_UNLCK)
}

fn is_local(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|filesystem| remote_name(&filesystem).is_none())
}

pub fn remote_filesystem(path: &Path) -> Option<&'static str> {
    remote_name(&rustix::fs::statfs(path).ok()?)
}

fn remote_name(filesystem: &StatFs) -> Option<&'static str> {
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
