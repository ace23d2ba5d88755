//! Picks the tests out of a branch's changed files, and follows those that were moved.

use std::collections::{BTreeMap, BTreeSet};

use super::ChangedFile;
use super::candidates::Candidates;
use super::outline::Outline;
use super::paths::{Role, TestPaths, is_renamed_away};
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
pub fn separate(files: Vec<ChangedFile>, paths: &TestPaths) -> (Vec<TestFile>, Vec<ChangedFile>) {
    let mut tests = Vec::new();
    let mut code = Vec::new();

    for file in files.into_iter().filter(|file| !paths.is_own(&file.path)) {
        let path = &file.path;
        if let Some(role) = paths.role(path) {
            let version = |text| Version::new(path, role, text, None);
            tests.push(TestFile {
                old: file.old.map(version),
                new: file.new.map(version),
            });
        } else if paths.may_hold_tests(path) {
            tests.extend(inline_tests(&file));
            code.extend(code_without_tests(&file));
        } else {
            code.push(file);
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
}

/// A version, with what it is recognised by after a move.
struct Traits<'a> {
    version: &'a Version,
    lines: BTreeSet<&'a str>,
}

impl<'a> Traits<'a> {
    fn of(version: &'a Version) -> Self {
        let lines = version.text.lines().map(str::trim);
        let lines = lines
            .filter(|line| line.contains(char::is_alphanumeric) && !line.starts_with("#!"))
            .collect();
        Self { version, lines }
    }

    fn keys(&self) -> impl Iterator<Item = &'a str> {
        let whole = [self.version.text.as_str(), file_name(&self.version.path)];
        whole.into_iter().chain(self.lines.iter().copied())
    }

    /// If `other` can be the same file: whether it is identical, and the share of these lines in it.
    fn likeness(&self, other: &Self) -> Option<(bool, usize)> {
        let (old, new) = (self.version, other.version);
        if is_renamed_away(&old.path, &new.path)
            || old.role != new.role
            || old.source_file.is_some() != new.source_file.is_some()
        {
            return None;
        }

        let shared = self.lines.intersection(&other.lines).count();
        let percent = 100 * shared / self.lines.len().max(1);
        let is_identical = old.text == new.text;
        let has_same_name = file_name(&old.path) == file_name(&new.path);
        (is_identical || percent > 50 || (has_same_name && shared > 0))
            .then_some((is_identical, percent))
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
fn join_moved(mut files: Vec<TestFile>) -> Vec<TestFile> {
    for (removed, added) in find_moves(&files) {
        files[removed].new = files[added].new.take();
    }
    files.retain(|file| file.old.is_some() || file.new.is_some());
    files
}

/// The index of each moved file at its old path, with that at its new one.
fn find_moves(files: &[TestFile]) -> Vec<(usize, usize)> {
    let mut removed = Vec::new();
    let mut added = BTreeMap::new();
    for (index, file) in files.iter().enumerate() {
        match (&file.old, &file.new) {
            (Some(old), None) => removed.push((index, Traits::of(old))),
            (None, Some(new)) => drop(added.insert(index, Traits::of(new))),
            _ => {}
        }
    }

    let mut candidates = Candidates::default();
    for (&index, new) in &added {
        candidates.insert(index, new.keys());
    }

    let mut moves = Vec::new();
    for (from, old) in removed {
        let alike = candidates.like(old.keys()).into_iter();
        let best = alike
            .filter_map(|to| Some((old.likeness(&added[&to])?, to)))
            .max();
        if let Some((_, to)) = best {
            candidates.remove(to, added[&to].keys());
            moves.push((from, to));
        }
    }
    moves
}
