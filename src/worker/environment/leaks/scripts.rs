//! Finds where a check's command, or a script that it names, reaches for the user's checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Search;
use crate::base::error::Result;
use crate::base::text;
use crate::evidence::check_definition::ReachedCommand;
use crate::evidence::check_target::{Leak, commands, paths};
use crate::worker::environment::{Checkouts, check_commands};

/// The commands that the checks reach, and the project's files that the checks name.
pub(super) struct CheckText {
    pub commands: Vec<ReachedCommand>,
    scripts: Vec<Script>,
    /// `PATH`, as the checks had it.
    program_dirs: Vec<PathBuf>,
}

struct Script {
    path: PathBuf,
    /// From the project, as in [`ReachedCommand::file`].
    name: String,
    /// Without its comments. `None` for a compiled program.
    code: Option<String>,
}

impl CheckText {
    pub fn read(checkouts: &Checkouts, checks: &[&[String]]) -> Result<Self> {
        let checks = check_commands::as_run(checkouts, checks)?;
        let mut text = Self {
            commands: check_commands::reached(checkouts, &checks)?,
            scripts: Vec::new(),
            program_dirs: check_commands::program_dirs(checkouts)?,
        };

        let words = text.configured().flatten();
        let files: BTreeSet<PathBuf> = words
            .filter_map(|word| text.locate(checkouts, word))
            .collect();
        for path in files {
            text.add_script(checkouts, path)?;
        }
        Ok(text)
    }

    fn add_script(&mut self, checkouts: &Checkouts, path: PathBuf) -> Result<()> {
        let user_path = checkouts.user_path(&path);
        let own_path = path.strip_prefix(&checkouts.worktree_top).ok();
        let Some(relative) = user_path.as_deref().or(own_path) else {
            return Ok(());
        };
        if checkouts.is_dependency(relative)? {
            return Ok(());
        }

        let name = check_commands::from_project(checkouts, relative);
        if user_path.is_some() {
            // It is named by an absolute path, which has not been followed.
            let reached = check_commands::reached(checkouts, &[vec![name.clone()]])?;
            self.commands
                .extend(reached.into_iter().filter(|command| command.file.is_some()));
        }

        let code = check_commands::read_script(&path)?;
        self.scripts.push(Script {
            name: name.trim_start_matches("./").to_owned(),
            code: code.as_deref().map(commands::without_comments),
            path,
        });
        Ok(())
    }

    /// The file that `word` names, in the working directory or on `PATH`.
    pub fn locate(&self, checkouts: &Checkouts, word: &str) -> Option<PathBuf> {
        let local = checkouts.working_dir.join(word);
        if local.is_file() {
            return Some(local);
        }
        check_commands::find_program(&self.program_dirs, word)
    }

    /// The words of the commands that are written in the checks themselves.
    fn configured(&self) -> impl Iterator<Item = &[String]> {
        let commands = self
            .commands
            .iter()
            .filter(|command| command.file.is_none());
        commands.map(|command| command.words.as_slice())
    }

    /// Whether the commands in `script` are known, so that the rest of its text does not count.
    fn has_commands_of(&self, script: &Script) -> bool {
        let mut files = self
            .commands
            .iter()
            .filter_map(|command| command.file.as_ref());
        files.any(|file| *file == script.name)
    }
}

pub(super) fn find(search: &Search, text: &CheckText) -> Result<Vec<Leak>> {
    let checkouts = search.checkouts;
    let mut leaks = Vec::new();

    for words in text.configured() {
        leaks.extend(relative_path(search, words)?);
        leaks.extend(parent_files(checkouts, words));
    }

    for command in &text.commands {
        let name = match &command.file {
            Some(file) => file.clone(),
            None => text::truncate(&command.words.join(" "), 60).to_string(),
        };
        for word in &command.words {
            leaks.extend(named_path(search, &name, word)?);
        }

        let build_dir = commands::cargo_target_dir(&command.words).map(PathBuf::from);
        let shared = build_dir.filter(|dir| !dir.starts_with(&checkouts.worktree_top));
        leaks.extend(shared.map(Leak::SharedBuildDir));
    }

    for script in &text.scripts {
        if let Some(path) = checkouts.user_path(&script.path)
            && runs_code_beside_it(search, script, &path)?
        {
            leaks.push(Leak::Program(path));
        }

        if let Some(code) = &script.code
            && !text.has_commands_of(script)
        {
            leaks.extend(named_path(search, &script.name, code)?);
        }
    }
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
    let from_home =
        paths::find_in_home(code).filter_map(|rest| Some(std::env::home_dir()?.join(rest)));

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

/// Finds a word of a command that climbs out of the worktree to the user's version of the project.
/// Scripts are not searched, since they change their directory.
fn relative_path(search: &Search, words: &[String]) -> Result<Option<Leak>> {
    let checkouts = search.checkouts;

    for word in words.iter().filter(|word| word.starts_with("../")) {
        if let Some(path) = checkouts.user_path(&checkouts.working_dir.join(word))
            && search.matters(&path)?
        {
            let named_in = word.to_owned();
            return Ok(Some(Leak::NamedPath { named_in, path }));
        }
    }
    Ok(None)
}

/// Finds the files that the tools of a command miss in the worktree, and then find above it.
fn parent_files(checkouts: &Checkouts, words: &[String]) -> Vec<Leak> {
    commands::files_searched_upwards(words)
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
