//! What a new worktree would hold, seen without making a branch.

use std::fs;
use std::path::Path;

use super::{Repo, as_path};
use crate::base::error::{IoContext, Result};

impl Repo {
    /// Whether there is a commit for a worktree to start from.
    pub fn has_head(&self) -> Result<bool, super::GitError> {
        Ok(self.read_ref("HEAD")?.is_some())
    }

    /// The project's changed and untracked files, from its root.
    pub fn uncommitted(&self) -> Result<Vec<String>, super::GitError> {
        let status = self
            .git([
                "status",
                "--porcelain",
                "-z",
                "--no-renames",
                "--untracked-files=all",
            ])
            .fields()?;
        let ours = status
            .iter()
            .filter_map(|line| as_path(line.get(3..)?).strip_prefix(&self.prefix).ok());
        Ok(ours
            .map(|path| path.to_string_lossy().into_owned())
            .collect())
    }

    /// Calls `visit` in a checkout of HEAD at `folder`, with the files that match `copy`, and then removes it.
    #[deprecated(note = "use Worktrees::with_temp_checkout")]
    pub fn visit_head<T>(
        &self,
        folder: &Path,
        copy: &[String],
        visit: impl FnOnce(&Path) -> T,
    ) -> Result<T> {
        let trial = self.worktree(folder, "");
        // A kill may have left one.
        self.remove_checkout(&trial.path)?;
        let visited = self
            .add_checkout(&trial.path, &self.read_ref("HEAD")?.unwrap_or_default())
            .and_then(|()| {
                self.untracked_matching(copy)?
                    .iter()
                    .try_for_each(|name| trial.copy(name).map(drop))?;
                fs::create_dir_all(&trial.dir).context("create", &trial.dir)?;
                Ok(visit(&trial.dir))
            });
        self.remove_checkout(&trial.path)?;
        visited
    }
}
