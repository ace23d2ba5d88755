//! Every known wording, with what it must mean when no structured field helps.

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
        "sometime",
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
        "sometime",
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
    ("Claude AI usage limit reached|1762952400", "sometime"),
    (
        "Claude usage limit reached. Your limit will reset at 3pm (UTC).",
        "2026-08-01T15:01:00Z",
    ),
    (
        "spend limit reached (daily; resets 2026-08-09 00:00 UTC)",
        "2026-08-09T00:01:00Z",
    ),
    ("Credit balance is too low", "person"),
    ("API Error: Usage credits required for 1M context", "person"),
    (
        "You've hit your individual spend limit · run /usage-credits to raise it",
        "person",
    ),
    ("You've hit your monthly spend limit", "person"),
    ("You're out of usage credits", "person"),
    ("You're out of extra usage", "person"),
    (
        "You're out of extra usage · resets 3pm",
        "2026-08-01T13:01:00Z",
    ),
    ("Your org is out of usage · add funds to continue", "person"),
    ("Your org is out of usage · contact your admin", "person"),
    ("Your seat type doesn't include usage", "person"),
    ("Your seat type doesn't include usage credits", "person"),
    ("Your seat type doesn't include extra usage", "person"),
    (
        "Your usage allocation has been disabled by your admin",
        "person",
    ),
    ("Your group's usage limit is set to $0", "person"),
    ("Fable 5 requires usage credits", "person"),
    ("This service is disabled for your org", "person"),
    (
        "API Error: Server is temporarily limiting requests (not your usage limit)",
        "sometime",
    ),
    ("API Error: Request rejected (429)", "sometime"),
    ("API Error: Repeated 529 Overloaded errors", "sometime"),
    ("API Error: 500 Internal server error", "sometime"),
    ("Request timed out", "sometime"),
    ("Unable to connect to API", "sometime"),
    ("Connection refused", "sometime"),
    ("Can't reach the API server", "sometime"),
    ("No internet route", "sometime"),
    ("Connection dropped (ECONNRESET)", "sometime"),
    (
        "API Error: Stream ended. The response above may be incomplete.",
        "sometime",
    ),
    (
        "This request would exceed your account's rate limit. Please try again later.",
        "sometime",
    ),
    (
        r#"{"type":"error","error":{"type":"rate_limit_error"}}"#,
        "sometime",
    ),
    ("Not logged in · Please run /login", "person"),
    ("Invalid API key · Fix external API key", "person"),
    ("Invalid auth token", "person"),
    ("OAuth token revoked", "person"),
    ("OAuth token has expired", "person"),
    ("Login expired", "person"),
    (
        "API Error: 401 Invalid authentication credentials",
        "person",
    ),
    (
        "Failed to authenticate: OAuth session expired and could not be refreshed",
        "person",
    ),
    ("Could not resolve authentication method", "person"),
    ("Your apiKeyHelper script is failing", "person"),
    ("This organization has been disabled", "person"),
    (
        "Your ANTHROPIC_API_KEY belongs to a disabled organization",
        "person",
    ),
    (
        "Your organization has disabled API key authentication",
        "person",
    ),
    (
        "Your organization has disabled Claude subscription access",
        "person",
    ),
    ("There's an issue with the selected model", "person"),
    ("Prompt is too long", "hopeless"),
    ("Request too large", "hopeless"),
    ("Opus can't help with this", "hopeless"),
    ("Something that nobody has seen, about 429 files", "failed"),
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
        "sometime",
    ),
    ("You've hit your usage limit. Try again later.", "sometime"),
    (
        "Quota exceeded. Check your plan and billing details.",
        "person",
    ),
    ("Your workspace is out of credits.", "person"),
    ("You hit your spend cap", "person"),
    (
        "To use Codex with your ChatGPT plan, upgrade to Plus",
        "person",
    ),
    (
        "Selected model is at capacity. Please try a different model.",
        "sometime",
    ),
    ("We're currently experiencing high demand", "sometime"),
    (
        "stream disconnected before completion: error sending request",
        "sometime",
    ),
    (
        "exceeded retry limit, last status: 429 Too Many Requests",
        "sometime",
    ),
    ("request timed out", "sometime"),
    (
        "rate limit exceeded: Please try again in 20s.",
        "2026-08-01T10:00:20Z",
    ),
    ("unexpected status 503 Service Unavailable", "sometime"),
    ("unexpected status 401 Unauthorized: bad key", "person"),
    (
        "exceeded retry limit, last status: 401 Unauthorized",
        "person",
    ),
    ("Missing environment variable: `NAME`.", "person"),
    ("Your access token could not be refreshed", "person"),
    ("The model `foo` does not exist", "person"),
    (
        r#"{"detail": "The 'foo' model is not supported when using Codex with a ChatGPT account."}"#,
        "person",
    ),
    (
        "Codex ran out of room in the model's context window.",
        "hopeless",
    ),
    ("Something that nobody has seen", "failed"),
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
    let trial = TestCall::of(Kind::Claude);
    for (wording, wanted) in CLAUDE {
        let as_result = result(wording, json!({"is_error": true}));
        let as_error =
            json!({"type": "result", "subtype": "error_during_execution", "errors": [wording]});
        for event in [as_result, as_error] {
            assert_eq!(class(&trial.judge(&[event]).verdict), *wanted, "{wording}");
        }
    }
}

#[test]
fn codex_errors_are_classified() {
    let trial = TestCall::of(Kind::Codex);
    for (wording, wanted) in CODEX {
        let event = json!({"type": "turn.failed", "error": {"message": wording}});
        assert_eq!(class(&trial.judge(&[event]).verdict), *wanted, "{wording}");
    }
}

#[test]
fn a_program_that_will_not_start_needs_a_person() {
    for (kind, stderr) in AT_START {
        let trial = TestCall {
            status: Some(1),
            stderr: (*stderr).to_owned(),
            ..TestCall::of(*kind)
        };
        let Verdict::Unavailable(outage) = trial.judge(&[""]).verdict else {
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
    for wording in CLAUDE
        .iter()
        .chain(CODEX)
        .map(|(wording, _)| wording)
        .chain(NOTICES)
    {
        (claude.stderr, codex.stderr) = ((*wording).to_owned(), (*wording).to_owned());
        let said =
            json!({"type": "item.completed", "item": {"type": "agent_message", "text": wording}});
        let conclusions = [
            claude.judge(&[result(wording, json!({}))]),
            codex.judge(&[said, json!({"type": "turn.completed"})]),
        ];
        for conclusion in conclusions {
            assert_eq!(
                (conclusion.verdict, conclusion.pause),
                (Verdict::Succeeded, None),
                "{wording}"
            );
        }
    }
}

#[test]
fn an_unknown_command_that_exits_0_fails() {
    for wording in [
        "Unknown command: /assess",
        "Unknown skill: assess",
        "Unknown slash command: assess",
    ] {
        let conclusion = TestCall::of(Kind::Claude).judge(&[result(wording, json!({}))]);
        assert_eq!(
            conclusion.verdict,
            Verdict::Fatal {
                cause: wording.to_owned()
            }
        );
    }
}
