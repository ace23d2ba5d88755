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
        (400, None, json!({"message": "no"}), "failed"),
        (401, None, json!({"type": "authentication_error"}), "user"),
        (404, None, json!("model 'foo' not found"), "user"),
        (308, None, Value::Null, "user"),
        (429, None, json!({"code": "insufficient_quota"}), "user"),
        (429, None, Value::Null, "later"),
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
