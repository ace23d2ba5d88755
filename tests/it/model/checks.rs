//! What must hold once a project is drained.

use std::fs;

use super::editor::{body, design, design_path, without_block_id};
use super::setup::CONCURRENCY;
use super::{ARCHIVES, LEDGER, Model};

fn count(titles: &[String], title: &str) -> usize {
    titles
        .iter()
        .filter(|other| without_block_id(other) == title)
        .count()
}

impl Model<'_> {
    /// The title of each call of the worker.
    fn calls(&self) -> Vec<String> {
        let calls = self.s.read_or_empty(self.s.trace.join("calls"));
        calls.lines().map(str::to_owned).collect()
    }

    /// An entry may stay only if it has run, and fbatch asks whether it is meant as new work.
    pub fn check_inbox_is_drained(&self) {
        let pending = self.s.pending();
        let summary = self.s.summary();
        let calls = self.calls();

        for title in self.allowed_runs.keys() {
            let is_asked_about = calls.contains(title) && summary.contains(title);
            assert!(
                !pending.contains(&body(title)) || is_asked_about,
                "{title} is still in the inbox"
            );
        }
    }

    pub fn check_no_text_is_lost(&self) {
        let s = self.s;
        let mut kept: String = ARCHIVES.iter().map(|path| s.read_or_empty(path)).collect();
        for file in fs::read_dir(s.root.join("ideas")).unwrap() {
            let path = file.unwrap().path();
            if path.to_string_lossy().contains("pending.conflict") {
                kept += &s.read(path);
            }
        }

        // Without `git.branch`, an item is archived on the branch that is checked out.
        if self.setup.is_in_git() && !self.setup.names_branch {
            kept += &s.git(&["log", "--branches", "-p", "--", ARCHIVES[0], ARCHIVES[1]]);
        }

        let summary = s.summary();
        for title in self.allowed_runs.keys() {
            let is_listed =
                self.added.contains(title) && summary.contains(&format!("Look at: {title}\n"));
            let words = if self.designs.contains(title) {
                format!("# {title}\n")
            } else {
                body(title)
            };
            let is_kept = kept.contains(&words) || is_listed;
            assert!(is_kept || self.replaced.contains(title), "{title} is lost");
        }
    }

    /// A merge may be refused, but the user is then told.
    pub fn check_no_tick_is_lost(&self) {
        let ledger = self.s.read(LEDGER);
        for branch in &self.accepted {
            let is_answered = ledger.lines().any(|record| {
                let is_answer =
                    record.contains("{\"decided\":") || record.contains("{\"receipt\":");
                is_answer && record.contains(branch)
            });
            assert!(is_answered, "the tick for {branch} is lost");
        }
    }

    pub fn check_designs_are_reset(&self) {
        let completed = self.s.completed();
        let failed = self.s.failed();
        for title in &self.designs {
            let is_held_back = self
                .s
                .summary()
                .contains(&format!("“{title}” has run already"));
            let next_action = if is_held_back { "go" } else { "{}" };
            assert_eq!(self.s.read(design_path(title)), design(title, next_action));

            let archived = count(&completed, title) + count(&failed, title);
            assert!(
                archived <= self.allowed_runs[title],
                "{title} is archived {archived} times"
            );
        }
    }

    pub fn check_nothing_is_paid_twice(&self) {
        let s = self.s;
        let losses = s.read(LEDGER).matches(":\"lost\"").count();
        let cuts = self.power_cuts;
        assert!(
            losses <= CONCURRENCY * cuts,
            "{losses} attempts were lost in {cuts} power cuts"
        );

        let calls = self.calls();
        let completed = s.completed();
        let mut repeats = 0;
        for (title, allowed) in &self.allowed_runs {
            let runs = count(&calls, title);
            let archived = count(&completed, title);
            assert!(
                archived <= runs.min(*allowed),
                "{title} ran {runs} times and is archived {archived} times"
            );
            repeats += runs.saturating_sub(*allowed);
        }
        assert!(
            repeats <= losses,
            "{repeats} calls too many after {losses} losses: {calls:?}"
        );
    }

    pub fn check_results_are_in_git(&self) {
        let s = self.s;
        s.git(&["fsck", "--no-dangling"]);

        let status = s.git(&["status", "--porcelain", "--", ARCHIVES[0], ARCHIVES[1]]);
        assert_eq!(status, "", "the archives are not committed");

        // Work that is not merged is on its branch, for the user to accept. A merge in the instant
        // in which a rebase starts is undone by its abort, and is then in the reflog.
        let committed = s.git(&["log", "--all", "--reflog", "--format=", "--name-only"]);
        for title in s.completed() {
            let file = format!("{}.txt", without_block_id(&title));
            let is_committed = committed.lines().any(|path| path == file);
            assert_eq!(
                is_committed,
                self.setup.has_worktrees(),
                "the file of {title}"
            );
        }
    }
}
