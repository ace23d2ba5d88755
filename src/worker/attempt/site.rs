//! All that an attempt holds by path, which must follow if the project is moved under it.

use super::artifact_globs::ArtifactScan;
use super::context::AttemptContext;
use super::edits::EditTracker;
use super::observe::Observation;
use super::progress::AttemptProgress;
use super::workspace::AttemptWorkspace;

/// Where a worker works, and what was noted there before it started.
pub struct Site<'a> {
    pub context: AttemptContext<'a>,
    pub workspace: AttemptWorkspace,
    pub artifact_scan: ArtifactScan<'a>,
    pub edit_tracker: Option<EditTracker<'a>>,
    pub observation: Observation,
}

impl Site<'_> {
    /// Runs a stage that is safe to repeat, and repeats it if a move may have upset it.
    pub fn run_stage<T>(
        &mut self,
        progress: &mut AttemptProgress,
        mut stage: impl FnMut(&Self, &mut AttemptProgress) -> T,
    ) -> T {
        self.follow_move(progress);
        loop {
            let output = stage(self, progress);
            if !self.follow_move(progress) {
                return output;
            }
        }
    }

    /// Returns whether the project had moved.
    fn follow_move(&mut self, progress: &mut AttemptProgress) -> bool {
        let Some(context) = self.context.follow_move() else {
            return false;
        };
        let root = context.project_root().display();
        progress
            .log
            .note(&format!("the project has moved to {root}"));

        match AttemptWorkspace::open(&context, progress) {
            Ok(workspace) => self.workspace = workspace,
            // The next stage then finds that the worktree has vanished.
            Err(abort) => tracing::warn!("cannot open the moved worktree: {abort:?}"),
        }
        self.artifact_scan.move_to(self.workspace.dir());
        self.edit_tracker = self
            .edit_tracker
            .take()
            .and_then(|old| old.moved_to(&context));
        self.observation.note_move();
        self.context = context;
        true
    }
}
