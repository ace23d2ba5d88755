//! Revisions beside updates and `Accept all`.

use super::{branch_names, work_on};
use crate::morning::{WORKTREE, assert_has};
use crate::scenario::{Scenario, headings, until};

#[test]
fn accept_all_leaves_out_the_branch_that_is_to_be_revised() {
    let s = Scenario::new();
    let worker = format!("\n{WORKTREE}\nrehearse = true");
    s.configure("echo x >> $FBATCH_TITLE.txt", "", &worker)
        .inbox(headings(&["One", "Two"]))
        .fbatch(&["run"], 0);

    s.tick("Accept all", "");
    s.tick("Revise", "more");
    s.fbatch(&["run"], 0);

    assert_eq!(s.read("Two.txt"), "x\n");
    assert_eq!(s.read_or_empty("One.txt"), "");
    assert_eq!(branch_names(&s), ["fbatch/one"]);
    assert_eq!(s.git(&["show", "fbatch/one:One.txt"]).trim(), "x\nx");
}

#[test]
fn a_tick_waits_for_an_update_that_is_under_way() {
    let s = Scenario::new();
    let script = r#"if grep -qs '^<<<<<<<' work.txt; then hold go; printf 'mine\nOne\n' > work.txt
        else printf '%s\n' "$input" | tail -n 1 >> work.txt; fi"#;
    s.configure(script, "", &format!("\n{WORKTREE}"))
        .inbox("- [ ] One\n")
        .fbatch(&["run"], 0);
    s.write("work.txt", "mine\n").commit();
    s.fbatch(&["run"], 0);
    let before_update = s.summary();
    s.tick("Update", "");
    let _watch = s.spawn(&["watch"]);
    until("the update", || {
        s.starts().len() == 2 && !s.summary().contains("Update:")
    });

    let refused = s.fbatch(&["revise", "one", "--note", "more"], 1);
    assert_has(&refused.stderr, &["is being updated"]);
    let ticked = before_update.replace("[ ] Revise. Note:", "[x] Revise. Note: more");
    s.write("ideas/summary.md", ticked).release("go");

    until("the revision", || s.starts().len() == 3);
    s.fbatch(&["wait", "one"], 0);
    assert_eq!(work_on(&s, "fbatch/one"), ["mine", "One", "more"]);
}
