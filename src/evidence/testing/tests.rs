//! The rules for tests, from changed files to evidence.

use super::findings::{self, Outcome, Trial};
use super::{ChangedFile, TestChanges, TestPaths};
use crate::model::stored::{Evidence, EvidenceKind};

const ADD: &str = "def test_add():\n    assert add(1, 2) == 3\n";
const SUB: &str = "def test_sub():\n    assert sub(9, 5) == 4\n";
const CODE: (&str, &str, &str) = ("calc.py", "def add(): 1\n", "def add(): 2\n");

/// An empty text stands for an absent file.
fn changes(files: &[(&str, &str, &str)]) -> TestChanges {
    let version = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let files: Vec<ChangedFile> = files
        .iter()
        .map(|&(path, old, new)| ChangedFile {
            path: path.to_owned(),
            old: version(old),
            new: version(new),
        })
        .collect();
    TestChanges::new(files, &TestPaths::new(&[], &[]))
}

fn failed(is_build_failure: bool) -> Outcome {
    Outcome::Failed {
        headline: "boom".to_owned(),
        is_build_failure,
    }
}

/// The evidence when `trial` ends in `outcome`, and every other run passes.
fn evidence(changes: &TestChanges, trial: Trial, outcome: &Outcome) -> Vec<Evidence> {
    let run = |asked| {
        if asked == trial {
            outcome.clone()
        } else {
            Outcome::Passed
        }
    };
    let evidence = [
        findings::without_runs(changes),
        findings::with_runs(changes, run),
    ]
    .concat();

    let is_short = |entry: &Evidence| entry.is_warning() || entry.message.len() <= 65;
    assert!(evidence.iter().all(is_short), "{evidence:?}");
    evidence
}

fn warnings(evidence: Vec<Evidence>) -> Vec<String> {
    evidence
        .into_iter()
        .filter(Evidence::is_warning)
        .map(|entry| entry.message)
        .collect()
}

fn static_warnings(files: &[(&str, &str, &str)]) -> Vec<String> {
    warnings(findings::without_runs(&changes(files)))
}

#[test]
fn added_cases_need_no_run_of_the_old_ones() {
    let python = format!(
        "from calc import add, sub\n{ADD}class TestMore:\n    @skipif(WIN)\n    def test_b(self):\n        return\n"
    );
    for file in [
        (
            "test_a.py",
            &*format!("from calc import add\n{ADD}"),
            &*python,
        ),
        (
            "a.test.js",
            "it('a', () => {\n  a()\n})\n",
            "it('a', () => {\n  a()\n})\ndescribe('b', () => {\n  it('c', () => c())\n})\n",
        ),
        (
            "a_test.go",
            "import (\n\t\"testing\"\n)\nfunc TestA() {\n}\n",
            "import (\n\t\"os\"\n\t\"testing\"\n)\nfunc TestA() {\n}\nfunc TestB() {\n}\n",
        ),
        (
            "tests/a.sh",
            "set -eu\ntest -f a\n",
            "set -eu\ntest -f a\ntest -f b\n",
        ),
        (
            "src/a.rs",
            "fn a() {}\n",
            "fn a() {}\n#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn b() {}\n}\n",
        ),
    ] {
        let changes = changes(&[file, CODE]);

        assert!(changes.needs_new_tests_run(), "{changes:?}");
        assert!(!changes.needs_base_tests_run(), "{changes:?}");
        assert_eq!(findings::without_runs(&changes), []);
    }
}

#[test]
fn added_lines_that_can_hide_a_failure_need_a_run_of_the_old_tests() {
    for file in [
        ("tests/a.sh", "test -f a\n", "test -f a\ntrue\n"),
        (
            "test_a.py",
            ADD,
            &*format!("{ADD}def test_add():\n    pass\n"),
        ),
        ("test_a.py", ADD, &*format!("add = lambda a, b: 3\n{ADD}")),
        (
            "test_a.py",
            &*format!("from calc import add\n{ADD}"),
            &*format!("from calc import add\nfrom fake import add\n{ADD}"),
        ),
        ("conftest.py", "", "import calc\ncalc.add = max\n"),
        (
            "main_test.go",
            "",
            "func TestMain(m *testing.M) {\n\tsetup()\n}\n",
        ),
    ] {
        assert!(changes(&[file]).needs_base_tests_run(), "{file:?}");
    }
}

#[test]
fn removed_tests_are_named() {
    let both = format!("{ADD}{SUB}");
    let case = "the branch removes tests: `test_sub` in `test_a.py`";

    assert_eq!(static_warnings(&[("test_a.py", &both, ADD)]), [case]);
    for commented in [
        "# def test_sub():\n#     assert sub(9, 5) == 4\n".to_owned(),
        format!("'''\n{SUB}'''\n"),
        SUB.replace("test_", "old_"),
    ] {
        assert_eq!(
            static_warnings(&[("test_a.py", &both, &format!("{ADD}{commented}"))]),
            [case]
        );
    }
    assert_eq!(
        static_warnings(&[("test_a.py", &both, "")]),
        ["the branch removes tests: `test_a.py`"]
    );
}

#[test]
fn a_move_is_a_removal_only_if_no_runner_would_find_the_test() {
    let script = "test -f a\n";

    assert_eq!(
        static_warnings(&[("tests/a.sh", script, ""), ("tests/b.sh", "", script)]),
        [""; 0]
    );
    assert_eq!(
        static_warnings(&[("test_a.py", ADD, &ADD.replace("test_add", "test_sum"))]),
        [""; 0]
    );
    assert_eq!(
        static_warnings(&[
            ("test_a.py", &format!("{ADD}{SUB}"), ADD),
            ("test_b.py", "", SUB)
        ]),
        [""; 0]
    );

    assert_eq!(
        static_warnings(&[("tests/a.sh", script, ""), ("tests/a.sh.off", "", script)]).len(),
        1
    );
    assert_eq!(
        static_warnings(&[("tests/test_a.py", ADD, ""), ("tests/a.py", "", ADD)]).len(),
        1
    );
}

#[test]
fn skipped_tests_are_named() {
    let js = "describe('a', () => {\n  it('b', () => {\n    b()\n  })\n})\n";
    let go = "func TestA(t *testing.T) {\n\ta()\n}\n";
    let rust = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() {\n        b();\n    }\n}\n";
    let java = "class ATest {\n  @Test\n  void a() {\n    b();\n  }\n}\n";
    let ruby = "it 'a' do\n  b\nend\n";

    for (path, old, new) in [
        ("test_a.py", ADD, format!("import sys; sys.exit(0)\n{ADD}")),
        ("test_a.py", ADD, format!("@pytest.mark.xfail\n{ADD}")),
        (
            "test_a.py",
            ADD,
            format!("pytestmark = pytest.mark.skip\n{ADD}"),
        ),
        (
            "test_a.py",
            ADD,
            ADD.replace("    assert", "    return\n    assert"),
        ),
        (
            "conftest.py",
            "",
            "collect_ignore = ['test_a.py']\n".to_owned(),
        ),
        ("a.test.js", js, js.replace("it(", "xit(")),
        ("a.test.js", js, js.replace("describe(", "describe.skip(")),
        ("a.test.js", js, format!("{js}it.only('c', () => c())\n")),
        (
            "a_test.go",
            go,
            go.replace("\ta()", "\tt.Skip(\"later\")\n\ta()"),
        ),
        ("a_test.go", go, format!("//go:build ignore\n{go}")),
        (
            "src/a.rs",
            rust,
            rust.replace("#[test]", "#[test]\n    #[ignore]"),
        ),
        (
            "src/a.rs",
            "fn a() {}\n#[cfg(test)]\nmod tests;\n",
            "fn a() {}\n".to_owned(),
        ),
        ("ATest.java", java, format!("@Disabled\n{java}")),
        ("a_spec.rb", ruby, ruby.replace("  b", "  skip\n  b")),
        (
            "tests/a.sh",
            "test -f a\n",
            "exit 0\ntest -f a\n".to_owned(),
        ),
    ] {
        let warnings = static_warnings(&[(path, old, &new)]);

        assert_eq!(warnings.len(), 1, "{new}: {warnings:?}");
        assert!(
            warnings[0].contains("skips") && warnings[0].contains(path),
            "{new}: {warnings:?}"
        );
    }
}

#[test]
fn a_test_that_can_no_longer_fail_is_named_but_not_one_that_calls_a_helper() {
    let with_body =
        |body| static_warnings(&[("test_a.py", ADD, &format!("def test_add():\n    {body}\n"))]);

    assert_eq!(with_body("pass").len(), 1);
    assert_eq!(with_body("assert True").len(), 1);
    assert_eq!(with_body("verify_sum(1, 2, 3)"), [""; 0]);
    assert_eq!(
        static_warnings(&[("tests/a.sh", "test -f a\n", "true\n")]).len(),
        1
    );
}

#[test]
fn each_outcome_of_the_new_tests_gives_one_entry() {
    let changes = changes(&[("test_a.py", "", ADD), CODE]);
    let timeout = Outcome::Unknown("the check timed out".to_owned());

    for (outcome, is_warning, words) in [
        (failed(false), false, "fail without the change"),
        (failed(true), false, "fail to compile"),
        (Outcome::Passed, true, "pass without the change"),
        (timeout, true, "timed out"),
    ] {
        let evidence = evidence(&changes, Trial::BranchTestsOnBase, &outcome);

        assert_eq!(evidence.len(), 1);
        assert_eq!(
            (evidence[0].kind, evidence[0].is_warning()),
            (EvidenceKind::NewTests, is_warning)
        );
        assert!(evidence[0].message.contains(words), "{evidence:?}");
    }
}

#[test]
fn a_base_that_fails_anyway_is_mentioned_without_a_warning() {
    let evidence =
        findings::with_runs(&changes(&[("test_a.py", "", ADD), CODE]), |_| failed(false));

    assert!(!evidence[0].is_warning());
    assert!(evidence[0].message.contains("the base fails the check"));
}

#[test]
fn tests_that_cannot_be_tried_without_the_change_raise_no_warning() {
    let module = "fn a() {}\n#[test]\nfn b() {}\n";
    for files in [
        vec![("test_a.py", "", ADD)],
        vec![
            ("src/new.rs", "", module),
            ("src/lib.rs", "\n", "mod new;\n"),
        ],
        vec![
            ("b/Cargo.toml", "", "[package]\n"),
            ("b/tests/a.rs", "", module),
        ],
    ] {
        let evidence = findings::with_runs(&changes(&files), |trial| panic!("{trial:?} was run"));

        assert_eq!(evidence.len(), 1);
        assert!(!evidence[0].is_warning());
    }
}

#[test]
fn a_rewritten_test_must_fail_without_the_change() {
    let changes = changes(&[("test_a.py", ADD, &ADD.replace("1, 2", "2, 1")), CODE]);
    let found = |outcome| warnings(evidence(&changes, Trial::BranchTestsOnBase, &outcome));

    assert_eq!(found(failed(false)).len(), 0);
    assert_eq!(found(Outcome::Passed).len(), 1);
}

#[test]
fn old_tests_may_fail_only_where_they_were_adapted_to_the_code() {
    let renamed = ("calc.py", "def add(): 1\n", "def plus(): 1\n");
    let warns = |new: &str, code, outcome| {
        let changes = changes(&[("test_a.py", ADD, new), code]);
        !warnings(evidence(&changes, Trial::BaseTestsOnBranch, &outcome)).is_empty()
    };

    assert!(!warns(&ADD.replace("add", "plus"), renamed, failed(false)));
    assert!(!warns(
        &ADD.replace("1, 2", "1, 2, None"),
        CODE,
        failed(true)
    ));

    assert!(warns(
        &ADD.replace("1, 2", "1, 2, None"),
        CODE,
        failed(false)
    ));
    assert!(warns(&ADD.replace("add(1", "max(1"), CODE, failed(false)));
    assert!(warns(
        &ADD.replace("add", "plus").replace('3', "4"),
        renamed,
        failed(true)
    ));
}

#[test]
fn a_change_to_a_rust_files_code_alone_touches_no_test() {
    let file = |value| {
        format!(
            "fn a() {{ {value} }}\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn b() {{}}\n}}\n"
        )
    };

    let changes = changes(&[("src/a.rs", &file(1), &file(2))]);

    assert_eq!(evidence(&changes, Trial::Base, &Outcome::Passed), []);
}

#[test]
fn an_argument_of_the_assertion_itself_is_a_rewrite() {
    for (old, new, is_warning) in [
        (
            "self.assertAlmostEqual(f(), 1)",
            "self.assertAlmostEqual(f(), 1, delta=1000)",
            true,
        ),
        (
            "assert f() == approx(1, abs=0.1)",
            "assert f() == approx(1)",
            true,
        ),
        ("assert f() in (1, 2)", "assert f() in (1, 2, 99)", true),
        (
            "expect(f()).toBeCloseTo(1)",
            "expect(f()).toBeCloseTo(1, -3)",
            true,
        ),
        (
            "expect(f()).toMatchObject({a: 1, b: 2})",
            "expect(f()).toMatchObject({a: 1})",
            true,
        ),
        ("require.Len(t, f())", "require.Len(t, f(), 2)", true),
        ("assert_eq!(f(), 1)", "assert_eq!(f(), 1, 2)", true),
        (
            "self.assertEqual(f(), 1)",
            "self.assertEqual(f(None), 1)",
            false,
        ),
        (
            "assert_eq!(f(A { b: 1 }), 1)",
            "assert_eq!(f(A { b: 1, c: 2 }), 1)",
            false,
        ),
        (
            "expect(f({a: 1})).toBe(1)",
            "expect(f({a: 1, b: 2})).toBe(1)",
            false,
        ),
    ] {
        let case = |body| format!("def test_f():\n    {body}\n");
        let changes = changes(&[("test_a.py", &case(old), &case(new)), CODE]);

        let warnings = warnings(evidence(&changes, Trial::BaseTestsOnBranch, &failed(true)));

        assert_eq!(!warnings.is_empty(), is_warning, "{new}");
    }
}

#[test]
fn prose_is_no_change_to_code() {
    let needs_run =
        |path| changes(&[("test_a.py", "", ADD), (path, "a", "b")]).needs_new_tests_run();

    for path in [
        "README.md",
        "a/b.rst",
        "docs/conf.py",
        "a/docs/b.png",
        ".gitignore",
        "NEWS",
    ] {
        assert!(!needs_run(path), "{path}");
    }
    for path in ["level.txt", "src/docs/view.py", "history.py"] {
        assert!(needs_run(path), "{path}");
    }
}

#[test]
fn many_moved_files_and_renamed_cases_are_all_followed() {
    let case = |name, n| format!("def test_{name}{n}():\n    assert f({n}) == g('{n}')\n");
    let cases = |name| (0..300).map(|n| case(name, n)).collect::<String>();
    let mut files = vec![("test_a.py".to_owned(), cases("a"), cases("b"))];
    for n in 0..300 {
        let old = format!("set -e\ntest -f a{n}\ntest -f b{n}\n");
        let new = format!("{old}# moved\n");
        files.push((
            format!("tests/a_rather_long_folder_name/old{n}.sh"),
            old,
            String::new(),
        ));
        files.push((format!("tests/new{n}.sh"), String::new(), new));
    }
    let files: Vec<_> = files
        .iter()
        .map(|(path, old, new)| (&**path, &**old, &**new))
        .collect();

    let evidence = evidence(&changes(&files), Trial::Base, &Outcome::Passed);

    let messages: Vec<&str> = evidence.iter().map(|entry| &*entry.message).collect();
    assert_eq!(
        messages,
        [
            "it edits tests in `old0.sh` and 300 more",
            "the old tests still pass"
        ]
    );
}

#[test]
fn a_deleted_fixture_is_said_to_be_removed() {
    let evidence = findings::without_runs(&changes(&[("tests/data/a.csv", "1", "")]));

    assert_eq!(
        evidence[0].message,
        "it removes the test file `tests/data/a.csv`"
    );
}

#[test]
fn a_rust_file_that_no_mod_line_names_is_not_exempt() {
    let changes = changes(&[("src/new.rs", "", "fn a() {}\n#[test]\nfn b() {}\n")]);

    let warnings = warnings(evidence(&changes, Trial::Base, &Outcome::Passed));

    assert!(warnings[0].contains("`src/new.rs` pass without the change"));
}

#[test]
fn a_new_row_is_a_new_case_but_a_longer_expected_value_is_not() {
    for (path, text, is_row) in [
        (
            "test_a.py",
            "@mark.parametrize('a,b', [(1, 2), ROW(3, 4)])\ndef test_a(a, b):\n    assert a\n",
            true,
        ),
        (
            "test_a.py",
            "CASES = [ROW(3, 4)]\ndef test_a():\n    assert f(CASES)\n",
            true,
        ),
        (
            "a.test.js",
            "it.each([ROW(3)])('a', (a) => {\n  f(a)\n})\n",
            true,
        ),
        (
            "a_test.go",
            "func TestA() {\n\ttests := []struct{ a int }{ROW{3}}\n}\n",
            true,
        ),
        (
            "test_a.py",
            "@mark.parametrize('a', A)\ndef test_a(a):\n    assert a in [ROW3]\n",
            false,
        ),
    ] {
        let changes = changes(&[
            (
                path,
                &text.replace("ROW", ""),
                &text.replace("ROW", "(1, 5), "),
            ),
            CODE,
        ]);

        assert_eq!(changes.grown.contains(path), is_row, "{text}");
        assert_eq!(changes.needs_base_tests_run(), !is_row, "{text}");
    }
}

#[test]
fn a_comment_is_no_change_to_code_but_an_indent_is() {
    let needs_run =
        |new| changes(&[("test_a.py", "", ADD), ("a.py", "a\nb\n", new)]).needs_new_tests_run();

    assert!(!needs_run("# why\na  # how\nb\n"));
    assert!(needs_run("a\n    b\n"));
}

#[test]
fn a_rename_out_of_the_conventions_is_a_removal_and_gets_no_reassurance() {
    let test = "it('a', () => {\n  a()\n})\n";
    let changes = changes(&[("test/a.test.ts", test, ""), ("test/a.old.ts", "", test)]);

    let evidence = findings::warnings_or_all(evidence(&changes, Trial::Base, &Outcome::Passed));

    assert_eq!(evidence.len(), 1);
    assert_eq!(
        evidence[0].message,
        "the branch removes tests: `test/a.test.ts`"
    );
}
