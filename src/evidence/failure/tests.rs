//! The scanner against the recorded output of real tools, in `fixtures/failures`.

use super::*;

macro_rules! recorded {
    ($name:literal) => {
        include_str!(concat!("../../../fixtures/failures/", $name, ".txt"))
    };
}

/// A tool's output, its headline, and a text that its excerpt must have.
type Case = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const OTHER_FAILURES: &[Case] = &[
    (recorded!("cargo-test"), "test tests::c_adds_prices ... FAILED", "left: 6"),
    (recorded!("cargo-test-quiet"), "tests::c_adds_prices --- FAILED", "left: 6"),
    (recorded!("cargo-nextest"), "FAIL shop tests::c_adds_prices", "left: 6"),
    (recorded!("cargo-fmt"), "Diff in /shop/src/lib.rs:5: - #[test] fn a_error_is_reported() {}", "Diff in"),
    (recorded!("pytest"), "FAILED tests/test_shop.py::test_adds_prices - assert 6 == 5", "where 6 = total(2, 3)"),
    (recorded!("pytest-quiet"), "FAILED tests/test_shop.py::test_adds_prices - assert 6 == 5", "where 6 = total(2, 3)"),
    (recorded!("pytest-verbose"), "FAILED tests/test_shop.py::test_adds_prices - assert 6 == 5", "where 6 = total(2, 3)"),
    (recorded!("pytest-many"), "FAILED tests/test_shop.py::test_even[0] - assert 0 < 0", "30 failed"),
    (recorded!("unittest"), "FAIL: test_adds_prices (test_shop.Shop.test_adds_prices)", "6 != 5"),
    (recorded!("python-crash"), "json.decoder.JSONDecodeError: Expecting property name enclosed in double quotes: line 1 column 2 (char 1)", "raw_decode"),
    (recorded!("go-test"), "--- FAIL: TestAddsPrices", "got 6, want 5"),
    (recorded!("go-test-verbose"), "--- FAIL: TestAddsPrices", "got 6, want 5"),
    (recorded!("go-panic"), "--- FAIL: TestFirst", "index out of range"),
    (recorded!("jest"), "● cart › adds prices", "Received: 6"),
    (recorded!("npm-test"), "● cart › adds prices", "Received: 6"),
    (recorded!("vitest"), "FAIL v/shop.test.js > cart > adds prices", "expected 6 to be 5"),
    (recorded!("mocha"), "1) cart adds prices", "6 !== 5"),
    (recorded!("node-test-tap"), "not ok 2 - adds prices", "6 !== 5"),
    (recorded!("node-test-spec"), "✖ adds prices", "6 !== 5"),
    (recorded!("pnpm-recursive"), "packages/cart test: not ok 2 - adds prices", "6 !== 5"),
    (recorded!("node-crash"), "TypeError: Cannot read properties of undefined (reading 'price')", "crash.js:1:36"),
    (recorded!("npm-workspace"), "TypeError: Cannot read properties of undefined (reading 'price')", "crash.js:1:36"),
    (recorded!("npm-missing-script"), "npm error Missing script: \"deploy\"", "npm run"),
    (recorded!("npm-ci"), "npm error The `npm ci` command can only install with an existing package-lock.json or", "npm-shrinkwrap.json"),
    (recorded!("make-assert"), "shop: shop.c:2: main: Assertion `2 * 3 == 5' failed.", "Aborted"),
];

#[rustfmt::skip]
const BUILD_FAILURES: &[Case] = &[
    (recorded!("cargo-build"), "error[E0308]: mismatched types (src/lib.rs:11)", "src/lib.rs:11:23"),
    (recorded!("cargo-clippy"), "error: unused variable: `unused` (src/lib.rs:1)", "src/lib.rs:1:43"),
    (recorded!("pytest-import"), "E ImportError: cannot import name 'tax' from 'shop' (/shop/shop.py)", "from shop import tax"),
    (recorded!("pytest-late-import"), "E ImportError: cannot import name 'tax' from 'shop' (/shop/shop.py)", "from shop import tax"),
    (recorded!("unittest-import"), "ImportError: cannot import name 'tax' from 'shop' (/shop/shop.py)", "ERROR: test_shop"),
    (recorded!("python-syntax"), "SyntaxError: '(' was never closed (shop/bad.py:1)", "bad.py"),
    (recorded!("go-build"), "./shop_test.go:3:30: undefined: Tax", "[build failed]"),
    (recorded!("jest-import"), "Cannot find module './tax' from 'j/import.test.js'", "failed to run"),
    (recorded!("vitest-import"), "Error: Cannot find module './tax' imported from '/shop/v/import.test.js'", "v/import.test.js:1:1"),
    (recorded!("node-test-import"), "# Error: Cannot find module './tax'", "not ok 1"),
    (recorded!("node-import"), "Error: Cannot find module './tax'", "import.test.js"),
    (recorded!("tsc"), "t/shop.ts(1,7): error TS2322: Type 'string' is not assignable to type 'number'.", "TS2304"),
    (recorded!("tsc-pretty"), "t/shop.ts:1:7 - error TS2322: Type 'string' is not assignable to type 'number'.", "const price"),
    (recorded!("make-gcc"), "shop.c:3:10: error: ‘price’ undeclared (first use in this function)", "return price;"),
    (recorded!("make-link"), "shop.c:(.text+0x5): undefined reference to `tax'", "undefined reference"),
];

fn no_secrets() -> Secrets {
    Secrets::from_variables(std::iter::empty())
}

/// Scans `output` in pieces that split its lines and characters.
fn scan_with(secrets: &Secrets, output: &str) -> Failure {
    let mut scanner = FailureScanner::new(secrets);
    for piece in output.as_bytes().chunks(37) {
        scanner.push_stdout(piece);
    }
    scanner.finish()
}

fn scan(output: &str) -> Failure {
    scan_with(&no_secrets(), output)
}

fn numbered(start: &str, count: usize) -> String {
    (1..=count)
        .map(|number| format!("{start} {number}\n"))
        .collect()
}

/// Checks each case as it was recorded, with CRLF, and in the middle of other output.
fn check(cases: &[Case], is_build_failure: bool) {
    let before = numbered("step", 100);
    let after = numbered("cleaning up", 100);

    for (output, headline, shown) in cases {
        let buried = format!("{before}{output}{after}");
        for output in [output.to_string(), output.replace('\n', "\r\n"), buried] {
            let failure = scan(&output);

            assert_eq!(failure.headline, *headline);
            assert_eq!(failure.is_build_failure, is_build_failure, "{headline}");
            assert!(failure.excerpt.contains(shown), "{}", failure.excerpt);
            assert!(failure.detail.contains(shown), "{}", failure.detail);
            assert!(failure.excerpt.lines().count() <= EXCERPT_LINES);
            assert!(failure.detail.lines().count() <= DETAIL_LINES);
        }
    }
}

#[test]
fn failed_tests_and_crashes_are_named() {
    check(OTHER_FAILURES, false);
}

#[test]
fn failures_to_compile_or_import_are_told_apart() {
    check(BUILD_FAILURES, true);
}

#[test]
fn an_expected_panic_is_not_the_failure() {
    let failure = scan(recorded!("cargo-test-nocapture"));

    assert!(failure.headline.contains("c_adds_prices") || failure.headline.contains("d_parses"));
    assert!(
        !failure.excerpt.contains("expected panic"),
        "{}",
        failure.excerpt
    );
}

#[test]
fn a_test_that_ran_outweighs_one_that_did_not_compile() {
    let failure = scan(concat!(recorded!("go-build"), recorded!("go-test")));

    assert!(!failure.is_build_failure);
    assert!(failure.detail.contains("undefined: Tax"));
}

#[test]
fn one_failing_line_is_found_among_many_that_pass() {
    let passing = numbered("ok - error FAILED", 2000);
    let skipped = "not ok 1 # TODO later\nnot ok 2 # skip no network\n";

    let failure = scan(&format!("{skipped}{passing}not ok 301 tides\n{passing}"));

    assert_eq!(failure.headline, "not ok 301 tides");
    assert_eq!(
        failure.excerpt,
        "not ok 301 tides\n…\nok - error FAILED 2000"
    );
}

#[test]
fn unknown_output_is_shown_by_its_last_lines() {
    let failure = scan(&numbered("step", 200));

    assert_eq!(failure.headline, "step 200");
    assert!(failure.excerpt.starts_with("step 189\n"));
    assert!(failure.detail.starts_with("step 121\n"));
    assert_eq!(scan(""), Failure::default());
}

#[test]
fn an_error_from_tests_that_passed_is_not_the_headline() {
    let failure = scan("ValueError: on purpose\nRan 3 tests in 0.1s\nOK\ncoverage is 70%\n");

    assert_eq!(failure.headline, "coverage is 70%");
}

#[test]
fn the_order_in_which_parallel_tests_end_does_not_change_the_headline() {
    let one = "FAIL [   0.116s] (1/2) shop a\nFAIL [   0.2s] (2/2) shop b\n";
    let other = "FAIL [   0.1s] (1/2) shop b\nFAIL [  10.3s] (2/2) shop a\n";

    assert_eq!(scan(one).headline, scan(other).headline);
}

#[test]
fn only_the_last_state_of_a_progress_line_is_shown() {
    assert_eq!(
        scan("10%\r50%\r100%\r\nno space\r").excerpt,
        "100%\nno space"
    );
    assert_eq!(scan("10%\rfatal: gone\r20%\n").headline, "fatal: gone");
}

#[test]
fn one_stream_does_not_break_into_the_lines_of_the_other() {
    let secrets = no_secrets();
    let mut scanner = FailureScanner::new(&secrets);

    scanner.push_stdout(b"--- FA");
    scanner.push_stderr(b"warning: slow\n");
    scanner.push_stdout(b"IL: TestTax (0.01s)\n");
    scanner.push_stderr(numbered("warning: slow", 100).as_bytes());
    scanner.push_stdout(b"    tax_test.go:5: got 6");

    let failure = scanner.finish();
    assert_eq!(failure.headline, "--- FAIL: TestTax");
    assert!(failure.excerpt.contains("got 6"));
}

#[test]
fn no_part_of_a_secret_survives_the_cutting_of_a_line() {
    let secret = "q7".repeat(400);
    let secrets = Secrets::from_variables([("TOKEN".to_owned(), secret.clone())].into_iter());

    for output in [
        format!("Error: {} {secret}", "a".repeat(280)),
        format!("Error: {}", secret.repeat(50)),
        format!("Error: {}{secret}", "\x1b[0m".repeat(1100)),
    ] {
        let failure = scan_with(&secrets, &output);
        assert!(!format!("{failure:?}").contains("q7"), "{failure:?}");
    }
}

#[test]
fn a_huge_line_is_cut() {
    let failure = scan(&format!("Error: {}\nbye\n", "é".repeat(100_000)));

    assert_eq!(failure.headline.chars().count(), MAX_HEADLINE_CHARS);
    assert!(failure.detail.len() < 1000);
}

#[test]
fn tests_that_passed_are_not_shown() {
    let failure = scan("test a ... ok\ntest b ... FAILED\ntest c ... ok\n");

    assert_eq!(failure.detail, "test b ... FAILED");
}

#[test]
fn pytest_names_the_file_of_a_syntax_error() {
    let failure = scan(
        "___ ERROR collecting tests/test_a.py ___\nE     File \"/w/shop/a.py\", line 3\n\
         E       def (\nE           ^\nE   SyntaxError: invalid syntax\n",
    );

    assert_eq!(
        failure.headline,
        "E SyntaxError: invalid syntax (shop/a.py:3)"
    );
}

#[test]
fn an_exception_that_is_called_error_is_no_compile_error() {
    let failure = scan("gettext.py:353: error\nFAILED tests/a.py::test_b - struct.error\n");

    assert_eq!(failure.headline, "FAILED tests/a.py::test_b - struct.error");
}

#[test]
fn failed_tests_are_named_without_their_messages_and_times() {
    let output = "FAILED t.py::test_b - assert 'xkqp' == 'bob'\n\
                  FAILED t.py::test_a[x]\n\
                  --- FAIL: TestTides (0.03s)\n\
                  not ok 3 - maps\n";
    assert_eq!(
        scan(output).failed_tests,
        [
            "--- FAIL: TestTides",
            "FAILED t.py::test_a[x]",
            "FAILED t.py::test_b",
            "not ok 3 - maps"
        ]
    );
}
