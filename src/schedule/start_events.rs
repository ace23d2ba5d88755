//! The events that open a run and a job.
//!
//! They choose names for directories and branches. Make and append them under one hold of the
//! ledger's lock, which is what keeps those names unique.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::ScheduleContext;
use crate::base::time;
use crate::model::config::{Config, Workspace};
use crate::model::layout::BRANCH_PREFIX;
use crate::model::project::Project;
use crate::model::stored::{Event, Item, JobSetup, Plan};

const DEFAULT_ATTEMPTS: u32 = 3;

/// Returns the event that opens a run, or `None` if one is open.
pub fn run_opened(context: ScheduleContext, dir_exists: impl Fn(&Path) -> bool) -> Option<Event> {
    let ScheduleContext { project, now, .. } = context;
    if context.history.open_run(now).is_some() {
        return None;
    }

    Some(Event::RunOpened {
        run: new_run_id(context, dir_exists),
        ends: project.config.day_starts.next_after(now, &project.zone),
    })
}

/// Returns the event that opens another run for the rest of the day, if the open one is full and
/// none of its jobs is under way. The two runs share a budget.
pub fn full_run_continued(
    context: ScheduleContext,
    dir_exists: impl Fn(&Path) -> bool,
) -> Option<Event> {
    let history = context.history;
    let run = history.open_run(context.now)?;
    let is_busy = history.running().next().is_some() || history.awaiting_archive().next().is_some();

    (run.is_full() && !is_busy).then(|| Event::RunOpened {
        run: new_run_id(context, dir_exists),
        ends: run.ends,
    })
}

/// Returns the events that open a job for `item`, and a run first if none is open.
///
/// The job gets a directory and its limits. It also gets a branch name if it may need one, unless
/// `branch_exists` is `None`, as it is outside a git repository.
pub fn job_opened(
    context: ScheduleContext,
    item: &Arc<Item>,
    plan: Plan,
    dir_exists: impl Fn(&Path) -> bool,
    branch_exists: Option<&dyn Fn(&str) -> bool>,
) -> Vec<Event> {
    let project = context.project;
    let open_run = context.history.open_run(context.now);
    let new_run = run_opened(context, dir_exists);
    let run_id = match &new_run {
        Some(Event::RunOpened { run, .. }) => run.clone(),
        _ => open_run.map(|run| run.id.clone()).unwrap_or_default(),
    };

    let dir_name = unique_name(item, |name| {
        open_run.is_some_and(|run| run.folders.contains(name))
    });
    let branch = branch_exists
        .filter(|_| may_use_worktrees(&project.config))
        .map(|branch_exists| new_branch_name(context, item, &plan, branch_exists));
    let setup = JobSetup {
        folder: format!("{}/{dir_name}", project.run_dir(&run_id)),
        run: run_id,
        branch,
        attempts: max_attempts(project, item, &plan),
        retry_delay: project.config.retry_delay,
        plan,
    };

    let mut events = Vec::from_iter(new_run);
    events.push(Event::Opened {
        item: Arc::clone(item),
        setup,
    });
    events
}

/// Names a run after the local time, or after the first later second that is free.
fn new_run_id(context: ScheduleContext, dir_exists: impl Fn(&Path) -> bool) -> String {
    let project = context.project;
    let last_id = context.history.run.as_ref().map(|run| &run.id);

    let mut moment = context.now;
    loop {
        let id = project
            .zone
            .to_datetime(moment)
            .strftime("%Y%m%d_%H%M%S")
            .to_string();
        if last_id != Some(&id) && !dir_exists(&project.path(&project.run_dir(&id))) {
            return id;
        }
        moment = time::saturating_add(moment, Duration::from_secs(1));
    }
}

fn may_use_worktrees(config: &Config) -> bool {
    config.cluster.is_some()
        || config
            .workers
            .values()
            .any(|worker| worker.workspace() == Workspace::Worktree)
}

fn new_branch_name(
    context: ScheduleContext,
    item: &Item,
    plan: &Plan,
    branch_exists: &dyn Fn(&str) -> bool,
) -> String {
    let name = unique_name(item, |name| {
        let branch = format!("{BRANCH_PREFIX}{name}");
        // Accept and Reject are recorded by branch name, so the name of a deleted branch is not
        // used again while the history holds its job.
        context.history.reserves_branch(&branch)
            || branch_exists(&branch)
            || plan
                .branch_suffixes()
                .any(|suffix| branch_exists(&format!("{branch}{suffix}")))
    });
    format!("{BRANCH_PREFIX}{name}")
}

fn max_attempts(project: &Project, item: &Item, plan: &Plan) -> u32 {
    let config = &project.config;
    if let Some(attempts) = item
        .options
        .attempts
        .or(plan.defaults().attempts)
        .or(config.attempts)
    {
        return attempts;
    }

    let worker = project
        .worker_of(item)
        .and_then(|name| config.workers.get(name));
    if worker.is_some_and(|worker| !worker.kind.capabilities().safe_to_repeat) {
        1
    } else {
        DEFAULT_ATTEMPTS
    }
}

/// Returns the item's slug, with a suffix if that is taken.
fn unique_name(item: &Item, is_taken: impl Fn(&str) -> bool) -> String {
    let slug = item.slug();
    let mut name = slug.clone();
    let mut number = 1;
    while is_taken(&name) {
        number += 1;
        name = match number {
            ..10 => format!("{slug}-{number}"),
            // Counting on through thousands of equal titles would take quadratic time.
            _ => format!("{slug}-{:.6}-{}", item.key, number - 9),
        };
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stored::Verdict;
    use crate::schedule::fixture::*;

    fn setup_of(mut events: Vec<Event>) -> JobSetup {
        match events.pop() {
            Some(Event::Opened { setup, .. }) => setup,
            other => panic!("no job was opened: {other:?}"),
        }
    }

    #[test]
    fn a_run_lasts_until_the_next_day_starts() {
        let mut fixture = Fixture::new("day_starts = \"23:00\"", entries(&["A", "B"]));
        fixture.open("A");

        fixture.now = at("22:59:59");
        assert_eq!(
            setup_of(fixture.open_events(fixture.item("B"))).run,
            "20260302_220000"
        );

        fixture.now = at("23:00:00");
        assert_eq!(
            setup_of(fixture.open_events(fixture.item("B"))).run,
            "20260302_230000"
        );
    }

    #[test]
    fn a_full_run_is_continued_with_its_budget_once_nothing_is_under_way() {
        let mut fixture = Fixture::new(METERED_WORKER, entries(&["A"]));
        let continued = |fixture: &Fixture| full_run_continued(fixture.context(), no_dir_exists);
        fixture.attempt("A", paid_failure(2.0));
        assert_eq!(continued(&fixture), None);

        let run = fixture.history.run.as_mut().unwrap();
        run.folders
            .extend((0..2000).map(|number| number.to_string()));
        let full = run.clone();
        fixture.start("A");
        assert_eq!(continued(&fixture), None);
        fixture.end("A", Verdict::Succeeded);
        fixture.finish_jobs();
        assert_eq!(continued(&fixture), None);

        fixture.archive("A");
        fixture.record(continued(&fixture).unwrap());
        let run = fixture.history.run.as_ref().unwrap();
        assert_ne!(run.id, full.id);
        assert_eq!((run.ends, run.charged_usd), (full.ends, 2.0));
        assert!(run.charged_workers.contains("test"));
        assert_eq!(continued(&fixture), None);
    }

    #[test]
    fn a_run_does_not_take_a_directory_that_exists() {
        let fixture = Fixture::new("day_starts = \"23:00\"", Vec::new());
        let opened = run_opened(fixture.context(), |dir| dir.ends_with("20260302_220000"));

        let run = "20260302_220001".to_owned();
        assert_eq!(
            opened,
            Some(Event::RunOpened {
                run,
                ends: at("23:00:00")
            })
        );
    }

    #[test]
    fn a_branch_name_is_free_with_all_of_its_suffixes() {
        let settings = "[workers.test]\ncommand = [\"true\"]\nworkspace = \"worktree\"";
        let fixture = Fixture::new(settings, entries(&["Tides"]));
        let plan = Plan {
            iterations: Some(2),
            ..Plan::default()
        };
        let branch_exists =
            |name: &str| name == "fbatch/tides" || name == "fbatch/tides-2-iteration-2";

        let events = job_opened(
            fixture.context(),
            fixture.item("Tides"),
            plan,
            no_dir_exists,
            Some(&branch_exists),
        );
        assert_eq!(setup_of(events).branch.as_deref(), Some("fbatch/tides-3"));
    }

    #[test]
    fn a_script_gets_one_attempt_unless_the_user_asks_for_more() {
        let items = vec![
            entry("A"),
            entry_with("B", |options| options.attempts = Some(4)),
        ];
        let fixture = Fixture::new("[workers.test]\nkind = \"shell\"", items);

        assert_eq!(setup_of(fixture.open_events(fixture.item("A"))).attempts, 1);
        assert_eq!(setup_of(fixture.open_events(fixture.item("B"))).attempts, 4);
    }
}
