//! Follows a command to all that it runs, as the base has it, and notes what the branch changes.

mod task_runners;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::arguments::{is_short_flag, operands, option_value, parent, resolve};
use super::shell::{self, Command};
use super::{BranchFiles, Side, settings};
use crate::base::error::Result;
use crate::evidence::testing::{Role, TestPaths, compile, file_name};

/// What may stand before the program in a command.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?x)^(?:
            if|then|elif|else|do|while|until|!|\{ | \w+=.* | -.* | \d+[smh]?
          | env|exec|command|time|timeout|nice|nohup|xargs|xvfb-run|cross-env|dotenv
          | uvx?|poetry|pipenv|pdm|hatch|bundle|coverage|npx|bunx|run
        )$",
    )
});

static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"^(?:python[\d.]*|node|deno|tsx|ts-node|ruby|perl|php|lua|Rscript|pwsh|\$.*)$")
});

/// The path of a script that serves the check, where another would be the code under test.
static CHECK_LIKE: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?ix) (?:^|[/_.-]) (?:run)?(?:tests?|checks?|lint|verify|validate|ci) (?:$|[/_.-])
          | (?:^|/)(?:scripts?|tools|hack)/",
    )
});

/// A string in a program that names a script.
static QUOTED_SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"["' ]([\w./-]+\.(?:sh|py|[cm]?js|rb))["' ]"#));

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "source", "."];
const PACKAGE_MANAGERS: &[&str] = &["npm", "pnpm", "yarn", "bun", "composer"];
const SCRIPT_RUNNERS: &[&str] = &["run-s", "run-p", "npm-run-all", "turbo", "lerna", "nx"];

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

/// Bounds the work on scripts and makefiles that call each other.
const MAX_VISITS: usize = 200;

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
            words: BTreeSet::new(),
            changed: BTreeSet::new(),
        };
        for argv in commands {
            let command = Command {
                words: argv.to_vec(),
                is_examined: false,
            };
            reach.follow_command(&command, &[String::new()], Origin::Configured)?;
        }
        reach.find_shadows();
        Ok(reach)
    }

    /// `dirs` are those that a relative path may start from, with the likeliest last.
    fn follow_text(&mut self, script: &str, dirs: &[String], origin: Origin) -> Result<()> {
        let mut dirs = dirs.to_vec();
        for command in shell::commands(script) {
            match command.words.as_slice() {
                [program, dir] if matches!(program.as_str(), "cd" | "pushd") => {
                    dirs.extend(resolve(&dirs, dir).pop());
                }
                _ => self.follow_command(&command, &dirs, origin)?,
            }
        }
        Ok(())
    }

    fn follow_command(&mut self, command: &Command, dirs: &[String], origin: Origin) -> Result<()> {
        let all_words = command.words.iter().map(String::as_str);
        self.words
            .extend(all_words.clone().map(|word| file_name(word).to_owned()));

        let words: Vec<&str> = all_words.skip_while(|word| PREFIX.is_match(word)).collect();
        let Some((&program, args)) = words.split_first() else {
            return Ok(());
        };
        self.note_named_settings(file_name(program), args, dirs);

        let name = file_name(program);
        let mut scripts = Vec::from_iter(program.contains('/').then(|| program.to_owned()));
        if SHELLS.contains(&name) {
            if let Some(text) = option_value(args, |flag| is_short_flag(flag, 'c')) {
                return self.follow_text(text, dirs, origin);
            }
            if !args.iter().any(|flag| is_short_flag(flag, 'n')) {
                scripts.extend(
                    operands(args, &["-o", "-eo", "-euo"])
                        .first()
                        .map(|&path| path.to_owned()),
                );
            }
        } else if INTERPRETER.is_match(name) {
            scripts.extend(interpreted_script(args));
        } else if matches!(name, "make" | "gmake" | "just") {
            self.follow_make(name, args, dirs)?;
        } else if PACKAGE_MANAGERS.contains(&name) || SCRIPT_RUNNERS.contains(&name) {
            self.follow_package_scripts(name, args, dirs)?;
        } else if name == "for" {
            let listed = args
                .iter()
                .filter(|word| word.ends_with(".sh") && CHECK_LIKE.is_match(word));
            scripts.extend(listed.map(|&word| word.to_owned()));
        } else if command.words.iter().any(|word| word == "run") && name.contains('.') {
            // As in `uv run check.py`.
            scripts.push(program.to_owned());
        }

        for path in scripts.iter().flat_map(|script| resolve(dirs, script)) {
            let is_part_of_check = match origin {
                _ if CHECK_LIKE.is_match(&path) => true,
                _ if command.is_examined => false,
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

        let dirs = [&[parent(path).to_owned()], dirs].concat();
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
            return self.follow_text(&text, &dirs, origin);
        }

        let words = text.split(|sign: char| !sign.is_alphanumeric() && sign != '-');
        self.words.extend(words.map(str::to_owned));
        for found in QUOTED_SCRIPT.captures_iter(&text) {
            if CHECK_LIKE.is_match(&found[1]) {
                for called in resolve(&dirs, &found[1]) {
                    self.follow_script(&called, &dirs)?;
                }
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
        self.visited.len() < MAX_VISITS && self.visited.insert(key)
    }
}

/// The file that an interpreter runs. `None` if it only examines files, or runs none.
fn interpreted_script(args: &[&str]) -> Option<String> {
    const NO_SCRIPT: &[&str] = &["-c", "-e", "-l", "--check", "--eval", "--test"];

    let first = operands(args, &["-W", "-X", "-I", "-r", "--require", "--import"])
        .into_iter()
        .find(|&word| word != "run")?;
    let options = &args[..args.iter().position(|&word| word == first)?];
    if options.contains(&"-m") {
        let path = format!("{}.py", first.replace('.', "/"));
        return CHECK_LIKE.is_match(&path).then_some(path);
    }
    (!options.iter().any(|option| NO_SCRIPT.contains(option))).then(|| first.to_owned())
}
