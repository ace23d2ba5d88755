//! Renders the summary on request.
//!
//! It is made afresh from the ledger, so it is true even if no runner lived to write it.

use std::path::PathBuf;

use super::OpsResult;
use crate::base::error::{LogErr, Result};
use crate::fs::replace;
use crate::model::layout::SUMMARY_HTML_FILE;
use crate::project::snapshot::Snapshot;
use crate::publish::{self, attachments};
use crate::report::markdown::{self, Edition};
use crate::report::summary::{Summary, SummaryContext};
use crate::report::{html, ticks};

/// Renders the summary as markdown, without the markers that only the saved file needs.
pub fn summary_markdown(snapshot: &Snapshot) -> OpsResult<String> {
    if let Some(saved) = saved_summary_of_fresh_clone(snapshot)? {
        return Ok(markdown::strip_markers(&saved));
    }

    let view = snapshot.view();
    Ok(markdown::summary(
        &Summary::new(&view, context(snapshot)),
        Edition::Printed,
    ))
}

/// Renders the summary as one self-contained web page, with the timeline, outputs and diffs.
pub fn summary_html(snapshot: &Snapshot) -> OpsResult<String> {
    if let Some(saved) = saved_summary_of_fresh_clone(snapshot)? {
        return Ok(html::saved_summary(
            &snapshot.project,
            &markdown::strip_markers(&saved),
        ));
    }

    let view = snapshot.view();
    Ok(html::summary(
        &Summary::new(&view, context(snapshot)),
        &attachments::read(&view),
    ))
}

/// Writes the web page into the state directory for a browser to open, and returns its path.
pub fn save_summary_html(snapshot: &Snapshot) -> OpsResult<PathBuf> {
    let state_dir = snapshot.project.state_dir();
    let path = state_dir.join(SUMMARY_HTML_FILE);
    replace::write(&state_dir, &path, summary_html(snapshot)?.as_bytes())?;
    Ok(path)
}

/// The saved summary, if the ledger knows of no run. The file is then all there is.
fn saved_summary_of_fresh_clone(snapshot: &Snapshot) -> Result<Option<String>> {
    if snapshot.history.run.is_some() {
        return Ok(None);
    }
    publish::read_summary(&snapshot.project)
}

fn context(snapshot: &Snapshot) -> SummaryContext {
    let mut context = publish::summary_context(&snapshot.project, &snapshot.history);

    // Only the warnings about ticks come from the saved file, so the rest can do without it.
    if let Some(saved) = publish::read_summary(&snapshot.project).log_err().flatten() {
        context.tick_warnings = ticks::read_ticks(&saved, &snapshot.history).warnings;
    }
    context
}
