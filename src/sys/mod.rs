//! Every system call that differs between Linux and other Unix systems.

pub mod crash;
pub mod files;
pub mod kill_on_exit;
pub mod process;
pub mod sleep_inhibitor;

/// Chooses the signal that a file raises. The `libc` crate does not name it for every target.
#[cfg(target_os = "linux")]
const F_SETSIG: libc::c_int = 10;
