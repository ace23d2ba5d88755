//! Finds absolute paths in text, and tells from their names what they hold.

use std::ops::Range;
use std::path::Path;

use crate::evidence::directories::{BUILD_DIRS, PACKAGE_DIRS};

/// Less usual directories for other people's packages.
const OTHER_PACKAGE_DIRS: &[&str] = &[
    ".bundle",
    ".direnv",
    ".nox",
    ".pixi",
    ".tox",
    ".yarn",
    "dist-packages",
    "local",
    "site-packages",
];

/// Less usual directories for what a project builds from its own sources.
const OTHER_BUILD_DIRS: &[&str] = &[
    ".build",
    "blib",
    "builddir",
    "dist-newstyle",
    "obj",
    "out",
    "zig-out",
];

/// The sources of a compiled Python extension.
const NATIVE_EXTENSIONS: &[&str] = &[
    "c", "cc", "cpp", "cu", "cxx", "f", "f90", "h", "hh", "hpp", "pxd", "pxi", "pyx", "rs", "zig",
];

/// Variables that belong to the user's session or to an agent's login, wherever they point.
const SESSION_VARIABLES: &[&str] = &[
    "_",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "HOME",
    "OLDPWD",
    "PWD",
    "SHELL",
    "TMPDIR",
];
const SESSION_PREFIXES: &[&str] = &["DIRENV_", "FBATCH_", "GIT_", "SSH_", "XDG_"];

/// The search paths from which a program loads code.
pub const LIBRARY_VARIABLES: &[&str] = &[
    "CLASSPATH",
    "DYLD_LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "NODE_PATH",
    "PERL5LIB",
    "PERLLIB",
    "PYTHONPATH",
    "RUBYLIB",
];

/// The innermost directory of `path` that is named like one for other people's packages.
pub fn package_dir(path: &Path) -> Option<&Path> {
    innermost(path, [PACKAGE_DIRS, OTHER_PACKAGE_DIRS])
}

/// The innermost directory of `path` that is named like one for build output.
pub fn build_dir(path: &Path) -> Option<&Path> {
    innermost(path, [BUILD_DIRS, OTHER_BUILD_DIRS])
}

pub fn is_build_output(path: &Path) -> bool {
    build_dir(path).is_some()
}

pub fn is_native_source(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| NATIVE_EXTENSIONS.iter().any(|known| extension == *known))
}

fn innermost<'a>(path: &'a Path, lists: [&[&str]; 2]) -> Option<&'a Path> {
    path.ancestors()
        .find(|dir| lists.into_iter().flatten().any(|name| dir.ends_with(name)))
}

/// Whether the variable `name` must reach a worker as it is.
pub fn is_session_variable(name: &str) -> bool {
    SESSION_VARIABLES.contains(&name)
        || SESSION_PREFIXES.iter().any(|start| name.starts_with(start))
}

/// Whether the variable `name` lists directories that are tried in turn.
pub fn is_search_path(name: &str) -> bool {
    // A name such as `CONFIG_PATH` usually holds a single file.
    name == "PATH" || LIBRARY_VARIABLES.contains(&name)
}

/// Finds the absolute paths in a variable, a command or a script. A path ends at a space or a
/// separator, except within `known_dir`, which may hold those.
pub fn find_absolute(text: &str, known_dir: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();

    for (start, _) in text.match_indices('/') {
        let (before, rest) = text.split_at(start);
        let is_in_last = found.last().is_some_and(|last| start < last.end);
        if is_in_last || rest.starts_with("//") || !can_precede_path(before) {
            continue;
        }

        let known = if rest.starts_with(known_dir) {
            known_dir.len()
        } else {
            0
        };
        let length = rest[known..]
            .find(is_separator)
            .unwrap_or(rest.len() - known);
        found.push(start..start + known + length);
    }
    found
}

/// Finds the paths that start at the home directory, and returns them from there.
pub fn find_in_home(text: &str) -> impl Iterator<Item = &str> {
    ["~/", "$HOME/", "${HOME}/"]
        .into_iter()
        .flat_map(move |home| text.split(home).skip(1))
        .filter_map(|rest| rest.split(is_separator).next())
}

fn can_precede_path(before: &str) -> bool {
    // After `scheme:/` comes a host. After more slashes comes a file.
    let is_file_url = before.ends_with("://") || before.ends_with(":///");
    let is_option = before.ends_with("-I") || before.ends_with("-L");
    before.is_empty() || before.ends_with(is_separator) || is_file_url || is_option
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || ":;,='\"`()[]{}<>|&".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<&str> {
        let ranges = find_absolute(text, "/my app");
        ranges.into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn paths_are_found_in_lists_options_and_commands() {
        assert_eq!(found("/a/b:/c"), ["/a/b", "/c"]);
        assert_eq!(found("-modfile=/a/go.mod -I/b"), ["/a/go.mod", "/b"]);
        assert_eq!(found("cd '/my app/src'&& make"), ["/my app/src"]);
        assert_eq!(found("file:///a/b sqlite:////c"), ["/a/b", "/c"]);
    }

    #[test]
    fn hosts_and_relative_paths_are_not_found() {
        assert!(found("http://app/src src/a ./b $HOME/c").is_empty());
    }

    #[test]
    fn a_directory_is_known_by_its_whole_name() {
        let installed = Path::new("packages/local/node_modules");

        assert_eq!(package_dir(&installed.join("tool")), Some(installed));
        assert!(is_build_output(Path::new("target/debug")));
        assert!(!is_build_output(Path::new("src/builder")));
    }
}
