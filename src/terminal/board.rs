//! What the live view says. Its lines always fit the terminal, and hold no escape code but fbatch's own colours.

use std::path::PathBuf;

use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::paint;
use crate::base::{text, time};
use crate::ledger::claim;
use crate::model::stored::Key;

#[derive(Default)]
pub struct LiveView {
    /// The state folder, in which each attempt shows its activity.
    pub state_dir: PathBuf,
    pub colour: bool,
    pub running: Vec<RunningAttempt>,
    pub totals: Totals,
}

/// One attempt.
pub struct RunningAttempt {
    pub key: Key,
    pub task: String,
    pub title: String,
    pub started: Timestamp,
    /// What the item's ended attempts cost.
    pub cost: Option<String>,
}

#[derive(Default)]
pub struct Totals {
    pub done: usize,
    pub failed: usize,
    pub total: usize,
    pub cost: Option<String>,
    /// When the work that can run should be done.
    pub eta: Option<Timestamp>,
}

/// `0:07`, `12:30`, `1:02:03`.
fn stopwatch(from: Timestamp, to: Timestamp) -> String {
    match time::between(from, to).as_secs() {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!(
            "{}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        ),
    }
}

impl LiveView {
    /// None while nothing runs. It takes at most half of the terminal, to leave room for the log.
    pub fn lines(&self, columns: usize, rows: usize, now: Timestamp) -> Vec<String> {
        if self.running.is_empty() || rows < 3 {
            return Vec::new();
        }
        let columns = columns.saturating_sub(1);
        let room = (rows / 2).saturating_sub(1);
        let shown = if self.running.len() <= room {
            &self.running[..]
        } else {
            &self.running[..room.saturating_sub(1)]
        };
        let widest =
            |width: &dyn Fn(&RunningAttempt) -> usize| shown.iter().map(width).max().unwrap_or(0);
        let time_width = widest(&|one| stopwatch(one.started, now).len());
        let title_width = widest(&|one| one.title.width()).min((columns * 2 / 5).max(24));
        let mut lines = Vec::new();
        for one in shown {
            let title = text::truncate_width(&one.title, title_width);
            let padding = " ".repeat(title_width.saturating_sub(title.width()));
            let head = format!(
                "{:>time_width$}  {title}{padding}",
                stopwatch(one.started, now)
            );
            let activity = claim::activity(&self.state_dir, &one.key, &one.task)
                .map(|words| text::one_line(&words));
            let tail: Vec<_> = one
                .cost
                .clone()
                .into_iter()
                .chain(activity)
                .filter(|part| !part.is_empty())
                .collect();
            let left = columns.saturating_sub(head.width() + 2);
            lines.push(match left {
                6.. if !tail.is_empty() => {
                    format!(
                        "{head}  {}",
                        paint(
                            self.colour,
                            "2",
                            &text::truncate_width(&tail.join(" · "), left)
                        )
                    )
                }
                _ => text::truncate_width(head.trim_end(), columns),
            });
        }
        if shown.len() < self.running.len() && !shown.is_empty() {
            lines.push(text::truncate_width(
                &format!("and {} more", self.running.len() - shown.len()),
                columns,
            ));
        }
        lines.push(paint(self.colour, "1", &self.totals_line(columns, now)));
        lines
    }

    /// What matters least is dropped first.
    fn totals_line(&self, columns: usize, now: Timestamp) -> String {
        let Totals {
            done,
            failed,
            total: all,
            cost,
            eta,
        } = &self.totals;
        let mut parts = vec![format!("{done}/{} done", (done + 1).max(*all))];
        parts.extend((*failed > 0).then(|| format!("{failed} failed")));
        parts.extend(eta.map(|eta| time::between(now, eta)).and_then(
            |left| match left.as_secs() {
                0 => None,
                seconds @ ..60 => Some(format!("ETA {seconds}s")),
                _ => Some(format!("ETA {}", time::format_duration(left))),
            },
        ));
        parts.extend(cost.clone());
        parts.push(format!("{} running", self.running.len()));
        while parts.len() > 1 && parts.join(" · ").width() > columns {
            parts.pop();
        }
        text::truncate_width(&parts.join(" · "), columns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_view_fits_any_terminal() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let running = |title: &str| RunningAttempt {
            key: Key::parse("0123456789ab").unwrap(),
            task: "main".to_owned(),
            title: title.to_owned(),
            started: at(0),
            cost: Some("$0.20".to_owned()),
        };
        let board = LiveView {
            running: ["Map", &"地図".repeat(40), "Chart"].map(running).into(),
            totals: Totals {
                done: 2,
                failed: 1,
                total: 9,
                cost: Some("$1.50".to_owned()),
                eta: Some(at(4000)),
            },
            ..LiveView::default()
        };
        assert_eq!(
            board.lines(80, 6, at(75)),
            [
                "1:15  Map  $0.20",
                "and 2 more",
                "2/9 done · 1 failed · ETA 1h 05m · $1.50 · 3 running"
            ]
        );
        for (columns, rows) in (1..90).flat_map(|columns| (1..10).map(move |rows| (columns, rows)))
        {
            let lines = board.lines(columns, rows, at(75));
            assert!(lines.len() < rows, "{columns}x{rows}: {lines:?}");
            assert!(
                lines.iter().all(|line| line.width() < columns),
                "{columns}x{rows}: {lines:?}"
            );
        }
    }
}
