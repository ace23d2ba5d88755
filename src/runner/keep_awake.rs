//! The machine is held awake exactly while there is work, running or due. If it sleeps anyway, the summary says so.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Phase, Runner};
use crate::base::time;
use crate::model::stored::Event;
use crate::schedule::start_events;
use crate::sys::sleep_inhibitor::WakeLock;

/// Work that is over sooner starts no inhibitor, so a short item costs no process.
const BRIEF: Duration = Duration::from_secs(1);
/// A smaller gap between the clocks may be the wall clock being set right.
const SLEEP: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Vigil {
    hold: Hold,
    warned: bool,
    /// Both clocks at the last wake-up.
    woke: Option<(Timestamp, Instant)>,
}

#[derive(Default)]
enum Hold {
    #[default]
    Idle,
    Due(Instant),
    Held(WakeLock),
    /// It is tried again with the next spell of work.
    Refused,
}

/// How long the machine slept between two readings of the wall clock, between which it was `awake`.
fn slept(from: Timestamp, to: Timestamp, awake: Duration) -> Option<Duration> {
    Some(time::between(from, to).saturating_sub(awake)).filter(|gap| *gap > SLEEP)
}

impl Vigil {
    /// Returns how soon it must be called again.
    fn keep(&mut self, wanted: bool) -> Duration {
        let now = Instant::now();
        let hold = match std::mem::take(&mut self.hold) {
            _ if !wanted => Ok(Hold::Idle),
            Hold::Idle => Ok(Hold::Due(now + BRIEF)),
            Hold::Due(at) if at <= now => WakeLock::acquire().map(Hold::Held),
            Hold::Held(mut awake) => awake.failure().map_or(Ok(Hold::Held(awake)), Err),
            hold => Ok(hold),
        };
        self.hold = hold.unwrap_or_else(|why| {
            if !std::mem::replace(&mut self.warned, true) {
                tracing::warn!("the machine may go to sleep, as {why}; `keep_awake = false` stops fbatch from trying");
            }
            Hold::Refused
        });
        if let Hold::Due(at) = self.hold {
            at - now
        } else {
            Duration::MAX
        }
    }
}

impl Runner {
    /// Whether work is running, or will start by itself, as after a limit.
    fn has_work(&self) -> bool {
        let due = self.phase == Phase::Working && self.alarm.is_some();
        due || self.pool.busy() > 0
            || self
                .ledger
                .history()
                .running()
                .any(|(_, _, attempt)| self.owns(attempt))
    }

    /// Takes or drops the hold before a wait. Returns how long that wait may be.
    pub(super) fn keep_awake(&mut self) -> Duration {
        self.vigil
            .woke
            .get_or_insert_with(|| (Timestamp::now(), Instant::now()));
        self.vigil
            .keep(self.project.config.keep_awake && self.has_work())
    }

    /// Records any sleep since the last wake-up that held up work.
    pub(super) fn note_sleep(&mut self) {
        let now = Timestamp::now();
        let gap = self
            .vigil
            .woke
            .replace((now, Instant::now()))
            .and_then(|(wall, at)| slept(wall, now, at.elapsed()));
        let Some(gap) = gap.filter(|_| self.has_work()) else {
            return;
        };
        let project = &*self.project;
        let text = format!(
            "The machine woke after sleeping for {}",
            time::format_duration(gap)
        );
        let _ = self.ledger.transact(|history| {
            // Work that has not begun has no run yet in which to tell of it.
            let unbegun = history.active().next().is_none();
            let opening = start_events::open_run(project, history, now)
                .1
                .into_iter()
                .filter(|_| unbegun);
            Ok(opening.chain([Event::Notice { text }]).collect())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sleep_is_the_time_that_only_the_wall_clock_saw() {
        let gap = |wall, awake| {
            slept(
                Timestamp::UNIX_EPOCH,
                Timestamp::from_second(wall).unwrap(),
                Duration::from_secs(awake),
            )
        };
        assert_eq!(gap(3660, 60), Some(Duration::from_secs(3600)));
        assert_eq!([gap(3600, 3600), gap(65, 60), gap(-3600, 60)], [None; 3]);
    }
}
