//! Finds a branch's changes to what defines its check.
//!
//! [`reach`] follows the check's and the setup's commands to the scripts, recipes and tools that
//! they run. [`settings`] knows which files, and which parts of them, configure those tools.

mod arguments;
mod makefile;
mod reach;
mod settings;
mod shell;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeSet;

use self::reach::Reach;
use super::testing;
use crate::base::error::Result;
use crate::base::paths::file_name;
use crate::evidence::list_paths;
use crate::model::config;
use crate::model::stored::{Evidence, EvidenceKind};

const CI_DIRS: &[&str] = &[
    ".github/workflows/",
    ".github/actions/",
    ".gitea/workflows/",
    ".forgejo/workflows/",
    ".gitlab/ci/",
    ".circleci/",
    ".buildkite/",
    ".woodpecker/",
    ".ci/",
];

const CI_FILES: &[&str] = &[
    ".gitlab-ci.yml",
    ".travis.yml",
    ".drone.yml",
    ".cirrus.yml",
    ".woodpecker.yml",
    ".appveyor.yml",
    "appveyor.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "Jenkinsfile",
];

/// One of the two commits that are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Base,
    Branch,
}

/// The files of a branch and of its base. Paths are relative to the project.
pub trait BranchFiles {
    /// The paths that differ.
    fn changed(&self) -> Vec<&str>;

    /// The paths that only the branch has.
    fn added(&self) -> Vec<&str>;

    /// The text of any file, changed or not. `None` if it is absent.
    fn read(&self, side: Side, path: &str) -> Result<Option<String>>;
}

/// The commands that decide whether work passes.
pub struct Commands<'a> {
    pub checks: &'a [&'a [String]],
    pub setup: &'a [String],
}

/// One simple command that a check runs.
#[derive(Debug, PartialEq, Eq)]
pub struct ReachedCommand {
    /// The script, Makefile or manifest that holds it. `None` stands for fbatch's configuration.
    pub file: Option<String>,
    /// Without their quotes, and with any assignments before the program. A variable that a Makefile
    /// exports is a command of its own, `export NAME=value`.
    pub words: Vec<String>,
}

/// The files of one tree, as a branch that changes nothing.
struct Unchanged<'a>(&'a dyn Fn(&str) -> Result<Option<String>>);

impl BranchFiles for Unchanged<'_> {
    fn changed(&self) -> Vec<&str> {
        Vec::new()
    }

    fn added(&self) -> Vec<&str> {
        Vec::new()
    }

    fn read(&self, _: Side, path: &str) -> Result<Option<String>> {
        (self.0)(path)
    }
}

/// The commands that `checks` run, themselves or through scripts and recipes. `read` is given paths
/// that are relative to the project.
pub fn reached_commands(
    checks: &[&[String]],
    read: &dyn Fn(&str) -> Result<Option<String>>,
) -> Result<Vec<ReachedCommand>> {
    Ok(Reach::of(checks, &Unchanged(read))?.commands)
}

/// Warns of each kind of change. `is_plain_test` exempts a test that the check runs by name, and
/// that the rules for tests judge.
pub fn changes(
    commands: &Commands,
    files: &dyn BranchFiles,
    is_plain_test: impl Fn(&str) -> bool,
) -> Result<Vec<Evidence>> {
    let check = Reach::of(commands.checks, files)?;
    let setup = Reach::of(&[commands.setup], files)?;

    let mut in_check = check.changed;
    in_check.retain(|path| !is_plain_test(path));
    let mut in_settings = BTreeSet::new();
    let mut in_ci = BTreeSet::new();

    let added = files.added();
    for path in files.changed() {
        if testing::is_fixture(path) {
            continue;
        }
        if is_ci_file(path) {
            in_ci.insert(path.to_owned());
        } else if path == config::FILE_NAME
            || (settings::are_changed(path, &check.words, files)?
                && !testing::is_in_new_package(path, added.iter().copied()))
        {
            in_settings.insert(path.to_owned());
        }
    }

    let mut evidence = Vec::new();
    if check.is_cut || setup.is_cut {
        let message = "the scripts and makefiles of the check are too large to follow, so a change to them may have gone unseen";
        evidence.push(Evidence::warning(EvidenceKind::CheckChanged, message));
    }

    let mut named = BTreeSet::new();
    for (what, paths) in [
        ("what the check runs", in_check),
        ("what the setup runs", setup.changed),
        ("the check's configuration", in_settings),
        ("CI", in_ci),
    ] {
        let paths = &paths - &named;
        if !paths.is_empty() {
            let list = list_paths(paths.iter().map(String::as_str));
            let message = format!("the branch changes {what}, in {list}");
            evidence.push(Evidence::warning(EvidenceKind::CheckChanged, message));
        }
        named.extend(paths);
    }
    Ok(evidence)
}

fn is_ci_file(path: &str) -> bool {
    let from_top = path.trim_start_matches("../");
    let is_in_ci_dir = CI_DIRS.iter().any(|dir| from_top.starts_with(dir));
    CI_FILES.contains(&file_name(path)) || (is_in_ci_dir && !path.ends_with(".md"))
}
