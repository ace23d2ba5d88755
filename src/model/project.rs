//! A project: its root, its configuration and where each file lives.
//!
//! Paths that are stored or shown are relative to the root and use `/`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::config::{self, Config, Worker};
use super::layout::STATE_FOLDER;
use super::stored::{Item, Kind};
use crate::base::error::{Doing, Error, Result};
use crate::base::text;
use crate::fs::replace;
use crate::ledger::runner_lock;
use crate::recipe::registry::Book;

const IN_FORCE: &str = "settings.json";

#[derive(Clone, Debug)]
pub struct Project {
    pub root: PathBuf,
    pub config: Config,
    pub recipes: Arc<Book>,
    pub zone: TimeZone,
}

/// What the command line changes in the configuration, for one runner.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub concurrency: Option<usize>,
    /// The default worker: a configured name, or an agent that needs no configuration.
    pub worker: Option<String>,
    /// A command to use as the default worker.
    pub command: Vec<String>,
}

impl Project {
    /// The project that holds `start`.
    pub fn find(start: &Path) -> Result<Self> {
        Self::find_or(start, |_| None)
    }

    /// As [`Self::find`], for looking and steering. A live runner goes on when the configuration breaks, so these do
    /// too, with that runner's settings.
    pub fn find_in_force(start: &Path) -> Result<Self> {
        Self::find_or(start, |state| {
            in_force(state).filter(|_| !runner_lock::live(state).is_empty())
        })
    }

    /// As [`Self::find`], with whatever settings there are: attempts may be running with no runner alive.
    pub fn find_anyway(start: &Path) -> Result<Self> {
        Self::find_or(start, |state| Some(in_force(state).unwrap_or_default()))
    }

    fn find_or(start: &Path, otherwise: impl FnOnce(&Path) -> Option<Config>) -> Result<Self> {
        let root = crate::project::config_file::find_root(
            &start.canonicalize().doing("open the folder", start)?,
        );
        let config = Config::load(&root).or_else(|error| {
            let Some(config) = otherwise(&root.join(STATE_FOLDER)) else {
                return Err(error);
            };
            tracing::warn!("going on with the earlier settings: {error}");
            Ok(config)
        })?;
        Ok(Self::with(root, config))
    }

    pub fn at(root: PathBuf) -> Result<Self> {
        Config::load(&root).map(|config| Self::with(root, config))
    }

    fn with(root: PathBuf, config: Config) -> Self {
        Self {
            config,
            recipes: Arc::new(Book::load(&root)),
            root,
            zone: TimeZone::system(),
        }
    }

    /// Notes a runner's settings for [`Self::find_in_force`]. Without the note, a broken file is only an error.
    pub fn put_in_force(&self) {
        let (state, settings) = (
            self.state(),
            serde_json::to_vec(&self.config).unwrap_or_default(),
        );
        if let Err(error) = replace::write(&state, &state.join(IN_FORCE), &settings) {
            tracing::debug!("{error}");
        }
    }

    /// Applies `overrides`, and refuses a project that then has no worker.
    pub fn for_running(mut self, overrides: &Overrides) -> Result<Self> {
        let config = &mut self.config;
        config.concurrency = overrides.concurrency.unwrap_or(config.concurrency);
        if !overrides.command.is_empty() {
            let name = text::command(&overrides.command[..1]);
            let name = if config.workers.contains_key(&name) {
                format!("-- {name}")
            } else {
                name
            };
            config.workers.insert(
                name.clone(),
                Worker {
                    command: overrides.command.clone(),
                    ..Worker::default()
                },
            );
            config.worker = Some(name);
        } else if let Some(name) = &overrides.worker {
            if let Some(kind) = [Kind::Claude, Kind::Codex]
                .into_iter()
                .find(|kind| kind.name() == name)
            {
                config.workers.entry(name.clone()).or_insert(Worker {
                    kind,
                    ..Worker::default()
                });
            }
            if !config.workers.contains_key(name) {
                return Err(Error::Usage(format!(
                    "there is no worker `{name}`; {}",
                    self.worker_advice(name)
                )));
            }
            config.worker = Some(name.clone());
        }
        if config.workers.is_empty() {
            return Err(Error::Usage(
                "no worker is configured; run `fbatch init`, pass `--worker claude` or `--worker codex`, \
                 or give a command: `fbatch run -- ./my-script`"
                    .to_owned(),
            ));
        }
        Ok(self)
    }

    /// What to write in place of the unknown worker `name`.
    pub fn worker_advice(&self, name: &str) -> String {
        let known = || self.config.workers.keys().map(String::as_str);
        match text::nearest(name, known()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None if self.config.workers.is_empty() => {
                format!("add a [workers.NAME] table to {}", config::FILE_NAME)
            }
            None => format!(
                "{} has: {}",
                config::FILE_NAME,
                known().collect::<Vec<_>>().join(", ")
            ),
        }
    }

    /// The name of the worker that `item` is for.
    pub fn worker_of<'a>(&'a self, item: &'a Item) -> Option<&'a str> {
        item.options
            .worker
            .as_deref()
            .or(self.config.default_worker())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn state(&self) -> PathBuf {
        self.root.join(STATE_FOLDER)
    }

    /// A file in the inbox's folder.
    pub fn beside(&self, name: &str) -> String {
        match self.config.inbox.rsplit_once('/') {
            Some((folder, _)) => format!("{folder}/{name}"),
            None => name.to_owned(),
        }
    }

    pub fn completed(&self) -> String {
        self.beside("completed.md")
    }

    pub fn failed(&self) -> String {
        self.beside("failed.md")
    }

    pub fn summary(&self) -> String {
        self.beside("summary.md")
    }

    pub fn rules(&self) -> String {
        self.beside("rules.md")
    }

    /// The files that a queue cannot do without, and that nothing could make again.
    pub fn own_files(&self) -> Vec<String> {
        let (inbox, settings) = (self.config.inbox.clone(), config::FILE_NAME.to_owned());
        vec![
            inbox,
            self.completed(),
            self.failed(),
            self.summary(),
            self.rules(),
            settings,
        ]
    }

    pub fn run_folder(&self, run: &str) -> String {
        self.beside(&format!("runs/{run}"))
    }
}

fn in_force(state: &Path) -> Option<Config> {
    serde_json::from_slice(&std::fs::read(state.join(IN_FORCE)).ok()?).ok()
}

/// The way from the folder `from` to `path`. Both are relative to the root.
pub fn relative(from: &str, path: &str) -> String {
    let parts = |path| {
        str::split(path, '/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect::<Vec<_>>()
    };
    let (from, path) = (parts(from), parts(path));
    let shared = from.iter().zip(&path).take_while(|(a, b)| a == b).count();
    std::iter::repeat_n("..", from.len() - shared)
        .chain(path[shared..].iter().copied())
        .collect::<Vec<_>>()
        .join("/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn links_lead_from_the_pages_own_folder() {
        assert_eq!(
            super::relative("ideas/", "ideas/runs/1/a/output.md"),
            "runs/1/a/output.md"
        );
        assert_eq!(super::relative("ideas/runs/2", "ideas/runs/1/a"), "../1/a");
        assert_eq!(super::relative("", "designs/a.md"), "designs/a.md");
        assert_eq!(
            super::relative("./ideas", "designs/a.md"),
            "../designs/a.md"
        );
    }
}
