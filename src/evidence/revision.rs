//! What a job's revisions mean for its evidence: which attempts still count, and whether the last
//! revision did anything.

use jiff::Timestamp;

use crate::model::history::{Attempt, Job, Reopening, TaskState};
use crate::model::stored::{Evidence, EvidenceKind, Verdict};

/// When the work that stands began. A revision that makes a new branch leaves behind all that was
/// accepted or rejected.
pub(super) fn start_of_current_work(job: &Job) -> Timestamp {
    let made_branch = |attempt: &Attempt| attempt.result().is_some_and(|end| end.branch.is_some());
    revisions(job)
        .rfind(|(revision, attempts)| {
            revision.follow_up.branch.is_none() && attempts.iter().any(made_branch)
        })
        .map_or(Timestamp::MIN, |(revision, _)| revision.at)
}

/// Whether what `attempt` established no longer tells of the job's result, because of a revision.
pub(super) fn is_superseded(job: &Job, attempt: &Attempt) -> bool {
    let has_judged = |later: &Attempt| {
        let result = later.result();
        result.is_some_and(|end| end.check.is_some() || end.verdict == Verdict::Succeeded)
    };

    let was_lost = |later: &Attempt| {
        later
            .result()
            .is_some_and(|end| end.verdict == Verdict::Lost)
    };

    revisions(job).any(|(revision, attempts)| {
        // The other iterations of a job have branches of their own.
        let branch = revision.follow_up.branch.as_ref();
        let is_same_work =
            branch.is_none_or(|branch| attempt.start.worktree.as_ref() == Some(&branch.name));
        // Only a branch's tip can show that a revision which failed has left the work as it was.
        let is_replaced = match branch {
            Some(_) => attempts
                .last()
                .is_some_and(|last| has_judged(last) || was_lost(last)),
            None => attempts.iter().any(|later| !later.met_outage()),
        };
        attempt.started < revision.at && is_same_work && is_replaced
    })
}

/// The warning for a revision that was asked to change a branch, and says that it is done without
/// having changed it.
pub(super) fn not_revised(job: &Job) -> Option<Evidence> {
    let revision = job.last_revision()?;
    let TaskState::Done(result) = job.task_state(&revision.task) else {
        return None;
    };

    let before = revision.follow_up.branch.as_ref().map(|branch| &branch.tip);
    let after = result.branch.as_ref().map(|branch| &branch.tip);
    // Work that had failed may only have needed its check to pass, and an answer has no branch.
    let was_to_change = revision.note() != Some("") && !job.branches().is_empty();

    let number = revision.revision_number()?;
    (was_to_change && before == after).then(|| {
        Evidence::warning(
            EvidenceKind::NotRevised,
            format!("revision {number} changed no file"),
        )
    })
}

fn revisions(job: &Job) -> impl DoubleEndedIterator<Item = (&Reopening, &[Attempt])> {
    job.follow_ups()
        .iter()
        .filter(|one| one.note().is_some())
        .filter_map(|one| Some((one, job.tasks.get(&one.task)?.attempts.as_slice())))
}
