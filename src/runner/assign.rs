//! Makes the assignment for a task's next attempt.

use crate::attempt::{Session, Verdict};
use crate::config::{self, Kind, Worker, Workspace};
use crate::history::{Attempt, Decision, Job};
use crate::project::STATE_FOLDER;
use crate::recipe::prompt::{self, Setting};
use crate::recipe::{Task, Work};
use crate::schedule::Situation;
use crate::source::inbox;
use crate::store::document;
use crate::worker::{Assignment, Duty, Site, Summons};
use crate::{limits, text};

/// `None` if the item's design cannot be read.
pub fn assignment(
    situation: Situation,
    job: &Job,
    task: &Task,
    name: &str,
    cap_usd: Option<f64>,
    in_git: bool,
) -> Option<Assignment> {
    let (project, item, place) = (situation.project, &job.item, job.place.as_ref()?);
    let (config, worker) = (&project.config, project.config.workers.get(name)?);
    let earlier = job.tasks.get(&task.id);
    let attempts = earlier.map_or(&[][..], |task| &task.attempts);
    let (site, duty) = match &task.work {
        Work::Merge(branch) => (Site::Root, Duty::Merge(branch.clone())),
        Work::Worker => {
            let site = site(situation, job, worker, in_git);
            let summons = summons(situation, job, (name, worker), attempts, &site)?;
            (site, Duty::Call(Box::new(summons)))
        }
    };
    // The system limits a variable's length, and cannot pass a zero byte.
    let variable = |words: &str| text::cut(&words.replace('\0', ""), 4000);
    let variables = [
        ("FBATCH_ID", item.id().to_owned()),
        ("FBATCH_TITLE", variable(&item.title)),
        ("FBATCH_SECTION", variable(&item.section)),
        ("FBATCH_SOURCE", item.source.clone()),
        ("FBATCH_ATTEMPT", (earlier.map_or(0, |task| task.failures()) + 1).to_string()),
        ("FBATCH_ITERATION", "1".to_owned()),
    ];
    Some(Assignment {
        key: item.key.clone(),
        round: job.round,
        task: task.id.clone(),
        seen: situation.history.position,
        runner: std::process::id(),
        title: item.title.clone(),
        worker_name: name.to_owned(),
        worker: worker.clone(),
        duty,
        site,
        out: place.folder.clone(),
        log: format!("{STATE_FOLDER}/logs/{}/{}.{}.{}.log", place.run, place.name(), task.id, attempts.len() + 1),
        variables: variables.map(|(name, value)| (name.to_owned(), value)).into(),
        cap_usd,
        timeout: item.options.timeout.unwrap_or(config.timeout),
        kill_grace: config.kill_grace,
        git: config.git.clone(),
        disk: config.disk.clone(),
    })
}

fn site(situation: Situation, job: &Job, worker: &Worker, in_git: bool) -> Site {
    match worker.workspace() {
        Workspace::InPlace => return Site::Root,
        Workspace::Worktree if !in_git => return Site::Out,
        Workspace::Worktree => {}
    }
    let earlier = situation.forerunners(&job.item).into_iter();
    let kept = |job: &Job| {
        let branches = job.branches().into_iter();
        branches
            .filter(|branch| !matches!(job.decision(branch), Some(Decision::Rejected { .. })))
            .map(|branch| branch.tip.clone())
            .collect::<Vec<_>>()
    };
    let named = job.place.as_ref().and_then(|place| place.branch.clone());
    Site::Worktree {
        // A job that opened before any worker used worktrees has no name set aside.
        branch: named.unwrap_or_else(|| format!("fbatch/{}-{:.6}-{}", job.item.slug(), job.item.key, job.round)),
        after: earlier.flat_map(kept).collect(),
        inputs: job.item.is_design().then(|| job.item.source.clone()).into_iter().collect(),
    }
}

fn summons(
    situation: Situation,
    job: &Job,
    (name, worker): (&str, &Worker),
    attempts: &[Attempt],
    site: &Site,
) -> Option<Summons> {
    let (project, item) = (situation.project, &job.item);
    let read = |path: &str| document::read(&project.root, path, limits::DESIGN_BYTES).ok().flatten();
    let design = if item.is_design() { Some(read(&item.source)?) } else { None };
    let design = design.as_deref().map(|text| text.trim_start_matches('\u{feff}'));
    let (task, sequel) = (prompt::item_text(item, design), prompt::sequel(job, attempts));
    if matches!(worker.kind, Kind::Command | Kind::Shell) {
        let scripts = (worker.kind == Kind::Shell).then(|| inbox::shell_blocks(design.unwrap_or(&item.body)));
        return Some(Summons { input: task + &sequel, scripts: scripts.unwrap_or_default(), ..Summons::default() });
    }
    let out = project.path(&job.place.as_ref()?.folder);
    let setting = Setting {
        rules: &read(&project.rules()).unwrap_or_default(),
        out: &out.to_string_lossy(),
        check: &worker.check,
        in_worktree: matches!(site, Site::Worktree { .. }),
        has_tools: worker.kind.is_agent(),
    };
    let guarded = [
        config::FILE_NAME.to_owned(),
        "recipes".to_owned(),
        project.config.inbox.clone(),
        project.summary(),
        project.rules(),
    ];
    Some(Summons {
        input: prompt::for_agent(item, &task, &sequel, &setting),
        resume: session(name, attempts).map(|session| (session.clone(), prompt::follow_up(attempts))),
        protected: guarded.into(),
        ..Summons::default()
    })
}

/// The session to go on with. After a failure of its own an agent starts afresh, since the session may be the cause.
fn session<'a>(worker: &str, attempts: &'a [Attempt]) -> Option<&'a Session> {
    for attempt in attempts.iter().rev() {
        let ending = attempt.ending()?;
        let own_failure = ending.verdict.failure().is_some() && ending.check.is_none();
        match &attempt.session {
            // A fallback that could not work either has changed nothing.
            _ if attempt.start.worker != worker && matches!(ending.verdict, Verdict::Unavailable(_)) => {}
            _ if attempt.start.worker != worker || own_failure => return None,
            Some(session) => return Some(session),
            None => {}
        }
    }
    None
}
