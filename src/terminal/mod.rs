//! Standard error: progress, warnings and problems. No escape code reaches it but fbatch's own colours.

mod board;
pub mod live;

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

pub use self::board::{LiveView, RunningAttempt, Totals};
use crate::base::diagnostic::Diagnostic;
use crate::base::text;

/// Sends diagnostics to standard error, at the level that `FBATCH_LOG` names. `timed` starts each with the time.
pub fn install_logger(timed: bool) {
    let level = std::env::var("FBATCH_LOG")
        .ok()
        .filter(|level| !level.is_empty())
        .and_then(|level| level.parse().ok());
    let lines = LogFormat {
        zone: timed.then(jiff::tz::TimeZone::system),
        colour: has_colour(),
    };
    let subscriber = tracing_subscriber::fmt()
        .log_internal_errors(false)
        .with_max_level(level.unwrap_or(LevelFilter::INFO));
    let _ = tracing::subscriber::set_global_default(
        subscriber
            .with_writer(|| AboveLive)
            .event_format(lines)
            .finish(),
    );
}

pub fn has_colour() -> bool {
    std::io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Prints a problem as a compiler would.
pub fn print_diagnostic(problem: &Diagnostic) {
    live::print(&(problem.render(has_colour()) + "\n"));
}

fn paint(colour: bool, code: &str, words: &str) -> String {
    if colour {
        format!("\x1b[{code}m{words}\x1b[0m")
    } else {
        words.to_owned()
    }
}

/// Takes each event's lines in one write.
struct AboveLive;

impl io::Write for AboveLive {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        live::print(&String::from_utf8_lossy(lines));
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct LogFormat {
    zone: Option<jiff::tz::TimeZone>,
    colour: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for LogFormat
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        // The NATS client narrates its connections, and at the finer levels it would print credentials.
        if event.metadata().target().starts_with("async_nats") {
            return Ok(());
        }
        let paint = |code: &str, words: &str| paint(self.colour, code, words);
        if let Some(zone) = &self.zone {
            write!(
                out,
                "{} ",
                paint(
                    "2",
                    &zone
                        .to_datetime(jiff::Timestamp::now())
                        .strftime("%H:%M:%S")
                        .to_string()
                )
            )?;
        }
        match *event.metadata().level() {
            Level::ERROR => write!(out, "{} ", paint("1;31", "error:"))?,
            Level::WARN => write!(out, "{} ", paint("1;33", "warning:"))?,
            Level::INFO => {}
            _ => write!(out, "{} ", paint("2", "debug:"))?,
        }
        let mut words = String::new();
        event.record(
            &mut |field: &tracing::field::Field, value: &dyn fmt::Debug| {
                let _ = if field.name() == "message" {
                    write!(words, "{value:?}")
                } else {
                    write!(words, " {field}={value:?}")
                };
            },
        );
        writeln!(
            out,
            "{}",
            text::strip_control(&words)
                .trim_end()
                .replace('\n', "\n    ")
        )
    }
}
