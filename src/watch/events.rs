//! Sorts the system's file events into those that matter and those that do not.

use std::collections::{BTreeSet, HashSet};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use notify::event::ModifyKind;
use notify::{Event, EventKind};

use super::plan::WatchPlan;
use super::{WatchChanges, locked};

/// With more changed paths than this, a rescan is cheaper than the list.
const MAX_CHANGED_PATHS: usize = 10_000;

/// Receives events on the thread that delivers them, and keeps the changes until they are taken.
pub struct EventSink {
    pending: Mutex<PendingChanges>,
    wake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct PendingChanges {
    plan: Arc<WatchPlan>,
    files: BTreeSet<PathBuf>,
    in_trees: BTreeSet<PathBuf>,
    everything: bool,
    is_plan_stale: bool,
    /// Watched directories that came or went. Their ids do not show that, since a new directory
    /// often gets the inode of the old one.
    replaced_dirs: HashSet<PathBuf>,
}

impl EventSink {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            pending: Mutex::default(),
            wake: Box::new(wake),
        }
    }

    pub fn on_event(&self, event: notify::Result<Event>) {
        let is_relevant = match event {
            Ok(event) if event.kind.is_access() => false,
            Ok(event) if !event.need_rescan() => locked(&self.pending).record(&event),
            _ => {
                locked(&self.pending).record_lost_events();
                true
            }
        };

        if is_relevant {
            (self.wake)();
        }
    }

    /// Reports that anything may have changed.
    pub fn report_everything(&self) {
        locked(&self.pending).everything = true;
        (self.wake)();
    }

    pub fn take_changes(&self) -> WatchChanges {
        let mut pending = locked(&self.pending);
        WatchChanges {
            files: mem::take(&mut pending.files).into_iter().collect(),
            in_trees: mem::take(&mut pending.in_trees).into_iter().collect(),
            everything: mem::take(&mut pending.everything),
        }
    }

    /// Whether a directory or link that the plan depends on has come or gone.
    pub fn is_plan_stale(&self) -> bool {
        locked(&self.pending).is_plan_stale
    }

    /// Has the caller woken, to make a new plan when it takes the changes.
    pub fn request_new_plan(&self) {
        locked(&self.pending).is_plan_stale = true;
        (self.wake)();
    }

    /// Notes that a new plan is being made. Returns the directories whose watches must be renewed.
    pub fn begin_planning(&self) -> HashSet<PathBuf> {
        let mut pending = locked(&self.pending);
        pending.is_plan_stale = false;
        mem::take(&mut pending.replaced_dirs)
    }

    /// Returns whether the plan differs from the last.
    pub fn set_plan(&self, plan: Arc<WatchPlan>) -> bool {
        let previous = mem::replace(&mut locked(&self.pending).plan, Arc::clone(&plan));
        previous != plan
    }
}

impl PendingChanges {
    /// Returns whether the event matters.
    fn record(&mut self, event: &Event) -> bool {
        let name_came_or_went = !matches!(
            event.kind,
            EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_))
        );

        let mut is_relevant = false;
        for path in &event.paths {
            let is_target = self.record_change(path);
            let alters_plan = name_came_or_went
                && (self.plan.depends_on(path) || (is_target && is_dir_or_link(path)));
            if alters_plan {
                self.record_stale_plan(path);
            }
            is_relevant |= is_target || alters_plan;
        }
        is_relevant
    }

    /// Records a change to `path` under each of its given paths. Returns whether it has any.
    fn record_change(&mut self, path: &Path) -> bool {
        let file_names = self.plan.names_as_file(path);
        let tree_names = self.plan.names_in_trees(path);
        let is_target = !file_names.is_empty() || !tree_names.is_empty();

        self.files.extend(file_names.iter().cloned());
        self.in_trees.extend(tree_names);
        if self.in_trees.len() > MAX_CHANGED_PATHS {
            self.in_trees.clear();
            self.everything = true;
        }
        is_target
    }

    fn record_stale_plan(&mut self, path: &Path) {
        self.is_plan_stale = true;

        let dirs = self.plan.dirs();
        if dirs.contains_key(path) {
            // The watches below a directory that moved away have gone with it.
            let below = dirs.keys().filter(|dir| dir.starts_with(path));
            self.replaced_dirs.extend(below.cloned());
        }
    }

    /// The lost events may have been those of a directory's removal, so every watch is renewed.
    fn record_lost_events(&mut self) {
        self.replaced_dirs = self.plan.dirs().keys().cloned().collect();
        self.is_plan_stale = true;
        self.everything = true;
    }
}

fn is_dir_or_link(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir() || metadata.is_symlink())
}
