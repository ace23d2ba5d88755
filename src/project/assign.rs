//! Makes the assignment for a task's next attempt, reading the files that its prompt quotes.

use super::job_files;
use super::sources::source_of;
use crate::analysis;
use crate::base::diagnostic::Diagnostic;
use crate::base::limits;
use crate::base::time::Period;
use crate::evidence;
use crate::fs::document;
use crate::model::assignment::{
    Assignment, MergeTask, Requirements, TaskAction, WorkDir, WorkerRequest,
};
use crate::model::config::{MergeMethod, Worker, Workspace};
use crate::model::history::{Attempt, Job, Reopening};
use crate::model::layout::{self, STATE_DIR};
use crate::model::project::Project;
use crate::model::stored::{BuiltinStep, Decision, Evidence, Session};
use crate::recipe::prompt::{self, AgentContext};
use crate::recipe::prompt_builder::{PromptBuilder, QuotedText};
use crate::recipe::revision_prompt::RevisionPrompt;
use crate::recipe::task_context::TaskContext;
use crate::recipe::{
    self, StepTask, Task, TaskKind, UpdateTask, iterations, update, update_prompt,
};
use crate::schedule::ScheduleContext;
use crate::source::inbox;

/// The timeout for each process of a built-in step, unless the item sets its own.
const BUILTIN_STEP_TIMEOUT: Period = Period::seconds(600);

/// The attempt that a runner has decided to start.
#[derive(Clone, Copy)]
pub struct NextAttempt<'a> {
    pub job: &'a Job,
    pub task: &'a Task,
    pub worker_name: &'a str,
    /// The most that a call of the worker may cost.
    pub cap_usd: Option<f64>,
    /// Replaces the worker's configured workspace.
    pub workspace: Option<Workspace>,
    /// Whether the project is in a git repository.
    pub in_git: bool,
}

/// Why an attempt cannot be assigned yet.
#[derive(Debug, thiserror::Error)]
pub enum AssignError {
    /// The queue is out of date. The next scan finds the item again, or reports why it cannot.
    #[error("the item or its worker has changed")]
    Stale,
    /// No model is paid to work without the user's rules, so the worker is paused.
    #[error("{} cannot be given to the worker: {}; {}", .0.path, .0.message, .0.help)]
    UnreadableRules(Box<Diagnostic>),
}

/// Makes the assignment for the attempt `next`.
pub fn assign(schedule: ScheduleContext, next: NextAttempt) -> Result<Assignment, AssignError> {
    let setup = next.job.setup.as_ref().ok_or(AssignError::Stale)?;
    let whole_job = StepTask::default();
    let step_task = match &next.task.kind {
        TaskKind::Step(step_task) => step_task,
        TaskKind::CombineBranches(_) | TaskKind::Merge(_) => &whole_job,
    };

    let configured = schedule.project.config.workers.get(next.worker_name);
    let mut worker = configured.ok_or(AssignError::Stale)?.clone();
    worker.workspace = next.workspace.or(worker.workspace);
    let revision = revision_of(next.job, step_task);
    let revises_branch = revision.is_some_and(|revision| revision.follow_up.branch.is_some());
    if step_task.update.is_some() || revises_branch {
        worker.workspace = Some(Workspace::Worktree);
    }
    if !step_task.is_checked() {
        worker.check.clear();
    }

    let context = TaskContext {
        job: next.job,
        setup,
        task: step_task,
        worker: worker.kind.capabilities(),
    };
    let builder = AssignmentBuilder {
        project: schedule.project,
        schedule,
        next,
        context,
        worker,
        attempts: recipe::attempts_of(next.job, &next.task.id),
    };
    builder.build()
}

/// The revision that `task` carries out, if it is one.
fn revision_of<'a>(job: &'a Job, task: &StepTask) -> Option<&'a Reopening> {
    job.last_revision().filter(|_| task.is_revision)
}

struct AssignmentBuilder<'a> {
    project: &'a Project,
    schedule: ScheduleContext<'a>,
    next: NextAttempt<'a>,
    context: TaskContext<'a>,
    worker: Worker,
    /// The earlier attempts at the task.
    attempts: &'a [Attempt],
}

impl AssignmentBuilder<'_> {
    fn build(self) -> Result<Assignment, AssignError> {
        let job = self.next.job;
        let config = &self.project.config;

        let action = self.action()?;
        let calls_worker = matches!(action, TaskAction::CallWorker(_));

        Ok(Assignment {
            key: job.item.key.clone(),
            job_number: job.number,
            task: self.next.task.id.clone(),
            ledger_position: self.schedule.history.position,
            runner_pid: std::process::id(),
            title: job.item.title.clone(),
            worker_name: self.next.worker_name.to_owned(),
            work_dir: self.work_dir(&action),
            action,
            job_dir: self.context.setup.folder.clone(),
            output_dir: self.context.output_dir(),
            log_file: self.log_file(),
            protected_files: self.project.irreplaceable_files(),
            env: self.env(),
            cap_usd: self.next.cap_usd.filter(|_| calls_worker),
            timeout: self.timeout(),
            kill_grace: config.kill_grace,
            git: config.git.clone(),
            disk: config.disk.clone(),
            worker: self.worker,
        })
    }

    fn action(&self) -> Result<TaskAction, AssignError> {
        let builtin = match &self.next.task.kind {
            TaskKind::Merge(branch) => {
                return Ok(TaskAction::Merge(MergeTask {
                    branch: branch.clone(),
                    own_files: self.project.inbox_and_siblings(),
                }));
            }
            TaskKind::CombineBranches(branches) => {
                return Ok(TaskAction::CombineBranches(branches.clone()));
            }
            TaskKind::Step(step_task) => step_task.builtin(),
        };

        match builtin {
            None => match &self.context.task.update {
                Some(task) => self.call_for_update(task),
                None => self.call_worker(),
            },
            Some(BuiltinStep::Environment) => {
                let spec = self.context.plan().analysis.as_ref();
                let packages = spec.ok_or(AssignError::Stale)?.packages(&[]);
                Ok(TaskAction::InstallPackages(packages))
            }
            Some(BuiltinStep::Notebook) => {
                let run = self.context.notebook_run().ok_or(AssignError::Stale)?;
                Ok(TaskAction::RunNotebook(Box::new(run)))
            }
        }
    }

    fn work_dir(&self, action: &TaskAction) -> WorkDir {
        match action {
            TaskAction::CombineBranches(_) => self.worktree(),
            TaskAction::CallWorker(_) if self.calls_in_worktree() => self.worktree(),
            TaskAction::CallWorker(_) => match self.worker.workspace() {
                Workspace::InPlace => WorkDir::ProjectRoot,
                Workspace::Worktree => WorkDir::OutputDir,
            },
            _ => WorkDir::ProjectRoot,
        }
    }

    fn calls_in_worktree(&self) -> bool {
        self.worker.workspace() == Workspace::Worktree
            && self.next.in_git
            && !self.context.task.is_synthesis
    }

    fn worktree(&self) -> WorkDir {
        let item = &self.next.job.item;

        if self.context.task.update.is_some() {
            return WorkDir::Worktree {
                branch: layout::update_branch(&self.context.branch(), &self.next.task.id),
                after: Vec::new(),
                inputs: Vec::new(),
                finished: Vec::new(),
            };
        }

        let mut after = update::merged_dependencies(self.next.job);
        for dependency in self.schedule.dependencies(item) {
            after.extend(commits_to_build_on(dependency, self.project));
        }
        after.extend(self.context.base_commits());

        let mut inputs = Vec::new();
        if source_of(item).item_is_whole_file() {
            inputs.push(item.source.clone());
        }
        inputs.extend(self.context.plan().command_file.clone());
        inputs.extend(self.context.files().unwrap_or_default());

        let finished = self.schedule.history.awaiting_archive();
        WorkDir::Worktree {
            branch: self.context.branch(),
            after,
            inputs,
            finished: finished
                .flat_map(|job| job.branches_to_close())
                .cloned()
                .collect(),
        }
    }

    fn log_file(&self) -> String {
        let setup = self.context.setup;
        let task = &self.next.task.id;
        let number = self.attempts.len() + 1;
        format!(
            "{STATE_DIR}/logs/{}/{}.{task}.{number}.log",
            setup.run,
            setup.name()
        )
    }

    fn env(&self) -> Vec<(String, String)> {
        let history = self.next.job.tasks.get(&self.next.task.id);
        let failures = history.map_or(0, |history| history.failures());
        let mut env = self.context.env(failures + 1);

        // An agent tries its notebook with the Python that fbatch will use. A command may need its
        // own Python.
        let runs_notebooks = self.context.worker.is_agent || self.context.task.builtin().is_some();
        if runs_notebooks && let Some(spec) = &self.context.plan().analysis {
            env.extend(analysis::env_variables(spec, &self.project.root));
        }

        env.into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    fn timeout(&self) -> Period {
        let task = self.context.task;
        let default = if task.builtin().is_some() {
            BUILTIN_STEP_TIMEOUT
        } else {
            let of_recipe = self.context.plan().defaults().timeout;
            of_recipe.unwrap_or(self.project.config.timeout)
        };

        let timeout = self.next.job.item.options.timeout.unwrap_or(default);
        match task.time_left {
            Some(time_left) => Period(time_left.min(timeout.0)),
            None => timeout,
        }
    }

    /// The call of the worker, or a failure if the recipe's template cannot be rendered.
    fn call_worker(&self) -> Result<TaskAction, AssignError> {
        let quoted = read_quoted_text(self.project, self.context)?;
        let prompts = PromptBuilder {
            project: self.project,
            context: self.context,
            quoted: &quoted,
        };
        let instructions = match prompts.instructions() {
            Ok(instructions) => instructions,
            Err(error) => return Ok(TaskAction::Fail(error.to_string())),
        };

        let mut request = if self.context.worker.calls_model() {
            self.model_request(&prompts, &instructions)?
        } else {
            self.command_request(&quoted, instructions)
        };
        // A chat model has no tool to read a file with.
        if self.context.worker.is_agent || !self.context.worker.calls_model() {
            request.failed_log = prompt::failed_check_log(self.attempts).map(str::to_owned);
        }

        let in_worktree = self.calls_in_worktree();
        request.own_paths = self.project.own_paths();

        let state = self.schedule.history.workers.get(self.next.worker_name);
        let failing_check = state.and_then(|state| state.check_to_probe(self.attempts));
        request.failing_check = failing_check.cloned();
        request.catch_up = state.is_some_and(|state| state.failing_check.is_some())
            || self.last_check_was_excused();
        if in_worktree {
            request.queue_globs = self.project.queue_globs();
            request.inherited_warnings = self.inherited_warnings();
            request.may_merge_dependencies = self.may_merge_dependencies();
        }
        Ok(TaskAction::CallWorker(Box::new(request)))
    }

    /// The call of the worker that finishes a merge, or a failure if it cannot be made.
    fn call_for_update(&self, task: &UpdateTask) -> Result<TaskAction, AssignError> {
        if let Some(cause) = self.obstacle_to_update() {
            return Ok(TaskAction::Fail(cause.to_owned()));
        }
        let mut action = self.call_worker()?;
        let TaskAction::CallWorker(request) = &mut action else {
            return Ok(action);
        };

        let job = self.next.job;
        let history = self.schedule.history;
        let branch = self.context.branch();

        request.merge = Some(update::merge_request(
            history,
            job,
            task,
            branch,
            self.attempts,
        ));
        request.catch_up = false;
        request.inherited_warnings.clear();
        Ok(action)
    }

    fn obstacle_to_update(&self) -> Option<&'static str> {
        if self.project.config.concurrency == 0 {
            Some("an update runs only on the machine that has the inbox, whose `concurrency` is 0")
        } else if !self.next.in_git {
            Some("the project is no longer in a git repository")
        } else if !self.context.worker.can_finish_merge() {
            Some("its worker is of a kind that cannot resolve a conflict")
        } else {
            None
        }
    }

    /// That takes one more call of the worker, so the user must have asked for it.
    fn may_merge_dependencies(&self) -> bool {
        let job = self.next.job;
        (self.worker.rehearse || job.may_update_dependencies)
            && self.context.worker.can_finish_merge()
            && job.follow_ups().is_empty()
    }

    /// Whether the task's newest check failed through no fault of its own.
    fn last_check_was_excused(&self) -> bool {
        let has_check =
            |attempt: &&Attempt| attempt.result().is_some_and(|end| end.check.is_some());
        let last = self.attempts.iter().rfind(has_check);
        last.is_some_and(|attempt| attempt.not_counted || attempt.red_base.is_some())
    }

    fn inherited_warnings(&self) -> Vec<Evidence> {
        let dependencies = self.schedule.dependencies(&self.next.job.item);
        dependencies
            .into_iter()
            .filter(|dependency| !commits_to_build_on(dependency, self.project).is_empty())
            .filter_map(evidence::job::builds_on)
            .collect()
    }

    fn command_request(&self, quoted: &QuotedText, instructions: String) -> WorkerRequest {
        let mut request = WorkerRequest {
            input: instructions + &self.retry_context(quoted),
            requirements: self.requirements(),
            ..WorkerRequest::default()
        };
        if self.context.worker.runs_item_text() {
            let text = quoted.design.as_ref().unwrap_or(&self.next.job.item.body);
            request.scripts = inbox::shell_blocks(text);
        }
        request
    }

    fn model_request(
        &self,
        prompts: &PromptBuilder,
        instructions: &str,
    ) -> Result<WorkerRequest, AssignError> {
        let requirements = self.requirements();
        let retry_context = self.retry_context(prompts.quoted);
        let output_dir = self.project.path(&self.context.output_dir());
        let agent = AgentContext {
            output_dir: &output_dir.to_string_lossy(),
            check: self.check(&requirements),
            in_worktree: self.calls_in_worktree(),
            has_tools: self.context.worker.is_agent,
        };

        let slash_prompt = prompts.slash_prompt(&retry_context);
        let is_slash_command = slash_prompt.is_some();
        let input = match slash_prompt {
            Some(slash_prompt) => slash_prompt,
            None => {
                let rules = read_rules(self.project)?;
                let item = &self.next.job.item;
                prompt::agent_prompt(item, &rules, instructions, &retry_context, &agent)
            }
        };
        let resume = self.resume(prompts, &agent);

        let mut read_only_paths = self.project.control_paths();
        if requirements.files.is_some() {
            read_only_paths.push(self.project.completed_file());
            read_only_paths.push(self.project.failed_file());
        }

        Ok(WorkerRequest {
            input,
            is_slash_command,
            resume,
            read_only_paths,
            requirements,
            ..WorkerRequest::default()
        })
    }

    /// The session to go on in, if any, and what the agent is told there.
    fn resume(&self, prompts: &PromptBuilder, agent: &AgentContext) -> Option<(Session, String)> {
        if let Some(revision) = self.revision_prompt() {
            return revision.resumed(self.next.worker_name, agent);
        }
        if let Some(task) = &self.context.task.update {
            let session =
                update_prompt::session(self.next.job, self.next.worker_name, self.attempts)?;
            let text = agent.follow_up_instructions() + &self.update_context(task);
            return Some((session.clone(), text));
        }

        let session = prompt::session_to_resume(self.next.worker_name, self.attempts, None)?;
        let text = prompt::resume_prompt(self.attempts) + &prompts.files_section();
        Some((session.clone(), text))
    }

    /// The check that the model is told of.
    fn check<'a>(&'a self, requirements: &'a Requirements) -> &'a [String] {
        if self.worker.check.is_empty() {
            &requirements.check
        } else {
            &self.worker.check
        }
    }

    fn requirements(&self) -> Requirements {
        let mut requirements = self.context.requirements();
        if let Some(batch) = &mut requirements.files {
            // Another item's change that awaits its commit is not the user's work either.
            for (_, edit) in &self.schedule.history.commits.edits {
                batch.earlier_edits.push(edit.clone());
            }
        }
        requirements
    }

    fn retry_context(&self, quoted: &QuotedText) -> String {
        let job = self.next.job;
        if let Some(task) = &self.context.task.update {
            return self.update_context(task);
        }

        let Some(revision) = self.revision_prompt() else {
            let split_from = self.context.task.split_from.iter();
            let inherited: Vec<_> = split_from
                .map(|task| recipe::attempts_of(job, task))
                .collect();
            return prompt::retry_context(job, &inherited, "", self.attempts);
        };

        let earlier_tasks = job.tasks.keys().filter(|id| **id != self.next.task.id);
        let inherited: Vec<_> = earlier_tasks
            .map(|task| recipe::attempts_of(job, task))
            .collect();
        let request = if self.context.worker.calls_model() {
            revision.for_new_session(&quoted.answers)
        } else {
            revision.for_command()
        };
        prompt::retry_context(job, &inherited, &request, self.attempts)
    }

    fn update_context(&self, task: &UpdateTask) -> String {
        let explanation = update_prompt::explanation(self.schedule.history, task, self.attempts);
        explanation + &prompt::attempts_context(self.attempts)
    }

    fn revision_prompt(&self) -> Option<RevisionPrompt<'_>> {
        Some(RevisionPrompt {
            revision: revision_of(self.next.job, self.context.task)?,
            attempts: self.attempts,
            in_worktree: self.calls_in_worktree() && self.context.worker.edits_files,
        })
    }
}

/// The tips of the branches of `dependency` that a dependent item starts from.
fn commits_to_build_on(dependency: &Job, project: &Project) -> Vec<String> {
    // Iterations are alternatives. The one that the user accepts arrives through the user's branch.
    let setup = dependency.setup.as_ref();
    if setup.is_some_and(|setup| setup.plan.iterations > Some(1)) {
        return Vec::new();
    }

    dependency
        .branches()
        .into_iter()
        .filter(|branch| match dependency.decision(branch) {
            // After a squash or a rebase, the user's branch has the work under other commits.
            Some(Decision::Merged { .. }) => project.config.git.merge_method == MergeMethod::Merge,
            decision => !decision.is_some_and(Decision::drops_work),
        })
        .map(|branch| branch.tip.clone())
        .collect()
}

/// The user's rules, which are empty if there is no such file.
pub fn read_rules(project: &Project) -> Result<String, AssignError> {
    let path = project.rules_file();
    match document::read(&project.root, &path, limits::MAX_DESIGN_BYTES) {
        Ok(rules) => Ok(rules.unwrap_or_default()),
        Err(error) => Err(AssignError::UnreadableRules(Box::new(error))),
    }
}

fn read_quoted_text(project: &Project, context: TaskContext) -> Result<QuotedText, AssignError> {
    let mut quoted = QuotedText::default();

    let item = &context.job.item;
    let source = source_of(item);
    if source.item_is_whole_file() {
        match document::read(&project.root, &item.source, source.max_bytes()) {
            Ok(Some(text)) => quoted.design = Some(text.trim_start_matches('\u{feff}').to_owned()),
            // Its item comes from the ledger, so no later scan would find the file or end the job.
            _ if context.job.is_reopened() => {}
            _ => return Err(AssignError::Stale),
        }
    }

    if let Some(revision) = revision_of(context.job, context.task) {
        let job_dir = project.path(&context.setup.folder);
        quoted.answers = job_files::answers(&job_dir, &revision.earlier.rounds);
    } else if context.task.is_synthesis {
        let job_dir = project.path(&context.setup.folder);
        for (number, sequence) in (1..).zip(iterations::sequences(context.job, context.plan())) {
            if sequence.is_completed() {
                let documents = job_files::documents(&job_dir, number, &sequence);
                quoted.iterations.insert(number, documents);
            }
        }
    } else if context.task.step.is_some() {
        for (name, finished) in context.latest_finished_steps() {
            let step_dir = project.path(&context.in_job_dir(&finished.dir));
            let output = job_files::step_output(&step_dir);
            quoted.steps.insert(name.to_owned(), output);
        }
        if let Some(spec) = &context.plan().analysis {
            quoted.analysis = analysis::template_values(spec, &project.root);
        }
    }

    Ok(quoted)
}
