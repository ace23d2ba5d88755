//! A commit that cannot be made waits, fails nothing, and is made later. `src/git/tests` has the kinds of repository.

use std::fs;

use crate::scenario::{Scenario, headings, until};

/// What the summary must say, and the scripts that put the obstacle there and take it away.
const OBSTACLES: [(&str, &str, &str); 6] = [
    ("index.lock", "touch .git/index.lock", "rm .git/index.lock"),
    (
        "detached",
        "git checkout -q --detach",
        "git checkout -q main",
    ),
    (
        "on branch side",
        "git checkout -q -b side",
        "git checkout -q main",
    ),
    (
        "merge is in progress",
        "git checkout -qb side; git commit -qm Side --allow-empty; git checkout -q main; git merge --no-ff --no-commit side",
        "git commit -qm Merge",
    ),
    (
        "rebase is in progress",
        "git rebase --exec false HEAD~1; true",
        "git rebase --continue",
    ),
    (
        "the linter says no",
        r"mkdir -p .git/hooks; cd .git/hooks; printf '#!/bin/sh\necho the linter says no; exit 1' > pre-commit; chmod +x pre-commit",
        "rm .git/hooks/pre-commit",
    ),
];

#[track_caller]
fn sh(s: &Scenario, script: &str) {
    let output = s.command("sh").args(["-c", script]).output().unwrap();
    assert!(
        output.status.success(),
        "{script}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

fn obstructed(obstruct: &str) -> Scenario {
    let s = Scenario::new();
    sh(s.configure("", "git.branch = \"main\"", ""), obstruct);
    s.inbox(headings(&["One"]));
    s
}

fn is_committed(s: &Scenario) -> bool {
    let status = s.git(&["--no-optional-locks", "status", "--porcelain"]);
    status.is_empty()
        && s.git(&["ls-tree", "main", "ideas/"]).contains("completed")
        && !s.summary().contains("not committed")
}

#[test]
fn a_commit_waits_and_the_next_run_makes_it() {
    for (words, obstruct, clear) in OBSTACLES {
        let s = obstructed(obstruct);
        let history = s.git(&["log", "--all", "--oneline"]);
        s.fbatch(&["run"], 0);
        assert!(s.summary().contains("not committed yet"), "{}", s.summary());
        assert!(s.summary().contains(words), "{}", s.summary());
        assert_eq!(
            (s.completed().len(), s.git(&["log", "--all", "--oneline"])),
            (1, history),
            "{words}"
        );
        sh(&s, clear);
        s.fbatch(&["run"], 0);
        assert!(is_committed(&s), "{words}");
        assert!(s.starts().len() == 1, "{words}");
    }
}

#[test]
fn watch_makes_a_waiting_commit_by_itself() {
    for (words, obstruct, clear) in [OBSTACLES[0], OBSTACLES[1]] {
        let s = obstructed(obstruct);
        let _watch = s.spawn(&["watch"]);
        until("the reason", || {
            s.summary().contains(words) && s.completed().len() == 1
        });
        sh(&s, clear);
        until("the commit", || is_committed(&s));
    }
}

#[test]
fn an_unborn_branch_with_no_identity_gets_its_first_commit() {
    let s = Scenario::outside_git();
    s.worker("").git(&["init", "-q", "-b", "main"]);
    s.inbox(headings(&["One"])).fbatch(&["run"], 0);
    assert!(s.git(&["ls-files"]).contains("ideas/completed.md"));
    assert_eq!(s.git(&["status", "--porcelain"]), "?? fbatch.toml\n");
}

#[test]
fn a_project_may_be_a_subfolder_of_a_linked_worktree() {
    let s = Scenario::new();
    s.worker("").git(&["worktree", "add", "-q", "../linked"]);
    fs::create_dir(s.base().join("linked/sub")).unwrap();
    s.write("../linked/sub/fbatch.toml", s.read("fbatch.toml"))
        .write("../linked/sub/ideas/pending.md", "- One\n");
    s.fbatch(&["-C", "../linked/sub", "run"], 0);
    assert!(
        s.git(&["show", "linked:sub/ideas/completed.md"])
            .contains("# One")
    );
    assert_eq!(
        s.git(&["ls-tree", "--name-only", "main"]),
        "README.md\nfbatch.toml\n"
    );
}

#[test]
fn ignored_paths_are_left_out_and_named() {
    let s = Scenario::new();
    s.worker("").write(".gitignore", "runs/\n").commit();
    s.inbox(headings(&["One"])).fbatch(&["run"], 0);
    assert!(s.git(&["ls-files"]).contains("completed.md"));
    assert!(!s.git(&["ls-files"]).contains("runs/"));
    assert!(
        s.summary().contains("git ignores them: ideas/runs/"),
        "{}",
        s.summary()
    );
}

#[test]
fn git_does_its_housekeeping_after_a_commit_unless_that_is_turned_off() {
    for (setting, packs) in [
        ("gc.auto 6700", 1),
        ("gc.auto 0", 2),
        ("maintenance.auto no", 2),
    ] {
        let s = Scenario::new();
        sh(&s, "git repack -q");
        sh(
            s.worker(""),
            "git repack -q; git config gc.autoPackLimit 1; git config gc.autoDetach false",
        );
        sh(&s, &format!("git config {setting}"));
        s.inbox(headings(&["One"])).fbatch(&["run"], 0);
        assert!(
            s.git(&["count-objects", "-v"])
                .contains(&format!("\npacks: {packs}\n")),
            "{setting}"
        );
        assert!(is_committed(&s));
    }
}

#[test]
fn a_summary_that_is_no_text_is_set_aside_and_one_that_cannot_be_written_holds_up_no_commit() {
    let s = Scenario::new();
    s.worker("")
        .write("ideas/summary.md", "my note\0\0")
        .inbox(headings(&["One"]))
        .fbatch(&["run"], 0);
    let copy = s.git(&["ls-files", "--others", "--exclude-standard"]);
    assert_eq!(s.read(copy.trim()), "my note\0\0");
    assert!(
        s.git(&["show", "HEAD:ideas/summary.md"])
            .contains(copy.trim())
    );

    sh(&s, "rm ideas/summary.md; mkdir ideas/summary.md");
    assert!(
        s.inbox(headings(&["Two"]))
            .fbatch(&["run"], 1)
            .stderr
            .contains("a folder, not a file")
    );
    assert!(
        s.git(&["show", "HEAD:ideas/completed.md"])
            .contains("# Two")
    );
}
