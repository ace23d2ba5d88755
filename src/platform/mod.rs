//! Every system call that differs between Linux and other Unix systems.

pub mod awake;
pub mod files;
pub mod process;
