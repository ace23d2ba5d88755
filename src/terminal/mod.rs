//! What the terminal shows: the log, diagnostics, the live view and an agent's transcript.
//!
//! No escape code reaches it but fbatch's own.

pub mod live;
mod live_view;
mod logger;
mod transcript;

use std::io::{self, IsTerminal};

use anstyle::Style;

pub use self::live_view::{LiveView, RunningAttempt, Totals};
pub use self::logger::install_logger;
pub use self::transcript::Transcript;
use crate::base::diagnostic::Diagnostic;

/// Whether standard error is a terminal, and the user has not set `NO_COLOR`.
pub fn has_colour() -> bool {
    io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Prints a diagnostic as a compiler would.
pub fn print_diagnostic(diagnostic: &Diagnostic) {
    live::print(&(diagnostic.render(has_colour()) + "\n"));
}

/// Wraps `text` in the escape codes of `style`. A plain style has none.
fn styled(text: &str, style: Style) -> String {
    format!("{style}{text}{style:#}")
}
