//! Merges late writes, which reached a displaced file, into the live one.
//!
//! "Ours" is the text that a swap put live, and "theirs" is what its displaced file holds. A
//! record's base advances only after their text is in the live file or in a conflict copy.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::carried::{CarriedLines, LineChange};
use super::error::RewriteError;
use super::intent_log::SwapRecord;
use super::lease::Lease;
use super::swap::{self, POLL_INTERVAL, QUIET_PERIOD, Replaced, SAVE_TIMEOUT, Swap, Target};
use super::{Change, IfMissing, conflict, merge, system};
use crate::base::encoding::{self, Decoded};
use crate::base::error::{IoContext, Result};
use crate::base::{poll, text};
use crate::fs::document::{self, ReadError};
use crate::sys::files::{self, Writers};

/// A save whose writer may still be there counts as complete once it has been idle this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(2);
/// A swap keeps appended lines in order, but can itself be raced. After this many swaps, such lines
/// are appended to the live file instead.
const MAX_ORDERED_SWAPS: usize = 4;
/// Whatever remains after this many swaps waits for a later check.
const MAX_SWAPS: usize = 16;

/// What a displaced file holds beyond its record's base.
enum LateWrite {
    Nothing(Writers),
    /// Part of a save or of a line.
    Incomplete,
    Text(Decoded),
    /// Something that cannot be merged as text, in the file at this path.
    Unreadable(PathBuf),
}

/// What [`LateWriteMerger::recheck`] found in a displaced file.
pub enum Recheck {
    /// Nothing new. Its writers show whether that may still change.
    Unchanged(Writers),
    Changed,
}

/// Merges the late writes to one target.
pub struct LateWriteMerger<'a> {
    target: &'a Target<'a>,
    /// Receives the paths of new conflict copies.
    conflicts: &'a mut Vec<String>,
}

impl<'a> LateWriteMerger<'a> {
    pub fn new(target: &'a Target<'a>, conflicts: &'a mut Vec<String>) -> Self {
        Self { target, conflicts }
    }

    /// Merges the writes that raced with `swap`, and then those that race with that merge.
    ///
    /// `change` is the edit that led to the swap. If it fails on their text, their text is put
    /// back unedited, and its error is returned.
    pub fn after_swap(
        &mut self,
        mut swap: Swap<'a>,
        mut change: Option<&mut Change<'_>>,
    ) -> Result<()> {
        let mut first_save = None;
        let mut change_result = Ok(());

        for swaps in 0..MAX_SWAPS {
            let Swap {
                mut record,
                ours,
                mut lease,
            } = swap;
            let late_write = wait_for_late_write(&record, SAVE_TIMEOUT)?;
            if lease.is_some() {
                lease.take_if(|_| !matches!(late_write, LateWrite::Text(_)));
                self.target.sync_dir()?;
            }

            let theirs = match late_write {
                LateWrite::Nothing(_) | LateWrite::Incomplete => break,
                LateWrite::Unreadable(path) => {
                    self.abandon(&record, &path)?;
                    break;
                }
                LateWrite::Text(theirs) => theirs,
            };

            if swaps >= MAX_ORDERED_SWAPS
                && lease.is_none()
                && let Some(tail) = merge::appended_text(&record.base, &theirs.text)
            {
                let appended = self.target.append(|_| tail);
                self.finish_append(&mut record, theirs, appended)?;
                break;
            }

            // `wanted` is what would have gone live if the edit had read their text.
            let first_save: &str = first_save.get_or_insert_with(|| theirs.text.clone());
            let wanted = match change.take().map(|change| change(&theirs.text)) {
                Some(Ok(Some(changed))) => Some(changed),
                Some(Ok(None)) => Some(theirs.text.clone()),
                Some(Err(error)) => {
                    change_result = Err(error);
                    Some(theirs.text.clone())
                }
                None => merge_racing_saves(first_save, &record.base, &ours, &theirs.text),
            };

            if let Some(lease) = lease.filter(Lease::is_valid)
                && let Some(wanted) = &wanted
                && let Ok(bytes) = self.target.encode(theirs.encoding, wanted)
            {
                record.intent.correction = vec![text::digest(&[&ours]), text::digest(&[wanted])];
                record.save()?;
                lease
                    .overwrite(&bytes)
                    .context("write", Path::new(self.target.path()))?;
                system::point("rewrite: corrected");
                advance_base(&mut record, theirs)?;
                break;
            }

            let merge_into =
                |live: &str| merge_racing_saves(first_save, &ours, wanted.as_deref()?, live);
            match self.merge_into_live(&mut record, theirs, merge_into)? {
                Some(next) => swap = next,
                None => break,
            }
        }
        change_result
    }

    /// Checks the displaced file of an earlier swap, and merges anything new in it.
    pub fn recheck(&mut self, record: &mut SwapRecord<'_>) -> Result<Recheck> {
        match find_late_write(record)? {
            LateWrite::Nothing(writers) => return Ok(Recheck::Unchanged(writers)),
            LateWrite::Incomplete => {}
            LateWrite::Unreadable(path) => self.abandon(record, &path)?,
            LateWrite::Text(theirs) => self.merge_again(record, theirs)?,
        }
        Ok(Recheck::Changed)
    }

    /// Merges their text, some or all of which a process that crashed may have merged already.
    fn merge_again(&mut self, record: &mut SwapRecord<'_>, theirs: Decoded) -> Result<()> {
        // A power cut may have torn a correction, and a merge cannot mend that.
        let correction = &record.intent.correction;
        if !correction.is_empty() {
            let live = self.target.text()?.unwrap_or_default();
            if !correction.contains(&text::digest(&[&live])) {
                self.keep_displaced(record)?;
            }
        }

        if let Some(tail) = merge::appended_text(&record.base, &theirs.text) {
            let appended = self
                .target
                .append(|live| merge::skip_merged_lines(&record.base, tail, live));
            return self.finish_append(record, theirs, appended);
        }

        let base = record.base.clone();
        let their_text = theirs.text.clone();
        let merge_into = |live: &str| merge_unless_included(&base, &their_text, live);
        match self.merge_into_live(record, theirs, merge_into)? {
            Some(swap) => self.after_swap(swap, None),
            None => Ok(()),
        }
    }

    /// Deals with carried lines that a save has dropped. Returns whether they are still watched.
    pub fn check_carried(&mut self, carried: &mut CarriedLines, log_dir: &Path) -> Result<bool> {
        let root = self.target.root();
        let Some(live) = self.target.text()? else {
            return Ok(true);
        };
        match carried.change_in(&live) {
            LineChange::Kept => return Ok(true),
            LineChange::Corrected => return Ok(false),
            LineChange::Deleted | LineChange::Unclear => {}
        }

        let saved_at = SystemTime::now().checked_sub(swap::idle_time(&root.join(&carried.path)));
        if saved_at.is_some_and(|time| carried.is_recent_at(time)) {
            let replaced = self.target.replace(IfMissing::Skip, None, |live| {
                let restored = carried.restored_in(live);
                restored.map(Some).ok_or(RewriteError::MergeConflict)
            });
            match replaced {
                Ok(replaced) => {
                    if let Replaced::Swapped(swap) = replaced {
                        self.after_swap(*swap, None)?;
                    }
                    carried.renew()?;
                    return Ok(true);
                }
                Err(RewriteError::Other(error)) => return Err(error),
                Err(_) => {}
            }
        }

        let copy = conflict::keep_text(root, &carried.path, &carried.text, log_dir)?;
        self.conflicts.push(copy);
        Ok(false)
    }

    fn finish_append(
        &mut self,
        record: &mut SwapRecord<'_>,
        theirs: Decoded,
        appended: Result<bool, RewriteError>,
    ) -> Result<()> {
        match appended {
            Ok(true) => self
                .target
                .watch_carried(&record.base, &theirs.text, &theirs.text)?,
            Err(RewriteError::Other(error)) => return Err(error),
            Ok(false) | Err(_) => self.keep_displaced(record)?,
        }
        advance_base(record, theirs)
    }

    /// Replaces the live text with what `merge_into` makes of it, or else keeps a conflict copy.
    /// Returns the swap that this took, if any.
    fn merge_into_live(
        &mut self,
        record: &mut SwapRecord<'_>,
        theirs: Decoded,
        merge_into: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Swap<'a>>> {
        // If the user's save changed the encoding, the live file follows.
        let new_encoding = (theirs.encoding != record.intent.encoding).then_some(theirs.encoding);
        let mut merged = String::new();
        let replaced = self.target.replace(IfMissing::Skip, new_encoding, |live| {
            merged = merge_into(live).ok_or(RewriteError::MergeConflict)?;
            Ok(Some(merged.clone()))
        });
        if let Ok(Replaced::Swapped(_) | Replaced::Unchanged) = replaced {
            self.target
                .watch_carried(&record.base, &theirs.text, &merged)?;
        }

        let next_swap = match replaced {
            Ok(Replaced::Swapped(swap)) => Some(*swap),
            Ok(Replaced::Unchanged | Replaced::Created) => None,
            Err(RewriteError::Other(error)) => return Err(error),
            Ok(Replaced::Missing) | Err(_) => {
                self.keep_displaced(record)?;
                None
            }
        };
        advance_base(record, theirs)?;
        Ok(next_swap)
    }

    /// Keeps a displaced file that is not text as a conflict copy, and ends its swap.
    fn abandon(&mut self, record: &SwapRecord<'_>, displaced: &Path) -> Result<()> {
        self.keep_conflict_copy(displaced)?;
        record.discard()
    }

    fn keep_displaced(&mut self, record: &SwapRecord<'_>) -> Result<()> {
        match record.displaced_path() {
            Some(displaced) => self.keep_conflict_copy(&displaced),
            None => Ok(()),
        }
    }

    fn keep_conflict_copy(&mut self, displaced: &Path) -> Result<()> {
        let copy = conflict::keep_copy(self.target.root(), self.target.path(), displaced)?;
        self.conflicts.push(copy);
        Ok(())
    }
}

/// Records that their text has been dealt with.
fn advance_base(record: &mut SwapRecord<'_>, theirs: Decoded) -> Result<()> {
    record.base = theirs.text;
    record.intent.encoding = theirs.encoding;
    record.intent.correction.clear();
    record.save()
}

/// Merges two versions, of which the later may be a second save from the same editor.
///
/// Such a save repeats the lines of `first_save`, and they must not be doubled. A second append of
/// equal lines only seems to repeat them, and they must be kept.
fn merge_racing_saves(first_save: &str, base: &str, earlier: &str, later: &str) -> Option<String> {
    let is_append = merge::appended_text(base, later).is_some() && !later.starts_with(first_save);
    if is_append {
        merge::three_way(base, earlier, later)
    } else {
        merge_unless_included(base, earlier, later)
    }
}

fn merge_unless_included(base: &str, earlier: &str, later: &str) -> Option<String> {
    if merge::includes_changes(base, earlier, later) {
        Some(later.to_owned())
    } else {
        merge::three_way(base, earlier, later)
    }
}

/// Like [`find_late_write`], but first gives the writers until `timeout` to finish.
fn wait_for_late_write(record: &SwapRecord<'_>, timeout: Duration) -> Result<LateWrite> {
    let Some(displaced) = record.displaced_path() else {
        return Ok(LateWrite::Nothing(Writers::None));
    };

    let complete = poll::try_until_some(timeout, POLL_INTERVAL, || -> Result<_> {
        let writers = writers_of(&displaced);
        if writers == Writers::Some {
            return Ok(None);
        }
        match read_late_write(record, &displaced, writers)? {
            LateWrite::Incomplete => Ok(None),
            late_write => Ok(Some(late_write)),
        }
    })?;

    match complete {
        Some(late_write) => Ok(late_write),
        None => find_late_write(record),
    }
}

/// Compares a swap's displaced file with its base.
fn find_late_write(record: &SwapRecord<'_>) -> Result<LateWrite> {
    match record.displaced_path() {
        Some(displaced) => read_late_write(record, &displaced, writers_of(&displaced)),
        None => Ok(LateWrite::Nothing(Writers::None)),
    }
}

fn writers_of(path: &Path) -> Writers {
    // If the file cannot be opened, reading it reports why.
    files::open_nonblocking(path).map_or(Writers::Unknown, |file| system::writers(&file))
}

/// `writers` must be from before the read: only what is read after they have gone is final.
fn read_late_write(
    record: &SwapRecord<'_>,
    displaced: &Path,
    writers: Writers,
) -> Result<LateWrite> {
    let decoded = match document::open(displaced, record.intent.max_bytes) {
        Ok(None) => return Ok(LateWrite::Nothing(Writers::None)),
        Ok(Some(opened)) => encoding::decode(&opened.bytes).ok(),
        Err(ReadError::Io(error)) => return Err(error).context("read", displaced),
        Err(ReadError::NotAFile(_) | ReadError::OverLimit(_)) => None,
    };
    let idle_time = swap::idle_time(displaced);

    if let Some(theirs) = decoded {
        return Ok(classify_text(&record.base, theirs, writers, idle_time));
    }
    let is_final = match writers {
        Writers::None => true,
        Writers::Some => false,
        Writers::Unknown => idle_time >= ABANDONED_AFTER,
    };
    Ok(if is_final {
        LateWrite::Unreadable(displaced.to_owned())
    } else {
        LateWrite::Incomplete
    })
}

/// Decides how much of their text is new and complete.
fn classify_text(
    base: &str,
    mut theirs: Decoded,
    writers: Writers,
    idle_time: Duration,
) -> LateWrite {
    if theirs.text == base {
        return LateWrite::Nothing(writers);
    }

    // Some programs truncate the file, close it, and open it again to write. By then the name leads
    // to the live file, so an empty displaced file is never merged.
    if theirs.text.is_empty() {
        let may_be_saving = writers == Writers::Unknown && idle_time < ABANDONED_AFTER;
        return if may_be_saving {
            LateWrite::Incomplete
        } else {
            LateWrite::Nothing(writers)
        };
    }

    let has_grown = theirs.text.starts_with(base);
    let is_complete = match writers {
        Writers::None => true,
        Writers::Some => !has_grown && idle_time >= ABANDONED_AFTER,
        Writers::Unknown if theirs.text.ends_with('\n') => idle_time >= QUIET_PERIOD,
        Writers::Unknown => idle_time >= ABANDONED_AFTER,
    };
    if is_complete {
        return LateWrite::Text(theirs);
    }

    // The complete lines of an append can be merged while its writer goes on.
    let complete_length = theirs.text.rfind('\n').map_or(0, |newline| newline + 1);
    if has_grown && complete_length > base.len() {
        theirs.text.truncate(complete_length);
        return LateWrite::Text(theirs);
    }
    LateWrite::Incomplete
}
