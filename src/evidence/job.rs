//! Adds up the evidence of a job's attempts to the evidence about its result.
//!
//! What was found on a branch holds only while the branch stays as it was. What an attempt did, as
//! to the user's checkout, stays true whatever later attempts do.

use std::collections::BTreeMap;

use super::revision;
use crate::base::text;
use crate::model::history::{Attempt, Job};
use crate::model::stored::{AttemptResult, Check, Decision, Evidence, EvidenceKind, Verdict};

/// All that fbatch established about `job`, with its check first.
pub fn of_job(job: &Job) -> Vec<Evidence> {
    let mut found = Vec::new();
    for results in results_by_branch(job).values() {
        found.extend(about_branch(results));
    }
    found.extend(failed_merge_check(job));
    found.extend(no_change(job));
    found.extend(revision::not_revised(job));
    found.extend(of_kind(last_calls(job), EvidenceKind::NoReport).cloned());
    found.extend(current_attempts(job).flat_map(events).cloned());
    found.extend(about_updates(job).cloned());

    let mut evidence = Vec::from_iter(check(job, &found).or_else(|| notebook_execution(job)));
    for one in found {
        if !evidence.contains(&one) {
            evidence.push(one);
        }
    }
    evidence
}

/// The warnings about `job`, apart from that about its check, which its outcome or another warning
/// explains.
pub fn warnings(job: &Job) -> Vec<Evidence> {
    let mut warnings = of_job(job);
    warnings.retain(|one| one.is_warning() && one.kind != EvidenceKind::Check);
    warnings
}

/// Whether a warning keeps `merge = "auto"` from merging the branches of `job`.
pub fn holds_merge(job: &Job) -> bool {
    warnings(job).iter().any(Evidence::holds_merge)
}

/// The warning for an item that starts from the work of `earlier`, if that would bring in a branch
/// which is held back.
pub fn builds_on(earlier: &Job) -> Option<Evidence> {
    let waiting = earlier.branches().into_iter().find(|branch| {
        matches!(
            earlier.decision(branch),
            None | Some(Decision::Stopped { .. })
        )
    })?;

    holds_merge(earlier).then(|| {
        let name = text::code_span(&waiting.name);
        Evidence::warning(
            EvidenceKind::BuildsOn,
            format!("it builds on {name}, which has a warning, so merging it merges that too"),
        )
    })
}

/// The attempts that have a part in the job's result as it stands.
fn current_attempts(job: &Job) -> impl Iterator<Item = &Attempt> {
    let start = revision::start_of_current_work(job);
    job.attempts()
        .filter(move |attempt| attempt.started >= start)
}

/// What `attempt` did. An update that was refused a command, such as `git add`, is judged by its
/// result alone.
fn events(attempt: &Attempt) -> impl Iterator<Item = &Evidence> {
    let is_excused = |kind| kind == EvidenceKind::Refused && attempt.start.is_update();
    let evidence = attempt
        .result()
        .into_iter()
        .flat_map(|result| &result.evidence);
    evidence.filter(move |one| is_event(one.kind) && !is_excused(one.kind))
}

/// The warnings about the results of updates that would be merged.
fn about_updates(job: &Job) -> impl Iterator<Item = &Evidence> {
    job.update_results()
        .into_iter()
        .flat_map(|result| &result.evidence)
        .filter(|one| one.is_warning() && is_about_branch(one.kind))
}

/// Whether evidence of this kind tells what an attempt did, and so outlasts the attempt.
fn is_event(kind: EvidenceKind) -> bool {
    use EvidenceKind::{BuildsOn, Kept, Outside, Refused, ReportsDisagree, Submodule};
    matches!(
        kind,
        Refused | Outside | Kept | Submodule | BuildsOn | ReportsDisagree
    )
}

/// Whether evidence of this kind describes a branch as one attempt left it.
fn is_about_branch(kind: EvidenceKind) -> bool {
    !is_event(kind) && !matches!(kind, EvidenceKind::NoChange | EvidenceKind::NoReport)
}

/// The results that saw each of the job's branches, oldest first.
fn results_by_branch(job: &Job) -> BTreeMap<&String, Vec<&AttemptResult>> {
    let mut calls: Vec<_> = current_attempts(job)
        .filter(|attempt| is_call(attempt))
        .collect();
    calls.sort_by_key(|call| call.started);

    let mut by_branch: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for call in calls {
        // A failed attempt may not have examined its branch, so it cannot prove it empty.
        if let (Some(name), Some(result)) = (&call.start.worktree, call.result())
            && (result.branch.is_some() || result.verdict == Verdict::Succeeded)
        {
            by_branch.entry(name).or_default().push(result);
        }
    }
    by_branch
}

/// The evidence about a branch as the last of `results` left it.
fn about_branch(results: &[&AttemptResult]) -> Vec<Evidence> {
    let Some(last) = results.last() else {
        return Vec::new();
    };

    // A step that runs no check, such as a review, has established less about the same commit.
    let checked = results
        .iter()
        .rfind(|result| tip(result) == tip(last) && result.check.is_some());
    let fullest = checked.unwrap_or(last);
    let mut evidence: Vec<_> = fullest
        .evidence
        .iter()
        .filter(|one| is_about_branch(one.kind))
        .cloned()
        .collect();

    if checked.is_none() && results.iter().any(|result| has_passed_check(result)) {
        evidence.push(Evidence::warning(
            EvidenceKind::CheckTarget,
            "the branch changed after its check last ran",
        ));
    }
    evidence
}

fn tip(result: &AttemptResult) -> Option<&str> {
    result.branch.as_ref().map(|branch| branch.tip.as_str())
}

fn has_passed_check(result: &AttemptResult) -> bool {
    result.check.as_ref().is_some_and(Check::passed)
}

/// Whether `attempt` had the worker do the item's own work.
fn is_call(attempt: &Attempt) -> bool {
    !attempt.start.builtin_step && !attempt.start.is_update()
}

/// The result of the newest call of the worker in each task that no revision has replaced.
fn last_calls(job: &Job) -> impl Iterator<Item = &AttemptResult> {
    job.last_attempts()
        .filter(|(_, attempt)| is_call(attempt) && !revision::is_superseded(job, attempt))
        .filter_map(|(_, attempt)| attempt.result())
}

fn of_kind<'a>(
    results: impl Iterator<Item = &'a AttemptResult>,
    kind: EvidenceKind,
) -> impl Iterator<Item = &'a Evidence> {
    results
        .flat_map(|result| &result.evidence)
        .filter(move |one| one.kind == kind)
}

/// Says so if a job that completed has changed nothing in any of its attempts.
fn no_change(job: &Job) -> Option<Evidence> {
    let is_completed = job.outcome()?.cause.is_empty();
    let changed_nothing =
        |result| of_kind(std::iter::once(result), EvidenceKind::NoChange).count() > 0;

    // An earlier attempt's changes in place are still there, while a worktree's are on its branch.
    let mut in_place = job
        .attempts()
        .filter(|attempt| is_call(attempt) && attempt.start.worktree.is_none())
        .filter_map(Attempt::result)
        .filter(|result| !matches!(result.verdict, Verdict::Unavailable(_)));
    let is_unchanged = last_calls(job).next().is_some()
        && last_calls(job).all(changed_nothing)
        && in_place.all(changed_nothing)
        && job.branches().is_empty();
    if !is_completed || !is_unchanged {
        return None;
    }

    // Iterations are run for their answers, which their report compares.
    let has_iterations = job.setup.as_ref()?.plan.iterations.is_some();
    Some(super::agent::no_change(
        has_iterations || !job.artifacts().is_empty(),
    ))
}

/// What the job's check is worth, given all else that was `found`.
fn check(job: &Job, found: &[Evidence]) -> Option<Evidence> {
    let checks: Vec<_> = last_calls(job)
        .filter_map(|result| result.check.as_ref())
        .collect();
    let command = text::code_span(&text::display_command(&checks.first()?.command));
    let passed = checks.iter().filter(|check| check.passed()).count();

    Some(describe_check(&command, passed, checks.len(), found))
}

fn describe_check(command: &str, passed: usize, total: usize, found: &[Evidence]) -> Evidence {
    let has = |kind| found.iter().any(|one| one.kind == kind && one.is_warning());
    let kind = EvidenceKind::Check;

    if passed == 0 {
        Evidence::warning(kind, format!("failed {command}"))
    } else if passed < total {
        Evidence::warning(kind, format!("{passed} of {total} passed {command}"))
    } else if has(EvidenceKind::CheckTarget) {
        Evidence::warning(
            kind,
            format!("not checked: {command} passed, but perhaps not on this work"),
        )
    } else if has(EvidenceKind::NoChange) {
        Evidence::ok(kind, format!("{command} passed on the unchanged project"))
    } else {
        Evidence::ok(kind, format!("checked by {command}"))
    }
}

/// A merge is the only built-in step that runs a check.
fn failed_merge_check(job: &Job) -> Option<Evidence> {
    let reopened = job.follow_ups().last().map(|last| last.at);
    job.last_attempts()
        .filter(|(_, attempt)| attempt.start.builtin_step && Some(attempt.started) >= reopened)
        .filter_map(|(_, attempt)| attempt.result()?.check.as_ref())
        .any(|check| !check.passed())
        .then(|| {
            Evidence::warning(
                EvidenceKind::MergedCheck,
                "the check failed on the merged result",
            )
        })
}

fn notebook_execution(job: &Job) -> Option<Evidence> {
    job.attempts()
        .filter(|attempt| !revision::is_superseded(job, attempt))
        .filter_map(|attempt| attempt.result()?.finding.as_ref())
        .any(|finding| finding.page.is_some())
        .then(|| Evidence::ok(EvidenceKind::Check, "executed by fbatch"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stored::Branch;

    fn result(tip: &str, is_checked: bool, evidence: &[Evidence]) -> AttemptResult {
        AttemptResult {
            branch: Some(Branch {
                name: "fbatch/one".to_owned(),
                target: None,
                base: "base".to_owned(),
                tip: tip.to_owned(),
                files: 1,
                insertions: 1,
                deletions: 0,
            }),
            check: is_checked.then(|| Check {
                command: vec!["make".to_owned()],
                exit_status: Some(0),
                ..Check::default()
            }),
            evidence: evidence.to_vec(),
            ..Verdict::Succeeded.into()
        }
    }

    #[test]
    fn a_check_vouches_for_a_job_only_if_every_task_passed() {
        let describe = |passed| describe_check("`make`", passed, 3, &[]);

        assert_eq!(
            describe(3),
            Evidence::ok(EvidenceKind::Check, "checked by `make`")
        );
        assert_eq!(describe(2).message, "2 of 3 passed `make`");
        assert_eq!(describe(0).message, "failed `make`");
    }

    #[test]
    fn a_check_of_other_code_is_not_called_checked() {
        let doubt = Evidence::warning(EvidenceKind::CheckTarget, "elsewhere");

        let check = describe_check("`make`", 1, 1, &[doubt]);

        assert!(check.is_warning());
        assert!(check.message.starts_with("not checked"));
    }

    #[test]
    fn a_later_commit_replaces_what_was_found_on_a_branch() {
        let markers = Evidence::warning(EvidenceKind::ConflictMarkers, "in a");

        let found = about_branch(&[&result("1", true, &[markers]), &result("2", true, &[])]);

        assert_eq!(found, []);
    }

    #[test]
    fn a_review_that_changes_nothing_keeps_what_the_check_established() {
        let hollow = [Evidence::warning(EvidenceKind::NewTests, "they pass")];

        let found = about_branch(&[&result("1", true, &hollow), &result("1", false, &[])]);

        assert_eq!(found, hollow);
    }

    #[test]
    fn a_change_after_the_last_check_is_a_warning() {
        let found = about_branch(&[&result("1", true, &[]), &result("2", false, &[])]);

        assert_eq!(found.len(), 1);
        assert_eq!(found[0].kind, EvidenceKind::CheckTarget);
    }
}
