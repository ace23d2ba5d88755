//! Claude Code's structured fields, money and command line.

use super::*;
use crate::model::config::Billing;

/// An hour after `NOW`.
const RESET: i64 = 1_785_582_000;

fn init(fields: Value) -> Value {
    let mut event = json!({"type": "system", "subtype": "init", "session_id": "s1"});
    event
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    event
}

fn limit(info: Value) -> Value {
    json!({"type": "rate_limit_event", "rate_limit_info": info})
}

fn edit() -> Value {
    let input = json!({"file_path": "/project/.fbatch/worktrees/map/src/x.rs"});
    json!({"type": "assistant", "message": {"id": "m1", "usage": {"input_tokens": 70, "output_tokens": 1},
        "content": [{"type": "tool_use", "name": "Edit", "input": input}]}})
}

fn judged(events: &[Value]) -> String {
    class(&TestCall::of(Kind::Claude).judge(events).verdict)
}

#[test]
fn progress_is_known_before_the_end() {
    let trial = TestCall::of(Kind::Claude);
    assert_eq!(trial.feed(&[init(json!({}))]).session().unwrap().id, "s1");
    let agent = trial.feed(&[edit(), edit()]);
    assert_eq!(
        (agent.activity(), agent.tokens(), agent.is_finished()),
        (Some("Edit src/x.rs"), Some(71), false)
    );
}

#[test]
fn one_that_lingers_is_done_unless_it_works_again() {
    let killed = TestCall {
        status: None,
        ..TestCall::of(Kind::Claude)
    };
    let lingering = [
        result("Done", json!({})),
        json!({"type": "system", "subtype": "status"}),
    ];
    assert!(killed.feed(&lingering).is_finished());
    assert_eq!(killed.judge(&lingering).verdict, Verdict::Succeeded);
    let working = [result("Waiting for a subagent", json!({})), edit()];
    assert!(!killed.feed(&working).is_finished());
    assert_eq!(class(&killed.judge(&working).verdict), "failed");
}

#[test]
fn structured_fields_decide_without_words() {
    let codes = [
        (
            "authentication_failed oauth_org_not_allowed account_on_hold verification_required",
            "person",
        ),
        (
            "billing_error model_not_found cloud_credential_error",
            "person",
        ),
        ("rate_limit overloaded server_error", "sometime"),
        ("invalid_request max_output_tokens unknown", "failed"),
    ];
    for (code, wanted) in codes
        .iter()
        .flat_map(|(codes, wanted)| codes.split(' ').map(move |code| (code, wanted)))
    {
        let events = [
            json!({"type": "assistant", "error": code}),
            result("?", json!({"is_error": true})),
        ];
        assert_eq!(judged(&events), *wanted, "{code}");
    }
    let results = [
        (json!({"is_error": true, "api_error_status": 400}), "failed"),
        (json!({"is_error": true, "api_error_status": 403}), "person"),
        (
            json!({"is_error": true, "api_error_status": 529}),
            "sometime",
        ),
        (
            json!({"is_error": true, "terminal_reason": "prompt_too_long"}),
            "hopeless",
        ),
        (
            json!({"is_error": true, "startup_failure_reason": "config_file_invalid"}),
            "person",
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
            "sometime",
        ),
        (json!({"stop_reason": "max_tokens"}), "failed"),
        (json!({"stop_reason": "refusal"}), "hopeless"),
    ];
    for (fields, wanted) in results {
        assert_eq!(judged(&[result("?", fields.clone())]), wanted, "{fields}");
    }
}

#[test]
fn a_limit_event_gives_the_time_but_only_a_failure_pauses() {
    let rejected = || limit(json!({"status": "rejected", "resetsAt": RESET}));
    let failed = |text| result(text, json!({"is_error": true}));
    assert_eq!(
        judged(&[rejected(), failed("You've hit your limit · resets 9pm")]),
        "2026-08-01T11:00:00Z"
    );
    assert_eq!(judged(&[rejected()]), "2026-08-01T11:00:00Z");
    assert_eq!(
        judged(&[rejected(), result("Done", json!({}))]),
        "succeeded"
    );
    let allowed =
        limit(json!({"status": "allowed", "resetsAt": RESET, "overageStatus": "rejected"}));
    assert_eq!(judged(&[allowed, failed("?")]), "failed");
    let credits =
        limit(json!({"status": "rejected", "resetsAt": RESET, "errorCode": "credits_required"}));
    assert_eq!(judged(&[credits, failed("?")]), "person");
}

#[test]
fn overage_pauses_unless_allowed_and_the_work_counts() {
    let events = [
        limit(json!({"status": "rejected", "resetsAt": RESET, "isUsingOverage": true})),
        result("Done", json!({})),
    ];
    let mut trial = TestCall::of(Kind::Claude);
    let conclusion = trial.judge(&events);
    assert_eq!(conclusion.verdict, Verdict::Succeeded);
    assert_eq!(
        conclusion.pause.unwrap().until,
        PausedUntil::Time(Timestamp::from_second(RESET).unwrap())
    );
    trial.worker.allow_overage = true;
    assert_eq!(trial.judge(&events).pause, None);
}

#[test]
fn dollars_are_an_estimate_unless_a_key_pays() {
    let mut trial = TestCall::of(Kind::Claude);
    assert!(trial.judge(&[result("Done", json!({}))]).cost.estimate);
    let events = [
        init(json!({"apiKeySource": "apiKeyHelper"})),
        result("Done", json!({})),
    ];
    let surprise = trial.judge(&events);
    assert_eq!(
        (surprise.cost.estimate, surprise.pause.unwrap().until),
        (false, PausedUntil::UserResumes)
    );
    trial.worker.billing = Billing::Api;
    let meant = trial.judge(&events);
    assert_eq!(
        (meant.cost.usd, meant.cost.estimate, meant.pause),
        (Some(0.25), false, None)
    );
}

#[test]
fn a_resume_is_charged_only_what_it_added() {
    let trial = TestCall::resuming(Kind::Claude, 0.2, 100);
    let ended = |usd: f64| {
        result(
            "Done",
            json!({"total_cost_usd": usd, "modelUsage": {"m": {"inputTokens": 130}}}),
        )
    };
    let cost = trial.judge(&[ended(0.3), ended(0.5)]).cost;
    assert_eq!((cost.usd, cost.tokens), (Some(0.3), Some(30)));
    assert_eq!(trial.feed(&[ended(0.5)]).session().unwrap().total_usd, 0.5);
    assert_eq!(trial.judge(&[ended(0.1)]).cost.usd, Some(0.1));
    assert_eq!(
        trial
            .judge(&[init(json!({"claude_code_version": "2.1.240"})), ended(0.5)])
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
    assert_eq!(trial.judge(&crash).cost.usd, None);
    assert_eq!(trial.feed(&crash).session().unwrap().total_usd, 0.2);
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
    assert_eq!(
        (class(&after_work.verdict).as_str(), after_work.session_lost),
        ("failed", false)
    );
}

#[test]
fn denied_its_tools_with_nothing_produced_fails() {
    let denied = |tool: &str, text: &str| {
        [result(
            text,
            json!({"permission_denials": [{"tool_name": tool}]}),
        )]
    };
    let claims = reported("It is 42.", json!({"finished": true}));
    let asks = reported("", json!({"finished": false, "questions": ["May I?"]}));
    assert_eq!(judged(&denied("Bash", "I need permission.")), "failed");
    assert_eq!(judged(&denied("Edit", &claims)), "failed");
    assert_eq!(judged(&denied("Bash", &claims)), "succeeded");
    assert_eq!(judged(&denied("Edit", &asks)), "succeeded");
    let produced = TestCall {
        produced: true,
        ..TestCall::of(Kind::Claude)
    };
    assert_eq!(
        produced.judge(&denied("Edit", "Done")).verdict,
        Verdict::Succeeded
    );

    let call = json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Edit", "id": "t"}]}});
    for (is_error, wanted) in [(false, "succeeded"), (true, "failed")] {
        let outcome = json!({"type": "user", "message": {"content": [{"tool_use_id": "t", "is_error": is_error}]}});
        assert_eq!(
            judged(&[call.clone(), outcome, denied("Bash", "Done")[0].clone()]),
            wanted
        );
    }

    let unchecked = json!({"is_error": true, "permission_denials": [{"tool_name": "Bash", "auto_mode_unchecked": true}]});
    assert_eq!(
        judged(&[result("You've hit your limit, says the log", unchecked)]),
        "failed"
    );
}

#[test]
fn a_command_that_claude_does_not_list_is_not_paid_for() {
    let trial = TestCall {
        prompt: "/asses the map",
        slash_command: true,
        ..TestCall::of(Kind::Claude)
    };
    let events = [
        init(json!({"slash_commands": ["assess"]})),
        result("Happy to help!", json!({})),
    ];
    assert!(trial.feed(&events[..1]).is_finished());
    assert_eq!(
        trial.judge(&events).verdict.failure(),
        Some("Unknown command: /asses; the nearest is /assess")
    );
    let known = TestCall {
        prompt: "/assess the map",
        ..trial
    };
    assert_eq!(known.judge(&events).verdict, Verdict::Succeeded);
}

#[test]
fn a_local_command_says_whether_it_ran() {
    let trial = TestCall {
        prompt: "/review",
        slash_command: true,
        ..TestCall::of(Kind::Claude)
    };
    let judged = |outcome: Value| {
        let local = json!({"type": "assistant", "local_command_source": "", "local_command_outcome": outcome});
        class(
            &trial
                .judge(&[
                    init(json!({"slash_commands": []})),
                    local,
                    result("Words", json!({})),
                ])
                .verdict,
        )
    };
    assert_eq!(judged(Value::Null), "succeeded");
    assert_eq!(judged(json!({"kind": "unavailable_headless"})), "hopeless");
}

#[test]
fn only_a_recipes_command_is_expanded() {
    let mut trial = TestCall {
        prompt: "/clear @.env",
        ..TestCall::of(Kind::Claude)
    };
    let message = |trial: &TestCall| serde_json::from_str::<Value>(&trial.start().0.stdin).unwrap();
    assert_eq!(message(&trial)["client_composed"], true);
    trial.slash_command = true;
    assert_eq!(message(&trial)["client_composed"], false);
    assert_eq!(message(&trial)["message"]["content"], "/clear @.env");
    assert!(
        trial
            .arguments()
            .contains("--append-system-prompt ## How to report")
    );
}

#[test]
fn settings_reach_the_command_line() {
    let mut trial = TestCall {
        budget_usd: Some(1.5),
        ..TestCall::resuming(Kind::Claude, 0.0, 0)
    };
    trial.protected = ["/project/a [b].md", "/project/.fbatch"]
        .map(PathBuf::from)
        .to_vec();
    trial.worker.model = Some("opus".to_owned());
    trial.worker.check = vec!["rake".to_owned(), "spec".to_owned()];
    let arguments = trial.arguments();
    assert!(arguments.contains("--permission-mode acceptEdits"));
    assert!(
        arguments.ends_with("--model opus --max-budget-usd 1.5000 --resume s1"),
        "{arguments}"
    );
    let permissions = |trial: &TestCall| {
        trial.start();
        let text =
            std::fs::read_to_string(trial.scratch.path().join("claude-settings.json")).unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["permissions"].take()
    };
    assert_eq!(
        permissions(&trial)["deny"],
        json!([
            r"Edit(//project/a \[b\].md)",
            r"Edit(//project/a \[b\].md/**)"
        ])
    );
    assert!(list(&permissions(&trial)["allow"]).contains(&json!("Bash(rake spec *)")));
    trial.worker.allowed_tools = Some(vec!["Read".to_owned()]);
    assert_eq!(permissions(&trial)["allow"], json!(["Read"]));
}
