//! Design files as a source: each file queues one item by its `next_action`.

use std::sync::Arc;

use super::design_finder::DesignFinder;
use super::{FileContents, FileFinder, Removal, Source, SourceEditor, is_unarchived};
use crate::analysis::design_journal;
use crate::base::diagnostic::Diagnostic;
use crate::base::error::{Error, Result};
use crate::base::limits::MAX_DESIGN_BYTES;
use crate::fs::rewrite::{IfMissing, Rewriter};
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{FileEdit, Item, Key, Origin};
use crate::source::design::{self, Design};
use crate::sys::crash;

pub(super) struct Designs;

impl Source for Designs {
    fn max_bytes(&self) -> u64 {
        MAX_DESIGN_BYTES
    }

    fn item_is_whole_file(&self) -> bool {
        true
    }

    fn finder(&self, project: &Project) -> Result<Box<dyn FileFinder>> {
        Ok(Box::new(DesignFinder::new(project)?))
    }

    fn read(&self, _project: &Project, path: &str, text: &str) -> FileContents {
        let (design, diagnostics) = design::read(path, text);
        let mut contents = FileContents {
            is_incomplete: diagnostics.iter().any(Diagnostic::is_error),
            diagnostics,
            ..FileContents::default()
        };

        match design {
            Design::Idle => {}
            Design::Review { title, .. } => contents.review = Some(title),
            Design::Invalid(item) => contents.invalid.push(item.into()),
            Design::Queued(item) => contents.items.push(item.into()),
        }
        contents
    }

    fn remove(
        &self,
        project: &Project,
        jobs: &[Arc<Job>],
        editor: &mut dyn SourceEditor,
    ) -> Removal {
        let mut removal = Removal::default();
        for job in jobs.iter().filter(|job| job.item.is_design()) {
            match finish_design(project, job, editor) {
                Ok(edits) => {
                    removal.keys.push(job.item.key.clone());
                    removal.edits.extend(edits);
                }
                Err(error) => removal.errors.push(Error::refused(format!(
                    "{} cannot be brought up to date: {error}",
                    job.item.source
                ))),
            }
        }
        removal
    }

    fn restore(
        &self,
        _project: &Project,
        _history: &History,
        rewriter: &Rewriter,
        old: &Item,
        must_wait: &dyn Fn(&Key) -> bool,
    ) -> Result<Option<Arc<Item>>> {
        let path = &old.source;
        let Origin::Design { action, .. } = &old.origin else {
            return Err(Error::refused(format!("{path} is not a design")));
        };
        if must_wait(&old.key) {
            return Ok(None);
        }

        let mut restored = None;
        let mut change = |text: &str| {
            let new_text = design::restore(path, text, action).map_err(Error::refused)?;
            let (design, _) = design::read(path, new_text.as_deref().unwrap_or(text));
            restored = Some(design);
            Ok(new_text)
        };
        rewriter.edit(path, MAX_DESIGN_BYTES, IfMissing::Skip, &mut change)?;

        match restored {
            Some(Design::Queued(item) | Design::Invalid(item)) if item.key == old.written_key() => {
                Ok(Some(item.into()))
            }
            Some(_) => Err(Error::refused(format!(
                "{path} has another `next_action` now; set that to `{{}}` first, or let it run"
            ))),
            None => Err(Error::refused(format!(
                "{path} is gone; put it back, then retry"
            ))),
        }
    }
}

/// Writes what an analysis found to the design's journal, and then resets the design.
fn finish_design(
    project: &Project,
    job: &Job,
    editor: &mut dyn SourceEditor,
) -> Result<Vec<FileEdit>> {
    let item = &job.item;
    let mut edits = Vec::new();

    // A design that its status has closed is not archived, but still has a `next_action` to reset.
    let is_closed = matches!(
        item.origin,
        Origin::Design {
            closed: Some(_),
            ..
        }
    );
    if is_unarchived(job) && !is_closed {
        return Ok(edits);
    }

    let edit = match design_journal::journal_update(project, job) {
        Some(update) => {
            let add_events = |text: &str| update.apply(text);
            edits.extend(editor.edit_tracked(update.path, IfMissing::Create, &add_events)?);
            crash::point("journal written");
            reset_and_advance
        }
        None => reset,
    };
    edits.extend(editor.edit_tracked(&item.source, IfMissing::Skip, &|text| edit(item, text))?);
    Ok(edits)
}

/// The design's `text` without the `next_action` of `item`, or `None` if it no longer has that.
fn reset(item: &Item, text: &str) -> Result<Option<String>> {
    design::reset(&item.source, text, &item.written_key()).map_err(Error::refused)
}

/// Like [`reset`], and also moves the `status` on, to show that the design has results.
fn reset_and_advance(item: &Item, text: &str) -> Result<Option<String>> {
    let reset_text = reset(item, text)?;
    let current = reset_text.as_deref().unwrap_or(text);
    let advanced = design::advance_status(&item.source, current, "in_review", "analyzing")
        .map_err(Error::refused)?;
    Ok(advanced.or(reset_text))
}
