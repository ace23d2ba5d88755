//! Keeps the machine awake while there is work, and notices if it has slept anyway.

use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::base::clock::Clock;
use crate::base::time;
use crate::model::stored::Event;
use crate::schedule::{ScheduleContext, start_events};
use crate::sys::sleep_inhibitor::{WakeLock, WakeLockError};

/// Work that is over sooner than this takes no wake lock, so a short item costs no extra process.
const INHIBIT_DELAY: Duration = Duration::from_secs(1);
/// How long the system is given to refuse a wake lock.
const REFUSAL_DELAY: Duration = Duration::from_secs(3);
/// A smaller gap between the two clocks may be the wall clock being corrected.
const MIN_SLEEP: Duration = Duration::from_secs(30);

/// Holds a wake lock for as long as it is needed.
#[derive(Default)]
pub struct SleepInhibitor {
    state: InhibitorState,
    has_warned: bool,
}

#[derive(Default)]
enum InhibitorState {
    #[default]
    Off,
    /// The lock is taken at this time, if it is still needed.
    Pending(Instant),
    Held {
        lock: WakeLock,
        /// When to see whether the system has refused it.
        check_at: Instant,
    },
    /// The system refused. It is tried again with the next stretch of work.
    Failed,
}

impl SleepInhibitor {
    /// Keeps the machine awake from shortly after the first call until [`Self::release`].
    ///
    /// Returns when it must be called again, if it must.
    pub fn hold(&mut self, now: Instant) -> Option<Instant> {
        match &mut self.state {
            InhibitorState::Off => self.state = InhibitorState::Pending(now + INHIBIT_DELAY),
            InhibitorState::Pending(due) if *due <= now => self.take(WakeLock::acquire(), now),
            InhibitorState::Held { lock, .. } => {
                if let Some(error) = lock.failure() {
                    let next = lock.fall_back().unwrap_or(Err(error));
                    self.take(next, now);
                }
            }
            InhibitorState::Pending(_) | InhibitorState::Failed => {}
        }

        match self.state {
            InhibitorState::Pending(due) => Some(due),
            InhibitorState::Held { check_at, .. } if now < check_at => Some(check_at),
            _ => None,
        }
    }

    /// Lets the machine sleep.
    pub fn release(&mut self) {
        self.state = InhibitorState::Off;
    }

    fn take(&mut self, lock: Result<WakeLock, WakeLockError>, now: Instant) {
        match lock {
            Ok(lock) => {
                let check_at = now + REFUSAL_DELAY;
                self.state = InhibitorState::Held { lock, check_at };
            }
            Err(error) => self.fail(&error),
        }
    }

    fn fail(&mut self, error: &WakeLockError) {
        if !self.has_warned {
            tracing::warn!(
                "the machine may go to sleep, as {error}; \
                 `keep_awake = false` stops fbatch from trying"
            );
        }
        self.has_warned = true;
        self.state = InhibitorState::Failed;
    }
}

/// Detects sleep as time that passed on the wall clock and not on the monotonic one.
pub struct SleepDetector {
    last_wall: Timestamp,
    last_instant: Instant,
}

impl SleepDetector {
    pub fn new(clock: &dyn Clock) -> Self {
        Self {
            last_wall: clock.now(),
            last_instant: clock.instant(),
        }
    }

    /// Returns how long the machine has slept since the last call, if it has.
    pub fn check(&mut self, clock: &dyn Clock) -> Option<Duration> {
        let last = std::mem::replace(self, Self::new(clock));
        let awake = self
            .last_instant
            .saturating_duration_since(last.last_instant);
        time_asleep(last.last_wall, self.last_wall, awake)
    }
}

/// How long the machine slept between two readings of the wall clock, `awake` apart.
fn time_asleep(from: Timestamp, to: Timestamp, awake: Duration) -> Option<Duration> {
    let gap = time::between(from, to).saturating_sub(awake);
    (gap > MIN_SLEEP).then_some(gap)
}

/// Returns the events that report in the summary that sleep held up work.
pub fn sleep_events(context: ScheduleContext, asleep: Duration) -> Vec<Event> {
    let mut events = Vec::new();
    // Work that has not begun has no run yet to hold the notice.
    if context.history.active().next().is_none() {
        events.extend(start_events::run_opened(context, Path::exists));
    }

    let text = format!(
        "The machine woke after sleeping for {}",
        time::format_duration(asleep)
    );
    events.push(Event::Notice { text });
    events
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::clock::ManualClock;
    use crate::schedule::fixture::{Fixture, entries};

    fn asleep(wall_seconds: i64, awake_seconds: u64) -> Option<Duration> {
        let to = Timestamp::from_second(wall_seconds).unwrap();
        time_asleep(
            Timestamp::UNIX_EPOCH,
            to,
            Duration::from_secs(awake_seconds),
        )
    }

    #[test]
    fn sleep_is_the_time_that_only_the_wall_clock_saw() {
        assert_eq!(asleep(3660, 60), Some(Duration::from_secs(3600)));
        assert_eq!(asleep(3600, 3600), None);
        assert_eq!(asleep(65, 60), None);
        assert_eq!(asleep(-3600, 60), None);
    }

    #[test]
    fn a_long_wait_is_not_sleep() {
        let clock = ManualClock::new(Timestamp::UNIX_EPOCH);
        let mut detector = SleepDetector::new(&clock);

        clock.advance(Duration::from_secs(3600));
        assert_eq!(detector.check(&clock), None);
    }

    #[test]
    fn each_stretch_of_work_waits_before_it_takes_a_wake_lock() {
        let clock = ManualClock::new(Timestamp::UNIX_EPOCH);
        let mut inhibitor = SleepInhibitor::default();
        let first_due = clock.instant() + INHIBIT_DELAY;
        assert_eq!(inhibitor.hold(clock.instant()), Some(first_due));

        clock.advance(INHIBIT_DELAY / 2);
        assert_eq!(inhibitor.hold(clock.instant()), Some(first_due));

        inhibitor.release();
        assert_eq!(
            inhibitor.hold(clock.instant()),
            Some(clock.instant() + INHIBIT_DELAY)
        );
    }

    #[test]
    fn sleep_before_any_work_opens_a_run_to_report_it_in() {
        let mut fixture = Fixture::new("", entries(&["A"]));
        fixture.record_all(sleep_events(fixture.context(), Duration::from_secs(7200)));

        let run = fixture.history.run.unwrap();
        assert_eq!(
            run.notices[0].1,
            "The machine woke after sleeping for 2h 00m"
        );
    }
}
