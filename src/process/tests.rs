//! Tests with real processes. `ProcessScope::Descendants` would reap the children of other tests,
//! so it is covered by `tests/it/processes.rs`.

use std::fs;
use std::io::{self, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::*;
use crate::base::time::Period;
use crate::model::stored::ProcessId;
use crate::sys;

const SCOPES: [ProcessScope; 2] = [ProcessScope::Group, ProcessScope::Session];
const SMALL_OUTPUT: OutputLimits = OutputLimits {
    stdout_bytes: 16,
    stderr_bytes: 16,
};

fn shell(script: &str) -> ProcessSpec {
    let mut spec = ProcessSpec::new("sh");
    spec.args(["-c", script]);
    spec
}

fn printed_pid(output: &ProcessOutput) -> u32 {
    str::from_utf8(&output.stdout)
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

fn wait_until_gone(pid: u32) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while sys::process::start_time(pid).is_some() {
        assert!(Instant::now() < deadline, "process {pid} is still running");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_process_gets_its_input_directory_and_environment() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("file"), "b").unwrap();
    let mut spec = shell(r#"cat - file; printf "$KEPT$REMOVED" >&2; exit 3"#);
    spec.current_dir(dir.path())
        .stdin(Stdin::Bytes(b"a".to_vec()))
        .envs([("KEPT", "kept"), ("REMOVED", "removed")])
        .env_remove("REMOVED");

    for scope in SCOPES {
        let output = output(&spec, scope, SMALL_OUTPUT).unwrap();

        assert_eq!(output.stdout, b"ab");
        assert_eq!(output.stderr, b"kept");
        assert_eq!(output.exit.describe(), "exit status 3");
    }
}

#[test]
fn output_keeps_the_start_of_stdout_and_the_end_of_stderr() {
    let spec = shell("printf 123456; printf 123456 >&2");
    let limits = OutputLimits {
        stdout_bytes: 2,
        stderr_bytes: 3,
    };

    let output = output(&spec, ProcessScope::Group, limits).unwrap();

    assert_eq!(output.stdout, b"12");
    assert_eq!(output.stderr, b"456");
}

#[test]
fn a_timeout_kills_the_whole_group_even_if_part_of_it_ignores_sigterm() {
    let timeout = Period(Duration::from_secs(1));
    let mut spec = shell("(trap '' TERM; exec sleep 600) & echo $!; wait");
    spec.limits(ProcessLimits::new(timeout, Period(Duration::from_secs(30))));

    for scope in SCOPES {
        let output = output(&spec, scope, SMALL_OUTPUT).unwrap();

        assert_eq!(output.exit.kill_reason, Some(KillReason::Timeout(timeout)));
        assert_eq!(output.exit.code(), None);
        wait_until_gone(printed_pid(&output));
    }
}

#[test]
fn what_a_finished_process_leaves_running_is_neither_waited_for_nor_killed() {
    for scope in SCOPES {
        let output = output(&shell("sleep 600 & echo $!"), scope, SMALL_OUTPUT).unwrap();
        assert!(output.exit.is_success());

        let pid = printed_pid(&output);
        let start_time = sys::process::start_time(pid).expect("it is still running");
        terminate(&ProcessId { pid, start_time });
        wait_until_gone(pid);
    }
}

#[test]
fn a_fatal_signal_is_named() {
    let output = output(&shell("kill -KILL $$"), ProcessScope::Group, SMALL_OUTPUT).unwrap();

    assert_eq!(output.exit.describe(), "killed by SIGKILL");
}

#[test]
fn a_missing_program_is_told_apart_from_a_missing_input() {
    let dir = tempfile::tempdir().unwrap();
    let missing = dir.path().join("missing");

    let result = output(
        &ProcessSpec::new(&missing),
        ProcessScope::Group,
        SMALL_OUTPUT,
    );
    assert!(matches!(result, Err(RunError::Start(_))), "{result:?}");

    let mut spec = shell("true");
    spec.stdin(Stdin::File(missing));
    let result = output(&spec, ProcessScope::Group, SMALL_OUTPUT);
    assert!(matches!(result, Err(RunError::File(_))), "{result:?}");
}

#[test]
fn a_helper_is_spoken_to_through_pipes() {
    let mut helper = spawn_helper(shell("cat").stdin(Stdin::Pipe), Stdio::null()).unwrap();

    helper.stdin.take().unwrap().write_all(b"hello").unwrap();

    let reply = io::read_to_string(helper.stdout.take().unwrap()).unwrap();
    assert_eq!(reply, "hello");
    assert!(helper.wait().unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
fn an_id_does_not_match_a_later_process_with_the_same_pid() {
    let earlier = ProcessId {
        start_time: "00000000/1".to_owned(),
        ..own_id()
    };

    assert!(is_alive(&own_id()));
    assert!(!is_alive(&earlier));
}
