//! What one table has sent, and so which notification is due.
//!
//! The state only moves forward, so a runner whose status lags behind another's repeats nothing.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::QueueStatus;
use super::message::Reason;
use crate::base::time;
use crate::model::config::{Notify, Trigger};

/// A morning's notification is still sent this long after its time, in case the machine slept.
const MAX_MORNING_DELAY: SignedDuration = SignedDuration::from_hours(6);
/// Work that ended longer than this before a morning is not worth that morning's notification.
const MAX_WORK_AGE: SignedDuration = SignedDuration::from_hours(24);
/// How long a need is remembered after the last notification that listed it.
const NEED_MEMORY: SignedDuration = SignedDuration::from_hours(24 * 30);

/// What a table has sent. It is saved in the state directory, so its field names must not change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SentState {
    /// The end of the last work that was reported as drained.
    drained: Option<Timestamp>,
    /// The last morning that was reported.
    morning: Option<Timestamp>,
    /// When each need was last listed, by its id.
    needs: BTreeMap<String, Timestamp>,
}

/// Whether a need that was never listed has lasted long enough to be worth a notification.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewNeeds {
    Settled,
    NoneSettled,
}

/// A notification that is to be sent now.
pub struct DueNotification {
    pub reason: Reason,
    pub state_after: SentState,
}

impl SentState {
    /// Whether a notification has listed the need with this id.
    pub fn has_listed(&self, need_id: &str) -> bool {
        self.needs.contains_key(need_id)
    }

    /// The next notification that is due, if any.
    pub fn next_due(
        &self,
        table: &Notify,
        status: &QueueStatus,
        new_needs: NewNeeds,
        now: Timestamp,
        zone: &TimeZone,
    ) -> Option<DueNotification> {
        let is_real = |moment: &Timestamp| !time::is_from_wrong_clock(*moment, now);
        let drained = drained_at(table, status).filter(is_real);
        let morning = reportable_morning(table, status, now, zone);

        let mut state_after = self.clone();
        let reason = if drained > self.drained.filter(is_real) {
            state_after.drained = drained;
            Reason::Drained
        } else if morning > self.morning.filter(is_real) {
            state_after.morning = morning;
            Reason::Morning
        } else if new_needs == NewNeeds::Settled && table.on.contains(&Trigger::NeedsYou) {
            Reason::NeedsYou
        } else {
            return None;
        };

        // Every notification lists all needs, so none of them calls for another.
        let needs = &mut state_after.needs;
        needs.retain(|_, listed_at| now.duration_since(*listed_at).abs() < NEED_MEMORY);
        needs.extend(status.needs.iter().map(|need| (need.id.clone(), now)));

        Some(DueNotification {
            reason,
            state_after,
        })
    }
}

/// When the work ended, if the queue is drained and the table asks to hear of that.
fn drained_at(table: &Notify, status: &QueueStatus) -> Option<Timestamp> {
    if !status.is_drained || !table.on.contains(&Trigger::Drained) {
        return None;
    }
    Some(status.run.as_ref()?.last_work_at)
}

/// The table's morning time, if it has recently passed and there is something to report.
fn reportable_morning(
    table: &Notify,
    status: &QueueStatus,
    now: Timestamp,
    zone: &TimeZone,
) -> Option<Timestamp> {
    let morning = table.at?.next_after(now - MAX_MORNING_DELAY, zone);
    let run = status.run.as_ref();
    if morning > now
        || run.is_some_and(|run| {
            run.started_at > morning && !time::is_from_wrong_clock(run.started_at, now)
        })
    {
        return None;
    }

    let has_recent_work =
        run.is_some_and(|run| morning.duration_since(run.last_work_at).abs() < MAX_WORK_AGE);
    (has_recent_work || !status.needs.is_empty()).then_some(morning)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::notification::queue_status::{NeedInfo, RunInfo};

    fn at(day_and_time: &str) -> Timestamp {
        format!("2026-12-{day_and_time}:00Z").parse().unwrap()
    }

    fn drained_overnight() -> QueueStatus {
        QueueStatus {
            run: Some(RunInfo {
                id: "run".to_owned(),
                started_at: at("24T22:00"),
                last_work_at: at("25T03:00"),
            }),
            is_drained: true,
            ..QueueStatus::default()
        }
    }

    fn due_at(
        sent: &SentState,
        table: &Notify,
        status: &QueueStatus,
        now: &str,
    ) -> Option<DueNotification> {
        sent.next_due(
            table,
            status,
            NewNeeds::NoneSettled,
            at(now),
            &TimeZone::UTC,
        )
    }

    #[test]
    fn a_morning_is_reported_once_if_it_is_recent_and_there_was_work() {
        let table = Notify {
            on: Vec::new(),
            at: "07:30".parse().ok(),
            ..Notify::default()
        };
        let status = drained_overnight();
        let nothing_sent = SentState::default();

        let due = due_at(&nothing_sent, &table, &status, "25T07:30").unwrap();
        assert_eq!(due.reason, Reason::Morning);
        assert!(due_at(&due.state_after, &table, &status, "25T07:31").is_none());

        for (now, is_due) in [
            ("25T07:29", false),
            ("25T11:00", true),
            ("25T22:00", false),
            ("26T07:30", false),
        ] {
            assert_eq!(
                due_at(&nothing_sent, &table, &status, now).is_some(),
                is_due,
                "{now}"
            );
        }
    }

    #[test]
    fn a_drain_is_reported_once_and_covers_the_needs_that_it_lists() {
        let table = Notify {
            on: vec![Trigger::Drained, Trigger::NeedsYou],
            ..Notify::default()
        };
        let mut status = drained_overnight();
        status.needs.push(NeedInfo {
            id: "question".to_owned(),
            text: String::new(),
        });

        let due = due_at(&SentState::default(), &table, &status, "25T03:01").unwrap();

        assert_eq!(due.reason, Reason::Drained);
        assert!(due.state_after.has_listed("question"));
        assert!(due_at(&due.state_after, &table, &status, "25T03:02").is_none());
    }
}
