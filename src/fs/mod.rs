//! What must survive a crash.
pub mod document;
pub mod fingerprint;
pub mod lock;
pub mod replace;
pub mod rewrite;
