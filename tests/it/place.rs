//! A project is itself wherever it is: moved, copied or deleted while it runs.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;

use crate::scenario::{Scenario, headings, until};
use crate::stand_in::has;

const IN_WORKTREE: &str = "workspace = \"worktree\"";

/// Renames the project's folder, and returns where it was.
fn move_project(s: &mut Scenario) -> PathBuf {
    let moved = s.base().join("moved");
    fs::rename(&s.root, &moved).unwrap();
    std::mem::replace(&mut s.root, moved)
}

fn copy(s: &Scenario, to: &PathBuf) {
    let copied = s.command("cp").arg("-a").arg(&s.root).arg(to).status();
    assert!(copied.unwrap().success());
}

fn is_alive(pid: i32) -> bool {
    fs::exists(format!("/proc/{pid}")).unwrap()
}

fn is_runner_suspended(s: &Scenario) -> bool {
    let lock = fs::read_dir(s.root.join(".fbatch/runners")).unwrap().next();
    let pid = lock.unwrap().unwrap().file_name().into_string().unwrap();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.contains("State:\tT")
}

#[test]
fn work_goes_on_in_a_moved_project_and_nothing_runs_twice() {
    let mut s = Scenario::new();
    s.worker("hold go; echo \"answer $FBATCH_TITLE\"");
    s.inbox(headings(&["One", "Two"]));
    let mut run = s.spawn(&["run", "-j1"]);
    until("the attempt", || s.starts().len() == 1);

    let old = move_project(&mut s);
    s.release("go");

    let done = run.wait();
    assert_eq!(done.status, Some(0), "{done:?}");
    has(&done.stderr, "the project has moved to");
    assert_eq!(s.started(), ["One", "Two"]);
    assert_eq!(s.completed(), ["One", "Two"]);
    assert_eq!(s.run_file("one/output.md"), "answer One\n");
    assert!(!s.summary().contains("died"));
    assert!(!old.exists());
}

#[test]
fn a_worktree_is_saved_and_checked_after_a_move_during_its_work_or_its_check() {
    for (worker, check) in [("touch $T/waits; hold go", ""), ("", "touch $T/waits")] {
        let mut s = Scenario::new();
        let check = s.program(
            "check",
            &format!("{check}\nuntil [ -e $T/go ]; do sleep 0.02; done; test -e \"$PWD/work.txt\""),
        );
        let settings = format!("{IN_WORKTREE}\ncheck = [{check:?}]");
        s.configure(&format!("{worker}\necho x > work.txt"), "", &settings);
        s.inbox(headings(&["One"]));
        let mut run = s.spawn(&["run"]);
        until("the attempt", || s.trace.join("waits").exists());

        let old = move_project(&mut s);
        fs::create_dir(&old).unwrap();
        s.release("go");

        let done = run.wait();
        assert_eq!(done.status, Some(0), "{done:?}");
        assert_eq!(s.started(), ["One"]);
        assert_eq!(s.completed(), ["One"]);
        assert_eq!(s.git(&["show", "fbatch/one:work.txt"]), "x\n");
        assert_eq!(fs::read_dir(&old).unwrap().count(), 0);
    }
}

#[test]
fn files_that_a_worker_writes_at_the_old_place_are_named() {
    let mut s = Scenario::new();
    s.worker("hold go; mkdir -p $FBATCH_OUT; echo x > $FBATCH_OUT/report.md");
    let mut run = s.inbox(headings(&["One"])).spawn(&["run"]);
    until("the attempt", || s.starts().len() == 1);

    let old = move_project(&mut s);
    s.release("go");

    assert_eq!(run.wait().status, Some(0));
    has(&s.summary(), "left its files at the old place");
    has(&s.summary(), old.to_str().unwrap());
}

#[test]
fn a_copy_at_the_old_place_is_not_written_to() {
    let mut s = Scenario::new();
    s.worker("hold go").inbox(headings(&["One"]));
    let mut run = s.spawn(&["run"]);
    until("the summary", || s.summary_or_empty().contains("Running"));

    let old = move_project(&mut s);
    copy(&s, &old);
    let ledger = fs::read(old.join(".fbatch/ledger.jsonl")).unwrap();
    s.release("go");

    assert_eq!(run.wait().status, Some(0));
    assert_eq!(s.completed(), ["One"]);
    assert_eq!(fs::read(old.join(".fbatch/ledger.jsonl")).unwrap(), ledger);
    assert!(!old.join("ideas/completed.md").exists());
}

#[test]
fn an_idle_watch_follows_its_project() {
    let mut s = Scenario::new();
    s.worker("").inbox(headings(&["One"]));
    let _watch = s.spawn(&["watch"]);
    until("the commit", || s.git(&["ls-files"]).contains("completed"));

    let old = move_project(&mut s);
    s.fbatch(&["add", "Two"], 0);

    until("the second item", || s.completed() == ["One", "Two"]);
    assert_eq!(s.started(), ["One", "Two"]);
    assert!(!old.exists());
}

#[test]
fn signals_still_stop_the_worker_after_a_move() {
    for signals in [&[Signal::TERM][..], &[Signal::INT, Signal::INT]] {
        let mut s = Scenario::new();
        s.worker("hold go").inbox(headings(&["One", "Two"]));
        let mut watch = s.spawn(&["watch", "-j1"]);
        until("the attempt", || s.starts().len() == 1);
        move_project(&mut s);
        until("the restart", || watch.stderr().contains("has moved to"));

        for signal in signals {
            let logged = watch.stderr().len();
            watch.signal(*signal);
            until("its effect", || {
                ["interrupted", "terminated"]
                    .iter()
                    .any(|word| watch.stderr()[logged..].contains(word))
            });
        }

        watch.wait();
        until("every process to end", || s.processes().is_empty());
        assert_eq!(s.started(), ["One"]);
        has(&s.pending(), "One");
    }
}

#[test]
fn a_stop_that_comes_before_the_runner_has_followed_a_move_is_obeyed() {
    let mut s = Scenario::new();
    s.worker("hold go").inbox(headings(&["One", "Two"]));
    let mut watch = s.spawn(&["watch", "-j1"]);
    until("the summary", || s.summary_or_empty().contains("Running"));
    watch.signal(Signal::TSTP);
    until("the suspension", || is_runner_suspended(&s));

    move_project(&mut s);
    s.fbatch(&["stop"], 0);
    watch.signal(Signal::CONT);
    until("the stop", || watch.stderr().contains("asked to stop"));
    s.release("go");

    watch.wait();
    assert_eq!(s.started(), ["One"]);
    assert_eq!(s.completed(), ["One"]);
}

#[test]
fn a_deleted_project_stays_deleted_and_its_worker_is_stopped() {
    let s = Scenario::new();
    s.worker("hold go").inbox(headings(&["One"]));
    let mut watch = s.spawn(&["watch"]);
    until("the attempt", || s.starts().len() == 1);

    until("the deletion", || fs::remove_dir_all(&s.root).is_ok());

    let done = watch.wait();
    assert_eq!(done.status, Some(1));
    has(&done.stderr, "has been deleted");
    until("every process to end", || s.processes().is_empty());
    assert!(!s.root.exists());
}

#[test]
fn no_command_in_a_copy_disturbs_the_original() {
    for settings in ["", IN_WORKTREE] {
        let s = Scenario::new();
        s.configure(
            "echo x > a.txt; touch $T/waits; hold go; echo y > b.txt",
            "",
            settings,
        );
        s.inbox(headings(&["One"]));
        let mut run = s.spawn(&["run"]);
        until("the attempt", || {
            s.trace.join("waits").exists() && s.summary_or_empty().contains("Running")
        });

        let commands: [&[&str]; 3] = [&["run"], &["stop", "--now"], &["cancel", "one"]];
        for command in commands {
            let path = s.base().join(command[0]);
            until("the copy", || {
                let copied = s.command("cp").arg("-aT").arg(&s.root).arg(&path).status();
                copied.unwrap().success()
            });
            let done = s.fbatch(&[&["-C", path.to_str().unwrap()], command].concat(), 0);
            assert!(!done.stderr.contains("power cut"), "{}", done.stderr);
            assert!(is_alive(s.starts()[0].pid), "{command:?}");
        }
        has(
            &s.read("../run/ideas/summary.md"),
            "this project was copied",
        );

        s.release("go");
        assert_eq!(run.wait().status, Some(0));
        assert_eq!(s.started(), ["One"]);
        assert_eq!(s.completed(), ["One"]);
        if settings == IN_WORKTREE {
            let files = s.git(&["diff", "--name-only", "main...fbatch/one"]);
            assert_eq!(files, "a.txt\nb.txt\n");
        }
    }
}

#[test]
fn items_wait_while_their_folder_or_their_log_cannot_be_made() {
    for folder in ["ideas/runs", ".fbatch/logs"] {
        let s = Scenario::new();
        s.worker("").inbox(headings(&["One"])).write(folder, "");

        has(&s.spawn(&["run"]).wait().stderr, folder);
        assert_eq!((s.starts().len(), s.failed().len()), (0, 0));

        fs::remove_file(s.root.join(folder)).unwrap();
        s.fbatch(&["run"], 0);
        assert_eq!(s.completed(), ["One"]);
    }
}

#[test]
fn a_shutdown_that_reaches_the_worker_first_leaves_the_item_queued() {
    let s = Scenario::new();
    // The helper sends the rest of the signals once the worker has been reaped.
    let script = r#"[ -e $T/again ] && exit
        trap '' TERM
        (while kill -0 $$; do sleep 0.02; done; touch $T/again; kill $PPID) &
        trap - TERM; kill $$"#;
    s.configure(script, "attempts = 1", "");

    s.inbox(headings(&["One"])).fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["One"]);
}

#[test]
fn commands_work_while_a_busy_runner_is_suspended() {
    let s = Scenario::new();
    let titles: Vec<String> = (0..300).map(|number| format!("Item {number}")).collect();
    s.worker("")
        .inbox(headings(&Vec::from_iter(titles.iter().map(String::as_str))));
    let watch = s.spawn(&["watch"]);
    until("the first attempt", || !s.starts().is_empty());

    for number in 0..10 {
        watch.signal(Signal::TSTP);
        until("the runner to stop", || is_runner_suspended(&s));
        s.fbatch(&["add", &format!("Added {number}")], 0);
        watch.signal(Signal::CONT);
    }
}

#[test]
fn a_command_says_when_it_waits_for_a_lock() {
    let s = Scenario::new();
    s.worker("").fbatch(&["add", "One"], 0);
    let lock = fs::File::open(s.root.join(".fbatch/records.lock")).unwrap();
    lock.lock().unwrap();

    let mut add = s.spawn(&["add", "Two"]);
    until("the warning", || add.stderr().contains("is suspended"));
    lock.unlock().unwrap();

    assert_eq!(add.wait().status, Some(0));
}
