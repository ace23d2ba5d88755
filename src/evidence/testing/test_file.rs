//! Picks the tests out of a branch's changed files, and follows those that were moved.

use std::collections::BTreeSet;

use super::ChangedFile;
use super::outline::Outline;
use super::paths::{Role, TestPaths};
use super::rust::RustFile;
use super::syntax::Language;
use crate::base::paths::file_name;

/// The tests in one file, at the base or on the branch.
pub struct Version {
    pub path: String,
    pub role: Role,
    pub language: Language,
    /// For tests inside a source file, all of that file.
    pub source_file: Option<String>,
    /// The text of the tests alone.
    pub text: String,
    pub outline: Outline,
}

/// A file whose tests differ. Its two versions have different paths if it was moved.
pub struct TestFile {
    pub old: Option<Version>,
    pub new: Option<Version>,
}

/// Divides `files` into tests and code. A source file with tests inside it may be in both.
pub fn separate(files: &[ChangedFile], paths: &TestPaths) -> (Vec<TestFile>, Vec<ChangedFile>) {
    let mut tests = Vec::new();
    let mut code = Vec::new();

    for file in files.iter().filter(|file| !paths.is_own(&file.path)) {
        let path = &file.path;
        if let Some(role) = paths.role(path) {
            let version = |text: &String| Version::new(path, role, text.clone(), None);
            tests.push(TestFile {
                old: file.old.as_ref().map(version),
                new: file.new.as_ref().map(version),
            });
        } else if paths.may_hold_tests(path) {
            tests.extend(inline_tests(file));
            code.extend(code_without_tests(file));
        } else {
            code.push(file.clone());
        }
    }
    (join_moved(tests), code)
}

impl Version {
    fn new(path: &str, role: Role, text: String, source_file: Option<String>) -> Self {
        let language = Language::of_file(path, &text);
        Self {
            path: path.to_owned(),
            outline: Outline::new(&text, language),
            role,
            language,
            source_file,
            text,
        }
    }

    /// The share of this version's lines that `other` has too, if it can be the same file.
    fn likeness(&self, other: &Self) -> Option<usize> {
        if self.role != other.role || self.source_file.is_some() != other.source_file.is_some() {
            return None;
        }

        let own = self.distinct_lines();
        let shared = own.intersection(&other.distinct_lines()).count();
        let percent = 100 * shared / own.len().max(1);
        let has_same_name = file_name(&self.path) == file_name(&other.path);
        (self.text == other.text || percent > 50 || (has_same_name && shared > 0))
            .then_some(percent)
    }

    fn distinct_lines(&self) -> BTreeSet<&str> {
        let lines = self.text.lines().map(str::trim);
        lines
            .filter(|line| line.contains(char::is_alphanumeric) && !line.starts_with("#!"))
            .collect()
    }
}

fn inline_tests(file: &ChangedFile) -> Option<TestFile> {
    let tests = |source: &Option<String>| RustFile::parse(source.as_deref().unwrap_or("")).tests();
    let old_tests = tests(&file.old);
    let new_tests = tests(&file.new);
    if old_tests.trim() == new_tests.trim() {
        return None;
    }

    let version = |source: &Option<String>, tests| {
        source
            .is_some()
            .then(|| Version::new(&file.path, Role::Test, tests, source.clone()))
    };
    Some(TestFile {
        old: version(&file.old, old_tests),
        new: version(&file.new, new_tests),
    })
}

fn code_without_tests(file: &ChangedFile) -> Option<ChangedFile> {
    let code = |source: &String| RustFile::parse(source).code().trim().to_owned();
    let old = file.old.as_ref().map(code);
    let new = file.new.as_ref().map(code);

    (old != new).then(|| ChangedFile {
        path: file.path.clone(),
        old,
        new,
    })
}

/// Joins each removed file with the added file that is most like it.
fn join_moved(files: Vec<TestFile>) -> Vec<TestFile> {
    let (mut added, mut others): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.old.is_none());

    for file in others.iter_mut().filter(|file| file.new.is_none()) {
        let Some(old) = &file.old else { continue };
        let candidates = || {
            let versions = added.iter().enumerate();
            versions.filter_map(|(index, file)| Some((index, file.new.as_ref()?)))
        };

        // Most moves change nothing, and those are much quicker to find.
        let identical =
            candidates().find(|(_, new)| new.text == old.text && old.likeness(new).is_some());
        let best = identical.map(|(index, _)| index).or_else(|| {
            let alike = candidates().filter_map(|(index, new)| Some((old.likeness(new)?, index)));
            alike.max().map(|(_, index)| index)
        });
        if let Some(index) = best {
            file.new = added.remove(index).new;
        }
    }

    others.append(&mut added);
    others
}
