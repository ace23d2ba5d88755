//! The `openai` worker, against a scripted server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::scenario::{Scenario, headings, until};
use crate::stand_in::has;

const KEY: &str = "dummy-0123456789abcdef";

struct Request {
    /// The request line and the headers, in lower case.
    head: String,
    body: Value,
}

struct Response {
    /// The status, and any further headers.
    status: &'static str,
    body: Value,
}

fn read_request(stream: &TcpStream) -> Request {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head).unwrap() > "\r\n".len() {}
    let head = head.to_lowercase();

    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .unwrap();
    let body = serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
    Request { head, body }
}

/// Makes a project with one item, whose server gives each request the next of `responses`.
fn serve(responses: Vec<Response>) -> (Scenario, Receiver<Request>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();

    std::thread::spawn(move || {
        for (Response { status, body }, stream) in responses.into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            // A test that does not check the requests has dropped the receiver.
            let _ = sender.send(read_request(&stream));
            write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}"
            )
            .unwrap();
        }
    });

    let mut s = Scenario::new();
    // The name does not look like a secret's, so only the worker itself knows to hide the value.
    s.configure(
        "",
        "",
        &format!("kind = \"openai\"\nurl = \"{url}\"\nmodel = \"small\"\napi_key_env = \"ENTRY\""),
    );
    s.variables.push(("ENTRY".into(), KEY.into()));
    s.inbox(headings(&["One"]));
    (s, requests)
}

fn answer(text: &str, finish_reason: &str) -> Response {
    let choice = json!({"message": {"content": text}, "finish_reason": finish_reason});
    let usage = json!({"prompt_tokens": 30, "completion_tokens": 12});
    Response {
        status: "200 OK",
        body: json!({"choices": [choice], "usage": usage}),
    }
}

fn error(status: &'static str, message: &str) -> Response {
    Response {
        status,
        body: json!({"error": {"message": message}}),
    }
}

#[test]
fn the_answer_becomes_the_output_and_its_cost_is_unknown() {
    let (s, requests) = serve(vec![answer("Paris.", "stop")]);
    s.fbatch(&["run"], 0);

    let Request { head, body } = requests.try_recv().unwrap();
    has(&head, "post /v1/chat/completions ");
    has(&head, &format!("authorization: bearer {KEY}"));
    has(
        body["messages"][1]["content"].as_str().unwrap(),
        "About One.",
    );
    assert_eq!(body["model"], json!("small"));
    assert_eq!(s.run_file("one/output.md").trim(), "Paris.");
    has(&s.summary(), "42 tokens, cost unknown");
}

#[test]
fn a_placeholder_key_leaves_an_error_as_it_is() {
    let message = "This model's maximum context length is 8192 tokens.";
    let (mut s, _) = serve(vec![error("400 Bad Request", message)]);
    s.variables.push(("ENTRY".into(), "x".into()));

    s.fbatch(&["run"], 1);
    has(&s.summary(), "maximum context length");
}

#[test]
fn a_key_that_the_server_quotes_reaches_no_file() {
    let (s, _) = serve(vec![
        error("401 No", &format!("bad key {KEY}")),
        answer(&format!("You sent {KEY}"), "stop"),
    ]);
    let stderr = s.fbatch(&["run"], 3).stderr;
    has(&stderr, "bad key [masked KEY]");

    s.fbatch(&["run"], 0);
    has(&s.run_file("one/output.md"), "You sent [masked KEY]");
    assert_eq!(
        s.command("grep")
            .args(["-r", KEY, "."])
            .status()
            .unwrap()
            .code(),
        Some(1)
    );
}

#[test]
fn an_answer_that_is_cut_off_fails_and_is_kept() {
    let (s, _) = serve(vec![answer("The first ha", "length")]);
    s.fbatch(&["run"], 1);
    has(&s.run_file("one/output.md"), "The first ha");
}

#[test]
fn a_429_is_waited_out_and_costs_no_attempt() {
    let (s, _) = serve(vec![
        error("429 Slow\r\nRetry-After: 7200", "slow down"),
        answer("Done", "stop"),
    ]);
    let mut run = s.spawn(&["run"]);
    until("the pause", || {
        s.summary_or_empty().contains("paused until")
    });
    s.fbatch(&["resume"], 0);
    assert_eq!(run.wait().status, Some(0));
}

#[test]
fn the_limit_is_renamed_for_a_server_that_asks_for_it() {
    let (s, requests) = serve(vec![
        error("400 Bad", "use max_completion_tokens"),
        answer("Done", "stop"),
    ]);
    s.fbatch(&["run"], 0);

    let body = requests.try_iter().last().unwrap().body;
    assert_eq!(body["max_tokens"], Value::Null);
    assert_eq!(body["max_completion_tokens"], json!(4096));
}

#[test]
fn a_limit_that_the_servers_context_cannot_hold_is_dropped() {
    let too_large = "'max_tokens' or 'max_completion_tokens' is too large: 4096. This model's \
        maximum context length is 2048 tokens and your request has 149 input tokens";
    let (s, requests) = serve(vec![error("400 Bad", too_large), answer("Done", "stop")]);
    s.fbatch(&["run"], 0);

    let body = requests.try_iter().last().unwrap().body;
    assert_eq!(body["max_tokens"], Value::Null);
    assert_eq!(body["max_completion_tokens"], Value::Null);
}

#[test]
fn a_redirect_or_a_missing_key_needs_the_user_and_sends_the_item_nowhere() {
    let (mut s, requests) = serve(vec![
        error("307 Moved\r\nLocation: /elsewhere", "moved"),
        answer("Done", "stop"),
    ]);
    s.fbatch(&["run"], 3);
    has(&s.summary(), "HTTP 307");

    s.variables.clear();
    has(&s.fbatch(&["run"], 3).stderr, "ENTRY is not set");
    assert_eq!(requests.try_iter().count(), 1);
    assert_eq!(s.failed().len(), 0);
}
