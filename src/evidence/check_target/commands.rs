//! Tells what the commands that a check reaches do with files outside the working directory.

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

/// The files that the tools of a command look for in parent directories.
pub fn files_searched_upwards(words: &[String]) -> Vec<&'static str> {
    UPWARD_SEARCHES
        .iter()
        .filter(|(tools, _)| words.iter().any(|word| tools.contains(&program_name(word))))
        .map(|(_, file)| *file)
        .collect()
}

pub(super) fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// The absolute directory in which a command tells Cargo to build, if it does.
pub fn cargo_target_dir(words: &[String]) -> Option<&str> {
    words.iter().enumerate().find_map(|(index, word)| {
        let dir = match word.split_once('=').unwrap_or((word, "")) {
            ("--target-dir", "") => words.get(index + 1)?,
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

    fn words(command: &str) -> Vec<String> {
        command.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn only_a_fixed_absolute_build_directory_is_shared() {
        for (command, dir) in [
            ("cargo test --target-dir /t", Some("/t")),
            ("CARGO_TARGET_DIR=~/t cargo test", Some("~/t")),
            ("cargo test --target-dir=t", None),
            ("CARGO_TARGET_DIR=/t$FBATCH_SLOT cargo", None),
        ] {
            assert_eq!(cargo_target_dir(&words(command)), dir);
        }
    }

    #[test]
    fn a_file_counts_only_for_its_own_tool() {
        assert_eq!(
            files_searched_upwards(&words("/bin/cargo test")),
            ["Cargo.toml"]
        );
        assert!(files_searched_upwards(&words("pytest tests/cargo.py")).is_empty());
    }
}
