//! What must survive a crash.
pub mod archive;
pub mod claim;
pub mod designs;
pub mod document;
pub mod fingerprint;
pub mod journal;
pub mod ledger;
pub mod lock;
pub mod presence;
pub mod replace;
pub mod rewrite;
pub mod sources;
