//! Kills an operation at each crash point in turn. Repeating it must then finish the job unaided.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use super::TestRepo;
use crate::git::{CommitOutcome, Worktrees};

/// Holds the project's directory in the copy of a test that is to be killed.
const PROJECT_VARIABLE: &str = "FBATCH_TEST_PROJECT";

struct CrashTest {
    /// The name of the test function, by which a child process runs it.
    name: &'static str,
    prepare: fn() -> TestRepo,
    operation: fn(&TestRepo),
    check: fn(&TestRepo),
}

impl CrashTest {
    fn run(self) {
        if let Some(root) = std::env::var_os(PROJECT_VARIABLE) {
            return (self.operation)(&TestRepo::at(root.as_ref()));
        }

        for step in 1.. {
            let project = (self.prepare)();
            let child = Command::new(std::env::current_exe().unwrap())
                .args(["--exact", &format!("git::tests::crashes::{}", self.name)])
                .env(PROJECT_VARIABLE, &project.root)
                .env("FBATCH_CRASH_AT", step.to_string())
                .output()
                .unwrap();

            (self.operation)(&project);
            (self.check)(&project);
            project.git("fsck --strict");
            let locks = lock_files(&project);
            assert!(locks.is_empty(), "step {step}: {locks:?}");

            if child.status.signal().is_none() {
                assert!(child.status.success(), "step {step}: {child:?}");
                assert!(step > 3, "too few crash points were reached: {child:?}");
                return;
            }
        }
    }
}

/// Git's lock files in the repository.
fn lock_files(project: &TestRepo) -> Vec<PathBuf> {
    walkdir::WalkDir::new(project.root.join(".git"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "lock")
        })
        .filter(|path| !path.ends_with("test-state/commit.lock"))
        .collect()
}

fn with_staged_work() -> TestRepo {
    let project = TestRepo::new();
    project.write("b", "staged").git("add b");
    project
}

#[test]
fn a_commit() {
    CrashTest {
        name: "a_commit",
        prepare: with_staged_work,
        operation: |project| {
            let outcome = project.write("ours", "x").commit(&["ours"]);
            assert!(
                matches!(
                    outcome,
                    CommitOutcome::Done { .. } | CommitOutcome::Unchanged { .. }
                ),
                "{outcome:?}"
            );
        },
        check: |project| {
            assert_eq!(project.git("log --format=%s"), "Finish one\nWork");
            assert_eq!(project.status(), "M  b");
        },
    }
    .run();
}

#[test]
fn a_worktree() {
    CrashTest {
        name: "a_worktree",
        prepare: with_staged_work,
        operation: |project| {
            project.branch("one", &[("a", "theirs")]);
        },
        check: |project| {
            assert_eq!(project.git("diff --name-only main fbatch/one"), "a");
            assert_eq!(project.status(), "M  b");
            assert_eq!(project.worktree_count(), 1);
        },
    }
    .run();
}

#[test]
fn a_reused_worktree() {
    CrashTest {
        name: "a_reused_worktree",
        prepare: || {
            let project = with_staged_work();
            let (_, inside) = project.open(&project.spec("first"));
            inside.write("a", "first").write("left", "x");
            project
        },
        operation: |project| {
            let repo = project.repo();
            Worktrees::new(&repo).close("fbatch/first").unwrap();
            project.branch("one", &[("new", "x")]);
        },
        check: |project| {
            assert_eq!(project.git("diff --name-only main fbatch/first"), "a\nleft");
            assert_eq!(project.git("diff --name-only main fbatch/one"), "new");
            assert_eq!(project.worktree_count(), 1);
        },
    }
    .run();
}

#[test]
fn a_merge() {
    CrashTest {
        name: "a_merge",
        prepare: || {
            let project = with_staged_work();
            let branch = project.branch("one", &[("a", "theirs"), ("new", "x")]);
            project.write(".git/branch.json", serde_json::to_vec(&branch).unwrap());
            project
        },
        operation: |project| {
            let branch = serde_json::from_str(&project.read(".git/branch.json")).unwrap();
            project.merge(&branch).unwrap();
        },
        check: |project| {
            assert_eq!(project.git("log --merges --format=%s"), "Accept");
            assert_eq!(project.read("a"), "theirs");
            assert_eq!(project.status(), "M  b");
            assert_eq!(project.git("branch"), "* main");
        },
    }
    .run();
}
