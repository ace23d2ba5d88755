//! Finds the program in a command, and the script that a shell or an interpreter is given.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::CHECK_LIKE;
use crate::base::paths::file_name;
use crate::base::text::regex;
use crate::evidence::check_definition::arguments::{is_short_flag, operands};

/// What may stand before the program in a command.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^(?:
            if|then|elif|else|do|while|until|!|\{ | \w+=.* | -.* | \d+[smh]?
          | (?:/usr/bin/)?env|exec|command|time|timeout|nice|ionice|nohup|setsid|stdbuf|xargs
          | xvfb-run|cross-env|dotenv|uvx?|poetry|pipenv|pdm|hatch|bundle|coverage|npx|bunx|run
        )$",
    )
});

/// The options of those prefixes that are followed by a value.
const PREFIX_OPTIONS: &[&str] = &[
    "-u",
    "--unset",
    "-s",
    "--signal",
    "--group",
    "--extra",
    "--with",
    "--python",
    "--package",
];

static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?:python[\d.]*|node|deno|tsx|ts-node|ruby|perl|php|lua|Rscript|pwsh|\$.*)$")
});

/// Programs that often get the name of a tool as an argument, and do not run it.
static NO_WRAPPER: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^(?:
            echo|printf|[ef]?grep|rg|test|\[\[?|which|type|hash|case|cat|cd|cp|ln|ls|mkdir|mv|rm
          | shellcheck|shfmt|git|apt|apt-get|apk|brew|dnf|pip3?
        )$",
    )
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Shell,
    Interpreter,
    Make,
    PackageScripts,
    Loop,
    Unknown,
}

/// What a shell is told to run.
pub enum ShellInput<'w> {
    Text(&'w str),
    Script(&'w str),
}

pub fn kind(program: &str) -> Kind {
    match file_name(program) {
        "sh" | "bash" | "dash" | "zsh" | "ksh" | "source" | "." => Kind::Shell,
        "make" | "gmake" | "just" => Kind::Make,
        "npm" | "pnpm" | "yarn" | "bun" | "composer" => Kind::PackageScripts,
        "run-s" | "run-p" | "npm-run-all" | "turbo" | "lerna" | "nx" => Kind::PackageScripts,
        "for" => Kind::Loop,
        name if INTERPRETER.is_match(name) => Kind::Interpreter,
        _ => Kind::Unknown,
    }
}

/// A command from its program on.
pub fn without_prefix<'c, 'w>(mut words: &'c [&'w str]) -> &'c [&'w str] {
    loop {
        words = match words {
            [option, _value, rest @ ..] if PREFIX_OPTIONS.contains(option) => rest,
            [word, rest @ ..] if PREFIX.is_match(word) => rest,
            _ => return words,
        };
    }
}

/// The command that an unknown program seems to run, as in `nix develop -c make test`.
pub fn wrapped_command<'c, 'w>(program: &str, args: &'c [&'w str]) -> Option<&'c [&'w str]> {
    if NO_WRAPPER.is_match(file_name(program)) {
        return None;
    }

    let starts_command = |index: &usize| {
        let word = args[*index];
        let is_plain_argument =
            matches!(word, "." | "./" | "source" | "for") || file_name(word).starts_with('$');
        let is_announced = matches!(args[..*index].last(), Some(&("-c" | "--command" | "--")));
        (kind(word) != Kind::Unknown && !is_plain_argument)
            || (is_announced && word.ends_with(".sh"))
    };
    (0..args.len())
        .find(starts_command)
        .map(|index| &args[index..])
}

/// `None` if the shell only checks the syntax, or is given nothing. Options after the first operand
/// belong to the script.
pub fn shell_input<'w>(args: &[&'w str]) -> Option<ShellInput<'w>> {
    let mut is_text = false;
    let mut args = args.iter();

    while let Some(&word) = args.next() {
        if !word.starts_with(['-', '+']) {
            return Some(if is_text {
                ShellInput::Text(word)
            } else {
                ShellInput::Script(word)
            });
        }
        if is_short_flag(word, 'n') {
            return None;
        }

        is_text |= is_short_flag(word, 'c');
        let has_value = is_short_flag(word, 'o')
            || matches!(word, "+o" | "-O" | "+O" | "--rcfile" | "--init-file");
        if has_value {
            args.next();
        }
    }
    None
}

/// The file that an interpreter runs. `None` if it only examines files, or runs none.
pub fn interpreted_script(args: &[&str]) -> Option<String> {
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
