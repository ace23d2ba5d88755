//! Keeps the queue in step with the files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::wake::{Waker, Wakeup};
use crate::base::error::Result;
use crate::base::text;
use crate::fs::document::FileStamp;
use crate::ledger::file;
use crate::model::config;
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::Event;
use crate::project::sources::{Sources, StalePaths};
use crate::schedule::Queue;
use crate::watch::{WatchTargets, Watcher};

const RECIPES: &str = "recipes";

pub struct SourceMonitor {
    pub queue: Arc<Queue>,
    sources: Sources,
    watcher: Watcher,
    stale: StalePaths,
    /// The ledger has changed what the queue's items mean, even if no file has.
    rebuild: bool,
    summary: Option<FileStamp>,
    settings: String,
}

/// What one look found changed.
#[derive(Default)]
pub struct Seen {
    pub queue: bool,
    pub summary: bool,
    /// The configuration or a recipe.
    pub settings: bool,
}

impl SourceMonitor {
    pub fn new(project: &Project, patience: Duration, wakes: Waker) -> Result<Self> {
        let sources = Sources::new(project, patience)?;
        Ok(Self {
            queue: Arc::default(),
            watcher: watch(project, &sources, wakes),
            sources,
            stale: StalePaths::everything(),
            rebuild: true,
            summary: None,
            settings: settings(project),
        })
    }

    pub fn reconfigure(&mut self, project: &Project, wakes: Waker) -> Result<()> {
        self.sources.reconfigure(project)?;
        self.watcher = watch(project, &self.sources, wakes);
        (self.stale, self.rebuild, self.settings) =
            (StalePaths::everything(), true, settings(project));
        Ok(())
    }

    /// Looks at every file next time, in case an event was missed.
    pub fn patrol(&mut self) {
        self.watcher.refresh();
        self.stale.everything = true;
    }

    /// Looks at the inbox and the queued designs next time, without waiting for their events.
    pub fn recheck(&mut self) {
        let designs = self.queue.items.iter().filter(|item| item.is_design());
        self.stale
            .paths
            .extend(designs.map(|item| item.source.clone()));
        (self.stale.inbox, self.rebuild) = (true, true);
    }

    /// Whether `source` still holds what the queue shows. If not, the next look has the news.
    pub fn confirm(&mut self, project: &Project, source: &str, now: Timestamp) -> bool {
        let stale = StalePaths {
            inbox: true,
            paths: vec![source.to_owned()],
            everything: false,
        };
        self.rebuild |= self.sources.refresh(project, &stale, now);
        !self.rebuild
    }

    /// A file's event may come later than a record that followed the edit, be it fbatch's, a worker's or the person's.
    pub fn notice(&mut self, event: &Event, history: &History) {
        self.stale.inbox = true;
        if matches!(event, Event::Archived { .. } | Event::Queued { .. }) {
            for key in event.keys() {
                let design = history.job(key).filter(|job| job.item.is_design());
                self.stale
                    .paths
                    .extend(design.map(|job| job.item.source.clone()));
                self.sources.forget(key);
            }
            self.rebuild = true;
        }
    }

    /// Every record of `history` must have been [noticed](Self::notice).
    pub fn look(&mut self, project: &Project, history: &History, now: Timestamp) -> Seen {
        let changes = self.watcher.take_changes();
        let mut stale = std::mem::take(&mut self.stale);
        let mut seen = Seen::default();
        stale.everything |= changes.everything;
        let touched = |path: &str| stale.everything || changes.files.contains(&project.path(path));
        if touched(&project.summary_file()) {
            let stamp = FileStamp::of(&project.path(&project.summary_file()))
                .filter(|stamp| !stamp.is_racy());
            seen.summary = stamp.is_none() || std::mem::replace(&mut self.summary, stamp) != stamp;
        }
        if touched(config::FILE_NAME)
            || changes
                .in_trees
                .iter()
                .any(|path| path.starts_with(project.path(RECIPES)))
        {
            let settings = settings(project);
            seen.settings = std::mem::replace(&mut self.settings, settings) != self.settings;
        }
        stale.inbox |= touched(&project.config.inbox);
        let relative =
            |path: &PathBuf| Some(path.strip_prefix(&project.root).ok()?.to_str()?.to_owned());
        stale
            .paths
            .extend(changes.in_trees.iter().filter_map(relative));
        let changed = !stale.is_empty() && self.sources.refresh(project, &stale, now);
        seen.queue = std::mem::take(&mut self.rebuild) || changed;
        if seen.queue {
            self.queue = Arc::new(self.sources.queue(project, history, history.position));
        }
        seen
    }
}

fn watch(project: &Project, sources: &Sources, wakes: Waker) -> Watcher {
    let files = [
        &project.config.inbox,
        &project.summary_file(),
        config::FILE_NAME,
    ]
    .map(|path| project.path(path));
    let targets = WatchTargets {
        root: project.root.clone(),
        files: files
            .into_iter()
            .chain([project.state_dir().join(file::FILE_NAME)])
            .collect(),
        trees: sources
            .design_dirs()
            .into_iter()
            .chain([project.path(RECIPES)])
            .collect(),
    };
    let watcher = Watcher::start(targets, project.config.poll.map(|poll| poll.0), move || {
        wakes.send(Wakeup::Changed)
    });
    if let Some(reason) = watcher
        .polling_reason()
        .filter(|_| project.config.poll.is_none())
    {
        tracing::warn!("looking for changes by polling: {reason}");
    }
    watcher
}

/// Stands for the content of the configuration and the recipes.
fn settings(project: &Project) -> String {
    let recipes = std::fs::read_dir(project.path(RECIPES))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut paths: Vec<_> = recipes
        .filter(|path| path.extension().is_some_and(|end| end == "md") && path.is_file())
        .collect();
    paths.sort();
    paths.push(project.path(config::FILE_NAME));
    let texts: Vec<_> = paths
        .iter()
        .map(|path| {
            std::fs::read(path)
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                .unwrap_or_default()
        })
        .collect();
    text::digest(&texts.iter().map(String::as_str).collect::<Vec<_>>())
}
