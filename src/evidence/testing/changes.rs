//! What a branch does to the tests, and which extra runs that calls for.

use std::collections::{BTreeMap, BTreeSet};

use super::edit::{Edit, Renames};
use super::modules::{self, HiddenModule};
use super::outline::Case;
use super::overlay::{self, Overlay};
use super::paths::TestPaths;
use super::syntax::{Language, Source};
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
    /// The fixtures and helpers among them that are gone.
    pub(super) removed_support: BTreeSet<String>,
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
    pub fn new(files: Vec<ChangedFile>, paths: &TestPaths) -> Self {
        let named_modules = modules::named_modules(&files);
        let deleted_names: BTreeSet<String> = files
            .iter()
            .filter(|file| file.new.is_none())
            .flat_map(|file| file.path.split(['/', '.']).map(str::to_owned))
            .collect();
        let (tests, code) = test_file::separate(files, paths);
        if tests.is_empty() {
            return Self::default();
        }

        let changes_code = code
            .iter()
            .any(|file| !is_prose(&file.path) && !changes_only_comments(file));
        let renames = Renames::of(&code);
        let mut build_files = code;
        build_files.retain(|file| overlay::is_build_file(&file.path));

        let mut changes = Self {
            changes_code,
            branch_tests: overlay::branch_tests(&tests),
            base_tests: overlay::base_tests(&tests, &build_files),
            ..compare::compare(&tests, renames, &deleted_names)
        };
        for file in &tests {
            changes.classify(file, &build_files);
        }

        // A Rust file that nothing names is not built by the branch either.
        let is_named = |name: &str| named_modules.contains(name) || deleted_names.contains(name);
        let versions = tests.iter().filter_map(|file| file.new.as_ref());
        for new in versions.filter(|new| new.source_file.is_some()) {
            if !modules::is_compiled(&new.path, is_named) {
                changes.branch_only.remove(&new.path);
            }
        }
        changes
    }

    pub fn add_skipped_modules(&mut self, modules: Vec<HiddenModule>) {
        self.skipped
            .extend(modules.into_iter().map(|module| TestName {
                path: module.declared_in,
                case: Some(format!("mod {}", module.name)),
            }));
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

    fn classify(&mut self, file: &TestFile, build_files: &[ChangedFile]) {
        match (&file.old, &file.new) {
            (None, Some(new)) if overlay::is_built_by_branch_only(new, build_files) => {
                self.branch_only.insert(new.path.clone());
            }
            (Some(old), Some(new))
                if !old.outline.cases.is_empty() || !self.edits.contains_key(&old.path) =>
            {
                self.plain_tests.insert(new.path.clone());
            }
            (Some(old), None) if !old.outline.cases.is_empty() => {
                // A file that lost every case is named once.
                let whole_file = TestName::of_file(old);
                let following = self.removed.range(&whole_file..);
                let in_file = following.take_while(|name| name.path == old.path);
                let names: Vec<TestName> = in_file.cloned().collect();

                if names.len() == old.outline.cases.len() && old.source_file.is_none() {
                    for name in &names {
                        self.removed.remove(name);
                    }
                    self.removed.insert(whole_file);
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

/// Whether `path` is for readers or for git, so that no test is expected to depend on it.
fn is_prose(path: &str) -> bool {
    const ENDINGS: &[&str] = &[".md", ".markdown", ".rst", ".adoc", ".gitignore"];
    const STEMS: &[&str] = &[
        "README",
        "CHANGELOG",
        "CHANGES",
        "HISTORY",
        "NEWS",
        "LICENSE",
        "AUTHORS",
        "CONTRIBUTORS",
    ];

    let is_in_docs = |path: &str| path.starts_with("docs/") || path.starts_with("doc/");
    let is_text = Language::of(path) == Language::Data;
    let has_usual_name = STEMS.contains(&file_stem(path).to_uppercase().as_str());

    ENDINGS.iter().any(|ending| path.ends_with(ending))
        || is_in_docs(path.trim_start_matches("../"))
        || (is_text && (has_usual_name || path.contains("/docs/")))
}

fn changes_only_comments(file: &ChangedFile) -> bool {
    let language = Language::of(&file.path);
    let lines = |text: &str| -> Vec<String> {
        let source = Source::new(text, language);
        let lines = source.lines().into_iter();
        lines
            .map(|line| source.text[line].trim_end().to_owned())
            .collect()
    };

    match (&file.old, &file.new) {
        (Some(old), Some(new)) => {
            language != Language::Data && old != new && lines(old) == lines(new)
        }
        _ => false,
    }
}
