//! The order of the stages in an attempt that calls a worker.

use std::path::{Path, PathBuf};

use super::artifact_globs::ArtifactScan;
use super::base_check::BaseCheck;
use super::call::{self, CallOutcome, EarlierAnswer};
use super::child::ChildEnv;
use super::collect::{self, Collected};
use super::context::AttemptContext;
use super::edits::{self, EditTracker, InPlaceEdits};
use super::observe::{EndedWork, Observation};
use super::outside;
use super::progress::AttemptProgress;
use super::result::Abort;
use super::save::{self, Saved};
use super::site::Site;
use super::update;
use super::verify::{self, Verification};
use super::workspace::{self, AttemptWorkspace};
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
    // A probe's check takes time, and may change what was read.
    let recent_state = context.supervisor.recent_state.take();
    let recent_state = recent_state.filter(|_| !request.catch_up);
    let requirements = &request.requirements;
    let worker = &context.assignment.worker;
    verify::require_check_programs(worker, requirements)?;

    context.output_dir.create()?;
    if let Some(merge) = &request.merge {
        update::prepare(context, merge)?;
    }
    BaseCheck { context, request }.probe(progress)?;
    if request.catch_up {
        workspace::catch_up(context, progress)?;
    }

    let earlier_answer = EarlierAnswer::open(&context.output_dir, request);
    let has_setup = !worker.setup.is_empty();
    let mut open = || AttemptWorkspace::open(context, progress);
    let (workspace, state_before) = match recent_state {
        Some(state) if !has_setup => (open(), Some(state)),
        _ => outside::read_during(context, has_setup, open),
    };
    let workspace = workspace?;
    let files_list = write_files_list(context, requirements)?;
    let mut site = Site {
        edit_tracker: EditTracker::start(context, request),
        artifact_scan: ArtifactScan::start(workspace.dir(), &requirements.artifacts),
        observation: Observation::start(context, state_before),
        context: context.clone(),
        workspace,
    };

    let env = worker_env(&site.workspace, files_list.as_deref());
    let env = site.observation.call_env(&env);
    let ended_call = match call::run(context, progress, request, &env) {
        Ok(ended_call) => ended_call,
        Err(verdict) => {
            site.observation.cancel();
            return Err(verdict.into());
        }
    };

    // From here on the worker has been paid, so every stage runs and none returns early.
    let has_check = !worker.check.is_empty() || !requirements.check.is_empty();
    let (mut saved, state_after) = site.run_stage(progress, |site, progress| {
        outside::read_during(&site.context, has_check, || {
            save::run(
                &site.context,
                progress,
                &site.workspace,
                &site.artifact_scan,
            )
        })
    });
    let has_changes = has_saved_changes(&saved) || agent_edited(&site.context, request);
    let produced_files = has_changes || earlier_answer.has_other_files(&site.context.output_dir);
    let (mut call, mut answer) = ended_call.judge(
        &site.context,
        progress,
        produced_files,
        earlier_answer.text(),
    );
    if requirements.files.is_some() {
        edits::normalize_paths(&mut call.report, site.workspace.dir());
    }

    let claims_done = call.verdict == Verdict::Succeeded && call.report.questions.is_empty();
    let should_verify = claims_done && saved.error.is_none();
    let verification = if should_verify {
        site.run_stage(progress, |site, progress| {
            verify::run(
                &site.context,
                progress,
                request,
                &call.report,
                &site.workspace,
                saved.branch.as_ref(),
                &worker_env(&site.workspace, files_list.as_deref()),
            )
        })
    } else {
        Verification::default()
    };

    let is_done = should_verify && verification.rejection.is_none();
    let keep_as = requirements.keep.as_deref().filter(|_| is_done);
    let collected = site.run_stage(progress, |site, progress| {
        earlier_answer.remove(&site.context.output_dir);
        collect::run(
            &site.context,
            progress,
            &mut answer,
            site.workspace.dir(),
            keep_as,
        )
    });

    let observed = site.observation.finish(
        &site.context,
        &EndedWork {
            request,
            workspace: &site.workspace,
            call: &call,
            branch: saved.branch.as_ref(),
            has_changes,
            claims_done,
        },
        state_after,
    );

    let edits = match site.edit_tracker {
        Some(tracker) => tracker.finish(&call.report),
        None => InPlaceEdits::default(),
    };

    if let Some(merge) = &request.merge {
        update::conclude(
            &site.context,
            merge,
            is_done,
            &verification.evidence,
            &mut saved,
        );
    }
    if is_done && let Some(worktree) = site.workspace.worktree() {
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

/// Prepares the scratch directory, and writes the list of an `each`'s files there.
fn write_files_list(
    context: &AttemptContext,
    requirements: &Requirements,
) -> Result<Option<PathBuf>, Abort> {
    let scratch = &context.supervisor.scratch;
    scratch.recreate_if_deleted()?;

    let Some(files) = &requirements.files else {
        return Ok(None);
    };
    let list: String = files.names.iter().flat_map(|name| [name, "\n"]).collect();
    Ok(Some(scratch.write("files", &list)?))
}

/// The directory and the variables that the worker and its checks get.
fn worker_env<'a>(workspace: &'a AttemptWorkspace, files_list: Option<&Path>) -> ChildEnv<'a> {
    let env = ChildEnv::in_dir(workspace.dir());
    match files_list {
        Some(path) => env.with_files_list(path.to_owned()),
        None => env,
    }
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
