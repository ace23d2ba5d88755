//! A project: its root, its configuration and where each file lives.
//!
//! Paths that are stored or shown are relative to the root and use `/`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::config::{self, Config, Kind, Worker};
use crate::error::{Doing, Error, Result};
use crate::item::Item;
use crate::recipe::book::Book;
use crate::text;

pub const STATE_FOLDER: &str = ".fbatch";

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
        let start = start.canonicalize().doing("open the folder", start)?;
        Self::at(config::find_root(&start))
    }

    /// As [`Self::find`], but with the defaults if the configuration is broken: a runner may be alive all the same.
    pub fn find_anyway(start: &Path) -> Result<Self> {
        match Self::find(start) {
            Err(Error::Config(problem)) => {
                tracing::warn!("{problem}");
                let root = config::find_root(&start.canonicalize().doing("open the folder", start)?);
                Ok(Self {
                    config: Config::default(),
                    recipes: Arc::new(Book::load(&root)),
                    root,
                    zone: TimeZone::system(),
                })
            }
            found => found,
        }
    }

    pub fn at(root: PathBuf) -> Result<Self> {
        Ok(Self { config: Config::load(&root)?, recipes: Arc::new(Book::load(&root)), root, zone: TimeZone::system() })
    }

    /// Applies `overrides`, and refuses a project that then has no worker.
    pub fn for_running(mut self, overrides: &Overrides) -> Result<Self> {
        let config = &mut self.config;
        config.concurrency = overrides.concurrency.unwrap_or(config.concurrency);
        if !overrides.command.is_empty() {
            let name = text::command(&overrides.command[..1]);
            let name = if config.workers.contains_key(&name) { format!("-- {name}") } else { name };
            config.workers.insert(name.clone(), Worker { command: overrides.command.clone(), ..Worker::default() });
            config.worker = Some(name);
        } else if let Some(name) = &overrides.worker {
            if let Some(kind) = [Kind::Claude, Kind::Codex].into_iter().find(|kind| kind.name() == name) {
                config.workers.entry(name.clone()).or_insert(Worker { kind, ..Worker::default() });
            }
            if !config.workers.contains_key(name) {
                return Err(Error::Usage(format!("there is no worker `{name}`; {}", self.worker_advice(name))));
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
            None if self.config.workers.is_empty() => format!("add a [workers.NAME] table to {}", config::FILE_NAME),
            None => format!("{} has: {}", config::FILE_NAME, known().collect::<Vec<_>>().join(", ")),
        }
    }

    /// The name of the worker that `item` is for.
    pub fn worker_of<'a>(&'a self, item: &'a Item) -> Option<&'a str> {
        item.options.worker.as_deref().or(self.config.default_worker())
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
        vec![inbox, self.completed(), self.failed(), self.summary(), self.rules(), settings]
    }

    pub fn run_folder(&self, run: &str) -> String {
        self.beside(&format!("runs/{run}"))
    }
}

/// The way from the folder `from` to `path`. Both are relative to the root.
pub fn relative(from: &str, path: &str) -> String {
    let parts = |path| str::split(path, '/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>();
    let (from, path) = (parts(from), parts(path));
    let shared = from.iter().zip(&path).take_while(|(a, b)| a == b).count();
    std::iter::repeat_n("..", from.len() - shared).chain(path[shared..].iter().copied()).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn links_lead_from_the_pages_own_folder() {
        assert_eq!(super::relative("ideas/", "ideas/runs/1/a/output.md"), "runs/1/a/output.md");
        assert_eq!(super::relative("ideas/runs/2", "ideas/runs/1/a"), "../1/a");
        assert_eq!(super::relative("", "designs/a.md"), "designs/a.md");
        assert_eq!(super::relative("./ideas", "designs/a.md"), "../designs/a.md");
    }
}
