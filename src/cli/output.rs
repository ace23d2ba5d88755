//! Standard output. A reader that has gone, as `head` does, is no error.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::ExitStatus;
use crate::base::error::Error;
use crate::base::text;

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
    /// A sound request that could not be carried out.
    Refused,
    /// A file could not be read or written.
    Io,
}

impl Output {
    /// Prints `value` with `--json`, and otherwise the text from `words`.
    pub fn report(self, value: &impl Serialize, words: impl FnOnce() -> String) {
        if self.json {
            let mut out = io::BufWriter::new(io::stdout().lock());
            let _ = serde_json::to_writer(&mut out, value)
                .map(|()| out.write_all(b"\n").and_then(|()| out.flush()));
        } else {
            print(&words());
        }
    }

    /// Says what a command did to an item.
    pub fn receipt(self, id: Option<&str>, message: &str) {
        self.report(&json!({"id": id, "message": message}), || {
            text::one_line(message)
        });
    }

    pub fn error(self, error: &Error, exit: ExitStatus) {
        let kind = match error {
            Error::Usage(_) => CauseKind::Usage,
            Error::Config(_) => CauseKind::Config,
            Error::Refused(_) => CauseKind::Refused,
            Error::Io { .. } => CauseKind::Io,
        };
        let error = Cause {
            kind,
            message: error.to_string(),
            exit_status: exit as u8,
        };
        self.report(&Failure { error }, String::new);
    }
}

/// Prints lines without their escape codes.
pub fn print(lines: &str) {
    if !lines.is_empty() {
        let _ = writeln!(
            io::stdout().lock(),
            "{}",
            text::strip_control(lines).trim_end()
        );
    }
}

/// Sleeps for `pause`, unless the reader goes. A follower with nothing to print would never find that out by writing.
pub fn reader_leaves_within(pause: Duration) -> bool {
    let stdout = io::stdout();
    let began = Instant::now();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    let _ = rustix::event::poll(&mut watched, pause.try_into().ok().as_ref());
    let gone = watched[0]
        .revents()
        .intersects(PollFlags::ERR | PollFlags::HUP);
    if !gone {
        // Some systems cannot poll some files, and return at once.
        std::thread::sleep(pause.saturating_sub(began.elapsed()));
    }
    gone
}

/// Rows with every column but the last padded to one width.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .enumerate()
            .map(|(column, (cell, width))| match column + 1 {
                last if last == N => cell.clone(),
                _ => format!("{cell:width$}  "),
            });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
