//! Commits in repositories as people have them.

use std::fs;
use std::os::unix::fs::symlink;

use super::{TestRepo, request, strings};
use crate::base::time::Period;
use crate::git::{CommitOutcome, CommitRequest, Repo, init_demo_repo, libgit2};

#[track_caller]
fn assert_deferred(project: &TestRepo, word: &str) {
    let before = (
        project.git("rev-parse HEAD"),
        project.write("ours", "x").git("ls-files --stage"),
    );
    let why = project.repo().commit_blocker().unwrap();
    assert!(why.contains(word), "{why}");
    assert_eq!(project.commit(&["ours"]), CommitOutcome::Deferred(why));
    assert_eq!(
        (
            project.git("rev-parse HEAD"),
            project.git("ls-files --stage")
        ),
        before
    );
}

#[test]
fn only_the_named_paths_are_committed_in_every_format() {
    for project in TestRepo::formats().chain(TestRepo::both()) {
        project.write("a", "staged\n").git("add a");
        project
            .write("a", "unstaged\n")
            .write("later", "x")
            .git("add -N later");
        project
            .write("theirs", "x")
            .write("ideas/*.md", "x")
            .write("ideas/not.md", "x")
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
        assert_eq!(
            project.commit(&paths),
            CommitOutcome::Unchanged {
                ignored: Vec::new()
            }
        );
        assert_eq!(project.repo().current_branch().unwrap(), "main");
        project.git("fsck --strict");
    }
}

#[test]
fn libgit2_is_the_normal_path() {
    let mut project = TestRepo::new();
    let natively = |project: &TestRepo| {
        libgit2::prepare_commit(&project.repo(), &request(&["a"]), None)
            .unwrap()
            .is_some()
    };
    project
        .write(".gitattributes", "*.png filter=lfs\n* text=auto\n")
        .git("update-index --index-version 4");
    assert!(natively(&project));
    project.hook("pre-commit", "false");
    assert!(!natively(&project));
    project.settings.hooks = false;
    assert!(natively(&project));
}

#[test]
fn a_folder_is_walked_without_links_repositories_or_large_files() {
    for project in TestRepo::both() {
        project
            .write("run/gone", "x")
            .write("run/was-file", "x")
            .write("run/was-folder/x", "x")
            .commit_all();
        for path in ["run/gone", "run/was-file", "run/was-folder"] {
            project.remove(path);
        }
        project
            .write("run/was-file/x", "x")
            .write("run/was-folder", "x")
            .write("run/was-file.md", "x");
        project
            .write("run/big", "0123456789")
            .write("named", "0123456789")
            .write("run/clone/f", "x");
        project.git("init -q run/clone");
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
        let outcome = project.repo().commit(&CommitRequest {
            max_file_bytes: 5,
            ..request(&paths)
        });
        assert!(matches!(outcome, CommitOutcome::Done { .. }), "{outcome:?}");
        let files = project
            .git("ls-tree -r --name-only HEAD run named")
            .replace('\n', " ");
        assert_eq!(
            files,
            "named run/clone/f run/link run/was-file.md run/was-file/x run/was-folder run/x"
        );
        assert_eq!(project.status(), "?? run/big");
        project.git("fsck --strict");
    }
}

#[test]
fn many_files_go_into_one_pack_with_true_times() {
    let project = TestRepo::new();
    for number in 0..80 {
        project
            .write(&format!("run/{number}/out"), format!("{number}"))
            .write(&format!("run/{number}/same"), "same");
    }
    project.write("run/large", vec![b'x'; 400_000]);
    assert_eq!(project.committed(&["run"]).split(' ').count(), 161);
    assert!(project.git("count-objects -v").contains("packs: 1\n"));
    // Unlike `status`, this trusts the recorded times.
    assert_eq!(project.git("diff-files --name-only -- run/7"), "");
    assert_eq!(project.status(), "");
    project.git("fsck --strict");
}

#[test]
fn an_edit_with_the_same_size_and_time_is_not_hidden() {
    let project = TestRepo::new();
    project.git("config core.trustctime false");
    let moment = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
    let date = |path: &str| {
        fs::File::open(project.root.join(path))
            .unwrap()
            .set_modified(moment)
            .unwrap()
    };
    date("a");
    project.git("add a");
    project.write("a", "A\n").write("ours", "x");
    date("a");
    date(".git/index");
    project.committed(&["ours"]);
    assert_eq!(project.status(), " M a");
}

#[test]
fn ignored_paths_are_reported_and_tracked_ones_committed() {
    for project in TestRepo::both() {
        project
            .write(".git/info/exclude", "a\n*.log\nruns/\n!*.md\n{x,y}\n")
            .write("d/.gitignore", "!keep.log\n");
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
        let CommitOutcome::Done { ignored, .. } = project.commit(&["a", "one.log", "runs", "d"])
        else {
            panic!()
        };
        assert_eq!(ignored, ["one.log", "runs"]);
        assert_eq!(project.files_in("HEAD"), "a d/.gitignore d/keep.log d/x");
    }
}

#[test]
fn a_linked_file_brings_its_target() {
    for project in TestRepo::both() {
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
    for folder in [".git/hooks", ".git/elsewhere"] {
        let mut project = TestRepo::new();
        if folder != ".git/hooks" {
            project.git("config core.hooksPath .git/elsewhere");
        }
        project.script(
            &format!("{folder}/pre-commit"),
            "echo \"objects to $(git diff --cached --name-only -- 'ou*')\"; exit 1",
        );
        let index = fs::read(project.root.join(".git/index")).unwrap();
        let outcome = project.write("ours", "x").commit(&["ours"]);
        assert_eq!(
            outcome,
            CommitOutcome::Failed("the pre-commit hook failed: objects to ours".to_owned())
        );
        assert_eq!(fs::read(project.root.join(".git/index")).unwrap(), index);
        project.settings.hooks = false;
        assert_eq!(project.committed(&["ours"]), "ours");
        project.sign(true);
        assert_eq!(project.write("ours", "y").committed(&["ours"]), "ours");
    }
}

#[test]
fn hooks_may_reformat_but_not_sweep_in_other_work() {
    let project = TestRepo::new();
    project.hook("pre-commit", "echo tidy > ours; git add -A");
    project.hook("commit-msg", "printf '\\nTicket: 1\\n' >> \"$1\"");
    project.hook("post-commit", "git log -1 --format=%B > .git/seen");
    assert_eq!(
        project
            .write("ours", "x")
            .write("a", "mine")
            .committed(&["ours"]),
        "ours"
    );
    assert_eq!(
        (project.git("show HEAD:ours"), project.status()),
        ("tidy".to_owned(), " M a".to_owned())
    );
    assert_eq!(project.read(".git/seen").trim(), "Finish one\n\nTicket: 1");
}

#[test]
fn a_hanging_hook_is_ended() {
    let mut project = TestRepo::new();
    project.hook("pre-commit", "sleep 600");
    project.settings.timeout = Period::seconds(2);
    let outcome = project.write("ours", "x").commit(&["ours"]);
    assert!(
        matches!(&outcome, CommitOutcome::Failed(why) if why.contains("git.timeout")),
        "{outcome:?}"
    );
    assert_eq!(project.repo().commit_blocker(), None);
}

#[test]
fn what_the_person_commits_or_stages_meanwhile_survives() {
    let project = TestRepo::new();
    let person =
        "unset GIT_INDEX_FILE; echo 2 > a; git commit -qnm Theirs a; echo 2 > b; git add b";
    project.hook("pre-commit", &format!("rm \"$0\"; {person}"));
    assert_eq!(project.write("ours", "x").committed(&["ours"]), "ours");
    assert_eq!(project.git("log --format=%s"), "Finish one\nTheirs\nWork");
    assert_eq!(project.status(), "M  b");
}

#[test]
fn racing_git_add_loses_nothing() {
    let project = TestRepo::new();
    std::thread::scope(|scope| {
        let person = scope.spawn(|| {
            for number in 0..30 {
                while project
                    .write(&format!("p{number}"), "x")
                    .call(&format!("add p{number}"))
                    .run()
                    .is_err()
                {}
            }
        });
        for number in (0..).take_while(|_| !person.is_finished()) {
            let outcome = project.write("ours", format!("{number}")).commit(&["ours"]);
            assert!(!matches!(outcome, CommitOutcome::Failed(_)), "{outcome:?}");
        }
    });
    assert_eq!(project.git("diff --cached --name-only").lines().count(), 30);
}

#[test]
fn signing_is_honoured() {
    let project = TestRepo::new();
    project.sign(false);
    assert!(
        matches!(project.write("ours", "x").commit(&["ours"]), CommitOutcome::Failed(why) if why.contains("sign"))
    );
    project.sign(true);
    project.committed(&["ours"]);
    assert!(project.git("cat-file commit HEAD").contains("gpgsig"));
}

#[test]
fn filters_encodings_and_line_endings_are_applied() {
    let project = TestRepo::new();
    project
        .call("config filter.veil.clean")
        .args(["tr a-z A-Z"])
        .run()
        .unwrap();
    project
        .write(
            "d/.gitattributes",
            "veiled filter=veil\nwide working-tree-encoding=UTF-16LE\ndos text\n",
        )
        .commit_all();
    for (path, content, stored) in [
        ("d/veiled", "secret", "SECRET"),
        ("d/wide", "h\0i\0", "hi"),
        ("d/dos", "1\r\n2", "1\n2"),
    ] {
        project.write(path, content).committed(&[path]);
        assert_eq!(project.git(&format!("show HEAD:{path}")), stored);
        assert!(
            project
                .write(path, content)
                .repo()
                .uncommitted_among(&strings(&[path]))
                .unwrap()
                .is_empty(),
            "{path}"
        );
    }
    assert_eq!(project.status(), "");
    project.git("config filter.veil.clean false");
    project.git("config filter.veil.required true");
    assert!(matches!(
        project.write("d/veiled", "more").commit(&["d/veiled"]),
        CommitOutcome::Failed(_)
    ));
}

#[test]
fn every_kind_of_index_works() {
    let kinds = [
        "update-index --split-index",
        "update-index --index-version 4",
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
        assert_eq!(
            project.write("ideas/new", "x").committed(&["ideas", "far"]),
            "ideas/new",
            "{kind}"
        );
        assert_eq!(project.status(), "M  a", "{kind}");
    }
}

#[test]
fn commits_wait_for_the_person() {
    for mut project in TestRepo::formats() {
        project.git("checkout -qb side");
        project.write("a", "side").commit_all();
        project.git("checkout -q main");
        project.write("a", "main").commit_all();
        for verb in ["merge", "rebase", "cherry-pick"] {
            project.git_fails(&format!("{verb} side"));
            assert_deferred(&project, verb);
            project.git(&format!("{verb} --abort"));
        }
        for (begin, word, end) in [
            ("bisect start", "bisect", "bisect reset"),
            ("checkout --detach", "detached", "checkout main"),
        ] {
            project.git(begin);
            assert_deferred(&project, word);
            project.git(end);
        }
        project.settings.branch = Some("side".to_owned());
        assert_deferred(&project, "git.branch");
        project.settings.branch = Some("main".to_owned());
        assert_deferred(project.write(".git/index.lock", ""), "index.lock");
        project.remove(".git/index.lock");
        project.git("pack-refs --all");
        assert_eq!(project.committed(&["ours"]), "ours");
    }
}

#[test]
fn another_lock_on_the_branch_is_left_alone() {
    let project = TestRepo::new();
    let outcome = project
        .write(".git/refs/heads/main.lock", "")
        .write("ours", "x")
        .commit(&["ours"]);
    assert!(matches!(outcome, CommitOutcome::Deferred(why) if why.contains("main.lock")));
    assert!(project.has(".git/refs/heads/main.lock"));
    assert!(!project.has(".git/index.lock"));
    assert_eq!(project.status(), "?? ours");
}

#[test]
fn an_unborn_branch_with_no_identity() {
    for project in ["", "--object-format=sha256", "--ref-format=reftable"]
        .into_iter()
        .filter_map(TestRepo::unborn)
    {
        assert_eq!(
            project.commit(&["ours"]),
            CommitOutcome::Unchanged {
                ignored: Vec::new()
            }
        );
        project.write("theirs", "x").git("add theirs");
        assert_eq!(project.write("ours", "x").committed(&["ours"]), "ours");
        assert_eq!(
            project.git("log --format=%an,%ce"),
            "fbatch,fbatch@localhost"
        );
        assert_eq!(project.status(), "A  theirs");
    }
}

#[test]
fn a_subfolder_of_a_linked_worktree() {
    for main in TestRepo::both() {
        main.git("worktree add -qb side ../linked");
        let project = TestRepo::at(&main.root.join("../linked/sub"));
        assert_eq!(project.write("ours", "x").committed(&["ours"]), "sub/ours");
        assert_eq!(
            main.git("log -1 --format=%s side") + &main.git("log -1 --format=%s"),
            "Finish oneWork"
        );
        assert_eq!(project.status() + &main.status(), "");
    }
}

#[test]
fn modified_means_untracked_staged_or_edited() {
    for project in TestRepo::formats() {
        project.write("clean", "x").write("gone", "x").commit_all();
        project.write("a", "staged").git("add a");
        project
            .write("a", "a\n")
            .write("b", "edited")
            .write("d/new", "x")
            .write(".fbatch/x", "x")
            .remove("gone");
        let found = project
            .repo()
            .uncommitted_among(&strings(&[
                "a",
                "b",
                "clean",
                "d/new",
                ".fbatch/x",
                "gone",
                "never",
            ]))
            .unwrap();
        assert_eq!(
            Vec::from_iter(found),
            [".fbatch/x", "a", "b", "d/new", "gone"]
        );
    }
}

#[test]
fn a_scratch_repository_holds_the_folder() {
    let project = TestRepo::outside_git();
    assert!(
        Repo::discover(&project.root, &project.settings)
            .unwrap()
            .is_none()
    );
    init_demo_repo(&project.write("ideas/pending.md", "x").root).unwrap();
    assert_eq!(
        (project.files_in("main"), project.status()),
        ("ideas/pending.md".to_owned(), String::new())
    );
}

#[test]
fn another_users_repository_is_explained() {
    let project = TestRepo::new();
    // Only root can give a folder away.
    if std::os::unix::fs::chown(&project.root, Some(54_321), None).is_ok() {
        let error = Repo::discover(&project.root, &project.settings)
            .unwrap_err()
            .to_string();
        assert!(error.contains("--add safe.directory"), "{error}");
    }
}
