//! Makes the assignment for a task's next attempt.

use super::each_files;
use crate::base::time::Period;
use crate::base::{limits, text};
use crate::fs::document;
use crate::model::assignment::{Assignment, TaskAction, WorkDir, WorkerRequest};
use crate::model::config::{self, Worker, Workspace};
use crate::model::history::{Attempt, History, Job};
use crate::model::layout::STATE_DIR;
use crate::model::stored::{Decision, Kind, Session, Verdict};
use crate::recipe::prompt::{self, AgentContext};
use crate::recipe::prompt_builder::PromptBuilder;
use crate::recipe::{BuiltinStep, StepTask, Task, TaskKind, join_non_empty};
use crate::schedule::ScheduleContext;
use crate::source::inbox;

/// For each process of a step that is fbatch's own, unless the item sets a `timeout`.
const BUILTIN_STEP_TIMEOUT: Period = Period::seconds(600);

/// `None` if the item's design cannot be read.
pub fn assignment(
    situation: ScheduleContext,
    job: &Job,
    task: &Task,
    name: &str,
    cap_usd: Option<f64>,
    in_git: bool,
) -> Option<Assignment> {
    let project = situation.project;
    let item = &job.item;
    let place = job.setup.as_ref()?;
    let whole = StepTask::default();
    let config = &project.config;
    let mut worker = project.config.workers.get(name)?.clone();
    let part = if let TaskKind::Step(part) = &task.kind {
        part
    } else {
        &whole
    };
    let brief = PromptBuilder {
        project,
        job,
        setup: place,
        task: part,
        kind: worker.kind,
    };
    if !brief.is_checked() {
        worker.check.clear();
    }
    let earlier = job.tasks.get(&task.id);
    let attempts = earlier.map_or(&[][..], |task| &task.attempts);
    let (site, duty) = match (&task.kind, part.builtin()) {
        (TaskKind::Merge(branch), _) => (WorkDir::ProjectRoot, TaskAction::Merge(branch.clone())),
        (TaskKind::CombineBranches(parts), _) => (
            worktree(situation, &brief),
            TaskAction::CombineBranches(parts.clone()),
        ),
        (_, Some(BuiltinStep::Environment)) => (
            WorkDir::ProjectRoot,
            TaskAction::InstallPackages(place.plan.analysis.as_ref()?.packages(&[])),
        ),
        (_, Some(BuiltinStep::Notebook)) => (
            WorkDir::ProjectRoot,
            TaskAction::RunNotebook(Box::new(brief.notebook_run()?)),
        ),
        (TaskKind::Step(_), None) => {
            let site = match worker.workspace() {
                Workspace::InPlace => WorkDir::ProjectRoot,
                Workspace::Worktree if !in_git || part.is_synthesis => WorkDir::OutputDir,
                Workspace::Worktree => worktree(situation, &brief),
            };
            match worker_request(situation.history, &brief, (name, &worker), attempts, &site)? {
                Ok(summons) => (site, TaskAction::CallWorker(Box::new(summons))),
                Err(fault) => (WorkDir::ProjectRoot, TaskAction::Fail(fault)),
            }
        }
    };
    // The system limits a variable's length, and cannot pass a zero byte.
    let variable = |words: &str| text::truncate(&words.replace('\0', ""), 4000);
    let variables = [
        ("FBATCH_ID", item.id().to_owned()),
        ("FBATCH_TITLE", variable(&item.title)),
        ("FBATCH_SECTION", variable(&item.section)),
        ("FBATCH_SOURCE", item.source.clone()),
        (
            "FBATCH_ATTEMPT",
            (earlier.map_or(0, |task| task.failures()) + 1).to_string(),
        ),
    ];
    let usual = if part.builtin().is_some() {
        BUILTIN_STEP_TIMEOUT
    } else {
        place.plan.defaults().timeout.unwrap_or(config.timeout)
    };
    let timeout = item.options.timeout.unwrap_or(usual);
    Some(Assignment {
        key: item.key.clone(),
        job_number: job.number,
        task: task.id.clone(),
        ledger_position: situation.history.position,
        runner_pid: std::process::id(),
        title: item.title.clone(),
        worker_name: name.to_owned(),
        worker,
        cap_usd: cap_usd.filter(|_| matches!(duty, TaskAction::CallWorker(_))),
        action: duty,
        work_dir: site,
        job_dir: place.folder.clone(),
        output_dir: brief.output_dir(),
        log_file: format!(
            "{STATE_DIR}/logs/{}/{}.{}.{}.log",
            place.run,
            place.name(),
            task.id,
            attempts.len() + 1
        ),
        env: variables
            .map(|(name, value)| (name.to_owned(), value))
            .into_iter()
            .chain(brief.variables())
            .collect(),
        timeout: part
            .time_left
            .map_or(timeout, |left| Period(left.min(timeout.0))),
        protected_files: project.irreplaceable_files(),
        kill_grace: config.kill_grace,
        git: config.git.clone(),
        disk: config.disk.clone(),
    })
}

fn worktree(situation: ScheduleContext, brief: &PromptBuilder) -> WorkDir {
    let job = brief.job;
    let earlier = situation.dependencies(&job.item).into_iter();
    let kept = |job: &Job| {
        let mut branches = job.branches();
        // Iterations are alternatives, so only one that the person has accepted is built on, through their branch.
        let rivals = job
            .setup
            .as_ref()
            .is_some_and(|place| place.plan.iterations > Some(1));
        branches.retain(|branch| {
            !rivals && !matches!(job.decision(branch), Some(Decision::Rejected { .. }))
        });
        branches
            .into_iter()
            .map(|branch| branch.tip.clone())
            .collect::<Vec<_>>()
    };
    // A job that opened before any worker used worktrees has no name set aside.
    let unnamed = || {
        format!(
            "fbatch/{}-{:.6}-{}",
            job.item.slug(),
            job.item.key,
            job.number
        )
    };
    WorkDir::Worktree {
        branch: join_non_empty(
            &[
                &brief.setup.branch.clone().unwrap_or_else(unnamed),
                &brief.task.branch_suffix,
            ],
            "-",
        ),
        after: earlier.flat_map(kept).chain(brief.base_commits()).collect(),
        inputs: brief.inputs(),
    }
}

/// The inner error is a fault of the recipe.
fn worker_request(
    history: &History,
    brief: &PromptBuilder,
    (name, worker): (&str, &Worker),
    attempts: &[Attempt],
    site: &WorkDir,
) -> Option<Result<WorkerRequest, String>> {
    let project = brief.project;
    let job = brief.job;
    let item = &brief.job.item;
    let read = |path: &str| {
        document::read(&project.root, path, limits::MAX_DESIGN_BYTES)
            .ok()
            .flatten()
    };
    let design = if item.is_design() {
        Some(read(&item.source)?)
    } else {
        None
    };
    let design = design
        .as_deref()
        .map(|text| text.trim_start_matches('\u{feff}'));
    let inherited = brief
        .task
        .split_from
        .as_ref()
        .and_then(|task| job.tasks.get(task));
    let sequel = prompt::retry_context(job, inherited.map_or(&[], |task| &task.attempts), attempts);
    let words = brief.item_text(design);
    let mut demands = brief.requirements();
    if let Some(files) = &mut demands.files {
        // Another item's change that awaits its commit is not the person's either.
        files
            .earlier_edits
            .extend(history.commits.edits.iter().map(|(_, edit)| edit.clone()));
    }
    let slash = brief.slash_prompt(&words, &sequel);
    let task = match brief.instructions(words) {
        Ok(task) => task,
        Err(fault) => return Some(Err(fault)),
    };
    let own = if demands.files.is_some() || worker.kind.is_agent() {
        each_files::own_paths(project)
    } else {
        Vec::new()
    };
    if matches!(worker.kind, Kind::Command | Kind::Shell) {
        let scripts =
            (worker.kind == Kind::Shell).then(|| inbox::shell_blocks(design.unwrap_or(&item.body)));
        let input = task + &sequel;
        let scripts = scripts.unwrap_or_default();
        return Some(Ok(WorkerRequest {
            input,
            scripts,
            own_paths: own,
            requirements: demands,
            ..WorkerRequest::default()
        }));
    }
    let out = project.path(&brief.output_dir());
    let setting = AgentContext {
        rules: &read(&project.rules_file()).unwrap_or_default(),
        output_dir: &out.to_string_lossy(),
        check: if worker.check.is_empty() {
            &demands.check
        } else {
            &worker.check
        },
        in_worktree: matches!(site, WorkDir::Worktree { .. }),
        has_tools: worker.kind.is_agent(),
    };
    let mut protected = vec![
        config::FILE_NAME.to_owned(),
        "recipes".to_owned(),
        project.config.inbox.clone(),
        project.summary_file(),
        project.rules_file(),
    ];
    protected.extend(
        demands
            .files
            .iter()
            .flat_map(|_| [project.completed_file(), project.failed_file()]),
    );
    Some(Ok(WorkerRequest {
        is_slash_command: slash.is_some(),
        input: slash.unwrap_or_else(|| prompt::agent_prompt(item, &task, &sequel, &setting)),
        resume: session(name, attempts).map(|session| {
            (
                session.clone(),
                prompt::resume_prompt(attempts) + &brief.files_section(),
            )
        }),
        read_only_paths: protected,
        own_paths: own,
        requirements: demands,
        ..WorkerRequest::default()
    }))
}

/// The session to go on with. After a failure of its own an agent starts afresh, since the session may be the cause.
fn session<'a>(worker: &str, attempts: &'a [Attempt]) -> Option<&'a Session> {
    for attempt in attempts.iter().rev() {
        let ending = attempt.result()?;
        let own_failure = ending.verdict.failure().is_some() && ending.check.is_none();
        match &attempt.session {
            // A fallback that could not work either has changed nothing.
            _ if attempt.start.worker != worker
                && matches!(ending.verdict, Verdict::Unavailable(_)) => {}
            _ if attempt.start.worker != worker || own_failure => return None,
            Some(session) => return Some(session),
            None => {}
        }
    }
    None
}
