//! Secrets, conflict markers and very large files in a branch.

use crate::scenario::{Scenario, headings};
use crate::stand_in::has;

/// Shell code that sets `$token`, and defines `commit`.
const HELPERS: &str = r#"token=ghp_$(echo q7Lm2Zp9Rt4Vw8Yb3Nc6Kd1Hf5Gj0SaEuIoT)
commit() { git add -A; git commit -qm Step; }
"#;

/// Runs `script` as the worker of one item, and returns the warnings about its branch's contents.
fn warnings(s: &Scenario, script: &str, worker: &str) -> String {
    let worker = format!("\nworkspace = \"worktree\"\n{worker}");
    s.configure(
        &format!("{HELPERS}{script}"),
        "[disk]\nmax_artifact_mb = 1",
        &worker,
    );
    s.inbox(headings(&["One"])).spawn(&["run"]).wait();
    assert_eq!(s.completed(), ["One"]);

    let shown = s.json(&["show", "one"]);
    let mut messages = String::new();
    for evidence in shown["evidence"].as_array().into_iter().flatten() {
        if let Some("secret" | "conflict_markers" | "large_file") = evidence["kind"].as_str() {
            messages += evidence["message"].as_str().unwrap();
            messages += "\n";
        }
    }
    messages
}

#[test]
fn what_a_later_commit_removed_still_counts() {
    let script = r#"echo $token > leak.txt; head -c 2000000 /dev/zero > dump.bin
echo '<<<<<<< HEAD' > a.txt; commit
rm leak.txt dump.bin; echo resolved > a.txt"#;

    let warnings = warnings(&Scenario::new(), script, "");

    has(
        &warnings,
        "a GitHub token in `leak.txt` line 1 of its earlier commit",
    );
    has(&warnings, "`dump.bin` of its earlier commit");
    assert!(
        !warnings.contains("conflict") && !warnings.contains("ghp_"),
        "{warnings}"
    );
}

#[test]
fn attributes_and_renames_hide_nothing() {
    let s = Scenario::new();
    s.write(".gitattributes", "* -diff\n").commit();
    let script = r#"printf '<<<<<<< HEAD\n%s\n' $token > a.txt; commit; mv a.txt ':b c.txt'"#;

    let warnings = warnings(&s, script, "");

    has(&warnings, "a GitHub token in `:b c.txt` line 2\n");
    has(&warnings, "conflict markers in `:b c.txt` line 1\n");
}

#[test]
fn a_value_from_a_copied_file_is_found() {
    let s = Scenario::new();
    s.write(".gitignore", ".env\n").commit();
    s.write(".env", "UNITS=kilometres\nSHOP_KEY=tide-4711\n");
    let script = r#". ./.env; printf '%s\n' $UNITS $SHOP_KEY > config.txt"#;

    assert_eq!(
        warnings(&s, script, "copy = [\".env\"]"),
        "the branch adds what looks like a secret: \
         the value of `SHOP_KEY` from `.env` in `config.txt` line 2\n"
    );
}

#[test]
fn what_the_base_had_is_no_news() {
    let s = Scenario::new();
    s.write(
        "old.txt",
        format!("ghp_{}\n", "q7Lm2Zp9Rt4Vw8Yb3Nc6Kd1Hf5Gj0SaEuIoT"),
    );
    s.write("data.csv", "1,2\n".repeat(400_000));
    s.write("model.bin", vec![0; 2 << 20]).commit();
    let script = r#"echo "key: $token" > new.yml; echo 3,4 >> data.csv; mv model.bin moved.bin"#;

    assert_eq!(warnings(&s, script, ""), "");
}

#[test]
fn a_file_that_is_too_large_to_search_is_named() {
    let warnings = warnings(
        &Scenario::new(),
        "head -c 34000000 /dev/zero > dump.bin",
        "",
    );

    has(&warnings, "this went unread: `dump.bin`");
}
