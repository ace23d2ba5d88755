//! Finds the files that an item's `each` matches.
//!
//! All are regular files inside the project, and none is one of fbatch's own.

use std::path::Path;

use globset::GlobMatcher;

use super::GlobScope;
use crate::base::{limits, paths};
use crate::fs::document;
use crate::fs::rewrite::is_conflict_copy;
use crate::model::config;
use crate::model::layout::is_any_rolled_archive;
use crate::model::project::{Project, is_reserved};
use crate::model::stored::{Item, Matched};
use crate::recipe::OptionError;

/// Whether `path` is fbatch's or git's: a reserved path, a full archive, or a conflict copy that
/// fbatch made.
pub fn is_own_path(path: &Path, own_paths: &[String]) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    is_reserved(path, own_paths)
        || name.is_some_and(|name| is_conflict_copy(name) || is_any_rolled_archive(name))
}

/// The files that `each`, the option's value, matches now.
pub fn find(
    project: &Project,
    item: &Item,
    each: &str,
    warnings: &mut Vec<OptionError>,
) -> Result<Matched, OptionError> {
    let pattern = if each.eq_ignore_ascii_case("auto") {
        pattern_from_text(project, item, warnings)?
    } else {
        each.to_owned()
    };

    let search = Search::new(project, &pattern)?;
    let mut files = search.run(project, warnings);
    if files.len() > limits::MAX_EACH_FILES {
        let limit = limits::MAX_EACH_FILES;
        let message = format!("`{pattern}` matches more than the limit of {limit} files");
        return Err(OptionError::new("each", message, "split the item"));
    }

    files.sort();
    Ok(Matched { pattern, files })
}

/// Where to look for the files of a pattern, and which to take.
struct Search {
    scope: GlobScope,
    /// `None` takes every file in the scope.
    glob: Option<GlobMatcher>,
    includes_hidden: bool,
}

impl Search {
    fn new(project: &Project, pattern: &str) -> Result<Self, OptionError> {
        let path = paths::normalize(pattern);
        let is_root_or_below = path.is_empty() || paths::is_inside(&path);
        if pattern.starts_with(['/', '~']) || !is_root_or_below {
            return Err(leads_outside(pattern));
        }

        // A path that exists is taken literally, even if its name has brackets.
        let search = if project.path(&path).exists() {
            Self::literal(path)
        } else {
            Self::glob(&path).map_err(|error| {
                let message = format!("`{pattern}` is no glob: {}", error.kind());
                OptionError::new("each", message, "fix it")
            })?
        };

        let dir = &search.scope.dir;
        if project.path(dir).exists() && !document::exists_without_links(&project.root, dir) {
            return Err(leads_outside(pattern));
        }
        Ok(search)
    }

    fn literal(path: String) -> Self {
        Self {
            scope: GlobScope {
                dir: path,
                depth: usize::MAX,
            },
            glob: None,
            includes_hidden: false,
        }
    }

    fn glob(pattern: &str) -> Result<Self, globset::Error> {
        let scope = GlobScope::of(pattern);
        let below_scope = &pattern[scope.dir.len()..];
        Ok(Self {
            glob: Some(config::glob(pattern)?.compile_matcher()),
            includes_hidden: below_scope.split('/').any(|part| part.starts_with('.')),
            scope,
        })
    }

    /// The matching files, in no particular order. It stops at one more than the limit.
    fn run(&self, project: &Project, warnings: &mut Vec<OptionError>) -> Vec<String> {
        let own_paths = project.own_paths();
        let mut files = Vec::new();

        for entry in self.walker(project) {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    warnings.extend(walk_warning(&error));
                    continue;
                }
            };

            // The walker's filter does not see the entry that the walk starts from.
            if let Some(path) = relative_file_path(&entry, &project.root)
                && !is_own_path(Path::new(path), &own_paths)
                && self.glob.as_ref().is_none_or(|glob| glob.is_match(path))
            {
                files.push(path.to_owned());
            }
            if files.len() > limits::MAX_EACH_FILES {
                break;
            }
        }
        files
    }

    /// Walks the scope, skipping what git ignores and fbatch's own directories.
    fn walker(&self, project: &Project) -> ignore::Walk {
        let root = project.root.clone();
        let own_paths = project.own_paths();

        ignore::WalkBuilder::new(project.path(&self.scope.dir))
            .max_depth(Some(self.scope.depth))
            .hidden(!self.includes_hidden)
            .ignore(false)
            .filter_entry(move |entry| {
                let relative = entry.path().strip_prefix(&root);
                relative.is_ok_and(|path| !is_own_path(path, &own_paths))
            })
            .build()
    }
}

/// The path of `entry` from `root`, if it is a regular file that a worker can be told of.
fn relative_file_path<'a>(entry: &'a ignore::DirEntry, root: &Path) -> Option<&'a str> {
    if !entry.file_type()?.is_file() {
        return None;
    }

    // The list that a worker reads is UTF-8, with one name a line.
    let path = entry.path().strip_prefix(root).ok()?.to_str()?;
    (!path.contains(['\n', '\r'])).then_some(path)
}

/// A warning for a directory that cannot be read. A missing one just has no files.
fn walk_warning(error: &ignore::Error) -> Option<OptionError> {
    if error.io_error()?.kind() == std::io::ErrorKind::NotFound {
        return None;
    }

    Some(OptionError::new(
        "each",
        format!("`each` skips what it cannot read: {error}"),
        "check its owner and permissions",
    ))
}

fn leads_outside(pattern: &str) -> OptionError {
    OptionError::new(
        "each",
        format!("`{pattern}` leads outside the project, or through a link"),
        "name the files by their own path in it",
    )
}

/// For `each: auto`: the first directory or glob that the item's text names.
fn pattern_from_text(
    project: &Project,
    item: &Item,
    warnings: &mut Vec<OptionError>,
) -> Result<String, OptionError> {
    const HELP: &str = "write the glob or folder in place of `auto`";

    let text = format!("{}\n{}", item.title, item.body);
    let mut patterns = patterns_in(&text, |path| project.path(path).is_dir());
    patterns.dedup();

    let Some(&first) = patterns.first() else {
        let message = "`each: auto` finds no folder (like `notes/`) or glob in the item's text";
        return Err(OptionError::new("each", message, HELP));
    };
    if let Some(second) = patterns.get(1) {
        let message = format!("`each: auto` takes `{first}`, and not `{second}`");
        warnings.push(OptionError::new("each", message, HELP));
    }
    Ok(first.to_owned())
}

/// The directories and globs that `text` names, in order.
fn patterns_in(text: &str, is_dir: impl Fn(&str) -> bool) -> Vec<&str> {
    let mut patterns = Vec::new();

    for (index, span) in text.split(['`', '"', '“', '”']).enumerate() {
        // Only a quoted name can have spaces.
        let is_quoted = index % 2 == 1;
        if is_quoted && paths::is_strictly_inside(span) && is_dir(span) {
            patterns.push(span);
            continue;
        }

        for word in span.split_whitespace().filter(|word| !word.contains("://")) {
            let word = word
                .trim_start_matches(['(', '\''])
                .trim_end_matches([')', '\'', '.', ',', ';', ':', '!', '?']);
            if looks_like_glob(word) || looks_like_dir(word, &is_dir) {
                patterns.push(word);
            }
        }
    }
    patterns
}

/// An asterisk alone is not enough, since markdown uses it for emphasis.
fn looks_like_glob(word: &str) -> bool {
    word.contains("*.") || (word.contains('*') && word.contains('/'))
}

fn looks_like_dir(word: &str, is_dir: impl Fn(&str) -> bool) -> bool {
    if !word.contains('/') || paths::normalize(word).is_empty() {
        return false;
    }
    word.ends_with('/') || (paths::is_strictly_inside(word) && is_dir(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patterns(text: &str) -> Vec<&str> {
        patterns_in(text, |path| ["my notes", "a/b", "notes"].contains(&path))
    }

    #[test]
    fn only_what_looks_like_a_directory_or_glob_is_taken_from_text() {
        assert_eq!(
            patterns("Link all tasks in data/tasks/inbox/ to projects"),
            ["data/tasks/inbox/"]
        );
        assert_eq!(
            patterns("Tidy and/or merge (docs/**/*.md), as https://example.com/a/ says."),
            ["docs/**/*.md"]
        );
        assert_eq!(
            patterns("Move `my notes` to archive/."),
            ["my notes", "archive/"]
        );
        assert_eq!(
            patterns("Is **every** file in a/b valid? Yes / no"),
            ["a/b"]
        );
        assert!(patterns("Check the notes").is_empty());
    }
}
