//! Makes the processes in a worktree use the branch's code, and not that of the user's checkout.
//!
//! [`redirect`] prevents what it can, each time that a process starts. After a check, [`leaks`]
//! looks for what it could not prevent.

mod cargo;
mod check_commands;
mod checkouts;
mod go;
mod installs;
pub mod leaks;
mod node;
mod python;
mod site_packages;
mod variables;

pub use self::check_commands::as_run;
pub use self::checkouts::Checkouts;
pub use self::installs::restore_installs;
pub use self::node::link_packages;
pub use self::python::clear_import_log;
use crate::base::error::Result;
use crate::process::ProcessSpec;

/// Gives `process` the variables that lead its tools to the worktree.
pub fn redirect(checkouts: &Checkouts, process: &mut ProcessSpec) -> Result<()> {
    variables::redirect(checkouts, process)?;
    python::redirect(checkouts, process)?;
    cargo::redirect(checkouts, process)?;
    go::redirect(checkouts, process)
}
