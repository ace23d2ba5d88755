//! Carries a branch to another clone and back, as bundles. Neither clone's checkout, index or HEAD is touched.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::refs::{Identity, RefUpdate, branch_ref, is_id};
use super::worktree::Record;
use super::{Repo, Worktree, WorktreeSpec};
use crate::base::error::{Error, Result};
use crate::model::stored::Branch;

/// Keeps the newest commit that came from the coordinator, so that later bundles can build on it.
const RECEIVED: &str = "refs/fbatch/cluster/received";

/// Where a branch stands before an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BranchBase {
    start: String,
    base: String,
    pub tip: String,
    target: Option<String>,
}

impl Repo {
    /// The footing that a worktree would have here. One that an earlier attempt left is saved and put away.
    #[deprecated(note = "use Bundles::export_branch")]
    pub fn footing(&self, spec: &WorktreeSpec) -> Result<BranchBase> {
        self.close_worktree(&spec.path, &spec.branch)?;
        let tip = self.read_ref(&branch_ref(&spec.branch)?)?;
        let record = match self.worktree(&spec.path, &spec.branch).record()? {
            Some(record) if tip.is_some() => record,
            _ => self.start(spec, tip.as_deref())?,
        };
        Ok(BranchBase {
            tip: tip.unwrap_or(record.tip),
            start: record.start,
            base: record.base,
            target: record.target,
        })
    }

    /// Whether work that was done on `then` can stand for work on `now`.
    #[deprecated(note = "use Bundles::same_base")]
    pub fn still_serves(&self, then: &BranchBase, now: &BranchBase) -> bool {
        self.as_it_was(now, &then.base).tip == then.tip
    }

    /// A branch with no work on it yet may as well start from an earlier `base`, as it did before HEAD moved on.
    #[deprecated(note = "use Bundles::with_base")]
    pub fn as_it_was(&self, footing: &BranchBase, base: &str) -> BranchBase {
        let has_moved = footing.tip == footing.base && footing.base != base;
        if !(has_moved && is_id(base) && self.descends_from(&footing.base, base).unwrap_or(false)) {
            return footing.clone();
        }
        BranchBase {
            start: base.to_owned(),
            base: base.to_owned(),
            tip: base.to_owned(),
            target: footing.target.clone(),
        }
    }

    /// Commits that this clone has and the coordinator is likely to know, the likeliest to be recent first.
    #[deprecated(note = "use Bundles::known_commits")]
    pub fn landmarks(&self) -> Vec<String> {
        [RECEIVED, "HEAD", "refs/remotes/origin/HEAD"]
            .iter()
            .filter_map(|name| self.read_ref(name).ok()?)
            .collect()
    }

    /// A commit that every clone has, given the landmarks of each.
    #[deprecated(note = "use Bundles::common_ancestor")]
    pub fn common_ground<'a>(&self, clones: impl Iterator<Item = &'a [String]>) -> Option<String> {
        let clones: std::collections::BTreeSet<_> = clones.collect();
        let known =
            |marks: &'a [String]| marks.iter().find(|id| self.has_commit(id).unwrap_or(false));
        match &clones.into_iter().map(known).collect::<Option<Vec<_>>>()?[..] {
            [] => None,
            [only] => Some((*only).clone()),
            several => self
                .git(["merge-base", "--octopus"])
                .args(several)
                .answer()
                .ok()?,
        }
    }

    /// Bundles what a clone that has `known` lacks of `tip`. Writes no file if that is nothing.
    #[deprecated(note = "use Bundles::create")]
    pub fn bundle(&self, tip: &str, known: Option<&str>, file: &Path) -> Result<()> {
        if known.map_or(Ok(false), |known| self.descends_from(known, tip))? {
            return Ok(());
        }
        // A bundle holds refs, not commits.
        let name = format!(
            "refs/fbatch/cluster/{}",
            crate::base::text::digest(&[&file.to_string_lossy()])
        );
        self.point(&name, Some(tip))?;
        let call = self
            .git(["bundle", "create", "--quiet"])
            .args([file])
            .args([&name]);
        let made = call.args(known.map(|known| format!("^{known}"))).run();
        self.point(&name, None).and(made).map(drop)
    }

    /// Makes sure of `tip` and all that it needs, from the bundle at `file` if there is one. No ref moves.
    #[deprecated(note = "use Bundles::unpack")]
    pub fn unbundle(&self, tip: &str, file: &Path) -> Result<()> {
        if !is_id(tip) {
            return Err(Error::Refused(format!("{tip:?} is not the id of a commit")));
        }
        let whole = || {
            self.git([
                "rev-list",
                "--objects",
                "--quiet",
                tip,
                "--not",
                "--all",
                "--",
            ])
            .run()
            .map(drop)
        };
        whole().or_else(|missing| match file.exists() {
            true => self
                .git(["bundle", "unbundle"])
                .args([file])
                .run()
                .and_then(|_| whole()),
            false => Err(missing),
        })
    }

    /// Opens a worktree on another clone's footing. Its inputs come from `inputs`, which stands for the project.
    #[deprecated(note = "use Bundles::create_remote_worktree")]
    pub fn plant(&self, spec: &WorktreeSpec, footing: &BranchBase, inputs: &Path) -> Result<()> {
        if let Some(odd) = [&footing.start, &footing.base]
            .into_iter()
            .find(|id| !is_id(id))
        {
            return Err(Error::Refused(format!("{odd:?} is not the id of a commit")));
        }
        self.set_branch(&spec.path, &spec.branch, footing, &footing.tip)?;
        // Another job may be moving it, and either commit will do.
        let _ = self.point(RECEIVED, Some(&footing.start));
        if spec.inputs.is_empty() {
            return Ok(());
        }
        let worktree = self.open_worktree(&WorktreeSpec {
            inputs: Vec::new(),
            ..spec.clone()
        })?;
        let mut record = worktree.record()?.unwrap_or_default();
        let top = super::repo::real_so_far(inputs);
        Worktree {
            main: Self {
                top,
                ..self.clone()
            },
            ..worktree
        }
        .supply(spec, &mut record)
    }

    /// Where the project's folder is in a stand-in for this checkout at `top`.
    pub fn project_in(&self, top: &Path) -> std::path::PathBuf {
        top.join(&self.prefix)
    }

    /// Removes a worktree and its branch, with all that is in them.
    #[deprecated(note = "use Worktrees::discard")]
    pub fn uproot(&self, path: &Path, branch: &str) -> Result<()> {
        self.remove_checkout(&self.worktree(path, branch).path)?;
        self.point(&branch_ref(branch)?, None)?;
        self.delete_branch(branch, None)
    }

    /// Takes over the work that another clone has done on `footing`. Safe to repeat.
    #[deprecated(note = "use Bundles::import_branch")]
    pub fn graft(
        &self,
        path: &Path,
        branch: &str,
        footing: &BranchBase,
        tip: &str,
    ) -> Result<Option<Branch>> {
        let current = self.read_ref(&branch_ref(branch)?)?;
        if !self.descends_from(tip, &footing.tip)? {
            return Err(Error::Refused(format!(
                "{tip} does not come from the commit that it was given"
            )));
        }
        if current.is_some_and(|current| current != footing.tip && current != tip) {
            return Err(Error::Refused(format!(
                "{branch} was changed here meanwhile; the work is commit {tip}"
            )));
        }
        self.set_branch(path, branch, footing, tip)?;
        let saved = self.worktree(path, branch).save("")?;
        if saved.is_none() {
            self.delete_branch(branch, Some(tip))?;
        }
        Ok(saved)
    }

    fn set_branch(&self, path: &Path, branch: &str, footing: &BranchBase, tip: &str) -> Result<()> {
        let (
            worktree,
            BranchBase {
                start,
                base,
                target,
                ..
            },
        ) = (self.worktree(path, branch), footing.clone());
        let _turn = worktree.turn()?;
        let path = worktree.path.clone();
        worktree.keep(&Record {
            start,
            base,
            target,
            tip: tip.to_owned(),
            path,
            ..Record::default()
        })?;
        self.point(&branch_ref(branch)?, Some(tip))
    }

    fn point(&self, name: &str, to: Option<&str>) -> Result<()> {
        let from = self.read_ref(name)?;
        if from.as_deref() == to {
            return Ok(());
        }
        self.move_ref(&RefUpdate {
            name,
            from: from.as_deref(),
            to,
            by: &Identity::fallback(),
            why: "cluster",
        })
    }
}
