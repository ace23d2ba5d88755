//! Writes the summary and each run's pages. They are made anew from the ledger, but for what the person typed.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use jiff::Timestamp;

use super::Publisher;
use crate::base::error::{IoContext, Result};
use crate::base::{encoding, limits};
use crate::fs::{document, lock, replace, rewrite};
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::Event;
use crate::report::checkboxes::{self, Ticks};
use crate::report::status::Status;
use crate::report::summary::{self, SummaryContext};
use crate::report::{View, lessons, preserve_edits, timeline};
use crate::schedule::{Queue, ScheduleContext};
use crate::sys::crash;

const EARLIER_RUNS: usize = 7;
const WRITTEN: &str = "summary.lines";
/// Past this many, the older half of the fingerprints is dropped.
const MOST_WRITTEN: usize = 200_000;

/// Fingerprints of the lines that fbatch has written into the summary, kept in a file that all runners add to.
#[derive(Default)]
pub struct Written {
    prints: HashSet<u64>,
    read: u64,
}

impl Written {
    /// Adds the lines of `fresh`, and takes in those that others have added.
    fn add(&mut self, state: &Path, fresh: &str) -> Result<()> {
        let path = state.join(WRITTEN);
        let file = lock::open_in_state(state, Path::new(WRITTEN))?;
        let mut length = file.metadata().context("read", &path)?.len() / 8 * 8;
        let shrunk = length < self.read;
        let from = if shrunk || length > 8 * MOST_WRITTEN as u64 {
            0
        } else {
            self.read
        };
        let mut bytes = vec![0; (length - from) as usize];
        file.read_exact_at(&mut bytes, from)
            .context("read", &path)?;
        // If the file was deleted, what this process knows goes back into it.
        let mut new: Vec<u64> = if length == 0 {
            self.prints.drain().collect()
        } else {
            Vec::new()
        };
        if bytes.len() > 8 * MOST_WRITTEN {
            bytes.drain(..bytes.len() - 4 * MOST_WRITTEN);
            replace::write(state, &path, &bytes)?;
            *self = Self::default();
            return self.add(state, fresh);
        }
        self.prints.extend(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|print| u64::from_le_bytes(*print)),
        );
        new.extend(preserve_edits::fingerprints(fresh));
        let new: Vec<u8> = new
            .into_iter()
            .filter(|print| self.prints.insert(*print))
            .flat_map(u64::to_le_bytes)
            .collect();
        file.write_all_at(&new, length)
            .inspect_err(|_| *self = Self::default())
            .context("write", &path)?;
        length += new.len() as u64;
        self.read = length;
        Ok(())
    }
}

/// What the summary tells beyond the ledger and the queue.
pub fn summary_context(project: &Project, history: &History) -> SummaryContext {
    let edited = [
        project.config.inbox.clone(),
        project.summary_file(),
        project.rules_file(),
    ];
    let designs = history
        .jobs()
        .filter(|job| job.item.is_design())
        .map(|job| job.item.source.clone());
    let files: std::collections::BTreeSet<_> = edited.into_iter().chain(designs).collect();
    SummaryContext {
        earlier_runs: earlier(project, history.run.as_ref().map(|run| run.id.as_str())),
        conflict_copies: files
            .iter()
            .flat_map(|path| rewrite::conflict_copies(&project.root, path))
            .collect(),
        ..SummaryContext::default()
    }
}

/// From the run folders and not the ledger, so that a fresh clone shows them too.
fn earlier(project: &Project, current: Option<&str>) -> Vec<(String, String)> {
    let folders = fs::read_dir(project.path(&project.inbox_sibling("runs")))
        .into_iter()
        .flatten()
        .flatten();
    let mut runs: Vec<String> = folders
        .filter_map(|folder| folder.file_name().into_string().ok())
        .collect();
    runs.sort_unstable_by(|a, b| b.cmp(a));
    let headline = |run: String| {
        let file = fs::File::open(project.path(&project.run_dir(&run)).join("summary.md")).ok()?;
        Some((
            run,
            BufReader::new(file)
                .lines()
                .next()?
                .ok()?
                .strip_prefix("# ")?
                .to_owned(),
        ))
    };
    runs.into_iter()
        .filter(|run| Some(run.as_str()) != current)
        .filter_map(headline)
        .take(EARLIER_RUNS)
        .collect()
}

impl Publisher {
    /// What the person has ticked, and fbatch has not carried out.
    pub fn ticks(&self) -> Ticks {
        let page = document::read(
            &self.project.root,
            &self.project.summary_file(),
            limits::MAX_INBOX_BYTES,
        );
        checkboxes::read_ticks(
            &page.ok().flatten().unwrap_or_default(),
            self.ledger.history(),
        )
    }

    /// Needs the [`Records::turn`]. `troubles` are the runner's own.
    pub fn write_pages(&mut self, queue: &Queue, live: bool, troubles: &[String]) -> Result<()> {
        let project = &*self.project;
        if let Some(run) = self
            .ledger
            .history()
            .previous
            .as_ref()
            .filter(|run| !run.closed)
        {
            let view = View::closed(
                ScheduleContext::new(project, self.ledger.history(), queue, Timestamp::now()),
                run,
            );
            write_run(&view, &lessons::of_run(&view))?;
            let closed = run.id.clone();
            let close = |history: &History| {
                history
                    .previous
                    .iter()
                    .filter(|run| run.id == closed)
                    .map(|_| Event::RunClosed)
                    .collect()
            };
            self.ledger.transact(|history| Ok(close(history)))?;
        }
        let history = self.ledger.history();
        let state = project.state_dir();
        let path = project.summary_file();
        let view = View::current(
            ScheduleContext::new(project, history, queue, Timestamp::now()),
            live,
        );
        let lessons = lessons::of_run(&view);
        self.pages_changed |= write_run(&view, &lessons)?;
        for job in history.active() {
            // One item's folder must not hold up the summary.
            let _ = crate::publish::job_pages::write_status(project, job)
                .inspect_err(|error| tracing::debug!("{error}"));
        }
        let mut around = summary_context(project, history);
        around.errors = self.troubles.iter().chain(troubles).cloned().collect();
        let written = &mut self.written;
        let ticking = self.ticking;
        let mut rewrite = |old: &str| {
            written.add(&state, "")?;
            if preserve_edits::has_unknown_edits(old, &written.prints) {
                around.conflict_copies.push(set_aside(project, old)?);
            }
            around.tick_warnings = checkboxes::read_ticks(old, history).warnings;
            around
                .tick_warnings
                .retain(|doubt| !ticking || old.contains(doubt));
            let fresh = summary::render(&view, &lessons, Some(&around));
            let new = preserve_edits::merge(old, &fresh, &written.prints, history);
            written.add(&state, &fresh)?;
            // An editor's own line endings are no reason to rewrite.
            Ok((!new.lines().eq(old.trim_start_matches('\u{feff}').lines())).then_some(new))
        };
        self.pages_changed |=
            match self
                .rewriter
                .edit_generated(&path, limits::MAX_INBOX_BYTES, &mut rewrite)
            {
                Err(_) if set_aside_if_no_text(project) => {
                    return self.write_pages(queue, live, troubles);
                }
                edited => edited?.changed,
            };
        crash::point("pages written");
        Ok(())
    }
}

/// Returns whether any page changed.
fn write_run(view: &View, lessons: &[lessons::Lesson]) -> Result<bool> {
    let (Some(run), project) = (view.run, view.context.project) else {
        return Ok(false);
    };
    let folder = project.path(&project.run_dir(&run.id));
    let state = project.state_dir();
    lock::private_folder(&folder)?;
    let status = serde_json::to_string_pretty(&Status::of(view)).context("write", &folder)? + "\n";
    let pages = [
        ("STATUS.json", status),
        ("lessons.md", lessons::render(view, lessons)),
        ("summary.md", summary::render(view, lessons, None)),
    ];
    let picture = timeline::render(view).map(|picture| (timeline::FILE_NAME, picture));
    picture
        .iter()
        .chain(&pages)
        .try_fold(false, |changed, (name, text)| {
            Ok(replace::write(&state, &folder.join(name), text.as_bytes())? | changed)
        })
}

fn conflict_copy(project: &Project) -> String {
    let stamp = project
        .zone
        .to_datetime(Timestamp::now())
        .strftime("%Y%m%d-%H%M%S");
    project.inbox_sibling(&format!("summary.conflict-{stamp}.md"))
}

/// Makes a summary that is not text a conflict copy. It is moved, so that a save under way goes with it.
fn set_aside_if_no_text(project: &Project) -> bool {
    let path = project.path(&project.summary_file());
    let copy = project.path(&conflict_copy(project));
    let is_small = fs::metadata(&path)
        .is_ok_and(|file| file.is_file() && file.len() <= limits::MAX_INBOX_BYTES);
    is_small
        && fs::read(&path).is_ok_and(|bytes| encoding::decode(&bytes).is_err())
        && !copy.exists()
        && fs::rename(&path, &copy).is_ok()
}

/// Keeps a page whose typed words cannot be picked out, as a conflict copy.
fn set_aside(project: &Project, page: &str) -> Result<String> {
    let copy = conflict_copy(project);
    let path = project.path(&copy);
    let mut file = fs::OpenOptions::new()
        .append(true)
        .create(true)
        .open(&path)
        .context("write", &path)?;
    file.write_all(page.as_bytes())
        .and_then(|()| file.sync_all())
        .context("write", &path)?;
    Ok(copy)
}
