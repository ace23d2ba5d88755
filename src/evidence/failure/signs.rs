//! Recognises what one line of a tool's output says.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use regex_lite::Regex;

/// How much of a line's start decides what it is.
const MAX_READ_BYTES: usize = 400;

/// What a line says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// It names a test that failed.
    FailedTest,
    /// The same, from a runner that reports its tests in no fixed order.
    FailedParallelTest,
    /// It starts what a failed test printed, or names the test less well than another line will.
    TestOutput,
    /// The test above it failed only because its file or one of its subtests did.
    IndirectFailure,
    CompileError,
    /// The place in the source that the line above is about.
    SourceLocation,
    /// An interpreter could not import or parse a module.
    ImportError,
    /// An exception, a panic or a failed assertion.
    Exception,
    /// Any other line that calls itself an error.
    Error,
    /// A tool says that a command of its own failed.
    WrapperError,
    /// A test failed as it was expected to.
    ExpectedFailure,
    /// The totals of a run in which something failed.
    FailedTotals,
    /// The totals of a run in which nothing failed.
    PassedTotals,
    /// It names a test that passed or was skipped, and is never shown.
    PassedTest,
    /// It starts something other than a failure, such as a warning.
    Boundary,
    /// It tells the reader nothing.
    Noise,
}

use Sign::*;

/// Each rule has a text that the line must contain, which is quick to search for, and a pattern
/// for the start of the line without its indentation. The first rule that matches decides.
#[rustfmt::skip]
const RULES: &[(Sign, &str, &str)] = &[
    // TAP, and `node --test`.
    (ExpectedFailure, "not ok", r"not ok\b.*[^\\]#\s*(?i:todo|skip)"),
    (FailedTest, "not ok", r"not ok(?: |$)"),
    (FailedTest, "Bail out!", r"Bail out!"),
    (Boundary, "ok", r"ok(?:\s|$)"),
    (Boundary, "# Subtest", r"# Subtest"),
    (Boundary, "1..", r"1\.\.\d+$"),
    (FailedTotals, " fail ", r"[#ℹ] fail +[1-9]\d*$"),
    (PassedTotals, " fail ", r"[#ℹ] fail +0$"),
    (Noise, "duration_ms", r"(?:[#ℹ] )?duration_ms"),
    (Boundary, "ℹ ", r"ℹ \w+ \d+$"),
    (IndirectFailure, "subtestsFailed", r"failureType: 'subtestsFailed'"),
    (IndirectFailure, "'test failed'", r"(?:error: )?'test failed'"),
    (Noise, "failureType", r"failureType: "),
    (Boundary, "✖ ", r"✖ failing tests:"),
    (FailedTotals, "✖ ", r"✖ \d+ problems? "),
    (ExpectedFailure, "✖ ", r"✖ .* # (?:TODO|SKIP)"),
    (FailedTest, "✖ ", r"✖ .*\([\d.]+ms\)$"),
    (Noise, "node:", r"(?:# +)?(?:at .*node:|.*\(node:)\w[\w/]*:\d+"),
    (Noise, "node_modules", r"(?:at|❯) .*node_modules/"),
    (Noise, "Node.js v", r"(?:# )?Node\.js v\d"),
    // Cargo and nextest.
    (FailedParallelTest, "FAILED", r"(?:test .* \.\.\.|\S+ ---) FAILED$"),
    (FailedParallelTest, "s] ", r"(?:FAIL|TIMEOUT|SIG[A-Z]+|ABORT) \[ *[\d.]+s\] "),
    (TestOutput, " stdout ----", r"---- .* stdout ----$"),
    (PassedTest, " ... ", r".* \.\.\. (?:ok$|ignored|skipped|expected failure)"),
    (Boundary, "PASS", r"PASS(?:ED)?\b"),
    (Boundary, "failures:", r"failures:$"),
    (FailedTotals, "test result: ", r"test result: FAILED"),
    (PassedTotals, "test result: ", r"test result: ok"),
    (FailedTotals, "Summary [", r"Summary \[.* (?:failed|timed out)"),
    (Exception, "panicked at", r"thread '.*panicked at"),
    (Exception, "overflowed its stack", r"thread '"),
    (Noise, "RUST_BACKTRACE", r"note: .*RUST_BACKTRACE"),
    (Noise, "/rustc/", r"at /rustc/"),
    (Noise, "::", r"\d+: <?(?:core|std|__rustc)::"),
    (CompileError, "error[E", r"error\[E\d+\]"),
    (CompileError, "could not compile", r"error: could not compile"),
    (SourceLocation, "--> ", r"--> \S+:\d+"),
    (WrapperError, "error: ", r"error: (?:(?:doc)?test failed, to rerun|test run failed)"),
    (Error, "Diff in ", r"Diff in \S+:\d+"),
    // pytest and unittest.
    (FailedTest, "FAILED ", r"FAILED \S+::"),
    (FailedTest, "ERROR ", r"ERROR \S+\.py(?:::| - |$)"),
    (TestOutput, "FAILED", r"\S+::.* FAILED(?: +\[ *\d+%\])?$"),
    (TestOutput, "_ ", r"_+ (?:ERROR (?:collecting|at) .*|\S*[Tt]est.*) _+$"),
    (PassedTest, "::", r"\S+::.* (?:PASSED|XFAIL|XPASS|SKIPPED)\b"),
    (FailedTotals, " in ", r"=* ?(?:\d+ \w+, )*\d+ (?:failed|errors?)\b.* in [\d.]+s"),
    (PassedTotals, " passed", r"=* ?\d+ passed.* in [\d.]+s"),
    (Boundary, "===", r"===+(?: |$)"),
    (Boundary, "!!!", r"!!!+ "),
    (Noise, "-----", r"-{20,}$"),
    (FailedTest, "FAIL: ", r"FAIL: [^\d\s]"),
    (FailedTest, "ERROR: ", r"ERROR: \w+ \([\w.]+\)"),
    (FailedTotals, "FAILED (", r"FAILED \(\w+=\d"),
    (PassedTotals, "OK", r"OK(?: \(\w[\w ]*=\d.*)?$"),
    (Boundary, "Ran ", r"Ran \d+ tests? in "),
    // Go.
    (FailedTest, "--- FAIL", r"--- FAIL: "),
    (PassedTest, "--- ", r"--- (?:PASS|SKIP): "),
    (CompileError, " failed]", r"FAIL\s.*\[(?:build|setup) failed\]"),
    (FailedTotals, "FAIL\t", r"FAIL\t"),
    (CompileError, ".go:", r"(?:vet: )?\S+\.go:\d+:\d+: "),
    (Exception, "panic: ", r"panic: "),
    // Jest, Vitest and Mocha.
    (ExpectedFailure, "● Console", r"● Console$"),
    (Boundary, "● ", r"● (?:Validation|Deprecation) Warning"),
    (FailedTest, "● ", r"● "),
    (FailedTest, "FAIL ", r"FAIL  .* (?:>|\[) "),
    (WrapperError, "FAIL ", r"FAIL +\S+\.[cm]?[jt]sx?\b"),
    (TestOutput, "✕ ", r"✕ "),
    (TestOutput, "× ", r"× .* \d+ms$"),
    (PassedTest, "✓", r"✓"),
    (PassedTest, "✔", r"✔"),
    (Boundary, "⎯⎯", r"⎯⎯"),
    (FailedTotals, " failed", r"(?:Tests|Test Suites|Test Files):? +\d+ failed"),
    (PassedTotals, " passed", r"Tests:? +(?:\d+ \w+, )*\d+ passed"),
    (TestOutput, " failing", r"\d+ failing$"),
    // Plain scripts.
    (TestOutput, "FAIL", r"\[?FAIL(?:ED)?\]?:? +[^\d\s]"),
    // Compilers and linkers.
    (CompileError, "error TS", r"(?:.*[:-] )?error TS\d+"),
    (CompileError, "error", r"\S+(?::\d+(?::\d+)?|\(\d+,\d+\)): (?:fatal )?error[: \[]"),
    (CompileError, "undefined reference", r".*: undefined reference to "),
    (Boundary, "warning", r"(?:\S+:\d+: )?warning[:\[]"),
    // Interpreters. pytest puts `E` before an exception, and TAP `#`.
    (Exception, "JSON", r"(?:[E#] +)?SyntaxError\b"),
    (ImportError, "Error", r"(?:[E#] +)?(?:Import|ModuleNotFound|Syntax|Indentation|Tab)Error(?: \[\w+\])?: "),
    (ImportError, "Cannot find ", r"(?:# )?(?:(?:Error|error)[^:]*: .?)?Cannot find (?:module|package) "),
    (ImportError, "Failed to ", r"Error: Failed to (?:load url|resolve import)"),
    (ImportError, "Transform failed", r"Error: Transform failed"),
    (Exception, "E  ", r"E   +\S"),
    (Exception, "Error", r"(?:# |Uncaught )?[\w.]*Error(?: \[\w+\])?(?:: |$)"),
    (Exception, "Exception", r"Exception in thread |[\w.]*Exception(?:: |$)"),
    (Exception, "Assertion", r".*: Assertion .* failed"),
    (Exception, "Segmentation fault", r"(?:.*\d )?Segmentation fault"),
    // make, npm, pnpm and Yarn.
    (WrapperError, "*** ", r"g?make(?:\[\d+\])?: \*\*\* \["),
    (Error, "*** ", r"(?:g?make(?:\[\d+\])?|\S+:\d+): \*\*\* "),
    (Noise, "npm ", r"npm (?:error|ERR!)(?:$| A complete log)"),
    (Boundary, "npm ", r"npm (?:error|ERR!) (?:code|errno|syscall|path) "),
    (WrapperError, "npm ", r"npm (?:error|ERR!) "),
    (WrapperError, "ELIFECYCLE", r"\W*ELIFECYCLE"),
    (WrapperError, "ERR_PNPM_RECURSIVE", r"\W*ERR_PNPM"),
    (Error, "ERR_PNPM", r"\W*ERR_PNPM"),
    (WrapperError, "Command failed", r"error Command failed"),
    // Any program.
    (Error, "error", r"(?:[\w./-]+: )?(?:fatal )?error: |\d+:\d+ +error "),
    (Error, "ERROR", r"(?:[\d:.,TZ -]+ )?\[?ERROR\b(?:[^:]|: *[^\d\s])"),
    (Error, "FATAL", r"(?:[\d:.,TZ -]+ )?\[?FATAL\b"),
    (Error, "fatal: ", r"fatal: "),
    (Error, "not found", r"\S+: (?:line )?\d+: .*: (?:command )?not found$"),
];

/// What pnpm, Turborepo, `concurrently` and Docker put before each line of a command.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let task = r"\S+[ :](?:test|build|lint|check|typecheck|\w*install)[\w:-]*:";
    compile(&format!(r"^(?:{task}|\[[a-z\d@][\w@/.-]*\]|#\d+ [\d.]+) "))
});

static TEXTS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::new(RULES.iter().map(|(_, text, _)| text)).expect("the texts are few")
});

/// Each is compiled when it is first needed, since most output needs few of them.
static PATTERNS: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];

fn pattern(rule: usize) -> &'static Regex {
    PATTERNS[rule].get_or_init(|| compile(&format!("^(?:{})", RULES[rule].2)))
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// What `line` says, if it is of a known form.
pub fn recognise(line: &str) -> Option<Sign> {
    let line = line.trim_start();
    let line = &line[..line.floor_char_boundary(MAX_READ_BYTES)];

    let found = TEXTS.find_overlapping_iter(line);
    let mut rules: Vec<_> = found.map(|found| found.pattern().as_usize()).collect();
    if rules.is_empty() {
        return None;
    }
    rules.sort_unstable();
    rules.dedup();

    let first_match = |line: &str| {
        let rule = rules.iter().find(|&&rule| pattern(rule).is_match(line))?;
        Some(RULES[*rule].0)
    };
    first_match(line).or_else(|| {
        let prefix = PREFIX.find(line)?;
        first_match(line[prefix.end()..].trim_start())
    })
}

/// The file and line that rustc or Python names in `line`. A whole path is cut to its end, since
/// its start differs between checkouts.
pub fn source_location(line: &str) -> Option<String> {
    static LOCATION: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"(?:--> |File ")(.+?)(?::|", line )(\d+)"#));

    let found = LOCATION.captures(line)?;
    let path = &found[1];
    let start = match path.rmatch_indices('/').nth(1) {
        Some((slash, _)) if path.starts_with('/') => slash + 1,
        _ => 0,
    };
    Some(format!("{}:{}", &path[start..], &found[2]))
}

/// Removes what differs between two runs of one failure: times, progress and thread ids.
pub fn without_run_details(line: &str) -> String {
    static DETAILS: LazyLock<Regex> = LazyLock::new(|| {
        let time = r" \([\d.]+ ?m?s\)| \d+ms$| \[ *[\d.]+s\](?: \( *\d+/\d+\))?";
        compile(&format!(r"{time}| +\[ *\d+%\]$| \(\d+\)( panicked)"))
    });
    DETAILS.replace_all(line, "$1").into_owned()
}

/// The part of a line about a failed test that names it. pytest adds the test's message.
pub fn test_name(line: &str) -> String {
    let line = line.trim();
    let name = match line.split_once(" - ") {
        Some((name, _)) if name.contains("::") => name,
        _ => line,
    };
    without_run_details(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles_and_needs_some_text() {
        for (rule, (_, text, _)) in RULES.iter().enumerate() {
            assert!(!pattern(rule).is_match(""), "{text}");
        }
    }
}
