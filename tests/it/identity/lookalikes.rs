//! New work that looks like other work runs or waits, and its words are never lost.

use crate::scenario::{Scenario, until};
use crate::stand_in::has;

const PAIRS: [[&str; 2]; 4] = [
    ["Run git checkout main", "Run git checkout -- main"],
    ["Add a ➕ button", "Add a ➕ shortcut"],
    ["Delete logs like ^2024-01", "Delete logs like ^2025-07"],
    ["Pipe ls wc", "Pipe ls | wc"],
];

fn list(titles: &[&str]) -> String {
    titles
        .iter()
        .map(|title| format!("- [ ] {title}\n"))
        .collect()
}

#[test]
fn entries_that_differ_in_a_symbol_both_run_together_or_in_turn() {
    let [first, second] = [0, 1].map(|side| list(&PAIRS.map(|pair| pair[side])));
    for saves in [vec![format!("{first}{second}")], vec![first, second]] {
        let s = Scenario::new();
        s.worker("");
        for save in saves {
            s.inbox(save).fbatch(&["run"], 0);
        }
        assert_eq!((s.starts().len(), s.completed().len()), (8, 8));
    }
}

#[test]
fn what_is_added_to_a_running_entry_reaches_the_archive() {
    for (added, starts) in [
        ("\n\n[note]: https://example.com/keep", 2),
        ("\n\n[//]: # (keep this)", 2),
        (" <!-- keep this -->", 1),
        (" ^keep", 1),
    ] {
        let s = Scenario::new();
        let mut run = s
            .worker("hold go")
            .inbox("# Job\n\nDo it.\n")
            .spawn(&["run"]);
        until("its start", || s.starts().len() == 1);

        s.inbox(format!("# Job\n\nDo it.{added}\n")).release("go");

        assert_eq!(run.wait().status, Some(0));
        assert_eq!((s.starts().len(), s.pending().trim()), (starts, ""));
        has(&s.read("ideas/completed.md"), added);
    }
}

#[test]
fn retry_runs_an_entry_as_it_came_back() {
    let s = Scenario::new();
    s.worker("").inbox("- Find lines\n").fbatch(&["run"], 0);
    s.inbox("- Find lines ^import\n").fbatch(&["run"], 0);
    assert_eq!((s.starts().len(), s.pending().trim()), (1, ""));

    s.tick("Retry", "");
    s.fbatch(&["run"], 0);

    assert_eq!(s.started(), ["Find lines", "Find lines ^import"]);
}

#[test]
fn the_same_words_under_another_parent_heading_wait() {
    let s = Scenario::new();
    let inbox = |parent: &str| format!("# {parent}\n\n## Todo\n\n- [ ] Add tests\n");
    s.worker("").inbox(inbox("Client")).fbatch(&["run"], 0);

    s.inbox(inbox("Server")).fbatch(&["run"], 3);
    assert_eq!((s.starts().len(), s.pending()), (1, inbox("Server")));

    s.tick("Retry", "");
    s.fbatch(&["run"], 0);
    assert_eq!(s.starts().len(), 2);
    assert!(!s.pending().contains("Add tests"));
}

#[test]
fn a_copy_of_a_running_design_is_another_design() {
    let original = "---\nnext_action: implement\n---\n# Plan\n\nPort this folder.\n";
    for edited in [
        format!("{original}\nProgress.\n"),
        original.replace("implement", "{}"),
    ] {
        let s = Scenario::new();
        s.worker(r#"echo "${FBATCH_SOURCE##*/}" >> "$T/sources"; hold go"#);
        let mut run = s.write("designs/web.md", original).spawn(&["run"]);
        until("its start", || s.starts().len() == 1);

        s.write("designs/web.md", edited)
            .write("designs/api.md", original)
            .release("go");

        assert_eq!(run.wait().status, Some(0));
        assert_eq!(s.read(s.trace.join("sources")), "web.md\napi.md\n");
    }
}

#[test]
fn conflict_markers_do_not_withdraw_a_reformatted_entry() {
    let s = Scenario::new();
    s.worker("").fbatch(&["add", "Tidy *up*"], 0);
    let id = s.json(&["list"])["items"][0]["id"].clone();

    s.inbox("<<<<<<< ours\n# Tidy _up_\n=======\n# Sweep\n>>>>>>> theirs\n")
        .fbatch(&["run"], 1);
    assert!(!s.read(".fbatch/ledger.jsonl").contains("\"finished\""));

    s.inbox("# Tidy _up_\n");
    assert_eq!(s.json(&["list"])["items"][0]["id"], id);
}
