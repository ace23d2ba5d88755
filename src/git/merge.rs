//! Accepts or rejects a branch. Each is safe to repeat, and one that is stopped has changed nothing.

use std::fs;
use std::path::Path;

use jiff::Timestamp;

use super::plumbing::Change;
use super::refs::{RefUpdate, branch_ref};
use super::select::look;
use super::temp_index::TempIndex;
use super::{Name, Repo, as_path, listed};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::model::stored::Branch;
use crate::sys::crash;

const REJECTED: &str = "refs/fbatch/rejected/";
/// How often to merge again because the target moved meanwhile.
const TRIES: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum MergeOutcome {
    Done {
        commit: String,
    },
    AlreadyMerged,
    /// Why, and what to do about it. The branch is kept.
    Stopped(String),
}

/// Judges the merged project in the given folder.
type Verify<'a> = &'a mut dyn FnMut(&Path) -> Result<(), String>;

impl Repo {
    /// Merges the branch into its target, and deletes it.
    #[deprecated(note = "use Merger, or Worktree::merge_from")]
    pub fn merge(
        &self,
        branch: &Branch,
        message: &str,
        mut verify: Option<Verify>,
    ) -> Result<MergeOutcome> {
        let name = &branch.name;
        let Some(target) = &branch.target else {
            return Ok(MergeOutcome::Stopped(format!(
                "{name} was started on a detached HEAD; merge it by hand"
            )));
        };
        let target_ref = branch_ref(target)?;
        for _ in 0..TRIES {
            let Some(old) = self.read_ref(&target_ref)? else {
                return Ok(MergeOutcome::Stopped(format!(
                    "the branch {target} is gone; merge {name} by hand"
                )));
            };
            let Some(tip) = self.settled_tip(branch)? else {
                let merged =
                    self.has_commit(&branch.tip)? && self.descends_from(&old, &branch.tip)?;
                return Ok(if merged {
                    MergeOutcome::AlreadyMerged
                } else {
                    MergeOutcome::Stopped(format!("the branch {name} is gone"))
                });
            };
            if self.descends_from(&old, &tip)? {
                self.retire(name, &tip)?;
                return Ok(MergeOutcome::AlreadyMerged);
            }
            let tree = match self.merge_trees(&old, &tip)? {
                Ok(tree) => tree,
                Err(names) => {
                    let names = listed(&names);
                    return Ok(MergeOutcome::Stopped(format!(
                        "{name} conflicts with {target} in {names}; merge it by hand"
                    )));
                }
            };
            let commit = match self.commit_tree(&tree, &[&old, &tip], message, true) {
                Ok(commit) => commit,
                Err(error) => return Ok(MergeOutcome::Stopped(error.to_string())),
            };
            if let Some(verify) = &mut verify
                && let Err(why) = self.try_out(name, &commit, &mut **verify)?
            {
                return Ok(MergeOutcome::Stopped(why));
            }
            let by = self.identity("COMMITTER");
            let why = format!("merge {name}");
            let change = RefUpdate {
                name: &target_ref,
                from: Some(&old),
                to: Some(&commit),
                by: &by,
                why: &why,
            };
            match self.advance(&change, &self.changes(&old, &commit)?)? {
                Ok(true) => {
                    self.retire(name, &tip)?;
                    return Ok(MergeOutcome::Done { commit });
                }
                Ok(false) => {}
                Err(why) => return Ok(MergeOutcome::Stopped(why)),
            }
        }
        Ok(MergeOutcome::Stopped(format!(
            "{target} kept moving during the merge; try again"
        )))
    }

    /// Moves the branch out of sight, and returns the ref that keeps it.
    #[deprecated(note = "use RejectedBranches::reject")]
    pub fn reject(&self, branch: &Branch) -> Result<String> {
        let name = &branch.name;
        let current = self.settled_tip(branch)?;
        if let Some(checkout) = self
            .checkout_of(&branch_ref(name)?)
            .filter(|_| current.is_some())
        {
            return Err(Error::Refused(format!(
                "{name} is checked out in {}; switch branch there",
                checkout.top.display()
            )));
        }
        let tip = current.as_ref().unwrap_or(&branch.tip);
        let same = |old: &Rejected| old.branch == *name && (current.is_none() || old.tip == *tip);
        let kept = if let Some(old) = self
            .rejected()?
            .into_iter()
            .filter(same)
            .max_by_key(|old| (old.tip == *tip, old.second))
        {
            old.name
        } else if self.has_commit(tip)? {
            let mut second = Timestamp::now().as_second();
            while self
                .read_ref(&format!("{REJECTED}{second}/{name}"))?
                .is_some()
            {
                second += 1;
            }
            let kept = format!("{REJECTED}{second}/{name}");
            let by = self.identity("COMMITTER");
            self.move_ref(&RefUpdate {
                name: &kept,
                from: None,
                to: Some(tip),
                by: &by,
                why: "reject",
            })?;
            kept
        } else {
            return Err(Error::Refused(format!("the branch {name} is already gone")));
        };
        if current.is_some() {
            self.delete_branch(name, current.as_deref())?;
        }
        Ok(kept)
    }

    #[deprecated(note = "use RejectedBranches::prune")]
    pub fn prune_rejected(&self, older_than: Timestamp) -> Result<()> {
        for old in self
            .rejected()?
            .iter()
            .filter(|old| old.second < older_than.as_second())
        {
            let by = self.identity("COMMITTER");
            self.move_ref(&RefUpdate {
                name: &old.name,
                from: Some(&old.tip),
                to: None,
                by: &by,
                why: "prune",
            })?;
            let path = self.common.join(&old.name);
            let _ = path
                .ancestors()
                .skip(1)
                .take_while(|folder| !folder.ends_with("rejected"))
                .try_for_each(fs::remove_dir);
        }
        Ok(())
    }

    /// The branch's change as a patch of at most `max_bytes`, ended by a note if it was cut.
    pub fn diff(&self, branch: &Branch, max_bytes: usize) -> Result<String, super::GitError> {
        const CUT: &str = "[the rest is left out]\n";
        if !self.has_commit(&branch.base)? || !self.has_commit(&branch.tip)? {
            return Err(Error::Refused(format!("the commits of {} are gone", branch.name)).into());
        }
        let call = self.call().setting("core.quotePath=false").args([
            "diff-tree",
            "-p",
            "-M",
            &branch.base,
            &branch.tip,
            "--",
        ]);
        let output = call.output_up_to((max_bytes as u64).saturating_add(1))?;
        if output.code != Some(0) {
            return Err(output.failure("diff-tree").into());
        }
        let mut patch = String::from_utf8_lossy(&output.stdout).into_owned();
        if patch.len() > max_bytes {
            let room = patch.floor_char_boundary(max_bytes.saturating_sub(CUT.len()));
            patch.truncate(patch[..room].rfind('\n').map_or(0, |end| end + 1));
            patch.push_str(&CUT[..CUT.len().min(max_bytes)]);
        }
        Ok(patch)
    }

    fn rejected(&self) -> Result<Vec<Rejected>> {
        let parse = |line: &str| {
            let (tip, name) = line.split_once(' ')?;
            let (second, branch) = name.strip_prefix(REJECTED)?.split_once('/')?;
            Some(Rejected {
                name: name.into(),
                tip: tip.into(),
                second: second.parse().ok()?,
                branch: branch.into(),
            })
        };
        Ok(self
            .git([
                "for-each-ref",
                "--format=%(objectname) %(refname)",
                REJECTED,
            ])
            .line()?
            .lines()
            .filter_map(parse)
            .collect())
    }

    /// The tip of an item's branch, once any worktree that fbatch still has for it is closed. `None` if the branch is
    /// gone, even if a later item has taken its name.
    fn settled_tip(&self, branch: &Branch) -> Result<Option<String>> {
        self.recover();
        let name = branch_ref(&branch.name)?;
        if let Some(record) = self.worktree(Path::new(""), &branch.name).record()? {
            if record.base != branch.base {
                return Ok(None);
            }
            if record.whole || self.linked().iter().any(|(top, _)| *top == record.path) {
                self.close_worktree(&record.path, &branch.name)?;
            }
        }
        self.read_ref(&name)
    }

    /// Deletes a merged branch, unless the person has it checked out.
    fn retire(&self, branch: &str, tip: &str) -> Result<()> {
        if self.checkout_of(&branch_ref(branch)?).is_some() {
            return Ok(());
        }
        self.delete_branch(branch, Some(tip))
    }

    /// The checkout that is on this branch, or is rebasing it.
    fn checkout_of(&self, name: &str) -> Option<Self> {
        let first = self
            .common
            .parent()
            .filter(|_| self.common.ends_with(".git"))
            .map(|top| (top.into(), self.common.clone()));
        let others = first
            .into_iter()
            .chain(self.linked())
            .filter(|(top, _)| top.is_dir());
        let mut all = [self.clone()]
            .into_iter()
            .chain(others.map(|(top, gitdir)| self.checkout_at(&top, gitdir)));
        all.find(|checkout| {
            let names = |file| {
                fs::read_to_string(checkout.gitdir.join(file)).is_ok_and(|held| held.trim() == name)
            };
            checkout.head_ref().as_deref() == Some(name)
                || names("rebase-merge/head-name")
                || names("rebase-apply/head-name")
        })
    }

    fn try_out(&self, branch: &str, commit: &str, verify: Verify) -> Result<Result<(), String>> {
        // The same place each time, so that a repeat clears what a crash left.
        let folder =
            Path::new(".fbatch/worktrees").join(format!("merging-{}", text::digest(&[branch])));
        let trial = self.worktree(&folder, branch);
        self.remove_checkout(&trial.path)?;
        let verdict = self.add_checkout(&trial.path, commit).map(|()| {
            let _ = fs::create_dir_all(&trial.dir);
            verify(&trial.dir)
        });
        self.remove_checkout(&trial.path)?;
        verdict
    }

    /// Moves a branch forward, with the checkout that is on it. False if the branch has moved.
    fn advance(&self, change: &RefUpdate, files: &[Change]) -> Result<Result<bool, String>> {
        let checkout = self.checkout_of(change.name);
        let repo = checkout.as_ref().unwrap_or(self);
        let mut locks = repo.locks()?;
        let mut free = Ok(());
        if checkout.is_some() {
            free = locks
                .take(&repo.gitdir.join("index"))?
                .and_then(|()| repo.operation().map_or(Ok(()), Err));
        }
        if free.is_ok() {
            free = repo.lock_ref(&mut locks, change)?;
        }
        if let Err(why) = free {
            return Ok(Err(why));
        }
        let switched = checkout.is_some() && repo.head_ref().as_deref() != Some(change.name);
        if switched || repo.read_ref(change.name)?.as_deref() != change.from {
            return Ok(Ok(false));
        }
        if checkout.is_some() {
            let draft = repo.draft()?;
            let names = repo.in_the_way(&draft, files)?;
            if !names.is_empty() {
                return Ok(Err(format!(
                    "uncommitted changes are in the way, in {}; commit or move them",
                    listed(&names)
                )));
            }
            let update = repo
                .git_on(&draft, ["read-tree", "-m", "-u"])
                .args(change.from)
                .args(change.to)
                .output()?;
            if update.code != Some(0) {
                return Ok(Err(format!(
                    "git cannot update the checkout: {}",
                    update.complaint
                )));
            }
            crash::point("git merge checked out");
            draft.publish(&locks)?;
        }
        repo.write_ref(&locks, change)?;
        Ok(Ok(true))
    }

    /// The person's files that these changes would overwrite, ignored ones too. A file that is already as the merge
    /// wants it is not among them, so an interrupted merge can go on. Leaves the draft matching the working tree.
    fn in_the_way(&self, draft: &TempIndex, files: &[Change]) -> Result<Vec<Name>> {
        let staged = self.list(draft)?;
        let removed = |name: &Name| {
            files
                .iter()
                .any(|file| file.name == *name && file.new.is_none())
        };
        let mut names = Vec::new();
        let mut plain = Vec::new();
        for file in files {
            let path = as_path(&file.name);
            let is_file = |folder: &&Path| matches!(look(&self.top.join(folder)), Ok(Some(meta)) if !meta.is_dir());
            if let Some(blocker) = path.ancestors().skip(1).find(is_file).map(super::as_name) {
                names.extend((file.new.is_some() && !removed(&blocker)).then_some(blocker));
            } else if !look(&self.top.join(path))?.is_some_and(|meta| meta.is_dir()) {
                plain.push(&file.name);
            } else if file.new.as_ref().is_some_and(|new| !new.starts_with("16")) {
                names.extend(
                    self.git_on(draft, ["ls-files", "-z", "--others", "--"])
                        .args([path])
                        .fields()?,
                );
            }
        }
        self.stage(draft, plain)?;
        let present = self.list(draft)?;
        for file in files {
            let foreign = [&staged, &present]
                .iter()
                .map(|index| index.get(&file.name))
                .any(|found| {
                    let entry = found.map(|found| &found.entry);
                    found.is_some_and(|found| found.conflicted)
                        || (entry != file.old.as_ref() && entry != file.new.as_ref())
                });
            names.extend(foreign.then(|| file.name.clone()));
        }
        names.sort();
        names.dedup();
        Ok(names)
    }
}

struct Rejected {
    name: String,
    tip: String,
    second: i64,
    branch: String,
}
