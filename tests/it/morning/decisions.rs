//! Accept, Reject and Retry: each is carried out once, and the page says what was done.

use super::{WORKTREE, assert_has, end_the_day, section};
use crate::scenario::{Scenario, headings, until};

/// An item has rewritten README.md and made `new.txt` on its branch.
fn with_a_branch() -> Scenario {
    let s = Scenario::new();
    s.configure(
        "case $FBATCH_TITLE in Edit) echo theirs > README.md; echo new > new.txt;; esac",
        "",
        WORKTREE,
    );
    s.inbox(headings(&["Edit"])).fbatch(&["run"], 0);
    s
}

fn merges(s: &Scenario) -> usize {
    s.git(&["log", "--merges", "--oneline"]).lines().count()
}

fn has_branch(s: &Scenario, name: &str) -> bool {
    !s.git(&["branch", "--list", name]).is_empty()
}

#[test]
fn a_branch_waits_across_runs_and_is_merged_once() {
    let s = with_a_branch();
    for title in ["Second", "Third", "Fourth"] {
        end_the_day(&s);
        s.inbox(headings(&[title])).fbatch(&["run"], 0);
    }
    assert_has(
        &section(&s, "Needs you"),
        &[
            "Review: Edit",
            "`fbatch/edit` (2 files, +2 −1)",
            "not checked",
        ],
    );
    s.tick("Accept", "✅ 2026-12-25");
    let old_buffer = s.summary();
    s.fbatch(&["run"], 0);
    s.write("ideas/summary.md", old_buffer).fbatch(&["run"], 0);
    assert_eq!(
        (
            s.read("README.md").as_str(),
            merges(&s),
            has_branch(&s, "fbatch/edit")
        ),
        ("theirs\n", 1, false)
    );
    assert_eq!(
        s.summary().matches("“Edit” was merged into `main`").count(),
        1
    );
    assert_eq!(
        (section(&s, "Needs you"), section(&s, "Your notes")),
        Default::default()
    );
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_conflict_stops_the_merge_and_names_the_file() {
    let s = with_a_branch();
    s.write("README.md", "mine\n").commit();
    s.tick("Accept", "");
    s.fbatch(&["run"], 0);
    assert_has(
        &section(&s, "Needs you"),
        &[
            "**Not merged:**",
            "conflicts with main in README.md",
            "- [ ] Accept",
        ],
    );
    assert_has(&s.fbatch(&["accept", "edit"], 1).stderr, &["README.md"]);
    assert_eq!(
        (
            s.read("README.md") + &s.read("new.txt"),
            has_branch(&s, "fbatch/edit")
        ),
        ("mine\n".into(), true)
    );
    assert_eq!(
        (merges(&s), s.git(&["status", "--porcelain"])),
        (0, String::new())
    );
}

#[test]
fn a_dirty_file_stops_the_merge_and_the_old_tick_does_not_try_again() {
    let s = with_a_branch();
    s.write("README.md", "unsaved thoughts\n");
    s.tick("Accept", "");
    let old_buffer = s.summary();
    s.fbatch(&["run"], 0);
    assert_has(
        &section(&s, "Needs you"),
        &["uncommitted changes are in the way, in README.md"],
    );
    assert_eq!(
        s.read("README.md") + &s.read("new.txt"),
        "unsaved thoughts\n"
    );
    s.git(&["checkout", "README.md"]);
    s.write("ideas/summary.md", old_buffer).fbatch(&["run"], 0);
    assert_eq!(merges(&s), 0);
    s.fbatch(&["accept", "fbatch/edit"], 0);
    assert_eq!((merges(&s), s.read("new.txt").as_str()), (1, "new\n"));
    s.fbatch(&["accept", "edit"], 1);
}

#[test]
fn a_rejected_branch_comes_back_by_the_command_on_the_page() {
    let s = with_a_branch();
    s.tick("Accept", "");
    s.tick("Reject", "");
    s.fbatch(&["run"], 0);
    assert_has(&s.summary(), &["More than one box is ticked"]);
    s.write(
        "ideas/summary.md",
        s.summary().replace("[x] Accept", "[ ] Accept"),
    )
    .fbatch(&["run"], 0);
    assert_eq!((has_branch(&s, "fbatch/edit"), merges(&s)), (false, 0));
    let summary = s.summary();
    let (_, until) = summary.split_once("“Edit” was rejected; until ").unwrap();
    let until = jiff::civil::Date::strptime("%d %b %Y", until.split(',').next().unwrap()).unwrap();
    assert!(
        until
            > jiff::tz::TimeZone::UTC
                .to_datetime(jiff::Timestamp::now() + jiff::SignedDuration::from_hours(28 * 24))
                .date()
    );
    let command = summary
        .split('`')
        .find_map(|code| code.strip_prefix("git "))
        .unwrap();
    s.git(&command.split(' ').collect::<Vec<_>>());
    assert_eq!(s.git(&["show", "fbatch/edit:new.txt"]), "new\n");
}

#[test]
fn auto_merges_only_what_passes_its_check_on_the_merged_result() {
    let s = Scenario::new();
    // Each branch passes alone, and Left with Right does not. Right begins before Left is merged, and ends after.
    let script = r#"touch "$T/$FBATCH_TITLE" "$FBATCH_TITLE"
        case $FBATCH_TITLE in
        Left) hold Right;;
        Right) until git cat-file -e main:Left 2> /dev/null; do sleep 0.02; done;;
        esac"#;
    let worker =
        format!("{WORKTREE}\nmerge = \"auto\"\ncheck = [\"sh\", \"-c\", \"! ls Left Right\"]");
    s.configure(script, "concurrency = 2", &worker)
        .inbox(headings(&["Left", "Right"]))
        .fbatch(&["run"], 0);
    assert!(s.root.join("Left").exists());
    assert!(!s.root.join("Right").exists());
    assert_eq!(
        (
            merges(&s),
            has_branch(&s, "fbatch/left"),
            has_branch(&s, "fbatch/right")
        ),
        (1, false, true)
    );
    assert_has(
        &section(&s, "Needs you"),
        &[
            "Review: Right",
            "**Not merged:** on the merged result",
            "- [ ] Accept",
        ],
    );
    assert_has(
        &section(&s, "Completed"),
        &["merged into `main` as", "checked by `sh -c"],
    );
}

#[test]
fn retry_takes_its_note_and_runs_once_even_if_it_fails_again() {
    let s = Scenario::new();
    s.worker("exit 1")
        .inbox(headings(&["Brittle"]))
        .fbatch(&["run"], 1);
    s.tick("Retry", "use glue");
    let old_buffer = s.summary();
    s.fbatch(&["run"], 1);
    assert_has(&s.input(1), &["About Brittle.", "use glue"]);
    s.write("ideas/summary.md", old_buffer).fbatch(&["run"], 0);
    assert_eq!(s.started().len(), 2);
    assert_has(
        &s.summary(),
        &[
            "Queued “Brittle” again, with the note: use glue",
            "- [ ] Retry",
        ],
    );
    assert_eq!(section(&s, "Your notes"), "");
}

#[test]
fn the_next_nights_page_tells_what_became_of_the_mornings_ticks() {
    let s = Scenario::new();
    s.worker(r#"case $input in *glue*) ;; *) exit 1;; esac"#)
        .inbox(headings(&["Brittle"]))
        .fbatch(&["run"], 1);
    s.tick("Retry", "use glue");
    end_the_day(&s);
    s.fbatch(&["run"], 0);
    assert_eq!(
        (s.runs().len(), s.completed()),
        (2, vec!["Brittle".to_owned()])
    );
    assert_has(
        &s.summary(),
        &["Queued “Brittle” again, with the note: use glue"],
    );
    assert_eq!(section(&s, "Your notes"), "");
}

#[test]
fn a_vanished_entry_needs_you_until_it_is_dismissed() {
    let s = Scenario::new();
    s.worker("").fbatch(&["add", "Lost"], 0);
    s.inbox("").fbatch(&["run"], 0);
    end_the_day(&s);
    s.inbox(headings(&["Other"])).fbatch(&["run"], 0);
    assert_has(&section(&s, "Needs you"), &["Look at: Lost", "- [ ] Retry"]);
    s.tick("Dismiss", "");
    s.fbatch(&["run"], 0);
    assert_eq!(
        (section(&s, "Needs you"), s.started()),
        (String::new(), vec!["Other".to_owned()])
    );
}

#[test]
fn a_tick_resumes_a_paused_worker() {
    let s = Scenario::new();
    s.worker("").fbatch(&["pause", "test"], 0);
    s.inbox(headings(&["Held"]));
    let _watch = s.spawn(&["watch"]);
    until("the pause", || s.summary().contains("It holds up 1 item"));
    s.tick("Resume", "");
    until("the item", || s.completed() == ["Held"]);
}
