//! The observe stage: gathers the evidence that needs no check, and so holds for work that failed
//! too.

use std::path::PathBuf;

use super::call::CallOutcome;
use super::child::ChildEnv;
use super::contents;
use super::context::AttemptContext;
use super::outside::{OutsideTracker, UserState};
use super::workspace::AttemptWorkspace;
use crate::base::error::{Error, Result};
use crate::evidence::agent;
use crate::model::assignment::{WorkDir, WorkerRequest};
use crate::model::stored::{Branch, Evidence, EvidenceKind};

/// What the earlier stages know about a call that has ended.
pub struct EndedWork<'a> {
    pub request: &'a WorkerRequest,
    pub workspace: &'a AttemptWorkspace,
    pub call: &'a CallOutcome,
    pub branch: Option<&'a Branch>,
    /// Whether fbatch saw the worker change the project.
    pub has_changes: bool,
    pub claims_done: bool,
}

/// What was noted just before the worker started.
pub struct Observation {
    outside: Result<Option<OutsideTracker>>,
    /// What the worker knows as `FBATCH_OUT`, even after the project has moved.
    first_output_dir: PathBuf,
}

impl Observation {
    pub fn start(context: &AttemptContext, user_state: Option<UserState>) -> Self {
        Self {
            outside: OutsideTracker::start(context, user_state),
            first_output_dir: context.output_dir.path().to_owned(),
        }
    }

    /// The environment for the worker itself.
    pub fn call_env<'a>(&self, env: &ChildEnv<'a>) -> ChildEnv<'a> {
        match &self.outside {
            Ok(Some(tracker)) => tracker.trace(env.clone()),
            _ => env.clone(),
        }
    }

    /// Gives up on comparing the user's repository, whose paths a move has changed.
    pub fn note_move(&mut self) {
        if let Ok(Some(_)) = self.outside {
            self.outside = Err(Error::refused("the project was moved meanwhile"));
        }
    }

    /// Ends the observation of a worker that never started.
    pub fn cancel(self) {
        if let Ok(Some(tracker)) = self.outside {
            tracker.cancel();
        }
    }

    pub fn finish(
        self,
        context: &AttemptContext,
        work: &EndedWork,
        user_state: Option<UserState>,
    ) -> Vec<Evidence> {
        let mut evidence = work.request.inherited_warnings.clone();
        evidence.extend(self.files_at_old_place(context));
        evidence.extend(self.outside_effects(context, work, user_state));
        evidence.extend(about_call(context, work));
        if let Some(branch) = work.branch {
            evidence.extend(contents::inspect(context, branch));
        }
        evidence
    }

    /// They are only named, since another project may be at that place by now.
    fn files_at_old_place(&self, context: &AttemptContext) -> Option<Evidence> {
        let old = &self.first_output_dir;
        if old == context.output_dir.path() {
            return None;
        }

        // A symbolic link may lead from the old place to the new one.
        let old = old
            .canonicalize()
            .ok()
            .filter(|old| !old.starts_with(context.project_root()))?;
        old.read_dir().ok()?.next()?.ok()?;
        let message = format!(
            "the project was moved meanwhile, and the worker may have left its files at the old place, in `{}`",
            old.display()
        );
        Some(Evidence::warning(EvidenceKind::Outside, message))
    }

    fn outside_effects(
        self,
        context: &AttemptContext,
        work: &EndedWork,
        user_state: Option<UserState>,
    ) -> Vec<Evidence> {
        let found = self.outside.and_then(|tracker| match tracker {
            Some(tracker) => tracker.finish(
                work.request,
                work.workspace.dir(),
                context.supervisor,
                user_state,
            ),
            None => Ok(Vec::new()),
        });

        found.unwrap_or_else(|error| {
            let message = format!("fbatch cannot tell what it did outside its worktree: {error}");
            vec![Evidence::warning(EvidenceKind::Outside, message)]
        })
    }
}

fn about_call(context: &AttemptContext, work: &EndedWork) -> Vec<Evidence> {
    let capabilities = context.assignment.worker.kind.capabilities();
    let mut evidence = agent::refusals(&work.call.refused, &context.supervisor.secrets);
    if !evidence.is_empty() {
        evidence.extend(work.call.refusal_advice.map(agent::refusal_advice));
    }

    if capabilities.is_agent && work.claims_done && !work.call.has_report {
        evidence.push(agent::no_report());
    }
    if work.claims_done
        && let Some(summary) = &work.call.unfinished_before
    {
        evidence.push(agent::reports_disagree(
            summary,
            &context.supervisor.secrets,
        ));
    }

    // Looking for a plain command's changes in place would slow down every quick item.
    let sees_changes = match context.assignment.work_dir {
        WorkDir::Worktree { .. } => capabilities.edits_files,
        WorkDir::ProjectRoot => capabilities.is_agent,
        WorkDir::OutputDir => false,
    };
    if sees_changes && !work.has_changes {
        evidence.push(agent::no_change(context.output_dir.has_files()));
    }
    evidence
}
