//! What a revision does to the sources, the archives and the job's folder.

use super::{FOLLOWS_NOTES, revise, with_answer};
use crate::morning::{ASKS, assert_has, end_the_day};
use crate::scenario::{Scenario, headings, until};

#[test]
fn the_archive_keeps_one_entry_whose_page_leads_to_each_revision() {
    let s = with_answer();
    let archive = s.read("ideas/completed.md");
    let answer = s.run_file("one/output.md");

    s.tick("Revise", "why?");
    s.fbatch(&["run"], 0);
    revise(&s, "and how?");
    assert_eq!(s.pending().trim(), "");
    s.fbatch(&["run"], 0);

    assert_eq!(s.read("ideas/completed.md"), archive);
    let page = s.run_file("one/output.md");
    assert!(page.starts_with(&answer));
    assert_has(&page, &["> why?", "> and how?", "(revision-2/output.md)"]);
    assert_eq!(page.matches("(revision-1/output.md)").count(), 1);
    assert_eq!(s.run_file("one/revision-1/output.md"), "did: why?\n");
    assert_eq!(s.git(&["status", "--porcelain", "ideas"]), "");
}

#[test]
fn what_has_completed_stays_done_when_a_revision_fails() {
    let s = with_answer();
    for note in ["break it", "break it again"] {
        revise(&s, note);
        s.fbatch(&["run"], 1);
    }
    assert_eq!(s.completed(), ["One"]);
    assert_eq!(s.failed(), ["One"]);

    s.inbox(headings(&["One"])).fbatch(&["run"], 0);

    assert_eq!(s.starts().len(), 3);
}

/// Runs an item on each of two more days, after which the history has only summaries of older jobs.
fn let_days_pass(s: &Scenario, first: usize) {
    for day in first..first + 2 {
        end_the_day(s);
        s.inbox(headings(&[&format!("Day {day}")]))
            .fbatch(&["run"], 0);
    }
}

#[test]
fn a_question_on_an_old_report_overwrites_none_of_its_files() {
    let s = Scenario::new();
    s.worker(FOLLOWS_NOTES);
    s.fbatch(&["add", "One", "--iterations", "2"], 0);
    s.fbatch(&["run"], 0);
    let read = |name: &str| s.read(s.runs()[0].join("one").join(name));
    let names = [
        "REPORT.md",
        "STATUS.json",
        "metadata.json",
        "iteration-1/metadata.json",
    ];
    let before = names.map(read);
    let_days_pass(&s, 1);

    revise(&s, "why?");
    s.fbatch(&["run"], 0);

    for (name, text) in names.into_iter().zip(before) {
        assert!(read(name).starts_with(&text), "{name}: {}", read(name));
    }
    assert_has(&read("metadata.revise-1.json"), &["did: why?"]);
}

#[test]
fn the_budget_of_an_old_item_still_counts_its_first_work() {
    let s = Scenario::new();
    let costly = r#"echo '{"cost_usd": 2}' > "$FBATCH_RESULT""#;
    s.configure(costly, "item_budget_usd = 4", "")
        .inbox(headings(&["One"]))
        .fbatch(&["run"], 0);
    let_days_pass(&s, 1);
    revise(&s, "why?");
    s.fbatch(&["run"], 0);

    let refused = s.fbatch(&["revise", "one", "--note", "and how?"], 1);

    assert_has(&refused.stderr, &["has spent its budget"]);
}

#[test]
fn a_question_on_an_old_answer_has_all_earlier_notes() {
    let s = with_answer();

    let_days_pass(&s, 1);
    revise(&s, "why?");
    s.fbatch(&["run"], 0);
    let_days_pass(&s, 3);
    revise(&s, "and how?");
    s.fbatch(&["run"], 0);

    assert_has(&s.input(6), &["One", "why?", "and how?"]);
    assert_has(&s.summary(), &["did: and how?"]);
    assert_has(
        &s.read(s.runs()[0].join("one/revision-2/output.md")),
        &["and how?"],
    );
    assert_eq!(s.completed().len(), 5);
    assert_eq!(s.git(&["status", "--porcelain", "ideas"]), "");
}

#[test]
fn work_that_is_queued_during_a_revision_runs_afterwards() {
    let design = "---\nnext_action: draw it\n---\n# One\n";
    let entry = "# One\n\nrepeat: true\n";

    for (path, text) in [("designs/one.md", design), ("ideas/pending.md", entry)] {
        let s = Scenario::new();
        s.worker("case $input in *more*) hold go;; esac")
            .write(path, text);
        s.fbatch(&["run"], 0);
        revise(&s, "more");
        let mut run = s.spawn(&["run"]);
        until("the revision", || s.starts().len() == 2);

        s.write(path, text).release("go");

        assert_eq!(run.wait().status, Some(0));
        assert_eq!(s.starts().len(), 3, "{path}");
        assert!(!s.input(2).contains("more"));
    }
}

#[test]
fn a_design_that_has_been_deleted_can_be_revised() {
    let s = Scenario::new();
    s.worker(FOLLOWS_NOTES)
        .write("designs/one.md", "---\nnext_action: draw it\n---\n# One\n")
        .fbatch(&["run"], 0);
    std::fs::remove_file(s.root.join("designs/one.md")).unwrap();

    revise(&s, "more");
    s.fbatch(&["run"], 0);

    assert_has(&s.input(1), &["draw it", "more"]);
}

#[test]
fn a_revision_does_not_vouch_for_the_files_that_the_first_work_left() {
    let s = Scenario::new();
    s.worker("case $input in *more*) echo done;; *) exit 1;; esac")
        .write("notes/a.md", "a\n")
        .commit();
    s.inbox("# One\n\neach: notes/*.md\n").fbatch(&["run"], 1);

    revise(&s, "more");
    s.fbatch(&["run"], 0);

    assert_has(
        &s.summary(),
        &["Needs you", "files are done was not checked"],
    );
}

#[test]
fn a_revision_may_ask_a_question() {
    let s = Scenario::new();
    s.worker(&format!("case $input in *store*) {ASKS};; esac"))
        .inbox(headings(&["One"]))
        .fbatch(&["run"], 0);
    revise(&s, "store it");
    s.fbatch(&["run"], 3);

    s.tick("SQLite", "");
    s.fbatch(&["run"], 0);

    assert_has(&s.input(2), &["store it", "Answer: SQLite"]);
    assert_eq!(s.completed(), ["One"]);
}

#[test]
fn the_note_of_a_cancelled_revision_counts_only_if_that_goes_on() {
    for (next_note, is_kept) in [("", true), ("this instead", false)] {
        let s = with_answer();
        revise(&s, "a slip");

        let cancelled = s.fbatch(&["cancel", "one"], 0);
        assert_has(&cancelled.stdout, &["Cancelled the revision of “One”"]);
        revise(&s, next_note);
        s.fbatch(&["run"], 0);

        assert_eq!(s.input(1).contains("a slip"), is_kept);
    }
}

#[test]
fn retry_takes_several_items_and_says_what_came_of_each() {
    let s = Scenario::new();
    s.worker("")
        .inbox(headings(&["One", "Two"]))
        .fbatch(&["run"], 0);
    s.inbox(headings(&["Waits"]));

    s.fbatch(&["retry", "one", "unknown"], 2);
    assert!(!s.pending().contains("One"));

    let done = s.fbatch(&["retry", "one", "waits", "two", "one", "--json"], 1);
    let printed: serde_json::Value = serde_json::from_str(&done.stdout).unwrap();
    let results = printed["results"].as_array().unwrap();
    let oks: Vec<_> = results.iter().map(|result| result["ok"] == true).collect();
    assert_eq!(oks, [true, false, true]);
    assert_has(&s.pending(), &["One", "Two"]);
}
