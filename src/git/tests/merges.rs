//! Merging and rejecting branches.

use std::fs;

use jiff::Timestamp;

use super::{Format, TestRepo, assert_contains};
use crate::fs::dir;
use crate::git::{GitError, MergeCheck, MergeOutcome, RejectedBranches, Worktrees};

#[track_caller]
fn stop_reason(outcome: MergeOutcome) -> String {
    match outcome {
        MergeOutcome::Stopped(reason) => reason,
        other => panic!("{other:?}"),
    }
}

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

    assert_contains(&stop_reason(project.merge(&branch)), expected);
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

    let outcome = project.merge(&branch);

    assert_eq!(
        outcome,
        MergeOutcome::Done {
            commit: project.git("rev-parse main")
        }
    );
    assert_eq!(project.read("a"), "theirs");
    assert_eq!(project.read("b"), "unstaged");
    assert_eq!(project.git("show :b"), "staged");
    assert_eq!(project.status(), "MM b,?? d/mine");
    assert_contains(&project.git("cat-file commit main"), "gpgsig");
    assert!(!project.repo().branch_exists("fbatch/one"));
    assert_eq!(project.merge(&branch), MergeOutcome::AlreadyMerged);
}

#[test]
fn a_conflict_stops_a_merge() {
    assert_stopped_by("conflicts with main in a;", |project| {
        project.write("a", "mine").commit_all();
    });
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

    let outcome = project.merge(&branch);

    let commit = project.git("rev-parse main");
    assert_eq!(outcome, MergeOutcome::Done { commit });
    assert_eq!(project.read("a"), "theirs");
    assert_eq!(project.merge(&branch), MergeOutcome::AlreadyMerged);
    assert!(project.repo().branch_exists("fbatch/one"));

    project.remove(BRANCH_LOCK);
    assert_eq!(project.merge(&branch), MergeOutcome::AlreadyMerged);
    assert!(!project.repo().branch_exists("fbatch/one"));
}

#[test]
fn the_target_need_not_be_checked_out_here() {
    let project = TestRepo::new();
    let first = project.branch("x", &[("x", "x")]);
    let second = project.branch("y", &[("y", "y")]);

    project.git("checkout -qb side");
    project.merge(&first);
    assert_eq!(project.git("show main:x"), "x");

    project.git("worktree add -q ../other main");
    project.merge(&second);

    let other = TestRepo::at(&project.root.join("../other"));
    assert!(other.has("y"));
    assert!(!project.has("x"));
    assert!(!project.has("y"));
    assert_eq!(other.status(), "");
    assert_eq!(project.status(), "");
}

#[test]
fn the_merged_result_is_what_is_verified() {
    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", "theirs")]);

    let outcome = project.merge_verified(&branch, |_| MergeCheck::Failed("tests fail".to_owned()));
    assert_eq!(stop_reason(outcome), "tests fail");
    assert_eq!(project.read("a"), "a\n");

    // The target moves during the first check, so there must be a second.
    let mut seen = Vec::new();
    let outcome = project.merge_verified(&branch, |dir| {
        if seen.is_empty() {
            project.write("b", "moved").commit_all();
        }
        let merged = TestRepo::at(dir);
        seen.push([merged.read("a"), merged.read("b")]);
        MergeCheck::Passed
    });

    assert!(matches!(outcome, MergeOutcome::Done { .. }), "{outcome:?}");
    assert_eq!(seen, [["theirs", "b\n"], ["theirs", "moved"]]);
    assert_eq!(project.worktree_count(), 1);
}

#[test]
fn only_the_user_merges_a_branch_that_has_changed_since_it_was_recorded() {
    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", "examined")]);
    let (_, inside) = project.open(&project.spec("one"));
    inside.write("a", "later");

    let outcome = project.merge_verified(&branch, |_| MergeCheck::Passed);
    assert!(stop_reason(outcome).contains("has changed since"));
    assert_eq!(project.read("a"), "a\n");

    assert!(matches!(project.merge(&branch), MergeOutcome::Done { .. }));
    assert_eq!(project.read("a"), "later");
}

#[test]
fn a_repeated_merge_spares_a_later_item_of_the_same_name() {
    let project = TestRepo::new();
    let branch = project.branch("one", &[("a", "theirs")]);
    project.merge(&branch);
    let (_, inside) = project.open(&project.spec("one"));
    inside.write("unfinished", "x");

    assert_eq!(project.merge(&branch), MergeOutcome::AlreadyMerged);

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
    assert_contains(&stop_reason(project.merge(&branch)), "is gone");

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
