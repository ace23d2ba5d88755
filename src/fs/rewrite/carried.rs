//! Watches over lines that were merged back into a file that had been readable without them.
//!
//! That happens where a lease could not cover the race: after a crash, with a slow writer, or on a
//! system without leases. An editor that read the file meanwhile drops the lines when it saves.
//! Text alone cannot tell that from a deletion, so time decides. Lines that vanish at once are put
//! back. Those that vanish later stay deleted, and are kept in a conflict copy. So are those
//! that a similar line has replaced, unless that is clearly a correction (`line_edits`).

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::intent_log::{IntentLog, SwapId};
use super::line_edits;
use super::merge::{self, line_content};
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::dir;

/// Nobody sees a line come back and deletes it on purpose within this time.
const RESTORE_PERIOD: Duration = Duration::from_secs(2);
/// How long an editor is expected to keep a buffer without reading the file again.
const WATCH_PERIOD: Duration = Duration::from_secs(24 * 3600);
/// Beside the intent log, so that an idle log stays empty.
const DIR: &str = "carried";
/// With more pairs of a missing and a new line than this, none is compared.
const MAX_COMPARISONS: usize = 2500;

/// What the saves since a merge have done to its lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineChange {
    Kept,
    /// Each missing line is there in a corrected form.
    Corrected,
    /// Some are missing, and no new line looks like an edit of one.
    Deleted,
    /// Some are missing, and may have been edited.
    Unclear,
}

/// The lines of one save that were merged back.
#[derive(Serialize, Deserialize)]
pub struct CarriedLines {
    #[serde(skip)]
    file: PathBuf,
    /// The file that they belong in, relative to the root.
    pub path: String,
    pub max_bytes: u64,
    /// The save that had them.
    pub text: String,
    /// Those that fbatch has not removed since.
    lines: HashSet<String>,
    carried_at: SystemTime,
}

impl CarriedLines {
    /// Starts to watch these `lines` of the save `text`, in the target with this key.
    pub fn watch(
        log: &IntentLog,
        key: &str,
        path: &str,
        max_bytes: u64,
        text: &str,
        lines: HashSet<String>,
    ) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }

        let dir = log.dir().with_file_name(DIR);
        dir::create_private(&dir)?;
        let carried = Self {
            file: dir.join(SwapId::new(key).file_name("json")),
            path: path.to_owned(),
            max_bytes,
            text: text.to_owned(),
            lines,
            carried_at: SystemTime::now(),
        };
        carried.save()
    }

    /// The files of all records, oldest first.
    pub fn list(log: &IntentLog) -> Result<Vec<PathBuf>> {
        let entries = dir::list(&log.dir().with_file_name(DIR))?;
        let mut files: Vec<PathBuf> = entries.iter().map(fs::DirEntry::path).collect();
        files.retain(|file| file.extension().is_some_and(|ending| ending == "json"));
        files.sort();
        Ok(files)
    }

    /// Returns `None` if the record is gone. A damaged one is deleted: its lines are in their file.
    pub fn load(file: &Path) -> Result<Option<Self>> {
        let Some(bytes) = fs::read(file).if_found().context("read", file)? else {
            return Ok(None);
        };
        let Some(carried) = serde_json::from_slice::<Self>(&bytes).log_debug() else {
            dir::remove_file(file)?;
            return Ok(None);
        };
        Ok(Some(Self {
            file: file.to_owned(),
            ..carried
        }))
    }

    /// Stops watching the lines that an edit of fbatch's own takes out of `path`.
    pub fn forget_removed(log: &IntentLog, path: &str, old: &str, new: &str) -> Result<()> {
        for file in Self::list(log)? {
            let Some(mut carried) = Self::load(&file)?.filter(|found| found.path == path) else {
                continue;
            };

            let old = line_set(old);
            let new = line_set(new);
            let count = carried.lines.len();
            carried
                .lines
                .retain(|line| !old.contains(line.as_str()) || new.contains(line.as_str()));
            if carried.lines.is_empty() {
                carried.discard()?;
            } else if carried.lines.len() < count {
                carried.save()?;
            }
        }
        Ok(())
    }

    pub fn change_in(&self, live: &str) -> LineChange {
        let live = line_set(live);
        let missing = self.missing_from(&live);
        if missing.is_empty() {
            return LineChange::Kept;
        }

        let known = line_set(&self.text);
        let typed: Vec<&str> = live.difference(&known).copied().collect();
        if missing.len().saturating_mul(typed.len()) > MAX_COMPARISONS {
            return LineChange::Unclear;
        }

        let is_corrected = |old: &&str| typed.iter().any(|new| line_edits::is_correction(old, new));
        if missing.iter().all(is_corrected) {
            return LineChange::Corrected;
        }

        // An edit replaces one line with one. More similar lines are a series, as from a script.
        let similar = typed
            .iter()
            .filter(|new| missing.iter().any(|old| line_edits::is_similar(old, new)));
        if (1..=missing.len()).contains(&similar.count()) || missing.iter().any(is_corrected) {
            LineChange::Unclear
        } else {
            LineChange::Deleted
        }
    }

    fn missing_from(&self, live: &HashSet<&str>) -> HashSet<&str> {
        let lines = self.lines.iter().map(String::as_str);
        lines.filter(|line| !live.contains(line)).collect()
    }

    /// `live` with the deleted lines in their places, or `None` if those places are gone or the
    /// lines may have been edited.
    pub fn restored_in(&self, live: &str) -> Option<String> {
        if !matches!(self.change_in(live), LineChange::Kept | LineChange::Deleted) {
            return None;
        }
        let missing = self.missing_from(&line_set(live));

        let mut without = String::new();
        let mut is_dropped = false;
        for line in self.text.split_inclusive('\n') {
            // A blank line goes with the line above it.
            if !line_content(line).is_empty() {
                is_dropped = missing.contains(line_content(line));
            }
            if !is_dropped {
                without.push_str(line);
            }
        }
        merge::three_way(&without, &self.text, live)
    }

    /// Whether a save at `time` came too soon to be a deliberate deletion.
    pub fn is_recent_at(&self, time: SystemTime) -> bool {
        self.age_at(time) < RESTORE_PERIOD
    }

    pub fn has_expired(&self) -> bool {
        self.age_at(SystemTime::now()) >= WATCH_PERIOD
    }

    /// Notes that the lines are being put back, which the next save may undo in turn.
    pub fn renew(&mut self) -> Result<()> {
        self.carried_at = SystemTime::now();
        self.save()
    }

    pub fn discard(&self) -> Result<()> {
        dir::remove_file(&self.file)
    }

    fn age_at(&self, time: SystemTime) -> Duration {
        time.duration_since(self.carried_at)
            .unwrap_or_else(|earlier| earlier.duration())
    }

    fn save(&self) -> Result<()> {
        AtomicWrite::new(&self.file)
            .private()
            .durability(Durability::Content)
            .write_with(|writer| Ok(serde_json::to_writer(writer, self)?))
            .context("write", &self.file)?;
        Ok(())
    }
}

/// The lines that `theirs` adds to `base`, and that `merged` has kept.
pub fn added_lines(base: &str, theirs: &str, merged: &str) -> HashSet<String> {
    let base = line_set(base);
    line_set(theirs)
        .intersection(&line_set(merged))
        .filter(|line| !base.contains(*line))
        .map(|line| (*line).to_owned())
        .collect()
}

fn line_set(text: &str) -> HashSet<&str> {
    text.lines()
        .map(line_content)
        .filter(|line| !line.is_empty())
        .collect()
}
