//! Tests of the kinds, which judge whole streams of events as a supervisor would feed them.

mod billing;
mod claude;
mod codex;
mod error_messages;
mod openai;
mod recorded;
mod reply;
mod whole_answer;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use serde_json::json;

use super::shared::json::{list, string};
use super::*;
use crate::model::stored::{Cost, Outage, PausedUntil, Report};
use crate::worker::child_spec::ChildSpec;

/// A Saturday, 12:00 in the local zone.
const NOW: &str = "2026-08-01T10:00:00Z";

const KINDS_WITH_EVENTS: [Kind; 3] = [Kind::Claude, Kind::Codex, Kind::Openai];

/// One call, whose fields a test changes before it feeds the events.
struct TestCall {
    worker: Worker,
    prompt: &'static str,
    is_slash_command: bool,
    read_only_paths: Vec<PathBuf>,
    resume: Option<Session>,
    budget_usd: Option<f64>,
    extra_schema: Option<Value>,
    lists_files: bool,
    status: Option<i32>,
    stderr: String,
    produced_files: bool,
    now: Timestamp,
    zone: TimeZone,
    scratch: ScratchDir,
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
            is_slash_command: false,
            read_only_paths: Vec::new(),
            resume: None,
            budget_usd: None,
            extra_schema: None,
            lists_files: false,
            status: Some(0),
            stderr: String::new(),
            produced_files: false,
            now: NOW.parse().unwrap(),
            zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
            scratch: ScratchDir::new(&std::env::temp_dir()).unwrap(),
        }
    }

    fn resuming(kind: Kind, total_usd: f64, total_tokens: u64) -> Self {
        let session = Session {
            id: "s1".to_owned(),
            total_usd,
            total_tokens,
        };
        Self {
            resume: Some(session),
            ..Self::of(kind)
        }
    }

    fn launch(&self) -> Launch {
        let request = CallRequest {
            readable_file: None,
            worker: &self.worker,
            prompt: self.prompt,
            is_slash_command: self.is_slash_command,
            scripts: &[],
            project_root: Path::new("/project"),
            workspace: Path::new("/project/.fbatch/worktrees/map"),
            output_dir: Path::new("/project/ideas/runs/1/map"),
            scratch: &self.scratch,
            read_only_paths: &self.read_only_paths,
            resume: self.resume.as_ref(),
            budget_usd: self.budget_usd,
            extra_schema: self.extra_schema.as_ref(),
            lists_files: self.lists_files,
        };
        launch(&request).unwrap()
    }

    fn args(&self) -> Vec<String> {
        let process = self.launch().process;
        process
            .get_args()
            .map(|arg| arg.to_str().unwrap().to_owned())
            .collect()
    }

    fn command_line(&self) -> String {
        self.args().join(" ")
    }

    fn removed_variables(&self) -> Vec<String> {
        let spec = ChildSpec {
            worker: &self.worker,
            project_root: Path::new("/project"),
            working_dir: Path::new("/project"),
            output_dir: Path::new("/project/out"),
        };
        let process = spec.complete(self.launch().process);

        let removed = process.get_envs().filter(|(_, value)| value.is_none());
        removed
            .map(|(name, _)| name.to_str().unwrap().to_owned())
            .collect()
    }

    fn feed(&self, events: &[impl ToString]) -> Box<dyn EventReader> {
        let Protocol::Events(mut reader) = self.launch().protocol else {
            panic!("{:?} prints no events", self.worker.kind);
        };
        for event in events {
            reader.read_line(&event.to_string());
        }
        reader
    }

    fn judge(&self, events: &[impl ToString]) -> Conclusion {
        self.feed(events).conclude(&CallEnd {
            status: self.status,
            stderr_tail: &self.stderr,
            produced_files: self.produced_files,
            now: self.now,
            zone: &self.zone,
        })
    }
}

/// Names a verdict without its cause, as a table can hold it. A pause is named by what ends it.
fn classify(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Unavailable(outage) => match outage.until {
            PausedUntil::Time(time) => time.to_string(),
            PausedUntil::Unknown => "later".to_owned(),
            PausedUntil::UserResumes => "user".to_owned(),
        },
        Verdict::Failed { .. } => "failed".to_owned(),
        Verdict::Fatal { .. } => "fatal".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    }
}

fn with_fields(mut event: Value, fields: Value) -> Value {
    for (name, value) in fields.as_object().unwrap() {
        event[name] = value.clone();
    }
    event
}

/// Returns Claude Code's final event, with `fields` in place of its own.
fn result(text: &str, fields: Value) -> Value {
    let event = json!({"type": "result", "subtype": "success", "is_error": false, "result": text,
        "session_id": "s1", "total_cost_usd": 0.25});
    with_fields(event, fields)
}

fn with_report(answer: &str, report: Value) -> String {
    format!("{answer}\n\n```fbatch-report\n{report}\n```\n")
}

#[test]
fn no_final_event_is_never_a_success() {
    for kind in KINDS_WITH_EVENTS {
        for status in [Some(0), Some(1), None] {
            let call = TestCall {
                status,
                produced_files: true,
                ..TestCall::of(kind)
            };

            let conclusion = call.judge(&["All done!", "{\"type\":", "[]"]);

            let cause = conclusion.verdict.failure().unwrap();
            assert!(cause.contains("before its final event"));
            assert_eq!(conclusion.cost.usd, None);
            assert_eq!(conclusion.cost.tokens, None);
        }
    }
}

#[test]
fn every_kind_that_calls_a_model_says_what_pays() {
    for kind in Kind::ALL {
        let worker = Worker {
            kind,
            ..Worker::default()
        };
        let capabilities = kind.capabilities();

        assert_eq!(
            super::billing(&worker).is_some(),
            capabilities.calls_model()
        );
        assert_eq!(
            !withheld_variables(&worker).is_empty(),
            capabilities.is_agent
        );
    }
}

fn any_event() -> impl Strategy<Value = Value> {
    let types = "result|assistant|system|rate_limit_event|item\\.completed|turn\\.completed|\
        turn\\.failed|response";
    let keys = "message|content|usage|modelUsage|item|error|errors|result|is_error|total_cost_usd|\
        input_tokens|output_tokens|rate_limit_info|resetsAt|permission_denials|structured_output|\
        questions|status|body";

    let leaves = prop_oneof![
        Just(json!(u64::MAX)),
        Just(json!(-1e300)),
        any::<bool>().prop_map(Value::from),
        "rejected|é{0,3}|```fbatch-report\n\\{?é?".prop_map(Value::from),
    ];
    let value = leaves.prop_recursive(3, 24, 5, move |inner| {
        let object =
            prop::collection::btree_map(keys, inner.clone(), 0..5).prop_map(|fields| json!(fields));
        let array = prop::collection::vec(inner, 0..3).prop_map(Value::from);
        prop_oneof![array, object]
    });

    (types, prop::collection::btree_map(keys, value, 0..8))
        .prop_map(|(event_type, fields)| with_fields(json!(fields), json!({"type": event_type})))
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn odd_events_give_a_verdict_and_no_negative_cost(
        events in prop::collection::vec(any_event(), 0..5),
    ) {
        for kind in KINDS_WITH_EVENTS {
            let cost = TestCall::resuming(kind, 1.0, 10).judge(&events).cost;
            prop_assert!(cost.usd.is_none_or(|usd| usd >= 0.0));
        }
    }
}
