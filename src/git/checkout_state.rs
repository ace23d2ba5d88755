//! What the user is doing with their checkout, as far as the queue must make way for it.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::error::Blocker;
use super::repo::Repo;
use super::{lock_files, status};
use crate::base::error::LogErr;
use crate::base::poll;
use crate::model::config;

/// A lock on the index that is older than this is not that of a quick command.
const MAX_COMMAND_TIME: Duration = Duration::from_secs(2);
/// Git moves HEAD within this time of writing the index.
const HEAD_LAG: Duration = Duration::from_millis(150);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

impl Repo {
    /// Why nothing may run or be written in the checkout now: a rebase or a bisect is in
    /// progress, or it is off `git.branch`. A merge leaves HEAD on its branch, so only commits wait
    /// for one.
    pub fn hold(&self) -> Option<Blocker> {
        if let Some((operation, _)) = self.detaching_operation() {
            return Some(Blocker::OperationInProgress(operation));
        }

        let configured = self.settings.branch.as_ref()?;
        match self.current_branch() {
            None => Some(Blocker::DetachedHead),
            Some(current) if current == *configured => None,
            Some(current) => Some(Blocker::WrongBranch {
                current,
                configured: configured.clone(),
            }),
        }
    }

    /// The name of the rebase or bisect that is in progress, and the time of its last step.
    pub fn detaching_operation(&self) -> Option<(&'static str, Timestamp)> {
        status::OPERATION_MARKERS
            .into_iter()
            .filter(|(_, operation)| matches!(*operation, "rebase" | "bisect"))
            .find_map(|(marker, operation)| {
                let modified = self.git_dir.join(marker).metadata().ok()?.modified().ok()?;
                Some((operation, Timestamp::try_from(modified).unwrap_or_default()))
            })
    }

    /// Waits briefly for a git command that is changing the checkout. Git writes the files first and
    /// HEAD last, so until it ends they may be those of another branch.
    pub fn wait_for_command(&self) {
        let index = self.index_path();
        let index_lock = lock_files::lock_path(&index);
        let head_lock = lock_files::lock_path(&self.git_dir.join("HEAD"));

        poll::until(MAX_COMMAND_TIME, POLL_INTERVAL, || {
            !is_younger(&index_lock, MAX_COMMAND_TIME)
                && !is_younger(&index, HEAD_LAG)
                && !is_younger(&head_lock, MAX_COMMAND_TIME)
        });
    }
}

fn is_younger(path: &Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|file| file.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed < age))
}

/// Why the checkout that holds the project at `root` is on [hold](Repo::hold), if it is.
pub fn checkout_hold(root: &Path, settings: &config::Git) -> Option<String> {
    // Whoever commits next reports a repository that cannot be opened.
    let repo = Repo::discover(root, settings).log_debug()??;
    repo.hold().map(|hold| hold.to_string())
}
