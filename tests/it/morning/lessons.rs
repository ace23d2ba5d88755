//! A lesson reaches only its own item, until the user promotes it.

use serde_json::json;

use super::{agent, assert_has};
use crate::scenario::{Scenario, headings};

/// How often the input of each call for the item `title` holds `text`.
fn mentions_in_inputs(s: &Scenario, title: &str, text: &str) -> Vec<usize> {
    let mut counts = Vec::new();
    for (call, started) in s.started().into_iter().enumerate() {
        if started == title {
            counts.push(s.input(call).matches(text).count());
        }
    }
    counts
}

#[test]
fn a_lesson_reaches_later_attempts_and_retries_of_its_own_item_only() {
    let s = Scenario::new();
    let script = r#"case $FBATCH_TITLE in
        Kiln) echo '{"lessons": ["Preheat first"]}' > "$FBATCH_RESULT"; echo cold >&2; exit 1;;
        esac"#;
    s.configure(script, "attempts = 2", "")
        .inbox(headings(&["Kiln", "Glaze"]))
        .fbatch(&["run"], 1);
    s.fbatch(&["retry", "kiln"], 0);
    s.fbatch(&["run"], 1);

    assert_eq!(
        mentions_in_inputs(&s, "Kiln", "Preheat first"),
        [0, 1, 1, 1]
    );
    assert_eq!(mentions_in_inputs(&s, "Glaze", "Preheat first"), [0]);

    let lessons = s.run_file("lessons.md");
    assert_has(
        &lessons,
        &[
            "**Item:** Kiln\n",
            "**Trigger:** an attempt failed: exit status 1: cold",
            "**Fix:** Preheat first",
        ],
    );
    assert_eq!(lessons.matches("Preheat first").count(), 1);
}

#[test]
fn repeats_are_merged_and_only_promote_puts_one_into_every_prompt() {
    let s = Scenario::new();
    let learned = |lesson| json!({"finished": true, "lessons": [lesson]});
    agent(
        &s,
        &[
            learned("Quote in euros."),
            learned("quote in Euros"),
            json!({"finished": true}),
        ],
    );
    s.write("ideas/rules.md", "Be brief.")
        .inbox(headings(&["One", "Two"]))
        .fbatch(&["run"], 0);

    assert!(!s.read(s.trace.join("call.2")).contains("euros"));
    assert_has(&s.run_file("lessons.md"), &["**Items:** One; Two"]);
    assert_eq!(s.summary().matches("- [ ] Promote").count(), 1);

    let id = s.json(&["promote"])["lessons"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    s.tick("Promote", "");
    s.inbox(headings(&["Three"])).fbatch(&["run"], 0);
    assert_has(
        &s.read(s.trace.join("call.3")),
        &["Be brief.", "Quote in euros."],
    );
    assert_has(&s.summary(), &["now in [the rules](rules.md)"]);

    s.fbatch(&["promote", &id], 0);
    s.fbatch(&["promote", "nothing"], 1);
    assert_eq!(s.read("ideas/rules.md"), "Be brief.\n- Quote in euros.\n");
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_timeout_is_in_the_lessons_with_its_own_fix_and_not_twice_in_the_summary() {
    let s = Scenario::new();
    s.worker("hold never")
        .inbox("- Kiln\n  timeout: 1s\n")
        .fbatch(&["run"], 1);

    assert_has(
        &s.run_file("lessons.md"),
        &["and never passed", "**Fix:** split the item"],
    );
    assert_has(&s.summary(), &["has 1 lesson"]);
    assert!(!s.summary().contains("never passed"), "{}", s.summary());
}
