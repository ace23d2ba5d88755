//! What the ledger says about a worker: whether it is paused, and whether it keeps failing in the
//! same way.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::time;
use crate::model::stored::{Key, Outage, PausedUntil, TaskId};

/// A short pause can be over before it is recorded. An end further in the past is wrong.
const MAX_RECORDING_DELAY: Duration = Duration::from_secs(5);
const FIRST_BACK_OFF: Duration = Duration::from_secs(60);
const MAX_BACK_OFF: Duration = Duration::from_secs(30 * 60);

/// The state of one configured worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkerState {
    pub pause: Option<Pause>,
    /// Its pause holds on every machine, since the user asked for it or it follows from failures.
    pub paused_everywhere: bool,
    /// Back-offs since it last worked.
    pub back_offs: u32,
    pub consecutive_failures: ConsecutiveFailures,
    /// It has reported a cost, so the budget applies to it.
    pub has_charged: bool,
}

/// A time during which a worker gets no work. Cluster machines send this to each other, so its
/// serialized form is frozen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub since: Timestamp,
    pub cause: String,
    /// `None`: until the user resumes it.
    pub until: Option<Timestamp>,
}

/// Tasks of different items that failed in a row for one cause.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ConsecutiveFailures {
    pub cause: String,
    pub tasks: Vec<(Key, TaskId)>,
}

impl WorkerState {
    /// The pause that holds at `now`, if any.
    pub fn pause_at(&self, now: Timestamp) -> Option<&Pause> {
        self.pause
            .as_ref()
            .filter(|pause| pause.until.is_none_or(|until| now < until))
    }

    /// Pauses it for `outage`. Returns the pause, unless one that is as long already holds.
    pub fn pause_for(&mut self, outage: &Outage, now: Timestamp) -> Option<Pause> {
        let current = self.pause_at(now).map(|pause| pause.until);
        let until = match outage.until {
            PausedUntil::UserResumes => None,
            PausedUntil::Time(until) if time::saturating_add(until, MAX_RECORDING_DELAY) > now => {
                Some(until)
            }
            // Attempts that ran at the same time met one outage, not several.
            _ if current.is_some() => return None,
            _ => {
                self.back_offs += 1;
                let wait = FIRST_BACK_OFF.saturating_mul(1 << (self.back_offs - 1).min(10));
                Some(time::saturating_add(now, wait.min(MAX_BACK_OFF)))
            }
        };

        let end = |until: Option<Timestamp>| until.unwrap_or(Timestamp::MAX);
        if current.is_some_and(|current| end(current) >= end(until)) {
            return None;
        }

        self.pause = Some(Pause {
            since: now,
            cause: outage.cause.clone(),
            until,
        });
        self.pause.clone()
    }

    pub(super) fn record_success(&mut self) {
        self.back_offs = 0;
        self.consecutive_failures = ConsecutiveFailures::default();
    }
}

impl ConsecutiveFailures {
    /// Adds a failure. A different cause starts the count again.
    pub(super) fn extend(&mut self, cause: &str, key: &Key, task: &TaskId) {
        if !normalize_cause(&self.cause).eq(normalize_cause(cause)) {
            *self = Self {
                cause: cause.to_owned(),
                tasks: Vec::new(),
            };
        }
        if self.tasks.iter().all(|(known, _)| known != key) {
            self.tasks.push((key.clone(), task.clone()));
        }
    }
}

/// Splits a cause into words, without those that differ each time the same thing goes wrong.
fn normalize_cause(cause: &str) -> impl Iterator<Item = &str> {
    cause
        .split([' ', '"', ','])
        .filter(|word| !is_id_or_timestamp(word))
}

fn is_id_or_timestamp(word: &str) -> bool {
    word.len() >= 12 && word.bytes().filter(u8::is_ascii_digit).count() >= 4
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
                .pause_for(&outage(PausedUntil::UserResumes), now)
                .is_some()
        );
        assert!(worker.pause_for(&at(900), now).is_none());
    }

    #[test]
    fn errors_that_differ_only_in_an_id_are_the_same() {
        let error =
            |id: &str| format!(r#"API Error: 400 {{"message":"bad tool","request_id":"{id}"}}"#);
        assert!(
            normalize_cause(&error("req_011CSHoEeqs5C35K2"))
                .eq(normalize_cause(&error("req_011CTa9x7PqLm42Zb")))
        );
        assert!(
            !normalize_cause("cannot read data1.csv").eq(normalize_cause("cannot read data2.csv"))
        );
    }
}
