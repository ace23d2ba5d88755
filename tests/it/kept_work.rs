//! Nothing that a worker made goes with its worktree.

use crate::scenario::{Scenario, headings};
use crate::stand_in::has;

/// Runs the item "One" in a worktree, and expects `status`.
pub fn run_one(s: &Scenario, script: &str, worker_settings: &str, status: i32) {
    let script = format!("set -e\n{script}");
    let worker_settings = format!("\nworkspace = \"worktree\"\n{worker_settings}");
    s.configure(&script, "", &worker_settings);
    s.inbox(headings(&["One"])).fbatch(&["run"], status);
}

/// The item's evidence about kept work, as lines of `<level> <kind>: <message>`.
pub fn kept_evidence(s: &Scenario) -> String {
    let shown = s.json(&["show", "one"]);
    let mut lines = String::new();
    for entry in shown["evidence"].as_array().into_iter().flatten() {
        let [level, kind, message] = ["level", "kind", "message"].map(|key| &entry[key]);
        if kind == "kept" || kind == "submodule" {
            lines += &format!("{level} {kind}: {message}\n").replace('"', "");
        }
    }
    lines
}

pub fn branch_files(s: &Scenario) -> String {
    s.git(&["diff", "--name-only", "main...fbatch/one"])
}

fn ignoring(rules: &str) -> Scenario {
    let s = Scenario::new();
    s.write(".gitignore", rules).commit();
    s
}

#[test]
fn ignored_files_and_changed_copies_are_kept_even_after_a_failure() {
    let s = ignoring("plans/\n.env*\n");
    s.write(".env", "port=1\n").write(".env.same", "same\n");

    let script = "mkdir plans; echo map > plans/map.md; ln -s map.md plans/link
        echo port=2 > .env; touch .env.same; exit 1";
    run_one(&s, script, "copy = [\".env*\"]", 1);

    assert_eq!(s.run_file("one/left-out/plans/map.md"), "map\n");
    assert!(s.runs()[0].join("one/left-out/plans/link").is_symlink());
    assert_eq!(s.run_file("one/left-out/.env"), "port=2\n");
    assert_eq!(s.read(".env"), "port=1\n");
    has(&kept_evidence(&s), "/one/left-out/`: `.env`; `plans/`\n");
    assert_eq!(
        s.git(&["log", "--all", "--oneline", "-Sport=2", "--", "ideas"]),
        ""
    );
}

#[test]
fn build_output_caches_and_what_setup_and_check_wrote_are_not_kept() {
    let s = ignoring("target/\nnode_modules/\n*.o\n*.txt\nenv/\nstore/\n");

    let script = "mkdir -p target/debug node_modules/a env store
        touch target/CACHEDIR.TAG target/debug/x node_modules/a/index.js main.o env/pyvenv.cfg env/x store/x main.c";
    let settings = r#"setup = ["touch", "setup.txt"]
check = ["touch", "check.txt"]
cache = ["store"]"#;
    run_one(&s, script, settings, 0);

    assert_eq!(kept_evidence(&s), "");
    assert!(!s.runs()[0].join("one/left-out").exists());
}

#[test]
fn a_directory_counts_as_build_output_only_if_all_in_it_is_ignored() {
    let s = ignoring("*.key\ndist/*\n");
    s.write("build/release.sh", "true\n").commit();

    let script = "mkdir dist env env/lib; echo '*' > env/.gitignore
        touch env/pyvenv.cfg env/lib/a.py dist/index.js build/signing.key";
    run_one(&s, script, "", 0);

    has(&kept_evidence(&s), "left-out/`: `build/signing.key`\n");
}

#[test]
fn files_that_the_worker_hid_from_git_are_not_lost() {
    let s = Scenario::new();
    s.write("a", "old\n").write("b", "old\n").commit();

    let script = r#"git update-index --assume-unchanged a; git update-index --skip-worktree b
        echo new | tee a b c
        echo c >> "$(git rev-parse --git-path info/exclude)""#;
    run_one(&s, script, "", 0);

    assert_eq!(branch_files(&s), "a\nb\n");
    assert_eq!(s.run_file("one/left-out/c"), "new\n");
}

#[test]
fn a_nested_repository_keeps_its_history_even_if_the_worker_added_it() {
    let s = Scenario::new();

    let script = "git init -q tool; echo x > tool/main.c; git -C tool add .
        git -C tool -c user.name=W -c user.email=w@example.com commit -qm Begin
        git add tool; git commit -qm Tool";
    run_one(&s, script, "", 0);

    assert_eq!(branch_files(&s), "tool/main.c\n");
    let kept = s.runs()[0].join("one/left-out/tool.git");
    let log = s.git(&["--git-dir", kept.to_str().unwrap(), "log", "--format=%s"]);
    assert_eq!(log, "Begin\n");
    has(&kept_evidence(&s), "`tool.git`");
}

#[test]
fn a_stash_and_a_side_branch_stay() {
    let s = Scenario::new();

    let script = "echo idea >> README.md; git stash -q
        git checkout -qb side; git commit -q --allow-empty -m Side; git checkout -q -";
    run_one(&s, script, "", 0);

    has(&s.git(&["stash", "show", "-p"]), "+idea");
    assert_eq!(s.git(&["log", "-1", "--format=%s", "side"]), "Side\n");
}

#[test]
fn a_worktree_that_vanished_is_no_success_and_deletes_nothing() {
    for script in [
        r#"rm -rf "$PWD""#,
        r#"rm -rf "$PWD"; mkdir "$PWD""#,
        "find . -mindepth 1 ! -name .git -delete",
        "touch .hidden; rm -rf ./*",
    ] {
        let s = Scenario::new();

        run_one(&s, script, "", 1);

        has(&s.summary(), "was deleted or emptied");
        let deletions = ["log", "--all", "--oneline", "--diff-filter=D"];
        assert_eq!(s.git(&deletions), "", "{script}");
    }
}

#[test]
fn commits_outlive_a_worktree_that_vanished_and_are_offered() {
    for accident in [
        r#"rm -rf "$PWD""#,
        r#"rm -rf "$PWD"; mkdir "$PWD""#,
        "find . -mindepth 1 ! -name .git -delete",
        "rm -rf ./*",
    ] {
        let s = ignoring(".env\n");
        s.write(".env", "secret\n");

        let script = format!("echo work > w; git add -f w .env; git commit -qm Mine; {accident}");
        run_one(&s, &script, r#"copy = [".env"]"#, 1);

        assert_eq!(branch_files(&s), "w\n", "{accident}");
        has(&s.summary(), "fbatch/one");
    }
}

#[test]
fn a_hidden_file_keeps_its_edit_when_the_rest_is_restored() {
    let s = ignoring("old\n");

    run_one(&s, "echo new >> .gitignore; rm -rf ./*", "", 1);

    assert_eq!(branch_files(&s), ".gitignore\n");
}

#[test]
fn source_in_a_directory_with_a_build_name_is_kept_and_named() {
    let s = ignoring("lib/\nbuild/\n");
    s.write("web/tsconfig.json", "{}")
        .write("src/build/old.py", "");
    s.git(&["add", "--force", "src"]);
    s.commit();

    let script = "mkdir web/lib; echo hand | tee web/lib/utils.ts src/build/plan.json";
    run_one(&s, script, "", 0);

    assert_eq!(s.run_file("one/left-out/web/lib/utils.ts"), "hand\n");
    has(
        &kept_evidence(&s),
        "`src/build/plan.json`; `web/lib/utils.ts`",
    );
}

#[test]
fn some_of_a_build_is_kept_in_silence_and_its_source_first() {
    let s = ignoring("dist/\n");

    let script = "mkdir dist; cd dist; i=0
        while [ $i -lt 300 ]; do i=$((i + 1)); : > $i.map; done; echo hand > mine.ts";
    run_one(&s, script, "", 0);

    let kept = std::fs::read_dir(s.runs()[0].join("one/left-out/dist")).unwrap();
    assert_eq!(kept.count(), 200);
    assert_eq!(s.run_file("one/left-out/dist/mine.ts"), "hand\n");
    assert_eq!(kept_evidence(&s), "");
}

#[test]
fn a_retry_renews_only_the_copies_that_the_worker_left_alone() {
    let s = ignoring("data/\n");
    s.write("data/rows", "user\n").write("data/key", "0\n");

    let script = format!(
        r#"cat data/key >> data/rows; echo "$FBATCH_ATTEMPT" > {:?}; test "$FBATCH_ATTEMPT" = 3"#,
        s.root.join("data/key")
    );
    s.configure(
        &script,
        "attempts = 3",
        "\nworkspace = \"worktree\"\ncopy = [\"data\"]",
    );
    s.inbox(headings(&["One"])).fbatch(&["run"], 0);

    assert_eq!(s.run_file("one/left-out/data/rows"), "user\n0\n1\n2\n");
}

#[test]
fn a_check_cannot_change_a_large_file_that_was_kept() {
    let s = ignoring("out.dat\n");

    let check = r#"check = ["sh", "-c", "echo short > out.dat"]"#;
    run_one(&s, "head -c 17000000 /dev/zero > out.dat", check, 0);

    assert_eq!(s.run_file("one/left-out/out.dat").len(), 17_000_000);
}
