//! The git side of an update: a temporary branch on which a worker finishes a merge.
//!
//! The result is kept under [`RESULTS`], so that the item's own branch never gets the work of
//! another branch that the user may yet reject.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::{LockedWorktree, Registry, WorktreeRecord, Worktrees, base, check};
use crate::base::error::IoContext;
use crate::evidence::resolution::{self, Findings, Side};
use crate::git::error::{GitError, Result};
use crate::git::identity::Identity;
use crate::git::lock_files::LockFiles;
use crate::git::objects::Signing;
use crate::git::path::RepoPath;
use crate::git::refs::{RefUpdate, branch_ref};
use crate::git::repo::Repo;
use crate::git::subprocess::split_nul;
use crate::git::temp_index::TempIndex;
use crate::model::assignment::MergeRequest;
use crate::model::stored::Branch;

/// Followed by the name of the branch that the result is for.
const RESULTS: &str = "refs/fbatch/updates/";

const MESSAGE: &str = "Merge other work";

impl Worktrees<'_> {
    /// Fails if `branch` is yet to be made, and HEAD cannot be merged with the commits `after`.
    pub fn try_base(&self, branch: &str, after: &[String]) -> Result<()> {
        if !self.repo.branch_exists(branch) {
            base::with_dependencies(self.repo, &self.start_commit(None)?, after)?;
        }
        Ok(())
    }

    /// Makes the temporary `branch` at `onto`, unless an earlier attempt has.
    pub fn create_temporary(&self, branch: &str, onto: &str) -> Result<()> {
        let ref_name = branch_ref(branch)?;
        let worktree = LockedWorktree::find(self.repo, branch)?;
        if self.repo.refs().read(&ref_name)?.is_some() {
            return Ok(());
        }
        if !self.repo.objects().has_commit(onto)? {
            return Err(GitError::CommitsGone(onto.to_owned()));
        }

        if let Some(mut record) = worktree.read_record()? {
            self.give_up_checkout(&worktree, &mut record)?;
        }
        // The record comes first, so that the branch can always be found and deleted.
        worktree.write_record(&WorktreeRecord {
            start: onto.to_owned(),
            base: onto.to_owned(),
            tip: onto.to_owned(),
            path: worktree.top_dir().to_owned(),
            ..WorktreeRecord::default()
        })?;
        worktree.remove_stale_branch_lock()?;
        self.repo.refs().force(&ref_name, Some(onto))
    }

    /// Deletes a temporary branch with all that is in its worktree.
    pub(super) fn delete_temporary(&self, branch: &str) -> Result<()> {
        let worktree = LockedWorktree::find(self.repo, branch)?;
        let Some(mut record) = worktree.read_record()? else {
            return Ok(());
        };

        check::undo(&worktree, &mut record)?;
        self.give_up_checkout(&worktree, &mut record)?;
        worktree.remove_stale_branch_lock()?;
        let tip = self.repo.refs().read(&branch_ref(branch)?)?;
        self.delete_branch(branch, tip.as_deref())
    }

    /// Compares the commit `result` with the two sides of the merge that it should finish.
    pub fn examine_merge(&self, request: &MergeRequest, result: &str) -> Result<Findings> {
        let objects = self.repo.objects();
        let differing = |commit: &str| -> Result<BTreeSet<RepoPath>> {
            let changes = objects.changes(commit, result)?;
            Ok(changes.into_iter().map(|change| change.path).collect())
        };

        let merge = UnfinishedMerge::of(self.repo, request)?;
        let unlike_onto = differing(&request.onto)?;
        let unlike_work = differing(&request.work)?;
        let mut decided = differing(&merge.tree)?;
        decided.extend(merge.conflicts.keys().cloned());

        let mut findings = Findings {
            is_unchanged: unlike_onto.is_empty(),
            ..Findings::default()
        };
        // The cause of a failed check, unlike a conflict, may be in any file.
        if !merge.conflicts.is_empty() {
            let incoming = objects.changes(&request.onto, &merge.tree)?;
            let mut related: BTreeSet<_> = incoming.iter().map(|change| &change.path).collect();
            related.extend(merge.conflicts.keys());
            let unrelated = decided.iter().filter(|path| !related.contains(path));
            findings.unrelated = unrelated.map(ToString::to_string).collect();
        }
        for path in &decided {
            let side = match (unlike_onto.contains(path), unlike_work.contains(path)) {
                (false, true) => Some(Side::Existing),
                (true, false) => Some(Side::Incoming),
                (true, true) if merge.conflicts.contains_key(path) => {
                    let read = |commit: &str| read_text(self.repo, commit, path);
                    let text = read(result)?;
                    let sides = read(&request.onto)? + &read(&request.work)?;
                    if resolution::has_new_markers(&text, &sides) {
                        findings.with_markers.push(path.to_string());
                    }
                    resolution::side_taken(&read(&merge.tree)?, &text)
                }
                _ => None,
            };
            if let Some(side) = side {
                findings.add_one_sided(side, path.to_string());
            }
        }
        Ok(findings)
    }

    /// Keeps the files of `result` as a merge commit, and returns that. If `may_move` and the
    /// request allow it, the item's branch moves there, and is returned too.
    pub fn store_merge(
        &self,
        request: &MergeRequest,
        result: &str,
        may_move: bool,
    ) -> Result<(String, Option<Branch>)> {
        let objects = self.repo.objects();
        let parents = [request.onto.as_str(), &request.tip];
        let tree = objects.tree_of(result)?;
        let commit = objects.create_commit(&tree, &parents, MESSAGE, Signing::BestEffort)?;

        let ref_name = result_ref(&request.for_branch);
        let earlier = self.repo.refs().read(&ref_name)?;
        self.repo.refs().force(&ref_name, Some(&commit))?;

        let moved = match request.branch_to_move.as_ref().filter(|_| may_move) {
            Some(branch) => self.move_branch(branch, &request.onto, &commit, earlier)?,
            None => None,
        };
        Ok((commit, moved))
    }

    /// Moves `branch` to `commit`, if `onto` has nothing that its target lacks and nobody has
    /// touched the branch. An attempt that was killed may have left it at an `earlier` result.
    fn move_branch(
        &self,
        branch: &Branch,
        onto: &str,
        commit: &str,
        earlier: Option<String>,
    ) -> Result<Option<Branch>> {
        let Some(target) = &branch.target else {
            return Ok(None);
        };
        let is_on_target = self.repo.branch_exists(target)
            && self.repo.descends_from(&branch_ref(target)?, onto)?
            && self.repo.descends_from(onto, &branch.base)?;
        if !is_on_target {
            return Ok(None);
        }

        let ref_name = branch_ref(&branch.name)?;
        let worktree = LockedWorktree::find(self.repo, &branch.name)?;
        let tip = self.repo.refs().read(&ref_name)?;
        let (Some(mut record), Some(tip)) = (worktree.read_record()?, tip) else {
            return Ok(None);
        };
        let is_untouched = tip == branch.tip || Some(&tip) == earlier.as_ref();
        let checkout = Registry::new(self.repo).find_checkout_on(&ref_name)?;
        if !is_untouched || checkout.is_some() {
            return Ok(None);
        }

        self.repo.refs().update(&RefUpdate {
            name: &ref_name,
            old: Some(&tip),
            new: Some(commit),
            committer: &Identity::fallback(),
            message: MESSAGE,
        })?;
        record.former_base = Some(branch.base.clone());
        record.start = onto.to_owned();
        record.base = onto.to_owned();
        record.tip = commit.to_owned();
        worktree.write_record(&record)?;
        record.describe_branch(self.repo, &branch.name)
    }

    /// Deletes the result of an update of `branch`, if there is one.
    pub(super) fn delete_update_result(&self, branch: &str) -> Result<()> {
        self.repo.refs().force(&result_ref(branch), None)
    }

    /// Deletes the results of updates, except those for the branches `in_use`.
    pub fn prune_update_results(&self, in_use: impl Fn(&str) -> bool) -> Result<()> {
        let listing = ["for-each-ref", "--format=%(refname)", RESULTS];
        let names = self.repo.git(listing).run_text()?;
        names
            .lines()
            .filter_map(|name| name.strip_prefix(RESULTS))
            .filter(|branch| !in_use(branch))
            .try_for_each(|branch| self.delete_update_result(branch))
    }
}

impl Repo {
    /// The files that differ between two commits, from the top of the checkout.
    pub fn paths_changed(&self, from: &str, to: &str) -> Result<BTreeSet<String>> {
        let changes = self.objects().changes(from, to)?;
        Ok(changes
            .iter()
            .map(|change| change.path.to_string())
            .collect())
    }
}

fn result_ref(branch: &str) -> String {
    format!("{RESULTS}{branch}")
}

/// Leaves `checkout`, which is at `request.onto`, as `git merge --no-commit` would. That command
/// cannot be given a merge base, and depends on the user's hooks and settings.
pub(super) fn begin_merge(checkout: &Repo, request: &MergeRequest) -> Result<()> {
    let merge = UnfinishedMerge::of(checkout, request)?;

    let index = TempIndex::copy_of(checkout)?;
    index.refresh()?;
    index
        .git(["read-tree", "--reset", "-u", "--no-recurse-submodules"])
        .arg(&merge.tree)
        .run()?;
    index.apply(
        &merge
            .conflicts
            .keys()
            .map(|path| (path.clone(), None))
            .collect(),
    )?;
    index
        .git(["update-index", "-z", "--index-info"])
        .stdin_records(merge.conflicts.values().flatten())
        .run()?;

    let mut locks = LockFiles::acquire(checkout)?;
    locks.lock(&checkout.index_path())?;
    index.publish(&locks)?;

    for (name, content) in [("MERGE_MSG", MESSAGE), ("MERGE_HEAD", &request.tip)] {
        let path = checkout.git_dir.join(name);
        fs::write(&path, format!("{content}\n")).context("write", &path)?;
    }
    Ok(())
}

/// As much of a merge as git can do by itself.
struct UnfinishedMerge {
    /// It has the markers of the conflicts.
    tree: String,
    /// The index entries for each file that conflicts, as `<mode> <id> <stage> TAB <path>`.
    conflicts: BTreeMap<RepoPath, Vec<Vec<u8>>>,
}

impl UnfinishedMerge {
    fn of(repo: &Repo, request: &MergeRequest) -> Result<Self> {
        let objects = repo.objects();
        let ours = match &request.base {
            // `onto` has what the work builds on in other commits, as after a squash. A stand-in
            // with that parent makes it the merge base.
            Some(base) if !repo.descends_from(&request.onto, base)? => {
                let tree = objects.tree_of(&request.onto)?;
                objects.create_commit(&tree, &[base], "", Signing::Never)?
            }
            _ => request.onto.clone(),
        };

        let output = repo
            .git(["merge-tree", "--write-tree", "-z", "--no-messages"])
            .args([&ours, &request.work])
            .output()?;
        let fields: Vec<&[u8]> = split_nul(&output.stdout).collect();
        let (Some(0 | 1), [tree, entries @ ..]) = (output.code, fields.as_slice()) else {
            return Err(output.into_error());
        };

        let mut conflicts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in entries {
            let path = entry.splitn(2, |&byte| byte == b'\t').nth(1);
            let path = RepoPath::from_bytes(path.unwrap_or_default());
            conflicts.entry(path).or_default().push(entry.to_vec());
        }
        Ok(Self {
            tree: String::from_utf8_lossy(tree).into_owned(),
            conflicts,
        })
    }
}

/// The file at `path` in a commit or a tree. It is empty if the file is absent.
fn read_text(repo: &Repo, tree: &str, path: &RepoPath) -> Result<String> {
    let name = [tree.as_bytes(), b":", path.as_bytes()].concat();
    let command = repo.git(["cat-file", "--batch", "-z"]);
    let output = command.stdin_records([name]).run()?;

    // The first line describes the file, or says that it is absent.
    let output = String::from_utf8_lossy(&output);
    let content = output.split_once('\n').map_or("", |(_, content)| content);
    Ok(content.to_owned())
}
