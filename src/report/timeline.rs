//! The picture of a run: a lane for each slot, and one for waits.
//!
//! It depends on the ledger and not on the clock, and its size on its width and not on the number of attempts.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::fmt::Write as _;

use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::html::escape;
use super::view::View;
use crate::base::{text, time};
use crate::model::history::{Attempt, Job, Run};
use crate::model::stored::{State, Verdict};

pub const FILE_NAME: &str = "timeline.svg";

const LEFT: usize = 72;
const PLOT: usize = 620;
const WIDTH: usize = LEFT + PLOT + 28;
const TOP: usize = 30;
const ROW: usize = 28;
const BAR: usize = 22;
/// With more slots than this, several share a row.
const MOST_ROWS: usize = 12;
/// A narrower bar has no name, and joins its neighbours.
const NARROW: usize = 12;
const LETTER: usize = 7;

/// It paints its own ground, so it stays legible where a page's theme is not the system's. On a phone,
/// the names go and the axes grow.
const STYLE: &str = ".tl{--ground:#fff;--ink:#424a53;--rule:#d8dee4;font:12px system-ui,sans-serif}\
    @media(prefers-color-scheme:dark){.tl{--ground:#0d1117;--ink:#b1bac4;--rule:#30363d}}\
    .tl .ground{fill:var(--ground)}.tl .rule{stroke:var(--rule)}.tl text{fill:var(--ink)}.tl .name{fill:#fff}\
    @media(max-width:520px){.tl{font-size:18px}.tl .name{display:none}}";

/// Where bars overlap, the later kind shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Succeeded,
    Running,
    Stopped,
    Waited,
    Asked,
    Failed,
}

impl Kind {
    fn of(attempt: &Attempt) -> Self {
        let Some(ending) = attempt.result() else {
            return Self::Running;
        };
        match ending.verdict {
            Verdict::Succeeded if ending.report.questions.is_empty() => Self::Succeeded,
            Verdict::Succeeded => Self::Asked,
            Verdict::Failed { .. } | Verdict::Fatal { .. } => Self::Failed,
            Verdict::Unavailable(_) | Verdict::Stopped | Verdict::OverBudget | Verdict::Lost => {
                Self::Stopped
            }
        }
    }

    /// Its name, its colour, and a sign for those who cannot tell the colours apart.
    fn look(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Succeeded => ("succeeded", "#1f6fd0", ""),
            Self::Running => ("running", "#1a7f4b", "» "),
            Self::Stopped => ("cut short", "#6e7781", "– "),
            Self::Waited => ("waiting", "#9a6700", ""),
            Self::Asked => ("asked you", "#8a4fd3", "? "),
            Self::Failed => ("failed", "#d1242f", "× "),
        }
    }
}

struct Bar<'a> {
    from: Timestamp,
    to: Timestamp,
    kind: Kind,
    name: &'a str,
}

/// Maps the run's time onto the plot's columns.
struct Scale {
    start: i64,
    millis: i64,
}

impl Scale {
    fn column(&self, millisecond: i64) -> usize {
        ((millisecond - self.start).clamp(0, self.millis) * PLOT as i64 / self.millis) as usize
    }

    /// The columns of a bar: never none.
    fn span(&self, bar: &Bar) -> (usize, usize) {
        let from = self.column(bar.from.as_millisecond()).min(PLOT - 3);
        (from, self.column(bar.to.as_millisecond()).max(from + 3))
    }
}

fn attempts<'a>(view: &View<'a>) -> impl Iterator<Item = (&'a Job, &'a Attempt)> {
    let running = view.in_state(State::Running).filter_map(|row| row.job);
    view.attempts()
        .chain(running.flat_map(|job| job.running().map(move |(_, attempt)| (job, attempt))))
}

/// The time that `attempt` waited since the one before it: a retry's delay, or a question's. A pause has its own bar.
fn wait_before<'a>(job: &'a Job, attempt: &Attempt) -> Option<Bar<'a>> {
    let mut pairs = job.tasks.values().flat_map(|task| task.attempts.windows(2));
    let end = pairs.find(|pair| std::ptr::eq(&pair[1], attempt))?[0]
        .end
        .as_ref()?;
    let paused = matches!(end.result.verdict, Verdict::Unavailable(_));
    let bar = Bar {
        from: end.at,
        to: attempt.started,
        kind: Kind::Waited,
        name: &job.item.title,
    };
    (!paused && time::between(bar.from, bar.to).as_secs() > 0).then_some(bar)
}

/// Whether there is anything to draw.
pub fn exists(view: &View) -> bool {
    view.run.is_some() && attempts(view).next().is_some()
}

/// Gives each bar the lowest lane that is free when it starts.
fn lanes(mut bars: Vec<Bar>) -> Vec<Vec<Bar>> {
    bars.sort_by_key(|bar| bar.from);
    let mut lanes = Vec::<Vec<Bar>>::new();
    let mut busy = BinaryHeap::new();
    let mut free = BTreeSet::new();
    for bar in bars {
        while let Some(Reverse((_, lane))) = busy
            .peek()
            .copied()
            .filter(|Reverse((until, _))| *until <= bar.from)
        {
            busy.pop();
            free.insert(lane);
        }
        let lane = free.pop_first().unwrap_or(lanes.len());
        lanes.resize_with(lanes.len().max(lane + 1), Vec::new);
        busy.push(Reverse((
            if bar.kind == Kind::Running {
                Timestamp::MAX
            } else {
                bar.to
            },
            lane,
        )));
        lanes[lane].push(bar);
    }
    lanes
}

pub fn render(view: &View) -> Option<String> {
    let run = view.run.filter(|_| exists(view))?;
    let mut bars = Vec::new();
    let mut waits = Vec::new();
    for (job, attempt) in attempts(view) {
        let to = attempt.end.as_ref().map_or(run.last_work, |end| end.at);
        bars.push(Bar {
            from: attempt.started,
            to,
            kind: Kind::of(attempt),
            name: &job.item.title,
        });
        waits.extend(wait_before(job, attempt));
    }
    let names: Vec<_> = run
        .pauses
        .iter()
        .map(|wait| format!("{} paused", wait.worker))
        .collect();
    waits.extend(run.pauses.iter().zip(&names).map(|(wait, name)| Bar {
        from: wait.pause.since,
        to: wait.pause.until.unwrap_or(run.last_work),
        kind: Kind::Waited,
        name,
    }));
    Some(draw(run, bars, waits, &view.context.project.zone))
}

fn draw(run: &Run, bars: Vec<Bar>, waits: Vec<Bar>, zone: &jiff::tz::TimeZone) -> String {
    let millis = (run.last_work.as_millisecond() - run.started.as_millisecond()).max(1);
    let scale = Scale {
        start: run.started.as_millisecond(),
        millis,
    };
    let count = bars.len();
    let slots = lanes(bars);
    let waits = lanes(waits);
    let share = slots.len().div_ceil(MOST_ROWS).max(1);
    let slot_rows = slots
        .chunks(share)
        .enumerate()
        .map(|(row, lanes)| match lanes.len() {
            1 => (format!("slot {}", row * share + 1), lanes),
            several => (
                format!("{}–{}", row * share + 1, row * share + several),
                lanes,
            ),
        });
    let wait_rows = waits
        .chunks(waits.len().div_ceil(3).max(1))
        .map(|lanes| ("waits".to_owned(), lanes));
    let rows: Vec<_> = slot_rows.chain(wait_rows).collect();
    let bottom = TOP + rows.len() * ROW;
    let height = TOP + rows.len() * ROW + 34;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"tl\" width=\"{WIDTH}\" height=\"{height}\" \
         viewBox=\"0 0 {WIDTH} {height}\" role=\"img\" aria-label=\"Timeline: {} in {}\">\n<style>{STYLE}</style>\n\
         <rect class=\"ground\" fill=\"#fff\" width=\"{WIDTH}\" height=\"{height}\" rx=\"6\"/>\n",
        text::pluralize(count, "attempt"),
        text::pluralize(slots.len(), "slot"),
    );
    for (column, label) in ticks(run, &scale, zone) {
        let x = LEFT + column;
        let _ = writeln!(
            svg,
            "<path class=\"rule\" d=\"M{x} {}V{bottom}\"/><text x=\"{x}\" y=\"18\" text-anchor=\"middle\">{label}</text>",
            TOP - 6
        );
    }
    for (place, (label, lanes)) in rows.iter().enumerate() {
        let y = TOP + place * ROW;
        let _ = writeln!(
            svg,
            "<text x=\"{}\" y=\"{}\" text-anchor=\"end\">{label}</text>",
            LEFT - 8,
            y + 15
        );
        row(&mut svg, lanes, &scale, y);
    }
    let kinds: BTreeSet<_> = slots
        .iter()
        .chain(&waits)
        .flatten()
        .map(|bar| bar.kind)
        .collect();
    let _ = write!(svg, "<text y=\"{}\">", bottom + 22);
    for (name, colour, _) in kinds.into_iter().map(Kind::look) {
        let _ = write!(svg, "<tspan dx=\"14\" fill=\"{colour}\">■</tspan> {name}");
    }
    svg + "</text>\n</svg>\n"
}

fn row(svg: &mut String, lanes: &[Vec<Bar>], scale: &Scale, y: usize) {
    let mut columns = [None; PLOT];
    for bar in lanes.iter().flatten() {
        let (from, to) = scale.span(bar);
        if to - from < NARROW || lanes.len() > 1 {
            columns[from..to]
                .iter_mut()
                .for_each(|column| *column = Some(bar.kind).max(*column));
            continue;
        }
        let ((kind, colour, sign), x, width) = (bar.kind.look(), LEFT + from, to - from - 1);
        let name = text::truncate(&text::one_line(bar.name), 80);
        let time = (bar.kind != Kind::Running).then(|| {
            format!(
                ", {}",
                time::format_duration(time::between(bar.from, bar.to))
            )
        });
        let _ = write!(
            svg,
            "<g><title>{}: {kind}{}</title><rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{BAR}\" rx=\"3\" fill=\"{colour}\"/>",
            escape(&name),
            time.unwrap_or_default(),
        );
        let label = text::truncate_width(&format!("{sign}{name}"), (width - 8) / LETTER);
        if label.width() >= 4 || label == format!("{sign}{name}") {
            // A letter's width is only a guess, so the inner picture cuts off what does not fit.
            let _ = write!(
                svg,
                "<svg x=\"{x}\" y=\"{y}\" width=\"{}\" height=\"{BAR}\">",
                width - 2
            );
            let _ = write!(
                svg,
                "<text class=\"name\" x=\"5\" y=\"15\">{}</text></svg>",
                escape(&label)
            );
        }
        *svg += "</g>\n";
    }
    let mut x = LEFT;
    for stretch in columns.chunk_by(|a, b| a == b) {
        if let Some((_, colour, _)) = stretch[0].map(Kind::look) {
            let _ = writeln!(
                svg,
                "<path d=\"M{x} {y}h{}v{BAR}H{x}\" fill=\"{colour}\"/>",
                stretch.len()
            );
        }
        x += stretch.len();
    }
}

/// Round times of day, or for a run of under two minutes, the time since it began.
fn ticks(run: &Run, scale: &Scale, zone: &jiff::tz::TimeZone) -> Vec<(usize, String)> {
    const MINUTE: i64 = 60_000;
    let step = |steps: &[i64], unit: i64| {
        steps
            .iter()
            .map(|step| step * unit)
            .find(|step| scale.millis / step < 8)
            .unwrap_or(scale.millis)
    };
    if scale.millis < 2 * MINUTE {
        let step = step(
            &[
                1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000,
            ],
            1,
        );
        let label = |since: i64| {
            if step < 100 {
                format!("{since}ms")
            } else {
                format!("{}s", since as f64 / 1000.0)
            }
        };
        return (0..=scale.millis / step)
            .map(|n| (scale.column(scale.start + n * step), label(n * step)))
            .collect();
    }
    let step = step(&[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440], MINUTE);
    let local = scale.start + i64::from(zone.to_offset(run.started).seconds()) * 1000;
    let moments = (0..).map(|n| scale.start + (-local).rem_euclid(step) + n * step);
    let label = |at| {
        Some(
            zone.to_datetime(Timestamp::from_millisecond(at).ok()?)
                .strftime("%H:%M")
                .to_string(),
        )
    };
    let within = moments.take_while(|at| *at <= scale.start + scale.millis);
    within
        .filter_map(|at| Some((scale.column(at), label(at)?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::model::history::History;
    use crate::model::stored::{Event, Record};

    /// 22:10 UTC, and so many seconds.
    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(79_800 + seconds).unwrap()
    }

    fn night(bars: Vec<Bar>) -> String {
        let mut history = History::default();
        history.apply(
            &Record {
                at: at(0),
                event: Event::RunOpened {
                    run: "a".into(),
                    ends: Timestamp::MAX,
                },
            },
            1,
        );
        let run = Run {
            last_work: bars.iter().map(|bar| bar.to).max().unwrap(),
            ..history.run.unwrap()
        };
        draw(
            &run,
            bars,
            Vec::new(),
            &TimeZone::posix("IST-5:30").unwrap(),
        )
    }

    fn bar(from: i64, to: i64, kind: Kind) -> Bar<'static> {
        Bar {
            from: at(from),
            to: at(to),
            kind,
            name: "<b>\u{ffff}&",
        }
    }

    #[test]
    fn a_freed_slot_is_used_again_and_a_running_one_is_not() {
        let bars = [
            (0, 5, Kind::Failed),
            (1, 6, Kind::Running),
            (5, 9, Kind::Asked),
            (6, 7, Kind::Succeeded),
        ];
        let lanes = lanes(bars.map(|(from, to, kind)| bar(from, to, kind)).into());
        let kinds: Vec<Vec<_>> = lanes
            .iter()
            .map(|lane| lane.iter().map(|bar| bar.kind).collect())
            .collect();
        assert_eq!(
            kinds,
            [
                vec![Kind::Failed, Kind::Asked],
                vec![Kind::Running],
                vec![Kind::Succeeded]
            ]
        );
    }

    #[test]
    fn the_axis_has_round_local_times_and_names_stay_text() {
        let svg = night(vec![bar(0, 5 * 3600, Kind::Succeeded)]);
        assert!(svg.contains(">04:00<"), "{svg}");
        assert!(svg.contains(">08:00<"), "{svg}");
        assert!(!svg.contains(">03:00<"), "{svg}");
        assert!(svg.contains(">&lt;b&gt;&amp;</text>"), "{svg}");
    }

    #[test]
    fn ten_thousand_attempts_make_a_small_picture_that_shows_the_one_failure() {
        for slots in [1, 4, 1000] {
            let kind = |n| {
                if n == 5000 {
                    Kind::Failed
                } else {
                    Kind::Succeeded
                }
            };
            let svg = night(
                (0..10_000)
                    .map(|n| bar(n / slots, n / slots + 1, kind(n)))
                    .collect(),
            );
            assert!(svg.len() < 5000, "{} bytes", svg.len());
            // Once as a bar, and once in the legend.
            assert_eq!(svg.matches(Kind::Failed.look().1).count(), 2);
        }
    }
}
