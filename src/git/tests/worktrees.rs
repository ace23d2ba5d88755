//! Worktrees, and what workers do to them.

use std::fs;
use std::time::UNIX_EPOCH;

use super::{Format, TestRepo, assert_contains, strings};
use crate::git::{Pushed, WorktreeSpec};

test_every_format!(work_is_kept_across_attempts_and_off_the_users_checkout);
fn work_is_kept_across_attempts_and_off_the_users_checkout(format: Format) {
    let project = TestRepo::in_format(format);
    let spec = project.spec("one");
    let base = project.git("rev-parse HEAD");
    project.write("a", "mine");

    let (worktree, inside) = project.open(&spec);
    assert_eq!(worktree.commit_changes("Nothing").unwrap(), None);
    inside.write("own", "1\n2\n").commit_all();
    inside.write("partial", "1\n").remove("b");
    project.git("checkout -qb elsewhere");

    let (worktree, _) = project.open(&spec);
    let branch = worktree.commit_changes("Rest").unwrap().unwrap();
    assert_eq!(
        (branch.files, branch.insertions, branch.deletions),
        (3, 3, 1)
    );
    assert_eq!(branch.base, base);
    assert_eq!(branch.target.as_deref(), Some("main"));
    assert_eq!(
        project.git("log --format=%s fbatch/one"),
        "Rest\nWork\nWork"
    );
    assert_eq!(inside.status(), "");
    assert_eq!(project.status(), " M a");

    project.close(&spec);
    project.close(&spec);
    assert!(!inside.root.exists());

    let (worktree, _) = project.open(&spec);
    assert_eq!(worktree.commit_changes("Again").unwrap(), Some(branch));
}

test_every_format!(a_branch_with_no_changes_is_deleted);
fn a_branch_with_no_changes_is_deleted(format: Format) {
    let project = TestRepo::in_format(format);
    let spec = project.spec("one");
    project.open(&spec);
    assert!(project.repo().branch_exists("fbatch/one"));

    project.git("pack-refs --all");
    project.close(&spec);

    assert!(!project.repo().branch_exists("fbatch/one"));
    assert_eq!(project.worktree_count(), 1);
}

#[test]
fn inputs_copies_and_setup_are_not_the_workers_change() {
    let top = TestRepo::new();
    let project = TestRepo::at(&top.root.join("sub"));
    project.write("design.md", "old").commit_all();
    project
        .write("design.md", "draft")
        .write("new.md", "new")
        .write(".env", "KEY=1");
    let spec = WorktreeSpec {
        inputs: strings(&["design.md", "new.md", "never"]),
        copy: strings(&[".env*"]),
        ..project.spec("one")
    };

    let (worktree, inside) = project.open(&spec);
    assert_eq!(inside.read("design.md"), "draft");
    assert_eq!(inside.read("new.md"), "new");
    assert_eq!(inside.read(".env"), "KEY=1");
    assert!(worktree.needs_setup());

    inside.write("deps/lib", "x");
    worktree.record_setup().unwrap();
    assert_eq!(worktree.commit_changes("Nothing").unwrap(), None);

    project.write("new.md", "newer");
    let (worktree, inside) = project.open(&spec);
    assert!(!worktree.needs_setup());
    assert_eq!(inside.read("new.md"), "newer");

    inside
        .write("work", "x")
        .write(".env", "KEY=2")
        .git("add work .env design.md new.md");
    inside.git("commit -qm Mine");
    let branch = worktree.commit_changes("Work").unwrap().unwrap();
    assert_eq!(top.git("diff --name-only main fbatch/one"), "sub/work");
    assert_eq!(top.git("log --all --full-history -- sub/.env"), "");

    assert_eq!(project.merge(&branch).unwrap(), Pushed::Added);
    assert_eq!(top.status(), " M sub/design.md,?? sub/.env,?? sub/new.md");
}

/// A file whose first and last lines are far enough apart to be merged separately.
fn long_file(first: &str, last: &str) -> String {
    format!("{first}\n{}{last}\n", "and so on\n".repeat(6))
}

#[test]
fn the_branch_gets_the_workers_change_to_an_input_and_never_the_users() {
    let edited = ["apart", "overlap", "moved", "torn"];
    let inputs = strings(&[
        "apart",
        "overlap",
        "moved",
        "torn",
        "clean",
        "new",
        "new-moved",
    ]);

    for worker_commits in [false, true] {
        let project = TestRepo::new();
        for name in edited {
            project.write(name, long_file("1", name));
        }
        project.write("clean", long_file("1", "clean")).commit_all();
        for name in edited {
            project.write(name, long_file("mine", name));
        }
        project
            .write("new", "mine\n")
            .write("new-moved", "mine, and far from home\n");

        let spec = WorktreeSpec {
            inputs: inputs.clone(),
            ..project.spec("one")
        };
        let (worktree, inside) = project.open(&spec);
        inside.write("apart", long_file("mine", "worked"));
        inside.write("overlap", long_file("mine too", "overlap"));
        inside
            .write("clean", "worked\n")
            .write("new", "mine\nworked\n");
        for (from, to) in [
            ("moved", "there"),
            ("new-moved", "arrived"),
            ("torn", "apart-too"),
        ] {
            fs::rename(inside.root.join(from), inside.root.join(to)).unwrap();
        }
        inside.write("apart-too", long_file("mine too", "torn"));
        if worker_commits {
            inside.commit_all();
        }

        for _attempt in 0..2 {
            let (reopened, _) = project.open(&spec);
            reopened.commit_changes("Work").unwrap().unwrap();

            assert_eq!(
                worktree.uncommittable_files().unwrap(),
                ["apart-too", "arrived", "new", "overlap", "torn"]
            );
            assert_eq!(inside.read("new"), "mine\nworked\n");
            assert_eq!(inside.read("apart"), long_file("mine", "worked"));
        }
        worktree.begin_check().unwrap();
        inside.write("apart", "the check's");
        assert_eq!(worktree.undo_check().unwrap(), ["apart"]);
        assert_eq!(inside.read("apart"), long_file("mine", "worked"));
        project.close(&spec);

        assert_eq!(
            project.git("show fbatch/one:apart"),
            long_file("1", "worked").trim()
        );
        assert_eq!(project.git("show fbatch/one:clean"), "worked");
        assert_eq!(
            project.git("show fbatch/one:there"),
            long_file("1", "moved").trim()
        );
        let history = project.git("log -p main..fbatch/one");
        assert!(!history.contains("mine"), "{history}");
    }
}

#[test]
fn an_item_starts_from_those_it_comes_after() {
    let project = TestRepo::new();
    let x = project.branch("x", &[("a", "x")]).tip;
    let y = project.branch("y", &[("b", "y")]).tip;
    let conflicting = project.branch("z", &[("a", "z")]).tip;

    let (worktree, inside) = project.open(&WorktreeSpec {
        after: strings(&[&x, &y]),
        inputs: strings(&["a"]),
        ..project.spec("next")
    });
    assert_eq!(inside.read("a"), "x");
    assert_eq!(inside.read("b"), "y");
    assert_eq!(worktree.commit_changes("Nothing").unwrap(), None);

    for (after, expected) in [
        (vec![x, y, conflicting], "conflicts in a;"),
        (strings(&["--all"]), "is gone"),
    ] {
        let error = project
            .try_open(&WorktreeSpec {
                after,
                ..project.spec("bad")
            })
            .unwrap_err();
        assert_contains(&error.to_string(), expected);
        assert!(!project.repo().branch_exists("fbatch/bad"));
    }
}

/// Asserts that the work from before and after `damage` reaches the branch, and that the worktree
/// is left clean. `damage` gets the user's checkout and the worktree.
#[track_caller]
fn assert_work_survives(damage: fn(&TestRepo, &TestRepo)) {
    let project = TestRepo::new();
    let (worktree, inside) = project.open(&project.spec("one"));
    inside.write("first", "1").commit_all();
    damage(&project, &inside);
    inside.write("second", "2");

    let branch = worktree.commit_changes("Rest").unwrap().unwrap();

    assert_eq!(branch.files, 2);
    assert_eq!(inside.git("status --porcelain -b"), "## fbatch/one");
    assert_eq!(project.status(), "");
    assert_eq!(inside.repo().commit_blocker(), None);
}

#[test]
fn work_survives_a_worker_that_leaves_the_branch() {
    assert_work_survives(|_, inside| {
        inside.git("checkout -qb other main");
    });
    assert_work_survives(|_, inside| {
        inside.git("checkout -q --detach");
    });
    assert_work_survives(|_, inside| {
        inside.git("checkout -qb other");
        inside.git("branch -D fbatch/one");
    });
}

#[test]
fn work_survives_broken_links_to_the_repository() {
    assert_work_survives(|_, inside| inside.remove(".git"));
    assert_work_survives(|project, _| project.remove(".git/worktrees"));
}

#[test]
fn work_survives_failing_hooks_and_signing() {
    assert_work_survives(|project, _| project.enable_broken_signing());
    assert_work_survives(|project, _| project.hook("pre-commit", "false"));
}

#[test]
fn work_survives_an_unfinished_git_command() {
    assert_work_survives(|project, _| {
        let lock =
            fs::File::create(project.root.join(".git/worktrees/checkout-1/index.lock")).unwrap();
        lock.set_modified(UNIX_EPOCH).unwrap();
    });
    assert_work_survives(|project, inside| {
        project.write("first", "conflict").commit_all();
        inside.git_fails("merge main");
    });
}

#[test]
fn a_repository_that_the_worker_made_is_committed_as_files() {
    let project = TestRepo::new();
    let (worktree, inside) = project.open(&project.spec("one"));
    inside.write("tool/main.rs", "x").git("init -q tool");

    worktree.commit_changes("Work").unwrap();

    assert_eq!(project.files_in("fbatch/one"), "tool/main.rs");
}

#[test]
fn a_deleted_worktree_is_made_again() {
    let project = TestRepo::new();
    let (worktree, inside) = project.open(&project.spec("one"));
    worktree.record_setup().unwrap();
    inside.write("work", "x");
    let branch = worktree.commit_changes("Work").unwrap();

    project.remove(".fbatch");
    assert!(branch.is_some());
    assert!(matches!(
        worktree.commit_changes("Gone"),
        Err(super::GitError::WorktreeVanished(_))
    ));

    let (worktree, inside) = project.open(&project.spec("one"));
    assert!(worktree.needs_setup());
    assert!(inside.has("work"));
}

#[test]
fn uncommitted_work_outlives_a_lost_record() {
    let project = TestRepo::new();
    let (_, inside) = project.open(&project.spec("one"));
    inside.write("work", "x");

    project.remove(".git/fbatch");

    let (worktree, _) = project.open(&project.spec("one"));
    assert_eq!(worktree.commit_changes("Work").unwrap().unwrap().files, 1);
}

#[test]
fn many_can_be_opened_at_once() {
    let project = &TestRepo::new();

    std::thread::scope(|scope| {
        for name in ["x", "x", "y", "y", "z", "z"] {
            scope.spawn(move || project.open(&project.spec(name)));
        }
    });

    assert_eq!(project.worktree_count(), 4);
}

#[test]
fn impossible_worktrees_are_explained() {
    let project = TestRepo::unborn(Format::Sha1);

    let error = project.try_open(&project.spec("one")).unwrap_err();
    assert_contains(&error.to_string(), "first commit");

    let spec = WorktreeSpec {
        branch: "--force".to_owned(),
        ..project.spec("one")
    };
    let error = project.try_open(&spec).unwrap_err();
    assert_contains(&error.to_string(), "cannot be the name");
}
