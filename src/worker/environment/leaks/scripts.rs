//! Finds where a check's command, or a script that it names, reaches for the user's checkout.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Search;
use crate::base::error::{IoContext, Result};
use crate::base::text;
use crate::evidence::check_target::{Leak, commands};
use crate::process::program;
use crate::worker::environment::{Checkouts, variables};

/// How much of a script is read.
const MAX_SCRIPT_BYTES: u64 = 256 << 10;

/// The checks' commands as they were run, and the project's files that those name.
pub(super) struct CheckText {
    commands: Vec<String>,
    scripts: Vec<Script>,
    /// `PATH`, as the checks had it.
    program_dirs: Vec<PathBuf>,
}

struct Script {
    path: PathBuf,
    /// Without its comments. `None` for a compiled program.
    code: Option<String>,
}

impl CheckText {
    pub fn read(checkouts: &Checkouts, checks: &[&[String]]) -> Result<Self> {
        let mut text = Self {
            commands: Vec::new(),
            scripts: Vec::new(),
            program_dirs: variables::search_path(checkouts, "PATH")?,
        };

        let mut files = BTreeSet::new();
        for check in checks {
            let argv = checkouts.redirect_check(check)?;
            let command = argv.join(" ");

            let words = commands::words(&command).chain(commands::implied_scripts(&command));
            for word in words.chain(argv.iter().map(String::as_str)) {
                files.extend(text.locate(checkouts, word));
            }
            text.commands.push(command);
        }

        for path in files {
            let is_project_file = match checkouts.user_path(&path) {
                Some(relative) => !checkouts.is_dependency(&relative),
                None => path.starts_with(&checkouts.worktree_top),
            };
            if is_project_file {
                let code = read_code(&path)?;
                text.scripts.push(Script { path, code });
            }
        }
        Ok(text)
    }

    /// The file that `word` names, in the working directory or on `PATH`.
    pub fn locate(&self, checkouts: &Checkouts, word: &str) -> Option<PathBuf> {
        let local = checkouts.working_dir.join(word);
        if local.is_file() {
            return Some(local);
        }
        if word.contains('/') {
            return None;
        }

        let dirs: Vec<&Path> = self.program_dirs.iter().map(PathBuf::as_path).collect();
        let found = program::find(&format!("./{word}"), &dirs)?;
        Some(found.iter().collect())
    }

    /// The text of the commands and the scripts.
    pub fn all(&self) -> impl Iterator<Item = &str> {
        let scripts = self
            .scripts
            .iter()
            .filter_map(|script| script.code.as_deref());
        self.commands.iter().map(String::as_str).chain(scripts)
    }
}

fn read_code(path: &Path) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SCRIPT_BYTES).read_to_end(&mut bytes))
        .context("read", path)?;

    let is_text = !bytes.contains(&0);
    Ok(is_text.then(|| commands::without_comments(&String::from_utf8_lossy(&bytes))))
}

pub(super) fn find(search: &Search, text: &CheckText) -> Result<Vec<Leak>> {
    let checkouts = search.checkouts;
    let mut leaks = Vec::new();

    for command in &text.commands {
        leaks.extend(named_path(search, &text::truncate(command, 60), command)?);
        leaks.extend(relative_path(search, command)?);
        leaks.extend(parent_files(checkouts, command));
    }

    for script in &text.scripts {
        let user_path = checkouts.user_path(&script.path);
        if let Some(path) = &user_path
            && runs_code_beside_it(search, script, path)?
        {
            leaks.push(Leak::Program(path.clone()));
        }

        if let Some(code) = &script.code {
            let name = script.path.file_name().unwrap_or_default();
            leaks.extend(named_path(search, &name.to_string_lossy(), code)?);
        }
    }

    let build_dirs = text
        .all()
        .filter_map(commands::cargo_target_dir)
        .map(PathBuf::from);
    let shared = build_dirs.filter(|dir| !dir.starts_with(&checkouts.worktree_top));
    leaks.extend(shared.map(Leak::SharedBuildDir));
    Ok(leaks)
}

/// Whether `script`, which is the user's `path`, is or may run other code than the branch's.
fn runs_code_beside_it(search: &Search, script: &Script, path: &Path) -> Result<bool> {
    let is_suspect = match &script.code {
        Some(code) => commands::uses_own_location(code),
        // Version managers and installers keep other people's tools in hidden directories.
        None => which::which(&script.path).is_ok() && !path.to_string_lossy().starts_with('.'),
    };
    Ok(is_suspect || search.matters(path)?)
}

/// Finds the first path in `code` that leads to the user's version of the project.
fn named_path(search: &Search, name: &str, code: &str) -> Result<Option<Leak>> {
    let checkouts = search.checkouts;

    let ranges = checkouts.path_ranges(code).into_iter();
    let absolute = ranges.map(|range| PathBuf::from(&code[range]));
    let from_home = commands::words(code).filter_map(|word| {
        let rest = ["~/", "$HOME/", "${HOME}/"]
            .iter()
            .find_map(|home| word.strip_prefix(home))?;
        Some(std::env::home_dir()?.join(rest))
    });

    for named in absolute.chain(from_home) {
        if let Some(path) = checkouts.user_path(&named)
            && named.exists()
            && search.matters(&path)?
        {
            let named_in = name.to_owned();
            return Ok(Some(Leak::NamedPath { named_in, path }));
        }
    }
    Ok(None)
}

/// Finds a word of `command` that climbs out of the worktree to the user's version of the project.
/// Scripts are not searched, since they change their directory.
fn relative_path(search: &Search, command: &str) -> Result<Option<Leak>> {
    let checkouts = search.checkouts;

    for word in commands::words(command).filter(|word| word.starts_with("../")) {
        if let Some(path) = checkouts.user_path(&checkouts.working_dir.join(word))
            && search.matters(&path)?
        {
            let named_in = word.to_owned();
            return Ok(Some(Leak::NamedPath { named_in, path }));
        }
    }
    Ok(None)
}

/// Finds the files that the tools in `command` miss in the worktree, and then find above it.
fn parent_files(checkouts: &Checkouts, command: &str) -> Vec<Leak> {
    commands::files_searched_upwards(command)
        .into_iter()
        .filter(|name| !checkouts.own_dirs().any(|dir| dir.join(name).exists()))
        .filter(|name| {
            checkouts
                .enclosing_dirs()
                .any(|dir| dir.join(name).exists())
        })
        .map(|name| Leak::ParentFile(name.into()))
        .collect()
}
