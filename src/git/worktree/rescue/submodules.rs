//! Commits a worker's edits in submodules, and stores the commits where they outlive the worktree.

use std::path::{Path, PathBuf};

use super::{FileScan, FileStatus, Rescue, filters_of, read_start};
use crate::evidence::kept::SubmoduleWork;
use crate::evidence::kept::origin;
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::identity::{CommitRole, Identity};
use crate::git::lock_files;
use crate::git::path::{RepoPath, is_behind_symlink, metadata_if_exists};
use crate::git::repo::Repo;
use crate::git::temp_index::IndexEdits;
use crate::git::worktree::WorktreeRecord;
use crate::git::worktree::prepare::git_crypt;
use crate::git::worktree::submodule::{self, StoredSubmodule, Submodule};

/// A repository in the worktree, beside the user's version of it.
struct Pair<'a> {
    ours: &'a Repo,
    users: &'a Repo,
    /// The commit that it had in the branch's base. `None` if the worker added it.
    pinned: Option<&'a str>,
}

/// Records which tracked files of submodules are missing after `setup`. A deletion has no
/// time by which to tell it from the worker's.
pub(in crate::git::worktree) fn note_submodule_deletions(
    checkout: &Repo,
    record: &mut WorktreeRecord,
) -> Result<()> {
    let deleted = &mut record.keeping.deleted_by_tools;
    deleted.clear();

    let mut pending = vec![(PathBuf::new(), checkout.clone())];
    while let Some((prefix, parent)) = pending.pop() {
        for declared in Submodule::list(&parent)? {
            let Some(repo) = submodule::checked_out_at(&parent, &declared.path) else {
                continue;
            };
            let dir = prefix.join(&declared.path);
            for path in repo.git(["ls-files", "-z", "--deleted"]).run_paths()? {
                deleted.insert(dir.join(path).to_string_lossy().into_owned());
            }
            pending.push((dir, repo));
        }
    }
    Ok(())
}

impl Rescue<'_> {
    /// Saves the work in every submodule, so that the branch only has to name its new commit.
    pub fn save_submodules(&mut self, scan: &FileScan, base: &str, message: &str) -> Result<()> {
        let top = Pair {
            ours: self.checkout,
            users: self.users,
            pinned: Some(base),
        };
        self.save_submodules_of(&top, scan, message)?;

        for stored in StoredSubmodule::list(self.users, self.checkout)? {
            if !self.saved_git_dirs.contains(&stored.ours.git_dir) {
                let result = self.save_removed_submodule(&stored, base);
                self.note_failure(result)?;
            }
        }
        Ok(())
    }

    /// Stores the commits of a submodule whose files are gone.
    fn save_removed_submodule(&mut self, stored: &StoredSubmodule, base: &str) -> Result<()> {
        let path = RepoPath::from_path(&stored.path);
        let pinned = self.checkout.refs().read(&format!("{base}:{path}"))?;
        let pair = Pair {
            ours: &stored.ours,
            users: &stored.users,
            pinned: pinned.as_deref(),
        };

        let mut used = None;
        if self.checkout.top_dir.join(&path).is_dir() {
            used = self.checkout.refs().read(&format!(":0:{path}"))?;
        }
        self.store_new_commits(&pair, &stored.path, used)
    }

    fn save_submodules_of(&mut self, parent: &Pair, scan: &FileScan, message: &str) -> Result<()> {
        if scan.gitlinks.is_empty() {
            return Ok(());
        }
        let declared = Submodule::list(parent.ours)?;

        for path in &scan.gitlinks {
            let full_path = parent.ours.top_dir.join(path);
            if !full_path.is_dir() || is_behind_symlink(&full_path.join(".git")) {
                continue;
            }

            let pinned = match parent.pinned {
                Some(commit) => parent.ours.refs().read(&format!("{commit}:{path}"))?,
                None => None,
            };
            let submodule = declared.iter().find(|submodule| submodule.path == *path);

            let result = match (submodule::checked_out_at(parent.ours, path), submodule) {
                (Some(ours), Some(submodule)) => {
                    let pair = Pair {
                        ours: &ours,
                        users: &submodule.repo_in(parent.users),
                        pinned: pinned.as_deref(),
                    };
                    self.save_submodule(&pair, message)
                }
                // `git add` has taken a nested repository for a submodule that nobody can fetch.
                (Some(_), None) => scan.index.apply(&IndexEdits::from([(path.clone(), None)])),
                (None, _) => self.keep_stray_files(&full_path),
            };
            self.note_failure(result)?;
        }
        Ok(())
    }

    fn save_submodule(&mut self, pair: &Pair, message: &str) -> Result<()> {
        let path = self.path_in_worktree(&pair.ours.top_dir);
        let scan = FileScan::start(pair.ours)?;
        self.save_submodules_of(pair, &scan, message)?;

        let status = scan.status()?;
        self.commit_edits(pair.ours, &scan, &status, message)?;
        for root in status.ignored.iter().chain(&status.repositories) {
            self.keep_tree(&path.join(root))?;
        }

        self.saved_git_dirs.insert(pair.ours.git_dir.clone());
        self.store_new_commits(pair, &path, pair.ours.refs().read("HEAD")?)
    }

    /// Stores the worker's commits in the submodule at `path`. The branch names the commit `used`.
    fn store_new_commits(&mut self, pair: &Pair, path: &Path, used: Option<String>) -> Result<()> {
        // The tools of `setup` may have made commits too.
        if !self.has_new_objects(&pair.ours.common_dir)? {
            return Ok(());
        }
        let commits = submodule::local_commits(pair.ours, pair.pinned)?;
        if commits.is_empty() {
            return Ok(());
        }

        let bundle = self.prepare_place(&self.kept_name_with(path, "bundle"))?;
        submodule::store_commits(pair.ours, pair.users, &commits, self.branch)?;
        submodule::write_bundle(pair.ours, &commits, &bundle)?;

        let work = if used.is_some_and(|used| commits.contains(&used)) {
            SubmoduleWork::Committed(self.branch.to_owned())
        } else {
            SubmoduleWork::SetAside
        };
        self.note_submodule(path, work);
        Ok(())
    }

    /// Commits what the worker changed in a submodule and left uncommitted.
    fn commit_edits(
        &mut self,
        submodule: &Repo,
        scan: &FileScan,
        status: &FileStatus,
        message: &str,
    ) -> Result<()> {
        let edits = self.workers_edits(submodule, status)?;
        if !edits.is_empty() {
            scan.index.stage(&edits)?;
        }

        let head = submodule.refs().read("HEAD")?;
        let tree = scan.index.write_tree()?;
        if submodule.refs().read("HEAD^{tree}")?.as_ref() == Some(&tree) {
            return Ok(());
        }

        // The identity may be set for the outer repository only.
        let mut command = submodule.git(["commit-tree", "--no-gpg-sign", &tree, "-m", message]);
        if let Some(head) = &head {
            command = command.args(["-p", head]);
        }
        for role in [CommitRole::Author, CommitRole::Committer] {
            command = Identity::from_git(self.checkout, role).apply_to(command, role);
        }
        let commit = command.run_text()?;

        // No worker runs now, so one that was killed left any locks.
        for name in ["index", "HEAD"] {
            dir::remove_file(&lock_files::lock_path(&submodule.git_dir.join(name)))?;
        }
        submodule
            .git(["update-ref", "--no-deref", "HEAD", &commit])
            .run()?;
        submodule.git(["read-tree", "--reset", "HEAD"]).run()?;
        Ok(())
    }

    /// The changes in `status` that belong in a commit.
    fn workers_edits(&mut self, submodule: &Repo, status: &FileStatus) -> Result<Vec<RepoPath>> {
        let dir = self.path_in_worktree(&submodule.top_dir);

        // The project's ignore rules do not reach into a submodule.
        let mut candidates = status.changed.clone();
        for path in &status.untracked {
            let file = dir.join(path);
            if self.caches.covers(&file) {
                continue;
            }

            if !self.looks_generated(&file)? {
                candidates.push(path.clone());
            } else if let Some(metadata) = metadata_if_exists(&submodule.top_dir.join(path))?
                && self.keeping.is_new(&metadata)
                && self.has_room_for(&metadata)
            {
                self.keep_spare(&file, &metadata)?;
            }
        }
        if candidates.is_empty() {
            return Ok(candidates);
        }

        let mut edits = Vec::new();
        for (path, filter) in filters_of(submodule, &candidates)? {
            let file = submodule.top_dir.join(&path);
            let is_workers = match metadata_if_exists(&file)? {
                Some(metadata) => metadata.is_dir() || self.keeping.is_new(&metadata),
                None => {
                    let name = dir.join(&path).to_string_lossy().into_owned();
                    !self.keeping.deleted_by_tools.contains(&name)
                }
            };

            if git_crypt::would_leak(submodule, &filter, &file)? {
                self.keep_tree(&dir.join(&path))?;
            } else if is_workers {
                edits.push(path);
            }
        }
        Ok(edits)
    }

    /// Whether a tool probably wrote `file`, though no rule ignores it.
    fn looks_generated(&self, file: &Path) -> Result<bool> {
        let mut parents = file.ancestors().skip(1);
        if parents.any(|dir| self.is_generated_dir(dir) && !origin::is_in_shared_tool_dir(dir)) {
            return Ok(true);
        }

        let start = read_start(&self.checkout.top_dir.join(file), origin::START_BYTES)?;
        Ok(origin::is_compiled(file, &start))
    }

    /// Keeps the files in the directory of a submodule that is not checked out, where git sees none.
    fn keep_stray_files(&mut self, full_path: &Path) -> Result<()> {
        let path = self.path_in_worktree(full_path);
        for entry in dir::list(full_path)? {
            self.keep_tree(&path.join(entry.file_name()))?;
        }

        let name = self.kept_name(&path);
        let mut kept = self.keeping.found.files.keys();
        if kept.any(|file| Path::new(file).starts_with(&name)) {
            self.note_submodule(&path, SubmoduleWork::NotCheckedOut);
        }
        Ok(())
    }

    fn note_submodule(&mut self, path: &Path, work: SubmoduleWork) {
        let name = self.kept_name(path).to_string_lossy().into_owned();
        self.keeping.found.submodules.insert(name, work);
    }

    fn path_in_worktree(&self, full_path: &Path) -> PathBuf {
        let path = full_path.strip_prefix(&self.checkout.top_dir);
        path.unwrap_or(full_path).to_owned()
    }
}
