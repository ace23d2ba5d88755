//! What merging a waiting branch would change. No ref, index or checkout is touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::merge::{CommitStack, Pushed};
use super::objects::TreeMerge;
use super::patch::DiffRange;
use super::refs::branch_ref;
use super::repo::Repo;
use super::worktree::WorktreeRecord;
use crate::base::error::LogErr;
use crate::model::history::{Dependency, StoredUpdate};
use crate::model::stored::Branch;

/// How many of a branch's commits are listed, newest first.
const MAX_COMMITS: &str = "--max-count=1000";

/// What is to be merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreviewSpec {
    /// The commit that the item's own work started from.
    pub base: String,
    pub tip: String,
    /// The other items' work that may be in its history.
    pub dependencies: Vec<Dependency>,
    /// What an update made of the branch.
    pub resolution: Option<StoredUpdate>,
}

/// What a merge would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    /// From the target to the merged result or, if there is none, from where the branch began.
    pub range: DiffRange,
    /// The range shows the result of an update, and not the branch as it is.
    pub shows_update: bool,
    /// The target has all of the branch's work: merged, squashed or cherry-picked.
    pub is_merged: bool,
    pub conflicts: Vec<String>,
    /// The titles of the items whose work the merge would bring along.
    pub builds_on: Vec<String>,
    /// The branch's commits that the target lacks.
    pub commits: Vec<String>,
}

/// How a target has moved on.
pub struct TargetMove {
    /// It has lost commits, as by a reset or a rebase.
    is_rewritten: bool,
    commits: BTreeSet<String>,
    paths: Vec<PathBuf>,
}

impl TargetMove {
    /// Whether it may change the preview of a branch that touches `paths`.
    pub fn affects<'a>(&self, preview: &Preview, paths: impl IntoIterator<Item = &'a str>) -> bool {
        let is_touched = |path: &str| {
            let path = Path::new(path);
            let mut moved = self.paths.iter();
            moved.any(|moved| moved.starts_with(path) || path.starts_with(moved))
        };

        self.is_rewritten
            || preview.commits.iter().any(|id| self.commits.contains(id))
            || paths.into_iter().any(is_touched)
    }
}

/// Answers questions about the branches that items have left.
pub struct Previewer<'a> {
    repo: &'a Repo,
}

impl<'a> Previewer<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo }
    }

    /// Where the branch `name` is now. `None` if there is no such branch.
    pub fn tip(&self, name: &str) -> Result<Option<String>> {
        self.repo.refs().read(&branch_ref(name)?)
    }

    /// Where the target of `branch` is now. `None` if it has none, or that is gone.
    pub fn target_tip(&self, branch: &Branch) -> Result<Option<String>> {
        match &branch.target {
            Some(target) => self.tip(target),
            None => Ok(None),
        }
    }

    /// The id of the commit that `revision` names, if git still has it.
    pub fn commit(&self, revision: &str) -> Result<Option<String>> {
        let commit = format!("{revision}^{{commit}}");
        self.repo
            .git(["rev-parse", "-q", "--verify", &commit])
            .query()
    }

    /// Whether `tip` is other than where the worker left `branch`.
    pub fn is_changed_by_hand(&self, branch: &Branch, tip: &str) -> Result<bool> {
        if tip == branch.tip {
            return Ok(false);
        }
        let record = WorktreeRecord::read(self.repo, &branch.name)?;
        Ok(record.is_none_or(|record| record.tip != tip || record.was_taken_over))
    }

    /// Whether the user has had `branch` open in a takeover. That work may not be committed yet.
    pub fn was_taken_over(&self, branch: &Branch) -> Result<bool> {
        let record = WorktreeRecord::read(self.repo, &branch.name)?;
        Ok(record.is_some_and(|record| record.was_taken_over))
    }

    /// As [`Self::preview`], for a `spec` whose tip may be where the user has moved `branch` to.
    pub fn preview_branch(
        &self,
        branch: &Branch,
        spec: &PreviewSpec,
        target: Option<&str>,
    ) -> Result<Preview> {
        let mut preview = self.preview(spec, target)?;

        // A branch that was reset to its target has no commits of its own, like one that was merged.
        if let Some(target) = target
            && preview.is_merged
            && preview.commits.is_empty()
            && spec.tip != branch.tip
            && !self.has_work_of(target, branch, spec)?
        {
            preview.is_merged = false;
            preview.range = DiffRange::new(&spec.tip, &spec.tip);
        }
        Ok(preview)
    }

    /// Works out what a merge into the commit `target` would do.
    pub fn preview(&self, spec: &PreviewSpec, target: Option<&str>) -> Result<Preview> {
        let mut preview = self.preview_merge(spec, target)?;

        // `Accept all` merges this result together with the branches that it waits for.
        if let Some(update) = &spec.resolution
            && update.tip == spec.tip
            && !update.is_ready
            && !preview.is_merged
            && self.commit(&update.resolution.commit)?.is_some()
        {
            preview.range = DiffRange::new(&update.resolution.onto, &update.resolution.commit);
            preview.shows_update = true;
        }
        Ok(preview)
    }

    /// What a merge of this branch alone would do.
    fn preview_merge(&self, spec: &PreviewSpec, target: Option<&str>) -> Result<Preview> {
        let mut preview = Preview {
            range: DiffRange::new(&spec.base, &spec.tip),
            shows_update: false,
            is_merged: false,
            conflicts: Vec::new(),
            builds_on: Vec::new(),
            commits: Vec::new(),
        };
        let Some(target) = target else {
            return Ok(preview);
        };

        preview.commits = self.commits_lacking(target, &spec.tip)?;
        if preview.commits.is_empty() {
            preview.is_merged = !self.repo.descends_from(&spec.base, &spec.tip)?;
            return Ok(preview);
        }

        let held: Vec<&Dependency> = preview
            .commits
            .iter()
            .filter_map(|id| spec.dependencies.iter().find(|other| other.tip == *id))
            .collect();
        for dependency in held.iter().rev().filter(|other| !other.is_merged) {
            if !preview.builds_on.contains(&dependency.title) {
                preview.builds_on.push(dependency.title.clone());
            }
        }

        // A dependency that was squashed is in the target, although its commits are not.
        let squashed = held.iter().filter(|other| other.is_merged);
        let squashed: Vec<String> = squashed.map(|other| other.tip.clone()).collect();
        let mut stack = CommitStack::new(self.repo, target.to_owned(), squashed.clone());
        let commits = stack.new_commits(&spec.tip)?;
        let update = spec.resolution.as_ref();
        let fitted = update.filter(|update| update.is_ready && update.tip == spec.tip);
        let resolution = fitted.map(|update| &update.resolution);
        // A branch that git cannot merge at all still has changes to show.
        let pushed = stack.push(&commits, resolution, "Preview").log_debug();

        if let Some(Pushed::Added | Pushed::AlreadyMerged) = pushed {
            preview.range = DiffRange::new(target, stack.tip());
            preview.shows_update = resolution.is_some();
            if self.is_empty(&preview.range)? {
                // An update that dropped the work must not pass for a merge.
                if resolution.is_some() {
                    let mut alone = spec.clone();
                    alone.resolution = None;
                    return self.preview(&alone, Some(target));
                }
                preview.range = self.own_range(&spec.base, &spec.tip, Some(target))?;
                preview.is_merged = !self.is_empty(&preview.range)?;
            }
            return Ok(preview);
        }

        let starts_at_base = preview.builds_on.is_empty() && preview.commits.contains(&spec.base);
        if !starts_at_base {
            let fork = self.fork_point(target, &spec.tip)?;
            let start = squashed.into_iter().next().or(fork);
            preview.range.from = start.unwrap_or(preview.range.from);
        }
        if let Some(Pushed::Conflict { files }) = pushed {
            preview.is_merged = self.is_applied(target, &preview.range)?;
            if !preview.is_merged {
                preview.conflicts = files;
            }
        }
        Ok(preview)
    }

    /// A branch's own work: from `base`, or from a later commit of `target` that it has taken in.
    pub fn own_range(&self, base: &str, tip: &str, target: Option<&str>) -> Result<DiffRange> {
        if let Some(target) = target
            && let Some(fork) = self.fork_point(target, tip)?
            && fork != tip
            && self.repo.descends_from(&fork, base)?
        {
            return Ok(DiffRange::new(&fork, tip));
        }
        Ok(DiffRange::new(base, tip))
    }

    /// The files in which two commits conflict.
    pub fn conflicts(&self, one: &str, other: &str) -> Result<Vec<String>> {
        match self.repo.objects().merge(one, other)? {
            TreeMerge::Clean { .. } => Ok(Vec::new()),
            TreeMerge::Conflicts(paths) => Ok(paths.iter().map(ToString::to_string).collect()),
        }
    }

    /// What has happened to a target between two of its tips.
    pub fn target_move(&self, old: &str, new: &str) -> Result<TargetMove> {
        let listing = self
            .repo
            .git(["rev-list", "--left-right", &format!("{old}...{new}"), "--"])
            .run_text()?;
        let added = listing.lines().filter_map(|line| line.strip_prefix('>'));
        let changes = self.repo.objects().changes(old, new)?;

        Ok(TargetMove {
            is_rewritten: listing.contains('<'),
            commits: added.map(str::to_owned).collect(),
            paths: changes
                .iter()
                .map(|change| change.path.to_string().into())
                .collect(),
        })
    }

    /// The names of the branches that have `commit` in their history.
    pub fn branches_holding(&self, commit: &str) -> Result<Vec<String>> {
        let listing = self
            .repo
            .git(["for-each-ref", "--format=%(refname:lstrip=2)"])
            .args(["--contains", commit, "refs/heads/"])
            .run_text()?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    /// The branch that `git branch -m` has made of `branch`, as its reflog tells.
    pub fn new_name(&self, branch: &Branch) -> Result<Option<String>> {
        let renamed = format!("--grep-reflog=renamed refs/heads/{} to ", branch.name);
        let listing = self
            .repo
            .git(["log", "--walk-reflogs", "--branches", "--format=%H %gD"])
            .args(["--no-show-signature", "--fixed-strings", &renamed])
            .run_text()?;

        // Each line is `<commit> <branch>@{<number>}`.
        for (commit, entry) in listing.lines().filter_map(|line| line.split_once(' ')) {
            // The entry may be about an earlier branch of the same name.
            if let Some((name, _)) = entry.rsplit_once("@{")
                && self.repo.descends_from(commit, &branch.base)?
            {
                return Ok(Some(name.trim_start_matches("refs/heads/").to_owned()));
            }
        }
        Ok(None)
    }

    /// The files, and the directory, of which one changes whenever a branch moves.
    pub fn ref_storage(&self) -> (Vec<PathBuf>, PathBuf) {
        let dir = &self.repo.common_dir;
        let files = vec![dir.join("packed-refs"), dir.join("reftable/tables.list")];
        (files, dir.join("refs/heads"))
    }

    fn commits_lacking(&self, target: &str, tip: &str) -> Result<Vec<String>> {
        let listing = self
            .repo
            .git(["rev-list", "--topo-order", MAX_COMMITS, tip])
            .args([&format!("^{target}"), "--"])
            .run_text()?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    /// Whether `target` has the work that the worker left on `branch`, or a rewritten commit of it.
    fn has_work_of(&self, target: &str, branch: &Branch, spec: &PreviewSpec) -> Result<bool> {
        if self.commit(&branch.tip)?.is_none() {
            return Ok(false);
        }
        let mut original = spec.clone();
        original.tip.clone_from(&branch.tip);
        if self.preview(&original, Some(target))?.is_merged {
            return Ok(true);
        }

        let own = self.dates_and_subjects(&branch.tip, &[&branch.base, target])?;
        let merged = self.dates_and_subjects(target, &[&branch.base])?;
        Ok(!own.is_disjoint(&merged))
    }

    /// What a rebase keeps of each commit that `tip` has and `others` lack.
    fn dates_and_subjects(&self, tip: &str, others: &[&str]) -> Result<BTreeSet<String>> {
        let listing = self
            .repo
            .git(["log", "--no-show-signature", "--format=%at %s", MAX_COMMITS])
            .args([tip, "--not"])
            .args(others)
            .arg("--")
            .run_text()?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    fn fork_point(&self, target: &str, tip: &str) -> Result<Option<String>> {
        self.repo.git(["merge-base", target, tip]).query()
    }

    fn is_empty(&self, range: &DiffRange) -> Result<bool> {
        let changes = self.repo.objects().changes(&range.from, &range.to)?;
        Ok(changes.is_empty())
    }

    /// Whether `target` has the changes of `range` as one commit or as the same several, whatever
    /// has become of those lines since.
    fn is_applied(&self, target: &str, range: &DiffRange) -> Result<bool> {
        let squashed = self
            .repo
            .objects()
            .with_parents(&range.to, &[&range.from])?;
        for tip in [&range.to, &squashed] {
            let listing = self
                .repo
                .git(["cherry", target, tip, &range.from])
                .run_text()?;
            if !listing.is_empty() && listing.lines().all(|line| line.starts_with('-')) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
