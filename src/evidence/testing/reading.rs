//! Chooses the changed files whose text is read, so that a huge branch takes bounded memory.

use std::collections::BTreeSet;

use super::overlay::is_build_file;
use super::paths::TestPaths;
use super::syntax::Language;

// Both count a file's two versions together.
const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_TOTAL_BYTES: usize = 32 << 20;

/// What a file's text is needed for, with the most important first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Cases,
    /// To find renames, and the tests that a build lists.
    Names,
    /// To follow a fixture that was moved.
    Likeness,
}

#[derive(Default)]
pub struct Reading<'a> {
    pub paths: BTreeSet<&'a str>,
    /// The files that may hold cases, and are over a limit.
    pub unread_tests: Vec<&'a str>,
}

impl<'a> Reading<'a> {
    /// `files` are the changed paths, each with its size.
    pub fn plan(files: impl Iterator<Item = (&'a str, usize)>, tests: &TestPaths) -> Self {
        let mut needed: Vec<(Need, usize, &str)> = files
            .filter_map(|(path, size)| Some((need(path, tests)?, size, path)))
            .collect();
        needed.sort();

        let mut reading = Self::default();
        let mut total = 0;
        for (need, size, path) in needed {
            if size <= MAX_FILE_BYTES && total + size <= MAX_TOTAL_BYTES {
                total += size;
                reading.paths.insert(path);
            } else if need == Need::Cases {
                reading.unread_tests.push(path);
            }
        }
        reading
    }
}

fn need(path: &str, tests: &TestPaths) -> Option<Need> {
    if tests.is_own(path) {
        return None;
    }

    let is_source = Language::of(path) != Language::Data;
    match (tests.may_hold_tests(path), is_source) {
        (true, true) => Some(Need::Cases),
        (true, false) => Some(Need::Likeness),
        (false, _) => (is_source || is_build_file(path)).then_some(Need::Names),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_read_first_and_named_if_they_are_too_large() {
        let sources: Vec<String> = (0..20).map(|number| format!("a{number}.py")).collect();
        let others = [
            ("data.csv", 1),
            ("test_a.py", MAX_FILE_BYTES),
            ("test_huge.py", MAX_FILE_BYTES + 1),
            ("tests/huge.json", MAX_FILE_BYTES + 1),
        ];
        let files = sources.iter().map(|path| (path.as_str(), MAX_FILE_BYTES));

        let reading = Reading::plan(files.chain(others), &TestPaths::new(&[], &[]));

        assert_eq!(reading.paths.len(), MAX_TOTAL_BYTES / MAX_FILE_BYTES);
        assert!(reading.paths.contains("test_a.py"));
        assert!(!reading.paths.contains("data.csv"));
        assert_eq!(reading.unread_tests, ["test_huge.py"]);
    }
}
