//! What a branch does to the project's tests, and what that says about its result.
//!
//! [`TestPaths`] says which files are tests. [`TestChanges`] compares their old and new versions,
//! and describes the two mixed trees on which the check is run again. [`findings`] turns all that
//! into evidence.

mod candidates;
mod changes;
mod compare;
mod edit;
pub mod findings;
mod modules;
mod outline;
mod overlay;
mod paths;
mod reading;
mod rust;
mod skips;
mod syntax;
mod tables;
mod test_file;
#[cfg(test)]
mod tests;

pub use self::changes::TestChanges;
pub use self::modules::hidden_modules;
pub use self::overlay::Overlay;
pub use self::paths::{Role, TestPaths, is_fixture, is_in_new_package};
pub use self::reading::Reading;
use crate::base::paths::file_name;

/// A file that differs between a branch and its base. `None` means that it is absent there.
#[derive(Clone, Debug)]
pub struct ChangedFile {
    /// Relative to the project. It starts with `../` for a file elsewhere in the repository.
    pub path: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// The last part of a path, up to its first dot.
fn file_stem(path: &str) -> &str {
    let name = file_name(path);
    name.split('.').next().unwrap_or(name)
}
