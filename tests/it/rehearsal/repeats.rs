//! When a rehearsal is repeated, and when it is not.

use super::*;

#[test]
fn fbatchs_own_files_do_not_bring_another_rehearsal() {
    let s = night(&["List A", "List B"]);
    s.fbatch(&["run"], 0);
    let checks = check_count(&s);

    commit_file(&s, "ideas/pending.md", "# Pending\n");
    let log = s.fbatch(&["run"], 0).stderr;

    assert!(!log.contains("rehears"), "{log}");
    assert_eq!((rehearsal_count(&s), check_count(&s)), (1, checks));
}

#[test]
fn a_change_to_main_brings_another_rehearsal() {
    let s = night(&["Use", "List A"]);
    s.fbatch(&["run"], 0);

    commit_file(&s, "api.txt", "newer\n");
    commit_file(&s, "list.txt", "start\nmine\n");
    s.fbatch(&["run"], 0);
    accept_all(&s);

    assert_eq!(s.read("use.txt"), "newer\n");
    assert_eq!(s.read("list.txt"), "start\nmine\nList A\n");
    assert_main_is_green(&s);
}

#[test]
fn a_tick_after_a_change_to_main_lands_only_what_still_passes() {
    let s = night_with(&["Use", "Other"], "", "attempts = 1");
    s.fbatch(&["run"], 0);

    commit_file(&s, "api.txt", "newer\n");
    accept_all(&s);

    assert_eq!(s.read("Other.txt"), "made\n");
    assert_eq!(waiting_branches(&s), ["fbatch/use"]);
    assert_main_is_green(&s);
}

#[test]
fn a_tick_after_a_commit_on_a_branch_checks_that_commit() {
    let s = night_with(&["One", "Two"], "", "attempts = 1");
    s.fbatch(&["run"], 0);

    s.git(&["switch", "-q", "fbatch/two"]);
    commit_file(&s, "broken", "");
    s.git(&["switch", "-q", "main"]);
    accept_all(&s);

    assert_eq!(s.read("One.txt"), "made\n");
    assert_eq!(waiting_branches(&s), ["fbatch/two"]);
    assert_main_is_green(&s);
}

#[test]
fn a_revision_is_rehearsed_again() {
    let revises = "case $input in *louder*) echo MADE > One.txt;; esac";
    let s = night_with(&["One", "Two"], revises, "attempts = 3");
    s.fbatch(&["run"], 0);

    s.fbatch(&["revise", "one", "--note", "Make it louder"], 0);
    s.fbatch(&["run"], 0);
    assert_eq!(rehearsal_count(&s), 2);
    accept_all(&s);

    assert_eq!(s.read("One.txt") + &s.read("Two.txt"), "MADE\nmade\n");
}

#[test]
fn a_watch_rehearses_after_a_decision_and_lands_on_a_tick() {
    let s = night(&["One", "Two", "Three"]);
    let watch = s.spawn(&["watch"]);
    until_offered(&s);

    s.fbatch(&["reject", "two"], 0);
    until("another rehearsal", || rehearsal_count(&s) == 2);
    s.fbatch(&["accept", "--all"], 0);

    assert_eq!(waiting_branches(&s), [""; 0]);
    assert!(s.root.join("Three.txt").exists() && !s.root.join("Two.txt").exists());
    assert_eq!(watch.stderr().matches("rehearsing").count(), 2);
}

#[test]
fn of_two_runners_one_rehearses_and_both_wait_for_it() {
    let s = night(&["List A", "List B", "List C"]);

    let mut runs = [s.spawn(&["run"]), s.spawn(&["run"])];
    for run in &mut runs {
        assert_eq!(run.wait().status, Some(0));
    }

    assert_eq!((s.starts().len(), rehearsal_count(&s)), (5, 1));
    assert_has(&s.summary(), &["- [ ] Accept all"]);
}
