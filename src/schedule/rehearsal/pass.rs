//! One pass of a rehearsal: merges the branches in order, and finds those that do not fit.
//!
//! A branch is named by its index among the participants, and a stack by the branches in it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Participant, Status};
use crate::base::error::Result;
use crate::base::text;
use crate::model::stored::{Check, Obstacle};
use crate::schedule::bisect;

/// How many titles or files a reason names.
const MAX_NAMED: usize = 3;

/// Does the merges and runs the checks that a pass asks for.
pub trait Trial {
    /// Merges `branch` onto `stack`.
    fn merge(&mut self, stack: &[usize], branch: usize) -> Result<Fit>;

    /// The files that `branch` changes.
    fn files(&mut self, branch: usize) -> Result<BTreeSet<String>>;

    /// Runs the checks of the workers of the branches `owners` on `stack`.
    fn check(&mut self, stack: &[usize], owners: &[usize]) -> Result<Option<CheckFailure>>;
}

/// Whether a branch can be merged onto a stack.
#[derive(Clone, Debug, PartialEq)]
pub enum Fit {
    Clean,
    /// In these files.
    Conflict(Vec<String>),
    /// A clause that says why not, as when it builds on a branch that the stack lacks.
    Refused(String),
}

/// Why a stack did not pass.
#[derive(Clone, Debug)]
pub struct CheckFailure {
    pub cause: String,
    /// `None` if the check did not get to run.
    pub check: Option<Check>,
}

/// What a pass has decided.
#[derive(Debug, PartialEq)]
pub enum PassPlan {
    /// Another pass follows once these are back.
    SendBack(Vec<SendBack>),
    Done(Verdicts),
}

/// A branch for its worker to update.
#[derive(Debug, PartialEq)]
pub struct SendBack {
    pub branch: usize,
    /// The stack to fit it to.
    pub onto: Vec<usize>,
    /// The part of `onto` that the result will need.
    pub depends_on: Vec<usize>,
    pub obstacle: Obstacle,
    pub reason: String,
}

/// The result of a rehearsal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdicts {
    pub passing: Vec<usize>,
    /// Each with a clause that says why.
    pub left_out: BTreeMap<usize, String>,
    /// A branch was left out for a reason that may pass by itself.
    pub is_provisional: bool,
}

/// Decides what becomes of the `branches` that wait to be merged into `target`.
pub fn plan_pass(
    target: &str,
    branches: &[Participant],
    trial: &mut dyn Trial,
) -> Result<PassPlan> {
    let mut pass = Pass {
        target: text::code_span(target),
        branches,
        trial,
        culprits: Verdicts::default(),
        is_target_red: false,
    };
    pass.run()
}

struct Pass<'a> {
    /// As a reason names it.
    target: String,
    branches: &'a [Participant],
    trial: &'a mut dyn Trial,
    /// The branches that make the check fail, and cannot be sent back.
    culprits: Verdicts,
    is_target_red: bool,
}

impl Pass<'_> {
    fn run(&mut self) -> Result<PassPlan> {
        loop {
            let (mut verdicts, conflicts) = self.merge_all()?;

            // A worker's own check could not pass on top of a stack that is red already.
            let (stack, owners) = if conflicts.is_empty() {
                (verdicts.passing.clone(), verdicts.passing.clone())
            } else {
                stack_under(&conflicts)
            };
            let Some(failure) = self.trial.check(&stack, &owners)? else {
                return Ok(if conflicts.is_empty() {
                    PassPlan::Done(verdicts)
                } else {
                    PassPlan::SendBack(conflicts)
                });
            };

            let (count, failure) = self.first_failing(&stack, failure)?;
            if count > 0 {
                if let Some(send_back) = self.blame(&stack[..count], failure)? {
                    return Ok(PassPlan::SendBack(vec![send_back]));
                }
            } else if !conflicts.is_empty() {
                // A later branch may yet make the check pass.
                self.is_target_red = true;
            } else {
                let reason = self.fails_on_target(&failure);
                let all = verdicts.passing.drain(..);
                let all = all.map(|branch| (branch, reason.clone()));
                verdicts.left_out.extend(all);
                verdicts.is_provisional |= failure.check.is_none();
                return Ok(PassPlan::Done(verdicts));
            }
        }
    }

    /// Merges each branch that fits, and returns those to send back for a conflict.
    fn merge_all(&mut self) -> Result<(Verdicts, Vec<SendBack>)> {
        let mut verdicts = self.culprits.clone();
        let mut conflicts = Vec::new();
        // What these files will hold is not known yet, so a branch fitted to them now would
        // probably have to be fitted again.
        let mut unsettled_files = BTreeSet::new();

        for (branch, participant) in self.branches.iter().enumerate() {
            if verdicts.left_out.contains_key(&branch) {
                continue;
            }
            if let Status::Excluded(reason) = &participant.status {
                verdicts.left_out.insert(branch, reason.clone());
                continue;
            }
            if participant.status == Status::BeingUpdated {
                unsettled_files.extend(self.trial.files(branch)?);
                continue;
            }
            if !unsettled_files.is_empty() && self.touches(branch, &unsettled_files)? {
                unsettled_files.extend(self.trial.files(branch)?);
                let reason = "it overlaps a branch that is still being updated";
                verdicts.left_out.insert(branch, reason.to_owned());
                continue;
            }

            match self.trial.merge(&verdicts.passing, branch)? {
                Fit::Clean => verdicts.passing.push(branch),
                Fit::Refused(reason) => {
                    verdicts.left_out.insert(branch, reason);
                }
                Fit::Conflict(files) => {
                    let conflict = self.conflict(&verdicts.passing, branch, files)?;
                    if self.can_send_back(branch) {
                        unsettled_files.extend(self.trial.files(branch)?);
                        conflicts.push(conflict);
                    } else {
                        let reason = self.explain(branch, &conflict.reason);
                        verdicts.left_out.insert(branch, reason);
                        verdicts.is_provisional |= self.may_be_sent_later(branch);
                    }
                }
            }
        }
        Ok((verdicts, conflicts))
    }

    /// Describes the conflict of `branch` with `stack`.
    fn conflict(&mut self, stack: &[usize], branch: usize, files: Vec<String>) -> Result<SendBack> {
        let mut onto = stack.to_vec();
        let mut depends_on = self.needed_by(branch, stack)?;
        if depends_on.is_empty() {
            match self.trial.merge(&[], branch)? {
                Fit::Conflict(_) => onto.clear(),
                // No shared file shows which branch it conflicts with, as after a folder's rename.
                Fit::Clean => depends_on = onto.clone(),
                Fit::Refused(_) => {}
            }
        }

        let others = self.touching(stack, &files.iter().cloned().collect())?;
        let others = match (others.as_slice(), depends_on.as_slice()) {
            ([], []) => self.target.clone(),
            ([], others) | (others, _) => self.titles(others),
        };
        let names = text::list_up_to(files.iter().map(|file| text::code_span(file)), MAX_NAMED);

        Ok(SendBack {
            branch,
            onto,
            depends_on,
            reason: format!("it conflicts with {others} in {names}"),
            obstacle: Obstacle::Conflict { files },
        })
    }

    /// How many of the branches of a red `stack` it takes to make the check fail, and how it then
    /// fails.
    fn first_failing(
        &mut self,
        stack: &[usize],
        mut failure: CheckFailure,
    ) -> Result<(usize, CheckFailure)> {
        let count = bisect::first_failing(stack.len(), |count| -> Result<bool> {
            // A later branch may bring the very script that its worker's check runs.
            let owners = &stack[..count.max(1)];
            let found = self.trial.check(&stack[..count], owners)?;
            Ok(found.map(|found| failure = found).is_none())
        })?;
        Ok((count, failure))
    }

    /// Deals with the last branch of `stack`, which makes the check fail.
    fn blame(&mut self, stack: &[usize], failure: CheckFailure) -> Result<Option<SendBack>> {
        let (earlier, branch) = (&stack[..stack.len() - 1], stack[stack.len() - 1]);
        let partner = self.partner(earlier, branch)?;
        // The earlier branches may have passed only the checks of other workers.
        if partner.is_none()
            && let Some(failure) = self.trial.check(&[], &[branch])?
        {
            let reason = self.fails_on_target(&failure);
            self.culprits.left_out.insert(branch, reason);
            self.culprits.is_provisional |= failure.check.is_none();
            return Ok(None);
        }

        let other = partner.map_or(self.target.clone(), |partner| self.titles(&[partner]));
        let reason = format!("together with {other}, {}", failure.cause);

        let Some(check) = failure.check else {
            self.culprits.left_out.insert(branch, reason);
            self.culprits.is_provisional = true;
            return Ok(None);
        };
        if !self.can_send_back(branch) {
            let reason = self.explain(branch, &reason);
            self.culprits.left_out.insert(branch, reason);
            self.culprits.is_provisional |= self.may_be_sent_later(branch);
            return Ok(None);
        }

        let mut depends_on = self.needed_by(branch, earlier)?;
        depends_on.extend(partner.filter(|partner| !depends_on.contains(partner)));
        let onto = if depends_on.is_empty() {
            Vec::new()
        } else {
            earlier.to_vec()
        };
        Ok(Some(SendBack {
            branch,
            onto,
            depends_on,
            obstacle: Obstacle::FailedCheck(check),
            reason,
        }))
    }

    /// The branch of `stack` from which on the check fails with `branch`. `None` if it fails with
    /// the target alone.
    fn partner(&mut self, stack: &[usize], branch: usize) -> Result<Option<usize>> {
        let count = bisect::first_failing(stack.len(), |count| -> Result<bool> {
            if self.trial.merge(&stack[..count], branch)? != Fit::Clean {
                return Ok(true);
            }
            let with_branch = [&stack[..count], &[branch]].concat();
            Ok(self.trial.check(&with_branch, &with_branch)?.is_none())
        })?;
        Ok(stack[..count].last().copied())
    }

    /// The branches of `stack` whose work an update of `branch` would take up.
    fn needed_by(&mut self, branch: usize, stack: &[usize]) -> Result<Vec<usize>> {
        let files = self.trial.files(branch)?;
        let mut needed = self.touching(stack, &files)?;

        // The update goes on from the last one.
        let fitted_to = &self.branches[branch].fitted_to;
        needed.extend(
            stack
                .iter()
                .filter(|&&other| fitted_to.contains(&self.branches[other].name)),
        );
        needed.sort_unstable();
        needed.dedup();
        Ok(needed)
    }

    fn touching(&mut self, stack: &[usize], files: &BTreeSet<String>) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        for &branch in stack {
            if self.touches(branch, files)? {
                found.push(branch);
            }
        }
        Ok(found)
    }

    fn touches(&mut self, branch: usize, files: &BTreeSet<String>) -> Result<bool> {
        Ok(!self.trial.files(branch)?.is_disjoint(files))
    }

    fn can_send_back(&self, branch: usize) -> bool {
        self.branches[branch].status == Status::CanUpdate && !self.is_target_red
    }

    /// Adds to the `problem` of a branch why it is not sent back.
    fn explain(&self, branch: usize, problem: &str) -> String {
        match &self.branches[branch].status {
            Status::CannotUpdate(why) | Status::CannotUpdateNow(why) => format!("{problem}; {why}"),
            _ => format!("{problem}; the check fails on {} itself", self.target),
        }
    }

    fn fails_on_target(&self, failure: &CheckFailure) -> String {
        format!("on {} itself, {}", self.target, failure.cause)
    }

    fn may_be_sent_later(&self, branch: usize) -> bool {
        matches!(self.branches[branch].status, Status::CannotUpdateNow(_))
    }

    fn titles(&self, branches: &[usize]) -> String {
        let titles = branches.iter().map(|&branch| &self.branches[branch].title);
        text::list_up_to(titles.map(|title| format!("“{title}”")), MAX_NAMED)
    }
}

/// The highest stack that any of `conflicts` is fitted to, and whose checks to run on it.
fn stack_under(conflicts: &[SendBack]) -> (Vec<usize>, Vec<usize>) {
    let stacks = conflicts.iter().map(|conflict| &conflict.onto);
    match stacks.max_by_key(|stack| stack.len()) {
        Some(stack) if !stack.is_empty() => (stack.clone(), stack.clone()),
        _ => (Vec::new(), conflicts.iter().map(|one| one.branch).collect()),
    }
}
