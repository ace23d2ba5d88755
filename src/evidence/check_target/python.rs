//! Tells where the commands that a check reaches make Python look for modules.

use super::commands::program_name;
use crate::evidence::check_definition::ReachedCommand;

const INTERPRETERS: &[&str] = &["python", "pypy"];
const TEST_RUNNERS: &[&str] = &["pytest", "py.test", "coverage", "nose"];

/// Programs that run none of their arguments.
const NON_LAUNCHERS: &[&str] = &[
    "[", "cd", "echo", "grep", "install", "mkdir", "printf", "rm", "test", "type", "which",
];

/// One start of Python.
#[derive(Debug, Default)]
pub struct PythonRun {
    /// As it is written. `None` if a tool of another name starts it.
    pub program: Option<String>,
    /// The relative directory that it searches before any other.
    pub start_dir: Option<String>,
    pub bypasses: Vec<PythonBypass>,
}

/// How a command keeps Python from reading the `PYTHONPATH` that it inherits.
#[derive(Clone, Debug)]
pub struct PythonBypass {
    /// As it is written, such as `-I`.
    pub option: String,
    /// The relative directories that it has Python search instead.
    pub search_dirs: Vec<String>,
}

impl PythonBypass {
    fn without_dirs(option: &str) -> Self {
        Self {
            option: option.to_owned(),
            search_dirs: Vec::new(),
        }
    }
}

/// Finds where `commands` start Python.
pub fn runs(commands: &[ReachedCommand]) -> Vec<PythonRun> {
    let mut runs = Vec::new();
    // An `export`, or a variable before `make` or a script, may reach any of the other commands.
    let mut inherited = Vec::new();

    for command in commands {
        let words: Vec<&str> = command.words.iter().map(String::as_str).collect();
        let mut launching = words
            .iter()
            .take_while(|word| !NON_LAUNCHERS.contains(word));

        match launching.position(|word| is_python(word)) {
            Some(index) => {
                runs.extend(read_run(&words[..index], words[index], &words[index + 1..]))
            }
            None => inherited.extend(variable_bypass(&words)),
        }
    }

    if runs.is_empty() && !inherited.is_empty() {
        runs.push(PythonRun::default());
    }
    for run in runs.iter_mut().filter(|run| run.bypasses.is_empty()) {
        run.bypasses.clone_from(&inherited);
    }
    runs
}

fn is_python(word: &str) -> bool {
    let is_script_text = word.contains(char::is_whitespace) && !word.starts_with('/');
    let is_program = is_interpreter(word) || TEST_RUNNERS.contains(&without_version(word));
    is_program && !is_script_text && !word.contains('=')
}

fn is_interpreter(word: &str) -> bool {
    let name = without_version(word);
    let is_variable = name.starts_with('$') && name.contains("PYTHON") && !name.contains("PATH");
    is_variable || INTERPRETERS.contains(&name)
}

fn without_version(word: &str) -> &str {
    program_name(word).trim_end_matches(|last: char| last.is_ascii_digit() || last == '.')
}

/// Returns `None` for a command that runs no code of the project, such as `python --version`.
fn read_run(before: &[&str], program: &str, arguments: &[&str]) -> Option<PythonRun> {
    let mut run = PythonRun {
        program: Some(program.to_owned()),
        start_dir: None,
        bypasses: Vec::from_iter(variable_bypass(before)),
    };

    let arguments = match (without_version(program), arguments) {
        ("coverage", ["run", rest @ ..]) => rest,
        ("coverage", _) => return None,
        _ if is_interpreter(program) => arguments,
        _ => return Some(run),
    };

    let mut omits_start_dir = false;
    let mut arguments = arguments.iter();
    let start_dir = loop {
        let Some(argument) = arguments.next() else {
            // Without arguments, it reads its code from standard input.
            break (!before.contains(&"command")).then_some(".")?;
        };
        let Some(letters) = argument.strip_prefix('-') else {
            break argument.rsplit_once('/').map_or(".", |(dir, _)| dir);
        };
        if matches!(letters, "V" | "-version") {
            return None;
        }
        if letters.starts_with('-') {
            continue;
        }

        // Each of these letters takes a value, and `c` and `m` also end Python's own options.
        let (flags, valued) =
            letters.split_at(letters.find(['c', 'm', 'W', 'X']).unwrap_or(letters.len()));
        omits_start_dir |= flags.contains(['I', 'P']);
        if flags.contains(['I', 'E']) {
            run.bypasses = vec![PythonBypass::without_dirs(argument)];
        }
        if letters.is_empty() || valued.starts_with(['c', 'm']) {
            break ".";
        }
        if valued.len() == 1 {
            arguments.next();
        }
    };

    run.start_dir = (!omits_start_dir).then(|| relative_dir(start_dir));
    Some(run)
}

/// Finds the last of `words` that replaces or removes `PYTHONPATH`.
fn variable_bypass(words: &[&str]) -> Option<PythonBypass> {
    (0..words.len()).rev().find_map(|index| {
        if let Some(value) = words[index].strip_prefix("PYTHONPATH=") {
            // The word may be a whole script, whose commands are judged one by one.
            let is_script_text =
                index > 0 && words[index - 1].ends_with('c') && words[index - 1].starts_with('-');
            return (!value.contains("PYTHONPATH") && !is_script_text).then(|| PythonBypass {
                option: words[index].to_owned(),
                search_dirs: value.split(':').map(relative_dir).collect(),
            });
        }

        let option = match (program_name(words[index]), &words[index + 1..]) {
            ("env", ["-i", ..]) => "env -i",
            ("env", ["-u", "PYTHONPATH", ..]) => "env -u PYTHONPATH",
            ("unset", names) if names.contains(&"PYTHONPATH") => "unset PYTHONPATH",
            _ => return None,
        };
        Some(PythonBypass::without_dirs(option))
    })
}

/// Writes a directory without the shell's or make's name for the current one.
fn relative_dir(dir: &str) -> String {
    let current = ["$PWD", "${PWD}", "$CURDIR"];
    let rest = current.iter().find_map(|name| dir.strip_prefix(name));
    rest.map_or(dir, |rest| rest.trim_start_matches('/'))
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::check_definition::reached_commands;

    /// The first start of Python by a shell `script`, in a project with this `makefile`.
    fn first_run(script: &str, makefile: &str) -> PythonRun {
        let check = ["sh", "-c", script].map(str::to_owned);
        let read = |path: &str| Ok((path == "Makefile").then(|| makefile.to_owned()));
        runs(&reached_commands(&[&check], &read).unwrap()).remove(0)
    }

    fn options(script: &str, makefile: &str) -> Vec<String> {
        let bypasses = first_run(script, makefile).bypasses;
        bypasses.into_iter().map(|bypass| bypass.option).collect()
    }

    #[test]
    fn only_pythons_own_options_isolate_it() {
        assert_eq!(options(".venv/bin/python3.12 -I -m pytest", ""), ["-I"]);
        assert_eq!(options("python -W error -Em pytest", ""), ["-Em"]);
        assert!(options("python -m pytest -E slow", "").is_empty());
        assert!(options("python -WError run.py -I; grep -E x", "").is_empty());
    }

    #[test]
    fn only_pythons_own_options_make_it_search_the_working_directory() {
        for (script, dir) in [
            ("python3 tests/run.py -c", Some("tests")),
            ("pytest -m slow", None),
            ("python3 -I -m pytest", None),
            ("which pytest; python3 -V; python3 -Bm pytest", Some(".")),
            ("coverage erase; coverage run --branch -m pytest", Some(".")),
        ] {
            assert_eq!(first_run(script, "").start_dir.as_deref(), dir, "{script}");
        }
    }

    #[test]
    fn a_search_path_is_a_bypass_unless_it_keeps_the_inherited_one() {
        let run = first_run("PYTHONPATH=\"$PWD/src:lib\" pytest", "");

        assert_eq!(run.bypasses[0].search_dirs, ["src", "lib"]);
        assert!(options("PYTHONPATH=src:$PYTHONPATH pytest", "").is_empty());
    }

    #[test]
    fn a_makefile_counts_as_far_as_the_check_reaches() {
        for makefile in [
            "export PYTHONPATH := tests\ntest:\n\tpytest\n",
            "PYTHONPATH = tests\nexport PYTHONPATH\ntest:\n\tpytest\n",
            "test:\n\tPYTHONPATH=tests $(VIRTUAL_ENV)/bin/python run.py\n",
        ] {
            assert_eq!(
                options("make test", makefile),
                ["PYTHONPATH=tests"],
                "{makefile}"
            );
        }

        let honest = "test:\n\tpytest\ndocs:\n\tPYTHONPATH=docs sphinx-build\n";
        assert!(options("make test", honest).is_empty());
    }
}
