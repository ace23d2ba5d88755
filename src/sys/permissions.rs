//! File modes, owners and extended attributes.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use super::metadata::FileOwner;

/// The permissions of a directory that only its owner can use.
pub fn private_dir() -> Permissions {
    Permissions::from_mode(0o700)
}

/// The permissions to create a file with if only its owner may read it.
pub fn private_file() -> Permissions {
    Permissions::from_mode(0o600)
}

/// The permissions to create an ordinary file with. The umask narrows them.
pub fn ordinary_file() -> Permissions {
    Permissions::from_mode(0o666)
}

/// The permissions to create an executable file with. The umask narrows them.
#[cfg(feature = "cluster")]
pub fn executable_file() -> Permissions {
    Permissions::from_mode(0o777)
}

/// The read, write and execute bits of a file's mode.
pub fn mode_bits(metadata: &Metadata) -> u32 {
    metadata.permissions().mode() & 0o777
}

/// Whether anybody may execute the file.
pub fn is_executable(metadata: &Metadata) -> bool {
    mode_bits(metadata) & 0o111 != 0
}

/// Whether the file's owner may execute it, which is the one bit of the mode that git records.
pub fn is_executable_by_owner(metadata: &Metadata) -> bool {
    mode_bits(metadata) & 0o100 != 0
}

/// Creates a directory that only its owner can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Creates a file for writing. Fails if anything is at `path`, even a link.
pub fn create_new(path: &Path, permissions: &Permissions) -> io::Result<File> {
    File::options()
        .write(true)
        .create_new(true)
        .mode(permissions.mode())
        .open(path)
}

/// Gives `copy` the mode of `original` and, as far as this user may, its owner and extended
/// attributes. `metadata` is that of `original`.
pub fn copy_attributes(original: &File, metadata: &Metadata, copy: &File) -> io::Result<()> {
    let current = copy.metadata()?;

    let owner = FileOwner::of(metadata);
    if FileOwner::of(&current) != owner
        && fchown(copy, Some(owner.user), Some(owner.group)).is_err()
    {
        // Only root may give a file away, and only a member may give it to a group.
        let _ = fchown(copy, None, Some(owner.group));
    }

    copy_extended_attributes(original, copy);

    // A filesystem without modes refuses the call, but gives every file the same mode.
    if current.permissions() != metadata.permissions() {
        copy.set_permissions(metadata.permissions())?;
    }
    Ok(())
}

/// Skips what fails: many filesystems have no attributes, and some attributes need privileges.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn copy_extended_attributes(original: &File, copy: &File) {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};

    let mut list = [0_u8; 4096];
    let Ok(length) = flistxattr(original, &mut list[..]) else {
        return;
    };

    let names = list[..length].split(|byte| *byte == 0);
    for name in names.filter(|name| !name.is_empty()) {
        let mut value = vec![0_u8; 65_536];
        if let Ok(length) = fgetxattr(original, name, &mut value[..]) {
            let _ = fsetxattr(copy, name, &value[..length], XattrFlags::empty());
        }
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn copy_extended_attributes(_original: &File, _copy: &File) {}
