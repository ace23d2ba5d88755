//! Copies the files that a recipe's `artifacts` globs name out of the workspace.
//!
//! Only what changed during the call is copied, and no symbolic link is followed.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::base::error::{IoContext, LogErr, Result};
use crate::base::paths::normalize;
use crate::fs::document::exists_without_links;
use crate::fs::stamp::FileStamp;
use crate::model::config;
use crate::model::layout::STATE_DIR;
use crate::project::GlobScope;
use crate::project::each_files::is_own_path;
use crate::worker::output_dir::{OutputDir, readable_entry};

/// The files that the globs matched before the call.
pub struct ArtifactScan<'a> {
    workspace: PathBuf,
    /// Each glob, with the name that its match gets in the task's directory.
    globs: &'a BTreeMap<String, String>,
    stamps: HashMap<PathBuf, Option<FileStamp>>,
}

impl<'a> ArtifactScan<'a> {
    pub fn start(workspace: &Path, globs: &'a BTreeMap<String, String>) -> Self {
        let mut stamps = HashMap::new();
        for matched in globs.keys().flat_map(|glob| find_matches(workspace, glob)) {
            for file in files_under(&matched) {
                let stamp = FileStamp::of(&file);
                stamps.insert(file, stamp);
            }
        }
        Self {
            workspace: workspace.to_owned(),
            globs,
            stamps,
        }
    }

    /// Goes on in `workspace`, to which the files have been moved.
    pub fn move_to(&mut self, workspace: &Path) {
        for (file, stamp) in std::mem::take(&mut self.stamps) {
            let inside = file.strip_prefix(&self.workspace).unwrap_or(&file);
            self.stamps.insert(workspace.join(inside), stamp);
        }
        self.workspace = workspace.to_owned();
    }

    /// Copies each match that has changed. Further matches of one glob get a number.
    pub fn copy_changed(&self, output_dir: &OutputDir) -> Result<()> {
        for (glob, name) in self.globs {
            let changed = find_matches(&self.workspace, glob)
                .into_iter()
                .filter(|matched| self.has_changed(matched, output_dir));

            for (index, matched) in changed.enumerate() {
                copy_match(&matched, &numbered(&normalize(name), index), output_dir)?;
            }
        }
        Ok(())
    }

    fn has_changed(&self, matched: &Path, output_dir: &OutputDir) -> bool {
        files_under(matched)
            .iter()
            .filter(|file| !file.starts_with(output_dir.path()))
            .any(|file| self.stamps.get(file) != Some(&FileStamp::of(file)))
    }
}

/// Copies a file, or all the files of a directory, to `name`.
fn copy_match(matched: &Path, name: &str, output_dir: &OutputDir) -> Result<()> {
    for file in files_under(matched) {
        let below = file.strip_prefix(matched).unwrap_or(&file);
        let target: PathBuf = Path::new(name)
            .components()
            .chain(below.components())
            .collect();

        File::open(&file)
            .and_then(|content| output_dir.write(&target.to_string_lossy(), content))
            .context("collect", &file)?;
    }
    Ok(())
}

/// Returns `name` for the first match, and then `name-2`, `name-3` and so on, before any extension.
fn numbered(name: &str, index: usize) -> String {
    if index == 0 {
        return name.to_owned();
    }

    let number = index + 1;
    match name.rsplit_once('.') {
        Some((stem, extension)) if !extension.contains('/') => {
            format!("{stem}-{number}.{extension}")
        }
        _ => format!("{name}-{number}"),
    }
}

/// Finds the directories that `glob` matches if it ends in a slash, and otherwise the files.
fn find_matches(workspace: &Path, glob: &str) -> Vec<PathBuf> {
    let wants_dirs = glob.ends_with('/');
    let glob = normalize(glob);
    let scope = GlobScope::of(&glob);
    if !exists_without_links(workspace, &scope.dir) {
        return Vec::new();
    }
    let Some(matcher) = config::glob(&glob)
        .log_err()
        .map(|glob| glob.compile_matcher())
    else {
        return Vec::new();
    };

    let own_paths = [STATE_DIR.to_owned()];
    WalkDir::new(workspace.join(scope.dir))
        .min_depth(1)
        .max_depth(scope.depth)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_own_path(relative_path(entry, workspace), &own_paths))
        .filter_map(readable_entry)
        .filter(|entry| {
            if wants_dirs {
                entry.file_type().is_dir()
            } else {
                entry.file_type().is_file()
            }
        })
        .filter(|entry| matcher.is_match(relative_path(entry, workspace)))
        .map(DirEntry::into_path)
        .collect()
}

fn relative_path<'a>(entry: &'a DirEntry, workspace: &Path) -> &'a Path {
    entry.path().strip_prefix(workspace).unwrap_or(entry.path())
}

/// Lists the regular files at and below `path`.
fn files_under(path: &Path) -> Vec<PathBuf> {
    WalkDir::new(path)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git")
        .filter_map(readable_entry)
        .filter(|entry| entry.file_type().is_file())
        .map(DirEntry::into_path)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn further_matches_are_numbered_before_the_extension() {
        assert_eq!(numbered("plot.png", 0), "plot.png");
        assert_eq!(numbered("plot.png", 1), "plot-2.png");
        assert_eq!(numbered("v1.0/skill", 2), "v1.0/skill-3");
    }
}
