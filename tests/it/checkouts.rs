//! Checkouts: their reuse, where they are, and faults in preparing them.

use std::fs;
use std::path::PathBuf;

use crate::scenario::{Scenario, headings};
use crate::stand_in::has;

const OUTSIDE: &str = "git.worktrees = \"~/trees\"";
/// Records where the worker runs, in `$T/dir.TITLE.ATTEMPT`.
const NOTE_DIR: &str = "pwd > \"$T/dir.$FBATCH_TITLE.$FBATCH_ATTEMPT\"\n";
/// Leaves a draft and asks, and then finishes if the draft is still there.
const ASK_ONCE: &str = r#"[ -e draft ] && { echo done > final; exit; }
echo half > draft
echo '{"questions": [{"question": "Which?", "options": ["Left"]}]}' > "$FBATCH_RESULT""#;

fn configure(s: &Scenario, script: &str, settings: &str, worker: &str) {
    let worker = format!("\nworkspace = \"worktree\"\n{worker}");
    s.configure(&format!("{NOTE_DIR}{script}"), settings, &worker);
}

fn dir_of(s: &Scenario, call: &str) -> PathBuf {
    s.read(s.trace.join(format!("dir.{call}"))).trim().into()
}

fn worktree_count(s: &Scenario) -> usize {
    s.git(&["worktree", "list"]).lines().count()
}

#[test]
fn items_take_turns_in_one_checkout_which_goes_when_the_run_ends() {
    let s = Scenario::new();
    configure(&s, r#"touch "$FBATCH_TITLE.txt""#, "", "");

    s.inbox(headings(&["A", "B", "C"])).fbatch(&["run"], 0);

    assert_eq!(dir_of(&s, "A.1"), dir_of(&s, "B.1"));
    assert_eq!(dir_of(&s, "A.1"), dir_of(&s, "C.1"));
    assert_eq!(
        s.git(&["diff", "--name-only", "main...fbatch/c"]),
        "C.txt\n"
    );
    assert!(!dir_of(&s, "A.1").exists());
    assert_eq!(worktree_count(&s), 1);
}

#[test]
fn the_next_item_gets_back_what_the_last_one_changed_or_deleted() {
    let s = Scenario::new();
    s.write("edited", "old\n").write("dir/deleted", "old\n");
    s.commit();
    let script = r#"cat edited dir/deleted > "$T/seen.$FBATCH_TITLE"
git status --porcelain >> "$T/seen.$FBATCH_TITLE"
echo new > edited; rm -r dir; touch added"#;
    configure(&s, script, "", "");

    s.inbox(headings(&["A", "B", "C"])).fbatch(&["run"], 0);

    assert_eq!(s.read(s.trace.join("seen.B")), "old\nold\n");
    assert_eq!(s.read(s.trace.join("seen.C")), "old\nold\n");
}

#[test]
fn a_cache_stays_for_the_next_run_until_it_is_pruned() {
    let s = Scenario::new();
    s.write(".gitignore", "deps/\n").commit();
    let worker =
        "cache = [\"deps\"]\nsetup = [\"sh\", \"-c\", \"mkdir -p deps; echo x >> deps/runs\"]";
    configure(&s, r#"cp deps/runs "$T/runs""#, "", worker);

    s.inbox(headings(&["A"])).fbatch(&["run"], 0);
    s.inbox(headings(&["B"])).fbatch(&["run"], 0);
    assert_eq!(s.read(s.trace.join("runs")), "x\nx\n");
    assert_eq!(s.git(&["branch", "--list", "fbatch/*"]), "");

    configure(&s, "", "disk.keep = \"1ms\"", worker);
    s.fbatch(&["run"], 0);
    assert_eq!(worktree_count(&s), 1);
}

#[test]
fn a_cache_that_breaks_the_setup_is_dropped() {
    let s = Scenario::new();
    s.write(".gitignore", "deps/\n").commit();
    let worker = "cache = [\"deps\"]\nsetup = [\"test\", \"!\", \"-e\", \"deps/broken\"]";
    configure(&s, "mkdir deps; touch deps/broken", "", worker);

    s.inbox(headings(&["A", "B"])).fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["A", "B"]);
}

#[test]
fn a_waiting_item_keeps_its_checkout_when_the_place_changes() {
    let s = Scenario::new();
    configure(&s, ASK_ONCE, "", "");
    s.inbox(headings(&["A"])).fbatch(&["run"], 3);
    let first = dir_of(&s, "A.1");
    assert!(first.starts_with(s.root.join(".fbatch/worktrees")));

    let script = format!("pwd > \"$T/dir.$FBATCH_TITLE\"\n{ASK_ONCE}");
    configure(&s, &script, OUTSIDE, "");
    s.tick("Left", "");
    s.fbatch(&["add", "B"], 0);
    s.fbatch(&["run"], 3);

    assert_eq!(s.completed(), ["A"]);
    assert_eq!(dir_of(&s, "A"), first);
    assert!(!first.exists());
    assert!(!dir_of(&s, "B").starts_with(&s.root));
    assert!(dir_of(&s, "B").join("draft").exists());
}

#[test]
fn a_copy_of_the_project_leaves_the_originals_checkouts_alone() {
    for settings in ["", OUTSIDE] {
        let mut s = Scenario::new();
        configure(&s, ASK_ONCE, settings, "");
        s.inbox(headings(&["A"])).fbatch(&["run"], 3);
        let checkout = dir_of(&s, "A.1");
        let link = s.read(checkout.join(".git"));

        let original = s.root.clone();
        s.root = s.base().join("copy");
        let mut copy = s.command("cp");
        copy.current_dir(s.base())
            .arg("-a")
            .args([&original, &s.root]);
        assert!(copy.status().unwrap().success());
        s.tick("Left", "");
        s.fbatch(&["run"], 0);
        s.fbatch(&["accept", "a"], 0);

        assert_eq!(s.read("final"), "done\n");
        assert_eq!(worktree_count(&s), 1);
        assert_eq!(s.read(checkout.join(".git")), link);
        assert!(checkout.join("draft").exists());
        assert!(!checkout.join("final").exists());
    }
}

#[test]
fn a_moved_project_takes_its_checkouts_along() {
    for settings in ["", OUTSIDE] {
        let mut s = Scenario::new();
        configure(&s, ASK_ONCE, settings, "");
        s.inbox(headings(&["A"])).fbatch(&["run"], 3);
        fs::write(dir_of(&s, "A.1").join("unsaved"), "mine").unwrap();

        let moved = s.base().join("moved");
        fs::rename(&s.root, &moved).unwrap();
        s.root = moved;
        s.tick("Left", "");
        s.fbatch(&["run"], 0);

        assert_eq!(s.git(&["show", "fbatch/a:unsaved"]), "mine");
        assert_eq!(worktree_count(&s), 1);
    }
}

#[test]
fn a_place_that_cannot_be_used_pauses_the_worker() {
    let s = Scenario::new();
    configure(&s, "", "git.worktrees = \"README.md/trees\"", "");

    s.inbox(headings(&["A", "B"])).spawn(&["run"]).wait();

    assert!(s.failed().is_empty());
    has(&s.summary(), "git.worktrees");
}

#[test]
fn a_failing_setup_pauses_the_worker_until_a_commit_mends_it() {
    let s = Scenario::new();
    let setup = "setup = [\"sh\", \"-c\", \"touch litter; test -e mended\"]";
    configure(&s, "touch work", "", setup);

    s.inbox(headings(&["A", "B"])).spawn(&["run"]).wait();
    assert!(s.failed().is_empty());
    assert!(s.starts().is_empty());
    assert_eq!(s.git(&["branch", "--list", "fbatch/*"]), "");

    s.write("mended", "").commit();
    s.fbatch(&["resume"], 0);
    s.fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["B", "A"]);
}

#[test]
fn a_setup_that_earlier_work_has_broken_fails_only_that_item() {
    let s = Scenario::new();
    let setup = "setup = [\"test\", \"!\", \"-e\", \"A\"]";
    configure(&s, r#"touch "$FBATCH_TITLE""#, "", setup);

    s.inbox("- [ ] A\n- [ ] B\n  after: a\n- [ ] C\n")
        .fbatch(&["run"], 1);

    assert_eq!(s.failed(), ["B"]);
    assert_eq!(s.completed(), ["A", "C"]);
}

#[test]
fn a_worktree_that_was_replaced_is_no_success_and_its_files_stay() {
    let s = Scenario::new();
    let script = r#"here=$PWD; cd /; rm -rf "$here"; mkdir "$here"; echo mine > "$here/new""#;
    configure(&s, script, "", "");

    s.inbox(headings(&["A"])).fbatch(&["run"], 1);

    assert_eq!(s.git(&["branch", "--list", "fbatch/*"]), "");
    let mut left = fs::read_dir(s.root.join(".fbatch/worktrees")).unwrap();
    let kept = left.next().unwrap().unwrap().path();
    assert_eq!(s.read(kept.join("new")), "mine\n");
}

#[test]
fn a_large_checkout_is_out_of_sight_between_runs_and_serves_the_next_one_clean() {
    let s = Scenario::new();
    for number in 0..1500 {
        s.write(&format!("src/{number:0>150}"), "x\n");
    }
    s.write(".gitignore", "*.o\n").commit();
    let script = "ls -i README.md >> $T/inodes; ls > $T/$FBATCH_TITLE; \
                  echo x > $FBATCH_TITLE.txt; echo x > a.o";
    s.configure(script, "", "workspace = \"worktree\"");

    s.inbox("- [ ] One\n").spawn(&["run"]).wait();
    assert!(!s.root.join(".fbatch/worktrees/checkout-1").exists());
    assert_eq!(s.git(&["worktree", "list"]).lines().count(), 1);
    let mut kept = walkdir::WalkDir::new(s.root.join(".git/fbatch")).into_iter();
    assert!(kept.any(|entry| entry.unwrap().file_name() == "README.md"));

    s.inbox("- [ ] Two\n").spawn(&["run"]).wait();
    assert_eq!(s.completed(), ["One", "Two"]);
    let inodes = s.read(s.trace.join("inodes"));
    assert_eq!(inodes.lines().next(), inodes.lines().nth(1));
    let seen = s.read(s.trace.join("Two"));
    assert_eq!(seen, "README.md\nfbatch.toml\nideas\nsrc\n");
}

#[test]
fn a_folder_that_one_item_moved_over_another_does_not_reach_the_next() {
    let s = Scenario::new();
    s.write("api/index.js", "old\n")
        .write("api2/index.js", "newer\n");
    s.commit();
    let script = r#"cat api/index.js >> "$T/seen"; rm -r api; mv api2 api"#;
    configure(&s, script, "", "");

    s.inbox(headings(&["A", "B", "C", "D"])).fbatch(&["run"], 0);

    assert_eq!(s.read(s.trace.join("seen")), "old\n".repeat(4));
}
