//! Makes the assignment for a check that runs outside any attempt.

use crate::model::assignment::{Assignment, TaskAction, WorkDir};
use crate::model::history::Job;
use crate::model::project::Project;
use crate::recipe::StepTask;
use crate::recipe::task_context::TaskContext;

/// Describes the check of the worker that made the branch of `job`, if it has one. The caller
/// names the log.
pub fn assign_check(project: &Project, job: &Job) -> Option<Assignment> {
    let config = &project.config;
    let setup = job.setup.as_ref()?;
    let worker_name = job.branch_worker()?;
    let worker = config.workers.get(worker_name)?;
    if worker.check.is_empty() {
        return None;
    }

    let context = TaskContext {
        job,
        setup,
        task: &StepTask::default(),
        worker: worker.kind.capabilities(),
    };
    let env = context.env(1).into_iter();
    let timeout = job.item.options.timeout.or(setup.plan.defaults().timeout);

    Some(Assignment {
        key: job.item.key.clone(),
        job_number: job.number,
        task: "check".to_owned(),
        ledger_position: 0,
        runner_pid: std::process::id(),
        title: job.item.title.clone(),
        worker_name: worker_name.to_owned(),
        worker: worker.clone(),
        // It has no work of its own.
        action: TaskAction::CombineBranches(Vec::new()),
        work_dir: WorkDir::ProjectRoot,
        job_dir: setup.folder.clone(),
        output_dir: context.output_dir(),
        log_file: String::new(),
        protected_files: Vec::new(),
        env: env.map(|(name, value)| (name.to_owned(), value)).collect(),
        cap_usd: None,
        timeout: timeout.unwrap_or(config.timeout),
        kill_grace: config.kill_grace,
        git: config.git.clone(),
        disk: config.disk.clone(),
    })
}
