//! Merges that fbatch makes unasked. A branch reaches the person's only after the check has passed on the result.

use std::path::Path;

use super::attempt::Underway;
use crate::base::text;
use crate::fs::lock::Lock;
use crate::git::{Merged, WorktreeSpec};
use crate::model::assignment::Site;
use crate::model::stored::{Branch, Decision, Event, Verdict};
use crate::publish::COMMIT_LOCK;

impl Underway<'_> {
    /// A merge that is stopped still succeeds as an attempt: the branch then waits for the person.
    pub fn merge(&mut self, branch: &Branch) -> Result<(), Verdict> {
        let (post, assignment) = (self.post, self.assignment);
        let mut stopped = false;
        let merged = self.repo().and_then(|repo| {
            repo.close_worktree(
                &Site::worktree_path(&post.state, &branch.name),
                &branch.name,
            )?;
            // fbatch's own commits would move the target while the check runs.
            let _turn = Lock::wait(&post.state, COMMIT_LOCK)?;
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
            repo.merge(branch, &message(&assignment.title), Some(&mut verify))
        });
        if stopped {
            return Err(Verdict::Stopped);
        }
        let decision = post.secrets.mask_within(decision(
            merged.unwrap_or_else(|error| Merged::Stopped(error.to_string())),
        ));
        let (key, branch) = (assignment.key.clone(), branch.name.clone());
        self.witness.remember(Event::Decided {
            key,
            round: assignment.round,
            branch,
            decision,
        });
        Ok(())
    }

    /// Joins `parts` into the site's branch, so that one box accepts them all. One that conflicts keeps its own box.
    pub fn gather(&mut self, parts: &[Branch]) -> Result<(), Verdict> {
        let Site::Worktree { branch, after, .. } = &self.assignment.site else {
            return Ok(());
        };
        let (repo, path) = (self.repo()?, |branch: &str| {
            Site::worktree_path(&self.post.state, branch)
        });
        let (inputs, copy) = Default::default();
        let spec = WorktreeSpec {
            path: path(branch),
            branch: branch.clone(),
            after: after.clone(),
            inputs,
            copy,
        };
        let (worktree, message) = (repo.open_worktree(&spec)?, message(&self.assignment.title));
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
                Ok(Merged::Done { .. } | Merged::Already) => gathered.push(part.name.clone()),
                Ok(Merged::Stopped(reason)) => self.log.note(&reason),
                Err(error) => self.log.note(&error.to_string()),
            }
        }
        self.ending.branch = worktree.save(&message)?;
        self.ending.gathered = gathered;
        Ok(())
    }
}

pub fn message(title: &str) -> String {
    format!("Merge: {}\n", text::cut(&text::line(title), 65))
}

pub fn decision(merged: Merged) -> Decision {
    match merged {
        Merged::Done { commit } => Decision::Merged {
            commit: Some(commit),
        },
        Merged::Already => Decision::Merged { commit: None },
        Merged::Stopped(reason) => Decision::Stopped { reason },
    }
}
