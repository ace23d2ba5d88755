//! Standard output.
//!
//! A write that fails is no error. It usually means that the reader has gone, as `head` does, and
//! the command's work is done either way.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::ExitStatus;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::ops::follow::{FollowState, POLL_INTERVAL};
use crate::sys::pipe;

/// Prints a command's result in the format that the user chose.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

/// What a command prints with `--json` when it cannot be carried out.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    error: Cause,
}

#[derive(Serialize, JsonSchema)]
struct Cause {
    kind: CauseKind,
    /// What is wrong, and how to fix it.
    message: String,
    exit_status: u8,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum CauseKind {
    /// A bad argument, or an id that no item has.
    Usage,
    /// `fbatch.toml` is wrong.
    Config,
    /// A valid request that could not be carried out.
    Refused,
    /// A file could not be read or written.
    Io,
}

impl Output {
    /// Prints `value` with `--json`, and otherwise the text that `format` gives.
    pub fn report(self, value: &impl Serialize, format: impl FnOnce() -> String) {
        if self.json {
            print_json(value);
        } else {
            print(&format());
        }
    }

    /// Says what a command did, and to which item if `id` is given.
    pub fn receipt(self, id: Option<&str>, receipt: &impl Display) {
        let message = receipt.to_string();
        self.report(&json!({"id": id, "message": message}), || {
            text::one_line(&message)
        });
    }

    /// Prints an error as JSON. Without `--json` it has been logged, and nothing is printed.
    pub fn error(self, error: &Error) {
        if !self.json {
            return;
        }

        let kind = match error {
            Error::Usage(_) => CauseKind::Usage,
            Error::Config(_) => CauseKind::Config,
            Error::Refused(_) => CauseKind::Refused,
            Error::Io { .. } => CauseKind::Io,
        };
        let error = Cause {
            kind,
            message: error.to_string(),
            exit_status: ExitStatus::for_error(error) as u8,
        };
        print_json(&Failure { error });
    }
}

/// Prints lines without their escape codes.
pub fn print(lines: &str) {
    if !lines.is_empty() {
        LineWriter::new().line(text::strip_control(lines).trim_end());
    }
}

/// Prints a value as one line of JSON.
pub fn print_json(value: &impl Serialize) {
    LineWriter::new().json(value);
}

/// Prints `bytes` as they are, at once.
pub fn print_raw(bytes: &[u8]) {
    LineWriter::new().write(|out| {
        out.write_all(bytes)?;
        out.flush()
    });
}

/// Lets `poll` print until it has finished, or until the reader goes.
pub fn stream(mut poll: impl FnMut(&mut LineWriter) -> Result<FollowState>) -> Result<()> {
    let mut out = LineWriter::new();
    loop {
        let progress = poll(&mut out)?;
        out.write(Write::flush);

        // A follower with nothing to print would never learn by writing that its reader has gone.
        if progress == FollowState::Finished
            || out.is_closed
            || pipe::stdout_closes_within(POLL_INTERVAL)
        {
            return Ok(());
        }
    }
}

/// Buffered standard output, which drops all that follows a failed write.
pub struct LineWriter {
    out: BufWriter<StdoutLock<'static>>,
    is_closed: bool,
}

impl LineWriter {
    fn new() -> Self {
        Self {
            out: BufWriter::new(io::stdout().lock()),
            is_closed: false,
        }
    }

    pub fn line(&mut self, line: &str) {
        self.write(|out| writeln!(out, "{line}"));
    }

    pub fn json(&mut self, value: &impl Serialize) {
        self.write(|out| {
            serde_json::to_writer(&mut *out, value)?;
            writeln!(out)
        });
    }

    fn write(&mut self, write: impl FnOnce(&mut BufWriter<StdoutLock<'static>>) -> io::Result<()>) {
        if !self.is_closed {
            self.is_closed = write(&mut self.out).is_err();
        }
    }
}

/// Formats rows with every column but the last padded to one width.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let mut widths = [0; N];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row).take(N - 1) {
            *width = cell.chars().count().max(*width);
        }
    }

    let mut table = String::new();
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += &format!("{cell:width$}  ");
        }
        table += line.trim_end();
        table.push('\n');
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_no_line_ends_in_a_space() {
        let rows = [["é", "long cell"], ["abc", ""]].map(|row| row.map(String::from));

        assert_eq!(table(&rows), "é    long cell\nabc\n");
    }
}
