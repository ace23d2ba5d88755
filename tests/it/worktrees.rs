//! Work in a worktree, and the checks that fbatch runs there.

use serde_json::json;

use crate::scenario::{Scenario, headings, until};
use crate::stand_in::{self, agent, given, has, prompt};

/// A project whose worker runs `script` in a worktree.
fn in_worktree(script: &str, settings: &str, worker_settings: &str) -> Scenario {
    let s = Scenario::new();
    s.configure(
        script,
        settings,
        &format!("\nworkspace = \"worktree\"\n{worker_settings}"),
    );
    s
}

fn changed_files(s: &Scenario, branch: &str) -> Vec<String> {
    let names = s.git(&["diff", "--name-only", &format!("main...fbatch/{branch}")]);
    names.lines().map(str::to_owned).collect()
}

#[test]
fn changes_go_to_a_branch_even_after_a_failure_and_the_users_checkout_is_untouched() {
    let script =
        r#"[ "$FBATCH_TITLE" = Idle ] || echo new >> README.md; [ "$FBATCH_TITLE" != Bad ]"#;
    let s = in_worktree(script, "", "");
    s.write("staged.txt", "staged\n")
        .git(&["add", "staged.txt"]);
    s.write("README.md", "Half a thought.\n");

    s.inbox(headings(&["Good", "Bad", "Idle"]))
        .fbatch(&["run"], 1);

    let branches = s.git(&["branch", "--list", "fbatch/*", "--format=%(refname:short)"]);
    assert_eq!(branches, "fbatch/bad\nfbatch/good\n");
    for branch in branches.lines() {
        assert_eq!(
            s.git(&["show", &format!("{branch}:README.md")]),
            "A project.\nnew\n"
        );
    }
    assert_eq!(
        s.git(&["status", "--porcelain"]),
        " M README.md\nA  staged.txt\n"
    );
    assert_eq!(s.read("README.md"), "Half a thought.\n");
    assert_eq!(s.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn inputs_copies_and_setup_are_there_but_not_on_the_branch() {
    let worker_settings = "copy = [\".env\"]\nsetup = [\"sh\", \"-c\", \"echo built > built.txt\"]";
    let s = in_worktree(
        "cat designs/map.md .env built.txt > seen.txt",
        "",
        worker_settings,
    );
    s.write(
        "designs/map.md",
        "---\ntitle: Map\nnext_action: draw it\n---\nUncommitted.\n",
    );
    s.write(".env", "port=1\n");

    s.fbatch(&["run"], 0);

    assert_eq!(changed_files(&s, "map"), ["seen.txt"]);
    has(
        &s.git(&["show", "fbatch/map:seen.txt"]),
        "Uncommitted.\nport=1\nbuilt\n",
    );
}

#[test]
fn a_failed_setup_calls_no_worker() {
    let s = in_worktree(
        "",
        "",
        "setup = [\"sh\", \"-c\", \"echo no network; exit 7\"]",
    );

    s.inbox(headings(&["One"])).spawn(&["run"]).wait();

    assert_eq!(s.starts().len(), 0);
    assert!(s.failed().is_empty());
    has(&s.summary(), "no network");
}

#[test]
fn an_item_starts_from_the_work_before_it_even_through_one_that_changed_nothing() {
    let s = in_worktree(
        r#"[ "$FBATCH_TITLE" = Review ] || touch "$FBATCH_TITLE""#,
        "",
        "",
    );
    s.inbox("# Ship\nafter: review, side\n\n# Review\nafter: build\n\n# Build\n\n# Side\n");

    s.fbatch(&["run"], 0);

    assert_eq!(changed_files(&s, "side"), ["Side"]);
    assert_eq!(changed_files(&s, "ship"), ["Build", "Ship", "Side"]);
}

#[test]
fn outside_git_an_agent_works_in_its_items_directory() {
    let s = Scenario::outside_git();
    stand_in::configure(&s, "claude", "echo drawn > map.txt; result Done", "", "");

    s.inbox(headings(&["Map"])).fbatch(&["run"], 0);

    assert_eq!(s.run_file("map/map.txt"), "drawn\n");
    assert!(!s.root.join("map.txt").exists());
}

#[test]
fn a_failed_check_goes_back_to_the_same_session_and_is_recorded() {
    let script =
        "init; case $input in *'needs a v2'*) echo v2;; *) echo v1;; esac > map.txt; result Done";
    let s = agent("claude", script, "attempts = 3", "check = [\"verify\"]");
    s.program(
        "verify",
        "touch litter; grep -q v2 map.txt || { echo 'needs a v2'; exit 5; }",
    );

    s.inbox(headings(&["Map"])).fbatch(&["run"], 0);

    has(&prompt(&s, 1), "needs a v2");
    has(&given(&s, "args", 1), "--resume s1");
    assert_eq!(changed_files(&s, "map"), ["map.txt"]);
    has(&s.summary(), "checked by `verify`");

    let metadata: serde_json::Value =
        serde_json::from_str(&s.run_file("map/metadata.json")).unwrap();
    for (attempt, status) in [(0, 5), (1, 0)] {
        assert_eq!(
            metadata["attempts"][attempt]["check"],
            json!({"command": ["verify"], "exit_status": status})
        );
    }
    assert_eq!(metadata["branches"][0]["files"], 1);
    assert_eq!(metadata["branches"][0]["insertions"], 1);
}

#[test]
fn a_check_that_never_passes_fails_the_item_and_keeps_the_work() {
    let s = in_worktree("echo try >> map.txt", "attempts = 2", "check = [\"false\"]");

    s.inbox(headings(&["Map"])).fbatch(&["run"], 1);

    assert_eq!(s.git(&["show", "fbatch/map:map.txt"]), "try\ntry\n");
    has(&s.read("ideas/failed.md"), "the check `false` failed");
}

const OWN_CHANGES: &str = "the check passed with its own changes";

#[test]
fn what_a_failed_check_wrote_is_the_workers_once_it_writes_the_same() {
    let script = "echo 2 > schema; [ $FBATCH_ATTEMPT = 1 ] || { echo 2 > gen; echo 2 > snap; }";
    let s = in_worktree(script, "attempts = 2", "check = [\"verify\"]");
    s.program(
        "verify",
        "[ -e snap ]; found=$?; echo 2 > gen; echo 2 > snap; exit $found",
    );
    s.write("gen", "1\n").commit();

    s.inbox(headings(&["Map"])).fbatch(&["run"], 0);

    assert_eq!(changed_files(&s, "map"), ["gen", "schema", "snap"]);
    assert!(!s.summary().contains(OWN_CHANGES));
}

#[test]
fn what_setup_wrote_is_the_workers_once_it_commits_it() {
    let setup = "setup = [\"sh\", \"-c\", \"echo new > lock; touch litter\"]";
    let s = in_worktree("git commit -qam Update", "", setup);
    s.write("lock", "old\n").commit();

    s.inbox(headings(&["Map"])).fbatch(&["run"], 0);

    assert_eq!(changed_files(&s, "map"), ["lock"]);
}

#[test]
fn a_worker_can_go_back_to_the_version_that_setup_wrote() {
    let setup = "setup = [\"sh\", \"-c\", \"echo 2 > lock\"]";
    let script = "echo $FBATCH_ATTEMPT > lock; echo Done; [ $FBATCH_ATTEMPT = 2 ]";
    let s = in_worktree(script, "attempts = 2", setup);

    s.inbox(headings(&["Map"])).fbatch(&["run"], 0);

    assert_eq!(s.git(&["show", "fbatch/map:lock"]), "2\n");
}

#[test]
fn a_check_that_mends_the_work_gets_a_warning_and_no_automatic_merge() {
    let s = in_worktree(
        "echo bad > app",
        "",
        "check = [\"verify\"]\nmerge = \"auto\"",
    );
    s.program("verify", "echo good > app; echo new > uv.lock");
    s.write("uv.lock", "old\n").commit();

    s.inbox(headings(&["Map"])).spawn(&["run"]).wait();

    has(&s.summary(), "which the branch lacks: `app`");
    assert!(!s.summary().contains("uv.lock"));
    assert_eq!(s.git(&["show", "fbatch/map:app"]), "bad\n");
    assert!(!s.root.join("app").exists());
}

#[test]
fn a_checks_commits_and_ignore_rules_are_undone() {
    let s = in_worktree("touch work", "", "check = [\"verify\"]");
    s.program(
        "verify",
        "touch report; git add report; git commit -qm Report; git checkout -q --detach
         mkdir out; echo junk > out/.gitignore; touch out/junk",
    );

    s.inbox(headings(&["Map"])).fbatch(&["run"], 0);

    assert_eq!(changed_files(&s, "map"), ["work"]);
    assert!(!s.summary().contains(OWN_CHANGES));
}

#[test]
fn what_a_check_does_in_a_submodule_is_undone() {
    let s = in_worktree("touch work", "", "check = [\"rm\", \"lib/README.md\"]");
    let source = s.root.to_str().unwrap();
    s.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "-q",
        source,
        "lib",
    ]);
    s.commit();

    s.inbox(headings(&["Map"])).fbatch(&["run"], 0);

    assert_eq!(changed_files(&s, "map"), ["work"]);
    has(&s.summary(), "`lib/README.md`");
}

#[test]
fn a_check_that_a_power_cut_ended_leaves_nothing_on_the_branch() {
    for is_cancelled in [false, true] {
        let s = in_worktree("touch work", "attempts = 2", "check = [\"verify\"]");
        s.program(
            "verify",
            r#"[ -e "$T/checking" ] && exit
               touch junk; echo junk > README.md; touch "$T/checking"; sleep 600"#,
        );
        let mut runner = s.inbox(headings(&["Map"])).spawn(&["run"]);
        until("the check", || s.trace.join("checking").exists());
        s.power_cut();
        runner.wait();

        if is_cancelled {
            s.fbatch(&["cancel", "map"], 0);
        }
        s.spawn(&["run"]).wait();

        assert_eq!(changed_files(&s, "map"), ["work"]);
        assert_eq!(s.git(&["worktree", "list"]).lines().count(), 1);
    }
}

#[test]
fn a_check_that_is_not_installed_is_noticed_before_the_worker_runs() {
    let s = in_worktree("", "", "check = [\"nonesuch\"]");

    s.inbox(headings(&["Map"])).fbatch(&["run"], 3);

    assert_eq!(s.starts().len(), 0);
    assert_eq!(s.failed().len(), 0);
}

#[test]
fn rejected_work_is_not_merged_with_an_item_that_came_after_it() {
    let s = in_worktree(r#"touch "$FBATCH_TITLE""#, "", "");
    s.inbox("# Base\n\n# Top\nafter: base\n")
        .fbatch(&["run"], 0);
    s.fbatch(&["reject", "base"], 0);

    let accept = s.fbatch(&["accept", "top"], 1);

    has(
        &accept.stderr,
        "it holds the work of “Base”, which was rejected",
    );
    assert!(!s.root.join("Base").exists());
    assert!(!s.root.join("Top").exists());
}

#[test]
fn work_that_was_merged_with_a_later_item_is_not_called_rejected() {
    let s = in_worktree(r#"touch "$FBATCH_TITLE""#, "", "");
    s.inbox("# Base\n\n# Top\nafter: base\n")
        .fbatch(&["run"], 0);

    let accept = s.fbatch(&["accept", "top"], 0);
    has(&accept.stdout, "with the work that it came after: “Base”");

    let reject = s.fbatch(&["reject", "base"], 1);
    has(&reject.stderr, "already merged into `main`");

    let summary = s.summary();
    has(&summary, "Base");
    assert!(!summary.contains("- [ ] Accept"), "{summary}");
}

#[test]
fn a_repository_that_can_have_no_branch_pauses_the_worker_and_fails_no_item() {
    let s = in_worktree("", "", "");
    s.git(&["branch", "fbatch"]);

    let run = s.inbox(headings(&["One", "Two"])).fbatch(&["run"], 3);

    has(&run.stderr, "the branch fbatch/one cannot be made");
    assert!(s.failed().is_empty());
}
