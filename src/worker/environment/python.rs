//! Has every Python that starts in a worktree load `sitecustomize.py`, which redirects its imports.
//!
//! That works for each style of editable install, and wherever the environment is.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use super::{Checkouts, variables};
use crate::base::error::Result;
use crate::base::text;
use crate::fs::dir;
use crate::process::ProcessSpec;

const HOOK: &str = include_str!("sitecustomize.py");

pub(super) fn redirect(checkouts: &Checkouts, process: &mut ProcessSpec) -> Result<()> {
    let Some(hook_dir) = hook_dir(checkouts) else {
        return Ok(());
    };
    checkouts.write_support_file(&hook_dir.join("sitecustomize.py"), HOOK)?;

    let mut search_path = OsString::from(hook_dir);
    // An empty variable must not become an empty entry, which means the current directory.
    if env::var_os("PYTHONPATH").is_some_and(|value| !value.is_empty()) {
        for dir in variables::search_path(checkouts, "PYTHONPATH")? {
            search_path.push(":");
            search_path.push(dir);
        }
    }

    process
        .env("PYTHONPATH", search_path)
        .env("FBATCH_CHECKOUT", &checkouts.user_top)
        .env("FBATCH_WORKTREE", &checkouts.worktree_top)
        .env("FBATCH_IMPORT_LOG", import_log(checkouts));
    Ok(())
}

/// Where the hook is kept. `PYTHONPATH` cannot name a directory with a colon in its path, so the
/// user's cache serves for such a project. `None` if that has one too.
pub(super) fn hook_dir(checkouts: &Checkouts) -> Option<PathBuf> {
    let in_cache = || {
        let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let cache = named.filter(|dir| dir.is_absolute());
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")))?;
        Some(cache.join("fbatch/python").join(text::digest(&[HOOK])))
    };
    let can_be_named = |dir: &PathBuf| !dir.to_string_lossy().contains(':');

    let in_project = Some(checkouts.support_dir().join("python"));
    in_project
        .filter(can_be_named)
        .or_else(|| in_cache().filter(can_be_named))
}

/// The file in which the hook lists what Python had to load from the user's checkout.
pub(super) fn import_log(checkouts: &Checkouts) -> PathBuf {
    checkouts.support_file("imports")
}

/// Forgets what has been imported so far, so that it does not count against a check.
pub fn clear_import_log(checkouts: &Checkouts) -> Result<()> {
    dir::remove_file(&import_log(checkouts))
}
