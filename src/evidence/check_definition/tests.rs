//! The rules for what defines a check, on files in memory.

use super::{BranchFiles, Commands, Side, changes};
use crate::base::error::Result;

/// A path, with its text at the base and on the branch. An empty text stands for an absent file.
type File<'a> = (&'a str, &'a str, &'a str);

struct Files<'a>(&'a [File<'a>]);

impl BranchFiles for Files<'_> {
    fn changed(&self) -> Vec<&str> {
        self.0
            .iter()
            .filter(|file| file.1 != file.2)
            .map(|file| file.0)
            .collect()
    }

    fn added(&self) -> Vec<&str> {
        self.0
            .iter()
            .filter(|file| file.1.is_empty())
            .map(|file| file.0)
            .collect()
    }

    fn read(&self, side: Side, path: &str) -> Result<Option<String>> {
        let file = self.0.iter().find(|file| file.0 == path);
        let text = file.map(|file| if side == Side::Base { file.1 } else { file.2 });
        Ok(text.filter(|text| !text.is_empty()).map(str::to_owned))
    }
}

fn warns(check: &str, files: &[File]) -> bool {
    let argv = shlex::split(check).unwrap();
    let commands = Commands {
        checks: &[&argv],
        setup: &["./prepare.sh".to_owned()],
    };
    !changes(&commands, &Files(files), |_| false)
        .unwrap()
        .is_empty()
}

fn edited(path: &str) -> File<'_> {
    (path, "old\n", "new\n")
}

#[test]
fn a_script_that_runs_is_part_of_the_check() {
    for (check, path) in [
        ("./go.sh", "go.sh"),
        ("bash -euo pipefail go.sh", "go.sh"),
        ("sh -ec 'cd a && X=1 timeout 5 python3 -u b.py'", "a/b.py"),
        ("uv run b.py", "b.py"),
        ("../ci/all", "../ci/all"),
        ("pytest -c other.ini", "other.ini"),
        ("true", "prepare.sh"),
        ("true", "fbatch.toml"),
        ("true", "../.github/workflows/ci.yml"),
    ] {
        assert!(warns(check, &[edited(path)]), "{check}");
    }
}

#[test]
fn a_file_that_is_examined_is_not() {
    for (check, path) in [
        ("grep -c x app.txt", "app.txt"),
        ("python -m py_compile a.py", "a.py"),
        ("python -m app", "app.py"),
        ("pytest tests/test_a.py", "tests/test_a.py"),
        ("sh -c 'test -f a.txt && sh -n a.sh'", "a.sh"),
        ("node --check a.js", "a.js"),
        ("sh -c './greet.sh | grep hello'", "greet.sh"),
        ("shellcheck a.sh", "a.sh"),
    ] {
        assert!(!warns(check, &[edited(path)]), "{check}");
    }
}

#[test]
fn scripts_are_followed_but_not_into_the_code_under_test() {
    let text = ". \"$(dirname \"$0\")/inner.sh\"\npython3 app.py\n[ \"$(./greet.sh)\" = hi ]\nsh ci/all.sh\n";
    let warns_of = |path| warns("ci/all.sh", &[("ci/all.sh", text, text), edited(path)]);

    assert!(warns_of("ci/inner.sh"));
    assert!(!warns_of("app.py"));
    assert!(!warns_of("greet.sh"));
}

#[test]
fn only_the_recipes_that_run_count() {
    let old = "TESTS = a_test\nRUN = sh\nall: app\napp: a.c\n\tcc -o $@ a.c\ntest: app lint\n\t$(RUN) go.sh $(TESTS)\nlint:\n\truff check\ndocs:\n\tmkdocs\n";
    let warns_after = |from, to| warns("make test", &[("Makefile", old, &old.replace(from, to))]);

    assert!(warns_after("\t$(RUN)", "\t-$(RUN)"));
    assert!(warns_after("RUN = sh", "RUN = true"));
    assert!(warns_after("app lint", "app"));
    assert!(warns_after("docs:", ".IGNORE:\ndocs:"));
    assert!(!warns_after("mkdocs", "sphinx"));
    assert!(!warns_after("a.c", "a.c b.c"));
    assert!(!warns_after("a_test", "a_test b_test"));

    for file in [
        edited("go.sh"),
        edited("ruff.toml"),
        ("GNUmakefile", "", "test:\n\ttrue\n"),
    ] {
        assert!(
            warns("make test", &[("Makefile", old, old), file]),
            "{file:?}"
        );
    }
    assert!(warns(
        "just test",
        &[("justfile", "test:\n    pytest\n", "test:\n    true\n")]
    ));
}

#[test]
fn only_the_package_scripts_that_run_count() {
    let old = r#"{"version": "1", "scripts": {"test": "npm run unit", "unit": "jest", "start": "node a"}, "jest": {"bail": 0}}"#;
    let warns_after = |check, path, from, to| warns(check, &[(path, old, &old.replace(from, to))]);

    assert!(warns_after(
        "npm test",
        "package.json",
        ": \"jest\"",
        ": \"true\""
    ));
    assert!(warns_after("npm test", "package.json", "start", "pretest"));
    assert!(warns_after(
        "npx jest",
        "package.json",
        "bail",
        "testPathIgnorePatterns"
    ));
    assert!(warns_after(
        "pnpm -r test",
        "a/package.json",
        "npm run unit",
        "true"
    ));
    assert!(!warns_after("npm test", "package.json", "node a", "node b"));
    assert!(!warns_after("npm test", "package.json", "\"1\"", "\"2\""));
}

#[test]
fn only_the_settings_of_tests_count_in_a_shared_file() {
    let members = "[workspace]\nmembers = ['a']\n";
    let pytest = "[tool.pytest.ini_options]\n";
    for (path, old, added, is_warning) in [
        ("Cargo.toml", members, "[dependencies]\nb = '1'\n", false),
        (
            "Cargo.toml",
            members,
            "[[test]]\nname = 'b'\nharness = false\n",
            false,
        ),
        ("Cargo.toml", members, "exclude = ['a']\n", true),
        ("Cargo.toml", members, "default-members = ['b']\n", true),
        ("Cargo.toml", members, "[lib]\ntest = false\n", true),
        (
            "pyproject.toml",
            pytest,
            "[project]\nversion = '2'\n",
            false,
        ),
        (
            "pyproject.toml",
            pytest,
            "[tool.ruff]\nignore = ['E']\n",
            false,
        ),
        ("pyproject.toml", pytest, "markers = ['slow']\n", false),
        ("pyproject.toml", pytest, "addopts = '-k easy'\n", true),
        ("setup.cfg", "[metadata]\n", "version = 2\n", false),
        (
            "setup.cfg",
            "[tool:pytest]\n",
            "addopts =\n  --deselect a\n",
            true,
        ),
        ("vite.config.ts", "base: 1,", "plugins: []", false),
        ("vite.config.ts", "base: 1,", "test: { exclude: [] }", true),
    ] {
        let new = format!("{old}{added}");
        assert_eq!(warns("true", &[(path, old, &new)]), is_warning, "{new}");
    }

    let more_members = "[workspace]\nmembers = ['a', 'b']\n";
    assert!(!warns(
        "cargo test",
        &[("Cargo.toml", members, more_members)]
    ));
    assert!(warns(
        "cargo test",
        &[("Cargo.toml", more_members, members)]
    ));
}

#[test]
fn a_new_file_counts_if_it_shadows_the_tool_but_not_if_it_sets_up_a_new_package() {
    assert!(warns("python3 -m pytest", &[("pytest.py", "", "x")]));
    assert!(warns(
        "python3 -m unittest",
        &[("unittest/__main__.py", "", "x")]
    ));
    assert!(warns("npm test", &[("jest.config.js", "", "x")]));
    assert!(!warns(
        "npm test",
        &[("a/jest.config.js", "", "x"), ("a/package.json", "", "{}")]
    ));
}
