//! Every call that is specific to Unix, and all `unsafe` code.
//!
//! The public modules are split by job and have the same interface on every system. What only
//! Linux can do is in `linux`, and `portable` has the same functions for other Unix systems. A
//! function that some systems cannot provide says so in its result, so that the caller can do
//! without it.

pub mod crash;
pub mod files;
#[cfg(feature = "cluster")]
pub mod host;
pub mod kill_on_exit;
pub mod memory;
pub mod metadata;
pub mod permissions;
pub mod pipe;
pub mod process;
pub mod signal;
pub mod sleep_inhibitor;
pub mod terminal;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod portable;

#[cfg(target_os = "linux")]
use self::linux as os;
#[cfg(not(target_os = "linux"))]
use self::portable as os;
