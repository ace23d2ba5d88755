//! General-purpose types and helpers that depend on nothing else in the crate.

pub mod diagnostic;
pub mod encoding;
pub mod error;
pub mod limits;
pub mod secrets;
pub mod text;
pub mod time;
