//! The folder and the branch that a machine lends to one attempt. Nothing of them is left afterwards, or at the
//! latest after the next start of `fbatch work`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::error::{IoContext, Result};
use crate::base::text;
use crate::fs::lock::{self, FileLock};
use crate::git::Repo;
use crate::model::assignment::WorkDir;

/// In the state folder.
pub const BERTHS: &str = "cluster/berths";
/// Locked by the attempt's process, which may outlive `fbatch work` while it stops.
pub const BUSY: &str = "busy";
pub const INBOUND: &str = "in.tar";

/// A folder and a branch, both removed when it is dropped.
pub struct Berth<'a> {
    pub name: String,
    state: PathBuf,
    repo: Option<&'a Repo>,
    _lock: FileLock,
}

pub fn branch(name: &str) -> String {
    format!("fbatch/berth-{name}")
}

/// Whether a lease has the berth.
pub fn is_taken(state: &Path, name: &str) -> bool {
    lock::is_held(&state.join(BERTHS).join(format!("{name}.lock"))) == Some(true)
}

impl<'a> Berth<'a> {
    pub fn take(state: &Path, wish: &str, repo: Option<&'a Repo>) -> Result<Self> {
        let mut number = 0;
        loop {
            number += 1;
            if let Some(berth) =
                Self::named(state, format!("{}-{number}", text::digest(&[wish])), repo)?
            {
                berth.clear()?;
                return lock::private_folder(&berth.folder()).map(|()| berth);
            }
        }
    }

    fn named(state: &Path, name: String, repo: Option<&'a Repo>) -> Result<Option<Self>> {
        let file = format!("{BERTHS}/{name}.lock");
        let lock = FileLock::try_take(state, &file)?
            .filter(|lock| lock::is_linked(lock.file(), &state.join(&file)));
        let idle = lock::is_held(&state.join(BERTHS).join(&name).join(BUSY)) != Some(true);
        Ok(lock.filter(|_| idle).map(|lock| Self {
            name,
            state: state.to_owned(),
            repo,
            _lock: lock,
        }))
    }

    fn folder(&self) -> PathBuf {
        self.state.join(BERTHS).join(&self.name)
    }

    pub fn inbound(&self) -> PathBuf {
        self.folder().join(INBOUND)
    }

    fn clear(&self) -> Result<()> {
        let branch = branch(&self.name);
        let folder = self.folder();
        if let Some(repo) = self
            .repo
            .filter(|repo| folder.exists() || repo.branch_exists(&branch))
        {
            repo.uproot(&WorkDir::worktree_path(&self.state, &branch), &branch)?;
        }
        if folder.exists() {
            fs::remove_dir_all(&folder).context("remove", &folder)
        } else {
            Ok(())
        }
    }
}

impl Drop for Berth<'_> {
    fn drop(&mut self) {
        match self.clear() {
            Ok(()) => _ = fs::remove_file(self.folder().with_extension("lock")),
            Err(error) => tracing::warn!("{error}"),
        }
    }
}

/// Clears the berths that a dead process has left.
pub fn sweep(state: &Path, repo: Option<&Repo>) {
    for file in fs::read_dir(state.join(BERTHS))
        .into_iter()
        .flatten()
        .flatten()
    {
        if let Some(name) = file
            .file_name()
            .to_str()
            .and_then(|name| name.strip_suffix(".lock"))
        {
            drop(Berth::named(state, name.to_owned(), repo));
        }
    }
}
