//! What several kinds of worker have in common.

pub mod agent;
pub mod error_class;
pub mod errors;
pub mod events;
pub mod exit_status;
pub mod instructions;
pub mod json;
pub mod log_entry;
pub mod reply;
pub mod report_block;
pub mod reset;
pub mod transcript;
