//! Adds branches to a commit, one after another. It only creates objects, so it needs no checkout
//! and no lock.

use super::rebase;
use crate::git::error::Result;
use crate::git::objects::{Signing, TreeMerge};
use crate::git::repo::Repo;
use crate::model::config::MergeMethod;
use crate::model::stored::Resolution;

/// What came of adding a branch to a stack. Only `Added` changes the stack.
#[derive(Clone, Debug, PartialEq)]
pub enum Pushed {
    Added,
    /// The stack has all of its work.
    AlreadyMerged,
    Conflict {
        files: Vec<String>,
    },
    /// It may not be added. This is a clause that says why.
    Refused(String),
}

/// The commits of a branch that a stack does not have.
pub struct NewCommits {
    pub(super) tip: String,
    /// Oldest first.
    pub(super) ids: Vec<String>,
    /// Their parents that the stack has, if only as a squash or a copy.
    shared: Vec<String>,
}

impl NewCommits {
    pub fn contains(&self, commit: &str) -> bool {
        self.ids.iter().any(|id| id == commit)
    }
}

/// Commits that are on no branch yet, made by the repository's merge method.
#[derive(Clone)]
pub struct CommitStack<'a> {
    pub(super) repo: &'a Repo,
    pub(super) signing: Signing,
    base: String,
    tip: String,
    /// The tips of branches whose work the stack has. After a squash or a rebase, git cannot tell.
    merged: Vec<String>,
}

impl<'a> CommitStack<'a> {
    /// An empty stack on `base`, which has the work of the `merged` commits.
    pub fn new(repo: &'a Repo, base: String, merged: Vec<String>) -> Self {
        Self {
            repo,
            signing: Signing::Never,
            tip: base.clone(),
            base,
            merged,
        }
    }

    /// Has later commits signed, if the user's are. Signing can be slow, or ask for a passphrase.
    pub fn sign(&mut self) {
        self.signing = Signing::AsConfigured;
    }

    pub fn method(&self) -> MergeMethod {
        self.repo.settings.merge_method
    }

    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn tip(&self) -> &str {
        &self.tip
    }

    /// What a branch at `tip` would add.
    pub fn new_commits(&self, tip: &str) -> Result<NewCommits> {
        let known = self.merged.iter().chain([&self.tip]);
        let listing = self
            .repo
            .git(["rev-list", "--topo-order", "--reverse", "--boundary", tip])
            // Git may have pruned a branch that was squashed long ago.
            .args(["--ignore-missing", "--stdin"])
            .stdin(known.map(|id| format!("^{id}\n")).collect::<String>())
            .run_text()?;

        let mut commits = NewCommits {
            tip: tip.to_owned(),
            ids: Vec::new(),
            shared: Vec::new(),
        };
        for line in listing.lines() {
            match line.strip_prefix('-') {
                Some(id) => commits.shared.push(id.to_owned()),
                None => commits.ids.push(line.to_owned()),
            }
        }
        Ok(commits)
    }

    /// Adds a branch's `commits`. Their files are those of `resolution`, if that fits the stack.
    pub fn push(
        &mut self,
        commits: &NewCommits,
        resolution: Option<&Resolution>,
        message: &str,
    ) -> Result<Pushed> {
        if commits.ids.is_empty() {
            return Ok(Pushed::AlreadyMerged);
        }

        let tree = match self.merge_trees(commits, resolution)? {
            TreeMerge::Clean { tree } => tree,
            TreeMerge::Conflicts(paths) => {
                let files = paths.iter().map(ToString::to_string).collect();
                return Ok(Pushed::Conflict { files });
            }
        };
        let new_tip = self.commit(commits, &tree, message)?;

        self.merged.push(commits.tip.clone());
        let Some(new_tip) = new_tip else {
            return Ok(Pushed::AlreadyMerged);
        };
        self.tip = new_tip;
        Ok(Pushed::Added)
    }

    fn merge_trees(
        &self,
        commits: &NewCommits,
        resolution: Option<&Resolution>,
    ) -> Result<TreeMerge> {
        let objects = self.repo.objects();
        if let Some(Resolution { onto, commit, .. }) = resolution
            && objects.has_commit(commit)?
            && let merge @ TreeMerge::Clean { .. } = objects.merge_from(onto, &self.tip, commit)?
        {
            return Ok(merge);
        }
        if self.merged.is_empty() {
            return objects.merge(&self.tip, &commits.tip);
        }

        // With these parents, git finds the merge base as if nothing had been squashed.
        let mut parents = vec![self.tip.as_str()];
        parents.extend(commits.shared.iter().map(String::as_str));
        objects.merge(&objects.with_parents(&self.tip, &parents)?, &commits.tip)
    }

    /// Makes the commits that take the stack to `tree`, and returns the last, if any is needed.
    fn commit(&self, commits: &NewCommits, tree: &str, message: &str) -> Result<Option<String>> {
        let objects = self.repo.objects();
        let mut parents = vec![self.tip.as_str()];

        match self.method() {
            MergeMethod::Merge => parents.push(&commits.tip),
            _ if objects.tree_of(&self.tip)? == tree => return Ok(None),
            MergeMethod::Squash => {}
            MergeMethod::Rebase => {
                // Copies lack the resolution of a conflict, which a squash has.
                if let Some(copy) = rebase::copy_commits(self, commits, message)?
                    && objects.tree_of(&copy)? == tree
                {
                    return Ok(Some(copy));
                }
            }
        }
        let commit = objects.create_commit(tree, &parents, message, self.signing)?;
        Ok(Some(commit))
    }
}
