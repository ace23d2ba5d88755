//! Queries about the queue, the latest run and single items.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::PathBuf;

use super::{OpsError, OpsResult};
use crate::base::error::{IfFound, IoContext, Result};
use crate::ledger::{claim, runner_lock};
use crate::model::project::Project;
use crate::model::stored::{Key, TaskId};
use crate::project::snapshot::Snapshot;
use crate::publish;
use crate::report::json::detail::{Detail, Shown};
use crate::report::json::review::ReviewState;
use crate::report::json::status::{Listing, Status};
use crate::sys::files;

/// Lists what is queued, in order, and every problem in the sources.
pub fn list(snapshot: &Snapshot) -> Listing<'_> {
    Listing::of(&snapshot.view())
}

/// Describes the latest run and all that is queued.
pub fn status(snapshot: &Snapshot) -> Status<'_> {
    Status::of(&snapshot.view())
}

/// Describes one item.
pub fn show(snapshot: &Snapshot, name: &str) -> OpsResult<Shown> {
    let key = snapshot.resolve(name)?;
    let mut detail = snapshot.detail(&key)?;

    let state_dir = snapshot.project.state_dir();
    for attempt in &mut detail.attempts {
        if attempt.ended_at.is_none() {
            let activity = claim::activity(&state_dir, &key, &attempt.task);
            attempt.activity = activity.filter(|activity| !activity.is_empty());
        }
    }

    let survey = publish::last_survey(&snapshot.project);
    for branch in &mut detail.branches {
        let found = survey.get(&branch.branch.name);
        let updated = found.filter(|found| found.shows_update);
        if let Some(updated) = updated.filter(|_| branch.review == Some(ReviewState::Waiting)) {
            let paths = updated.files.iter().map(|file| file.path.clone());
            branch.updated_files = Some(paths.collect());
        }
    }
    Ok(Shown::new(detail, &snapshot.project))
}

/// Whether any runner of the project is alive.
pub fn has_live_runner(project: &Project) -> bool {
    !runner_lock::live_runners(&project.state_dir()).is_empty()
}

/// What live processes report about themselves. None of it is in the ledger.
pub struct LiveStatus {
    pub runner_pids: Vec<u32>,
    /// The state of the cluster, as its coordinator last described it.
    pub cluster: Option<String>,
    /// What each running task is doing, for those that say.
    pub activities: HashMap<(Key, TaskId), String>,
}

/// Reads the [`LiveStatus`].
pub fn live_status(snapshot: &Snapshot) -> LiveStatus {
    let state_dir = snapshot.project.state_dir();

    let mut activities = HashMap::new();
    for (job, task, _) in snapshot.history.running() {
        if let Some(activity) = claim::activity(&state_dir, &job.item.key, task)
            && !activity.is_empty()
        {
            activities.insert((job.item.key.clone(), task.clone()), activity);
        }
    }

    LiveStatus {
        runner_pids: runner_lock::live_runners(&state_dir)
            .iter()
            .map(|runner| runner.pid)
            .collect(),
        cluster: cluster_status(snapshot),
        activities,
    }
}

#[cfg(feature = "cluster")]
fn cluster_status(snapshot: &Snapshot) -> Option<String> {
    if !snapshot.has_live_runner || snapshot.project.config.cluster.is_none() {
        return None;
    }
    crate::cluster::status_text(&snapshot.project.state_dir())
}

#[cfg(not(feature = "cluster"))]
fn cluster_status(_: &Snapshot) -> Option<String> {
    None
}

/// Resolves the items that a run is limited to, and refuses any that cannot run.
pub fn select_runnable(project: &Project, names: &[String]) -> OpsResult<HashSet<Key>> {
    let snapshot = Snapshot::take(project.clone())?;

    let mut keys = HashSet::new();
    for name in names {
        let key = snapshot.resolve(name)?;
        if snapshot.queue.invalid.iter().any(|item| item.key == key) {
            return Err(OpsError::InvalidItem {
                name: name.clone(),
                diagnostics: snapshot.queue.diagnostics,
            });
        }
        if let Some(state) = snapshot.history.final_state(&key)
            && snapshot.item_in_source(&key).is_none()
        {
            return Err(OpsError::NotQueued {
                name: name.clone(),
                state,
            });
        }
        keys.insert(key);
    }
    Ok(keys)
}

/// The start of an item's report.
pub struct ReportExcerpt {
    /// The whole report.
    pub path: PathBuf,
    pub text: String,
}

/// Reads up to `max_bytes` of an item's report. `None` if it has none inside the project.
pub fn read_report(
    project: &Project,
    item: &Detail,
    max_bytes: usize,
) -> Result<Option<ReportExcerpt>> {
    let Some(report) = &item.report else {
        return Ok(None);
    };

    // A worker may have left a link where its report should be.
    let link = project.path(report);
    let path = link.canonicalize().if_found().context("read", &link)?;
    let Some(path) = path.filter(|path| path.starts_with(&project.root)) else {
        return Ok(None);
    };

    let mut bytes = Vec::new();
    let file = files::open_nonblocking(&path).context("read", &path)?;
    file.take(max_bytes as u64)
        .read_to_end(&mut bytes)
        .context("read", &path)?;
    Ok(Some(ReportExcerpt {
        text: String::from_utf8_lossy(&bytes).into_owned(),
        path,
    }))
}
