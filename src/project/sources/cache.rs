//! Keeps the files of all sources in memory, and builds the [`Queue`] from them.
//!
//! A file is read again only when it may have changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rayon::prelude::*;

use super::abridge::abridge;
use super::cached_file::CachedFile;
use super::{ALL, FileFinder, Source};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::error::Result;
use crate::base::time;
use crate::model::fingerprint::Fingerprint;
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Event, Key};
use crate::project::plan::preview_plan;
use crate::schedule::{Debounce, OptionIssue, Queue, ReviewRequest, SAVE_GRACE, identity};
use crate::source::{Section, option_line};
use crate::sys::metadata::FileTime;

/// From this many files on, they are read in parallel.
const MIN_PARALLEL_FILES: usize = 256;

/// The files that may have changed since the last refresh.
#[derive(Debug, Default)]
pub struct StalePaths {
    pub everything: bool,
    pub inbox: bool,
    /// Files or directories, relative to the project root.
    pub paths: Vec<String>,
}

impl StalePaths {
    /// Asks for a full scan.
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

/// The files of every source, as they were last read.
pub struct Sources {
    sources: Vec<CachedSource>,
    settling: Settling,
}

impl Sources {
    /// Makes an empty cache. Text that the first refresh finds must have been unchanged for the
    /// configured `settle` or for `max_settle`, whichever is less.
    pub fn new(project: &Project, max_settle: Duration) -> Result<Self> {
        let mut sources = Vec::new();
        for source in ALL {
            sources.push(CachedSource {
                source,
                finder: source.finder(project)?,
                files: BTreeMap::new(),
                unreadable_dirs: Vec::new(),
            });
        }

        let settling = Settling {
            max_wait: max_settle,
            vanished: HashMap::new(),
        };
        Ok(Self { sources, settling })
    }

    /// Reads the queue once, with no wait for text to settle.
    pub fn read_queue(project: &Project, history: &History) -> Result<Queue> {
        // The time matters only for settling.
        let mut sources = Self::new(project, Duration::ZERO)?;
        sources.refresh(project, &StalePaths::everything(), Timestamp::UNIX_EPOCH);
        Ok(sources.queue(project, history, history.position))
    }

    /// The events that record how the finished `jobs` and their twins stand in the sources, before
    /// the jobs are taken out. Afterwards a twin could not be told from an item that has moved.
    pub fn seen_before_removal(
        project: &Project,
        history: &History,
        jobs: &[Arc<Job>],
    ) -> Result<Vec<Event>> {
        let is_design_gone =
            |job: &Arc<Job>| job.item.is_design() && !project.path(&job.item.source).exists();
        let stale = StalePaths {
            everything: jobs.iter().any(is_design_gone),
            inbox: jobs.iter().any(|job| !job.item.is_design()),
            paths: Vec::new(),
        };
        let mut sources = Self::new(project, Duration::ZERO)?;
        sources.refresh(project, &stale, Timestamp::UNIX_EPOCH);

        let items: Vec<_> = sources
            .files()
            .flat_map(|file| file.contents.all_items())
            .cloned()
            .collect();
        let has_file = |path: &str| project.path(path).exists();
        let identities = identity::identify(&items, sources.sections(project), &has_file, history);
        Ok(identities
            .into_iter()
            .filter(|identity| identity.is_unrecorded)
            .map(|identity| Event::Seen {
                item: identity.item,
            })
            .collect())
    }

    fn files(&self) -> impl Iterator<Item = &CachedFile> {
        self.sources.iter().flat_map(|cached| cached.files.values())
    }

    fn file(&self, path: &str) -> Option<&CachedFile> {
        self.sources
            .iter()
            .find_map(|cached| cached.files.get(path))
    }

    fn sections(&self, project: &Project) -> &[Section] {
        self.file(&project.config.inbox)
            .map_or(&[], |inbox| &inbox.contents.sections)
    }

    /// Switches to a new configuration, for the next full scan. What has settled stays settled.
    pub fn reconfigure(&mut self, project: &Project) -> Result<()> {
        // All finders are made first, so that an error changes nothing.
        let finders: Result<Vec<_>> = ALL.iter().map(|source| source.finder(project)).collect();

        for (cached, finder) in self.sources.iter_mut().zip(finders?) {
            cached.finder = finder;

            // The configuration decides how a file splits into items, so it must be parsed again.
            if !cached.source.item_is_whole_file() {
                for file in cached.files.values_mut() {
                    file.stamp = None;
                    file.text = None;
                }
            }
        }
        Ok(())
    }

    /// The directories under which designs can appear.
    pub fn design_dirs(&self) -> Vec<PathBuf> {
        let finders = self.sources.iter().map(|cached| &cached.finder);
        finders.flat_map(|finder| finder.dirs()).collect()
    }

    /// Reads those of the `stale` files that have changed. Returns whether the queue may differ.
    pub fn refresh(&mut self, project: &Project, stale: &StalePaths, now: Timestamp) -> bool {
        self.settling.forget_expired(now);
        let mut changed = false;

        // The inbox comes first, which matters: it may take as long as thousands of designs.
        let mut to_read = Vec::new();
        let has_stale_dir = stale.paths.iter().any(|path| project.path(path).is_dir());
        for (index, cached) in self.sources.iter_mut().enumerate() {
            let candidates = if stale.everything || has_stale_dir || cached.has_files_under(stale) {
                let scan = cached.scan(&mut self.settling, now);
                changed |= scan.changed;
                scan.paths
            } else {
                cached.files_among(stale, project)
            };

            for path in candidates {
                let file = cached.files.get(&path);
                if !file.is_some_and(|file| file.is_current(project, &path)) {
                    to_read.push((index, path));
                }
            }
        }

        let rereads = parallel_map(&to_read, |(index, path)| {
            let cached = &self.sources[*index];
            CachedFile::reread(cached.source, project, path, cached.files.get(path))
        });

        for ((index, path), reread) in to_read.into_iter().zip(rereads) {
            let cached = &mut self.sources[index];
            let mut file = cached.files.remove(&path).unwrap_or_default();

            if let Some(mut new) = reread.changed {
                self.settling
                    .start_waits(project, &path, &file, &mut new, now);
                if !cached.source.item_is_whole_file() {
                    self.settling.carry_over(&mut file, &mut new, now);
                }
                changed |= new.differs_from(&file);
                file = new;
            }

            file.stamp = reread.stamp;
            if file.stamp.is_some() || file.differs_from(&CachedFile::default()) {
                cached.files.insert(path, file);
            }
        }

        self.settling.max_wait = Duration::MAX;
        changed
    }

    /// Makes an item that fbatch has removed settle like any new text, should it come back.
    pub fn forget(&mut self, key: &Key) {
        self.settling.vanished.remove(key);
    }

    /// Builds the queue. `ledger_position` is the ledger's position before the last refresh.
    pub fn queue(&self, project: &Project, history: &History, ledger_position: u64) -> Queue {
        let mut queue = Queue::default();
        queue.ledger_position = ledger_position;

        let mut items = Vec::new();
        for cached in &self.sources {
            for (path, file) in &cached.files {
                items.extend_from_slice(&file.contents.items);
                add_file_details(&mut queue, path, file);
            }
            for diagnostic in &cached.unreadable_dirs {
                add_unreadable_dir(&mut queue, diagnostic, history);
            }
        }

        let copies = super::design_copies::hold_back(&mut items, history);
        queue.diagnostics.extend(copies);

        let has_file = |path: &str| project.path(path).exists();
        let items = queue.identify(items, self.sections(project), &has_file, history);
        let issues = queue.set_items(items, project, history, |item, warnings| {
            preview_plan(project, item, warnings)
        });
        for issue in issues.errors {
            queue.diagnostics.push(self.locate(issue, Severity::Error));
        }
        for issue in issues.warnings {
            queue
                .diagnostics
                .push(self.locate(issue, Severity::Warning));
        }

        queue.sort_diagnostics(project);
        queue.diagnostics = abridge(&queue.diagnostics);
        queue
    }

    /// Turns `issue` into a diagnostic on the line of its option.
    fn locate(&self, issue: OptionIssue, severity: Severity) -> Diagnostic {
        let path = &issue.item.source;
        let text = self
            .file(path)
            .and_then(|file| file.text.as_deref())
            .unwrap_or_default();

        let line = option_line(text, &issue.item, issue.option);
        Diagnostic {
            severity,
            ..Diagnostic::error(path, line, issue.message, issue.help).with_source(text)
        }
    }
}

/// Adds all that `file` holds to `queue`, except the items that are still to be checked.
fn add_file_details(queue: &mut Queue, path: &str, file: &CachedFile) {
    let contents = &file.contents;
    queue.invalid.extend_from_slice(&contents.invalid);
    queue.diagnostics.extend(file.encoding_warning.clone());
    queue.diagnostics.extend_from_slice(&contents.diagnostics);

    let debounces = file.debounces.iter();
    queue
        .present
        .extend(debounces.map(|(key, debounce)| (key.clone(), *debounce)));

    if let Some(title) = &contents.review {
        queue.reviews.push(ReviewRequest {
            title: title.clone(),
            path: path.to_owned(),
        });
    }
    if contents.is_incomplete {
        queue.unreadable.insert(path.to_owned());
    }
}

/// Reports a directory that cannot be listed, and keeps its jobs from being taken for deleted.
fn add_unreadable_dir(queue: &mut Queue, diagnostic: &Diagnostic, history: &History) {
    for job in history.jobs() {
        if Path::new(&job.item.source).starts_with(&diagnostic.path) {
            queue.unreadable.insert(job.item.source.clone());
        }
    }
    queue.diagnostics.push(diagnostic.clone());
}

/// The files of one source.
struct CachedSource {
    source: &'static dyn Source,
    finder: Box<dyn FileFinder>,
    files: BTreeMap<String, CachedFile>,
    unreadable_dirs: Vec<Diagnostic>,
}

/// The result of [`CachedSource::scan`].
struct Scan {
    /// All of the source's files.
    paths: Vec<String>,
    /// Whether the queue may differ even if none of those files has changed.
    changed: bool,
}

impl CachedSource {
    /// Lists the source's files, and drops those that are no longer among them.
    fn scan(&mut self, settling: &mut Settling, now: Timestamp) -> Scan {
        let found = self.finder.find();
        let mut changed = found.unreadable_dirs != self.unreadable_dirs;
        self.unreadable_dirs = found.unreadable_dirs;

        let gone = self
            .files
            .extract_if(.., |path, _| !found.paths.contains(path));
        for (_, mut file) in gone {
            let mut missing = CachedFile::default();
            changed |= missing.differs_from(&file);
            if !self.source.item_is_whole_file() {
                settling.carry_over(&mut file, &mut missing, now);
            }
        }

        let paths = found.paths.into_iter().collect();
        Scan { paths, changed }
    }

    /// Whether one of the `stale` paths was a directory with files of this source.
    fn has_files_under(&self, stale: &StalePaths) -> bool {
        stale.paths.iter().any(|path| {
            let prefix = format!("{path}/");
            let next = self.files.range(prefix.clone()..).next();
            next.is_some_and(|(known, _)| known.starts_with(&prefix))
        })
    }

    /// Those of the `stale` paths that belong to this source.
    fn files_among(&self, stale: &StalePaths, project: &Project) -> Vec<String> {
        let inbox = stale.inbox.then_some(&project.config.inbox);
        let paths = stale.paths.iter().chain(inbox);
        let own: BTreeSet<&String> = paths.filter(|path| self.finder.matches(path)).collect();
        own.into_iter().cloned().collect()
    }
}

/// Decides how long the items of a changed file must wait before they start.
struct Settling {
    /// Limits the wait during the first refresh: text that was there from the start waits less.
    max_wait: Duration,
    /// Items that disappeared a moment ago, which need not settle again if they are back at once.
    vanished: HashMap<Key, VanishedItem>,
}

struct VanishedItem {
    since: Timestamp,
    debounce: Debounce,
}

impl Settling {
    fn forget_expired(&mut self, now: Timestamp) {
        self.vanished
            .retain(|_, item| time::between(item.since, now) < SAVE_GRACE);
    }

    /// Makes every item of `new`, which replaces `old`, wait as new text does.
    fn start_waits(
        &self,
        project: &Project,
        path: &str,
        old: &CachedFile,
        new: &mut CachedFile,
        now: Timestamp,
    ) {
        let wait = project.config.settle.0.min(self.max_wait);
        if wait.is_zero() || new.debounces.is_empty() {
            return;
        }

        // A file that was not known before may have been there for a while.
        let written_by = match old.text {
            Some(_) => now,
            None => change_time(&project.path(path)).map_or(now, |changed| changed.min(now)),
        };
        for debounce in new.debounces.values_mut() {
            debounce.settles_at = Some(time::saturating_add(written_by, wait));
        }
    }

    /// Lets the items of `new` that were already there keep their waits, also if they were
    /// reformatted or moved. Remembers the items that only `old` has.
    fn carry_over(&mut self, old: &mut CachedFile, new: &mut CachedFile, now: Timestamp) {
        let mut new_keys = HashSet::new();
        for (key, debounce) in &mut new.debounces {
            if let Some(earlier) = old.debounces.remove(key) {
                *debounce = earlier;
            } else if let Some(vanished) = self.vanished.remove(key) {
                *debounce = vanished.debounce;
            } else {
                new_keys.insert(key.clone());
            }
        }

        if !new_keys.is_empty() && !old.debounces.is_empty() {
            let gone: HashMap<_, _> = old
                .contents
                .all_items()
                .filter_map(|item| {
                    old.debounces
                        .get(&item.key)
                        .map(|debounce| (Fingerprint::of(item), *debounce))
                })
                .collect();
            for item in new
                .contents
                .all_items()
                .filter(|item| new_keys.contains(&item.key))
            {
                if let Some(debounce) = gone.get(&Fingerprint::of(item)) {
                    new.debounces.insert(item.key.clone(), *debounce);
                }
            }
        }

        for (key, debounce) in old.debounces.drain() {
            self.vanished.insert(
                key,
                VanishedItem {
                    since: now,
                    debounce,
                },
            );
        }
    }
}

/// When the file last changed. Unlike the modification time, a copy cannot set this back.
///
/// `None` if that is unknown, in which case the caller only waits longer.
fn change_time(path: &Path) -> Option<Timestamp> {
    let metadata = std::fs::metadata(path).ok()?;
    Timestamp::from_nanosecond(FileTime::changed(&metadata).as_nanos()).ok()
}

/// Applies `work` to each of `inputs`, keeping their order. Many inputs are shared among the cores.
fn parallel_map<T: Sync, R: Send>(inputs: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    // A pool of its own ends with the work, and so leaves an idle runner no threads.
    if inputs.len() >= MIN_PARALLEL_FILES
        && let Ok(pool) = rayon::ThreadPoolBuilder::new().build()
    {
        return pool.install(|| inputs.par_iter().map(&work).collect());
    }
    inputs.iter().map(work).collect()
}
