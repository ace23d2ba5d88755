//! The night loop: entries in; archives, lessons, summary and a commit out.

use crate::scenario::{Scenario, headings, until};

#[test]
fn a_night_ends_in_archives_a_summary_and_a_commit() {
    let s = Scenario::new();
    s.worker(
        r#"case $FBATCH_TITLE in Bad*) echo 'the kiln is cold' >&2; exit 4;; esac
        echo 'the answer'; echo chart > "$FBATCH_OUT/chart.txt"
        echo '{"summary": "Found three suppliers", "lessons": ["Ask in euros"]}' > "$FBATCH_RESULT""#,
    );
    s.inbox(headings(&["Good idea", "Bad idea"]))
        .fbatch(&["run"], 1);

    assert_eq!(s.input(0), "Good idea\n\nAbout Good idea.\n");
    assert_eq!(s.completed(), ["Good idea"]);
    assert_eq!(s.failed(), ["Bad idea"]);
    assert_eq!(s.pending().trim(), "");
    assert!(
        s.read("ideas/failed.md")
            .contains("**Error:** exit status 4: the kiln is cold")
    );
    assert!(s.summary().starts_with("# 1 completed, 1 failed"));
    assert!(s.summary().contains("> Found three suppliers"));
    assert!(s.run_file("lessons.md").contains("Ask in euros"));
    assert_eq!(s.run_file("good-idea/output.md"), "the answer\n");
    assert!(s.git(&["ls-files"]).contains("good-idea/chart.txt"));
    assert_eq!(s.git(&["status", "--porcelain"]), "");

    let head = s.git(&["rev-parse", "HEAD"]);
    s.fbatch(&["run"], 0);
    assert_eq!(s.started(), ["Good idea", "Bad idea"]);
    assert_eq!(s.git(&["rev-parse", "HEAD"]), head);
}

#[test]
fn the_worker_gets_the_item_and_its_variables() {
    let s = Scenario::new();
    s.worker(r#"echo "$FBATCH_ID|$FBATCH_SECTION|$FBATCH_SOURCE|$FBATCH_ATTEMPT|$FBATCH_ITERATION|$(pwd)""#);
    s.inbox("## Maps\n\n- [ ] Add tides\n  - id: tides\n  - priority: 2\n\n  Use metres.\n")
        .fbatch(&["run"], 0);

    assert_eq!(s.input(0), "Add tides\n\nUse metres.\n");
    assert_eq!(
        s.run_file("add-tides/output.md"),
        format!("tides|Maps|ideas/pending.md|1|1|{}\n", s.root.display())
    );
}

#[test]
fn only_the_finished_entry_leaves_the_inbox() {
    let s = Scenario::new();
    let kept = "\u{feff}# Pending\r\n\r\nA note,  spaced   oddly.\t\r\n\r\n* [x] old  \r\n";
    s.worker("")
        .inbox(format!("{kept}* [ ] new\r\n    + detail\r\n* [x] older"))
        .fbatch(&["run"], 0);

    assert_eq!(s.pending(), format!("{kept}* [x] older"));
}

#[test]
fn priority_and_after_set_the_order_and_a_failure_blocks_all_that_follows() {
    let s = Scenario::new();
    s.worker(r#"[ "$FBATCH_TITLE" != Doomed ]"#).inbox(
        "# Party\nafter: announce\n\n# Deploy\nafter: build\npriority: 1\n\n# Announce\nafter: doomed\n\n\
         # Doomed\nid: doomed\n\n# Build\nid: build\npriority: 2\n",
    );
    s.fbatch(&["run"], 1);

    assert_eq!(s.started(), ["Build", "Deploy", "Doomed"]);

    let listed = s.json(&["list"]);
    assert_eq!(
        [&listed["items"][0]["state"], &listed["items"][1]["state"]],
        ["blocked", "blocked"]
    );
    assert!(
        s.summary()
            .contains("**Announce**: blocked: it comes after doomed, which failed")
    );

    s.fbatch(&["run"], 3);
    s.worker("").fbatch(&["retry", "doomed"], 0);
    s.fbatch(&["run"], 0);
    assert_eq!(s.started()[3..], ["Doomed", "Announce", "Party"]);
}

#[test]
fn a_waiting_item_keeps_its_place_before_those_that_were_ready_all_along() {
    let s = Scenario::new();
    s.worker("")
        .inbox("- C\n  after: b\n- B\n  id: b\n  after: a\n- A\n  id: a\n- D\n- E\n")
        .fbatch(&["run"], 0);

    assert_eq!(s.started(), ["A", "B", "C", "D", "E"]);
}

#[test]
fn a_pause_that_comes_to_need_the_user_is_no_longer_waited_out() {
    let s = Scenario::new();
    let script =
        r#"hold "$FBATCH_TITLE"; echo '{"retry_after_s": 3600}' > "$FBATCH_RESULT"; exit 75"#;
    let mut run = s
        .worker(script)
        .inbox(headings(&["One", "Two"]))
        .spawn(&["run"]);
    s.release("One");
    until("the pause", || {
        s.summary_or_empty().contains("paused until")
    });

    s.fbatch(&["pause"], 0);
    assert_eq!(run.wait().status, Some(3));
    assert_eq!(s.started(), ["One"]);
}

#[test]
fn a_bad_entry_names_its_line_and_stays_while_the_rest_runs() {
    let s = Scenario::new();
    let bad = "# Typo\nworker: tset\n\n# Lost\nafter: nothing\n\n# Loop\nid: a\nafter: a\n\n# Slow\ntimeout: soon\n\n";
    let done = s
        .worker("")
        .inbox(format!("{bad}# Fine\n"))
        .fbatch(&["run"], 1);

    assert_eq!(s.started(), ["Fine"]);
    assert_eq!(s.pending().trim(), bad.trim());
    assert!(done.stderr.contains("--> ideas/pending.md:2:1"));
    assert!(done.stderr.contains("2 | worker: tset"));
    assert!(done.stderr.contains("help: did you mean `test`?"));

    let problems = s.json(&["list"])["problems"].as_array().unwrap().clone();
    assert_eq!(
        problems
            .iter()
            .map(|problem| problem["line"].as_u64().unwrap())
            .collect::<Vec<_>>(),
        [2, 5, 9, 12]
    );
    assert!(s.summary().contains("### Problems in your files"));
}

#[test]
fn concurrency_is_reached_and_kept_and_status_is_live() {
    let s = Scenario::new();
    s.configure(r#"hold "$FBATCH_TITLE""#, "concurrency = 3", "")
        .inbox(headings(&["A", "B", "C", "D", "E", "F"]));
    let mut runner = s.spawn(&["run"]);
    s.release("A");
    let status = || {
        let text = s
            .runs()
            .last()
            .map(|run| s.read_or_empty(run.join("STATUS.json")));
        serde_json::from_str::<serde_json::Value>(&text.unwrap_or_default()).unwrap_or_default()
    };
    let wanted = serde_json::json!({"completed": 1, "failed": 0, "running": 3, "waiting": 0, "queued": 2, "total": 6});
    until("STATUS.json to show three running", || {
        status()["progress"] == wanted && s.starts().len() == 4
    });
    assert_eq!(status()["status"], "running");
    assert!(status()["eta_s"].is_u64());

    for title in ["B", "C", "D", "E", "F"] {
        s.release(title);
    }
    assert_eq!(runner.wait().status, Some(0));
    assert_eq!(s.completed().len(), 6);
    assert_eq!(status()["status"], "completed");
    assert!(status()["eta_s"].is_null());
}

#[test]
fn retries_wait_longer_each_time_and_become_a_lesson() {
    let s = Scenario::new();
    let script = r#"[ "$FBATCH_ATTEMPT" = 3 ] || { echo 'port busy' >&2; exit 1; }"#;
    s.configure(script, "attempts = 3\nretry_delay = \"100ms\"", "")
        .inbox("# Flaky\n")
        .fbatch(&["run"], 0);
    let shown = s.json(&["show", "flaky"]);
    let at = |number: usize, edge: &str| {
        shown["attempts"][number][edge]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
    };
    let pause = |number| {
        at(number, "started_at")
            .unwrap()
            .duration_since(at(number - 1, "ended_at").unwrap())
    };

    assert!(pause(1).as_millis() >= 100, "{shown}");
    assert!(pause(2).as_millis() >= 200, "{shown}");
    assert!(
        s.run_file("lessons.md")
            .contains("Failed twice with “exit status 1: port busy”, then passed")
    );
}

#[test]
fn an_entry_overrides_timeout_and_attempts() {
    let s = Scenario::new();
    s.configure("hold never", "attempts = 5", "")
        .inbox("# Slow\ntimeout: 200ms\nattempts: 2\n")
        .fbatch(&["run"], 1);

    assert_eq!(s.json(&["status"])["items"][0]["attempts"], 2);
    assert!(
        s.read("ideas/failed.md")
            .contains("**Error:** timed out after 200ms")
    );
}

#[test]
fn designs_run_and_only_next_action_changes() {
    let s = Scenario::new();
    let markdown = "---\n# why\ntitle:   'Cache'\nnext_action: write the migration\ntags: [a,  b]\n---\n\nnext_action: prose\n";
    s.worker("")
        .write("designs/cache.md", markdown)
        .write("designs/edited.md", "---\nnext_action: go\n---\n");
    s.write(
        "designs/rain.yaml",
        "title: 雨\nnext_action:\n  type: batch_execute\n  priority: 1\nids:\n- a\n",
    );
    s.write(
        "designs/over.yaml",
        "status: supported\nnext_action: {type: batch_execute}\n",
    );
    s.write(
        "designs/look.md",
        "---\ntitle: Harbour\nnext_action: human_review\n---\n",
    );
    s.write("designs/broken.md", "---\nnext_action: [oops\n---\n")
        .commit();
    s.write(
        "designs/edited.md",
        "---\nnext_action: go\n---\nMy own words.\n",
    );

    assert!(s.fbatch(&["run"], 1).stderr.contains("designs/broken.md"));
    assert_eq!(s.completed(), ["雨", "Cache", "edited"]);
    assert_eq!(s.input(1), format!("write the migration\n\n{markdown}"));
    assert_eq!(
        s.read("designs/cache.md"),
        markdown.replace("write the migration", "{}")
    );
    assert_eq!(
        s.read("designs/rain.yaml"),
        "title: 雨\nnext_action: {}\nids:\n- a\n"
    );
    assert_eq!(
        s.read("designs/over.yaml"),
        "status: supported\nnext_action: {}\n"
    );
    assert!(s.summary().contains("- [Harbour](../designs/look.md)"));
    assert!(s.summary().contains("its status is supported"));
    assert_eq!(s.git(&["status", "--porcelain"]), " M designs/edited.md\n");

    s.write("designs/cache.md", markdown).fbatch(&["run"], 1);
    s.fbatch(&["retry", "cache"], 0);
    assert_eq!(s.read("designs/cache.md"), markdown);

    s.fbatch(&["run"], 1);
    assert_eq!(s.started()[3..], ["Cache", "Cache"]);
}

#[test]
fn runners_share_a_project_and_each_item_runs_once() {
    let s = Scenario::new();
    let titles: Vec<_> = (0..60).map(|number| format!("Job {number:02}")).collect();
    s.configure("", "concurrency = 2", "").inbox(
        titles
            .iter()
            .map(|title| format!("- {title}\n"))
            .collect::<String>(),
    );
    let mut runners: Vec<_> = (0..4).map(|_| s.spawn(&["run"])).collect();
    for runner in &mut runners {
        assert_eq!(runner.wait().status, Some(0));
    }
    for mut seen in [s.started(), s.completed()] {
        seen.sort();
        assert_eq!(seen, titles);
    }

    assert_eq!(s.pending().trim(), "");
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn the_shell_worker_runs_the_entrys_blocks_as_one_script() {
    let s = Scenario::new();
    s.configure("", "", "kind = \"shell\"").inbox(
        "# Both\n\n```sh\nword=tide\n```\n\n```python\nnot this\n```\n\n```sh\necho $word\n```\n\n\
         # Stops\n\n```sh\nfalse && true\n```\n\n```sh\ntouch reached\n```\n\n# Empty\n",
    );
    s.fbatch(&["run"], 1);

    assert_eq!(s.run_file("both/output.md"), "tide\n");
    assert_eq!(s.failed(), ["Stops", "Empty"]);
    assert!(!s.root.join("reached").exists());
    assert!(s.read("ideas/failed.md").contains("no fenced `sh` block"));
}

#[test]
fn a_bad_result_file_fails_that_item_once() {
    let s = Scenario::new();
    s.configure(
        r#"[ "$FBATCH_TITLE" = Fine ] || printf '{\n"lessons": 7}' > "$FBATCH_RESULT""#,
        "attempts = 3",
        "",
    );
    s.inbox(headings(&["Garbled", "Fine"])).fbatch(&["run"], 1);

    assert_eq!(s.started(), ["Garbled", "Fine"]);
    assert_eq!(s.completed(), ["Fine"]);
    assert!(
        s.read("ideas/failed.md").contains("at line 2"),
        "{}",
        s.read("ideas/failed.md")
    );
}

#[test]
fn the_users_own_work_is_not_committed() {
    let s = Scenario::new();
    s.worker("echo more >> README.md")
        .write("staged.txt", "staged\n")
        .git(&["add", "staged.txt"]);
    s.write("ideas/scratch.txt", "untracked\n")
        .inbox(headings(&["One"]))
        .fbatch(&["run"], 0);

    assert_eq!(
        s.git(&["status", "--porcelain"]),
        " M README.md\nA  staged.txt\n?? ideas/scratch.txt\n"
    );
    assert_eq!(
        s.git(&["log", "-1", "--format=%s"]),
        "fbatch: completed \"One\"\n"
    );
}

#[test]
fn outside_git_all_works_but_commits() {
    let s = Scenario::outside_git();
    let done = s
        .worker("")
        .inbox(headings(&["One", "Two"]))
        .fbatch(&["run"], 0);

    assert_eq!(s.completed().len(), 2);
    assert_eq!(done.stderr.matches("not a git repository").count(), 1);
}

#[test]
fn equal_titles_get_directories_of_their_own() {
    let s = Scenario::new();
    s.worker("").inbox(
        (0..12)
            .map(|number| format!("# ???\n\nNumber {number}.\n\n"))
            .collect::<String>(),
    );
    s.fbatch(&["run"], 0);
    let dirs = std::fs::read_dir(&s.runs()[0])
        .unwrap()
        .filter(|entry| entry.as_ref().unwrap().path().is_dir());

    assert_eq!(dirs.count(), 12);
}
