//! Reads a check's command and its scripts, as far as that can be done without running them.

/// What a script uses to find the directory that it is in.
const OWN_LOCATION: &[&str] = &[
    "dirname",
    "${0%",
    "BASH_SOURCE",
    "realpath",
    "readlink",
    "__file__",
    "__dir__",
    "__FILE__",
    "import.meta",
    "FindBin",
    "require('.",
    "require(\".",
    "require_relative",
    "from '.",
    "from \".",
];

/// Tools that search the parent directories for a file, each with that file.
const UPWARD_SEARCHES: &[(&[&str], &str)] = &[
    (&["cargo"], "Cargo.toml"),
    (&["go"], "go.mod"),
    (&["npm", "npx", "pnpm", "yarn", "bun"], "package.json"),
    (&["pnpm"], "pnpm-workspace.yaml"),
    (&["uv", "poetry", "hatch", "pdm"], "pyproject.toml"),
    (&["tox"], "tox.ini"),
    (&["bundle"], "Gemfile"),
    (&["rake"], "Rakefile"),
    (&["just"], "justfile"),
];

/// Tools that run commands from a file which the check does not name, each with that file.
const IMPLIED_SCRIPTS: &[(&[&str], &str)] = &[
    (&["make", "gmake"], "Makefile"),
    (&["make", "gmake"], "GNUmakefile"),
    (&["just"], "justfile"),
    (&["npm", "pnpm", "yarn", "bun"], "package.json"),
];

/// How a command keeps Python from reading the `PYTHONPATH` that it inherits.
#[derive(Debug, PartialEq, Eq)]
pub struct PythonBypass {
    /// As it is written, such as `-I`.
    pub option: String,
    /// The relative directories that it has Python search first.
    pub search_dirs: Vec<String>,
}

/// Splits a script into words, without its quotes and operators.
pub fn words(script: &str) -> impl Iterator<Item = &str> {
    script
        .split(|character: char| character.is_whitespace() || ";&|'\"`<>".contains(character))
        .filter(|word| !word.is_empty())
}

/// Removes the lines of a script that are comments.
pub fn without_comments(script: &str) -> String {
    let is_code = |line: &&str| !line.trim_start().starts_with('#');
    script
        .lines()
        .filter(is_code)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Whether a script seems to use the files beside it, wherever it is started.
pub fn uses_own_location(script: &str) -> bool {
    OWN_LOCATION.iter().any(|sign| script.contains(sign))
}

/// The files that the tools in `script` look for in parent directories.
pub fn files_searched_upwards(script: &str) -> Vec<&'static str> {
    files_of_tools(script, UPWARD_SEARCHES)
}

/// The files from which the tools in `script` take further commands.
pub fn implied_scripts(script: &str) -> Vec<&'static str> {
    files_of_tools(script, IMPLIED_SCRIPTS)
}

fn files_of_tools(script: &str, table: &[(&[&str], &'static str)]) -> Vec<&'static str> {
    table
        .iter()
        .filter(|(tools, _)| words(script).any(|word| tools.contains(&program_name(word))))
        .map(|(_, file)| *file)
        .collect()
}

/// Whether `word` starts Python, directly or as one of its test runners.
pub fn is_python_program(word: &str) -> bool {
    let name =
        program_name(word).trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    ["python", "pypy", "pytest", "py.test", "coverage", "nose"].contains(&name)
}

fn program_name(word: &str) -> &str {
    word.rsplit('/')
        .next()
        .unwrap_or(word)
        .trim_start_matches('@')
}

/// Finds where `script` starts Python without the inherited `PYTHONPATH`.
pub fn python_bypasses(script: &str) -> Vec<PythonBypass> {
    // Quotes are dropped, so that `NAME="value"` stays one word.
    let script = script.replace(['"', '\''], "");
    let words: Vec<&str> = words(&script).collect();

    let mut bypasses = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let rest = &words[index + 1..];
        if let Some(value) = word.strip_prefix("PYTHONPATH=") {
            if !value.contains("PYTHONPATH") {
                bypasses.push(PythonBypass {
                    option: (*word).to_owned(),
                    search_dirs: value.split(':').map(relative_dir).collect(),
                });
            }
        } else if let Some(option) = isolating_option(word, rest) {
            bypasses.push(PythonBypass {
                option,
                search_dirs: Vec::new(),
            });
        }
    }
    bypasses
}

fn isolating_option(program: &str, arguments: &[&str]) -> Option<String> {
    match (program_name(program), arguments) {
        ("env", ["-i", ..]) => return Some("env -i".to_owned()),
        ("env", ["-u", "PYTHONPATH", ..]) => return Some("env -u PYTHONPATH".to_owned()),
        ("unset", ["PYTHONPATH", ..]) => return Some("unset PYTHONPATH".to_owned()),
        (name, _) if name.starts_with("python") || name.contains("PYTHON") => {}
        _ => return None,
    }

    let mut arguments = arguments.iter();
    while let Some(option) = arguments.next() {
        let letters = option.strip_prefix('-')?;
        // Each of these letters takes a value, and `c` and `m` also end Python's own options.
        let (flags, valued) =
            letters.split_at(letters.find(['c', 'm', 'W', 'X']).unwrap_or(letters.len()));
        if flags.contains(['I', 'E']) {
            return Some((*option).to_owned());
        }
        if valued.starts_with(['c', 'm']) {
            return None;
        }
        if valued.len() == 1 {
            arguments.next();
        }
    }
    None
}

/// Writes a directory without the shell's or make's name for the current one.
fn relative_dir(dir: &str) -> String {
    let current = ["$PWD", "${PWD}", "$(PWD)", "$(pwd)", "$(CURDIR)"];
    let rest = current.iter().find_map(|name| dir.strip_prefix(name));
    rest.map_or(dir, |rest| rest.trim_start_matches('/'))
        .to_owned()
}

/// The absolute directory in which `script` tells Cargo to build, if it does.
pub fn cargo_target_dir(script: &str) -> Option<&str> {
    let words: Vec<&str> = words(script).collect();

    words.iter().enumerate().find_map(|(index, word)| {
        let dir = match word.split_once('=').unwrap_or((word, "")) {
            ("--target-dir" | "CARGO_TARGET_DIR", "") => *words.get(index + 1)?,
            ("--target-dir" | "CARGO_TARGET_DIR", dir) => dir,
            _ => return None,
        };
        let is_absolute = ["/", "~/", "$HOME/"]
            .iter()
            .any(|start| dir.starts_with(start));
        let is_fixed = !dir.trim_start_matches("$HOME").contains('$');
        (is_absolute && is_fixed).then_some(dir)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(script: &str) -> Vec<String> {
        let bypasses = python_bypasses(script);
        bypasses.into_iter().map(|bypass| bypass.option).collect()
    }

    #[test]
    fn only_pythons_own_options_isolate_it() {
        assert_eq!(options(".venv/bin/python3.12 -I -m pytest"), ["-I"]);
        assert_eq!(options("python -W error -Em pytest"), ["-Em"]);
        assert!(options("python -m pytest -E slow").is_empty());
        assert!(options("python -WError run.py -I; grep -E x").is_empty());
    }

    #[test]
    fn a_search_path_is_a_bypass_unless_it_keeps_the_inherited_one() {
        let bypasses = python_bypasses("PYTHONPATH=\"$PWD/src:lib\" pytest");

        assert_eq!(bypasses[0].search_dirs, ["src", "lib"]);
        assert!(options("PYTHONPATH=src:$PYTHONPATH pytest").is_empty());
    }

    #[test]
    fn only_a_fixed_absolute_build_directory_is_shared() {
        assert_eq!(cargo_target_dir("cargo test --target-dir /t"), Some("/t"));
        assert_eq!(
            cargo_target_dir("CARGO_TARGET_DIR=~/t cargo test"),
            Some("~/t")
        );
        assert_eq!(cargo_target_dir("cargo test --target-dir=t"), None);
        assert_eq!(
            cargo_target_dir("CARGO_TARGET_DIR=/t$FBATCH_SLOT cargo"),
            None
        );
    }

    #[test]
    fn a_file_counts_only_for_its_own_tool() {
        assert_eq!(files_searched_upwards("/bin/cargo test"), ["Cargo.toml"]);
        assert!(files_searched_upwards("pytest tests/cargo.py").is_empty());
    }
}
