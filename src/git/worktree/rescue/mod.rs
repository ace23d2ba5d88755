//! Keeps the work that a branch cannot hold: ignored and private files, the history of nested
//! repositories, and all that was done in submodules.
//!
//! Git has no record of such files, so the time of their last change tells the worker's from those
//! that were copied in, or that `setup` or a check wrote.

mod build_dirs;
mod detached;
mod files;
mod keeping;
mod left_out;
mod scan;
mod submodules;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use self::build_dirs::BuildDirs;
pub(super) use self::files::read_start;
pub(super) use self::keeping::{Keeping, change_time, next_tick};
pub(super) use self::scan::{FileScan, FileStatus};
pub(super) use self::submodules::note_submodule_deletions;
use super::WorktreeRecord;
use super::inputs::ProjectGlobs;
use super::prepare::git_crypt;
use crate::base::text;
use crate::git::error::Result;
use crate::git::path::{RepoPath, is_behind_symlink, metadata_if_exists};
use crate::git::repo::Repo;
use crate::git::subprocess::split_nul;
use crate::model::layout::LEFT_OUT;

/// Keeps the worker's changes to the private files, before they are copied in again.
pub(super) fn keep_private_files(
    users: &Repo,
    checkout: &Repo,
    branch: &str,
    record: &mut WorktreeRecord,
) -> Result<()> {
    let mut rescue = Rescue::new(users, checkout, branch, record)?;
    for path in &record.private {
        rescue.keep_tree(Path::new(path))?;
    }
    rescue.sync()?;
    record.keeping.found = rescue.keeping.found;
    Ok(())
}

/// One pass over a worktree. Paths are relative to its top.
pub(super) struct Rescue<'a> {
    users: &'a Repo,
    checkout: &'a Repo,
    branch: &'a str,
    keeping: Keeping,
    caches: ProjectGlobs,
    dir: PathBuf,
    has_kept_any: bool,
    /// The kept files and directories that may not be on the disk yet.
    unsynced: BTreeSet<PathBuf>,
    build_dirs: BuildDirs,
    /// Those of the submodules that were found checked out.
    saved_git_dirs: BTreeSet<PathBuf>,
}

impl<'a> Rescue<'a> {
    pub fn new(
        users: &'a Repo,
        checkout: &'a Repo,
        branch: &'a str,
        record: &WorktreeRecord,
    ) -> Result<Self> {
        let mut keeping = record.keeping.clone();
        keeping.found.failure = None;

        // An earlier release did not record the task's directory.
        let dir = keeping.dir.clone().unwrap_or_else(|| {
            let name = format!("{branch}-{:.8}", text::digest(&[&record.base]));
            users.fbatch_dir().join(LEFT_OUT).join(name)
        });

        Ok(Self {
            users,
            checkout,
            branch,
            caches: ProjectGlobs::new(&checkout.prefix, &keeping.caches)?,
            keeping,
            dir,
            has_kept_any: false,
            unsynced: BTreeSet::new(),
            build_dirs: BuildDirs::default(),
            saved_git_dirs: BTreeSet::new(),
        })
    }

    /// Looks at how `tree` differs from `base`, and keeps the history of any repository around a
    /// changed file. Returns the files that must stay off the branch, since they are not encrypted.
    pub fn inspect_changes(&mut self, base: &str, tree: &str) -> Result<Vec<String>> {
        let changes = self.checkout.objects().changes(base, tree)?;
        let decrypted = git_crypt::decrypted_between(self.checkout, base, tree, &changes)?;

        let mut written = Vec::new();
        for change in changes {
            if change.new.is_some_and(|version| !version.is_submodule()) {
                written.push(change.path);
            }
        }

        let parents: BTreeSet<&Path> = written
            .iter()
            .flat_map(|path| path.as_path().ancestors().skip(1))
            .collect();

        let mut has_filters = false;
        for parent in parents {
            let result = self.keep_history(parent);
            self.note_failure(result)?;

            let attributes = fs::read(self.checkout.top_dir.join(parent).join(".gitattributes"));
            has_filters |=
                attributes.is_ok_and(|text| String::from_utf8_lossy(&text).contains("filter="));
        }

        let mut unencrypted = if has_filters {
            self.inspect_filters(&written)?
        } else {
            Vec::new()
        };
        for path in decrypted {
            if !unencrypted.contains(&path) {
                self.keeping.found.decrypted.insert(path.clone());
                unencrypted.push(path);
            }
        }
        Ok(unencrypted)
    }

    fn inspect_filters(&mut self, paths: &[RepoPath]) -> Result<Vec<String>> {
        let mut unencrypted = Vec::new();
        self.keeping.found.lfs_files.clear();

        for (path, filter) in filters_of(self.checkout, paths)? {
            if git_crypt::would_leak(self.checkout, &filter, &self.checkout.top_dir.join(&path))? {
                unencrypted.push(path.to_string());
            } else if filter == "lfs" {
                self.keeping.found.lfs_files.insert(path.to_string());
            }
        }

        self.keeping.found.unencrypted.extend(unencrypted.clone());
        Ok(unencrypted)
    }

    /// Keeps what the worker wrote in ignored and private places.
    pub fn keep_files(&mut self, status: &FileStatus, private: &BTreeSet<String>) -> Result<()> {
        let ignored = status.ignored.iter().map(RepoPath::as_path);
        let roots: BTreeSet<&Path> = ignored.chain(private.iter().map(Path::new)).collect();

        for root in roots {
            let result = self.keep_tree(root);
            self.note_failure(result)?;
        }
        for repository in &status.repositories {
            let result = self.keep_history(repository.as_path());
            self.note_failure(result)?;
        }
        Ok(())
    }

    /// Keeps the worker's version of the files that the branch leaves out, since they also hold the
    /// user's uncommitted work.
    pub fn keep_conflicting(&mut self, paths: &[RepoPath]) -> Result<()> {
        for path in paths {
            let file = self.checkout.top_dir.join(path);
            if is_behind_symlink(&file) {
                continue;
            }

            // A check may have changed the file since it was kept.
            let name = self.kept_name(path.as_path());
            if let Some(metadata) = metadata_if_exists(&file)?
                && metadata.is_file()
                && (self.keeping.is_new(&metadata) || !self.dir.join(&name).exists())
            {
                self.copy_out(path.as_path(), &name, &metadata)?;
            }
        }
        Ok(())
    }

    /// Returns what the record must hold once the work is committed.
    pub fn finish(mut self) -> Result<Keeping> {
        if self.has_kept_any {
            self.sync()?;
            self.keeping.dir = Some(self.dir);
            self.keeping.start_work(&self.checkout.top_dir)?;
        }
        Ok(self.keeping)
    }

    /// Lets the rest be saved after a failure, which then keeps the worktree from being removed.
    /// A full disk is passed on, since the caller can wait for space.
    fn note_failure(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if !error.is_disk_unwritable() => {
                self.keeping.found.failure = Some(text::one_line(&error.to_string()));
                Ok(())
            }
            other => other,
        }
    }
}

/// Each of `paths` with the value of its `filter` attribute.
fn filters_of(checkout: &Repo, paths: &[RepoPath]) -> Result<Vec<(RepoPath, String)>> {
    let stdout = checkout
        .git(["check-attr", "-z", "--stdin", "filter"])
        .stdin_records(paths)
        .run()?;

    // Each answer is a path, the attribute and its value.
    let fields: Vec<&[u8]> = split_nul(&stdout).collect();
    Ok(fields
        .chunks_exact(3)
        .map(|answer| {
            let filter = String::from_utf8_lossy(answer[2]).into_owned();
            (RepoPath::from_bytes(answer[0]), filter)
        })
        .collect())
}
