//! Who may talk to the server, and what a job may make a machine do.

use std::fs;

use rustix::process::Signal;

use crate::cluster_hub::{Hub, LONG_LEASE, RUN_REMOTELY};
use crate::scenario::{Scenario, headings, until};

const SECRET: &str = "open-sesame-1234";

/// Asserts that both a runner and a machine refuse to start, with this message.
#[track_caller]
fn assert_refused(s: &Scenario, message: &str) {
    for args in [RUN_REMOTELY, &["work"]] {
        let stderr = s.fbatch(args, 2).stderr;
        assert!(stderr.contains(message), "{stderr}");
        assert!(!stderr.contains(SECRET), "{stderr}");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_machine_runs_only_its_own_commands_and_no_script_without_consent() {
    let s = Scenario::new();
    s.configure(
        "echo the coordinator",
        "worker = \"test\"",
        "check = [\"false\"]",
    );
    s.write(
        "fbatch.toml",
        s.read("fbatch.toml") + "[workers.sh]\nkind = \"shell\"\n",
    );
    let hub = Hub::with_lease(&s, LONG_LEASE);

    let own = s
        .read("fbatch.toml")
        .replace("bin/worker", "bin/own")
        .replace("\"false\"", "\"true\"");
    fs::write(format!("{}/fbatch.toml", hub.clone_for("one")), own).unwrap();
    s.program("own", "echo the machine");
    let _one = hub.machine("one", &[]);
    let mut runner = s
        .inbox("# Script\nworker: sh\n\n```sh\necho ran\n```\n\n# Plain\n\nText.\n")
        .spawn(RUN_REMOTELY);
    until("the plain entry", || s.completed() == ["Plain"]);
    assert_eq!(s.run_file("plain/output.md"), "the machine\n");
    assert!(
        runner
            .stderr()
            .contains("waiting for a machine with the worker sh"),
        "{}",
        runner.stderr()
    );

    let _two = hub.machine("two", &["--allow-shell"]);
    assert_eq!(runner.wait().status, Some(0));
    assert_eq!(s.run_file("script/output.md"), "ran\n");
    assert!(runner.stderr().contains("with sh on two"));
}

#[test]
#[ignore = "needs nats-server"]
fn wrong_credentials_are_refused_and_right_ones_reach_no_log_and_no_worker() {
    let mut s = Scenario::new();
    let variables = [
        ("RIGHT", SECRET),
        ("WRONG", "guess"),
        ("FBATCH_LOG", "trace"),
    ];
    s.variables
        .extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    s.worker("echo \"[$RIGHT]\"");
    fs::write(s.base().join("home/token"), format!("{SECRET}\n")).unwrap();
    let mut hub = Hub::new(&s);
    hub.flags = ["--user", "night", "--pass", SECRET]
        .map(String::from)
        .into();
    hub.start();

    for (lines, message) in [
        ("", "refused the credentials"),
        (
            "user = \"night\"\npassword_env = \"WRONG\"",
            "refused the credentials",
        ),
        ("user = \"night\"\npassword_env = \"UNSET\"", "is not set"),
        (
            "user = \"night\"\npassword_file = \"missing\"",
            "cannot read missing",
        ),
        ("credentials_file = \"~/token\"", "neither a .creds file"),
    ] {
        hub.configure(lines);
        assert_refused(&s, message);
    }
    hub.configure("user = \"night\"\npassword_env = \"RIGHT\"");
    let mut machine = hub.machine("one", &[]);
    let mut stderr = s.inbox(headings(&["There"])).fbatch(RUN_REMOTELY, 0).stderr;
    machine.signal(Signal::TERM);
    stderr += &machine.wait().stderr;
    stderr += &s.inbox(headings(&["Here"])).fbatch(&["run"], 0).stderr;
    assert!(!stderr.contains(SECRET));
    assert_eq!(
        ["there", "here"].map(|item| s.run_file(&format!("{item}/output.md"))),
        ["[]\n"; 2]
    );

    hub.kill();
    hub.flags = ["--auth", SECRET].map(String::from).into();
    hub.start();
    assert_refused(&s, "refused the credentials");

    hub.configure("token_file = \"~/token\"");
    let _machine = hub.machine("two", &[]);
    s.inbox(headings(&["By token"])).fbatch(RUN_REMOTELY, 0);
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn tls_is_verified_in_both_directions_and_never_dropped() {
    let s = Scenario::new();
    s.worker("");
    let mut hub = Hub::new(&s);
    let home = s.base().join("home");

    let signed = format!(
        "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{}",
        hub.host
    );
    s.issue_certificate("ca", "");
    s.issue_certificate("other", "");
    s.issue_certificate("server", &signed);
    s.issue_certificate("client", &signed);
    let client = "cert_file = \"~/client.pem\"\nkey_file = \"~/client.key\"";

    hub.start();
    hub.configure("ca_file = \"~/ca.pem\"");
    assert_refused(&s, "TLS with the server");

    hub.kill();

    let files = [
        ("tlscert", "server.pem"),
        ("tlskey", "server.key"),
        ("tlscacert", "ca.pem"),
    ];
    hub.flags = files
        .iter()
        .map(|(flag, file)| format!("--{flag}={}", home.join(file).display()))
        .collect();
    hub.flags.push("--tlsverify".to_owned());
    hub.start();
    assert_refused(&s, "TLS with the server");

    hub.configure(&format!("ca_file = \"~/other.pem\"\n{client}"));
    assert_refused(&s, "TLS with the server");

    hub.configure(&format!("ca_file = \"~/ca.pem\"\n{client}"));
    let _machine = hub.machine("one", &[]);
    s.inbox(headings(&["A"])).fbatch(RUN_REMOTELY, 0);
    assert_eq!(s.completed(), ["A"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_with_small_messages_and_required_stream_sizes_carries_a_large_result() {
    let s = Scenario::new();
    s.worker("head -c 500000 /dev/zero > \"$FBATCH_OUT/large\"");
    let mut hub = Hub::new(&s);
    hub.use_server_config(
        "max_payload: 64KB
        accounts { A { jetstream { max_file: 64MB, max_bytes_required: true }, users: [{user: a}] } }
        no_auth_user: a",
    );
    hub.configure("");
    hub.start();

    let _machine = hub.spawn_machine("one", &[]);
    s.inbox(headings(&["A"])).fbatch(RUN_REMOTELY, 0);
    assert_eq!(s.run_file("a/large").len(), 500_000);
}
