//! A disk that is short, full or read-only, and the bounds on what fbatch keeps.

use std::fs;

use crate::identity::end_the_day;
use crate::scenario::{Scenario, headings, until};

/// Runs `test` where it may mount, in namespaces of its own. Says so and passes where the system has none to give.
fn with_mounts(name: &str, test: fn()) {
    use std::process::Command;
    if std::env::var_os("FBATCH_TEST_MOUNTS").is_some() {
        return test();
    }
    let folder = tempfile::tempdir().unwrap();
    let probe = Command::new("unshare")
        .args(["-rm", "mount", "-t", "tmpfs", "disk"])
        .arg(folder.path())
        .output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        return eprintln!("skipped {name}: `unshare -rm` cannot mount a tmpfs here");
    }
    let mut again = Command::new("unshare");
    again
        .arg("-rm")
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &format!("disk::{name}")]);
    let output = again.env("FBATCH_TEST_MOUNTS", "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{report}");
}

/// A project on a disk of 4 MiB.
struct Small(Scenario);

impl Small {
    fn new(script: &str, settings: &str) -> Self {
        let small = Self(Scenario::outside_git());
        small.mount(&["-t", "tmpfs", "-o", "size=4m", "disk"], "");
        small
            .0
            .configure(script, settings, "")
            .inbox(headings(&["One", "Two"]));
        small
    }

    fn mount(&self, arguments: &[&str], path: &str) {
        let mut mount = std::process::Command::new("mount");
        mount.args(arguments).arg(self.0.root.join(path));
        // A mount cannot turn read-only in the middle of a write.
        until("the mount", || mount.status().unwrap().success());
    }

    fn fill(&self) {
        let error = fs::write(self.0.root.join("ballast"), vec![1; 4 << 20]).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.root.join("ballast")).unwrap();
    }

    fn drained(&self) {
        until("the work to go on", || {
            self.0.completed().len() == 2 && self.0.pending().trim().is_empty()
        });
        assert_eq!([self.0.started(), self.0.completed()], [["One", "Two"]; 2]);
    }
}

impl Drop for Small {
    fn drop(&mut self) {
        let _ = std::process::Command::new("umount")
            .arg("-l")
            .arg(&self.0.root)
            .status();
    }
}

#[test]
fn no_work_starts_below_the_floor() {
    let s = Scenario::new();
    let done = s
        .configure("", "disk.min_free_mb = 999999999", "")
        .inbox(headings(&["One"]))
        .fbatch(&["run"], 3);
    assert!(done.stderr.contains("free some space"));
    assert!(s.summary().contains("disk.min_free_mb"));
    assert_eq!((s.starts().len(), s.pending()), (0, headings(&["One"])));
}

#[test]
fn a_disk_that_fills_up_costs_no_result_and_work_goes_on_when_there_is_room() {
    with_mounts(
        "a_disk_that_fills_up_costs_no_result_and_work_goes_on_when_there_is_room",
        || {
            let disk = Small::new(
                r#"hold go; seq 50000; touch "$T/over""#,
                "disk.min_free_mb = 1",
            );
            let s = &disk.0;
            let watch = disk.0.spawn(&["watch"]);
            until("a start", || s.starts().len() == 1);
            disk.fill();
            s.release("go");
            until("the message", || {
                s.trace.join("over").exists() && watch.stderr().contains("free some space")
            });
            assert_eq!(
                (s.pending(), s.starts().len()),
                (headings(&["One", "Two"]), 1)
            );
            disk.free();
            disk.drained();
            assert_eq!(s.run_file("one/output.md").lines().count(), 50_000);
        },
    );
}

#[test]
fn a_disk_that_is_full_from_the_start_truncates_nothing() {
    with_mounts(
        "a_disk_that_is_full_from_the_start_truncates_nothing",
        || {
            let disk = Small::new("", "disk.min_free_mb = 0");
            disk.fill();
            for command in [&["run"][..], &["add", "Three"]] {
                let done = disk.0.spawn(command).wait();
                assert!(done.status != Some(0), "{done:?}");
                assert!(done.stderr.contains("free some space"), "{done:?}");
                assert_eq!(
                    (disk.0.pending(), disk.0.starts().len()),
                    (headings(&["One", "Two"]), 0)
                );
            }
            let watch = disk.0.spawn(&["watch"]);
            until("the message", || watch.stderr().contains("free some space"));
            disk.free();
            disk.drained();
        },
    );
}

#[test]
fn a_disk_that_is_too_full_for_a_worktree_fails_no_item() {
    with_mounts(
        "a_disk_that_is_too_full_for_a_worktree_fails_no_item",
        || {
            let disk = Small::new("", "");
            let s = disk
                .0
                .configure("", "disk.min_free_mb = 0", "workspace = \"worktree\"");
            s.git(&["init", "-q", "--template="]);
            s.git(&["config", "user.name", "Test"]);
            s.git(&["config", "user.email", "test@example.com"]);
            s.write("large", vec![1; 1 << 20]).commit();
            let watch = s.write("ballast", vec![1; 2 << 20]).spawn(&["watch"]);
            until("the message", || watch.stderr().contains("free some space"));
            disk.free();
            // The pause may be recorded only now, and would last a minute.
            until("a start", || {
                s.fbatch(&["resume"], 0).status == Some(0) && !s.starts().is_empty()
            });
            disk.drained();
        },
    );
}

#[test]
fn a_read_only_disk_is_named_and_waited_out() {
    with_mounts("a_read_only_disk_is_named_and_waited_out", || {
        let disk = Small::new(r#"hold go; echo answer"#, "disk.min_free_mb = 0");
        let s = &disk.0;
        disk.mount(&["-o", "remount,ro"], "");
        assert!(
            s.fbatch(&["run"], 3)
                .stderr
                .contains("mount that disk for writing")
        );
        assert_eq!(
            (
                s.json(&["list"])["items"][1]["title"].as_str(),
                s.starts().len()
            ),
            (Some("Two"), 0)
        );
        disk.mount(&["-o", "remount,rw"], "");
        // A disk with files open for writing cannot be remounted, so from here on only the records are read-only.
        disk.mount(&["--bind", s.root.join("ideas").to_str().unwrap()], "ideas");
        let watch = s.spawn(&["watch"]);
        until("the summary", || {
            s.starts().len() == 1 && s.summary().contains("running")
        });
        disk.mount(&["-o", "remount,bind,ro"], "ideas");
        s.release("go");
        until("the message", || {
            watch.stderr().contains("mount that disk for writing")
        });
        disk.mount(&["-o", "remount,bind,rw"], "ideas");
        disk.drained();
        assert_eq!(s.run_file("one/output.md"), "answer\n");
    });
}

#[test]
fn a_flood_of_output_keeps_its_two_ends() {
    let s = Scenario::new();
    s.configure(
        "echo first; yes flood | head -c 5000000; echo last",
        "disk.max_log_mb = 1",
        "",
    );
    s.inbox(headings(&["One"])).fbatch(&["run"], 0);
    for text in [
        s.run_file("one/output.md"),
        s.fbatch(&["logs", "one"], 0).stdout,
    ] {
        assert!(text.len() <= 1 << 20, "{}", text.len());
        assert!(text.contains("first\n"), "{}", text.len());
        assert!(text.ends_with("last\n"), "{}", text.len());
        assert!(text.contains("the limit is disk.max_log_mb"));
    }
}

#[test]
fn old_logs_and_idle_worktrees_are_pruned_and_their_work_is_kept() {
    let s = Scenario::new();
    let script = r#"echo noise; [ "$FBATCH_TITLE" = Asker ] || exit 0; [ -e draft ] && exit 0
        echo half > draft; echo '{"questions": [{"question": "Which?", "options": ["Left"]}]}' > "$FBATCH_RESULT""#;
    s.configure(script, "", "workspace = \"worktree\"")
        .inbox(headings(&["One"]))
        .fbatch(&["run"], 0);
    end_the_day(&s);
    s.inbox(headings(&["Asker"])).fbatch(&["run"], 3);
    let count = |folder: &str| {
        fs::read_dir(s.root.join(".fbatch").join(folder))
            .unwrap()
            .count()
    };
    assert_eq!((count("logs"), count("worktrees")), (2, 1));
    s.configure(script, "disk.keep = \"1ms\"", "workspace = \"worktree\"")
        .fbatch(&["run"], 3);
    assert_eq!(
        (count("logs"), count("worktrees"), s.runs().len()),
        (1, 0, 2)
    );
    s.tick("Left", "");
    s.fbatch(&["run"], 0);
    assert_eq!(s.git(&["show", "fbatch/asker:draft"]), "half\n");
}

#[test]
fn an_oversized_artifact_stays_on_disk_uncommitted_and_listed() {
    let s = Scenario::new();
    s.configure(
        r#"cd "$FBATCH_OUT"; yes | head -c 2000000 > big.txt; echo > small.txt"#,
        "disk.max_artifact_mb = 1",
        "",
    );
    s.inbox(headings(&["One"])).fbatch(&["run"], 0);
    let files = s.git(&["ls-files"]);
    assert!(files.contains("small.txt"));
    assert!(!files.contains("big.txt"));
    assert!(s.run_file("one/big.txt").len() == 2_000_000);
    assert!(
        s.summary()
            .contains("big.txt) (1.9 MB, too large to commit)")
    );
}
