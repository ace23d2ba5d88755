//! What a chat endpoint's responses mean.

use super::*;

fn judge(status: u16, retry_after: Option<&str>, body: impl ToString) -> Conclusion {
    let event = json!({"type": "response", "status": status, "retry_after": retry_after,
        "body": body.to_string()});
    TestCall::of(Kind::Openai).judge(&[event])
}

#[test]
fn only_a_whole_answer_is_a_success() {
    let answered = |content: Value, reason: &str| {
        let usage = json!({"prompt_tokens": 7, "completion_tokens": 3});
        judge(
            200,
            None,
            json!({"choices": [{"message": {"content": content}, "finish_reason": reason}],
                "usage": usage}),
        )
    };
    let whole = answered(json!("Rate limit: 429"), "stop");
    assert_eq!(whole.verdict, Verdict::Succeeded);
    assert_eq!(
        whole.cost,
        Cost {
            tokens: Some(10),
            ..Cost::default()
        }
    );

    for (reason, expected) in [
        ("STOP", "succeeded"),
        ("eos", "succeeded"),
        ("model_context_window_exceeded", "fatal"),
        ("new_reason", "fatal"),
    ] {
        let verdict = answered(json!("Half"), reason).verdict;
        assert_eq!(classify(&verdict), expected, "{reason}");
    }
    let reported = json!(with_report("All.", json!({"finished": true})));
    assert_eq!(answered(reported, "new_reason").verdict, Verdict::Succeeded);

    let cut = answered(json!("Half an ans"), "length");
    assert_eq!(classify(&cut.verdict), "fatal");
    assert_eq!(cut.answer, "Half an ans\n");
    assert_eq!(classify(&answered(Value::Null, "stop").verdict), "failed");
    assert_eq!(
        classify(&answered(json!("So"), "content_filter").verdict),
        "fatal"
    );
}

#[test]
fn errors_are_classified() {
    let errors = [
        (
            400,
            None,
            json!({"code": 400, "type": "exceed_context_size_error"}),
            "fatal",
        ),
        (400, None, json!({"message": "model is required"}), "user"),
        (400, None, json!({"message": "no"}), "later"),
        (
            400,
            None,
            json!({"code": "content_filter", "message": "no"}),
            "fatal",
        ),
        (
            400,
            None,
            json!({"param": "max_tokens", "code": "context_length_exceeded"}),
            "user",
        ),
        (
            400,
            None,
            json!({"message": "'max_tokens' is too large: the maximum context length is 99"}),
            "user",
        ),
        (
            400,
            None,
            json!({"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}),
            "fatal",
        ),
        (
            403,
            None,
            json!({"metadata": {"flagged_input": "x"}}),
            "fatal",
        ),
        (
            403,
            None,
            json!({"message": "Your input was flagged"}),
            "fatal",
        ),
        (403, None, json!({"message": "no"}), "user"),
        (
            500,
            None,
            json!({"message": "Context size has been exceeded."}),
            "later",
        ),
        (401, None, json!({"type": "authentication_error"}), "user"),
        (404, None, json!("model 'foo' not found"), "user"),
        (308, None, Value::Null, "user"),
        (429, None, json!({"code": "insufficient_quota"}), "user"),
        (429, None, Value::Null, "later"),
        (
            429,
            None,
            json!({"code": "rate_limit_exceeded", "type": "tokens",
                "message": "Request too large for gpt-4o: Limit 30000, Requested 45000."}),
            "fatal",
        ),
        (429, Some("30"), Value::Null, "2026-08-01T10:00:30Z"),
        (429, Some("-1"), Value::Null, "later"),
        (
            503,
            Some("Sat, 01 Aug 2026 10:05:00 GMT"),
            json!({"message": "Loading model"}),
            "2026-08-01T10:05:00Z",
        ),
        (500, None, Value::Null, "later"),
        (
            200,
            None,
            json!({"code": 502, "message": "upstream"}),
            "later",
        ),
    ];

    for (status, retry_after, error, expected) in errors {
        assert_eq!(
            classify(&judge(status, retry_after, json!({"error": error})).verdict),
            expected,
            "{status} {error}"
        );
    }

    assert_eq!(
        classify(&judge(200, None, "<html>A web page</html>").verdict),
        "user"
    );
}

#[test]
fn a_broken_answer_with_a_good_status_is_an_outage() {
    let error = json!({"code": 502, "message": "Provider disconnected"});
    let body = json!({"choices": [{"finish_reason": "error", "error": error}]});
    assert_eq!(
        judge(200, None, body).verdict,
        Verdict::Unavailable(Outage::new(
            "HTTP 502: Provider disconnected",
            PausedUntil::Unknown
        ))
    );

    let aborted = r#"{"choices": [{"finish_reason": "abort", "message": {"content": "So"}}]}"#;
    for body in [
        "",
        " \n",
        r#"{"choices": []}"#,
        r#"{"choices": [{"mess"#,
        aborted,
    ] {
        assert_eq!(classify(&judge(200, None, body).verdict), "later", "{body}");
    }
}

#[test]
fn an_error_is_found_wherever_a_server_puts_it() {
    let error = json!({"object": "error", "code": "content_filter", "message": "no"});
    for body in [
        json!([{"error": error}]),
        json!({"choices": [{"error": error}]}),
        error,
    ] {
        assert_eq!(
            judge(400, None, body).verdict.failure(),
            Some("HTTP 400: no")
        );
    }
}

#[test]
fn reasoning_is_neither_the_answer_nor_the_report() {
    let answered = |text: &str| {
        let choice = json!({"message": {"content": text}, "finish_reason": "stop"});
        judge(200, None, json!({"choices": [choice]}))
    };
    let draft = with_report("Hm.", json!({"finished": false}));

    for opening in ["<think>\n", ""] {
        let conclusion = answered(&format!("{opening}{draft}</think>\n\nParis."));
        assert_eq!(conclusion.verdict, Verdict::Succeeded);
        assert_eq!(conclusion.answer, "Paris.\n");
    }
    assert_eq!(classify(&answered("<think>It may be").verdict), "failed");

    for mention in [
        "Strip `</think>` first.\n",
        "Like so:\n```\nHm.\n</think>\n```\n",
    ] {
        assert_eq!(answered(mention).answer, mention);
    }
}

#[test]
fn a_rate_limit_is_told_from_other_outages_and_a_firewall_is_soon_tried_again() {
    let outage = |status, body| match judge(status, None, body).verdict {
        Verdict::Unavailable(outage) => outage,
        other => panic!("{other:?}"),
    };
    assert!(outage(429, "slow down").is_limit);
    assert!(!outage(500, "it broke").is_limit);

    let blocked = outage(403, "<html>You have been blocked</html>");
    assert!(matches!(blocked.until, PausedUntil::Time(_)));
    assert_eq!(outage(403, "no access").until, PausedUntil::UserResumes);
}
