//! Hints that files changed. A hint may be needless, but no change goes without one, and nothing else wakes anyone.

mod plan;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;
use std::{io, mem, thread};

use notify::event::ModifyKind;
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use self::plan::Plan;
use crate::sys::files;

/// How often to look when the system's events cannot be relied on.
const FALLBACK_POLL: Duration = Duration::from_secs(1);
/// Past this many changed paths, a rescan is cheaper than the list.
const MOST_PATHS: usize = 10_000;
/// Plans made in one call while folders keep changing.
const ROUNDS: usize = 4;

#[derive(Clone, Debug)]
pub struct WatchTargets {
    pub root: PathBuf,
    /// Single files. They may be links, and neither they nor their folders need exist.
    pub files: Vec<PathBuf>,
    /// Folders with all that is in them. They need not exist.
    pub trees: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchChanges {
    /// Those of [`Targets::files`] that changed, as given.
    pub files: Vec<PathBuf>,
    /// Files and folders that changed, under [`Targets::trees`] as given.
    pub in_trees: Vec<PathBuf>,
    /// Anything may have changed.
    pub everything: bool,
}

pub struct Watcher {
    targets: WatchTargets,
    shared: Arc<Shared>,
    /// A lock of its own: arming waits for the thread that delivers events.
    arms: Mutex<Arms>,
}

struct Shared {
    seen: Mutex<Seen>,
    wake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct Seen {
    plan: Arc<Plan>,
    files: BTreeSet<PathBuf>,
    in_trees: BTreeSet<PathBuf>,
    everything: bool,
    /// The plan must be made again.
    stale: bool,
    /// Watched folders that came or went. The inode does not tell, since a new folder often gets the old one's.
    replaced: HashSet<PathBuf>,
}

#[derive(Default)]
struct Arms {
    /// `None` if polling was asked for, or there are no events to be had.
    native: Option<RecommendedWatcher>,
    armed: HashMap<PathBuf, (u64, u64)>,
    fallback: Option<String>,
    /// Dropping it ends the polling thread.
    poller: Option<mpsc::Sender<()>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watcher {
    /// Reports changes from now on, so scan after this call. `wake` is called on another thread.
    pub fn start(
        targets: WatchTargets,
        poll: Option<Duration>,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            seen: Mutex::default(),
            wake: Box::new(wake),
        });
        let mut arms = Arms::default();
        if let Some(period) = poll {
            arms.poll(&shared, period, "the configuration sets `poll`".to_owned());
        } else {
            let receiver = Arc::clone(&shared);
            // The default mask includes opens, so that every scan would cause the next.
            let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
            match RecommendedWatcher::new(move |event| receiver.receive(event), config) {
                Ok(native) => arms.native = Some(native),
                Err(error) => arms.poll(
                    &shared,
                    FALLBACK_POLL,
                    format!("the system gives no file events: {error}"),
                ),
            }
        }
        let watcher = Self {
            targets,
            shared,
            arms: Mutex::new(arms),
        };
        watcher.arm();
        watcher
    }

    /// What has changed since the last call.
    pub fn take_changes(&self) -> WatchChanges {
        let stale = lock(&self.shared.seen).stale;
        let moved = stale && self.arm();
        let mut seen = lock(&self.shared.seen);
        WatchChanges {
            files: mem::take(&mut seen.files).into_iter().collect(),
            in_trees: mem::take(&mut seen.in_trees).into_iter().collect(),
            everything: mem::take(&mut seen.everything) || moved,
        }
    }

    /// Checks the watches against the disk, for changes that have no event, such as a mount. Wakes if any moved.
    pub fn refresh(&self) {
        if self.arm() {
            self.shared.rescan();
        }
    }

    /// Why it is polling, if it is.
    pub fn polling_reason(&self) -> Option<String> {
        lock(&self.arms).fallback.clone()
    }

    /// Brings the watches up to date. `true` if something may have happened unwatched.
    fn arm(&self) -> bool {
        let mut arms = lock(&self.arms);
        if arms.native.is_none() {
            return false;
        }
        let mut moved = false;
        // A folder can appear between the listing of its parent and the watch on it, so plan until nothing is new.
        for _ in 0..ROUNDS {
            let replaced = {
                let mut seen = lock(&self.shared.seen);
                seen.stale = false;
                mem::take(&mut seen.replaced)
            };
            let plan = Arc::new(Plan::new(&self.targets));
            let previous = mem::replace(&mut lock(&self.shared.seen).plan, Arc::clone(&plan));
            let (armed, trouble) = arms.follow(&plan, &replaced);
            if armed || previous != plan {
                moved = true;
                continue;
            }
            match trouble.or_else(|| silence(&plan)) {
                Some(reason) => arms.poll(&self.shared, FALLBACK_POLL, reason),
                None => moved |= arms.fallback.take().and(arms.poller.take()).is_some(),
            }
            return moved;
        }
        drop(arms);
        lock(&self.shared.seen).stale = true;
        (self.shared.wake)();
        true
    }
}

/// Why events cannot be trusted for these folders, if so.
fn silence(plan: &Plan) -> Option<String> {
    let mut devices = HashSet::new();
    let mut folders: Vec<_> = plan.folders.iter().collect();
    folders.sort();
    folders
        .into_iter()
        .filter(|(_, (device, _))| devices.insert(*device))
        .find_map(|(folder, _)| {
            let kind = files::remote_filesystem(folder)?;
            Some(format!(
                "{} is on {kind}, which does not report every change",
                folder.display()
            ))
        })
}

impl Arms {
    /// Makes the watches match `plan`. Says whether any is new, and why one could not be had.
    fn follow(&mut self, plan: &Plan, replaced: &HashSet<PathBuf>) -> (bool, Option<String>) {
        let Some(native) = &mut self.native else {
            return (false, None);
        };
        self.armed.retain(|folder, identity| {
            let keep = plan.folders.get(folder) == Some(identity) && !replaced.contains(folder);
            if !keep {
                // The watch of a deleted folder has ended already.
                let _ = native.unwatch(folder);
            }
            keep
        });
        let mut armed = false;
        let mut trouble = None;
        for (folder, identity) in &plan.folders {
            if self.armed.contains_key(folder) {
                continue;
            }
            match native
                .watch(folder, RecursiveMode::NonRecursive)
                .map_err(|error| error.kind)
            {
                Ok(()) => armed |= self.armed.insert(folder.clone(), *identity).is_none(),
                // It went since the plan was made, so another is due.
                Err(notify::ErrorKind::PathNotFound) => armed = true,
                Err(notify::ErrorKind::Io(error)) if error.kind() == io::ErrorKind::NotFound => {
                    armed = true
                }
                Err(notify::ErrorKind::MaxFilesWatch) => {
                    return (
                        armed,
                        Some("the system's limit on watches is reached; raise fs.inotify.max_user_watches".into()),
                    );
                }
                Err(kind) => {
                    trouble = Some(format!(
                        "cannot watch {}: {}",
                        folder.display(),
                        notify::Error::new(kind)
                    ))
                }
            }
        }
        (armed, trouble)
    }

    fn poll(&mut self, shared: &Arc<Shared>, period: Duration, reason: String) {
        self.fallback = Some(reason);
        if self.poller.is_none() {
            let ((sender, stop), shared) = (mpsc::channel(), Arc::clone(shared));
            let spawned = thread::Builder::new()
                .name("poll".to_owned())
                .spawn(move || {
                    while stop.recv_timeout(period) == Err(mpsc::RecvTimeoutError::Timeout) {
                        shared.rescan();
                    }
                });
            self.poller = spawned.is_ok().then_some(sender);
        }
    }
}

impl Shared {
    fn rescan(&self) {
        lock(&self.seen).everything = true;
        (self.wake)();
    }

    fn receive(&self, event: notify::Result<Event>) {
        let mut seen = lock(&self.seen);
        let relevant = match event {
            Ok(event) if event.kind.is_access() => false,
            Ok(event) if !event.need_rescan() => {
                let renames = !matches!(
                    event.kind,
                    EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_))
                );
                event
                    .paths
                    .iter()
                    .filter(|path| seen.note(path, renames))
                    .count()
                    > 0
            }
            // Events were dropped, perhaps those of a folder's end.
            _ => {
                seen.replaced = seen.plan.folders.keys().cloned().collect();
                (seen.stale, seen.everything) = (true, true);
                true
            }
        };
        drop(seen);
        if relevant {
            (self.wake)();
        }
    }
}

impl Seen {
    /// Records an event, if it matters. `renames` says that the name came or went, not only its contents.
    fn note(&mut self, path: &Path, renames: bool) -> bool {
        let plan = &self.plan;
        let files = plan.files.get(path);
        let tree = path
            .parent()
            .and_then(|folder| plan.trees.get(folder))
            .filter(|_| !plan::is_private(path));
        let in_tree = tree
            .zip(path.file_name())
            .map(|(folder, name)| folder.join(name));
        let in_trees: Vec<_> = in_tree
            .into_iter()
            .chain(plan.linked.get(path).cloned())
            .collect();
        let wanted = files.is_some() || !in_trees.is_empty();
        let watched = plan.folders.contains_key(path);
        let leads_on = || {
            path.symlink_metadata()
                .is_ok_and(|metadata| metadata.is_dir() || metadata.is_symlink())
        };
        let stale = renames && (watched || plan.steps.contains(path) || wanted && leads_on());
        if stale && watched {
            // Watches below a folder that moved away went with it.
            self.replaced.extend(
                plan.folders
                    .keys()
                    .filter(|folder| folder.starts_with(path))
                    .cloned(),
            );
        }
        self.stale |= stale;
        self.files.extend(files.into_iter().flatten().cloned());
        self.in_trees.extend(in_trees);
        if self.in_trees.len() > MOST_PATHS {
            self.in_trees.clear();
            self.everything = true;
        }
        wanted || stale
    }
}
