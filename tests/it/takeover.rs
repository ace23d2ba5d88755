//! `fbatch takeover`, with a stand-in for the agent and for the user's work in it.

use rustix::process::Signal;

use crate::scenario::{Scenario, Spawned, headings, until};
use crate::stand_in::{agent, has};

/// In an attempt it edits a file, unless the item is an `Answer`. In a takeover it edits another,
/// and waits for `leave`.
const AGENT: &str = r#"if [ -z "$FBATCH_TITLE" ]; then
    cp "$T/args.$$" "$T/args"; cp "$T/env.$$" "$T/env"
    pwd > "$T/dir"; cat map.txt built.txt > "$T/seen"; echo mine > by-hand.txt
    touch "$T/opened"; hold leave; exit
fi
case $FBATCH_TITLE in
Slow) init; hold go;;
Answer) ;;
Partial) echo "round $(wc -l < "$T/starts")" > map.txt; first && { init; exit 1; };;
*) echo "round $(wc -l < "$T/starts")" > map.txt; cp by-hand.txt "$T/carried";;
esac
init; result Done; turn Done 10"#;

fn finished(kind: &str, title: &str, worker: &str) -> Scenario {
    let s = agent(kind, AGENT, "", worker);
    s.inbox(headings(&[title])).fbatch(&["run"], 0);
    s
}

fn open(s: &Scenario, name: &str) -> Spawned {
    let takeover = s.spawn(&["takeover", name]);
    until("the agent to open", || s.trace.join("opened").exists());
    takeover
}

fn branch(s: &Scenario, name: &str) -> String {
    let item = s.json(&["show", name]);
    item["branches"][0]["name"].as_str().unwrap().to_owned()
}

#[test]
fn the_session_opens_in_the_worktree_and_the_changes_are_accepted() {
    let cases = [
        ("claude", "--resume s1", "ANTHROPIC_API_KEY"),
        ("codex", "resume t1", "CODEX_API_KEY"),
    ];
    for (kind, resume, key) in cases {
        let setup = "setup = [\"sh\", \"-c\", \"echo built > built.txt\"]";
        let mut s = finished(kind, "Map", setup);
        s.variables.push((key.into(), "dummy-key".into()));
        s.release("leave");

        let done = s.fbatch(&["takeover", "map"], 0);

        has(&done.stdout, &format!("saved on {}", branch(&s, "map")));
        has(&s.read(s.trace.join("args")), resume);
        assert!(!s.read(s.trace.join("env")).contains("dummy-key"));
        assert_eq!(s.read(s.trace.join("seen")), "round 1\nbuilt\n");
        assert!(!s.root.join("by-hand.txt").exists());
        assert_eq!(s.git(&["worktree", "list"]).lines().count(), 1);
        has(&s.read(".fbatch/survey.json"), "\"has_new_commits\":true");

        s.fbatch(&["accept", "map"], 0);
        assert_eq!(s.read("by-hand.txt"), "mine\n");
        assert_eq!(s.read("map.txt"), "round 1\n");
        assert!(!s.root.join("built.txt").exists());
    }
}

#[test]
fn nothing_takes_the_worktree_from_under_the_user() {
    let s = finished("claude", "Map", "");
    let mut takeover = open(&s, "map");

    for verb in ["accept", "reject", "takeover"] {
        let done = s.fbatch(&[verb, "map"], 1);
        has(&(done.stdout + &done.stderr), "`fbatch takeover`");
    }
    let dir = s.read(s.trace.join("dir"));
    assert_eq!(s.read(format!("{}/by-hand.txt", dir.trim())), "mine\n");

    s.release("leave");
    assert_eq!(takeover.wait().status, Some(0));
    s.fbatch(&["accept", "map"], 0);
    assert_eq!(s.read("by-hand.txt"), "mine\n");
}

#[test]
fn a_revision_waits_for_the_user_and_builds_on_their_work() {
    let s = finished("claude", "Map", "");
    let mut takeover = open(&s, "map");
    s.fbatch(&["revise", "map", "--note", "Add a scale"], 0);

    let mut runner = s.spawn(&["run"]);
    until("the revision to begin", || {
        s.json(&["show", "map"])["state"] == "running"
    });
    assert_eq!(s.starts().len(), 1);

    s.release("leave");
    assert_eq!(takeover.wait().status, Some(0));
    assert_eq!(runner.wait().status, Some(0));
    assert_eq!(s.read(s.trace.join("carried")), "mine\n");
}

#[test]
fn the_work_is_saved_when_the_terminal_closes_or_fbatch_is_killed() {
    for signal in [Signal::HUP, Signal::INT, Signal::KILL] {
        let s = finished("claude", "Map", "");
        let mut takeover = open(&s, "map");

        // A closed terminal may signal only the first process of its session.
        if signal == Signal::HUP {
            takeover.signal(signal);
        } else {
            takeover.signal_group(signal);
        }
        takeover.wait();

        s.fbatch(&["accept", "map"], 0);
        assert_eq!(s.read("by-hand.txt"), "mine\n");
    }
}

#[test]
fn partial_work_that_was_taken_over_is_not_superseded() {
    for is_killed in [false, true] {
        let s = agent("claude", AGENT, "attempts = 1", "");
        s.inbox(headings(&["Partial"])).fbatch(&["run"], 1);
        let partial = branch(&s, "partial");
        let mut takeover = open(&s, "partial");
        if is_killed {
            takeover.signal_group(Signal::KILL);
        }
        s.release("leave");
        takeover.wait();

        s.fbatch(&["retry", "partial"], 0);
        s.fbatch(&["run"], 0);

        assert_eq!(s.json(&["diff", &partial])["review"], "waiting");
        s.fbatch(&["accept", &partial], 0);
        assert_eq!(s.read("by-hand.txt"), "mine\n");
    }
}

#[test]
fn with_no_waiting_branch_the_changes_get_one_of_their_own() {
    let s = finished("claude", "Answer", "");
    s.release("leave");

    let receipt = s.fbatch(&["takeover", "answer"], 0).stdout;

    let command = receipt.split('`').nth(1).unwrap();
    s.git(&["merge", command.strip_prefix("git merge ").unwrap()]);
    assert_eq!(s.read("by-hand.txt"), "mine\n");
}

#[test]
fn an_item_that_has_not_started_or_is_running_is_refused() {
    let s = agent("claude", AGENT, "", "");
    s.inbox(headings(&["Slow"]));
    has(&s.fbatch(&["takeover", "slow"], 1).stderr, "no session");

    let mut runner = s.spawn(&["run"]);
    until("the item to start", || s.starts().len() == 1);
    has(&s.fbatch(&["takeover", "slow"], 1).stderr, "is running");

    s.release("go");
    assert_eq!(runner.wait().status, Some(0));
}

#[test]
fn a_worker_without_sessions_is_refused() {
    let s = Scenario::new();
    s.configure("echo new > map.txt", "", "workspace = \"worktree\"");
    s.inbox(headings(&["Map"])).fbatch(&["run"], 0);

    let error = s.fbatch(&["takeover", "map"], 1).stderr;

    has(&error, "has no session to open");
    has(&error, &branch(&s, "map"));
}
