//! Finds the change on an item's branch.

use super::{OpsError, OpsResult};
use crate::base::error::Error;
use crate::git::{DiffRange, GitError, PreviewSpec, Previewer, Repo, Worktrees};
use crate::model::history::Job;
use crate::model::layout::BRANCH_PREFIX;
use crate::model::stored::{Branch, Decision};
use crate::project::snapshot::Snapshot;
use crate::publish::PatchReader;
use crate::report::json::diff::Diff;
use crate::report::json::review::ReviewState;

/// Which part of an item's work to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiffScope {
    Whole,
    LastRevision,
}

/// A change that git can show.
pub struct Change {
    pub repo: Repo,
    pub job: Job,
    pub branch: Branch,
    pub range: DiffRange,
    /// The range shows the result of an update, and not the branch as it is.
    pub shows_update: bool,
    /// The titles of the other items whose work is included.
    pub builds_on: Vec<String>,
    /// The files in which it conflicts with its target.
    pub conflicts: Vec<String>,
}

/// Describes the change on the branch called `name`, or on the branch of the item `name`, with up to
/// `max_bytes` of its patch.
pub fn diff(
    snapshot: &Snapshot,
    name: &str,
    scope: DiffScope,
    max_bytes: usize,
) -> OpsResult<Diff> {
    let change = find_change(snapshot, name, scope)?;
    let patch = PatchReader::new(&snapshot.project, &change.repo).read(&change.range, max_bytes)?;

    Ok(Diff {
        id: change.job.item.id().to_owned(),
        title: change.job.item.title.clone(),
        review: ReviewState::of_branch(&change.job, &change.branch),
        files: change.repo.changed_files(&change.range)?,
        branch: change.branch.name,
        target: change.branch.target,
        from: change.range.from,
        to: change.range.to,
        builds_on: change.builds_on,
        conflicts: change.conflicts,
        patch: patch.text,
        truncated: patch.is_truncated,
    })
}

/// Finds the change on the branch called `name`, or on the branch of the item `name`.
pub fn find_change(snapshot: &Snapshot, name: &str, scope: DiffScope) -> OpsResult<Change> {
    let project = &snapshot.project;
    let job = find_job(snapshot, name)?;
    let repo = Repo::discover(&project.root, &project.config.git)?;
    let repo = repo.ok_or(OpsError::NotInRepository)?;
    let branch = choose_branch(&repo, &job, name)?;

    let mut change = Change {
        range: DiffRange::new(&branch.base, &branch.tip),
        shows_update: false,
        builds_on: Vec::new(),
        conflicts: Vec::new(),
        repo,
        job,
        branch,
    };
    let is_decided = !matches!(
        ReviewState::of_branch(&change.job, &change.branch),
        None | Some(ReviewState::Waiting)
    );
    match scope {
        DiffScope::LastRevision => change.range = last_revision_range(&change, name)?,
        DiffScope::Whole if is_decided => change.range = decided_range(&change)?,
        DiffScope::Whole => add_preview(snapshot, &mut change)?,
    }
    Ok(change)
}

/// The job that has the branch `name`, or else the newest one of the item `name` that has any.
fn find_job(snapshot: &Snapshot, name: &str) -> OpsResult<Job> {
    let history = &snapshot.history;
    if let Some(owner) = history.owner_of_branch(name) {
        return Ok(owner.clone());
    }

    // The history has no branch names for an old job, but a branch is named after its item.
    let key = snapshot.resolve(name.strip_prefix(BRANCH_PREFIX).unwrap_or(name))?;
    let newest = snapshot.job(&key)?;
    let earlier = history.jobs().rev().filter(|job| job.item.key == key);

    let mut jobs = newest.iter().chain(earlier);
    let job = jobs.find(|job| !job.branch_names().is_empty());
    job.cloned().ok_or_else(|| no_branch(name))
}

/// The branch `name`, or else the one of the job's branches that matters most, as it is now.
fn choose_branch(repo: &Repo, job: &Job, name: &str) -> OpsResult<Branch> {
    let mut names = job.branch_names();
    if names.contains(&name) {
        names = vec![name];
    }

    let mut branches = Vec::new();
    for name in names {
        let saved = job
            .branches()
            .into_iter()
            .find(|branch| branch.name == name);
        let state = saved.and_then(|saved| ReviewState::of_branch(job, saved));
        let current = match state {
            None => Worktrees::new(repo).work_so_far(name)?,
            Some(_) => None,
        };
        if let Some(branch) = current.or(saved.cloned()) {
            let is_earlier_round = job
                .last_revision()
                .is_some_and(|revision| revision.branch_name() != Some(name));
            branches.push(((is_earlier_round, state), branch));
        }
    }

    let first = branches.iter().map(|(rank, _)| *rank).min();
    branches.retain(|(rank, _)| Some(*rank) == first);
    if branches.len() > 1 {
        return Err(OpsError::SeveralBranches {
            name: name.to_owned(),
            branches: branches
                .into_iter()
                .map(|(_, branch)| branch.name)
                .collect(),
        });
    }
    let only = branches.pop().map(|(_, branch)| branch);
    only.ok_or_else(|| no_branch(name))
}

fn add_preview(snapshot: &Snapshot, change: &mut Change) -> OpsResult<()> {
    let branch = &change.branch;
    let previewer = Previewer::new(&change.repo);
    let current = match change.job.outcome() {
        Some(_) => previewer.tip(&branch.name)?,
        None => None,
    };

    let spec = PreviewSpec {
        base: branch.base.clone(),
        tip: existing_commit(change, current.as_ref().unwrap_or(&branch.tip))?,
        dependencies: snapshot.history.possible_dependencies(&change.job),
        resolution: snapshot.history.stored_update(&change.job, branch),
    };
    let target = previewer.target_tip(branch)?;
    let preview = previewer.preview_branch(branch, &spec, target.as_deref())?;

    change.range = preview.range;
    change.shows_update = preview.shows_update;
    change.builds_on = preview.builds_on;
    change.conflicts = preview.conflicts;
    Ok(())
}

/// What a branch changed that waits no longer.
fn decided_range(change: &Change) -> OpsResult<DiffRange> {
    let branch = &change.branch;
    let previewer = Previewer::new(&change.repo);

    let mut tip = None;
    match change.job.decision(branch) {
        Some(Decision::Merged {
            commit: Some(commit),
        }) => {
            // After a rebase this is only the last of the branch's commits.
            let is_whole = previewer.commit(&format!("{commit}^2"))?.is_some();
            if (is_whole || previewer.commit(&branch.tip)?.is_none())
                && let Some(parent) = previewer.commit(&format!("{commit}^"))?
            {
                return Ok(DiffRange::new(&parent, commit));
            }
        }
        Some(Decision::Rejected { kept_as, .. } | Decision::Superseded { kept_as, .. }) => {
            tip = previewer.commit(kept_as)?;
        }
        _ => {}
    }

    let tip = existing_commit(change, tip.as_ref().unwrap_or(&branch.tip))?;
    let target = previewer.target_tip(branch)?;
    Ok(previewer.own_range(&branch.base, &tip, target.as_deref())?)
}

fn last_revision_range(change: &Change, name: &str) -> OpsResult<DiffRange> {
    let Change { job, branch, .. } = change;
    let Some(revision) = job.last_revision() else {
        let message = format!("`{name}` has had no revision; `fbatch diff {name}` shows its work");
        return Err(Error::refused(message).into());
    };

    let before = revision.follow_up.branch.as_ref();
    let before = before.filter(|before| before.name == branch.name);
    let from = before.map_or(&branch.base, |before| &before.tip);
    let is_going_on = job.open_follow_up() == Some(revision);
    let to = match job.last_revision_tips(branch) {
        _ if is_going_on => &branch.tip,
        Some((_, after)) => after,
        None => from,
    };
    Ok(DiffRange {
        from: existing_commit(change, from)?,
        to: existing_commit(change, to)?,
    })
}

fn existing_commit(change: &Change, id: &str) -> OpsResult<String> {
    let commit = Previewer::new(&change.repo).commit(id)?;
    Ok(commit.ok_or_else(|| GitError::CommitsGone(change.branch.name.clone()))?)
}

fn no_branch(name: &str) -> OpsError {
    let message = format!(
        "`{name}` has no branch: it has not started, changed nothing, or did not work in a \
         worktree; see `fbatch show {name}`"
    );
    Error::refused(message).into()
}
