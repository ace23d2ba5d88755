//! A run in one line: the summary's title, and the first line of `status` and of a notification.

use std::fmt;
use std::time::Duration;

use crate::base::time;
use crate::evidence;
use crate::model::stored::State;
use crate::report::{Row, RowStatus, Spend, View};

/// The totals of a run. It displays as `3 completed, 1 failed · 2 need you · $1.20 · 41m 05s`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Headline {
    pub counts: ItemCounts,
    /// How many things wait for the user.
    pub needs: usize,
    pub spend: Spend,
    /// From the start of the run to its latest work. `None` before the first run.
    pub duration: Option<Duration>,
}

/// How many items are in each state. Entries that are still being edited are not counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct ItemCounts {
    pub completed: usize,
    /// Those of `completed` whose evidence has a warning.
    pub with_warnings: usize,
    pub failed: usize,
    pub cancelled: usize,
    pub running: usize,
    pub waiting: usize,
    pub carried_over: usize,
    pub not_started: usize,
}

impl Headline {
    /// Adds up a view. The needs are not counted; see [`Self::with_needs`].
    pub fn new(view: &View) -> Self {
        let mut counts = ItemCounts::default();
        for row in &view.rows {
            counts.add(row);
        }

        Self {
            counts,
            needs: 0,
            spend: view.spend(),
            duration: view
                .run
                .map(|run| time::between(run.started, run.last_work)),
        }
    }

    #[must_use]
    pub fn with_needs(self, needs: usize) -> Self {
        Self { needs, ..self }
    }
}

impl ItemCounts {
    fn add(&mut self, row: &Row) {
        match row.state {
            State::Completed => {
                self.completed += 1;
                let has_warnings = row
                    .job
                    .is_some_and(|job| !evidence::job::warnings(job).is_empty());
                self.with_warnings += usize::from(has_warnings);
            }
            State::Failed => self.failed += 1,
            State::Cancelled => self.cancelled += 1,
            State::Running => self.running += 1,
            State::Waiting => self.waiting += 1,
            _ if row.is_being_edited() => {}
            _ if matches!(row.status, RowStatus::CarriedOver) => self.carried_over += 1,
            State::Queued | State::Blocked | State::Skipped => self.not_started += 1,
        }
    }
}

impl fmt::Display for Headline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.counts)?;
        match self.needs {
            0 => {}
            1 => write!(f, " · 1 needs you")?,
            needs => write!(f, " · {needs} need you")?,
        }
        if let Some(cost) = self.spend.describe() {
            write!(f, " · {cost}")?;
        }
        if let Some(duration) = self.duration {
            write!(f, " · {}", time::format_duration(duration))?;
        }
        Ok(())
    }
}

impl fmt::Display for ItemCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let completed = match self.with_warnings {
            0 => "completed".to_owned(),
            count => format!("completed ({count} with a warning)"),
        };
        let labelled = [
            (self.completed, completed.as_str()),
            (self.failed, "failed"),
            (self.cancelled, "cancelled"),
            (self.running, "running"),
            (self.waiting, "waiting"),
            (self.carried_over, "carried over"),
            (self.not_started, "not started"),
        ];
        let parts: Vec<_> = labelled
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, label)| format!("{count} {label}"))
            .collect();

        if parts.is_empty() {
            f.write_str("Nothing has run")
        } else {
            f.write_str(&parts.join(", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_headline_names_only_what_there_is() {
        let mut headline = Headline::default();
        assert_eq!(headline.to_string(), "Nothing has run");

        headline.counts.completed = 3;
        headline.counts.not_started = 1;
        assert_eq!(
            headline.with_needs(1).to_string(),
            "3 completed, 1 not started · 1 needs you"
        );

        headline.spend.billed = Some(1.2);
        assert_eq!(
            headline.with_needs(2).to_string(),
            "3 completed, 1 not started · 2 need you · $1.20"
        );
    }
}
