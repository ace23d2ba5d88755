//! Claude Code's structured fields, money and command line.

use super::*;
use crate::model::config::Billing;

/// An hour after `NOW`.
const RESET: i64 = 1_785_582_000;

fn init(fields: Value) -> Value {
    let event = json!({"type": "system", "subtype": "init", "session_id": "s1"});
    with_fields(event, fields)
}

fn limit(info: Value) -> Value {
    json!({"type": "rate_limit_event", "rate_limit_info": info})
}

fn edit() -> Value {
    let input = json!({"file_path": "/project/.fbatch/worktrees/map/src/x.rs"});
    json!({"type": "assistant", "message": {"id": "m1", "usage": {"input_tokens": 70,
        "output_tokens": 1},
        "content": [{"type": "tool_use", "name": "Edit", "input": input}]}})
}

fn verdict_of(events: &[Value]) -> String {
    classify(&TestCall::of(Kind::Claude).judge(events).verdict)
}

#[test]
fn progress_is_known_before_the_end() {
    let call = TestCall::of(Kind::Claude);
    assert_eq!(call.feed(&[init(json!({}))]).session().unwrap().id, "s1");

    let edits = [edit(), edit()];
    let reader = call.feed(&edits);

    assert_eq!(reader.activity(), Some("Edit src/x.rs"));
    assert!(!reader.is_finished());
    assert_eq!(call.judge(&edits).cost.tokens, Some(71));
}

#[test]
fn one_that_does_not_exit_is_done_unless_it_works_again() {
    let killed = TestCall {
        status: None,
        ..TestCall::of(Kind::Claude)
    };
    let after_result = [
        result("Done", json!({})),
        json!({"type": "system", "subtype": "status"}),
    ];

    assert!(killed.feed(&after_result).is_finished());
    assert_eq!(killed.judge(&after_result).verdict, Verdict::Succeeded);

    let working = [result("Waiting for a subagent", json!({})), edit()];
    assert!(!killed.feed(&working).is_finished());
    assert_eq!(classify(&killed.judge(&working).verdict), "failed");
}

#[test]
fn structured_fields_decide_without_a_message() {
    let codes = [
        (
            "authentication_failed oauth_org_not_allowed account_on_hold verification_required",
            "user",
        ),
        (
            "billing_error model_not_found cloud_credential_error",
            "user",
        ),
        (
            "rate_limit overloaded server_error invalid_request unknown",
            "later",
        ),
        ("max_output_tokens", "failed"),
    ];

    for (code, expected) in codes
        .iter()
        .flat_map(|(codes, expected)| codes.split(' ').map(move |code| (code, expected)))
    {
        let events = [
            json!({"type": "assistant", "error": code}),
            result("?", json!({"is_error": true})),
        ];
        assert_eq!(verdict_of(&events), *expected, "{code}");
    }

    let results = [
        (json!({"is_error": true, "api_error_status": 400}), "later"),
        (json!({"is_error": true, "api_error_status": 403}), "user"),
        (json!({"is_error": true, "api_error_status": 529}), "later"),
        (
            json!({"is_error": true, "terminal_reason": "prompt_too_long"}),
            "fatal",
        ),
        (
            json!({"is_error": true, "startup_failure_reason": "config_file_invalid"}),
            "user",
        ),
        (
            json!({"is_error": true, "startup_failure_reason": "org_verify_failed"}),
            "later",
        ),
        (
            json!({"is_error": true, "startup_failure_reason": "worktree_unverified"}),
            "later",
        ),
        (
            json!({"is_error": true, "startup_failure_reason": "remote_settings_required_unavailable"}),
            "later",
        ),
        (json!({"is_error": true, "stop_reason": "refusal"}), "fatal"),
        (
            json!({"is_error": true, "api_error_type": "request_too_large"}),
            "fatal",
        ),
        (
            json!({"is_error": true, "terminal_reason": "image_error"}),
            "failed",
        ),
        (
            json!({"terminal_reason": "stop_hook_prevented"}),
            "succeeded",
        ),
        (json!({"subtype": "error_max_budget_usd"}), "overbudget"),
        (json!({"subtype": "error_max_turns"}), "failed"),
        (
            json!({"subtype": "error_max_structured_output_retries"}),
            "failed",
        ),
        (json!({"terminal_reason": "hook_stopped"}), "failed"),
        (json!({"terminal_reason": "aborted_tools"}), "failed"),
        (
            json!({"terminal_reason": "five_hour_line_reached"}),
            "later",
        ),
        (json!({"stop_reason": "max_tokens"}), "failed"),
        (json!({"stop_reason": "refusal"}), "fatal"),
    ];

    for (fields, expected) in results {
        assert_eq!(
            verdict_of(&[result("?", fields.clone())]),
            expected,
            "{fields}"
        );
    }
}

#[test]
fn a_limit_event_gives_the_time_but_only_a_failure_pauses() {
    let rejected = || limit(json!({"status": "rejected", "resetsAt": RESET}));
    let failed = |text| result(text, json!({"is_error": true}));

    assert_eq!(
        verdict_of(&[rejected(), failed("You've hit your limit · resets 9pm")]),
        "2026-08-01T11:00:00Z"
    );
    assert_eq!(verdict_of(&[rejected()]), "2026-08-01T11:00:00Z");
    assert_eq!(
        verdict_of(&[rejected(), result("Done", json!({}))]),
        "succeeded"
    );

    let allowed =
        limit(json!({"status": "allowed", "resetsAt": RESET, "overageStatus": "rejected"}));
    assert_eq!(verdict_of(&[allowed, failed("?")]), "later");

    let credits =
        limit(json!({"status": "rejected", "resetsAt": RESET, "errorCode": "credits_required"}));
    assert_eq!(verdict_of(&[credits, failed("?")]), "user");
}

#[test]
fn a_pause_does_not_outlast_the_window_of_its_limit() {
    let next_week = RESET + 7 * 24 * 3600;
    let rejected =
        json!({"status": "rejected", "resetsAt": next_week, "rateLimitType": "five_hour"});

    assert_eq!(verdict_of(&[limit(rejected)]), "2026-08-01T15:01:00Z");
}

#[test]
fn an_interruption_is_the_workers_fault_only_while_it_waits_for_the_api() {
    let retry = || json!({"type": "system", "subtype": "api_retry", "error": "overloaded"});
    let interrupted = || {
        json!({"type": "result", "subtype": "error_during_execution",
            "terminal_reason": "aborted_streaming"})
    };

    assert_eq!(verdict_of(&[edit(), retry(), interrupted()]), "later");
    assert_eq!(verdict_of(&[edit(), retry()]), "later");
    assert_eq!(verdict_of(&[retry(), edit(), interrupted()]), "failed");
    assert_eq!(verdict_of(&[retry(), edit()]), "failed");
}

#[test]
fn overage_pauses_unless_allowed_and_the_work_counts() {
    let events = [
        limit(json!({"status": "rejected", "resetsAt": RESET, "isUsingOverage": true})),
        result("Done", json!({})),
    ];
    let mut call = TestCall::of(Kind::Claude);
    let conclusion = call.judge(&events);

    assert_eq!(conclusion.verdict, Verdict::Succeeded);
    assert_eq!(
        conclusion.pause.unwrap().until,
        PausedUntil::Time(Timestamp::from_second(RESET).unwrap())
    );

    call.worker.allow_overage = true;
    assert_eq!(call.judge(&events).pause, None);
}

#[test]
fn dollars_are_an_estimate_unless_a_key_pays() {
    let mut call = TestCall::of(Kind::Claude);
    assert!(call.judge(&[result("Done", json!({}))]).cost.estimate);

    let events = [
        init(json!({"apiKeySource": "apiKeyHelper"})),
        result("Done", json!({})),
    ];
    let unexpected = call.judge(&events);

    assert!(!unexpected.cost.estimate);
    assert_eq!(unexpected.pause.unwrap().until, PausedUntil::UserResumes);

    call.worker.billing = Billing::Api;
    let intended = call.judge(&events);

    assert_eq!(intended.cost.usd, Some(0.25));
    assert!(!intended.cost.estimate);
    assert_eq!(intended.pause, None);
}

#[test]
fn a_resume_is_charged_only_what_it_added() {
    let call = TestCall::resuming(Kind::Claude, 0.2, 100);
    let ended = |usd: f64| {
        result(
            "Done",
            json!({"total_cost_usd": usd, "modelUsage": {"m": {"inputTokens": 130}}}),
        )
    };
    let cost = call.judge(&[ended(0.3), ended(0.5)]).cost;

    assert_eq!(cost.usd, Some(0.3));
    assert_eq!(cost.tokens, Some(30));
    assert_eq!(call.feed(&[ended(0.5)]).session().unwrap().total_usd, 0.5);
    assert_eq!(call.judge(&[ended(0.1)]).cost.usd, Some(0.1));
    assert_eq!(
        call.judge(&[init(json!({"claude_code_version": "2.1.240"})), ended(0.5)])
            .cost
            .usd,
        Some(0.5)
    );

    let crash = [
        edit(),
        result(
            "",
            json!({"subtype": "error_during_execution", "total_cost_usd": 0}),
        ),
    ];
    assert_eq!(call.judge(&crash).cost.usd, None);
    assert_eq!(call.feed(&crash).session().unwrap().total_usd, 0.2);
}

#[test]
fn a_session_that_no_longer_fits_is_left_behind() {
    let too_long = || result("Prompt is too long", json!({"is_error": true}));
    assert!(
        TestCall::resuming(Kind::Claude, 0.0, 0)
            .judge(&[too_long()])
            .session_lost
    );
    assert!(!TestCall::of(Kind::Claude).judge(&[too_long()]).session_lost);

    let after_work = TestCall::resuming(Kind::Claude, 0.0, 0).judge(&[edit(), too_long()]);
    assert_eq!(classify(&after_work.verdict), "failed");
    assert!(!after_work.session_lost);
}

#[test]
fn denied_its_tools_with_nothing_produced_fails() {
    let denied = |tool: &str, text: &str| {
        [result(
            text,
            json!({"permission_denials": [{"tool_name": tool}]}),
        )]
    };
    let claims = with_report("It is 42.", json!({"finished": true}));
    let asks = with_report("", json!({"finished": false, "questions": ["May I?"]}));

    assert_eq!(verdict_of(&denied("Bash", "I need permission.")), "failed");
    assert_eq!(verdict_of(&denied("Edit", &claims)), "failed");
    assert_eq!(verdict_of(&denied("Bash", &claims)), "succeeded");
    assert_eq!(verdict_of(&denied("Edit", &asks)), "succeeded");

    let produced = TestCall {
        produced_files: true,
        ..TestCall::of(Kind::Claude)
    };
    assert_eq!(
        produced.judge(&denied("Edit", "Done")).verdict,
        Verdict::Succeeded
    );

    let call = json!({"type": "assistant", "message": {"content": [{"type": "tool_use",
        "name": "Edit", "id": "t"}]}});

    for (is_error, expected) in [(false, "succeeded"), (true, "failed")] {
        let outcome = json!({"type": "user", "message": {"content": [{"tool_use_id": "t",
            "is_error": is_error}]}});
        assert_eq!(
            verdict_of(&[call.clone(), outcome, denied("Bash", "Done")[0].clone()]),
            expected
        );
    }

    let unchecked = json!({"is_error": true, "permission_denials": [{"tool_name": "Bash",
        "auto_mode_unchecked": "no_verdict"}]});
    assert_eq!(
        verdict_of(&[result("You've hit your limit, says the log", unchecked)]),
        "failed"
    );
}

#[test]
fn a_command_that_claude_does_not_list_is_not_paid_for() {
    let call = TestCall {
        prompt: "/asses the map",
        is_slash_command: true,
        ..TestCall::of(Kind::Claude)
    };
    let events = [
        init(json!({"slash_commands": ["assess"]})),
        result("Happy to help!", json!({})),
    ];

    assert!(call.feed(&events[..1]).is_finished());
    assert_eq!(
        call.judge(&events).verdict.failure(),
        Some("Unknown command: /asses; the nearest is /assess")
    );

    let known = TestCall {
        prompt: "/assess the map",
        ..call
    };
    assert_eq!(known.judge(&events).verdict, Verdict::Succeeded);
}

#[test]
fn a_local_command_says_whether_it_ran() {
    let call = TestCall {
        prompt: "/review",
        is_slash_command: true,
        ..TestCall::of(Kind::Claude)
    };
    let verdict_of = |outcome: Value| {
        let local = json!({"type": "assistant", "local_command_source": "",
            "local_command_outcome": outcome});
        classify(
            &call
                .judge(&[
                    init(json!({"slash_commands": []})),
                    local,
                    result("Words", json!({})),
                ])
                .verdict,
        )
    };
    assert_eq!(verdict_of(Value::Null), "succeeded");
    assert_eq!(verdict_of(json!({"kind": "unavailable_headless"})), "fatal");
}

#[test]
fn only_a_recipes_command_is_expanded() {
    let mut call = TestCall {
        prompt: "/clear @.env",
        ..TestCall::of(Kind::Claude)
    };
    let message = |call: &TestCall| serde_json::from_str::<Value>(&call.launch().stdin).unwrap();

    assert_eq!(message(&call)["client_composed"], true);

    call.is_slash_command = true;
    assert_eq!(message(&call)["client_composed"], false);
    assert_eq!(message(&call)["message"]["content"], "/clear @.env");
    assert!(
        call.command_line()
            .contains("--append-system-prompt ## How to report")
    );
}

#[test]
fn settings_reach_the_command_line() {
    let mut call = TestCall {
        budget_usd: Some(1.5),
        ..TestCall::resuming(Kind::Claude, 0.0, 0)
    };
    call.read_only_paths = ["/project/a [b].md", "/project/.fbatch"]
        .map(PathBuf::from)
        .to_vec();
    call.worker.model = Some("opus".to_owned());
    call.worker.check = vec!["rake".to_owned(), "spec".to_owned()];
    let command_line = call.command_line();

    assert!(command_line.contains("--permission-mode acceptEdits"));
    assert!(
        command_line.ends_with("--model opus --max-budget-usd 1.5000 --resume s1"),
        "{command_line}"
    );

    let permissions = |call: &TestCall| {
        call.launch();
        let text = std::fs::read_to_string(call.scratch.file("claude-settings.json")).unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["permissions"].take()
    };
    assert_eq!(
        permissions(&call)["deny"],
        json!([
            r"Edit(//project/a \[b\].md)",
            r"Edit(//project/a \[b\].md/**)"
        ])
    );
    assert!(list(&permissions(&call)["allow"]).contains(&json!("Bash(rake spec *)")));

    call.worker.allowed_tools = Some(vec!["Read".to_owned()]);
    assert_eq!(permissions(&call)["allow"], json!(["Read"]));
}
