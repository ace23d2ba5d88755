//! A lesson reaches only its own item, until the person promotes it.

use serde_json::json;

use super::{agent, assert_has};
use crate::scenario::{Scenario, headings};

#[test]
fn a_lesson_reaches_later_attempts_and_retries_of_its_own_item_only() {
    let s = Scenario::new();
    let script = r#"case $FBATCH_TITLE in Kiln) echo '{"lessons": ["Preheat first"]}' > "$FBATCH_RESULT"; echo cold >&2; exit 1;; esac"#;
    s.configure(script, "attempts = 2", "")
        .inbox(headings(&["Kiln", "Glaze"]))
        .fbatch(&["run"], 1);
    s.fbatch(&["retry", "kiln"], 0);
    s.fbatch(&["run"], 1);
    let told = |title: &str| -> Vec<_> {
        let calls = s
            .started()
            .into_iter()
            .enumerate()
            .filter(|(_, started)| started == title);
        calls
            .map(|(call, _)| s.input(call).matches("Preheat first").count())
            .collect()
    };
    assert_eq!((told("Kiln"), told("Glaze")), (vec![0, 1, 1, 1], vec![0]));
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
