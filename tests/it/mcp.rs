//! `fbatch mcp`, spoken to line by line.
//!
//! The official client tries it in `sdk/python/tests/test_mcp.py`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use crate::interfaces::ASK;
use crate::scenario::{Scenario, until};

const SHELL: &str = "[workers.sh]\nkind = \"shell\"\n";
const SCRIPT: &str = "```sh\ntouch reached\n```";

struct Client {
    server: Child,
    lines: Receiver<String>,
    sent: u32,
}

impl Client {
    fn new(s: &Scenario) -> Self {
        let mut command = s.command(env!("CARGO_BIN_EXE_fbatch"));
        command
            .arg("mcp")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut server = command.spawn().unwrap();

        let stdout = BufReader::new(server.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in stdout.lines().map_while(Result::ok) {
                if sender.send(line).is_err() {
                    break;
                }
            }
        });

        let mut client = Self {
            server,
            lines,
            sent: 0,
        };
        let client_info = json!({"name": "test", "version": "1"});
        client.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client_info}),
        );
        client.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn write(&mut self, message: Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn send(&mut self, method: &str, params: Value) {
        self.sent += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}));
    }

    /// Sends a request, whose reply must be the next line on standard output.
    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        let reply: Value =
            serde_json::from_str(&self.lines.recv_timeout(Duration::from_secs(60)).unwrap())
                .unwrap();
        assert_eq!(reply["id"], self.sent, "{reply}");
        reply
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_eq!(reply["result"]["isError"], false, "{reply}");
        reply["result"]["structuredContent"].clone()
    }

    #[track_caller]
    fn assert_refused(&mut self, tool: &str, arguments: Value, expected: &str) {
        let reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let message = reply["result"]["content"][0]["text"]
            .as_str()
            .unwrap_or_default();
        assert_eq!(reply["result"]["isError"], true, "{reply}");
        assert!(message.contains(expected), "{reply}");
    }

    fn disconnect(mut self) {
        drop(self.server.stdin.take());
        until("the server to exit", || {
            self.server.try_wait().unwrap().is_some()
        });
        assert!(self.server.wait().unwrap().success());
    }
}

fn append_config(s: &Scenario, more: &str) {
    s.write("fbatch.toml", s.read("fbatch.toml") + more);
}

#[test]
fn work_outlives_the_server_even_in_the_middle_of_a_wait() {
    let s = Scenario::new();
    s.worker("hold go; echo 'the answer'");
    let mut client = Client::new(&s);
    let entry = json!({"title": "Tides", "body": "At Brest", "id": "tides", "priority": 2, "after": [], "start": true});
    assert_eq!(client.call("enqueue", entry.clone())["id"], "tides");
    assert_eq!(client.call("enqueue", entry)["already_queued"], true);

    client.send(
        "tools/call",
        json!({"name": "get_result", "arguments": {"id": "tides", "wait_s": 3600}}),
    );
    until("the item to run", || {
        client.call("get_status", json!({}))["progress"]["running"] == 1
    });
    assert_eq!(
        client.call("get_result", json!({"id": "tides"}))["timed_out"],
        true
    );

    client.disconnect();
    s.release("go");
    let mut client = Client::new(&s);
    let result = client.call("get_result", json!({"id": "tides", "wait_s": 50}));
    assert_eq!(result["state"], "completed");
    assert_eq!(result["output"], "the answer\n");
    assert_eq!(s.input(0), "Tides\n\nAt Brest\n");
    assert_eq!(s.starts().len(), 1);
    assert_eq!(result.get("rest"), None);

    let summary = client.request("resources/read", json!({"uri": "fbatch://summary"}));
    assert!(
        summary["result"]["contents"][0]["text"]
            .as_str()
            .unwrap()
            .contains("1 completed"),
        "{summary}"
    );
}

#[test]
fn questions_are_listed_and_answered_and_items_cancelled() {
    let s = Scenario::new();
    s.worker(ASK);
    let mut client = Client::new(&s);
    client.call("enqueue", json!({"title": "Tides", "start": true}));
    assert_eq!(
        client.call("get_result", json!({"id": "tides", "wait_s": 50}))["state"],
        "waiting"
    );

    let question = client.call("list_questions", json!({}))["questions"][0]["id"].clone();
    client.assert_refused(
        "answer",
        json!({"id": question, "option": "cubits"}),
        "none of the options",
    );
    client.call(
        "answer",
        json!({"id": question, "option": "metric", "start": true}),
    );
    assert_eq!(
        client.call("get_result", json!({"id": "tides", "wait_s": 50}))["state"],
        "completed"
    );

    client.call("enqueue", json!({"title": "Waves"}));
    assert_eq!(
        client.call("cancel", json!({"id": "waves"}))["state"],
        "cancelled"
    );
    assert_eq!(
        client.call("get_status", json!({"id": "waves"}))["state"],
        "cancelled"
    );
}

#[test]
fn bad_calls_get_a_reason_and_the_server_goes_on() {
    let s = Scenario::new();
    let mut client = Client::new(&s);
    client.assert_refused("enqueue", json!({"title": "Tides"}), "[workers.NAME]");
    s.write("fbatch.toml", "concurency = 2\n");
    client.assert_refused("get_status", json!({}), "did you mean `concurrency`");
    s.worker("true");
    client.assert_refused(
        "enqueue",
        json!({"title": "Tides", "command": ["touch", "reached"]}),
        "unknown field `command`",
    );
    client.assert_refused(
        "enqueue",
        json!({"title": "Tides", "worker": "touch reached"}),
        "there is no worker",
    );
    client.assert_refused(
        "enqueue",
        json!({"title": "Tides", "priority": true}),
        "`priority` must be",
    );
    client.assert_refused(
        "run_feynman_batch",
        json!({"topic": "Tides", "iterations": 101}),
        "the limit of 100",
    );
    client.assert_refused("get_result", json!({"id": "nothing"}), "no item has the id");
    assert_eq!(
        client.request("tools/call", json!({"name": "retry"}))["error"]["code"],
        -32602
    );
    assert_eq!(client.call("get_status", json!({}))["progress"]["total"], 0);
}

#[test]
fn a_shell_worker_is_out_of_reach_until_the_configuration_allows_it() {
    let s = Scenario::new();
    s.configure("true", "worker = \"sh\"", "fallback = \"middle\"");
    append_config(
        &s,
        &format!("[workers.middle]\ncommand = [\"true\"]\nfallback = \"sh\"\n{SHELL}"),
    );
    let mut client = Client::new(&s);
    for worker in [
        json!(null),
        json!("sh"),
        json!(" `sh` "),
        json!("middle"),
        json!("test"),
    ] {
        client.assert_refused(
            "enqueue",
            json!({"title": "Run", "body": SCRIPT, "worker": worker}),
            "shell worker `sh`",
        );
        client.assert_refused(
            "run_feynman_batch",
            json!({"topic": "Tides", "worker": worker}),
            "shell worker `sh`",
        );
    }
    assert!(!s.root.join("ideas/pending.md").exists());

    append_config(&s, "[mcp]\nallow_shell = true\n");
    client.call(
        "enqueue",
        json!({"title": "Run", "body": SCRIPT, "start": true}),
    );
    until("the script to run", || s.root.join("reached").exists());
}

#[test]
fn a_clients_text_stays_text_and_stays_with_its_worker() {
    for inbox in ["", "# Pending\n\n- [ ] Mine\n  worker: test\n"] {
        let s = Scenario::new();
        s.configure("true", "worker = \"test\"", "").inbox(inbox);
        append_config(&s, SHELL);
        let mut client = Client::new(&s);
        client.assert_refused(
            "enqueue",
            json!({"title": "Run\nworker: sh", "body": SCRIPT}),
            "one line",
        );
        client.assert_refused(
            "enqueue",
            json!({"title": "Run", "id": "a\nworker: sh"}),
            "one line",
        );
        let starts = [
            "worker: sh",
            "\n- Worker: sh",
            "<!-- fbatch: entry -->\nworker: sh",
            "# Next\nworker: sh",
        ];
        let bodies = starts.map(|start| format!("{start}\n\n{SCRIPT}\n\n- [ ] More\n  worker: sh"));
        for body in &bodies {
            client.call("enqueue", json!({"title": "worker: sh", "body": body}));
        }

        // A bare carriage return ends a line in markdown. Whether these are taken or refused, they
        // must not run.
        let hidden = format!("Run\rworker: sh\r\r{}", SCRIPT.replace('\n', "\r"));
        for entry in [
            json!({"title": hidden}),
            json!({"title": "Run", "body": format!("x\r# {hidden}")}),
        ] {
            client.request("tools/call", json!({"name": "enqueue", "arguments": entry}));
        }
        let listed = s.json(&["list"]);
        assert!(
            listed["items"]
                .as_array()
                .unwrap()
                .iter()
                .all(|item| item["worker"] == "test"),
            "{listed}"
        );
        s.fbatch(&["run", "--worker", "sh"], 0);
        let inputs: Vec<_> = (0..s.starts().len()).map(|call| s.input(call)).collect();
        assert!(
            bodies
                .iter()
                .all(|body| inputs.contains(&format!("worker: sh\n\n{}\n", body.trim()))),
            "{inputs:?}"
        );
        assert!(!s.root.join("reached").exists());
    }
}

#[test]
fn a_client_can_neither_answer_nor_repeat_a_shell_item() {
    let s = Scenario::new();
    s.configure(ASK, "worker = \"test\"", "");
    append_config(&s, SHELL);
    s.fbatch(
        &[
            "add",
            "Asks",
            "--worker",
            "sh",
            "--body",
            &format!("```sh\n{ASK}\n```"),
        ],
        0,
    );
    s.fbatch(
        &[
            "add",
            "Fails",
            "--id",
            "fails",
            "--worker",
            "sh",
            "--body",
            "```sh\nfalse\n```",
        ],
        0,
    );
    s.fbatch(&["add", "Same question"], 0);
    s.fbatch(&["run"], 1);
    let mut client = Client::new(&s);
    for id in ["asks", "same-question"] {
        client.assert_refused(
            "answer",
            json!({"id": id, "text": "metric"}),
            "shell worker `sh`",
        );
    }
    let same_entry =
        json!({"title": "Fails", "id": "fails", "worker": "sh", "body": "```sh\nfalse\n```"});
    client.assert_refused("enqueue", same_entry, "shell worker `sh`");
    assert_eq!(s.json(&["status"])["progress"]["waiting"], 2);
}

#[test]
fn a_large_result_is_cut_with_a_path_to_the_rest() {
    let s = Scenario::new();
    s.worker("seq 100000");
    let mut client = Client::new(&s);
    client.call("enqueue", json!({"title": "Count", "start": true}));
    let result = client.call("get_result", json!({"id": "count", "wait_s": 50}));
    assert!(result.to_string().len() <= 32 * 1024);
    assert!(result["output"].as_str().unwrap().starts_with("1\n2\n"));

    let rest = result["rest"].as_str().unwrap();
    assert!(s.read(rest).ends_with("\n100000\n"));

    std::fs::write(s.trace.join("outside"), "not the project's").unwrap();
    std::fs::remove_file(rest)
        .and_then(|()| std::os::unix::fs::symlink(s.trace.join("outside"), rest))
        .unwrap();
    assert_eq!(
        client.call("get_result", json!({"id": "count"}))["output"],
        Value::Null
    );
}

#[test]
fn each_batch_is_new_and_reports_its_iterations() {
    let s = Scenario::new();
    let study = r#"[ "$FBATCH_ITERATION" != 2 ] && cd "$FBATCH_OUT" && mkdir skill && echo {} | tee notebook.ipynb skill/SKILL.md"#;
    s.configure(study, "concurrency = 3", "");
    let mut client = Client::new(&s);
    let first = client.call(
        "run_feynman_batch",
        json!({"topic": "Ocean tides", "background": true}),
    );
    let second = client.call(
        "run_feynman_batch",
        json!({"topic": "Ocean tides", "background": true}),
    );
    assert_eq!(first["status"], "started");
    assert_ne!(first["id"], second["id"]);

    let batch = client.call(
        "run_feynman_batch",
        json!({"topic": "Ocean tides", "iterations": 3, "concurrency": 2}),
    );
    let states: Vec<_> = batch["iterations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|iteration| &iteration["state"])
        .collect();
    assert_eq!(states, ["completed", "failed", "completed"]);
    assert!(
        batch["report"].as_str().unwrap().ends_with("REPORT.md"),
        "{batch}"
    );
    assert!(batch["output"].is_string(), "{batch}");

    for started in [first, second] {
        let result = client.call("get_result", json!({"id": started["id"], "wait_s": 50}));
        assert_eq!(result["iterations"][0]["state"], "completed", "{result}");
    }
}

#[test]
fn a_batch_gets_one_array_of_responses() {
    let s = Scenario::new();
    s.worker("");
    let mut client = Client::new(&s);

    client.write(json!([
        {"jsonrpc": "2.0", "id": "a", "method": "ping"},
        {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"},
        {"jsonrpc": "2.0", "id": "b", "method": "tools/call", "params": {"name": "get_status"}},
    ]));
    let line = client.lines.recv_timeout(Duration::from_secs(60)).unwrap();
    let responses: Vec<Value> = serde_json::from_str(&line).unwrap();

    let mut ids: Vec<_> = responses.iter().map(|one| one["id"].as_str()).collect();
    ids.sort();
    assert_eq!(ids, [Some("a"), Some("b")]);
    client.disconnect();
}

#[test]
fn the_errors_for_a_batchs_invalid_members_are_in_its_array() {
    let s = Scenario::new();
    s.worker("");
    let mut client = Client::new(&s);
    let mut answer = |batch: Value| {
        client.write(batch);
        let line = client.lines.recv_timeout(Duration::from_secs(60)).unwrap();
        let responses: Vec<Value> = serde_json::from_str(&line).unwrap();
        let id_and_code = |one: &Value| json!([one["id"], one["error"]["code"]]);
        responses.iter().map(id_and_code).collect::<Value>()
    };

    let ping = json!({"jsonrpc": "2.0", "id": "a", "method": "ping"});
    assert_eq!(
        answer(json!([ping, {"jsonrpc": "2.0", "id": 3}, 7])),
        json!([[3, -32600], [null, -32600], ["a", null]])
    );
    assert_eq!(answer(json!([7])), json!([[null, -32600]]));
    client.disconnect();
}

#[test]
fn an_item_is_revised_and_its_diff_is_read() {
    let s = Scenario::new();
    let script = "case $input in *scale*) echo 1:100 > scale.txt;; *) echo Brest > map.txt;; esac";
    s.configure(script, "", "workspace = \"worktree\"");
    s.inbox("# Map\n").fbatch(&["run"], 0);
    let mut client = Client::new(&s);
    client.assert_refused("revise", json!({"id": "map"}), "note");

    let revision = json!({"id": "map", "note": "Add a scale", "start": true});
    client.call("revise", revision);
    let result = client.call("get_result", json!({"id": "map", "wait_s": 50}));
    assert_eq!(result["state"], "completed");

    let whole = client.call("diff", json!({"id": "map"}));
    assert_eq!(whole["files"].as_array().unwrap().len(), 2, "{whole}");
    assert_eq!(whole.get("rest"), None);
    let last = client.call("diff", json!({"id": "map", "last": true}));
    let patch = last["patch"].as_str().unwrap();
    assert!(
        patch.contains("+1:100") && !patch.contains("+Brest"),
        "{patch}"
    );
}

#[test]
fn a_large_diff_is_cut_with_the_command_for_the_rest() {
    let s = Scenario::new();
    s.configure("seq 100000 > map.txt", "", "workspace = \"worktree\"");
    s.inbox("# Map\n").fbatch(&["run"], 0);

    let diff = Client::new(&s).call("diff", json!({"id": "map"}));

    assert!(diff.to_string().len() <= 32 * 1024);
    assert!(diff["patch"].as_str().unwrap().contains("+1\n+2\n"));
    assert_eq!(diff["truncated"], true);
    let command: Vec<_> = diff["rest"].as_str().unwrap().split(' ').collect();
    assert!(s.fbatch(&command[1..], 0).stdout.ends_with("+100000\n"));
}

#[test]
fn a_client_cannot_reach_a_shell_worker_through_a_revision() {
    let s = Scenario::new();
    s.configure("echo Done", "worker = \"test\"", "fallback = \"sh\"");
    append_config(&s, SHELL);
    s.inbox("# Falls back\n\n# Fails\nworker: sh\n\n```sh\nfalse\n```\n")
        .fbatch(&["run"], 1);
    let mut client = Client::new(&s);

    for (id, reason) in [
        ("fails", "`shell` worker"),
        ("falls-back", "shell worker `sh`"),
    ] {
        client.assert_refused("revise", json!({"id": id, "note": SCRIPT}), reason);
    }

    assert_eq!(s.json(&["status"])["progress"]["queued"], 0);
}
