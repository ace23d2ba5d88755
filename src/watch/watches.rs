//! The system's watches on directories, and the polling that stands in for them.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use notify::{ErrorKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::events::EventSink;
use super::plan::WatchPlan;
use crate::base::error::LogErr;
use crate::sys::files::remote_filesystem;
use crate::sys::metadata::FileId;

/// How often to poll when the system's events cannot be relied on.
const FALLBACK_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Why files are polled.
#[derive(Debug, thiserror::Error)]
pub enum PollingReason {
    #[error("the configuration sets `poll`")]
    Configured,
    #[error("the system gives no file events: {0}")]
    NoEvents(notify::Error),
    #[error("the system's limit on watches is reached; raise fs.inotify.max_user_watches")]
    TooManyWatches,
    #[error("cannot watch {}: {error}", dir.display())]
    WatchFailed { dir: PathBuf, error: notify::Error },
    #[error("{} is on {filesystem}, which does not report every change", dir.display())]
    RemoteFilesystem {
        dir: PathBuf,
        filesystem: &'static str,
    },
}

/// The result of [`Watches::apply`].
#[derive(Default)]
pub struct WatchUpdate {
    /// A watch was added or a directory has vanished, so the plan may have missed something.
    pub needs_new_plan: bool,
    /// Why some directory is not watched.
    pub failure: Option<PollingReason>,
}

pub struct Watches {
    sink: Arc<EventSink>,
    /// `None` if polling is configured, or the system gives no events.
    system_watcher: Option<RecommendedWatcher>,
    watched_dirs: HashMap<PathBuf, FileId>,
    polling_reason: Option<PollingReason>,
    /// Dropping it ends the polling thread.
    poller: Option<mpsc::Sender<()>>,
}

impl Watches {
    /// Starts with no watches. With a `poll_interval`, it polls and never adds any.
    pub fn new(sink: Arc<EventSink>, poll_interval: Option<Duration>) -> Self {
        let mut watches = Self {
            sink: Arc::clone(&sink),
            system_watcher: None,
            watched_dirs: HashMap::new(),
            polling_reason: None,
            poller: None,
        };
        if let Some(interval) = poll_interval {
            watches.start_polling(interval, PollingReason::Configured);
            return watches;
        }

        // The default mask includes opens, so that every scan would cause the next.
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        match RecommendedWatcher::new(move |event| sink.on_event(event), config) {
            Ok(watcher) => watches.system_watcher = Some(watcher),
            Err(error) => watches.fall_back_to_polling(PollingReason::NoEvents(error)),
        }
        watches
    }

    /// Whether the system's events are in use.
    pub fn has_events(&self) -> bool {
        self.system_watcher.is_some()
    }

    pub fn polling_reason(&self) -> Option<&PollingReason> {
        self.polling_reason.as_ref()
    }

    /// Makes the watches match `plan`, and renews those of `replaced_dirs`.
    pub fn apply(&mut self, plan: &WatchPlan, replaced_dirs: &HashSet<PathBuf>) -> WatchUpdate {
        let mut update = WatchUpdate::default();
        let Some(watcher) = &mut self.system_watcher else {
            return update;
        };

        let outdated = self
            .watched_dirs
            .extract_if(|dir, id| plan.dirs().get(dir) != Some(id) || replaced_dirs.contains(dir));
        for (dir, _) in outdated {
            // This fails for a deleted directory, whose watch has ended already.
            let _ = watcher.unwatch(&dir);
        }

        for (dir, id) in plan.dirs() {
            if self.watched_dirs.contains_key(dir) {
                continue;
            }

            match watcher.watch(dir, RecursiveMode::NonRecursive) {
                Ok(()) => {
                    self.watched_dirs.insert(dir.clone(), *id);
                    update.needs_new_plan = true;
                }
                Err(error) if is_not_found(&error) => update.needs_new_plan = true,
                Err(error) if matches!(error.kind, ErrorKind::MaxFilesWatch) => {
                    update.failure = Some(PollingReason::TooManyWatches);
                    break;
                }
                Err(error) => {
                    update.failure = Some(PollingReason::WatchFailed {
                        dir: dir.clone(),
                        // Without the library's own mention of the path.
                        error: notify::Error::new(error.kind),
                    });
                }
            }
        }
        update
    }

    pub fn fall_back_to_polling(&mut self, reason: PollingReason) {
        self.start_polling(FALLBACK_POLL_INTERVAL, reason);
    }

    /// Returns whether it was polling.
    pub fn stop_polling(&mut self) -> bool {
        self.polling_reason = None;
        self.poller.take().is_some()
    }

    fn start_polling(&mut self, interval: Duration, reason: PollingReason) {
        self.polling_reason = Some(reason);
        if self.poller.is_none() {
            self.poller = spawn_poller(Arc::clone(&self.sink), interval).log_err();
        }
    }
}

/// Finds a directory in the plan whose filesystem accepts a watch but does not report every change.
pub fn find_remote_dir(plan: &WatchPlan) -> Option<PollingReason> {
    let mut dirs: Vec<_> = plan.dirs().iter().collect();
    dirs.sort();

    let mut checked_devices = HashSet::new();
    for (dir, id) in dirs {
        if checked_devices.insert(id.device)
            && let Some(filesystem) = remote_filesystem(dir)
        {
            let dir = dir.clone();
            return Some(PollingReason::RemoteFilesystem { dir, filesystem });
        }
    }
    None
}

/// Reports at each interval that anything may have changed, until the result is dropped.
fn spawn_poller(sink: Arc<EventSink>, interval: Duration) -> io::Result<mpsc::Sender<()>> {
    let (sender, stop) = mpsc::channel();
    std::thread::Builder::new()
        .name("poll".to_owned())
        .spawn(move || {
            while stop.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                sink.report_everything();
            }
        })?;
    Ok(sender)
}

fn is_not_found(error: &notify::Error) -> bool {
    match &error.kind {
        ErrorKind::PathNotFound => true,
        ErrorKind::Io(error) => error.kind() == io::ErrorKind::NotFound,
        _ => false,
    }
}
