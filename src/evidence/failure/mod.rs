//! Finds the lines that say why a command failed, while its output streams by.
//!
//! Output is split into [`lines`], and each is searched for known [`signs`]. A line that reports a
//! failure starts a [`passage`], and [`findings`] chooses what to show of those.

mod findings;
mod lines;
mod passage;
mod signs;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::VecDeque;

use self::findings::Findings;
use self::lines::{Line, LineSplitter};
use self::passage::Passage;
use self::signs::Sign;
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
    /// The names of the first few tests that failed.
    pub failed_tests: Vec<String>,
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
    stdout: Stream,
    stderr: Stream,
    findings: Findings,
    line_count: u64,
}

impl<'a> FailureScanner<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self {
            secrets,
            stdout: Stream::new(secrets, false),
            stderr: Stream::new(secrets, true),
            findings: Findings::default(),
            line_count: 0,
        }
    }

    pub fn push_stdout(&mut self, bytes: &[u8]) {
        self.stdout
            .push(bytes, &mut self.findings, &mut self.line_count);
    }

    pub fn push_stderr(&mut self, bytes: &[u8]) {
        self.stderr
            .push(bytes, &mut self.findings, &mut self.line_count);
    }

    /// Describes the failure. If no line was recognised, the last lines stand for it.
    pub fn finish(mut self) -> Failure {
        self.end_streams();
        self.describe()
    }

    /// As [`Self::finish`], for a program whose standard output is its answer: its last lines are
    /// those of standard error, if there are any.
    pub fn finish_preferring_stderr(mut self) -> Failure {
        self.end_streams();
        if !self.stderr.recent.is_empty() {
            self.stdout.recent.clear();
        }
        self.describe()
    }

    fn end_streams(&mut self) {
        for stream in [&mut self.stdout, &mut self.stderr] {
            stream.push(b"\n", &mut self.findings, &mut self.line_count);
            stream.end_passage(&mut self.findings);
        }
    }

    fn describe(&self) -> Failure {
        let mut tail: Vec<_> = self
            .stdout
            .recent
            .iter()
            .chain(&self.stderr.recent)
            .collect();
        tail.sort_by_key(|line| Reverse(line.number));

        let mut headline = self.findings.headline();
        if headline.is_empty() {
            headline.extend(tail.first());
        }
        let headline: Vec<_> = headline
            .iter()
            .map(|line| line.display(self.secrets))
            .collect();
        let headline = text::one_line(&signs::without_run_details(&headline.join(" ")));
        let mut headline = headline.trim_end_matches(':').to_owned();

        if let Some(line) = self.findings.build_error_location()
            && let Some(location) = signs::source_location(&line.display(self.secrets))
        {
            headline = format!("{headline} ({location})");
        }

        let failed_tests = self.findings.failed_tests.values().map(|line| {
            let name = signs::test_name(&line.display(self.secrets));
            text::truncate(&name, MAX_HEADLINE_CHARS)
        });
        Failure {
            failed_tests: failed_tests.collect(),
            headline: text::truncate(&headline, MAX_HEADLINE_CHARS),
            excerpt: self.show(&tail, EXCERPT_LINES),
            detail: self.show(&tail, DETAIL_LINES),
            is_build_failure: self.findings.sole_build_error().is_some(),
        }
    }

    fn show(&self, tail: &[&Line], max_lines: usize) -> String {
        let rows = self.findings.select(tail, max_lines).rows();
        let rows: Vec<_> = rows
            .into_iter()
            .map(|row| row.map_or("…".to_owned(), |line| line.display(self.secrets)))
            .collect();
        rows.join("\n")
    }
}

/// One of the two streams. Each has its own passage, so that the other cannot break into it.
struct Stream {
    splitter: LineSplitter,
    is_stderr: bool,
    /// Its last lines. There is one more than is ever shown, to tell whether those are all.
    recent: VecDeque<Line>,
    passage: Option<Passage>,
    is_in_expected_failure: bool,
}

impl Stream {
    fn new(secrets: &Secrets, is_stderr: bool) -> Self {
        Self {
            splitter: LineSplitter::new(secrets),
            is_stderr,
            recent: VecDeque::new(),
            passage: None,
            is_in_expected_failure: false,
        }
    }

    fn push(&mut self, bytes: &[u8], findings: &mut Findings, line_count: &mut u64) {
        for mut line in self.splitter.push(bytes) {
            let sign = signs::recognise(&line.text);
            let is_progress = line.is_overwritten && !sign.is_some_and(passage::starts_passage);
            if is_progress || sign == Some(Sign::Noise) {
                continue;
            }

            if sign == Some(Sign::PassedTest) {
                self.is_in_expected_failure = false;
                self.end_passage(findings);
                continue;
            }

            *line_count += 1;
            line.number = *line_count;
            self.read(sign, &line, findings);

            if self.recent.len() > DETAIL_LINES {
                self.recent.pop_front();
            }
            self.recent.push_back(line);
        }
    }

    fn read(&mut self, sign: Option<Sign>, line: &Line, findings: &mut Findings) {
        // The error of an expected failure is indented below it.
        let is_detail = line.text.starts_with(' ') && sign.is_none_or(passage::is_error);
        if self.is_in_expected_failure && is_detail {
            return;
        }
        self.is_in_expected_failure = sign == Some(Sign::ExpectedFailure);

        if let Some(passage) = &mut self.passage
            && passage.continues_with(sign, line)
        {
            passage.push(sign, line, &self.recent);
            return;
        }
        self.end_passage(findings);

        match sign {
            Some(Sign::FailedTotals) => findings.failed_totals = Some(line.clone()),
            Some(Sign::PassedTotals) => findings.note_pass(),
            Some(sign) if passage::starts_passage(sign) => {
                self.passage = Some(Passage::new(sign, line, &self.recent, self.is_stderr));
            }
            _ => {}
        }
    }

    fn end_passage(&mut self, findings: &mut Findings) {
        if let Some(passage) = self.passage.take() {
            findings.add(passage);
        }
    }
}
