//! Loads a project from disk: its settings, recipes and queue.

pub mod assign;
pub mod config_file;
mod designs;
pub mod each_files;
pub mod snapshot;
pub mod sources;
