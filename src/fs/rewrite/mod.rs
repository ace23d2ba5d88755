//! The one way to rewrite a file that a person may be saving. No version of it is dropped unread.
//!
//! The edited copy is exchanged with the live file (`swap`), so that whatever the person wrote meanwhile is in the
//! displaced file. That is read once its writers have left, and any difference is carried to the live file (`carry`,
//! `merge`). An intent on disk (`journal`) lets a later look, or another process after a crash, do the same.

mod conflict;
mod intent_log;
mod late_writes;
mod merge;
mod swap;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use self::conflict::{conflict_copies, is_conflict_copy};
use self::intent_log::{IntentLog, SwapId, SwapRecord};
use self::late_writes::LateWriteMerger;
use self::swap::{Replaced, Target};
use super::document::FileStamp;
use crate::base::error::Result;
use crate::sys::files::Writers;

/// How long a displaced file without writers is kept, for an `open` that was in flight during the exchange.
const KEEP: Duration = Duration::from_secs(1);
/// The same, where writers cannot be seen.
const KEEP_BLIND: Duration = Duration::from_secs(30);
/// The time between looks at a displaced file that may have a writer.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Gives the new text, or `None` to leave it. Idempotent: it may be called again, also on its own result.
type Change<'a> = dyn FnMut(&str) -> Result<Option<String>> + 'a;

/// What to do if the file is not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    /// Treat it as empty.
    Create,
    /// Wait a moment, since an editor may be saving, then leave it.
    Skip,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EditOutcome {
    pub changed: bool,
    /// It was absent, and skipped.
    pub missing: bool,
    /// A save that could not be merged was kept here, relative to the root.
    pub conflict: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    /// Conflict copies made by this call, relative to the root.
    pub conflicts: Vec<String>,
    /// When to call again, if displaced files remain.
    pub next_check: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct Rewriter {
    journal: IntentLog,
    /// Displaced files that held nothing new, so that a look before their time is up costs one `stat`.
    quiet: Arc<Mutex<HashMap<SwapId, UnchangedFile>>>,
}

#[derive(Debug)]
struct UnchangedFile {
    displaced: PathBuf,
    stamp: FileStamp,
    writers: Writers,
}

impl UnchangedFile {
    /// How long until the next look, or `None` if it has been kept long enough.
    fn wait(&self, id: &SwapId) -> Option<Duration> {
        match self.writers {
            Writers::None => KEEP.checked_sub(id.age()),
            Writers::Some => Some(CHECK_INTERVAL),
            Writers::Unknown => (id.age().min(late_writes::idle(&self.displaced)) < KEEP_BLIND)
                .then_some(CHECK_INTERVAL),
        }
    }
}

impl Rewriter {
    pub fn new(root: &Path, state: &Path) -> Self {
        Self {
            journal: IntentLog::new(root, state),
            quiet: Arc::default(),
        }
    }

    /// Applies `change` to the file at `path`, relative to the root. Call [`Self::recover`] some time after a change.
    pub fn edit(
        &self,
        path: &str,
        limit: u64,
        missing: IfMissing,
        change: &mut Change<'_>,
    ) -> Result<EditOutcome> {
        self.apply(&Target::new(&self.journal, path, limit)?, missing, change)
    }

    /// As [`Self::edit`], for a file that fbatch makes. It becomes UTF-8 if the encoding in which a person saved it
    /// cannot hold the new text, since a refusal would hold up the night.
    pub fn edit_generated(
        &self,
        path: &str,
        limit: u64,
        change: &mut Change<'_>,
    ) -> Result<EditOutcome> {
        let mut target = Target::new(&self.journal, path, limit)?;
        target.may_recode = true;
        self.apply(&target, IfMissing::Create, change)
    }

    fn apply(
        &self,
        target: &Target<'_>,
        missing: IfMissing,
        change: &mut Change<'_>,
    ) -> Result<EditOutcome> {
        let _lock = self.journal.lock(&target.key())?;
        match target.replace(missing, None, change)? {
            Replaced::Missing => Ok(EditOutcome {
                missing: true,
                ..EditOutcome::default()
            }),
            Replaced::Unchanged => Ok(EditOutcome::default()),
            Replaced::Created => Ok(EditOutcome {
                changed: true,
                ..EditOutcome::default()
            }),
            Replaced::Swapped(swap) => {
                let mut carrier = LateWriteMerger::new(target);
                carrier.follow(*swap, Some(change))?;
                Ok(EditOutcome {
                    changed: true,
                    missing: false,
                    conflict: carrier.conflicts.pop(),
                })
            }
        }
    }

    /// Finishes interrupted rewrites, and carries over what has reached displaced files since.
    pub fn recover(&self) -> Result<Recovery> {
        let ids = self.journal.ids()?;
        self.quiet().retain(|id, _| ids.contains(id));
        let mut recovery = Recovery::default();
        let mut failure = None;
        for id in &ids {
            let unchanged =
                |quiet: &&UnchangedFile| FileStamp::of(&quiet.displaced) == Some(quiet.stamp);
            let known = self
                .quiet()
                .get(id)
                .filter(unchanged)
                .and_then(|quiet| quiet.wait(id));
            match known.map_or_else(
                || self.look(id, &mut recovery.conflicts),
                |wait| Ok(Some(wait)),
            ) {
                Ok(wait) => recovery.next_check = recovery.next_check.into_iter().chain(wait).min(),
                // One file's trouble must not keep words from the others.
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(recovery), Err)
    }

    fn look(&self, id: &SwapId, conflicts: &mut Vec<String>) -> Result<Option<Duration>> {
        let _lock = self.journal.lock(id.key())?;
        self.quiet().remove(id);
        let Some(mut entry) = SwapRecord::load(&self.journal, id, conflicts)? else {
            return Ok(None);
        };
        let displaced = entry.displaced();
        let Some((displaced, stamp)) =
            displaced.and_then(|path| FileStamp::of(&path).map(|stamp| (path, stamp)))
        else {
            return entry.discard().map(|()| None);
        };
        let target = Target::new(&self.journal, &entry.intent.path, entry.intent.limit)?;
        let mut carrier = LateWriteMerger::new(&target);
        let nothing_new = carrier.revisit(&mut entry);
        conflicts.append(&mut carrier.conflicts);
        let Some(writers) = nothing_new? else {
            return Ok(Some(CHECK_INTERVAL));
        };
        let quiet = UnchangedFile {
            displaced,
            stamp,
            writers,
        };
        let wait = quiet.wait(id);
        if wait.is_none() {
            entry.discard()?;
        } else if writers != Writers::Some {
            self.quiet().insert(id.clone(), quiet);
        }
        Ok(wait)
    }

    fn quiet(&self) -> MutexGuard<'_, HashMap<SwapId, UnchangedFile>> {
        self.quiet.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The calls that tests stand between, to play a writer at an exact step or a filesystem without them.
#[cfg(not(test))]
mod system {
    pub use crate::sys::crash::point;
    pub use crate::sys::files::{exchange, writers};
}
#[cfg(test)]
mod system;
#[cfg(test)]
mod tests;
