//! The content of the live view: a line for each running attempt, and one for the totals.
//!
//! Its lines always fit the terminal, and hold no escape code but fbatch's own styles.

use std::path::PathBuf;

use anstyle::Style;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::styled;
use crate::base::{text, time};
use crate::ledger::claim;
use crate::model::stored::Key;

const ACTIVITY_STYLE: Style = Style::new().dimmed();
const TOTALS_STYLE: Style = Style::new().bold();

/// A terminal with fewer rows has no live view.
const MIN_ROWS: usize = 3;
/// Titles may always be this wide. On a wide terminal they may take two fifths of it.
const MIN_TITLE_COLUMNS: usize = 24;
/// With less room than this, an attempt's cost and activity are left out.
const MIN_DETAIL_COLUMNS: usize = 6;

/// What the live view shows.
#[derive(Clone, Default)]
pub struct LiveView {
    /// The directory of the claims, in which attempts report their activity.
    pub state_dir: PathBuf,
    pub colour: bool,
    pub running: Vec<RunningAttempt>,
    pub totals: Totals,
}

/// One line of the live view.
#[derive(Clone)]
pub struct RunningAttempt {
    pub key: Key,
    pub task: String,
    pub title: String,
    pub started: Timestamp,
    /// What the item's ended attempts cost.
    pub cost: Option<String>,
}

/// The last line of the live view.
#[derive(Clone, Default)]
pub struct Totals {
    /// Items that have ended, whether they completed or failed.
    pub done: usize,
    pub failed: usize,
    pub total: usize,
    pub cost: Option<String>,
    /// When the work that can run should be done.
    pub eta: Option<Timestamp>,
}

/// The columns that the parts of an attempt's line take.
struct Widths {
    elapsed: usize,
    title: usize,
    line: usize,
}

impl LiveView {
    /// Renders the view for a terminal of this size. It has no lines while nothing runs.
    pub(super) fn lines(&self, columns: usize, rows: usize, now: Timestamp) -> Vec<String> {
        if self.running.is_empty() || rows < MIN_ROWS {
            return Vec::new();
        }

        // The last column stays free so that no line wraps, and half of the rows for the log.
        let columns = columns.saturating_sub(1);
        let attempt_rows = rows / 2 - 1;
        let shown_count = if self.running.len() <= attempt_rows {
            self.running.len()
        } else {
            attempt_rows.saturating_sub(1)
        };
        let (shown, hidden) = self.running.split_at(shown_count);

        let widths = Widths::measure(shown, columns, now);
        let mut lines: Vec<_> = shown
            .iter()
            .map(|attempt| self.attempt_line(attempt, &widths, now))
            .collect();
        if !shown.is_empty() && !hidden.is_empty() {
            lines.push(text::truncate_width(
                &format!("and {} more", hidden.len()),
                columns,
            ));
        }
        lines.push(styled(
            &self.totals_line(columns, now),
            self.style(TOTALS_STYLE),
        ));
        lines
    }

    fn attempt_line(&self, attempt: &RunningAttempt, widths: &Widths, now: Timestamp) -> String {
        let elapsed = format_elapsed(attempt.started, now);
        let title = text::truncate_width(&attempt.title, widths.title);
        let padding = " ".repeat(widths.title.saturating_sub(title.width()));
        let start = format!("{elapsed:>0$}  {title}{padding}  ", widths.elapsed);

        let details = self.details(attempt);
        let room = widths.line.saturating_sub(start.width());
        if details.is_empty() || room < MIN_DETAIL_COLUMNS {
            return text::truncate_width(start.trim_end(), widths.line);
        }
        start
            + &styled(
                &text::truncate_width(&details, room),
                self.style(ACTIVITY_STYLE),
            )
    }

    /// An attempt's cost and its latest activity, where they are known.
    fn details(&self, attempt: &RunningAttempt) -> String {
        let mut parts = Vec::new();
        parts.extend(attempt.cost.clone());
        if let Some(activity) = claim::activity(&self.state_dir, &attempt.key, &attempt.task) {
            parts.push(text::one_line(&activity));
        }

        parts.retain(|part| !part.is_empty());
        parts.join(" · ")
    }

    fn totals_line(&self, columns: usize, now: Timestamp) -> String {
        let Totals {
            done,
            failed,
            total,
            cost,
            eta,
        } = &self.totals;

        // The totals lag behind the attempts, and at least one item is still running.
        let mut parts = vec![format!("{done}/{} done", (done + 1).max(*total))];
        if *failed > 0 {
            parts.push(format!("{failed} failed"));
        }
        parts.extend(eta.and_then(|eta| format_eta(eta, now)));
        parts.extend(cost.clone());
        parts.push(format!("{} running", self.running.len()));

        // The last parts matter least.
        while parts.len() > 1 && parts.join(" · ").width() > columns {
            parts.pop();
        }
        text::truncate_width(&parts.join(" · "), columns)
    }

    fn style(&self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
    }
}

impl Widths {
    fn measure(attempts: &[RunningAttempt], columns: usize, now: Timestamp) -> Self {
        let elapsed = attempts
            .iter()
            .map(|attempt| format_elapsed(attempt.started, now).len());
        let titles = attempts.iter().map(|attempt| attempt.title.width());
        let max_title = MIN_TITLE_COLUMNS.max(columns * 2 / 5);

        Self {
            elapsed: elapsed.max().unwrap_or(0),
            title: titles.max().unwrap_or(0).min(max_title),
            line: columns,
        }
    }
}

/// Formats the time since `start` as `0:07`, `12:30` or `1:02:03`.
fn format_elapsed(start: Timestamp, now: Timestamp) -> String {
    let total = time::between(start, now).as_secs();
    let minutes = total / 60 % 60;
    let seconds = total % 60;

    match total / 3600 {
        0 => format!("{minutes}:{seconds:02}"),
        hours => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}

fn format_eta(eta: Timestamp, now: Timestamp) -> Option<String> {
    let remaining = time::between(now, eta);
    match remaining.as_secs() {
        0 => None,
        seconds @ ..60 => Some(format!("ETA {seconds}s")),
        _ => Some(format!("ETA {}", time::format_duration(remaining))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn running(title: &str) -> RunningAttempt {
        RunningAttempt {
            key: Key::parse("0123456789ab").unwrap(),
            task: "main".to_owned(),
            title: title.to_owned(),
            started: at(0),
            cost: Some("$0.20".to_owned()),
        }
    }

    fn busy_view() -> LiveView {
        LiveView {
            running: ["Map", &"地図".repeat(40), "Chart"].map(running).into(),
            totals: Totals {
                done: 2,
                failed: 1,
                total: 9,
                cost: Some("$1.50".to_owned()),
                eta: Some(at(4000)),
            },
            ..LiveView::default()
        }
    }

    #[test]
    fn attempts_without_room_are_counted() {
        assert_eq!(
            busy_view().lines(80, 6, at(75)),
            [
                "1:15  Map  $0.20",
                "and 2 more",
                "2/9 done · 1 failed · ETA 1h 05m · $1.50 · 3 running"
            ]
        );
    }

    #[test]
    fn the_view_fits_any_terminal() {
        let view = busy_view();
        for columns in 1..90 {
            for rows in 1..10 {
                let lines = view.lines(columns, rows, at(75));
                assert!(lines.len() < rows, "{columns}x{rows}: {lines:?}");
                assert!(
                    lines.iter().all(|line| line.width() < columns),
                    "{columns}x{rows}: {lines:?}"
                );
            }
        }
    }
}
