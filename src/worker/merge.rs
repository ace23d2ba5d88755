//! Merges that fbatch makes unasked. A branch reaches the person's only after the check has passed on the result.

use std::path::Path;

use super::attempt::AttemptRun;
use crate::base::text;
use crate::fs::lock::FileLock;
use crate::git::{MergeOutcome, WorktreeSpec};
use crate::model::assignment::WorkDir;
use crate::model::stored::{Branch, Decision, Event, Verdict};
use crate::publish::COMMIT_LOCK;

impl AttemptRun<'_> {
    /// A merge that is stopped still succeeds as an attempt: the branch then waits for the person.
    pub fn merge(&mut self, branch: &Branch) -> Result<(), Verdict> {
        let post = self.post;
        let assignment = self.assignment;
        let mut stopped = false;
        let merged = self.repo().and_then(|repo| {
            repo.close_worktree(
                &WorkDir::worktree_path(&post.state_dir, &branch.name),
                &branch.name,
            )?;
            // fbatch's own commits would move the target while the check runs.
            let _turn = FileLock::wait(&post.state_dir, COMMIT_LOCK)?;
            let mut verify = |merged: &Path| {
                self.set_up(merged)
                    .and_then(|()| self.check(merged))
                    .map_err(|verdict| {
                        stopped = verdict == Verdict::Stopped;
                        format!(
                            "on the merged result, {}",
                            verdict.failure().unwrap_or("the check could not run")
                        )
                    })
            };
            repo.merge(branch, &merge_message(&assignment.title), Some(&mut verify))
        });
        if stopped {
            return Err(Verdict::Stopped);
        }
        let decision = post.secrets.mask_value(to_decision(
            merged.unwrap_or_else(|error| MergeOutcome::Stopped(error.to_string())),
        ));
        let key = assignment.key.clone();
        let branch = branch.name.clone();
        self.witness.record_at_end(Event::Decided {
            key,
            job_number: assignment.job_number,
            branch,
            decision,
        });
        Ok(())
    }

    /// Joins `parts` into the site's branch, so that one box accepts them all. One that conflicts keeps its own box.
    pub fn gather(&mut self, parts: &[Branch]) -> Result<(), Verdict> {
        let WorkDir::Worktree { branch, after, .. } = &self.assignment.work_dir else {
            return Ok(());
        };
        let repo = self.repo()?;
        let path = |branch: &str| WorkDir::worktree_path(&self.post.state_dir, branch);
        let (inputs, copy) = Default::default();
        let spec = WorktreeSpec {
            path: path(branch),
            branch: branch.clone(),
            after: after.clone(),
            inputs,
            copy,
        };
        let worktree = repo.open_worktree(&spec)?;
        let message = merge_message(&self.assignment.title);
        let mut gathered = Vec::new();
        for part in parts {
            let aimed = Branch {
                target: Some(branch.clone()),
                ..part.clone()
            };
            match repo
                .close_worktree(&path(&part.name), &part.name)
                .and_then(|()| repo.merge(&aimed, &message, None))
            {
                Ok(MergeOutcome::Done { .. } | MergeOutcome::AlreadyMerged) => {
                    gathered.push(part.name.clone())
                }
                Ok(MergeOutcome::Stopped(reason)) => self.log.note(&reason),
                Err(error) => self.log.note(&error.to_string()),
            }
        }
        self.ending.branch = worktree.save(&message)?;
        self.ending.combined_branches = gathered;
        Ok(())
    }
}

pub fn merge_message(title: &str) -> String {
    format!("Merge: {}\n", text::truncate(&text::one_line(title), 65))
}

pub fn to_decision(merged: MergeOutcome) -> Decision {
    match merged {
        MergeOutcome::Done { commit } => Decision::Merged {
            commit: Some(commit),
        },
        MergeOutcome::AlreadyMerged => Decision::Merged { commit: None },
        MergeOutcome::Stopped(reason) => Decision::Stopped { reason },
    }
}
