//! Sets a large archive aside between runs, since each commit of an archive compresses all of it.
//!
//! The archive is renamed within its folder. So no crash loses an entry, and its links still work.

use std::fs::{self, File};
use std::path::Path;

use super::Publisher;
use crate::base::error::{IoContext, Result};
use crate::fs::dir;
use crate::git::queries;
use crate::model::history::{ArchiveState, History};
use crate::model::layout::{self, COMPLETED_FILE, FAILED_FILE};
use crate::model::project::Project;
use crate::sys::{crash, files};

/// Rolls over each archive that is too large, if the current run is about to add its first entries.
pub(super) fn roll_over_archives(publisher: &Publisher, history: &History) -> Result<()> {
    let project = publisher.project();
    let Some(max_bytes) = project.config.disk.max_archive_bytes() else {
        return Ok(());
    };
    let Some(run) = &history.run else {
        return Ok(());
    };

    for archive in [COMPLETED_FILE, FAILED_FILE] {
        // A link is the user's own arrangement, and stays.
        let path = project.path(&project.inbox_sibling(archive));
        let is_large =
            fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.len() > max_bytes);
        if is_large && is_before_first_entries(history, &run.id) {
            roll_over(publisher, archive, &run.id)?;
        }
    }
    Ok(())
}

/// The paths of the archives that have been rolled over.
pub(super) fn rolled_archives(project: &Project) -> Result<Vec<String>> {
    let inbox = project.path(&project.config.inbox);
    let paths = dir::list(dir::parent(&inbox))?
        .into_iter()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| layout::is_any_rolled_archive(name))
        .map(|name| project.inbox_sibling(&name))
        .collect();
    Ok(paths)
}

/// Whether jobs wait to be archived, and the archives can hold nothing of them or of `run`.
fn is_before_first_entries(history: &History, run: &str) -> bool {
    let has_archived = history.jobs().any(|job| match job.archive_state {
        ArchiveState::Pending => false,
        ArchiveState::Started | ArchiveState::Reappeared | ArchiveState::FollowedUp => true,
        ArchiveState::Done => job.end.as_ref().is_some_and(|end| end.run == run),
    });
    history.awaiting_archive().next().is_some() && history.deleted_files.is_empty() && !has_archived
}

fn roll_over(publisher: &Publisher, archive: &str, run: &str) -> Result<()> {
    let project = publisher.project();
    let path = project.path(&project.inbox_sibling(archive));
    let rolled = path.with_file_name(layout::rolled_archive_name(archive, run));

    if let Some(repo) = publisher.repo()? {
        // On another branch or during a rebase, git may be about to replace the file.
        if repo.commit_blocker().is_some() || !are_committed_alike(&project.root, &path, &rolled)? {
            return Ok(());
        }
    }
    if rolled.exists() {
        return Ok(());
    }

    let permissions = fs::metadata(&path).context("read", &path)?.permissions();
    fs::rename(&path, &rolled).context("rename", &path)?;
    crash::point("archive rolled over");

    // A missing archive would be taken for one that a worker has deleted.
    File::options()
        .append(true)
        .create(true)
        .open(&path)
        .and_then(|file| file.set_permissions(permissions))
        .context("create", &path)?;
    let folder = dir::parent(&path);
    files::sync_dir(folder).context("sync", folder)
}

/// Whether git commits a file under either name, and in the same way. Otherwise a rename could
/// publish what the user keeps out of git or encrypts, or take an archive out of git.
fn are_committed_alike(root: &Path, old: &Path, new: &Path) -> Result<bool> {
    Ok(!queries::is_ignored(root, old)?
        && !queries::is_ignored(root, new)?
        && queries::attributes(root, old)? == queries::attributes(root, new)?)
}
