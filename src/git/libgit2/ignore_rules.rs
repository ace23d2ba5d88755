//! Git's ignore rules, matched by the `ignore` crate, with each `.gitignore` read once.
//!
//! git2's `is_path_ignored` is not used, because it disagrees with git: it lets a `!` rule bring
//! back a file inside an ignored directory, which fbatch would then commit. It also takes 1.7 times
//! as long on 10,000 new directories.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::NativeRepo;
use crate::git::repo::Repo;

/// The ignore rules of a checkout. Paths are relative to its top.
pub(in crate::git) struct IgnoreRules<'a> {
    top_dir: &'a Path,
    ignore_case: bool,
    /// `info/exclude`, then the user's own file.
    global: Vec<Gitignore>,
    dirs: HashMap<PathBuf, DirRules>,
}

struct DirRules {
    /// Whether the directory itself is ignored.
    is_ignored: bool,
    gitignore: Option<Gitignore>,
}

#[derive(Clone, Copy, PartialEq)]
enum PathKind {
    File,
    Dir,
}

impl<'a> IgnoreRules<'a> {
    pub fn load(repo: &'a Repo, native: &NativeRepo) -> Self {
        let mut rules = Self {
            top_dir: &repo.top_dir,
            ignore_case: native.is_enabled("core.ignoreCase"),
            global: Vec::new(),
            dirs: HashMap::new(),
        };

        let mut files = vec![repo.common_dir.join("info/exclude")];
        files.extend(native.user_file("core.excludesFile", "ignore"));
        rules.global = files.iter().filter_map(|file| rules.read(file)).collect();
        rules
    }

    pub fn ignores_file(&mut self, path: &Path) -> bool {
        self.ignores(path, PathKind::File)
    }

    fn ignores(&mut self, path: &Path, kind: PathKind) -> bool {
        let Some(parent) = path.parent() else {
            return false;
        };
        if !self.dirs.contains_key(parent) {
            let rules = DirRules {
                is_ignored: self.ignores(parent, PathKind::Dir),
                gitignore: self.read(&parent.join(".gitignore")),
            };
            self.dirs.insert(parent.to_owned(), rules);
        }
        // As in git, no rule brings back something inside an ignored directory.
        if self.dirs[parent].is_ignored {
            return true;
        }

        // The nearest file with a matching rule decides.
        let is_dir = kind == PathKind::Dir;
        let local_matches = parent.ancestors().filter_map(|dir| {
            let gitignore = self.dirs.get(dir)?.gitignore.as_ref()?;
            Some(gitignore.matched(path.strip_prefix(dir).ok()?, is_dir))
        });
        let global_matches = self
            .global
            .iter()
            .map(|gitignore| gitignore.matched(path, is_dir));
        local_matches
            .chain(global_matches)
            .find(|found| !found.is_none())
            .is_some_and(|found| found.is_ignore())
    }

    /// Reads a file of rules. Like git, it passes over an unreadable file and an invalid pattern.
    fn read(&self, file: &Path) -> Option<Gitignore> {
        let bytes = fs::read(self.top_dir.join(file)).ok()?;
        let text = String::from_utf8_lossy(&bytes);

        let mut builder = GitignoreBuilder::new(".");
        builder.case_insensitive(self.ignore_case).ok()?;
        for line in text.trim_start_matches('\u{feff}').lines() {
            // To git, braces are plain characters.
            let pattern = line.replace('{', "\\{").replace('}', "\\}");
            if let Err(error) = builder.add_line(None, &pattern) {
                tracing::debug!("skipping a pattern in {}: {error}", file.display());
            }
        }
        builder
            .build()
            .ok()
            .filter(|gitignore| !gitignore.is_empty())
    }
}
