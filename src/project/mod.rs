//! Loads a project from disk: its settings, its recipes and its queue.
//!
//! The pure layers decide from what they are given. This module does the reading for them:
//! [`sources`] reads the queue, [`plan`] looks at the files that an item's options name, and
//! [`assign`] reads what a prompt quotes.

pub mod assign;
mod check_assignment;
pub mod config_file;
pub mod each_files;
mod glob_scope;
pub mod job_files;
mod load;
mod overrides;
pub mod plan;
mod recipe_files;
pub mod rewound;
pub mod snapshot;
pub mod sources;
pub mod stashed;

pub use self::check_assignment::assign_check;
pub use self::glob_scope::GlobScope;
pub use self::load::{
    find, find_with_active_config, find_with_any_config, load, save_active_config,
};
pub use self::overrides::{Overrides, for_running};
