//! Each notification is sent once, holds no secret, mentions nobody, and does no harm if it fails.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::Value;

use crate::morning::{ASKS, assert_has};
use crate::scenario::{Scenario, headings, until};

const SECRET: &str = "T0-s3cret-path";
/// In a mock's script: take the request, and never answer.
const NO_REPLY: &str = "";

/// A webhook on the loopback address.
struct MockWebhook {
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone, Debug)]
struct Request {
    first_line: String,
    body: Value,
}

impl MockWebhook {
    /// Gives the replies in `script`, and then 200. Each is a status with any headers, a blank line
    /// and a body.
    fn start(script: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self {
            url: format!("http://{}/{SECRET}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };

        let script: Vec<_> = script.iter().map(|&reply| reply.to_owned()).collect();
        let requests = Arc::clone(&mock.requests);
        std::thread::spawn(move || serve(&listener, &script, &requests));
        mock
    }

    fn request_count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    #[track_caller]
    fn only_request(&self) -> Request {
        let requests = self.requests.lock().unwrap();
        assert_eq!(requests.len(), 1, "{requests:?}");
        requests[0].clone()
    }
}

fn serve(listener: &TcpListener, script: &[String], requests: &Mutex<Vec<Request>>) {
    let mut unanswered = Vec::new();

    for (number, stream) in listener.incoming().enumerate() {
        let mut stream = stream.unwrap();
        let request = read_request(BufReader::new(&stream));
        requests.lock().unwrap().push(request);

        let reply = script.get(number).map_or("200 OK\n\nok", String::as_str);
        let Some((status, body)) = reply.split_once("\n\n") else {
            unanswered.push(stream);
            continue;
        };
        let length = body.len();
        let response = format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        stream.write_all(response.as_bytes()).unwrap();
    }
}

fn read_request(mut reader: impl BufRead) -> Request {
    let lines = reader.by_ref().lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();

    let length = head.iter().find_map(|line| {
        line.to_lowercase()
            .strip_prefix("content-length: ")?
            .parse()
            .ok()
    });
    let mut body = vec![0; length.unwrap()];
    reader.read_exact(&mut body).unwrap();

    Request {
        first_line: head[0].clone(),
        body: serde_json::from_slice(&body).unwrap(),
    }
}

/// Adds a `[notify]` table whose address is `url`.
fn add_webhook(s: &mut Scenario, name: &str, url: &str, keys: &str) {
    let variable = format!("{}_WEBHOOK", name.to_uppercase());
    s.write(
        "fbatch.toml",
        format!(
            "{}\n[notify.{name}]\nurl_env = \"{variable}\"\n{keys}\n",
            s.read("fbatch.toml")
        ),
    );
    s.variables.push((variable, url.to_owned()));
}

/// Adds a `[notify]` table that runs `script`.
fn add_command(s: &Scenario, name: &str, script: &str, keys: &str) {
    let program = s.program(name, script);
    s.write(
        "fbatch.toml",
        format!(
            "{}\n[notify.{name}]\ncommand = [{program:?}]\n{keys}\n",
            s.read("fbatch.toml")
        ),
    );
}

/// A command that saves each message, for [`messages`].
const RECORD: &str = r#"cat >> "$T/messages""#;

fn messages(s: &Scenario) -> Vec<Value> {
    s.read_or_empty(s.trace.join("messages"))
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

fn events(s: &Scenario) -> Vec<String> {
    messages(s)
        .iter()
        .map(|message| message["event"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_command_is_notified_of_a_drain_once_and_after_the_summary_is_committed() {
    let s = Scenario::new();
    s.worker(r#"[ "$FBATCH_TITLE" = Good ] || { echo cold >&2; exit 1; }"#);
    add_command(
        &s,
        "log",
        &format!(r#"{RECORD}; git show HEAD:ideas/summary.md > "$T/page""#),
        "",
    );

    s.fbatch(&["run"], 0);
    s.inbox(headings(&["Good", "Bad"])).fbatch(&["run"], 1);
    s.fbatch(&["run"], 0);
    assert_eq!(events(&s), ["drained"]);

    let message = &messages(&s)[0];
    assert_eq!(message["progress"]["completed"], 1);
    assert_eq!(message["failures"][0], "Bad: exit status 1: cold");
    assert_eq!(
        s.root.join(message["run_folder"].as_str().unwrap()),
        s.runs()[0]
    );
    assert!(
        s.read(s.trace.join("page"))
            .starts_with("# 1 completed, 1 failed")
    );

    let manual = include_str!("../../docs/notifications.md");
    for key in message.as_object().unwrap().keys() {
        assert_has(manual, &[&format!("`{key}`")]);
    }
}

#[test]
fn a_question_is_sent_while_work_goes_on_and_once_among_runners_and_restarts() {
    let s = Scenario::new();
    s.worker(&format!(
        "{ASKS}\ncase $FBATCH_TITLE in Plain) hold go;; esac"
    ));
    add_command(&s, "log", RECORD, "");

    s.inbox(headings(&["Orders", "Plain"]));
    let mut runners = [s.spawn(&["watch"]), s.spawn(&["watch"])];
    until("the question, and both runners", || {
        !messages(&s).is_empty() && runners.iter().all(|one| one.stderr().contains("queued"))
    });
    assert_eq!(messages(&s)[0]["needs_you"][0], "Question: Which database?");

    s.release("go");
    until("the drain", || messages(&s).len() > 1);

    for runner in &mut runners {
        runner.signal(Signal::TERM);
        runner.wait();
    }
    s.fbatch(&["run"], 3);
    assert_eq!(events(&s), ["needs_you", "drained"]);
}

#[test]
fn a_stopped_run_has_not_drained() {
    let s = Scenario::new();
    s.worker("hold go").inbox(headings(&["Long"]));
    add_command(&s, "log", RECORD, "");

    let mut run = s.spawn(&["run"]);
    until("the start", || !s.started().is_empty());

    run.signal(Signal::TERM);
    run.wait();
    assert!(messages(&s).is_empty());
}

#[test]
fn the_morning_notification_is_sent_once() {
    let mut s = Scenario::new();
    s.worker("").inbox(headings(&["Night"])).fbatch(&["run"], 0);
    // A zone in which the next whole minute is two seconds away.
    let morning = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2);
    s.variables
        .push(("TZ".into(), format!("XXX+0:00:{}", morning.strftime("%S"))));
    add_command(
        &s,
        "log",
        RECORD,
        &format!("on = []\nat = \"{}\"", morning.strftime("%H:%M")),
    );

    let mut watch = s.spawn(&["watch"]);
    until("the morning", || !messages(&s).is_empty());
    assert!(jiff::Timestamp::now().as_second() >= morning.as_second());

    watch.signal(Signal::TERM);
    watch.wait();
    s.fbatch(&["run"], 0);
    assert_eq!(events(&s), ["morning"]);
}

#[test]
fn each_service_gets_its_own_form_within_its_limit_with_no_mention_and_no_secret() {
    let mut s = Scenario::new();
    let mocks = [(); 3].map(|()| MockWebhook::start(&[]));
    s.worker(r#"echo "$FBATCH_TITLE <!channel> <@U1> @everyone $SLACK_WEBHOOK $(yes '&😀*' | head -n 60 | tr -d '\n')" >&2; exit 1"#);

    for (kind, mock) in ["slack", "discord", "webhook"].into_iter().zip(&mocks) {
        add_webhook(&mut s, kind, &mock.url, &format!("kind = \"{kind}\""));
    }
    s.variables.push(("FBATCH_LOG".into(), "trace".into()));
    let log = s
        .inbox(
            (0..20)
                .map(|n| format!("- [ ] Item {n}\n"))
                .collect::<String>(),
        )
        .fbatch(&["run"], 1)
        .stderr;
    let [slack, discord, plain] = mocks.each_ref().map(MockWebhook::only_request);
    for (text, limit) in [
        (&slack.body["text"], 4000),
        (&discord.body["content"], 2000),
        (&plain.body["text"], usize::MAX),
    ] {
        let text = text.as_str().unwrap();
        assert_has(
            text,
            &[
                "20 failed",
                "Failed: Item 0",
                "masked SLACK",
                "See ideas/summary.md",
            ],
        );
        assert!(text.encode_utf16().count() <= limit, "{text}");
        for forbidden in ["<!channel", "<@U1", "@everyone", SECRET] {
            assert!(!text.contains(forbidden), "{text}");
        }
    }
    assert!(!slack.body["text"].as_str().unwrap().contains('<'));
    assert_eq!(
        discord.body["allowed_mentions"],
        serde_json::json!({"parse": []})
    );
    assert_eq!(
        discord.first_line,
        format!("POST /{SECRET}?wait=true HTTP/1.1")
    );
    assert_eq!(plain.body["event"], "drained");

    let found = s
        .command("grep")
        .args([
            "-rl",
            SECRET,
            "ideas",
            ".fbatch/ledger.jsonl",
            ".fbatch/notify",
        ])
        .output()
        .unwrap();
    assert_eq!(found.status.code(), Some(1), "{found:?}");
    assert!(!log.contains(SECRET));
}

#[test]
fn a_rate_limit_is_waited_out_and_a_long_one_is_left_to_a_later_runner() {
    let short = MockWebhook::start(&[
        "429 Slow\r\nRetry-After: 0\n\n",
        "429 Slow\r\nRetry-After: 900\n\n{\"retry_after\": 0.05}",
    ]);
    let mut s = Scenario::new();
    let long = MockWebhook::start(&["429 Slow\r\nRetry-After: 900\n\n"]);
    s.worker("").inbox(headings(&["One"]));
    add_webhook(&mut s, "short", &short.url, "kind = \"discord\"");
    add_webhook(&mut s, "long", &long.url, "kind = \"slack\"");
    assert_has(
        &s.fbatch(&["run"], 0).stderr,
        &["[notify.long] was not sent, and will be tried again"],
    );
    assert_eq!(short.request_count(), 3);
    assert_eq!(long.request_count(), 1);

    s.fbatch(&["run"], 0);
    s.fbatch(&["run"], 0);
    assert_eq!(short.request_count(), 3);
    assert_eq!(long.request_count(), 2);
}

#[test]
fn failures_are_warnings_that_hold_no_address_and_are_not_repeated() {
    let mut s = Scenario::new();
    s.worker("").inbox(headings(&["One"]));
    let elsewhere = MockWebhook::start(&[]);
    let redirect = format!("307 Moved\r\nLocation: {}\n\n", elsewhere.url);
    let scripts: [&[&str]; 4] = [
        &["404 No\n\nchannel_not_found"],
        &["400 Bad\n\nno /T0-s3cret-path here"],
        &[NO_REPLY],
        &[&redirect],
    ];
    let mocks = scripts.map(MockWebhook::start);

    for (name, mock) in ["gone", "quoting", "silent", "moved"]
        .into_iter()
        .zip(&mocks)
    {
        add_webhook(
            &mut s,
            name,
            &mock.url,
            &format!(
                "kind = \"slack\"\ntimeout = \"{}s\"",
                if name == "silent" { 3 } else { 30 }
            ),
        );
    }
    add_webhook(&mut s, "unset", "", "kind = \"slack\"");
    add_webhook(
        &mut s,
        "garbled",
        &format!("hooks example/{SECRET}"),
        "kind = \"slack\"",
    );
    add_command(
        &s,
        "failing",
        r#"echo "no route to $GONE_WEBHOOK" >&2; exit 3"#,
        "",
    );
    add_command(
        &s,
        "hanging",
        "sleep 600 & sleep 600",
        "timeout = \"200ms\"",
    );
    let log = s.fbatch(&["run"], 0).stderr;
    assert_has(
        &log,
        &[
            "404 (channel_not_found)",
            "answered 400;",
            "did not answer within",
            "answered 307",
        ],
    );
    assert_has(
        &log,
        &[
            "UNSET_WEBHOOK is not set",
            "GARBLED_WEBHOOK does not hold",
            "[masked GONE_WEBHOOK]",
            "of 200ms",
        ],
    );
    assert!(!log.contains(SECRET), "{log}");
    assert_eq!(s.completed(), ["One"], "{log}");

    s.fbatch(&["run"], 0);
    assert_eq!(mocks.each_ref().map(MockWebhook::request_count), [1; 4]);
    assert_eq!(elsewhere.request_count(), 0);
    until("the hanging command to be gone", || {
        s.processes().is_empty()
    });
}

#[test]
fn a_hanging_notification_holds_up_no_work_no_page_and_no_other_notification() {
    let s = Scenario::new();
    s.worker("");
    add_command(
        &s,
        "hanging",
        r#"touch "$T/hangs"; while [ ! -e "$T/go" ] && [ -d "$T" ]; do sleep 0.02; done"#,
        "timeout = \"1h\"",
    );
    add_command(&s, "log", RECORD, "");

    let _watch = s.spawn(&["watch"]);
    s.fbatch(&["add", "One"], 0);
    until("the first notification", || {
        s.trace.join("hangs").exists() && messages(&s).len() == 1
    });

    s.fbatch(&["add", "Two"], 0);
    until("the next page and notification", || {
        s.summary_or_empty().starts_with("# 2 completed") && messages(&s).len() == 2
    });
}

#[test]
fn a_runner_that_waits_for_its_last_notification_leaves_the_page_to_others() {
    let s = Scenario::new();
    s.worker("exit 1").inbox(headings(&["Brittle"]));
    add_command(
        &s,
        "hanging",
        r#"while [ ! -e "$T/go" ] && [ -d "$T" ]; do sleep 0.02; done"#,
        "timeout = \"1h\"",
    );

    let mut run = s.spawn(&["run"]);
    until("the runner to be done", || {
        s.summary_or_empty().contains("Retry")
            && s.root.join(".fbatch/runners").read_dir().unwrap().count() == 0
    });

    s.fbatch(&["retry", "brittle"], 0);
    assert_has(&s.summary(), &["Queued “Brittle” again"]);

    s.release("go");
    assert_eq!(run.wait().status, Some(1));
}

#[test]
fn a_table_that_cannot_work_is_refused_at_the_start() {
    let s = Scenario::new();
    let cases = [
        ("[notify]\nkind = \"slack\"", "[notify.NAME]"),
        ("[notify.a]\nkind = \"slack\"", "`url_env` is needed"),
        (
            "[notify.a]\nkind = \"slack\"\nurl = \"x\"",
            "an address is a secret",
        ),
        (
            "[notify.a]\nkind = \"slack\"\nurl_env = \"https://x\"",
            "must name an environment variable",
        ),
        (
            "[notify.a]\nkind = \"slack\"\nurl_env = \"SLACK\"",
            "must have WEBHOOK in its name",
        ),
        (
            "[notify.a]\nurl_env = \"A_WEBHOOK\"",
            "set kind = \"slack\"",
        ),
        (
            "[notify.a]\ncommand = [\"x\"]\non = [\"drain\"]",
            "did you mean \"drained\"?",
        ),
        (
            "[notify.a]\ncommand = [\"x\"]\non = []",
            "nothing is ever sent",
        ),
        (
            "[notify.a]\ncommand = [\"x\"]\nat = \"7\"",
            "not a time of day",
        ),
        (
            "[notify.a]\ncommand = [\"x\"]\ntimeout = \"0s\"",
            "above zero",
        ),
    ];

    for (table, fix) in cases {
        assert_has(
            &s.write("fbatch.toml", table).fbatch(&["list"], 2).stderr,
            &["fbatch.toml:", fix],
        );
    }
    for example in include_str!("../../docs/notifications.md")
        .split("```toml\n")
        .skip(1)
    {
        s.write("fbatch.toml", example.split_once("```").unwrap().0)
            .fbatch(&["list"], 0);
    }
}
