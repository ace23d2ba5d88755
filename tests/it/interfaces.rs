//! What scripts rely on: `add --start`, `wait`, `show`, `events` and errors as JSON. Also what
//! installation needs.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::scenario::{Scenario, until};

pub const ASK: &str = r#"case $input in *metric*) ;; *)
    echo '{"questions": [{"question": "Which units?", "options": ["metric", "imperial"]}]}' > "$FBATCH_RESULT";; esac"#;

fn events(s: &Scenario, args: &[&str]) -> Vec<Value> {
    parse_events(&s.fbatch(&[&["events", "--json"], args].concat(), 0).stdout)
}

/// Parses the complete lines, since a follower may be halfway through one.
fn parse_events(lines: &str) -> Vec<Value> {
    lines
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// The item of each event of one type.
fn item_ids(events: &[Value], kind: &str) -> Vec<String> {
    events
        .iter()
        .filter(|event| event["type"] == kind)
        .map(|event| event["id"].as_str().unwrap().into())
        .collect()
}

fn wait(s: &Scenario, args: &[&str], status: i32) -> Value {
    serde_json::from_str(
        &s.fbatch(&[&["wait", "--json"], args].concat(), status)
            .stdout,
    )
    .unwrap()
}

/// `events --json -f`, writing to `$T/events`. The scenario ends it.
fn follow(s: &Scenario) -> Child {
    let out = fs::File::create(s.trace.join("events")).unwrap();
    s.command(env!("CARGO_BIN_EXE_fbatch"))
        .args(["events", "--json", "-f"])
        .stdout(out)
        .spawn()
        .unwrap()
}

fn run_one(s: &Scenario, id: &str) {
    s.fbatch(&["add", id, "--id", id], 0);
    s.fbatch(&["run"], 0);
}

#[test]
fn work_is_handed_over_and_collected() {
    let s = Scenario::new();
    s.worker(r#"hold go; echo 'the answer'; echo chart > "$FBATCH_OUT/chart.txt""#);
    let id = s.json(&["add", "Tides", "--body", "At Brest", "--start"])["id"]
        .as_str()
        .unwrap()
        .to_owned();
    until("the worker", || s.started() == ["Tides"]);
    let early = wait(&s, &[&id, "--timeout", "100ms"], 124);
    assert_eq!(early["state"], "running");
    assert_eq!(early["timed_out"], true);

    let mut follower = s.spawn(&["events", "--json", "-f", &id]);
    s.release("go");
    let mut item = wait(&s, &[&id], 0);
    assert_eq!(
        s.completed(),
        ["Tides"],
        "the archive is written before `wait` returns"
    );
    assert_eq!(
        item.as_object_mut().unwrap().remove("timed_out"),
        Some(json!(false))
    );
    assert_eq!(item, s.json(&["show", &id]));
    assert_eq!(item["state"], "completed");
    assert_eq!(item["result"], "the answer");
    assert_eq!(s.read(item["report"].as_str().unwrap()), "the answer\n");
    assert_eq!(
        s.read(item["artifacts"][0]["path"].as_str().unwrap()),
        "chart\n"
    );

    let seen = parse_events(&follower.wait().stdout);
    let types: Vec<_> = seen.iter().map(|event| &event["type"]).collect();
    assert_eq!(
        types,
        ["queued", "attempt_started", "attempt_ended", "finished"]
    );
    assert!(
        seen.iter()
            .all(|event| event["id"] == *id && event["title"] == "Tides")
    );
    assert_eq!(seen[2]["outcome"], "succeeded");
    assert_eq!(seen[2]["attempt"], 1);
    assert_eq!(seen[3]["state"], item["state"]);
}

#[test]
fn wait_reports_failure_and_never_hangs_on_what_needs_the_user() {
    let s = Scenario::new();
    s.worker(&format!(
        "case $FBATCH_TITLE in Bad) exit 4;; Asks) {ASK};; esac"
    ));
    s.inbox(
        "- [ ] Bad\n  id: bad\n- [ ] Blocked\n  after: bad\n- [ ] Asks\n  id: asks\n\
         - [ ] Second\n  id: second\n  after: asks\n- [ ] Third\n  after: second\n",
    );
    let _watch = s.spawn(&["watch"]);
    until("the runner", || !s.started().is_empty());
    assert!(
        wait(&s, &["bad"], 1)["reason"]
            .as_str()
            .unwrap()
            .contains("exit status 4")
    );
    assert_eq!(wait(&s, &["blocked"], 3)["state"], "blocked");
    assert_eq!(
        wait(&s, &["asks"], 3)["questions"][0]["question"],
        "Which units?"
    );
    assert_eq!(
        wait(&s, &["third"], 3)["reason"],
        "comes after asks: waits for your answer"
    );

    s.fbatch(&["pause"], 0);
    s.fbatch(&["answer", "asks", "--option", "1"], 0);
    assert_eq!(wait(&s, &["asks"], 3)["reason"], "the queue is paused");

    s.fbatch(&["resume"], 0);
    wait(&s, &["third"], 0);
    assert_eq!(item_ids(&events(&s, &[]), "answered"), ["asks"]);

    s.fbatch(&["cancel", "blocked"], 0);
    assert_eq!(wait(&s, &["blocked"], 1)["state"], "cancelled");
}

#[test]
fn without_a_runner_wait_follows_running_work_and_gives_up_on_the_rest() {
    let s = Scenario::new();
    s.worker("hold go").inbox("- [ ] First\n- [ ] Second\n");
    let mut run = s.spawn(&["run"]);
    until("the worker", || s.started() == ["First"]);
    let mut first = s.spawn(&["wait", "first"]);
    let mut second = s.spawn(&["wait", "second"]);
    run.signal(Signal::KILL);
    run.wait();
    let second = second.wait();
    assert_eq!(second.status, Some(3), "{second:?}");
    assert!(
        second.stdout.contains("waits for `fbatch run`"),
        "{second:?}"
    );

    s.release("go");
    assert_eq!(first.wait().status, Some(0));
}

#[test]
fn events_resume_from_any_position_and_skip_what_they_do_not_know() {
    let s = Scenario::new();
    s.worker("true");
    assert!(events(&s, &[]).is_empty());
    assert!(!s.root.join(".fbatch").exists());

    run_one(&s, "one");
    run_one(&s, "two");

    // Nothing can run once the ledger has a newer record, so it is put between the two afterwards.
    let newer = r#"{"at":"2030-01-01T00:00:00Z","event":{"of_a_newer_version":{}}}"#;
    let mut ledger = s.read(".fbatch/ledger.jsonl");
    let second_queued = ledger.rfind(r#"{"queued":"#).unwrap();
    let line_start = ledger[..second_queued].rfind('\n').unwrap() + 1;
    ledger.insert_str(line_start, &format!("{newer}\n"));
    s.write(".fbatch/ledger.jsonl", ledger);

    let all = events(&s, &[]);
    assert_eq!(item_ids(&all, "finished"), ["one", "two"]);

    for (index, event) in all.iter().enumerate() {
        assert!(
            event
                .as_object()
                .unwrap()
                .values()
                .all(|field| !field.is_object() && !field.is_array())
        );
        assert_eq!(
            events(&s, &["--after", event["position"].as_str().unwrap()]),
            all[index + 1..]
        );
    }
    assert_eq!(events(&s, &["two"]), all[all.len() - 4..]);
    assert!(
        s.fbatch(&["events"], 0)
            .stdout
            .ends_with("two “two” completed\n")
    );
}

#[test]
fn an_iteration_has_failed_only_once_it_has_no_attempts_left() {
    let s = Scenario::new();
    s.worker(r#"echo draft > "$FBATCH_OUT/draft.md"; [ "$FBATCH_ITERATION" != 10 ]"#);
    s.fbatch(
        &[
            "add",
            "Tides",
            "--iterations",
            "10",
            "--attempts",
            "2",
            "--start",
        ],
        0,
    );
    let item = wait(&s, &["tides"], 0);
    let states = |iteration: u32| -> Vec<Value> {
        let own_events = events(&s, &["tides"])
            .into_iter()
            .filter(|event| event["iteration"] == iteration);
        own_events
            .map(|event| event["iteration_state"].clone())
            .collect()
    };
    assert_eq!(states(1), ["running", "completed"]);
    assert_eq!(states(10), ["running", "queued", "running", "failed"]);

    let first = &item["iterations"][0];
    let last = &item["iterations"][9];
    let draft = format!("{}/iteration-1/draft.md", item["folder"].as_str().unwrap());
    assert_eq!(first["artifacts"], json!([{"path": draft, "bytes": 6}]));
    assert_eq!(last["state"], "failed");
    assert_eq!(last["reason"], "exit status 1");
    assert!(s.read(item["report"].as_str().unwrap()).contains("9 of 10"));
}

#[test]
fn a_follower_prints_each_event_once_whatever_becomes_of_the_ledger() {
    let s = Scenario::new();
    let ledger = ".fbatch/ledger.jsonl";
    s.worker("true");
    let mut follower = follow(&s);
    let expect = |ids: &[&str]| {
        let finished = || {
            item_ids(
                &parse_events(&s.read_or_empty(s.trace.join("events"))),
                "finished",
            )
        };
        until("the event", || {
            finished().last().map(String::as_str) == ids.last().copied()
        });
        assert_eq!(finished(), ids);
    };
    run_one(&s, "first");
    expect(&["first"]);

    // Put back as it was.
    s.write(".fbatch/copy", s.read(ledger));
    fs::remove_file(s.root.join(ledger)).unwrap();
    fs::rename(s.root.join(".fbatch/copy"), s.root.join(ledger)).unwrap();
    run_one(&s, "second");
    expect(&["first", "second"]);

    // Begun anew, and then joined by the old one.
    let old = s.read(ledger);
    fs::remove_dir_all(s.root.join(".fbatch")).unwrap();
    run_one(&s, "third");
    expect(&["first", "second", "third"]);

    let mut file = fs::OpenOptions::new()
        .append(true)
        .open(s.root.join(ledger))
        .unwrap();
    file.write_all(old.as_bytes()).unwrap();
    run_one(&s, "fourth");
    expect(&["first", "second", "third", "fourth"]);

    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_follower_ends_with_its_reader() {
    let s = Scenario::new();
    s.fbatch(&["add", "Tides"], 0);
    let mut command = s.command(env!("CARGO_BIN_EXE_fbatch"));
    let mut follower = command
        .args(["events", "-f"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(
        BufReader::new(follower.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap()
            .ends_with("queued")
    );

    until("the follower to end", || {
        follower.try_wait().unwrap().is_some()
    });
    assert!(follower.wait().unwrap().success());
}

#[test]
fn every_refusal_is_json_with_its_kind() {
    let s = Scenario::new();
    s.worker("true");
    run_one(&s, "done");
    let refused = |args: &[&str], kind: &str, status: i32, message: &str| {
        let done = s.fbatch(&[&["--json"], args].concat(), status);
        let error = &serde_json::from_str::<Value>(&done.stdout).unwrap()["error"];
        assert_eq!(error["kind"], kind, "{error}");
        assert_eq!(error["exit_status"], status, "{error}");
        assert!(
            error["message"].as_str().unwrap().contains(message),
            "{done:?}"
        );
        assert!(done.stderr.contains(message), "{done:?}");
    };
    refused(
        &["add", "Tides", "--iterations", "0"],
        "usage",
        2,
        "`iterations` cannot be `0`",
    );
    refused(
        &["add", "Tides", "--model", "large"],
        "usage",
        2,
        "unexpected argument '--model'",
    );
    refused(
        &["wait", "done", "--timeout", "soon"],
        "usage",
        2,
        "is not a duration",
    );
    refused(
        &["wait", "nothing"],
        "usage",
        2,
        "no item has the id `nothing`",
    );
    refused(
        &["events", "--after", "12"],
        "usage",
        2,
        "give the `position`",
    );
    refused(&["cancel", "done"], "refused", 1, "has finished already");

    s.write("fbatch.toml", "allow_shell = true\n");
    refused(&["status"], "config", 2, "move it under [mcp]");
}

#[test]
fn init_installs_the_skill_and_its_commands_exist() {
    let s = Scenario::new();
    s.worker("true").fbatch(&["init"], 0);
    assert!(!s.root.join(".claude").exists());

    s.write(".agents/skills/fbatch/SKILL.md", "mine")
        .fbatch(&["init", "--skill"], 0);
    let skill = s.read(".claude/skills/fbatch/SKILL.md");
    assert!(skill.starts_with("---\nname: fbatch\ndescription: "));
    assert_eq!(s.read(".agents/skills/fbatch/SKILL.md"), "mine");

    let help = [
        "add", "wait", "answer", "retry", "revise", "diff", "logs", "run",
    ]
    .map(|verb| s.fbatch(&[verb, "--help"], 0).stdout)
    .concat();
    let words = skill.split(|c: char| c.is_whitespace() || c == '`');
    for flag in
        words.filter(|word| word.starts_with("--") && !word.ends_with('-') && !word.contains('|'))
    {
        assert!(help.contains(flag), "{flag}");
    }
}

#[test]
fn completions_know_the_verbs_and_need_no_project() {
    let s = Scenario::outside_git();
    s.write("fbatch.toml", "broken");
    for shell in ["bash", "zsh", "fish"] {
        let script = s.fbatch(&["completions", shell], 0).stdout;
        assert!(script.contains("wait"), "{shell}");
        assert!(script.contains("iterations"), "{shell}");
    }
}

#[test]
fn a_service_restarts_the_runner_alone_and_keeps_odd_paths_whole() {
    let mut s = Scenario::outside_git();
    s.fbatch(&["service"], 2);
    s.write(
        "50% \"R&D\" $HOME/fbatch.toml",
        "[workers.a]\ncommand = [\"true\"]\n",
    );
    s.variables
        .push(("PATH".into(), "/my tools/100%:/a<b".into()));
    let file = |manager| {
        s.fbatch(&["-C", "50% \"R&D\" $HOME", "service", manager], 0)
            .stdout
    };
    let unit = file("systemd");
    let plist = file("launchd");
    let root = s.root.display();
    assert!(
        unit.contains(&format!(" -C \"{root}/50%% \\\"R&D\\\" $HOME\" watch\n")),
        "{unit}"
    );

    for line in [
        "Environment=\"PATH=/my tools/100%%:/a<b\"",
        "KillMode=process",
        "Restart=on-failure",
    ] {
        assert!(unit.lines().any(|found| found == line), "{unit}");
    }
    for part in [
        "R&amp;D",
        "/my tools/100%:/a&lt;b",
        "<key>AbandonProcessGroup</key><true/>",
    ] {
        assert!(plist.contains(part), "{plist}");
    }
}

#[test]
#[ignore = "needs unshare -rp"]
fn a_sandbox_that_ends_with_the_command_gets_no_runner_and_keeps_the_entry() {
    let s = Scenario::new();
    s.worker("");

    let added = s
        .command("/usr/bin/unshare")
        .args(["-rpf", "--mount-proc", env!("CARGO_BIN_EXE_fbatch")])
        .args(["add", "--start", "One"])
        .output()
        .unwrap();

    let stderr = String::from_utf8_lossy(&added.stderr);
    assert_eq!(added.status.code(), Some(1), "{stderr}");
    assert!(stderr.contains("no runner was started"), "{stderr}");
    assert!(s.pending().contains("One"));
}
