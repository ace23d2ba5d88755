//! What a reused checkout keeps of its last user, and what it must not.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::SystemTime;

use super::{Format, TestRepo, strings};
use crate::git::{CheckoutSpec, WorktreeSpec, Worktrees};
use crate::model::config::Worker;

fn caching(globs: &[&str]) -> Worker {
    Worker {
        cache: strings(globs),
        ..Worker::default()
    }
}

/// Calls `visit` in a borrowed checkout of HEAD.
fn borrow<T>(project: &TestRepo, worker: &Worker, visit: impl FnOnce(&TestRepo) -> T) -> T {
    Worktrees::new(&project.repo())
        .with_checkout("HEAD", worker, |dir| visit(&TestRepo::at(dir)))
        .unwrap()
}

/// Every path with its mode and content, and what git says of the checkout.
fn describe(checkout: &TestRepo) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in walkdir::WalkDir::new(&checkout.root).sort_by_file_name() {
        let entry = entry.unwrap();
        let mode = entry.metadata().unwrap().permissions().mode();
        let content = fs::read_to_string(entry.path()).ok();
        lines.push(format!("{} {mode:o} {content:?}", entry.path().display()));
    }

    for command in [
        "ls-files -v --stage",
        "status",
        "for-each-ref",
        "config --list",
    ] {
        lines.push(checkout.git(command));
    }
    lines
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn mtime(checkout: &TestRepo, path: &str) -> SystemTime {
    let metadata = fs::metadata(checkout.root.join(path)).unwrap();
    metadata.modified().unwrap()
}

test_every_format!(a_reused_checkout_is_as_a_new_one);
fn a_reused_checkout_is_as_a_new_one(format: Format) {
    let project = TestRepo::in_format(format);
    project.write(".gitignore", "ignored*\n");
    project.write("dir/c", "c").write("other/d", "d");
    project.write("linked/e", "e").commit_all();
    project.git("config extensions.worktreeConfig true");
    let worker = Worker::default();

    let when_new = borrow(&project, &worker, |inside| {
        let when_new = describe(inside);
        inside.write("committed", "x").commit_all();
        inside.git("update-index --assume-unchanged a");
        inside.git("update-index --skip-worktree dir/c");
        inside.git("update-ref refs/worktree/mine HEAD");
        inside.git("config --worktree mine.key value");
        inside.git("bisect start");
        inside.git("init -q nested");
        inside.git("init -q other");
        inside.write("a", "A\n").remove("dir/c");
        inside.remove("linked");
        inside
            .write("untracked", "x")
            .write("ignored/locked/x", "x");
        symlink(project.root.join("linked"), inside.root.join("linked")).unwrap();
        fs::create_dir(inside.root.join("empty")).unwrap();
        set_mode(&inside.root.join("b"), 0o600);
        set_mode(&inside.root.join("dir"), 0o700);
        set_mode(&inside.root.join("ignored/locked"), 0o500);
        when_new
    });

    assert_eq!(borrow(&project, &worker, describe), when_new);
    assert_eq!(project.status(), "");
}

#[test]
fn only_ignored_folders_stay_as_caches_and_only_for_the_same_worker() {
    let project = TestRepo::new();
    project.write(".gitignore", "deps\nout/\n");
    project.write("app/main", "x").commit_all();
    let worker = caching(&["**/deps", "unignored"]);

    borrow(&project, &worker, |inside| {
        inside.write("app/deps/lib", "x").write("out/x", "x");
        inside.write("unignored/x", "x");
        symlink(&project.root, inside.root.join("deps")).unwrap();
    });

    let other = Worker {
        copy: strings(&[".env"]),
        ..worker.clone()
    };
    assert!(!borrow(&project, &other, |inside| inside.has("app/deps")));
    borrow(&project, &worker, |inside| {
        assert_eq!(inside.git("status --porcelain --ignored"), "!! app/deps/");
    });
}

#[test]
fn a_file_that_was_touched_is_newer_than_the_cache_and_others_keep_their_time() {
    let project = TestRepo::new();
    project.write(".gitignore", "out/\n").commit_all();
    let worker = caching(&["out"]);

    let untouched = borrow(&project, &worker, |inside| {
        // As if it was built from an edit, which was then undone from a backup.
        let file = fs::File::open(inside.root.join("a")).unwrap();
        inside.write("out/a.o", "of the edit");
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        inside.git("update-index --refresh");
        mtime(inside, "b")
    });

    borrow(&project, &worker, |inside| {
        let seconds = |path| {
            let since_epoch = mtime(inside, path).duration_since(SystemTime::UNIX_EPOCH);
            since_epoch.unwrap().as_secs()
        };
        assert!(seconds("a") > seconds("out/a.o"));
        assert_eq!(mtime(inside, "b"), untouched);
    });
}

#[test]
fn files_are_written_again_when_the_rules_for_writing_them_change() {
    let project = TestRepo::new();
    let read_a = || borrow(&project, &Worker::default(), |inside| inside.read("a"));
    assert_eq!(read_a(), "a\n");

    project.git("config core.autocrlf true");
    assert_eq!(read_a(), "a\r\n");

    project.write(".gitattributes", "a eol=lf\n").commit_all();
    assert_eq!(read_a(), "a\n");
}

#[test]
fn a_checkout_that_cannot_be_cleaned_is_replaced() {
    let project = TestRepo::new();
    let worker = Worker::default();
    let when_new = borrow(&project, &worker, describe);

    for entry in walkdir::WalkDir::new(project.root.join(".git/fbatch/checkouts")) {
        let entry = entry.unwrap();
        if entry.file_name() == "baseline.index" {
            fs::write(entry.path(), "damaged").unwrap();
        }
    }

    assert_eq!(borrow(&project, &worker, describe), when_new);
}

#[test]
fn a_checkout_in_use_is_never_lent_and_a_branch_gets_its_own_again() {
    let project = TestRepo::new();
    let repo = project.repo();
    let worktrees = Worktrees::new(&repo);
    let worker = Worker::default();
    let spec = WorktreeSpec {
        checkout: CheckoutSpec::of(&worker),
        ..project.spec("one")
    };

    let borrowed = worktrees.borrow("HEAD", &worker).unwrap();
    let (_, inside) = project.open(&spec);
    inside.write("work", "x");
    let third = borrow(&project, &worker, |third| third.root.clone());
    assert_ne!(borrowed.project_dir(), inside.root);
    assert!(third != inside.root && third != borrowed.project_dir());

    drop(borrowed);
    worktrees.close(&spec.branch).unwrap();
    assert_eq!(inside.git("branch --show-current"), "");
    assert_eq!(project.open(&spec).1.root, inside.root);
}

#[test]
fn a_worktree_of_an_earlier_release_is_taken_up_and_then_removed() {
    let project = TestRepo::new();
    let head = project.git("rev-parse HEAD");
    project.git("worktree add -q -b fbatch/one .fbatch/worktrees/one");
    let top_dir = project.root.join(".fbatch/worktrees/one");
    let record = serde_json::json!({
        "start": head, "base": head, "tip": head, "target": "main",
        "path": top_dir, "whole": true, "set_up": true,
    });
    let name = crate::base::text::digest(&["fbatch/one"]);
    project.write(
        &format!(".git/fbatch/branches/{name}.json"),
        record.to_string(),
    );
    project.write(".fbatch/worktrees/one/work", "x");

    assert_eq!(project.open(&project.spec("one")).1.root, top_dir);
    Worktrees::new(&project.repo()).close("fbatch/one").unwrap();

    assert_eq!(project.files_in("fbatch/one"), "work");
    assert!(!top_dir.exists());
}
