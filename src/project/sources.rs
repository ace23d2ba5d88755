//! Reads the inbox and the designs into a [`Queue`]. A file is read again only when it may have changed.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::designs::DesignFinder;
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::error::Result;
use crate::base::{limits, time};
use crate::fs::document::{self, FileStamp};
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::{Item, Key};
use crate::schedule::{Debounce, OptionIssue, Queue, ReviewRequest};
use crate::source::design::{self, Design};
use crate::source::{self, inbox};

/// A file can be empty or absent for a moment during a save.
pub const SAVE_GRACE: Duration = Duration::from_secs(2);

/// From this many on, files are read side by side.
const MANY_FILES: usize = 256;

pub struct Sources {
    finder: DesignFinder,
    inbox: SourceFile,
    designs: BTreeMap<String, SourceFile>,
    /// The longest that new text must settle. Text that is there from the start waits less, or not at all.
    max_settle: Duration,
    /// Items that vanished a moment ago, which need not settle again if they are back at once.
    vanished: HashMap<Key, (Timestamp, Debounce)>,
}

#[derive(Default)]
struct SourceFile {
    /// `None` if it is absent, or so fresh that another write could keep the stamp.
    stamp: Option<FileStamp>,
    /// Kept only if it holds anything.
    text: Option<String>,
    unreadable: bool,
    items: Vec<Arc<Item>>,
    flawed: Vec<Arc<Item>>,
    present: HashMap<Key, Debounce>,
    problems: Vec<Diagnostic>,
    review: Option<String>,
}

/// What may have changed.
#[derive(Debug, Default)]
pub struct StalePaths {
    pub everything: bool,
    pub inbox: bool,
    /// Designs, or folders of them, from the project root.
    pub paths: Vec<String>,
}

impl StalePaths {
    pub fn everything() -> Self {
        Self {
            everything: true,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.everything && !self.inbox && self.paths.is_empty()
    }
}

impl Sources {
    /// Text that the first reading finds must have stood for `settle` or `patience`, whichever is less.
    pub fn new(project: &Project, patience: Duration) -> Result<Self> {
        let finder = DesignFinder::new(&project.root, &project.config)?;
        Ok(Self {
            finder,
            inbox: SourceFile::default(),
            designs: BTreeMap::new(),
            max_settle: patience,
            vanished: HashMap::new(),
        })
    }

    /// The queue as the files have it now.
    pub fn read_queue(project: &Project, history: &History) -> Result<Queue> {
        let mut sources = Self::new(project, Duration::ZERO)?;
        sources.refresh(project, &StalePaths::everything(), Timestamp::now());
        Ok(sources.queue(project, history, history.position))
    }

    /// Takes up a new configuration. What has settled stays settled.
    pub fn reconfigure(&mut self, project: &Project) -> Result<()> {
        self.finder = DesignFinder::new(&project.root, &project.config)?;
        (self.inbox.stamp, self.inbox.text) = (None, None);
        Ok(())
    }

    pub fn design_dirs(&self) -> Vec<PathBuf> {
        self.finder.dirs()
    }

    /// Returns whether anything differs.
    pub fn refresh(&mut self, project: &Project, stale: &StalePaths, now: Timestamp) -> bool {
        self.vanished
            .retain(|_, (since, _)| time::between(*since, now) < SAVE_GRACE);
        let holds_designs = |path: &String| {
            let inside = format!("{path}/");
            let next = self.designs.range(inside.clone()..).next();
            project.path(path).is_dir() || next.is_some_and(|(known, _)| known.starts_with(&inside))
        };
        let mut changed = false;
        let mut due: Vec<String> = if stale.everything || stale.paths.iter().any(holds_designs) {
            let found = self.finder.find();
            changed |= self
                .designs
                .extract_if(.., |path, _| !found.contains(path))
                .filter(|(_, file)| file.matters())
                .count()
                > 0;
            found.into_iter().collect()
        } else {
            stale
                .paths
                .iter()
                .filter(|path| self.finder.matches(path))
                .cloned()
                .collect()
        };
        if stale.everything || stale.inbox {
            // First, since it may take as long as thousands of designs.
            due.insert(0, project.config.inbox.clone());
        }
        let known = |path: &str| {
            if path == project.config.inbox {
                Some(&self.inbox)
            } else {
                self.designs.get(path)
            }
        };
        let stamp = |path: &str| FileStamp::of(&project.path(path));
        due.retain(|path| {
            known(path)
                .and_then(|file| file.stamp)
                .is_none_or(|known| Some(known) != stamp(path))
        });
        let read = par_map(&due, |path| {
            let stamp = stamp(path);
            // Asked before the reading, since a write after it must not pass for what was read.
            let trusted = stamp.filter(|stamp| !stamp.is_racy());
            (stamp.is_some() || *path == project.config.inbox)
                .then(|| (trusted, SourceFile::read(project, path, known(path))))
        });
        for (path, read) in due.into_iter().zip(read) {
            let Some((stamp, new)) = read else {
                changed |= self
                    .designs
                    .remove(&path)
                    .is_some_and(|file| file.matters());
                continue;
            };
            let is_inbox = path == project.config.inbox;
            let mut file = if is_inbox {
                std::mem::take(&mut self.inbox)
            } else {
                self.designs.remove(&path).unwrap_or_default()
            };
            changed |= new.is_some_and(|new| self.replace(&mut file, new, project, &path, now));
            file.stamp = stamp;
            if is_inbox {
                self.inbox = file;
            } else {
                self.designs.insert(path, file);
            }
        }
        self.max_settle = Duration::MAX;
        changed
    }

    /// Returns whether `new` differs.
    fn replace(
        &mut self,
        file: &mut SourceFile,
        mut new: SourceFile,
        project: &Project,
        path: &str,
        now: Timestamp,
    ) -> bool {
        let is_inbox = path == project.config.inbox;
        let wait = Some(project.config.settle.0.min(self.max_settle))
            .filter(|wait| !wait.is_zero() && !new.present.is_empty());
        let settles =
            wait.map(|wait| time::saturating_add(modified(project, path, file, now), wait));
        for (key, sighting) in &mut new.present {
            // A design's whole file goes to the worker, so any edit to it must settle.
            let known = file
                .present
                .remove(key)
                .or_else(|| self.vanished.remove(key).map(|(_, sighting)| sighting));
            *sighting = known.filter(|_| is_inbox).unwrap_or(Debounce {
                settles_at: settles,
            });
        }
        self.vanished.extend(
            file.present
                .drain()
                .map(|(key, sighting)| (key, (now, sighting))),
        );
        let changed = file.text != new.text || file.problems != new.problems;
        *file = new;
        changed
    }

    /// Makes an item that fbatch took out settle like any new text, should it come back.
    pub fn forget(&mut self, key: &Key) {
        self.vanished.remove(key);
    }

    /// `seen` is the ledger's position before the last refresh.
    pub fn queue(&self, project: &Project, history: &History, seen: u64) -> Queue {
        let mut queue = Queue::default();
        let mut items = Vec::new();
        queue.ledger_position = seen;
        for (path, file) in self.files(project) {
            items.extend(file.items.iter().cloned());
            queue.invalid.extend(file.flawed.iter().cloned());
            queue.present.extend(
                file.present
                    .iter()
                    .map(|(key, sighting)| (key.clone(), *sighting)),
            );
            queue.diagnostics.extend(file.problems.iter().cloned());
            queue
                .reviews
                .extend(file.review.clone().map(|title| ReviewRequest {
                    title,
                    path: path.clone(),
                }));
            queue
                .unreadable
                .extend(file.unreadable.then(|| path.clone()));
        }
        let errors = queue
            .arrange(items, project, history)
            .into_iter()
            .map(|flaw| (Severity::Error, flaw));
        let warnings = std::mem::take(&mut queue.warnings)
            .into_iter()
            .map(|flaw| (Severity::Warning, flaw));
        for (
            severity,
            OptionIssue {
                item,
                option,
                message,
                help,
            },
        ) in errors.chain(warnings)
        {
            let file = self.designs.get(&item.source).unwrap_or(&self.inbox);
            let text = file.text.as_deref().unwrap_or_default();
            let line = source::option_line(text, &item, option);
            queue.diagnostics.push(Diagnostic {
                severity,
                ..Diagnostic::error(&item.source, line, message, help).with_source(text)
            });
        }
        queue.sort_diagnostics(project);
        queue
    }

    fn files<'a>(
        &'a self,
        project: &'a Project,
    ) -> impl Iterator<Item = (&'a String, &'a SourceFile)> {
        std::iter::once((&project.config.inbox, &self.inbox)).chain(&self.designs)
    }
}

/// When the text that is new in `path` appeared, at the latest.
fn modified(project: &Project, path: &str, before: &SourceFile, now: Timestamp) -> Timestamp {
    use std::os::unix::fs::MetadataExt;
    // The change time, unlike the modification time, cannot be set back by a copy or a checkout.
    let changed = std::fs::metadata(project.path(path))
        .ok()
        .filter(|_| before.text.is_none());
    let changed = changed
        .and_then(|file| Timestamp::new(file.ctime(), i32::try_from(file.ctime_nsec()).ok()?).ok());
    changed.map_or(now, |changed| changed.min(now))
}

/// `work` on each of `inputs`, in order. Many are shared among the cores.
fn par_map<T: Sync, R: Send>(inputs: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    use rayon::prelude::*;
    // A pool of its own ends with the work, and leaves an idle runner no threads.
    let pool = (inputs.len() >= MANY_FILES)
        .then(|| rayon::ThreadPoolBuilder::new().build().ok())
        .flatten();
    match pool {
        Some(pool) => pool.install(|| inputs.par_iter().map(&work).collect()),
        None => inputs.iter().map(work).collect(),
    }
}

impl SourceFile {
    /// Whether the queue changes if it goes.
    fn matters(&self) -> bool {
        self.text.is_some() || self.unreadable
    }

    /// `None` if it holds the same text as `known`.
    fn read(project: &Project, path: &str, known: Option<&Self>) -> Option<Self> {
        tracing::debug!(path, "reading");
        let is_inbox = path == project.config.inbox;
        let limit = if is_inbox {
            limits::MAX_INBOX_BYTES
        } else {
            limits::MAX_DESIGN_BYTES
        };
        Some(match document::read(&project.root, path, limit) {
            Ok(text) if text.is_some() && known.is_some_and(|known| known.text == text) => {
                return None;
            }
            Ok(Some(text)) if is_inbox => Self::inbox(project, text),
            Ok(Some(text)) => Self::design(path, text),
            Ok(None) => Self::default(),
            Err(problem) => Self {
                unreadable: true,
                problems: vec![problem],
                ..Self::default()
            },
        })
    }

    fn inbox(project: &Project, text: String) -> Self {
        let reading = inbox::read(&project.config.inbox, &text, &project.config);
        let keys = reading
            .items
            .iter()
            .chain(&reading.invalid)
            .map(|item| item.key.clone())
            .chain(reading.unreadable);
        Self {
            present: keys.map(|key| (key, Debounce::default())).collect(),
            items: reading.items.into_iter().map(Arc::new).collect(),
            flawed: reading.invalid.into_iter().map(Arc::new).collect(),
            problems: reading.problems,
            text: Some(text),
            ..Self::default()
        }
    }

    fn design(path: &str, text: String) -> Self {
        let (design, problems) = design::read(path, &text);
        let mut file = Self {
            unreadable: problems.iter().any(Diagnostic::is_error),
            problems,
            ..Self::default()
        };
        match design {
            Design::Idle if file.problems.is_empty() => return file,
            Design::Idle => {}
            Design::Review { title, .. } => file.review = Some(title),
            Design::Invalid(item) => {
                file.present.insert(item.key.clone(), Debounce::default());
                file.flawed.push(Arc::from(item));
            }
            Design::Queued(item) => {
                file.present.insert(item.key.clone(), Debounce::default());
                file.items.push(Arc::from(item));
            }
        }
        Self {
            text: Some(text),
            ..file
        }
    }
}
