//! Edits a file that the user may be saving at the same moment, without losing what they wrote.
//!
//! 1. An intent is recorded on disk (`intent_log`), so that a later check, or another process after
//!    a crash, can finish the edit.
//! 2. The edited copy is atomically exchanged with the live file (`swap`). Whatever the user wrote
//!    meanwhile, or still writes through an open descriptor, is then in the *displaced* file.
//! 3. The displaced file is read once its writers are done, and any such *late write* is merged
//!    into the live file (`late_writes`, `merge`). Until then a lease makes other programs wait, so
//!    that none reads the file without it (`lease`).
//! 4. Where one may have done so, the merged lines are watched over (`carried`).
//! 5. What cannot be merged is kept beside the file as a conflict copy (`conflict`).

mod carried;
mod conflict;
mod error;
mod intent_log;
mod late_writes;
mod lease;
mod line_edits;
mod merge;
mod swap;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use self::carried::CarriedLines;
pub use self::conflict::is_conflict_copy;
use self::intent_log::{IntentLog, SwapId};
use self::late_writes::{LateWriteMerger, Recheck};
use self::swap::{Replaced, Target};
use super::stamp::FileStamp;
use crate::base::error::Result;
use crate::sys::files::Writers;

/// How long a displaced file with no writer is kept, for an `open` that raced with the exchange.
const RETENTION: Duration = Duration::from_secs(1);
/// How long a displaced file is kept where the system cannot say whether it has writers.
const RETENTION_IF_WRITERS_UNKNOWN: Duration = Duration::from_secs(30);
/// The time between checks of a displaced file that may have a writer.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Computes a file's new text from its current text, or returns `None` to keep it.
///
/// It must be idempotent: it may be called again, even on its own result.
type Change<'a> = dyn FnMut(&str) -> Result<Option<String>> + 'a;

/// What an edit does if the file does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    /// Treat it as empty.
    Create,
    /// Wait a moment, since an editor may be saving it, and then give up.
    Skip,
}

/// What an edit did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EditOutcome {
    pub changed: bool,
    /// The file did not exist, and was skipped.
    pub missing: bool,
    /// The conflict copy of a save that could not be merged, relative to the root.
    pub conflict: Option<String>,
}

/// What a call of [`Rewriter::recover`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    /// The conflict copies that it made, relative to the root.
    pub conflicts: Vec<String>,
    /// When to call it again, if displaced files remain.
    pub next_check: Option<Duration>,
}

/// Edits the user's files in one project. Any number of threads and processes may do so at once.
#[derive(Clone, Debug)]
pub struct Rewriter {
    intents: IntentLog,
    /// Displaced files that held nothing new, so that checking one again costs only a `stat`.
    unchanged: Arc<Mutex<HashMap<SwapId, UnchangedFile>>>,
}

impl Rewriter {
    pub fn new(root: &Path, state_dir: &Path) -> Self {
        Self {
            intents: IntentLog::new(root, state_dir),
            unchanged: Arc::default(),
        }
    }

    /// Applies `change` to the file at `path`, which is relative to the root.
    ///
    /// Call [`Self::recover`] some time after an edit that changed the file.
    pub fn edit(
        &self,
        path: &str,
        max_bytes: u64,
        if_missing: IfMissing,
        change: &mut Change<'_>,
    ) -> Result<EditOutcome> {
        let target = Target::new(&self.intents, path, max_bytes)?;
        self.apply(&target, if_missing, change)
    }

    /// Like [`Self::edit`], for a file that fbatch generates.
    ///
    /// If the user saved it in an encoding that cannot hold the new text, it becomes UTF-8, since
    /// an error would hold up the whole run.
    pub fn edit_generated(
        &self,
        path: &str,
        max_bytes: u64,
        change: &mut Change<'_>,
    ) -> Result<EditOutcome> {
        let target = Target::new(&self.intents, path, max_bytes)?.with_utf8_fallback();
        self.apply(&target, IfMissing::Create, change)
    }

    fn apply(
        &self,
        target: &Target<'_>,
        if_missing: IfMissing,
        change: &mut Change<'_>,
    ) -> Result<EditOutcome> {
        let _lock = self.intents.lock(&target.key())?;

        let change = &mut |old: &str| {
            let new = change(old)?;
            if let Some(new) = &new {
                CarriedLines::forget_removed(&self.intents, target.path(), old, new)?;
            }
            Ok(new)
        };

        let mut outcome = EditOutcome::default();
        match target.replace(if_missing, None, |text| Ok(change(text)?))? {
            Replaced::Missing => outcome.missing = true,
            Replaced::Unchanged => {}
            Replaced::Created => outcome.changed = true,
            Replaced::Swapped(swap) => {
                let mut conflicts = Vec::new();
                LateWriteMerger::new(target, &mut conflicts).after_swap(*swap, Some(change))?;
                outcome.changed = true;
                outcome.conflict = conflicts.pop();
            }
        }
        Ok(outcome)
    }

    /// Finishes interrupted edits, and merges what has reached the displaced files since.
    pub fn recover(&self) -> Result<Recovery> {
        let ids = self.intents.ids()?;
        self.unchanged().retain(|id, _| ids.contains(id));

        let mut conflicts = Vec::new();
        let mut delays = Vec::new();
        let mut first_error = None;
        let mut results: Vec<_> = ids
            .iter()
            .map(|id| self.check(id, &mut conflicts))
            .collect();
        for file in CarriedLines::list(&self.intents)? {
            results.push(self.check_carried(&file, &mut conflicts));
        }
        for result in results {
            match result {
                Ok(delay) => delays.extend(delay),
                // An error in one file must not keep the user's text from the others.
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }

        match first_error {
            Some(error) => Err(error),
            None => Ok(Recovery {
                conflicts,
                next_check: delays.into_iter().min(),
            }),
        }
    }

    /// Checks one swap for late writes. Returns when to check again, or `None` if it is finished.
    fn check(&self, id: &SwapId, conflicts: &mut Vec<String>) -> Result<Option<Duration>> {
        if let Some(delay) = self.delay_if_still_unchanged(id) {
            return Ok(Some(delay));
        }

        let _lock = self.intents.lock(id.key())?;
        self.unchanged().remove(id);
        let Some(mut record) = self.intents.load(id)? else {
            conflicts.extend(self.intents.salvage(id)?);
            return Ok(None);
        };
        let displaced = record.displaced_path();
        let stamp = displaced.as_deref().and_then(FileStamp::of);
        let (Some(displaced), Some(stamp)) = (displaced, stamp) else {
            record.discard()?;
            return Ok(None);
        };

        let target = Target::new(&self.intents, &record.intent.path, record.intent.max_bytes)?;
        let writers = match LateWriteMerger::new(&target, conflicts).recheck(&mut record)? {
            Recheck::Changed => return Ok(Some(CHECK_INTERVAL)),
            Recheck::Unchanged(writers) => writers,
        };

        let file = UnchangedFile {
            displaced,
            stamp,
            writers,
        };
        let delay = file.next_check(id);
        if delay.is_none() {
            record.discard()?;
        } else if writers != Writers::Some {
            self.unchanged().insert(id.clone(), file);
        }
        Ok(delay)
    }

    /// Checks that no save has dropped some carried lines. Returns when to check again, if soon.
    fn check_carried(&self, file: &Path, conflicts: &mut Vec<String>) -> Result<Option<Duration>> {
        let Some(found) = CarriedLines::load(file)? else {
            return Ok(None);
        };
        let target = Target::new(&self.intents, &found.path, found.max_bytes)?;
        let _lock = self.intents.lock(&target.key())?;
        // An edit may have changed the record before the lock was free.
        let Some(mut carried) = CarriedLines::load(file)? else {
            return Ok(None);
        };

        let mut merger = LateWriteMerger::new(&target, conflicts);
        if carried.has_expired() || !merger.check_carried(&mut carried, self.intents.dir())? {
            carried.discard()?;
            return Ok(None);
        }
        Ok(carried
            .is_recent_at(SystemTime::now())
            .then_some(CHECK_INTERVAL))
    }

    fn delay_if_still_unchanged(&self, id: &SwapId) -> Option<Duration> {
        let unchanged = self.unchanged();
        let file = unchanged.get(id)?;
        if FileStamp::of(&file.displaced) != Some(file.stamp) {
            return None;
        }
        file.next_check(id)
    }

    fn unchanged(&self) -> MutexGuard<'_, HashMap<SwapId, UnchangedFile>> {
        self.unchanged
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// A displaced file in which the last check found nothing new.
#[derive(Debug)]
struct UnchangedFile {
    displaced: PathBuf,
    stamp: FileStamp,
    writers: Writers,
}

impl UnchangedFile {
    /// The time until its next check, or `None` if it has been kept long enough.
    fn next_check(&self, id: &SwapId) -> Option<Duration> {
        match self.writers {
            Writers::None => RETENTION.checked_sub(id.age()),
            Writers::Some => Some(CHECK_INTERVAL),
            Writers::Unknown => {
                let idle_time = id.age().min(swap::idle_time(&self.displaced));
                (idle_time < RETENTION_IF_WRITERS_UNKNOWN).then_some(CHECK_INTERVAL)
            }
        }
    }
}

/// The calls that tests intercept, to write at an exact step or to imitate a network filesystem.
#[cfg(not(test))]
mod system {
    pub use crate::sys::crash::point;
    pub use crate::sys::files::{exchange, take_write_lease, writers};
}

#[cfg(test)]
use self::tests::system;

#[cfg(test)]
mod tests;
