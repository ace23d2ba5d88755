//! A project: its root, its configuration and where each file lives.
//!
//! Paths that are stored or shown are relative to the root and use `/`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::config::{self, Config, Worker};
use super::layout::STATE_DIR;
use super::stored::{Item, Kind};
use crate::base::error::{Error, IoContext, Result};
use crate::base::text;
use crate::fs::replace;
use crate::ledger::runner_lock;
use crate::recipe::registry::RecipeRegistry;

const ACTIVE_CONFIG_FILE: &str = "settings.json";

#[derive(Clone, Debug)]
pub struct Project {
    pub root: PathBuf,
    pub config: Config,
    pub recipes: Arc<RecipeRegistry>,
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
    pub fn find_with_active_config(start: &Path) -> Result<Self> {
        Self::find_or(start, |state| {
            active_config(state).filter(|_| !runner_lock::live_runners(state).is_empty())
        })
    }

    /// As [`Self::find`], with whatever settings there are: attempts may be running with no runner alive.
    pub fn find_with_any_config(start: &Path) -> Result<Self> {
        Self::find_or(start, |state| {
            Some(active_config(state).unwrap_or_default())
        })
    }

    fn find_or(start: &Path, otherwise: impl FnOnce(&Path) -> Option<Config>) -> Result<Self> {
        let root = crate::project::config_file::find_root(
            &start.canonicalize().context("open the folder", start)?,
        );
        let config = Config::load(&root).or_else(|error| {
            let Some(config) = otherwise(&root.join(STATE_DIR)) else {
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
            recipes: Arc::new(RecipeRegistry::load(&root)),
            root,
            zone: TimeZone::system(),
        }
    }

    /// Notes a runner's settings for [`Self::find_in_force`]. Without the note, a broken file is only an error.
    pub fn save_active_config(&self) {
        let state = self.state_dir();
        let settings = serde_json::to_vec(&self.config).unwrap_or_default();
        if let Err(error) = replace::write(&state, &state.join(ACTIVE_CONFIG_FILE), &settings) {
            tracing::debug!("{error}");
        }
    }

    /// Applies `overrides`, and refuses a project that then has no worker.
    pub fn for_running(mut self, overrides: &Overrides) -> Result<Self> {
        let config = &mut self.config;
        config.concurrency = overrides.concurrency.unwrap_or(config.concurrency);
        if !overrides.command.is_empty() {
            let name = text::display_command(&overrides.command[..1]);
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
                    self.help_for_unknown_worker(name)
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
    pub fn help_for_unknown_worker(&self, name: &str) -> String {
        let known = || self.config.workers.keys().map(String::as_str);
        match text::closest_match(name, known()) {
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

    pub fn state_dir(&self) -> PathBuf {
        self.root.join(STATE_DIR)
    }

    /// A file in the inbox's folder.
    pub fn inbox_sibling(&self, name: &str) -> String {
        match self.config.inbox.rsplit_once('/') {
            Some((folder, _)) => format!("{folder}/{name}"),
            None => name.to_owned(),
        }
    }

    pub fn completed_file(&self) -> String {
        self.inbox_sibling("completed.md")
    }

    pub fn failed_file(&self) -> String {
        self.inbox_sibling("failed.md")
    }

    pub fn summary_file(&self) -> String {
        self.inbox_sibling("summary.md")
    }

    pub fn rules_file(&self) -> String {
        self.inbox_sibling("rules.md")
    }

    /// The files that a queue cannot do without, and that nothing could make again.
    pub fn irreplaceable_files(&self) -> Vec<String> {
        let inbox = self.config.inbox.clone();
        let settings = config::FILE_NAME.to_owned();
        vec![
            inbox,
            self.completed_file(),
            self.failed_file(),
            self.summary_file(),
            self.rules_file(),
            settings,
        ]
    }

    pub fn run_dir(&self, run: &str) -> String {
        self.inbox_sibling(&format!("runs/{run}"))
    }
}

fn active_config(state: &Path) -> Option<Config> {
    serde_json::from_slice(&std::fs::read(state.join(ACTIVE_CONFIG_FILE)).ok()?).ok()
}

/// The way from the folder `from` to `path`. Both are relative to the root.
pub fn relative_link(from: &str, path: &str) -> String {
    let parts = |path| {
        str::split(path, '/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect::<Vec<_>>()
    };
    let from = parts(from);
    let path = parts(path);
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
            super::relative_link("ideas/", "ideas/runs/1/a/output.md"),
            "runs/1/a/output.md"
        );
        assert_eq!(
            super::relative_link("ideas/runs/2", "ideas/runs/1/a"),
            "../1/a"
        );
        assert_eq!(super::relative_link("", "designs/a.md"), "designs/a.md");
        assert_eq!(
            super::relative_link("./ideas", "designs/a.md"),
            "../designs/a.md"
        );
    }
}
