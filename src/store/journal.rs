//! The ledger's file: one JSON record a line, only ever appended to, under a lock on the file itself.
//!
//! A line counts once its newline is there. Whoever has the file open puts it back if a worker deletes it.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::lock;
use crate::crash;
use crate::error::{Doing, Error, Result};
use crate::history::{Event, Record};
use crate::text;

pub const FILE_NAME: &str = "ledger.jsonl";
const FORMAT: u32 = 1;

/// The first line.
#[derive(Serialize, Deserialize)]
struct Header {
    fbatch_format: u32,
    /// Tells a restored copy from a new ledger at the same path.
    id: String,
}

#[derive(Debug)]
pub struct Journal {
    path: PathBuf,
    file: File,
    /// The first line, with its newline.
    header: String,
}

impl Journal {
    /// Opens the ledger for reading only; `None` if there is none.
    pub fn read(state: &Path) -> Result<Option<Self>> {
        let path = state.join(FILE_NAME);
        match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => Self::check(opened.doing("open", &path)?, path).map(Some),
        }
    }

    /// Opens the ledger, or makes one that starts with the events from `first`.
    pub fn open(state: &Path, first: impl FnOnce() -> Vec<Event>) -> Result<Self> {
        let path = state.join(FILE_NAME);
        lock::prepare_state(state)?;
        if !path.exists() {
            let now = Timestamp::now();
            let id = text::digest(&[&now.to_string(), &std::process::id().to_string()]);
            let mut start = serde_json::to_vec(&Header { fbatch_format: FORMAT, id }).doing("write", &path)?;
            start.push(b'\n');
            start.extend(encode(&first(), now).doing("write", &path)?);
            create(&path, &mut start.as_slice())?;
        }
        Self::open_existing(path)
    }

    fn open_existing(path: PathBuf) -> Result<Self> {
        Self::check(OpenOptions::new().read(true).append(true).open(&path).doing("open", &path)?, path)
    }

    fn check(file: File, path: PathBuf) -> Result<Self> {
        let mut header = String::new();
        let _ = BufReader::new((&file).take(1024)).read_line(&mut header);
        let shown = path.display();
        match serde_json::from_str::<Header>(&header) {
            Ok(Header { fbatch_format: FORMAT, .. }) => Ok(Self { path, file, header }),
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

    pub fn len(&self) -> Result<u64> {
        Ok(self.file.metadata().doing("read", &self.path)?.len())
    }

    /// Whether the path still leads to this file.
    pub fn is_current(&self) -> bool {
        lock::is_linked(&self.file, &self.path)
    }

    /// Takes the lock, on the file that the path now leads to. Call [`Self::unlock`] afterwards.
    pub fn lock(&mut self) -> Result<()> {
        loop {
            lock::lock(&self.file).doing("lock", &self.path)?;
            if self.is_current() {
                return Ok(());
            }
            let restored = self.restore();
            self.unlock();
            *self = restored?;
        }
    }

    pub fn unlock(&self) {
        let _ = self.file.unlock();
    }

    /// Brings this deleted file's records back to the path. The lock on it keeps others from adding to it meanwhile.
    fn restore(&mut self) -> Result<Self> {
        lock::prepare_state(self.path.parent().unwrap_or(&self.path))?;
        self.file.rewind().doing("read", &self.path)?;
        if !self.path.exists() {
            create(&self.path, &mut self.file)?;
        }
        let mut current = Self::open_existing(self.path.clone())?;
        if current.header != self.header {
            // Somebody began a new ledger first. Ours goes after it, once.
            lock::lock(&current.file).doing("lock", &self.path)?;
            let adopted = current.adopt(self);
            current.unlock();
            adopted?;
        }
        Ok(current)
    }

    fn adopt(&mut self, deleted: &mut Self) -> Result<()> {
        let mut known = false;
        self.lines(0, |line, _| known |= line == deleted.header.as_bytes())?;
        if !known {
            self.cut_torn_tail()?;
            deleted
                .file
                .rewind()
                .and_then(|()| io::copy(&mut deleted.file, &mut self.file))
                .doing("restore", &self.path)?;
        }
        Ok(())
    }

    /// Calls `each` with every whole line from `from` on and the position after it. Returns the last position.
    pub fn lines(&self, from: u64, mut each: impl FnMut(&[u8], u64)) -> Result<u64> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(from)).doing("read", &self.path)?;
        let (mut reader, mut line, mut position) = (BufReader::with_capacity(1 << 15, file), Vec::new(), from);
        while reader.read_until(b'\n', &mut line).doing("read", &self.path)? > 0 && line.ends_with(b"\n") {
            position += line.len() as u64;
            each(&line, position);
            line.clear();
        }
        Ok(position)
    }

    /// As [`Self::lines`], parsed. A damaged line is skipped, so it costs that event alone.
    pub fn records(&self, from: u64, mut each: impl FnMut(Record, std::ops::Range<u64>)) -> Result<u64> {
        self.lines(from, |line, end| match serde_json::from_slice(line) {
            Ok(record) => each(record, end - line.len() as u64..end),
            Err(_) if serde_json::from_slice::<Header>(line).is_ok() => {}
            Err(error) => {
                tracing::warn!("{}: skipped a damaged record before byte {end}: {error}", self.path.display())
            }
        })
    }

    /// Appends `events`, all or none. The lock must be held.
    pub fn append(&mut self, events: &[Event]) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        let bytes = encode(events, Timestamp::now()).doing("write", &self.path)?;
        let length = self.cut_torn_tail()?;
        self.file.write_all(&bytes).inspect_err(|_| drop(self.file.set_len(length))).doing("append to", &self.path)?;
        crash::point("ledger appended");
        Ok(())
    }

    /// Removes a last line that a crash left unfinished, and returns the length.
    fn cut_torn_tail(&self) -> Result<u64> {
        let (length, mut last) = (self.len()?, [0]);
        self.file.read_exact_at(&mut last, length.saturating_sub(1)).doing("read", &self.path)?;
        if last == *b"\n" {
            return Ok(length);
        }
        let whole = self.lines(0, |_, _| {})?;
        self.file.set_len(whole).doing("repair", &self.path)?;
        Ok(whole)
    }

    /// Makes all that anyone has appended survive a power cut. Needs no lock, so the system can group these calls.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().doing("sync", &self.path)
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
    let mut temporary = tempfile::NamedTempFile::new_in(folder).doing("create", path)?;
    io::copy(content, &mut temporary).and_then(|_| temporary.as_file().sync_all()).doing("write", path)?;
    match temporary.persist_noclobber(path) {
        Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => {
            Err(refused.error).doing("create", path)
        }
        _ => File::open(folder).and_then(|folder| folder.sync_all()).doing("sync", folder),
    }
}
