//! Seeing a branch's change, and branches that the user deals with in git.

use std::fs;

use serde_json::{Value, json};

use crate::morning::{WORKTREE, assert_has};
use crate::scenario::{Scenario, headings, until};

const WRITES_ITS_FILE: &str = r#"echo "spring tide" > "$FBATCH_TITLE.txt""#;
const PATCH: &str = ".fbatch/patches/one.patch";

fn after_a_run(script: &str, inbox: &str) -> Scenario {
    let s = Scenario::new();
    s.configure(script, "", WORKTREE);
    s.inbox(inbox).fbatch(&["run"], 0);
    s
}

fn with_one_branch() -> Scenario {
    after_a_run(WRITES_ITS_FILE, &headings(&["one"]))
}

fn with_a_dependent(script: &str) -> Scenario {
    let s = Scenario::new();
    s.configure(script, "", WORKTREE);
    s.fbatch(&["add", "one"], 0);
    s.fbatch(&["add", "two", "--after", "one"], 0);
    s.fbatch(&["run"], 0);
    s
}

fn changed_paths(s: &Scenario, args: &[&str]) -> Vec<String> {
    let diff = s.json(&[&["diff"], args].concat());
    let files = diff["files"].as_array().unwrap_or_else(|| panic!("{diff}"));
    let paths = files.iter().map(|file| file["path"].as_str().unwrap());
    paths.map(str::to_owned).collect()
}

fn review(s: &Scenario, name: &str) -> Value {
    s.json(&["show", name])["review"].clone()
}

fn survey(s: &Scenario, branch: &str) -> Value {
    let cache: Value = serde_json::from_str(&s.read(".fbatch/survey.json")).unwrap();
    cache["survey"][branch].clone()
}

fn commit_file(s: &Scenario, path: &str, content: &str) {
    s.write(path, content).git(&["add", path]);
    s.git(&["commit", "-qm", "By hand"]);
}

fn commit_on_branch(s: &Scenario, branch: &str, path: &str) {
    s.git(&["switch", "-q", branch]);
    commit_file(s, path, "mine\n");
    s.git(&["switch", "-q", "main"]);
}

#[track_caller]
fn assert_has_left(s: &Scenario, expected: &str) {
    s.fbatch(&["run"], 0);
    assert_eq!(review(s, "one"), expected);
    assert!(!s.summary().contains("- [ ] Accept"), "{}", s.summary());
    assert_eq!(s.read_or_empty(PATCH), "");
}

#[test]
fn a_waiting_branch_has_a_patch_that_git_does_not_see() {
    let s = with_one_branch();
    s.git(&["config", "color.ui", "always"]);
    s.git(&["config", "diff.noprefix", "true"]);

    let piped = s.fbatch(&["diff", "one"], 0).stdout;
    assert_has(&piped, &["+++ b/one.txt\n", "\n+spring tide\n"]);
    assert_eq!(s.read(PATCH), piped);
    assert_eq!(s.fbatch(&["diff", "fbatch/one"], 0).stdout, piped);
    assert_eq!(changed_paths(&s, &["one"]), ["one.txt"]);
    assert_eq!(s.git(&["status", "--porcelain"]), "");
    assert!(!s.git(&["ls-files"]).contains(".patch"));

    fs::remove_file(s.root.join(PATCH)).unwrap();
    s.write(".fbatch/survey.json", "{").fbatch(&["run"], 0);
    assert_eq!(s.read(PATCH), piped);
}

#[test]
fn status_and_show_tell_the_decisions_apart_and_diff_outlasts_them() {
    let s = after_a_run(WRITES_ITS_FILE, &headings(&["one", "two", "three"]));
    s.fbatch(&["accept", "one"], 0);
    s.fbatch(&["reject", "two"], 0);

    let status = s.json(&["status"]);
    let items = status["items"].as_array().unwrap().iter();
    let states: Vec<_> = items
        .map(|item| json!([item["state"], item["review"]]))
        .collect();
    let expected = ["accepted", "rejected", "waiting"].map(|review| json!(["completed", review]));
    assert_eq!(states, expected);
    assert_has(
        &s.fbatch(&["status"], 0).stdout,
        &[
            "one (accepted",
            "two (rejected",
            "three (to review",
            "1 branch waits",
        ],
    );
    assert_has(&s.fbatch(&["show", "one"], 0).stdout, &["accepted"]);

    assert_eq!(changed_paths(&s, &["one"]), ["one.txt"]);
    assert_eq!(changed_paths(&s, &["two"]), ["two.txt"]);
    assert_eq!(
        fs::read_dir(s.root.join(".fbatch/patches"))
            .unwrap()
            .count(),
        1
    );

    s.fbatch(&["retry", "two"], 0);
    assert_eq!(s.json(&["list"])["items"][0]["review"], "rejected");
}

#[test]
fn an_item_that_builds_on_another_shows_all_that_accept_would_merge() {
    let s = with_a_dependent(WRITES_ITS_FILE);

    assert_has(&s.fbatch(&["diff", "two"], 0).stderr, &["builds on “one”"]);
    assert_eq!(changed_paths(&s, &["two"]), ["one.txt", "two.txt"]);
    assert_eq!(survey(&s, "fbatch/two")["builds_on"], json!(["one"]));
    assert_eq!(survey(&s, "fbatch/two")["overlaps"], json!([]));

    s.fbatch(&["accept", "one"], 0);
    assert_eq!(changed_paths(&s, &["two"]), ["two.txt"]);
    assert_eq!(survey(&s, "fbatch/two")["builds_on"], json!([]));
}

#[test]
fn a_squashed_dependency_is_neither_shown_nor_a_conflict() {
    let s = with_a_dependent(r#"echo "$FBATCH_TITLE" >> list.txt"#);
    s.git(&["merge", "--squash", "fbatch/one"]);
    s.git(&["commit", "-qm", "Squashed"]);
    s.fbatch(&["run"], 0);

    assert_eq!(survey(&s, "fbatch/two")["conflicts_with_target"], json!([]));
    assert_has(&s.read(".fbatch/patches/two.patch"), &["\n one\n+two\n"]);
}

#[test]
fn overlaps_and_conflicts_follow_the_target() {
    let script = r#"echo "$FBATCH_TITLE" > list.txt; echo same > same.txt"#;
    let s = after_a_run(script, &headings(&["one", "two"]));
    assert_eq!(
        survey(&s, "fbatch/one")["overlaps"],
        json!([
            {"path": "list.txt", "others": ["two"], "conflicts": {"fbatch/two": "two"}},
            {"path": "same.txt", "others": ["two"], "conflicts": {}},
        ])
    );

    s.fbatch(&["accept", "one"], 0);
    let two = survey(&s, "fbatch/two");
    assert_eq!(two["conflicts_with_target"], json!(["list.txt"]));
    assert_eq!(two["overlaps"], json!([]));
    assert_eq!(changed_paths(&s, &["two"]), ["list.txt", "same.txt"]);
}

#[test]
fn odd_names_binary_files_renames_and_submodules_are_shown() {
    let s = Scenario::new();
    let pointer = |digit: &str| format!("160000,{},vendor", digit.repeat(40));
    s.configure(
        r#"mv old.txt new.txt; printf 'a\0b' > blob.bin; echo x > "$(printf 'é [1]\t*')""#,
        "",
        WORKTREE,
    );
    s.write("old.txt", "the same\n").commit();
    s.inbox(headings(&["one"])).fbatch(&["run"], 0);
    s.git(&["switch", "-q", "fbatch/one"]);
    s.git(&["update-index", "--add", "--cacheinfo", &pointer("1")]);
    s.git(&["commit", "-qm", "Add a submodule"]);
    s.git(&["switch", "-q", "main"]);
    s.git(&["config", "diff.ignoreSubmodules", "all"]);

    let files = &s.json(&["diff", "one"])["files"];
    assert_eq!(
        changed_paths(&s, &["one"]),
        ["blob.bin", "new.txt", "vendor", "é [1]\t*"]
    );
    assert_eq!(files[0]["binary"], true);
    assert_eq!(files[1]["old_path"], "old.txt");

    let patch = s.trace.join("patch");
    fs::write(&patch, s.fbatch(&["diff", "one"], 0).stdout).unwrap();
    s.git(&["apply", "--index", patch.to_str().unwrap()]);
    assert_eq!(s.read("blob.bin"), "a\0b");
}

#[test]
fn the_patch_file_is_masked_and_limited_and_the_pipe_is_whole() {
    let s = Scenario::new();
    s.write(".gitignore", ".env\n");
    s.write(".env", "API_TOKEN=tide-7Qp2-kX91-mm40\n");
    s.configure(
        r#"read -r line < .env; echo "uses ${line#*=}" > a.txt
        wide=$(printf '%01000d' 0); n=0
        while [ $n -lt 2000 ]; do echo "$wide"; n=$((n + 1)); done > z.txt"#,
        "",
        &format!("{WORKTREE}\ncopy = [\".env\"]"),
    );
    s.commit();
    s.inbox(headings(&["one"])).fbatch(&["run"], 0);

    let patch = s.read(PATCH);
    assert!(patch.contains("+uses [masked]") && !patch.contains("7Qp2"));
    assert!(patch.len() < 1_100_000 && patch.ends_with("shows it all]\n"));
    assert!(!s.json(&["diff", "one"]).to_string().contains("7Qp2"));
    assert!(s.fbatch(&["diff", "one"], 0).stdout.len() > 2_000_000);

    let page = s.fbatch(&["summary", "--html"], 0).stdout;
    assert!(page.contains("uses [masked]") && !page.contains("7Qp2"));
    assert!(page.len() < 500_000 && page.contains("shows it all]"));
}

#[test]
fn a_running_item_shows_its_work_so_far() {
    let s = Scenario::new();
    let script = r#"echo draft > a.txt; : > "$T/written"; hold go"#;
    s.configure(script, "", WORKTREE);
    s.inbox(headings(&["one"]));
    s.fbatch(&["diff", "one"], 1);

    let _runner = s.spawn(&["watch"]);
    until("the file is written", || s.trace.join("written").exists());
    let shown = s.fbatch(&["diff", "one"], 0);
    assert_has(&shown.stdout, &["+draft"]);
    assert_has(&shown.stderr, &["its work so far"]);

    s.release("go");
    until("it has finished", || review(&s, "one") == "waiting");
    assert_eq!(changed_paths(&s, &["one"]), ["a.txt"]);
}

#[test]
fn the_last_revision_can_be_seen_alone() {
    let script = "case $input in *document*) echo docs > docs.txt;; *) echo made > a.txt;; esac";
    let s = after_a_run(script, &headings(&["one"]));
    s.fbatch(&["diff", "one", "--last"], 1);
    s.fbatch(&["revise", "one", "--note", "Now document it"], 0);
    s.fbatch(&["run"], 0);

    assert_eq!(changed_paths(&s, &["one"]), ["a.txt", "docs.txt"]);
    assert_eq!(changed_paths(&s, &["one", "--last"]), ["docs.txt"]);
    assert_eq!(
        survey(&s, "fbatch/one")["last_revision"][0]["path"],
        "docs.txt"
    );
    assert_has(
        &s.fbatch(&["show", "one"], 0).stdout,
        &["revision 1", "“Now document it” (completed)"],
    );
}

#[test]
fn a_branch_merged_by_hand_leaves_the_page_however_it_was_merged() {
    let ways: [&[&[&str]]; 4] = [
        &[&["merge", "--no-edit", "fbatch/one"]],
        &[&["merge", "--no-edit", "--strategy=ours", "fbatch/one"]],
        &[&["cherry-pick", "fbatch/one"]],
        &[
            &["merge", "--squash", "fbatch/one"],
            &["commit", "-m", "Squashed"],
            &["branch", "-D", "fbatch/one"],
        ],
    ];
    for commands in ways {
        let s = with_one_branch();
        for command in commands {
            s.git(command);
        }

        assert_has_left(&s, "accepted");
        assert_eq!(changed_paths(&s, &["one"]), ["one.txt"]);
    }
}

#[test]
fn a_squash_is_recognised_after_its_lines_have_changed_again() {
    let s = with_one_branch();
    commit_on_branch(&s, "fbatch/one", "mine.txt");
    s.git(&["merge", "--squash", "fbatch/one"]);
    s.git(&["commit", "-qm", "Squashed"]);
    commit_file(&s, "one.txt", "neap tide\n");

    assert_has_left(&s, "accepted");
}

#[test]
fn a_renamed_branch_is_left_to_the_user() {
    let s = with_one_branch();
    s.git(&["branch", "-m", "fbatch/one", "tides"]);
    s.git(&["switch", "-q", "tides"]);
    s.git(&["commit", "-q", "--amend", "-m", "Mine now"]);
    s.git(&["switch", "-q", "main"]);

    assert_has_left(&s, "moved");
    assert_has(&s.summary(), &["moved by hand to `tides`"]);
}

#[test]
fn the_renaming_of_an_earlier_branch_of_that_name_is_no_move() {
    let s = Scenario::new();
    s.configure(WRITES_ITS_FILE, "", WORKTREE);
    s.git(&["branch", "fbatch/one"]);
    s.git(&["branch", "-m", "fbatch/one", "last-year"]);
    commit_file(&s, "other.txt", "unrelated\n");
    s.inbox(headings(&["one"])).fbatch(&["run"], 0);
    s.git(&["branch", "-D", "fbatch/one"]);

    assert_has_left(&s, "deleted");
}

#[test]
fn a_branch_that_was_reset_to_its_target_is_not_accepted() {
    let s = with_one_branch();
    commit_file(&s, "one.txt", "neap tide\n");
    s.git(&["branch", "-f", "fbatch/one", "main"]);

    s.fbatch(&["run"], 0);
    assert_eq!(review(&s, "one"), "waiting");
    assert!(changed_paths(&s, &["one"]).is_empty());

    s.git(&["branch", "-D", "fbatch/one"]);
    assert_has_left(&s, "deleted");
}

#[test]
fn a_branch_that_was_amended_and_then_merged_is_accepted() {
    let s = with_one_branch();
    s.git(&["switch", "-q", "fbatch/one"]);
    s.write("one.txt", "neap tide\n");
    s.git(&["commit", "-qa", "--amend", "--no-edit"]);
    s.git(&["switch", "-q", "main"]);
    s.git(&["merge", "-q", "--no-edit", "fbatch/one"]);

    assert_has_left(&s, "accepted");
}

#[test]
fn a_branch_that_was_corrected_squashed_and_deleted_is_accepted() {
    let s = with_one_branch();
    commit_on_branch(&s, "fbatch/one", "one.txt");
    s.fbatch(&["run"], 0);
    assert_has(&s.fbatch(&["summary", "--html"], 0).stdout, &["+mine"]);

    s.git(&["merge", "--squash", "fbatch/one"]);
    s.git(&["commit", "-qm", "Squashed"]);
    s.git(&["branch", "-D", "fbatch/one"]);

    assert_has_left(&s, "accepted");
}

#[test]
fn a_merge_into_another_branch_decides_nothing() {
    let s = with_one_branch();
    s.git(&["switch", "-qc", "trial"]);
    s.git(&["merge", "-q", "--no-edit", "fbatch/one"]);

    s.fbatch(&["run"], 0);
    assert_eq!(review(&s, "one"), "waiting");
}

#[test]
fn a_branch_that_cannot_be_read_is_not_taken_for_deleted() {
    let s = with_one_branch();
    let (refs, aside) = (
        s.root.join(".git/refs/heads/fbatch"),
        s.root.join(".git/aside"),
    );
    // Unlike a lack of permission, a link to itself is an error for every user.
    fs::rename(&refs, &aside).unwrap();
    std::os::unix::fs::symlink(&refs, &refs).unwrap();
    s.fbatch(&["run"], 0);

    fs::remove_file(&refs).unwrap();
    fs::rename(&aside, &refs).unwrap();
    assert_eq!(review(&s, "one"), "waiting");
}

#[test]
fn watch_notices_a_commit_a_merge_and_a_deletion() {
    let s = after_a_run(WRITES_ITS_FILE, &headings(&["one", "two"]));
    let elsewhere = s.trace.join("elsewhere");
    let elsewhere = elsewhere.to_str().unwrap();
    s.git(&["worktree", "add", "-q", elsewhere, "fbatch/two"]);
    fs::remove_file(s.root.join(PATCH)).unwrap();
    let _runner = s.spawn(&["watch"]);
    until("the first survey", || s.root.join(PATCH).exists());

    fs::write(s.trace.join("elsewhere/two.txt"), "mine\n").unwrap();
    s.git(&["-C", elsewhere, "commit", "-qam", "Mine"]);
    until("the commit is seen", || {
        survey(&s, "fbatch/two")["has_new_commits"] == true
    });
    assert_has(&s.read(".fbatch/patches/two.patch"), &["+mine"]);

    s.git(&["merge", "-q", "--no-edit", "fbatch/two"]);
    until("the merge is seen", || review(&s, "two") == "accepted");
    s.git(&["branch", "-D", "fbatch/one"]);
    until("the page is empty", || {
        !s.summary().contains("- [ ] Accept")
    });
    assert_eq!(review(&s, "one"), "deleted");
}

/// An item that has failed with partial work, and that completes when it is run again.
fn with_partial_work() -> Scenario {
    let s = Scenario::new();
    let script = r#"if [ -e "$T/tried" ]; then echo whole > a.txt
        else : > "$T/tried"; echo half > a.txt; exit 1; fi"#;
    s.configure(script, "", WORKTREE);
    s.inbox(headings(&["one"])).fbatch(&["run"], 1);
    s
}

#[test]
fn superseded_work_leaves_the_page_and_can_be_brought_back() {
    let s = with_partial_work();
    s.fbatch(&["retry", "one"], 0);
    s.fbatch(&["run"], 0);

    assert_eq!(s.summary().matches("- [ ] Accept").count(), 1);
    assert_has(&s.fbatch(&["diff", "one"], 0).stdout, &["+whole"]);
    assert_eq!(s.json(&["diff", "fbatch/one"])["review"], "superseded");
    let kept = s.git(&[
        "for-each-ref",
        "--format=%(refname)",
        "refs/fbatch/rejected",
    ]);
    assert_has(&s.summary(), &[kept.trim()]);
    assert_has(
        &s.git(&["show", &format!("{}:a.txt", kept.trim())]),
        &["half"],
    );
}

#[test]
fn partial_work_with_the_users_own_commit_is_not_superseded() {
    let s = with_partial_work();
    commit_on_branch(&s, "fbatch/one", "mine.txt");
    s.fbatch(&["retry", "one"], 0);
    s.fbatch(&["run"], 0);

    assert_eq!(s.json(&["diff", "fbatch/one"])["review"], "waiting");
    assert_eq!(changed_paths(&s, &["fbatch/one"]), ["a.txt", "mine.txt"]);
}

#[test]
fn two_completed_runs_of_one_item_both_wait() {
    let entry = "## one\nrepeat: yes\n\nDo it.\n";
    let s = after_a_run(r#"echo $$ > "$$.txt""#, entry);
    s.inbox(entry).fbatch(&["run"], 0);

    assert_has(&s.fbatch(&["status"], 0).stdout, &["2 branches wait"]);
}

#[test]
fn after_a_merge_of_the_target_only_the_branchs_own_work_is_shown() {
    let s = with_one_branch();
    commit_file(&s, "other.txt", "unrelated\n");
    s.git(&["switch", "-q", "fbatch/one"]);
    s.git(&["merge", "-q", "--no-edit", "main"]);
    s.git(&["switch", "-q", "main"]);

    assert_eq!(changed_paths(&s, &["one"]), ["one.txt"]);
    s.fbatch(&["reject", "one"], 0);
    assert_eq!(changed_paths(&s, &["one"]), ["one.txt"]);
}
