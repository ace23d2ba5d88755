//! The picture of a run: a bar for each attempt in a row for each slot, and rows for waits.
//!
//! It depends on the ledger and not on the clock. Its size in bytes depends on its width, and not
//! on the number of attempts.

mod axis;
mod svg;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use jiff::Timestamp;

use self::axis::TimeAxis;
use super::View;
use crate::base::time;
use crate::model::history::{Attempt, Job};
use crate::model::stored::{State, Verdict};

/// The picture's name in a run's directory.
pub const FILE_NAME: &str = "timeline.svg";

/// Whether the view has anything to draw.
pub(super) fn exists(view: &View) -> bool {
    view.run.is_some() && attempts(view).next().is_some()
}

/// Draws the view's run as SVG, or returns `None` if it has no attempts.
pub fn render(view: &View) -> Option<String> {
    let run = view.run.filter(|_| exists(view))?;
    let mut work = Vec::new();
    let mut waits = Vec::new();

    for (job, attempt) in attempts(view) {
        work.push(Bar {
            start: attempt.started,
            end: attempt.end.as_ref().map_or(run.last_work, |end| end.at),
            kind: BarKind::of(attempt),
            name: &job.item.title,
        });
        waits.extend(wait_before(job, attempt));
    }

    let pause_names: Vec<_> = run
        .pauses
        .iter()
        .map(|paused| format!("{} paused", paused.worker))
        .collect();
    for (paused, name) in run.pauses.iter().zip(&pause_names) {
        waits.push(Bar {
            start: paused.pause.since,
            end: paused.pause.until.unwrap_or(run.last_work),
            kind: BarKind::Waited,
            name,
        });
    }

    let axis = TimeAxis::new(run.started, run.last_work, &view.context.project.zone);
    Some(svg::draw(&axis, &into_tracks(work), &into_tracks(waits)))
}

/// An attempt or a wait.
struct Bar<'a> {
    start: Timestamp,
    end: Timestamp,
    kind: BarKind,
    name: &'a str,
}

/// Bars that do not overlap.
type Track<'a> = Vec<Bar<'a>>;

/// What a bar stands for. Where bars share a column, the later kind shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum BarKind {
    Succeeded,
    Running,
    Stopped,
    Waited,
    Asked,
    Failed,
}

impl BarKind {
    fn of(attempt: &Attempt) -> Self {
        let Some(result) = attempt.result() else {
            return Self::Running;
        };
        match result.verdict {
            Verdict::Succeeded if result.report.questions.is_empty() => Self::Succeeded,
            Verdict::Succeeded => Self::Asked,
            Verdict::Failed { .. } | Verdict::Fatal { .. } => Self::Failed,
            Verdict::Unavailable(_) | Verdict::Stopped | Verdict::OverBudget | Verdict::Lost => {
                Self::Stopped
            }
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Running => "running",
            Self::Stopped => "cut short",
            Self::Waited => "waiting",
            Self::Asked => "asked you",
            Self::Failed => "failed",
        }
    }

    /// What comes before a bar's name, for those who cannot tell the colours apart.
    fn sign(self) -> &'static str {
        match self {
            Self::Succeeded | Self::Waited => "",
            Self::Running => "» ",
            Self::Stopped => "– ",
            Self::Asked => "? ",
            Self::Failed => "× ",
        }
    }
}

/// The attempts that ended in the view's run, and those that are running.
fn attempts<'a>(view: &View<'a>) -> impl Iterator<Item = (&'a Job, &'a Attempt)> {
    let running = view
        .in_state(State::Running)
        .filter_map(|row| row.job)
        .flat_map(|job| job.running().map(move |(_, attempt)| (job, attempt)));
    view.attempts().chain(running)
}

/// The time between `attempt` and the one before it: a retry's delay, or the wait for an answer.
fn wait_before<'a>(job: &'a Job, attempt: &Attempt) -> Option<Bar<'a>> {
    let mut pairs = job.tasks.values().flat_map(|task| task.attempts.windows(2));
    let previous = &pairs.find(|pair| std::ptr::eq(&pair[1], attempt))?[0];
    let previous_end = previous.end.as_ref()?;

    // A worker's pause has a bar of its own.
    let was_paused = matches!(previous_end.result.verdict, Verdict::Unavailable(_));
    if was_paused || time::between(previous_end.at, attempt.started).as_secs() == 0 {
        return None;
    }
    Some(Bar {
        start: previous_end.at,
        end: attempt.started,
        kind: BarKind::Waited,
        name: &job.item.title,
    })
}

/// Gives each bar the first track that is free when it starts.
fn into_tracks(mut bars: Vec<Bar<'_>>) -> Vec<Track<'_>> {
    bars.sort_by_key(|bar| bar.start);
    let mut tracks = Vec::new();
    let mut free = BTreeSet::new();
    let mut busy_until = BinaryHeap::new();

    for bar in bars {
        while let Some(&Reverse((until, track))) = busy_until.peek()
            && until <= bar.start
        {
            busy_until.pop();
            free.insert(track);
        }

        let track = free.pop_first().unwrap_or(tracks.len());
        if track == tracks.len() {
            tracks.push(Track::new());
        }

        let until = if bar.kind == BarKind::Running {
            Timestamp::MAX
        } else {
            bar.end
        };
        busy_until.push(Reverse((until, track)));
        tracks[track].push(bar);
    }
    tracks
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    /// So many seconds after 22:10 UTC.
    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(79_800 + seconds).unwrap()
    }

    fn bar(start: i64, end: i64, kind: BarKind) -> Bar<'static> {
        Bar {
            start: at(start),
            end: at(end),
            kind,
            name: "<b>\u{ffff}&",
        }
    }

    fn draw(bars: Vec<Bar>) -> String {
        let zone = TimeZone::posix("IST-5:30").unwrap();
        let end = bars.iter().map(|bar| bar.end).max().unwrap();
        svg::draw(&TimeAxis::new(at(0), end, &zone), &into_tracks(bars), &[])
    }

    #[test]
    fn a_freed_slot_is_used_again_and_a_running_one_is_not() {
        let tracks = into_tracks(vec![
            bar(0, 5, BarKind::Failed),
            bar(1, 6, BarKind::Running),
            bar(5, 9, BarKind::Asked),
            bar(6, 7, BarKind::Succeeded),
        ]);

        let kinds: Vec<Vec<_>> = tracks
            .iter()
            .map(|track| track.iter().map(|bar| bar.kind).collect())
            .collect();
        assert_eq!(
            kinds,
            [
                vec![BarKind::Failed, BarKind::Asked],
                vec![BarKind::Running],
                vec![BarKind::Succeeded]
            ]
        );
    }

    #[test]
    fn the_axis_has_round_local_times_and_names_stay_text() {
        let svg = draw(vec![bar(0, 5 * 3600, BarKind::Succeeded)]);

        assert!(svg.contains(">04:00<"), "{svg}");
        assert!(svg.contains(">08:00<"), "{svg}");
        assert!(!svg.contains(">03:00<"), "{svg}");
        assert!(svg.contains(">&lt;b&gt;&amp;</text>"), "{svg}");
    }

    #[test]
    fn ten_thousand_attempts_make_a_small_picture_that_shows_the_one_failure() {
        for slots in [1, 4, 1000] {
            let mut bars: Vec<_> = (0..10_000)
                .map(|n| bar(n / slots, n / slots + 1, BarKind::Succeeded))
                .collect();
            bars[5000].kind = BarKind::Failed;

            let svg = draw(bars);
            assert!(svg.len() < 5000, "{} bytes", svg.len());
            // Once as a bar, and once in the legend.
            assert_eq!(svg.matches(super::svg::colour(BarKind::Failed)).count(), 2);
        }
    }
}
