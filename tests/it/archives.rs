//! The archives under git's checkouts, stashes and resets, and files that are not what they seem.

use std::fs;

use crate::scenario::{Scenario, headings};

const COMPLETED: &str = "ideas/completed.md";

/// "Old" is archived and committed. "New" is archived, and gone from the inbox, but not committed.
fn with_an_uncommitted_entry() -> Scenario {
    let s = Scenario::new();
    s.configure("true", "git.commit = false", "");
    s.inbox(headings(&["Old"])).fbatch(&["run"], 0);
    s.commit();
    s.inbox(headings(&["New"])).fbatch(&["run"], 0);
    s
}

#[test]
fn an_uncommitted_entry_outlives_whatever_git_reverts() {
    for git in [
        &["reset", "--hard"][..],
        &["stash"],
        &["stash", "-u"],
        &["checkout", "--", "ideas"],
    ] {
        let s = with_an_uncommitted_entry();
        s.git(git);
        assert_eq!(s.completed(), ["Old"]);

        s.inbox(headings(&["Next"])).fbatch(&["run"], 0);

        assert_eq!(s.completed(), ["Old", "New", "Next"], "{git:?}");
        assert_eq!(s.started(), ["Old", "New", "Next"]);
    }
}

#[test]
fn an_entry_outlives_a_checkout_of_the_staged_version() {
    let s = with_an_uncommitted_entry();
    s.git(&["add", COMPLETED]);
    s.inbox(headings(&["Unstaged"])).fbatch(&["run"], 0);

    s.git(&["checkout", "--", COMPLETED]);
    s.fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["Old", "New", "Unstaged"]);
}

#[test]
fn an_old_entry_that_came_back_does_not_make_a_lost_one_look_pruned() {
    let s = Scenario::new();
    s.configure("true", "git.commit = false", "");
    s.inbox("").commit();
    s.git(&["branch", "old"]);
    s.inbox(headings(&["Old"])).fbatch(&["run"], 0);
    s.commit();

    // On a branch that lacks the entry, fbatch stops looking after it.
    s.git(&["checkout", "-q", "old"]);
    s.fbatch(&["run"], 0);
    s.git(&["checkout", "-qf", "main"]);

    s.inbox(headings(&["New"])).fbatch(&["run"], 0);
    s.inbox(headings(&["Old"])).fbatch(&["run"], 0);
    s.git(&["checkout", "--", COMPLETED]);
    s.fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["Old", "New"]);
}

#[test]
fn an_entry_that_was_pruned_before_its_first_commit_stays_pruned() {
    let s = with_an_uncommitted_entry();
    s.inbox(headings(&["Last"])).fbatch(&["run"], 0);
    let archive = s.read(COMPLETED);
    let start = archive.find("# New").unwrap();
    let end = archive.find("# Last").unwrap();

    s.write(COMPLETED, archive.replace(&archive[start..end], ""));
    s.commit();
    s.fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["Old", "Last"]);
}

#[test]
fn an_entry_that_is_in_the_archive_twice_is_kept_once() {
    let s = with_an_uncommitted_entry();
    let entry = s
        .read(COMPLETED)
        .split_once("\n# New")
        .unwrap()
        .1
        .to_owned();
    s.git(&["stash"]);
    s.fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["Old", "New"]);

    s.write(COMPLETED, format!("{}\n# New{entry}", s.read(COMPLETED)));
    s.fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["Old", "New"]);
}

#[test]
fn an_item_that_ends_while_the_archive_is_unlinked_keeps_the_old_entries() {
    let s = Scenario::new();
    s.worker("rm -f ideas/completed.md");
    s.inbox(headings(&["Old"])).fbatch(&["run"], 0);
    fs::remove_dir_all(s.root.join(".fbatch/archives")).unwrap();

    s.inbox(headings(&["New"])).fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["Old", "New"]);
    assert!(
        s.git(&["show", "HEAD:ideas/completed.md"])
            .contains("# Old")
    );
}

#[test]
fn pruned_entries_stay_pruned() {
    for is_committed in [false, true] {
        let s = Scenario::new();
        s.worker("true");
        s.inbox(headings(&["Old"])).fbatch(&["run"], 0);
        s.write(COMPLETED, "Pruned in spring.\n");
        if is_committed {
            s.commit();
        }

        s.inbox(headings(&["New"])).fbatch(&["run"], 0);

        assert_eq!(s.completed(), ["New"], "{is_committed}");
    }
}

#[test]
fn a_named_pipe_in_a_files_place_is_refused() {
    for path in [
        COMPLETED,
        "ideas/failed.md",
        "ideas/summary.md",
        "ideas/pending.md",
        "fbatch.toml",
    ] {
        let s = Scenario::outside_git();
        s.configure(r#"[ "$FBATCH_TITLE" != Bad ]"#, "", "");
        s.inbox(headings(&["First"])).fbatch(&["run"], 0);
        s.inbox(headings(&["Good", "Bad"]));
        fs::remove_file(s.root.join(path)).ok();
        let mode = rustix::fs::Mode::RWXU;
        rustix::fs::mkfifoat(rustix::fs::CWD, s.root.join(path), mode).unwrap();

        for verb in ["run", "doctor"] {
            let done = s.spawn(&[verb]).wait();
            let output = done.stdout + &done.stderr;
            assert_ne!(done.status, Some(0), "{verb} {path}");
            assert!(output.contains("named pipe"), "{verb} {path}: {output}");
        }
    }
}

#[test]
fn a_conflict_copy_is_named_with_the_entries_that_only_it_holds() {
    let s = Scenario::new();
    s.worker("true");
    s.write(
        "ideas/pending 2.md",
        headings(&["Shared", "From the phone"]),
    );

    s.inbox(headings(&["Shared"])).fbatch(&["run"], 0);

    assert_eq!(s.started(), ["Shared"]);
    let doctor = s.spawn(&["doctor"]).wait().stdout;
    for page in [s.summary(), s.fbatch(&["status"], 0).stdout, doctor] {
        assert!(page.contains("pending 2.md"), "{page}");
        assert!(page.contains("Only it holds “From the phone”."), "{page}");
    }
}

#[test]
fn a_copy_of_a_design_does_not_run_its_action_again() {
    let s = Scenario::new();
    s.configure("true", r#"designs = ["designs/*.md"]"#, "");
    let design = |title: &str| format!("---\ntitle: {title}\nnext_action: Draft it\n---\n");
    s.write("designs/plan.md", design("Plan"));
    s.write("designs/plan (1).md", design("Plan"));
    s.write("designs/plan 2.md", design("Sequel"));

    s.spawn(&["run"]).wait();
    s.spawn(&["run"]).wait();

    let mut started = s.started();
    started.sort();
    assert_eq!(started, ["Plan", "Sequel"]);
    assert!(s.summary().contains("copy of designs/plan.md"));
}
