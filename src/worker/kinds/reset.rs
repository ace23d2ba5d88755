//! When a limit ends, read from an error's words. A doubtful time is no time: the caller then backs off.

use std::time::Duration;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use regex_lite::{Captures, Regex};

use crate::base::time;

/// A time this recent has just passed, and does not mean the same time tomorrow.
const JUST_PASSED: Duration = Duration::from_secs(2 * 3600);
/// No plan's window is longer than a month, so a later time is a misreading.
const FURTHEST: Duration = Duration::from_secs(35 * 24 * 3600);
/// The agents drop the seconds.
const SLACK: Duration = Duration::from_secs(60);

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

const EPOCH: &str = r"\|(?<seconds>\d{10})\b";
const WAIT: &str =
    r"(?i)(?:try again|retry|resets?) (?:in|after) (?<length>(?:\d[\d.]* ?[a-z]+ ?)+)";
const CLOCK: &str = r"(?xi)
    (?:resets?|try\ again)\ (?:(?:at|on)\ )?
    (?: (?<weekday>mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?: (?<date>\d{4}-\d\d-\d\d)[\ T]
      | (?<month>[a-z]{3})[a-z]*\ (?<day>\d\d?)(?:st|nd|rd|th)?,?\ (?:(?<year>\d{4}),?\ )? )?
    (?:at\ )?
    (?<hour>\d\d?) (?::(?<minute>\d\d))? (?:\ ?(?<half>am|pm))? \b
    (?: \ \((?<zone>[^)\s]+)\) | \ (?<utc>UTC|GMT)\b )?";

/// The moment that `message` names, if it is still to come. A time with no zone is in `local`.
pub(super) fn from_message(message: &str, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let message = crate::base::text::one_line(message);
    let find = |pattern| Regex::new(pattern).ok()?.captures(&message);
    if let Some(found) = find(EPOCH) {
        return from_epoch(found["seconds"].parse().ok()?, now);
    }
    if let Some(found) = find(WAIT) {
        return ahead(
            time::saturating_add(now, found["length"].parse::<time::Period>().ok()?.0),
            now,
        );
    }
    ahead(
        time::saturating_add(on_the_clock(&find(CLOCK)?, now, local)?, SLACK),
        now,
    )
}

/// Unix seconds, if they are still to come.
pub(super) fn from_epoch(seconds: f64, now: Timestamp) -> Option<Timestamp> {
    ahead(Timestamp::from_second(seconds.ceil() as i64).ok()?, now)
}

pub(super) fn ahead(moment: Timestamp, now: Timestamp) -> Option<Timestamp> {
    (moment > now && time::between(now, moment) <= FURTHEST).then_some(moment)
}

/// The first moment that fits every part that is given, from a little before `now`.
fn on_the_clock(found: &Captures, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let part = |name| found.name(name).map(|part| part.as_str().to_lowercase());
    let number = |name| part(name).and_then(|digits| digits.parse::<i16>().ok());
    let zone = match found.name("zone") {
        Some(name) => TimeZone::get(name.as_str()).ok()?,
        None if found.name("utc").is_some() => TimeZone::UTC,
        None => local.clone(),
    };
    let hour = match (number("hour")?, part("half").as_deref()) {
        (hour @ 1..=12, Some(half)) => hour % 12 + if half == "pm" { 12 } else { 0 },
        (hour, None) if number("minute").is_some() => hour,
        _ => return None,
    };
    let time = Time::new(hour as i8, number("minute").unwrap_or(0) as i8, 0, 0).ok()?;
    let fits = |date: &Date| {
        part("date").is_none_or(|text| text == date.to_string())
            && part("weekday").is_none_or(|name| {
                name == WEEKDAYS[date.weekday().to_monday_zero_offset() as usize]
            })
            && part("month").is_none_or(|name| name == MONTHS[date.month() as usize - 1])
            && number("day").is_none_or(|day| day == i16::from(date.day()))
            && number("year").is_none_or(|year| year == date.year())
    };
    let today = zone.to_datetime(now).date();
    (-1..=35)
        .filter_map(|days: i32| today.checked_add(days.days()).ok())
        .filter(fits)
        .filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok())
        .find(|moment| time::between(*moment, now) <= JUST_PASSED)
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
    fn a_doubtful_time_is_no_time() {
        let doubtful = [
            "resets 4pm (Mars/Olympus)",
            "resets 13pm",
            "resets 4",
            "resets Feb 3, 7am",
            "x|9999999999",
        ];
        for message in doubtful {
            assert_eq!(read(message, "2026-08-01T00:00:00Z"), None, "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn any_reading_lies_ahead(message in "resets (in |Mon |Aug |2026-)?[0-9]{1,3}(:[0-9]{2}| [0-9]|s|h)?(am|pm)?") {
            let now: Timestamp = "2026-08-01T00:00:00Z".parse().unwrap();
            prop_assert!(from_message(&message, now, &TimeZone::UTC).is_none_or(|moment| moment > now));
        }
    }
}
