//! A project after years of use, and input past the limits.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::scenario::{Scenario, headings, until};

/// Ends the open run as if its day were over, by moving its end a century back.
fn end_the_day(s: &Scenario) {
    let ledger = s.read(".fbatch/ledger.jsonl");
    s.write(
        ".fbatch/ledger.jsonl",
        ledger.replace("\"ends\":\"20", "\"ends\":\"19"),
    );
}

/// A project in which "Old" has completed, in an archive of more than a megabyte.
fn with_large_archive(settings: &str) -> Scenario {
    let s = Scenario::new();
    s.configure("echo done", settings, "");
    s.inbox("# Old\nid: old\n").fbatch(&["run"], 0);

    let notes = "A note of mine.\n".repeat(70_000);
    s.write("ideas/completed.md", notes + &s.read("ideas/completed.md"));
    s.commit();
    s
}

fn rolled_archives(s: &Scenario) -> Vec<String> {
    fs::read_dir(s.root.join("ideas"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| name.starts_with("completed-"))
        .map(|name| format!("ideas/{name}"))
        .collect()
}

#[test]
fn a_large_archive_rolls_over_between_runs_and_its_items_are_still_known() {
    let s = with_large_archive("");
    s.inbox("# Same day\n").fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["Old", "Same day"]);
    let before = s.read("ideas/completed.md");

    let archive = s.root.join("ideas/completed.md");
    fs::set_permissions(&archive, fs::Permissions::from_mode(0o600)).unwrap();
    end_the_day(&s);
    s.inbox("# New\nafter: old\n").fbatch(&["run"], 0);

    let [rolled] = &rolled_archives(&s)[..] else {
        panic!("{:?}", rolled_archives(&s));
    };
    assert!(s.read(rolled) == before);
    assert_eq!(
        fs::metadata(archive).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(s.completed(), ["New"]);
    assert_eq!(s.git(&["status", "--porcelain"]), "");
    s.fbatch(&["show", "old"], 0);

    // Without the ledger, the rolled archive alone must keep the entry from running again.
    fs::remove_dir_all(s.root.join(".fbatch")).unwrap();
    s.inbox("# Old\nid: old\n").spawn(&["run"]).wait();
    assert_eq!(s.started(), ["Old", "Same day", "New"]);
}

#[test]
fn an_archive_stays_if_rolling_over_is_off_or_git_would_treat_it_differently() {
    let off = with_large_archive("disk.max_archive_mb = 0");
    let ignored = with_large_archive("");
    ignored.git(&["rm", "-q", "--cached", "ideas/completed.md"]);
    ignored.write(".gitignore", "completed.md\n").commit();

    let new_name_ignored = with_large_archive("");
    new_name_ignored
        .write(".gitignore", "completed-*\n")
        .commit();
    let encrypted = with_large_archive("");
    encrypted
        .write(".gitattributes", "completed.md filter=crypt\n")
        .commit();

    for s in [off, ignored, new_name_ignored, encrypted] {
        end_the_day(&s);
        s.inbox("# New\n").fbatch(&["run"], 0);

        assert_eq!(s.completed(), ["Old", "New"]);
        assert!(rolled_archives(&s).is_empty());
    }
}

#[test]
#[cfg(debug_assertions)]
fn a_crash_while_rolling_over_neither_loses_nor_repeats_an_entry() {
    for (settings, inbox) in [
        ("", &["New"][..]),
        ("git.commit = false", &["New"]),
        // The supervisor of "Long" outlives the runner, and finds the archive missing.
        ("concurrency = 2", &["Long", "New"]),
    ] {
        let mut s = with_large_archive(settings);
        let script = r#"case $FBATCH_TITLE in
            Long) touch "$T/long"; hold long;;
            New) grep -q Long ideas/pending.md && until [ -e "$T/long" ]; do sleep 0.05; done;;
        esac; echo done"#;
        s.configure(script, settings, "");
        s.inbox("# Same day\n").fbatch(&["run"], 0);
        end_the_day(&s);

        s.variables = vec![(
            "FBATCH_CRASH_AT".to_owned(),
            "archive rolled over".to_owned(),
        )];
        let mut crashing = s.inbox(headings(inbox)).spawn(&["run"]);
        until("the crash", || crashing.stderr().contains("crash point"));
        s.release("long");
        crashing.wait();
        until("the supervisors", || s.processes().is_empty());
        s.variables.clear();
        s.fbatch(&["run"], 0);

        let [rolled] = &rolled_archives(&s)[..] else {
            panic!("{:?}", rolled_archives(&s));
        };
        let both = s.read(rolled) + &s.read("ideas/completed.md");
        for title in ["Old", "Same day"].iter().chain(inbox) {
            let heading = format!("# {title}\n");
            assert_eq!(both.matches(&heading).count(), 1, "{title} with {settings}");
        }
        assert_eq!(s.starts().len(), 2 + inbox.len());
    }
}

#[test]
fn an_inbox_past_a_limit_is_refused_and_withdraws_no_running_job() {
    let s = Scenario::new();
    s.worker("hold work; echo done");
    s.inbox(headings(&["Long"]));
    let watch = s.spawn(&["watch"]);
    until("the start", || s.started() == ["Long"]);

    s.inbox("a\n".repeat(1_000_001));
    until("the refusal", || watch.stderr().contains("limit"));
    let listed = s.fbatch(&["list"], 1);
    assert!(listed.stderr.contains("pending.md:1000001"), "{listed:?}");
    assert!(!listed.stderr.contains("nothing is queued"));

    s.release("work");
    until("the result", || s.completed() == ["Long"]);
}

#[test]
fn a_flood_of_odd_boxes_gives_a_few_warnings_and_a_count() {
    let s = Scenario::new();
    s.worker("echo done");
    s.inbox("- [ ] Real\n".to_owned() + &"- [?] Odd\n".repeat(5000));

    let run = s.fbatch(&["run"], 0);

    assert!(run.stderr.lines().count() < 100, "{}", run.stderr);
    for text in [run.stderr, s.summary()] {
        assert!(text.contains("4995 more warnings"), "{text}");
    }
}
