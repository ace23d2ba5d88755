//! Swaps new text into a file's place.
//!
//! The live name always holds a whole version, and the version that it held before is kept.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::carried::{self, CarriedLines};
use super::error::RewriteError;
use super::intent_log::{IntentLog, RewriteIntent, SwapId, SwapRecord};
use super::lease::Lease;
use super::{IfMissing, merge, system};
use crate::base::encoding::{self, Decoded, Encoding, EncodingError};
use crate::base::error::{IoContext, Result};
use crate::base::{poll, text};
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::dir;
use crate::fs::document::{self, OpenedFile, ReadError};
use crate::fs::stamp::FileStamp;
use crate::sys::files::{self, Writers};
use crate::sys::metadata::FileId;
use crate::sys::permissions;

/// How long to wait for a save that is in progress.
pub const SAVE_TIMEOUT: Duration = Duration::from_millis(100);
pub const POLL_INTERVAL: Duration = Duration::from_micros(500);
/// Where writers cannot be detected, a file that has been idle this long counts as complete.
pub const QUIET_PERIOD: Duration = Duration::from_millis(50);

const MAX_TRIES: usize = 20;
const MAX_SYMLINKS: usize = 40;

/// A file to rewrite. Its user must hold the [`IntentLog::lock`] for its key.
pub struct Target<'a> {
    intents: &'a IntentLog,
    /// As the user knows it, relative to the root.
    path: String,
    /// With symbolic links followed.
    real_path: PathBuf,
    max_bytes: u64,
    utf8_fallback: bool,
}

/// What [`Target::replace`] did.
pub enum Replaced<'a> {
    Missing,
    Unchanged,
    Created,
    Swapped(Box<Swap<'a>>),
}

/// A swap that has taken place, and whose displaced file has yet to be checked.
pub struct Swap<'a> {
    pub record: SwapRecord<'a>,
    /// The text that went live.
    pub ours: String,
    /// While this is held, no other program has read that text.
    pub lease: Option<Lease>,
}

/// Where the edited copy is written. It must be on the target's filesystem.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Staging {
    InLog,
    BesideTarget,
}

/// What a missing file means to a reader.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Absence {
    /// It does not exist.
    Real,
    /// An editor may be in the middle of saving it.
    MayBeTemporary,
}

impl<'a> Target<'a> {
    pub fn new(intents: &'a IntentLog, path: &str, max_bytes: u64) -> Result<Self> {
        let full_path = intents.root().join(path);
        Ok(Self {
            intents,
            path: path.to_owned(),
            real_path: resolve(&full_path, MAX_SYMLINKS).context("find", &full_path)?,
            max_bytes,
            utf8_fallback: false,
        })
    }

    /// Lets the file become UTF-8 if its encoding cannot hold the new text.
    pub fn with_utf8_fallback(self) -> Self {
        Self {
            utf8_fallback: true,
            ..self
        }
    }

    /// The project's root.
    pub fn root(&self) -> &Path {
        self.intents.root()
    }

    /// The file's path, relative to the root.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Names the file's lock. Every link to one file has the same key.
    pub fn key(&self) -> String {
        text::digest(&[&self.real_path.to_string_lossy()])
    }

    /// Applies `change` to the live file. The file keeps its encoding, unless `encoding` is given.
    pub fn replace(
        &self,
        if_missing: IfMissing,
        encoding: Option<Encoding>,
        mut change: impl FnMut(&str) -> Result<Option<String>, RewriteError>,
    ) -> Result<Replaced<'a>, RewriteError> {
        let mut staging = Staging::InLog;
        let mut absence = match if_missing {
            IfMissing::Create => Absence::Real,
            IfMissing::Skip => Absence::MayBeTemporary,
        };

        for tries in 0..MAX_TRIES {
            let Some((original, live)) = self.read(absence)? else {
                if if_missing == IfMissing::Skip {
                    return Ok(Replaced::Missing);
                }
                let Some(text) = change("")? else {
                    return Ok(Replaced::Unchanged);
                };
                if self.try_create(&self.encode(Encoding::Utf8, &text)?, staging)? {
                    return Ok(Replaced::Created);
                }
                staging = Staging::BesideTarget;
                continue;
            };
            absence = Absence::MayBeTemporary;

            let Some(ours) = change(&live.text)?.filter(|ours| *ours != live.text) else {
                return Ok(Replaced::Unchanged);
            };
            let bytes = self.encode(encoding.unwrap_or(live.encoding), &ours)?;
            let mut record = self.new_record(&original, live, staging);

            let mut lease = None;
            let swapped = stage(&mut record, &original, &bytes).and_then(|staged| {
                lease = Lease::take(staged);
                // Starting again is simpler than merging, but only once: a program that writes
                // all the time must not block the edit.
                if tries == 0 && self.has_changed_since(&original) {
                    return Ok(false);
                }
                self.try_swap(&record)
            });
            if let Ok(true) = swapped {
                // Other programs wait for a lease, so the sync comes after it if it can.
                if lease.is_none() {
                    self.sync_dir()?;
                }
                system::point("rewrite: swapped");
                return Ok(Replaced::Swapped(Box::new(Swap {
                    record,
                    ours,
                    lease,
                })));
            }

            let discarded = record.discard();
            match swapped {
                Ok(_) => discarded?,
                Err(error) => match error.io_kind() {
                    // An editor is in the middle of a save, or the log's directory was deleted.
                    Some(ErrorKind::NotFound) => self.intents.prepare()?,
                    // Two mounts of one filesystem have the same device number.
                    Some(ErrorKind::CrossesDevices) if staging == Staging::InLog => {
                        staging = Staging::BesideTarget
                    }
                    _ => return Err(error.into()),
                },
            }
        }

        Err(RewriteError::Contended {
            path: self.path.clone(),
        })
    }

    /// Appends the text that `lines` picks for the live file, in one write.
    /// Returns `false` if there is no such file.
    pub fn append<'l>(&self, lines: impl FnOnce(&str) -> &'l str) -> Result<bool, RewriteError> {
        let Some((_, live)) = self.read(Absence::MayBeTemporary)? else {
            return Ok(false);
        };
        let lines = lines(&live.text);
        let text = format!("{}{lines}", merge::separator(&live.text, lines));
        let bytes = live
            .encoding
            .encode_part(&text)
            .map_err(|error| self.unsuitable(error))?;

        append_durably(&self.real_path, &bytes).context("append to", &self.real_path)?;
        system::point("rewrite: appended");
        Ok(true)
    }

    /// Makes a swap durable.
    pub fn sync_dir(&self) -> Result<()> {
        files::sync_dir(self.dir()).context("sync", self.dir())
    }

    /// The live file's text, if it has any that can be read.
    pub fn text(&self) -> Result<Option<String>> {
        match self.read(Absence::MayBeTemporary) {
            Ok(read) => Ok(read.map(|(_, live)| live.text)),
            Err(RewriteError::Other(error)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Starts to watch over the lines that `theirs` adds to `base`, and that `merged` has kept.
    pub fn watch_carried(&self, base: &str, theirs: &str, merged: &str) -> Result<()> {
        let lines = carried::added_lines(base, theirs, merged);
        CarriedLines::watch(
            self.intents,
            &self.key(),
            &self.path,
            self.max_bytes,
            theirs,
            lines,
        )
    }

    fn dir(&self) -> &Path {
        dir::parent(&self.real_path)
    }

    /// Reads the live file, and gives a save that is visibly in progress a moment to finish.
    fn read(&self, absence: Absence) -> Result<Option<(OpenedFile, Decoded)>, RewriteError> {
        let mut latest = None;
        poll::try_until_some(SAVE_TIMEOUT, POLL_INTERVAL, || {
            let Some(opened) = self.open()? else {
                latest = None;
                return Ok((absence == Absence::Real).then_some(()));
            };

            let decoded = encoding::decode(&opened.bytes);
            let ends_in_newline = decoded.as_ref().is_ok_and(|live| live.text.ends_with('\n'));
            let is_complete = ends_in_newline || !self.is_being_written(&opened);
            latest = Some((opened, decoded));
            Ok::<_, RewriteError>(is_complete.then_some(()))
        })?;

        match latest {
            Some((opened, Ok(decoded))) => Ok(Some((opened, decoded))),
            Some((_, Err(error))) => Err(self.unsuitable(error)),
            None => Ok(None),
        }
    }

    fn open(&self) -> Result<Option<OpenedFile>, RewriteError> {
        match document::open(&self.real_path, self.max_bytes) {
            Ok(opened) => Ok(opened),
            Err(ReadError::Io(error)) => Ok(Err(error).context("read", &self.real_path)?),
            Err(error) => Err(error.into_diagnostic(&self.path).into()),
        }
    }

    fn is_being_written(&self, opened: &OpenedFile) -> bool {
        match system::writers(&opened.file) {
            Writers::Some => true,
            Writers::None => self.has_changed_since(opened),
            Writers::Unknown => idle_time(&self.real_path) < QUIET_PERIOD,
        }
    }

    fn has_changed_since(&self, opened: &OpenedFile) -> bool {
        FileStamp::of(&self.real_path) != Some(FileStamp::from(&opened.metadata))
    }

    pub fn encode(&self, encoding: Encoding, text: &str) -> Result<Vec<u8>, RewriteError> {
        let mut encoded = encoding.encode(text);
        if encoded.is_err() && self.utf8_fallback {
            encoded = Encoding::Utf8.encode(text);
        }
        let bytes = encoded.map_err(|error| self.unsuitable(error))?;

        if bytes.len() as u64 > self.max_bytes {
            let mut diagnostic = ReadError::OverLimit(self.max_bytes).into_diagnostic(&self.path);
            diagnostic.message.insert_str(0, "with the new text, ");
            return Err(diagnostic.into());
        }
        Ok(bytes)
    }

    fn unsuitable(&self, error: EncodingError) -> RewriteError {
        error.into_diagnostic(&self.path).into()
    }

    fn new_record(&self, original: &OpenedFile, live: Decoded, staging: Staging) -> SwapRecord<'a> {
        let device = FileId::of(&original.metadata).device;
        let log_is_elsewhere =
            FileId::of_path(self.intents.dir()).is_ok_and(|log| log.device != device);
        let stage_beside = staging == Staging::BesideTarget || log_is_elsewhere;

        let intent = RewriteIntent {
            path: self.path.clone(),
            max_bytes: self.max_bytes,
            staging_dir: stage_beside.then(|| self.dir_from_root().to_owned()),
            staged_inode: 0,
            encoding: live.encoding,
            correction: Vec::new(),
        };
        self.intents
            .new_record(SwapId::new(&self.key()), intent, live.text)
    }

    /// The directory, relative if possible, so that a project that is moved after a crash recovers.
    fn dir_from_root(&self) -> &Path {
        match self.root().canonicalize() {
            Ok(root) => self.dir().strip_prefix(root).unwrap_or(self.dir()),
            Err(_) => self.dir(),
        }
    }

    /// Puts the edited copy in the live file's place.
    /// Returns `false`, with nothing swapped, if the live file was seen to change.
    fn try_swap(&self, record: &SwapRecord<'_>) -> Result<bool> {
        let live = &self.real_path;
        let staged = record.staged_path();
        system::point("rewrite: about to swap");
        if system::exchange(&staged, live).context("replace", live)? {
            return Ok(true);
        }

        let backup = record.backup_path();
        let stamp = FileStamp::of(live);
        let kind = back_up(live, &backup).context("back up", live)?;
        system::point("rewrite: backed up");

        let is_backup_current = match kind {
            Backup::HardLink => FileId::of_path(live).ok() == FileId::of_path(&backup).ok(),
            Backup::Copy => FileStamp::of(live) == stamp,
        };
        if is_backup_current {
            fs::rename(&staged, live).context("replace", live)?;
        }
        Ok(is_backup_current)
    }

    /// Creates the file. Returns `false` if one appeared meanwhile, or if `staging` did not work.
    fn try_create(&self, bytes: &[u8], staging: Staging) -> Result<bool> {
        let missing_dirs = self.dir().ancestors().position(Path::is_dir).unwrap_or(0);
        dir::create_all(self.dir()).context("create", self.dir())?;

        if let Err(error) = self.write_new(bytes, staging) {
            return match error.kind() {
                ErrorKind::AlreadyExists => Ok(false),
                ErrorKind::CrossesDevices | ErrorKind::NotFound if staging == Staging::InLog => {
                    Ok(false)
                }
                _ => Err(error).context("create", &self.real_path),
            };
        }

        for dir in self.dir().ancestors().take(missing_dirs + 1) {
            files::sync_dir(dir).context("sync", dir)?;
        }
        system::point("rewrite: created");
        Ok(true)
    }

    fn write_new(&self, bytes: &[u8], staging: Staging) -> io::Result<()> {
        let temp_dir = match staging {
            Staging::InLog => self.intents.dir(),
            Staging::BesideTarget => self.dir(),
        };
        let temp_name = format!(".fbatch-{}.first", self.key());

        let staged = AtomicWrite::new(&self.real_path)
            .temp_dir(temp_dir)
            .temp_name(&temp_name)
            .no_clobber()
            .durability(Durability::Content)
            .stage(|writer| writer.write_all(bytes))?;
        system::point("rewrite: about to create");
        staged.commit()?;
        Ok(())
    }
}

/// Writes the intent and then the edited copy.
///
/// The copy stays empty until its intent is durable, so an empty stray file is never the user's.
fn stage(record: &mut SwapRecord<'_>, original: &OpenedFile, bytes: &[u8]) -> Result<File> {
    let path = record.staged_path();
    let mut file =
        permissions::create_new(&path, &permissions::private_file()).context("create", &path)?;
    record.intent.staged_inode = FileId::of_file(&file).context("inspect", &path)?.inode;
    record.save()?;

    file.write_all(bytes).context("write", &path)?;
    permissions::copy_attributes(&original.file, &original.metadata, &file)
        .context("set the mode of", &path)?;
    file.sync_all().context("write", &path)?;
    system::point("rewrite: staged");
    Ok(file)
}

/// How the live file is kept where the filesystem has no exchange.
enum Backup {
    /// This also receives whatever open writers go on to write.
    HardLink,
    /// The last resort, which has only what they have written so far.
    Copy,
}

fn back_up(live: &Path, backup: &Path) -> io::Result<Backup> {
    match fs::hard_link(live, backup) {
        Ok(()) => Ok(Backup::HardLink),
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::CrossesDevices
            ) =>
        {
            Err(error)
        }
        Err(_) => fs::copy(live, backup).map(|_| Backup::Copy),
    }
}

fn append_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().append(true).open(path)?;
    file.write_all(bytes)?;
    file.sync_data()
}

/// The time since a file was last written. A file that is gone has been idle for ever.
pub fn idle_time(path: &Path) -> Duration {
    match fs::metadata(path).and_then(|metadata| metadata.modified()) {
        Ok(modified) => modified.elapsed().unwrap_or_else(|ahead| ahead.duration()),
        Err(_) => Duration::MAX,
    }
}

/// Like `canonicalize`, but the end of the path, or of a link in it, need not exist.
fn resolve(path: &Path, max_links: usize) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let error = match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound && max_links > 0 => error,
        result => return result,
    };
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(error);
    };

    let parent = resolve(parent, max_links)?;
    match fs::read_link(parent.join(name)) {
        Ok(link) => resolve(&parent.join(link), max_links - 1),
        Err(_) => Ok(parent.join(name)),
    }
}
