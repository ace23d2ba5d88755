//! Worktrees of repositories with submodules, filters, a sparse checkout or copied links.

use std::os::unix::fs::symlink;

use crate::kept_work::{branch_files, kept_evidence, run_one};
use crate::scenario::{Scenario, headings, until};
use crate::stand_in::has;

/// Runs `script` in the project, as the user.
#[track_caller]
fn sh(s: &Scenario, script: &str) {
    let output = s.command("/bin/sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
}

/// A project with the submodule `vendor/lib`, which has the submodule `deep`.
fn with_submodules() -> Scenario {
    let s = Scenario::new();
    sh(
        &s,
        r#"git config --global protocol.file.allow always
        git config --global user.name Test; git config --global user.email test@example.com
        for name in deep lib; do
            git init -q ../$name; echo low > ../$name/tide; echo '*.csv' > ../$name/.gitignore
            git -C ../$name add .; git -C ../$name commit -qm First
        done
        git -C ../lib submodule -q add ../deep; git -C ../lib commit -qm Deep
        git submodule -q add ../lib vendor/lib; git submodule -q update --init --recursive
        git commit -qm Lib"#,
    );
    s
}

fn with_program(name: &str) -> Scenario {
    let s = Scenario::new();
    symlink(which::which(name).unwrap(), s.base().join("bin").join(name)).unwrap();
    s
}

#[test]
fn submodules_are_checked_out_with_no_remote_and_the_users_are_untouched() {
    let s = with_submodules();
    sh(&s, "rm -rf ../lib ../deep");
    let configs = || [".git/config", ".git/modules/vendor/lib/config"].map(|path| s.read(path));
    let before = configs();

    let script = "cat vendor/lib/tide vendor/lib/deep/tide > seen
        git submodule update --init --recursive
        mkdir vendor/lib/__pycache__; touch vendor/lib/__pycache__/a vendor/lib/a.o";
    run_one(&s, script, "", 0);

    assert_eq!(branch_files(&s), "seen\n");
    assert_eq!(s.git(&["show", "fbatch/one:seen"]), "low\nlow\n");
    assert_eq!(kept_evidence(&s), "");
    assert_eq!(configs(), before);
    assert_eq!(s.git(&["status", "--porcelain", "vendor"]), "");
}

#[test]
fn work_in_nested_submodules_reaches_the_users_checkout() {
    let s = with_submodules();

    let script = "cd vendor/lib; echo aside > tide; git stash -q
        echo high > tide; git commit -qam Second; echo rows > data.csv
        echo spring > deep/tide; echo new > deep/new";
    run_one(&s, script, "", 0);

    has(
        &kept_evidence(&s),
        "submodule `vendor/lib/deep` exists only",
    );
    assert_eq!(s.run_file("one/left-out/vendor/lib/data.csv"), "rows\n");
    assert_eq!(s.read("vendor/lib/tide"), "low\n");

    s.fbatch(&["accept", "one"], 0);
    s.git(&["submodule", "update", "--recursive"]);

    assert_eq!(s.read("vendor/lib/tide"), "high\n");
    assert_eq!(s.read("vendor/lib/deep/tide"), "spring\n");
    assert_eq!(s.read("vendor/lib/deep/new"), "new\n");
    sh(&s, "git -C vendor/lib log --all -m -Saside | grep -q WIP");
}

#[test]
fn a_commit_in_a_submodule_that_the_user_lacks_can_be_checked_out() {
    let s = with_submodules();

    let script = r#"git submodule -q add "$T/../deep" extra; echo high > extra/tide"#;
    run_one(&s, script, "", 0);
    s.fbatch(&["accept", "one"], 0);
    s.git(&["submodule", "update", "--init"]);

    assert_eq!(s.read("extra/tide"), "high\n");
    assert_eq!(s.git(&["status", "--porcelain", "extra"]), "");
}

#[test]
fn a_file_in_an_uninitialised_submodule_is_kept() {
    let s = with_submodules();
    s.git(&["submodule", "deinit", "--all", "--force"]);

    run_one(&s, "echo high > vendor/lib/tide", "", 0);

    assert_eq!(s.run_file("one/left-out/vendor/lib/tide"), "high\n");
    has(
        &kept_evidence(&s),
        "warning submodule: the submodule `vendor/lib` is not checked out",
    );
}

#[test]
fn new_files_in_a_submodule_are_committed_or_kept_whatever_their_names() {
    let s = with_submodules();

    let script = "cd vendor/lib; mkdir -p .yarn/patches .bundle
        echo text | tee .yarn/patches/x.patch .bundle/config 1abc.pdb blob.so";
    run_one(&s, script, "", 0);

    assert_eq!(
        s.git(&[
            "-C",
            "vendor/lib",
            "diff",
            "--name-only",
            "HEAD",
            "fbatch/one"
        ]),
        ".bundle/config\n.yarn/patches/x.patch\n1abc.pdb\n"
    );
    assert_eq!(s.run_file("one/left-out/vendor/lib/blob.so"), "text\n");
}

#[test]
fn what_setup_or_a_check_deletes_in_a_submodule_is_no_change() {
    let s = with_submodules();

    let settings = r#"setup = ["rm", "vendor/lib/deep/tide"]
check = ["rm", "-f", "vendor/lib/tide"]"#;
    run_one(&s, "touch a", settings, 0);

    assert_eq!(branch_files(&s), "a\n");
}

#[test]
fn commits_outlive_the_files_of_their_submodule() {
    for (removal, status) in [("git rm -qf vendor/lib", 0), (r#"rm -rf "$PWD""#, 1)] {
        let s = with_submodules();

        let script =
            format!("echo high > vendor/lib/tide; git -C vendor/lib commit -qam Second; {removal}");
        run_one(&s, &script, "", status);

        has(&s.git(&["-C", "vendor/lib", "log", "--all"]), "Second");
        has(&kept_evidence(&s), "vendor/lib.bundle");
    }
}

#[test]
fn a_submodule_whose_commit_is_not_fetched_pauses_the_worker() {
    let s = with_submodules();
    sh(
        &s,
        r#"git -C ../lib commit -q --allow-empty -m Second
        git update-index --cacheinfo "160000,$(git -C ../lib rev-parse HEAD),vendor/lib"
        git commit -qm Bump"#,
    );
    s.configure("true", "", "\nworkspace = \"worktree\"");
    s.inbox(headings(&["One"]));

    let _run = s.spawn(&["run"]);
    until("the pause", || {
        s.summary_or_empty().contains("git submodule update")
    });

    assert!(s.started().is_empty());
    assert!(s.failed().is_empty());
}

#[test]
fn a_submodule_whose_paths_name_a_moved_project_is_linked_again() {
    let s = with_submodules();

    let script = r#"cd vendor/lib; echo high > tide
        for dir in deep .; do
            echo /gone/objects > "$(git -C $dir rev-parse --absolute-git-dir)/objects/info/alternates"
            echo 'gitdir: /gone' > $dir/.git
        done"#;
    run_one(&s, script, "", 0);

    assert_eq!(
        s.git(&["-C", "vendor/lib", "show", "fbatch/one:tide"]),
        "high\n"
    );
}

#[test]
fn a_sparse_checkout_stays_sparse_and_deletes_nothing() {
    let s = Scenario::new();
    s.write("in/a", "a\n").write("far/b", "b\n").commit();
    s.git(&["sparse-checkout", "set", "in", "ideas"]);

    run_one(
        &s,
        "test ! -e far; mkdir new; echo x | tee in/a new/c",
        "",
        0,
    );

    assert_eq!(branch_files(&s), "in/a\nnew/c\n");
}

#[test]
fn copied_links_stay_links_and_never_lead_back() {
    let s = Scenario::new();
    s.write(".gitignore", "modules/\n.venv/\n.env*\n");
    s.write("src/a", "old\n").commit();
    sh(
        &s,
        r#"mkdir -p modules/tool modules/empty .venv/bin; git init -q modules/clone
        echo far > ../far; echo true > modules/tool/main; chmod +x modules/tool/main
        ln -s tool/main modules/run; ln -s "$PWD/src" modules/src; ln -s ../../far modules/far
        ln -s "$PWD/../far" modules/dots
        touch .venv/pyvenv.cfg; echo "$PWD/.venv" > .venv/bin/activate
        echo port=1 > .env.dev; ln -s .env.dev .env"#,
    );

    let script = r#"test -L modules/run; test -x modules/run; test -d modules/empty
        test -d modules/clone/.git/refs; grep far modules/far; grep far modules/dots; grep port .env
        grep -x "$PWD/.venv" .venv/bin/activate; echo new > modules/src/a"#;
    run_one(&s, script, r#"copy = ["modules", ".venv", ".env"]"#, 0);

    assert_eq!(branch_files(&s), "src/a\n");
    assert_eq!(s.read("src/a"), "old\n");
    assert_eq!(kept_evidence(&s), "");
}

#[test]
fn an_agents_settings_are_there_and_never_committed() {
    let s = Scenario::new();
    s.write(".gitignore", ".codex/\n").commit();
    s.write(".claude/settings.local.json", "{}")
        .write(".claude/skills/tides/SKILL.md", "Tides.")
        .write(".claude/worktrees/side/a", "a")
        .write(".codex/config.toml", "")
        .write(".codex/auth.json", "{}")
        .write("CLAUDE.local.md", "Mine.");

    let script =
        "cat .claude/settings.local.json .claude/skills/*/* .codex/config.toml CLAUDE.local.md
        test ! -e .claude/worktrees; test ! -e .codex/auth.json
        touch .claude/skills/new.md; git add -A; git commit -qm All";
    run_one(&s, script, "", 0);

    assert_eq!(branch_files(&s), ".claude/skills/new.md\n");
    assert_eq!(
        s.git(&["log", "--all", "--oneline", "--", "CLAUDE.local.md"]),
        ""
    );
    assert_eq!(kept_evidence(&s), "");
}

#[test]
fn a_file_that_was_encrypted_is_never_committed_as_plain_text() {
    let s = Scenario::new();
    s.write(".gitattributes", "*.private filter=git-crypt\n");
    s.write("old.private", b"\0GITCRYPT\0\xff\xfe").commit();

    let script = ": > .gitattributes; echo plain > old.private; git commit -qam All";
    run_one(&s, script, "", 0);

    assert_eq!(branch_files(&s), ".gitattributes\n");
    assert_eq!(
        s.git(&["log", "--oneline", "main..fbatch/one", "--", "old.private"]),
        ""
    );
    assert_eq!(s.run_file("one/left-out/old.private"), "plain\n");
    has(&s.summary(), "turned git-crypt off");
}

fn with_git_crypt() -> Scenario {
    let s = with_program("git-crypt");
    sh(&s, "git-crypt init");
    s.write(".gitattributes", "*.private filter=git-crypt\n");
    s.write("old.private", "hello\n").commit();
    s
}

#[test]
#[ignore = "needs git-crypt"]
fn git_crypt_encrypts_the_workers_files() {
    let s = with_git_crypt();

    run_one(
        &s,
        "cp old.private new.private; grep hello new.private",
        "",
        0,
    );

    assert_eq!(branch_files(&s), "new.private\n");
    has(
        &s.git(&["cat-file", "blob", "fbatch/one:new.private"]),
        "GITCRYPT",
    );
    s.fbatch(&["accept", "one"], 0);
    assert_eq!(s.read("new.private"), "hello\n");
}

#[test]
#[ignore = "needs git-crypt"]
fn git_crypt_commits_no_plain_text_while_it_is_locked() {
    let s = with_git_crypt();
    sh(&s, "git-crypt lock");

    let script =
        "echo plain | tee new.private > old.private; touch a; git add .; git commit -qm All";
    run_one(&s, script, "", 0);

    assert_eq!(branch_files(&s), "a\n");
    assert_eq!(
        s.git(&["log", "--all", "--oneline", "--", "new.private"]),
        ""
    );
    assert_eq!(s.run_file("one/left-out/old.private"), "plain\n");
    has(&kept_evidence(&s), "git-crypt is locked");
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_as_the_user_has_them_and_new_ones_can_be_accepted() {
    let s = with_program("git-lfs");
    sh(
        &s,
        "git lfs install --local; git lfs track '*.bin'
        echo far > far.bin; git add .; git commit -qm Far
        rm -r far.bin .git/lfs/objects; GIT_LFS_SKIP_SMUDGE=1 git checkout far.bin
        echo near > near.bin; git add .; git commit -qm Near",
    );

    run_one(
        &s,
        "grep oid far.bin; grep -x near near.bin; echo new > new.bin",
        "",
        0,
    );

    assert_eq!(branch_files(&s), "new.bin\n");
    has(&s.git(&["show", "fbatch/one:new.bin"]), "oid sha256:");
    s.fbatch(&["accept", "one"], 0);
    assert_eq!(s.read("new.bin"), "new\n");
}

#[test]
fn accept_does_not_replace_a_submodule_that_holds_the_users_files() {
    let s = with_submodules();
    run_one(
        &s,
        "git rm -qrf vendor/lib; mkdir -p vendor; echo x > vendor/lib",
        "",
        0,
    );
    s.write("vendor/lib/notes", "Mine.\n");

    s.spawn(&["accept", "one"]).wait();

    has(&s.summary(), "in the way");
    assert_eq!(s.read("vendor/lib/notes"), "Mine.\n");
}
