//! Waits for one item to come to rest: it has ended, or nothing will move it until a person acts. Writes nothing.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::ledger::file;
use crate::model::history::ArchiveState;
use crate::model::project::Project;
use crate::model::stored::{Key, State};
use crate::project::snapshot::Snapshot;
use crate::report::detail::{Detail, Shown, Waited};
use crate::report::{RowStatus, View};
use crate::schedule::WaitReason;

/// How often to call [`Waiter::look`].
pub const POLL: Duration = Duration::from_millis(50);
/// How often to read everything although the ledger is as it was: a runner's death leaves no line in it.
const PATROL: Duration = Duration::from_millis(500);
/// For a runner that is starting at this moment, or an editor that is saving.
const START_GRACE: Duration = Duration::from_secs(2);
/// For a runner to write the report and the archive of an item that has ended.
const FILING_GRACE: Duration = Duration::from_secs(30);

pub struct Waiter {
    project: Project,
    key: Key,
    /// The time of the last full look, and the ledger's inode and length before it.
    looked: Option<(Instant, Option<(u64, u64)>)>,
    /// How the item has stood at every look since this time.
    since: Option<(Motion, Instant)>,
}

#[derive(Clone, Debug, PartialEq)]
enum Motion {
    Moving,
    /// It has ended, and its records are being written.
    Filing,
    /// It would move if a runner were alive, or its text were back.
    Unattended,
    /// It comes after this item, which needs a person.
    Behind(String),
    AtRest,
}

impl Waiter {
    pub fn new(project: Project, key: Key) -> Self {
        Self {
            project,
            key,
            looked: None,
            since: None,
        }
    }

    /// The item, once it is at rest. Cheap while nothing happens.
    pub fn look(&mut self) -> Result<Option<Waited>> {
        let ledger = self
            .project
            .state_dir()
            .join(file::FILE_NAME)
            .metadata()
            .ok()
            .map(|file| (file.ino(), file.len()));
        if self
            .looked
            .is_some_and(|(at, known)| known == ledger && at.elapsed() < PATROL)
        {
            return Ok(None);
        }
        let snapshot = Snapshot::take(self.project.clone())?;
        let motion = motion(&snapshot.view(), &self.key);
        self.looked = Some((Instant::now(), ledger));
        self.since.take_if(|(known, _)| *known != motion);
        let stood = self
            .since
            .get_or_insert((motion.clone(), Instant::now()))
            .1
            .elapsed();
        let reason = match motion {
            Motion::Moving => return Ok(None),
            Motion::Filing if stood < FILING_GRACE => return Ok(None),
            Motion::Unattended if stood < START_GRACE => return Ok(None),
            Motion::Behind(other) => Some(format!("comes after {other}")),
            Motion::Filing | Motion::Unattended | Motion::AtRest => None,
        };
        let detail = snapshot.detail(&self.key)?;
        let detail = Detail {
            reason: reason.or(detail.reason.clone()),
            ..detail
        };
        Ok(Some(Waited {
            shown: Shown::new(detail, &self.project),
            timed_out: false,
        }))
    }

    /// The item as it stands, for a caller whose time is up.
    pub fn meanwhile(&self) -> Result<Waited> {
        let detail = Snapshot::take(self.project.clone())?.detail(&self.key)?;
        Ok(Waited {
            timed_out: !detail.state.is_final(),
            shown: Shown::new(detail, &self.project),
        })
    }
}

fn motion(view: &View, key: &Key) -> Motion {
    let row = |key: &Key| view.rows.iter().rfind(|row| row.item.key == *key);
    let Some(own) = row(key) else {
        // It ended in an earlier run, or its text has gone.
        return if view.context.history.final_state(key).is_some() {
            Motion::AtRest
        } else {
            Motion::Unattended
        };
    };
    match &own.status {
        _ if own.state.is_final() => {
            let filed = own
                .job
                .is_some_and(|job| job.archive_state == ArchiveState::Done);
            if view.has_live_runner && !filed {
                Motion::Filing
            } else {
                Motion::AtRest
            }
        }
        _ if own.state == State::Running => Motion::Moving,
        place if needs_person(place) => Motion::AtRest,
        RowStatus::Missing => Motion::Unattended,
        _ if !view.has_live_runner => Motion::Unattended,
        _ => {
            let mut ahead = vec![own];
            let mut seen = HashSet::new();
            while let Some(next) = ahead.pop() {
                if needs_person(&next.status) && !matches!(next.status, RowStatus::Reappeared) {
                    return Motion::Behind(format!(
                        "{}: {}",
                        next.item.id(),
                        view.reason(next).unwrap_or_default()
                    ));
                }
                if matches!(next.status, RowStatus::Waiting(WaitReason::After(_))) {
                    let earlier = view
                        .context
                        .queue
                        .after(&next.item.key)
                        .iter()
                        .map(|(_, key)| key);
                    ahead.extend(earlier.filter(|key| seen.insert(*key)).filter_map(row));
                }
            }
            Motion::Moving
        }
    }
}

fn needs_person(place: &RowStatus) -> bool {
    match place {
        RowStatus::Waiting(hold @ WaitReason::WorkerPaused(..)) => hold.until().is_none(),
        RowStatus::Waiting(
            WaitReason::Question
            | WaitReason::Blocked(..)
            | WaitReason::QueuePaused
            | WaitReason::BudgetSpent(_),
        ) => true,
        RowStatus::Reappeared | RowStatus::Invalid => true,
        _ => false,
    }
}
