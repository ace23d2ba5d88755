//! The times at which the runner must take a step even if nothing wakes it.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::base::clock::Clock;
use crate::base::time;
use crate::model::history::History;
use crate::schedule::{Phase, earliest};

/// However quiet it is, everything is checked this often, in case an event was missed. This also
/// bounds how late a timer is after the machine has slept.
const RESCAN_INTERVAL: Duration = Duration::from_secs(60);

/// A correction of the clock that is smaller than this only makes a timer a little late.
const MAX_CLOCK_CORRECTION: Duration = Duration::from_secs(5 * 60);

/// The runner's own timers.
pub struct Timers {
    /// When some waiting work may become ready by itself. Each step works it out anew.
    next_wakeup: Option<Timestamp>,
    /// The time given with `--until`.
    deadline: Option<Timestamp>,
    last_rescan: Instant,
    /// The latest time that the clock has shown.
    latest: Timestamp,
}

impl Timers {
    pub fn new(deadline: Option<Timestamp>, clock: &dyn Clock) -> Self {
        Self {
            next_wakeup: None,
            deadline,
            last_rescan: clock.instant(),
            latest: clock.now(),
        }
    }

    /// Whether the clock now shows a much earlier time than it once did.
    pub fn was_clock_set_back(&mut self, clock: &dyn Clock) -> bool {
        let now = clock.now();
        self.latest = self.latest.max(now);
        time::between(now, self.latest) > MAX_CLOCK_CORRECTION
    }

    /// Asks for a step at `moment` at the latest, on behalf of work that is waiting.
    pub fn wake_at(&mut self, moment: Timestamp) {
        self.next_wakeup = earliest(self.next_wakeup, moment);
    }

    pub fn clear_wakeup(&mut self) {
        self.next_wakeup = None;
    }

    /// Whether some work is waiting for a time.
    pub fn has_wakeup(&self) -> bool {
        self.next_wakeup.is_some()
    }

    pub fn is_past_deadline(&self, now: Timestamp) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    /// Returns whether a full rescan is due, and if so restarts its timer.
    pub fn take_rescan(&mut self, now: Instant) -> bool {
        let is_due = self.last_rescan + RESCAN_INTERVAL <= now;
        if is_due {
            self.last_rescan = now;
        }
        is_due
    }

    /// How long the runner may wait as far as these timers are concerned.
    pub fn timeout(&self, history: &History, phase: Phase, now: Timestamp) -> Duration {
        let deadline = self.deadline.filter(|_| phase == Phase::Working);
        // The next day brings a new budget.
        let end_of_day = history.open_run(now).map(|run| run.ends);

        [self.next_wakeup, deadline, end_of_day]
            .into_iter()
            .flatten()
            .map(|moment| time::between(now, moment))
            .fold(RESCAN_INTERVAL, Duration::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::clock::ManualClock;
    use crate::schedule::fixture::{Fixture, at, entries};

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn the_earliest_wakeup_counts_until_it_is_cleared() {
        let clock = ManualClock::new(at("22:00:00"));
        let history = History::default();
        let mut timers = Timers::new(None, &clock);

        timers.wake_at(at("22:00:05"));
        timers.wake_at(at("22:00:20"));
        assert_eq!(
            timers.timeout(&history, Phase::Working, clock.now()),
            seconds(5)
        );

        timers.clear_wakeup();
        assert_eq!(
            timers.timeout(&history, Phase::Working, clock.now()),
            RESCAN_INTERVAL
        );
    }

    #[test]
    fn the_deadline_wakes_a_working_runner_only() {
        let clock = ManualClock::new(at("22:00:00"));
        let history = History::default();
        let timers = Timers::new(Some(at("22:00:10")), &clock);
        assert!(!timers.is_past_deadline(clock.now()));
        assert_eq!(
            timers.timeout(&history, Phase::Working, clock.now()),
            seconds(10)
        );

        clock.advance(seconds(10));
        assert!(timers.is_past_deadline(clock.now()));
        assert_eq!(
            timers.timeout(&history, Phase::Draining, clock.now()),
            RESCAN_INTERVAL
        );
    }

    #[test]
    fn the_end_of_the_day_wakes_the_runner() {
        let mut fixture = Fixture::new("day_starts = \"23:00\"", entries(&["A"]));
        fixture.open("A");
        let clock = ManualClock::new(at("22:59:57"));

        let timers = Timers::new(None, &clock);
        assert_eq!(
            timers.timeout(&fixture.history, Phase::Working, clock.now()),
            seconds(3)
        );
    }

    #[test]
    fn only_a_long_step_back_counts_as_a_clock_that_was_set_back() {
        let clock_at = |time| ManualClock::new(at(time));
        let mut timers = Timers::new(None, &clock_at("21:00:00"));

        assert!(!timers.was_clock_set_back(&clock_at("22:00:00")));
        assert!(!timers.was_clock_set_back(&clock_at("21:59:00")));
        assert!(timers.was_clock_set_back(&clock_at("21:30:00")));
    }

    #[test]
    fn a_rescan_is_due_once_in_each_interval() {
        let clock = ManualClock::new(at("22:00:00"));
        let mut timers = Timers::new(None, &clock);
        assert!(!timers.take_rescan(clock.instant()));

        clock.advance(RESCAN_INTERVAL);
        assert!(timers.take_rescan(clock.instant()));
        assert!(!timers.take_rescan(clock.instant()));
    }
}
