//! Finds the lines that say why a command failed, while its output streams by.

mod lines;

use std::collections::VecDeque;

use self::lines::{Line, LineSplitter};
use crate::base::secrets::Secrets;
use crate::base::text;

/// How many lines the summary shows of a failure.
const EXCERPT_LINES: usize = 12;
/// How many lines the next attempt is shown.
const DETAIL_LINES: usize = 80;
const MAX_HEADLINE_CHARS: usize = 200;

/// What a command's output says of its failure, as plain text with any secrets masked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Failure {
    /// The line that best names the failure. It is empty if nothing was printed.
    pub headline: String,
    /// A few lines, for the summary.
    pub excerpt: String,
    /// More lines, for the next attempt.
    pub detail: String,
    /// Whether code failed to compile or to be imported, and no test failed in any other way.
    pub is_build_failure: bool,
}

impl Failure {
    /// Appends the headline to `what_failed`, if there is one.
    pub fn cause(&self, what_failed: String) -> String {
        if self.headline.is_empty() {
            return what_failed;
        }
        format!("{what_failed}: {}", self.headline)
    }
}

/// Reads a command's output in bounded memory, however much there is.
pub struct FailureScanner<'a> {
    secrets: &'a Secrets,
    stdout: LineSplitter,
    stderr: LineSplitter,
    tail: VecDeque<Line>,
}

impl<'a> FailureScanner<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self {
            secrets,
            stdout: LineSplitter::new(secrets),
            stderr: LineSplitter::new(secrets),
            tail: VecDeque::new(),
        }
    }

    pub fn push_stdout(&mut self, bytes: &[u8]) {
        self.stdout.push(bytes, |line| keep(&mut self.tail, line));
    }

    pub fn push_stderr(&mut self, bytes: &[u8]) {
        self.stderr.push(bytes, |line| keep(&mut self.tail, line));
    }

    /// Describes the failure. If no line was recognised, the last lines stand for it.
    pub fn finish(mut self) -> Failure {
        self.push_stdout(b"\n");
        self.push_stderr(b"\n");

        let lines: Vec<_> = self
            .tail
            .iter()
            .map(|line| line.display(self.secrets))
            .collect();
        let last = lines.last().map_or("", String::as_str);
        Failure {
            headline: text::truncate(&text::one_line(last), MAX_HEADLINE_CHARS),
            excerpt: lines[lines.len().saturating_sub(EXCERPT_LINES)..].join("\n"),
            detail: lines.join("\n"),
            is_build_failure: false,
        }
    }
}

fn keep(tail: &mut VecDeque<Line>, line: Line) {
    if tail.len() == DETAIL_LINES {
        tail.pop_front();
    }
    tail.push_back(line);
}
