//! Every known error message, with what it must mean when no structured field helps.
//!
//! A message that fbatch does not know pauses the worker until "later".

use super::*;

/// The time is Saturday 1 August 2026, 10:00 UTC, and the local zone is two hours ahead.
const CLAUDE: &[(&str, &str)] = &[
    (
        "You've hit your session limit · resets 3:45pm",
        "2026-08-01T13:46:00Z",
    ),
    (
        "You've hit your weekly limit · resets Mon 12:00am",
        "2026-08-02T22:01:00Z",
    ),
    (
        "You've hit your Opus limit · resets 3:45pm",
        "2026-08-01T13:46:00Z",
    ),
    (
        "You've hit your session limit · resets 6:50am (America/New_York)",
        "2026-08-01T10:51:00Z",
    ),
    (
        "You've hit your limit · resets 4pm (Asia/Kuala_Lumpur)",
        "later",
    ),
    (
        "You've hit your limit · resets 7pm (Asia/Kuala_Lumpur)",
        "2026-08-01T11:01:00Z",
    ),
    (
        "You've hit your limit · resets Aug 23 at 4pm (America/Recife)",
        "2026-08-23T19:01:00Z",
    ),
    (
        "You've hit your limit · resets Apr 23 at 4pm (America/Recife)",
        "later",
    ),
    (
        "You've hit your weekly limit · resets Aug 3, 7am (Europe/Zurich)",
        "2026-08-03T05:01:00Z",
    ),
    (
        "Weekly limit reached · resets 10am (Asia/Seoul) · /upgrade to Max or turn on /extra-usage",
        "2026-08-02T01:01:00Z",
    ),
    ("5-hour limit reached ∙ resets 3pm", "2026-08-01T13:01:00Z"),
    (
        "YOU’VE REACHED YOUR LIMIT • RESETS 3PM",
        "2026-08-01T13:01:00Z",
    ),
    (
        "You've reached your limit - resets 3pm",
        "2026-08-01T13:01:00Z",
    ),
    (
        "Claude AI usage limit reached|1785582000",
        "2026-08-01T11:00:00Z",
    ),
    ("Claude AI usage limit reached|1762952400", "later"),
    (
        "Claude usage limit reached. Your limit will reset at 3pm (UTC).",
        "2026-08-01T15:01:00Z",
    ),
    (
        "spend limit reached (daily; resets 2026-08-09 00:00 UTC)",
        "2026-08-09T00:01:00Z",
    ),
    ("Credit balance is too low", "user"),
    ("API Error: Usage credits required for 1M context", "user"),
    (
        "You've hit your individual spend limit · run /usage-credits to raise it",
        "user",
    ),
    ("You've hit your monthly spend limit", "user"),
    ("You're out of usage credits", "user"),
    ("You're out of extra usage", "user"),
    (
        "You're out of extra usage · resets 3pm",
        "2026-08-01T13:01:00Z",
    ),
    ("Your org is out of usage · add funds to continue", "user"),
    ("Your org is out of usage · contact your admin", "user"),
    ("Your seat type doesn't include usage", "later"),
    ("Your seat type doesn't include usage credits", "user"),
    ("Your seat type doesn't include extra usage", "user"),
    (
        "Your usage allocation has been disabled by your admin",
        "user",
    ),
    ("Your group's usage limit is set to $0", "later"),
    ("Fable 5 requires usage credits", "user"),
    ("This service is disabled for your org", "user"),
    (
        "API Error: Server is temporarily limiting requests (not your usage limit)",
        "later",
    ),
    ("API Error: Request rejected (429)", "later"),
    ("API Error: Repeated 529 Overloaded errors", "later"),
    ("API Error: 500 Internal server error", "later"),
    ("Request timed out", "later"),
    ("Unable to connect to API", "later"),
    ("Connection refused", "later"),
    ("Can't reach the API server", "later"),
    ("No internet route", "later"),
    ("Connection dropped (ECONNRESET)", "later"),
    (
        "API Error: Stream ended. The response above may be incomplete.",
        "later",
    ),
    (
        "This request would exceed your account's rate limit. Please try again later.",
        "later",
    ),
    (
        r#"{"type":"error","error":{"type":"rate_limit_error"}}"#,
        "later",
    ),
    ("Not logged in · Please run /login", "user"),
    ("Invalid API key · Fix external API key", "user"),
    ("Invalid auth token", "user"),
    ("OAuth token revoked", "user"),
    ("OAuth token has expired", "user"),
    ("Login expired", "user"),
    ("API Error: 401 Invalid authentication credentials", "user"),
    (
        "Failed to authenticate: OAuth session expired and could not be refreshed",
        "user",
    ),
    ("Could not resolve authentication method", "user"),
    ("Your apiKeyHelper script is failing", "later"),
    ("This organization has been disabled", "user"),
    (
        "Your ANTHROPIC_API_KEY belongs to a disabled organization",
        "user",
    ),
    (
        "Your organization has disabled API key authentication",
        "user",
    ),
    (
        "Your organization has disabled Claude subscription access",
        "user",
    ),
    ("There's an issue with the selected model", "later"),
    (
        "API Error: The socket connection was closed unexpectedly.",
        "later",
    ),
    (
        "You've hit your session limit · resets 9am",
        "2026-08-01T15:01:00Z",
    ),
    (
        "API Error: 400 `max_tokens` is too large for this model's context length",
        "user",
    ),
    (
        "API Error: 400 input length and `max_tokens` exceed context limit",
        "fatal",
    ),
    ("API Error: 500 Context size has been exceeded.", "later"),
    (
        "API Error: 400 Output blocked by content filtering policy",
        "fatal",
    ),
    ("Prompt is too long", "fatal"),
    ("Request too large", "fatal"),
    ("Opus can't help with this", "fatal"),
    ("Something that nobody has seen, about 429 files", "later"),
];

/// These inform, and are not failures.
const NOTICES: &[&str] = &[
    "You've used 90% of your session limit · resets 3pm",
    "You're close to your usage limit",
    "You're now using usage credits",
    "Now using extra usage",
];

const CODEX: &[(&str, &str)] = &[
    (
        "You've hit your usage limit. Try again at 3:15 PM.",
        "2026-08-01T13:16:00Z",
    ),
    (
        "You’ve hit your usage limit. Purchase more credits or try again at 3:15 PM.",
        "2026-08-01T13:16:00Z",
    ),
    (
        "You've hit your usage limit. Try again at Aug 2nd, 2026 12:15 AM.",
        "2026-08-01T22:16:00Z",
    ),
    (
        "You've hit your usage limit for Spark. Switch to another model now, or try again later.",
        "later",
    ),
    ("You've hit your usage limit. Try again later.", "later"),
    (
        "Quota exceeded. Check your plan and billing details.",
        "user",
    ),
    ("Your workspace is out of credits.", "user"),
    ("You hit your spend cap", "user"),
    (
        "To use Codex with your ChatGPT plan, upgrade to Plus",
        "later",
    ),
    (
        "Selected model is at capacity. Please try a different model.",
        "later",
    ),
    ("We're currently experiencing high demand", "later"),
    (
        "stream disconnected before completion: error sending request",
        "later",
    ),
    (
        "exceeded retry limit, last status: 429 Too Many Requests",
        "later",
    ),
    ("request timed out", "later"),
    (
        "rate limit exceeded: Please try again in 20s.",
        "2026-08-01T10:00:20Z",
    ),
    ("unexpected status 503 Service Unavailable", "later"),
    ("unexpected status 401 Unauthorized: bad key", "user"),
    (
        "exceeded retry limit, last status: 401 Unauthorized",
        "user",
    ),
    ("Missing environment variable: `NAME`.", "user"),
    ("Your access token could not be refreshed", "user"),
    ("The model `foo` does not exist", "user"),
    (
        r#"{"detail": "The 'foo' model is not supported when using Codex with a ChatGPT account."}"#,
        "user",
    ),
    (
        "Codex ran out of room in the model's context window.",
        "fatal",
    ),
    (
        "This content was flagged for possible biological risk.",
        "fatal",
    ),
    (
        "Invalid prompt: we've limited access to this content for safety reasons.",
        "fatal",
    ),
    (
        "unexpected status 403 Forbidden: your account was flagged",
        "user",
    ),
    ("Something that nobody has seen", "later"),
];

/// From a program that ends before its first event.
const AT_START: &[(Kind, &str)] = &[
    (Kind::Claude, "error: unknown option '--foo'"),
    (
        Kind::Claude,
        "Claude Code cannot be launched inside another Claude Code session.",
    ),
    (
        Kind::Claude,
        "--dangerously-skip-permissions cannot be used with root/sudo privileges for security reasons",
    ),
    (
        Kind::Codex,
        "error: unexpected argument '--full-auto' found\n\nFor more information, try '--help'.",
    ),
    (
        Kind::Codex,
        "Error loading config.toml: invalid type\nin `approval_policy`",
    ),
];

#[test]
fn claude_errors_are_classified() {
    let call = TestCall::of(Kind::Claude);

    for (message, expected) in CLAUDE {
        let as_result = result(message, json!({"is_error": true}));
        let as_error =
            json!({"type": "result", "subtype": "error_during_execution", "errors": [message]});

        for event in [as_result, as_error] {
            assert_eq!(
                classify(&call.judge(&[event]).verdict),
                *expected,
                "{message}"
            );
        }
    }
}

#[test]
fn codex_errors_are_classified() {
    let call = TestCall::of(Kind::Codex);

    for (message, expected) in CODEX {
        let event = json!({"type": "turn.failed", "error": {"message": message}});
        assert_eq!(
            classify(&call.judge(&[event]).verdict),
            *expected,
            "{message}"
        );
    }
}

#[test]
fn a_program_that_will_not_start_needs_the_user() {
    for (kind, stderr) in AT_START {
        let call = TestCall {
            status: Some(1),
            stderr: (*stderr).to_owned(),
            ..TestCall::of(*kind)
        };
        let Verdict::Unavailable(outage) = call.judge(&[""]).verdict else {
            panic!("{stderr}")
        };

        assert_eq!(outage.until, PausedUntil::UserResumes);
        assert!(
            outage.cause.contains(stderr.lines().next().unwrap()),
            "{}",
            outage.cause
        );
    }
}

#[test]
fn an_answer_that_quotes_any_of_them_is_a_success() {
    let mut claude = TestCall::of(Kind::Claude);
    let mut codex = TestCall::of(Kind::Codex);

    for message in CLAUDE
        .iter()
        .chain(CODEX)
        .map(|(message, _)| message)
        .chain(NOTICES)
    {
        claude.stderr = message.to_string();
        codex.stderr = message.to_string();

        let agent_message =
            json!({"type": "item.completed", "item": {"type": "agent_message", "text": message}});
        let conclusions = [
            claude.judge(&[result(message, json!({}))]),
            codex.judge(&[agent_message, json!({"type": "turn.completed"})]),
        ];

        for conclusion in conclusions {
            assert_eq!(conclusion.verdict, Verdict::Succeeded, "{message}");
            assert_eq!(conclusion.pause, None, "{message}");
        }
    }
}

#[test]
fn an_unknown_command_that_exits_0_fails() {
    for message in [
        "Unknown command: /assess",
        "Unknown skill: assess",
        "Unknown slash command: assess",
    ] {
        let conclusion = TestCall::of(Kind::Claude).judge(&[result(message, json!({}))]);
        assert_eq!(
            conclusion.verdict,
            Verdict::Fatal {
                cause: message.to_owned()
            }
        );
    }
}
