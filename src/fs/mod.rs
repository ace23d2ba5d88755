//! Safe reads, writes and locks.
//!
//! There are three ways to write a whole file:
//!
//! - [`rewrite`] for a file that the user may be saving at the same moment.
//! - [`replace`] for a file that only fbatch edits and that it can generate again.
//! - [`atomic`], on which both are built, for everything else.

pub mod atomic;
pub mod dir;
pub mod document;
pub mod fingerprint;
pub mod lock;
pub mod lock_holders;
pub mod project_dir;
pub mod replace;
pub mod rewrite;
pub mod stamp;
pub mod state_dir;
