//! Finds the design files that the `designs` globs name.
//!
//! Each is found once, is inside the project, and is not a tool's scratch copy.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use globset::{GlobSet, GlobSetBuilder};

use super::scratch_names::is_scratch;
use super::{FileFinder, FoundFiles};
use crate::base::diagnostic::Diagnostic;
use crate::base::error::{Error, Result};
use crate::base::paths;
use crate::model::config;
use crate::model::project::Project;
use crate::project::GlobScope;

/// Finds a project's design files.
pub struct DesignFinder {
    root: PathBuf,
    globs: GlobSet,
    /// The directories to search, each with how many levels below it a match can be.
    start_dirs: BTreeMap<String, usize>,
    /// The inbox and fbatch's files beside it, which are never designs.
    excluded: Vec<String>,
}

impl DesignFinder {
    pub fn new(project: &Project) -> Result<Self> {
        let mut globs = GlobSetBuilder::new();
        let mut start_dirs = BTreeMap::new();

        for pattern in &project.config.designs {
            let pattern = paths::normalize(pattern);
            globs.add(config::glob(&pattern).map_err(invalid_glob)?);

            let scope = GlobScope::of(&pattern);
            let depth = start_dirs.entry(scope.dir).or_insert(0);
            *depth = scope.depth.max(*depth);
        }

        Ok(Self {
            root: project.root.clone(),
            globs: globs.build().map_err(invalid_glob)?,
            start_dirs,
            excluded: project.inbox_and_siblings(),
        })
    }

    fn excludes(&self, path: &str) -> bool {
        path.split('/').any(|name| name == ".." || is_scratch(name))
            || self
                .excluded
                .iter()
                .any(|excluded| Path::new(path).starts_with(excluded))
    }

    /// The path that `path` has once links are followed, or `None` if no design may be there.
    fn resolve(&self, path: &str) -> io::Result<Option<String>> {
        let real = self.root.join(path).canonicalize()?;
        let inside_root = real.strip_prefix(&self.root).ok().and_then(Path::to_str);
        let allowed = inside_root.filter(|real| !self.excludes(real));
        Ok(allowed.map(str::to_owned))
    }
}

impl FileFinder for DesignFinder {
    fn find(&self) -> FoundFiles {
        let mut walk = DesignWalk {
            finder: self,
            pending: Vec::new(),
            followed_links: HashSet::new(),
            by_real_path: HashMap::new(),
            unreadable_dirs: BTreeMap::new(),
        };

        for (dir, &depth) in &self.start_dirs {
            walk.add_start_dir(dir, depth);
        }
        while let Some(dir) = walk.pending.pop() {
            if let Err(error) = walk.visit_dir(&dir) {
                walk.report_unreadable(&dir.path, &error);
            }
        }

        FoundFiles {
            paths: walk.by_real_path.into_values().collect(),
            unreadable_dirs: walk.unreadable_dirs.into_values().collect(),
        }
    }

    fn matches(&self, path: &str) -> bool {
        self.globs.is_match(path) && !self.excludes(path)
    }

    fn dirs(&self) -> Vec<PathBuf> {
        // Collecting the components drops the trailing slash that an empty `dir` leaves.
        self.start_dirs
            .keys()
            .map(|dir| self.root.join(dir).components().collect())
            .collect()
    }
}

fn invalid_glob(error: globset::Error) -> Error {
    Error::usage(format!("{error}; fix `designs` in {}", config::FILE_NAME))
}

/// A directory that is still to be listed. Both paths are relative to the root.
struct PendingDir {
    /// The path by which it was reached, which is what the globs must match.
    path: String,
    real_path: String,
    /// How many levels below it a match can be.
    depth: usize,
}

/// The state of one search for designs.
struct DesignWalk<'a> {
    finder: &'a DesignFinder,
    pending: Vec<PendingDir>,
    /// The real paths of the directories that a link has led to.
    followed_links: HashSet<String>,
    /// The designs, by real path so that a link to one does not make it run twice.
    by_real_path: HashMap<String, String>,
    unreadable_dirs: BTreeMap<String, Diagnostic>,
}

impl DesignWalk<'_> {
    fn add_start_dir(&mut self, path: &str, depth: usize) {
        if self.finder.excludes(path) {
            return;
        }

        match self.finder.resolve(path) {
            Ok(Some(real_path)) => self.pending.push(PendingDir {
                path: path.to_owned(),
                real_path,
                depth,
            }),
            Ok(None) => {}
            Err(error) => self.report_unreadable(path, &error),
        }
    }

    fn visit_dir(&mut self, dir: &PendingDir) -> io::Result<()> {
        for entry in fs::read_dir(self.finder.root.join(&dir.real_path))? {
            match self.visit_entry(dir, &entry?) {
                Err(error) if !is_absent(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn visit_entry(&mut self, dir: &PendingDir, entry: &DirEntry) -> io::Result<()> {
        // The ledger stores paths as UTF-8, so a file with any other name cannot be a design.
        let Ok(name) = entry.file_name().into_string() else {
            return Ok(());
        };
        let path = paths::join(&dir.path, &name);
        let real_path = paths::join(&dir.real_path, &name);

        let excluded = &self.finder.excluded;
        if is_scratch(&name) || excluded.contains(&path) || excluded.contains(&real_path) {
            return Ok(());
        }

        let file_type = entry.file_type()?;
        if file_type.is_symlink() {
            self.visit_link(dir, path, real_path);
        } else if !file_type.is_dir() {
            self.add_file(path, real_path);
        } else if dir.depth > 1 {
            self.add_subdir(dir, path, real_path);
        }
        Ok(())
    }

    fn visit_link(&mut self, dir: &PendingDir, path: String, link_path: String) {
        let target = match self.finder.resolve(&link_path) {
            Ok(Some(target)) => target,
            Ok(None) => return,
            Err(error) if is_absent(&error) => return,
            // If the link is named like a design, reading it will report the error.
            Err(_) => return self.add_file(path, link_path),
        };

        if !self.finder.root.join(&target).is_dir() {
            return self.add_file(path, target);
        }

        let leads_upwards = Path::new(&dir.real_path).starts_with(&target);
        if dir.depth > 1 && !leads_upwards && self.followed_links.insert(target.clone()) {
            self.add_subdir(dir, path, target);
        }
    }

    fn add_subdir(&mut self, parent: &PendingDir, path: String, real_path: String) {
        self.pending.push(PendingDir {
            path,
            real_path,
            depth: parent.depth - 1,
        });
    }

    /// Of several paths to one file, keeps its real path, or else the first in order.
    fn add_file(&mut self, path: String, real_path: String) {
        if !self.finder.globs.is_match(&path) {
            return;
        }

        let is_preferred = match self.by_real_path.get(&real_path) {
            None => true,
            Some(known) => *known != real_path && (path == real_path || path < *known),
        };
        if is_preferred {
            self.by_real_path.insert(real_path, path);
        }
    }

    fn report_unreadable(&mut self, dir: &str, error: &io::Error) {
        if is_absent(error) {
            return;
        }

        let message = format!("cannot look for designs in this folder: {error}");
        let help = format!(
            "check its permissions and any links in its path, or change `designs` in {}",
            config::FILE_NAME
        );

        // A wide glob can reach directories that have nothing to do with designs.
        let diagnostic = if self.finder.start_dirs.contains_key(dir) {
            Diagnostic::error(dir, 1, message, help)
        } else {
            Diagnostic::warning(dir, 1, message, help)
        };
        self.unreadable_dirs.insert(dir.to_owned(), diagnostic);
    }
}

/// Whether `error` means only that there is no such file or directory.
fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use tempfile::TempDir;

    use super::*;

    fn dir_with(files: &[&str]) -> TempDir {
        let dir = tempfile::tempdir().unwrap();
        for file in files {
            let path = dir.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "designs\n").unwrap();
        }
        dir
    }

    fn project_in(dir: &TempDir) -> Project {
        crate::project::load(dir.path().canonicalize().unwrap()).unwrap()
    }

    fn found_paths(finder: &DesignFinder) -> Vec<String> {
        finder.find().paths.into_iter().collect()
    }

    #[test]
    fn finds_what_the_globs_name_even_if_git_ignores_it() {
        let designs = [
            ".insight/designs/a.yaml",
            "designs/b.md",
            "designs/deep/er/c.yml",
        ];
        let others = [
            ".gitignore",
            ".insight/designs/deep/x.yaml",
            "designs/x.txt",
            "x.md",
        ];
        let dir = dir_with(&[&designs[..], &others].concat());
        let project = project_in(&dir);

        let finder = DesignFinder::new(&project).unwrap();

        assert_eq!(found_paths(&finder), designs);
        assert_eq!(
            finder.dirs(),
            [project.path(".insight/designs"), project.path("designs")]
        );
    }

    #[test]
    fn leaves_out_fbatchs_files_and_scratch_copies() {
        let designs = [
            "conflict-resolution.md",
            "d/summary.md",
            "ideas/plan.md",
            "merge_conflict-2.md",
        ];
        let others = [
            "ideas/pending.md",
            "ideas/failed.md",
            "ideas/runs/1/output.md",
            ".git/a.md",
            ".fbatch/w/a.md",
            ".#a.md",
            "#a.md#",
            ".a.md.swp",
            "a.md~",
            "._a.md",
            "a.sync-conflict-20260101-101010-ABCDEFG.md",
            ".stversions/a.md",
            "a (laptop's conflicted copy 2026-01-01).md",
            "a_conflict-20260101-101010.md",
            "a.conflict-20261225-031500.md",
            "a_REMOTE_4242.md",
        ];
        let dir = dir_with(&[&designs[..], &others].concat());
        let mut project = project_in(&dir);
        project.config.designs = vec!["./**/*".to_owned()];

        let finder = DesignFinder::new(&project).unwrap();

        assert_eq!(found_paths(&finder), designs);
        for path in designs {
            assert!(finder.matches(path), "{path}");
        }
        for path in others {
            assert!(!finder.matches(path), "{path}");
        }
    }

    #[test]
    fn links_lead_neither_outside_nor_in_circles_nor_to_a_second_run() {
        let dir = dir_with(&["designs/real.md", "notes/n.md", "ideas/pending.md"]);
        let outside = dir_with(&["o.md", "o.yaml"]);
        fs::create_dir(dir.path().join(".insight")).unwrap();
        for (link, target) in [
            ("designs/alias.md", Path::new("real.md")),
            ("designs/inbox.md", Path::new("../ideas/pending.md")),
            ("designs/notes", Path::new("../notes")),
            ("designs/up", Path::new("..")),
            ("designs/out", outside.path()),
            ("designs/out.md", &outside.path().join("o.md")),
            (".insight/designs", outside.path()),
        ] {
            symlink(target, dir.path().join(link)).unwrap();
        }

        let finder = DesignFinder::new(&project_in(&dir)).unwrap();

        assert_eq!(
            found_paths(&finder),
            ["designs/notes/n.md", "designs/real.md"]
        );
    }

    #[test]
    fn a_missing_directory_is_not_reported_and_an_unreadable_one_is() {
        let dir = dir_with(&[]);
        let finder = DesignFinder::new(&project_in(&dir)).unwrap();
        assert_eq!(finder.find().unreadable_dirs, []);

        // Unlike permissions, a link to itself stops root too.
        symlink("designs", dir.path().join("designs")).unwrap();

        let [diagnostic] = finder.find().unreadable_dirs.try_into().unwrap();
        assert_eq!(diagnostic.path, "designs");
        assert!(diagnostic.is_error());
    }
}
