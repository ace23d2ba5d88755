//! `Accept all` is ticked in a page that was opened before the latest rehearsal.

use super::*;

fn ticked_page(s: &Scenario) -> String {
    s.summary().replace("[ ] Accept all", "[x] Accept all")
}

#[test]
fn an_old_box_lands_the_branches_that_it_covered() {
    let s = night(&["One"]);
    s.fbatch(&["run"], 0);
    let old = ticked_page(&s);
    s.fbatch(&["add", "Late"], 0);
    s.fbatch(&["run"], 0);

    s.write("ideas/summary.md", &old).fbatch(&["run"], 0);

    assert_eq!(s.read("One.txt"), "made\n");
    assert_eq!(waiting_branches(&s), ["fbatch/late"]);
}

#[test]
fn a_watch_carries_out_an_old_box() {
    let s = night(&["One"]);
    s.fbatch(&["run"], 0);
    let old = ticked_page(&s);
    s.fbatch(&["add", "Late"], 0);
    let _watch = s.spawn(&["watch"]);
    until("the new box", || {
        s.summary_or_empty().contains("covers the 2 branches")
    });

    s.write("ideas/summary.md", &old);

    until("the merge", || waiting_branches(&s) == ["fbatch/late"]);
    assert_eq!(s.read("One.txt"), "made\n");
}

#[test]
fn a_box_that_has_worked_does_nothing_when_it_is_saved_again() {
    let s = night_with(&["Use", "Other"], "", "attempts = 1");
    s.fbatch(&["run"], 0);
    let old = ticked_page(&s);
    commit_file(&s, "api.txt", "newer\n");
    s.write("ideas/summary.md", &old).fbatch(&["run"], 0);
    assert_has(&s.summary(), &["| fails if merged |", "**Not merged:**"]);

    commit_file(&s, "api.txt", "old\n");
    s.write("ideas/summary.md", &old).fbatch(&["run"], 0);

    assert_eq!(waiting_branches(&s), ["fbatch/use"]);
    let summary = s.summary();
    assert_has(&summary, &["- [ ] Accept all"]);
    assert!(!summary.contains("**Not merged:**"), "{summary}");
    assert!(!summary.contains("fails if merged"), "{summary}");
}
