//! What a caller asks of a worktree or of a borrowed checkout.

use std::path::{Path, PathBuf};

use crate::base::text;
use crate::model::config::Worker;

/// The branch of a worktree, and what the worktree starts with.
#[derive(Clone, Debug)]
pub struct WorktreeSpec {
    pub branch: String,
    /// Commits to start from, beside HEAD: the work of the items that this one comes after.
    pub after: Vec<String>,
    /// Files of the project that are copied in, whether they are committed or not.
    pub inputs: Vec<String>,
    /// Globs of untracked files that are copied in and never committed.
    pub copy: Vec<String>,
    pub checkout: CheckoutSpec,
    /// Where the worker's files are kept that the branch cannot take.
    pub keep_dir: Option<PathBuf>,
}

impl WorktreeSpec {
    /// A worktree that starts from HEAD, with nothing copied in.
    pub fn new(branch: &str) -> Self {
        Self {
            branch: branch.to_owned(),
            after: Vec::new(),
            inputs: Vec::new(),
            copy: Vec::new(),
            checkout: CheckoutSpec::default(),
            keep_dir: None,
        }
    }
}

/// What a checkout may keep from its earlier users.
#[derive(Clone, Debug, Default)]
pub struct CheckoutSpec {
    /// Globs for ignored folders, relative to the project.
    pub cache: Vec<String>,
    /// The settings that fill those folders. Only workers that agree on them share a cache.
    pub filled_by: String,
}

impl CheckoutSpec {
    pub fn of(worker: &Worker) -> Self {
        Self {
            cache: worker.cache.clone(),
            filled_by: format!("{:?}", (&worker.setup, &worker.copy)),
        }
    }

    /// Identifies the cache in the checkout at `top_dir`. A cache holds absolute paths, so it is of
    /// no use after a move.
    pub(super) fn cache_key(&self, top_dir: &Path) -> Option<String> {
        let globs = self.cache.join("\n");
        let key = text::digest(&[&globs, &self.filled_by, &top_dir.to_string_lossy()]);
        (!self.cache.is_empty()).then_some(key)
    }
}
