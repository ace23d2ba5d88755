//! The ledger together with the history that it adds up to.
//!
//! Every decision that two processes could both take is made inside [`Ledger::transact`], on a history that is
//! current. An index saves reading old records again; it is only a cache, and any doubt discards it.

pub mod claim;
pub mod file;
pub mod runner_lock;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::file::LedgerFile;
use crate::base::error::Result;
use crate::fs::replace;
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Event, Key, Record, Verdict};
use crate::publish::archive_file;

const INDEX: &str = "index.json";
/// Raise this whenever [`History`] or the way events fold into it changes.
const INDEX_FORMAT: u32 = 9;
/// Unindexed bytes that make a new index worth its writing.
const INDEX_AFTER: u64 = 128 * 1024;

#[derive(Serialize, Deserialize)]
struct Index<H> {
    format: u32,
    ledger: String,
    history: H,
}

pub struct Ledger {
    journal: LedgerFile,
    state: PathBuf,
    history: History,
    indexed: u64,
    /// The journal's edition that `history` was read from, and when.
    edition: u32,
    read_at: Timestamp,
    /// Records read since they were last taken, if anybody wants them.
    news: Option<Vec<Record>>,
}

impl Ledger {
    pub fn open(project: &Project) -> Result<Self> {
        Self::open_with(project, |journal| {
            let history = load(journal, &project.state_dir());
            (history.position, history)
        })
    }

    /// The ledger again, for another thread, without reading what this one has read.
    pub fn reopen(&self, project: &Project) -> Result<Self> {
        Self::open_with(project, |journal| {
            match journal.is_same_file(&self.journal) {
                true => (self.indexed, self.history.clone()),
                false => Default::default(),
            }
        })
    }

    /// `known` gives the position of the index, and a history from which to read on.
    fn open_with(
        project: &Project,
        known: impl FnOnce(&LedgerFile) -> (u64, History),
    ) -> Result<Self> {
        let state = project.state_dir();
        let journal = LedgerFile::open_or_create(&state, || imports(project))?;
        let ((indexed, history), edition, read_at) =
            (known(&journal), journal.generation(), Timestamp::now());
        let mut ledger = Self {
            journal,
            state,
            history,
            indexed,
            edition,
            read_at,
            news: None,
        };
        ledger.catch_up()?;
        Ok(ledger)
    }

    /// The history as it stands, for a command that writes nothing. Attempts whose supervisor is gone show as lost.
    pub fn read_only(project: &Project) -> Result<History> {
        let state = project.state_dir();
        let now = Timestamp::now();
        let Some(journal) = LedgerFile::open_read_only(&state)? else {
            return Ok(supposing(History::default(), imports(project), now));
        };
        let mut history = load(&journal, &state);
        fold(&journal, &mut history, drop)?;
        let gone = claim::abandoned(&state, &history);
        if gone.is_empty() {
            return Ok(history);
        }
        // Those that ended properly a moment ago are in the ledger by now.
        fold(&journal, &mut history, drop)?;
        let still = claim::abandoned(&state, &history)
            .into_iter()
            .filter(|task| gone.contains(task));
        let lost = still.map(|(key, task)| Event::Ended {
            key,
            task,
            result: Box::new(Verdict::Lost.into()),
        });
        Ok(supposing(history, lost.collect(), now))
    }

    /// An item's newest job, read again from the ledger if the history no longer holds it whole.
    pub fn load_job(state: &Path, history: &History, key: &Key) -> Result<Option<Job>> {
        if let Some(job) = history.job(key) {
            return Ok(Some(job.clone()));
        }
        let (Some(past), Some(journal)) = (
            history.old_job(key).filter(|past| past.offset > 0),
            LedgerFile::open_read_only(state)?,
        ) else {
            return Ok(None);
        };
        let mut alone = History::default();
        journal.for_each_line(past.offset, |line, end| {
            let mentioned = str::from_utf8(line).is_ok_and(|line| line.contains(key.as_str()));
            if let Some(mut record) = mentioned
                .then(|| serde_json::from_slice::<Record>(line).ok())
                .flatten()
            {
                if let Event::Decided {
                    job_number: round, ..
                }
                | Event::Dismissed {
                    job_number: round, ..
                } = &mut record.event
                {
                    *round = u32::from(*round == past.number);
                }
                alone.apply(&record, end);
            }
        })?;
        Ok(alone.job(key).map(|job| Job {
            number: past.number,
            ..job.clone()
        }))
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// See [`History::share`].
    pub fn share_jobs(&mut self, jobs: Vec<Arc<Job>>) {
        self.history.share(jobs);
    }

    /// The records that have arrived since the last call. The first call starts the collecting.
    pub fn take_new_records(&mut self) -> Vec<Record> {
        self.news.replace(Vec::new()).unwrap_or_default()
    }

    /// What [`Self::take_news`] would give.
    pub fn new_records(&self) -> &[Record] {
        self.news.as_deref().unwrap_or_default()
    }

    pub fn has_new_records(&self) -> bool {
        !self.new_records().is_empty()
    }

    pub fn catch_up(&mut self) -> Result<()> {
        if self.journal.generation() == self.edition
            && self.journal.current_len() == Some(self.history.position)
        {
            return Ok(());
        }
        self.transact(|_| Ok(Vec::new()))
    }

    /// Appends the events that `decide` makes of the current history, with no other writer in between.
    /// They survive the end of any process at once, and a power cut after [`Self::sync`].
    pub fn transact(&mut self, decide: impl FnOnce(&History) -> Result<Vec<Event>>) -> Result<()> {
        self.journal.lock()?;
        let done = (|| {
            if self.journal.generation() != self.edition
                || self.journal.len()? < self.history.position
            {
                self.read_again()?;
            }
            self.read_on()?;
            let events = decide(&self.history)?;
            if events.is_empty() {
                Ok(())
            } else {
                self.journal.append(&events).and_then(|()| self.read_on())
            }
        })();
        self.read_at = Timestamp::now();
        self.journal.unlock();
        done
    }

    /// Appends events that hold whatever the history is, durably.
    pub fn record(&mut self, events: Vec<Event>) -> Result<()> {
        self.transact(|_| Ok(events))?;
        self.sync()
    }

    pub fn sync(&self) -> Result<()> {
        self.journal.sync()
    }

    /// Starts over, since records have moved.
    fn read_again(&mut self) -> Result<()> {
        let _ = std::fs::remove_file(self.state.join(INDEX));
        (self.history, self.indexed, self.edition) =
            (History::default(), 0, self.journal.generation());
        let known = self.read_at;
        fold(&self.journal, &mut self.history, |record| {
            self.news
                .iter_mut()
                .filter(|_| record.at > known)
                .for_each(|news| news.push(record.clone()));
        })
    }

    fn read_on(&mut self) -> Result<()> {
        fold(&self.journal, &mut self.history, |record| {
            self.news
                .iter_mut()
                .for_each(|news| news.push(record.clone()))
        })
    }

    /// Writes a new index if enough has happened since the last.
    pub fn update_index(&mut self) -> Result<()> {
        if self.history.position < self.indexed + INDEX_AFTER {
            return Ok(());
        }
        // An index must never be ahead of the ledger on the disk.
        self.sync()?;
        let path = self.state.join(INDEX);
        let index = Index {
            format: INDEX_FORMAT,
            ledger: self.journal.header().to_owned(),
            history: &self.history,
        };
        replace::stream(&self.state, &path, |file| {
            Ok(serde_json::to_writer(file, &index)?)
        })?;
        self.indexed = self.history.position;
        Ok(())
    }
}

fn imports(project: &Project) -> Vec<Event> {
    let filed = archive_file::archived_items(&project.path(&project.completed_file()));
    let ids = filed
        .iter()
        .filter_map(|(key, id)| Some((key.clone(), id.clone()?)))
        .collect();
    let keys: Vec<_> = filed.into_iter().map(|(key, _)| key).collect();
    if keys.is_empty() {
        Vec::new()
    } else {
        vec![Event::Imported { keys, ids }]
    }
}

/// `history` as if `events` had been recorded.
fn supposing(mut history: History, events: Vec<Event>, at: Timestamp) -> History {
    for event in events {
        history.apply(&Record { at, event }, history.position);
    }
    history
}

fn load(journal: &LedgerFile, state: &Path) -> History {
    let index = std::fs::read(state.join(INDEX))
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let fits = |index: &Index<History>| {
        index.format == INDEX_FORMAT
            && index.ledger == journal.header()
            && journal
                .len()
                .is_ok_and(|length| index.history.position <= length)
    };
    index
        .filter(fits)
        .map(|index| index.history)
        .unwrap_or_default()
}

fn fold(journal: &LedgerFile, history: &mut History, mut seen: impl FnMut(Record)) -> Result<()> {
    if journal.len()? > history.position {
        history.position = journal.for_each_record(history.position, |record, span| {
            history.position = span.start;
            history.apply(&record, span.end);
            seen(record);
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stored::Outcome;
    use crate::model::stored::{Item, Origin, State};

    fn project() -> (tempfile::TempDir, Project) {
        let folder = tempfile::tempdir().unwrap();
        let project = Project::at(folder.path().canonicalize().unwrap()).unwrap();
        (folder, project)
    }

    fn finish(ledger: &mut Ledger, title: &str) -> Key {
        let (key, [section, text, body, source]) = (Key::of_design(title, ""), Default::default());
        let title = title.to_owned();
        let options = Default::default();
        let origin = Origin::Entry;
        let item = Arc::new(Item {
            key: key.clone(),
            title,
            section,
            text,
            body,
            options,
            source,
            line: 1,
            origin,
        });
        let queued = Event::Queued {
            item,
            note: String::new(),
            lessons: Vec::new(),
            done: Default::default(),
        };
        let finished = Event::Finished {
            key: key.clone(),
            outcome: Outcome::new(State::Failed, "cold"),
        };
        ledger.record(vec![queued, finished]).unwrap();
        key
    }

    fn titles(ledger: &Ledger) -> Vec<&str> {
        ledger
            .history()
            .jobs()
            .map(|job| job.item.title.as_str())
            .collect()
    }

    fn is_shared(one: &Ledger, other: &Ledger, key: &Key) -> bool {
        std::ptr::eq(
            one.history().job(key).unwrap(),
            other.history().job(key).unwrap(),
        )
    }

    #[test]
    fn only_an_equal_job_is_shared_and_a_change_reaches_one_history_alone() {
        let (_folder, project) = project();
        let [mut ahead, mut behind] = [(); 2].map(|()| Ledger::open(&project).unwrap());
        let [same, changed] = ["same", "changed"].map(|title| finish(&mut ahead, title));
        behind.catch_up().unwrap();
        let dismiss = |key: &Key| {
            vec![Event::Dismissed {
                key: key.clone(),
                job_number: 1,
            }]
        };
        ahead.record(dismiss(&changed)).unwrap();
        finish(&mut ahead, "later");
        behind.share_jobs(ahead.history().finished());
        assert!(is_shared(&ahead, &behind, &same));
        assert!(!is_shared(&ahead, &behind, &changed));
        assert_eq!(titles(&behind), ["same", "changed"]);

        ahead.record(dismiss(&same)).unwrap();
        assert!(ahead.history().job(&same).unwrap().dismissed);
        assert!(behind.history().jobs().all(|job| !job.dismissed));
        behind.catch_up().unwrap();
        assert!(ahead.history().jobs().eq(behind.history().jobs()));
    }

    #[test]
    fn a_twin_reads_on_from_what_is_known_unless_the_ledger_is_another() {
        let (_folder, project) = project();
        let mut first = Ledger::open(&project).unwrap();
        let known = finish(&mut first, "known");
        finish(&mut Ledger::open(&project).unwrap(), "unread");
        let twin = first.reopen(&project).unwrap();
        assert!(is_shared(&first, &twin, &known));
        assert_eq!(
            (titles(&first), titles(&twin)),
            (vec!["known"], vec!["known", "unread"])
        );

        let (_other_folder, other) = self::project();
        finish(
            &mut Ledger::open(&other).unwrap(),
            "a stranger, and a longer one",
        );
        let path = |project: &Project| project.state_dir().join(super::file::FILE_NAME);
        std::fs::rename(path(&other), path(&project)).unwrap();
        assert_eq!(
            titles(&first.reopen(&project).unwrap()),
            ["a stranger, and a longer one"]
        );
    }
}
