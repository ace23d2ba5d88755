//! `fbatch watch`: every kind of save, settling, and controlling a live runner.

use std::fs;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::process::Signal;

use crate::scenario::{Scenario, Spawned, headings, until};

/// Starts `fbatch watch`, and waits until it has read the files once.
fn watch(s: &Scenario) -> Spawned {
    let watch = s.spawn(&["watch"]);
    until("watch to start", || watch.stderr().contains(" queued"));

    watch
}

#[test]
fn watch_runs_what_is_written_and_what_is_ticked() {
    let s = Scenario::new();
    s.worker(r#"hold go; [ -e "$T/fixed" ]"#);
    let mut watch = s.spawn(&["watch"]);
    s.inbox("- [ ] Brittle\n");
    until("the item to run", || {
        s.json(&["status"])["progress"]["running"] == 1
    });

    s.release("go");
    until("its Retry box", || {
        s.summary_or_empty().contains("- [ ] Retry")
    });

    s.release("fixed");
    s.tick("Retry", "use glue");
    until("the retry", || s.completed() == ["Brittle"]);
    assert!(s.input(1).contains("use glue"));
    assert_eq!(s.starts()[1].attempt, 1);

    watch.signal(Signal::TERM);
    assert!(watch.wait().stderr.contains("completed  Brittle"));
}

const INBOX: &str = "ideas/pending.md";

fn save_in_place(s: &Scenario, text: &str) {
    s.write(INBOX, text);
}

fn save_by_rename(s: &Scenario, text: &str) {
    s.write("ideas/.tmp", text);
    fs::rename(s.root.join("ideas/.tmp"), s.root.join(INBOX)).unwrap();
}

fn save_after_deleting(s: &Scenario, text: &str) {
    fs::remove_file(s.root.join(INBOX)).unwrap();
    s.write(INBOX, text);
}

fn save_as_design_in_new_dir(s: &Scenario, text: &str) {
    s.write(
        "designs/deep/new.md",
        format!("---\nnext_action: go\n---\n{text}"),
    );
}

fn save_by_swapping_dirs(s: &Scenario, text: &str) {
    s.write("fresh/pending.md", text);
    let fresh = s.root.join("fresh");
    let ideas = s.root.join("ideas");
    renameat_with(CWD, fresh, CWD, ideas, RenameFlags::EXCHANGE).unwrap();
}

fn save_through_new_symlink(s: &Scenario, text: &str) {
    let target = s.trace.join("vault.md");
    let link = s.root.join("link");
    std::os::unix::fs::symlink(&target, &link).unwrap();
    fs::write(&target, "").unwrap();
    fs::rename(link, s.root.join(INBOX)).unwrap();

    fs::write(target, text).unwrap();
}

fn sees_every_kind_of_save(settings: &str) {
    let s = Scenario::new();
    s.configure("", settings, "").inbox("");
    let _watch = watch(&s);

    let saves = [
        save_in_place,
        save_by_rename,
        save_after_deleting,
        save_as_design_in_new_dir,
        save_by_swapping_dirs,
        save_through_new_symlink,
    ];
    for (number, save) in saves.iter().enumerate() {
        let title = format!("Save {number}");
        save(&s, &headings(&[&title]));
        until(&title, || {
            s.completed().contains(&title) && s.pending().trim().is_empty()
        });
    }

    assert!(s.root.join(INBOX).is_symlink());
    assert_eq!(s.starts().len(), saves.len());
}

#[test]
fn events_show_every_kind_of_save() {
    sees_every_kind_of_save("");
}

#[test]
fn polling_shows_every_kind_of_save() {
    sees_every_kind_of_save("poll = \"50ms\"");
}

#[test]
fn typed_text_waits_to_settle_and_an_added_entry_does_not() {
    let s = Scenario::new();
    s.configure("", "settle = \"1h\"", "").inbox("");
    let watch = watch(&s);
    s.inbox("- [ ] Comp\n");
    until("the half sentence to be seen", || {
        watch
            .stderr()
            .contains("starts once it has stood unchanged for 1h")
    });

    s.fbatch(&["add", "Urgent"], 0);
    until("the added entry", || s.completed() == ["Urgent"]);
    assert_eq!(s.started(), ["Urgent"]);
}

#[test]
fn text_starts_once_it_has_settled() {
    let s = Scenario::new();
    s.configure("", "settle = \"300ms\"", "").inbox("");
    let _watch = watch(&s);
    s.inbox("- [ ] Compare the offers\n");
    until("the settled entry", || {
        s.completed() == ["Compare the offers"]
    });
}

#[test]
fn a_changed_configuration_waits_for_resume() {
    let s = Scenario::new();
    let watch = watch(s.worker("echo old"));
    s.write(
        "fbatch.toml",
        "settle = \"0s\"\n[workers.test]\ncommand = [\"echo\", \"new\"]\n",
    );
    until("the change to be reported", || {
        watch
            .stderr()
            .contains("`fbatch resume` or a restart takes it up")
    });

    s.fbatch(&["add", "Before"], 0);
    until("the first item", || s.completed().len() == 1);

    s.fbatch(&["resume"], 0);
    s.fbatch(&["add", "After"], 0);
    until("the second item", || s.completed().len() == 2);
    assert_eq!(
        [
            s.run_file("before/output.md"),
            s.run_file("after/output.md")
        ],
        ["old\n", "new\n"]
    );
}

#[test]
fn a_pause_outlasts_a_restart_until_resume() {
    let s = Scenario::new();
    s.worker("").inbox("- One\n").fbatch(&["pause"], 0);
    let _watch = watch(&s);
    until("the reason", || {
        s.summary_or_empty()
            .contains("**One**: the queue is paused")
    });
    assert!(s.starts().is_empty());

    s.fbatch(&["resume"], 0);
    until("the item", || s.completed() == ["One"]);
}

#[test]
fn stop_lets_work_finish_and_stop_now_leaves_it_queued() {
    let s = Scenario::new();
    s.worker(r#"hold "$FBATCH_TITLE""#).inbox("- One\n- Two\n");
    let pid = s.json(&["watch", "--detach"])["pid"].as_u64().unwrap();
    until("the first item", || s.starts().len() == 1);
    assert!(
        s.fbatch(&["status"], 0)
            .stdout
            .contains(&format!("process {pid}"))
    );
    assert!(
        s.fbatch(&["stop"], 0)
            .stdout
            .contains("1 running attempt will finish first")
    );

    s.release("One");
    until("the runner to exit", || {
        s.fbatch(&["status"], 0)
            .stdout
            .contains("No runner is alive")
    });
    assert_eq!(s.started(), ["One"]);
    assert_eq!(s.completed(), ["One"]);

    s.fbatch(&["run", "--detach"], 0);
    until("the second item", || s.starts().len() == 2);
    assert_eq!(s.fbatch(&["stop", "--now"], 0).stdout, "Stopped.\n");
    assert_eq!(s.pending(), "- Two\n");
    assert_eq!(s.failed().len(), 0);
    assert!(
        s.summary()
            .contains("you stopped it; that attempt does not count")
    );
}

#[test]
fn one_edited_design_is_the_only_file_read_again() {
    let mut s = Scenario::new();
    s.worker("").inbox("");
    for number in 0..50 {
        s.write(
            &format!("designs/{number}.md"),
            "---\nnext_action: {}\n---\n",
        );
    }
    s.variables.push(("FBATCH_LOG".into(), "debug".into()));
    let watch = watch(&s);
    let before = watch.stderr().len();
    s.write("designs/7.md", "---\nnext_action: go\n---\n");
    until("the design to be reset", || {
        s.completed() == ["7"] && s.read_or_empty("designs/7.md").contains("{}")
    });

    let log = watch.stderr()[before..].to_owned();
    let read: Vec<_> = log
        .lines()
        .filter(|line| line.contains("reading path=\"designs/"))
        .collect();
    assert!(!read.is_empty(), "{log}");
    assert!(
        read.iter().all(|line| line.contains("designs/7.md")),
        "{log}"
    );
}
