//! Merging and rejecting branches.

use std::fs;

use jiff::Timestamp;

use super::{Format, TestRepo, assert_contains};
use crate::fs::dir;
use crate::git::{GitError, MergeOutcome, Pushed, RejectedBranches, Worktrees};

/// The refs, the index and the files, as far as git shows them.
fn full_state(project: &TestRepo) -> [String; 4] {
    [
        "show-ref",
        "diff",
        "diff --cached",
        "status --short --ignored",
    ]
    .map(|args| project.git(args))
}

/// Asserts that, after the user's `action`, a merge stops for a reason that holds `expected`, and
/// changes nothing.
#[track_caller]
fn assert_stopped_by(expected: &str, action: fn(&TestRepo)) {
    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", "theirs"), ("b", "theirs"), ("d/new", "x")]);
    action(&project);
    let before = full_state(&project);

    assert_contains(&project.merge(&branch).unwrap_err().to_string(), expected);
    assert_eq!(full_state(&project), before);
}

test_every_format!(a_merge_leaves_unrelated_work_alone);
fn a_merge_leaves_unrelated_work_alone(format: Format) {
    let project = TestRepo::in_format(format);
    let branch = project.branch("one", &[("a", "theirs"), ("d/new", "x")]);
    project.write("later", "x").commit_all();
    project.write("b", "staged").git("add b");
    project
        .write("b", "unstaged")
        .write("d/mine", "x")
        .enable_signing();

    assert_eq!(project.merge(&branch).unwrap(), Pushed::Added);

    assert_eq!(project.read("a"), "theirs");
    assert_eq!(project.read("b"), "unstaged");
    assert_eq!(project.git("show :b"), "staged");
    assert_eq!(project.status(), "MM b,?? d/mine");
    assert_contains(&project.git("cat-file commit main"), "gpgsig");
    assert!(!project.repo().branch_exists("fbatch/one"));
    assert_eq!(project.merge(&branch).unwrap(), Pushed::AlreadyMerged);
}

#[test]
fn a_conflict_stops_a_merge() {
    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", "theirs"), ("b", "theirs")]);
    project.write("a", "mine").commit_all();

    let files = vec!["a".to_owned()];
    assert_eq!(project.merge(&branch).unwrap(), Pushed::Conflict { files });
}

#[test]
fn an_uncommitted_change_stops_a_merge() {
    assert_stopped_by("in a;", |project| {
        project.write("a", "mine");
    });
    assert_stopped_by("in a;", |project| project.remove("a"));
    assert_stopped_by("in a;", |project| {
        project.write("a", "mine").git("add a");
        project.write("a", "a\n");
    });
    assert_stopped_by("in d/new;", |project| {
        project.write("d/new", "mine");
    });
}

#[test]
fn an_ignored_file_stops_a_merge() {
    assert_stopped_by("in d/new;", |project| {
        project
            .write("d/new", "mine")
            .write(".git/info/exclude", "d");
    });
    assert_stopped_by("in d;", |project| {
        project.write("d", "mine").write(".git/info/exclude", "d");
    });
    assert_stopped_by("in d/new/x;", |project| {
        project
            .write("d/new/x", "mine")
            .write(".git/info/exclude", "d");
    });
}

#[test]
fn a_locked_index_stops_a_merge() {
    assert_stopped_by("index.lock", |project| {
        project.write(".git/index.lock", "");
    });
}

#[test]
fn a_merge_succeeds_even_if_its_branch_cannot_be_deleted() {
    const BRANCH_LOCK: &str = ".git/refs/heads/fbatch/one.lock";

    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", "theirs")]);
    project.write(BRANCH_LOCK, "");

    assert_eq!(project.merge(&branch).unwrap(), Pushed::Added);

    assert_eq!(project.read("a"), "theirs");
    assert_eq!(project.merge(&branch).unwrap(), Pushed::AlreadyMerged);
    assert!(project.repo().branch_exists("fbatch/one"));

    project.remove(BRANCH_LOCK);
    assert_eq!(project.merge(&branch).unwrap(), Pushed::AlreadyMerged);
    assert!(!project.repo().branch_exists("fbatch/one"));
}

#[test]
fn the_target_need_not_be_checked_out_here() {
    let project = TestRepo::new();
    let first = project.branch("x", &[("x", "x")]);
    let second = project.branch("y", &[("y", "y")]);

    project.git("checkout -qb side");
    project.merge(&first).unwrap();
    assert_eq!(project.git("show main:x"), "x");

    project.git("worktree add -q ../other main");
    project.merge(&second).unwrap();

    let other = TestRepo::at(&project.root.join("../other"));
    assert!(other.has("y"));
    assert!(!project.has("x"));
    assert!(!project.has("y"));
    assert_eq!(other.status(), "");
    assert_eq!(project.status(), "");
}

#[test]
fn a_branch_that_has_changed_since_it_was_recorded_is_not_combined() {
    let project = TestRepo::new();
    let part = project.branch("part", &[("a", "examined")]);
    project.open(&project.spec("part")).1.write("a", "later");
    let (worktree, inside) = project.open(&project.spec("whole"));

    let outcome = worktree.merge_from(&part, "Combine").unwrap();

    assert_contains(&format!("{outcome:?}"), "has changed since");
    assert_eq!(inside.read("a"), "a\n");
}

#[test]
fn the_work_digest_ignores_only_fbatchs_own_files() {
    let project = TestRepo::new();
    let own = ["notes/q/in.md", "notes/q/runs"].map(str::to_owned);
    let digest_with = |path: &str| {
        project.write(path, "x").commit_all();
        project.repo().work_digest("HEAD", &own).unwrap()
    };

    let mut seen = vec![digest_with("first")];
    for path in ["in.md", "runs/1/out.md", "failed-20260101_000000.md"] {
        assert_eq!(digest_with(&format!("notes/q/{path}")), seen[0], "{path}");
    }
    for path in ["notes/q/runs.md", "notes/other/deep/a", "in.md"] {
        let digest = digest_with(path);
        assert!(!seen.contains(&digest), "{path}");
        seen.push(digest);
    }
}

#[test]
fn a_repeated_merge_spares_a_later_item_of_the_same_name() {
    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", "theirs")]);
    project.merge(&branch).unwrap();
    let (_, inside) = project.open(&project.spec("one"));
    inside.write("unfinished", "x");

    assert_eq!(project.merge(&branch).unwrap(), Pushed::AlreadyMerged);

    assert!(inside.has("unfinished"));
    assert!(!project.has("unfinished"));
}

#[test]
fn a_branch_can_be_merged_into_a_worktree_in_place_of_its_target() {
    let project = TestRepo::new();
    let main = project.git("rev-parse main");
    let part = project.branch("part", &[("new", "x")]);
    let (worktree, inside) = project.open(&project.spec("whole"));

    let outcome = worktree.merge_from(&part, "Combine").unwrap();

    assert_eq!(
        outcome,
        MergeOutcome::Done {
            commit: project.git("rev-parse fbatch/whole")
        }
    );
    assert_eq!(inside.read("new"), "x");
    assert_eq!(project.git("rev-parse main"), main);
}

test_every_format!(a_rejected_branch_is_kept_until_pruned);
fn a_rejected_branch_is_kept_until_pruned(format: Format) {
    let project = TestRepo::in_format(format);
    let repo = project.repo();
    let rejected = RejectedBranches::new(&repo);
    let branch = project.branch("one", &[("a", "theirs")]);
    project.open(&project.spec("one"));

    let kept = rejected.reject(&branch).unwrap();
    assert!(kept.starts_with("refs/fbatch/rejected/"), "{kept}");
    assert!(kept.ends_with("/fbatch/one"), "{kept}");
    assert_eq!(rejected.reject(&branch).unwrap(), kept);
    assert!(!repo.branch_exists("fbatch/one"));

    rejected.prune(Timestamp::UNIX_EPOCH).unwrap();
    assert_eq!(project.git(&format!("rev-parse {kept}")), branch.tip);

    rejected.prune(Timestamp::MAX).unwrap();
    assert_eq!(
        project.git("for-each-ref --format=%(refname)"),
        "refs/heads/main"
    );
}

#[test]
fn a_branch_is_deleted_even_if_its_record_cannot_be() {
    let project = TestRepo::new();
    let repo = project.repo();
    let branch = project.branch("one", &[("a", "theirs")]);
    // Unlike a lack of permission, a directory in its place also stops root.
    let record = dir::list(&repo.fbatch_dir().join("branches")).unwrap()[0].path();
    fs::remove_file(&record).unwrap();
    fs::create_dir(&record).unwrap();

    Worktrees::new(&repo)
        .delete_branch(&branch.name, Some(&branch.tip))
        .unwrap();

    assert!(!repo.branch_exists("fbatch/one"));
}

#[test]
fn a_branch_that_the_user_has_checked_out_is_not_rejected() {
    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", "theirs")]);
    project.git("checkout -q fbatch/one");

    let error = RejectedBranches::new(&project.repo())
        .reject(&branch)
        .unwrap_err();

    assert!(
        matches!(error, GitError::BranchCheckedOut { .. }),
        "{error}"
    );
    assert!(project.repo().branch_exists("fbatch/one"));
}
