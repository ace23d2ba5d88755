//! Tells a call's changes from the person's, whose uncommitted work is never committed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use super::output_dir::OutputDir;
use crate::base::error::{IoContext, Result};
use crate::fs::fingerprint::{self, ABSENT};
use crate::git::{Repo, Worktree};
use crate::model::assignment::FileBatch;
use crate::model::layout::LEFT_OUT;
use crate::model::stored::{AttemptResult, FileEdit, Report};
use crate::project::each_files::{exists_without_links, is_own_path, normalize};
use crate::recipe::is_inside;

/// The project just before the call.
pub struct Before<'a> {
    root: &'a Path,
    files: &'a FileBatch,
    own: &'a [String],
    prints: BTreeMap<&'a str, Option<String>>,
    /// Files and folders with uncommitted work that is not this job's. `None` if git cannot say.
    theirs: Option<BTreeSet<String>>,
    repo: Repo,
}

impl<'a> Before<'a> {
    pub fn take(root: &'a Path, repo: Repo, files: &'a FileBatch, own: &'a [String]) -> Self {
        let print = |path: &str| fingerprint::of_file(&root.join(path));
        let is_ours = |path: &String| {
            let mut edits = files
                .earlier_edits
                .iter()
                .filter(|edit| edit.path == *path)
                .peekable();
            edits.peek().is_some()
                && print(path).is_some_and(|now| edits.any(|edit| edit.digest == now))
        };
        let theirs = repo
            .all_modified()
            .ok()
            .map(|all| all.into_iter().filter(|path| !is_ours(path)).collect());
        Self {
            root,
            files,
            own,
            prints: files
                .names
                .iter()
                .map(|name| (name.as_str(), print(name)))
                .collect(),
            theirs,
            repo,
        }
    }

    /// Records the changes to its own files, and to those others that the worker names.
    pub fn account(&self, ending: &mut AttemptResult) {
        let named = ending
            .report
            .changes
            .iter()
            .map(|change| &change.file)
            .chain(&self.files.names);
        let named = named.filter(|path| is_inside(path) && !is_own_path(Path::new(path), self.own));
        let named: Vec<String> = named
            .cloned()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let modified = self
            .repo
            .uncommitted_among(&named)
            .unwrap_or_else(|_| named.iter().cloned().collect());
        for path in modified {
            let Some(digest) = fingerprint::of_file(&self.root.join(&path)) else {
                continue;
            };
            if digest != ABSENT && !exists_without_links(self.root, &path) {
                continue;
            }
            if self
                .theirs
                .as_ref()
                .is_some_and(|theirs| theirs.iter().all(|own| !Path::new(&path).starts_with(own)))
            {
                ending.edits.push(FileEdit { path, digest });
            } else if self.prints.get(path.as_str()) != Some(&Some(digest)) {
                ending.left_out.push(path);
            }
        }
    }
}

/// Keeps the worker's version of each file that its branch leaves out, where git does not look. Returns their names.
pub fn set_aside(worktree: &Worktree, folder: &OutputDir) -> Result<Vec<String>> {
    let names = worktree.unsaved_files()?;
    if !names.is_empty() {
        folder
            .add(&format!("{LEFT_OUT}/.gitignore"), &b"*\n"[..])
            .context("write to", folder.path)?;
    }
    for name in names.iter().filter(|name| {
        exists_without_links(&worktree.dir, name) && worktree.dir.join(name).is_file()
    }) {
        let path = worktree.dir.join(name);
        // A file of that very name must not undo the rule above.
        let name = if name == ".gitignore" {
            "gitignore"
        } else {
            name
        };
        File::open(&path)
            .and_then(|file| folder.add(&format!("{LEFT_OUT}/{name}"), file))
            .context("copy", &path)?;
    }
    Ok(names)
}

/// Spells the report's paths as the list of files does.
pub fn respell(report: &mut Report, workspace: &Path) {
    let Report {
        processed,
        changes,
        errors,
        questions,
        ..
    } = report;
    let paths = processed
        .iter_mut()
        .chain(changes.iter_mut().map(|change| &mut change.file));
    let paths = paths.chain(errors.iter_mut().map(|error| &mut error.file));
    for path in paths.chain(questions.iter_mut().map(|question| &mut question.file)) {
        let within = Path::new(path)
            .strip_prefix(workspace)
            .unwrap_or(Path::new(path));
        if within.is_relative() {
            *path = normalize(&within.to_string_lossy());
        }
    }
}
