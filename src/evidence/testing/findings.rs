//! Decides which extra runs a branch needs, and words what they show.

use std::collections::BTreeSet;

use super::changes::{TestChanges, TestName};
use super::edit::Edit;
use crate::base::text;
use crate::evidence::MAX_LISTED;
use crate::evidence::list_paths;
use crate::model::stored::Evidence;
use crate::model::stored::EvidenceKind::{BaseTests, NewTests, TestsChanged};

const MAX_QUOTED_CHARS: usize = 120;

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
        /// The failing line. It may be empty.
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
        let message = format!("the branch changes the tests in {}", edited_files(changes));
        evidence.push(Evidence::ok(TestsChanged, message));
    }
    evidence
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
    let ok = |message: String| Some(Evidence::ok(NewTests, message));
    let files = list_paths(changes.grown.union(&changes.revised).map(String::as_str));

    if files.is_empty() {
        let is_intact = changes.removed.is_empty() && changes.greatest_edit() < Edit::Rewritten;
        return (is_intact && !changes.edits.is_empty())
            .then(|| Evidence::ok(NewTests, "the branch only adapts, moves or reformats tests"));
    }
    if !changes.changes_code {
        return ok(format!(
            "only tests changed, so there is no change to try {files} without"
        ));
    }
    if !changes.needs_new_tests_run() {
        return ok(not_built_on_base(&files));
    }

    match run(Trial::BranchTestsOnBase) {
        Outcome::Passed => Some(passed_without_change(changes, &files)),
        Outcome::Failed {
            headline,
            is_build_failure,
        } => {
            let how = if is_build_failure {
                ", though only to compile or import"
            } else {
                ""
            };
            let caveat = match run(Trial::Base) {
                Outcome::Passed => quote(&headline),
                Outcome::Failed { .. } => {
                    ", which proves little because the base fails the check anyway".to_owned()
                }
                Outcome::Unknown(reason) => {
                    let message = format!(
                        "the new tests fail without the change, but the base alone could not be tried: {reason}"
                    );
                    return Some(Evidence::warning(NewTests, message));
                }
            };
            ok(format!(
                "the new tests fail without the change{how}{caveat}"
            ))
        }
        Outcome::Unknown(reason) => {
            let message = format!("the new tests could not be tried without the change: {reason}");
            Some(Evidence::warning(NewTests, message))
        }
    }
}

fn passed_without_change(changes: &TestChanges, files: &str) -> Evidence {
    let untried: Vec<&str> = changes
        .grown
        .intersection(&changes.branch_only)
        .map(String::as_str)
        .collect();
    if !untried.is_empty() {
        return Evidence::ok(NewTests, not_built_on_base(&list_paths(untried)));
    }

    if changes.grown.is_empty() && changes.emptied.is_empty() {
        let message = format!(
            "the changed tests in {files} assert no more than before, and pass without the change too"
        );
        return Evidence::ok(NewTests, message);
    }
    let message =
        format!("the new tests in {files} pass without the change, so they do not test it");
    Evidence::warning(NewTests, message)
}

fn not_built_on_base(files: &str) -> String {
    format!(
        "the new tests in {files} do not compile or run without the change, so they were not tried there"
    )
}

fn base_tests(changes: &TestChanges, run: &mut impl FnMut(Trial) -> Outcome) -> Evidence {
    let (headline, is_build_failure) = match run(Trial::BaseTestsOnBranch) {
        Outcome::Passed => {
            return Evidence::ok(BaseTests, "the base's own tests pass on the new code");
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

    // The branch's versions assert the same, and they have passed.
    let edit = changes.greatest_edit();
    if edit == Edit::Renamed || (edit == Edit::Adapted && is_build_failure) {
        let message = "the base's own tests fail on the new code only where the branch adapts them to new names or arguments";
        return Evidence::ok(BaseTests, message);
    }

    let files = edited_files(changes);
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

/// Lists the files whose tests changed, with the greatest changes first.
fn edited_files(changes: &TestChanges) -> String {
    let mut edits = Vec::from_iter(&changes.edits);
    edits.sort_by_key(|(_, edit)| std::cmp::Reverse(**edit));
    list_paths(edits.into_iter().map(|(path, _)| path.as_str()))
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
