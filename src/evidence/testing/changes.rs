//! What a branch does to the tests, and which extra runs that calls for.

use std::collections::{BTreeMap, BTreeSet};

use super::edit::{Edit, Renames};
use super::outline::Case;
use super::overlay::{self, Overlay};
use super::paths::TestPaths;
use super::syntax::Language;
use super::test_file::{self, TestFile, Version};
use super::{ChangedFile, compare, file_stem};

/// A case, or a whole file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TestName {
    pub path: String,
    pub case: Option<String>,
}

/// All that a branch does to the tests.
#[derive(Debug, Default)]
pub struct TestChanges {
    pub(super) removed: BTreeSet<TestName>,
    pub(super) skipped: BTreeSet<TestName>,
    /// Tests that are left with nothing that could fail.
    pub(super) emptied: BTreeSet<TestName>,
    /// The files in which the base's tests changed, or that can affect them, and how much.
    pub(super) edits: BTreeMap<String, Edit>,
    /// The files with new cases or more assertions.
    pub(super) grown: BTreeSet<String>,
    /// The files with other new content, such as a rewritten case or a fixture.
    pub(super) revised: BTreeSet<String>,
    /// The files with new tests that the base cannot run.
    pub(super) branch_only: BTreeSet<String>,
    /// The files that are made of cases, or that only gained some.
    plain_tests: BTreeSet<String>,
    pub(super) changes_code: bool,
    pub branch_tests: Vec<Overlay>,
    pub base_tests: Vec<Overlay>,
}

impl TestChanges {
    pub fn new(files: &[ChangedFile], paths: &TestPaths) -> Self {
        let (tests, code) = test_file::separate(files, paths);
        if tests.is_empty() {
            return Self::default();
        }

        let mut changes = Self {
            changes_code: code.iter().any(|file| !is_changelog(&file.path)),
            branch_tests: overlay::branch_tests(&tests),
            base_tests: overlay::base_tests(&tests, &code),
            ..compare::compare(&tests, Renames::of(&code), files)
        };
        for file in &tests {
            changes.classify(file, &code);
        }
        changes
    }

    /// Whether to run the check with the branch's tests on the base.
    pub fn needs_new_tests_run(&self) -> bool {
        let mut files = self.grown.iter().chain(&self.revised);
        self.changes_code && files.any(|path| !self.branch_only.contains(path))
    }

    /// Whether to run the check with the base's tests on the branch.
    pub fn needs_base_tests_run(&self) -> bool {
        !self.edits.is_empty() && !self.base_tests.is_empty()
    }

    /// Whether these rules can judge the change to `path`, so that it need not count as a change to
    /// the check's script, even if the check runs it by name.
    pub fn is_plain_test(&self, path: &str) -> bool {
        self.plain_tests.contains(path)
    }

    pub(super) fn greatest_edit(&self) -> Edit {
        self.edits.values().copied().max().unwrap_or_default()
    }

    pub(super) fn record_edit(&mut self, path: &str, edit: Edit) {
        if edit > Edit::Untouched {
            let greatest = self.edits.entry(path.to_owned()).or_default();
            *greatest = edit.max(*greatest);
        }
    }

    fn classify(&mut self, file: &TestFile, code: &[ChangedFile]) {
        match (&file.old, &file.new) {
            (None, Some(new)) if overlay::is_built_by_branch_only(new, code) => {
                self.branch_only.insert(new.path.clone());
            }
            (Some(old), Some(new))
                if !old.outline.cases.is_empty() || !self.edits.contains_key(&old.path) =>
            {
                self.plain_tests.insert(new.path.clone());
            }
            (Some(old), None) if !old.outline.cases.is_empty() => {
                // A file that lost every case is named once.
                let is_in_file = |name: &TestName| name.path == old.path;
                let count = self.removed.iter().filter(|name| is_in_file(name)).count();
                if count == old.outline.cases.len() && old.source_file.is_none() {
                    self.removed.retain(|name| !is_in_file(name));
                    self.removed.insert(TestName::of_file(old));
                }
            }
            _ => {}
        }
    }
}

impl TestName {
    pub(super) fn of_file(version: &Version) -> Self {
        Self {
            path: version.path.clone(),
            case: None,
        }
    }

    pub(super) fn of_case(version: &Version, case: &Case) -> Self {
        Self {
            path: version.path.clone(),
            case: Some(case.name.clone()),
        }
    }
}

fn is_changelog(path: &str) -> bool {
    let stem = file_stem(path).to_uppercase();
    let is_text = Language::of(path) == Language::Data;
    is_text && matches!(stem.as_str(), "CHANGELOG" | "CHANGES" | "HISTORY" | "NEWS")
}
