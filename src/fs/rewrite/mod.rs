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
use self::intent_log::{Entry, Id, Journal};
use self::late_writes::Carrier;
use self::swap::{Replaced, Target};
use super::document::Stamp;
use crate::base::error::Result;
use crate::sys::files::Writers;

/// How long a displaced file without writers is kept, for an `open` that was in flight during the exchange.
const KEEP: Duration = Duration::from_secs(1);
/// The same, where writers cannot be seen.
const KEEP_BLIND: Duration = Duration::from_secs(30);
/// The time between looks at a displaced file that may have a writer.
const LOOK: Duration = Duration::from_millis(250);

/// Gives the new text, or `None` to leave it. Idempotent: it may be called again, also on its own result.
type Change<'a> = dyn FnMut(&str) -> Result<Option<String>> + 'a;

/// What to do if the file is not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    /// Treat it as empty.
    Create,
    /// Wait a moment, since an editor may be saving, then leave it.
    Skip,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edited {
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
    pub look_again: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct Rewriter {
    journal: Journal,
    /// Displaced files that held nothing new, so that a look before their time is up costs one `stat`.
    quiet: Arc<Mutex<HashMap<Id, Quiet>>>,
}

#[derive(Debug)]
struct Quiet {
    displaced: PathBuf,
    stamp: Stamp,
    writers: Writers,
}

impl Quiet {
    /// How long until the next look, or `None` if it has been kept long enough.
    fn wait(&self, id: &Id) -> Option<Duration> {
        match self.writers {
            Writers::None => KEEP.checked_sub(id.age()),
            Writers::Some => Some(LOOK),
            Writers::Unknown => {
                (id.age().min(late_writes::idle(&self.displaced)) < KEEP_BLIND).then_some(LOOK)
            }
        }
    }
}

impl Rewriter {
    pub fn new(root: &Path, state: &Path) -> Self {
        Self {
            journal: Journal::new(root, state),
            quiet: Arc::default(),
        }
    }

    /// Applies `change` to the file at `path`, relative to the root. Call [`Self::recover`] some time after a change.
    pub fn edit(
        &self,
        path: &str,
        limit: u64,
        missing: Missing,
        change: &mut Change<'_>,
    ) -> Result<Edited> {
        self.apply(&Target::new(&self.journal, path, limit)?, missing, change)
    }

    /// As [`Self::edit`], for a file that fbatch makes. It becomes UTF-8 if the encoding in which a person saved it
    /// cannot hold the new text, since a refusal would hold up the night.
    pub fn edit_page(&self, path: &str, limit: u64, change: &mut Change<'_>) -> Result<Edited> {
        let mut target = Target::new(&self.journal, path, limit)?;
        target.may_recode = true;
        self.apply(&target, Missing::Create, change)
    }

    fn apply(
        &self,
        target: &Target<'_>,
        missing: Missing,
        change: &mut Change<'_>,
    ) -> Result<Edited> {
        let _lock = self.journal.lock(&target.key())?;
        match target.replace(missing, None, change)? {
            Replaced::Missing => Ok(Edited {
                missing: true,
                ..Edited::default()
            }),
            Replaced::Unchanged => Ok(Edited::default()),
            Replaced::Created => Ok(Edited {
                changed: true,
                ..Edited::default()
            }),
            Replaced::Swapped(swap) => {
                let mut carrier = Carrier::new(target);
                carrier.follow(*swap, Some(change))?;
                Ok(Edited {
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
        let (mut recovery, mut failure) = (Recovery::default(), None);
        for id in &ids {
            let unchanged = |quiet: &&Quiet| Stamp::of(&quiet.displaced) == Some(quiet.stamp);
            let known = self
                .quiet()
                .get(id)
                .filter(unchanged)
                .and_then(|quiet| quiet.wait(id));
            match known.map_or_else(
                || self.look(id, &mut recovery.conflicts),
                |wait| Ok(Some(wait)),
            ) {
                Ok(wait) => recovery.look_again = recovery.look_again.into_iter().chain(wait).min(),
                // One file's trouble must not keep words from the others.
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(recovery), Err)
    }

    fn look(&self, id: &Id, conflicts: &mut Vec<String>) -> Result<Option<Duration>> {
        let _lock = self.journal.lock(id.key())?;
        self.quiet().remove(id);
        let Some(mut entry) = Entry::load(&self.journal, id, conflicts)? else {
            return Ok(None);
        };
        let displaced = entry.displaced();
        let Some((displaced, stamp)) =
            displaced.and_then(|path| Stamp::of(&path).map(|stamp| (path, stamp)))
        else {
            return entry.discard().map(|()| None);
        };
        let target = Target::new(&self.journal, &entry.intent.path, entry.intent.limit)?;
        let mut carrier = Carrier::new(&target);
        let nothing_new = carrier.revisit(&mut entry);
        conflicts.append(&mut carrier.conflicts);
        let Some(writers) = nothing_new? else {
            return Ok(Some(LOOK));
        };
        let quiet = Quiet {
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

    fn quiet(&self) -> MutexGuard<'_, HashMap<Id, Quiet>> {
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
