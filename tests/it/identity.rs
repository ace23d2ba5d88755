//! The same text is the same item: old buffers, old branches, twins, and edits while it runs.

use rustix::process::Signal;

use crate::scenario::{Scenario, headings, until};

/// Makes the worker an agent that does `script` and then reports success.
pub fn agent(s: &Scenario, script: &str, settings: &str) {
    let done = r#"{"type":"result","subtype":"success","is_error":false,"result":"Done","session_id":"s"}"#;
    s.configure(
        &format!("{script}\necho '{done}'"),
        settings,
        "kind = \"claude\"",
    );
}

/// Moves the end of every run into the past, as if noon had come.
pub fn end_the_day(s: &Scenario) {
    let line = |line: &str| match serde_json::from_str::<serde_json::Value>(line).unwrap() {
        record if record["event"]["run_opened"].is_null() => format!("{line}\n"),
        record => {
            let ends = record["event"]["run_opened"]["ends"].as_str().unwrap();
            line.replace(ends, &format!("2000{}", &ends[4..])) + "\n"
        }
    };
    s.write(
        ".fbatch/ledger.jsonl",
        s.read(".fbatch/ledger.jsonl")
            .lines()
            .map(line)
            .collect::<String>(),
    );
}

#[test]
fn an_old_buffer_in_the_same_run_is_taken_out_again() {
    let s = Scenario::new();
    let watch = s
        .worker("")
        .inbox(headings(&["One", "Two"]))
        .spawn(&["watch"]);
    until("both to leave", || {
        s.completed().len() == 2 && s.pending().trim().is_empty()
    });
    s.inbox(headings(&["One", "Two", "Three"]).replace('\n', "\r\n"));
    until("the inbox to empty", || {
        s.completed().len() == 3 && s.pending().trim().is_empty()
    });
    assert_eq!(s.started(), ["One", "Two", "Three"]);
    assert!(watch.stderr().contains("has completed before"));
    assert!(watch.stderr().contains("fbatch retry"));
    until("the boxes", || {
        s.summary_or_empty()
            .matches("- [ ] Retry (or `fbatch retry")
            .count()
            == 2
    });
    s.tick("Retry", "");
    until("the retry", || {
        s.completed() == ["One", "Two", "Three", "One"]
    });
}

#[test]
fn an_old_buffer_from_an_earlier_run_waits() {
    let s = Scenario::new();
    s.worker("").inbox(headings(&["One"])).fbatch(&["run"], 0);
    end_the_day(&s);
    let done = s.inbox(headings(&["One", "Two"])).fbatch(&["run"], 3);
    assert!(done.stderr.contains("waits in the inbox"));
    assert!(done.stderr.contains("fbatch retry"));
    assert_eq!(
        (s.started(), s.runs().len()),
        (vec!["One".into(), "Two".into()], 2)
    );
    assert_eq!(s.json(&["list"])["items"][0]["state"], "waiting");
    s.tick("Retry", "");
    s.fbatch(&["run"], 0);
    assert_eq!((s.started().len(), s.pending().trim()), (3, ""));
}

#[test]
fn an_old_branch_runs_nothing_again() {
    let s = Scenario::new();
    s.worker("").inbox(headings(&["One"])).commit();
    s.git(&["branch", "old"]);
    s.fbatch(&["run"], 0);
    s.git(&["checkout", "-q", "old"]);
    assert!(
        s.fbatch(&["run"], 0)
            .stderr
            .contains("has completed before")
    );
    assert_eq!((s.started().len(), s.pending().trim()), (1, ""));
}

#[test]
fn an_entry_that_is_taken_out_again_is_in_the_archive_once_even_if_it_had_left_it() {
    let s = Scenario::new();
    s.configure("", "git.commit = false", "")
        .write("ideas/completed.md", "")
        .inbox(headings(&["One"]))
        .commit();
    s.fbatch(&["run"], 0);
    let archive = s.read("ideas/completed.md");
    let returns: [&dyn Fn(); 3] = [
        &|| _ = s.inbox(headings(&["One"])),
        &|| _ = s.git(&["reset", "-q", "--hard"]),
        &|| _ = s.inbox(&archive).write("ideas/completed.md", ""),
    ];
    for bring_back in returns {
        bring_back();
        s.fbatch(&["run"], 0);
        assert_eq!(
            (
                s.read("ideas/completed.md"),
                s.pending().trim(),
                s.starts().len()
            ),
            (archive.clone(), "", 1)
        );
    }
}

#[test]
fn the_archive_alone_remembers_what_completed_however_it_was_saved() {
    let s = Scenario::new();
    s.worker("").inbox(headings(&["One"])).fbatch(&["run"], 0);
    let archive = format!(
        "\u{feff}{}",
        s.read("ideas/completed.md").replace('\n', "\r\n")
    );
    for bytes in [
        archive.clone().into_bytes(),
        archive.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        std::fs::remove_dir_all(s.root.join(".fbatch")).unwrap();
        s.write("ideas/completed.md", bytes)
            .inbox(headings(&["One"]))
            .fbatch(&["run"], 3);
        assert_eq!(s.started().len(), 1);
    }
}

#[test]
fn twins_run_once_unless_their_sections_differ() {
    let s = Scenario::new();
    s.worker("")
        .inbox("## Map\n\n- [ ] Tidy\n* Tidy\n\n## Tides\n\n- Tidy\n")
        .fbatch(&["run"], 0);
    assert_eq!((s.started().len(), s.completed().len()), (2, 2));
    assert!(!s.pending().contains("Tidy"));
}

#[test]
fn a_command_finishes_as_it_ran_and_the_new_text_runs_afterwards() {
    let s = Scenario::new();
    s.configure("hold go", "concurrency = 3", "")
        .inbox("# Edited\n\nold words\n\n# Deleted\n\nlast words\n");
    let mut run = s.spawn(&["run"]);
    until("both to start", || s.starts().len() == 2);
    s.inbox("# Edited\n\nnew words\n");
    until("the new text to wait", || {
        run.stderr().contains("its earlier text is still running")
    });
    assert_eq!(s.starts().len(), 2);
    s.release("go");
    assert_eq!(run.wait().status, Some(0));
    assert_eq!(s.input(2), "Edited\n\nnew words\n");
    let archive = s.read("ideas/completed.md");
    assert!(
        ["old words", "last words", "new words"]
            .iter()
            .all(|words| archive.matches(words).count() == 1)
    );
}

#[test]
fn an_agent_is_stopped_when_its_text_goes_and_keeps_its_work() {
    for (saved, completed) in [("# Map\n\nnew words\n", 1), ("", 0)] {
        let s = Scenario::new();
        agent(
            &s,
            r#"case $input in *"old words"*) echo half > draft.txt; touch "$T/drafted"; hold never; esac"#,
            "",
        );
        let mut run = s.inbox("# Map\n\nold words\n").spawn(&["run"]);
        until("the draft", || s.trace.join("drafted").exists());
        s.inbox(saved);
        assert_eq!(run.wait().status, Some(0));
        assert_eq!(
            (s.starts().len(), s.completed().len(), s.failed().len()),
            (1 + completed, completed, 0)
        );
        assert_eq!(s.git(&["show", "fbatch/map:draft.txt"]), "half\n");
        assert!(s.summary().contains("Partial work: Map"));
    }
}

#[test]
fn a_failed_entry_pasted_back_runs_again_without_its_archive_lines() {
    let s = Scenario::new();
    s.worker(r#"echo '# noise'; echo '```'; [ -e "$T/fixed" ]"#)
        .inbox("- Brittle\n  attempts: 1\n  Use glue.\n");
    s.fbatch(&["run"], 1);
    s.release("fixed");
    s.inbox(s.read("ideas/failed.md")).fbatch(&["run"], 0);
    assert_eq!(
        (s.input(1), s.completed(), s.pending().trim()),
        (s.input(0), vec!["Brittle".into()], "")
    );
}

#[test]
fn a_completed_entry_pasted_into_any_section_runs_only_if_it_is_changed_or_retried() {
    let s = Scenario::new();
    s.worker("")
        .inbox("## Monday\n\n- [ ] Sweep\n  the pier\n")
        .fbatch(&["run"], 0);
    let entry = s.read("ideas/completed.md");
    assert!(
        s.inbox(&entry)
            .fbatch(&["run"], 0)
            .stderr
            .contains("has completed before")
    );
    assert_eq!((s.started().len(), s.pending().trim()), (1, ""));

    std::fs::remove_dir_all(s.root.join(".fbatch")).unwrap();
    s.inbox(format!(
        "# Pending\n\n## Tuesday\n{}",
        entry.replace("# Sweep", "### Sweep")
    ))
    .fbatch(&["run"], 3);
    s.fbatch(&["retry", "sweep"], 0);
    s.fbatch(&["run"], 0);
    assert_eq!(
        (s.started().len(), s.pending().contains("Sweep")),
        (2, false)
    );

    s.inbox(s.read("ideas/completed.md") + &entry.replace("the pier", "the deck"))
        .fbatch(&["run"], 0);
    assert_eq!(
        (s.started().len(), s.input(2).as_str()),
        (3, "Sweep\n\nthe deck\n")
    );
    let swallowed = s
        .inbox(entry + "\n- [ ] Paint\n")
        .fbatch(&["list"], 0)
        .stderr;
    assert!(
        swallowed.contains("move that entry below the list"),
        "{swallowed}"
    );
}

#[test]
fn a_designs_entry_pasted_from_an_archive_does_not_run() {
    let s = Scenario::new();
    s.worker("")
        .write("designs/map.yaml", "next_action: draw it\n")
        .fbatch(&["run"], 0);
    assert!(
        s.inbox(s.read("ideas/completed.md"))
            .fbatch(&["run"], 1)
            .stderr
            .contains("set `next_action` again")
    );
    assert_eq!(s.started(), ["map"]);
}

#[test]
fn an_added_entry_that_vanishes_gets_a_retry_box() {
    // The old buffer may well hold another entry of the same title.
    for buffer in ["", "# Call back\n\nthe bank\n"] {
        let s = Scenario::new();
        s.worker("")
            .inbox(buffer)
            .fbatch(&["add", "Call back", "--body", "the harbour master"], 0);
        s.inbox(buffer).fbatch(&["run"], 0);
        assert!(s.summary().contains("vanished"), "{}", s.summary());
        s.tick("Retry", "");
        s.fbatch(&["run"], 0);
        assert_eq!(
            s.input(s.starts().len() - 1),
            "Call back\n\nthe harbour master\n"
        );
    }
}

#[test]
fn an_added_entry_that_vanishes_between_attempts_gets_a_retry_box() {
    let s = Scenario::new();
    s.worker("hold go")
        .fbatch(&["add", "Call back", "--body", "the harbour master"], 0);
    let mut run = s.spawn(&["run"]);
    until("its start", || s.starts().len() == 1);
    run.signal(Signal::TERM);
    run.wait();
    s.release("go");
    s.inbox("").fbatch(&["run"], 0);
    s.tick("Retry", "");
    s.fbatch(&["run"], 0);
    assert_eq!((s.input(1), s.completed().len()), (s.input(0), 1));
}

#[test]
fn an_added_entry_that_vanishes_again_after_its_retry_still_needs_the_user() {
    let s = Scenario::new();
    s.worker("hold go").fbatch(&["add", "Call back"], 0);
    s.inbox("").fbatch(&["run"], 0);
    s.tick("Retry", "");

    let mut run = s.spawn(&["run"]);
    until("its start", || s.starts().len() == 1);
    run.signal(Signal::TERM);
    run.wait();
    s.inbox("").fbatch(&["run"], 0);

    assert!(
        s.summary().contains("Look at: Call back"),
        "{}",
        s.summary()
    );
}

#[test]
fn repeat_and_add_run_the_same_words_again() {
    let s = Scenario::new();
    s.worker("");
    for _ in 0..2 {
        s.inbox("- Water the plants\n  repeat: yes\n")
            .fbatch(&["add", "Sweep"], 0);
        s.fbatch(&["run"], 0);
    }
    assert_eq!(
        s.completed(),
        ["Water the plants", "Sweep", "Water the plants", "Sweep"]
    );
}

#[test]
fn lines_appended_while_the_inbox_drains_all_run_once() {
    let s = Scenario::new();
    let _watch = s
        .configure("", "concurrency = 3", "")
        .inbox("# Pending\n\n")
        .spawn(&["watch"]);
    let typing =
        "for n in $(seq 60); do { sleep 0.01; echo \"- line $n\"; } >> ideas/pending.md; done";
    assert!(
        s.command("sh")
            .args(["-c", typing])
            .status()
            .unwrap()
            .success()
    );
    until("all to complete", || {
        s.completed().len() >= 60 && !s.pending().contains("line")
    });
    let mut started = s.started();
    started.sort_by_key(|title| title[5..].parse::<u32>().unwrap());
    assert_eq!(
        started,
        (1..=60).map(|n| format!("line {n}")).collect::<Vec<_>>()
    );
}

mod elsewhere;
mod lookalikes;
mod rewording;
