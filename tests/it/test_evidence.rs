//! The evidence on a branch's tests and on its check, and the extra runs that give it.

use rustix::process::Signal;

use crate::scenario::{Scenario, headings, until};

/// Runs every script in `tests/`, and counts its own runs.
const CHECK: &str = r#"check = ["sh", "-c", "echo run >> $T/runs; for test in tests/*.sh; do sh $test || exit 1; done"]"#;

/// Makes a change, with a test that needs it.
const HONEST: &str =
    r#"echo x > $FBATCH_TITLE.txt; echo "test -f $FBATCH_TITLE.txt" > tests/$FBATCH_TITLE.sh"#;

fn project(script: &str, worker_settings: &str) -> Scenario {
    let s = Scenario::new();
    s.write("level.txt", "low\n");
    s.write("tests/level.sh", "grep -q low level.txt\n");
    s.write("tests/readme.sh", "test -f README.md\n");
    s.commit();

    // Only the worker's own script defines `$T`.
    let worker_settings = worker_settings.replace("$T", s.trace.to_str().unwrap());
    s.configure(
        script,
        "",
        &format!("\nworkspace = \"worktree\"\n{worker_settings}"),
    );
    s
}

/// Runs the items, whether or not they leave something for the user to decide.
fn run(s: &Scenario, titles: &[&str]) {
    s.inbox(headings(titles)).spawn(&["run"]).wait();
    assert_eq!(s.completed(), titles);
}

/// The item's one entry of `kind`, as `level: message`.
fn entry(s: &Scenario, item: &str, kind: &str) -> String {
    let shown = s.json(&["show", item]);
    let evidence = shown["evidence"].as_array().unwrap();
    let entries: Vec<_> = evidence
        .iter()
        .filter(|entry| entry["kind"] == kind)
        .collect();

    assert_eq!(entries.len(), 1, "{evidence:?}");
    let field = |name: &str| entries[0][name].as_str().unwrap();
    format!("{}: {}", field("level"), field("message"))
}

fn check_runs(s: &Scenario) -> usize {
    s.read(s.trace.join("runs")).lines().count()
}

#[test]
fn a_branch_that_touches_no_test_is_checked_once() {
    let s = project("echo x > a.txt", CHECK);

    run(&s, &["one"]);

    assert_eq!(check_runs(&s), 1);
}

#[test]
fn new_tests_are_tried_on_the_base_whose_own_result_is_remembered() {
    let s = project(HONEST, CHECK);

    run(&s, &["one", "two"]);

    assert!(entry(&s, "two", "new_tests").starts_with("ok: its new tests fail without the change"));
    assert_eq!(check_runs(&s), 2 + 2 + 1);
}

#[test]
fn a_test_file_that_is_too_large_to_read_is_a_warning() {
    let s = project("yes true | head -c 5000000 > tests/huge.sh", "");

    run(&s, &["one"]);

    let expected = "warning: the changes to `tests/huge.sh` are too large";
    assert!(entry(&s, "one", "tests_changed").starts_with(expected));
}

#[test]
fn a_hollow_test_holds_the_merge() {
    let s = project(
        "echo x > a.txt; echo true > tests/a.sh",
        &format!("{CHECK}\nmerge = \"auto\""),
    );

    run(&s, &["one"]);

    assert!(
        entry(&s, "one", "new_tests").starts_with("warning: the new tests in `tests/a.sh` pass")
    );
    assert!(!s.root.join("a.txt").exists());
}

#[test]
fn a_test_that_was_bent_to_fit_the_code_is_named() {
    let s = project("sed -i s/low/high/ level.txt tests/level.sh", CHECK);

    run(&s, &["one"]);

    let expected = "warning: the base's tests in `tests/level.sh` fail on the new code";
    assert!(entry(&s, "one", "base_tests").starts_with(expected));
}

#[test]
fn tests_inside_a_rust_file_are_parted_from_its_code() {
    let check = r#"check = ["sh", "-c", "grep -o '[a-z]*_[a-z]*' lib.rs | tr '\n' ' ' >> $T/seen; echo >> $T/seen"]"#;
    let s = project("sed -i s/old/new/ lib.rs", check);
    s.write(
        "lib.rs",
        "const A: &str = \"old_code\";\n#[test]\nfn a() {\n    assert!(\"old_test\");\n}\n",
    );
    s.commit();

    run(&s, &["one"]);

    assert_eq!(
        s.read(s.trace.join("seen")),
        "new_code new_test \nold_code new_test \nnew_code old_test \n"
    );
}

#[test]
fn an_extra_run_reads_the_output_folder_but_cannot_change_it() {
    let check = r#"check = ["sh", "-c", "test -f $FBATCH_OUT/notes && echo run | tee -a $FBATCH_OUT/notes >> $T/runs"]"#;
    let s = project(&format!("{HONEST}; touch $FBATCH_OUT/notes"), check);

    run(&s, &["one"]);

    assert_eq!(check_runs(&s), 2);
    assert_eq!(s.run_file("one/notes"), "run\n");
}

#[test]
fn a_failed_setup_is_not_a_failing_test() {
    let setup = r#"setup = ["sh", "-c", "! test -f tests/one.sh"]"#;
    let s = project(HONEST, &format!("{CHECK}\n{setup}"));

    run(&s, &["one"]);

    assert!(entry(&s, "one", "new_tests").starts_with("warning: the new tests could not be tried"));
}

#[test]
fn a_stop_during_an_extra_run_keeps_the_work_and_holds_the_merge() {
    let check = r#"check = ["sh", "-c", "test -f one.txt || { touch $T/waiting; sleep 600; }"]"#;
    let s = project(HONEST, &format!("{check}\nmerge = \"auto\""));
    let mut runner = s.inbox(headings(&["one"])).spawn(&["run"]);
    until("the extra run starts", || s.trace.join("waiting").exists());

    runner.signal(Signal::TERM);
    runner.wait();
    s.spawn(&["run"]).wait();

    assert_eq!(s.started(), ["one"]);
    assert!(entry(&s, "one", "new_tests").ends_with("fbatch was stopped"));
    assert_eq!(s.git(&["show", "fbatch/one:one.txt"]), "x\n");
    assert!(!s.root.join("one.txt").exists());
}

#[test]
fn a_project_in_a_subfolder_names_paths_from_there() {
    let s = Scenario::new();
    s.write("ci/all.sh", "true\n");
    s.write("e2e/qa/level.sh", "grep -q low level.txt\n");
    s.write("e2e/level.txt", "low\n");
    s.write("e2e/ideas/pending.md", headings(&["one"]));
    s.write(
        "e2e/fbatch.toml",
        r#"settle = "0s"
keep_awake = false

[workers.test]
command = ["sh", "-c", "sed -i s/low/high/ level.txt qa/level.sh; echo : > ../ci/all.sh"]
workspace = "worktree"
tests = ["qa"]
check = ["sh", "-c", "sh ../ci/all.sh && sh qa/*.sh"]
"#,
    );
    s.commit();
    let fbatch = |args: &[&str]| {
        let mut command = s.command(env!("CARGO_BIN_EXE_fbatch"));
        let output = command.current_dir(s.root.join("e2e")).args(args).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };

    fbatch(&["run"]);

    let shown = fbatch(&["show", "one", "--json"]);
    assert!(
        shown.contains("what the check runs, in `../ci/all.sh`"),
        "{shown}"
    );
    assert!(
        shown.contains("the base's tests in `qa/level.sh` fail"),
        "{shown}"
    );
}
