//! Checks the files beside the inbox.

use super::{Finding, Topic};
use crate::fs::document;
use crate::project::snapshot::Snapshot;
use crate::publish;

/// Reports the archives and the summary if they cannot be read, and every conflict copy.
pub fn check(snapshot: &Snapshot, report: &mut impl FnMut(Finding)) {
    let project = &snapshot.project;
    for path in [
        project.completed_file(),
        project.failed_file(),
        project.summary_file(),
    ] {
        if let Err(diagnostic) = document::check_readable(&project.root, &path) {
            report(Topic::Inbox.error(diagnostic));
        }
    }

    for copy in publish::conflict_copies(project, &snapshot.history) {
        report(Topic::Inbox.warning(copy));
    }
}
