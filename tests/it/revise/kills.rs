//! A kill at each durable step of a revision loses no note, and has none carried out twice.

use std::fs;

use super::{branch_names, with_branch, work_on};

/// Has `role` killed at its `point`-th step, and recovers. Returns whether it has that many.
fn survives_kill(role: &str, point: usize) -> bool {
    let mut s = with_branch("");
    s.tick("Revise", "more");
    let note = s.trace.join("crash");
    s.variables = vec![
        ("FBATCH_CRASH_AT".into(), format!("{role}:{point}")),
        ("FBATCH_CRASH_NOTE".into(), note.display().to_string()),
    ];
    s.spawn(&["run"]).wait();
    let Ok(step) = fs::read_to_string(note) else {
        return false;
    };

    s.variables.clear();
    let done = s.spawn(&["run"]).wait();

    let summary = s.summary();
    let context = format!(
        "{role} killed at {point}, {step}:\n{}\n{summary}",
        done.stderr
    );
    assert_eq!(done.status, Some(0), "{context}");
    // An attempt may be repeated only if its supervisor died before it could record the end.
    let repeats = usize::from(role == "supervisor");
    assert!((2..=2 + repeats).contains(&s.starts().len()), "{context}");
    assert_eq!(work_on(&s, "fbatch/one")[..2], ["One", "more"], "{context}");
    assert_eq!(branch_names(&s), ["fbatch/one"], "{context}");
    assert_eq!(s.completed(), ["One"], "{context}");
    let page = s.run_file("one/output.md");
    assert_eq!(page.matches("## Revision").count(), 1, "{context}");
    assert_eq!(summary.matches("- [ ] Accept").count(), 1, "{context}");
    assert_eq!(s.git(&["status", "--porcelain", "ideas"]), "", "{context}");
    true
}

#[test]
fn the_runner_may_die_at_any_step() {
    let steps = (1..).take_while(|point| survives_kill("runner", *point));
    assert!(steps.count() >= 5);
}

#[test]
fn the_supervisor_may_die_at_any_step() {
    let steps = (1..).take_while(|point| survives_kill("supervisor", *point));
    assert!(steps.count() >= 2);
}
