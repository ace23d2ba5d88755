//! What one table has been told, and so what is due. Pure. It only grows, so a runner that lags repeats nothing.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::message::{Occasion, RunStatus};
use crate::model::config::{Notify, Trigger};

/// A morning's notification is still sent this long after its time, as when the machine slept through it.
const LATEST: SignedDuration = SignedDuration::from_hours(6);
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// How long a need is remembered after the last notification that listed it.
const MEMORY: SignedDuration = SignedDuration::from_hours(24 * 30);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    /// The end of the last work that was told of.
    drained: Option<Timestamp>,
    morning: Option<Timestamp>,
    /// When each was last listed.
    needs: BTreeMap<String, Timestamp>,
}

impl Told {
    pub fn knows(&self, need: &str) -> bool {
        self.needs.contains_key(need)
    }

    /// The next notification that is due, and what is told once it is sent. `ripe`: a new need has settled.
    pub fn next(
        &self,
        table: &Notify,
        tidings: &RunStatus,
        ripe: bool,
        now: Timestamp,
        zone: &TimeZone,
    ) -> Option<(Occasion, Self)> {
        let ended = tidings
            .worked
            .map(|(_, last)| last)
            .filter(|_| tidings.drained && table.on.contains(&Trigger::Drained));
        let has_news = |morning: &Timestamp| match tidings.worked {
            Some((first, _)) if first > *morning => false,
            worked => {
                !tidings.needs.is_empty()
                    || worked.is_some_and(|(_, last)| morning.duration_since(last) < DAY)
            }
        };
        let morning = table
            .at
            .map(|at| at.next_after(now - LATEST, zone))
            .filter(|at| *at <= now)
            .filter(has_news);
        let (occasion, mut after) = if ended > self.drained {
            (
                Occasion::Drained,
                Self {
                    drained: ended,
                    ..self.clone()
                },
            )
        } else if morning > self.morning {
            (
                Occasion::Morning,
                Self {
                    morning,
                    ..self.clone()
                },
            )
        } else if ripe && table.on.contains(&Trigger::NeedsYou) {
            (Occasion::NeedsYou, self.clone())
        } else {
            return None;
        };
        // Every notification lists all needs, so none of them calls for another.
        after
            .needs
            .retain(|_, listed| now.duration_since(*listed) < MEMORY);
        after
            .needs
            .extend(tidings.needs.iter().map(|need| (need.id.clone(), now)));
        Some((occasion, after))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_morning_is_told_once_if_it_is_not_long_past_and_there_is_news() {
        let at = |time: &str| format!("2026-12-{time}:00Z").parse::<Timestamp>().unwrap();
        let table = Notify {
            on: Vec::new(),
            at: "07:30".parse().ok(),
            ..Notify::default()
        };
        let tidings = RunStatus {
            worked: Some((at("24T22:00"), at("25T03:00"))),
            drained: true,
            ..RunStatus::default()
        };
        let next = |told: &Told, now| told.next(&table, &tidings, false, at(now), &TimeZone::UTC);
        let (occasion, told) = next(&Told::default(), "25T07:30").unwrap();
        assert_eq!(occasion, Occasion::Morning);
        assert!(next(&told, "25T07:31").is_none());
        for (now, due) in [
            ("25T07:29", false),
            ("25T11:00", true),
            ("25T22:00", false),
            ("26T07:30", false),
        ] {
            assert_eq!(next(&Told::default(), now).is_some(), due, "{now}");
        }
    }
}
