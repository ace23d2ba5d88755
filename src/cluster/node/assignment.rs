//! Turns a job's request into an assignment for this machine, and creates its worktree.
//!
//! Every command comes from this machine's own settings, every path must stay inside the
//! workspace, and the machine's own checkout is never worked in.

use std::fs;
use std::path::{Path, PathBuf};

use super::supervisor_messages::NodeSettings;
use super::workspace;
use crate::base::error::{Error, IoContext, Result};
use crate::cluster::protocol::file_archive;
use crate::cluster::protocol::messages::{self, JobRequest, entry};
use crate::git::{BranchBase, Bundles, Repo, WorktreeSpec};
use crate::model::assignment::{Assignment, TaskAction, WorkDir};
use crate::model::layout::STATE_DIR;

/// An assignment that is ready to run.
pub struct PreparedJob {
    pub assignment: Assignment,
    /// The machine's clone, if the job has a worktree in it.
    pub repo: Option<Repo>,
}

/// Why this machine fails a job without starting its worker.
#[derive(Debug, thiserror::Error)]
enum InvalidRequest {
    #[error("its job names {0:?}, which is outside its folders")]
    UnsafePath(String),
    #[error(
        "the machine's own recipes have no check for {0}; pull there, and restart `fbatch work`"
    )]
    UnknownCheck(String),
}

/// Prepares the job whose request has been unpacked into its workspace in the project at `root`.
pub fn prepare(
    root: &Path,
    mut settings: NodeSettings,
    request: JobRequest,
) -> Result<PreparedJob> {
    // Like every path in an assignment, these are relative to the root.
    let workspace_dir = format!(
        "{STATE_DIR}/{}",
        workspace::dir_name(&settings.source.workspace)
    );
    let job_dir = format!("{workspace_dir}/{}", entry::JOB_DIR);
    let output_dir = match request.output_dir.as_str() {
        "" => job_dir.clone(),
        subdir => format!("{job_dir}/{subdir}"),
    };

    let validated = find_step_check(&settings, &request).and_then(|check| {
        check_paths(&request)?;
        Ok(check)
    });
    let worktree = match &request.branch_base {
        Some(base) if validated.is_ok() => {
            Some(create_worktree(root, &settings, base, &request.inputs)?)
        }
        _ => None,
    };

    let action = match validated {
        Err(invalid) => TaskAction::Fail(invalid.to_string()),
        Ok(step_check) => {
            let mut worker_request = request.worker_request;
            worker_request.requirements.check = step_check;
            // The logs of earlier attempts are on the coordinator.
            worker_request.failed_log = None;
            if let Some(path) = &mut worker_request.requirements.keep {
                *path = format!("{job_dir}/{path}");
            }

            let job_path = root.join(&job_dir);
            let project_path = worktree
                .as_ref()
                .map_or(&job_path, |worktree| &worktree.project_dir);
            for (placeholder, path) in [
                (&request.job_dir_placeholder, &job_path),
                (&request.root_placeholder, project_path),
            ] {
                messages::replace_in_prompts(
                    &mut worker_request,
                    placeholder,
                    &path.to_string_lossy(),
                );
            }
            TaskAction::CallWorker(Box::new(worker_request))
        }
    };

    if !request.checks.worker {
        settings.worker.check.clear();
    }
    let assignment = Assignment {
        key: request.key,
        job_number: request.job_number,
        task: request.task,
        // There is no ledger and no runner on this machine.
        ledger_position: 0,
        runner_pid: 0,
        title: request.title,
        worker_name: settings.worker_name,
        worker: settings.worker,
        action,
        work_dir: worktree
            .as_ref()
            .map_or(WorkDir::OutputDir, JobWorktree::work_dir),
        output_dir,
        job_dir,
        log_file: format!("{workspace_dir}/{}", entry::LOG),
        protected_files: Vec::new(),
        env: messages::allowed_env(&request.env),
        cap_usd: request.cap_usd,
        timeout: request.timeout,
        kill_grace: settings.kill_grace,
        git: settings.git,
        disk: settings.disk,
    };
    Ok(PreparedJob {
        assignment,
        repo: worktree.map(|worktree| worktree.repo),
    })
}

/// This machine's command for the check that the request selects. Empty if it selects none.
fn find_step_check(
    settings: &NodeSettings,
    request: &JobRequest,
) -> Result<Vec<String>, InvalidRequest> {
    let Some(step) = &request.checks.step else {
        return Ok(Vec::new());
    };
    let check = settings.step_checks.get(step).cloned();
    check.ok_or_else(|| InvalidRequest::UnknownCheck(step.clone()))
}

fn check_paths(request: &JobRequest) -> Result<(), InvalidRequest> {
    let requirements = &request.worker_request.requirements;

    let mut paths: Vec<&String> = request.inputs.iter().collect();
    paths.extend(&request.worker_request.read_only_paths);
    if !request.output_dir.is_empty() {
        paths.push(&request.output_dir);
    }
    paths.extend(&requirements.keep);
    paths.extend(&requirements.expects);
    for (glob, name) in &requirements.artifacts {
        paths.extend([glob, name]);
    }

    for path in paths {
        if !file_archive::is_safe_path(path.trim_start_matches("./")) {
            return Err(InvalidRequest::UnsafePath(path.clone()));
        }
    }
    Ok(())
}

/// A worktree of the machine's clone, at the commit that the coordinator sent.
struct JobWorktree {
    repo: Repo,
    branch: String,
    /// The project's directory in the worktree.
    project_dir: PathBuf,
}

impl JobWorktree {
    fn work_dir(&self) -> WorkDir {
        WorkDir::Worktree {
            branch: self.branch.clone(),
            after: Vec::new(),
            inputs: Vec::new(),
            finished: Vec::new(),
        }
    }
}

fn create_worktree(
    root: &Path,
    settings: &NodeSettings,
    base: &BranchBase,
    inputs: &[String],
) -> Result<JobWorktree> {
    let Some(repo) = Repo::discover(root, &settings.git)? else {
        return Err(Error::refused(
            "`fbatch work` must run in a clone of the project",
        ));
    };
    let state_dir = root.join(STATE_DIR);
    let workspace_dir = state_dir.join(workspace::dir_name(&settings.source.workspace));

    let bundles = Bundles::new(&repo);
    bundles.unpack(&base.tip, &workspace_dir.join(entry::BUNDLE))?;

    // The inputs are copied in from a directory that is laid out like the coordinator's checkout.
    let input_checkout = workspace_dir.join("input-checkout");
    let input_dir = repo.project_in(&input_checkout);
    let unpacked_inputs = workspace_dir.join(entry::INPUTS);
    fs::create_dir_all(&input_dir).context("create", &input_dir)?;
    if unpacked_inputs.is_dir() {
        fs::rename(unpacked_inputs, &input_dir).context("write", &input_dir)?;
    }

    let branch = workspace::branch_name(&settings.source.workspace);
    let spec = WorktreeSpec {
        inputs: inputs.to_vec(),
        ..WorktreeSpec::new(&branch)
    };
    let project_dir = bundles.create_remote_worktree(&spec, base, &input_checkout)?;

    Ok(JobWorktree {
        repo,
        branch,
        project_dir,
    })
}
