//! Finds what a worker changed in the project's own directory.
//!
//! Its changes are kept apart from the user's, whose uncommitted work is never committed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::context::AttemptContext;
use crate::base::error::LogErr;
use crate::base::paths;
use crate::fs::document::exists_without_links;
use crate::fs::fingerprint::{self, ABSENT};
use crate::git::Repo;
use crate::model::assignment::{FileBatch, WorkDir, WorkerRequest};
use crate::model::layout::SUMMARY_FILE;
use crate::model::stored::{FileEdit, Report};
use crate::project::each_files::is_own_path;
use crate::sys::metadata::FileTime;

/// The files that one call of an `each` changed in place.
#[derive(Default)]
pub struct InPlaceEdits {
    /// Those that hold only this job's work.
    pub committable: Vec<FileEdit>,
    /// Those that already held uncommitted work of the user's.
    pub left_out: Vec<String>,
}

/// The state of the project just before a call of an `each`.
pub struct EditTracker<'a> {
    root: PathBuf,
    repo: Repo,
    files: &'a FileBatch,
    own_paths: &'a [String],
    /// The digest of each file in the batch that could be read.
    digests: BTreeMap<&'a str, String>,
    /// Files and directories with uncommitted work that is not this job's. `None` if git cannot
    /// say, and then any file may be the user's.
    user_paths: Option<Vec<String>>,
}

impl<'a> EditTracker<'a> {
    /// Starts to track, if the call edits a batch of files in place and in a git repository.
    pub fn start(context: &AttemptContext, request: &'a WorkerRequest) -> Option<Self> {
        let files = request.requirements.files.as_ref()?;
        if !matches!(context.assignment.work_dir, WorkDir::ProjectRoot) {
            return None;
        }
        // Without a repository nothing is committed, so there is nothing to keep apart.
        let repo = context.open_repo().log_debug()?;
        let root = context.project_root();

        let user_paths = repo.uncommitted().log_err().map(|uncommitted| {
            uncommitted
                .into_iter()
                .filter(|path| !is_earlier_edit(root, files, path))
                .collect()
        });
        let digests = files
            .names
            .iter()
            .filter_map(|name| Some((name.as_str(), fingerprint::of_file(&root.join(name))?)))
            .collect();

        Some(Self {
            root: root.to_owned(),
            repo,
            files,
            own_paths: &request.own_paths,
            digests,
            user_paths,
        })
    }

    /// Goes on in the project's new place.
    pub fn moved_to(self, context: &AttemptContext) -> Option<Self> {
        Some(Self {
            root: context.project_root().to_owned(),
            repo: context.open_repo().log_err()?,
            ..self
        })
    }

    /// Finds the changes to the batch's files, and to any others that `report` names.
    pub fn finish(self, report: &Report) -> InPlaceEdits {
        let mut edits = InPlaceEdits::default();

        for path in self.uncommitted_candidates(report) {
            let Some(digest) = fingerprint::of_file(&self.root.join(&path)) else {
                continue;
            };
            if digest != ABSENT && !exists_without_links(&self.root, &path) {
                continue;
            }

            if !self.may_hold_user_work(&path) {
                edits.committable.push(FileEdit { path, digest });
            } else if self.digests.get(path.as_str()) != Some(&digest) {
                edits.left_out.push(path);
            }
        }
        edits
    }

    fn uncommitted_candidates(&self, report: &Report) -> BTreeSet<String> {
        let reported = report.changes.iter().map(|change| &change.file);
        let candidates: BTreeSet<String> = reported
            .chain(&self.files.names)
            .filter(|path| paths::is_inside(path) && !is_own_path(Path::new(path), self.own_paths))
            .cloned()
            .collect();

        // If git cannot say, any of them may have changed.
        let names: Vec<String> = candidates.iter().cloned().collect();
        self.repo
            .uncommitted_among(&names)
            .log_err()
            .unwrap_or(candidates)
    }

    fn may_hold_user_work(&self, path: &str) -> bool {
        let Some(user_paths) = &self.user_paths else {
            return true;
        };
        user_paths
            .iter()
            .any(|user_path| Path::new(path).starts_with(user_path))
    }
}

/// Whether `path` is just as an earlier call of this job left it.
fn is_earlier_edit(root: &Path, files: &FileBatch, path: &str) -> bool {
    let edits: Vec<_> = files
        .earlier_edits
        .iter()
        .filter(|edit| edit.path == path)
        .collect();
    if edits.is_empty() {
        return false;
    }

    fingerprint::of_file(&root.join(path))
        .is_some_and(|digest| edits.iter().any(|edit| edit.digest == digest))
}

/// Rewrites the report's paths to the form that the list of files has.
pub fn normalize_paths(report: &mut Report, workspace: &Path) {
    let processed = report.processed.iter_mut();
    let changed = report.changes.iter_mut().map(|change| &mut change.file);
    let failed = report.errors.iter_mut().map(|error| &mut error.file);
    let asked_about = report
        .questions
        .iter_mut()
        .map(|question| &mut question.file);

    for path in processed.chain(changed).chain(failed).chain(asked_about) {
        let relative = Path::new(path)
            .strip_prefix(workspace)
            .unwrap_or(Path::new(path));
        if relative.is_relative() {
            *path = paths::normalize(&relative.to_string_lossy());
        }
    }
}

/// Whether anything in the project has changed since the file `marker` was written. `own_paths`,
/// what git ignores, and what cannot be read do not count.
pub fn any_change_since(root: &Path, own_paths: &[String], marker: &Path) -> bool {
    let Some(start) = change_time(marker) else {
        return false;
    };

    // A directory's time shows a deletion, unless fbatch writes there too, as it does beside the
    // summary. The state directory is there before any call.
    let shared_dirs: Vec<_> = own_paths
        .iter()
        .filter(|path| path.ends_with(SUMMARY_FILE))
        .map(|path| root.join(paths::parent(path)))
        .collect();

    let mut walk = ignore::WalkBuilder::new(root);
    let root = root.to_owned();
    let own_paths = own_paths.to_vec();
    walk.hidden(false).filter_entry(move |entry| {
        entry
            .path()
            .strip_prefix(&root)
            .is_ok_and(|path| !is_own_path(path, &own_paths))
    });

    walk.build()
        .filter_map(LogErr::log_debug)
        .filter(|entry| !shared_dirs.iter().any(|dir| dir == entry.path()))
        .any(|entry| change_time(entry.path()).is_some_and(|time| time > start))
}

fn change_time(path: &Path) -> Option<FileTime> {
    Some(FileTime::changed(&fs::symlink_metadata(path).log_debug()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_in_the_workspace_become_relative() {
        let mut report = Report {
            processed: ["/work/src/a.rs", "./b.rs", "/other/c.rs"]
                .map(str::to_owned)
                .to_vec(),
            ..Report::default()
        };

        normalize_paths(&mut report, Path::new("/work"));

        assert_eq!(report.processed, ["src/a.rs", "b.rs", "/other/c.rs"]);
    }
}
