//! What the ledger says about a worker: whether it is paused, and whether it keeps failing in the
//! same way.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Attempt;
use super::suspects::{Suspect, Suspects};
use crate::base::time;
use crate::model::assignment::FailingCheck;
use crate::model::similarity;
use crate::model::stored::{AttemptResult, Key, Outage, PausedUntil, TaskId, is_default};

/// A short pause can be over before it is recorded. An end further in the past is wrong.
const MAX_RECORDING_DELAY: Duration = Duration::from_secs(5);
/// No limit's window is longer than a month, so an end that is further off is wrong too.
const MAX_WINDOW: Duration = Duration::from_secs(35 * 24 * 3600);
/// A record from further in the future was made under a wrong clock.
const MAX_CLOCK_STEP: Duration = Duration::from_secs(60);
const FIRST_BACK_OFF: Duration = Duration::from_secs(60);
const MAX_BACK_OFF: Duration = Duration::from_secs(30 * 60);
/// An outage is no longer expected to pass by itself once it has outlasted this many pauses.
const MAX_PAUSES: u32 = 9;
/// After this many back-offs for a failing check, which take half an hour, new items are tried.
const CHECK_ONLY_BACK_OFFS: u32 = 5;

/// The state of one configured worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkerState {
    /// Its newest pause, which may be over.
    pub pause: Option<Pause>,
    /// Its pause holds on every machine, since the user asked for it or it follows from failures.
    pub paused_everywhere: bool,
    /// Back-offs since it last worked.
    pub back_offs: u32,
    /// When the first pause since it last worked began, and how many there have been.
    pub downtime: Option<(Timestamp, u32)>,
    /// It gets one task at a time, until one shows that it works again.
    pub needs_probe: bool,
    /// The running task that is to show that.
    pub probe: Option<(Key, TaskId)>,
    /// The check that paused it. A probe runs that before it calls the worker.
    pub failing_check: Option<FailingCheck>,
    /// By machine, since a worker can be down on one and work on another.
    pub suspects: BTreeMap<String, Suspects>,
    pub consecutive_failures: ConsecutiveFailures,
    /// It has reported a cost, so the budget applies to it.
    pub has_charged: bool,
}

/// A time during which a worker gets no work. Cluster machines send this to each other, so it may
/// only gain fields with a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub since: Timestamp,
    pub cause: String,
    /// `None`: until the user resumes it.
    pub until: Option<Timestamp>,
    /// The cause is not expected to have passed by `until`, which is only the time of the next try.
    #[serde(default, skip_serializing_if = "is_default")]
    pub probed: bool,
}

/// Tasks of different items that failed in a row for one cause.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ConsecutiveFailures {
    pub cause: String,
    /// The fingerprint of the failure, if it is that of a check.
    pub check: Option<String>,
    pub tasks: Vec<(Key, TaskId)>,
    /// The cause of the pause that they have led to. One more such failure renews it.
    pub tripped: Option<String>,
}

impl Pause {
    /// Whether the user probably has to act.
    pub fn needs_user(&self) -> bool {
        self.probed || self.until.is_none()
    }
}

/// Whether a record's time shows that the clock has been set back since.
pub fn is_from_future(recorded: Timestamp, now: Timestamp) -> bool {
    time::between(now, recorded) > MAX_CLOCK_STEP
}

impl WorkerState {
    /// The pause that holds at `now`, if any.
    pub fn pause_at(&self, now: Timestamp) -> Option<&Pause> {
        self.pause.as_ref().filter(|pause| match pause.until {
            Some(until) => now < until && !is_from_future(pause.since, now),
            None => true,
        })
    }

    /// The pause that the user should look into. It stays the same while probes fail.
    pub fn pause_for_user(&self) -> Option<&Pause> {
        let hold = self.suspects().find_map(|suspect| suspect.hold.as_ref());
        hold.or(self.pause.as_ref().filter(|pause| pause.needs_user()))
    }

    /// The check that a task with these `attempts` must run before it calls the worker.
    ///
    /// A check can fail on every base, as one of the item's own product does, and an item may be
    /// there to fix the base. So in the end each item gets one call.
    pub fn check_to_probe(&self, attempts: &[Attempt]) -> Option<&FailingCheck> {
        self.failing_check.as_ref().filter(|failing| {
            !self.tries_new_items() || attempts.iter().any(|attempt| attempt.has_failed(failing))
        })
    }

    /// Whether a probe calls the worker for an item that has not yet met the failing check.
    pub fn tries_new_items(&self) -> bool {
        self.back_offs >= CHECK_ONLY_BACK_OFFS
    }

    /// Why the item gets no more tries with this worker, if it does not.
    pub fn hold_of(&self, key: &Key) -> Option<&Pause> {
        self.suspects()
            .filter(|suspect| suspect.key == *key)
            .find_map(|suspect| suspect.hold.as_ref())
    }

    /// The unfinished tasks that have met an outage, on any machine.
    pub fn suspects(&self) -> impl Iterator<Item = &Suspect> {
        self.suspects.values().flat_map(Suspects::iter)
    }

    pub(super) fn suspects_on(&mut self, machine: &str) -> &mut Suspects {
        self.suspects.entry(machine.to_owned()).or_default()
    }

    /// Pauses it for `outage`. Returns the pause, unless one that is as long already holds.
    pub fn pause_for(&mut self, outage: &Outage, now: Timestamp) -> Option<Pause> {
        let mut pause = Pause {
            since: now,
            cause: outage.cause.clone(),
            until: None,
            probed: false,
        };
        let current = self.pause_at(now).map(|pause| pause.until);
        let named_end = plausible_end(outage, now);

        let has_end = outage.until != PausedUntil::UserResumes || outage.probed;
        if has_end && current.is_some() {
            // Attempts that ran at the same time met one outage, not several.
            pause.until = Some(named_end?);
        } else if has_end {
            let has_lasted = self.count_pause(now);
            pause.probed = outage.probed || has_lasted;
            pause.until = match named_end {
                Some(until) if !has_lasted => Some(until),
                _ => named_end.max(Some(self.back_off(now))),
            };
        }

        let end = |until: Option<Timestamp>| until.unwrap_or(Timestamp::MAX);
        if current.is_some_and(|current| end(current) >= end(pause.until)) {
            return None;
        }

        // A probe that fails prolongs the pause, so that the user is told of it only once.
        if let Some(last) = &self.pause
            && last.probed
            && pause.probed
            && last.since <= now
            && similarity::are_alike(&last.cause, &pause.cause)
        {
            pause.since = last.since;
            pause.cause.clone_from(&last.cause);
        }
        self.pause = Some(pause);
        self.pause.clone()
    }

    /// Counts one more pause. Returns whether the outage has lasted too long to wait for its end.
    fn count_pause(&mut self, now: Timestamp) -> bool {
        let (since, pauses) = self.downtime.get_or_insert((now, 0));
        *since = now.min(*since);
        *pauses += 1;
        *pauses > MAX_PAUSES && time::between(*since, now) >= FIRST_BACK_OFF
    }

    /// Returns the end of the next back-off.
    fn back_off(&mut self, now: Timestamp) -> Timestamp {
        let wait = FIRST_BACK_OFF.saturating_mul(1 << self.back_offs.min(10));
        self.back_offs += 1;
        time::saturating_add(now, wait.min(MAX_BACK_OFF))
    }

    pub(super) fn record_success(&mut self) {
        self.back_offs = 0;
        self.downtime = None;
        self.consecutive_failures = ConsecutiveFailures::default();
    }

    /// Gives it all its slots again, unless a new pause has begun.
    pub(super) fn recover(&mut self, now: Timestamp) {
        if self.pause_at(now).is_none() {
            self.needs_probe = false;
            self.forget_pause();
        }
    }

    /// Ends its pause at the user's request, and returns it. One that is expected to end by itself
    /// ends only if `timed` is set.
    pub(super) fn resume(&mut self, timed: bool) -> Option<Pause> {
        self.suspects.values_mut().for_each(Suspects::release);
        let pause = self.pause.take_if(|pause| timed || pause.needs_user());
        if self.pause.is_none() {
            self.forget_pause();
        }
        pause
    }

    fn forget_pause(&mut self) {
        self.pause = None;
        self.paused_everywhere = false;
        self.back_offs = 0;
        self.downtime = None;
        self.failing_check = None;
        self.consecutive_failures.tripped = None;
    }
}

/// The end that the outage names, unless it cannot be right.
fn plausible_end(outage: &Outage, now: Timestamp) -> Option<Timestamp> {
    let PausedUntil::Time(until) = outage.until else {
        return None;
    };
    let is_plausible =
        time::between(until, now) < MAX_RECORDING_DELAY && time::between(now, until) <= MAX_WINDOW;
    is_plausible.then_some(until)
}

impl ConsecutiveFailures {
    /// Whether `result` is one more failure of the same kind.
    pub(super) fn is_continued_by(&self, result: &AttemptResult) -> bool {
        let cause = result.verdict.failure().unwrap_or_default();
        self.check == failure_fingerprint(result) && similarity::are_alike(&self.cause, cause)
    }

    /// Adds a failure. One of a different kind starts the count again.
    pub(super) fn extend(&mut self, result: &AttemptResult, key: &Key, task: &TaskId) {
        if !self.is_continued_by(result) {
            *self = Self {
                cause: result.verdict.failure().unwrap_or_default().to_owned(),
                check: failure_fingerprint(result),
                ..Self::default()
            };
        }
        if self.tasks.iter().all(|(known, _)| known != key) {
            self.tasks.push((key.clone(), task.clone()));
        }
    }
}

/// The fingerprint of the attempt's check, if that failed.
fn failure_fingerprint(result: &AttemptResult) -> Option<String> {
    let check = result.check.as_ref().filter(|check| !check.passed())?;
    Some(similarity::check_fingerprint(check, &result.excerpt))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outage(until: PausedUntil) -> Outage {
        Outage::new("down", until)
    }

    #[test]
    fn back_offs_double_up_to_a_cap_and_one_outage_counts_once() {
        let mut worker = WorkerState::default();
        let mut now = Timestamp::UNIX_EPOCH;
        let mut minutes = Vec::new();
        for _ in 0..7 {
            let until = worker
                .pause_for(&outage(PausedUntil::Unknown), now)
                .unwrap()
                .until
                .unwrap();
            assert_eq!(worker.pause_for(&outage(PausedUntil::Unknown), now), None);
            minutes.push(time::between(now, until).as_secs() / 60);
            now = until;
        }
        assert_eq!(minutes, [1, 2, 4, 8, 16, 30, 30]);
    }

    #[test]
    fn a_pause_is_never_shortened_by_another_outage() {
        let mut worker = WorkerState::default();
        let now = Timestamp::UNIX_EPOCH;
        let at = |second| outage(PausedUntil::Time(Timestamp::from_second(second).unwrap()));
        assert!(worker.pause_for(&at(100), now).is_some());
        assert!(worker.pause_for(&at(50), now).is_none());
        assert!(
            worker
                .pause_for(&Outage::until_resumed("down"), now)
                .is_some()
        );
        assert!(worker.pause_for(&at(900), now).is_none());
    }

    fn after(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    #[test]
    fn failed_probes_prolong_one_pause() {
        let mut worker = WorkerState::default();
        let down = outage(PausedUntil::UserResumes);
        let first = worker.pause_for(&down, after(0)).unwrap();
        assert_eq!((first.until, first.probed), (Some(after(60)), true));

        let second = worker.pause_for(&down, after(60)).unwrap();
        assert_eq!((second.since, second.until), (after(0), Some(after(180))));
        assert!(worker.pause_at(after(180)).is_none());
        assert_eq!(worker.pause_for_user(), Some(&second));
    }

    #[test]
    fn an_outage_that_outlasts_its_named_ends_is_backed_off_from_and_needs_the_user() {
        let mut worker = WorkerState::default();
        for second in 0..60 {
            let end = PausedUntil::Time(after(second + 1));
            let pause = worker.pause_for(&outage(end), after(second)).unwrap();
            assert!(!pause.needs_user());
        }

        let end = PausedUntil::Time(after(61));
        let pause = worker.pause_for(&outage(end), after(60)).unwrap();
        assert_eq!((pause.until, pause.probed), (Some(after(120)), true));
    }

    #[test]
    fn an_absurd_end_is_a_back_off() {
        let absurd = outage(PausedUntil::Time(after(365 * 24 * 3600)));
        let pause = WorkerState::default().pause_for(&absurd, after(0));
        assert_eq!(pause.unwrap().until, Some(after(60)));
    }

    #[test]
    fn a_pause_from_a_clock_that_was_ahead_holds_only_if_it_has_no_end() {
        let next_year = after(365 * 24 * 3600);
        let down = outage(PausedUntil::UserResumes);
        let mut worker = WorkerState::default();
        worker.pause_for(&down, next_year);
        assert!(worker.pause_at(after(0)).is_none());

        worker.pause_for(&down, after(0));
        assert!(worker.pause_at(after(1)).is_some());

        worker.pause_for(&Outage::until_resumed("paid"), next_year);
        assert!(worker.pause_at(after(1000)).is_some());
    }
}
