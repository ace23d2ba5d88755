//! Durations and times of day as users write them. Nothing here reads the clock.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SpanRelativeTo, Timestamp, ToSpan};

/// Text that is not a valid [`Period`], [`TimeOfDay`] or [`Hours`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseTimeError {
    #[error("`{0}` is not a duration; write one like 500ms, 90s, 30m or 4h")]
    Period(String),
    #[error("`{0}` is not a time of day; write one like 07:00 or 22:30")]
    TimeOfDay(String),
    #[error("`{0}` is not a range of hours; write one like 22:00-07:00")]
    Hours(String),
}

/// A length of time, written like `500ms`, `90s`, `30m` or `4h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

impl Period {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Period {
    type Err = ParseTimeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_duration(text)
            .map(Self)
            .ok_or_else(|| ParseTimeError::Period(text.to_owned()))
    }
}

fn parse_duration(text: &str) -> Option<Duration> {
    // `1:30` could be hours or minutes.
    if text.contains(':') {
        return None;
    }

    let span: jiff::Span = text.trim().to_lowercase().parse().ok()?;
    let signed = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    signed.try_into().ok()
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_millis() {
            0 => write!(f, "0s"),
            millis if millis % 3_600_000 == 0 => write!(f, "{}h", millis / 3_600_000),
            millis if millis % 60_000 == 0 => write!(f, "{}m", millis / 60_000),
            millis if millis % 1000 == 0 => write!(f, "{}s", millis / 1000),
            millis => write!(f, "{millis}ms"),
        }
    }
}

/// A local time of day, written like `07:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimeOfDay(pub jiff::civil::Time);

impl TimeOfDay {
    /// The first moment after `now` at which the clock shows this time.
    pub fn next_after(self, now: Timestamp, zone: &TimeZone) -> Timestamp {
        let today = zone.to_datetime(now).date();
        today
            .series(1.day())
            .take(3)
            .filter_map(|date| zone.to_timestamp(date.to_datetime(self.0)).ok())
            .find(|moment| *moment > now)
            .unwrap_or(Timestamp::MAX)
    }
}

impl FromStr for TimeOfDay {
    type Err = ParseTimeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_time(text)
            .map(Self)
            .ok_or_else(|| ParseTimeError::TimeOfDay(text.to_owned()))
    }
}

fn parse_time(text: &str) -> Option<jiff::civil::Time> {
    let (hour, minute) = text.trim().split_once(':')?;
    if minute.len() != 2 {
        return None;
    }
    jiff::civil::Time::new(hour.parse().ok()?, minute.parse().ok()?, 0, 0).ok()
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0.hour(), self.0.minute())
    }
}

/// A part of every day, written like `22:00-07:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hours {
    pub from: TimeOfDay,
    pub to: TimeOfDay,
}

impl Hours {
    /// When these hours next begin, or `None` if `now` is within them.
    pub fn next_opening(self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let from = self.from.next_after(now, zone);
        (from < self.to.next_after(now, zone)).then_some(from)
    }
}

impl FromStr for Hours {
    type Err = ParseTimeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((from, to)) = text.split_once(['-', '–']) else {
            return Err(ParseTimeError::Hours(text.to_owned()));
        };
        Ok(Self {
            from: from.parse()?,
            to: to.parse()?,
        })
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.from, self.to)
    }
}

/// Implements serde and the JSON schema for types that are stored as their `Display` text.
macro_rules! serialize_as_text {
    ($($name:ident: $example:literal),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct TextVisitor;

                impl serde::de::Visitor<'_> for TextVisitor {
                    type Value = $name;

                    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                        write!(f, "text in quotes, like \"{}\"", $example)
                    }

                    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$name, E> {
                        text.parse().map_err(E::custom)
                    }
                }
                deserializer.deserialize_str(TextVisitor)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "examples": [$example]})
            }
        }
    )*};
}
serialize_as_text!(Period: "90s", TimeOfDay: "07:00", Hours: "22:00-07:00");

/// Adds `length` to `moment`, and stops at [`Timestamp::MAX`].
pub fn saturating_add(moment: Timestamp, length: Duration) -> Timestamp {
    moment.checked_add(length).unwrap_or(Timestamp::MAX)
}

/// The time from `from` to `to`; zero if the clock went backwards.
pub fn between(from: Timestamp, to: Timestamp) -> Duration {
    Duration::try_from(to.duration_since(from)).unwrap_or_default()
}

/// Formats a duration, rounded for reading: `40ms`, `1.4s`, `12s`, `3m 05s`, `2h 10m`.
pub fn format_duration(length: Duration) -> String {
    match length.as_secs() {
        0 => format!("{}ms", length.as_millis().max(1)),
        1..10 => format!("{:.1}s", length.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Formats a moment in local time: `03:10`, with the date if it is 20 hours or more from `now`.
pub fn format_local(moment: Timestamp, now: Timestamp, zone: &TimeZone) -> String {
    let is_near = moment.duration_since(now).abs().as_hours() < 20;
    let format = if is_near { "%H:%M" } else { "%a %-d %b %H:%M" };
    zone.to_datetime(moment).strftime(format).to_string()
}

/// Whether `recorded`, a time at which something happened, is too far after `now` for a small
/// correction of the clock to explain. What follows from it must then not hold.
pub fn is_from_wrong_clock(recorded: Timestamp, now: Timestamp) -> bool {
    between(now, recorded) > Duration::from_secs(24 * 3600)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_read_back_as_written() {
        for text in ["0s", "500ms", "90s", "30m", "4h"] {
            assert_eq!(text.parse::<Period>().unwrap().to_string(), text);
        }
        assert_eq!("1h 30 MIN".parse(), Ok(Period::seconds(5400)));
        assert_eq!("2d".parse(), Ok(Period::seconds(172_800)));
        for bad in ["", "30", "-5s", "1:30", "soon", "1 month"] {
            assert!(bad.parse::<Period>().is_err(), "{bad}");
        }
    }

    #[test]
    fn hours_wrap_midnight_and_follow_the_zone() {
        let hours: Hours = "22:00-07:00".parse().unwrap();
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let at = |text: &str| text.parse::<Timestamp>().unwrap();

        assert_eq!(hours.next_opening(at("2026-03-28T21:00:00Z"), &zone), None);
        assert_eq!(hours.next_opening(at("2026-03-29T04:59:00Z"), &zone), None);
        assert_eq!(
            hours.next_opening(at("2026-03-29T05:00:00Z"), &zone),
            Some(at("2026-03-29T20:00:00Z"))
        );
    }
}
