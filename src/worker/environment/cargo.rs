//! Gives a worktree its own Cargo build directory where the user shares one between checkouts.
//!
//! Cargo judges a build by the times of its sources, so in a shared directory it can take another
//! checkout's build for this one's.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Checkouts;
use crate::base::error::{IoContext, Result};
use crate::fs::dir;
use crate::git::queries;
use crate::process::ProcessSpec;

/// Each key of Cargo's `[build]` table that names a directory, with the variables that override
/// it, strongest first.
const SETTINGS: [(&str, &[&str]); 2] = [
    (
        "target-dir",
        &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"],
    ),
    ("build-dir", &["CARGO_BUILD_BUILD_DIR"]),
];

/// The build directory of a worktree whose `target` may hold the project's own files.
const PRIVATE_DIR: &str = ".fbatch-target";

/// Marks a directory as holding nothing worth keeping. Cargo marks only one that it creates.
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// How far below the project's directory a manifest is looked for.
const MANIFEST_DEPTH: usize = 3;

pub(super) fn redirect(checkouts: &Checkouts, process: &mut ProcessSpec) -> Result<()> {
    for (key, variables) in SETTINGS {
        let inherited = variables.iter().find_map(env::var_os).map(PathBuf::from);
        let Some(dir) = inherited.or_else(|| configured_dir(checkouts, key)) else {
            continue;
        };
        if !is_shared(checkouts, &dir) || !has_manifest(checkouts) {
            continue;
        }

        process.env(variables[0], own_dir(checkouts)?);
    }
    Ok(())
}

/// Returns the worktree's `target` if git ignores all of it, and otherwise makes [`PRIVATE_DIR`].
fn own_dir(checkouts: &Checkouts) -> Result<PathBuf> {
    let usual = checkouts.working_dir.join("target");
    let top = &checkouts.worktree_top;
    if !usual.is_symlink()
        && queries::is_ignored(top, &usual.join("CACHEDIR.TAG"))?
        && !queries::is_committed(&checkouts.working_dir, Path::new("target"))?
    {
        return Ok(usual);
    }

    let private = checkouts.working_dir.join(PRIVATE_DIR);
    dir::create_all(&private).context("create", &private)?;
    for (name, content) in [(".gitignore", "*\n"), ("CACHEDIR.TAG", CACHE_TAG)] {
        let path = private.join(name);
        fs::write(&path, content).context("write", &path)?;
    }
    Ok(private)
}

fn is_shared(checkouts: &Checkouts, dir: &Path) -> bool {
    let is_per_workspace = dir.to_string_lossy().contains("{workspace-");
    let dir = super::checkouts::resolve_links(&checkouts.working_dir.join(dir));
    !is_per_workspace && !dir.starts_with(&checkouts.worktree_top)
}

/// The directory that the nearest of Cargo's configuration files gives for `key`.
fn configured_dir(checkouts: &Checkouts, key: &str) -> Option<PathBuf> {
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let dirs = checkouts
        .working_dir
        .ancestors()
        .map(|dir| dir.join(".cargo"));

    dirs.chain(cargo_home).find_map(|dir| {
        // Cargo itself reports a file that cannot be read.
        let text = fs::read_to_string(dir.join("config"))
            .or_else(|_| fs::read_to_string(dir.join("config.toml")));
        let config: toml::Table = text.ok()?.parse().ok()?;
        Some(dir.parent()?.join(config.get("build")?.get(key)?.as_str()?))
    })
}

fn has_manifest(checkouts: &Checkouts) -> bool {
    let below = WalkDir::new(&checkouts.working_dir).max_depth(MANIFEST_DEPTH);

    checkouts
        .own_dirs()
        .any(|dir| dir.join("Cargo.toml").exists())
        || below
            .into_iter()
            .flatten()
            .any(|entry| entry.file_name() == "Cargo.toml")
}
