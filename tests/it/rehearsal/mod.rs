//! Rehearsals: waiting branches are merged and checked together, and land with one tick.

#[cfg(target_os = "linux")]
mod interruptions;
mod long_night;
mod misfits;
mod old_boxes;
mod repeats;
mod reviews;

use crate::morning::assert_has;
use crate::scenario::{Scenario, headings, until};

/// What an item does depends on how its title starts:
///
/// - `List` adds a line to `list.txt`, and resolves a conflict there by keeping both sides.
/// - `Stubborn` adds a line too, and never resolves anything.
/// - `Rename` changes `api.txt`, and `Use` copies it, so that together they fail the check.
/// - Any other writes a file of its own.
const WORKER: &str = r#"case $FBATCH_TITLE in
    List*|Stubborn*)
        if ! grep -q '^<<<<<<<' list.txt; then echo "$FBATCH_TITLE" >> list.txt
        elif [ "${FBATCH_TITLE#List}" != "$FBATCH_TITLE" ]; then sed -i '/^[<=>]\{7\}/d' list.txt
        fi;;
    Rename*) echo new > api.txt;;
    Use*) cp api.txt use.txt;;
    *) echo made > "$FBATCH_TITLE.txt";;
    esac"#;

/// Counts its runs in `$T/checks`. Once `$T/slow` exists, it waits on work with both `One` and
/// `Two` for as long as that file does.
const CHECK: &str = r#"echo >> "$T/checks"
    if [ -e One.txt ] && [ -e Two.txt ] && [ -e "$T/slow" ]; then
        touch "$T/held"; while [ -e "$T/slow" ]; do sleep 0.02; done
    fi
    [ ! -e broken ] || { echo 'error: main is broken'; exit 1; }
    ! grep -q '^<<<<<<<' list.txt || { echo 'error: list.txt has a conflict'; exit 1; }
    [ ! -e use.txt ] || cmp -s api.txt use.txt || { echo 'error: use.txt is out of date'; exit 1; }"#;

const REHEARSES: &str = "workspace = \"worktree\"\nrehearse = true\ncheck = [\"check\"]";

/// A project whose worker rehearses, with `titles` in its inbox.
fn night(titles: &[&str]) -> Scenario {
    night_with(titles, "", "attempts = 3")
}

/// As [`night`], with more for the worker to do, and other settings.
fn night_with(titles: &[&str], extra_work: &str, settings: &str) -> Scenario {
    let s = Scenario::new();
    s.write("list.txt", "start\n").write("api.txt", "old\n");
    s.commit();
    s.program("check", CHECK);
    s.configure(&format!("{WORKER}\n{extra_work}"), settings, REHEARSES);
    s.inbox(headings(titles));
    s
}

#[track_caller]
fn accept_all(s: &Scenario) {
    s.tick("Accept all", "");
    s.fbatch(&["run"], 0);
}

fn waiting_branches(s: &Scenario) -> Vec<String> {
    let names = s.git(&["branch", "--list", "fbatch/*", "--format=%(refname:short)"]);
    names.lines().map(str::to_owned).collect()
}

fn calls_of(s: &Scenario, title: &str) -> usize {
    s.started().iter().filter(|one| *one == title).count()
}

fn check_count(s: &Scenario) -> usize {
    s.read_or_empty(s.trace.join("checks")).lines().count()
}

fn rehearsal_count(s: &Scenario) -> usize {
    let ledger = s.read_or_empty(".fbatch/ledger.jsonl");
    ledger.matches("{\"rehearsed\":").count()
}

#[track_caller]
fn until_offered(s: &Scenario) {
    until("the Accept all box", || {
        s.summary_or_empty().contains("- [ ] Accept all")
    });
}

/// Asserts that the check passes on main, and that no work there is uncommitted.
#[track_caller]
fn assert_main_is_green(s: &Scenario) {
    let check = s.command(s.base().join("bin/check")).output().unwrap();
    assert!(check.status.success(), "{check:?}");
    assert_eq!(s.git(&["status", "--porcelain", "--", "*.txt"]), "");
}

/// Commits a file to main, as the user.
fn commit_file(s: &Scenario, path: &str, text: &str) {
    s.write(path, text).git(&["add", path]);
    s.git(&["commit", "-q", "-m", "By hand", "--", path]);
}

#[test]
fn branches_that_fit_are_checked_once_together_and_land_with_one_tick() {
    let s = night(&["One", "Two", "Three"]);

    let log = s.fbatch(&["run"], 0).stderr;
    assert_has(&log, &["rehearsing 3 branches on main", "3 of 3 branches"]);
    assert_eq!((s.starts().len(), check_count(&s)), (3, 4));
    assert!(!s.root.join("One.txt").exists());

    accept_all(&s);

    assert_eq!(check_count(&s), 4);
    for file in ["One.txt", "Two.txt", "Three.txt"] {
        assert_eq!(s.read(file), "made\n");
    }
    assert_eq!(waiting_branches(&s), [""; 0]);
    assert!(!s.summary().contains("] Accept"));
}

#[test]
fn a_worker_without_the_setting_is_not_rehearsed() {
    let s = night(&["List A", "List B"]);
    s.configure(WORKER, "attempts = 3", &REHEARSES.replace("true", "false"));

    s.fbatch(&["run"], 0);

    assert_eq!((s.starts().len(), check_count(&s)), (2, 2));
    assert_eq!(rehearsal_count(&s), 0);
    assert!(!s.summary().contains("Accept all"));
}

#[test]
fn the_setting_needs_a_worktree() {
    let s = Scenario::new();
    s.configure("", "", "rehearse = true");

    let error = s.fbatch(&["run"], 2).stderr;

    assert_has(
        &error,
        &["fbatch.toml:", "rehearse", "workspace = \"worktree\""],
    );
}

#[test]
fn init_turns_it_on_for_an_agent() {
    let s = Scenario::new();
    s.program("claude", "exit 0");

    s.fbatch(&["init"], 0);

    assert_has(&s.read("fbatch.toml"), &["\nrehearse = true"]);
    s.fbatch(&["list"], 0);
}

#[test]
fn the_end_of_the_night_is_announced_once_the_box_is_there() {
    let s = night(&["List A", "List B", "List C"]);
    let notify = s.program(
        "notify",
        r#"grep -c 'Accept all' ideas/summary.md >> "$T/boxes""#,
    );
    let table = format!("[notify.me]\ncommand = [{notify:?}]\non = [\"drained\"]\n");
    s.write("fbatch.toml", s.read("fbatch.toml") + &table);

    let mut watch = s.spawn(&["watch"]);
    until("the notification", || {
        s.read_or_empty(s.trace.join("boxes")).ends_with('\n')
    });
    assert_eq!(s.starts().len(), 5);
    s.fbatch(&["stop"], 0);
    watch.wait();

    let boxes = s.read(s.trace.join("boxes"));
    assert!(boxes.lines().count() == 1 && boxes != "0\n", "{boxes:?}");
}
