//! Which files are called conflict copies, and what is said to be only in them.

use crate::scenario::{Scenario, headings};

const SYNC_MARK: &str = "sync-conflict-20260101-010101-ABCDEFG";

fn status(s: &Scenario) -> String {
    s.fbatch(&["status"], 0).stdout
}

#[test]
fn a_file_with_an_uncertain_name_is_a_copy_only_if_it_shares_content() {
    let s = Scenario::new();
    s.worker("true");
    s.inbox(headings(&["First"])).fbatch(&["run"], 0);
    s.write("ideas/pending-Someday.md", headings(&["Later"]));
    s.write("ideas/completed-Q1.md", "My own list\n");
    s.write("ideas/summary-Notes.md", "## Completed\n\nMy own notes\n");

    let page = status(&s);
    assert!(!page.contains("conflict copy"), "{page}");

    s.write("ideas/completed-LAPTOP.md", s.read("ideas/completed.md"));
    let page = status(&s);
    assert!(
        page.contains("completed-LAPTOP.md is a conflict copy"),
        "{page}"
    );
    assert!(!page.contains("Only it holds"), "{page}");
}

#[test]
fn work_that_only_a_copy_of_the_archive_holds_is_named_and_does_not_run_again() {
    let laptop = Scenario::new();
    laptop.worker("true");
    laptop
        .inbox(headings(&["Shared", "Laptop job"]))
        .fbatch(&["run"], 0);

    let s = Scenario::new();
    s.worker("true");
    s.inbox(headings(&["Shared"])).fbatch(&["run"], 0);
    let copy = format!("ideas/completed.{SYNC_MARK}.md");
    s.write(&copy, laptop.read("ideas/completed.md"));
    let page = status(&s);
    assert!(page.contains("Only it holds “Laptop job”."), "{page}");

    s.inbox(headings(&["Laptop job", "New"]))
        .spawn(&["run"])
        .wait();

    assert_eq!(s.started(), ["Shared", "New"]);
}

#[test]
fn an_entry_that_a_formatter_has_changed_is_not_only_in_the_copy() {
    let s = Scenario::new();
    s.worker("true");
    s.inbox("- [ ] Ran _once_\n").fbatch(&["run"], 0);
    s.inbox("- [ ] Fix the _slow_ test\n");
    s.write(
        &format!("ideas/pending.{SYNC_MARK}.md"),
        "* [ ] Ran *once*\n* [ ] Fix the *slow* test\n* [ ] From the phone\n",
    );

    let page = status(&s);
    assert!(page.contains("Only it holds “From the phone”."), "{page}");
}

#[test]
fn a_copy_of_a_design_that_never_ran_is_named_with_its_action() {
    let s = Scenario::new();
    s.configure("true", r#"designs = ["designs/*.md"]"#, "");
    let design = |action: &str| format!("---\ntitle: Plan\nnext_action: {action}\n---\n");
    s.write("designs/plan.md", design("{}"));
    s.write(&format!("designs/plan.{SYNC_MARK}.md"), design("Draft it"));

    let page = status(&s);
    assert!(
        page.contains("Only it holds “next_action: Draft it”."),
        "{page}"
    );
}
