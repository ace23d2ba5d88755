//! What must survive a crash.
pub mod designs;
pub mod document;
pub mod rewrite;
