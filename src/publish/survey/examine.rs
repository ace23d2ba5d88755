//! Examines one waiting branch, unless what was found last time still holds.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Waiting;
use super::patches::{self, PatchReader};
use crate::base::error::{LogErr, Result};
use crate::git::{DiffRange, Preview, PreviewSpec, Previewer, Repo, TargetMove};
use crate::model::project::Project;
use crate::model::survey::{BranchSurvey, ChangedFile, Overlap};

/// What git said of a branch.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Examined {
    pub spec: PreviewSpec,
    /// The newest tip of the target for which all this is known to hold.
    target: Option<String>,
    pub preview: Preview,
    pub is_changed_by_hand: bool,
    files: Vec<ChangedFile>,
    /// The paths that it changes itself, without those of the work that it builds on.
    pub own_paths: Vec<String>,
    last_revision: Option<(DiffRange, Vec<ChangedFile>)>,
    patch: Option<String>,
}

impl Examined {
    pub fn survey(&self, overlaps: Vec<Overlap>) -> BranchSurvey {
        let mut dependencies = self.spec.dependencies.iter();
        let rejected = dependencies
            .find(|other| other.is_dropped && self.preview.commits.contains(&other.tip));

        BranchSurvey {
            files: self.files.clone(),
            shows_update: self.preview.shows_update,
            last_revision: self.last_revision.clone().map(|(_, files)| files),
            patch: self.patch.clone(),
            builds_on: self.preview.builds_on.clone(),
            builds_on_rejected: rejected.map(|other| other.title.clone()),
            conflicts_with_target: self.preview.conflicts.clone(),
            overlaps,
            has_new_commits: self.is_changed_by_hand,
        }
    }

    fn paths(&self) -> impl Iterator<Item = &str> {
        let others = self.own_paths.iter().chain(&self.preview.conflicts);
        let merged = self.files.iter().flat_map(ChangedFile::paths);
        merged.chain(others.map(String::as_str))
    }
}

/// Examines branches in one pass.
pub(super) struct Examiner<'a> {
    project: &'a Project,
    repo: &'a Repo,
    previewer: Previewer<'a>,
    patches: PatchReader<'a>,
    /// By the old and the new tip. Most branches share one.
    target_moves: HashMap<(String, String), Option<TargetMove>>,
}

impl<'a> Examiner<'a> {
    pub fn new(project: &'a Project, repo: &'a Repo) -> Self {
        Self {
            project,
            repo,
            previewer: Previewer::new(repo),
            patches: PatchReader::new(project, repo),
            target_moves: HashMap::new(),
        }
    }

    /// Examines a branch and writes its patch. Returns `None` if the branch is gone.
    pub fn examine(
        &mut self,
        waiting: &Waiting,
        earlier: Option<&Examined>,
    ) -> Result<Option<Examined>> {
        let Some(tip) = self.previewer.tip(&waiting.branch.name)? else {
            return Ok(None);
        };
        let target = self.previewer.target_tip(&waiting.branch)?;
        let spec = waiting.preview_spec(tip);

        if let Some(earlier) = earlier
            && earlier.spec == spec
            && earlier.last_revision.as_ref().map(|(range, _)| range)
                == waiting.last_revision.as_ref()
            && self.has_patch(earlier)
            && self.holds_for(earlier, target.as_ref())
        {
            let earlier = earlier.clone();
            return Ok(Some(Examined { target, ..earlier }));
        }
        self.examine_anew(waiting, spec, target).map(Some)
    }

    fn has_patch(&self, earlier: &Examined) -> bool {
        let patch = earlier.patch.as_ref();
        patch.is_some_and(|patch| self.project.path(patch).exists())
    }

    /// Whether what was found earlier holds for this tip of the target too.
    fn holds_for(&mut self, earlier: &Examined, target: Option<&String>) -> bool {
        match (earlier.target.as_ref(), target) {
            (Some(old), Some(new)) if old != new => self
                .target_moves
                .entry((old.clone(), new.clone()))
                .or_insert_with(|| self.previewer.target_move(old, new).log_debug())
                .as_ref()
                .is_some_and(|moved| !moved.affects(&earlier.preview, earlier.paths())),
            (old, new) => old == new,
        }
    }

    fn examine_anew(
        &self,
        waiting: &Waiting,
        spec: PreviewSpec,
        target: Option<String>,
    ) -> Result<Examined> {
        let branch = &waiting.branch;
        let preview = self
            .previewer
            .preview_branch(branch, &spec, target.as_deref())?;
        let files = self.repo.changed_files(&preview.range)?;

        let mut own_files = files.clone();
        if !preview.builds_on.is_empty() {
            let range = self
                .previewer
                .own_range(&spec.base, &spec.tip, target.as_deref())?;
            own_files = self.repo.changed_files(&range)?;
        }
        let own_paths = own_files.iter().flat_map(ChangedFile::paths);

        // The commits of a revision are gone if the user has rewritten the branch.
        let last_revision = waiting.last_revision.clone().map(|range| {
            let files = self.repo.changed_files(&range).log_debug();
            (range, files.unwrap_or_default())
        });

        Ok(Examined {
            is_changed_by_hand: self.previewer.is_changed_by_hand(branch, &spec.tip)?,
            own_paths: own_paths.map(str::to_owned).collect(),
            patch: patches::write(&self.patches, &branch.name, &preview.range).log_debug(),
            spec,
            target,
            preview,
            files,
            last_revision,
        })
    }
}
