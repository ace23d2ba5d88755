//! Describes the trees that mix the tests of one side with the code of the other.

use super::paths::is_in_new_package;
use super::rust::RustFile;
use super::syntax::Language;
use super::test_file::{TestFile, Version};
use super::{ChangedFile, file_stem};
use crate::base::paths::file_name;

/// Files that start a package, or may list each test by name.
const BUILD_FILES: &[&str] = &[
    "Cargo.toml",
    "Makefile",
    "CMakeLists.txt",
    "meson.build",
    "BUILD",
    "BUILD.bazel",
    "package.json",
    "go.mod",
    "pyproject.toml",
];

/// A file to lay on one side's tree.
#[derive(Debug, PartialEq, Eq)]
pub struct Overlay {
    pub path: String,
    /// `None` takes the file as the other side has it, or removes it if that has none.
    pub text: Option<String>,
}

/// What lays the branch's tests on the base.
pub fn branch_tests(files: &[TestFile]) -> Vec<Overlay> {
    files
        .iter()
        .flat_map(|file| lay(file.new.as_ref(), file.old.as_ref()))
        .collect()
}

/// What lays the base's tests on the branch.
pub fn base_tests(files: &[TestFile], build_files: &[ChangedFile]) -> Vec<Overlay> {
    // To remove a file that the new code refers to would break the build.
    let must_stay = |file: &TestFile| match (&file.old, &file.new) {
        (None, Some(new)) => {
            let is_module = new.language == Language::Rust && new.path.contains("src/");
            is_module || is_built_by_branch_only(new, build_files)
        }
        _ => false,
    };

    files
        .iter()
        .filter(|file| !must_stay(file))
        .flat_map(|file| lay(file.old.as_ref(), file.new.as_ref()))
        .collect()
}

/// Whether the base would not know of a new test file: it is a new source file, or in a new
/// package, or the branch lists it in a build file.
pub fn is_built_by_branch_only(new: &Version, build_files: &[ChangedFile]) -> bool {
    let added = build_files.iter().filter(|file| file.old.is_none());
    let mentions = |text: &Option<String>| {
        text.as_ref()
            .is_some_and(|text| text.contains(file_stem(&new.path)))
    };

    new.source_file.is_some()
        || is_in_new_package(&new.path, added.map(|file| file.path.as_str()))
        || build_files
            .iter()
            .any(|file| mentions(&file.new) && !mentions(&file.old))
}

pub fn is_build_file(path: &str) -> bool {
    BUILD_FILES.contains(&file_name(path))
}

/// What puts `tests` in the place of `replaced`.
fn lay(tests: Option<&Version>, replaced: Option<&Version>) -> Vec<Overlay> {
    let versions = || tests.into_iter().chain(replaced);
    if versions().all(|version| version.source_file.is_none()) {
        let whole_file = |version: &Version| Overlay {
            path: version.path.clone(),
            text: None,
        };
        return versions().map(whole_file).collect();
    }

    // Tests inside a source file need that file on both sides.
    let mixed = tests.zip(replaced).and_then(|(tests, replaced)| {
        let tests_file = RustFile::parse(tests.source_file.as_ref()?);
        let code_file = RustFile::parse(replaced.source_file.as_ref()?);
        Some(Overlay {
            path: replaced.path.clone(),
            text: Some(code_file.with_tests_of(&tests_file)),
        })
    });
    Vec::from_iter(mixed)
}
