//! Which files are tests, by the usual conventions or by the worker's `tests` globs.

use std::path::Path;
use std::sync::LazyLock;

use globset::GlobMatcher;
use regex_lite::Regex;

use super::file_stem;
use super::syntax::Language;
use crate::base::paths::file_name;
use crate::base::text::regex;
use crate::model::config;
use crate::model::project::is_reserved;

/// The names that test runners look for, wherever the file is.
static TEST_NAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^(?:
            test_.*\.(?:py|rb|sh|c|cc|cpp|cxx) | test-.*\.(?:[cm]?js|sh) | tests?\.(?:py|rs|[cm]?[jt]s)
          | .*_(?:unit)?test\.(?:py|go|rb|exs|sh|c|cc|cpp|cxx|dart|[jt]s) | .*_tests\.(?:py|rs)
          | .*_spec\.(?:rb|sh|lua) | .*\.(?:test|test-d|spec|cy)\.(?:[cm]?[jt]sx?|sh|cpp)
          | .+Tests?\.(?:java|kt|scala|groovy|cs|php|swift|cpp|m) | .*\.(?:bats|phpt)
        )$",
    )
});

static TEST_DIR: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^(?:
            [Tt]ests? | __tests__ | e2e | testsuite | (?:unit|integration|functional|e2e)[-_]?tests?
          | .+\.Tests? | [A-Z]\w+Tests | (?:android|common|jvm|integration)Test
        )$",
    )
});

/// Folders that serve only tests, wherever they are.
const SUPPORT_DIRS: &[&str] = &["testdata", "__snapshots__", "__mocks__", "__fixtures__"];

/// Folders that hold inputs and expected outputs, when they are among tests.
const FIXTURE_DIRS: &[&str] = &[
    "fixtures",
    "fixture",
    "data",
    "resources",
    "snapshots",
    "golden",
];

/// Files and folders among tests that no runner takes for a test.
static SUPPORT_NAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^(?:
            (?:test[-_]?|spec_)?(?:helpers?|utils?|support|common|lib|setup|env)
          | run(?:ner|[-_]?(?:all|tests?))? | _?(?:disabled|skip|skipped|ignored)
        )$",
    )
});

const MANIFESTS: &[&str] = &["Cargo.toml", "package.json", "go.mod", "pyproject.toml"];

/// What a file is to the tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A runner runs it.
    Test,
    /// A fixture, a snapshot or a helper.
    Support,
}

/// Finds the tests among a project's paths.
pub struct TestPaths<'a> {
    globs: Vec<GlobMatcher>,
    own_paths: &'a [String],
}

impl<'a> TestPaths<'a> {
    /// Any `globs` replace the conventions. `own_paths` are fbatch's files, which are no tests.
    pub fn new(globs: &[String], own_paths: &'a [String]) -> Self {
        // The configuration's validation has refused any glob that is not valid.
        let globs = globs
            .iter()
            .filter_map(|glob| {
                config::glob(glob.trim_start_matches("./").trim_end_matches('/')).ok()
            })
            .map(|glob| glob.compile_matcher())
            .collect();
        Self { globs, own_paths }
    }

    pub fn role(&self, path: &str) -> Option<Role> {
        if self.is_own(path) {
            return None;
        }
        if self.globs.is_empty() {
            return conventional_role(path);
        }

        let matches = |path: &Path| self.globs.iter().any(|glob| glob.is_match(path));
        let role = if is_support(path) {
            Role::Support
        } else {
            conventional_role(path).unwrap_or(Role::Test)
        };
        Path::new(path).ancestors().any(matches).then_some(role)
    }

    /// Whether `path` is a test, or a source file that can have tests inside it.
    pub fn may_hold_tests(&self, path: &str) -> bool {
        self.role(path).is_some() || (Language::of(path) == Language::Rust && !self.is_own(path))
    }

    pub fn is_own(&self, path: &str) -> bool {
        is_reserved(Path::new(path), self.own_paths)
    }
}

/// Whether `path` is an input or an expected output of a test.
pub fn is_fixture(path: &str) -> bool {
    let mut below_tests = dirs(path).skip_while(|dir| !TEST_DIR.is_match(dir) && *dir != "spec");
    dirs(path).any(|dir| SUPPORT_DIRS.contains(&dir))
        || below_tests.any(|dir| FIXTURE_DIRS.contains(&dir))
}

/// Whether `path` is in a package, below the project's top, whose manifest is among `added`.
pub fn is_in_new_package<'a>(path: &str, added: impl IntoIterator<Item = &'a str>) -> bool {
    added
        .into_iter()
        .filter_map(|added| added.rsplit_once('/'))
        .any(|(dir, name)| MANIFESTS.contains(&name) && Path::new(path).starts_with(dir))
}

/// Whether a runner that finds a test at `old` is likely to pass over it at `new`, though that may
/// be among tests too.
pub fn is_renamed_away(old: &str, new: &str) -> bool {
    const MARKS: &[&str] = &["old", "bak", "orig", "off", "skip", "disabled"];

    let is_marked = |path| {
        file_name(path)
            .split('.')
            .skip(1)
            .any(|part| MARKS.contains(&part))
    };
    let has_test_name = |path| TEST_NAME.is_match(file_name(path));
    let goes_by_name = Language::of(new) == Language::JavaScript && !new.contains("__tests__/");
    has_test_name(old) && !has_test_name(new) && (goes_by_name || is_marked(new))
}

fn conventional_role(path: &str) -> Option<Role> {
    let name = file_name(path);
    let language = Language::of(path);

    let is_snapshot = name.ends_with(".snap") || name.ends_with(".golden");
    if name == "conftest.py" || name.starts_with("setupTests.") || is_snapshot || is_fixture(path) {
        return Some(Role::Support);
    }
    if TEST_NAME.is_match(name) {
        return Some(Role::Test);
    }

    // In other languages, `spec` is as likely to hold a specification.
    let has_specs = matches!(language, Language::Ruby | Language::JavaScript);
    let is_among_tests =
        dirs(path).any(|dir| TEST_DIR.is_match(dir) || (has_specs && dir == "spec"));
    if !is_among_tests || file_stem(path) == "README" {
        return None;
    }

    let is_run = match language {
        // Their runners go by the file's name, which did not match.
        Language::Python | Language::Go | Language::Ruby | Language::Elixir => false,
        Language::Data => name.ends_with(".t") || name.ends_with(".feature"),
        _ => !name.ends_with(".h") && !name.ends_with(".hpp"),
    };
    Some(if is_run && !is_support(path) {
        Role::Test
    } else {
        Role::Support
    })
}

fn is_support(path: &str) -> bool {
    let parent = dirs(path).last().unwrap_or_default();
    SUPPORT_NAME.is_match(file_stem(path)) || SUPPORT_NAME.is_match(parent)
}

fn dirs(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit_once('/').map_or("", |parts| parts.0).split('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_roles(paths: &TestPaths, role: Option<Role>, names: &str) {
        for name in names.split_whitespace() {
            assert_eq!(paths.role(name), role, "{name}");
        }
    }

    #[test]
    fn the_conventions_of_common_languages_are_known() {
        let own = ["ideas/runs".to_owned()];
        let paths = TestPaths::new(&[], &own);

        let tests = "test_a.py app/tests.py tests/cli.rs src/a/tests.rs a_test.go src/a.test.tsx \
            test/a.js src/test/java/ATest.java spec/a_spec.rb a_unittest.cc App.Tests/Tide.cs \
            tests/TideTest.php Tests/AppTests/Tide.swift test/a_test.exs tests/a.sh ../b/a.bats";
        assert_roles(&paths, Some(Role::Test), tests);

        let support = "conftest.py tests/util.py tests/common/mod.rs a/testdata/x_test.go \
            src/snapshots/a.snap spec/spec_helper.rb tests/run.sh tests/a.sh.bak tests/out.txt";
        assert_roles(&paths, Some(Role::Support), support);

        let others = "src/latest.py contest.go Latest.java docs/spec/api.md tests/README.md \
            data/a.csv test.sh ideas/runs/1/test_a.py";
        assert_roles(&paths, None, others);
    }

    #[test]
    fn globs_replace_the_conventions() {
        let paths = TestPaths::new(&["qa/".to_owned(), "*.check".to_owned()], &[]);

        assert_roles(&paths, Some(Role::Test), "qa/a/b.sh a.check");
        assert_roles(&paths, None, "tests/a.sh a/a.check");
    }
}
