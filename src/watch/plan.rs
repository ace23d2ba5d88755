//! Which folders to watch, and what a name in them means. Only folders are watched: a save replaces a file.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::WatchTargets;

const LINKS: usize = 40;

/// Every key is a real path, with no link before its last name, as events have it.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// The folders to watch, with their device and inode.
    pub folders: HashMap<PathBuf, (u64, u64)>,
    /// Folders, links and missing names on the way to a target. If one comes or goes, the plan is out of date.
    pub steps: HashSet<PathBuf>,
    /// The single files, with the names that they were given by.
    pub files: HashMap<PathBuf, Vec<PathBuf>>,
    /// Each folder in a tree, with its path under the tree as given.
    pub trees: HashMap<PathBuf, PathBuf>,
    /// Files that a link in a tree leads to, with that link.
    pub linked: HashMap<PathBuf, PathBuf>,
}

/// Whether a name in a tree is state, which changes all the time and is nobody's design.
pub fn is_private(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name == ".git" || name == ".fbatch")
}

impl Plan {
    pub fn new(targets: &WatchTargets) -> Self {
        let mut plan = Self::default();
        let root = targets
            .root
            .canonicalize()
            .or_else(|_| std::path::absolute(&targets.root))
            .unwrap_or_default();
        let rooted = |path: &Path| root.join(path.strip_prefix(&targets.root).unwrap_or(path));
        for file in &targets.files {
            if let Some(real) = plan.trace(&root, &rooted(file)) {
                plan.files.entry(real).or_default().push(file.clone());
            }
        }
        for tree in &targets.trees {
            if let Some(real) = plan.trace(&root, &rooted(tree)) {
                plan.steps.insert(real.clone());
                plan.walk(&root, real, tree.clone());
            }
        }
        plan
    }

    fn watch(&mut self, folder: &Path) {
        if let Some(metadata) = fs::metadata(folder).ok().filter(fs::Metadata::is_dir) {
            self.folders
                .insert(folder.to_owned(), (metadata.dev(), metadata.ino()));
        }
    }

    /// Follows `path` name by name, watching where it could be diverted. Gives its real path, if its folder exists.
    fn trace(&mut self, root: &Path, path: &Path) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        let mut rest = path.to_owned();
        let mut links = 0;
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else {
                return Some(real);
            };
            let mut after = parts.as_path().to_owned();
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(real.pop()),
                Component::RootDir | Component::Prefix(_) => real.push(part),
                Component::Normal(name) => {
                    let next = real.join(name);
                    let link = fs::read_link(&next).ok();
                    let last = after.as_os_str().is_empty();
                    let passable = link.is_none() && next.is_dir();
                    // Folders above the project are busy with other things, and its own watch tells if it moves.
                    if next != root && (last || real.starts_with(root)) || !passable {
                        self.watch(&real);
                    }
                    if link.is_some() || !last {
                        self.steps.insert(next.clone());
                    }
                    match link {
                        Some(link) if links < LINKS => {
                            (after, links) = (link.join(after).components().collect(), links + 1)
                        }
                        None if passable || last => real = next,
                        _ => return None,
                    }
                }
            }
            rest = after;
        }
    }

    fn walk(&mut self, root: &Path, real: PathBuf, given: PathBuf) {
        let mut folders = vec![(real, given)];
        let mut linked_folders = Vec::new();
        // Links come last, so that a folder is known by its own name if it has one.
        while let Some((real, given)) = folders.pop().or_else(|| linked_folders.pop()) {
            if self.trees.contains_key(&real) {
                continue;
            }
            let Ok(entries) = fs::read_dir(&real) else {
                continue;
            };
            self.watch(&real);
            for entry in entries.flatten() {
                let Some(kind) = entry
                    .file_type()
                    .ok()
                    .filter(|kind| kind.is_dir() || kind.is_symlink())
                else {
                    continue;
                };
                let path = entry.path();
                let name = given.join(entry.file_name());
                if is_private(&path) {
                    continue;
                }
                if kind.is_dir() {
                    folders.push((path, name));
                } else if path
                    .canonicalize()
                    .is_ok_and(|target| target.starts_with(root) && !real.starts_with(target))
                {
                    match self.trace(root, &path) {
                        Some(target) if target.is_dir() => linked_folders.push((target, name)),
                        Some(target) => drop(self.linked.insert(target, name)),
                        None => {}
                    }
                }
            }
            self.trees.insert(real, given);
        }
    }
}
