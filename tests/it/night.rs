//! The night loop: entries in; archives, lessons, summary and a commit out.

use rustix::process::Signal;

use crate::scenario::{Scenario, headings, until};

#[test]
fn a_night_ends_in_archives_a_summary_and_a_commit() {
    let s = Scenario::new();
    s.worker(
        r#"case $FBATCH_TITLE in Bad*) echo 'the kiln is cold' >&2; exit 4;; esac
        echo 'the answer'; echo chart > "$FBATCH_OUT/chart.txt"
        echo '{"summary": "Found three suppliers", "lessons": ["Ask in euros"]}' > "$FBATCH_RESULT""#,
    );
    s.inbox(headings(&["Good idea", "Bad idea"])).fbatch(&["run"], 1);
    assert_eq!(s.input(0), "Good idea\n\nAbout Good idea.\n");
    assert_eq!(
        (s.completed(), s.failed(), s.pending().trim()),
        (vec!["Good idea".into()], vec!["Bad idea".into()], "")
    );
    assert!(s.read("ideas/failed.md").contains("**Error:** exit status 4: the kiln is cold"));
    assert!(s.summary().starts_with("# 1 completed, 1 failed") && s.summary().contains("> Found three suppliers"));
    assert!(s.run_file("lessons.md").contains("Ask in euros"));
    assert_eq!(s.run_file("good-idea/output.md"), "the answer\n");
    assert!(s.git(&["ls-files"]).contains("good-idea/chart.txt"));
    assert_eq!(s.git(&["status", "--porcelain"]), "");
    let head = s.git(&["rev-parse", "HEAD"]);
    s.fbatch(&["run"], 0);
    assert_eq!((s.started(), s.git(&["rev-parse", "HEAD"])), (vec!["Good idea".into(), "Bad idea".into()], head));
}

#[test]
fn watch_runs_what_is_written_and_what_is_ticked() {
    let s = Scenario::new();
    s.worker(r#"hold go; [ -e "$T/mended" ]"#);
    let mut watch = s.spawn(&["watch"]);
    s.inbox("- [ ] Brittle\n");
    until("the item to run", || s.json(&["status"])["progress"]["running"] == 1);
    s.release("go");
    until("its Retry box", || s.summary().contains("- [ ] Retry"));
    s.release("mended");
    s.tick("Retry", "use glue");
    until("the retry", || s.completed() == ["Brittle"]);
    assert!(s.input(1).contains("use glue"));
    assert_eq!(s.starts()[1].attempt, 1);
    watch.signal(Signal::TERM);
    assert!(watch.wait().stderr.contains("completed  Brittle"));
}
