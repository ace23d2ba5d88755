//! Drops a branch that the user has rejected. It waits for no check and no commit.

use jiff::Timestamp;

use super::accept::with_landing;
use super::accept_reject::{Choice, Decided};
use super::{OpsError, OpsResult, action_log};
use crate::base::time;
use crate::git::{RejectedBranches, Repo, Worktrees};
use crate::landing::Candidate;
use crate::model::project::Project;
use crate::model::stored::{Branch, Decision};
use crate::publish::Publisher;

/// Drops a branch, and records the decision.
///
/// Of several processes that are asked to, one does. The others get [`OpsError::AlreadyDecided`].
pub fn reject_branch(publisher: &Publisher, candidate: &Candidate) -> OpsResult<Decided> {
    let project = publisher.project();
    let repo = publisher.repo()?.ok_or(OpsError::NotInRepository)?;
    let _lock = with_landing(publisher, &repo, |landing| landing.lock_decisions())?;
    if !candidate.is_current(publisher.ledger().history()) {
        return Err(OpsError::already_decided(candidate));
    }

    let decision = drop_unless_merged(project, &repo, &candidate.branch)?;
    let receipt = Decided::new(project, candidate, Choice::Reject, decision.clone());
    let events = vec![candidate.id.decided(decision), action_log(&receipt)];
    publisher.ledger().record(events)?;
    Ok(receipt)
}

fn drop_unless_merged(project: &Project, repo: &Repo, branch: &Branch) -> OpsResult<Decision> {
    let tip = Worktrees::new(repo).close_and_read_tip(branch)?;
    let tip = tip.as_ref().unwrap_or(&branch.tip);
    let target = match &branch.target {
        Some(name) => format!("refs/heads/{name}"),
        None => "HEAD".to_owned(),
    };

    // The user may have merged it by hand. If git cannot find either commit, they have not.
    if repo.descends_from(&target, tip).unwrap_or(false) {
        return Ok(Decision::Merged { commit: None });
    }
    Ok(Decision::Rejected {
        kept_as: RejectedBranches::new(repo).reject(branch)?,
        until: time::saturating_add(Timestamp::now(), project.config.disk.keep.0),
    })
}
