//! `fbatch doctor`: it finds what would spoil an unattended run, and changes nothing.

use std::net::TcpListener;

use rustix::process::Signal;

use crate::scenario::{Scenario, headings, until};
use crate::stand_in::has;

/// Each finding of a topic, as `level: message`.
fn findings(s: &Scenario, topic: &str) -> String {
    let report = s.json(&["doctor"]);

    let mut lines = String::new();
    for finding in report["findings"].as_array().unwrap() {
        if finding["topic"] == topic {
            let level = finding["level"].as_str().unwrap();
            let message = finding["message"].as_str().unwrap();
            lines += &format!("{level}: {message}\n");
        }
    }
    lines
}

fn assert_nothing_is_left(s: &Scenario) {
    assert_eq!(s.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(s.git(&["branch"]), "* main\n");

    until("its processes to be gone", || s.processes().is_empty());
}

#[test]
fn a_worker_is_described_with_its_workspace_and_its_check() {
    let s = Scenario::new();
    s.configure("", "", "workspace = \"worktree\"\ncheck = [\"true\"]");

    has(
        &findings(&s, "worker"),
        "; in a worktree; checked by `true`",
    );
}

#[test]
fn an_agent_is_asked_only_for_its_version_and_a_withheld_key_is_named() {
    let mut s = Scenario::new();
    s.program(
        "claude",
        r#"echo "$*$ANTHROPIC_API_KEY" >> "$T/calls"; echo '2.1.358 (Claude Code)'"#,
    );
    s.variables
        .push(("ANTHROPIC_API_KEY".into(), "dummy-key".into()));
    let stdout = s
        .inbox(headings(&["One"]))
        .fbatch(&["doctor", "--worker", "claude"], 0)
        .stdout;
    for part in [
        "1 item to do",
        "2.1.358",
        "ANTHROPIC_API_KEY withheld",
        "on branch main",
        "B free",
        "Ready.",
    ] {
        has(&stdout, part);
    }
    assert!(!stdout.contains("dummy-key"));
    assert!(!s.root.join(".fbatch").exists());
    assert_eq!(s.read(s.trace.join("calls")), "--version\n");

    s.program("claude", "echo '2.0.9 (Claude Code)'");
    has(
        &s.fbatch(&["doctor", "--worker", "claude"], 0).stdout,
        "is older than",
    );
    has(
        &s.fbatch(&["doctor", "--worker", "codex"], 1).stdout,
        "`codex` is not found",
    );
}

#[test]
fn the_check_runs_in_what_the_worker_would_get_and_leaves_nothing() {
    let s = Scenario::new();
    let worker = "\nworkspace = \"worktree\"\ncopy = [\".env\"]\nsetup = [\"touch\", \"built\"]\ncheck = [\"verify\"]";
    s.configure("", "", worker)
        .write(".env", "")
        .write("draft.txt", "");
    s.program(
        "verify",
        "setsid sleep 600 & ls .env built README.md && [ ! -e draft.txt ]",
    );
    has(
        &findings(&s, "check"),
        "ok: `verify` passes in a new worktree",
    );
    has(&findings(&s, "git"), "draft.txt");

    s.program("verify", "echo '3 tests failed'; exit 1");
    has(&s.fbatch(&["doctor"], 1).stdout, "3 tests failed");

    s.fbatch(&["doctor", "--no-check"], 0);
    assert_nothing_is_left(&s);
    assert_eq!(s.starts().len(), 0);
    assert_eq!(s.git(&["status", "--porcelain"]), "?? .env\n?? draft.txt\n");
}

#[test]
fn an_interrupted_check_leaves_nothing() {
    let s = Scenario::new();
    s.configure("", "", "\nworkspace = \"worktree\"\ncheck = [\"verify\"]");
    s.program("verify", r#"touch "$T/begun"; sleep 600"#);
    let mut doctor = s.spawn(&["doctor"]);
    until("the check", || s.trace.join("begun").exists());
    doctor.signal(Signal::INT);
    assert_eq!(doctor.wait().status, Some(1));

    assert_nothing_is_left(&s);
}

#[test]
fn the_exit_status_says_what_kind_of_thing_is_wrong() {
    let s = Scenario::new();
    has(&s.fbatch(&["doctor"], 2).stdout, "no worker is configured");

    s.write("fbatch.toml", "concurency = 2\n");
    has(&s.fbatch(&["doctor"], 2).stderr, "concurrency");

    s.worker("").inbox("# One\npriority: soon\n");
    has(&s.fbatch(&["doctor"], 1).stdout, "ideas/pending.md:2");

    s.inbox(headings(&["One"])).fbatch(&["pause"], 0);
    has(&s.fbatch(&["doctor"], 3).stdout, "the queue is paused");

    s.fbatch(&["resume"], 0);
    assert_eq!(s.json(&["doctor"])["ready"], true);

    s.configure("", "", "\n[disk]\nmin_free_mb = 999999999");
    has(&findings(&s, "disk"), "error: ");
}

#[test]
fn it_checks_git_a_local_server_and_sleep() {
    let s = Scenario::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let worker = format!(
        "kind = \"openai\"\nmodel = \"m\"\nurl = \"http://{}/v1\"",
        server.local_addr().unwrap()
    );
    s.configure("", "keep_awake = true", &worker)
        .git(&["checkout", "-q", "--detach"]);
    has(&findings(&s, "git"), "warning: commits will wait");
    has(&findings(&s, "worker"), "ok: a server listens");
    has(&findings(&s, "sleep"), "is not on PATH");

    for (script, expected) in [
        ("echo 'Access denied'; exit 1", "Access denied"),
        ("cat", "ok: "),
    ] {
        for name in ["systemd-inhibit", "caffeinate"] {
            s.program(name, script);
        }
        has(&findings(&s, "sleep"), expected);
    }
    s.configure("", "", &format!("{worker}\napi_key_env = \"ENTRY\""));
    has(&findings(&s, "worker"), "error: ENTRY is not set");
}
