//! What follows from a task's place in its job: its directory, branch, inputs and requirements.
//!
//! Commands come only from the recipe, never from the item.

use std::collections::BTreeMap;

use super::iterations::SYNTHESIS_TASK;
use super::steps::{self, FinishedStep};
use super::{StepTask, join_non_empty};
use crate::base::text;
use crate::model::assignment::{FileBatch, NotebookRun, Requirements};
use crate::model::capabilities::Capabilities;
use crate::model::history::Job;
use crate::model::layout::BRANCH_PREFIX;
use crate::model::stored::{JobSetup, Plan};

/// The system limits the length of an environment variable.
const MAX_ENV_CHARS: usize = 4000;

/// One task of an opened job, and what its worker can do.
#[derive(Clone, Copy)]
pub struct TaskContext<'a> {
    pub job: &'a Job,
    pub setup: &'a JobSetup,
    pub task: &'a StepTask,
    pub worker: Capabilities,
}

impl<'a> TaskContext<'a> {
    pub fn plan(&self) -> &'a Plan {
        &self.setup.plan
    }

    /// The task's directory, relative to the project root.
    pub fn output_dir(&self) -> String {
        self.in_job_dir(&self.task.dir)
    }

    /// The path from the project root of `path`, which is relative to the job's directory.
    pub fn in_job_dir(&self, path: &str) -> String {
        join_non_empty(&[&self.setup.folder, path], "/")
    }

    /// The task's files, in a job with `each`.
    pub fn files(&self) -> Option<Vec<String>> {
        let all = &self.plan().each.as_ref()?.files;
        let indexes = self.task.files.as_ref()?;
        let files = indexes.iter().filter_map(|&index| all.get(index));
        Some(files.cloned().collect())
    }

    /// The steps that have finished in the task's iteration, in order.
    fn finished_steps(&self) -> Vec<FinishedStep<'a>> {
        steps::walk(self.job, self.plan(), self.task.iteration).finished_steps
    }

    /// The latest finished run of each step in the task's iteration, by the step's name.
    pub fn latest_finished_steps(&self) -> BTreeMap<&'a str, FinishedStep<'a>> {
        let mut latest = BTreeMap::new();
        for finished in self.finished_steps() {
            if let Some(step) = finished.step {
                latest.insert(step.name.as_str(), finished);
            }
        }
        latest
    }

    /// The name of the branch for the task's worktree.
    pub fn branch(&self) -> String {
        if let Some(branch) = &self.task.branch {
            return branch.clone();
        }

        let job_branch = match &self.setup.branch {
            Some(branch) => branch.clone(),
            // No name is reserved for a job that opened before any worker used worktrees.
            None => {
                let item = &self.job.item;
                format!(
                    "{BRANCH_PREFIX}{}-{:.6}-{}",
                    item.slug(),
                    item.key,
                    self.job.number
                )
            }
        };
        join_non_empty(&[&job_branch, &self.task.branch_suffix], "-")
    }

    /// The commits that a parallel step starts from: the work of its iteration so far.
    pub fn base_commits(&self) -> Vec<String> {
        let iteration_suffix = steps::iteration_dir(self.task.iteration);
        if self.task.files.is_some() || self.task.branch_suffix == iteration_suffix {
            return Vec::new();
        }

        let job_branch = self.setup.branch.as_deref().unwrap_or_default();
        let iteration_branch = join_non_empty(&[job_branch, &iteration_suffix], "-");
        self.job
            .branches()
            .into_iter()
            .filter(|branch| branch.name == iteration_branch)
            .map(|branch| branch.tip.clone())
            .collect()
    }

    /// The environment variables that describe the item and the task to the worker.
    pub fn env(&self, attempt_number: u32) -> Vec<(&'static str, String)> {
        let item = &self.job.item;
        let step_name = match &self.task.step {
            Some(step) => step.name.as_str(),
            None if self.task.is_synthesis => SYNTHESIS_TASK,
            None if self.task.update.is_some() => "update",
            None => "",
        };
        let skills = text::one_line(&item.options.skills.join(","));

        vec![
            ("FBATCH_ID", item.id().to_owned()),
            ("FBATCH_TITLE", env_value(&item.title)),
            ("FBATCH_SECTION", env_value(&item.section)),
            ("FBATCH_SOURCE", item.source.clone()),
            ("FBATCH_ATTEMPT", attempt_number.to_string()),
            ("FBATCH_ITERATION", self.task.iteration.max(1).to_string()),
            ("FBATCH_STEP", step_name.to_owned()),
            ("FBATCH_ROUND", self.task.round.max(1).to_string()),
            ("FBATCH_SKILLS", env_value(&skills)),
        ]
    }

    /// What the recipe and `each` require of the call.
    pub fn requirements(&self) -> Requirements {
        let files = self.files().map(|names| {
            let edits = self.job.results().flat_map(|result| &result.edits);
            FileBatch {
                names,
                earlier_edits: edits.cloned().collect(),
            }
        });
        let Some(step) = &self.task.step else {
            return Requirements {
                files,
                ..Requirements::default()
            };
        };

        // A slash command knows nothing of the recipe, so only the first, main file is required.
        let mut expects = step.expects.clone();
        if self.slash_command().is_some() {
            expects.truncate(1);
        }

        let iteration_dir = self.iteration_dir();
        let keep = step.keep.as_ref();
        Requirements {
            files,
            schema: step.schema.clone(),
            check: step.check.clone(),
            artifacts: step.artifacts.clone(),
            expects,
            keep: keep.map(|name| join_non_empty(&[&iteration_dir, name], "/")),
        }
    }

    /// The name of the project's slash command, if it replaces the task's prompt.
    pub fn slash_command(&self) -> Option<&'a str> {
        let is_available = self.worker.slash_commands && self.plan().command_file.is_some();
        if !is_available || self.task.files.is_some() || self.task.step.is_none() {
            return None;
        }
        self.plan().recipe.as_ref()?.command.as_deref()
    }

    /// The input of the built-in notebook step. It is `None` if the job is not an analysis.
    pub fn notebook_run(&self) -> Option<NotebookRun> {
        let spec = self.plan().analysis.as_deref()?.clone();
        let finished_steps = self.finished_steps();
        let calls: Vec<&FinishedStep> = finished_steps
            .iter()
            .rev()
            .filter(|finished| finished.step.is_some_and(|step| step.builtin.is_none()))
            .collect();

        let reported_issues = calls
            .first()
            .and_then(|newest| newest.result.report.extra.get("issues")?.as_array());

        Some(NotebookRun {
            search_dirs: calls
                .iter()
                .map(|call| self.in_job_dir(&call.dir))
                .collect(),
            target_dir: self.iteration_dir(),
            has_valid_notebook: steps::latest_finding(&finished_steps).is_some(),
            claims_fixes: reported_issues.is_some_and(|issues| !issues.is_empty()),
            spec,
        })
    }

    fn iteration_dir(&self) -> String {
        self.in_job_dir(&steps::iteration_dir(self.task.iteration))
    }
}

/// Makes `value` fit in an environment variable, which cannot hold a zero byte.
fn env_value(value: &str) -> String {
    text::truncate(&value.replace('\0', ""), MAX_ENV_CHARS)
}
