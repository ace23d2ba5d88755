//! Finds a project's root, and loads its configuration and recipes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{config_file, recipe_files};
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::fs::replace;
use crate::ledger::runner_lock;
use crate::model::config::Config;
use crate::model::layout::STATE_DIR;
use crate::model::project::Project;

/// The configuration that the latest runner used, in the state directory.
const ACTIVE_CONFIG_FILE: &str = "settings.json";

/// Loads the project whose canonical root is `root`.
pub fn load(root: PathBuf) -> Result<Project> {
    let config = config_file::load(&root)?;
    Ok(with_config(root, config))
}

/// Loads the project that contains the directory `start`.
pub fn find(start: &Path) -> Result<Project> {
    load(find_root(start)?)
}

/// Like [`find`], but falls back to a live runner's configuration if the file is broken.
///
/// The runner continues in that case, so commands that inspect or control it must work too.
pub fn find_with_active_config(start: &Path) -> Result<Project> {
    find_with_fallback(start, |state_dir| {
        let config = read_active_config(state_dir)?;
        let has_live_runner = !runner_lock::live_runners(state_dir).is_empty();
        has_live_runner.then_some(config)
    })
}

/// Like [`find`], but falls back to the latest runner's configuration, or else to the defaults.
///
/// Attempts may be running with no runner alive, and a broken file must not prevent stopping them.
pub fn find_with_any_config(start: &Path) -> Result<Project> {
    find_with_fallback(start, |state_dir| {
        Some(read_active_config(state_dir).unwrap_or_default())
    })
}

/// Saves a runner's configuration for [`find_with_active_config`].
///
/// A failure is only logged: without the copy, a broken configuration file is an ordinary error.
pub fn save_active_config(project: &Project) {
    let state_dir = project.state_dir();
    let path = state_dir.join(ACTIVE_CONFIG_FILE);

    serde_json::to_vec(&project.config)
        .context("write", &path)
        .and_then(|json| replace::write(&state_dir, &path, &json))
        .log_debug();
}

fn read_active_config(state_dir: &Path) -> Option<Config> {
    let path = state_dir.join(ACTIVE_CONFIG_FILE);
    let json = std::fs::read(&path)
        .if_found()
        .context("read", &path)
        .log_err()??;
    serde_json::from_slice(&json)
        .context("read", &path)
        .log_err()
}

fn find_root(start: &Path) -> Result<PathBuf> {
    let start = start.canonicalize().context("open the folder", start)?;
    Ok(config_file::find_root(&start))
}

/// `fallback` gets the state directory, and is called only if the configuration cannot be loaded.
fn find_with_fallback(
    start: &Path,
    fallback: impl FnOnce(&Path) -> Option<Config>,
) -> Result<Project> {
    let root = find_root(start)?;
    let error = match config_file::load(&root) {
        Ok(config) => return Ok(with_config(root, config)),
        Err(error) => error,
    };

    let Some(config) = fallback(&root.join(STATE_DIR)) else {
        return Err(error);
    };
    tracing::warn!("going on with the earlier settings: {error}");
    Ok(with_config(root, config))
}

fn with_config(root: PathBuf, config: Config) -> Project {
    Project {
        recipes: Arc::new(recipe_files::load(&root)),
        zone: TimeZone::system(),
        root,
        config,
    }
}
