//! Reads from an error's message when a usage limit resets.
//!
//! An unclear time is ignored, and the caller backs off instead.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use regex_lite::{Captures, Regex};

use crate::base::text;
use crate::base::time::{self, Period};

/// A time this recent has just passed, and does not mean the same time tomorrow.
const JUST_PASSED: Duration = Duration::from_secs(2 * 3600);
/// No plan's window is longer than a month, so a later time is a misreading.
const MAX_DAYS_AHEAD: u8 = 35;
const MAX_WAIT: Duration = Duration::from_secs(MAX_DAYS_AHEAD as u64 * 24 * 3600);
/// Added to a time of day, since the agents drop the seconds.
const ROUNDING_MARGIN: Duration = Duration::from_secs(60);

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// The names of limits in lower case, with the hours after which each renews.
const WINDOWS: [(&str, u64); 6] = [
    ("seven_day", 7 * 24),
    ("weekly limit", 7 * 24),
    ("daily limit", 24),
    ("five_hour", 5),
    ("5-hour limit", 5),
    ("session limit", 5),
];

/// Such as `limit reached|1785582000`.
static UNIX_TIME: LazyLock<Regex> = LazyLock::new(|| compile(r"\|(?<seconds>\d{10})\b"));

/// Such as `try again in 20s`.
static DELAY: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"(?i)(?:try again|retry|resets?) (?:in|after) (?<length>(?:\d[\d.]* ?[a-z]+ ?)+)")
});

/// Such as `resets Aug 3, 7am (Europe/Zurich)`.
static WALL_CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?xi)
        (?:resets?|try\ again|regain\ access)\ (?:(?:at|on)\ )?
        (?: (?<weekday>mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
        (?: (?<date>\d{4}-\d\d-\d\d)[\ T]
          | (?<month>[a-z]{3})[a-z]*\ (?<day>\d\d?)(?:st|nd|rd|th)?,?\ (?:(?<year>\d{4}),?\ )? )?
        (?:at\ )?
        (?<hour>\d\d?) (?::(?<minute>\d\d))? (?:\ ?(?<half>am|pm))? \b
        (?: \ \((?<zone>[^)\s]+)\) | \ (?<utc>UTC|GMT)\b )?",
    )
});

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Returns the time that `message` names, if it is still to come. A time with no zone is `local`.
pub fn from_message(message: &str, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let message = text::one_line(message);

    if let Some(captures) = UNIX_TIME.captures(&message) {
        return from_unix_time(captures["seconds"].parse().ok()?, now);
    }

    if let Some(captures) = DELAY.captures(&message) {
        let delay: Period = captures["length"].parse().ok()?;
        return if_plausible(time::saturating_add(now, delay.0), now);
    }

    let reset = WallClock(WALL_CLOCK.captures(&message)?).next_occurrence(now, local)?;
    if_plausible(time::saturating_add(reset, ROUNDING_MARGIN), now)
}

/// Returns how often the limit that `text` names renews, with a margin for rounded times.
pub fn window(text: &str) -> Option<Duration> {
    let text = text.to_lowercase();
    let (_, hours) = WINDOWS.iter().find(|(name, _)| text.contains(name))?;
    Some(Duration::from_secs(hours * 3600) + ROUNDING_MARGIN)
}

/// Converts Unix seconds to a time, if it is still to come.
pub fn from_unix_time(seconds: f64, now: Timestamp) -> Option<Timestamp> {
    if_plausible(Timestamp::from_second(seconds.ceil() as i64).ok()?, now)
}

/// Returns `reset` if it is still to come, and not so far off that it must be a misreading.
pub fn if_plausible(reset: Timestamp, now: Timestamp) -> Option<Timestamp> {
    (reset > now && time::between(now, reset) <= MAX_WAIT).then_some(reset)
}

/// A match of [`WALL_CLOCK`]: a time of day, with any parts of a date and a zone.
struct WallClock<'a>(Captures<'a>);

impl WallClock<'_> {
    /// Returns the first time that agrees with every given part, from a little before `now`.
    fn next_occurrence(&self, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
        let zone = self.zone(local)?;
        let time_of_day = self.time_of_day()?;
        let today = zone.to_datetime(now).date();

        (-1..=i32::from(MAX_DAYS_AHEAD))
            .filter_map(|offset| today.checked_add(offset.days()).ok())
            .filter(|date| self.allows_date(*date))
            .filter_map(|date| zone.to_timestamp(date.to_datetime(time_of_day)).ok())
            .find(|candidate| time::between(*candidate, now) <= JUST_PASSED)
    }

    fn zone(&self, local: &TimeZone) -> Option<TimeZone> {
        match self.0.name("zone") {
            Some(name) => TimeZone::get(name.as_str()).ok(),
            None if self.0.name("utc").is_some() => Some(TimeZone::UTC),
            None => Some(local.clone()),
        }
    }

    fn time_of_day(&self) -> Option<Time> {
        let minute = self.number("minute");
        let hour = match (self.number("hour")?, self.part("half").as_deref()) {
            (hour @ 1..=12, Some("pm")) => hour % 12 + 12,
            (hour @ 1..=12, Some(_)) => hour % 12,
            (hour, None) if minute.is_some() => hour,
            _ => return None,
        };
        Time::new(hour as i8, minute.unwrap_or(0) as i8, 0, 0).ok()
    }

    fn allows_date(&self, date: Date) -> bool {
        let weekday = WEEKDAYS[date.weekday().to_monday_zero_offset() as usize];
        let month = MONTHS[date.month() as usize - 1];

        self.part("date")
            .is_none_or(|text| text == date.to_string())
            && self.part("weekday").is_none_or(|name| name == weekday)
            && self.part("month").is_none_or(|name| name == month)
            && self
                .number("day")
                .is_none_or(|day| day == i16::from(date.day()))
            && self.number("year").is_none_or(|year| year == date.year())
    }

    fn part(&self, name: &str) -> Option<String> {
        self.0.name(name).map(|part| part.as_str().to_lowercase())
    }

    fn number(&self, name: &str) -> Option<i16> {
        self.0.name(name)?.as_str().parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(message: &str, now: &str) -> Option<String> {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        from_message(message, now.parse().unwrap(), &berlin).map(|moment| moment.to_string())
    }

    #[test]
    fn a_time_that_has_just_passed_is_not_tomorrow() {
        assert_eq!(
            read("resets 10am (Asia/Seoul)", "2026-08-01T01:20:00Z"),
            None
        );
        assert_eq!(read("resets 11:50pm (UTC)", "2026-08-02T00:10:00Z"), None);
        assert_eq!(
            read("resets Sat 12:00am (UTC)", "2026-08-01T00:30:00Z"),
            None
        );
        assert_eq!(
            read("resets 10am (Asia/Seoul)", "2026-08-01T01:00:20Z").unwrap(),
            "2026-08-01T01:01:00Z"
        );
        assert_eq!(
            read("resets 10am (Asia/Seoul)", "2026-08-01T14:00:00Z").unwrap(),
            "2026-08-02T01:01:00Z"
        );
    }

    #[test]
    fn the_new_year_and_a_change_of_clocks_are_crossed() {
        assert_eq!(
            read("resets Jan 2, 7am", "2026-12-30T12:00:00Z").unwrap(),
            "2027-01-02T06:01:00Z"
        );
        let codex = "Try again at Jan 2nd, 2027 3:15\u{202f}PM.";
        assert_eq!(
            read(codex, "2026-12-30T12:00:00Z").unwrap(),
            "2027-01-02T14:16:00Z"
        );
        assert_eq!(
            read("resets 4am", "2026-03-28T22:00:00Z").unwrap(),
            "2026-03-29T02:01:00Z"
        );
    }

    #[test]
    fn an_unclear_time_is_ignored() {
        let unclear = [
            "resets 4pm (Mars/Olympus)",
            "resets 13pm",
            "resets 4",
            "resets Feb 3, 7am",
            "x|9999999999",
        ];
        for message in unclear {
            assert_eq!(read(message, "2026-08-01T00:00:00Z"), None, "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn any_reading_lies_ahead(
            noise in "resets (in |Mon |Aug |2026-)?[0-9]{1,3}(:[0-9]{2}| [0-9]|s|h)?(am|pm)?",
            hour in 0..24_i64,
            minute in 1..60_i64,
        ) {
            let now: Timestamp = "2026-08-01T00:00:00Z".parse().unwrap();
            let parse = |message: &str| from_message(message, now, &TimeZone::UTC);

            prop_assert!(parse(&noise).is_none_or(|reset| reset > now));

            // A well-formed time must be read, and read exactly.
            let minutes = hour * 60 + minute;
            let reset = now + minutes.minutes();
            prop_assert_eq!(parse(&format!("limit|{}", reset.as_second())), Some(reset));
            prop_assert_eq!(parse(&format!("resets in {minutes}m")), Some(reset));
            prop_assert_eq!(
                parse(&format!("resets Aug 1 at {hour}:{minute:02}")),
                Some(reset + ROUNDING_MARGIN)
            );
        }
    }
}
