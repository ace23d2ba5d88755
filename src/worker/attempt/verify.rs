//! The verify stage: finds out what fbatch can establish about a result for itself, whatever the
//! worker claims.

use super::base_check::BaseCheck;
use super::check_target;
use super::child::{self, ChildEnv};
use super::context::AttemptContext;
use super::progress::AttemptProgress;
use super::result::Abort;
use super::stale_output::{self, Leftovers};
use super::test_runs;
use super::update;
use super::workspace::AttemptWorkspace;
use crate::base::text;
use crate::evidence::check_changes;
use crate::evidence::failure::Failure;
use crate::git::{GitError, Worktree};
use crate::model::assignment::{Requirements, WorkerRequest};
use crate::model::config::Worker;
use crate::model::stored::{
    Branch, Check, Evidence, EvidenceKind, FailureKind, Outage, Report, Verdict,
};
use crate::process::program;
use crate::recipe::schema;
use crate::worker::verdict;

/// What fbatch itself found out about a piece of work.
#[derive(Default)]
pub struct Verification {
    /// The last check that ran to its end.
    pub check: Option<Check>,
    pub evidence: Vec<Evidence>,
    /// Why the work does not count as done.
    pub rejection: Option<Abort>,
    /// Why the worker must pause: the check fails without the item's work too.
    pub pause: Option<Outage>,
}

impl Verification {
    /// Whether a request to stop cut the verification short.
    pub fn was_stopped(&self) -> bool {
        self.rejection
            .as_ref()
            .is_some_and(|abort| abort.verdict == Verdict::Stopped)
    }
}

impl From<Abort> for Verification {
    fn from(rejection: Abort) -> Self {
        Self {
            rejection: Some(rejection),
            ..Self::default()
        }
    }
}

/// Fails if a check's program is not installed, which is better found out before the worker is
/// paid.
pub fn require_check_programs(worker: &Worker, requirements: &Requirements) -> Result<(), Verdict> {
    if let Some(name) = missing_program(&worker.check) {
        return Err(verdict::worker_unavailable(format!(
            "its check cannot start: `{name}` is not on PATH; fix `check` in fbatch.toml"
        )));
    }
    if let Some(name) = missing_program(&requirements.check) {
        return Err(verdict::fatal(format!(
            "its recipe's check cannot start: `{name}` is not on PATH"
        )));
    }
    Ok(())
}

/// A program that is given as a path is never missing, since the worker may yet create it.
fn missing_program(argv: &[String]) -> Option<&String> {
    argv.first()
        .filter(|name| !name.contains('/') && program::find(name, &[]).is_none())
}

/// Holds finished work to its recipe's requirements, then to the worker's check, and then to the
/// recipe's. Stops at the first that it fails. Work that passes has its tests examined.
pub fn run(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    request: &WorkerRequest,
    report: &Report,
    workspace: &AttemptWorkspace,
    branch: Option<&Branch>,
    env: &ChildEnv,
) -> Verification {
    let requirements = &request.requirements;
    let checks = [
        context.assignment.worker.check.as_slice(),
        &requirements.check,
    ];

    let examined = request
        .merge
        .as_ref()
        .map(|merge| update::examine(context, merge, branch));
    let about_merge = match examined.transpose() {
        Ok(warnings) => warnings.unwrap_or_default(),
        Err(abort) => return abort.into(),
    };

    let unmet = require_deliverables(context, requirements, report).err();
    let has_check = unmet.is_none() && checks.iter().any(|check| !check.is_empty());
    let worktree = workspace.worktree().filter(|_| has_check);
    let begun = worktree.map(|worktree| worktree.begin_check().map(|()| worktree));

    let leftovers = worktree
        .zip(branch)
        .map(|(worktree, branch)| stale_output::before_check(context, worktree, branch));

    let mut verification = match unmet {
        None => run_checks(context, progress, &checks, env),
        Some(abort) => abort.into(),
    };
    let leaks = check_target::run(context, workspace.dir(), &checks);
    verification.evidence.extend(leaks);
    verification.evidence.extend(about_merge);

    if let Some(begun) = begun {
        let has_passed = verification.rejection.is_none();
        let changed = begun.and_then(Worktree::undo_check);
        verification
            .evidence
            .extend(doubt_about_changes(changed, has_passed));
    }
    if let Some(branch) = branch
        && verification.rejection.is_none()
    {
        if leftovers == Some(Leftovers::MayAffectCheck) {
            let doubt = stale_output::check_without(context, progress, branch, &checks, env);
            verification.evidence.extend(doubt);
        }
        let about_tests = test_runs::run(context, progress, branch, request, env);
        verification.evidence.extend(about_tests);
    }

    // An update starts from other items' work, so its failure says nothing about the user's commit.
    if request.merge.is_none() {
        BaseCheck { context, request }.compare(progress, &mut verification, env);
    }
    verification
}

/// What the user must know about the tracked files that the checks have `changed`.
fn doubt_about_changes(
    changed: Result<Vec<String>, GitError>,
    has_passed: bool,
) -> Option<Evidence> {
    match changed {
        Ok(paths) if has_passed => check_changes::warning(&paths),
        Ok(_) => None,
        Err(error) => {
            let cause = text::one_line(&error.to_string());
            let message = format!("what the check wrote could not be undone: {cause}");
            Some(Evidence::warning(EvidenceKind::CheckTarget, message))
        }
    }
}

/// Fails if a file or a field of the report that the recipe requires is missing.
fn require_deliverables(
    context: &AttemptContext,
    requirements: &Requirements,
    report: &Report,
) -> Result<(), Abort> {
    let mut unmet = Vec::new();
    for name in &requirements.expects {
        let path = context.output_dir.path().join(name);
        if !path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            unmet.push(format!("`{name}` is not in its folder"));
        }
    }
    if let Some(schema) = &requirements.schema {
        unmet.extend(schema::validation_errors(
            schema,
            &serde_json::json!(report),
            "result",
        ));
    }
    if unmet.is_empty() {
        return Ok(());
    }

    let unmet = text::list_up_to(unmet.into_iter(), 8);
    let cause = format!("it did not deliver what the recipe asks: {unmet}");
    Err(Verdict::failed_as(FailureKind::UnmetRequirement, cause).into())
}

/// Runs the commands in turn until one fails. An empty command is skipped.
pub fn run_checks(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    commands: &[&[String]],
    env: &ChildEnv,
) -> Verification {
    let mut last_passed = None;
    let mut evidence = Vec::new();

    for command in commands.iter().filter(|command| !command.is_empty()) {
        let mut check = Check {
            command: command.to_vec(),
            ..Check::default()
        };

        match child::run_command(context, progress, command, env) {
            Ok(run) if run.was_stopped() => {
                return Verification {
                    check: last_passed,
                    rejection: Some(Verdict::Stopped.into()),
                    ..Verification::default()
                };
            }
            Ok(run) if run.succeeded() => {
                check.exit_status = Some(0);
                last_passed = Some(check);
                evidence.extend(check_changes::ran_nothing(&run.output));
            }
            Ok(run) => {
                check.exit_status = run.exit.code();
                check.output = run.failure.detail.clone();
                check.failed_tests = run.failure.failed_tests.clone();
                return failed_check(check, &run.exit.describe(), &run.failure);
            }
            Err(error) => {
                let how_it_ended = format!("it cannot start: {error}");
                return failed_check(check, &how_it_ended, &Failure::default());
            }
        }
    }

    Verification {
        check: last_passed,
        evidence,
        ..Verification::default()
    }
}

fn failed_check(check: Check, how_it_ended: &str, failure: &Failure) -> Verification {
    let command = text::display_command(&check.command);
    let cause = format!("the check `{command}` failed ({how_it_ended})");

    Verification {
        rejection: Some(Abort::from_failure(cause, failure)),
        check: Some(check),
        ..Verification::default()
    }
}
