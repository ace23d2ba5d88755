//! Looks for the ways to the user's checkout that could not be redirected.

mod links;
mod python;
mod scripts;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use self::scripts::CheckText;
use super::{Checkouts, variables};
use crate::base::error::Result;
use crate::evidence::check_target::{self, Leak, paths};
use crate::git::queries;
use crate::model::stored::Evidence;

/// Which code the worktree holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tested {
    /// A branch. A way to the user's files does no harm where those are the same as the branch's.
    Branch,
    /// No change yet, so any file may come to differ.
    AnyChange,
}

/// Warns of what may have kept `checks`, which have run in the worktree, from testing its code.
pub fn find(checkouts: &Checkouts, checks: &[&[String]], tested: Tested) -> Vec<Evidence> {
    let search = Search {
        checkouts,
        tested,
        differing_files: OnceCell::new(),
    };
    let leaks = search.run(checks);
    check_target::warnings(leaks.unwrap_or_else(|error| vec![Leak::Unknown(error.to_string())]))
}

struct Search<'a> {
    checkouts: &'a Checkouts,
    tested: Tested,
    /// Asked of git only once there is a leak to judge.
    differing_files: OnceCell<Vec<PathBuf>>,
}

impl Search<'_> {
    fn run(&self, checks: &[&[String]]) -> Result<Vec<Leak>> {
        let mut leaks = python::repointed_installs(self.checkouts)?;
        if checks.iter().all(|check| check.is_empty()) {
            return Ok(leaks);
        }

        let text = CheckText::read(self.checkouts, checks)?;
        leaks.extend(scripts::find(self, &text)?);
        leaks.extend(python::find(self, &text)?);
        leaks.extend(links::find(self)?);
        leaks.extend(self.search_paths()?);
        Ok(leaks)
    }

    /// Finds the libraries that a process can load only from the user's checkout.
    fn search_paths(&self) -> Result<Vec<Leak>> {
        let checkouts = self.checkouts;
        let mut leaks = Vec::new();

        for variable in paths::LIBRARY_VARIABLES {
            for dir in variables::search_path(checkouts, variable)? {
                if let Some(path) = checkouts.user_path(&dir)
                    && dir.exists()
                    && !checkouts.is_dependency(&path)?
                    && !checkouts.in_worktree(&path).exists()
                {
                    let variable = (*variable).to_owned();
                    leaks.push(Leak::SearchPath { variable, path });
                }
            }
        }
        Ok(leaks)
    }

    /// Whether it matters that a check used the user's `path` in place of the branch's.
    fn matters(&self, path: &Path) -> Result<bool> {
        if !self.checkouts.is_project_code(path)? {
            return Ok(false);
        }
        Ok(paths::is_build_output(path) || self.any_differs(|file| file.starts_with(path))?)
    }

    /// Whether the two checkouts differ in a file that `is_relevant` accepts.
    fn any_differs(&self, is_relevant: impl Fn(&Path) -> bool) -> Result<bool> {
        if self.tested == Tested::AnyChange {
            return Ok(true);
        }

        let files = match self.differing_files.get() {
            Some(files) => files,
            None => {
                let checkouts = self.checkouts;
                let files = queries::differing_files(&checkouts.user_top, &checkouts.worktree_top)?;
                self.differing_files.get_or_init(|| files)
            }
        };
        Ok(files.iter().any(|file| is_relevant(file)))
    }
}
