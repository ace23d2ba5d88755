//! Accept: the merged result is checked, and the user's branch moves once.

mod checks;
mod kills;
mod methods;
mod several;

use crate::morning::WORKTREE;
use crate::scenario::{Scenario, headings};

/// Writes a file named after the item, and says so.
const WRITES_A_FILE: &str =
    r#"echo x > "$FBATCH_TITLE.txt"; echo "Wrote $FBATCH_TITLE.txt for you.""#;

/// Counts its runs, waits while `$T/slow` exists, and fails on `red.txt`, or on `Left.txt` together
/// with `Right.txt`.
const CHECK: &str = r#"echo $$ >> "$T/checks"
    while [ -e "$T/slow" ] && [ -e One.txt ]; do sleep 0.02; done
    if [ -e red.txt ] || ls Left.txt Right.txt; then echo "error: it is broken"; exit 1; fi"#;

fn configure(s: &Scenario, script: &str, method: &str) {
    s.program("verify", CHECK);
    let worker = format!("{WORKTREE}\ncheck = [\"verify\"]\n[git]\nmerge_method = \"{method}\"");
    s.configure(script, "", &worker);
}

/// A project in which a checked branch waits for each of `titles`.
fn with_branches(titles: &[&str], method: &str) -> Scenario {
    let s = Scenario::new();
    configure(&s, WRITES_A_FILE, method);
    s.inbox(headings(titles)).fbatch(&["run"], 0);
    s
}

fn check_count(s: &Scenario) -> usize {
    s.read(s.trace.join("checks")).lines().count()
}

/// The names of the `.txt` files on main, without that ending.
fn on_main(s: &Scenario) -> Vec<String> {
    let files = s.git(&["ls-tree", "--name-only", "main"]);
    let names = files.lines().filter_map(|name| name.strip_suffix(".txt"));
    names.map(str::to_owned).collect()
}

fn branches(s: &Scenario) -> Vec<String> {
    let names = s.git(&[
        "branch",
        "--list",
        "--format=%(refname:lstrip=3)",
        "fbatch/*",
    ]);
    names.lines().map(str::to_owned).collect()
}

/// How often a merge has moved main.
fn move_count(s: &Scenario) -> usize {
    let reflog = s.git(&["reflog", "--format=%gs", "main"]);
    reflog
        .lines()
        .filter(|line| line.starts_with("merge "))
        .count()
}

/// Commits one file of the user's, beside whatever fbatch is doing.
fn commit_file(s: &Scenario, path: &str) {
    s.write(path, "mine\n").git(&["add", path]);
    s.git(&["commit", "-q", "-m", "Mine", "--", path]);
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
