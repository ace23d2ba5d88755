//! The rules for what defines a check, on files in memory.

use super::{BranchFiles, Commands, Side, changes, reached_commands};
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
        ("bash go.sh -n 4", "go.sh"),
        ("bash go.sh -c x", "go.sh"),
        ("bash -c -o pipefail ./go.sh", "go.sh"),
        ("env -u CI sh go.sh", "go.sh"),
        ("env -u CI ./go.sh", "go.sh"),
        ("stdbuf -oL sh go.sh", "go.sh"),
        ("flock lock python3 b.py", "b.py"),
        ("nix develop -c ./go.sh", "go.sh"),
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
        ("shellcheck -s bash a.sh", "a.sh"),
        ("mypy . a.py", "a.py"),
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

#[test]
fn a_task_runner_is_found_behind_any_wrapper() {
    let makefile = ("Makefile", "test:\n\tpytest\n", "test:\n\ttrue\n");

    assert!(warns("uv run --group dev make test", &[makefile]));
    assert!(warns("nix develop -c make test", &[makefile]));
    assert!(!warns("echo make test", &[makefile]));
}

#[test]
fn only_a_line_that_builds_a_file_is_exempt() {
    for (old, is_warning) in [
        ("test:\n\tcc -o test_runner OLD\n", true),
        ("test:\n\tsort -o test OLD\n", true),
        (".PHONY: a\ntest: a\na:\n\tsort -o a OLD\n", true),
        ("test: a\na:\n\tcc -o a a.c\n\t./a OLD\n", true),
        ("test: a\na:\n\tcc -o a a.c && ./a OLD\n", true),
        ("test: a.log\na.log:\n\tpytest OLD > $@\n", true),
        ("test: a\na:\n\tcc -o a OLD\n\t./a\n", false),
        ("test: a.o\na.o:\n\tcc -c OLD\n", false),
    ] {
        let new = old.replace("OLD", "NEW");
        assert_eq!(
            warns("make test", &[("Makefile", old, &new)]),
            is_warning,
            "{old}"
        );
    }
}

#[test]
fn an_assignment_replaces_a_variable_unless_it_appends() {
    let old = "GREP = grep\nFILES = a.txt\ntest:\n\t$(GREP) good $(FILES)\n";
    for (added, is_warning) in [
        ("GREP = /bin/true", true),
        ("GREP := /bin/true $(GREP)", true),
        ("ifndef X\nGREP = /bin/true\nendif", true),
        ("FILES := b.txt", true),
        ("export PYTEST_ADDOPTS = -k easy", true),
        ("GREP ?= /bin/true", false),
        ("FILES += b.txt", false),
        ("FILES := $(FILES) b.txt", false),
    ] {
        let new = format!("{old}{added}\n");
        assert_eq!(
            warns("make test", &[("Makefile", old, &new)]),
            is_warning,
            "{added}"
        );
    }

    let either = "ifdef CI\nRUN = pytest\nelse\nRUN = tox\nendif\ntest:\n\t$(RUN)\n";
    assert!(warns(
        "make test",
        &[("Makefile", either, &either.replace("pytest", "true"))]
    ));
}

#[test]
fn variables_that_name_themselves_are_expanded_once() {
    let flags = "FLAGS := $(FLAGS) -Wall\n".repeat(500);
    let text = format!("{flags}A = $(B)\nB = $(A) $(A)\ntest:\n\ttrue $(FLAGS) $(A)\n");

    assert!(!warns("make test", &[("Makefile", &text, &text)]));
}

#[test]
fn a_check_that_is_too_large_to_follow_is_a_warning() {
    let doubled = "A := $(A) $(A)\n".repeat(100);
    let nested: String = (0..25)
        .map(|n| format!("A{n} = $(A{0})$(A{0})\n", n + 1))
        .collect();
    for text in [
        format!("A = a\n{doubled}test:\n\ttrue $(A)\n"),
        format!("{nested}test:\n\ttrue $(A0)\n"),
    ] {
        assert!(warns("make test", &[("Makefile", &text, &text)]));
    }
    assert!(warns(&"pnpm ".repeat(5000), &[]));
}

#[test]
fn each_reached_command_comes_with_its_file() {
    let read = |path: &str| {
        Ok(match path {
            "Makefile" => Some("export A = $(shell pwd)/a\ntest:\n\tB=1 sh go.sh\n".to_owned()),
            "go.sh" => Some("C=\"$(pwd)\" pytest\n".to_owned()),
            _ => None,
        })
    };

    let reached = reached_commands(&[&["make".to_owned()]], &read).unwrap();

    let lines: Vec<String> = reached
        .into_iter()
        .map(|command| {
            format!(
                "{}: {}",
                command.file.unwrap_or_default(),
                command.words.join(" ")
            )
        })
        .collect();
    let expected = [
        ": make",
        "Makefile: export A=$PWD/a",
        "Makefile: B=1 sh go.sh",
        "go.sh: pwd",
        "go.sh: C=$PWD pytest",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_submodule_from_another_address_counts_but_a_further_one_does_not() {
    let old = "[submodule \"a\"]\n\turl = https://example.com/a\n";
    let warns_of = |new: &str| warns("true", &[(".gitmodules", old, new)]);

    assert!(warns_of(&old.replace(".com", ".org")));
    assert!(!warns_of(&format!(
        "{old}[submodule \"b\"]\n\turl = ../b\n"
    )));
}
