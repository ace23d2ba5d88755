//! A kill at each durable step in turn. The same calls must then finish the job with no help.
#![cfg(debug_assertions)]

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use super::TestRepo;
use crate::git::{CommitOutcome, MergeOutcome};

/// Set in the copy of a test that is to be killed.
const PROJECT: &str = "FBATCH_TEST_PROJECT";

fn kill_at_each_step(
    test: &str,
    prepare: fn() -> TestRepo,
    act: fn(&TestRepo),
    check: fn(&TestRepo),
) {
    if let Some(root) = std::env::var_os(PROJECT) {
        return act(&TestRepo::at(root.as_ref()));
    }
    for step in 1.. {
        let project = prepare();
        let mut copy = Command::new(std::env::current_exe().unwrap());
        copy.args(["--exact", &format!("git::tests::crashes::{test}")]);
        let ended = copy
            .env(PROJECT, &project.root)
            .env("FBATCH_CRASH_AT", step.to_string())
            .output()
            .unwrap();
        act(&project);
        check(&project);
        project.git("fsck --strict");
        let files = ignore::WalkBuilder::new(project.root.join(".git"))
            .standard_filters(false)
            .build()
            .flatten();
        let locks: Vec<_> = files
            .filter(|file| file.path().extension().is_some_and(|end| end == "lock"))
            .collect();
        assert!(locks.is_empty(), "step {step}: {locks:?}");
        if ended.status.signal().is_none() {
            assert!(ended.status.success(), "step {step}: {ended:?}");
            assert!(step > 3, "step {step}: {ended:?}");
            return;
        }
    }
}

fn with_staged_work() -> TestRepo {
    let project = TestRepo::new();
    project.write("b", "staged").git("add b");
    project
}

#[test]
fn a_commit() {
    let act = |project: &TestRepo| {
        let outcome = project.write("ours", "x").commit(&["ours"]);
        assert!(
            matches!(
                outcome,
                CommitOutcome::Done { .. } | CommitOutcome::Unchanged { .. }
            ),
            "{outcome:?}"
        );
    };
    kill_at_each_step("a_commit", with_staged_work, act, |project| {
        assert_eq!(
            project.git("log --format=%s") + &project.status(),
            "Finish one\nWorkM  b"
        );
    });
}

#[test]
fn a_worktree() {
    let act = |project: &TestRepo| _ = project.branch("one", &[("a", "theirs")]);
    kill_at_each_step("a_worktree", with_staged_work, act, |project| {
        assert_eq!(
            project.git("diff --name-only main fbatch/one") + &project.status(),
            "aM  b"
        );
        assert_eq!(project.git("worktree list").lines().count(), 1);
    });
}

#[test]
fn a_merge() {
    let prepare = || {
        let project = with_staged_work();
        let branch = project.branch("one", &[("a", "theirs"), ("new", "x")]);
        project.write(".git/branch.json", serde_json::to_vec(&branch).unwrap());
        project
    };
    let act = |project: &TestRepo| {
        let branch = serde_json::from_str(&project.read(".git/branch.json")).unwrap();
        let outcome = project
            .repo()
            .merge(&branch, "Accept", Some(&mut |_| Ok(())))
            .unwrap();
        assert!(!matches!(outcome, MergeOutcome::Stopped(_)), "{outcome:?}");
    };
    kill_at_each_step("a_merge", prepare, act, |project| {
        assert_eq!(
            project.git("log --merges --format=%s") + &project.read("a") + &project.status(),
            "AccepttheirsM  b"
        );
        assert_eq!(project.git("branch"), "* main");
    });
}
