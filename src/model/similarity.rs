//! Decides whether two failures are the same thing going wrong again.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::stored::Check;
use crate::base::text;

/// Stands for a part that differs from one run to the next.
const VARYING: &str = "#";

static ABSOLUTE_PATH: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"(?<before>^|[\s"'`(\[=]|file://)(?<path>/[^\s"'`()\[\]:,;]+)"#));
static UUID_OR_WORD: LazyLock<Regex> =
    LazyLock::new(|| compile(r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\w+"));
/// Such as `#.#` or `# #`, which a longer duration has in place of a shorter one's `#`.
static VARYING_RUN: LazyLock<Regex> = LazyLock::new(|| compile(r"#(?:[ .,:]?#)+"));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Whether two messages differ at most in numbers, ids and temporary paths.
pub fn are_alike(one: &str, other: &str) -> bool {
    normalize(one) == normalize(other)
}

/// Whether `cause` quotes a title such as "Invoice 7". That number tells one item's failure from
/// another's, and is no detail of a run.
pub fn quotes_numbered_title(cause: &str, title: &str) -> bool {
    title.contains(char::is_numeric) && title.contains(char::is_alphabetic) && cause.contains(title)
}

/// A value that two failures of a check share if they are alike. `excerpt` has the failing lines.
pub fn check_fingerprint(check: &Check, excerpt: &str) -> String {
    // Tests that run in parallel fail in any order.
    let lines: BTreeSet<String> = excerpt.lines().map(normalize).collect();
    let parts = serde_json::json!([check.command, check.exit_status, lines]);
    text::digest(&[&parts.to_string()])
}

/// The check's fingerprint, and one for each test that failed. Two failures that share any of these
/// are alike, however the tests' messages differ.
pub fn check_fingerprints(check: &Check, excerpt: &str) -> BTreeSet<String> {
    let of_test = |name: &String| {
        let parts = serde_json::json!([check.command, name]);
        text::digest(&[&parts.to_string()])
    };
    let of_tests = check
        .failed_tests
        .iter()
        .map(|name| of_test(&normalize(name)));
    of_tests
        .chain([check_fingerprint(check, excerpt)])
        .collect()
}

fn normalize(message: &str) -> String {
    let message = ABSOLUTE_PATH.replace_all(message, |found: &Captures| {
        format!("{}{}", &found["before"], lasting_name(&found["path"]))
    });
    let message = UUID_OR_WORD.replace_all(&message, |found: &Captures| {
        let word = &found[0];
        if varies(word) { VARYING } else { word }.to_owned()
    });

    let words: Vec<_> = message.split_whitespace().collect();
    // A line that is padded to a fixed width has fewer of these when its numbers are longer.
    let line = words.join(" ");
    let line = line.trim_matches(['=', '-', '_', ' ']);
    VARYING_RUN.replace_all(line, VARYING).into_owned()
}

/// The name of the file at an absolute path, unless it looks temporary. The directory never lasts,
/// since each item has a checkout of its own.
fn lasting_name(path: &str) -> &str {
    let path = Path::new(path);
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else {
        return VARYING;
    };

    let is_temporary = path.parent().is_some_and(|dir| dir.ends_with("tmp"))
        || name.trim_start_matches('.').starts_with("tmp");
    // A checkout's own name has no extension.
    if is_temporary || path.extension().is_none() {
        VARYING
    } else {
        name
    }
}

/// Whether `word` is a number, with or without a unit, or an id. The digits of a name such as
/// `test_2` are part of that name.
fn varies(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_number = word.starts_with(|first: char| first.is_ascii_digit());
    let is_hash = word.len() >= 7
        && word
            .chars()
            .all(|one| one.is_ascii_hexdigit() || one == '-');
    is_number || is_hash || (word.len() >= 12 && digits >= 4)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_changes_with_each_run_hides_no_repeat() {
        for (one, other) in [
            (
                "1 failed, 40 passed in 1.11s",
                "2 failed, 39 passed in 1m 12.5s",
            ),
            ("=== 1 failed in 9.9s ====", "== 1 failed in 10.1s ==="),
            (
                "connect 127.0.0.1:4312 (pid 77)",
                "connect 127.0.0.1:50001 (pid 8)",
            ),
            ("you sent 149 input tokens", "you sent 1,203 input tokens"),
            (
                "cannot open /tmp/tmp.Xk3aQ/db",
                "cannot open /tmp/tmp.bbZuw/db",
            ),
            (
                "cannot open '/tmp/jxkqp.sock'",
                "cannot open '/tmp/aoeui.sock'",
            ),
            ("at /work/one/tests/a.py:12", "at /work/two/tests/a.py:14"),
            (
                r#""id":"req_011CSHoEeqs5C35K2""#,
                r#""id":"req_011CTa9x7PqLm42Zb""#,
            ),
            ("at fe12ab9", "at 0c1d2e3"),
            (
                "job abcdefab-abcd-4bcd-abcd-abcdefabcdef",
                "job f1234567-1234-4234-9234-123456789012",
            ),
        ] {
            assert!(are_alike(one, other), "{one}");
        }
    }

    #[test]
    fn different_names_are_different_failures() {
        for (one, other) in [
            ("cannot read data1.csv", "cannot read data2.csv"),
            ("FAILED test_case_11", "FAILED test_case_12"),
            ("at /tmp/x/tests/a.py:12", "at /tmp/x/tests/b.py:12"),
        ] {
            assert!(!are_alike(one, other), "{one}");
        }
    }

    #[test]
    fn checks_are_compared_by_all_their_failing_lines_in_any_order() {
        let check = Check {
            command: vec!["make".to_owned()],
            exit_status: Some(2),
            ..Check::default()
        };
        let of = |lines: &str| check_fingerprint(&check, &format!("{lines}\nmake: Error 1"));

        assert_eq!(
            of("not ok tides\nnot ok maps"),
            of("not ok maps\nnot ok tides")
        );
        assert_ne!(of("not ok tides"), of("not ok maps"));
    }
}
