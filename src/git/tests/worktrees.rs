//! Worktrees, and what workers do to them.

use super::{TestRepo, strings};
use crate::git::{MergeOutcome, WorktreeSpec};

#[test]
fn work_is_kept_across_attempts_and_off_the_checkout() {
    for project in TestRepo::formats() {
        let spec = project.spec("one");
        let base = project.git("rev-parse HEAD");
        project.write("a", "mine");
        let (worktree, inside) = project.open(&spec);
        assert_eq!(worktree.save("Nothing").unwrap(), None);
        inside.write("own", "1\n2\n").commit_all();
        inside.write("partial", "1\n").remove("b");
        project.git("checkout -qb elsewhere");
        let branch = project.open(&spec).0.save("Rest").unwrap().unwrap();
        assert_eq!(
            (branch.files, branch.insertions, branch.deletions),
            (3, 3, 1)
        );
        assert_eq!(
            (&branch.base, branch.target.as_deref()),
            (&base, Some("main"))
        );
        assert_eq!(
            project.git("log --format=%s fbatch/one"),
            "Rest\nWork\nWork"
        );
        assert_eq!(inside.status() + &project.status(), " M a");
        project.close(&spec);
        project.close(&spec);
        assert!(!spec.path.exists());
        assert_eq!(project.open(&spec).0.save("Again").unwrap(), Some(branch));
    }
}

#[test]
fn no_changes_no_branch() {
    for project in TestRepo::formats() {
        let spec = project.spec("one");
        project.open(&spec);
        assert!(project.repo().branch_exists("fbatch/one"));
        project.git("pack-refs --all");
        project.close(&spec);
        assert!(!project.repo().branch_exists("fbatch/one"));
        assert_eq!(project.git("worktree list").lines().count(), 1);
    }
}

#[test]
fn inputs_copies_and_setup_are_not_the_workers_change() {
    let main = TestRepo::new();
    let project = TestRepo::at(&main.root.join("sub"));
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
    assert_eq!(
        inside.read("design.md") + &inside.read("new.md") + &inside.read(".env"),
        "draftnewKEY=1"
    );
    assert!(worktree.needs_setup);
    inside.write("deps/lib", "x");
    worktree.mark_set_up().unwrap();
    assert_eq!(worktree.save("Nothing").unwrap(), None);

    project.write("new.md", "newer");
    let (worktree, inside) = project.open(&spec);
    assert!(!worktree.needs_setup);
    assert_eq!(inside.read("new.md"), "newer");
    inside
        .write("work", "x")
        .write(".env", "KEY=2")
        .commit_all();
    let branch = worktree.save("Work").unwrap().unwrap();
    assert_eq!(main.git("diff --name-only main fbatch/one"), "sub/work");
    assert_eq!(main.git("log --all --full-history -- sub/.env"), "");
    assert!(matches!(
        project.repo().merge(&branch, "Merge", None).unwrap(),
        MergeOutcome::Done { .. }
    ));
    assert_eq!(main.status(), " M sub/design.md,?? sub/.env,?? sub/new.md");
}

#[test]
fn the_branch_gets_a_workers_change_to_an_input_and_never_the_persons() {
    let lines = |first: &str, last: &str| format!("{first}\n{}{last}\n", "and so on\n".repeat(6));
    let tracked = ["apart", "tangled", "moved", "torn", "clean"];
    for commits in [false, true] {
        let project = TestRepo::new();
        tracked
            .iter()
            .for_each(|name| _ = project.write(name, lines("1", name)));
        project.commit_all();
        tracked[..4]
            .iter()
            .for_each(|name| _ = project.write(name, lines("mine", name)));
        project
            .write("new", "mine\n")
            .write("wanders", "mine, and far from home\n");
        let inputs = strings(&[&tracked[..], &["new", "wanders"]].concat());
        let spec = WorktreeSpec {
            inputs,
            ..project.spec("one")
        };
        let (worktree, inside) = project.open(&spec);
        inside
            .write("apart", lines("mine", "worked"))
            .write("tangled", lines("mine too", "tangled"));
        inside
            .write("clean", "worked\n")
            .write("new", "mine\nworked\n");
        for (from, to) in [
            ("moved", "there"),
            ("wanders", "arrived"),
            ("torn", "apart-too"),
        ] {
            std::fs::rename(inside.root.join(from), inside.root.join(to)).unwrap();
        }
        inside.write("apart-too", lines("mine too", "torn"));
        if commits {
            inside.commit_all();
        }
        for _attempt in 0..2 {
            project.open(&spec).0.save("Work").unwrap().unwrap();
            assert_eq!(
                worktree.unsaved_files().unwrap(),
                ["apart-too", "arrived", "new", "tangled", "torn"]
            );
            assert_eq!(
                inside.read("new") + &inside.read("apart"),
                format!("mine\nworked\n{}", lines("mine", "worked"))
            );
        }
        worktree.mark_set_up().unwrap();
        project.close(&spec);
        assert_eq!(
            project.git("show fbatch/one:apart"),
            lines("1", "worked").trim()
        );
        assert_eq!(project.git("show fbatch/one:clean"), "worked");
        assert_eq!(
            project.git("show fbatch/one:there"),
            lines("1", "moved").trim()
        );
        let history = project.git("log -p main..fbatch/one");
        assert!(!history.contains("mine"), "{history}");
    }
}

#[test]
fn an_item_starts_from_those_it_comes_after() {
    let project = TestRepo::new();
    let tips = [("x", "a"), ("y", "b"), ("z", "a")]
        .map(|(name, file)| project.branch(name, &[(file, name)]).tip);
    let (worktree, inside) = project.open(&WorktreeSpec {
        after: tips[..2].to_vec(),
        inputs: strings(&["a"]),
        ..project.spec("next")
    });
    assert_eq!(inside.read("a") + &inside.read("b"), "xy");
    assert_eq!(worktree.save("Nothing").unwrap(), None);
    for (after, said) in [
        (tips.to_vec(), "conflicts in a;"),
        (strings(&["--all"]), "is gone"),
    ] {
        let error = project
            .repo()
            .open_worktree(&WorktreeSpec {
                after,
                ..project.spec("bad")
            })
            .unwrap_err();
        assert!(error.to_string().contains(said), "{error}");
        assert!(!project.repo().branch_exists("fbatch/bad"));
    }
}

#[test]
fn work_survives_whatever_the_worker_does_to_git() {
    let mischief: [fn(&TestRepo, &TestRepo); 9] = [
        |_, inside| drop(inside.git("checkout -qb other main")),
        |_, inside| drop(inside.git("checkout -q --detach")),
        |_, inside| {
            drop((
                inside.git("checkout -qb other"),
                inside.git("branch -D fbatch/one"),
            ))
        },
        |_, inside| inside.remove(".git"),
        |project, _| project.remove(".git/worktrees"),
        |project, _| project.sign(false),
        |project, _| project.hook("pre-commit", "false"),
        |project, _| {
            let lock =
                std::fs::File::create(project.root.join(".git/worktrees/one/index.lock")).unwrap();
            lock.set_modified(std::time::UNIX_EPOCH).unwrap();
        },
        |project, inside| {
            project.write("first", "clash").commit_all();
            inside.git_fails("merge main");
        },
    ];
    for (number, act) in mischief.iter().enumerate() {
        let project = TestRepo::new();
        let (worktree, inside) = project.open(&project.spec("one"));
        inside.write("first", "1").commit_all();
        act(&project, &inside);
        inside.write("second", "2");
        assert_eq!(worktree.save("Rest").unwrap().unwrap().files, 2, "{number}");
        assert_eq!(
            inside.git("status --porcelain -b") + &project.status(),
            "## fbatch/one",
            "{number}"
        );
        assert_eq!(inside.repo().commit_blocker(), None);
    }
}

#[test]
fn a_repository_that_the_worker_made_is_saved_as_files() {
    let project = TestRepo::new();
    let (worktree, inside) = project.open(&project.spec("one"));
    inside.write("tool/main.rs", "x").git("init -q tool");
    worktree.save("Work").unwrap();
    assert_eq!(project.files_in("fbatch/one"), "tool/main.rs");
}

#[test]
fn a_deleted_worktree_is_made_again() {
    let project = TestRepo::new();
    let (worktree, inside) = project.open(&project.spec("one"));
    worktree.mark_set_up().unwrap();
    inside.write("work", "x");
    let branch = worktree.save("Work").unwrap();
    project.remove(".fbatch");
    assert_eq!(worktree.save("Gone").unwrap(), branch);
    let (worktree, inside) = project.open(&project.spec("one"));
    assert!(worktree.needs_setup);
    assert!(inside.has("work"));
}

#[test]
fn unsaved_work_outlives_a_lost_record() {
    let project = TestRepo::new();
    project.open(&project.spec("one")).1.write("work", "x");
    project.remove(".git/fbatch");
    assert_eq!(
        project
            .open(&project.spec("one"))
            .0
            .save("Work")
            .unwrap()
            .unwrap()
            .files,
        1
    );
}

#[test]
fn many_can_open_at_once() {
    let project = &TestRepo::new();
    std::thread::scope(|scope| {
        for number in 0..6 {
            scope.spawn(move || project.open(&project.spec(&format!("n{}", number / 2))));
        }
    });
    assert_eq!(project.git("worktree list").lines().count(), 4);
}

#[test]
fn impossible_worktrees_are_explained() {
    let project = TestRepo::unborn("").unwrap();
    let error = |spec| project.repo().open_worktree(&spec).unwrap_err().to_string();
    assert!(error(project.spec("one")).contains("first commit"));
    assert!(
        error(WorktreeSpec {
            branch: "--force".to_owned(),
            ..project.spec("one")
        })
        .contains("cannot be the name")
    );
}
