//! Watches files and directory trees for changes, with the system's events or else by polling.
//!
//! A reported change is only a hint, and may be needless. But no change goes unreported, and
//! nothing else, such as a read or a write to an unrelated file, wakes the caller.

mod events;
mod plan;
#[cfg(test)]
mod tests;
mod watches;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use self::events::EventSink;
use self::plan::WatchPlan;
use self::watches::{PollingReason, Watches};

/// How many plans one call makes while directories keep changing.
const MAX_PLANS: usize = 4;

/// What to watch.
#[derive(Clone, Debug)]
pub struct WatchTargets {
    /// The project's directory.
    pub root: PathBuf,
    /// Single files. They may be links, and neither they nor their directories need exist.
    pub files: Vec<PathBuf>,
    /// Directories with all that is in them. They need not exist.
    pub trees: Vec<PathBuf>,
}

/// What has changed. Paths are spelled as in the [`WatchTargets`], whatever links they pass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchChanges {
    /// Those of [`WatchTargets::files`] that changed.
    pub files: Vec<PathBuf>,
    /// The files and directories that changed under [`WatchTargets::trees`].
    pub in_trees: Vec<PathBuf>,
    /// Anything may have changed.
    pub everything: bool,
}

/// Collects changes to its targets until it is dropped.
pub struct Watcher {
    targets: WatchTargets,
    sink: Arc<EventSink>,
    /// It has a lock of its own, since adding a watch waits for the thread that delivers events.
    watches: Mutex<Watches>,
}

impl Watcher {
    /// Starts to watch, by polling if there is a `poll_interval`. Scan the files after this call.
    ///
    /// `wake` is called on another thread when there are changes to take.
    pub fn start(
        targets: WatchTargets,
        poll_interval: Option<Duration>,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let sink = Arc::new(EventSink::new(wake));
        let watches = Watches::new(Arc::clone(&sink), poll_interval);

        let watcher = Self {
            targets,
            sink,
            watches: Mutex::new(watches),
        };
        watcher.update_watches();
        watcher
    }

    /// Returns what has changed since the last call.
    pub fn take_changes(&self) -> WatchChanges {
        let may_have_missed_events = self.sink.is_plan_stale() && self.update_watches();

        let mut changes = self.sink.take_changes();
        changes.everything |= may_have_missed_events;
        changes
    }

    /// Checks the watches against the disk, for changes that raise no event, such as a mount.
    pub fn refresh(&self) {
        if self.update_watches() {
            self.sink.report_everything();
        }
    }

    /// Why it is polling, if it is.
    pub fn polling_reason(&self) -> Option<String> {
        let watches = locked(&self.watches);
        watches.polling_reason().map(PollingReason::to_string)
    }

    /// Brings the watches up to date. Returns whether something may have happened unwatched.
    fn update_watches(&self) -> bool {
        let mut watches = locked(&self.watches);
        if !watches.has_events() {
            return false;
        }

        // A directory can appear between the listing of its parent and the watch on that parent,
        // so plan again until nothing is new.
        let mut may_have_missed_events = false;
        for _ in 0..MAX_PLANS {
            let replaced_dirs = self.sink.begin_planning();
            let plan = Arc::new(WatchPlan::new(&self.targets));
            let is_new_plan = self.sink.set_plan(Arc::clone(&plan));

            let update = watches.apply(&plan, &replaced_dirs);
            if is_new_plan || update.needs_new_plan {
                may_have_missed_events = true;
                continue;
            }

            match update.failure.or_else(|| watches::find_remote_dir(&plan)) {
                Some(reason) => watches.fall_back_to_polling(reason),
                None => may_have_missed_events |= watches.stop_polling(),
            }
            return may_have_missed_events;
        }

        drop(watches);
        self.sink.request_new_plan();
        true
    }
}

/// Locks a mutex, even a poisoned one: at worst a change is reported needlessly.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
