//! First steps, and the commands that query and control a queue.

use std::fs;

use serde_json::json;

use crate::scenario::{Scenario, headings, until};

#[test]
fn without_a_worker_list_and_add_work_and_run_says_what_to_do() {
    let s = Scenario::new();
    assert!(s.fbatch(&["init"], 0).stdout.contains("[workers.mine]"));
    assert_eq!(s.json(&["list"]), json!({"items": [], "problems": []}));
    assert!(s.read("fbatch.toml").contains("branch = \"main\""));

    let body = "# not a title\n\n- [ ] nor this\n\n```\nunclosed";
    let id = s.json(&["add", "Two", "--body", body, "--priority", "high"])["id"].clone();
    let listed = s.json(&["list"])["items"].clone();
    assert_eq!(listed[0]["id"], id);
    assert_eq!(listed[0]["priority"], 1);
    assert_eq!(listed.get(1), None);
    assert!(s.fbatch(&["run"], 2).stderr.contains("fbatch init"));

    s.fbatch(&["run", "--", "cat"], 0);
    assert_eq!(s.run_file("two/output.md"), format!("Two\n\n{body}\n"));
}

#[test]
fn init_overwrites_nothing() {
    let s = Scenario::new();
    let config = s.worker("").inbox("- Mine\n").read("fbatch.toml");
    assert_eq!(s.json(&["init"])["written"], json!([]));
    assert_eq!(s.read("fbatch.toml"), config);
    assert_eq!(s.pending(), "- Mine\n");
}

#[test]
fn queries_write_nothing_and_work_from_a_subdirectory() {
    let s = Scenario::new();
    s.worker("").inbox("- One\n").commit();
    assert_eq!(
        s.json(&["-C", "ideas", "list"])["items"][0]["source"],
        "ideas/pending.md"
    );
    assert_eq!(s.json(&["status"])["status"], "idle");
    assert_eq!(s.json(&["show", "one"])["state"], "queued");
    assert!(s.fbatch(&["summary"], 0).stdout.contains("1 not started"));
    assert_eq!(s.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn a_bad_configuration_names_its_line_and_the_nearest_key() {
    let s = Scenario::new();
    let stderr = s
        .write("fbatch.toml", "timeout = \"1h\"\nconcurency = 2\n")
        .fbatch(&["run"], 2)
        .stderr;
    assert!(stderr.contains("fbatch.toml:2"), "{stderr}");
    assert!(stderr.contains("`concurrency`"), "{stderr}");
}

#[test]
fn add_refuses_what_could_not_run() {
    let s = Scenario::new();
    s.worker("").fbatch(&["add", "One", "--id", "one"], 0);
    let before = s.pending();
    for bad in [
        ["--worker", "nobody"],
        ["--after", "nothing"],
        ["--id", "one"],
        ["--timeout", "soon"],
    ] {
        assert!(
            s.fbatch(&[&["add", "Two"], &bad[..]].concat(), 2)
                .stderr
                .contains(bad[1])
        );
    }
    assert_eq!(s.pending(), before);
}

#[test]
fn run_takes_only_the_named_items() {
    let s = Scenario::new();
    s.worker("").inbox(headings(&["One", "Two", "Three"]));
    let id = s.json(&["list"])["items"][2]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    s.fbatch(&["run", "two", &id[..8]], 0);
    assert_eq!(s.started(), ["Two", "Three"]);
    assert!(
        s.fbatch(&["run", "two"], 2)
            .stderr
            .contains("fbatch retry two")
    );
    assert!(
        s.fbatch(&["run", "oen"], 2)
            .stderr
            .contains("no item has the id `oen`")
    );
}

#[test]
fn cancel_ends_a_running_or_a_queued_item_and_retry_brings_it_back() {
    let s = Scenario::new();
    s.worker("echo working; hold go")
        .inbox(headings(&["Running", "Next up", "Last"]));
    let mut runner = s.spawn(&["run"]);
    until("the first item", || {
        s.fbatch(&["logs", "running"], 0).stdout == "working\n"
    });
    s.fbatch(&["cancel", "next-up"], 0);
    s.fbatch(&["cancel", "running"], 0);
    assert_eq!(s.failed(), ["Next up", "Running"]);
    assert_eq!(s.json(&["show", "running"])["state"], "cancelled");

    s.release("go");
    assert_eq!(runner.wait().status, Some(0));

    s.fbatch(&["cancel", "last"], 1);
    s.fbatch(&["retry", "running", "--note", "gently"], 0);
    s.fbatch(&["run"], 0);
    assert_eq!(s.started(), ["Running", "Last", "Running"]);
    assert!(s.input(2).starts_with("Running\n\nAbout Running.\n"));
    assert!(s.input(2).contains("gently"));
}

#[test]
fn logs_follow_an_item_to_its_end() {
    let s = Scenario::new();
    s.worker(r#"printf '\033[31mfirst\033[0m\n'; hold go; echo last >&2"#)
        .inbox("- One\n");
    let mut logs = s.spawn(&["logs", "one", "-f"]);
    let _runner = s.spawn(&["run"]);
    until("the item", || s.starts().len() == 1);
    s.release("go");
    assert_eq!(logs.wait().stdout, "first\nlast\n");
}

#[test]
fn the_demo_really_runs_and_commits() {
    let mut s = Scenario::outside_git();
    // A zone in which it is just past midnight, so that no day starts under the demo.
    s.variables.push((
        "TZ".into(),
        format!("XXX+{}", jiff::Timestamp::now().strftime("%H")),
    ));
    assert!(
        s.fbatch(&["demo", "demo"], 0)
            .stdout
            .contains("The highest tide was 5.34 m, on 2026-03-04.")
    );
    assert!(
        s.read("demo/ideas/failed.md")
            .contains("no high water for 2026-03-06")
    );
    assert!(
        s.read("demo/designs/tide-chart.md")
            .contains("next_action: {}")
    );
    assert_eq!(s.git(&["-C", "demo", "status", "--porcelain"]), "");
    assert!(s.fbatch(&["demo", "demo"], 2).stderr.contains("not empty"));
}

#[test]
fn a_live_runner_can_be_queried_and_controlled_while_the_configuration_is_broken() {
    let s = Scenario::new();
    s.configure("hold never", "inbox = \"work/queue.md\"", "")
        .write("work/queue.md", "- Slow\n");
    let mut watch = s.spawn(&["watch"]);
    until("its start", || s.starts().len() == 1);
    let status = s.write("fbatch.toml", "bogus").fbatch(&["status"], 0);
    assert!(status.stdout.contains("1 running"), "{status:?}");
    assert!(status.stderr.contains("fbatch.toml:1"), "{status:?}");

    for verb in ["list", "run", "resume"] {
        s.fbatch(&[verb], 2);
    }
    s.fbatch(&["cancel", "slow"], 0);
    assert!(s.read("work/failed.md").contains("# Slow"));
    assert_eq!(
        fs::read_to_string(s.root.join("work/queue.md")).unwrap(),
        ""
    );

    s.fbatch(&["stop"], 0);
    assert_eq!(watch.wait().status, Some(0));

    s.fbatch(&["status"], 2);
}

#[test]
fn an_item_with_a_malformed_option_can_be_named_and_holds_up_what_follows_it() {
    let s = Scenario::new();
    s.worker("")
        .inbox("- Old build\n  id: build\n")
        .fbatch(&["run"], 0);
    s.write(
        "designs/map.yaml",
        "next_action: {type: batch_execute, id: map, attempts: lots}\n",
    );
    s.inbox("- Build\n  timeout: soon\n  id: build\n\n  Words.\n- Ship\n  after: build\n")
        .fbatch(&["run"], 1);
    assert_eq!(s.started(), ["Old build"]);

    for (name, cause) in [
        ("build", "`timeout` cannot be `soon`"),
        ("map", "`attempts` cannot be `lots`"),
    ] {
        let shown = s.json(&["show", name]);
        assert_eq!(shown["state"], "blocked", "{shown}");
        assert!(shown["reason"].as_str().unwrap().contains(cause), "{shown}");
        assert!(s.fbatch(&["run", name], 1).stderr.contains(cause));
        s.fbatch(&["cancel", name], 0);
    }
    assert_eq!(
        [s.pending(), s.read("designs/map.yaml")],
        ["- Ship\n  after: build\n", "next_action: {}\n"]
    );
    assert!(
        s.read("ideas/failed.md")
            .contains("timeout: soon\nid: build\n\nWords.\n")
    );
    assert!(
        s.fbatch(&["retry", "build"], 1)
            .stderr
            .contains("`timeout` cannot be `soon`")
    );
}

#[test]
fn a_command_on_the_command_line_is_found_from_where_it_was_typed() {
    let s = Scenario::new();
    s.worker("").inbox("- One\n");
    std::os::unix::fs::symlink(s.program("greet", "echo hello"), s.root.join("ideas/greet"))
        .unwrap();
    s.fbatch(&["-C", "ideas", "run", "--", "./greet"], 0);
    assert_eq!(s.run_file("one/output.md"), "hello\n");
}

#[test]
fn after_knows_a_completed_id_when_the_state_is_deleted() {
    let s = Scenario::new();
    s.worker("")
        .inbox("- Build\n  - priority: 1\n  - id: base\n\n  Text.\n  id: prose\n")
        .fbatch(&["run"], 0);
    fs::remove_dir_all(s.root.join(".fbatch")).unwrap();
    s.fbatch(&["add", "Other", "--after", "prose"], 2);
    s.inbox("- Ship\n  after: base\n").fbatch(&["run"], 0);
    assert_eq!(s.started(), ["Build", "Ship"]);
}
