//! Commits in repositories as users have them.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use super::{Format, TestRepo, assert_contains, request, strings};
use crate::base::time::Period;
use crate::git::{CommitOutcome, CommitRequest};

const UNCHANGED: CommitOutcome = CommitOutcome::Unchanged {
    ignored: Vec::new(),
};

/// Asserts that a commit waits for a reason that holds `expected`, and changes nothing.
#[track_caller]
fn assert_deferred(project: &TestRepo, expected: &str) {
    project.write("ours", "x");
    let head = project.git("rev-parse HEAD");
    let index = project.git("ls-files --stage");

    let reason = project.repo().commit_blocker().unwrap().to_string();
    assert_contains(&reason, expected);
    assert_eq!(project.commit(&["ours"]), CommitOutcome::Deferred(reason));

    assert_eq!(project.git("rev-parse HEAD"), head);
    assert_eq!(project.git("ls-files --stage"), index);
}

#[track_caller]
fn failure_reason(outcome: CommitOutcome) -> String {
    match outcome {
        CommitOutcome::Failed(reason) => reason,
        other => panic!("{other:?}"),
    }
}

fn assert_commits_only_the_named_paths(project: &TestRepo) {
    project.write("a", "staged\n").git("add a");
    project
        .write("a", "unstaged\n")
        .write("later", "x")
        .git("add -N later");
    project.write("theirs", "x").write("ideas/not.md", "x");
    project
        .write("ideas/*.md", "x")
        .write(":(top)-n", "x")
        .remove("b");
    let paths = ["ideas/*.md", ":(top)-n", "b", "never"];

    assert_eq!(project.committed(&paths), ":(top)-n b ideas/*.md");

    assert_eq!(project.status(), "MM a, A later,?? ideas/not.md,?? theirs");
    assert_eq!(project.git("show :a"), "staged");
    assert_eq!(
        project.git("log -g -1 --format=%an,%s,%gs"),
        "Tester,Finish one,commit: Finish one"
    );
    assert_eq!(project.commit(&paths), UNCHANGED);
    assert_eq!(project.repo().current_branch().unwrap(), "main");
    project.git("fsck --strict");
}

test_every_format!(only_the_named_paths_are_committed);
fn only_the_named_paths_are_committed(format: Format) {
    assert_commits_only_the_named_paths(&TestRepo::in_format(format));
}

#[test]
fn only_the_named_paths_are_committed_when_a_hook_runs() {
    let project = TestRepo::new();
    project.hook("commit-msg", "true");

    assert_commits_only_the_named_paths(&project);
}

#[test]
fn a_directory_is_walked_without_symlinks_repositories_or_large_files() {
    for project in TestRepo::for_each_backend() {
        project
            .write("run/gone", "x")
            .write("run/was-file", "x")
            .write("run/was-dir/x", "x")
            .commit_all();
        for path in ["run/gone", "run/was-file", "run/was-dir"] {
            project.remove(path);
        }
        project
            .write("run/was-file/x", "x")
            .write("run/was-dir", "x")
            .write("run/was-file.md", "x");
        project
            .write("run/big", "0123456789")
            .write("named", "0123456789");
        project.write("run/clone/f", "x").git("init -q run/clone");
        project.script("run/x", "");
        project.write("run/x", "x").write("../secret/key", "x");
        symlink("../../secret", project.root.join("run/link")).unwrap();

        let paths = [
            "run",
            "named",
            "run/link/key",
            "../secret/key",
            ".git/config",
        ];
        let outcome = project.commit_request(&CommitRequest {
            max_file_bytes: 5,
            ..request(&paths)
        });

        assert!(matches!(outcome, CommitOutcome::Done { .. }), "{outcome:?}");
        assert_eq!(
            project
                .git("ls-tree -r --name-only HEAD run named")
                .replace('\n', " "),
            "named run/clone/f run/link run/was-dir run/was-file.md run/was-file/x run/x"
        );
        assert_eq!(project.status(), "?? run/big");
        project.git("fsck --strict");
    }
}

#[test]
fn deleting_every_file_commits_the_empty_tree() {
    for project in TestRepo::for_each_backend() {
        let paths = [".gitignore", "a", "b"];
        for path in paths {
            project.remove(path);
        }

        assert_eq!(project.committed(&paths), ".gitignore a b");
        assert_eq!(project.commit(&paths), UNCHANGED);
        project.git("fsck --strict");
    }
}

#[test]
fn many_files_go_into_one_pack_with_their_true_times() {
    let project = TestRepo::new();
    for number in 0..80 {
        project.write(&format!("run/{number}/out"), number.to_string());
        project.write(&format!("run/{number}/same"), "same");
    }
    project.write("run/large", vec![b'x'; 400_000]);

    assert_eq!(project.committed(&["run"]).split(' ').count(), 161);

    assert_contains(&project.git("count-objects -v"), "packs: 1\n");
    // Unlike `status`, this trusts the recorded times.
    assert_eq!(project.git("diff-files --name-only -- run/7"), "");
    assert_eq!(project.status(), "");
    project.git("fsck --strict");
}

fn set_mtime(project: &TestRepo, path: &str, mtime: SystemTime) {
    fs::File::open(project.root.join(path))
        .unwrap()
        .set_modified(mtime)
        .unwrap();
}

#[test]
fn an_edit_with_the_same_size_and_time_is_not_hidden() {
    let project = TestRepo::new();
    let mtime = SystemTime::now() - Duration::from_secs(60);
    project.git("config core.trustctime false");
    set_mtime(&project, "a", mtime);
    project.git("add a");
    project.write("a", "A\n").write("ours", "x");
    set_mtime(&project, "a", mtime);
    set_mtime(&project, ".git/index", mtime);

    project.committed(&["ours"]);

    assert_eq!(project.status(), " M a");
}

#[test]
fn ignored_paths_are_reported_and_tracked_ones_committed() {
    for project in TestRepo::for_each_backend() {
        project.write(".git/info/exclude", "a\n*.log\nruns/\n!*.md\n{x,y}\n");
        project.write("d/.gitignore", "!keep.log\n");
        for path in [
            "a",
            "one.log",
            "runs/1/out.md",
            "d/keep.log",
            "d/drop.log",
            "d/x",
        ] {
            project.write(path, "new");
        }

        let outcome = project.commit(&["a", "one.log", "runs", "d"]);

        let CommitOutcome::Done { ignored, .. } = outcome else {
            panic!("{outcome:?}");
        };
        assert_eq!(ignored, ["one.log", "runs"]);
        assert_eq!(project.files_in("HEAD"), "a d/.gitignore d/keep.log d/x");
    }
}

#[test]
fn a_symlink_brings_its_target() {
    for project in TestRepo::for_each_backend() {
        project
            .write("notes/inbox.md", "x")
            .write("../outside.md", "x");
        symlink("notes/inbox.md", project.root.join("in")).unwrap();
        symlink("../outside.md", project.root.join("out")).unwrap();

        assert_eq!(project.committed(&["in", "out"]), "in notes/inbox.md out");
    }
}

#[test]
fn a_failed_hook_changes_nothing_and_can_be_skipped() {
    for hooks_dir in [".git/hooks", ".git/elsewhere"] {
        let mut project = TestRepo::new();
        if hooks_dir != ".git/hooks" {
            project.git(&format!("config core.hooksPath {hooks_dir}"));
        }
        project.script(
            &format!("{hooks_dir}/pre-commit"),
            "echo \"objects to $(git diff --cached --name-only -- 'ou*')\"; exit 1",
        );
        let index = fs::read(project.root.join(".git/index")).unwrap();

        let outcome = project.write("ours", "x").commit(&["ours"]);
        assert_eq!(
            failure_reason(outcome),
            "the pre-commit hook failed: objects to ours"
        );
        assert_eq!(fs::read(project.root.join(".git/index")).unwrap(), index);

        project.settings.hooks = false;
        assert_eq!(project.committed(&["ours"]), "ours");

        // Signing makes `git` do the commit, which must skip the hook too.
        project.enable_signing();
        assert_eq!(project.write("ours", "y").committed(&["ours"]), "ours");
    }
}

#[test]
fn hooks_may_reformat_our_files_but_not_add_others() {
    let project = TestRepo::new();
    project.hook("pre-commit", "echo tidy > ours; git add -A");
    project.hook("commit-msg", "printf '\\nTicket: 1\\n' >> \"$1\"");
    project.hook("post-commit", "git log -1 --format=%B > .git/seen");
    project.write("ours", "x").write("a", "mine");

    assert_eq!(project.committed(&["ours"]), "ours");

    assert_eq!(project.git("show HEAD:ours"), "tidy");
    assert_eq!(project.status(), " M a");
    assert_eq!(project.read(".git/seen").trim(), "Finish one\n\nTicket: 1");
}

#[test]
fn a_hanging_hook_times_out() {
    let mut project = TestRepo::new();
    project.hook("pre-commit", "sleep 600");
    project.settings.timeout = Period::seconds(2);

    let outcome = project.write("ours", "x").commit(&["ours"]);

    assert_contains(&failure_reason(outcome), "git.timeout");
    assert_eq!(project.repo().commit_blocker(), None);
}

#[test]
fn what_the_user_commits_or_stages_meanwhile_survives() {
    let project = TestRepo::new();
    let user = "unset GIT_INDEX_FILE; echo 2 > a; git commit -qnm Theirs a; echo 2 > b; git add b";
    project.hook("pre-commit", &format!("rm \"$0\"; {user}"));

    assert_eq!(project.write("ours", "x").committed(&["ours"]), "ours");

    assert_eq!(project.git("log --format=%s"), "Finish one\nTheirs\nWork");
    assert_eq!(project.status(), "M  b");
}

#[test]
fn a_racing_git_add_loses_nothing() {
    let project = TestRepo::new();

    std::thread::scope(|scope| {
        let user = scope.spawn(|| {
            for number in 0..30 {
                project.write(&format!("p{number}"), "x");
                // It fails while fbatch holds the index.
                while project.command(&format!("add p{number}")).run().is_err() {}
            }
        });

        for number in (0..).take_while(|_| !user.is_finished()) {
            let outcome = project.write("ours", format!("{number}")).commit(&["ours"]);
            assert!(!matches!(outcome, CommitOutcome::Failed(_)), "{outcome:?}");
        }
    });

    assert_eq!(project.git("diff --cached --name-only").lines().count(), 30);
}

#[test]
fn signing_is_honoured() {
    let project = TestRepo::new();
    project.write("ours", "x");

    project.enable_broken_signing();
    assert_contains(&failure_reason(project.commit(&["ours"])), "sign");

    project.enable_signing();
    project.committed(&["ours"]);
    assert_contains(&project.git("cat-file commit HEAD"), "gpgsig");
}

#[test]
fn filters_encodings_and_line_endings_are_applied() {
    let project = TestRepo::new();
    project
        .command("config filter.upper.clean")
        .arg("tr a-z A-Z")
        .run()
        .unwrap();
    project.write(
        "d/.gitattributes",
        "filtered filter=upper\nwide working-tree-encoding=UTF-16LE\ndos text\n",
    );
    project.commit_all();

    for (path, content, stored) in [
        ("d/filtered", "secret", "SECRET"),
        ("d/wide", "h\0i\0", "hi"),
        ("d/dos", "1\r\n2", "1\n2"),
    ] {
        project.write(path, content).committed(&[path]);
        assert_eq!(project.git(&format!("show HEAD:{path}")), stored);

        project.write(path, content);
        let uncommitted = project.repo().uncommitted_among(&strings(&[path])).unwrap();
        assert!(uncommitted.is_empty(), "{path}");
    }
    assert_eq!(project.status(), "");

    project.git("config filter.upper.clean false");
    project.git("config filter.upper.required true");
    let outcome = project.write("d/filtered", "more").commit(&["d/filtered"]);
    assert!(matches!(outcome, CommitOutcome::Failed(_)), "{outcome:?}");
}

#[test]
fn every_kind_of_index_works() {
    let kinds = [
        "update-index --split-index",
        "update-index --index-version 4",
        "config index.skipHash true",
        "sparse-checkout set --sparse-index ideas",
        "sparse-checkout set --no-sparse-index ideas",
    ];
    for kind in kinds {
        let project = TestRepo::new();
        project
            .write("far/away", "x")
            .write("ideas/old", "x")
            .commit_all();
        project.git(kind);
        project.write("a", "staged").git("add a");
        project.write("ideas/new", "x");

        assert_eq!(project.committed(&["ideas", "far"]), "ideas/new", "{kind}");
        assert_eq!(project.status(), "M  a", "{kind}");
    }
}

#[test]
fn a_corrupt_index_is_not_given_a_valid_checksum() {
    let project = TestRepo::new();
    project.write("far/zzz", "x");
    set_mtime(
        &project,
        "far/zzz",
        SystemTime::now() - Duration::from_secs(60),
    );
    project.commit_all();

    let path = project.root.join(".git/index");
    let mut index = fs::read(&path).unwrap();
    let name = index.windows(3).position(|bytes| bytes == b"zzz").unwrap();
    index[name + 2] = b'y';
    fs::write(&path, &index).unwrap();

    let outcome = project.write("ours", "x").commit(&["ours"]);

    assert!(matches!(outcome, CommitOutcome::Failed(_)), "{outcome:?}");
    assert_eq!(fs::read(&path).unwrap(), index);
}

test_every_format!(commits_wait_for_the_user);
fn commits_wait_for_the_user(format: Format) {
    let mut project = TestRepo::in_format(format);
    project.git("checkout -qb side");
    project.write("a", "side").commit_all();
    project.git("checkout -q main");
    project.write("a", "main").commit_all();

    for operation in ["merge", "rebase", "cherry-pick"] {
        project.git_fails(&format!("{operation} side"));
        assert_deferred(&project, operation);
        project.git(&format!("{operation} --abort"));
    }

    project.git("bisect start");
    assert_deferred(&project, "bisect");
    project.git("bisect reset");

    project.git("checkout --detach");
    assert_deferred(&project, "detached");
    project.git("checkout main");

    project.settings.branch = Some("side".to_owned());
    assert_deferred(&project, "git.branch");
    project.settings.branch = Some("main".to_owned());

    project.write(".git/index.lock", "");
    assert_deferred(&project, "index.lock");
    project.remove(".git/index.lock");

    project.git("pack-refs --all");
    assert_eq!(project.committed(&["ours"]), "ours");
}

#[test]
fn another_programs_lock_on_the_branch_is_left_alone() {
    let project = TestRepo::new();
    project
        .write(".git/refs/heads/main.lock", "")
        .write("ours", "x");

    let outcome = project.commit(&["ours"]);

    let CommitOutcome::Deferred(reason) = outcome else {
        panic!("{outcome:?}");
    };
    assert_contains(&reason, "main.lock");
    assert!(project.has(".git/refs/heads/main.lock"));
    assert!(!project.has(".git/index.lock"));
    assert_eq!(project.status(), "?? ours");
}

test_every_format!(an_unborn_branch_with_no_identity_gets_its_first_commit);
fn an_unborn_branch_with_no_identity_gets_its_first_commit(format: Format) {
    let project = TestRepo::unborn(format);
    assert_eq!(project.commit(&["ours"]), UNCHANGED);

    project.write("theirs", "x").git("add theirs");
    assert_eq!(project.write("ours", "x").committed(&["ours"]), "ours");

    assert_eq!(
        project.git("log --format=%an,%ce"),
        "fbatch,fbatch@localhost"
    );
    assert_eq!(project.status(), "A  theirs");
}

#[test]
fn the_project_may_be_a_subdirectory_of_a_linked_worktree() {
    for main in TestRepo::for_each_backend() {
        main.git("worktree add -qb side ../linked");
        let project = TestRepo::at(&main.root.join("../linked/sub"));

        assert_eq!(project.write("ours", "x").committed(&["ours"]), "sub/ours");

        assert_eq!(main.git("log -1 --format=%s side"), "Finish one");
        assert_eq!(main.git("log -1 --format=%s"), "Work");
        assert_eq!(project.status(), "");
        assert_eq!(main.status(), "");
    }
}
