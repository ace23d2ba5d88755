//! Agents as workers: true outcomes, limits and logins, what they are given, and what their
//! supervisors log.

use std::fs::{self, File};
use std::path::PathBuf;

use rustix::process::Signal;

use crate::scenario::{Scenario, headings, until};
use crate::stand_in::{agent, claude, configure, given, has, prompt};

#[test]
fn unfinished_work_is_not_done_whatever_the_exit_status() {
    let s = agent(
        "claude",
        r#"init; case $FBATCH_TITLE in
        Error) failure 'API Error: 400 bad image' ',"terminal_reason":"image_error"';;
        Slash) result 'Unknown command: /reveiw';;
        Mute) ;;
        Denied) result 'I was not allowed.' ',"permission_denials":[{"tool_name":"Write","tool_input":{"file_path":"a"}}]';;
        esac"#,
        "",
        "",
    );
    s.inbox(headings(&["Error", "Slash", "Mute", "Denied"]))
        .fbatch(&["run"], 1);
    assert_eq!(s.completed().len(), 0);
    assert_eq!(s.failed().len(), 4);

    for cause in [
        "bad image",
        "Unknown command: /reveiw",
        "before its final event",
        "was denied",
    ] {
        has(&s.read("ideas/failed.md"), cause);
    }
}

#[test]
fn a_plain_answer_that_talks_of_limits_counts() {
    let s = claude(r#"init; result "You've hit your usage limit · resets 4pm (429)""#);
    s.inbox(headings(&["One", "Two"])).fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["One", "Two"]);
    has(&s.run_file("one/output.md"), "usage limit");
    assert_eq!(
        s.json(&["show", "one"])["attempts"][0]["agent_version"],
        "2.1.358"
    );
}

#[test]
fn one_that_lingers_is_done_and_one_that_goes_silent_is_not() {
    let s = agent(
        "claude",
        "init; result Done; hold never",
        "",
        "exit_grace = \"100ms\"",
    );
    s.inbox(headings(&["Lingers"])).fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["Lingers"]);

    let s = agent(
        "claude",
        "init; hold never",
        "kill_grace = \"100ms\"",
        "idle_timeout = \"300ms\"",
    );
    s.inbox(headings(&["Silent"])).fbatch(&["run"], 1);
    has(&s.read("ideas/failed.md"), "printed nothing for 300ms");
}

#[test]
fn an_agent_that_waits_on_its_own_command_is_bound_only_by_the_timeout() {
    let started = r#"{"type":"item.started","item":{"id":"1","type":"command_execution"}}"#;
    let s = agent(
        "codex",
        &format!("echo '{started}'; hold never"),
        "timeout = \"4s\"\nkill_grace = \"100ms\"",
        "idle_timeout = \"3s\"",
    );
    s.inbox(headings(&["Builds"])).fbatch(&["run"], 1);
    has(&s.read("ideas/failed.md"), "timed out after 4s");
}

#[test]
fn the_prompt_has_the_item_its_section_the_rules_and_how_to_report() {
    let report = r#"{\"summary\": \"Fixed\", \"lessons\": [\"North is up\"]}"#;
    let s = claude(&format!(
        "init; result 'Long answer.\\n\\n```fbatch-report\\n{report}\\n```'"
    ));
    s.write("ideas/rules.md", "- Be brief.\n")
        .inbox("## Maps\n\n- [ ] Fix it\n  With glue.\n")
        .fbatch(&["run"], 0);

    for part in [
        "Fix it",
        "With glue.",
        "Maps",
        "Be brief.",
        "fbatch-report",
        "lessons",
        "questions",
    ] {
        has(&prompt(&s, 0), part);
    }

    has(&given(&s, "args", 0), "--permission-mode acceptEdits");
    assert_eq!(s.run_file("fix-it/output.md"), "Long answer.\n");
    has(&s.summary(), "> Fixed");
    has(&s.summary(), "North is up");
}

#[test]
fn a_limit_outlasts_a_restart_and_then_the_same_session_goes_on() {
    let s = claude(
        r#"init; if first; then echo half > half.txt; limit 3600; failure 'Limit' ',"api_error_status":429'; exit 1; fi
        cp half.txt whole.txt; result Done"#,
    );
    let _killed = s.inbox(headings(&["Map"])).spawn(&["run"]);
    until("the pause", || {
        s.summary_or_empty().contains("paused until")
    });
    s.power_cut();
    let mut run = s.spawn(&["run"]);
    until("the restart to see the pause", || {
        run.stderr().contains("seen ")
    });
    has(&run.stderr(), "worker test is paused until");
    assert_eq!(s.starts().len(), 1);
    assert_eq!(s.git(&["show", "fbatch/map:half.txt"]), "half\n");

    s.fbatch(&["resume"], 0);
    assert_eq!(run.wait().status, Some(0));
    has(&given(&s, "args", 1), "--resume s1");
    assert_eq!(s.starts()[1].attempt, 1);
    assert_eq!(s.git(&["show", "fbatch/map:whole.txt"]), "half\n");
}

#[test]
#[cfg(target_os = "linux")]
fn the_session_and_activity_are_known_before_a_power_cut() {
    let s = claude(
        r#"init; first || { result Done; exit; }
        echo '{"type":"assistant","message":{"content":[{"type":"tool_use","name":"Edit","input":{"file_path":"map.rs"}}]}}'
        hold never"#,
    );
    let _killed = s.inbox(headings(&["Map"])).spawn(&["run"]);
    until("the session", || {
        s.json(&["show", "map"])["attempts"][0]["session_id"] == "s1"
    });
    until("the activity", || {
        s.fbatch(&["status"], 0).stdout.contains("Edit map.rs")
    });
    has(&s.fbatch(&["show", "map"], 0).stdout, "Edit map.rs");
    let attempt = &s.json(&["show", "map"])["attempts"][0];
    assert_eq!(attempt["activity"], "Edit map.rs");
    s.power_cut();
    s.fbatch(&["run"], 0);
    has(&given(&s, "args", 1), "--resume s1");
    has(&prompt(&s, 1), "interrupted");
}

#[test]
fn a_fallback_takes_over_while_the_worker_is_paused() {
    let s = agent(
        "claude",
        r#"init; limit 3600; failure Limit ',"api_error_status":429'"#,
        "worker = \"test\"",
        "fallback = \"spare\"\n[workers.spare]\n'command' = [\"cat\"]",
    );
    s.inbox(headings(&["One", "Two"])).fbatch(&["run"], 0);
    assert_eq!(s.started().len(), 1);
    assert_eq!(s.completed().len(), 2);
    has(&s.run_file("one/output.md"), "About One.");
}

#[test]
fn a_lost_login_and_empty_credit_need_the_user() {
    for message in [
        "Not logged in · Please run /login",
        "Credit balance is too low",
    ] {
        let s = claude(&format!(
            "init; if first; then failure '{message}'; exit 1; fi; result Done"
        ));
        s.inbox(headings(&["One", "Two"])).fbatch(&["run"], 3);
        assert_eq!(s.starts().len(), 1);
        assert_eq!(s.failed().len(), 0);
        has(
            s.summary()
                .split("\n## ")
                .find(|section| section.starts_with("Needs you"))
                .unwrap(),
            message,
        );

        s.fbatch(&["run"], 0);
        assert_eq!(s.completed(), ["Two", "One"]);
    }
}

#[test]
fn similar_failures_pause_the_worker_and_truly_bad_items_fail_in_the_end() {
    let with_an_id = r#"failure "API Error: 400 bad image (req_0123456789$$)" ',"terminal_reason":"image_error"'"#;

    for script in [with_an_id, "result 'Unknown command: /review'"] {
        let s = claude(&format!("init; {script}"));
        s.inbox(headings(&["A", "B", "C", "D"])).fbatch(&["run"], 1);
        assert_eq!(s.started().len(), 3);
        assert_eq!(s.failed(), ["A", "B"]);
        has(&s.summary(), "3 items in a row failed in the same way");

        s.fbatch(&["run"], 1);
        assert_eq!(s.failed(), ["A", "B", "D", "C"]);
    }
}

#[test]
fn a_key_reaches_the_agent_its_setup_and_its_check_only_with_api_billing() {
    let commands = r#"setup = ["probe"]
        check = ["probe"]"#;

    for (kind, key) in [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY")] {
        for (billing, times_seen) in [("subscription", 0), ("api", 3)] {
            let mut s = agent(
                kind,
                "probe; result Done; turn Done 1",
                "",
                &format!("billing = \"{billing}\"\n{commands}"),
            );
            s.program("probe", &format!("echo \"key=${key}\" >> \"$T/keys\""));
            s.variables.push((key.into(), "dummy-key".into()));
            s.inbox(headings(&["One"])).fbatch(&["run"], 0);
            let keys = s.read(s.trace.join("keys"));
            assert_eq!(keys.lines().count(), 3, "{kind} {billing}");
            assert_eq!(
                keys.matches("dummy-key").count(),
                times_seen,
                "{kind} {billing}"
            );
        }
    }
}

#[test]
fn paid_overage_halts_the_attempt_at_once_unless_it_is_allowed() {
    let script =
        r#"init; if first; then limit 3600 ',"isUsingOverage":true'; hold go; fi; result Done"#;
    let s = claude(script);
    let mut run = s.inbox(headings(&["One"])).spawn(&["run"]);
    until("the pause", || {
        s.summary_or_empty().contains("paid overage")
    });
    s.fbatch(&["resume"], 0);
    assert_eq!(run.wait().status, Some(0));
    assert_eq!(s.starts()[1].attempt, 1);
    has(&given(&s, "args", 1), "--resume s1");

    let s = agent("claude", script, "", "allow_overage = true");
    s.release("go");
    s.inbox(headings(&["One", "Two"])).fbatch(&["run"], 0);
    assert_eq!(s.started(), ["One", "Two"]);
}

#[test]
fn a_gateway_in_the_agents_own_settings_is_overridden_only_while_a_key_is_withheld() {
    let claude = r#"while [ "$1" != --settings ]; do shift; done; cp "$2" "$T/seen"; result Done"#;
    let codex = r#"echo "$*" > "$T/seen"; turn Done 1"#;

    for (kind, script, key, setting) in [
        ("claude", claude, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        ("codex", codex, "CODEX_API_KEY", "openai_base_url"),
    ] {
        for (value, billing, is_overridden) in [
            ("dummy-key", "subscription", true),
            ("dummy-key", "api", false),
            ("", "subscription", false),
        ] {
            let mut s = agent(kind, script, "", &format!("billing = \"{billing}\""));
            s.variables.push((key.into(), value.into()));
            s.inbox(headings(&["One"])).fbatch(&["run"], 0);

            let seen = std::fs::read_to_string(s.trace.join("seen")).unwrap();
            assert_eq!(seen.contains(setting), is_overridden, "{billing}: {seen}");
        }
    }
}

#[test]
fn an_answer_outlasts_an_outage_and_a_failed_check_of_its_session() {
    let script = r#"init
        if first; then result 'First half.'; limit 1; failure 'Limit' ',"api_error_status":429'
        elif mkdir "$T/second"; then result 'Second half.'
        else touch good; result 'Fixed lint.'; fi"#;
    let s = agent(
        "claude",
        script,
        "attempts = 2",
        r#"check = ["test", "-e", "good"]"#,
    );
    let mut run = s.inbox(headings(&["One"])).spawn(&["run"]);
    until("the pause or its end", || {
        s.summary_or_empty().contains("paused") || s.starts().len() > 1
    });
    s.fbatch(&["resume"], 0);

    assert_eq!(run.wait().status, Some(0));
    assert_eq!(
        s.run_file("one/output.md"),
        "First half.\n\n---\n\nSecond half.\n\n---\n\nFixed lint.\n"
    );
}

#[test]
fn a_question_before_an_outage_is_asked() {
    let s = claude(
        r#"init; result 'Analysis.\n\n```fbatch-report\n{\"questions\": [\"Which bank?\"]}\n```'
        limit 3600; failure 'Limit' ',"api_error_status":429'"#,
    );
    let _watch = s.inbox(headings(&["One"])).spawn(&["watch"]);

    until("the question and the pause", || {
        let summary = s.summary_or_empty();
        summary.contains("Which bank?") && summary.contains("paused")
    });
    assert_eq!(s.run_file("one/output.md"), "Analysis.\n");
}

#[test]
fn a_key_in_the_agents_own_settings_halts_it_at_once() {
    let s = claude(r#"init ',"apiKeySource":"apiKeyHelper"'; hold never"#);
    s.inbox(headings(&["One", "Two"])).fbatch(&["run"], 3);
    assert_eq!(s.starts().len(), 1);
    assert_eq!(s.failed().len(), 0);
    has(&s.summary(), "apiKeyHelper");
}

#[test]
fn an_agent_on_path_works_with_no_configuration_and_init_writes_it_down() {
    let s = Scenario::new();
    s.program("claude", r#"echo called >> "$T/calls"; echo '{"type":"result","subtype":"success","result":"Done"}'"#);
    s.inbox(headings(&["One"]))
        .fbatch(&["run", "--worker", "claude"], 0);
    assert_eq!(s.json(&["init"])["worker"], "claude");
    assert_eq!(s.read(s.trace.join("calls")), "called\n");

    s.inbox(headings(&["Two"])).fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["One", "Two"]);
}

/// A stand-in for the program that keeps the machine awake. `$T/awake` exists while it holds.
fn inhibitor(s: &Scenario) -> impl Fn() -> bool {
    for name in ["systemd-inhibit", "caffeinate"] {
        s.program(
            name,
            r#"echo held >> "$T/holds"; for last; do :; done; touch "$T/awake"; exec 3<&0
            ("$last" <&3; rm "$T/awake") & wait"#,
        );
    }
    || s.trace.join("awake").exists()
}

#[test]
fn the_machine_is_held_awake_through_work_and_limits_and_no_longer() {
    let script = r#"init; hold "$FBATCH_TITLE"; if first; then limit 3600; failure Limit; else result Done; fi"#;
    let s = agent("claude", script, "keep_awake = true", "");
    let awake = inhibitor(&s);
    let watch = s.inbox(headings(&["One"])).spawn(&["watch"]);
    until("the hold", &awake);
    s.release("One");
    until("the pause", || {
        s.summary_or_empty().contains("paused until")
    });
    assert!(awake());

    s.fbatch(&["resume"], 0);
    until("the release", || !awake());
    assert_eq!(s.read(s.trace.join("holds")), "held\n");

    s.fbatch(&["add", "Two"], 0);
    until("the next hold", &awake);
    watch.signal(Signal::KILL);
    until("the release after the runner's death", || !awake());
}

#[test]
#[cfg(target_os = "linux")]
fn where_sleep_may_not_be_blocked_idleness_is() {
    let s = Scenario::new();
    s.configure("hold go", "keep_awake = true", "");
    s.program(
        "systemd-inhibit",
        r#"[ "$1" = --what=idle ] || exit 1; touch "$T/awake"; cat"#,
    );

    let mut run = s.inbox(headings(&["One"])).spawn(&["run"]);
    until("the hold", || s.trace.join("awake").exists());
    s.release("go");
    assert!(!run.wait().stderr.contains("may go to sleep"));
}

#[test]
fn an_inhibitor_that_is_missing_or_refuses_costs_one_warning() {
    for (refuses, message) in [(false, "is not on PATH"), (true, "Access denied")] {
        let s = Scenario::new();
        s.configure("hold go", "keep_awake = true", "");
        if refuses {
            for name in ["systemd-inhibit", "caffeinate"] {
                s.program(name, "echo 'Access denied' >&2; exit 1");
            }
        }

        let mut run = s.inbox(headings(&["One", "Two"])).spawn(&["run"]);
        until("the warning", || {
            // A refusal is seen at the next wake-up.
            s.fbatch(&["resume"], 0);
            run.stderr().contains(message)
        });
        s.release("go");
        let done = run.wait();
        assert_eq!(done.status, Some(0));
        assert_eq!(done.stderr.matches("may go to sleep").count(), 1);
    }
}

#[test]
fn an_event_that_is_too_long_is_reported_and_never_leaves_a_false_answer() {
    let long = r#"long() { printf '%s' "$1"; head -c 17000000 /dev/zero | tr '\0' x; echo "$2"; }"#;
    let unread = "1 event over the limit of 16 MiB went unread";
    let s = claude(&format!(
        r#"{long}; init; long '{{"type":"user","x":"' '"}}'; result Done"#
    ));
    s.inbox(headings(&["A"])).fbatch(&["run"], 0);
    assert!(s.fbatch(&["logs", "a"], 0).stdout.contains(unread));

    let claude = r#"init; long '{"type":"result","result":"' '"}'"#;
    let codex = r#"turn 'I will begin.' 5 | head -n 2
        long '{"type":"item.completed","item":{"id":"2","type":"agent_message","text":"' '"}}'; turn '' 5 | tail -n 1"#;

    for (kind, script) in [("claude", claude), ("codex", codex)] {
        let s = agent(kind, &format!("{long}; {script}"), "attempts = 2", "");
        s.inbox(headings(&["A"])).fbatch(&["run"], 1);
        has(&s.read("ideas/failed.md"), unread);
        assert_eq!(s.started().len(), 1);
    }
}

fn supervisor_logs(s: &Scenario) -> Vec<PathBuf> {
    fs::read_dir(s.root.join(".fbatch/logs"))
        .unwrap()
        .map(|dir| dir.unwrap().path().join("supervisors.log"))
        .filter(|log| log.exists())
        .collect()
}

#[test]
fn a_supervisor_logs_only_what_goes_wrong_and_its_log_is_pruned() {
    let mut s = claude("init; result Done");
    s.variables
        .push(("MY_TOKEN".into(), "dummy-0123456789".into()));
    s.inbox(headings(&["One"])).fbatch(&["run"], 0);
    assert!(supervisor_logs(&s).is_empty());

    // The error for this assignment quotes it.
    let assignment = s.trace.join("assignment");
    fs::write(&assignment, "\"dummy-0123456789\"\n").unwrap();
    let mut supervisor = s.command(env!("CARGO_BIN_EXE_fbatch"));
    supervisor
        .arg("__supervise")
        .stdin(File::open(assignment).unwrap());
    supervisor.output().unwrap();

    let log = fs::read_to_string(&supervisor_logs(&s)[0]).unwrap();
    has(&log, "WARN cannot read an assignment");
    has(&log, "[masked MY_TOKEN]");
    assert!(!log.contains("dummy-0123456789"), "{log}");

    configure(&s, "claude", "init; result Done", "disk.keep = \"1ms\"", "");
    s.inbox(headings(&["Two"])).fbatch(&["run"], 0);
    assert!(supervisor_logs(&s).is_empty());
}
