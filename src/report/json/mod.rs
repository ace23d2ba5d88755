//! The JSON that fbatch publishes. Programs rely on these fields: add to them, and never change
//! them.
//!
//! The schemas in `docs/schemas/` are generated from these types, with their names and comments.

pub mod detail;
pub mod diff;
pub mod events;
pub mod iterations;
pub mod review;
pub mod status;
