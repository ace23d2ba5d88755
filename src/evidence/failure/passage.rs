//! A passage: a line that reports a failure, and the lines that belong to it.

use std::collections::VecDeque;

use super::lines::Line;
use super::signs::Sign;

/// How many lines are kept from a passage's start, and again from the error inside it.
const MAX_KEPT_LINES: usize = 30;
/// A failed test's output is taken to end here, if no line has ended it.
const MAX_TEST_OUTPUT_LINES: usize = 2000;
/// How many lines are kept from before an error. A traceback has its source there.
const LINES_BEFORE_ERROR: usize = 8;

pub struct Passage {
    pub sign: Sign,
    pub title: Line,
    /// The lines that follow the title.
    pub body: Vec<Line>,
    /// The first error in a failed test's output, and the lines that follow it.
    error: Vec<Line>,
    /// The lines before the error, nearest first.
    before: Vec<Line>,
    /// The last failure to compile or to import that it reports.
    pub build_error: Option<Line>,
    /// The line that says where `build_error` is, if that does not say so itself.
    pub location: Option<Line>,
    /// A later line has said that all tests passed, so a test may have printed it on purpose.
    pub is_before_pass: bool,
    pub is_on_stderr: bool,
    is_indirect: bool,
    lines_read: usize,
}

impl Passage {
    /// Starts a passage. `recent` holds the lines of the same stream before its title.
    pub fn new(sign: Sign, title: &Line, recent: &VecDeque<Line>, is_on_stderr: bool) -> Self {
        // `go test -v` prints a test's messages before its result.
        let go_messages = recent
            .iter()
            .rev()
            .take_while(|line| line.text.contains("_test.go:"));
        let before = match sign {
            Sign::CompileError => Vec::new(),
            _ if is_test(sign) => go_messages.take(LINES_BEFORE_ERROR).cloned().collect(),
            _ => lines_before(recent),
        };

        Self {
            sign,
            title: title.clone(),
            body: Vec::new(),
            error: Vec::new(),
            before,
            build_error: is_build_error(sign).then(|| title.clone()),
            location: syntax_error_location(title, recent),
            is_before_pass: false,
            is_on_stderr,
            is_indirect: false,
            lines_read: 0,
        }
    }

    pub fn is_test(&self) -> bool {
        is_test(self.sign)
    }

    /// Whether its title is the name of a test that failed, and not only of a file or a suite.
    pub fn names_failed_test(&self) -> bool {
        matches!(self.sign, Sign::FailedTest | Sign::FailedParallelTest) && !self.is_indirect
    }

    /// Whether it says more than its title.
    pub fn has_details(&self) -> bool {
        match self.sign {
            // Without an error, what follows is the progress of other tests.
            Sign::FailedParallelTest => !self.error.is_empty(),
            _ => !self.body.is_empty() || !self.before.is_empty(),
        }
    }

    /// Whether it shows a test that ran, and failed by itself.
    pub fn shows_test_that_ran(&self) -> bool {
        self.is_test() && self.has_details() && self.build_error.is_none() && !self.is_indirect
    }

    /// Whether the next `line`, which has `sign`, belongs to this passage.
    pub fn continues_with(&self, sign: Option<Sign>, line: &Line) -> bool {
        // Below its own line for a test, nextest quotes what Rust's test harness printed.
        let is_quoted = self.title.text.contains("s] ")
            && (line.text.starts_with("    test ") || line.text == "    failures:");

        match sign {
            _ if is_quoted => true,
            None | Some(Sign::SourceLocation | Sign::IndirectFailure) if self.is_test() => {
                self.lines_read < MAX_TEST_OUTPUT_LINES
            }
            None | Some(Sign::SourceLocation) => self.lines_read < MAX_KEPT_LINES,
            Some(Sign::WrapperError) => self.sign == Sign::WrapperError,
            Some(sign) => self.is_test() && is_error(sign),
        }
    }

    pub fn push(&mut self, sign: Option<Sign>, line: &Line, recent: &VecDeque<Line>) {
        // Only the next line tells rustc's `error:` from that of any other program.
        let is_about_source = sign == Some(Sign::SourceLocation) && self.lines_read == 0;
        if is_about_source && self.sign == Sign::Error {
            self.sign = Sign::CompileError;
            self.build_error = Some(self.title.clone());
            self.before.clear();
        }

        if is_about_source && self.sign == Sign::CompileError {
            self.location = Some(line.clone());
        }

        self.lines_read += 1;
        self.is_indirect |= sign == Some(Sign::IndirectFailure);
        if sign.is_some_and(is_build_error) {
            self.build_error = Some(line.clone());
            self.location = syntax_error_location(line, recent);
        }
        if self.body.len() < MAX_KEPT_LINES {
            self.body.push(line.clone());
        }

        if self.error.is_empty() && sign.is_some_and(is_error) {
            self.before = lines_before(recent);
            self.before.retain(|line| line.number > self.title.number);
            self.error.push(line.clone());
        } else if (1..MAX_KEPT_LINES).contains(&self.error.len()) {
            self.error.push(line.clone());
        }
    }

    /// Its lines, the most telling first. Some come more than once.
    pub fn lines_by_importance(&self) -> impl Iterator<Item = &Line> {
        let after = if self.error.is_empty() {
            &self.body
        } else {
            &self.error
        };

        // Python ends a traceback with its exception, and Node.js starts one with it.
        let ends_traceback = !self.is_test()
            && self
                .before
                .iter()
                .any(|line| line.text.starts_with("  File \""));
        let traceback = self.before.iter().filter(move |_| ends_traceback);

        [&self.title]
            .into_iter()
            .chain(traceback)
            .chain(&self.build_error)
            .chain(after.iter().take(4))
            .chain(self.before.iter().take(3))
            .chain(after.iter().take(12))
            .chain(&self.before)
            .chain(after)
            .chain(&self.body)
    }
}

/// Whether a line with `sign` starts a passage, unless it belongs to the one before.
pub fn starts_passage(sign: Sign) -> bool {
    is_test(sign) || is_error(sign) || sign == Sign::WrapperError
}

fn is_test(sign: Sign) -> bool {
    matches!(
        sign,
        Sign::FailedTest | Sign::FailedParallelTest | Sign::TestOutput
    )
}

pub fn is_error(sign: Sign) -> bool {
    is_build_error(sign) || matches!(sign, Sign::Exception | Sign::Error)
}

fn is_build_error(sign: Sign) -> bool {
    matches!(sign, Sign::CompileError | Sign::ImportError)
}

/// Python names the file of a syntax error a few lines above it.
fn syntax_error_location(error: &Line, recent: &VecDeque<Line>) -> Option<Line> {
    let kinds = ["SyntaxError", "IndentationError", "TabError"];
    if !kinds.iter().any(|kind| error.text.contains(kind)) {
        return None;
    }

    let mut above = recent.iter().rev().take(4);
    above.find(|line| line.text.contains("File \"")).cloned()
}

fn lines_before(recent: &VecDeque<Line>) -> Vec<Line> {
    recent
        .iter()
        .rev()
        .take(LINES_BEFORE_ERROR)
        .cloned()
        .collect()
}
