//! The order of the stages in an attempt that calls a worker.

use super::artifact_globs::ArtifactScan;
use super::call::{self, CallOutcome};
use super::child::ChildEnv;
use super::collect::{self, Collected};
use super::context::AttemptContext;
use super::edits::{self, EditTracker, InPlaceEdits};
use super::observe::{EndedWork, Observation};
use super::outside;
use super::progress::AttemptProgress;
use super::result::Abort;
use super::save::{self, Saved};
use super::verify::{self, Verification};
use super::workspace::AttemptWorkspace;
use crate::base::error::LogErr;
use crate::model::assignment::{Requirements, WorkDir, WorkerRequest};
use crate::model::stored::{Evidence, Verdict};

/// What each stage returned, once the worker has run.
pub struct WorkOutput {
    pub call: CallOutcome,
    pub saved: Saved,
    pub verification: Verification,
    /// The evidence that holds however the attempt ends.
    pub observed: Vec<Evidence>,
    pub edits: InPlaceEdits,
    pub collected: Collected,
}

/// Calls the worker, and saves and verifies its work. An error means that the worker never ran.
pub fn run(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    request: &WorkerRequest,
) -> Result<WorkOutput, Abort> {
    let recent_state = context.supervisor.recent_state.take();
    let requirements = &request.requirements;
    let worker = &context.assignment.worker;
    verify::require_check_programs(worker, requirements)?;

    context.output_dir.create()?;
    context.output_dir.remove_old_answer();
    let has_setup = !worker.setup.is_empty();
    let mut open = || AttemptWorkspace::open(context, progress);
    let (workspace, state_before) = match recent_state {
        Some(state) if !has_setup => (open(), Some(state)),
        _ => outside::read_during(context, has_setup, open),
    };
    let workspace = workspace?;
    let edit_tracker = EditTracker::start(context, request);
    let artifact_scan = ArtifactScan::start(workspace.dir(), &requirements.artifacts);

    let env = worker_env(context, &workspace, requirements)?;
    let observation = Observation::start(context, state_before);
    let ended_call = match call::run(context, progress, request, &observation.call_env(&env)) {
        Ok(ended_call) => ended_call,
        Err(verdict) => {
            observation.cancel();
            return Err(verdict.into());
        }
    };

    // From here on the worker has been paid, so every stage runs and none returns early.
    let has_check = !worker.check.is_empty() || !requirements.check.is_empty();
    let (saved, state_after) = outside::read_during(context, has_check, || {
        save::run(context, progress, &workspace, &artifact_scan)
    });
    let has_changes = has_saved_changes(&saved) || agent_edited(context, request);
    let produced_files = has_changes || context.output_dir.has_files();
    let (mut call, mut answer) = ended_call.judge(context, progress, produced_files);
    if requirements.files.is_some() {
        edits::normalize_paths(&mut call.report, workspace.dir());
    }

    let claims_done = call.verdict == Verdict::Succeeded && call.report.questions.is_empty();
    let should_verify = claims_done && saved.error.is_none();
    let verification = if should_verify {
        verify::run(
            context,
            progress,
            request,
            &call.report,
            &workspace,
            saved.branch.as_ref(),
            &env,
        )
    } else {
        Verification::default()
    };

    let observed = observation.finish(
        context,
        &EndedWork {
            request,
            workspace: &workspace,
            call: &call,
            branch: saved.branch.as_ref(),
            has_changes,
            claims_done,
        },
        state_after,
    );

    let edits = match edit_tracker {
        Some(tracker) => tracker.finish(&call.report),
        None => InPlaceEdits::default(),
    };

    let is_done = should_verify && verification.rejection.is_none();
    let keep_as = requirements.keep.as_deref().filter(|_| is_done);
    let collected = collect::run(context, progress, &mut answer, workspace.dir(), keep_as);

    if is_done && let Some(worktree) = workspace.worktree() {
        // Without this, the work is only saved once more.
        worktree.record_done().log_debug();
    }

    Ok(WorkOutput {
        call,
        saved,
        verification,
        observed,
        edits,
        collected,
    })
}

/// Prepares the directory and the variables that the worker and its checks get.
fn worker_env<'a>(
    context: &AttemptContext,
    workspace: &'a AttemptWorkspace,
    requirements: &Requirements,
) -> Result<ChildEnv<'a>, Abort> {
    let scratch = &context.supervisor.scratch;
    scratch.recreate_if_deleted()?;

    let env = ChildEnv::in_dir(workspace.dir());
    let Some(files) = &requirements.files else {
        return Ok(env);
    };
    let list: String = files.names.iter().flat_map(|name| [name, "\n"]).collect();
    Ok(env.with_files_list(scratch.write("files", &list)?))
}

/// Whether the worker changed its worktree, even if only in ways that a branch cannot hold.
fn has_saved_changes(saved: &Saved) -> bool {
    saved.branch.is_some() || !saved.left_out.is_empty() || !saved.evidence.is_empty()
}

/// Whether an agent that worked in place changed anything. Its events do not show what it changed
/// through a shell.
fn agent_edited(context: &AttemptContext, request: &WorkerRequest) -> bool {
    let assignment = context.assignment;
    let is_in_place = matches!(assignment.work_dir, WorkDir::ProjectRoot);
    if !is_in_place || !assignment.worker.kind.capabilities().is_agent {
        return false;
    }

    // This file was written just before the agent started.
    let input_file = context.supervisor.scratch.file(call::INPUT_FILE);
    edits::any_change_since(context.project_root(), &request.own_paths, &input_file)
}
