//! Cancels one item.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{OpsError, OpsResult, finalize, stop_attempts};
use crate::base::error::{LogErr, Result};
use crate::base::poll;
use crate::ledger::Ledger;
use crate::model::history::Job;
use crate::model::project::Project;
use crate::model::stored::{Event, FollowUpRequest, Item, Key, Plan, State, StopCause};
use crate::project::snapshot::Snapshot;
use crate::publish::{self, Publisher};
use crate::schedule::{Readiness, ScheduleContext, start_events};

/// How long to wait for an attempt to stop, beyond the grace that its processes get.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The receipt for a cancellation.
#[derive(Debug)]
pub struct Cancelled {
    pub item: Arc<Item>,
    /// Not `Cancelled` if the item ended by itself first, or is still being stopped.
    pub state: State,
    /// The item has no error that would keep it from running again.
    can_retry: bool,
    follow_up: Option<FollowUpRequest>,
}

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = &self.item.title;
        match (&self.follow_up, self.state) {
            (Some(FollowUpRequest::Revise { .. }), State::Cancelled) => {
                let id = self.item.id();
                write!(
                    f,
                    "Cancelled the revision of “{title}”. `fbatch revise {id}` goes on with it."
                )
            }
            (Some(FollowUpRequest::Update(_)), state) if state.is_final() => {
                write!(f, "“{title}” is no longer being updated.")
            }
            (_, State::Cancelled) if self.can_retry => {
                let id = self.item.id();
                write!(
                    f,
                    "Cancelled “{title}”. `fbatch retry {id}` queues it again."
                )
            }
            (_, State::Cancelled) => write!(f, "Cancelled “{title}”."),
            (_, State::Running) => write!(f, "“{title}” is being stopped."),
            (_, state) => write!(f, "“{title}” was {state} before it could be stopped."),
        }
    }
}

/// Cancels a queued or running item, and waits a little for its attempts to stop.
pub fn cancel(project: &Project, name: &str) -> OpsResult<Cancelled> {
    let snapshot = Snapshot::take(project.clone())?;
    let key = snapshot.resolve(name)?;
    let unfinished = snapshot.history.unfinished(&key).map(|job| &job.item);
    let Some(item) = snapshot.item_in_source(&key).or(unfinished) else {
        return Err(OpsError::AlreadyFinished {
            item: key.to_string(),
        });
    };

    let follow_up = snapshot.history.job(&key).and_then(Job::open_follow_up);

    // The wait may be long, so the records lock is taken only after it.
    let mut ledger = Ledger::open(project)?;
    request_stop(&mut ledger, &snapshot, item)?;
    ledger.sync()?;
    #[cfg(feature = "cluster")]
    crate::cluster::stop_orphans(project, |other| *other == key)?;
    let state = wait_for_end(project, &mut ledger, &key)?;

    let publisher = Publisher::new(Arc::new(project.clone()), ledger);
    // The item is cancelled all the same, and whoever archives it tries again.
    publish::close_finished_worktrees(&publisher).log_err();
    publisher.lock()?.publish();
    Ok(Cancelled {
        item: Arc::clone(item),
        state: state.unwrap_or(State::Running),
        can_retry: !snapshot.queue.invalid.contains(item),
        follow_up: follow_up.map(|open| open.follow_up.request.clone()),
    })
}

/// Records that the item is to stop, and signals its supervisors.
fn request_stop(ledger: &mut Ledger, snapshot: &Snapshot, item: &Arc<Item>) -> OpsResult<()> {
    let mut ledger = ledger.lock()?;
    let history = ledger.history();
    let context = ScheduleContext::new(
        &snapshot.project,
        history,
        &snapshot.queue,
        Timestamp::now(),
    );

    let job = history.unfinished(&item.key);
    if job.is_none()
        && matches!(
            context.readiness(item),
            Readiness::Done | Readiness::Reappeared { .. }
        )
    {
        return Err(OpsError::AlreadyFinished {
            item: format!("“{}”", item.title),
        });
    }

    // Only a job can end, so an item that has not started gets one.
    let mut events = Vec::new();
    if job.is_none_or(|job| job.setup.is_none()) {
        events = start_events::job_opened(context, item, Plan::default(), Path::exists, None);
    }
    events.push(Event::Stopping {
        key: item.key.clone(),
        cause: StopCause::Cancelled,
    });

    stop_attempts(&ledger, |job, _| job.item.key == item.key);
    Ok(ledger.append(&events)?)
}

/// Waits for the item's final state. No runner may be alive, so this finishes the job itself.
fn wait_for_end(project: &Project, ledger: &mut Ledger, key: &Key) -> Result<Option<State>> {
    let timeout = STOP_TIMEOUT.saturating_add(project.config.kill_grace.0.saturating_mul(2));
    poll::try_until_some(timeout, POLL_INTERVAL, || {
        finalize::record_lost_attempts(project, ledger)?;
        finalize::finish_jobs(project, ledger, None)?;

        let history = ledger.history();
        let outcome = history.job(key).and_then(Job::outcome);
        Ok(outcome
            .map(|outcome| outcome.state)
            .or(history.final_state(key)))
    })
}
