//! What a Review says and offers once other branches have been decided or updated.

use super::*;

#[track_caller]
fn assert_lacks(page: &str, parts: &[&str]) {
    for part in parts {
        assert!(!page.contains(part), "{part}:\n{page}");
    }
}

#[test]
fn an_item_that_builds_on_rejected_work_is_offered_a_retry() {
    let s = night(&[]);
    s.inbox("- List A\n  id: a\n- Later\n  after: a\n");
    s.fbatch(&["run"], 0);
    s.fbatch(&["reject", "a"], 0);
    s.fbatch(&["accept", "later"], 1);
    s.fbatch(&["accept", "later"], 1);
    s.fbatch(&["run"], 0);

    let summary = s.summary();
    assert_has(&summary, &["**Cannot be merged:** it builds on “List A”"]);
    assert_lacks(&summary, &["] Accept", "] Update", "merges that work too"]);
    assert_eq!(summary.matches("holds the work of").count(), 1, "{summary}");

    s.tick("Reject", "");
    s.tick("Retry", "");
    s.fbatch(&["run"], 0);
    accept_all(&s);

    assert_eq!(s.read("Later.txt") + &s.read("list.txt"), "made\nstart\n");
}

#[test]
fn a_stopped_merge_points_to_update_and_is_forgotten_after_it() {
    let s = night(&["List A"]);
    s.configure(WORKER, "attempts = 3", &REHEARSES.replace("true", "false"));
    s.fbatch(&["run"], 0);
    commit_file(&s, "list.txt", "start\nmine\n");

    let refusal = s.fbatch(&["accept", "list-a"], 1).stderr;
    assert_has(&refusal, &["tick its Update box"]);
    assert_has(&s.summary(), &["**Not merged:**"]);
    s.tick("Update:", "");
    s.fbatch(&["run"], 0);

    assert_lacks(&s.summary(), &["**Not merged:**", "] Update"]);
}

#[test]
fn only_the_items_that_conflict_are_named_and_an_update_settles_both() {
    let s = night(&["List A", "List B", "Top"]);
    commit_file(&s, "list.txt", "1\n2\n3\n4\n5\n");
    let worker = format!("{WORKER}\n[ \"$FBATCH_TITLE\" != Top ] || sed -i s/1/top/ list.txt");
    s.configure(&worker, "attempts = 3", &REHEARSES.replace("true", "false"));
    s.fbatch(&["run"], 0);

    let summary = s.summary();
    let remark = "**Conflicts** with “List B” in `list.txt`. \
                  Overlaps in `list.txt`, also changed by “Top”.";
    assert_has(&summary, &[remark]);

    let (before, after) = summary.rsplit_once("[ ] Update").unwrap();
    s.write("ideas/summary.md", format!("{before}[x] Update{after}"));
    s.fbatch(&["run"], 0);

    assert_lacks(&s.summary(), &["| conflicts", "**Conflicts**", "] Update"]);
}

#[test]
fn each_attempt_of_a_failed_revision_is_counted() {
    let fails = "case $input in *sabotage*) echo boom >&2; exit 1;; esac";
    let s = night_with(&["One"], fails, "attempts = 2");
    s.fbatch(&["run"], 0);
    for (note, status) in [("again", 0), ("sabotage", 1)] {
        s.fbatch(&["revise", "one", "--note", note], 0);
        s.fbatch(&["run"], status);
    }

    assert_has(
        &s.summary(),
        &[
            "4 attempts with",
            "; earlier, 2 succeeded; one failed alike ·",
        ],
    );
}
