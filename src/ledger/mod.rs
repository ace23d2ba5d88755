//! The ledger: an append-only log of events, and the [`History`] that they add up to.
//!
//! Any decision that two processes could both take is made under the ledger's lock, on a history
//! that is up to date: see [`LockedLedger`].
//!
//! A program that meets a record from a newer fbatch cannot know the true history. It can then
//! neither open nor lock a [`Ledger`], and so decides and writes nothing more. Two things still
//! work: [`Ledger::read_only`] warns and shows the rest, and a supervisor in mid-attempt appends
//! its result to the [`LedgerFile`].

pub mod claim;
mod difference;
mod error;
pub mod file;
pub mod format;
mod import;
mod index;
mod project_lock;
pub mod runner_lock;
pub mod takeover_lock;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use self::file::{LedgerFile, LockedLedgerFile};
use self::format::Line;
use self::import::Import;
use self::index::IndexExtent;
use crate::base::error::{Error, LogErr, Result};
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Event, Key, Record, Verdict};

/// How far the ledger must grow before a new index is worth writing.
const MIN_UNINDEXED_BYTES: u64 = 128 * 1024;
/// How many jobs fewer a new index must hold in full to be worth writing.
const MIN_SUMMARIZED_JOBS: usize = 100;

/// The ledger's file, open for writing, and the history as this process last read it.
pub struct Ledger {
    file: LedgerFile,
    replay: Replay,
}

impl Ledger {
    /// Opens or creates the project's ledger, and reads it to the end.
    pub fn open(project: &Project) -> Result<Self> {
        let file = open_file(project)?;
        let history = index::load(&file);
        let indexed = IndexExtent::of(&history);
        let mut ledger = Self::resume(file, history, indexed)?;
        ledger.import_completed(project);
        Ok(ledger)
    }

    /// Opens the ledger of a project that has one, for a process that reads no configuration.
    pub fn open_existing(state_dir: &Path) -> Result<Self> {
        let file = LedgerFile::open_if_exists(state_dir)?
            .ok_or_else(|| Error::refused("the ledger has been deleted"))?;
        let history = index::load(&file);
        let indexed = IndexExtent::of(&history);
        Self::resume(file, history, indexed)
    }

    /// Records the items that have come into `completed.md` from elsewhere, and returns whether
    /// there were any. An error is logged, since the ledger still knows all that was done here.
    pub fn import_completed(&mut self, project: &Project) -> bool {
        let Some(import) = Import::read(project, self.history()).log_err() else {
            return false;
        };

        let events = import.events();
        let has_news = !events.is_empty();
        if has_news && self.record(events).log_err().is_none() {
            return false;
        }
        import.save_cursors(project);
        has_news
    }

    /// Opens the ledger again for another thread, without reading what this one has read.
    pub fn reopen(&self, project: &Project) -> Result<Self> {
        let file = open_file(project)?;
        if file.is_same_file(&self.file) {
            Self::resume(file, self.history().clone(), self.replay.indexed)
        } else {
            Self::resume(file, History::default(), IndexExtent::default())
        }
    }

    fn resume(file: LedgerFile, history: History, indexed: IndexExtent) -> Result<Self> {
        let replay = Replay {
            history,
            indexed,
            generation: file.generation(),
            read_at: Timestamp::now(),
            new_records: None,
        };
        let mut ledger = Self { file, replay };
        ledger.catch_up()?;
        Ok(ledger)
    }

    /// Reads the history for a command that writes nothing.
    ///
    /// An attempt whose supervisor is gone is shown as lost, although no record says so yet.
    pub fn read_only(project: &Project) -> Result<History> {
        let state_dir = project.state_dir();
        let Some(file) = LedgerFile::open_read_only(&state_dir)? else {
            return Ok(with_events(
                History::default(),
                import::first_events(project)?,
            ));
        };

        let mut history = index::load(&file);
        apply_known_records(&file, &mut history)?;
        let imported = Import::read(project, &history)
            .log_err()
            .map_or(Vec::new(), |import| import.events());
        let suspects = claim::abandoned(&state_dir, &history);
        if suspects.is_empty() {
            return Ok(with_events(history, imported));
        }

        // An attempt that ended properly a moment ago has its record in the ledger by this point.
        apply_known_records(&file, &mut history)?;
        let losses = claim::abandoned(&state_dir, &history)
            .into_iter()
            .filter(|task| suspects.contains(task))
            .map(|(key, task)| Event::Ended {
                key,
                task,
                result: Box::new(Verdict::Lost.into()),
            });
        let events = losses.chain(imported).collect();
        Ok(with_events(history, events))
    }

    /// Returns an item's newest job, and replays it from the ledger if `history` has only a
    /// summary.
    pub fn load_job(state_dir: &Path, history: &History, key: &Key) -> Result<Option<Job>> {
        if let Some(job) = history.job(key) {
            return Ok(Some(job.clone()));
        }
        // An imported job has no records, and so no offset.
        let Some(summary) = history.old_job(key).filter(|summary| summary.offset > 0) else {
            return Ok(None);
        };
        let Some(file) = LedgerFile::open_read_only(state_dir)? else {
            return Ok(None);
        };

        let mut replayed = History::default();
        file.for_each_line(summary.offset, |line, end| {
            let mentions_key = str::from_utf8(line).is_ok_and(|line| line.contains(key.as_str()));
            if mentions_key && let Line::Record(mut record) = Line::parse(line) {
                // In the replay the job is the item's first, and earlier jobs do not exist.
                if let Event::Decided { job_number, .. } | Event::Dismissed { job_number, .. } =
                    &mut record.event
                {
                    *job_number = u32::from(*job_number == summary.number);
                }
                replayed.apply(&record, end);
            }
        })?;

        let mut job = replayed.job(key).cloned();
        if let Some(job) = &mut job {
            job.number = summary.number;
        }
        Ok(job)
    }

    /// The history as it was last read. Another process may have appended since.
    pub fn history(&self) -> &History {
        &self.replay.history
    }

    /// Shares finished jobs with another thread's history. See [`History::share`].
    pub fn share_jobs(&mut self, jobs: Vec<Arc<Job>>) {
        self.replay.history.share(jobs);
    }

    /// Takes the records that have been read since the last call. The first call starts collecting.
    pub fn take_new_records(&mut self) -> Vec<Record> {
        self.replay
            .new_records
            .replace(Vec::new())
            .unwrap_or_default()
    }

    /// Reads the records from `position` on again.
    pub fn records_since(&self, position: u64) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        self.file.for_each_line(position, |line, _| {
            if let Line::Record(record) = Line::parse(line) {
                records.push(record);
            }
        })?;
        Ok(records)
    }

    /// The records that [`Self::take_new_records`] would return.
    pub fn new_records(&self) -> &[Record] {
        self.replay.new_records.as_deref().unwrap_or_default()
    }

    pub fn has_new_records(&self) -> bool {
        !self.new_records().is_empty()
    }

    /// Reads what other processes have appended. If there is nothing, this costs one `stat`.
    pub fn catch_up(&mut self) -> Result<()> {
        let is_up_to_date = self.file.generation() == self.replay.generation
            && self.file.current_len() == Some(self.history().position);
        if !is_up_to_date {
            drop(self.lock()?);
        }
        Ok(())
    }

    /// Waits for the ledger's lock, and brings the history up to date.
    pub fn lock(&mut self) -> Result<LockedLedger<'_>> {
        let file = self.file.lock()?;
        self.replay.catch_up(&file)?;
        Ok(LockedLedger {
            file,
            replay: &mut self.replay,
        })
    }

    /// Takes the lock, and appends the events that `decide` derives from the current history.
    pub fn transact(&mut self, decide: impl FnOnce(&History) -> Result<Vec<Event>>) -> Result<()> {
        let mut locked = self.lock()?;
        let events = decide(locked.history())?;
        locked.append(&events)
    }

    /// Appends and syncs events that are true whatever the history is.
    pub fn record(&mut self, events: Vec<Event>) -> Result<()> {
        self.lock()?.append(&events)?;
        self.sync()
    }

    /// Makes all that any process has appended survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.file.sync()
    }

    /// Writes a new index if the ledger has grown enough since the last one, or if many of that
    /// one's jobs have been reduced to summaries.
    pub fn update_index(&mut self) -> Result<()> {
        let current = IndexExtent::of(self.history());
        let indexed = self.replay.indexed;
        if current.position >= indexed.position + MIN_UNINDEXED_BYTES
            || indexed.jobs >= current.jobs + MIN_SUMMARIZED_JOBS
        {
            index::save(&self.file, self.history())?;
            self.replay.indexed = current;
        }
        Ok(())
    }
}

/// The ledger while this process holds its lock. Dropping the guard releases the lock.
///
/// Its history is current, and no other process can append. Every supervisor and command waits for
/// this lock, so hold it briefly, and take any other lock before it.
#[must_use = "the lock is released when the guard is dropped"]
pub struct LockedLedger<'a> {
    file: LockedLedgerFile<'a>,
    replay: &'a mut Replay,
}

impl LockedLedger<'_> {
    pub fn history(&self) -> &History {
        &self.replay.history
    }

    /// The directory that holds the ledger.
    pub fn state_dir(&self) -> &Path {
        self.file.state_dir()
    }

    /// Appends all of `events` or none of them, and applies them to the history.
    ///
    /// They survive the end of any process at once, and a power cut after [`Ledger::sync`].
    pub fn append(&mut self, events: &[Event]) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        self.file.append(events)?;
        self.replay.catch_up(&self.file)
    }
}

/// A history, and how far it has followed the ledger's file.
struct Replay {
    history: History,
    indexed: IndexExtent,
    /// The [`LedgerFile::generation`] that `history` was read from.
    generation: u32,
    /// When `history` was last known to be complete.
    read_at: Timestamp,
    /// The records read since they were last taken, or `None` if nobody collects them.
    new_records: Option<Vec<Record>>,
}

impl Replay {
    /// Applies the records that the history lacks, from the start if records have moved.
    fn catch_up(&mut self, file: &LockedLedgerFile<'_>) -> Result<()> {
        let length = file.len()?;
        let starts_over = file.generation() != self.generation || length < self.history.position;
        if starts_over {
            index::remove(file).log_err();
            self.history = History::default();
            self.indexed = IndexExtent::default();
            self.generation = file.generation();
        }

        if length > self.history.position {
            self.history.position =
                file.for_each_record(self.history.position, |record, span| {
                    apply(&mut self.history, &record, span);
                    // After starting over, only its time shows whether a record has been seen
                    // before.
                    let is_new = !starts_over || record.at > self.read_at;
                    if is_new && let Some(new_records) = &mut self.new_records {
                        new_records.push(record);
                    }
                })?;
        }

        self.read_at = Timestamp::now();
        Ok(())
    }
}

fn open_file(project: &Project) -> Result<LedgerFile> {
    LedgerFile::open_or_create(&project.state_dir(), || import::first_events(project))
}

/// Applies the record that fills `span` of the file. Skipped lines may lie before it.
fn apply(history: &mut History, record: &Record, span: Range<u64>) {
    history.position = span.start;
    history.apply(record, span.end);
}

fn apply_known_records(file: &LedgerFile, history: &mut History) -> Result<()> {
    history.position = file.for_each_known_record(history.position, |record, span| {
        apply(history, &record, span);
    })?;
    Ok(())
}

/// Returns `history` as it would be if `events` had just been recorded.
fn with_events(mut history: History, events: Vec<Event>) -> History {
    let at = Timestamp::now();
    for event in events {
        history.apply(&Record { at, event }, history.position);
    }
    history
}

#[cfg(test)]
mod tests;
