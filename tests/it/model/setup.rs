//! The kinds of project that the model runs in.

use std::fs;

use crate::scenario::Scenario;

pub const CONCURRENCY: usize = 2;

/// Records each call, fails the titles that start with "bad", and writes a file for the others.
/// Errors that differed only in a number would pause the worker.
const WORKER: &str = r#"title=${FBATCH_TITLE%% ^*}
echo "$title" >> "$CALLS"
case $title in bad*) echo "$title" | tr 0-9 g-p; exit 1; esac
echo done > "$title.txt""#;

/// Where a project's work ends up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Workflow {
    OutsideGit,
    /// The worker edits the checkout, and fbatch commits its own files.
    Commits,
    /// The worker has a worktree, and its branch waits for Accept.
    Reviews,
    /// The worker has a worktree, and fbatch merges its branch.
    Merges,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub workflow: Workflow,
    /// `git.branch` is set.
    pub names_branch: bool,
}

impl Setup {
    /// Any seven seeds in a row give all seven set-ups.
    pub fn of_seed(seed: u64) -> Self {
        use Workflow::{Commits, Merges, OutsideGit, Reviews};

        let index = (seed % 7) as usize;
        Self {
            workflow: [Commits, Reviews, Merges, OutsideGit][index / 2],
            names_branch: index % 2 == 1,
        }
    }

    pub fn is_in_git(self) -> bool {
        self.workflow != Workflow::OutsideGit
    }

    pub fn has_worktrees(self) -> bool {
        matches!(self.workflow, Workflow::Reviews | Workflow::Merges)
    }

    /// Replaces the scenario's project with a new one.
    pub fn create_project(self, s: &Scenario, inbox: &str) {
        for dir in [&s.root, &s.trace] {
            fs::remove_dir_all(dir).unwrap();
            fs::create_dir(dir).unwrap();
        }
        if self.is_in_git() {
            s.git(&["init", "-q", "-b", "main"]);
            s.git(&["config", "user.name", "Test"]);
            s.git(&["config", "user.email", "test@example.com"]);
        }

        let mut settings = format!("concurrency = {CONCURRENCY}");
        if self.names_branch {
            settings += "\ngit.branch = \"main\"";
        }
        let mut worker = format!("command = [\"sh\", \"-c\", {WORKER:?}]");
        if self.has_worktrees() {
            worker += "\nworkspace = \"worktree\"";
        }
        if self.workflow == Workflow::Merges {
            worker += "\nmerge = \"auto\"\ncheck = [\"true\"]";
        }

        s.configure("", &settings, &worker).inbox(inbox);
        if self.is_in_git() {
            s.commit();
        }
    }
}
