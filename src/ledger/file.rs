//! The ledger's file: one JSON record a line, only ever appended to, under a lock on the file itself.
//!
//! A line counts once its newline is there. Whoever has the file open puts it back if a worker deletes it, and
//! holds a shared lock on the project's folder, which no worker deletes, so that a newcomer knows to wait for that.

use std::collections::HashSet;
use std::fs::{File, OpenOptions, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, IoContext, Result};
use crate::base::text;
use crate::fs::lock;
use crate::model::stored::{Event, Record};
use crate::sys::crash;

pub const FILE_NAME: &str = "ledger.jsonl";
const FORMAT: u32 = 1;
/// A supervisor notices a deleted ledger within a second.
const RESTORATION: Duration = Duration::from_secs(5);
/// The time that a deletion gets to finish. It fails if its folder is filled again under it.
const DELETION: Duration = Duration::from_millis(250);

/// The first line.
#[derive(Serialize, Deserialize)]
struct Header {
    fbatch_format: u32,
    /// Tells a restored copy from a new ledger at the same path.
    id: String,
}

#[derive(Debug)]
pub struct LedgerFile {
    path: PathBuf,
    file: File,
    /// With its device. No other file can get it while this one is open.
    inode: (u64, u64),
    /// The first line, with its newline.
    header: String,
    /// Goes up when a restoration has moved records, so that earlier positions mean nothing.
    edition: u32,
    /// The project's folder, locked.
    _tenancy: Option<File>,
}

impl LedgerFile {
    /// Opens the ledger for reading only; `None` if there is none.
    pub fn open_read_only(state: &Path) -> Result<Option<Self>> {
        let path = state.join(FILE_NAME);
        match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => Self::check(opened.context("open", &path)?, path).map(Some),
        }
    }

    /// Opens the ledger, or makes one that starts with the events from `first`.
    pub fn open_or_create(state: &Path, first: impl Fn() -> Vec<Event>) -> Result<Self> {
        let path = state.join(FILE_NAME);
        if !path.exists() {
            wait_until(RESTORATION, || path.exists() || !is_tenanted(state));
        }
        let now = Timestamp::now();
        let id = text::digest(&[&now.to_string(), &std::process::id().to_string()]);
        let start = || -> serde_json::Result<_> {
            let header = serde_json::to_vec(&Header {
                fbatch_format: FORMAT,
                id: id.clone(),
            })?;
            Ok([header, vec![b'\n'], encode(&first(), now)?].concat())
        };
        lock::retry_if_deleted(|| {
            lock::prepare_state(state)?;
            if !path.exists() {
                create(&path, &mut start().context("write", &path)?.as_slice())?;
            }
            Self::open_existing(path.clone())
        })
    }

    /// Opens the ledger, if there is one.
    pub fn open_if_exists(state: &Path) -> Result<Option<Self>> {
        match Self::open_existing(state.join(FILE_NAME)) {
            Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    fn open_existing(path: PathBuf) -> Result<Self> {
        let file = OpenOptions::new()
            .read(true)
            .append(true)
            .open(&path)
            .context("open", &path)?;
        let root = path
            .ancestors()
            .nth(2)
            .and_then(|root| File::open(root).ok());
        // Another may be looking at this instant. Where folders cannot be locked, `adopt` makes up for it.
        let is_busy = |root: &File| matches!(root.try_lock_shared(), Err(TryLockError::WouldBlock));
        wait_until(DELETION, || !root.as_ref().is_some_and(is_busy));
        Ok(Self {
            _tenancy: root,
            ..Self::check(file, path)?
        })
    }

    fn check(file: File, path: PathBuf) -> Result<Self> {
        let mut header = String::new();
        let _ = BufReader::new((&file).take(1024)).read_line(&mut header);
        let shown = path.display();
        let inode = file
            .metadata()
            .map(|it| (it.dev(), it.ino()))
            .context("read", &path)?;
        match serde_json::from_str::<Header>(&header) {
            Ok(Header {
                fbatch_format: FORMAT,
                ..
            }) => Ok(Self {
                path,
                file,
                inode,
                header,
                edition: 0,
                _tenancy: None,
            }),
            Ok(Header { fbatch_format, .. }) => Err(Error::Usage(format!(
                "{shown} has format {fbatch_format}, and this fbatch reads format {FORMAT}; install a newer fbatch"
            ))),
            Err(_) => Err(Error::Refused(format!(
                "{shown} does not start as a ledger does; move it away while fbatch is stopped, which loses no entry"
            ))),
        }
    }

    /// Names this ledger, whatever its length.
    pub fn header(&self) -> &str {
        &self.header
    }

    pub fn generation(&self) -> u32 {
        self.edition
    }

    pub fn len(&self) -> Result<u64> {
        Ok(self.file.metadata().context("read", &self.path)?.len())
    }

    /// Its length, if the path still leads to this file.
    pub fn current_len(&self) -> Option<u64> {
        let named = std::fs::metadata(&self.path).ok()?;
        ((named.dev(), named.ino()) == self.inode).then_some(named.len())
    }

    pub fn is_current(&self) -> bool {
        self.current_len().is_some()
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.inode == other.inode
    }

    /// Takes the lock, on the file that the path now leads to. Call [`Self::unlock`] afterwards.
    pub fn lock(&mut self) -> Result<()> {
        loop {
            lock::lock(&self.file).context("lock", &self.path)?;
            if self.is_current() {
                return Ok(());
            }
            let state = self.path.parent().unwrap_or(&self.path).to_owned();
            wait_until(DELETION, || self.path.exists() || !state.exists());
            let restored = lock::retry_if_deleted(|| self.restore(&state));
            self.unlock();
            *self = restored?;
        }
    }

    pub fn unlock(&self) {
        let _ = self.file.unlock();
    }

    /// Brings this deleted file's records back to the path. The lock on it keeps others from adding to it meanwhile.
    fn restore(&mut self, state: &Path) -> Result<Self> {
        lock::prepare_state(state)?;
        self.file.rewind().context("read", &self.path)?;
        if !self.path.exists() {
            create(&self.path, &mut self.file)?;
        }
        let mut current = Self::open_existing(self.path.clone())?;
        // The same file after all, as when it was moved away and back.
        if self.is_current() {
            return Ok(Self {
                edition: self.edition,
                ..current
            });
        }
        lock::lock(&current.file).context("lock", &self.path)?;
        let adopted = current.adopt(self);
        current.unlock();
        adopted.map(|()| current)
    }

    /// Appends the records of `deleted` that are missing here: another may have put back an older copy, or begun anew.
    fn adopt(&mut self, deleted: &Self) -> Result<()> {
        let hasher = RandomState::new();
        let mut known = HashSet::new();
        let mut placed = HashSet::new();
        let mut length = self.for_each_line(0, |line, end| {
            known.insert(hasher.hash_one(line));
            placed.insert(hasher.hash_one((line, end)));
        })?;
        let mut missing = Vec::new();
        let mut moved = false;
        deleted.for_each_line(0, |line, end| {
            if known.contains(&hasher.hash_one(line)) {
                moved |= !placed.contains(&hasher.hash_one((line, end)));
            } else {
                missing.extend_from_slice(line);
                length += line.len() as u64;
                moved |= length != end;
            }
        })?;
        self.edition = deleted.edition + u32::from(moved);
        if missing.is_empty() {
            Ok(())
        } else {
            self.write(&missing).and_then(|()| self.sync())
        }
    }

    /// Calls `each` with every whole line from `from` on and the position after it. Returns the last position.
    pub fn for_each_line(&self, from: u64, mut each: impl FnMut(&[u8], u64)) -> Result<u64> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(from))
            .context("read", &self.path)?;
        let mut reader = BufReader::with_capacity(1 << 15, file);
        let mut line = Vec::new();
        let mut position = from;
        while reader
            .read_until(b'\n', &mut line)
            .context("read", &self.path)?
            > 0
            && line.ends_with(b"\n")
        {
            position += line.len() as u64;
            each(&line, position);
            line.clear();
        }
        Ok(position)
    }

    /// As [`Self::lines`], parsed. A damaged line is skipped, so it costs that event alone.
    pub fn for_each_record(
        &self,
        from: u64,
        mut each: impl FnMut(Record, std::ops::Range<u64>),
    ) -> Result<u64> {
        self.for_each_line(from, |line, end| match serde_json::from_slice(line) {
            Ok(record) => each(record, end - line.len() as u64..end),
            Err(_) if serde_json::from_slice::<Header>(line).is_ok() => {}
            Err(error) => {
                tracing::warn!(
                    "{}: skipped a damaged record before byte {end}: {error}",
                    self.path.display()
                )
            }
        })
    }

    /// Appends `events`, all or none. The lock must be held.
    pub fn append(&mut self, events: &[Event]) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        self.write(&encode(events, Timestamp::now()).context("write", &self.path)?)?;
        crash::point("ledger appended");
        Ok(())
    }

    fn write(&mut self, lines: &[u8]) -> Result<()> {
        let length = self.cut_torn_tail()?;
        self.file
            .write_all(lines)
            .inspect_err(|_| drop(self.file.set_len(length)))
            .context("append to", &self.path)
    }

    /// Removes a last line that a crash left unfinished, and returns the length.
    fn cut_torn_tail(&self) -> Result<u64> {
        let length = self.len()?;
        let mut last = [0];
        self.file
            .read_exact_at(&mut last, length.saturating_sub(1))
            .context("read", &self.path)?;
        if last == *b"\n" {
            return Ok(length);
        }
        let whole = self.for_each_line(0, |_, _| {})?;
        self.file.set_len(whole).context("repair", &self.path)?;
        Ok(whole)
    }

    /// Makes all that anyone has appended survive a power cut. Needs no lock, so the system can group these calls.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().context("sync", &self.path)
    }
}

/// Whether some process has this project's ledger open for writing.
fn is_tenanted(state: &Path) -> bool {
    let Some(root) = state.parent().and_then(|root| File::open(root).ok()) else {
        return false;
    };
    let tenanted = matches!(root.try_lock(), Err(TryLockError::WouldBlock));
    let _ = root.unlock();
    tenanted
}

fn wait_until(longest: Duration, mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() && began.elapsed() < longest {
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn encode(events: &[Event], at: Timestamp) -> serde_json::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Line<'a> {
        at: Timestamp,
        event: &'a Event,
    }
    let mut bytes = Vec::new();
    for event in events {
        serde_json::to_writer(&mut bytes, &Line { at, event })?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

/// Puts a whole file at `path`, unless another gets there first.
fn create(path: &Path, content: &mut impl Read) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut temporary = tempfile::NamedTempFile::new_in(folder).context("create", path)?;
    io::copy(content, &mut temporary)
        .and_then(|_| temporary.as_file().sync_all())
        .context("write", path)?;
    match temporary.persist_noclobber(path) {
        Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => {
            Err(refused.error).context("create", path)
        }
        _ => File::open(folder)
            .and_then(|folder| folder.sync_all())
            .context("sync", folder),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn say(journal: &mut LedgerFile, text: &str) {
        journal.lock().unwrap();
        journal
            .append(&[Event::Notice {
                text: text.to_owned(),
            }])
            .unwrap();
        journal.unlock();
    }

    fn said(journal: &LedgerFile) -> String {
        let mut all = String::new();
        let hear = |record: Record, _| {
            if let Event::Notice { text } = record.event {
                all += &text;
            }
        };
        journal.for_each_record(0, hear).unwrap();
        all
    }

    #[test]
    fn an_older_copy_that_is_put_back_first_loses_no_record() {
        let root = tempfile::tempdir().unwrap();
        let state = root.path().join("state");
        let [mut idle, mut busy] =
            [(); 2].map(|()| LedgerFile::open_or_create(&state, Vec::new).unwrap());
        say(&mut busy, "a");
        std::fs::remove_dir_all(&state).unwrap();
        say(&mut busy, "b");
        assert_eq!(busy.generation(), 0);
        std::fs::remove_dir_all(&state).unwrap();
        say(&mut idle, "c");
        say(&mut busy, "d");
        assert_eq!(
            (said(&idle), said(&busy)),
            ("acbd".to_owned(), "acbd".to_owned())
        );
        assert_eq!((idle.generation(), busy.generation()), (0, 1));
    }
}
