//! The rules that turn what fbatch saw of an attempt into evidence.
//!
//! `worker::attempt` gathers the facts, and passes them here as text.

pub mod agent;
pub mod check_definition;
pub mod check_target;
pub mod contents;
pub mod failure;
pub mod git_trace;
pub mod job;
pub mod kept;
pub mod outside;
pub mod testing;
