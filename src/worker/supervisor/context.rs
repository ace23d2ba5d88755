//! What a supervisor keeps for all of its attempts.

use std::path::{Path, PathBuf};

use super::{Slot, log};
use crate::base::error::{IoContext, Result};
use crate::base::secrets::Secrets;
use crate::fs::project_dir;
use crate::model::assignment::Assignment;
use crate::model::layout::STATE_DIR;
use crate::model::stored::ProcessId;
use crate::process;
use crate::sys::signal::StopSignals;
use crate::worker::attempt::RecentState;
use crate::worker::output_dir::OutputDir;
use crate::worker::scratch::ScratchDir;

/// The state of a supervisor's process, whether it serves a runner or a cluster's node.
pub struct SupervisorContext {
    /// Where the project was when this process started. It takes no assignment after a move.
    pub root: PathBuf,
    pub state_dir: PathBuf,
    pub identity: ProcessId,
    pub signals: StopSignals,
    pub secrets: Secrets,
    pub(in crate::worker) scratch: ScratchDir,
    pub(in crate::worker) slot: Slot,
    pub(in crate::worker) recent_state: RecentState,
}

impl SupervisorContext {
    /// Makes this process a supervisor of the project in the current directory. From here on it
    /// catches stop signals, and its warnings and panics go to the supervisors' log.
    pub fn for_current_dir() -> Result<Self> {
        let root = std::env::current_dir().context("find", Path::new("."))?;
        let state_dir = root.join(STATE_DIR);
        project_dir::pin(&root)?;
        log::install(&state_dir);

        Ok(Self {
            scratch: ScratchDir::new(&state_dir)?,
            slot: Slot::new(&state_dir),
            recent_state: RecentState::default(),
            signals: StopSignals::install().context("watch for signals in", &root)?,
            identity: process::own_id(),
            secrets: Secrets::from_environment(),
            root,
            state_dir,
        })
    }

    /// Whether the project has been moved or deleted since this process started.
    pub(super) fn has_lost_project(&self) -> bool {
        project_dir::has_left() || project_dir::relocate(&self.root) != self.root
    }

    /// Opens the directory at `path` for the results of `assignment`.
    pub(in crate::worker) fn output_dir(
        &self,
        assignment: &Assignment,
        path: PathBuf,
    ) -> OutputDir<'_> {
        let max_file_bytes = assignment.disk.max_artifact_bytes();
        OutputDir::new(path, &self.secrets, max_file_bytes)
    }
}
