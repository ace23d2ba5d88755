//! Every system call that differs between Linux and other Unix systems.

pub mod awake;
pub mod files;
pub mod process;
pub mod tether;

/// Chooses the signal that a file raises. The `libc` crate does not name it for every target.
#[cfg(target_os = "linux")]
const F_SETSIG: libc::c_int = 10;
