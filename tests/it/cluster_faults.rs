//! Something in the cluster breaks while jobs run, and every entry is still archived exactly once.

use rustix::process::Signal;

use crate::cluster_hub::{Hub, LONG_LEASE, RECORD_MACHINE, RUN_REMOTELY, Stream, is_alive, states};
use crate::scenario::{Scenario, Spawned, Start, headings, send, until};

const TITLES: [&str; 7] = ["A", "B", "C", "D", "E", "F", "G"];
const MACHINES: [&str; 3] = ["one", "two", "three"];

const SHORT_LEASE: &str = "4s";

struct BusyCluster<'a> {
    hub: Hub<'a>,
    machines: [Spawned; 3],
    runner: Spawned,
}

/// Returns when each machine is in the middle of a job, and three more wait on the server.
fn busy_cluster<'a>(s: &'a Scenario, lease: &str) -> BusyCluster<'a> {
    s.configure(
        &format!("{RECORD_MACHINE}hold go; echo \"$FBATCH_TITLE\""),
        "attempts = 5",
        "",
    );
    let hub = Hub::with_lease(s, lease);
    let machines = MACHINES.map(|name| hub.machine(name, &[]));
    let runner = s.inbox(headings(&TITLES)).spawn(RUN_REMOTELY);
    until("three jobs to run", || {
        hub.calls().len() >= 3 && running_count(s) == 3
    });
    until("three more to be published", || {
        hub.stored(Stream::Jobs) == 6
    });
    BusyCluster {
        hub,
        machines,
        runner,
    }
}

#[track_caller]
fn assert_all_done_once(s: &Scenario, runner: &mut Spawned) {
    let done = runner.wait();
    assert_eq!(done.status, Some(0), "{}", done.stderr);
    let mut archived = s.completed();
    archived.sort();
    assert_eq!(archived, TITLES);
    assert!(s.failed().is_empty());
    assert_eq!(s.pending().trim(), "");
    for title in TITLES {
        assert_eq!(
            s.run_file(&format!("{}/output.md", title.to_lowercase())),
            format!("{title}\n")
        );
    }
}

fn running_count(s: &Scenario) -> usize {
    states(s).iter().filter(|state| *state == "running").count()
}

/// The start of the first job on a machine.
fn first_start_on(s: &Scenario, hub: &Hub, machine: &str) -> Start {
    let calls = hub.calls();
    let call = calls.iter().find(|call| call.machine == machine).unwrap();

    let mut starts = s.starts().into_iter();
    starts.find(|start| start.title == call.title).unwrap()
}

#[test]
#[ignore = "needs nats-server"]
fn a_stop_in_a_copy_of_the_project_leaves_the_originals_jobs_alone() {
    let s = Scenario::new();
    let mut cluster = busy_cluster(&s, LONG_LEASE);
    let copy = s.base().join("copy");
    until("the copy", || {
        let copied = s.command("cp").arg("-aT").arg(&s.root).arg(&copy).status();
        copied.unwrap().success()
    });

    s.fbatch(&["-C", copy.to_str().unwrap(), "stop", "--now"], 0);
    s.release("go");

    assert_all_done_once(&s, &mut cluster.runner);
    assert_eq!(cluster.hub.calls().len(), TITLES.len());
}

#[test]
#[ignore = "needs nats-server"]
fn jobs_on_other_machines_are_collected_after_the_project_has_moved() {
    let s = Scenario::new();
    let moved = s.base().join("moved");
    let mut cluster = busy_cluster(&s, LONG_LEASE);

    std::fs::rename(&s.root, &moved).unwrap();
    s.release("go");

    assert_eq!(cluster.runner.wait().status, Some(0));
    assert_eq!(cluster.hub.calls().len(), TITLES.len());
    let archive = s.read(moved.join("ideas/completed.md"));
    assert_eq!(archive.matches("**Result:**").count(), TITLES.len());
    assert!(!s.root.exists());
}

#[test]
#[ignore = "needs nats-server"]
fn a_killed_machines_job_ends_there_and_is_done_elsewhere() {
    let s = Scenario::new();
    let BusyCluster {
        hub,
        machines,
        mut runner,
    } = busy_cluster(&s, SHORT_LEASE);
    let Start { title, pid, .. } = first_start_on(&s, &hub, "one");
    machines[0].signal(Signal::KILL);
    until("its worker to end", || !is_alive(pid));

    s.release("go");
    assert_all_done_once(&s, &mut runner);
    assert!(
        hub.calls()
            .iter()
            .any(|call| call.title == title && call.machine != "one")
    );
    assert!(s.summary().contains("interruption"), "{}", s.summary());

    let clone = hub.clone_for("one");
    assert_eq!(
        s.git(&["-C", &clone, "worktree", "list"]).lines().count(),
        2
    );

    let _again = hub.spawn_machine("one", &[]);
    until("what it left to be cleared", || {
        s.git(&["-C", &clone, "branch"]) == "* main\n"
    });
    assert_eq!(
        s.git(&["-C", &clone, "worktree", "list"]).lines().count(),
        1
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_frozen_machines_job_stops_by_itself_and_its_late_report_changes_nothing() {
    let s = Scenario::new();
    let BusyCluster {
        hub,
        machines,
        mut runner,
    } = busy_cluster(&s, SHORT_LEASE);
    let pid = first_start_on(&s, &hub, "one").pid;
    machines[0].signal(Signal::STOP);
    until("its worker to be stopped", || !is_alive(pid));

    s.release("go");
    assert_all_done_once(&s, &mut runner);

    let archive = s.read("ideas/completed.md");
    machines[0].signal(Signal::CONT);
    until("it to drop the job", || {
        machines[0].stderr().contains("dropped a job")
    });

    s.fbatch(RUN_REMOTELY, 0);
    assert_eq!(s.read("ideas/completed.md"), archive);
    until("the server to be empty", || hub.is_empty());
}

#[test]
#[ignore = "needs nats-server"]
fn results_made_while_the_coordinator_was_dead_are_collected_once_by_two_new_ones() {
    let s = Scenario::new();
    let BusyCluster {
        hub,
        mut runner,
        machines: _machines,
    } = busy_cluster(&s, LONG_LEASE);
    runner.signal(Signal::KILL);
    runner.wait();
    assert_eq!(running_count(&s), 3);

    s.release("go");
    until("the machines to finish what was published", || {
        hub.stored(Stream::Jobs) == 0
    });
    assert_eq!(s.started().len(), 6);
    assert!(s.completed().is_empty());

    let mut runners = [(); 2].map(|()| s.spawn(RUN_REMOTELY));
    assert_eq!(runners[0].wait().status, Some(0));
    assert_all_done_once(&s, &mut runners[1]);
    assert_eq!(s.started().len(), TITLES.len());
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_that_restarts_is_waited_for_and_nothing_runs_twice() {
    let s = Scenario::new();
    let BusyCluster {
        mut hub,
        mut runner,
        machines,
    } = busy_cluster(&s, LONG_LEASE);
    hub.kill();
    until("the runner to say so", || {
        runner.stderr().contains("Waiting for the cluster")
    });
    assert!(
        s.fbatch(&["status"], 0)
            .stdout
            .contains("Waiting for the cluster")
    );

    s.release("go");
    until("the jobs to end meanwhile", || {
        machines
            .iter()
            .all(|machine| machine.stderr().contains("succeeded"))
    });

    hub.start();
    assert_all_done_once(&s, &mut runner);
    assert_eq!(s.started().len(), TITLES.len());
    assert!(
        s.summary().contains("Waiting for the cluster"),
        "{}",
        s.summary()
    );
}

#[test]
#[ignore = "needs nats-server"]
fn an_outage_longer_than_the_lease_stops_the_jobs_and_they_run_again() {
    let s = Scenario::new();
    let BusyCluster {
        mut hub,
        mut runner,
        machines: _machines,
    } = busy_cluster(&s, SHORT_LEASE);
    hub.kill();
    until("every worker to be stopped", || {
        s.starts().iter().all(|start| !is_alive(start.pid))
    });

    s.release("go");
    hub.start();
    assert_all_done_once(&s, &mut runner);
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_that_has_lost_its_data_is_given_the_work_again_and_nothing_runs_twice() {
    let s = Scenario::new();
    let BusyCluster {
        mut hub,
        mut runner,
        machines: _machines,
    } = busy_cluster(&s, LONG_LEASE);
    hub.wipe();
    hub.start();
    until("the work to be published again", || {
        hub.stored(Stream::Records) == 6 && hub.stored(Stream::Jobs) == 3
    });

    s.release("go");
    assert_all_done_once(&s, &mut runner);
    assert_eq!(s.started().len(), TITLES.len());
}

#[test]
#[ignore = "needs nats-server"]
fn a_wipe_that_takes_stored_results_with_it_has_them_made_again() {
    let s = Scenario::new();
    let BusyCluster {
        mut hub,
        mut runner,
        machines: _machines,
    } = busy_cluster(&s, SHORT_LEASE);
    runner.signal(Signal::KILL);
    runner.wait();
    s.release("go");
    until("the machines to finish what was published", || {
        hub.stored(Stream::Jobs) == 0
    });

    hub.wipe();
    hub.start();
    assert_all_done_once(&s, &mut s.spawn(RUN_REMOTELY));
}

#[test]
#[ignore = "needs nats-server"]
fn jetstream_hands_a_job_on_with_no_coordinator_until_its_deliveries_are_used_up() {
    let s = Scenario::new();
    s.worker(&format!("{RECORD_MACHINE}hold go"));
    let hub = Hub::with_lease(&s, SHORT_LEASE);
    let names = ["one", "two", "three", "four"];
    let machines = names.map(|name| hub.machine(name, &[]));

    let runner = s.inbox(headings(&["Poison"])).spawn(RUN_REMOTELY);
    until("it to start", || !hub.calls().is_empty());

    runner.signal(Signal::KILL);
    until("the job to be given up", || {
        let calls = hub.calls();
        for (name, machine) in names.iter().zip(&machines) {
            if calls.iter().any(|call| call.machine == *name) {
                machine.signal(Signal::KILL);
            }
        }
        hub.stored(Stream::Jobs) == 0
    });

    s.fbatch(RUN_REMOTELY, 1);
    assert_eq!(s.failed(), ["Poison"]);
    assert!(hub.calls().len() <= 3);
    assert!(
        s.summary().contains("interrupted 3 times"),
        "{}",
        s.summary()
    );
}

#[test]
#[ignore = "needs nats-server"]
fn the_first_stored_result_wins_even_from_a_machine_that_was_given_up() {
    let s = Scenario::new();
    s.worker(&format!("{RECORD_MACHINE}hold $here; echo $here"));
    let hub = Hub::with_lease(&s, "12s");
    let slow = hub.machine("slow", &[]);

    let mut runner = s.inbox(headings(&["Race"])).spawn(&["watch", "-j", "0"]);
    until("it to run", || {
        hub.calls().len() == 1 && states(&s) == ["running"]
    });

    // With no coordinator, only JetStream can hand the job on.
    runner.signal(Signal::KILL);
    runner.wait();
    slow.signal(Signal::STOP);
    s.release("slow");
    let _second = hub.machine("second", &[]);
    until("the other machine to begin", || hub.calls().len() == 2);

    slow.signal(Signal::CONT);
    until("the other machine to be stopped", || {
        !is_alive(s.starts()[1].pid)
    });

    s.fbatch(RUN_REMOTELY, 0);
    assert_eq!(s.completed().len(), 1);
    assert_eq!(s.run_file("race/output.md"), "slow\n");
    assert!(s.summary().contains("on slow"), "{}", s.summary());
}

#[test]
#[ignore = "needs nats-server"]
fn a_lost_shell_job_is_not_repeated_and_no_other_machine_is_needed_to_notice() {
    let s = Scenario::new();
    s.configure("", "", "kind = \"shell\"");
    let hub = Hub::with_lease(&s, SHORT_LEASE);
    let machine = hub.machine("one", &["--allow-shell"]);
    let pid = s.trace.join("pid");

    s.inbox(format!(
        "# Script\n\n```sh\necho $$ >> {}\nsleep 600\n```\n",
        pid.display()
    ));
    let mut runner = s.spawn(RUN_REMOTELY);
    until("it to start", || s.read_or_empty(&pid).ends_with('\n'));

    machine.signal(Signal::KILL);
    assert_eq!(runner.wait().status, Some(1));
    assert!(
        s.summary().contains("not repeated unasked"),
        "{}",
        s.summary()
    );
    until("the script to end", || {
        !is_alive(s.read_or_empty(&pid).trim().parse().unwrap())
    });
}

/// Runs a new item with a runner that crashes at `point`, and then with one that does not.
///
/// Returns what the first runner printed, or `None` if it never got to that point.
#[cfg(debug_assertions)]
fn crash_and_recover(s: &Scenario, point: &str) -> Option<String> {
    let number = s.completed().len() + 1;
    s.inbox(headings(&[&format!("Step {number}")]));

    let first = s
        .command(env!("CARGO_BIN_EXE_fbatch"))
        .args(RUN_REMOTELY)
        .env("FBATCH_CRASH_AT", point)
        .output()
        .unwrap();
    s.fbatch(RUN_REMOTELY, 0);

    assert_eq!(s.completed().len(), number);
    assert_eq!(s.started().len(), number);
    assert_eq!(
        s.git(&["show", &format!("fbatch/step-{number}:made.txt")]),
        "new\n"
    );

    (!first.status.success()).then(|| String::from_utf8_lossy(&first.stderr).into_owned())
}

#[test]
#[cfg(debug_assertions)]
#[ignore = "needs nats-server"]
fn a_coordinator_that_crashes_at_any_step_neither_loses_nor_repeats_the_work() {
    let s = Scenario::new();
    s.worker("echo new > made.txt");
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("one", &[]);

    // Threads pass their points in any order, so counting alone may step over these.
    for point in [
        "remote claim written",
        "job record created",
        "remote attempt recorded",
    ] {
        let stderr = crash_and_recover(&s, point).expect("the runner crashes");
        assert!(stderr.contains(&format!("crash point: {point}")));
        until("the server to be empty", || {
            hub.stored(Stream::Records) + hub.stored(Stream::Archives) == 0
        });
    }

    for number in 1.. {
        let stderr = crash_and_recover(&s, &number.to_string());
        if stderr.is_none_or(|stderr| stderr.contains("crash point: taken out of the source")) {
            break;
        }
    }
    // Another thread's crash can cut an upload short, and those nameless pieces are left to expire.
    until("the records to go", || hub.stored(Stream::Records) == 0);
}

#[test]
#[ignore = "needs nats-server"]
fn when_an_attempts_own_process_is_killed_nothing_of_it_is_left() {
    let s = Scenario::new();
    s.worker("[ -e $T/again ] && exit; touch $T/again; sleep 600 & echo $PPID $! > $T/pids; wait");
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machine = hub.machine("one", &[]);

    let mut runner = s.inbox(headings(&["A"])).spawn(RUN_REMOTELY);
    until("it to start", || {
        s.read_or_empty(s.trace.join("pids")).ends_with('\n')
    });

    let pids: Vec<i32> = s
        .read(s.trace.join("pids"))
        .split_whitespace()
        .map(|pid| pid.parse().unwrap())
        .collect();
    send(pids[0], Signal::KILL);
    assert_eq!(runner.wait().status, Some(0));
    assert_eq!(s.started().len(), 2);
    assert!(!is_alive(pids[1]));
}

/// Has the only machine finish the only job while the server is down, and then get `signal`.
fn leave_result_in_outbox<'a>(s: &'a Scenario, lease: &str, signal: Signal) -> (Hub<'a>, Spawned) {
    s.worker("hold go; echo new > made.txt; echo paid");
    let mut hub = Hub::with_lease(s, lease);
    let mut machine = hub.machine("one", &[]);
    let runner = s.inbox(headings(&["Dear"])).spawn(RUN_REMOTELY);
    until("it to run", || {
        s.started().len() == 1 && states(s) == ["running"]
    });
    hub.kill();
    s.release("go");
    until("the job to end", || machine.stderr().contains("succeeded"));
    machine.signal(signal);
    machine.wait();
    (hub, runner)
}

#[track_caller]
fn assert_paid_once(s: &Scenario, hub: &Hub, runner: &mut Spawned) {
    let _again = hub.spawn_machine("one", &[]);
    let done = runner.wait();
    assert_eq!(done.status, Some(0), "{}", done.stderr);
    assert_eq!(s.started().len(), 1, "{}", done.stderr);
    assert_eq!(s.run_file("dear/output.md"), "paid\n");
    assert_eq!(
        s.git(&["diff", "--name-only", "main...fbatch/dear"]),
        "made.txt\n"
    );
    let outbox = format!("{}/.fbatch/cluster/outbox", hub.clone_for("one"));
    until("the outbox to be empty", || {
        std::fs::read_dir(&outbox).unwrap().count() == 0
    });
}

#[test]
#[ignore = "needs nats-server"]
fn a_result_outlives_a_machine_that_is_stopped_or_killed_while_the_server_is_down() {
    for signal in [Signal::TERM, Signal::KILL] {
        let s = Scenario::new();
        let (mut hub, mut runner) = leave_result_in_outbox(&s, LONG_LEASE, signal);
        hub.start();
        assert_paid_once(&s, &hub, &mut runner);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_result_whose_claim_is_gone_answers_the_next_request_for_the_same_work() {
    let s = Scenario::new();
    let (mut hub, mut runner) = leave_result_in_outbox(&s, LONG_LEASE, Signal::TERM);
    runner.signal(Signal::KILL);
    runner.wait();
    // Without its claim the attempt counts as lost, as it would after two leases.
    std::fs::remove_dir_all(s.root.join(".fbatch/cluster/tickets")).unwrap();
    s.write("later.txt", "HEAD has moved on\n")
        .git(&["add", "later.txt"]);
    s.git(&["commit", "-qm", "Later"]);
    hub.wipe();
    hub.start();
    assert_paid_once(&s, &hub, &mut s.spawn(RUN_REMOTELY));
    assert!(s.summary().contains("interruption"), "{}", s.summary());
}
