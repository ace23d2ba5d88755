//! Works out which directories to watch, and which target a path in an event belongs to.
//!
//! Only directories are watched, since an editor may save by replacing a file. What cannot be read
//! is left out of the plan: the scan that reads the targets is the one to report that.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::WatchTargets;
use crate::base::error::LogErr;
use crate::fs::dir;
use crate::model::layout::STATE_DIR;
use crate::sys::metadata::FileId;

/// How many links one path may pass, as on Linux.
const MAX_LINKS: usize = 40;

/// The directories to watch for some targets, as the disk was at one moment.
///
/// Every key is a *real* path, with no link before its last name, which is how events spell it. A
/// *given* path is spelled as the targets are.
#[derive(Debug, Default, PartialEq)]
pub struct WatchPlan {
    dirs: HashMap<PathBuf, FileId>,
    /// The directories, links and missing names on the way to a target.
    waypoints: HashSet<PathBuf>,
    /// The single files, each with its given paths.
    files: HashMap<PathBuf, Vec<PathBuf>>,
    /// The directories in the trees, each with its given path.
    tree_dirs: HashMap<PathBuf, PathBuf>,
    /// The files that links in the trees lead to, each with the given path of its link.
    linked_files: HashMap<PathBuf, PathBuf>,
}

/// A directory in a tree that is yet to be listed.
struct TreeDir {
    real: PathBuf,
    given: PathBuf,
}

impl WatchPlan {
    pub fn new(targets: &WatchTargets) -> Self {
        // The root itself may be missing for the moment.
        let root = targets.root.canonicalize();
        let root = root
            .or_else(|_| std::path::absolute(&targets.root))
            .unwrap_or_default();
        let in_real_root =
            |path: &Path| root.join(path.strip_prefix(&targets.root).unwrap_or(path));

        let mut plan = Self::default();
        for file in &targets.files {
            if let Some(real) = plan.resolve(&root, &in_real_root(file)) {
                plan.files.entry(real).or_default().push(file.clone());
            }
        }
        for tree in &targets.trees {
            if let Some(real) = plan.resolve(&root, &in_real_root(tree)) {
                plan.waypoints.insert(real.clone());
                let given = tree.clone();
                plan.add_tree(&root, TreeDir { real, given });
            }
        }
        plan
    }

    /// The directories to watch.
    pub fn dirs(&self) -> &HashMap<PathBuf, FileId> {
        &self.dirs
    }

    /// Whether the plan is out of date once `path` has come or gone.
    pub fn depends_on(&self, path: &Path) -> bool {
        self.dirs.contains_key(path) || self.waypoints.contains(path)
    }

    /// The given paths of the single files that `path` is.
    pub fn names_as_file(&self, path: &Path) -> &[PathBuf] {
        self.files.get(path).map_or(&[], Vec::as_slice)
    }

    /// The given paths that `path` has in the trees.
    pub fn names_in_trees(&self, path: &Path) -> Vec<PathBuf> {
        let mut names = Vec::new();
        if let (Some(parent), Some(name)) = (path.parent(), path.file_name())
            && let Some(given_parent) = self.tree_dirs.get(parent)
            && !is_ignored(path)
        {
            names.push(given_parent.join(name));
        }

        names.extend(self.linked_files.get(path).cloned());
        names
    }

    fn add_dir(&mut self, dir: &Path) {
        if let Ok(metadata) = fs::metadata(dir)
            && metadata.is_dir()
        {
            self.dirs.insert(dir.to_owned(), FileId::of(&metadata));
        }
    }

    /// Follows `path` name by name, and watches each directory in which it could be diverted.
    ///
    /// Returns the real path, if its directory exists.
    fn resolve(&mut self, root: &Path, path: &Path) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        let mut remaining = path.to_owned();
        let mut links_followed = 0;

        loop {
            let mut components = remaining.components();
            let Some(component) = components.next() else {
                return Some(real);
            };
            let mut rest = components.as_path().to_owned();

            match component {
                Component::CurDir => {}
                Component::ParentDir => {
                    real.pop();
                }
                Component::RootDir | Component::Prefix(_) => real.push(component),
                Component::Normal(name) => {
                    let next = real.join(name);
                    let link_target = fs::read_link(&next).ok();
                    let is_real_dir = link_target.is_none() && next.is_dir();
                    let is_last = rest.as_os_str().is_empty();

                    // Directories above the project are busy with other things, and the project's
                    // own watch shows when it moves.
                    let is_relevant = next != root && (is_last || real.starts_with(root));
                    if is_relevant || !is_real_dir {
                        self.add_dir(&real);
                    }
                    if link_target.is_some() || !is_last {
                        self.waypoints.insert(next.clone());
                    }

                    match link_target {
                        Some(target) if links_followed < MAX_LINKS => {
                            rest = target.join(rest).components().collect();
                            links_followed += 1;
                        }
                        None if is_real_dir || is_last => real = next,
                        _ => return None,
                    }
                }
            }
            remaining = rest;
        }
    }

    fn add_tree(&mut self, root: &Path, top: TreeDir) {
        let mut subdirs = vec![top];
        let mut linked_dirs = Vec::new();

        // Links come last, so that a directory is known by its own name if it has one.
        while let Some(current) = subdirs.pop().or_else(|| linked_dirs.pop()) {
            if self.tree_dirs.contains_key(&current.real) || !current.real.is_dir() {
                continue;
            }
            let Some(entries) = dir::list(&current.real).log_debug() else {
                continue;
            };
            self.add_dir(&current.real);

            for entry in entries {
                let Ok(file_type) = entry.file_type() else {
                    continue;
                };
                if file_type.is_file() || is_ignored(&entry.path()) {
                    continue;
                }

                let real = entry.path();
                let given = current.given.join(entry.file_name());
                if file_type.is_dir() {
                    subdirs.push(TreeDir { real, given });
                } else if file_type.is_symlink() {
                    linked_dirs.extend(self.add_link(root, &real, given));
                }
            }
            self.tree_dirs.insert(current.real, current.given);
        }
    }

    /// Follows a link in a tree, unless it leads out of the project or back up the tree.
    ///
    /// Returns its target if that is a directory, which is then to be listed.
    fn add_link(&mut self, root: &Path, link: &Path, given: PathBuf) -> Option<TreeDir> {
        let target = link.canonicalize().ok()?;
        if !target.starts_with(root) || dir::parent(link).starts_with(target) {
            return None;
        }

        let real = self.resolve(root, link)?;
        if real.is_dir() {
            return Some(TreeDir { real, given });
        }
        self.linked_files.insert(real, given);
        None
    }
}

/// Whether a path in a tree is git's or fbatch's state, which changes all the time.
fn is_ignored(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name == ".git" || name == STATE_DIR)
}
