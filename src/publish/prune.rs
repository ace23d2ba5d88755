//! Removes what is older than `disk.keep`: logs, idle worktrees and rejected branches. No result is among them.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::Publisher;
use crate::base::error::Result;
use crate::fs::replace;
use crate::model::assignment::WorkDir;

/// A file that is being written is younger than this.
const STRANDED: Duration = Duration::from_secs(3600);

impl Publisher {
    pub fn prune(&mut self) -> Result<()> {
        let state = self.project.state_dir();
        let keep = self.project.config.disk.keep.0;
        for file in older(&state.join(replace::TEMP_DIR), STRANDED) {
            let _ = fs::remove_file(file.path());
        }
        self.ledger.catch_up()?;
        let history = self.ledger.history();
        let open = history
            .active()
            .filter_map(|job| job.setup.as_ref())
            .map(|place| place.run.as_str());
        let in_use: HashSet<&str> = open
            .chain(history.run.iter().map(|run| run.id.as_str()))
            .collect();
        for logs in older(&state.join("logs"), keep).filter(|logs| {
            !logs
                .file_name()
                .to_str()
                .is_some_and(|run| in_use.contains(run))
        }) {
            let _ = fs::remove_dir_all(logs.path());
        }
        let Some(repo) = self.repo()? else {
            return Ok(());
        };
        // An attempt may start at any moment, and not be in the ledger yet, unless its job waits for an answer.
        let awake = history
            .active()
            .filter(|job| job.is_running() || job.open_questions().next().is_none());
        let busy: HashSet<_> = awake
            .flat_map(|job| job.attempts())
            .filter_map(|attempt| attempt.start.worktree.as_deref())
            .collect();
        for worktree in older(&state.join("worktrees"), keep) {
            // Closing saves its work on its branch, from which a later attempt makes it again.
            let branch = format!("fbatch/{}", worktree.file_name().to_string_lossy());
            if !busy.contains(branch.as_str()) {
                repo.close_worktree(&WorkDir::worktree_path(&state, &branch), &branch)?;
            }
        }
        repo.prune_rejected(Timestamp::now().checked_sub(keep).unwrap_or(Timestamp::MIN))
    }
}

fn older(folder: &Path, age: Duration) -> impl Iterator<Item = fs::DirEntry> {
    let is_old = move |entry: &fs::DirEntry| {
        Some(entry.metadata().ok()?.modified().ok()?.elapsed().ok()? > age)
    };
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(move |entry| is_old(entry) == Some(true))
}
