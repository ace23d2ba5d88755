//! Standard output. A reader that has gone, as `head` does, is no error.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::Exit;
use crate::error::Error;
use crate::text;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` with `--json`, and otherwise the text from `words`.
    pub fn report(self, value: &impl Serialize, words: impl FnOnce() -> String) {
        if self.json {
            let mut out = io::BufWriter::new(io::stdout().lock());
            let _ = serde_json::to_writer(&mut out, value).map(|()| out.write_all(b"\n").and_then(|()| out.flush()));
        } else {
            print(&words());
        }
    }

    /// Says what a command did to an item.
    pub fn receipt(self, id: Option<&str>, message: &str) {
        self.report(&json!({"id": id, "message": message}), || text::line(message));
    }

    pub fn error(self, error: &Error, exit: Exit) {
        self.report(&json!({"error": {"message": error.to_string(), "exit_status": exit as u8}}), String::new);
    }
}

/// Prints lines without their escape codes.
pub fn print(lines: &str) {
    if !lines.is_empty() {
        let _ = writeln!(io::stdout().lock(), "{}", text::plain(lines).trim_end());
    }
}

/// Rows with every column but the last padded to one width.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| match column + 1 {
            last if last == N => cell.clone(),
            _ => format!("{cell:width$}  "),
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
