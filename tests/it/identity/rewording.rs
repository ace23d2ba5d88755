//! Changes that leave an item's meaning alone, and the same words in two sections.

use super::{agent, end_the_day};
use crate::scenario::{Scenario, until};

const WRITTEN: &str = "## Map\n\n* [ ] Long job\n  priority: 1\n\n  Do *not* touch the API.\n";
const FORMATTED: &str =
    "## Chart\n\n- [ ] Long job priority: 1\n\n  Do _not_ touch\n  the API. ^abc123\n";

/// Waits until the runner has recorded where an item stands.
fn until_seen(s: &Scenario) {
    until("the runner to see the change", || {
        s.read(".fbatch/ledger.jsonl").contains("\"seen\"")
    });
}

#[test]
fn a_running_agent_goes_on_through_a_formatter_and_a_renamed_section() {
    let s = Scenario::new();
    agent(&s, "hold go", "concurrency = 2");
    let mut run = s.inbox(WRITTEN).spawn(&["run"]);
    until("its start", || s.starts().len() == 1);
    let id = s.json(&["list"])["items"][0]["id"].clone();

    s.inbox(FORMATTED);
    until_seen(&s);
    assert_eq!(s.json(&["list"])["items"][0]["id"], id);
    s.release("go");

    assert_eq!(run.wait().status, Some(0));
    assert_eq!(s.started(), ["Long job"]);
    assert_eq!(s.completed(), ["Long job"]);
    assert!(!s.pending().contains("Long job"));

    for old_buffer in [WRITTEN, FORMATTED] {
        s.inbox(old_buffer).fbatch(&["run"], 0);
        assert_eq!(s.starts().len(), 1);
        assert!(!s.pending().contains("Long job"));
    }
}

#[test]
fn an_entry_that_waits_for_an_answer_keeps_its_question_and_its_new_comment() {
    let s = Scenario::new();
    let ask = r#"echo '{"questions": [{"question": "Which bank?"}]}' > "$FBATCH_RESULT""#;
    s.worker(&format!(r#"[ -e "$T/answered" ] || {ask}"#))
        .inbox(WRITTEN)
        .fbatch(&["run"], 3);

    s.inbox(format!("{FORMATTED}  <!-- ask Ann -->\n"))
        .fbatch(&["run"], 3);
    assert_eq!(s.starts().len(), 1);

    s.release("answered");
    s.fbatch(&["answer", "long-job", "--text", "The left"], 0);
    s.fbatch(&["run"], 0);
    assert_eq!((s.starts().len(), s.completed().len()), (2, 1));
    assert!(s.read("ideas/completed.md").contains("ask Ann"));
}

#[test]
fn commands_take_a_reformatted_entry_for_the_item_that_it_is() {
    let s = Scenario::new();
    s.worker("").inbox("- Tidy *up*\n").fbatch(&["run"], 0);
    end_the_day(&s);
    s.inbox("- Other\n").fbatch(&["run"], 0);
    end_the_day(&s);
    s.inbox("- Another\n- Tidy _up_\n").fbatch(&["run"], 3);
    let id = s.json(&["list"])["items"][0]["id"].clone();

    s.fbatch(&["retry", id.as_str().unwrap()], 0);
    s.fbatch(&["add", "Tidy *up*"], 0);

    assert_eq!(s.pending().matches("Tidy").count(), 1);
    assert_eq!(s.json(&["list"])["items"][0]["id"], id);
    s.fbatch(&["run"], 0);
    assert_eq!((s.starts().len(), s.pending().trim()), (4, ""));
}

#[test]
fn a_twin_runs_although_both_sections_are_renamed_while_the_first_runs() {
    let s = Scenario::new();
    let inbox = |first: &str, second: &str| format!("## {first}\n- Tidy\n\n## {second}\n- Tidy\n");
    s.configure("hold go", "concurrency = 1", "");
    let mut run = s.inbox(inbox("Map", "Tides")).spawn(&["run"]);
    until("the first", || s.starts().len() == 1);

    s.inbox(inbox("Chart", "Sea")).release("go");

    assert_eq!(run.wait().status, Some(0));
    assert_eq!((s.starts().len(), s.completed().len()), (2, 2));
}

#[test]
fn the_same_words_in_a_new_section_run_only_if_the_first_section_remains() {
    let s = Scenario::new();
    s.worker("").inbox("## Map\n- Tidy\n").fbatch(&["run"], 0);
    s.inbox(s.pending() + "\n## Tides\n- Tidy\n")
        .fbatch(&["run"], 0);
    assert_eq!(s.starts().len(), 2);

    let done = s.inbox("## Chart\n- Tidy\n").fbatch(&["run"], 3);

    assert!(done.stderr.contains("waits in the inbox"));
    assert_eq!((s.starts().len(), s.pending().contains("Tidy")), (2, true));
}

#[test]
fn a_design_may_be_renamed_and_then_reformatted_while_it_runs() {
    let s = Scenario::new();
    agent(&s, "hold go", "concurrency = 2");
    let mut run = s
        .write("designs/map.yaml", "next_action: draw it\n")
        .spawn(&["run"]);
    until("its start", || s.starts().len() == 1);

    let [old, new] = ["map", "chart"].map(|name| s.root.join(format!("designs/{name}.yaml")));
    std::fs::rename(old, new).unwrap();
    until_seen(&s);
    s.write("designs/chart.yaml", "next_action: 'draw it'\n")
        .release("go");

    assert_eq!(run.wait().status, Some(0));
    assert_eq!((s.starts().len(), s.completed().len()), (1, 1));
    assert_eq!(s.read("designs/chart.yaml"), "next_action: {}\n");
}

#[test]
fn a_queued_entry_keeps_its_options_when_a_formatter_joins_their_lines() {
    let s = Scenario::new();
    s.configure("hold go", "concurrency = 1", "")
        .inbox("- First\n  priority: 1\n- Last\n- Second\n  priority: 2\n");
    let mut run = s.spawn(&["run"]);
    until("the first", || s.starts().len() == 1);

    s.inbox("- First priority: 1\n- Last\n- Second priority: 2\n")
        .release("go");

    assert_eq!(run.wait().status, Some(0));
    assert_eq!(s.started(), ["First", "Second", "Last"]);
}
