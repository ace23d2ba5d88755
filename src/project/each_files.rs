//! The files that `each` means. All are regular files inside the project, and none is one of fbatch's own.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::limits;
use crate::fs::rewrite::is_conflict_copy;
use crate::model::config;
use crate::model::layout::STATE_DIR;
use crate::model::project::Project;
use crate::model::stored::Item;
use crate::recipe::format::is_inside;
use crate::recipe::plan::OptionError;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Matched {
    /// The glob or folder; for `each: auto`, as it was taken from the item's words.
    pub pattern: String,
    /// From the project root, sorted.
    pub files: Vec<String>,
}

impl Matched {
    pub fn require_files(&self) -> Result<(), OptionError> {
        let help = "give the path from the project's root; links, hidden and ignored files and fbatch's own never match";
        let fault =
            || OptionError::new("each", format!("no file matches `{}`", self.pattern), help);
        if self.files.is_empty() {
            Err(fault())
        } else {
            Ok(())
        }
    }
}

/// The files and folders that are fbatch's to write, or that tell it what to run.
pub fn own_paths(project: &Project) -> Vec<String> {
    let beside = [
        "completed.md",
        "failed.md",
        "summary.md",
        "summary.html",
        "rules.md",
        "runs",
    ];
    let others = [
        &project.config.inbox,
        config::FILE_NAME,
        crate::recipe::registry::FOLDER,
        STATE_DIR,
    ]
    .map(str::to_owned);
    beside
        .map(|name| project.inbox_sibling(name))
        .iter()
        .chain(&others)
        .map(|path| normalize(path))
        .collect()
}

/// Whether `path` is in one of `own`, or is git's.
pub fn is_own_path(path: &Path, own: &[String]) -> bool {
    own.iter().any(|own| path.starts_with(own))
        || path.iter().any(|part| part.eq_ignore_ascii_case(".git"))
        || path
            .file_name()
            .and_then(|name| name.to_str())
            .is_some_and(is_conflict_copy)
}

/// `path` without empty parts and dots.
pub fn normalize(path: &str) -> String {
    path.split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect::<Vec<_>>()
        .join("/")
}

/// The folders of `pattern` before its first wildcard, and how many levels below them a match can lie.
pub fn walk_root(pattern: &str) -> (String, usize) {
    let parts: Vec<_> = pattern.split('/').collect();
    let literal = parts[..parts.len() - 1]
        .iter()
        .take_while(|part| !part.contains(WILDCARDS))
        .count();
    (
        parts[..literal].join("/"),
        if pattern.contains("**") {
            usize::MAX
        } else {
            parts.len() - literal
        },
    )
}

/// Whether the way from `root` to `path` is there and passes through no link.
pub fn exists_without_links(root: &Path, path: &str) -> bool {
    let real = root
        .canonicalize()
        .ok()
        .zip(root.join(path).canonicalize().ok());
    real.is_some_and(|(root, real)| real == root.join(path))
}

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
    let root = &project.root;
    let path = normalize(&pattern);
    let fault =
        |what: &str, help: &str| OptionError::new("each", format!("`{pattern}` {what}"), help);
    let outside = || {
        fault(
            "leads outside the project, or through a link",
            "name the files by their own path in it",
        )
    };
    if pattern.starts_with(['/', '~']) || !(path.is_empty() || is_inside(&path)) {
        return Err(outside());
    }
    // What exists is meant as it stands, though its name may hold brackets.
    let (start, depth, glob) = match root.join(&path).exists() {
        true => (path, usize::MAX, None),
        false => {
            let glob = config::glob(&path)
                .map_err(|error| fault(&format!("is no glob: {}", error.kind()), "fix it"))?;
            let (start, depth) = walk_root(&path);
            (start, depth, Some(glob.compile_matcher()))
        }
    };
    if root.join(&start).exists() && !exists_without_links(root, &start) {
        return Err(outside());
    }
    let own = own_paths(project);
    let top = root.clone();
    let names_hidden = normalize(&pattern)[start.len()..]
        .split('/')
        .any(|part| part.starts_with('.'));
    let mut walk = ignore::WalkBuilder::new(root.join(&start));
    walk.max_depth(Some(depth))
        .hidden(!names_hidden)
        .ignore(false);
    let foreign = own.clone();
    walk.filter_entry(move |entry| {
        entry
            .path()
            .strip_prefix(&top)
            .is_ok_and(|path| !is_own_path(path, &foreign))
    });
    let found = walk
        .build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let mut files: Vec<String> = found
        .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.to_owned()))
        // The list that a worker reads has one name a line.
        .filter(|path| !path.contains(['\n', '\r']) && !is_own_path(Path::new(path), &own))
        .filter(|path| glob.as_ref().is_none_or(|glob| glob.is_match(path)))
        .take(limits::MAX_EACH_FILES + 1)
        .collect();
    if files.len() > limits::MAX_EACH_FILES {
        return Err(fault(
            &format!(
                "matches more than the limit of {} files",
                limits::MAX_EACH_FILES
            ),
            "split the item",
        ));
    }
    files.sort();
    Ok(Matched { pattern, files })
}

/// The first folder or glob that the item's own words name.
fn pattern_from_text(
    project: &Project,
    item: &Item,
    warnings: &mut Vec<OptionError>,
) -> Result<String, OptionError> {
    let mut named = paths_in(&format!("{}\n{}", item.title, item.body), |path| {
        project.path(path).is_dir()
    });
    named.dedup();
    let help = "write the glob or folder in place of `auto`";
    if let [first, second, ..] = &named[..] {
        warnings.push(OptionError::new(
            "each",
            format!("`each: auto` takes `{first}`, and not `{second}`"),
            help,
        ));
    }
    let none = || {
        OptionError::new(
            "each",
            "`each: auto` finds no folder (like `notes/`) or glob in the item's words",
            help,
        )
    };
    named.into_iter().next().ok_or_else(none)
}

fn paths_in(words: &str, is_folder: impl Fn(&str) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    for (place, span) in words.split(['`', '"', '“', '”']).enumerate() {
        if place % 2 == 1 && is_inside(span) && is_folder(span) {
            found.push(span.to_owned());
            continue;
        }
        for word in span.split_whitespace().filter(|word| !word.contains("://")) {
            let word = word
                .trim_start_matches(['(', '\''])
                .trim_end_matches([')', '\'', '.', ',', ';', ':', '!', '?']);
            let glob = word.contains("*.") || (word.contains('*') && word.contains('/'));
            let folder =
                word.contains('/') && (word.ends_with('/') || (is_inside(word) && is_folder(word)));
            found
                .extend((glob || (folder && !normalize(word).is_empty())).then(|| word.to_owned()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_looks_like_a_folder_or_glob_is_taken_from_words() {
        for (words, paths) in [
            (
                "Link all tasks in data/tasks/inbox/ to projects",
                &["data/tasks/inbox/"][..],
            ),
            (
                "Tidy and/or merge (docs/**/*.md), as https://example.com/a/ says.",
                &["docs/**/*.md"],
            ),
            ("Move `my notes` to archive/.", &["my notes", "archive/"]),
            ("Is **every** file in a/b sound? Yes / no", &["a/b"]),
            ("Check the notes", &[]),
        ] {
            assert_eq!(
                super::paths_in(words, |path| ["my notes", "a/b", "notes"].contains(&path)),
                paths
            );
        }
    }
}
