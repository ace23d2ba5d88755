//! A disk that is low on space, full or read-only, and the limits on what fbatch keeps.
//!
//! The tests that mount a filesystem need unprivileged user namespaces, which not every system
//! allows. Run them with `cargo test --test it disk:: -- --ignored`.

use std::process::Command;
use std::{env, fs, io, thread};

use rustix::process::Signal;

use crate::identity::end_the_day;
use crate::scenario::{Scenario, headings, until};

const IN_NAMESPACE_VARIABLE: &str = "FBATCH_TEST_MOUNTS";

/// Runs the calling test again in its own user and mount namespaces, where it calls `body`.
fn in_mount_namespace(body: fn()) {
    if env::var_os(IN_NAMESPACE_VARIABLE).is_some() {
        return body();
    }

    // The test harness names each thread after its test.
    let test = thread::current().name().unwrap().to_owned();
    let output = Command::new("unshare")
        .arg("-rm")
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--exact", &test])
        .env(IN_NAMESPACE_VARIABLE, "1")
        .output()
        .expect("unshare is installed");

    let report = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(report.contains(" 1 passed"), "{report}{errors}");
}

/// A project with the entries `One` and `Two`, on a disk of 4 MiB.
struct SmallDisk {
    scenario: Scenario,
}

impl SmallDisk {
    fn new(script: &str, settings: &str) -> Self {
        let disk = Self {
            scenario: Scenario::outside_git(),
        };
        disk.mount(&["-t", "tmpfs", "-o", "size=4m", "disk"], "");
        disk.scenario
            .configure(script, settings, "")
            .inbox(headings(&["One", "Two"]));
        disk
    }

    fn mount(&self, arguments: &[&str], path: &str) {
        let mut mount = Command::new("mount");
        mount.args(arguments).arg(self.scenario.root.join(path));
        // A mount cannot become read-only in the middle of a write.
        until("the mount", || mount.status().unwrap().success());
    }

    fn fill(&self) {
        let error = fs::write(self.scenario.root.join("filler"), vec![1; 4 << 20]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }

    fn free_space(&self) {
        fs::remove_file(self.scenario.root.join("filler")).unwrap();
    }

    fn wait_until_both_complete_once(&self) {
        let s = &self.scenario;
        until("the work to go on", || {
            s.completed().len() == 2 && s.pending().trim().is_empty()
        });
        // After a pause, another item goes first.
        let mut started = s.started();
        started.sort();
        assert_eq!(started, ["One", "Two"]);

        let mut completed = s.completed();
        completed.sort();
        assert_eq!(completed, ["One", "Two"]);
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        // If this fails, the mount still ends with its namespace.
        let _ = Command::new("umount")
            .arg("-l")
            .arg(&self.scenario.root)
            .status();
    }
}

#[test]
fn no_work_starts_below_the_minimum_free_space() {
    let s = Scenario::new();
    s.configure("", "disk.min_free_mb = 999999999", "")
        .inbox(headings(&["One"]));

    let done = s.fbatch(&["run"], 3);

    assert!(done.stderr.contains("free some space"));
    assert!(s.summary().contains("disk.min_free_mb"));
    assert_eq!(s.starts().len(), 0);
    assert_eq!(s.pending(), headings(&["One"]));
}

#[test]
#[ignore = "needs `unshare -rm`"]
fn a_disk_that_fills_up_costs_no_result_and_work_goes_on_when_there_is_space() {
    in_mount_namespace(|| {
        let disk = SmallDisk::new(
            r#"hold go; seq 50000; touch "$T/over""#,
            "disk.min_free_mb = 1",
        );
        let s = &disk.scenario;
        let watch = s.spawn(&["watch"]);
        until("a start", || s.starts().len() == 1);

        disk.fill();
        s.release("go");
        until("the worker to finish", || s.trace.join("over").exists());
        until("the message", || watch.stderr().contains("free some space"));
        assert_eq!(s.pending(), headings(&["One", "Two"]));
        assert_eq!(s.starts().len(), 1);

        disk.free_space();
        disk.wait_until_both_complete_once();
        assert_eq!(s.run_file("one/output.md").lines().count(), 50_000);
    });
}

#[test]
#[ignore = "needs `unshare -rm`"]
fn a_disk_that_is_full_at_a_stop_leaves_the_item_queued_with_its_work() {
    in_mount_namespace(|| {
        let disk = SmallDisk::new("", "");
        let s = &disk.scenario;
        let script = r#"[ -e "$T/go" ] || seq 5000 > work.txt; touch "$T/written"; hold go"#;
        s.configure(script, "disk.min_free_mb = 0", "workspace = \"worktree\"");
        s.git(&["init", "-q", "--template="]);
        s.git(&["config", "user.name", "Test"]);
        s.git(&["config", "user.email", "test@example.com"]);
        s.inbox(headings(&["One"])).commit();
        let mut watch = s.spawn(&["watch"]);
        until("the work", || s.trace.join("written").exists());

        disk.fill();
        s.release("go");
        until("the message", || {
            watch.stderr().contains("a result is held")
        });
        watch.signal(Signal::TERM);
        until("the stop", || watch.stderr().contains("terminated"));
        until("the attempt's end", || {
            s.read(".fbatch/ledger.jsonl").contains("\"ended\"")
        });
        disk.free_space();
        watch.wait();

        s.fbatch(&["run"], 0);
        assert_eq!(s.completed(), ["One"]);
        assert_eq!(
            s.git(&["show", "fbatch/one:work.txt"]).lines().count(),
            5000
        );
    });
}

#[test]
#[ignore = "needs `unshare -rm`"]
fn a_disk_that_is_full_from_the_start_truncates_nothing() {
    in_mount_namespace(|| {
        let disk = SmallDisk::new("", "disk.min_free_mb = 0");
        let s = &disk.scenario;
        disk.fill();

        for command in [&["run"][..], &["add", "Three"]] {
            let done = s.spawn(command).wait();
            assert_ne!(done.status, Some(0), "{done:?}");
            assert!(done.stderr.contains("free some space"), "{done:?}");
            assert_eq!(s.pending(), headings(&["One", "Two"]));
            assert_eq!(s.starts().len(), 0);
        }

        let watch = s.spawn(&["watch"]);
        until("the message", || watch.stderr().contains("free some space"));
        disk.free_space();
        disk.wait_until_both_complete_once();
    });
}

#[test]
#[ignore = "needs `unshare -rm`"]
fn a_disk_that_is_too_full_for_a_worktree_fails_no_item() {
    in_mount_namespace(|| {
        let disk = SmallDisk::new("", "");
        let s = &disk.scenario;
        s.configure("", "disk.min_free_mb = 0", "workspace = \"worktree\"");
        s.git(&["init", "-q", "--template="]);
        s.git(&["config", "user.name", "Test"]);
        s.git(&["config", "user.email", "test@example.com"]);
        s.write("large", vec![1; 1 << 20]).commit();
        s.write("filler", vec![1; 2 << 20]);

        let watch = s.spawn(&["watch"]);
        until("the message", || watch.stderr().contains("free some space"));

        disk.free_space();
        // The pause may be recorded only once there is space, and would last a minute.
        until("a start", || {
            s.fbatch(&["resume"], 0);
            !s.starts().is_empty()
        });
        disk.wait_until_both_complete_once();
    });
}

#[test]
#[ignore = "needs `unshare -rm`"]
fn a_read_only_disk_is_reported_and_waited_out() {
    in_mount_namespace(|| {
        let disk = SmallDisk::new("hold go; echo answer", "disk.min_free_mb = 0");
        let s = &disk.scenario;

        disk.mount(&["-o", "remount,ro"], "");
        let run = s.fbatch(&["run"], 3);
        assert!(run.stderr.contains("mount that disk for writing"));
        assert_eq!(s.json(&["list"])["items"][1]["title"], "Two");
        assert_eq!(s.starts().len(), 0);
        disk.mount(&["-o", "remount,rw"], "");

        // A disk with files open for writing cannot be remounted, so only `ideas` becomes
        // read-only.
        disk.mount(&["--bind", s.root.join("ideas").to_str().unwrap()], "ideas");
        let watch = s.spawn(&["watch"]);
        until("a start", || s.starts().len() == 1);
        until("the summary", || s.summary_or_empty().contains("running"));
        disk.mount(&["-o", "remount,bind,ro"], "ideas");
        s.release("go");
        until("the message", || {
            watch.stderr().contains("mount that disk for writing")
        });

        disk.mount(&["-o", "remount,bind,rw"], "ideas");
        disk.wait_until_both_complete_once();
        assert_eq!(s.run_file("one/output.md"), "answer\n");
    });
}

#[test]
fn output_over_the_limit_keeps_its_start_and_its_end() {
    let s = Scenario::new();
    s.configure(
        "echo first; yes flood | head -c 5000000; echo last",
        "disk.max_log_mb = 1",
        "",
    );

    s.inbox(headings(&["One"])).fbatch(&["run"], 0);

    let output = s.run_file("one/output.md");
    let log = s.fbatch(&["logs", "one"], 0).stdout;
    for text in [output, log] {
        assert!(text.len() <= 1 << 20, "{}", text.len());
        assert!(text.contains("first\n"));
        assert!(text.ends_with("last\n"));
        assert!(text.contains("the limit is disk.max_log_mb"));
    }
}

#[test]
fn old_logs_and_idle_worktrees_are_pruned_and_their_work_is_kept() {
    let s = Scenario::new();
    let script = r#"echo noise; [ "$FBATCH_TITLE" = Asker ] || exit 0; [ -e draft ] && exit 0
        echo half > draft; echo '{"questions": [{"question": "Which?", "options": ["Left"]}]}' > "$FBATCH_RESULT""#;
    let worker = "workspace = \"worktree\"";
    let count = |dir: &str| {
        fs::read_dir(s.root.join(".fbatch").join(dir))
            .unwrap()
            .count()
    };

    s.configure(script, "", worker);
    s.inbox(headings(&["One"])).fbatch(&["run"], 0);
    end_the_day(&s);
    s.inbox(headings(&["Asker"])).fbatch(&["run"], 3);
    assert_eq!(count("logs"), 2);
    assert!(s.root.join(".fbatch/worktrees/checkout-1").is_dir());

    s.configure(script, "disk.keep = \"1ms\"", worker)
        .fbatch(&["run"], 3);
    assert_eq!(count("logs"), 1);
    assert_eq!(count("worktrees"), 0);
    assert_eq!(s.runs().len(), 2);

    s.tick("Left", "");
    s.fbatch(&["run"], 0);
    assert_eq!(s.git(&["show", "fbatch/asker:draft"]), "half\n");
}

#[test]
fn an_oversized_artifact_stays_on_disk_uncommitted_and_listed() {
    let s = Scenario::new();
    let script = r#"cd "$FBATCH_OUT"; yes | head -c 2000000 > big.txt; echo > small.txt"#;
    s.configure(script, "disk.max_artifact_mb = 1", "");

    s.inbox(headings(&["One"])).fbatch(&["run"], 0);

    let committed = s.git(&["ls-files"]);
    assert!(committed.contains("small.txt"));
    assert!(!committed.contains("big.txt"));
    assert_eq!(s.run_file("one/big.txt").len(), 2_000_000);
    assert!(
        s.summary()
            .contains("big.txt) (1.9 MB, too large to commit)")
    );
}
