//! Finds the program that a configured command names.

use std::path::{Path, PathBuf};

/// Finds an executable file: a bare name on `PATH`, and a path in each of `dirs` in turn.
pub fn find(name: &str, dirs: &[&Path]) -> Option<PathBuf> {
    if !is_path(name) {
        return which::which(name).ok();
    }
    dirs.iter()
        .find_map(|dir| which::which(dir.join(name)).ok())
}

/// Makes `name` absolute if it is a path to a program in one of `dirs`, and otherwise keeps it.
pub fn resolve(name: &str, dirs: &[&Path]) -> String {
    if is_path(name)
        && let Some(path) = find(name, dirs)
        && let Some(path) = path.to_str()
    {
        return path.to_owned();
    }
    name.to_owned()
}

fn is_path(name: &str) -> bool {
    name.contains('/')
}
