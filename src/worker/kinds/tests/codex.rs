//! Codex's events and command line.

use super::*;

fn item(item: Value) -> Value {
    json!({"type": "item.completed", "item": item})
}

fn agent_message(text: &str) -> Value {
    item(json!({"type": "agent_message", "text": text}))
}

fn completed() -> Value {
    json!({"type": "turn.completed", "usage": {"input_tokens": 900, "cached_input_tokens": 500,
        "output_tokens": 100}})
}

#[test]
fn a_notice_of_a_retry_decides_nothing() {
    let call = TestCall::of(Kind::Codex);
    let notice =
        || json!({"type": "error", "message": "Reconnecting... 1/5 (stream disconnected)"});

    assert!(!call.feed(&[notice()]).is_finished());
    assert_eq!(
        call.judge(&[notice(), agent_message("Done"), completed()])
            .verdict,
        Verdict::Succeeded
    );
    assert_eq!(
        classify(&call.judge(&[notice(), agent_message("Looking")]).verdict),
        "failed"
    );
    assert_eq!(
        classify(&call.judge(&[agent_message("Looking"), notice()]).verdict),
        "later"
    );
}

#[test]
fn a_resume_is_charged_only_the_tokens_that_it_added() {
    let call = TestCall::resuming(Kind::Codex, 0.0, 300);
    let events = [
        json!({"type": "thread.started", "thread_id": "s1"}),
        agent_message("Done"),
        completed(),
    ];

    assert_eq!(
        call.judge(&events).cost,
        Cost {
            tokens: Some(200),
            ..Cost::default()
        }
    );
    assert_eq!(call.feed(&events).session().unwrap().total_tokens, 500);
    assert_eq!(call.feed(&events[..1]).session().unwrap().total_tokens, 300);
}

#[test]
fn denied_its_tools_with_nothing_produced_fails() {
    let mut call = TestCall::of(Kind::Codex);
    let declined = item(
        json!({"type": "command_execution", "command": "/bin/sh -lc 'make all'",
            "status": "declined"}),
    );
    let conclusion = call.judge(&[declined, agent_message("I could not."), completed()]);

    assert!(
        conclusion
            .verdict
            .failure()
            .unwrap()
            .contains("`Run make all`")
    );

    call.stderr =
        "ERROR codex_core::tools::router: error=patch rejected: writing is blocked".to_owned();
    assert_eq!(
        classify(&call.judge(&[agent_message("Done"), completed()]).verdict),
        "failed"
    );
}

#[test]
fn the_sandbox_keeps_protected_files_that_exist_read_only() {
    let mut call = TestCall::resuming(Kind::Codex, 0.0, 0);
    let odd = call.scratch.file("a \"b\".md");
    std::fs::write(&odd, "").unwrap();
    call.read_only_paths = vec![odd.clone(), call.scratch.file("absent.md")];

    let args = call.args();
    let [.., profile, resume, session, stdin] = args.as_slice() else {
        panic!("{args:?}")
    };

    let profile: Value = toml::from_str(profile).unwrap();
    let filesystem = json!({odd.to_str().unwrap(): "read", "/project/ideas/runs/1/map": "write"});

    assert_eq!(
        profile["permissions"]["fbatch"],
        json!({"extends": ":workspace", "filesystem": filesystem})
    );
    assert_eq!([resume, session, stdin], ["resume", "s1", "-"]);
}

#[test]
fn a_path_that_reads_as_a_pattern_gets_the_plain_sandbox() {
    let call = TestCall {
        read_only_paths: vec!["/a [b]/fbatch.toml".into()],
        ..TestCall::of(Kind::Codex)
    };
    assert!(
        call.command_line()
            .ends_with("--sandbox workspace-write --add-dir /project/ideas/runs/1/map -")
    );
}
