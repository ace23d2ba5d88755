//! The tasks in which a worker finishes a merge: of its own branch with other work, or of the work
//! that its item comes after.

use super::follow_up::unchanged_outcome;
use super::{JobProgress, StepTask, Task, UpdateTask, attempts_of};
use crate::model::assignment::MergeRequest;
use crate::model::history::{Attempt, History, Job, Reopening, TaskState};
use crate::model::layout::UPDATE_TASK_PREFIX;
use crate::model::stored::{
    AttemptResult, Branch, Decision, DependencyConflict, Outcome, Resolution, State, TaskId,
    Update, Verdict,
};

/// The progress of a job that was reopened for `update`. Its outcome stays, however that ends.
pub(super) fn progress(job: &Job, reopening: &Reopening, update: &Update) -> JobProgress {
    match &reopening.follow_up.branch {
        Some(branch) if !super::has_ended(job, &reopening.task) => {
            let task = UpdateTask::OwnBranch(branch.clone(), Box::new(update.clone()));
            pending(&reopening.task, Some(&branch.name), task)
        }
        _ => JobProgress::Done(unchanged_outcome(reopening)),
    }
}

/// The progress of a job that cannot begin until a conflict in its dependencies is resolved.
pub(super) fn dependency_progress(job: &Job) -> Option<JobProgress> {
    dependency_conflicts(job).find_map(|(id, conflict)| match job.task_state(&id) {
        TaskState::Done(_) => None,
        TaskState::Failed { cause, last } => {
            let cause = format!(
                "the work that this item comes after conflicts, and its worker could not merge it: \
                 {cause}"
            );
            Some(JobProgress::Done(Outcome {
                summary: last.excerpt.clone(),
                ..Outcome::new(State::Failed, cause)
            }))
        }
        _ => Some(pending(
            &id,
            None,
            UpdateTask::Dependencies(conflict.clone()),
        )),
    })
}

/// The merges that the worker has made of the work that `job` comes after, newest first. Each holds
/// those before it, so none of them is merged again if they come before that work.
pub fn merged_dependencies(job: &Job) -> Vec<String> {
    // A branch that follows an accepted or a rejected one starts anew.
    if !job.decisions.is_empty() {
        return Vec::new();
    }

    let mut merges: Vec<_> = dependency_conflicts(job)
        .filter_map(|(id, _)| attempts_of(job, &id).last())
        .collect();
    merges.sort_by_key(|attempt| std::cmp::Reverse(attempt.started));

    let results = merges.into_iter().filter_map(Attempt::result);
    results
        .filter_map(|result| result.merge_commit.clone())
        .collect()
}

/// The conflicts that attempts have left to an update, each with the id of that task.
fn dependency_conflicts(job: &Job) -> impl Iterator<Item = (TaskId, &DependencyConflict)> {
    job.results()
        .filter_map(AttemptResult::deferred_conflict)
        .map(|conflict| {
            let id = format!("{UPDATE_TASK_PREFIX}after-{:.8}", conflict.tip);
            (id, conflict)
        })
}

fn pending(id: &str, branch: Option<&String>, update: UpdateTask) -> JobProgress {
    let task = StepTask {
        dir: id.to_owned(),
        branch: branch.cloned(),
        update: Some(update),
        ..StepTask::default()
    };
    JobProgress::Pending(vec![Task::step(id.to_owned(), task)])
}

/// The merge for the next of the `attempts` at `task`, which works for the item's `branch`.
pub fn merge_request(
    history: &History,
    job: &Job,
    task: &UpdateTask,
    branch: String,
    attempts: &[Attempt],
) -> MergeRequest {
    let starts_afresh = starts_afresh(attempts);
    match task {
        UpdateTask::OwnBranch(own, update) => {
            let (base, work) = work_to_merge(history, job, own, update);
            MergeRequest {
                onto: update.onto.clone(),
                tip: own.tip.clone(),
                work,
                base: Some(base),
                is_own_work: true,
                for_branch: branch,
                branch_to_move: update.depends_on.is_empty().then(|| own.clone()),
                starts_afresh,
            }
        }
        UpdateTask::Dependencies(conflict) => MergeRequest {
            onto: conflict.onto.clone(),
            tip: conflict.tip.clone(),
            work: conflict.tip.clone(),
            base: None,
            is_own_work: false,
            for_branch: branch,
            branch_to_move: None,
            starts_afresh,
        },
    }
}

/// The first and the last commit of the item's work. An earlier result serves if all that it was
/// fitted to is still there, so that no conflict is resolved twice. One with a warning does not, since
/// the next result would have the same fault, and no warning.
fn work_to_merge(history: &History, job: &Job, own: &Branch, update: &Update) -> (String, String) {
    let is_merged = |name: &String| {
        let mut newest = history
            .jobs()
            .filter_map(|job| job.decisions.get(name)?.last());
        matches!(newest.next_back(), Some(Decision::Merged { .. }))
    };
    let is_there = |name: &String| update.depends_on.contains(name) || is_merged(name);

    let usable = job.resolution(own).filter(|one| !is_in_doubt(job, one));
    match usable {
        Some(earlier) if earlier.depends_on.iter().all(is_there) => (earlier.onto, earlier.commit),
        _ => (own.base.clone(), own.tip.clone()),
    }
}

fn is_in_doubt(job: &Job, resolution: &Resolution) -> bool {
    job.results()
        .filter(|result| result.merge_commit.as_ref() == Some(&resolution.commit))
        .flat_map(|result| &result.evidence)
        .any(|one| one.kind.doubts_update())
}

/// Whether the attempt after `attempts` begins the merge again. It goes on from a merge that was
/// finished, and from one whose agent was interrupted and remembers where it was.
pub(super) fn starts_afresh(attempts: &[Attempt]) -> bool {
    for attempt in attempts.iter().rev() {
        let Some(result) = attempt.result() else {
            continue;
        };
        if result.verdict == Verdict::Succeeded || result.check.is_some() {
            return false;
        }
        if result.verdict.failure().is_some() {
            return true;
        }
        if attempt.session.is_some() {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stored::{Event, FollowUp, FollowUpRequest, Obstacle, StopCause};
    use crate::schedule::fixture::*;

    fn branch() -> Branch {
        Branch {
            name: "fbatch/a".to_owned(),
            target: Some("main".to_owned()),
            base: "base".to_owned(),
            tip: "tip".to_owned(),
            files: 1,
            insertions: 1,
            deletions: 0,
        }
    }

    fn request(depends_on: &[&str], is_automatic: bool) -> Update {
        Update {
            onto: "onto".to_owned(),
            depends_on: depends_on.iter().map(|&name| name.to_owned()).collect(),
            obstacle: Obstacle::Conflict { files: Vec::new() },
            is_automatic,
        }
    }

    fn merged() -> AttemptResult {
        AttemptResult {
            merge_commit: Some("merged".to_owned()),
            ..Verdict::Succeeded.into()
        }
    }

    /// An item that has completed with the second of its five attempts.
    fn completed() -> Fixture {
        let mut fixture = Fixture::new("attempts = 5", entries(&["A"]));
        fixture.attempt("A", failure("it broke"));
        fixture.attempt("A", Verdict::Succeeded);
        fixture.archive("A");
        fixture
    }

    fn reopen(fixture: &mut Fixture, update: Update) {
        let follow_up = FollowUp {
            request: FollowUpRequest::Update(update),
            branch: Some(branch()),
            attempts: 1,
        };
        fixture.record(fixture.job("A").reopened_event(follow_up).unwrap());
    }

    fn run_update(fixture: &mut Fixture, update: Update, result: AttemptResult) {
        reopen(fixture, update);
        let task = fixture.job("A").open_follow_up().unwrap().task.clone();
        fixture.record(Event::Started {
            key: key("A"),
            task: task.clone(),
            start: fixture.local_start("test", None),
        });
        fixture.record(Event::Ended {
            key: key("A"),
            task,
            result: Box::new(result),
        });
        fixture.finish_jobs();
        fixture.archive("A");
    }

    #[test]
    fn automatic_updates_share_the_items_attempts_until_the_user_asks_for_one() {
        let mut fixture = completed();
        assert_eq!(fixture.job("A").automatic_update_attempts(), 3);

        run_update(&mut fixture, request(&[], true), merged());
        run_update(&mut fixture, request(&[], true), failure("markers"));
        assert_eq!(fixture.job("A").automatic_update_attempts(), 1);

        run_update(&mut fixture, request(&[], false), merged());
        assert_eq!(fixture.job("A").automatic_update_attempts(), 4);
    }

    #[test]
    fn a_cancelled_update_is_not_asked_for_again() {
        let mut fixture = completed();
        reopen(&mut fixture, request(&[], true));

        fixture.record(Event::Stopping {
            key: key("A"),
            cause: StopCause::Cancelled,
        });
        fixture.finish_jobs();

        let job = fixture.job("A");
        assert_eq!(job.outcome().unwrap().state, State::Completed);
        assert_eq!(job.automatic_update_attempts(), 0);
    }

    #[test]
    fn a_result_outlasts_a_failed_update_but_not_a_new_tip() {
        let mut fixture = completed();
        run_update(&mut fixture, request(&[], true), merged());
        run_update(&mut fixture, request(&[], true), failure("markers"));

        let job = fixture.job("A");
        let moved = Branch {
            tip: "newer".to_owned(),
            ..branch()
        };
        assert_eq!(job.failed_update(&branch()).unwrap(), "markers");
        assert_eq!(job.resolution(&branch()).unwrap().commit, "merged");
        assert_eq!(job.resolution(&moved), None);
    }

    #[test]
    fn a_second_update_goes_on_from_the_first_only_if_it_has_the_same_branches() {
        let mut fixture = completed();
        run_update(&mut fixture, request(&["fbatch/b"], true), merged());

        let work = |depends_on| {
            let update = request(depends_on, true);
            work_to_merge(&fixture.history, fixture.job("A"), &branch(), &update).1
        };

        assert_eq!(work(&["fbatch/b", "fbatch/c"]), "merged");
        assert_eq!(work(&["fbatch/c"]), "tip");
    }
}
