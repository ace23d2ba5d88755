//! What a worker left in its workspace. Only what changed during its call counts, and no link is followed.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::output_dir::OutputDir;
use crate::base::error::{IoContext, Result};
use crate::fs::document::FileStamp;
use crate::model::config;
use crate::model::layout::STATE_DIR;
use crate::project::each_files::{exists_without_links, is_own_path, normalize, walk_root};

/// The files that a recipe's artifact globs matched before the call.
pub struct ArtifactScan<'a> {
    workspace: &'a Path,
    globs: &'a BTreeMap<String, String>,
    before: HashMap<PathBuf, Option<FileStamp>>,
}

impl<'a> ArtifactScan<'a> {
    pub fn begin(workspace: &'a Path, globs: &'a BTreeMap<String, String>) -> Self {
        let found = globs
            .keys()
            .flat_map(|glob| matches(workspace, glob))
            .flat_map(|found| files(&found));
        Self {
            workspace,
            globs,
            before: found
                .map(|file| (file.clone(), FileStamp::of(&file)))
                .collect(),
        }
    }

    /// Copies each match that has changed into `folder`. Further matches of one glob get a number.
    pub fn copy_changed(&self, folder: &OutputDir) -> Result<()> {
        let is_new = |file: &PathBuf| {
            self.before.get(file) != Some(&FileStamp::of(file)) && !file.starts_with(folder.path)
        };
        for (glob, name) in self.globs {
            let changed = matches(self.workspace, glob)
                .into_iter()
                .filter(|found| files(found).iter().any(is_new));
            for (place, found) in changed.enumerate() {
                let name = numbered(&normalize(name), place);
                for file in files(&found) {
                    let below = file
                        .strip_prefix(&found)
                        .unwrap_or(&file)
                        .to_string_lossy()
                        .into_owned();
                    let name = crate::recipe::join_non_empty(&[&name, &below], "/");
                    File::open(&file)
                        .and_then(|content| folder.add(&name, content))
                        .context("collect", &file)?;
                }
            }
        }
        Ok(())
    }
}

fn numbered(name: &str, place: usize) -> String {
    match name.rsplit_once('.').filter(|(_, end)| !end.contains('/')) {
        _ if place == 0 => name.to_owned(),
        Some((stem, end)) => format!("{stem}-{}.{end}", place + 1),
        None => format!("{name}-{}", place + 1),
    }
}

/// The folders that `glob` matches if it ends in a slash, and otherwise the files.
fn matches(workspace: &Path, glob: &str) -> Vec<PathBuf> {
    let (pattern, (start, depth)) = (config::glob(&normalize(glob)), walk_root(&normalize(glob)));
    let Some(pattern) = pattern
        .ok()
        .filter(|_| exists_without_links(workspace, &start))
    else {
        return Vec::new();
    };
    let pattern = pattern.compile_matcher();
    let own = [STATE_DIR.to_owned()];
    let within = |entry: &walkdir::DirEntry| {
        entry
            .path()
            .strip_prefix(workspace)
            .unwrap_or(entry.path())
            .to_owned()
    };
    let walk = walkdir::WalkDir::new(workspace.join(start))
        .min_depth(1)
        .max_depth(depth)
        .sort_by_file_name();
    let walk = walk
        .into_iter()
        .filter_entry(|entry| !is_own_path(&within(entry), &own))
        .flatten();
    let fits = |entry: &walkdir::DirEntry| {
        if glob.ends_with('/') {
            entry.file_type().is_dir()
        } else {
            entry.file_type().is_file()
        }
    };
    walk.filter(|entry| fits(entry) && pattern.is_match(within(entry)))
        .map(walkdir::DirEntry::into_path)
        .collect()
}

/// The regular files at and below `path`.
fn files(path: &Path) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(path)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git")
        .flatten();
    walk.filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path)
        .collect()
}

/// Whether anything in the project, but for `own` and what git ignores, has changed since `marker` was written.
pub fn changed_since(root: &Path, own: &[String], marker: &Path) -> bool {
    let time = |path: &Path| {
        fs::symlink_metadata(path)
            .ok()
            .map(|found| (found.ctime(), found.ctime_nsec()))
    };
    let (Some(began), top, foreign) = (time(marker), root.to_owned(), own.to_vec()) else {
        return false;
    };
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).filter_entry(move |entry| {
        entry
            .path()
            .strip_prefix(&top)
            .is_ok_and(|path| !is_own_path(path, &foreign))
    });
    // A folder's time shows a deletion, unless fbatch writes there too. Its state folder is there before any call.
    let shared = |folder: &Path| {
        own.iter()
            .any(|own| own.ends_with("summary.md") && root.join(own).parent() == Some(folder))
    };
    walk.build()
        .flatten()
        .any(|entry| time(entry.path()) > Some(began) && !shared(entry.path()))
}
