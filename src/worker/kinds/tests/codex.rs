//! Codex's events and command line.

use super::*;

fn item(item: Value) -> Value {
    json!({"type": "item.completed", "item": item})
}

fn said(text: &str) -> Value {
    item(json!({"type": "agent_message", "text": text}))
}

fn completed() -> Value {
    json!({"type": "turn.completed", "usage": {"input_tokens": 900, "cached_input_tokens": 500, "output_tokens": 100}})
}

#[test]
fn a_notice_of_a_retry_decides_nothing() {
    let trial = TestCall::of(Kind::Codex);
    let notice =
        || json!({"type": "error", "message": "Reconnecting... 1/5 (stream disconnected)"});
    assert!(!trial.feed(&[notice()]).is_finished());
    assert_eq!(
        trial.judge(&[notice(), said("Done"), completed()]).verdict,
        Verdict::Succeeded
    );
    assert_eq!(
        class(&trial.judge(&[notice(), said("Looking")]).verdict),
        "failed"
    );
    assert_eq!(
        class(&trial.judge(&[said("Looking"), notice()]).verdict),
        "sometime"
    );
}

#[test]
fn a_resume_is_charged_only_the_tokens_that_it_added() {
    let trial = TestCall::resuming(Kind::Codex, 0.0, 300);
    let events = [
        json!({"type": "thread.started", "thread_id": "s1"}),
        said("Done"),
        completed(),
    ];
    assert_eq!(
        trial.judge(&events).cost,
        Cost {
            usd: None,
            estimate: false,
            tokens: Some(200)
        }
    );
    assert_eq!(trial.feed(&events).session().unwrap().total_tokens, 500);
    assert_eq!(
        trial.feed(&events[..1]).session().unwrap().total_tokens,
        300
    );
}

#[test]
fn denied_its_tools_with_nothing_produced_fails() {
    let mut trial = TestCall::of(Kind::Codex);
    let declined = item(
        json!({"type": "command_execution", "command": "/bin/sh -lc 'make all'", "status": "declined"}),
    );
    let conclusion = trial.judge(&[declined, said("I could not."), completed()]);
    assert!(
        conclusion
            .verdict
            .failure()
            .unwrap()
            .contains("`Run make all`")
    );
    trial.stderr =
        "ERROR codex_core::tools::router: error=patch rejected: writing is blocked".to_owned();
    assert_eq!(
        class(&trial.judge(&[said("Done"), completed()]).verdict),
        "failed"
    );
}

#[test]
fn the_sandbox_keeps_protected_files_that_exist_read_only() {
    let mut trial = TestCall::resuming(Kind::Codex, 0.0, 0);
    let odd = trial.scratch.path().join("a \"b\".md");
    std::fs::write(&odd, "").unwrap();
    trial.protected = vec![odd.clone(), trial.scratch.path().join("absent.md")];
    let launch = trial.start().0;
    let mut arguments = launch.command.get_args().map(|word| word.to_str().unwrap());
    let profile: Value = toml::from_str(
        arguments
            .find(|word| word.starts_with("permissions."))
            .unwrap(),
    )
    .unwrap();
    let filesystem = json!({odd.to_str().unwrap(): "read", "/project/ideas/runs/1/map": "write"});
    assert_eq!(
        profile["permissions"]["fbatch"],
        json!({"extends": ":workspace", "filesystem": filesystem})
    );
    assert_eq!(arguments.collect::<Vec<_>>(), ["resume", "s1", "-"]);
}

#[test]
fn a_path_that_reads_as_a_pattern_gets_the_plain_sandbox() {
    let trial = TestCall {
        protected: vec!["/a [b]/fbatch.toml".into()],
        ..TestCall::of(Kind::Codex)
    };
    assert!(
        trial
            .arguments()
            .ends_with("--sandbox workspace-write --add-dir /project/ideas/runs/1/map -")
    );
}
