//! The git commands that the user runs while fbatch works. Git may refuse any of them.

use super::Model;
use crate::scenario::until;

/// A git command that takes files away or puts old ones in their place, until it is undone.
#[derive(Clone, Copy, Debug)]
pub enum Detour {
    Stash,
    /// To a branch that is a few commits behind.
    Checkout,
    /// One that pauses, and is then aborted.
    Rebase,
}

impl Model<'_> {
    fn try_git(&mut self, args: &[&str]) -> bool {
        let mut git = self.s.command(self.s.base().join("bin/git"));
        let output = git.args(args).output().unwrap();

        let stderr = String::from_utf8_lossy(&output.stderr);
        let complaint = stderr.lines().next().unwrap_or_default();
        self.log
            .push(format!("git {}: {complaint}", args.join(" ")));
        output.status.success()
    }

    /// Repeats a command that a lock refuses. Only a runner removes the lock of a killed one.
    fn insist_on_git(&mut self, args: &[&str]) {
        until("git to succeed", || {
            let has_succeeded = self.try_git(args);
            if !has_succeeded {
                self.run_to_end();
            }
            has_succeeded
        });
    }

    pub fn commit_everything(&mut self) {
        self.try_git(&["add", "--ignore-errors", "designs"]);
        self.try_git(&["commit", "-qam", "Mine"]);
    }

    pub fn begin_detour(&mut self, detour: Detour) {
        // The user's own command may take back a tick that fbatch has not seen.
        self.accepted.clear();

        let has_begun = match detour {
            Detour::Stash => {
                self.try_git(&["stash", "-q"]);
                !self.s.git(&["stash", "list"]).is_empty()
            }
            Detour::Checkout => {
                self.commit_everything();
                let start = format!("HEAD~{}", 1 + self.rng.below(3));
                let branch = format!("old-{}", self.log.len());
                self.try_git(&["checkout", "-qb", &branch, &start]);
                // Git can fail after it has written the files.
                true
            }
            Detour::Rebase => {
                self.commit_everything();
                self.try_git(&["rebase", "-q", "--exec", "false", "HEAD~2"]);
                self.s.root.join(".git/rebase-merge").exists()
            }
        };
        self.detour = has_begun.then_some(detour);
    }

    /// Undoes the detour, if there is one.
    pub fn end_detour(&mut self) {
        match self.detour.take() {
            None => {}
            Some(Detour::Stash) => self.pop_stash(),
            Some(Detour::Checkout) => self.return_to_main(),
            Some(Detour::Rebase) => self.abort_rebase(),
        }
    }

    fn pop_stash(&mut self) {
        if !self.try_git(&["stash", "pop", "-q"]) {
            self.discard_changes(&["reset", "-q", "--hard"]);
            self.insist_on_git(&["stash", "clear"]);
        }
    }

    fn return_to_main(&mut self) {
        if !self.try_git(&["checkout", "-q", "main"]) {
            self.discard_changes(&["checkout", "-qf", "main"]);
        }
    }

    /// A file that fbatch wrote just as the rebase began is in the way, unless git may discard it.
    fn abort_rebase(&mut self) {
        if !self.try_git(&["rebase", "--abort"]) {
            self.insist_on_git(&["add", "ideas"]);
            self.insist_on_git(&["rebase", "--abort"]);
        }
        self.save_buffer();
    }

    /// Runs a command that discards what is uncommitted. The user then saves their own entries
    /// again, since fbatch cannot answer for those.
    fn discard_changes(&mut self, args: &[&str]) {
        self.insist_on_git(args);
        self.save_buffer();
    }
}
