//! Redirects the inherited variables that point into the user's checkout.

use std::env;
use std::path::{Path, PathBuf};

use super::Checkouts;
use crate::base::error::Result;
use crate::evidence::check_target::paths;
use crate::fs::dir;
use crate::process::ProcessSpec;

/// uv creates this environment if it is missing, and otherwise installs the worktree in it.
const UV_ENVIRONMENT: &str = "UV_PROJECT_ENVIRONMENT";

pub(super) fn redirect(checkouts: &Checkouts, process: &mut ProcessSpec) -> Result<()> {
    for (name, value) in env::vars_os() {
        let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else {
            continue;
        };
        let is_decided = process.get_envs().any(|(decided, _)| decided == name);
        if is_decided || paths::is_session_variable(name) || !value.contains('/') {
            continue;
        }

        let redirected = redirect_value(checkouts, name, value)?;
        if redirected != value {
            process.env(name, redirected);
        }
    }
    Ok(())
}

fn redirect_value(checkouts: &Checkouts, name: &str, value: &str) -> Result<String> {
    if paths::is_search_path(name) {
        let dirs = redirect_search_path(checkouts, name, value)?;
        let dirs: Vec<_> = dirs.iter().map(|dir| dir.to_string_lossy()).collect();
        return Ok(dirs.join(":"));
    }
    if name == UV_ENVIRONMENT
        && let Some(relative) = checkouts.user_path(Path::new(value))
    {
        return Ok(checkouts.in_worktree(&relative).display().to_string());
    }
    checkouts.redirect_text(value)
}

/// The directories of the search path `name`, as a process in the worktree gets them.
pub(super) fn search_path(checkouts: &Checkouts, name: &str) -> Result<Vec<PathBuf>> {
    match env::var_os(name) {
        Some(value) => redirect_search_path(checkouts, name, &value.to_string_lossy()),
        None => Ok(Vec::new()),
    }
}

/// Puts the worktree's directory in place of each of the user's, even if `setup` has yet to make
/// it. The user's stays behind it if it holds what the worktree cannot have.
fn redirect_search_path(checkouts: &Checkouts, name: &str, value: &str) -> Result<Vec<PathBuf>> {
    let mut dirs = Vec::new();

    for dir in env::split_paths(value) {
        let Some(relative) = checkouts.user_path(&dir) else {
            dirs.push(dir);
            continue;
        };

        dirs.push(checkouts.in_worktree(&relative));
        if !checkouts.is_project_code(&relative)?
            || (name == "PATH" && has_private_programs(checkouts, &relative)?)
        {
            dirs.push(dir);
        }
    }
    Ok(dirs)
}

/// Whether the user keeps programs that are not committed in the directory `relative`.
fn has_private_programs(checkouts: &Checkouts, relative: &Path) -> Result<bool> {
    let user_dir = checkouts.user_top.join(relative);
    if !user_dir.is_dir() {
        return Ok(false);
    }

    for entry in dir::list(&user_dir)? {
        let path = entry.path();
        if which::which(&path).is_ok() && checkouts.redirect_path(&path)?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}
