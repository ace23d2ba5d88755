//! Finding a repository, and asking about it.

use super::{Format, TestRepo, assert_contains, strings};
use crate::git::{CommitLock, Repo, init_demo_repo};

test_every_format!(uncommitted_means_untracked_staged_or_edited);
fn uncommitted_means_untracked_staged_or_edited(format: Format) {
    let project = TestRepo::in_format(format);
    project.write("clean", "x").write("gone", "x").commit_all();
    project.write("a", "staged").git("add a");
    project
        .write("a", "a\n")
        .write("b", "edited")
        .write("d/new", "x")
        .write(".fbatch/x", "x");
    project.remove("gone");

    let asked = strings(&["a", "b", "clean", "d/new", ".fbatch/x", "gone", "never"]);
    let found = project.repo().uncommitted_among(&asked).unwrap();

    assert_eq!(
        Vec::from_iter(found),
        [".fbatch/x", "a", "b", "d/new", "gone"]
    );
    assert_eq!(
        project.repo().uncommitted().unwrap(),
        ["a", "b", "gone", "d/new"]
    );
}

#[test]
fn uncommitted_files_are_named_from_the_project() {
    let top = TestRepo::new();
    top.write("a", "outside the project").write("sub/new", "x");

    let project = TestRepo::at(&top.root.join("sub"));

    assert_eq!(project.repo().uncommitted().unwrap(), ["new"]);
}

#[test]
fn a_demo_repository_holds_the_whole_directory() {
    let project = TestRepo::outside_git();
    project.write("ideas/pending.md", "x");
    assert!(
        Repo::discover(&project.root, &project.settings)
            .unwrap()
            .is_none()
    );

    init_demo_repo(&project.root).unwrap();

    assert_eq!(project.files_in("main"), "ideas/pending.md");
    assert_eq!(project.status(), "");
}

#[test]
#[ignore = "needs root, to give a directory to another user"]
fn another_users_repository_is_explained() {
    let project = TestRepo::new();
    std::os::unix::fs::chown(&project.root, Some(54_321), None).unwrap();

    let error = Repo::discover(&project.root, &project.settings).unwrap_err();

    assert_contains(&error.to_string(), "--add safe.directory");
}

#[test]
fn the_commit_lock_has_one_holder_at_a_time() {
    let state_dir = tempfile::tempdir().unwrap();

    let lock = CommitLock::acquire(state_dir.path()).unwrap();
    assert!(state_dir.path().join("commit.lock").exists());
    assert!(CommitLock::try_acquire(state_dir.path()).unwrap().is_none());

    drop(lock);
    assert!(CommitLock::try_acquire(state_dir.path()).unwrap().is_some());
}
