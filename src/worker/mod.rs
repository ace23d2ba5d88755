//! Runs one attempt and says how it ended.

pub mod agent;
