//! Stops work. A supervisor is signalled only inside a transaction, where its attempt cannot have ended unseen.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{finalize, refused};
use crate::base::error::Result;
use crate::model::history::{Attempt, History, Job};
use crate::model::stored::{Event, Item, Key, State, StopCause};
use crate::project::snapshot::Snapshot;
use crate::publish::Publisher;
use crate::recipe::Plan;
use crate::schedule::{Readiness, ScheduleContext, start_events};
use crate::sys::process::Signal;

/// How long to wait for a stopped attempt, beyond the grace that its processes get.
const PATIENCE: Duration = Duration::from_secs(20);

/// Asks the supervisors of the chosen attempts to stop them. Call it inside a transaction.
pub fn signal_attempts(history: &History, chosen: impl Fn(&Job, &Attempt) -> bool) {
    let attempts = history
        .running()
        .filter(|(job, _, attempt)| chosen(job, attempt));
    attempts.for_each(|(_, _, attempt)| attempt.start.supervisor.signal(Signal::TERM));
}

/// Cancels a queued or running item, and waits a little for its attempts to stop. Returns it with its state.
///
/// It takes the records' turn itself, since it must not hold that while it waits.
pub fn cancel(snapshot: &Snapshot, key: &Key) -> Result<(Arc<Item>, State)> {
    let project = &snapshot.project;
    let Some(item) = snapshot
        .item_in_source(key)
        .or(snapshot.history.unfinished(key).map(|job| &job.item))
    else {
        return refused(format!("{key} has finished already"));
    };
    let mut records = Publisher::open(Arc::new(project.clone()))?;
    records.ledger.transact(|history| {
        let now = Timestamp::now();
        let job = history.unfinished(key);
        let standing = ScheduleContext::new(project, history, &snapshot.queue, now).readiness(item);
        if job.is_none() && matches!(standing, Readiness::Done | Readiness::Reappeared { .. }) {
            return refused(format!("“{}” has finished already", item.title));
        }
        let opened = job.is_some_and(|job| job.setup.is_some());
        let mut events = if opened {
            Vec::new()
        } else {
            start_events::open_job(project, history, None, item, Plan::default(), now)
        };
        events.push(Event::Stopping {
            key: key.clone(),
            cause: StopCause::Cancelled,
        });
        signal_attempts(history, |job, _| job.item.key == *key);
        Ok(events)
    })?;
    records.ledger.sync()?;
    #[cfg(feature = "cluster")]
    crate::cluster::stop_orphans(project, |other| other == key)?;
    let began = Instant::now();
    let patience = PATIENCE.saturating_add(project.config.kill_grace.0.saturating_mul(2));
    loop {
        finalize::record_lost_attempts(project, &mut records.ledger)?;
        finalize::finish_jobs(project, &mut records.ledger, None)?;
        let state = records.ledger.history().final_state(key);
        if state.is_some() || began.elapsed() > patience {
            return records.steer(|_| Ok((Arc::clone(item), state.unwrap_or(State::Running))));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
