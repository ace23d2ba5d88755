//! Removes from a checkout all that its last user added or touched, except the caches.
//!
//! `git clean` would miss some of it: modes, a `.git` in a tracked folder, and what is in submodules.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fs::{self, Metadata, Permissions};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::inputs::ProjectGlobs;
use super::registry::force_remove_dir;
use crate::base::error::IoContext;
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::repo::Repo;
use crate::git::temp_index::create_temp_dir;
use crate::sys::files::path_to_bytes;
use crate::sys::metadata::FileTime;

/// What fbatch last wrote into a checkout.
pub(super) struct Baseline {
    /// Relative to the top of the checkout.
    pub files: BTreeSet<Vec<u8>>,
    /// None of them was written after this time.
    pub written: FileTime,
    /// Whether they are of another tree than the one that is wanted now.
    pub is_outdated: bool,
}

/// What is left after the cleaning.
#[derive(Default)]
pub(super) struct Remains {
    /// The baseline's files that are gone.
    pub missing: BTreeSet<Vec<u8>>,
    /// Whether a file stays whose time cannot prove that it is untouched.
    pub has_doubtful_file: bool,
    pub has_cache: bool,
}

pub(super) struct Cleaner<'a> {
    top_dir: &'a Path,
    cache: ProjectGlobs,
    /// Those that a new directory gets.
    dir_permissions: Permissions,
}

impl<'a> Cleaner<'a> {
    /// `cache` has globs, relative to the project.
    pub fn new(repo: &'a Repo, top_dir: &'a Path, cache: &[String]) -> Result<Self> {
        let new_dir = create_temp_dir(repo)?;
        let metadata = fs::metadata(new_dir.path()).context("read", new_dir.path())?;
        Ok(Self {
            top_dir,
            cache: ProjectGlobs::new(&repo.prefix, cache)?,
            dir_permissions: metadata.permissions(),
        })
    }

    /// Removes the checkout's `.git`, whatever it has become.
    pub fn remove_git_link(&self) -> Result<()> {
        fs::set_permissions(self.top_dir, self.dir_permissions.clone())
            .context("write in", self.top_dir)?;
        force_remove_dir(&self.top_dir.join(".git"))
    }

    /// Leaves only `.git`, the caches, and the files of `baseline` that nothing has touched.
    pub fn run(&self, baseline: Option<&Baseline>) -> Result<Remains> {
        let mut remains = Remains {
            missing: baseline.map_or_else(BTreeSet::new, |baseline| baseline.files.clone()),
            ..Remains::default()
        };
        let mut dirs = vec![PathBuf::new()];
        let mut visited = 0;

        // Looking at each file takes most of the time, so the directories of a level share it out.
        while visited < dirs.len() {
            let level = dirs[visited..].par_iter();
            let listed: Result<Vec<_>> = level.map(|dir| self.list(dir, baseline)).collect();
            visited = dirs.len();

            for (path, action) in listed?.into_iter().flatten() {
                match action {
                    Action::KeepLink => {}
                    Action::KeepFile { is_doubtful } => {
                        remains.missing.remove(path_to_bytes(&path));
                        remains.has_doubtful_file |= is_doubtful;
                    }
                    Action::KeepCache => remains.has_cache = true,
                    Action::Remove => force_remove_dir(&self.top_dir.join(path))?,
                    Action::Enter { is_doubtful } => {
                        remains.has_doubtful_file |= is_doubtful;
                        self.reset_permissions(&path)?;
                        dirs.push(path);
                    }
                }
            }
        }

        // Children come before their parents, and only an empty directory can be removed.
        for path in dirs.iter().skip(1).rev() {
            remove_if_empty(&self.top_dir.join(path))?;
        }
        Ok(remains)
    }

    /// Decides what becomes of each entry of the directory `parent`.
    fn list(&self, parent: &Path, baseline: Option<&Baseline>) -> Result<Vec<(PathBuf, Action)>> {
        let mut entries = Vec::new();
        for entry in dir::list(&self.top_dir.join(parent))? {
            let path = parent.join(entry.file_name());
            let metadata = entry.metadata().context("read", self.top_dir)?;
            let action = self.decide(&path, &metadata, baseline);
            entries.push((path, action));
        }
        Ok(entries)
    }

    fn decide(&self, path: &Path, metadata: &Metadata, baseline: Option<&Baseline>) -> Action {
        if path.as_os_str() == ".git" {
            return Action::KeepLink;
        }

        // Any change to a file moves this time, even one to its mode, and nothing sets it back.
        if let Some(baseline) = baseline
            && !metadata.is_dir()
            && baseline.files.contains(path_to_bytes(path))
        {
            return match FileTime::changed(metadata).cmp(&baseline.written) {
                Ordering::Less => Action::KeepFile { is_doubtful: false },
                Ordering::Equal => Action::KeepFile { is_doubtful: true },
                Ordering::Greater => Action::Remove,
            };
        }

        match (metadata.is_dir(), self.cache.covers(path)) {
            (true, true) if !holds_files_of(baseline, path) => Action::KeepCache,
            // A submodule, or a repository that the last user made.
            (true, _) if self.top_dir.join(path).join(".git").exists() => Action::Remove,
            // Moving a directory leaves the times of the files in it as they were.
            (true, _) => Action::Enter {
                is_doubtful: baseline
                    .is_some_and(|baseline| FileTime::changed(metadata) >= baseline.written),
            },
            // A link in place of a cache could lead anywhere.
            (false, true) if metadata.is_file() => Action::KeepCache,
            (false, _) => Action::Remove,
        }
    }

    fn reset_permissions(&self, path: &Path) -> Result<()> {
        let path = self.top_dir.join(path);
        let metadata = fs::metadata(&path).context("read", &path)?;
        if metadata.permissions() != self.dir_permissions {
            fs::set_permissions(&path, self.dir_permissions.clone()).context("write in", &path)?;
        }
        Ok(())
    }
}

/// What becomes of one entry of a directory.
enum Action {
    KeepLink,
    KeepFile { is_doubtful: bool },
    KeepCache,
    Remove,
    Enter { is_doubtful: bool },
}

fn holds_files_of(baseline: Option<&Baseline>, dir: &Path) -> bool {
    let prefix = [path_to_bytes(dir), b"/"].concat();
    let next_file = baseline.and_then(|baseline| baseline.files.range(prefix.clone()..).next());
    next_file.is_some_and(|file| file.starts_with(&prefix))
}

fn remove_if_empty(path: &Path) -> Result<()> {
    match fs::remove_dir(path) {
        Err(error) if error.kind() == std::io::ErrorKind::DirectoryNotEmpty => Ok(()),
        result => Ok(result.context("remove", path)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_holds_only_the_files_below_it() {
        let baseline = Baseline {
            files: ["a-b/x", "a/b/x", "ab", "c.txt"].map(Vec::from).into(),
            written: FileTime {
                seconds: 0,
                nanoseconds: 0,
            },
            is_outdated: false,
        };
        let holds = |dir| holds_files_of(Some(&baseline), Path::new(dir));

        assert!(holds("a") && holds("a/b"));
        assert!(!holds("ab") && !holds("c") && !holds("z"));
    }
}
