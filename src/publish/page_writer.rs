//! Writes the summary and each run's pages.
//!
//! They are rendered afresh from the ledger each time. Only what the user typed is carried over.

use std::sync::Arc;

use jiff::Timestamp;

use super::generated_lines::GeneratedLines;
use super::{job_pages, summary_file};
use crate::base::error::{Error, IoContext, LogErr, Result};
use crate::base::{encoding, limits};
use crate::fs::rewrite::Rewriter;
use crate::fs::{dir, replace};
use crate::ledger::Ledger;
use crate::model::history::History;
use crate::model::layout::SUMMARY_FILE;
use crate::model::project::Project;
use crate::model::stored::Event;
use crate::report::json::status::Status;
use crate::report::markdown::{self, Edition};
use crate::report::summary::{ConflictCopy, Summary, SummaryContext};
use crate::report::{View, preserve_edits, ticks, timeline};
use crate::schedule::{Queue, ScheduleContext};
use crate::source::size_guard;
use crate::sys::crash;

/// What the pages show that is not in the ledger.
#[derive(Clone)]
pub struct PageInputs {
    pub queue: Arc<Queue>,
    pub has_live_runner: bool,
    /// fbatch's own errors, for the summary to list.
    pub errors: Vec<String>,
    /// The ticks have changed only just now, so a new warning about them is held back.
    pub user_is_ticking: bool,
}

/// Writes pages, and remembers whether any has changed.
#[derive(Default)]
pub(super) struct PageWriter {
    generated_lines: GeneratedLines,
    has_uncommitted_pages: bool,
}

impl PageWriter {
    pub fn has_uncommitted_pages(&self) -> bool {
        self.has_uncommitted_pages
    }

    /// Notes that a commit is about to take the pages as they are.
    pub fn mark_committed(&mut self) {
        self.has_uncommitted_pages = false;
    }

    /// Brings every page up to date with the ledger.
    pub fn write(
        &mut self,
        project: &Project,
        rewriter: &Rewriter,
        ledger: &mut Ledger,
        inputs: &PageInputs,
    ) -> Result<()> {
        close_previous_run(project, ledger, &inputs.queue)?;

        let history = ledger.history();
        let context = ScheduleContext::new(project, history, &inputs.queue, Timestamp::now());
        let view = View::current(context, inputs.has_live_runner);
        let mut summary = Summary::new(&view, SummaryContext::default());
        self.has_uncommitted_pages |= write_run_pages(&summary)?;

        for job in history.active() {
            // One job's directory must not hold up the summary.
            job_pages::write_status(project, job).log_debug();
        }

        let mut written = self.write_summary(rewriter, &mut summary, inputs);
        if written.is_err() && summary_file::move_aside_if_binary(project) {
            written = self.write_summary(rewriter, &mut summary, inputs);
        }
        self.has_uncommitted_pages |= written?;

        crash::point("pages written");
        Ok(())
    }

    /// Brings the summary up to date, and no other page.
    pub fn write_summary_alone(
        &mut self,
        project: &Project,
        rewriter: &Rewriter,
        history: &History,
        inputs: &PageInputs,
    ) -> Result<()> {
        let context = ScheduleContext::new(project, history, &inputs.queue, Timestamp::now());
        let view = View::current(context, inputs.has_live_runner);
        let mut summary = Summary::new(&view, SummaryContext::default());
        self.has_uncommitted_pages |= self.write_summary(rewriter, &mut summary, inputs)?;
        Ok(())
    }

    /// Rewrites `summary.md`, keeping the user's ticks and notes. Returns whether it changed.
    fn write_summary(
        &mut self,
        rewriter: &Rewriter,
        summary: &mut Summary,
        inputs: &PageInputs,
    ) -> Result<bool> {
        let project = summary.view.context.project;
        let history = summary.view.context.history;
        let state_dir = project.state_dir();
        let generated = &mut self.generated_lines;

        let mut context = summary_file::summary_context(project, history);
        context.errors.clone_from(&inputs.errors);

        let path = project.summary_file();
        let outcome = rewriter.edit_generated(&path, limits::MAX_INBOX_BYTES, &mut |old| {
            size_guard::check(&path, old).map_err(Error::refused)?;
            generated.refresh(&state_dir)?;
            if preserve_edits::has_unknown_edits(old, generated.fingerprints()) {
                context.conflict_copies.push(ConflictCopy {
                    path: summary_file::save_conflict_copy(project, old)?,
                    only_here: Vec::new(),
                });
            }

            context.tick_warnings = ticks::read_ticks(old, history).warnings;
            if inputs.user_is_ticking {
                context
                    .tick_warnings
                    .retain(|warning| old.contains(warning));
            }

            summary.set_context(context.clone());
            let rendered = markdown::summary(summary, Edition::Editable);
            let new = preserve_edits::merge(old, &rendered, generated.fingerprints(), history);
            generated.add_page(&state_dir, &rendered)?;

            // An editor's own line endings are no reason to rewrite.
            let is_unchanged = new
                .lines()
                .eq(old.trim_start_matches(encoding::BOM).lines());
            Ok((!is_unchanged).then_some(new))
        })?;
        Ok(outcome.changed)
    }
}

/// Writes the pages of the run before the latest one for the last time, if that is still to do.
fn close_previous_run(project: &Project, ledger: &mut Ledger, queue: &Queue) -> Result<()> {
    let history = ledger.history();
    let Some(run) = history.previous.as_ref().filter(|run| !run.closed) else {
        return Ok(());
    };

    let context = ScheduleContext::new(project, history, queue, Timestamp::now());
    let view = View::closed(context, run);
    write_run_pages(&Summary::new(&view, SummaryContext::default()))?;

    let id = run.id.clone();
    ledger.transact(|history| match &history.previous {
        Some(previous) if previous.id == id => Ok(vec![Event::RunClosed]),
        _ => Ok(Vec::new()),
    })
}

/// Writes the pages in a run's directory. Returns whether any changed.
fn write_run_pages(summary: &Summary) -> Result<bool> {
    let view = summary.view;
    let Some(run) = view.run else {
        return Ok(false);
    };
    let project = view.context.project;
    let run_dir = project.path(&project.run_dir(&run.id));
    dir::create_private(&run_dir)?;

    let status = serde_json::to_string_pretty(&Status::of(view)).context("write", &run_dir)? + "\n";
    let mut pages = Vec::new();
    if let Some(timeline) = timeline::render(view) {
        pages.push((timeline::FILE_NAME, timeline));
    }
    pages.push(("STATUS.json", status));
    pages.push(("lessons.md", markdown::lessons(summary)));
    pages.push((SUMMARY_FILE, markdown::summary(summary, Edition::RunRecord)));

    let state_dir = project.state_dir();
    let mut changed = false;
    for (name, text) in pages {
        changed |= replace::write(&state_dir, &run_dir.join(name), text.as_bytes())?;
    }
    Ok(changed)
}
