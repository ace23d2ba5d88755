//! General-purpose types and helpers that depend on nothing else in the crate.

pub mod clock;
pub mod diagnostic;
pub mod encoding;
pub mod error;
pub mod limits;
pub mod paths;
pub mod poll;
pub mod secrets;
pub mod text;
pub mod time;
