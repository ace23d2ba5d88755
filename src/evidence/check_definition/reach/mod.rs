//! Follows a command to all that it runs, as the base has it, and notes what the branch changes.

mod programs;
mod task_runners;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use self::programs::{Kind, ShellInput};
use super::arguments::{option_value, parent, resolve};
use super::shell;
use super::{BranchFiles, ReachedCommand, Side, settings};
use crate::base::error::Result;
use crate::base::paths::file_name;
use crate::base::text::regex;
use crate::evidence::testing::{Role, TestPaths};

/// The path of a script that serves the check, where another would be the code under test.
static CHECK_LIKE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?ix) (?:^|[/_.-]) (?:run)?(?:tests?|checks?|lint|verify|validate|ci) (?:$|[/_.-])
          | (?:^|/)(?:scripts?|tools|hack)/",
    )
});

/// A string in a program that names a script.
static QUOTED_SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"["' ]([\w./-]+\.(?:sh|py|[cm]?js|rb))["' ]"#));

/// Python looks for these in the working directory first.
const PYTHON_TOOLS: &[&str] = &[
    "pytest",
    "_pytest",
    "unittest",
    "doctest",
    "coverage",
    "tox",
    "nox",
    "mypy",
    "ruff",
    "flake8",
    "pylint",
    "black",
    "py_compile",
    "compileall",
    "sitecustomize",
    "usercustomize",
];

// These bound the work on scripts and makefiles that call each other.
const MAX_VISITS: usize = 1000;
const MAX_DEPTH: usize = 40;
const MAX_COMMANDS: usize = 100_000;

/// How many directories a relative path is tried from.
const MAX_DIRS: usize = 8;

/// Where a command is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// In fbatch's configuration.
    Configured,
    Script,
    Test,
}

/// What some commands run.
pub struct Reach<'a> {
    files: &'a dyn BranchFiles,
    changed_paths: BTreeSet<&'a str>,
    visited: BTreeSet<String>,
    /// The file whose commands are being followed.
    file: Option<String>,
    depth: usize,
    pub commands: Vec<ReachedCommand>,
    /// Whether a limit left something out.
    pub is_cut: bool,
    /// The last part of every word in every command, among which are the tools that run.
    pub words: BTreeSet<String>,
    /// The files in which the branch changes something that runs.
    pub changed: BTreeSet<String>,
}

impl<'a> Reach<'a> {
    pub fn of(commands: &[&[String]], files: &'a dyn BranchFiles) -> Result<Self> {
        let mut reach = Self {
            files,
            changed_paths: files.changed().into_iter().collect(),
            visited: BTreeSet::new(),
            file: None,
            depth: 0,
            commands: Vec::new(),
            is_cut: false,
            words: BTreeSet::new(),
            changed: BTreeSet::new(),
        };
        for argv in commands {
            let words: Vec<&str> = argv.iter().map(String::as_str).collect();
            reach.record(&words);
            reach.follow_command(&words, false, &[String::new()], Origin::Configured)?;
        }
        reach.find_shadows();
        Ok(reach)
    }

    /// Follows `script`, which is written in the file at `path`.
    fn follow_text_in(
        &mut self,
        path: &str,
        script: &str,
        dirs: &[String],
        origin: Origin,
    ) -> Result<()> {
        let caller = self.file.replace(path.to_owned());
        self.follow_text(script, dirs, origin)?;
        self.file = caller;
        Ok(())
    }

    /// `dirs` are those that a relative path may start from, with the likeliest last.
    fn follow_text(&mut self, script: &str, dirs: &[String], origin: Origin) -> Result<()> {
        let mut dirs = dirs.to_vec();
        for command in shell::commands(script) {
            if self.commands.len() >= MAX_COMMANDS {
                self.is_cut = true;
                break;
            }

            let words: Vec<&str> = command.words.iter().map(String::as_str).collect();
            self.record(&words);
            match words.as_slice() {
                ["cd" | "pushd", dir] => {
                    if let Some(dir) = resolve(&dirs, dir).pop() {
                        dirs.retain(|known| *known != dir);
                        dirs.push(dir);
                    }
                    // The first ones stay, since a script often returns to where it began.
                    if dirs.len() > MAX_DIRS {
                        dirs.remove(MAX_DIRS / 2);
                    }
                }
                _ => self.follow_command(&words, command.is_examined, &dirs, origin)?,
            }
        }
        Ok(())
    }

    fn record(&mut self, words: &[&str]) {
        self.words
            .extend(words.iter().map(|word| file_name(word).to_owned()));
        self.commands.push(ReachedCommand {
            file: self.file.clone(),
            words: words.iter().map(|&word| word.to_owned()).collect(),
        });
    }

    fn follow_command(
        &mut self,
        words: &[&str],
        is_examined: bool,
        dirs: &[String],
        origin: Origin,
    ) -> Result<()> {
        if self.depth == MAX_DEPTH {
            self.is_cut = true;
            return Ok(());
        }

        self.depth += 1;
        self.follow_program(words, is_examined, dirs, origin)?;
        self.depth -= 1;
        Ok(())
    }

    fn follow_program(
        &mut self,
        words: &[&str],
        is_examined: bool,
        dirs: &[String],
        origin: Origin,
    ) -> Result<()> {
        let Some((&program, args)) = programs::without_prefix(words).split_first() else {
            return Ok(());
        };
        let name = file_name(program);
        self.note_named_settings(name, args, dirs);

        let mut scripts = Vec::from_iter(program.contains('/').then(|| program.to_owned()));
        match programs::kind(program) {
            Kind::Shell => match programs::shell_input(args) {
                Some(ShellInput::Text(text)) => self.follow_text(text, dirs, origin)?,
                Some(ShellInput::Script(path)) => scripts.push(path.to_owned()),
                None => {}
            },
            Kind::Interpreter => scripts.extend(programs::interpreted_script(args)),
            Kind::Make => self.follow_make(name, args, dirs)?,
            Kind::PackageScripts => self.follow_package_scripts(name, args, dirs)?,
            Kind::Loop => {
                let is_check = |word: &&&str| word.ends_with(".sh") && CHECK_LIKE.is_match(word);
                scripts.extend(args.iter().filter(is_check).map(|&word| word.to_owned()));
            }
            Kind::Unknown => {
                // As in `uv run check.py`.
                if words.contains(&"run") && name.contains('.') {
                    scripts.push(program.to_owned());
                }
                if let Some(wrapped) = programs::wrapped_command(program, args) {
                    self.follow_command(wrapped, is_examined, dirs, origin)?;
                }
            }
        }

        for path in scripts.iter().flat_map(|script| resolve(dirs, script)) {
            let is_part_of_check = match origin {
                _ if CHECK_LIKE.is_match(&path) => true,
                _ if is_examined => false,
                Origin::Configured => true,
                Origin::Script => path.ends_with(".sh") || matches!(name, "gradlew" | "mvnw"),
                Origin::Test => false,
            };
            if is_part_of_check {
                self.follow_script(&path, dirs)?;
            }
        }
        Ok(())
    }

    fn follow_script(&mut self, path: &str, dirs: &[String]) -> Result<()> {
        self.note(path);
        if !self.visit(path.to_owned()) {
            return Ok(());
        }
        let Some(text) = self.files.read(Side::Base, path)? else {
            return Ok(());
        };

        let mut dirs = dirs.to_vec();
        if !dirs.iter().any(|dir| dir == parent(path)) {
            dirs.insert(0, parent(path).to_owned());
        }

        let is_test = TestPaths::new(&[], &[]).role(path) == Some(Role::Test);
        let first_line = text.lines().next().unwrap_or_default();
        let is_shell = match first_line.strip_prefix("#!") {
            Some(interpreter) => interpreter.contains("sh"),
            None => path.ends_with("sh") || !file_name(path).contains('.'),
        };
        if is_shell {
            let origin = if is_test {
                Origin::Test
            } else {
                Origin::Script
            };
            return self.follow_text_in(path, &text, &dirs, origin);
        }

        let words = text.split(|sign: char| !sign.is_alphanumeric() && sign != '-');
        self.words.extend(words.map(str::to_owned));
        for found in QUOTED_SCRIPT.captures_iter(&text) {
            if CHECK_LIKE.is_match(&found[1]) {
                let called = format!("./{}", &found[1]);
                self.follow_command(&[&called], false, &dirs, Origin::Script)?;
            }
        }
        Ok(())
    }

    /// Notes a file that is given as a tool's configuration.
    fn note_named_settings(&mut self, program: &str, args: &[&str], dirs: &[String]) {
        const OPTIONS: &[&str] = &["--config", "--config-file", "--configuration", "--rcfile"];

        let is_option = |flag: &str| match flag {
            "-c" => {
                matches!(program, "pytest" | "jest" | "vitest" | "eslint" | "phpunit")
                    || args.contains(&"pytest")
            }
            _ => OPTIONS.contains(&flag),
        };
        let Some(value) = option_value(args, is_option) else {
            return;
        };
        if !settings::serves_several_purposes(value) {
            resolve(dirs, value).iter().for_each(|path| self.note(path));
        }
    }

    /// Notes new files that would run in place of a tool.
    fn find_shadows(&mut self) {
        let runs_python = self
            .words
            .iter()
            .any(|word| word.starts_with("python") || PYTHON_TOOLS.contains(&word.as_str()));

        for path in self.files.added() {
            let module = path.strip_suffix(".py").unwrap_or_default();
            let module = module
                .trim_end_matches("/__init__")
                .trim_end_matches("/__main__");
            let is_used = self.words.contains(module.trim_start_matches('_'))
                || module.ends_with("customize");
            let shadows_module = runs_python && PYTHON_TOOLS.contains(&module) && is_used;
            let shadows_program =
                path.contains("node_modules/.bin/") && self.words.contains(file_name(path));

            if shadows_module || shadows_program {
                self.note(path);
            }
        }
    }

    fn note(&mut self, path: &str) {
        if self.changed_paths.contains(path) {
            self.changed.insert(path.to_owned());
        }
    }

    /// Whether `key` is met for the first time.
    fn visit(&mut self, key: String) -> bool {
        if self.visited.len() == MAX_VISITS {
            self.is_cut |= !self.visited.contains(&key);
            return false;
        }
        self.visited.insert(key)
    }
}
