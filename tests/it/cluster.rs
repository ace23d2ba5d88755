//! Work on other machines is reported and controlled like work on this one.

use std::fs;

use rustix::process::Signal;

use crate::cluster_hub::{Hub, LONG_LEASE, RECORD_MACHINE, RUN_REMOTELY, Stream, is_alive, states};
use crate::scenario::{Scenario, headings, until};

/// What git says of a clone's files, branches and worktrees.
fn clone_state(s: &Scenario, clone: &str) -> [String; 4] {
    [
        s.git(&["-C", clone, "status", "--porcelain"]),
        s.git(&["-C", clone, "branch"]),
        s.git(&["-C", clone, "rev-parse", "HEAD"]),
        s.git(&["-C", clone, "worktree", "list"]),
    ]
}

#[test]
fn without_the_table_there_is_no_cluster() {
    let s = Scenario::new();
    s.worker("").inbox(headings(&["A"]));
    assert!(s.fbatch(RUN_REMOTELY, 2).stderr.contains("[cluster]"));
    assert!(s.fbatch(&["work"], 2).stderr.contains("[cluster]"));

    s.fbatch(&["run"], 0);
    assert!(!s.root.join(".fbatch/cluster").exists());
}

#[test]
#[ignore = "needs nats-server"]
fn a_revision_goes_on_with_the_branch_on_another_machine() {
    let s = Scenario::new();
    s.worker(r#"printf '%s\n' "$input" | tail -n 1 | tee -a work.txt"#);
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("builder", &[]);
    s.inbox("- [ ] One\n").fbatch(RUN_REMOTELY, 0);

    s.fbatch(&["revise", "one", "--note", "more"], 0);
    s.fbatch(RUN_REMOTELY, 0);

    assert_eq!(s.run_file("one/revision-1/output.md"), "more\n");
    assert!(s.run_file("one/output.md").starts_with("One\n"));
    s.fbatch(&["accept", "one"], 0);
    assert_eq!(s.read("work.txt"), "One\nmore\n");
}

#[test]
#[ignore = "needs nats-server"]
fn a_large_artifact_a_log_and_a_branch_arrive_and_leave_no_trace() {
    let s = Scenario::new();
    s.worker(
        r#"[ "$FBATCH_TITLE" = Look ] && exit
        cat later.txt; echo noise >&2; echo edited >> README.md
        mkdir "$FBATCH_OUT/deep"; head -c 50000000 /dev/urandom | tee "$T/big" > "$FBATCH_OUT/deep/big.bin""#,
    );
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("builder", &[]);
    let clone = hub.clone_for("builder");
    let before = clone_state(&s, &clone);
    s.write("later.txt", "newer than the clone\n").commit();

    s.inbox(headings(&["Build", "Look"]))
        .fbatch(RUN_REMOTELY, 0);

    let arrived = fs::read(s.runs()[0].join("build/deep/big.bin")).unwrap();
    assert_eq!(arrived.len(), 50_000_000);
    assert!(arrived == fs::read(s.trace.join("big")).unwrap());
    assert_eq!(s.run_file("build/output.md"), "newer than the clone\n");
    assert!(s.fbatch(&["logs", "build"], 0).stdout.contains("noise"));
    assert!(s.summary().contains("on builder"));
    assert!(s.fbatch(&["status"], 0).stdout.contains("on builder"));
    assert_eq!(s.json(&["status"])["items"][0]["machines"][0], "builder");
    assert_eq!(
        s.git(&["for-each-ref", "--format=%(refname)"]),
        "refs/heads/fbatch/build\nrefs/heads/main\n"
    );
    assert_eq!(s.read("README.md"), "A project.\n");

    s.tick("Accept", "");
    s.fbatch(RUN_REMOTELY, 0);
    assert_eq!(s.read("README.md"), "A project.\nedited\n");
    until("the clone to be as it was", || {
        clone_state(&s, &clone) == before
    });
    until("the server to be empty", || hub.is_empty());
}

#[test]
#[ignore = "needs nats-server"]
fn retries_questions_after_and_automatic_merges_work_across_machines() {
    let s = Scenario::new();
    let script = r#"case "$FBATCH_TITLE $FBATCH_ATTEMPT $input" in
        Second*) cat steps.txt > seen.txt ;;
        *"Answer: blue"*) echo three >> steps.txt ;;
        "First 1"*) echo one >> steps.txt; exit 1 ;;
        *) echo two >> steps.txt; echo '{"questions": [{"question": "Colour?", "options": ["blue"]}]}' > "$FBATCH_RESULT" ;;
    esac"#;
    s.configure(
        script,
        "attempts = 2",
        "workspace = \"worktree\"\ncheck = [\"true\"]\nmerge = \"auto\"",
    );
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let mut first = hub.machine("one", &[]);

    s.inbox("# First\nid: first\n\nText.\n\n# Second\nafter: first\n\nText.\n")
        .fbatch(RUN_REMOTELY, 3);
    first.signal(Signal::INT);
    assert_eq!(first.wait().status, Some(0));

    let _second = hub.machine("two", &[]);
    s.tick("blue", "");
    s.fbatch(RUN_REMOTELY, 0);
    assert_eq!(s.completed().len(), 2);
    assert_eq!(s.read("seen.txt"), "one\ntwo\nthree\n");
}

#[test]
#[ignore = "needs nats-server"]
fn an_uncommitted_design_reaches_the_machine_and_is_no_part_of_the_branch() {
    let s = Scenario::new();
    s.worker("cp designs/plan.md copy.md");
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("one", &[]);
    s.write(
        "designs/plan.md",
        "---\nnext_action: build it\n---\n# Plan\n",
    )
    .fbatch(RUN_REMOTELY, 0);
    assert_eq!(
        s.git(&["diff", "--name-only", "main...fbatch/plan"]),
        "copy.md\n"
    );
    assert!(s.git(&["show", "fbatch/plan:copy.md"]).contains("build it"));
}

#[test]
#[ignore = "needs nats-server"]
fn outside_git_a_machine_works_in_the_output_directory() {
    let s = Scenario::outside_git();
    s.worker("echo made > here.txt");
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let copy = s.base().join("one");
    fs::create_dir(&copy).unwrap();
    fs::copy(s.root.join("fbatch.toml"), copy.join("fbatch.toml")).unwrap();
    let _machine = hub.machine("one", &[]);

    s.inbox(headings(&["A"])).fbatch(RUN_REMOTELY, 0);
    assert_eq!(s.run_file("a/here.txt"), "made\n");
    assert!(!copy.join("here.txt").exists());
}

#[test]
#[ignore = "needs nats-server"]
fn a_waiting_job_is_queued_spends_no_time_and_can_be_withdrawn_and_no_more_are_sent() {
    let s = Scenario::new();
    s.worker("[ $FBATCH_TITLE = A ] && hold go; true");
    let hub = Hub::with_lease(&s, "6s");
    let _machine = hub.machine("one", &[]);

    let _runner = s.inbox(headings(&["A"])).spawn(&["watch", "-j", "0"]);
    until("the first to run", || states(&s) == ["running"]);

    for (title, timeout) in [("B", "1h"), ("C", "5s"), ("D", "1h")] {
        s.fbatch(&["add", title, "--timeout", timeout], 0);
    }
    until("one more to be published", || {
        hub.stored(Stream::Records) == 2 && hub.stored(Stream::Jobs) == 2
    });
    assert_eq!(states(&s), ["running", "queued", "queued", "queued"]);

    s.fbatch(&["cancel", "b"], 0);
    until("the next job to be published", || {
        hub.written(Stream::Jobs) >= 3
    });

    // The running job's record is rewritten by a heartbeat each second. Eight of them outlast both
    // its lease and the timeout of the job that waits.
    let writes = hub.written(Stream::Records);
    until("eight heartbeats", || {
        hub.written(Stream::Records) >= writes + 8
    });
    assert_eq!(hub.stored(Stream::Records), 2);

    s.release("go");
    until("the rest", || s.completed().len() == 3);
    assert_eq!(s.started(), ["A", "C", "D"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_free_slot_here_takes_back_what_no_machine_has_started() {
    let s = Scenario::new();
    s.worker(&format!("{RECORD_MACHINE}hold $here"));
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("one", &[]);

    let mut runner = s.inbox(headings(&["A", "B", "C"])).spawn(&["run"]);
    until("both to be busy, with one job waiting", || {
        hub.calls().len() == 2 && hub.stored(Stream::Jobs) == 2
    });

    s.release("project");
    until("the waiting job to be done here", || {
        s.completed().len() == 2
    });

    s.release("one");
    assert_eq!(runner.wait().status, Some(0));

    let calls = hub.calls();
    assert_eq!(calls.len(), 3);
    assert_eq!(calls[2].machine, "project");
    assert_eq!(calls[2].title, "C");
}

#[test]
#[ignore = "needs nats-server"]
fn local_slots_go_on_while_the_server_is_down() {
    let s = Scenario::new();
    s.worker("");
    Hub::with_lease(&s, LONG_LEASE).kill();

    let done = s.inbox(headings(&["A", "B"])).fbatch(&["run"], 0);
    assert!(done.stderr.contains("does not answer"), "{}", done.stderr);
    assert_eq!(s.completed().len(), 2, "{}", done.stderr);
}

#[test]
#[ignore = "needs nats-server"]
fn a_usage_limit_pauses_the_worker_on_that_machine_only() {
    let s = Scenario::new();
    let limit = r#"echo '{"retry_after_s": 3600}' > "$FBATCH_RESULT"; exit 75"#;
    s.worker(&format!(
        "{RECORD_MACHINE}[ -e $T/$here ] || {{ {limit}; }}"
    ));
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _limited = hub.machine("limited", &[]);

    let _runner = s.inbox(headings(&["A", "B"])).spawn(&["watch"]);
    until("both to be paused", || {
        let status = s.fbatch(&["status"], 0).stdout;
        status.contains("Worker test is paused until")
            && status.contains("Worker test is paused on limited until")
    });
    until("the summary to say so", || {
        s.summary_or_empty().contains("unavailable on limited")
    });

    s.release("fresh");
    let mut fresh = hub.machine("fresh", &[]);
    until("the other machine to do both", || s.completed().len() == 2);
    assert_eq!(hub.calls().len(), 4);

    fresh.signal(Signal::INT);
    fresh.wait();
    s.release("limited");
    s.fbatch(&["resume"], 0);
    until("the pause to end", || {
        !s.fbatch(&["status"], 0).stdout.contains("paused")
    });
}

#[test]
#[ignore = "needs nats-server"]
fn cancel_and_stop_now_reach_the_machine_with_or_without_a_runner() {
    let s = Scenario::new();
    s.worker("echo partial > work.txt; touch $T/$$; hold go");
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("one", &[]);

    s.inbox(headings(&["A", "B", "C"]));
    let cases = [
        ("a", ["cancel", "a"], None),
        ("b", ["cancel", "b"], Some(Signal::KILL)),
        ("c", ["stop", "--now"], None),
        ("c", ["stop", "--now"], Some(Signal::KILL)),
    ];

    for (number, (id, command, runner_signal)) in cases.into_iter().enumerate() {
        let mut runner = s.spawn(&["run", "-j", "0", id]);
        let pid = || s.starts().get(number).map(|start| start.pid);
        until("it to run", || {
            pid().is_some_and(|pid| s.trace.join(pid.to_string()).exists())
        });
        until("that to be known", || {
            states(&s).contains(&"running".to_owned())
        });
        if let Some(signal) = runner_signal {
            runner.signal(signal);
            runner.wait();
        }
        s.fbatch(&command, 0);
        runner.wait();
        assert!(!is_alive(pid().unwrap()), "{command:?}");
        assert_eq!(
            s.git(&["show", &format!("fbatch/{id}:work.txt")]),
            "partial\n"
        );
    }
    assert_eq!(states(&s), ["cancelled", "cancelled", "queued"]);
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_is_given_its_own_directory_and_is_stopped_when_its_entry_is_edited() {
    let s = Scenario::new();
    let script = r#"case "$input" in *"in $FBATCH_OUT."*) ;; *) exit 1 ;; esac
        case "$input" in *old*words*) hold go ;; esac
        echo '{"type":"result","subtype":"success","is_error":false,"result":"Done.","session_id":"s","total_cost_usd":0.5}'"#;
    s.configure(
        script,
        "budget_usd = 3",
        "kind = \"claude\"\nbilling = \"api\"",
    );
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("one", &[]);

    let _runner = s
        .inbox("# Task\n\nThe old words.\n")
        .spawn(&["watch", "-j", "0"]);
    until("it to run", || {
        s.starts().len() == 1 && states(&s) == ["running"]
    });

    s.inbox("# Task\n\nThe new text.\n");
    until("the new text to be done", || s.completed().len() == 1);
    assert!(!is_alive(s.starts()[0].pid));
    assert!(!s.input(1).contains(s.root.to_str().unwrap()));
    assert_eq!(s.json(&["status"])["cost_usd"], 0.5);
}

#[test]
#[ignore = "needs nats-server"]
fn the_budget_binds_work_on_other_machines() {
    let s = Scenario::new();
    let result = r#"{"type":"result","subtype":"success","is_error":false,"result":"Done.","total_cost_usd":1.0}"#;
    s.configure(
        &format!("echo '{result}'"),
        "budget_usd = 2",
        "kind = \"claude\"\nbilling = \"api\"",
    );
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("one", &["-j", "2"]);

    s.inbox(headings(&["A", "B", "C", "D"]))
        .fbatch(RUN_REMOTELY, 3);
    assert_eq!(s.started().len(), 2);
    assert_eq!(s.completed().len(), 2);
}

#[test]
#[ignore = "needs nats-server"]
fn nothing_waits_on_the_server_for_a_worker_that_bills_without_a_cap() {
    let s = Scenario::new();
    s.configure(
        r#"echo '{"cost_usd": 1}' > "$FBATCH_RESULT""#,
        "budget_usd = 3",
        "",
    );
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("one", &[]);

    s.inbox(headings(&["A", "B", "C", "D", "E"]))
        .fbatch(&["run", "-j", "0", "a"], 0);
    s.fbatch(RUN_REMOTELY, 3);
    assert_eq!(s.started().len(), 3);
    assert_eq!(s.completed().len(), 3);
}

#[test]
#[ignore = "needs nats-server"]
fn logs_says_where_an_attempt_runs_and_shows_its_log_when_it_arrives() {
    let s = Scenario::new();
    s.worker("echo early; hold go");
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("builder", &[]);

    let _runner = s.inbox(headings(&["Far"])).spawn(RUN_REMOTELY);
    until("it to run", || states(&s) == ["running"]);

    let stderr = s.fbatch(&["logs", "far"], 0).stderr;
    assert!(stderr.contains("running on builder"), "{stderr}");
    assert!(!stderr.contains("pruned"), "{stderr}");

    let mut follower = s.spawn(&["logs", "-f", "far"]);
    until("it to say where", || {
        follower.stderr().contains("running on builder")
    });

    s.release("go");
    let done = follower.wait();
    assert_eq!(done.stdout, "early\n");
    assert_eq!(done.stderr.matches("running on").count(), 1);
}

#[test]
#[ignore = "needs nats-server"]
fn doctor_checks_the_server_and_the_machines() {
    let s = Scenario::new();
    s.worker("");
    let mut hub = Hub::with_lease(&s, LONG_LEASE);
    assert!(
        s.fbatch(&["doctor"], 0)
            .stdout
            .contains("test: no machine offers it")
    );

    let _machine = hub.machine("builder", &["-j", "2"]);
    assert!(
        s.fbatch(&["doctor"], 0)
            .stdout
            .contains("test: offered by builder (2 slots)")
    );

    hub.kill();
    assert!(s.fbatch(&["doctor"], 1).stdout.contains("does not answer"));
}
