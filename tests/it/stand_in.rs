//! Scripts that stand in for Claude Code and Codex.

use std::fs;

use serde_json::Value;

use crate::scenario::Scenario;

/// Shell functions for a stand-in's script. `FIELDS` is JSON that starts with a comma.
///
/// - `init [FIELDS]`, `result TEXT [FIELDS]` and `failure TEXT [FIELDS]` print Claude's events.
/// - `limit SECONDS [FIELDS]` prints a usage limit.
/// - `turn TEXT TOKENS` prints all of a Codex call.
/// - `first` succeeds only once.
const EVENTS: &str = r#"printf '%s\n' "$*" > "$T/args.$$"; env > "$T/env.$$"
init() { printf '{"type":"system","subtype":"init","session_id":"s1","claude_code_version":"2.1.358"%s}\n' "$1"; }
result() { printf '{"type":"result","subtype":"success","is_error":false,"result":"%s","session_id":"s1"%s}\n' "$1" "$2"; }
failure() { result "$1" ',"is_error":true'"$2"; }
limit() { printf '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":%s%s}}\n' $(($(date +%s) + $1)) "$2"; }
turn() {
    printf '{"type":"thread.started","thread_id":"t1"}\n{"type":"item.completed","item":{"type":"agent_message","text":"%s"}}\n' "$1"
    printf '{"type":"turn.completed","usage":{"input_tokens":%s,"output_tokens":0}}\n' "$2"
}
first() { mkdir "$T/first" 2>/dev/null; }
"#;

/// A repository whose only worker, `test`, is `script` as an agent of this kind.
pub fn agent(kind: &str, script: &str, settings: &str, worker: &str) -> Scenario {
    let s = Scenario::new();
    configure(&s, kind, script, settings, worker);
    s
}

pub fn claude(script: &str) -> Scenario {
    agent("claude", script, "", "")
}

pub fn configure(s: &Scenario, kind: &str, script: &str, settings: &str, worker: &str) {
    s.configure(
        &format!("{EVENTS}{script}"),
        settings,
        &format!("\nkind = \"{kind}\"\n{worker}"),
    );
}

/// The arguments (`args`) or the environment (`env`) of the stand-in's `number`-th call.
pub fn given(s: &Scenario, what: &str, number: usize) -> String {
    let pid = s.starts()[number].pid;
    fs::read_to_string(s.trace.join(format!("{what}.{pid}"))).unwrap()
}

/// The prompt that Claude Code was given in the `number`-th call.
pub fn prompt(s: &Scenario, number: usize) -> String {
    let message: Value = serde_json::from_str(&s.input(number)).unwrap();
    message["message"]["content"].as_str().unwrap().to_owned()
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
