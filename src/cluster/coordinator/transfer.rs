//! Packs a job's request for a node, and imports the result that comes back.
//!
//! No command is sent, and nothing that comes back is trusted: files land only in the job's
//! directory, and a branch is measured here.

use std::fs;
use std::path::Path;

use super::remote_claim::RemoteClaim;
use crate::base::error::{Error, IfFound, IoContext, LogErr, Result};
use crate::cluster::protocol::file_archive::{self, ArchiveWriter};
use crate::cluster::protocol::messages::{self, JobRequest, JobResult, MachineInfo, entry};
use crate::fs::dir;
use crate::git::{BranchBase, Bundles, Repo, WorktreeSpec, Worktrees};
use crate::model::assignment::{Assignment, TaskAction, WorkDir, WorkerRequest};
use crate::model::project::Project;
use crate::model::stored::{AttemptResult, Branch, Verdict};

/// Completes the claim, and writes to `archive` what any of `machines` needs to run it.
///
/// The archive's directory is used for temporary files.
pub fn export_request(
    project: &Project,
    claim: &mut RemoteClaim,
    machines: &[MachineInfo],
    archive: &Path,
) -> Result<()> {
    let TaskAction::CallWorker(worker_request) = &claim.assignment().action else {
        return Err(Error::refused("it is a built-in step"));
    };
    let worker_request = WorkerRequest::clone(worker_request);

    let bundle = archive.with_file_name(entry::BUNDLE);
    let branch_base = export_branch(project, claim.assignment(), machines, &bundle)?;
    claim.complete(branch_base)?;

    let request = job_request(project, claim, worker_request);
    let job_dir = project.path(&claim.assignment().job_dir);
    let sent_dir = &claim.header().sent_dir;

    let mut writer = ArchiveWriter::create(archive, &request)?;
    writer.add(entry::BUNDLE, &bundle)?;
    writer.add(
        Path::new(entry::JOB_DIR).join(sent_dir),
        &job_dir.join(sent_dir),
    )?;
    for input in &request.inputs {
        writer.add(Path::new(entry::INPUTS).join(input), &project.path(input))?;
    }
    writer.finish()
}

/// Bundles the commits that a machine may lack. `None` if the attempt has no branch.
fn export_branch(
    project: &Project,
    assignment: &Assignment,
    machines: &[MachineInfo],
    bundle: &Path,
) -> Result<Option<BranchBase>> {
    let WorkDir::Worktree { branch, after, .. } = &assignment.work_dir else {
        return Ok(None);
    };
    let repo = open_repo(project)?;
    let bundles = Bundles::new(&repo);
    if matches!(&assignment.action, TaskAction::CallWorker(request) if request.catch_up) {
        // After a conflict the work goes on from its old base.
        Worktrees::new(&repo).catch_up(branch).log_debug();
    }

    let clones = machines
        .iter()
        .filter(|machine| {
            machine
                .worker(&assignment.worker_name, assignment.worker.kind)
                .is_some()
        })
        .map(|machine| machine.known_commits.as_slice());
    let common_commit = bundles.common_ancestor(clones);

    let base = bundles.export_branch(&WorktreeSpec {
        after: after.clone(),
        ..WorktreeSpec::new(branch)
    })?;
    bundles.create(&base.tip, common_commit.as_deref(), bundle)?;
    Ok(Some(base))
}

/// Describes the claim's work without this machine's paths and commands.
fn job_request(
    project: &Project,
    claim: &RemoteClaim,
    mut worker_request: WorkerRequest,
) -> JobRequest {
    let header = claim.header();
    let assignment = claim.assignment();

    let job_dir = project.path(&assignment.job_dir);
    let job_dir_placeholder = format!("<{}>", header.id);
    let root_placeholder = format!("<{}/root>", header.id);
    messages::replace_in_prompts(
        &mut worker_request,
        &job_dir.to_string_lossy(),
        &job_dir_placeholder,
    );
    if header.prompt_has_root {
        let root = project.root.to_string_lossy();
        messages::replace_in_prompts(&mut worker_request, &root, &root_placeholder);
    }

    // The branch has caught up here, and the other machine's HEAD is not the user's.
    worker_request.catch_up = false;
    let requirements = &mut worker_request.requirements;
    requirements.check.clear();
    if let Some(path) = &mut requirements.keep {
        *path = relative_to_job_dir(assignment, path);
    }

    let mut inputs = match &assignment.work_dir {
        WorkDir::Worktree { inputs, .. } => inputs.clone(),
        _ => Vec::new(),
    };
    inputs.retain(|input| file_archive::is_safe_path(input));

    JobRequest {
        key: assignment.key.clone(),
        job_number: assignment.job_number,
        task: assignment.task.clone(),
        title: assignment.title.clone(),
        worker_request,
        checks: header.checks.clone(),
        job_dir_placeholder,
        root_placeholder,
        output_dir: relative_to_job_dir(assignment, &assignment.output_dir),
        env: messages::allowed_env(&assignment.env),
        cap_usd: assignment.cap_usd,
        timeout: assignment.timeout,
        branch_base: claim.branch_base().cloned(),
        inputs,
    }
}

fn relative_to_job_dir(assignment: &Assignment, path: &str) -> String {
    let rest = path.strip_prefix(&assignment.job_dir).unwrap_or_default();
    rest.trim_start_matches('/').to_owned()
}

/// Puts the files, log and branch in `archive` in their places. It is safe to repeat.
///
/// Fails only if the disk cannot be written to, since then waiting may help. The archive's
/// directory is used for temporary files.
pub fn import_result(project: &Project, claim: &RemoteClaim, archive: &Path) -> Result<JobResult> {
    let unpacked = archive.with_file_name("unpacked");
    let mut result: JobResult = match file_archive::unpack(archive, &unpacked) {
        Ok(result) => result,
        Err(error) => return Ok(unusable_result(error)?.into()),
    };

    let reported_branch = result.attempt.branch.take();
    sanitize(&mut result.attempt, claim.assignment());

    let imported = import_files(project, claim.assignment(), &unpacked)
        .and_then(|()| import_branch(project, claim, reported_branch, &unpacked));
    match imported {
        Ok(branch) => result.attempt.branch = branch,
        Err(error) => result.attempt.verdict = unusable_result(error)?,
    }
    Ok(result)
}

/// The verdict is fatal because the work has been paid for, and must not be repeated unasked.
fn unusable_result(error: Error) -> Result<Verdict> {
    if error.is_disk_unwritable() {
        return Err(error);
    }
    Ok(Verdict::Fatal {
        cause: format!("what the machine sent cannot be used: {error}"),
    })
}

/// Removes from a result what another machine has no right to claim.
fn sanitize(result: &mut AttemptResult, assignment: &Assignment) {
    // Only work that is done on this machine can have these.
    result.edits = Default::default();
    result.combined_branches = Default::default();
    result.finding = None;

    result.cost.usd.take_if(|usd| *usd < 0.0);

    // The limit that decides what is committed is this machine's.
    let max_bytes = assignment.disk.max_artifact_bytes();
    result
        .artifacts
        .retain(|artifact| file_archive::is_safe_path(&artifact.path));
    for artifact in &mut result.artifacts {
        artifact.oversized = artifact.bytes > max_bytes;
    }
}

fn import_files(project: &Project, assignment: &Assignment, unpacked: &Path) -> Result<()> {
    let job_dir = project.path(&assignment.job_dir);
    let log_file = project.path(&assignment.log_file);
    dir::create_private(dir::parent(&job_dir))?;
    dir::create_private(dir::parent(&log_file))?;

    // A worker that prints nothing has no log, and a log is not worth failing the attempt for.
    fs::rename(unpacked.join(entry::LOG), &log_file)
        .context("write", &log_file)
        .if_found()
        .log_err();

    file_archive::move_contents(&unpacked.join(entry::JOB_DIR), &job_dir)
}

/// Moves the job's branch to the commit that the node reported. `None` if it has no changes.
fn import_branch(
    project: &Project,
    claim: &RemoteClaim,
    reported: Option<Branch>,
    unpacked: &Path,
) -> Result<Option<Branch>> {
    let WorkDir::Worktree { branch, .. } = &claim.assignment().work_dir else {
        return Ok(None);
    };
    let (Some(base), Some(reported)) = (claim.branch_base(), reported) else {
        return Ok(None);
    };

    let repo = open_repo(project)?;
    let bundles = Bundles::new(&repo);
    bundles.unpack(&reported.tip, &unpacked.join(entry::BUNDLE))?;

    let base = bundles.with_base(base, &reported.base);
    Ok(bundles.import_branch(branch, &base, &reported.tip)?)
}

fn open_repo(project: &Project) -> Result<Repo> {
    Repo::discover(&project.root, &project.config.git)?
        .ok_or_else(|| Error::refused("the project is no longer in a git repository"))
}
