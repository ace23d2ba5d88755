//! Keeps a bounded number of passages, and chooses the lines that are shown.

use std::collections::{BTreeMap, VecDeque};

use super::lines::Line;
use super::passage::Passage;
use super::signs::{self, Sign};

/// How many passages of each sort are kept.
const MAX_PASSAGES: usize = 20;
/// How many lines that name a failed test are kept.
const MAX_TEST_NAMES: usize = 20;

/// What was recognised in a command's output.
///
/// Of failed tests and compile errors the first are kept, since the rest often follow from them.
/// Of other errors the last are kept, since a program may have got over the earlier ones.
#[derive(Default)]
pub struct Findings {
    /// The failed test that stands for them all.
    named_test: Option<(Sign, Line)>,
    tests_with_details: Vec<Passage>,
    tests_without_details: Vec<Passage>,
    compile_errors: Vec<Passage>,
    errors: VecDeque<Passage>,
    wrapper_error: Option<Passage>,
    has_test_that_ran: bool,
    pub failed_totals: Option<Line>,
    /// By name. The first in the alphabet are kept, since those are the same in every run.
    pub failed_tests: BTreeMap<String, Line>,
}

impl Findings {
    pub fn add(&mut self, passage: Passage) {
        self.has_test_that_ran |= passage.shows_test_that_ran();
        if passage.is_test() && self.is_better_name(&passage) {
            self.named_test = Some((passage.sign, passage.title.clone()));
        }

        if passage.names_failed_test() {
            let name = signs::test_name(&passage.title.text);
            self.failed_tests.insert(name, passage.title.clone());
            if self.failed_tests.len() > MAX_TEST_NAMES {
                self.failed_tests.pop_last();
            }
        }

        let first_few = match passage.sign {
            _ if passage.is_test() && passage.has_details() => &mut self.tests_with_details,
            _ if passage.is_test() => &mut self.tests_without_details,
            Sign::CompileError => &mut self.compile_errors,
            Sign::WrapperError => {
                self.wrapper_error.get_or_insert(passage);
                return;
            }
            _ => {
                if self.errors.len() == MAX_PASSAGES {
                    self.errors.pop_front();
                }
                self.errors.push_back(passage);
                return;
            }
        };
        if first_few.len() < MAX_PASSAGES {
            first_few.push(passage);
        }
    }

    fn is_better_name(&self, test: &Passage) -> bool {
        match (&self.named_test, test.sign) {
            (None, _) => true,
            (Some((Sign::TestOutput, _)), sign) => sign != Sign::TestOutput,
            // The first in the alphabet is the same in every run, unlike the first to end.
            (Some((Sign::FailedParallelTest, named)), Sign::FailedParallelTest) => {
                signs::without_run_details(&test.title.text)
                    < signs::without_run_details(&named.text)
            }
            _ => false,
        }
    }

    /// Notes that a run of tests has passed, whatever errors it printed.
    pub fn note_pass(&mut self) {
        for error in &mut self.errors {
            error.is_before_pass = true;
        }
    }

    /// The failure to compile or to import, unless a test failed in some other way.
    pub fn sole_build_error(&self) -> Option<&Line> {
        self.failed_build()?.build_error.as_ref()
    }

    /// The line that says where the [`Self::sole_build_error`] is.
    pub fn build_error_location(&self) -> Option<&Line> {
        self.failed_build()?.location.as_ref()
    }

    fn failed_build(&self) -> Option<&Passage> {
        if self.has_test_that_ran {
            return None;
        }
        let passages = self.compile_errors.iter().chain(&self.tests_with_details);
        passages
            .chain(self.final_error())
            .find(|passage| passage.build_error.is_some())
    }

    /// The error that most likely ended the command.
    fn final_error(&self) -> Option<&Passage> {
        let errors = self.errors.iter().filter(|error| !error.is_before_pass);
        errors.max_by_key(|error| (error.is_on_stderr, error.title.number))
    }

    /// The line that best names the failure, and the one after it if that ends its sentence.
    pub fn headline(&self) -> Vec<&Line> {
        let named_test = self.named_test.as_ref().map(|(_, line)| line);
        if let Some(line) = self.sole_build_error().or(named_test) {
            return self.mocha_test_name(line).unwrap_or_else(|| vec![line]);
        }

        let Some(error) = self.final_error().or(self.wrapper_error.as_ref()) else {
            return Vec::new();
        };
        let rest = error
            .body
            .first()
            .filter(|_| error.title.text.ends_with(':'));
        [&error.title].into_iter().chain(rest).collect()
    }

    /// Below its count of failures, Mocha names the first test on one line for each of its suites.
    fn mocha_test_name(&self, title: &Line) -> Option<Vec<&Line>> {
        let is_count = |test: &&Passage| {
            test.title.number == title.number
                && test.sign == Sign::TestOutput
                && title.text.ends_with(" failing")
        };
        let body = &self.tests_with_details.iter().find(is_count)?.body;
        let last = body.iter().position(|line| line.text.ends_with(':'))?;
        Some(body[..=last].iter().collect())
    }

    /// Chooses lines that fill at most `max_lines`. `tail` holds the last lines, newest first.
    pub fn select<'a>(&'a self, tail: &[&'a Line], max_lines: usize) -> Selection<'a> {
        let mut selection = Selection {
            lines: BTreeMap::new(),
            max_lines,
        };
        let tail = || tail.iter().copied();

        // Short output is shown whole.
        if tail().len() <= max_lines {
            selection.add(self.headline().into_iter().chain(tail()), max_lines);
            return selection;
        }

        let mut passages: Vec<_> = self.tests_with_details.iter().collect();
        passages.extend(&self.compile_errors);
        let is_explained = !passages.is_empty() || self.named_test.is_some();
        if passages.is_empty() || self.sole_build_error().is_some() {
            passages.extend(self.final_error());
        }
        if !is_explained {
            passages.extend(self.errors.iter().rev().take(3));
            passages.extend(&self.wrapper_error);
        }

        selection.add(self.headline(), 2);
        selection.add(self.failed_totals.iter().chain(tail()), 1);
        if !is_explained {
            selection.add(self.wrapper_error.iter().map(|error| &error.title), 1);
        }
        if let Some(first) = passages.first() {
            selection.add(first.lines_by_importance(), max_lines / 2);
        }
        let tests = self
            .tests_without_details
            .iter()
            .chain(&self.tests_with_details);
        selection.add(tests.map(|test| &test.title), max_lines / 4);
        // Where no test or compiler explains the failure, the last lines may.
        let tail_share = if is_explained {
            max_lines / 16
        } else {
            max_lines / 6
        };
        selection.add(tail(), tail_share);

        // Each passage gets a share, before any gets a second one.
        for passage in passages.iter().chain(&passages) {
            selection.add(passage.lines_by_importance(), max_lines / 4);
        }
        if !is_explained {
            selection.add(tail(), max_lines);
        }
        selection
    }
}

/// Lines in the order in which they were printed.
pub struct Selection<'a> {
    lines: BTreeMap<u64, &'a Line>,
    max_lines: usize,
}

impl<'a> Selection<'a> {
    /// Adds up to `count` more of `lines`, while there is room.
    fn add(&mut self, lines: impl IntoIterator<Item = &'a Line>, count: usize) {
        let wanted = self.lines.len() + count;
        for line in lines {
            if self.lines.len() == wanted {
                return;
            }
            self.lines.insert(line.number, line);
            if self.rows().len() > self.max_lines {
                self.lines.remove(&line.number);
            }
        }
    }

    /// The lines, with a `None` wherever some are left out between two of them.
    pub fn rows(&self) -> Vec<Option<&'a Line>> {
        let mut rows = Vec::new();
        let mut next_number = None;
        for (&number, &line) in &self.lines {
            if next_number.is_some_and(|next| next != number) {
                rows.push(None);
            }
            rows.push(Some(line));
            next_number = Some(number + 1);
        }
        rows
    }
}
