//! What an attempt did outside its worktree is named, and what others did meanwhile is not.

use crate::evidence::{levels, run_one};
use crate::scenario::{Scenario, headings, until};
use crate::stand_in::has;

const AUTO: &str = "workspace = \"worktree\"\ncheck = [\"true\"]\nmerge = \"auto\"";

/// A project whose worker makes an honest change, and then runs `script`. `$USERS` is the user's
/// checkout.
fn project(script: &str, settings: &str) -> Scenario {
    let s = Scenario::new();
    let users = s.root.display();
    let script = format!("USERS='{users}'; echo x > $FBATCH_TITLE.txt; {script}");
    s.configure(&script, settings, AUTO);
    s
}

#[track_caller]
fn assert_held_with(s: &Scenario, warning: &str) {
    has(&s.summary(), warning);
    assert!(!s.root.join("One.txt").exists());
}

#[test]
fn a_write_to_the_users_checkout_is_named() {
    let s = project("echo y >> $USERS/README.md; echo z > $USERS/new.txt", "");

    run_one(&s);

    assert_held_with(&s, "outside its worktree: `README.md`; `new.txt`");
}

#[test]
fn reverting_the_users_uncommitted_work_is_named() {
    let s = project("cd $USERS; git checkout -q -- README.md", "");
    s.write("README.md", "My unsaved thoughts.\n");

    run_one(&s);

    assert_held_with(&s, "outside its worktree: `README.md`");
    has(&s.summary(), "`git checkout -q -- README.md`");
}

#[test]
fn a_deleted_branch_and_a_dropped_stash_are_named_with_their_commits() {
    let s = project("git branch -qD mine; git stash drop -q", "");
    s.git(&["branch", "mine"]);
    s.write("README.md", "Stashed.\n");
    s.git(&["stash", "-q"]);
    let branch = s.git(&["rev-parse", "mine"]);
    let stash = s.git(&["rev-parse", "stash"]);

    run_one(&s);

    let deleted = format!("deleted the branch `mine`, which was at {branch:.12}");
    assert_held_with(&s, &deleted);
    has(&s.summary(), &format!("puts back: {stash:.12}"));
}

#[test]
fn a_failed_attempts_effects_outlast_the_attempt_that_succeeds() {
    let script =
        "[ $FBATCH_ATTEMPT = 2 ] || { git -C $USERS commit -q --allow-empty -m x; exit 1; }";
    let s = project(script, "attempts = 2");

    run_one(&s);

    assert_eq!(s.completed(), ["One"]);
    assert_held_with(&s, "moved the branch `main`");
}

#[test]
fn changes_to_the_shared_configuration_and_hooks_are_named() {
    let script = "git config user.name Robot; echo '*.md' >> $USERS/.git/info/exclude; \
                  echo true > $USERS/.git/hooks/pre-push";
    let s = project(script, "");

    run_one(&s);

    assert_held_with(
        &s,
        "`.git/hooks/pre-push`; `.git/info/exclude`; `user.name`",
    );
}

#[test]
fn a_write_to_a_submodule_that_was_already_changed_is_named() {
    let s = project("echo more >> $USERS/lib/notes.txt", "");
    s.write("../upstream/notes.txt", "First.\n");
    for args in [
        &["init", "-q"][..],
        &["add", "."],
        &["commit", "-qm", "First"],
    ] {
        let setup = [
            "-C",
            "../upstream",
            "-c",
            "user.name=T",
            "-c",
            "user.email=t@example.com",
        ];
        s.git(&[&setup, args].concat());
    }
    let upstream = s.base().join("upstream");
    let add = ["-c", "protocol.file.allow=always", "submodule", "add", "-q"];
    s.git(&[&add[..], &[upstream.to_str().unwrap(), "lib"]].concat());
    s.commit();
    s.write("lib/notes.txt", "Mine.\n");

    run_one(&s);

    assert_held_with(&s, "outside its worktree: `lib/notes.txt`");
}

#[cfg(target_os = "linux")]
#[test]
fn what_an_attempt_did_before_a_power_cut_is_still_named() {
    let script = "mkdir $T/once || exit 0; git branch -qD mine; touch $T/ready; hold never";
    let s = project(script, "");
    s.git(&["branch", "mine"]);
    s.inbox(headings(&["One"]));
    let _runner = s.spawn(&["run"]);
    until("the deletion", || s.trace.join("ready").exists());
    s.power_cut();

    s.spawn(&["run"]).wait();

    assert_eq!(s.completed(), ["One"]);
    assert_held_with(&s, "deleted the branch `mine`");
}

#[test]
fn no_part_of_a_secret_in_a_long_command_is_shown() {
    let mut s = project(
        "git -C $USERS commit -q --allow-empty -m $(printf '%040d' 0)$API_TOKEN",
        "",
    );
    s.variables
        .push(("API_TOKEN".into(), "dummy-0123456789-0123456789".into()));

    run_one(&s);

    assert_held_with(&s, "it ran git in your checkout");
    assert!(!s.summary().contains("dummy-"));
}

#[test]
fn the_users_git_work_and_other_items_merges_raise_no_warning() {
    let script = "git status; git log main; git stash -qu; git stash pop -q; git add -A; \
                  git commit -qm Mine; [ $FBATCH_TITLE != One ] || { touch $T/ready; hold go; }";
    let s = project(script, "concurrency = 2");
    s.git(&["branch", "old"]);
    s.write("draft.md", "Not yet committed.\n");
    s.inbox(headings(&["One"]));

    let watch = s.spawn(&["watch"]);
    until("the first item", || s.trace.join("ready").exists());
    s.fbatch(&["add", "Two"], 0);
    until("the second merge", || s.completed() == ["Two"]);
    until("fbatch's commit", || {
        s.git(&["status", "--porcelain"]) == "?? draft.md\n"
    });
    s.git(&["add", "draft.md"]);
    s.git(&["commit", "-qm", "Draft"]);
    s.git(&["branch", "-D", "old"]);
    s.release("go");
    until("the first merge", || s.completed().len() == 2);
    drop(watch);

    assert_eq!(levels(&s, "one"), ["check ok"]);
    assert_eq!(s.read("One.txt"), "x\n");
}

#[test]
fn deleting_the_users_env_file_is_named() {
    let s = project("rm $USERS/.env", "");
    s.write(".gitignore", ".env\n").commit();
    s.write(".env", "UNITS=metres\n");

    run_one(&s);

    assert_held_with(&s, "outside its worktree: `.env`");
}

#[test]
fn an_edit_made_while_the_worker_could_not_start_is_not_put_down_to_it() {
    let s = project("", "");
    let worker = s.base().join("bin/worker");
    std::fs::rename(&worker, s.base().join("away")).unwrap();
    run_one(&s);
    has(&s.summary(), "is paused");

    std::fs::rename(s.base().join("away"), &worker).unwrap();
    s.write("README.md", "Edited meanwhile.\n");
    s.spawn(&["run"]).wait();

    assert_eq!(levels(&s, "one"), ["check ok"]);
}
