//! Makes the assignment for a task's next attempt.

use super::each_files;
use crate::base::time::Period;
use crate::base::{limits, text};
use crate::fs::document;
use crate::model::assignment::{Assignment, Duty, Site, Summons};
use crate::model::config::{self, Worker, Workspace};
use crate::model::history::{Attempt, History, Job};
use crate::model::layout::STATE_FOLDER;
use crate::model::stored::{Decision, Kind, Session, Verdict};
use crate::recipe::prompt::{self, Setting};
use crate::recipe::prompt_builder::Brief;
use crate::recipe::{Chore, Part, Task, Work, joined};
use crate::schedule::Situation;
use crate::source::inbox;

/// For each process of a step that is fbatch's own, unless the item sets a `timeout`.
const CHORE_TIMEOUT: Period = Period::seconds(600);

/// `None` if the item's design cannot be read.
pub fn assignment(
    situation: Situation,
    job: &Job,
    task: &Task,
    name: &str,
    cap_usd: Option<f64>,
    in_git: bool,
) -> Option<Assignment> {
    let (project, item, place, whole) = (
        situation.project,
        &job.item,
        job.place.as_ref()?,
        Part::default(),
    );
    let (config, mut worker) = (&project.config, project.config.workers.get(name)?.clone());
    let part = if let Work::Step(part) = &task.work {
        part
    } else {
        &whole
    };
    let brief = Brief {
        project,
        job,
        place,
        part,
        kind: worker.kind,
    };
    if !brief.is_checked() {
        worker.check.clear();
    }
    let earlier = job.tasks.get(&task.id);
    let attempts = earlier.map_or(&[][..], |task| &task.attempts);
    let (site, duty) = match (&task.work, part.chore()) {
        (Work::Merge(branch), _) => (Site::Root, Duty::Merge(branch.clone())),
        (Work::Gather(parts), _) => (worktree(situation, &brief), Duty::Gather(parts.clone())),
        (_, Some(Chore::Environment)) => (
            Site::Root,
            Duty::Provide(place.plan.study.as_ref()?.packages(&[])),
        ),
        (_, Some(Chore::Notebook)) => (Site::Root, Duty::Execute(Box::new(brief.execution()?))),
        (Work::Step(_), None) => {
            let site = match worker.workspace() {
                Workspace::InPlace => Site::Root,
                Workspace::Worktree if !in_git || part.is_synthesis => Site::Out,
                Workspace::Worktree => worktree(situation, &brief),
            };
            match summons(situation.history, &brief, (name, &worker), attempts, &site)? {
                Ok(summons) => (site, Duty::Call(Box::new(summons))),
                Err(fault) => (Site::Root, Duty::Refuse(fault)),
            }
        }
    };
    // The system limits a variable's length, and cannot pass a zero byte.
    let variable = |words: &str| text::cut(&words.replace('\0', ""), 4000);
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
    let usual = if part.chore().is_some() {
        CHORE_TIMEOUT
    } else {
        place.plan.defaults().timeout.unwrap_or(config.timeout)
    };
    let timeout = item.options.timeout.unwrap_or(usual);
    Some(Assignment {
        key: item.key.clone(),
        round: job.round,
        task: task.id.clone(),
        seen: situation.history.position,
        runner: std::process::id(),
        title: item.title.clone(),
        worker_name: name.to_owned(),
        worker,
        cap_usd: cap_usd.filter(|_| matches!(duty, Duty::Call(_))),
        duty,
        site,
        folder: place.folder.clone(),
        out: brief.out(),
        log: format!(
            "{STATE_FOLDER}/logs/{}/{}.{}.{}.log",
            place.run,
            place.name(),
            task.id,
            attempts.len() + 1
        ),
        variables: variables
            .map(|(name, value)| (name.to_owned(), value))
            .into_iter()
            .chain(brief.variables())
            .collect(),
        timeout: part
            .time_left
            .map_or(timeout, |left| Period(left.min(timeout.0))),
        keepsakes: project.own_files(),
        kill_grace: config.kill_grace,
        git: config.git.clone(),
        disk: config.disk.clone(),
    })
}

fn worktree(situation: Situation, brief: &Brief) -> Site {
    let job = brief.job;
    let earlier = situation.forerunners(&job.item).into_iter();
    let kept = |job: &Job| {
        let mut branches = job.branches();
        // Iterations are alternatives, so only one that the person has accepted is built on, through their branch.
        let rivals = job
            .place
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
            job.round
        )
    };
    Site::Worktree {
        branch: joined(
            &[
                &brief.place.branch.clone().unwrap_or_else(unnamed),
                &brief.part.branch,
            ],
            "-",
        ),
        after: earlier.flat_map(kept).chain(brief.tips()).collect(),
        inputs: brief.inputs(),
    }
}

/// The inner error is a fault of the recipe.
fn summons(
    history: &History,
    brief: &Brief,
    (name, worker): (&str, &Worker),
    attempts: &[Attempt],
    site: &Site,
) -> Option<Result<Summons, String>> {
    let (project, job, item) = (brief.project, brief.job, &brief.job.item);
    let read = |path: &str| {
        document::read(&project.root, path, limits::DESIGN_BYTES)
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
        .part
        .heir_of
        .as_ref()
        .and_then(|task| job.tasks.get(task));
    let sequel = prompt::sequel(job, inherited.map_or(&[], |task| &task.attempts), attempts);
    let (words, mut demands) = (brief.item_text(design), brief.demands());
    if let Some(files) = &mut demands.files {
        // Another item's change that awaits its commit is not the person's either.
        files
            .edited
            .extend(history.commits.edits.iter().map(|(_, edit)| edit.clone()));
    }
    let slash = brief.slash_prompt(&words, &sequel);
    let task = match brief.task(words) {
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
        let (input, scripts) = (task + &sequel, scripts.unwrap_or_default());
        return Some(Ok(Summons {
            input,
            scripts,
            own,
            demands,
            ..Summons::default()
        }));
    }
    let out = project.path(&brief.out());
    let setting = Setting {
        rules: &read(&project.rules()).unwrap_or_default(),
        out: &out.to_string_lossy(),
        check: if worker.check.is_empty() {
            &demands.check
        } else {
            &worker.check
        },
        in_worktree: matches!(site, Site::Worktree { .. }),
        has_tools: worker.kind.is_agent(),
    };
    let mut protected = vec![
        config::FILE_NAME.to_owned(),
        "recipes".to_owned(),
        project.config.inbox.clone(),
        project.summary(),
        project.rules(),
    ];
    protected.extend(
        demands
            .files
            .iter()
            .flat_map(|_| [project.completed(), project.failed()]),
    );
    Some(Ok(Summons {
        slash_command: slash.is_some(),
        input: slash.unwrap_or_else(|| prompt::for_agent(item, &task, &sequel, &setting)),
        resume: session(name, attempts).map(|session| {
            (
                session.clone(),
                prompt::follow_up(attempts) + &brief.about_files(),
            )
        }),
        protected,
        own,
        demands,
        ..Summons::default()
    }))
}

/// The session to go on with. After a failure of its own an agent starts afresh, since the session may be the cause.
fn session<'a>(worker: &str, attempts: &'a [Attempt]) -> Option<&'a Session> {
    for attempt in attempts.iter().rev() {
        let ending = attempt.ending()?;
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
