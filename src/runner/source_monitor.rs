//! Watches the project's files, and keeps the queue in step with them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::wake::{Waker, Wakeup};
use crate::base::error::{LogErr, Result};
use crate::base::limits::MAX_INBOX_BYTES;
use crate::base::text;
use crate::fs::dir;
use crate::fs::document;
use crate::fs::stamp::FileStamp;
use crate::ledger::{self, Ledger};
use crate::model::config;
use crate::model::history::History;
use crate::model::layout::RECIPES_DIR;
use crate::model::project::Project;
use crate::model::stored::Event;
use crate::project::rewound::RewoundItems;
use crate::project::sources::{Sources, StalePaths};
use crate::schedule::{Queue, identity};
use crate::watch::{WatchTargets, Watcher};

/// The queue, and what is needed to find out cheaply whether it is out of date.
pub struct SourceMonitor {
    queue: Arc<Queue>,
    sources: Sources,
    rewound: RewoundItems,
    watcher: Watcher,
    waker: Waker,
    /// The files to check at the next refresh, beyond those that the watcher reports.
    stale: StalePaths,
    /// The queue must be built again, even if the next refresh finds no file changed.
    needs_rebuild: bool,
    summary_stamp: Option<FileStamp>,
    settings_digest: String,
}

/// What a refresh found changed.
#[derive(Default)]
pub struct Changes {
    /// If the queue was built again, the one that it replaces.
    pub replaced_queue: Option<Arc<Queue>>,
    pub summary: bool,
    /// The configuration or a recipe.
    pub settings: bool,
}

impl SourceMonitor {
    /// Starts watching. Text that is there from the start must settle for at most `max_settle`.
    pub fn new(project: &Project, max_settle: Duration, waker: Waker) -> Result<Self> {
        let sources = Sources::new(project, max_settle)?;
        Ok(Self {
            queue: Arc::default(),
            watcher: start_watcher(project, &sources, waker.clone()),
            waker,
            sources,
            rewound: RewoundItems::default(),
            stale: StalePaths::everything(),
            needs_rebuild: true,
            summary_stamp: None,
            settings_digest: settings_digest(project),
        })
    }

    /// The queue as of the last refresh.
    pub fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }

    /// Switches to the files that a new configuration names.
    pub fn reconfigure(&mut self, project: &Project) -> Result<()> {
        self.sources.reconfigure(project)?;
        self.watcher = start_watcher(project, &self.sources, self.waker.clone());
        self.stale = StalePaths::everything();
        self.needs_rebuild = true;
        self.settings_digest = settings_digest(project);
        Ok(())
    }

    /// Makes the next refresh check every file, in case an event was missed.
    pub fn request_full_rescan(&mut self) {
        self.watcher.refresh();
        self.stale.everything = true;
    }

    /// Makes the next refresh check the inbox and the queued designs, without waiting for events.
    pub fn request_recheck(&mut self) {
        let designs = self.queue.items.iter().filter(|item| item.is_design());
        self.stale
            .paths
            .extend(designs.map(|item| item.source.clone()));
        self.stale.inbox = true;
        self.needs_rebuild = true;
    }

    /// Reads `source` and the inbox again, and returns whether the queue is still up to date.
    pub fn is_unchanged(&mut self, project: &Project, source: &str, now: Timestamp) -> bool {
        let stale = StalePaths {
            everything: false,
            inbox: true,
            paths: vec![source.to_owned()],
        };
        self.needs_rebuild |= self.sources.refresh(project, &stale, now);
        !self.needs_rebuild
    }

    /// Marks the files that may have been edited before `event` was recorded.
    ///
    /// The watcher's report of an edit can arrive later than a record that followed the edit.
    pub fn on_event(&mut self, event: &Event, history: &History) {
        self.stale.inbox = true;
        // Other entries may turn out to be these items, in another wording.
        self.needs_rebuild |= match event {
            Event::Imported { .. } | Event::Reopened { .. } => true,
            Event::Opened { item, .. } => !self.queue.present.contains_key(&item.key),
            _ => false,
        };
        if !matches!(event, Event::Archived { .. } | Event::Queued { .. }) {
            return;
        }

        for key in event.keys() {
            if let Some(job) = history.job(key)
                && job.item.is_design()
            {
                self.stale.paths.push(job.item.source.clone());
            }
            self.sources.forget(key);
        }
        self.needs_rebuild = true;
    }

    /// Reads the files that may have changed, and builds the queue again if it must.
    ///
    /// Every event that `ledger` has read must have been passed to [`Self::on_event`].
    pub fn refresh(&mut self, project: &Project, ledger: &mut Ledger, now: Timestamp) -> Changes {
        let reported = self.watcher.take_changes();
        let mut stale = std::mem::take(&mut self.stale);
        stale.everything |= reported.everything;
        let is_touched =
            |path: &str| stale.everything || reported.files.contains(&project.path(path));

        let mut changes = Changes::default();
        if is_touched(&project.summary_file()) {
            changes.summary = self.check_summary(project);
        }
        if is_touched(config::FILE_NAME)
            || reported
                .in_trees
                .iter()
                .any(|path| path.starts_with(project.path(RECIPES_DIR)))
        {
            changes.settings = self.check_settings(project);
        }

        let is_inbox_touched = is_touched(&project.config.inbox);
        let is_archive_touched = is_touched(&project.completed_file());
        stale.inbox |= is_inbox_touched;
        stale.paths.extend(
            reported
                .in_trees
                .iter()
                .filter_map(|path| relative_to(&project.root, path)),
        );
        if !stale.is_empty() {
            self.needs_rebuild |= self.sources.refresh(project, &stale, now);
        }

        // This comes second, so that the archive is no older than the inbox that was read.
        if (stale.inbox || is_archive_touched) && ledger.import_completed(project) {
            // The import has also read records that `on_event` has yet to get.
            self.sources
                .refresh(project, &StalePaths::everything(), now);
            self.needs_rebuild = true;
        }

        if self.needs_rebuild {
            self.needs_rebuild = false;
            let mut queue = self.build_queue(project, ledger.history());
            if self.keep_lost_options(&queue, ledger) {
                self.sources
                    .refresh(project, &StalePaths::everything(), now);
                queue = self.build_queue(project, ledger.history());
            }
            changes.replaced_queue = Some(std::mem::replace(&mut self.queue, Arc::new(queue)));
        }
        changes
    }

    fn build_queue(&mut self, project: &Project, history: &History) -> Queue {
        let mut queue = self.sources.queue(project, history, history.position);
        self.rewound.hold_back(&mut queue, project, history);
        queue
    }

    /// Gives a job to each item that has lost its options in `queue`, before it can start without
    /// them. Returns whether there were any.
    fn keep_lost_options(&self, queue: &Queue, ledger: &mut Ledger) -> bool {
        let items = identity::with_lost_options(&self.queue, queue, ledger.history());
        if items.is_empty() {
            return false;
        }

        let queued = |item| Event::Queued {
            item,
            note: String::new(),
            lessons: Vec::new(),
            done: Vec::new(),
        };
        ledger
            .transact(|history| {
                let unstarted = items
                    .into_iter()
                    .filter(|item| history.job_count(&item.key) == 0);
                Ok(unstarted.map(queued).collect())
            })
            .log_err();
        true
    }

    /// Returns whether the summary may have changed since the last call.
    fn check_summary(&mut self, project: &Project) -> bool {
        let stamp = FileStamp::of(&project.path(&project.summary_file()));
        let Some(stamp) = stamp.filter(|stamp| !stamp.is_racy()) else {
            return true;
        };
        self.summary_stamp.replace(stamp) != Some(stamp)
    }

    /// Returns whether the configuration or a recipe has changed since the last call.
    fn check_settings(&mut self, project: &Project) -> bool {
        let digest = settings_digest(project);
        let changed = digest != self.settings_digest;
        self.settings_digest = digest;
        changed
    }
}

fn relative_to(root: &Path, path: &Path) -> Option<String> {
    Some(path.strip_prefix(root).ok()?.to_str()?.to_owned())
}

fn start_watcher(project: &Project, sources: &Sources, waker: Waker) -> Watcher {
    let files = [
        project.path(&project.config.inbox),
        project.path(&project.summary_file()),
        project.path(&project.completed_file()),
        project.path(config::FILE_NAME),
        project.state_dir().join(ledger::file::FILE_NAME),
    ];
    let mut trees = sources.design_dirs();
    trees.push(project.path(RECIPES_DIR));
    let targets = WatchTargets {
        root: project.root.clone(),
        files: files.into(),
        trees,
    };

    let poll_interval = project.config.poll.map(|period| period.0);
    let watcher = Watcher::start(targets, poll_interval, move || waker.send(Wakeup::Changed));
    if poll_interval.is_none()
        && let Some(reason) = watcher.polling_reason()
    {
        tracing::warn!("looking for changes by polling: {reason}");
    }
    watcher
}

/// A digest of the configuration and the recipes, for noticing that they have changed.
///
/// A file that cannot be read counts as empty. Loading it is what reports the error.
fn settings_digest(project: &Project) -> String {
    let mut paths = recipe_files(project).log_debug().unwrap_or_default();
    paths.push(project.path(config::FILE_NAME));

    let texts: Vec<String> = paths
        .iter()
        .map(|path| {
            let bytes =
                document::read_bytes(&project.root, &path.to_string_lossy(), MAX_INBOX_BYTES)
                    .log_debug()
                    .flatten();
            String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
        })
        .collect();
    text::digest(&texts.iter().map(String::as_str).collect::<Vec<_>>())
}

fn recipe_files(project: &Project) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = dir::list(&project.path(RECIPES_DIR))?
        .iter()
        .map(|entry| entry.path())
        .filter(|path| {
            path.extension().is_some_and(|extension| extension == "md") && path.is_file()
        })
        .collect();
    paths.sort();
    Ok(paths)
}
