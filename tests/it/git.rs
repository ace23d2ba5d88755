//! A commit that cannot be made waits, fails nothing, and is made later. The kinds of repository
//! are tested in `src/git/tests`.

use std::fs;

use crate::scenario::{Scenario, headings, until};
use crate::stand_in::has;

/// A state of the repository that keeps fbatch from committing.
struct Blocker {
    /// What the summary must say.
    reason: &'static str,
    /// The shell script that brings the state about.
    cause: &'static str,
    /// The shell script that ends it.
    fix: &'static str,
}

const LOCKED_INDEX: Blocker = Blocker {
    reason: "index.lock",
    cause: "touch .git/index.lock",
    fix: "rm .git/index.lock",
};
const DETACHED_HEAD: Blocker = Blocker {
    reason: "detached",
    cause: "git checkout -q --detach",
    fix: "git checkout -q main",
};
const BLOCKERS: [Blocker; 4] = [
    LOCKED_INDEX,
    DETACHED_HEAD,
    Blocker {
        reason: "merge is in progress",
        cause: "git checkout -qb side; git commit -qm Side --allow-empty; git checkout -q main; \
                git merge --no-ff --no-commit side",
        fix: "git commit -qm Merge",
    },
    Blocker {
        reason: "the linter says no",
        cause: "mkdir -p .git/hooks; cd .git/hooks; \
                printf '#!/bin/sh\\necho the linter says no; exit 1' > pre-commit; \
                chmod +x pre-commit",
        fix: "rm .git/hooks/pre-commit",
    },
];

/// With `git.branch` set, these keep all work from starting too.
const HOLDS: [Blocker; 3] = [
    DETACHED_HEAD,
    Blocker {
        reason: "on branch side",
        cause: "git checkout -q -b side",
        fix: "git checkout -q main",
    },
    Blocker {
        reason: "rebase is in progress",
        cause: "git rebase --exec false HEAD~1; true",
        fix: "git rebase --continue",
    },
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

/// A project with one item, whose commit will be blocked.
fn blocked_by(blocker: &Blocker) -> Scenario {
    let s = Scenario::new();
    s.worker("");
    sh(&s, blocker.cause);
    s.inbox(headings(&["One"]));
    s
}

fn is_committed(s: &Scenario) -> bool {
    let status = s.git(&["--no-optional-locks", "status", "--porcelain"]);
    let files = s.git(&["ls-tree", "main", "ideas/"]);

    status.is_empty()
        && files.contains("completed")
        && files.contains("summary")
        && !s.summary_or_empty().contains("not committed")
}

#[test]
fn a_commit_waits_and_the_next_run_makes_it() {
    for blocker in BLOCKERS {
        let reason = blocker.reason;
        let s = blocked_by(&blocker);
        let history = s.git(&["log", "--all", "--oneline"]);

        s.fbatch(&["run"], 0);
        has(&s.summary(), "not committed yet");
        has(&s.summary(), reason);
        assert_eq!(s.completed().len(), 1, "{reason}");
        assert_eq!(s.git(&["log", "--all", "--oneline"]), history, "{reason}");

        sh(&s, blocker.fix);
        s.fbatch(&["run"], 0);
        assert!(is_committed(&s), "{reason}");
        assert_eq!(s.starts().len(), 1, "{reason}");
    }
}

#[test]
fn nothing_runs_or_is_written_while_the_checkout_is_on_hold() {
    for hold in HOLDS {
        let s = Scenario::new();
        s.configure("", "git.branch = \"main\"", "");
        s.inbox(headings(&["One"])).commit();
        sh(&s, hold.cause);

        has(&s.fbatch(&["run"], 3).stderr, hold.reason);
        has(&s.fbatch(&["status"], 0).stdout, hold.reason);
        assert_eq!(s.git(&["status", "--porcelain"]), "", "{}", hold.reason);
        assert!(s.starts().is_empty(), "{}", hold.reason);

        sh(&s, hold.fix);
        s.fbatch(&["run"], 0);
        assert!(is_committed(&s), "{}", hold.reason);
    }
}

#[test]
fn watch_makes_a_waiting_commit_by_itself() {
    for blocker in [LOCKED_INDEX, DETACHED_HEAD] {
        let s = blocked_by(&blocker);

        let _watch = s.spawn(&["watch"]);
        until("the reason", || {
            s.completed().len() == 1 && s.summary_or_empty().contains(blocker.reason)
        });

        sh(&s, blocker.fix);
        until("the commit", || is_committed(&s));
    }
}

#[test]
fn an_unborn_branch_with_no_identity_gets_its_first_commit() {
    let s = Scenario::outside_git();
    s.worker("").git(&["init", "-q", "-b", "main"]);

    s.inbox(headings(&["One"])).fbatch(&["run"], 0);

    has(&s.git(&["ls-files"]), "ideas/completed.md");
    assert_eq!(s.git(&["status", "--porcelain"]), "?? fbatch.toml\n");
}

#[test]
fn a_project_may_be_a_subdirectory_of_a_linked_worktree() {
    let s = Scenario::new();
    s.worker("").git(&["worktree", "add", "-q", "../linked"]);
    fs::create_dir(s.base().join("linked/sub")).unwrap();
    s.write("../linked/sub/fbatch.toml", s.read("fbatch.toml"));
    s.write("../linked/sub/ideas/pending.md", "- One\n");

    s.fbatch(&["-C", "../linked/sub", "run"], 0);

    has(&s.git(&["show", "linked:sub/ideas/completed.md"]), "# One");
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

    let tracked = s.git(&["ls-files"]);
    has(&tracked, "completed.md");
    assert!(!tracked.contains("runs/"), "{tracked}");
    has(&s.summary(), "git ignores them: ideas/runs/");
}

#[test]
fn git_does_its_maintenance_after_a_commit_unless_that_is_turned_off() {
    for (setting, packs) in [
        ("gc.auto 6700", 1),
        ("gc.auto 0", 2),
        ("maintenance.auto no", 2),
    ] {
        // Two packs, which is one too many.
        let s = Scenario::new();
        sh(&s, "git repack -q");
        s.worker("");
        sh(
            &s,
            "git repack -q; git config gc.autoPackLimit 1; git config gc.autoDetach false",
        );
        sh(&s, &format!("git config {setting}"));

        s.inbox(headings(&["One"])).fbatch(&["run"], 0);

        let counts = s.git(&["count-objects", "-v"]);
        assert!(
            counts.contains(&format!("\npacks: {packs}\n")),
            "{setting}: {counts}"
        );
        assert!(is_committed(&s));
    }
}

#[test]
fn a_binary_summary_is_set_aside_and_an_unwritable_one_blocks_no_commit() {
    let s = Scenario::new();
    s.worker("").write("ideas/summary.md", "my note\0\0");

    s.inbox(headings(&["One"])).fbatch(&["run"], 0);
    let copy = s.git(&["ls-files", "--others", "--exclude-standard"]);
    assert_eq!(s.read(copy.trim()), "my note\0\0");
    has(&s.git(&["show", "HEAD:ideas/summary.md"]), copy.trim());

    sh(&s, "rm ideas/summary.md; mkdir ideas/summary.md");
    let run = s.inbox(headings(&["Two"])).fbatch(&["run"], 1);
    has(&run.stderr, "a folder, not a file");
    has(&s.git(&["show", "HEAD:ideas/completed.md"]), "# Two");
}
