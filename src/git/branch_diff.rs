//! The files that a branch changes, their content on both sides, and commits that mix the two.

use std::collections::BTreeMap;

use relative_path::RelativePath;

use super::error::Result;
use super::objects::{FileChange, FileVersion, Signing};
use super::repo::Repo;
use super::temp_index::{IndexEdits, TempIndex};
use crate::base::error;
use crate::evidence::check_definition::{BranchFiles, Side};
use crate::evidence::testing::{ChangedFile, Overlay, Reading, TestPaths};

/// A larger script or settings file is not read.
const MAX_TEXT_BYTES: usize = 2 << 20;

/// The difference between two commits. Paths are relative to the project, and those of files
/// elsewhere in the repository start with `../`.
pub struct BranchDiff<'a> {
    repo: &'a Repo,
    base: &'a str,
    tip: &'a str,
    changes: BTreeMap<String, FileChange>,
}

impl<'a> BranchDiff<'a> {
    pub fn new(repo: &'a Repo, base: &'a str, tip: &'a str) -> Result<Self> {
        let prefix = repo.prefix.to_string_lossy();
        let with_path = |change: FileChange| {
            let path = RelativePath::new(&*prefix).relative(change.path.to_string());
            (path.into_string(), change)
        };

        let changes = repo.objects().changes(base, tip)?;
        Ok(Self {
            repo,
            base,
            tip,
            changes: changes.into_iter().map(with_path).collect(),
        })
    }

    /// The paths of the files that differ.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.changes.keys()
    }

    /// Returns every changed file, and the paths of the tests that were too large to read. The id of a
    /// version stands for its text if that is not needed, too large, or not text.
    pub fn files(&self, paths: &TestPaths) -> Result<(Vec<ChangedFile>, Vec<&str>)> {
        let objects = self.repo.objects();
        let all_ids: Vec<&str> = self.changes.values().flat_map(ids).collect();
        let sizes = objects.file_sizes(&all_ids)?;

        let size = |change| ids(change).filter_map(|id| sizes.get(id)).sum::<usize>();
        let sized = self
            .changes
            .iter()
            .map(|(path, change)| (path.as_str(), size(change)));
        let reading = Reading::plan(sized, paths);

        let wanted = reading
            .paths
            .iter()
            .flat_map(|&path| ids(&self.changes[path]));
        let files = wanted.filter(|id| sizes.contains_key(*id));
        let texts = objects.read_texts(&Vec::from_iter(files))?;

        let file = |(path, change): (&String, &FileChange)| {
            let text = |version: &FileVersion| match texts.get(version.id()) {
                Some(text) if reading.paths.contains(path.as_str()) => text.clone(),
                _ => version.id().to_owned(),
            };
            ChangedFile {
                path: path.clone(),
                old: change.old.as_ref().map(text),
                new: change.new.as_ref().map(text),
            }
        };
        let files = self.changes.iter().map(file).collect();
        Ok((files, reading.unread_tests))
    }

    /// Creates a commit, on no branch, of one side with `overlays` laid on it.
    pub fn mixed_commit(&self, side: Side, overlays: &[Overlay]) -> Result<String> {
        let objects = self.repo.objects();
        let mut edits = IndexEdits::new();

        for overlay in overlays {
            let Some(change) = self.changes.get(&overlay.path) else {
                continue;
            };
            let (own, other) = match side {
                Side::Base => (&change.old, &change.new),
                Side::Branch => (&change.new, &change.old),
            };
            let version = match (&overlay.text, own) {
                (Some(text), Some(own)) => Some(own.with_id(&objects.write_blob(text)?)),
                _ => other.clone(),
            };
            edits.insert(change.path.clone(), version);
        }

        let parent = self.commit(side);
        let index = TempIndex::of_tree(self.repo, parent)?;
        index.apply(&edits)?;
        objects.create_commit(
            &index.write_tree()?,
            &[parent],
            "Try tests on other code",
            Signing::Never,
        )
    }

    fn commit(&self, side: Side) -> &str {
        match side {
            Side::Base => self.base,
            Side::Branch => self.tip,
        }
    }
}

impl BranchFiles for BranchDiff<'_> {
    fn changed(&self) -> Vec<&str> {
        self.changes.keys().map(String::as_str).collect()
    }

    fn added(&self) -> Vec<&str> {
        let added = self
            .changes
            .iter()
            .filter(|(_, change)| change.old.is_none());
        added.map(|(path, _)| path.as_str()).collect()
    }

    fn read(&self, side: Side, path: &str) -> error::Result<Option<String>> {
        let prefix = self.repo.prefix.to_string_lossy();
        let path = RelativePath::new(&*prefix).join_normalized(path);
        if path.starts_with("..") || path.as_str().contains(['\n', '\0']) {
            return Ok(None);
        }

        let name = format!("{}:{path}", self.commit(side));
        Ok(self.repo.objects().read_text(&name, MAX_TEXT_BYTES)?)
    }
}

/// The ids of the versions that a changed file has.
fn ids(change: &FileChange) -> impl Iterator<Item = &str> {
    change.old.iter().chain(&change.new).map(FileVersion::id)
}
