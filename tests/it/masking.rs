//! No path from a worker's output to the ledger or to git lets a secret through.

use crate::scenario::{Scenario, headings};
use crate::stand_in::{claude, has};

/// JSON escapes parts of it, and each of its words gives it away.
const SECRET: &str = r#"quince"medlar\sloe damson"#;
const WORDS: [&str; 4] = ["quince", "medlar", "sloe", "damson"];
const AS_JSON: &str = r#"json=$(printf %s "$API_TOKEN" | sed 's/["\\]/\\&/g'); "#;

fn with_secret(mut s: Scenario) -> Scenario {
    s.variables.push(("API_TOKEN".into(), SECRET.into()));
    s.inbox(headings(&["One"]));
    s
}

#[track_caller]
fn assert_masked(s: &Scenario) {
    let stored = s.git(&["log", "--all", "-p"]) + &s.read(".fbatch/ledger.jsonl");
    has(&stored, "masked API");
    for word in WORDS {
        assert!(!stored.contains(word), "{word} is in:\n{stored}");
    }
}

#[test]
fn a_secret_that_equals_a_word_of_the_ledger_fails_nothing_and_hides_no_other() {
    let mut s = with_secret(Scenario::new());
    s.variables.push(("AUTH_STATUS".into(), "succeeded".into()));
    s.worker(&format!(
        r#"{AS_JSON} printf '{{"summary": "%s", "%s": 1}}' "$json" "$json" |
        tee "$FBATCH_OUT/copy.json" > "$FBATCH_RESULT""#
    ));

    s.fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["One"]);
    assert_masked(&s);
}

#[test]
fn an_error_that_is_cut_within_a_secret_shows_none_of_it() {
    let s = with_secret(claude(&format!(
        r#"{AS_JSON} init; printf '{{"type":"result","subtype":"error_max_turns",'
        printf '"terminal_reason":"max_turns","errors":["%0380d %s"]}}\n' 0 "$json""#
    )));

    s.fbatch(&["run"], 1);
    assert_masked(&s);
}

#[test]
fn a_secret_that_colours_split_is_masked_in_the_answer_and_in_artifacts() {
    let s = with_secret(Scenario::new());
    s.worker(r#"printf '\033[31mqui\033[m%s\n' "${API_TOKEN#qui}" | tee "$FBATCH_OUT/found""#);

    s.fbatch(&["run"], 0);
    assert_masked(&s);
}

#[test]
fn what_a_failed_setup_leaves_is_masked() {
    let s = with_secret(Scenario::new());
    s.program(
        "prepare",
        r#"printf %s "$API_TOKEN" > "$FBATCH_OUT/setup.log"; exit 1"#,
    );
    s.configure("", "", "workspace = \"worktree\"\nsetup = [\"prepare\"]");
    s.commit();

    s.fbatch(&["run"], 3);
    s.fbatch(&["cancel", "one"], 0);
    s.fbatch(&["run"], 0);
    assert_masked(&s);
}

#[test]
#[ignore = "needs unshare -rm"]
fn a_file_that_cannot_be_masked_is_kept_out_of_git() {
    let s = with_secret(Scenario::new());
    // Even root cannot replace a file that is a mount point.
    s.worker(
        r#"file="$FBATCH_OUT/a [1].txt"; printf %s "$API_TOKEN" | tee "$file"
        /bin/mount --bind "$file" "$file""#,
    );

    let fbatch = env!("CARGO_BIN_EXE_fbatch");
    let ran = s
        .command("/usr/bin/unshare")
        .args(["-rm", fbatch, "run"])
        .output();
    assert!(ran.unwrap().status.success());
    assert_eq!(s.run_file("one/a [1].txt"), SECRET);
    assert_masked(&s);
}
