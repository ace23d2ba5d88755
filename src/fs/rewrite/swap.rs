//! Putting new text in a file's place. The live name always holds a whole version, and the old one is kept.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::intent_log::{Intent, IntentLog, SwapId, SwapRecord};
use super::{Change, IfMissing, late_writes, merge, system};
use crate::base::diagnostic::Diagnostic;
use crate::base::encoding::{self, Decoded, Encoding};
use crate::base::error::{Error, IoContext, Result};
use crate::base::text;
use crate::fs::document::{self, FileStamp, OpenedFile, ReadError};
use crate::sys::files::{self, Writers};

/// How long a save that is under way is waited for.
pub const SAVE_TIMEOUT: Duration = Duration::from_millis(100);
pub const POLL_INTERVAL: Duration = Duration::from_micros(500);
/// Where writers cannot be seen, a file that has stood this long is taken to be whole.
pub const QUIET_PERIOD: Duration = Duration::from_millis(50);
const TRIES: usize = 20;

pub struct Target<'a> {
    pub journal: &'a IntentLog,
    /// As the person knows it, relative to the root.
    pub path: String,
    /// With its links followed.
    real: PathBuf,
    limit: u64,
    pub may_recode: bool,
}

pub enum Replaced {
    Missing,
    Unchanged,
    Created,
    Swapped(Box<Swap>),
}

pub struct Swap {
    pub entry: SwapRecord,
    /// The text that went live.
    pub ours: String,
}

impl<'a> Target<'a> {
    pub fn new(journal: &'a IntentLog, path: &str, limit: u64) -> Result<Self> {
        let named = journal.root.join(path);
        Ok(Self {
            journal,
            path: path.to_owned(),
            real: resolve(&named, 40).context("find", &named)?,
            limit,
            may_recode: false,
        })
    }

    pub fn key(&self) -> String {
        text::digest(&[&self.real.to_string_lossy()])
    }

    fn folder(&self) -> &Path {
        self.real.parent().unwrap_or(&self.real)
    }

    /// Applies `change` to the live file once. The result keeps the file's encoding, unless `encoding` is given.
    pub fn replace(
        &self,
        missing: IfMissing,
        encoding: Option<Encoding>,
        change: &mut Change<'_>,
    ) -> Result<Replaced> {
        let mut beside = false;
        let mut seen = false;
        for tried in 0..TRIES {
            let Some((opened, live)) = self.read(seen || missing == IfMissing::Skip)? else {
                if missing == IfMissing::Skip {
                    return Ok(Replaced::Missing);
                }
                let Some(text) = change("")? else {
                    return Ok(Replaced::Unchanged);
                };
                if self.create(&self.encode(Encoding::Utf8, &text)?, beside)? {
                    return Ok(Replaced::Created);
                }
                beside = true;
                continue;
            };
            seen = true;
            let Some(ours) = change(&live.text)?.filter(|ours| *ours != live.text) else {
                return Ok(Replaced::Unchanged);
            };
            let bytes = self.encode(encoding.unwrap_or(live.encoding), &ours)?;
            let elsewhere = fs::metadata(&self.journal.folder)
                .is_ok_and(|state| state.dev() != opened.metadata.dev());
            let beside_target = (beside || elsewhere).then(|| self.relative_folder());
            let path = self.path.clone();
            let limit = self.limit;
            let intent = Intent {
                path,
                limit,
                beside: beside_target,
                staged: 0,
                encoding: live.encoding,
            };
            let mut entry =
                SwapRecord::new(self.journal, SwapId::new(&self.key()), intent, live.text);
            // Starting again is simpler than merging, but a constant writer must not keep us out.
            let fresh = || {
                tried > 0 || FileStamp::of(&self.real) == Some(FileStamp::from(&opened.metadata))
            };
            let swapped =
                stage(&mut entry, &opened, &bytes).and_then(|()| Ok(fresh() && self.swap(&entry)?));
            if let Ok(true) = swapped {
                files::sync_dir(self.folder()).context("sync", self.folder())?;
                system::point("rewrite: swapped");
                return Ok(Replaced::Swapped(Box::new(Swap { entry, ours })));
            }
            let tidied = entry.discard();
            match swapped {
                // An editor is mid-save, or the journal's folder was deleted.
                Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => {
                    self.journal.prepare()?
                }
                // Two mounts of one filesystem.
                Err(Error::Io { source, .. })
                    if source.kind() == ErrorKind::CrossesDevices && !beside =>
                {
                    beside = true
                }
                other => other.and(tidied)?,
            }
        }
        Err(Error::Refused(format!(
            "{} keeps being replaced by another program; try again when it rests",
            self.path
        )))
    }

    /// Adds what `lines` gives to the end of the live file, in one write. `false` if there is no such file.
    pub fn append(&self, lines: impl FnOnce(&str) -> String) -> Result<bool> {
        let Some((_, live)) = self.read(true)? else {
            return Ok(false);
        };
        let lines = lines(&live.text);
        let bytes = live
            .encoding
            .encode_part(&format!("{}{lines}", merge::joint(&live.text, &lines)));
        let bytes = bytes.map_err(|refusal| refused(&refusal.into_diagnostic(&self.path)))?;
        let write = |mut file: File| file.write_all(&bytes).and_then(|()| file.sync_data());
        File::options()
            .append(true)
            .open(&self.real)
            .and_then(write)
            .context("append to", &self.real)?;
        system::point("rewrite: appended");
        Ok(true)
    }

    /// Reads the live file, giving a save that is visibly under way a moment to end.
    fn read(&self, expected: bool) -> Result<Option<(OpenedFile, Decoded)>> {
        let deadline = Instant::now() + SAVE_TIMEOUT;
        loop {
            let late = Instant::now() >= deadline;
            match document::open(&self.real, self.limit) {
                Err(ReadError::Io(error)) => return Err(error).context("read", &self.real),
                Err(fault) => return Err(refused(&fault.into_diagnostic(&self.path))),
                Ok(None) if late || !expected => return Ok(None),
                Ok(None) => {}
                Ok(Some(opened)) => {
                    let decoded = encoding::decode(&opened.bytes);
                    let whole = decoded
                        .as_ref()
                        .is_ok_and(|decoded| decoded.text.ends_with('\n'));
                    if late || whole || !self.is_being_written(&opened) {
                        let decoded = decoded
                            .map_err(|refusal| refused(&refusal.into_diagnostic(&self.path)))?;
                        return Ok(Some((opened, decoded)));
                    }
                }
            }
            sleep(POLL_INTERVAL);
        }
    }

    fn is_being_written(&self, opened: &OpenedFile) -> bool {
        match system::writers(&opened.file) {
            Writers::Some => true,
            Writers::None => FileStamp::of(&self.real) != Some(FileStamp::from(&opened.metadata)),
            Writers::Unknown => late_writes::idle(&self.real) < QUIET_PERIOD,
        }
    }

    fn encode(&self, encoding: Encoding, text: &str) -> Result<Vec<u8>> {
        let recode = |refusal| {
            if self.may_recode {
                Encoding::Utf8.encode(text)
            } else {
                Err(refusal)
            }
        };
        let bytes = encoding
            .encode(text)
            .or_else(recode)
            .map_err(|refusal| refused(&refusal.into_diagnostic(&self.path)))?;
        if bytes.len() as u64 > self.limit {
            let mut problem = ReadError::OverLimit(self.limit).into_diagnostic(&self.path);
            problem.message.insert_str(0, "with the new text, ");
            return Err(refused(&problem));
        }
        Ok(bytes)
    }

    /// Relative if it can be, so that a project that is moved after a crash still recovers.
    fn relative_folder(&self) -> PathBuf {
        let inside = self
            .journal
            .root
            .canonicalize()
            .ok()
            .and_then(|root| self.folder().strip_prefix(root).ok());
        inside.unwrap_or(self.folder()).to_owned()
    }

    /// `false` if the file was seen to change, and nothing was done.
    fn swap(&self, entry: &SwapRecord) -> Result<bool> {
        let staged = entry.staged();
        let backup = entry.backup();
        system::point("rewrite: about to swap");
        if system::exchange(&staged, &self.real).context("replace", &self.real)? {
            return Ok(true);
        }
        // A link keeps what open writers go on to write; a copy, the last resort, only what they have written.
        let before = FileStamp::of(&self.real);
        let linked = match fs::hard_link(&self.real, &backup) {
            Err(error)
                if !matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::CrossesDevices
                ) =>
            {
                fs::copy(&self.real, &backup).map(|_| false)
            }
            linked => linked.map(|()| true),
        };
        let linked = linked.context("back up", &self.real)?;
        system::point("rewrite: backed up");
        let inode = |path: &Path| fs::metadata(path).map(|metadata| metadata.ino()).ok();
        if if linked {
            inode(&self.real) != inode(&backup)
        } else {
            FileStamp::of(&self.real) != before
        } {
            return Ok(false);
        }
        fs::rename(&staged, &self.real)
            .context("replace", &self.real)
            .map(|()| true)
    }

    /// `false` if a file appeared meanwhile, or if it must be tried again from `beside` the target.
    fn create(&self, bytes: &[u8], beside: bool) -> Result<bool> {
        let existing = self
            .folder()
            .ancestors()
            .position(Path::is_dir)
            .unwrap_or(0);
        fs::create_dir_all(self.folder()).context("create", self.folder())?;
        // One name for each target, under its lock, so that what a crash leaves is reused.
        let folder = if beside {
            self.folder()
        } else {
            &self.journal.folder
        };
        let name = format!(".fbatch-{}.first", self.key());
        let _ = fs::remove_file(folder.join(&name));
        let write = || {
            let mut builder = tempfile::Builder::new();
            builder
                .prefix(&name)
                .rand_bytes(0)
                .permissions(Permissions::from_mode(0o666));
            let mut file = builder.tempfile_in(folder)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            system::point("rewrite: about to create");
            file.into_temp_path()
                .persist_noclobber(&self.real)
                .map_err(io::Error::from)
        };
        match write() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            Err(error)
                if !beside
                    && matches!(
                        error.kind(),
                        ErrorKind::CrossesDevices | ErrorKind::NotFound
                    ) =>
            {
                return Ok(false);
            }
            written => written.context("create", &self.real)?,
        }
        for folder in self.folder().ancestors().take(existing + 1) {
            files::sync_dir(folder).context("sync", folder)?;
        }
        system::point("rewrite: created");
        Ok(true)
    }
}

/// The copy stays empty until its intent is durable, so an empty stray is never the person's.
fn stage(entry: &mut SwapRecord, original: &OpenedFile, bytes: &[u8]) -> Result<()> {
    let path = entry.staged();
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)
        .context("create", &path)?;
    entry.intent.staged = file.metadata().context("inspect", &path)?.ino();
    entry.save()?;
    file.write_all(bytes).context("write", &path)?;
    files::copy_attributes(&original.file, &original.metadata, &file)
        .context("set the mode of", &path)?;
    file.sync_all().context("write", &path)?;
    system::point("rewrite: staged");
    Ok(())
}

fn refused(problem: &Diagnostic) -> Error {
    Error::Refused(problem.to_string())
}

/// Like `canonicalize`, but the end of the path, or of a link in it, need not exist.
fn resolve(path: &Path, links: usize) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == ErrorKind::NotFound && links > 0 => {
            let parent = resolve(parent, links)?;
            match fs::read_link(parent.join(name)) {
                Ok(link) => resolve(&parent.join(link), links - 1),
                Err(_) => Ok(parent.join(name)),
            }
        }
        (result, _) => result,
    }
}
