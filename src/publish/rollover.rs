//! Sets a large archive aside between runs, since each commit of an archive compresses all of it.
//!
//! The archive is renamed within its folder. So no crash loses an entry, and its links still work.

use std::fs::{self, File};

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
        ArchiveState::Started | ArchiveState::Reappeared => true,
        ArchiveState::Done => job.end.as_ref().is_some_and(|end| end.run == run),
    });
    history.awaiting_archive().next().is_some() && history.deleted_files.is_empty() && !has_archived
}

fn roll_over(publisher: &Publisher, archive: &str, run: &str) -> Result<()> {
    let project = publisher.project();
    let path = project.path(&project.inbox_sibling(archive));
    let rolled = path.with_file_name(layout::rolled_archive_name(archive, run));

    if let Some(repo) = publisher.repo()? {
        // Under another name, an archive that the user keeps out of git would be committed. And on
        // another branch or during a rebase, git may be about to replace the file.
        if repo.commit_blocker().is_some() || queries::is_ignored(&project.root, &path)? {
            return Ok(());
        }
    }
    if rolled.exists() {
        return Ok(());
    }

    fs::rename(&path, &rolled).context("rename", &path)?;
    crash::point("archive rolled over");

    // A missing archive would be taken for one that a worker has deleted.
    File::options()
        .append(true)
        .create(true)
        .open(&path)
        .context("create", &path)?;
    let folder = dir::parent(&path);
    files::sync_dir(folder).context("sync", folder)
}
