//! Works out what a landing would do with the branches as they are now.

use std::collections::BTreeMap;

use super::{Candidate, Mode, Outcome, Pushed, Request, Stack};
use crate::base::error::Result;
use crate::base::text;
use crate::git::{Repo, Worktrees};
use crate::model::stored::{Decision, MergeIntent, MergedBranch};

const MAX_FILES_NAMED: usize = 20;

/// Why branches are left out, by their names.
pub(super) type Refusals = BTreeMap<String, String>;

/// What a plan is made for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// It changes nothing, and needs no lock.
    Check,
    /// It closes the branches' worktrees, and signs its commits.
    Merge,
}

/// A stack of the branches that can be merged, and why the rest cannot.
pub(super) struct Plan<'a> {
    pub stack: Stack<'a>,
    /// One for each request that added commits, in order.
    pub steps: Vec<Step>,
    /// Those of the refusals that are due to an error.
    pub errors: Refusals,
    refusals: Refusals,
    repo: &'a Repo,
    target: &'a str,
    purpose: Purpose,
}

pub(super) struct Step {
    pub branch: String,
    pub from: String,
    pub to: String,
}

impl<'a> Plan<'a> {
    pub fn new(repo: &'a Repo, target: &'a str, mut stack: Stack<'a>, purpose: Purpose) -> Self {
        if purpose == Purpose::Merge {
            stack.sign();
        }
        Self {
            stack,
            steps: Vec::new(),
            errors: Refusals::new(),
            refusals: Refusals::new(),
            repo,
            target,
            purpose,
        }
    }

    /// Adds each of `requests` that is not among `refusals`. An error stops only its own branch.
    pub fn add_all(&mut self, requests: &[Request], refusals: &Refusals) {
        self.refusals.clone_from(refusals);

        for request in requests {
            let name = &request.candidate.id.name;
            if self.refusals.contains_key(name) {
                continue;
            }

            let refusal = self.add(request).unwrap_or_else(|error| {
                self.errors.insert(name.clone(), error.to_string());
                Some(error.to_string())
            });
            if let Some(reason) = refusal {
                self.refusals.insert(name.clone(), reason);
            }
        }
    }

    /// Returns why the branch is left out, if it is.
    fn add(&mut self, request: &Request) -> Result<Option<String>> {
        let name = &request.candidate.id.name;
        let Some(candidate) = self.current(&request.candidate)? else {
            return Ok(Some(format!("the branch {name} is gone")));
        };
        // An update may have brought a warning since the rehearsal that the user has accepted.
        if request.mode == Mode::AmongAll
            && let Some(reason) = candidate.reason_to_exclude
        {
            return Ok(Some(reason.to_owned()));
        }
        if request.mode == Mode::Automatic
            && self
                .repo
                .has_changed(&candidate.branch, &candidate.id.tip)?
            && !self.is_in_target(&candidate.id.tip)
        {
            return Ok(Some(format!(
                "{name} has changed since its work was examined; look at it, then accept it"
            )));
        }

        let from = self.stack.tip().to_owned();
        let pushed = match request.mode {
            Mode::AmongAll => self.stack.push(&candidate)?,
            Mode::Chosen | Mode::Automatic => self.stack.push_with_dependencies(&candidate)?,
        };
        Ok(match pushed {
            Pushed::Added => {
                let branch = name.clone();
                let to = self.stack.tip().to_owned();
                self.steps.push(Step { branch, from, to });
                None
            }
            Pushed::AlreadyMerged => None,
            Pushed::Conflict { files } => {
                let files = files.iter().map(|file| text::one_line(file));
                let files = text::list_up_to(files, MAX_FILES_NAMED);
                let target = self.target;
                let advice = if candidate.can_be_updated {
                    "tick its Update box in the summary, unless the next rehearsal fits it first"
                } else {
                    "its worker cannot resolve that, so merge it by hand"
                };
                Some(format!(
                    "{name} conflicts with {target} in {files}; {advice}"
                ))
            }
            Pushed::Refused(reason) => Some(reason),
        })
    }

    /// The branch as it is now. `None` if it is gone, unless the target has its work.
    fn current(&self, candidate: &Candidate) -> Result<Option<Candidate>> {
        let worktrees = Worktrees::new(self.repo);
        let tip = match self.purpose {
            Purpose::Check => worktrees.read_tip(&candidate.branch)?,
            Purpose::Merge => worktrees.close_and_read_tip(&candidate.branch)?,
        };

        let recorded = &candidate.branch.tip;
        let tip = tip.or_else(|| self.is_in_target(recorded).then(|| recorded.clone()));
        Ok(tip.map(|tip| candidate.at(tip)))
    }

    /// A commit that git cannot find is not in the target.
    fn is_in_target(&self, commit: &str) -> bool {
        let answer = self.repo.descends_from(self.stack.base(), commit);
        answer.unwrap_or(false)
    }

    pub fn intent(&self) -> MergeIntent {
        let branches = self.stack.entries().iter().map(|entry| MergedBranch {
            id: entry.candidate.id.clone(),
            commit: entry.commit.clone(),
        });
        MergeIntent {
            target: self.target.to_owned(),
            from: self.stack.base().to_owned(),
            to: self.stack.tip().to_owned(),
            branches: branches.collect(),
        }
    }

    /// What becomes of each of `requests` if the plan is carried out.
    pub fn outcomes(&self, requests: &[Request]) -> Vec<Outcome> {
        let outcomes = requests.iter().filter_map(|request| {
            let name = &request.candidate.id.name;
            let mut entries = self.stack.entries().iter();
            match entries.find(|entry| entry.candidate.id.name == *name) {
                Some(entry) => Some(Outcome {
                    request: request.clone(),
                    decision: Decision::Merged {
                        commit: entry.commit.clone(),
                    },
                    merged_along: entry.merged_along.clone(),
                }),
                None => Some(request.stopped(self.refusals.get(name)?.clone())),
            }
        });
        outcomes.collect()
    }
}

/// Keeps the first request for each branch, and puts it after those that it was fitted to.
pub(super) fn in_merge_order(requests: &[Request]) -> Vec<Request> {
    let mut remaining: Vec<&Request> = Vec::new();
    for request in requests {
        let id = &request.candidate.id;
        if remaining.iter().all(|other| other.candidate.id != *id) {
            remaining.push(request);
        }
    }

    let mut ordered = Vec::new();
    while !remaining.is_empty() {
        let is_remaining =
            |name: &String| remaining.iter().any(|one| one.candidate.id.name == *name);
        let next = remaining.iter().position(|request| {
            let resolution = request.candidate.resolution.as_ref();
            resolution.is_none_or(|resolution| !resolution.depends_on.iter().any(is_remaining))
        });
        ordered.push(remaining.remove(next.unwrap_or(0)).clone());
    }
    ordered
}
