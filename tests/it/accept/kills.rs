//! A kill at each durable step of merging several branches.

use std::fs;

use super::{branches, move_count, on_main, with_branches};
use crate::scenario::until;

/// Kills `accept --all` at each crash point in turn, up to the first after the merge is recorded.
fn kill_at_each_step(method: &str) {
    let mut points = Vec::new();
    for number in 1.. {
        let mut s = with_branches(&["One", "Two"], method);
        let note = s.trace.join("crash");
        s.variables = vec![
            ("FBATCH_CRASH_AT".into(), format!("runner:{number}")),
            ("FBATCH_CRASH_NOTE".into(), note.display().to_string()),
        ];
        s.spawn(&["accept", "--all"]).wait();
        s.variables.clear();
        until("its children to end", || s.processes().is_empty());
        let point = fs::read_to_string(note).unwrap();
        let ledger = s.read(".fbatch/ledger.jsonl");

        let landed = on_main(&s);
        assert!(landed.is_empty() || landed == ["One", "Two"], "{point}");
        s.fbatch(&["run"], 0);
        if !ledger.contains("\"merging\"") {
            assert!(on_main(&s).is_empty(), "{point}");
            s.fbatch(&["accept", "--all"], 0);
        }

        assert_eq!(on_main(&s), ["One", "Two"], "{point}");
        assert!(move_count(&s) <= 1, "{point}");
        assert!(branches(&s).is_empty(), "{point}");
        assert_eq!(s.git(&["status", "--porcelain"]), "", "{point}");
        let decisions = s.read(".fbatch/ledger.jsonl");
        assert_eq!(decisions.matches("{\"decided\"").count(), 2, "{point}");
        assert_eq!(
            decisions.matches("\"merged\":{\"commit\":\"").count(),
            2,
            "{point}"
        );

        points.push(point);
        if ledger.contains("merge_ended") {
            break;
        }
    }

    for step in ["landing intended", "git merge checked out", "landing moved"] {
        assert!(points.iter().any(|point| point == step), "{points:?}");
    }
}

#[test]
fn merges_are_wholly_before_or_wholly_after() {
    kill_at_each_step("merge");
}

#[test]
fn squashes_are_wholly_before_or_wholly_after() {
    kill_at_each_step("squash");
}
