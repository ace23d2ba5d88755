//! The events that open a run and a job. They must be made inside a transaction, which makes their names unique.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::base::time;
use crate::git::Repo;
use crate::model::config::Workspace;
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::{Event, Item, JobSetup, Kind};
use crate::recipe::Plan;

/// The id of the open run, and the event that opens it if there is none.
pub fn open_run(project: &Project, history: &History, now: Timestamp) -> (String, Vec<Event>) {
    if let Some(run) = history.open_run(now) {
        return (run.id.clone(), Vec::new());
    }
    let name = |moment| {
        project
            .zone
            .to_datetime(moment)
            .strftime("%Y%m%d_%H%M%S")
            .to_string()
    };
    let taken = |id: &String| {
        project.path(&project.run_dir(id)).exists()
            || history.run.as_ref().is_some_and(|run| run.id == *id)
    };
    let mut names =
        (0..).map(|seconds| name(time::saturating_add(now, Duration::from_secs(seconds))));
    let id = names.find(|id| !taken(id)).unwrap_or_default();
    let ends = project.config.day_starts.next_after(now, &project.zone);
    (id.clone(), vec![Event::RunOpened { run: id, ends }])
}

/// Gives `item` its folder and branch, and fixes its limits.
pub fn open_job(
    project: &Project,
    history: &History,
    repo: Option<&Repo>,
    item: &Arc<Item>,
    plan: Plan,
    now: Timestamp,
) -> Vec<Event> {
    let (config, (run, mut events)) = (&project.config, open_run(project, history, now));
    let folders = history.open_run(now).map(|run| &run.folders);
    let name = unique(item, |name| {
        folders.is_some_and(|folders| folders.contains(name))
    });
    let repo = repo.filter(|_| {
        config.cluster.is_some()
            || config
                .workers
                .values()
                .any(|worker| worker.workspace() == Workspace::Worktree)
    });
    let branch = repo.map(|repo| {
        // A decision is recorded by the branch's name, so a name is not used again while its job is remembered.
        let held = |name: &str| history.reserves_branch(name);
        let full = |name: &str| format!("fbatch/{name}");
        let ends: Vec<_> = std::iter::once(String::new())
            .chain(plan.branch_suffixes())
            .collect();
        full(&unique(item, |name| {
            held(&full(name))
                || ends
                    .iter()
                    .any(|end| repo.branch_exists(&(full(name) + end)))
        }))
    });
    let kind = project
        .worker_of(item)
        .and_then(|name| config.workers.get(name))
        .map(|worker| worker.kind);
    let attempts = item
        .options
        .attempts
        .or(plan.defaults().attempts)
        .or(config.attempts)
        .unwrap_or(if kind == Some(Kind::Shell) { 1 } else { 3 });
    let folder = format!("{}/{name}", project.run_dir(&run));
    let place = JobSetup {
        run,
        folder,
        branch,
        attempts,
        retry_delay: config.retry_delay,
        plan,
    };
    events.push(Event::Opened {
        item: Arc::clone(item),
        setup: place,
    });
    events
}

/// The item's slug, with a suffix if that is taken.
fn unique(item: &Item, taken: impl Fn(&str) -> bool) -> String {
    let slug = item.slug();
    let suffixed = (2..).map(|number| match number {
        ..10 => format!("{slug}-{number}"),
        // Counting on through thousands of like titles would take ever longer.
        _ => format!("{slug}-{:.6}-{}", item.key, number - 9),
    });
    std::iter::once(slug.clone())
        .chain(suffixed)
        .find(|name| !taken(name))
        .unwrap_or_default()
}
