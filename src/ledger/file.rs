//! The ledger's file, which is only ever appended to, under a lock on the file itself.
//!
//! A line counts once its newline is written. If a worker deletes the file, whoever has it open
//! restores it on taking the lock.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use jiff::Timestamp;

use super::difference::Difference;
use super::error::FormatError;
use super::format::{self, Header, Line};
use super::project_lock;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::base::poll;
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::lock::FileLock;
use crate::fs::{dir, state_dir};
use crate::model::stored::{Event, Record};
use crate::sys::metadata::FileId;
use crate::sys::{crash, files};

/// The ledger's name in the state directory.
pub const FILE_NAME: &str = "ledger.jsonl";

const MAX_HEADER_BYTES: u64 = 1024;
const READ_BUFFER_BYTES: usize = 32 * 1024;
/// How long to wait for a deleted ledger to be restored. A supervisor notices within a second.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a deletion gets to finish. It would fail if its directory were filled again under it.
const DELETION_TIMEOUT: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// An open ledger file. It keeps no history, so a supervisor can use it in constant memory.
#[derive(Debug)]
pub struct LedgerFile {
    path: PathBuf,
    /// Shared with the lock guard.
    file: Arc<File>,
    /// No other file can get this id while this one is open.
    id: FileId,
    /// The first line, with its newline.
    header: String,
    generation: u32,
    _project_lock: Option<FileLock>,
}

impl LedgerFile {
    /// Opens the ledger for reading only, if there is one.
    pub fn open_read_only(state_dir: &Path) -> Result<Option<Self>> {
        let path = state_dir.join(FILE_NAME);
        let Some(file) = File::open(&path).if_found().context("open", &path)? else {
            return Ok(None);
        };
        Self::from_file(file, path).map(Some)
    }

    /// Opens the ledger for writing, if there is one.
    pub fn open_if_exists(state_dir: &Path) -> Result<Option<Self>> {
        Self::open(state_dir).if_found()
    }

    /// Opens the ledger for writing, or creates one that starts with `first_events`.
    pub fn open_or_create(
        state_dir: &Path,
        first_events: impl Fn() -> Result<Vec<Event>>,
    ) -> Result<Self> {
        let path = state_dir.join(FILE_NAME);
        poll::until(RESTORE_TIMEOUT, POLL_INTERVAL, || {
            path.exists() || !project_lock::is_held(state_dir)
        });

        state_dir::retry_if_deleted(|| {
            state_dir::prepare(state_dir)?;
            if !path.exists() {
                let content = format::encode_new_ledger(&first_events()?, Timestamp::now())
                    .context("write", &path)?;
                create_if_missing(&path, content.as_slice())?;
            }
            Self::open(state_dir)
        })
    }

    fn open(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(FILE_NAME);
        let file = File::options()
            .read(true)
            .append(true)
            .open(&path)
            .context("open", &path)?;
        Ok(Self {
            _project_lock: project_lock::acquire(state_dir),
            ..Self::from_file(file, path)?
        })
    }

    /// Reads the header, and checks that this program knows the format.
    fn from_file(file: File, path: PathBuf) -> Result<Self> {
        let metadata = file.metadata().context("read", &path)?;
        let mut header = Vec::new();
        BufReader::new((&file).take(MAX_HEADER_BYTES))
            .read_until(b'\n', &mut header)
            .context("read", &path)?;

        let Ok(Header {
            fbatch_format: version,
            ..
        }) = serde_json::from_slice(&header)
        else {
            return Err(FormatError::NotALedger { path }.into());
        };
        if version != format::VERSION {
            return Err(FormatError::NewerFormat { path, version }.into());
        }

        Ok(Self {
            path,
            file: Arc::new(file),
            id: FileId::of(&metadata),
            header: String::from_utf8_lossy(&header).into_owned(),
            generation: 0,
            _project_lock: None,
        })
    }

    /// The directory that holds the ledger.
    pub fn state_dir(&self) -> &Path {
        dir::parent(&self.path)
    }

    /// The first line, which identifies this ledger however long it grows.
    pub fn header(&self) -> &str {
        &self.header
    }

    /// A number that goes up when a restore moves records, which invalidates earlier positions.
    pub fn generation(&self) -> u32 {
        self.generation
    }

    /// The length of the open file, even if it has been deleted.
    pub fn len(&self) -> Result<u64> {
        Ok(self.file.metadata().context("read", &self.path)?.len())
    }

    /// The length of the file, or `None` if the path does not lead to it any more.
    pub fn current_len(&self) -> Option<u64> {
        // Any error sends the caller to the lock, where restoring reports it.
        let metadata = fs::metadata(&self.path).ok()?;
        (FileId::of(&metadata) == self.id).then_some(metadata.len())
    }

    /// Whether the path still leads to this file.
    pub fn is_current(&self) -> bool {
        self.current_len().is_some()
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.id == other.id
    }

    /// Makes all that any process has appended survive a power cut.
    ///
    /// Call it without the lock, so that the system can combine the syncs of several processes.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().context("sync", &self.path)
    }

    /// Calls `visit` with each complete line from the position `from`, and the position after it.
    /// Returns the position after the last one.
    pub fn for_each_line(&self, from: u64, mut visit: impl FnMut(&[u8], u64)) -> Result<u64> {
        self.try_for_each_line(from, |line, span| {
            visit(line, span.end);
            Ok(())
        })
    }

    /// Calls `visit` with each record from the position `from`, and the bytes that it spans.
    /// Returns the position after the last line.
    ///
    /// A damaged line is skipped with a warning, so that it costs that event alone. A record from a
    /// newer fbatch is an error, since a decision made without it could run paid work twice.
    pub fn for_each_record(
        &self,
        from: u64,
        mut visit: impl FnMut(Record, Range<u64>),
    ) -> Result<u64> {
        self.try_for_each_line(from, |line, span| {
            match Line::parse(line) {
                Line::Record(record) => visit(record, span),
                Line::Header => {}
                Line::Newer => return Err(self.newer_record_error(span.start)?.into()),
                Line::Damaged(error) => self.warn_of_damage(span.end, &error),
            }
            Ok(())
        })
    }

    /// Like [`Self::for_each_record`], but skips a newer record with a warning. For display only.
    pub fn for_each_known_record(
        &self,
        from: u64,
        mut visit: impl FnMut(Record, Range<u64>),
    ) -> Result<u64> {
        self.try_for_each_line(from, |line, span| {
            match Line::parse(line) {
                Line::Record(record) => visit(record, span),
                Line::Header => {}
                Line::Newer => self.warn_of_newer_record(span.start),
                Line::Damaged(error) => self.warn_of_damage(span.end, &error),
            }
            Ok(())
        })
    }

    /// Warns that output is incomplete because of the record at `position`.
    ///
    /// Only a process's first call warns, since some commands read the ledger many times a second.
    pub fn warn_of_newer_record(&self, position: u64) {
        static WARNED: Once = Once::new();

        WARNED.call_once(|| {
            if let Some(error) = self.newer_record_error(position).log_err() {
                tracing::warn!("what is shown is incomplete: {error}");
            }
        });
    }

    fn warn_of_damage(&self, end: u64, error: &serde_json::Error) {
        let path = self.path.display();
        tracing::warn!("{path}: skipped a damaged record before byte {end}: {error}");
    }

    fn newer_record_error(&self, position: u64) -> Result<FormatError> {
        let mut line = 1;
        self.for_each_line(0, |_, end| line += usize::from(end <= position))?;
        Ok(FormatError::NewerRecord {
            path: self.path.clone(),
            line,
        })
    }

    fn try_for_each_line(
        &self,
        from: u64,
        mut visit: impl FnMut(&[u8], Range<u64>) -> Result<()>,
    ) -> Result<u64> {
        let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, self.reader(from));
        let mut line = Vec::new();
        let mut position = from;
        loop {
            line.clear();
            reader
                .read_until(b'\n', &mut line)
                .context("read", &self.path)?;
            if !line.ends_with(b"\n") {
                return Ok(position);
            }

            let end = position + line.len() as u64;
            visit(&line, position..end)?;
            position = end;
        }
    }

    fn reader(&self, position: u64) -> PositionedReader<'_> {
        PositionedReader {
            file: &self.file,
            position,
        }
    }

    /// Waits for the ledger's lock. If the file has been deleted, this restores it first.
    pub fn lock(&mut self) -> Result<LockedLedgerFile<'_>> {
        loop {
            let locked = self.lock_open_file()?;
            if self.is_current() {
                return Ok(LockedLedgerFile {
                    file: self,
                    _lock: locked,
                });
            }

            // The lock on the deleted file keeps others from appending to it while it is copied.
            poll::until(DELETION_TIMEOUT, POLL_INTERVAL, || {
                self.path.exists() || !self.state_dir().exists()
            });
            *self = state_dir::retry_if_deleted(|| self.restore())?;
        }
    }

    fn lock_open_file(&self) -> Result<FileLock<Arc<File>>> {
        FileLock::exclusive(Arc::clone(&self.file)).context("lock", &self.path)
    }

    /// Brings the records of this deleted file back to the path, and opens the file there.
    fn restore(&self) -> Result<Self> {
        state_dir::prepare(self.state_dir())?;
        if !self.path.exists() {
            create_if_missing(&self.path, self.reader(0))?;
        }

        let mut current = Self::open(self.state_dir())?;
        current.generation = self.generation;
        // It may be the same file after all, as when it was moved away and back.
        if self.is_current() {
            return Ok(current);
        }

        // Another process may have restored an older copy first, or started a new ledger.
        let _lock = current.lock_open_file()?;
        let difference = Difference::between(self, &current)?;
        if !difference.missing_lines.is_empty() {
            current.append_lines(&difference.missing_lines)?;
            current.sync()?;
        }
        if difference.moves_records {
            current.generation += 1;
        }
        Ok(current)
    }

    /// Appends all of `lines` or none of them.
    fn append_lines(&self, lines: &[u8]) -> Result<()> {
        let length = self.truncate_torn_line()?;
        let result = (&*self.file).write_all(lines);
        if result.is_err() {
            // Should this fail too, the next append removes the torn line.
            self.file.set_len(length).log_debug();
        }
        result.context("append to", &self.path)
    }

    /// Removes a last line that a crash left unfinished, and returns the file's length.
    fn truncate_torn_line(&self) -> Result<u64> {
        let length = self.len()?;
        let mut last_byte = [0];
        self.reader(length.saturating_sub(1))
            .read_exact(&mut last_byte)
            .context("read", &self.path)?;
        if last_byte == *b"\n" {
            return Ok(length);
        }

        let complete = self.for_each_line(0, |_, _| {})?;
        self.file.set_len(complete).context("repair", &self.path)?;
        Ok(complete)
    }
}

/// The ledger's file while this process holds its lock. Dropping the guard releases the lock.
#[must_use = "the lock is released when the guard is dropped"]
pub struct LockedLedgerFile<'a> {
    file: &'a LedgerFile,
    _lock: FileLock<Arc<File>>,
}

impl LockedLedgerFile<'_> {
    /// Appends all of `events` or none of them.
    ///
    /// They survive the end of any process at once, and a power cut after [`LedgerFile::sync`].
    /// This reads no earlier record, so a supervisor can still record a result that was paid for
    /// after a newer fbatch has written to the ledger.
    pub fn append(&mut self, events: &[Event]) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }

        let lines =
            format::encode_events(events, Timestamp::now()).context("write", &self.file.path)?;
        self.file.append_lines(&lines)?;
        crash::point("ledger appended");
        Ok(())
    }
}

impl Deref for LockedLedgerFile<'_> {
    type Target = LedgerFile;

    fn deref(&self) -> &LedgerFile {
        self.file
    }
}

/// Reads from its own position, so that several readers can share one open file.
struct PositionedReader<'a> {
    file: &'a File,
    position: u64,
}

impl Read for PositionedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = files::read_at(self.file, buffer, self.position)?;
        self.position += length as u64;
        Ok(length)
    }
}

/// Puts a whole file at `path`, unless another process gets there first.
fn create_if_missing(path: &Path, mut content: impl Read) -> Result<()> {
    let result = AtomicWrite::new(path)
        .private()
        .no_clobber()
        .durability(Durability::Content)
        .write_with(|writer| io::copy(&mut content, writer).map(drop));
    if let Err(error) = result
        && error.kind() != io::ErrorKind::AlreadyExists
    {
        return Err(error).context("create", path);
    }

    // Whichever process won, its file must be durable before this one appends to it.
    let parent = dir::parent(path);
    files::sync_dir(parent).context("sync", parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(state_dir: &Path) -> LedgerFile {
        LedgerFile::open_or_create(state_dir, || Ok(Vec::new())).unwrap()
    }

    fn append_notice(file: &mut LedgerFile, text: &str) {
        let event = Event::Notice {
            text: text.to_owned(),
        };
        file.lock().unwrap().append(&[event]).unwrap();
    }

    fn notices(file: &LedgerFile) -> String {
        let mut notices = String::new();
        file.for_each_known_record(0, |record, _| {
            if let Event::Notice { text } = record.event {
                notices += &text;
            }
        })
        .unwrap();
        notices
    }

    #[test]
    fn restoring_an_older_copy_first_loses_no_record() {
        let root = tempfile::tempdir().unwrap();
        let state_dir = root.path().join("state");
        let mut idle = open(&state_dir);
        let mut busy = open(&state_dir);

        append_notice(&mut busy, "a");
        fs::remove_dir_all(&state_dir).unwrap();
        append_notice(&mut busy, "b");
        assert_eq!(busy.generation(), 0);

        fs::remove_dir_all(&state_dir).unwrap();
        append_notice(&mut idle, "c");
        append_notice(&mut busy, "d");

        assert_eq!(notices(&idle), "acbd");
        assert_eq!(notices(&busy), "acbd");
        assert_eq!(idle.generation(), 0);
        assert_eq!(busy.generation(), 1);
    }

    #[test]
    fn damaged_and_torn_lines_cost_only_themselves() {
        let root = tempfile::tempdir().unwrap();
        let mut file = open(&root.path().join("state"));

        append_notice(&mut file, "a");
        file.append_lines(b"garbage\n{\"at\":\"torn").unwrap();
        append_notice(&mut file, "b");

        assert_eq!(notices(&file), "ab");
        assert_eq!(
            file.for_each_record(0, |_, _| {}).unwrap(),
            file.len().unwrap()
        );
    }

    #[test]
    fn a_newer_record_is_reported_by_line_and_does_not_block_a_plain_append() {
        let root = tempfile::tempdir().unwrap();
        let mut file = open(&root.path().join("state"));

        append_notice(&mut file, "a");
        file.append_lines(b"{\"at\":\"2026-01-01T00:00:00Z\",\"event\":\"teleported\"}\n")
            .unwrap();
        append_notice(&mut file, "b");

        let error = file.for_each_record(0, |_, _| {}).unwrap_err().to_string();
        assert!(error.contains("ledger.jsonl:3: a newer fbatch"), "{error}");
        assert_eq!(notices(&file), "ab");
    }
}
