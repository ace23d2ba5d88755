//! `each`: one instruction for many files.

use serde_json::json;

use crate::scenario::{Scenario, until};
use crate::stand_in::{self, has, prompt};

/// `edit` appends to `$file` and notes it as processed; `report [FIELDS]` writes the result.
const TOOLS: &str = r#"done=; tr '\n' ' ' < "$FBATCH_FILES" | sed 's/$/\n/' >> "$T/lists"
edit() { echo edited >> "$file"; done="$done${done:+,}\"./$file\""; }
report() { echo "{\"processed\": [$done]$1}" > "$FBATCH_RESULT"; }
"#;
const ALL: &str = r#"while read -r file; do edit; done < "$FBATCH_FILES"; report"#;

/// A project with the committed files `t/a`, `t/b` and so on, and an entry for them.
fn project(names: &str, script: &str, settings: &str, worker: &str) -> Scenario {
    let s = Scenario::new();
    for name in names.split(' ') {
        s.write(&format!("t/{name}"), "");
    }
    s.commit();

    s.configure(&format!("{TOOLS}{script}"), settings, worker)
        .inbox("# Link\neach: t/*\n");
    s
}

/// The files of each call of the worker, sorted.
fn lists(s: &Scenario) -> Vec<String> {
    let mut lists: Vec<_> = s
        .read_or_empty(s.trace.join("lists"))
        .lines()
        .map(|list| list.trim().to_owned())
        .collect();
    lists.sort();
    lists
}

/// The content of `t/NAME` at `HEAD`.
fn committed(s: &Scenario, name: &str) -> String {
    s.git(&["show", &format!("HEAD:t/{name}")])
}

#[test]
fn files_are_shared_among_all_slots_in_small_parts() {
    let names: Vec<_> = (10..61).map(|number| number.to_string()).collect();
    let s = project(&names.join(" "), ALL, "concurrency = 2", "");
    has(&s.fbatch(&["list"], 0).stderr, "matches 51 files");

    let log = s.fbatch(&["run"], 0).stderr;

    assert_eq!(lists(&s).len(), 6, "{:?}", lists(&s));
    assert!(
        lists(&s).iter().all(|list| list.split(' ').count() <= 10),
        "{:?}",
        lists(&s)
    );
    assert!(
        names
            .iter()
            .all(|name| s.read(format!("t/{name}")) == "edited\n")
    );
    assert_eq!(s.git(&["status", "--porcelain"]), "");

    for output in [log, s.summary()] {
        has(&output, "51 of 51 files processed (100%)");
        has(&output, "files a minute");
    }
}

#[test]
fn a_bad_file_costs_only_itself_and_is_listed() {
    let script = r#"while read -r file; do case $file in
        t/a) echo half >> t/a; exit 1;; t/e) errors=', "errors": [{"file": "t/e", "error": "no <title>"}]';; t/f) ;; *) edit;;
        esac; done < "$FBATCH_FILES"; report "$errors""#;
    let s = project("a b c d e f", script, "concurrency = 2", "");

    s.fbatch(&["run"], 1);

    assert_eq!(
        lists(&s),
        [
            "t/a",
            "t/a t/b t/c",
            "t/b",
            "t/c",
            "t/d t/e t/f",
            "t/e",
            "t/f"
        ]
    );
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| committed(&s, name)),
        ["", "edited\n", "edited\n", "edited\n"]
    );
    has(&s.summary(), "3 of 6 files not processed: `t/a` (exit");
    has(
        &s.summary(),
        "left out of the commit: `t/a` (its attempt did not end well)",
    );
    has(
        &s.run_file("link/REPORT.md"),
        r"| t/e | not processed: the worker says: no \<title> |",
    );
    has(
        &s.run_file("link/REPORT.md"),
        "| t/f | not processed: no worker reported it as processed |",
    );
}

#[test]
fn one_answer_reruns_only_the_files_that_asked_and_progress_is_committed_meanwhile() {
    let script = r#"asks=; while read -r file; do case $file$input in
        *'Answer: Beta'*|t/[ac]*) edit;;
        *) asks="$asks${asks:+,}{\"question\": \"Which project?\", \"options\": [\"Alpha\", \"Beta\"], \"file\": \"$file\"}";;
        esac; done < "$FBATCH_FILES"; report ", \"questions\": [$asks]""#;
    let s = project("a b c d", script, "concurrency = 2", "");

    s.fbatch(&["run"], 3);

    assert_eq!(
        ["a", "b", "c"].map(|name| committed(&s, name)),
        ["edited\n", "", "edited\n"]
    );
    assert_eq!(s.summary().matches("### Question").count(), 1);

    // The user's edit while the question waits is theirs.
    s.write("t/d", "mine\n").tick("Beta", "");

    s.fbatch(&["run"], 0);

    assert_eq!(lists(&s), ["t/a t/b", "t/b", "t/c t/d", "t/d"]);
    assert_eq!(
        ["a", "b", "d"].map(|name| committed(&s, name)),
        ["edited\n", "edited\n", ""]
    );
    assert_eq!(s.read("t/d"), "mine\nedited\n");
}

#[test]
fn new_moved_and_binary_files_are_committed_and_the_users_are_not() {
    let script = r#"printf '\377\000' > t/a; mv t/b moved; echo x | tee -a t/c t/staged t/untracked README.md >> notes
        echo '# x' >> fbatch.toml; echo x > unnamed; changes=
        for name in moved README.md notes fbatch.toml ../outside; do changes="$changes${changes:+,}{\"file\": \"$name\"}"; done
        done=$(sed 's/.*/"&",/' "$FBATCH_FILES"); done=${done%,}; report ", \"changes\": [$changes]""#;
    let s = project("a b c staged", script, "", "");
    s.write("t/c", "mine\n")
        .write("t/staged", "mine\n")
        .write("t/untracked", "mine\n")
        .write("README.md", "mine\n");
    s.git(&["add", "t/staged"]);

    s.fbatch(&["run"], 0);

    let status = " M README.md\n M fbatch.toml\n M t/c\nMM t/staged\n?? t/untracked\n?? unnamed\n";
    assert_eq!(s.git(&["status", "--porcelain"]), status);
    assert_eq!(
        s.git(&["ls-tree", "--name-only", "HEAD", "moved", "notes", "t/b"]),
        "moved\nnotes\n"
    );
    has(&s.summary(), "`t/c` (it was already modified)");
}

#[test]
fn list_shows_what_matches_and_what_cannot() {
    let s = project("a b", ALL, "", "");
    std::fs::write(s.trace.join("secret"), "").unwrap();
    std::os::unix::fs::symlink(&s.trace, s.root.join("out")).unwrap();
    std::os::unix::fs::symlink(s.trace.join("secret"), s.root.join("t/link")).unwrap();
    s.inbox(
        "# Link all tasks in t/ to projects\neach: auto\n\n# All\neach: **/*\n\n# None\neach: nothing/*.md\n\n\
         # Linked\neach: out/*\n\n# Up ../trace/\neach: auto\n\n# Vague\neach: auto\n\n# Own\neach: ideas\n\n\
         # Both\neach: t\niterations: 2\n",
    );
    has(
        &s.fbatch(&["list"], 1).stdout,
        "[t/ matches 2 files: t/a; t/b]",
    );

    let listing = s.json(&["list"]);
    assert_eq!(
        listing["items"][1]["each"]["files"],
        json!(["README.md", "t/a", "t/b"])
    );

    let expected = [
        (8, "no file"),
        (11, "outside"),
        (14, "outside"),
        (17, "no folder"),
        (20, "no file"),
        (23, "together"),
    ];
    assert_eq!(
        listing["problems"].as_array().unwrap().len(),
        expected.len()
    );

    for (problem, (line, message)) in listing["problems"].as_array().unwrap().iter().zip(expected) {
        assert_eq!(problem["line"], line, "{problem}");
        assert!(
            problem["message"].as_str().unwrap().contains(message),
            "{problem}"
        );
    }

    s.fbatch(&["run"], 1);

    assert_eq!(s.completed().len(), 2);
    assert!(s.pending().contains("# None"));
}

#[test]
fn files_may_come_from_an_earlier_item_and_be_moved_by_the_work() {
    let script = r#"[ -n "$FBATCH_FILES" ] || { mkdir new; touch new/a; exit; }
        mv new/a moved; echo '{"processed": ["new/a"]}' > "$FBATCH_RESULT""#;
    let s = Scenario::outside_git();
    s.worker(script)
        .inbox("# Make\nid: make\n\n# Move\nafter: make\neach: new/\n")
        .fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["Make", "Move"]);
}

#[test]
fn a_power_cut_repeats_only_the_part_that_was_running() {
    let s = project(
        "a b",
        &format!("grep -q t/a \"$FBATCH_FILES\" || hold go; {ALL}"),
        "concurrency = 2",
        "",
    );

    let _runner = s.spawn(&["run"]);

    until("the first part's commit", || {
        s.starts().len() == 2 && lists(&s).len() == 2 && !committed(&s, "a").is_empty()
    });

    s.power_cut();

    s.release("go");

    s.fbatch(&["run"], 0);

    assert_eq!(lists(&s), ["t/a", "t/b", "t/b"]);
}

#[test]
fn parts_in_worktrees_end_on_one_branch() {
    let s = project(
        "a b c",
        ALL,
        "concurrency = 3",
        "\nworkspace = \"worktree\"",
    );

    s.fbatch(&["run"], 0);

    assert_eq!(
        s.git(&["branch", "--format=%(refname:short)"]),
        "fbatch/link\nmain\n"
    );
    assert_eq!(s.summary().matches("- [ ] Accept").count(), 1);
    assert_eq!(s.read("t/a"), "");
    has(&s.summary(), "3 files, +3");

    s.fbatch(&["accept", "link"], 0);

    assert_eq!(
        ["a", "b", "c"].map(|name| committed(&s, name)),
        ["edited\n"; 3]
    );
}

#[test]
fn an_agent_is_told_its_files_and_skills() {
    let script = r#"init; echo edited >> t/a; result 'Linked.\n\n```fbatch-report\n{\"processed\": [\"t/a\"]}\n```'"#;
    let s = stand_in::agent("claude", script, "", "workspace = \"in-place\"");
    s.write("t/a", "").commit();
    s.inbox("# Link\neach: t\nskills: tasks, links\n")
        .fbatch(&["run"], 0);

    for part in [
        "these skills: `tasks`, `links`",
        "```data (your files)\nt/a\n```",
        "\"processed\"",
    ] {
        has(&prompt(&s, 0), part);
    }
    assert_eq!(committed(&s, "a"), "edited\n");
}

#[test]
fn one_items_uncommitted_changes_are_not_taken_for_the_users() {
    let s = project("a", ALL, "", "");
    s.inbox("# First\neach: t/*\n\n# Second\neach: t/*\nafter: first\n")
        .fbatch(&["run"], 0);

    assert_eq!(committed(&s, "a"), "edited\nedited\n");
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

/// `t/b` and `t/c` fail until their names are released.
const ONLY_RELEASED: &str = r#"while read -r file; do case $file in t/a) edit;; *) [ -e "$T/${file#t/}" ] && edit;; esac
    done < "$FBATCH_FILES"; report"#;

#[test]
fn a_retry_does_only_the_files_that_are_left() {
    let s = project("a b c", ONLY_RELEASED, "", "");

    s.fbatch(&["run"], 1);
    for (name, status) in [("b", 1), ("c", 0)] {
        s.release(name);
        s.tick("Retry", "");
        s.fbatch(&["run"], status);
    }

    assert_eq!(
        ["a", "b", "c"].map(|name| committed(&s, name)),
        ["edited\n"; 3]
    );
    has(&s.summary(), "2 more files done before the retry");

    // Once it has completed, a retry asks for all of it anew.
    s.fbatch(&["retry", "link"], 0);
    s.fbatch(&["run"], 0);

    assert_eq!(committed(&s, "a"), "edited\nedited\n");
}

#[test]
fn a_retry_with_no_file_left_calls_no_worker() {
    let s = project("a b", ONLY_RELEASED, "", "");

    s.fbatch(&["run"], 1);

    let calls = s.started().len();
    s.git(&["rm", "-q", "t/b"]);

    s.fbatch(&["retry", "link"], 0);
    s.fbatch(&["run"], 0);

    assert_eq!(s.completed().len(), 1);
    assert_eq!(s.started().len(), calls);
}

#[test]
fn a_retry_does_again_what_was_rejected() {
    for rejected in [false, true] {
        let s = project("a b", ONLY_RELEASED, "", "\nworkspace = \"worktree\"");
        s.fbatch(&["run"], 1);
        s.release("b");
        s.tick("Retry", "");
        if rejected {
            s.tick("Reject", "");
        }
        s.fbatch(&["run"], 0);
        while s.summary().contains("- [ ] Accept") {
            s.tick("Accept", "");
            s.fbatch(&["run"], 0);
        }
        assert_eq!(["a", "b"].map(|name| committed(&s, name)), ["edited\n"; 2]);
    }
}

#[test]
fn a_reject_is_carried_out_before_a_retry_that_is_saved_with_it() {
    let s = project("a b", ONLY_RELEASED, "", "\nworkspace = \"worktree\"");

    s.fbatch(&["run"], 1);

    s.release("b");
    s.tick("Retry", "");
    s.tick("Reject", "");
    let summary = s.summary();
    let retry = summary
        .lines()
        .find(|line| line.starts_with("- [x] Retry"))
        .unwrap();
    s.write(
        "ideas/summary.md",
        format!("{retry}\n\n{}", summary.replace(retry, "")),
    );

    let log = s.fbatch(&["run"], 0).stderr;

    assert!(
        log.find("was rejected").unwrap() < log.find("Queued “").unwrap(),
        "{log}"
    );
}

#[test]
fn no_commit_holds_the_users_uncommitted_work_when_parts_use_worktrees() {
    let s = project(
        "a apart",
        ALL,
        "concurrency = 2",
        "\nworkspace = \"worktree\"",
    );
    s.write("t/apart", "1\n2\n3\n")
        .git(&["commit", "-qm", "Lines", "t/apart"]);
    s.write("t/apart", "private\n1\n2\n3\n")
        .write("t/new", "private\n")
        .fbatch(&["run"], 0);

    assert!(!s.git(&["log", "-p", "--all"]).contains("private"));
    assert_eq!(s.git(&["show", "fbatch/link:t/apart"]), "1\n2\n3\nedited\n");
    assert_eq!(
        s.run_file("link/part-2/left-out/t/new"),
        "private\nedited\n"
    );
    has(
        s.summary().split("## Completed").next().unwrap(),
        "its changes to `t/new` build on uncommitted work",
    );
    assert_eq!(s.git(&["status", "--porcelain"]), " M t/apart\n?? t/new\n");

    s.commit();
    s.tick("Accept", "");
    s.tick("Retry", "");

    s.fbatch(&["run"], 0);

    assert_eq!(committed(&s, "apart"), "private\n1\n2\n3\nedited\n");
    assert_eq!(lists(&s), ["t/a", "t/apart t/new", "t/new"]);
}
