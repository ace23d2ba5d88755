//! Editable installs, in a real virtualenv.

use std::fs;

use super::{add_to_path, assert_tests_the_branch, assert_warns, run_both, warnings};
use crate::scenario::Scenario;

const GOOD: &str = "echo 'LEVEL = 2' > src/tide/level.py";
const BAD: &str = "echo 'LEVEL = (' > src/tide/level.py";
const CHECK: &str = r#"check = ["python3", "-c", "import tide.level"]"#;

/// Finds `tide` at a fixed place, as the finders of setuptools and hatch do.
const FINDER: &str = r#"import sys, importlib.util
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "tide":
            return importlib.util.spec_from_file_location(name, "ROOT/src/tide/__init__.py")
sys.meta_path.append(Finder)
"#;

/// A project with a virtualenv on `PATH`, which has these files among its packages.
fn project(installed: &[(&str, &str)]) -> Scenario {
    let mut s = Scenario::new();
    s.write("src/tide/__init__.py", "")
        .write("src/tide/level.py", "LEVEL = 1\n")
        .write(".gitignore", ".venv/\n__pycache__/\n_version.py\n*.so\n")
        .commit();

    let mut venv = s.command("/usr/bin/python3");
    assert!(
        venv.args(["-m", "venv", "--without-pip", ".venv"])
            .status()
            .unwrap()
            .success()
    );
    let version = fs::read_dir(s.root.join(".venv/lib"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    for (name, content) in installed {
        let path = version.path().join("site-packages").join(name);
        s.write(
            path.to_str().unwrap(),
            content.replace("ROOT", s.root.to_str().unwrap()),
        );
    }

    add_to_path(&mut s, ".venv/bin");
    s
}

fn with_path_install() -> Scenario {
    project(&[("tide.pth", "ROOT/src\n")])
}

#[test]
#[ignore = "needs Python"]
fn an_editable_install_imports_the_branch() {
    let finder = [
        ("tide.pth", "import __editable___tide\n"),
        ("__editable___tide.py", FINDER),
    ];

    for bad in [BAD, "rm src/tide/level.py", "rm -r src/tide"] {
        assert_tests_the_branch(&with_path_install(), GOOD, bad, CHECK);
        assert_tests_the_branch(&project(&finder), GOOD, bad, CHECK);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_virtualenv_may_be_named_by_path_and_keeps_its_generated_modules() {
    let s = with_path_install();
    s.write("src/tide/_version.py", "");
    let check = r#"check = [".venv/bin/python", "-c", "import tide.level, tide._version"]"#;

    assert_tests_the_branch(&s, GOOD, BAD, check);
}

#[test]
#[ignore = "needs Python"]
fn a_check_that_hides_the_redirection_is_doubted_unless_it_finds_the_branch_itself() {
    let isolated = r#"check = ["python3", "-I", "-c", "import tide.level"]"#;
    assert_warns(
        &with_path_install(),
        BAD,
        isolated,
        "with `-I`, Python can import `src`",
    );

    let own_path = r#"check = ["sh", "-c", "PYTHONPATH=src python3 -c 'import tide.level'"]"#;
    assert_tests_the_branch(&with_path_install(), GOOD, BAD, own_path);
    assert_warns(
        &with_path_install(),
        "rm -r src/tide",
        own_path,
        "`PYTHONPATH=src`",
    );
}

#[test]
#[ignore = "needs Python"]
fn an_installed_copy_is_doubted_once_the_branch_differs() {
    let s = project(&[
        ("tide/__init__.py", ""),
        ("tide/level.py", "LEVEL = 1\n"),
        (
            "tide-1.dist-info/RECORD",
            "tide/__init__.py,,\ntide/level.py,,\n",
        ),
        (
            "tide-1.dist-info/direct_url.json",
            r#"{"url": "file://ROOT", "dir_info": {}}"#,
        ),
    ]);

    assert_warns(&s, BAD, CHECK, "another version of `src/tide/level.py`");
}

#[test]
#[ignore = "needs Python"]
fn an_install_that_a_setup_repoints_is_restored_or_else_named() {
    for source in ["src", "only-in-the-worktree"] {
        let s = with_path_install();
        let pth = format!("{}/.venv/lib/*/site-packages/tide.pth", s.root.display());
        s.program("install", &format!("echo $PWD/{source} | tee {pth}"));
        let settings = "setup = [\"install\"]\ncheck = [\"true\"]";

        run_both(&s, GOOD, BAD, settings, 0);

        let mut python = s.command(s.root.join(".venv/bin/python"));
        let found = python
            .args(["-c", "import tide; print(tide.__file__)"])
            .output()
            .unwrap();
        let is_restored = found
            .stdout
            .starts_with(s.root.join("src").to_str().unwrap().as_bytes());
        assert_eq!(is_restored, source == "src");
        assert_eq!(
            warnings(&s, "good").contains("from a worktree"),
            !is_restored
        );
    }
}

#[test]
#[ignore = "needs Python"]
fn a_deleted_module_is_absent_as_it_would_be_in_a_new_clone() {
    let finder = [
        ("tide.pth", "import __editable___tide\n"),
        ("__editable___tide.py", FINDER),
    ];

    for (good, code) in [
        ("rm src/tide/level.py", "assert not find_spec('tide.level')"),
        ("rm -r src/tide", "assert not find_spec('tide')"),
        (
            "rm src/tide/__init__.py",
            "import tide.level; assert not tide.__file__",
        ),
    ] {
        let check =
            format!(r#"check = ["python3", "-c", "from importlib.util import find_spec; {code}"]"#);
        assert_tests_the_branch(&with_path_install(), good, GOOD, &check);
        assert_tests_the_branch(&project(&finder), good, GOOD, &check);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_project_may_have_a_colon_in_its_path() {
    let mut s = project(&[("tide.pth", "ROOT:2/src\n")]);
    let moved = format!("{}:2", s.root.display());
    fs::rename(&s.root, &moved).unwrap();
    s.root = moved.into();
    let check = r#"check = [".venv/bin/python", "-c", "import tide.level"]"#;

    assert_tests_the_branch(&s, GOOD, BAD, check);
}
