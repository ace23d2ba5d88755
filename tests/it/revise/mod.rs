//! Revisions: more work on a finished item, as the same job.

mod branches;
#[cfg(target_os = "linux")]
mod kills;
mod records;
mod refusals;
mod rehearsed;
mod sessions;

use crate::morning::WORKTREE;
use crate::scenario::{Scenario, headings};

/// Adds a line to `work.txt`, and answers with it: the last line of its input, which in a revision
/// is the note.
const FOLLOWS_NOTES: &str = r#"last=$(printf '%s\n' "$input" | tail -n 1)
    case $last in *nothing) ;; *) echo "$last" >> work.txt;; esac
    echo "did: $last"; case $last in *break*) exit 1;; esac"#;

/// A project whose item `One` has completed on its branch. `worker` is more of the worker's table.
fn with_branch(worker: &str) -> Scenario {
    let s = Scenario::new();
    s.configure(FOLLOWS_NOTES, "", &format!("\n{WORKTREE}\n{worker}"))
        .inbox("- [ ] One\n")
        .fbatch(&["run"], 0);
    s
}

/// A project whose item `One` has completed with an answer alone.
fn with_answer() -> Scenario {
    let s = Scenario::new();
    s.worker(FOLLOWS_NOTES)
        .inbox(headings(&["One"]))
        .fbatch(&["run"], 0);
    s
}

#[track_caller]
fn revise(s: &Scenario, note: &str) {
    s.fbatch(&["revise", "one", "--note", note], 0);
}

fn branch_names(s: &Scenario) -> Vec<String> {
    let names = s.git(&["branch", "--list", "fbatch/*", "--format=%(refname:short)"]);
    names.lines().map(str::to_owned).collect()
}

fn work_on(s: &Scenario, branch: &str) -> Vec<String> {
    let work = s.git(&["show", &format!("{branch}:work.txt")]);
    work.lines().map(str::to_owned).collect()
}
