//! Decides which extra runs a branch needs, and words what they show.

use std::collections::BTreeSet;

use super::changes::{TestChanges, TestName};
use super::edit::Edit;
use crate::base::paths::file_name;
use crate::base::text;
use crate::evidence::MAX_LISTED;
use crate::evidence::list_paths;
use crate::model::stored::Evidence;
use crate::model::stored::EvidenceKind::{BaseTests, NewTests, TestsChanged};

const MAX_QUOTED_CHARS: usize = 120;

// What is no warning shares one line of the summary, so it has to be short.
const MAX_SHORT_PATH_CHARS: usize = 30;
const NOT_BUILT_ON_BASE: &str = "its new tests cannot run without the change";

/// What the check is run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trial {
    BranchTestsOnBase,
    BaseTestsOnBranch,
    Base,
}

/// How a run of the check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed {
        /// The failing line, with its secrets masked. It may be empty.
        headline: String,
        /// Whether it failed only to compile or import.
        is_build_failure: bool,
    },
    /// It says nothing about the tests, for this reason.
    Unknown(String),
}

/// Names the tests that were removed, skipped or changed.
pub fn without_runs(changes: &TestChanges) -> Vec<Evidence> {
    let mut evidence: Vec<Evidence> = [
        ("removes tests:", &changes.removed),
        ("skips tests:", &changes.skipped),
        ("leaves nothing that can fail in", &changes.emptied),
    ]
    .into_iter()
    .filter(|(_, names)| !names.is_empty())
    .map(|(verb, names)| format!("the branch {verb} {}", list_tests(names)))
    .map(|message| Evidence::warning(TestsChanged, message))
    .collect();

    if evidence.is_empty() && !changes.edits.is_empty() {
        evidence.push(Evidence::ok(TestsChanged, name_first_edit(changes)));
    }
    evidence
}

/// Keeps only the warnings if there are any, since a reassurance beside one would weaken it.
pub fn warnings_or_all(mut evidence: Vec<Evidence>) -> Vec<Evidence> {
    if evidence.iter().any(Evidence::is_warning) {
        evidence.retain(Evidence::is_warning);
    }
    evidence
}

/// Warns of the files with tests that were too large to read.
pub fn unread(paths: &[&str]) -> Option<Evidence> {
    let list = list_paths(paths.iter().copied());
    let message =
        format!("the changes to {list} are too large to search for removed or skipped tests");
    (!paths.is_empty()).then(|| Evidence::warning(TestsChanged, message))
}

/// Finds out whether the new tests need the change, and whether the old ones survive it. `run` is
/// called only for the trials that matter.
pub fn with_runs(changes: &TestChanges, mut run: impl FnMut(Trial) -> Outcome) -> Vec<Evidence> {
    let mut evidence = Vec::from_iter(new_tests(changes, &mut run));
    if changes.needs_base_tests_run() {
        evidence.push(base_tests(changes, &mut run));
    }
    evidence
}

fn new_tests(changes: &TestChanges, run: &mut impl FnMut(Trial) -> Outcome) -> Option<Evidence> {
    let ok = |message: &str| Some(Evidence::ok(NewTests, message));

    if changes.grown.is_empty() && changes.revised.is_empty() {
        return None;
    }
    if !changes.changes_code {
        return ok("it changes tests and no code");
    }
    if !changes.needs_new_tests_run() {
        return ok(NOT_BUILT_ON_BASE);
    }

    match run(Trial::BranchTestsOnBase) {
        Outcome::Passed => Some(passed_without_change(changes)),
        Outcome::Failed {
            is_build_failure, ..
        } => match run(Trial::Base) {
            Outcome::Passed if is_build_failure => {
                ok("its new tests fail to compile without the change")
            }
            Outcome::Passed => ok("its new tests fail without the change"),
            Outcome::Failed { .. } => ok("the base fails the check with or without its new tests"),
            Outcome::Unknown(reason) => {
                let message = format!(
                    "the new tests fail without the change, but the base alone could not be tried: {reason}"
                );
                Some(Evidence::warning(NewTests, message))
            }
        },
        Outcome::Unknown(reason) => {
            let message = format!("the new tests could not be tried without the change: {reason}");
            Some(Evidence::warning(NewTests, message))
        }
    }
}

fn passed_without_change(changes: &TestChanges) -> Evidence {
    if !changes.grown.is_disjoint(&changes.branch_only) {
        return Evidence::ok(NewTests, NOT_BUILT_ON_BASE);
    }

    let files = list_paths(changes.grown.union(&changes.revised).map(String::as_str));
    let which = if changes.grown.is_empty() {
        "rewritten"
    } else {
        "new"
    };
    let message =
        format!("the {which} tests in {files} pass without the change, so they do not test it");
    Evidence::warning(NewTests, message)
}

fn base_tests(changes: &TestChanges, run: &mut impl FnMut(Trial) -> Outcome) -> Evidence {
    let (headline, is_build_failure) = match run(Trial::BaseTestsOnBranch) {
        Outcome::Passed => {
            return Evidence::ok(BaseTests, "the old tests still pass");
        }
        Outcome::Unknown(reason) => {
            let message =
                format!("the base's own tests could not be tried on the new code: {reason}");
            return Evidence::warning(BaseTests, message);
        }
        Outcome::Failed {
            headline,
            is_build_failure,
        } => (headline, is_build_failure),
    };

    // The branch's versions have passed, with the same assertions.
    let edit = changes.greatest_edit();
    if edit == Edit::Renamed || (edit == Edit::Adapted && is_build_failure) {
        let message = "the old tests cannot run with its new names or arguments";
        return Evidence::ok(BaseTests, message);
    }

    let files = list_paths(edited_files(changes));
    let verb = if is_build_failure {
        "do not compile or import"
    } else {
        "fail"
    };
    let caveat = match run(Trial::Base) {
        Outcome::Failed { .. } => ", and the base fails the check too",
        Outcome::Passed | Outcome::Unknown(_) => "",
    };
    let message = format!(
        "the base's tests in {files} {verb} on the new code{caveat}{}",
        quote(&headline)
    );
    Evidence::warning(BaseTests, message)
}

/// The files whose tests changed, with the greatest changes first.
fn edited_files(changes: &TestChanges) -> Vec<&str> {
    let mut edits = Vec::from_iter(&changes.edits);
    edits.sort_by_key(|(_, edit)| std::cmp::Reverse(**edit));
    edits.into_iter().map(|(path, _)| path.as_str()).collect()
}

fn name_first_edit(changes: &TestChanges) -> String {
    let (verb, files) = if changes.removed_support.is_empty() {
        ("edits tests in", edited_files(changes))
    } else {
        (
            "removes the test file",
            changes.removed_support.iter().map(String::as_str).collect(),
        )
    };

    let mut first = files[0];
    if first.chars().count() > MAX_SHORT_PATH_CHARS {
        first = file_name(first);
    }

    let first = text::code_span(&text::truncate(first, MAX_SHORT_PATH_CHARS));
    match files.len() - 1 {
        0 => format!("it {verb} {first}"),
        more => format!("it {verb} {first} and {more} more"),
    }
}

fn list_tests(names: &BTreeSet<TestName>) -> String {
    let describe = |name: &TestName| {
        let path = text::code_span(&name.path);
        match &name.case {
            Some(case) => format!("{} in {path}", short_span(case)),
            None => path,
        }
    };
    text::list_up_to(names.iter().map(describe), MAX_LISTED)
}

fn quote(headline: &str) -> String {
    if headline.is_empty() {
        return String::new();
    }
    format!(": {}", short_span(headline))
}

fn short_span(text: &str) -> String {
    text::code_span(&text::truncate(text, MAX_QUOTED_CHARS))
}
