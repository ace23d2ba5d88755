//! A project: its root, its configuration and where each of its files lives.
//!
//! Paths that are stored or shown are relative to the root and use `/`. The `project` module loads
//! a project from disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::config::{self, Config};
use super::layout::{
    COMPLETED_FILE, FAILED_FILE, INBOX_SIBLINGS, RECIPES_DIR, RULES_FILE, RUNS_DIR, STATE_DIR,
    SUMMARY_FILE,
};
use super::recipe_registry::RecipeRegistry;
use super::stored::Item;
use crate::base::{paths, text};

/// A directory that fbatch works in, with its settings as they were loaded.
#[derive(Clone, Debug)]
pub struct Project {
    /// The canonical path of the directory.
    pub root: PathBuf,
    pub config: Config,
    pub recipes: Arc<RecipeRegistry>,
    /// The time zone for working hours and for times that are shown.
    pub zone: TimeZone,
}

impl Project {
    /// The name of the worker that `item` is for.
    pub fn worker_of<'a>(&'a self, item: &'a Item) -> Option<&'a str> {
        let named = item.options.worker.as_deref();
        named.or(self.config.default_worker())
    }

    /// Suggests what to write in place of the unknown worker `name`.
    pub fn help_for_unknown_worker(&self, name: &str) -> String {
        let known: Vec<&str> = self.config.workers.keys().map(String::as_str).collect();
        if known.is_empty() {
            return format!("add a [workers.NAME] table to {}", config::FILE_NAME);
        }

        match text::closest_match(name, known.iter().copied()) {
            Some(closest) => format!("did you mean `{closest}`?"),
            None => format!("{} has: {}", config::FILE_NAME, known.join(", ")),
        }
    }

    /// The absolute form of a path that is relative to the root.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// The absolute path of the directory that holds the ledger.
    pub fn state_dir(&self) -> PathBuf {
        self.root.join(STATE_DIR)
    }

    /// The path of `name` in the inbox's directory.
    pub fn inbox_sibling(&self, name: &str) -> String {
        match self.config.inbox.rsplit_once('/') {
            Some((dir, _)) => format!("{dir}/{name}"),
            None => name.to_owned(),
        }
    }

    pub fn completed_file(&self) -> String {
        self.inbox_sibling(COMPLETED_FILE)
    }

    pub fn failed_file(&self) -> String {
        self.inbox_sibling(FAILED_FILE)
    }

    pub fn summary_file(&self) -> String {
        self.inbox_sibling(SUMMARY_FILE)
    }

    pub fn rules_file(&self) -> String {
        self.inbox_sibling(RULES_FILE)
    }

    /// The directory that holds the directories of a run's jobs.
    pub fn run_dir(&self, run: &str) -> String {
        self.inbox_sibling(&format!("{RUNS_DIR}/{run}"))
    }

    /// The inbox and all that fbatch keeps beside it, as normalized paths.
    pub fn inbox_and_siblings(&self) -> Vec<String> {
        let siblings = INBOX_SIBLINGS.map(|name| self.inbox_sibling(name));
        siblings
            .iter()
            .chain([&self.config.inbox])
            .map(|path| paths::normalize(path))
            .collect()
    }

    /// All files and directories that fbatch writes or takes instructions from, as normalized
    /// paths.
    pub fn own_paths(&self) -> Vec<String> {
        let mut own = self.inbox_and_siblings();
        own.extend([config::FILE_NAME, RECIPES_DIR, STATE_DIR].map(str::to_owned));
        own
    }

    /// Globs for what changes in the course of using the queue: the sources and fbatch's records.
    pub fn queue_globs(&self) -> Vec<String> {
        let mut paths = self.inbox_and_siblings();
        paths.push(STATE_DIR.to_owned());

        let mut globs = self.config.designs.clone();
        globs.extend(paths.iter().map(|path| globset::escape(path)));
        globs
    }

    /// The files that the queue depends on and that fbatch could not generate again.
    pub fn irreplaceable_files(&self) -> Vec<String> {
        vec![
            self.config.inbox.clone(),
            self.completed_file(),
            self.failed_file(),
            self.summary_file(),
            self.rules_file(),
            config::FILE_NAME.to_owned(),
        ]
    }

    /// The files and directories that decide what fbatch runs, which an agent must not write to.
    pub fn control_paths(&self) -> Vec<String> {
        vec![
            config::FILE_NAME.to_owned(),
            RECIPES_DIR.to_owned(),
            self.config.inbox.clone(),
            self.summary_file(),
            self.rules_file(),
        ]
    }
}

/// Whether `path` is within one of [`Project::own_paths`], or within a `.git` directory.
pub fn is_reserved(path: &Path, own_paths: &[String]) -> bool {
    own_paths.iter().any(|own| path.starts_with(own))
        || path.iter().any(|part| part.eq_ignore_ascii_case(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_lead_from_the_pages_own_directory() {
        for (from, to, link) in [
            ("ideas/", "ideas/runs/1/a/output.md", "runs/1/a/output.md"),
            ("ideas/runs/2", "ideas/runs/1/a", "../1/a"),
            ("", "designs/a.md", "designs/a.md"),
            ("./ideas", "designs/a.md", "../designs/a.md"),
        ] {
            assert_eq!(paths::relative(from, to), link);
        }
    }

    #[test]
    fn own_paths_follow_the_inbox_and_cover_the_narrower_lists() {
        let project = Project {
            root: PathBuf::from("/project"),
            config: Config {
                inbox: "./notes/todo.md".to_owned(),
                ..Config::default()
            },
            recipes: Arc::default(),
            zone: TimeZone::UTC,
        };
        let own = project.own_paths();

        for path in [project.irreplaceable_files(), project.control_paths()].concat() {
            assert!(own.contains(&paths::normalize(&path)), "{path}");
        }
        assert!(is_reserved(Path::new("notes/runs/1/a.md"), &own));
        assert!(is_reserved(Path::new("vendor/.GIT/config"), &own));
        assert!(!is_reserved(Path::new("notes/runs.md"), &own));
    }
}
