//! The calls that differ between systems, for macOS and other Unix systems that are not Linux.
//!
//! These systems cannot list a process's descendants or tell a reused process id from the
//! original, so most of these functions do nothing or report that they do not know.

use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use super::files::Writers;
use super::process::{EnvScan, PidNamespace, signal_target};

pub const RSS_UNITS_PER_KIB: u64 = if cfg!(target_os = "macos") { 1024 } else { 1 };

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub fn set_process_name() {}

pub fn adopt_orphans() {}

pub fn pid_namespace() -> Option<PidNamespace> {
    None
}

pub fn kill_group_on_hangup(_pipe: BorrowedFd, _group: Option<u32>) {}

pub fn start_time(pid: u32) -> Option<String> {
    let is_alive = rustix::process::test_kill_process(signal_target(pid)?).is_ok();
    is_alive.then(String::new)
}

pub fn descendants_outside_group(_group: u32) -> Vec<u32> {
    Vec::new()
}

pub fn find_by_env(_variable: &[u8]) -> EnvScan {
    EnvScan::default()
}

pub fn take_write_lease(_file: &File) -> bool {
    false
}

pub fn release_lease(_file: &File) -> std::io::Result<()> {
    Ok(())
}

pub fn writers(_file: &File) -> Writers {
    Writers::Unknown
}

#[cfg(target_os = "macos")]
pub fn remote_filesystem(path: &Path) -> Option<&'static str> {
    const REMOTE: [(&str, &str); 5] = [
        ("nfs", "NFS"),
        ("smb", "SMB"),
        ("afp", "AFP"),
        ("webdav", "WebDAV"),
        ("fuse", "FUSE"),
    ];

    let filesystem = rustix::fs::statfs(path).ok()?;
    let bytes = filesystem.f_fstypename.iter().take_while(|c| **c != 0);
    let type_name: String = bytes.map(|c| char::from(*c as u8)).collect();

    let (_, name) = REMOTE.iter().find(|(part, _)| type_name.contains(part))?;
    Some(name)
}

#[cfg(not(target_os = "macos"))]
pub fn remote_filesystem(_path: &Path) -> Option<&'static str> {
    None
}

#[cfg(target_os = "macos")]
pub fn path_of(file: &File) -> Option<PathBuf> {
    let path = rustix::fs::getpath(file).ok()?;
    Some(super::files::path_from_bytes(path.as_bytes()).to_owned())
}

#[cfg(not(target_os = "macos"))]
pub fn path_of(_file: &File) -> Option<PathBuf> {
    None
}
