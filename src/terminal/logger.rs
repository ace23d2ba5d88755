//! Writes `tracing` events to standard error, above the live view.

use std::{fmt, io};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use super::{has_colour, live, styled};
use crate::base::text;

const ERROR_STYLE: Style = AnsiColor::Red.on_default().bold();
const WARNING_STYLE: Style = AnsiColor::Yellow.on_default().bold();
const FAINT_STYLE: Style = Style::new().dimmed();

/// Sends the log to standard error, at the level that `FBATCH_LOG` names.
///
/// With `show_time`, each message starts with the time of day.
pub fn install_logger(show_time: bool) {
    let format = LogFormat {
        zone: show_time.then(TimeZone::system),
        colour: has_colour(),
    };
    let subscriber = tracing_subscriber::fmt()
        .log_internal_errors(false)
        .with_max_level(level_from_env().unwrap_or(LevelFilter::INFO))
        .with_writer(|| AboveLiveView)
        .event_format(format)
        .finish();

    // This fails only if the process has a logger already, which then gets the messages.
    let _ = tracing::subscriber::set_global_default(subscriber);
}

fn level_from_env() -> Option<LevelFilter> {
    let name = std::env::var("FBATCH_LOG").ok()?;
    // An empty name would parse as `error`.
    if name.is_empty() {
        None
    } else {
        name.parse().ok()
    }
}

/// A writer that prints above the live view. It gets each event's lines in one write.
struct AboveLiveView;

impl io::Write for AboveLiveView {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        live::print(&String::from_utf8_lossy(lines));
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Formats an event as `12:30:05 warning: message`.
struct LogFormat {
    /// `None` if the time is left out.
    zone: Option<TimeZone>,
    colour: bool,
}

impl LogFormat {
    fn write_label(&self, out: &mut Writer<'_>, label: &str, style: Style) -> fmt::Result {
        let style = if self.colour { style } else { Style::new() };
        write!(out, "{} ", styled(label, style))
    }
}

impl<S, N> FormatEvent<S, N> for LogFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        // Libraries log every connection and request, and at the finer levels what those hold.
        if !event
            .metadata()
            .target()
            .starts_with(env!("CARGO_CRATE_NAME"))
        {
            return Ok(());
        }

        if let Some(zone) = &self.zone {
            let time = zone.to_datetime(Timestamp::now()).strftime("%H:%M:%S");
            self.write_label(&mut out, &time.to_string(), FAINT_STYLE)?;
        }
        match *event.metadata().level() {
            Level::ERROR => self.write_label(&mut out, "error:", ERROR_STYLE)?,
            Level::WARN => self.write_label(&mut out, "warning:", WARNING_STYLE)?,
            Level::INFO => {}
            _ => self.write_label(&mut out, "debug:", FAINT_STYLE)?,
        }

        let mut message = EventText::default();
        event.record(&mut message);
        let message = text::strip_control(&message.0);
        writeln!(out, "{}", message.trim_end().replace('\n', "\n    "))
    }
}

/// An event's message, followed by its other fields.
#[derive(Default)]
struct EventText(String);

impl Visit for EventText {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0 += &match field.name() {
            "message" => format!("{value:?}"),
            name => format!(" {name}={value:?}"),
        };
    }
}
