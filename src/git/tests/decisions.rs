//! Accepting and rejecting branches.

use std::path::Path;

use jiff::Timestamp;

use super::TestRepo;
use crate::git::MergeOutcome;
use crate::model::stored::Branch;

fn merge(project: &TestRepo, branch: &Branch) -> MergeOutcome {
    project.repo().merge(branch, "Accept it", None).unwrap()
}

#[test]
fn a_merge_leaves_unrelated_work_alone() {
    for project in TestRepo::formats() {
        let branch = project.branch("one", &[("a", "theirs"), ("d/new", "x")]);
        project.write("later", "x").commit_all();
        project.write("b", "staged").git("add b");
        project
            .write("b", "unstaged")
            .write("d/mine", "x")
            .sign(true);
        assert_eq!(
            merge(&project, &branch),
            MergeOutcome::Done {
                commit: project.git("rev-parse main")
            }
        );
        assert_eq!(
            project.read("a") + &project.read("b") + &project.git("show :b"),
            "theirsunstagedstaged"
        );
        assert_eq!(project.status(), "MM b,?? d/mine");
        assert!(project.git("cat-file commit main").contains("gpgsig"));
        assert!(!project.repo().branch_exists("fbatch/one"));
        assert_eq!(merge(&project, &branch), MergeOutcome::AlreadyMerged);
    }
}

#[test]
fn whatever_is_in_the_way_is_named_and_nothing_changes() {
    type Case = (&'static str, fn(&TestRepo));
    let cases: [Case; 9] = [
        ("conflicts with main in a;", |project| {
            project.write("a", "mine").commit_all()
        }),
        ("in a;", |project| _ = project.write("a", "mine")),
        ("in a;", |project| project.remove("a")),
        ("in a;", |project| {
            _ = (
                project.write("a", "mine").git("add a"),
                project.write("a", "a\n"),
            )
        }),
        ("in d/new;", |project| _ = project.write("d/new", "mine")),
        ("in d/new;", |project| {
            _ = project
                .write("d/new", "mine")
                .write(".git/info/exclude", "d")
        }),
        ("in d;", |project| {
            _ = project.write("d", "mine").write(".git/info/exclude", "d")
        }),
        ("in d/new/x;", |project| {
            _ = project
                .write("d/new/x", "mine")
                .write(".git/info/exclude", "d")
        }),
        ("index.lock", |project| {
            _ = project.write(".git/index.lock", "")
        }),
    ];
    for (said, act) in cases {
        let project = TestRepo::new();
        let branch = project.branch("one", &[("a", "theirs"), ("b", "theirs"), ("d/new", "x")]);
        act(&project);
        let state = || {
            [
                "show-ref",
                "diff",
                "diff --cached",
                "status --short --ignored",
            ]
            .map(|words| project.git(words))
        };
        let before = state();
        let outcome = merge(&project, &branch);
        assert!(
            matches!(&outcome, MergeOutcome::Stopped(why) if why.contains(said)),
            "{said}: {outcome:?}"
        );
        assert_eq!(state(), before);
    }
}

#[test]
fn the_target_need_not_be_checked_out_here() {
    let project = TestRepo::new();
    let branches = [
        project.branch("x", &[("x", "x")]),
        project.branch("y", &[("y", "y")]),
    ];
    project.git("checkout -qb side");
    merge(&project, &branches[0]);
    assert_eq!(project.git("show main:x"), "x");
    project.git("worktree add -q ../other main");
    merge(&project, &branches[1]);
    let other = TestRepo::at(&project.root.join("../other"));
    assert!(other.has("y"));
    assert!(!project.has("x"));
    assert!(!project.has("y"));
    assert_eq!(other.status() + &project.status(), "");
}

#[test]
fn the_merged_result_is_what_is_verified() {
    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", "theirs")]);
    let stopped = project
        .repo()
        .merge(
            &branch,
            "Merge",
            Some(&mut |_| Err("tests fail".to_owned())),
        )
        .unwrap();
    assert_eq!(
        (stopped, project.read("a")),
        (
            MergeOutcome::Stopped("tests fail".to_owned()),
            "a\n".to_owned()
        )
    );
    let mut seen = Vec::new();
    let mut verify = |dir: &Path| {
        if seen.is_empty() {
            project.write("b", "moved").commit_all();
        }
        seen.push(TestRepo::at(dir).read("a") + &TestRepo::at(dir).read("b"));
        Ok(())
    };
    assert!(matches!(
        project
            .repo()
            .merge(&branch, "Merge", Some(&mut verify))
            .unwrap(),
        MergeOutcome::Done { .. }
    ));
    assert_eq!(seen, ["theirsb\n", "theirsmoved"]);
    assert_eq!(project.git("worktree list").lines().count(), 1);
}

#[test]
fn a_rejected_branch_is_kept_until_pruned() {
    for project in TestRepo::formats() {
        let repo = project.repo();
        let branch = project.branch("one", &[("a", "theirs")]);
        project.open(&project.spec("one"));
        let kept = repo.reject(&branch).unwrap();
        assert!(kept.starts_with("refs/fbatch/rejected/"), "{kept}");
        assert!(kept.ends_with("/fbatch/one"), "{kept}");
        assert_eq!(repo.reject(&branch).unwrap(), kept);
        assert!(
            matches!(merge(&project, &branch), MergeOutcome::Stopped(why) if why.contains("is gone"))
        );
        repo.prune_rejected(Timestamp::UNIX_EPOCH).unwrap();
        assert_eq!(project.git(&format!("rev-parse {kept}")), branch.tip);
        repo.prune_rejected(Timestamp::MAX).unwrap();
        assert_eq!(
            project.git("for-each-ref --format=%(refname)"),
            "refs/heads/main"
        );
    }
}

#[test]
fn a_repeated_merge_spares_a_later_item_of_the_same_name() {
    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", "theirs")]);
    merge(&project, &branch);
    let (_, inside) = project.open(&project.spec("one"));
    inside.write("unfinished", "x");
    assert_eq!(merge(&project, &branch), MergeOutcome::AlreadyMerged);
    assert!(inside.has("unfinished"));
    assert!(!project.has("unfinished"));
}

#[test]
fn a_long_diff_is_cut_at_a_line() {
    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", &"é\n".repeat(500))]);
    assert_eq!(
        project
            .repo()
            .diff(&branch, usize::MAX)
            .unwrap()
            .matches("+é\n")
            .count(),
        500
    );
    let cut = project.repo().diff(&branch, 200).unwrap();
    assert!(cut.len() <= 200, "{cut}");
    assert!(cut.ends_with("+é\n[the rest is left out]\n"), "{cut}");
}
