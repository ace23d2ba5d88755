//! What `completed.md` holds is done, whichever clone did it.

use crate::scenario::{Scenario, until};

/// The archive of another clone that has run `inbox`, after a formatter.
fn archive_of(inbox: &str) -> String {
    let other = Scenario::new();
    other.worker("").inbox(inbox).fbatch(&["run"], 0);
    other
        .read("ideas/completed.md")
        .replace("*up*", "_up_")
        .replace("\n<!-- fbatch", "\n\n<!-- fbatch")
}

#[test]
fn entries_that_arrive_under_a_live_runner_do_not_run_and_satisfy_after() {
    let theirs = archive_of("- Tidy *up*\n- Build\n  id: build\n");
    let s = Scenario::new();
    let _watch = s.worker("").inbox("- Mine\n").spawn(&["watch"]);
    until("its own item", || s.pending().trim().is_empty());

    // A merge may put the other clone's entries first.
    s.write("ideas/completed.md", theirs + &s.read("ideas/completed.md"))
        .inbox("- Tidy\n  _up_\n- Ship\n  after: build, tidy-_up_\n");

    until("the item after them", || s.completed().len() == 4);
    assert_eq!(s.started(), ["Mine", "Ship"]);
}

#[test]
fn an_item_that_is_queued_or_has_failed_here_counts_as_done_too() {
    let theirs = archive_of("- Broken\n- Added\n");
    let s = Scenario::new();
    s.configure(r#"[ "$FBATCH_TITLE" != Broken ]"#, "attempts = 1", "")
        .inbox("- Broken\n")
        .fbatch(&["run"], 1);
    s.fbatch(&["add", "Added"], 0);

    s.write("ideas/completed-20260102_030405.md", theirs)
        .inbox("- Added\n- Ship\n  after: broken, added\n")
        .fbatch(&["run"], 3);
    assert_eq!(s.started(), ["Broken", "Ship"]);

    s.fbatch(&["retry", "added"], 0);
    s.fbatch(&["run"], 0);
    assert_eq!(s.started(), ["Broken", "Ship", "Added"]);
}

#[test]
fn a_twin_of_an_entry_that_was_done_elsewhere_still_runs() {
    let theirs = archive_of("## Map\n- Tidy\n");
    let s = Scenario::new();
    s.worker("").inbox("- Mine\n").fbatch(&["run"], 0);

    s.write("ideas/completed.md", s.read("ideas/completed.md") + &theirs)
        .inbox("## Map\n\n## Tides\n- Tidy\n")
        .fbatch(&["run"], 0);

    assert_eq!(s.started(), ["Mine", "Tidy"]);
}
