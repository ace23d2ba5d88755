//! Finds the program that a configured command names.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A name is looked for on `PATH`; a relative path in each of `folders` in turn.
pub fn find(name: &str, folders: &[&Path]) -> Option<PathBuf> {
    let runnable = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if name.contains('/') {
        return folders
            .iter()
            .map(|folder| folder.join(name))
            .find(runnable);
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(runnable)
}

/// `name`, made absolute if it is a path to a program in one of `folders`.
pub fn resolve(name: &str, folders: &[&Path]) -> String {
    let found = name.contains('/').then(|| find(name, folders)).flatten();
    found
        .and_then(|path| path.into_os_string().into_string().ok())
        .unwrap_or_else(|| name.to_owned())
}

pub fn command(argv: &[String], folders: &[&Path]) -> Command {
    let mut command = Command::new(resolve(argv.first().map_or("", String::as_str), folders));
    command.args(argv.iter().skip(1));
    command
}
