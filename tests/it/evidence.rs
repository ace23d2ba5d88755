//! What the summary and `show` say about a result, and when `merge = "auto"` holds it back.

use crate::scenario::{Scenario, headings};
use crate::stand_in::{agent, has};

const AUTO: &str = "workspace = \"worktree\"\ncheck = [\"true\"]\nmerge = \"auto\"";
const REPORT: &str = r#"Done.\n\n```fbatch-report\n{\"finished\": true}\n```"#;

/// The kind and the level of each piece of an item's evidence.
pub fn levels(s: &Scenario, item: &str) -> Vec<String> {
    let shown = s.json(&["show", item]);
    let describe = |one: &serde_json::Value| {
        let kind = one["kind"].as_str().unwrap();
        format!("{kind} {}", one["level"].as_str().unwrap())
    };
    let evidence = shown["evidence"].as_array().unwrap();
    evidence.iter().map(describe).collect()
}

pub fn run_one(s: &Scenario) {
    s.inbox(headings(&["One"]));
    s.spawn(&["run"]).wait();
}

#[test]
fn a_clean_result_costs_one_phrase_and_is_merged() {
    let script = format!("echo x > a.txt; init; result '{REPORT}'");
    let s = agent("claude", &script, "", AUTO);

    run_one(&s);

    assert_eq!(levels(&s, "one"), ["check ok"]);
    assert_eq!(s.read("a.txt"), "x\n");
    has(&s.summary(), " · checked by `true`\n");
    assert!(!s.summary().to_lowercase().contains("warning"));
}

#[test]
fn an_agent_that_changed_nothing_and_gave_no_report_is_not_called_checked() {
    let s = agent("claude", "init; result 'I will look later.'", "", AUTO);

    run_one(&s);

    assert_eq!(
        levels(&s, "one"),
        ["check ok", "no_change warning", "no_report warning"]
    );
    let summary = s.summary();
    has(&summary, "1 completed (1 with a warning)");
    has(&summary, "`true` passed on the unchanged project");
    has(&summary, "- **Warning:** it changed nothing");
    assert!(!summary.contains("checked by"));
}

#[test]
fn reports_that_disagree_hold_the_merge() {
    let stuck = r#"```fbatch-report\n{\"finished\": false, \"summary\": \"No database.\"}\n```"#;
    let script = format!("echo x > a.txt; init; result '{stuck}'; result '{REPORT}'");
    let s = agent("claude", &script, "", AUTO);

    run_one(&s);

    assert_eq!(levels(&s, "one"), ["check ok", "reports_disagree warning"]);
    has(&s.summary(), "at first it said `No database.`");
    has(&s.summary(), "Not merged");
}

#[test]
fn an_earlier_attempts_change_in_place_still_counts() {
    let script = format!("init; if first; then echo x > a.txt; exit 1; fi; result '{REPORT}'");
    let s = agent(
        "claude",
        &script,
        "attempts = 2",
        "workspace = \"in-place\"",
    );

    run_one(&s);

    assert_eq!(s.completed(), ["One"]);
    assert_eq!(levels(&s, "one"), [""; 0]);
}

#[test]
fn a_refused_command_is_named_and_does_not_hold_the_merge() {
    let denied = r#","permission_denials":[{"tool_name":"Bash","tool_input":{"command":"gh issue view 12"}}]"#;
    let script = format!("echo x > a.txt; init; result '{REPORT}' '{denied}'");
    let s = agent("claude", &script, "", AUTO);

    run_one(&s);

    has(&s.summary(), "was refused `Bash gh issue view 12`");
    assert_eq!(s.read("a.txt"), "x\n");
}

#[test]
fn a_held_branch_waits_with_its_reason_and_can_be_accepted() {
    let s = Scenario::new();
    s.configure("echo x > a.txt; git tag v9", "", AUTO);

    run_one(&s);

    assert!(!s.root.join("a.txt").exists());
    has(&s.summary(), "- **Warning:** it created the tag `v9`");
    has(&s.summary(), "**Not merged:**");

    s.fbatch(&["accept", "one"], 0);
    assert_eq!(s.read("a.txt"), "x\n");
}

#[test]
fn a_check_that_passed_on_what_setup_built_from_the_base_is_not_called_checked() {
    let s = Scenario::new();
    s.write(".gitignore", "dist/\n").write("app.txt", "good\n");
    s.commit();
    let worker = r#"workspace = "worktree"
setup = ["sh", "-c", "mkdir dist; cp app.txt dist/"]
check = ["grep", "-q", "good", "dist/app.txt"]"#;
    s.configure("echo $FBATCH_TITLE > app.txt", "", worker);
    s.inbox(headings(&["bad", "still-good"]));

    s.spawn(&["run"]).wait();

    assert_eq!(levels(&s, "bad"), ["check warning", "check_target warning"]);
    assert_eq!(levels(&s, "still-good"), ["check ok"]);
}

#[test]
fn a_check_that_needs_an_ignored_file_of_the_workers_is_not_called_checked() {
    let s = Scenario::new();
    s.write(".gitignore", "helpers/\n").commit();
    let worker = "workspace = \"worktree\"\ncheck = [\"test\", \"-f\", \"helpers/a.py\"]";
    s.configure(
        "mkdir helpers; echo x | tee helpers/a.py > b.py",
        "",
        worker,
    );

    run_one(&s);

    has(&s.summary(), "not checked");
    has(&s.summary(), "fails in a clean checkout of the branch");
}

#[test]
fn a_changed_file_is_newer_than_what_was_built_before_it() {
    let s = Scenario::new();
    let script = "echo x > a.txt; touch -t 202001010000 a.txt";
    let worker = "workspace = \"worktree\"\ncheck = [\"test\", \"a.txt\", \"-nt\", \"README.md\"]";
    s.configure(script, "", worker);

    run_one(&s);

    assert_eq!(s.completed(), ["One"]);
}

#[test]
fn a_merge_whose_filter_fails_changes_no_file() {
    let s = Scenario::new();
    s.write(".gitattributes", "*.bin filter=test\n").commit();
    let script = "echo more >> README.md; echo x > a.txt; echo x > z.bin";
    s.configure(script, "", "workspace = \"worktree\"");
    run_one(&s);
    for (key, value) in [("smudge", "false"), ("clean", "cat"), ("required", "true")] {
        s.git(&["config", &format!("filter.test.{key}"), value]);
    }

    s.spawn(&["accept", "one"]).wait();

    has(&s.summary(), "**Not merged:**");
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_held_branch_is_not_merged_through_the_items_that_come_after_it() {
    let s = Scenario::new();
    let script = "echo x > $FBATCH_TITLE.txt; [ $FBATCH_TITLE != one ] || git tag v9";
    s.configure(script, "", AUTO);
    s.inbox("# one\n\nFirst.\n\n# two\n\nafter: one\n\n# three\n\nafter: two\n");

    s.spawn(&["run"]).wait();

    assert_eq!(s.completed(), ["one", "two", "three"]);
    assert!(!s.root.join("one.txt").exists());
    assert_eq!(levels(&s, "three"), ["check ok", "builds_on warning"]);
}

#[test]
fn a_secret_in_a_commit_message_holds_the_merge() {
    let mut s = Scenario::new();
    s.variables
        .push(("SHOP_TOKEN".into(), "dummy-0123456789".into()));
    s.configure(
        "echo x > a.txt; git add a.txt; git commit -qm \"Use $SHOP_TOKEN\"",
        "",
        AUTO,
    );

    run_one(&s);

    assert_eq!(levels(&s, "one"), ["check ok", "secret warning"]);
    assert!(!s.root.join("a.txt").exists());
}

#[test]
fn a_commit_left_on_a_detached_head_is_kept_and_named() {
    let s = Scenario::new();
    let script = "git checkout -q --detach; echo idea > idea.txt; git add idea.txt; \
                  git commit -qm Idea; git checkout -q fbatch/one; echo x > a.txt";
    s.configure(script, "", AUTO);

    run_one(&s);

    let kept = s.git(&["for-each-ref", "--format=%(refname)", "refs/fbatch/kept"]);
    has(&s.summary(), &format!("kept as `{}`", kept.trim()));
    assert_eq!(
        s.git(&["show", &format!("{}:idea.txt", kept.trim())]),
        "idea\n"
    );
}

#[test]
fn a_check_in_which_make_ran_nothing_is_not_called_checked() {
    let s = Scenario::new();
    s.program("make", "echo \"make: 'test' is up to date.\"");
    let worker = "workspace = \"worktree\"\ncheck = [\"make\", \"test\"]";
    s.configure("echo x > a.txt", "", worker);

    run_one(&s);

    assert_eq!(levels(&s, "one"), ["check warning", "check_target warning"]);
}
