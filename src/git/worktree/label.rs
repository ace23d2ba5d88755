//! The file beside a reusable checkout that says whose it is.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::place;
use crate::base::error::{IfFound, IoContext};
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::repo::Repo;
use crate::sys::crash;

/// It is written before its checkout is made, and deleted after that is removed. It is not kept in
/// the repository, since a copy of the project would then take the checkout for its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Label {
    /// The git directory that the checkout belongs to.
    pub repository: PathBuf,
    /// Tells the projects of one repository apart.
    pub project: PathBuf,
    /// The branch whose work may be in it. `None` if it is idle.
    pub branch: Option<String>,
    /// Identifies the settings under which its cache was filled. `None` if it keeps no cache.
    pub cache_key: Option<String>,
    /// Whether its present user found a cache in it.
    pub has_old_cache: bool,
    /// Identifies the git settings under which its files were written.
    pub settings_key: String,
}

impl Label {
    /// The label of an idle checkout, of which nothing is worth keeping.
    pub fn new(repo: &Repo) -> Self {
        Self {
            repository: repo.common_dir.clone(),
            project: project_id(repo),
            ..Self::default()
        }
    }

    pub fn read(top_dir: &Path) -> Result<Option<Self>> {
        let path = file_path(top_dir);
        let Some(json) = fs::read(&path).if_found().context("read", &path)? else {
            return Ok(None);
        };
        Ok(serde_json::from_slice(&json).context("read", &path)?)
    }

    pub fn write(&self, top_dir: &Path) -> Result<()> {
        let path = file_path(top_dir);
        let json = serde_json::to_vec(self).context("write", &path)?;
        let name = top_dir.file_name().unwrap_or_default().to_string_lossy();
        AtomicWrite::new(&path)
            .temp_name(&format!("{name}.next"))
            .durability(Durability::Content)
            .write(&json)
            .context("write", &path)?;

        crash::point("git checkout labelled");
        Ok(())
    }

    pub fn exists(top_dir: &Path) -> bool {
        file_path(top_dir).symlink_metadata().is_ok()
    }

    pub fn delete(top_dir: &Path) -> Result<()> {
        Ok(dir::remove_file(&file_path(top_dir))?)
    }

    /// How long ago the checkout last changed hands.
    pub fn age(top_dir: &Path) -> Duration {
        let mtime = fs::metadata(file_path(top_dir)).and_then(|file| file.modified());
        mtime
            .ok()
            .and_then(|mtime| mtime.elapsed().ok())
            .unwrap_or_default()
    }

    /// The checkout that `file` labels, if it is a label.
    pub fn checkout_of(file: &Path) -> Option<PathBuf> {
        (file.extension()? == "json").then(|| file.with_extension(""))
    }

    /// Whether the checkout at `top_dir` belongs to the repository that this one was copied from.
    /// If that is gone, it was moved instead.
    pub fn is_of_other_repository(&self, repo: &Repo, top_dir: &Path) -> bool {
        self.repository != repo.common_dir
            && self.repository.exists()
            && !top_dir.starts_with(place::default_dir(repo))
    }

    pub fn is_of_project(&self, repo: &Repo, top_dir: &Path) -> bool {
        self.project == project_id(repo) && !self.is_of_other_repository(repo, top_dir)
    }

    pub fn is_held_by(&self, branch: &str) -> bool {
        self.branch.as_deref() == Some(branch)
    }
}

fn file_path(top_dir: &Path) -> PathBuf {
    top_dir.with_added_extension("json")
}

/// Names the project by the user's checkout and the folder in it, so that a move changes nothing.
fn project_id(repo: &Repo) -> PathBuf {
    let checkout = repo.git_dir.strip_prefix(&repo.common_dir);
    checkout.unwrap_or(&repo.git_dir).join(&repo.prefix)
}
