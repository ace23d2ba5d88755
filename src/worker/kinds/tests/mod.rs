//! Judges whole event streams, as the supervisor would feed them.

mod claude;
mod codex;
mod openai;
mod recorded;
mod reply;
mod wordings;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::model::stored::PausedUntil;

/// A Saturday, 12:00 in the local zone.
const NOW: &str = "2026-08-01T10:00:00Z";

/// One attempt, whose fields a test changes before it feeds the events.
struct TestCall {
    worker: Worker,
    prompt: &'static str,
    slash_command: bool,
    protected: Vec<PathBuf>,
    resume: Option<Session>,
    budget_usd: Option<f64>,
    extra_schema: Option<Value>,
    lists_files: bool,
    status: Option<i32>,
    stderr: String,
    produced: bool,
    now: Timestamp,
    scratch: tempfile::TempDir,
}

impl TestCall {
    fn of(kind: Kind) -> Self {
        Self {
            worker: Worker {
                kind,
                url: Some("http://127.0.0.1/v1".to_owned()),
                ..Worker::default()
            },
            prompt: "Fix the map",
            slash_command: false,
            protected: Vec::new(),
            resume: None,
            budget_usd: None,
            extra_schema: None,
            lists_files: false,
            status: Some(0),
            stderr: String::new(),
            produced: false,
            now: NOW.parse().unwrap(),
            scratch: tempfile::tempdir().unwrap(),
        }
    }

    fn resuming(kind: Kind, total_usd: f64, total_tokens: u64) -> Self {
        Self {
            resume: Some(Session {
                id: "s1".to_owned(),
                total_usd,
                total_tokens,
            }),
            ..Self::of(kind)
        }
    }

    fn start(&self) -> (Launch, Box<dyn EventReader>) {
        let call = CallRequest {
            worker: &self.worker,
            prompt: self.prompt,
            slash_command: self.slash_command,
            workspace: Path::new("/project/.fbatch/worktrees/map"),
            out: Path::new("/project/ideas/runs/1/map"),
            scratch: self.scratch.path(),
            protected: &self.protected,
            resume: self.resume.as_ref(),
            budget_usd: self.budget_usd,
            extra_schema: self.extra_schema.as_ref(),
            lists_files: self.lists_files,
        };
        start(&call).unwrap().unwrap()
    }

    fn arguments(&self) -> String {
        self.start()
            .0
            .command
            .get_args()
            .map(|word| word.to_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn feed(&self, events: &[impl ToString]) -> Box<dyn EventReader> {
        let mut agent = self.start().1;
        events
            .iter()
            .for_each(|event| agent.read_line(&event.to_string()));
        agent
    }

    fn judge(&self, events: &[impl ToString]) -> Conclusion {
        let exit = CallEnd {
            status: self.status,
            stderr_tail: &self.stderr,
            produced: self.produced,
        };
        self.feed(events).conclude(
            &exit,
            self.now,
            &TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
        )
    }
}

/// A verdict without its cause, as a table can hold it.
fn class(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Unavailable(Outage {
            until: PausedUntil::Time(moment),
            ..
        }) => moment.to_string(),
        Verdict::Unavailable(Outage {
            until: PausedUntil::Unknown,
            ..
        }) => "sometime".to_owned(),
        Verdict::Unavailable(Outage {
            until: PausedUntil::UserResumes,
            ..
        }) => "person".to_owned(),
        Verdict::Failed { .. } => "failed".to_owned(),
        Verdict::Fatal { .. } => "hopeless".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    }
}

/// Claude Code's final event, with `fields` in place of its own.
fn result(text: &str, fields: Value) -> Value {
    let mut event = json!({"type": "result", "subtype": "success", "is_error": false, "result": text,
        "session_id": "s1", "total_cost_usd": 0.25});
    event
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    event
}

fn reported(answer: &str, report: Value) -> String {
    format!("{answer}\n\n```fbatch-report\n{report}\n```\n")
}

#[test]
fn no_final_event_is_never_a_success() {
    for kind in [Kind::Claude, Kind::Codex, Kind::Openai] {
        for status in [Some(0), Some(1), None] {
            let trial = TestCall {
                status,
                produced: true,
                ..TestCall::of(kind)
            };
            let conclusion = trial.judge(&["All done!", "{\"type\":", "[]"]);
            assert!(
                conclusion
                    .verdict
                    .failure()
                    .unwrap()
                    .contains("before its final event")
            );
            assert_eq!((conclusion.cost.usd, conclusion.cost.tokens), (None, None));
        }
    }
}

#[test]
fn keys_and_nested_sessions_are_not_inherited() {
    let removed = |kind, billing| {
        let mut trial = TestCall::of(kind);
        trial.worker.billing = billing;
        let launch = trial.start().0;
        let names = launch
            .command
            .get_envs()
            .filter(|(_, value)| value.is_none());
        names
            .map(|(name, _)| name.to_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    for (kind, key) in [
        (Kind::Claude, "ANTHROPIC_API_KEY"),
        (Kind::Codex, "CODEX_API_KEY"),
    ] {
        assert!(
            removed(kind, crate::model::config::Billing::Subscription).contains(&key.to_owned())
        );
        let metered = removed(kind, crate::model::config::Billing::Api);
        assert!(!metered.contains(&key.to_owned()));
        assert!(metered.contains(&"CLAUDECODE".to_owned()));
    }
}

fn any_event() -> impl Strategy<Value = Value> {
    let kinds = "result|assistant|system|rate_limit_event|item\\.completed|turn\\.completed|turn\\.failed|response";
    let keys = "message|content|usage|modelUsage|item|error|errors|result|is_error|total_cost_usd|input_tokens|\
        output_tokens|rate_limit_info|resetsAt|permission_denials|structured_output|questions|status|body";
    let leaves = prop_oneof![
        Just(json!(u64::MAX)),
        Just(json!(-1e300)),
        any::<bool>().prop_map(Value::from),
        "rejected|é{0,3}|```fbatch-report\n\\{?é?".prop_map(Value::from),
    ];
    let value = leaves.prop_recursive(3, 24, 5, move |inner| {
        let object =
            prop::collection::btree_map(keys, inner.clone(), 0..5).prop_map(|fields| json!(fields));
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            object
        ]
    });
    (kinds, prop::collection::btree_map(keys, value, 0..8)).prop_map(|(kind, mut fields)| {
        fields.insert("type".to_owned(), kind.into());
        json!(fields)
    })
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn odd_events_give_a_verdict_and_no_negative_cost(events in prop::collection::vec(any_event(), 0..5)) {
        for kind in [Kind::Claude, Kind::Codex, Kind::Openai] {
            let cost = TestCall::resuming(kind, 1.0, 10).judge(&events).cost;
            prop_assert!(cost.usd.is_none_or(|usd| usd >= 0.0));
        }
    }
}
