//! The Linux versions of the calls that differ between systems. See `portable` for the others.

mod files;
mod namespace;
mod process;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

pub use self::files::{path_of, release_lease, remote_filesystem, take_write_lease, writers};
pub use self::namespace::pid_namespace;
pub use self::process::{
    RSS_UNITS_PER_KIB, adopt_orphans, descendants_outside_group, find_by_env, kill_group_on_hangup,
    own_program, set_process_name, start_time,
};

/// Chooses the signal that a file raises. The `libc` crate does not name it for every target.
const F_SETSIG: libc::c_int = 10;

/// The `fcntl` commands that fbatch uses and `rustix` lacks. Each takes a plain integer.
#[derive(Clone, Copy)]
#[repr(i32)]
enum Fcntl {
    Flags = libc::F_SETFL,
    Lease = libc::F_SETLEASE,
    Owner = libc::F_SETOWN,
    Signal = F_SETSIG,
}

fn fcntl_set(file: BorrowedFd, command: Fcntl, value: libc::c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open while it is borrowed, and no `Fcntl` takes a pointer.
    let status = unsafe { libc::fcntl(file.as_raw_fd(), command as libc::c_int, value) };
    if status == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
