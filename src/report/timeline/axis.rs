//! The timeline's horizontal axis.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// The width of the plot, in pixels.
pub const COLUMNS: usize = 620;

const MIN_BAR_COLUMNS: usize = 3;
const MAX_TICKS: i64 = 8;
const MINUTE_MS: i64 = 60_000;

/// The steps between ticks for a run of under two minutes.
const STEPS_MS: [i64; 14] = [
    1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000,
];
/// The steps between ticks for a longer run.
const STEPS_MINUTES: [i64; 12] = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440];

/// Maps a run's time onto the plot's columns.
pub struct TimeAxis<'a> {
    start: Timestamp,
    length_ms: i64,
    zone: &'a TimeZone,
}

/// A labelled point on the axis.
pub struct AxisTick {
    pub column: usize,
    pub label: String,
}

impl<'a> TimeAxis<'a> {
    pub fn new(start: Timestamp, end: Timestamp, zone: &'a TimeZone) -> Self {
        Self {
            start,
            length_ms: (end.as_millisecond() - start.as_millisecond()).max(1),
            zone,
        }
    }

    /// The columns that a span of time covers, which are always enough to be seen.
    pub fn columns(&self, start: Timestamp, end: Timestamp) -> Range<usize> {
        let first = self.column_at(start).min(COLUMNS - MIN_BAR_COLUMNS);
        first..self.column_at(end).max(first + MIN_BAR_COLUMNS)
    }

    /// Round times of day, or for a run of under two minutes, the time since it began.
    pub fn ticks(&self) -> Vec<AxisTick> {
        if self.length_ms < 2 * MINUTE_MS {
            self.elapsed_ticks()
        } else {
            self.time_of_day_ticks()
        }
    }

    fn elapsed_ticks(&self) -> Vec<AxisTick> {
        let step = self.choose_step(&STEPS_MS);

        let mut ticks = Vec::new();
        for offset in (0..=self.length_ms).step_by(step as usize) {
            let label = if step < 100 {
                format!("{offset}ms")
            } else {
                format!("{}s", offset as f64 / 1000.0)
            };
            ticks.push(AxisTick {
                column: self.column_after(offset),
                label,
            });
        }
        ticks
    }

    fn time_of_day_ticks(&self) -> Vec<AxisTick> {
        let step = self.choose_step(&STEPS_MINUTES.map(|minutes| minutes * MINUTE_MS));
        let start_ms = self.start.as_millisecond();
        let zone_offset_ms = i64::from(self.zone.to_offset(self.start).seconds()) * 1000;
        let first_round_time = (-(start_ms + zone_offset_ms)).rem_euclid(step);

        let mut ticks = Vec::new();
        for offset in (first_round_time..=self.length_ms).step_by(step as usize) {
            if let Ok(time) = Timestamp::from_millisecond(start_ms + offset) {
                ticks.push(AxisTick {
                    column: self.column_after(offset),
                    label: self.zone.to_datetime(time).strftime("%H:%M").to_string(),
                });
            }
        }
        ticks
    }

    /// The smallest of `steps_ms` that does not give too many ticks.
    fn choose_step(&self, steps_ms: &[i64]) -> i64 {
        steps_ms
            .iter()
            .copied()
            .find(|step| self.length_ms / step < MAX_TICKS)
            .unwrap_or(self.length_ms)
    }

    fn column_at(&self, time: Timestamp) -> usize {
        self.column_after(time.as_millisecond() - self.start.as_millisecond())
    }

    fn column_after(&self, offset_ms: i64) -> usize {
        (offset_ms.clamp(0, self.length_ms) * COLUMNS as i64 / self.length_ms) as usize
    }
}
