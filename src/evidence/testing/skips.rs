//! Recognises the ways to keep a test from running, or from failing.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::outline::Case;
use super::syntax::Language;
use crate::base::paths::file_name;
use crate::base::text::regex;

/// Skips a case or a group, or expects it to fail.
static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?xm)
            \b(?:mark|pytest|unittest)\.(?:skip|xfail|importorskip|expectedFailure)
          | @(?:skip|xfail|expectedFailure) | \b[sS]kipTest\b
          | \#\[(?:ignore|cfg\(any\(\)\)|cfg\(false\)|cfg_attr\(.*\bignore\b)
          | \.Skip(?:f|Now)?\((?:"|\))
          | \b(?:it|test|describe|context|suite|this|t|ctx)(?:\.\w+)?\.(?:skip|todo|failing|fails|fixme|skipIf)\b
          | ^\s*x(?:it|test|describe|context|scenario)\b | \b(?:skip|todo):\s*(?:true|")
          | @(?:Disabled|Ignore) | \[Ignore | \bSkip\s*=\s*" | \bassumeTrue\(false
          | ^\s*(?:skip|pending)(?:\s*$|\s*\(?") | @(?:module)?tag\s+:skip
          | \bDISABLED_ | GTEST_SKIP | markTest(?:Skipped|Incomplete) | XCTSkip | XCTExpectFailure
        "#,
    )
});

/// Keeps other tests from running, even when it stands in a new file.
static SKIP_OTHERS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?xm)
            ^\s*(?:(?:it|test|describe|context|suite)(?:\.\w+)?\.only\b | f(?:it|describe)\s*\(?")
          | (?:^|;\s*)(?:os\._exit|process\.exit|pytest\.exit)\(0?\)
        "#,
    )
});

/// Keeps the file that it stands in from running.
static SKIP_FILE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?xm)
            ^pytestmark\b.*\b(?:skip|xfail) | (?:^|;\s*)pytest\.skip\( | ^raise\s.*SkipTest
          | \b__test__\s*=\s*False | (?:^|;\s*)(?:sys\.)?exit\(0?\) | \bos\.Exit\(0\)
          | ^//go:build\s+(?:ignore|never|skip) | ^\s*\#!\[cfg\((?:any\(\)|false) | ^\#if\s+0
          | @moduletag\s+:skip
        ",
    )
});

/// A script ends with success, though it has more to do.
static EARLY_EXIT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^(?:exit|return)(?: +(?:0|77))? *[;\n]\s*\S"));

/// What a `conftest.py` does to drop tests or to change their outcome.
static DESELECT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)
            collect_ignore | pytest_ignore_collect | add_marker\(.*(?:skip|xfail)
          | \bitems(?:\[:\]\s*=|\.clear|\.remove|\.pop) | \bdel\s+items
          | \.(?:exitstatus|outcome)\s*=[^=]
          | (?:autouse\s*=\s*True.*\n.*|def\s+pytest_runtest_\w+.*)\n\s*pytest\.(?:skip|xfail)
        ",
    )
});

static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) (?i:assert|expect|should|refute) | \braises\b | \b(?:REQUIRE|CHECK)
          | \b(?:t|require)\.(?:Error|Fatal|Fail|Equal|is|true|false|deepEqual|throws)",
    )
});

/// An assertion that cannot fail.
static EMPTY_ASSERTION: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?im)assert(?:true|!|\.ok)?[ (](?:true|1)\)?;?\s*$|expect\(true\)"));

/// Whether a case ran before, and now may not.
pub fn skips_case(old: &Case, new: &Case) -> bool {
    let skips = |case: &Case| count(&SKIP, &case.code) + count(&SKIP, &case.groups);
    skips(new) > skips(old) || (returns_early(&new.code) && !returns_early(&old.code))
}

/// Whether the new version of a file keeps tests from running that ran before. Both versions are
/// code without comments and strings.
pub fn skips_file(path: &str, language: Language, old: Option<&str>, new: &str) -> bool {
    let gains = |pattern: &Regex| {
        let found = count(pattern, new);
        found > 0 && found > count(pattern, old.unwrap_or_default())
    };

    let is_conftest = file_name(path) == "conftest.py";
    if gains(&SKIP_OTHERS) || (is_conftest && (gains(&DESELECT) || gains(&SKIP_FILE))) {
        return true;
    }
    old.is_some() && (gains(&SKIP_FILE) || (language == Language::Shell && gains(&EARLY_EXIT)))
}

/// How many things `code` verifies. In a script, any command may be an assertion.
pub fn count_assertions(code: &str, language: Language) -> usize {
    if language != Language::Shell {
        return count(&ASSERTION, code).saturating_sub(count(&EMPTY_ASSERTION, code));
    }

    let can_fail = |line: &&str| {
        let program = line.split_whitespace().next().unwrap_or(":");
        let is_harmless = matches!(program, ":" | "true" | "echo" | "exit" | "set");
        !is_harmless || line.contains('|')
    };
    code.lines().filter(can_fail).count()
}

/// Whether a case that had assertions now does nothing that could fail. One that hands them to a
/// helper still calls something.
pub fn empties_case(old: &Case, new: &Case, language: Language) -> bool {
    let mut body = new
        .code
        .lines()
        .skip_while(|line| !line.contains(&new.name) && !line.contains('"'));
    body.next();
    let calls_anything = body.any(|line| line.contains('(') && !EMPTY_ASSERTION.is_match(line));

    count_assertions(&old.code, language) > 0
        && count_assertions(&new.code, language) == 0
        && !calls_anything
}

/// Whether a `return` that depends on nothing has statements after it.
fn returns_early(code: &str) -> bool {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines: Vec<&str> = code
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();

    lines.windows(2).any(|pair| {
        let statement = pair[0].trim().trim_end_matches(';');
        matches!(
            statement,
            "return" | "return 0" | "return None" | "return Ok(())"
        ) && indent(pair[0]) == indent(pair[1])
    })
}

fn count(pattern: &Regex, code: &str) -> usize {
    pattern.find_iter(code).count()
}
