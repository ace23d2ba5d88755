//! Merges waiting branches onto their target's tip, on no branch, and keeps out the work that must
//! not come with them.

use super::known_branches::{KnownBranch, Standing};
use super::{Candidate, KnownBranches, Pushed};
use crate::base::error::Result;
use crate::git::{CommitStack, GitError, NewCommits, Repo};
use crate::model::config::MergeMethod;
use crate::model::stored::Resolution;

/// The target, as it would be with some branches merged.
#[derive(Clone)]
pub struct Stack<'a> {
    repo: &'a Repo,
    known: &'a KnownBranches,
    commits: CommitStack<'a>,
    /// The names of the branches that the target had already.
    in_target: Vec<&'a str>,
    entries: Vec<Entry>,
}

/// A branch whose work is in a stack.
#[derive(Clone)]
pub(super) struct Entry {
    pub candidate: Candidate,
    /// The commit that added it, unless its work was there before or came with another branch.
    pub commit: Option<String>,
    /// The titles of the other items whose work came with it.
    pub merged_along: Vec<String>,
}

impl<'a> Stack<'a> {
    /// An empty stack on the branch `target`.
    pub fn new(repo: &'a Repo, target: &str, known: &'a KnownBranches) -> Result<Self> {
        let base = repo
            .branch_tip(target)?
            .ok_or_else(|| GitError::BranchGone(target.to_owned()))?;

        let in_target = merged_into(repo, target, &base, known)?;
        let tips = in_target.iter().flat_map(|branch| &branch.tips);
        Ok(Self {
            repo,
            known,
            commits: CommitStack::new(repo, base, tips.cloned().collect()),
            in_target: in_target
                .iter()
                .map(|branch| branch.candidate.id.name.as_str())
                .collect(),
            entries: Vec::new(),
        })
    }

    /// The target's tip.
    pub fn base(&self) -> &str {
        self.commits.base()
    }

    pub fn tip(&self) -> &str {
        self.commits.tip()
    }

    /// Adds a branch, unless it would bring along the work of one that is not in the stack.
    pub fn push(&mut self, candidate: &Candidate) -> Result<Pushed> {
        let commits = self.commits.new_commits(&candidate.id.tip)?;
        let held = self.missing_dependencies(candidate, &commits);
        if let Some(refusal) = refuse_dropped_work(candidate, &held) {
            return Ok(refusal);
        }
        if let Some(other) = held.first() {
            let title = &other.candidate.title;
            let reason = format!("it builds on “{title}”, which is not merged with it");
            return Ok(Pushed::Refused(reason));
        }
        self.add(candidate, &commits)
    }

    /// Adds a branch together with the waiting work that it builds on.
    pub fn push_with_dependencies(&mut self, candidate: &Candidate) -> Result<Pushed> {
        let commits = self.commits.new_commits(&candidate.id.tip)?;
        let held = self.missing_dependencies(candidate, &commits);
        if let Some(refusal) = refuse_dropped_work(candidate, &held) {
            return Ok(refusal);
        }

        // One that has gone on since keeps waiting, with the rest of its work.
        let mut whole = Vec::new();
        for other in &held {
            if other.standing == Standing::Waiting
                && let Some(other) = other.candidate.at_current_tip(self.repo)?
                && commits.contains(&other.id.tip)
            {
                whole.push(other);
            }
        }

        let mut stack = self.clone();
        // A merge shows their commits anyway. With the other methods each gets its own, if it can.
        // A resolution has none of their work, so it needs them in the stack by any method.
        if self.commits.method() != MergeMethod::Merge || candidate.resolution.is_some() {
            for other in &whole {
                stack.push(other)?;
            }
        }
        let commits = stack.commits.new_commits(&candidate.id.tip)?;
        let pushed = stack.add(candidate, &commits)?;
        if !matches!(pushed, Pushed::Added | Pushed::AlreadyMerged) {
            return Ok(pushed);
        }

        if let Some(entry) = stack.entries.last_mut() {
            let titles = held.iter().map(|other| other.candidate.title.clone());
            entry.merged_along = titles.collect();
        }
        for other in &whole {
            stack.add_entry(other, None);
        }
        let has_grown = stack.tip() != self.tip();
        *self = stack;
        Ok(if has_grown { Pushed::Added } else { pushed })
    }

    /// Has later commits signed, if the user's are.
    pub(super) fn sign(&mut self) {
        self.commits.sign();
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    fn add(&mut self, candidate: &Candidate, commits: &NewCommits) -> Result<Pushed> {
        // It adds only the item's own work, so whatever else `commits` hold would be lost.
        let resolution = candidate.resolution.as_ref().filter(|resolution| {
            self.may_use(resolution) && self.missing_dependencies(candidate, commits).is_empty()
        });

        let pushed = self.commits.push(commits, resolution, &candidate.message)?;
        match pushed {
            Pushed::Added => self.add_entry(candidate, Some(self.tip().to_owned())),
            Pushed::AlreadyMerged => self.add_entry(candidate, None),
            Pushed::Conflict { .. } | Pushed::Refused(_) => {}
        }
        Ok(pushed)
    }

    fn add_entry(&mut self, candidate: &Candidate, commit: Option<String>) {
        if !self.has_entry(&candidate.id.name) {
            self.entries.push(Entry {
                candidate: candidate.clone(),
                commit,
                merged_along: Vec::new(),
            });
        }
    }

    fn has_entry(&self, name: &str) -> bool {
        let mut entries = self.entries.iter();
        entries.any(|entry| entry.candidate.id.name == name)
    }

    /// A resolution holds some of the work that it was fitted to, so that must be merged first.
    fn may_use(&self, resolution: &Resolution) -> bool {
        let mut names = resolution.depends_on.iter();
        names.all(|name| self.in_target.contains(&name.as_str()) || self.has_entry(name))
    }

    /// The branches whose work `commits` would bring in, and that nobody has accepted.
    fn missing_dependencies(
        &self,
        candidate: &Candidate,
        commits: &NewCommits,
    ) -> Vec<&'a KnownBranch> {
        let mut held = self.known.held_by(candidate, commits);
        held.retain(|other| {
            !matches!(other.standing, Standing::Merged { .. })
                && !self.has_entry(&other.candidate.id.name)
        });
        held
    }
}

/// The branches that were merged into `target`, unless the user has undone that with a reset.
fn merged_into<'a>(
    repo: &Repo,
    target: &str,
    target_tip: &str,
    known: &'a KnownBranches,
) -> Result<Vec<&'a KnownBranch>> {
    let mut merged = Vec::new();
    for branch in known.iter() {
        if let Standing::Merged { commit } = &branch.standing
            && branch.candidate.branch.target.as_deref() == Some(target)
        {
            merged.push((branch, commit.as_deref()));
        }
    }

    let commits: Vec<&str> = merged.iter().filter_map(|(_, commit)| *commit).collect();
    let undone = repo.not_in_history_of(target_tip, &commits)?;
    merged.retain(|(_, commit)| commit.is_none_or(|commit| !undone.contains(commit)));
    Ok(merged.into_iter().map(|(branch, _)| branch).collect())
}

fn refuse_dropped_work(candidate: &Candidate, held: &[&KnownBranch]) -> Option<Pushed> {
    let dropped = held
        .iter()
        .find(|other| other.standing == Standing::Dropped)?;
    Some(Pushed::Refused(format!(
        "it holds the work of “{}”, which was rejected; reject it too, and `fbatch retry {}` does \
         it without",
        dropped.candidate.title, candidate.id.key
    )))
}
