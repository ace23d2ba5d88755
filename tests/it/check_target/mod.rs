//! A check in a worktree tests the branch, or the result says that it may not have.

mod python;
mod tools;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use rustix::process::Signal;

use crate::scenario::{Scenario, headings, until};

/// Runs two items in worktrees: `Good` runs `good`, and `Bad` runs `bad`.
fn run_both(s: &Scenario, good: &str, bad: &str, settings: &str, status: i32) {
    s.configure(
        &format!("if [ $FBATCH_TITLE = Good ]; then {good}; else {bad}; fi"),
        "",
        &format!("\nworkspace = \"worktree\"\n{settings}"),
    );
    s.inbox(headings(&["Good", "Bad"])).fbatch(&["run"], status);
}

/// Asserts that the check passes `good` with no warning, and fails `bad`.
#[track_caller]
fn assert_tests_the_branch(s: &Scenario, good: &str, bad: &str, settings: &str) {
    run_both(s, good, bad, settings, 1);

    assert_eq!(s.completed(), ["Good"], "{}", s.summary());
    assert_eq!(warnings(s, "good"), "");
}

/// Asserts that the check passes both, and that only `bad` gets a warning, which holds `words`.
#[track_caller]
fn assert_warns(s: &Scenario, bad: &str, settings: &str, words: &str) {
    run_both(s, "echo x > other.txt", bad, settings, 0);

    assert_eq!(warnings(s, "good"), "");
    assert!(warnings(s, "bad").contains(words), "{}", s.summary());
}

fn warnings(s: &Scenario, item: &str) -> String {
    let shown = s.json(&["show", item]);
    let evidence = shown["evidence"].as_array().into_iter().flatten();
    evidence
        .filter(|entry| entry["kind"] == "check_target")
        .map(|entry| entry["message"].as_str().unwrap())
        .collect()
}

fn set(s: &mut Scenario, name: &str, value: impl ToString) {
    s.variables.push((name.to_owned(), value.to_string()));
}

/// Puts one of the project's directories on `PATH`.
fn add_to_path(s: &mut Scenario, dir: &str) {
    let path = format!("{}:{}/bin", s.root.join(dir).display(), s.base().display());
    set(s, "PATH", path);
}

/// Lets the scenario use a program of this machine.
fn provide(s: &Scenario, program: impl Into<PathBuf>) {
    let program = which::which(program.into()).expect("the program is installed");
    symlink(
        &program,
        s.base().join("bin").join(program.file_name().unwrap()),
    )
    .unwrap();
}

fn script(s: &Scenario, path: &str, code: &str) {
    s.write(path, format!("#!/bin/sh\n{code}\n"));
    fs::set_permissions(s.root.join(path), fs::Permissions::from_mode(0o755)).unwrap();
}

const KEEP_LOW: &str = "echo lower > lib/level.txt";
const MAKE_HIGH: &str = "echo high > lib/level.txt";

/// A project whose `bin/verify` tests the checkout that it is in.
fn project() -> Scenario {
    let s = Scenario::new();
    s.write("lib/level.txt", "low\n")
        .write(".gitignore", "private/\n");
    script(
        &s,
        "bin/verify",
        r#"cd "$(dirname "$0")/.." && grep -q low lib/level.txt"#,
    );
    s.commit();
    s
}

#[test]
fn an_inherited_variable_leads_to_the_worktree_even_through_a_link() {
    let mut s = project();
    let alias = s.base().join("alias");
    symlink(&s.root, &alias).unwrap();
    set(
        &mut s,
        "LEVELS",
        format!("-q low {}/lib/level.txt", alias.display()),
    );

    assert_tests_the_branch(
        &s,
        KEEP_LOW,
        MAKE_HIGH,
        r#"check = ["sh", "-c", "grep $LEVELS"]"#,
    );
}

#[test]
fn a_program_that_the_branch_deleted_is_not_taken_from_the_checkout() {
    for program in ["verify", "bin/verify"] {
        let mut s = project();
        add_to_path(&mut s, "bin");

        let check = format!(r#"check = ["sh", "-c", "{program}"]"#);
        assert_tests_the_branch(&s, KEEP_LOW, "rm bin/verify", &check);
    }
    assert_tests_the_branch(
        &project(),
        KEEP_LOW,
        "rm bin/verify",
        r#"check = ["bin/verify"]"#,
    );
}

#[test]
fn an_absolute_path_in_a_check_leads_to_the_worktree_but_not_one_in_a_setup() {
    let s = project();
    let root = s.root.display();
    let settings = format!(
        "check = [\"sh\", \"-c\", \"cd {root} && bin/verify\"]\n\
         setup = [\"cp\", \"{root}/README.md\", \"README.md\"]"
    );

    assert_tests_the_branch(&s, KEEP_LOW, MAKE_HIGH, &settings);
}

#[test]
fn a_private_script_is_doubted_only_if_it_uses_its_own_location() {
    let s = project();
    script(&s, "private/verify", "grep -q low lib/level.txt");
    assert_tests_the_branch(&s, KEEP_LOW, MAKE_HIGH, r#"check = ["private/verify"]"#);

    let s = project();
    script(
        &s,
        "private/verify",
        r#"cd "$(dirname "$0")/.." && bin/verify"#,
    );
    run_both(&s, KEEP_LOW, MAKE_HIGH, r#"check = ["private/verify"]"#, 0);
    assert!(warnings(&s, "bad").contains("runs `private/verify` from your checkout"));
}

#[test]
fn a_link_or_a_script_that_leads_to_a_changed_file_is_named() {
    let s = project();
    let settings = format!(
        "setup = [\"ln\", \"-s\", \"{}/lib\", \"linked\"]\n\
         check = [\"grep\", \"low\", \"linked/level.txt\"]",
        s.root.display()
    );
    assert_warns(&s, MAKE_HIGH, &settings, "the link `linked` leads to `lib`");

    let s = project();
    script(
        &s,
        "fixed.sh",
        &format!("grep low {}/lib/level.txt", s.root.display()),
    );
    s.commit();
    assert_warns(
        &s,
        MAKE_HIGH,
        r#"check = ["./fixed.sh"]"#,
        "`fixed.sh` names `lib/level.txt`",
    );
}

#[test]
fn a_redirected_script_that_the_branch_rewrites_is_named() {
    for check in [
        r#"["ROOT/bin/verify"]"#,
        r#"["verify"]"#,
        r#"["sh", "-c", "true && verify"]"#,
        r#"["sh", "-c", "sh ROOT/bin/verify"]"#,
    ] {
        let mut s = project();
        add_to_path(&mut s, "bin");
        let check = format!("check = {check}").replace("ROOT", s.root.to_str().unwrap());

        run_both(&s, KEEP_LOW, "echo '#!/bin/sh' > bin/verify", &check, 0);

        let is_named = |item| {
            s.json(&["show", item])
                .to_string()
                .contains("check_changed")
        };
        assert!(is_named("bad"), "{check}");
        assert!(!is_named("good"), "{check}");
    }
}

#[test]
fn committed_code_is_no_dependency_whatever_its_folder_is_called() {
    let s = project();
    s.write("vendor/level.txt", "low\n");
    script(
        &s,
        "fixed.sh",
        &format!("grep low {}/vendor/level.txt", s.root.display()),
    );
    s.commit();

    let bad = "echo high > vendor/level.txt";
    assert_warns(
        &s,
        bad,
        r#"check = ["./fixed.sh"]"#,
        "names `vendor/level.txt`",
    );
}

#[test]
fn a_file_whose_time_alone_has_changed_does_not_differ() {
    let s = project();
    let file = format!("{}/lib/level.txt", s.root.display());
    script(&s, "fixed.sh", &format!("touch -t 200101010000 {file}"));
    s.commit();

    assert_warns(
        &s,
        MAKE_HIGH,
        r#"check = ["./fixed.sh"]"#,
        "names `lib/level.txt`",
    );
}

#[test]
fn a_check_is_redirected_even_if_the_setup_has_the_same_words() {
    let s = project();
    let command = format!(r#"["grep", "low", "{}/lib/level.txt"]"#, s.root.display());

    assert_tests_the_branch(
        &s,
        KEEP_LOW,
        MAKE_HIGH,
        &format!("setup = {command}\ncheck = {command}"),
    );
}

#[test]
fn the_variables_of_a_git_hook_reach_no_worker_setup_or_check() {
    let test = r#"[ -z "$GIT_DIR$GIT_INDEX_FILE" ] && [ "$GIT_SSH_COMMAND" = mine ]"#;
    for workspace in ["", "workspace = \"worktree\"\nsetup = [\"env-test\"]"] {
        let mut s = Scenario::new();
        s.program("env-test", test);
        s.configure(test, "", &format!("\ncheck = [\"env-test\"]\n{workspace}"));
        set(&mut s, "GIT_DIR", "/nowhere");
        set(&mut s, "GIT_INDEX_FILE", "/nowhere/index");
        set(&mut s, "GIT_SSH_COMMAND", "mine");

        s.inbox(headings(&["One"])).fbatch(&["run"], 0);

        assert_eq!(s.completed(), ["One"]);
    }
}

#[test]
fn attempts_that_run_at_once_have_their_own_slots_even_after_their_runner_is_killed() {
    let s = Scenario::new();
    let note = r#"echo $FBATCH_SLOT >> "$FBATCH_OUT/slots""#;
    s.program("note-slot", note);
    let worker = format!("{note}; echo $FBATCH_SLOT > \"$T/$FBATCH_TITLE\"; hold go");
    s.configure(&worker, "concurrency = 3", "\ncheck = [\"note-slot\"]");
    let slot = |title: &str| s.read_or_empty(s.trace.join(title));

    let mut first = s.inbox(headings(&["A", "B"])).spawn(&["run"]);
    until("two starts", || {
        !slot("A").is_empty() && !slot("B").is_empty()
    });
    first.signal(Signal::KILL);
    first.wait();
    let mut second = s.inbox(headings(&["A", "B", "C"])).spawn(&["run"]);
    until("the third start", || !slot("C").is_empty());
    s.release("go");
    second.wait();

    let mut slots = ["A", "B", "C"].map(slot);
    slots.sort();
    assert_eq!(slots, ["1\n", "2\n", "3\n"]);
    assert_eq!(s.run_file("c/slots"), "3\n3\n");
}
